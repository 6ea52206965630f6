// Moves tensors between typed arrays, the core's memory and the GPU.
import {
  arrayOver,
  bytesOf,
  countOf,
  isForCpuOnly,
  shown,
  sizeOf,
  type DType,
  type HostTensor,
  type TypedArray,
} from "./arrays.js";
import { KernelryError } from "./error.js";
import type { Runtime } from "./runtime.js";
import { STORAGE } from "./usage.js";

/** A tensor as the core hands it over. Its place is an address on the host, and else a buffer's number. */
export type Handle = [memory: number, dtype: DType, shape: number[], onHost: boolean, place: number];

// Up to this many elements an input may be needed on the host. Larger ones go to the GPU without a copy in between.
const MOST_ON_HOST = 1 << 16;
// A caller's buffers stay numbered this long, so that repeated calls find their bind groups and others are let go.
const BORROWED_MS = 1000;

export class Transfers {
  readonly #runtime: Runtime;
  readonly #later: (job: () => void) => void;
  readonly #stored = new Map<DType, DType>();
  readonly #borrowed = new Map<GPUBuffer, Handle>();
  /** Our own buffers that the caller has seen. */
  readonly exposed = new Map<GPUBuffer, Handle>();

  /** `later` runs a job between others. */
  constructor(runtime: Runtime, later: (job: () => void) => void) {
    this.#runtime = runtime;
    this.#later = later;
  }

  /** For the length of the job, wherever that costs least. */
  pass(tensor: HostTensor): Handle {
    const direct = this.#goesDirectly(tensor) && tensor.data.length > MOST_ON_HOST;
    const handle = this.#copyIn(tensor, direct ? "device" : "host");
    this.#runtime.dropLater(handle[0]);
    return handle;
  }

  /** To the device, until it is dropped. */
  upload(tensor: HostTensor): Handle {
    if (!this.#runtime.driver) return this.#copyIn(tensor, "constant");
    return this.#goesDirectly(tensor) ? this.#copyIn(tensor, "device") : this.#runtime.ask("upload", this.pass(tensor));
  }

  borrow(name: string, buffer: GPUBuffer, dtype: DType, shape: number[]): Handle {
    const { driver } = this.#runtime;
    if (!driver) throw new KernelryError(`${name} is in a GPUBuffer, but the device is the CPU`);
    const stored = this.#storedAs(dtype);
    const bytes = 4 * Math.ceil((countOf(shape) * sizeOf(stored)) / 4);
    if (buffer.size < bytes) {
      const widened = stored === dtype ? "" : ` as ${stored}`;
      throw new KernelryError(
        `${name} is ${dtype} ${shown(shape)}, which takes ${bytes} bytes${widened}, but its buffer has ${buffer.size}`,
      );
    }
    if (!(buffer.usage & STORAGE)) throw new KernelryError(`the buffer of ${name} lacks the usage STORAGE`);
    if (buffer.mapState !== "unmapped") throw new KernelryError(`the buffer of ${name} is mapped`);
    let handle = this.exposed.get(buffer) ?? this.#borrowed.get(buffer);
    if (!handle) {
      if (this.#borrowed.size === 0) this.#forgetBorrowedSoon();
      this.#borrowed.set(buffer, (handle = this.#runtime.ask<Handle>("adopt", driver.borrow(buffer), buffer.size)));
    }
    return [handle[0], dtype, shape, false, handle[4]];
  }

  /** Starts to read. The result may be called after the runtime's downloads(), in the same job. */
  fetch(handle: Handle, bits: boolean, into?: TypedArray): () => HostTensor {
    const [, dtype, shape, onHost] = handle;
    const { core, driver } = this.#runtime;
    const length = countOf(shape) * sizeOf(dtype);
    let copy = new Uint8Array(0);
    const finish = (): HostTensor => {
      if (into) bytesOf(into).set(copy);
      return { data: into ?? arrayOver(copy.buffer, dtype, bits), shape, dtype };
    };
    if (length === 0) return finish;
    if (driver && !onHost && this.#storedAs(dtype) === dtype) {
      driver.read(handle[4], 0, 4 * Math.ceil(length / 4), (mapped) => (copy = mapped.slice(0, length)));
      return finish;
    }
    const [memory, , , , address] = onHost ? handle : this.#runtime.ask<Handle>("download", handle);
    if (!onHost) this.#runtime.dropLater(memory);
    return () => {
      copy = into ? core.bytes(address, length) : core.bytes(address, length).slice();
      return finish();
    };
  }

  #storedAs(dtype: DType): DType {
    let stored = this.#stored.get(dtype);
    if (!stored) this.#stored.set(dtype, (stored = this.#runtime.ask<DType>("stored", dtype)));
    return stored;
  }

  #goesDirectly({ data, dtype }: HostTensor): boolean {
    const writable = data.byteLength % 4 === 0 && data.byteLength > 0 && data.buffer instanceof ArrayBuffer;
    return this.#runtime.driver !== undefined && writable && !isForCpuOnly(dtype) && this.#storedAs(dtype) === dtype;
  }

  #copyIn({ data, dtype, shape }: HostTensor, where: "host" | "constant" | "device"): Handle {
    if (data.length !== countOf(shape))
      throw new KernelryError("a tensor's data was transferred away before the call ran");
    const handle = this.#runtime.ask<Handle>("allocate", dtype, shape, where);
    if (where === "device") this.#runtime.driver?.write(handle[4], 0, bytesOf(data));
    else this.#runtime.core.bytes(handle[4], data.byteLength).set(bytesOf(data));
    return handle;
  }

  #forgetBorrowedSoon(): void {
    const forget = (): void => {
      for (const [memory] of this.#borrowed.values()) this.#runtime.dropLater(memory);
      this.#borrowed.clear();
    };
    const timer: unknown = setTimeout(() => this.#later(forget), BORROWED_MS);
    (timer as { unref?: () => void }).unref?.(); // Node need not stay for it
  }
}
