// An instance of the C++ core, which is asked by name; core/ has the requests.
import { compileModule } from "#platform";

import { Decoder, Encoder } from "./codec.js";
import { KernelryError, messageOf } from "./error.js";

/** The answer when the device must catch up first, after which the request is to be made again. */
export const MUST_WAIT = Symbol("must wait");

export type Imports = Record<string, (...numbers: number[]) => unknown>;

interface Exports {
  memory: WebAssembly.Memory;
  _initialize(): void;
  reserve(bytes: number): number;
  ask(): number;
}

const FAILED = 1;
const WAITS = 2;
const ENOSYS = 52;

let compiled: Promise<WebAssembly.Module> | undefined;

function sharedModule(): Promise<WebAssembly.Module> {
  compiled ??= compileModule(new URL("./kernelry.wasm", import.meta.url)).catch((error: unknown) => {
    compiled = undefined;
    throw new KernelryError(`cannot load kernelry.wasm: ${messageOf(error)}`, { cause: error });
  });
  return compiled;
}

export class Core {
  #exports: Exports | undefined;
  #memory = new DataView<ArrayBuffer>(new ArrayBuffer(0));
  readonly #encoder = new Encoder();
  #onCrash: (reason: string) => void = () => {};

  /** After a crash the instance must not be asked again. */
  async start(front: Imports, onCrash: (reason: string) => void): Promise<void> {
    const module = await sharedModule();
    // The C library asks for a system, and there is none.
    const system: Imports = {
      emscripten_notify_memory_growth: () => this.#noticeGrowth(),
      environ_sizes_get: (count = 0, bytes = 0) => {
        for (const at of [count, bytes]) this.#memory.setUint32(at >>> 0, 0);
        return 0;
      },
      environ_get: () => 0,
      clock_time_get: (...[, , at = 0]) => {
        this.#memory.setBigUint64(at >>> 0, BigInt(Math.round(performance.now() * 1e6)), true);
        return 0;
      },
      random_get: (at = 0, count = 0) => {
        crypto.getRandomValues(this.bytes(at, count));
        return 0;
      },
    };
    const imports: Record<string, Imports> = {};
    for (const { module: from, name } of WebAssembly.Module.imports(module)) {
      const missing = (): number => (from === "env" ? -ENOSYS : ENOSYS);
      (imports[from] ??= {})[name] = (from === "front" ? front : system)[name] ?? missing;
    }
    this.#exports = (await WebAssembly.instantiate(module, imports)).exports as unknown as Exports;
    this.#onCrash = onCrash;
    this.#noticeGrowth();
    this.#exports._initialize();
  }

  /** Lets go of the instance's memory. */
  stop(): void {
    this.#exports = undefined;
    this.#memory = new DataView(new ArrayBuffer(0));
  }

  /** A view of the instance's memory, which lasts until the next request. */
  bytes(address: number, count: number): Uint8Array<ArrayBuffer> {
    return new Uint8Array(this.#memory.buffer, address >>> 0, count);
  }

  valueAt(address: number): unknown {
    return new Decoder(this.#memory, address >>> 0).decode();
  }

  ask(request: readonly unknown[]): unknown {
    const bytes = this.#encoder.encode(request);
    const exports = this.#exports;
    if (!exports) throw new KernelryError("the device is closed");
    let reply: number;
    try {
      this.bytes(exports.reserve(bytes.length), bytes.length).set(bytes);
      reply = exports.ask() >>> 0;
    } catch (error) {
      const reason = `the core has crashed: ${messageOf(error)}`;
      this.#onCrash(reason);
      throw new KernelryError(reason, { cause: error });
    }
    const status = this.#memory.getUint8(reply);
    const value = this.valueAt(reply + 1);
    if (status === FAILED) throw new KernelryError(value as string);
    return status === WAITS ? MUST_WAIT : value;
  }

  #noticeGrowth(): void {
    if (this.#exports) this.#memory = new DataView(this.#exports.memory.buffer);
  }
}
