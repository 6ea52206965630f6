// Tensors that stay on a device.
import { checkedShape, checkedType, type DType, type HostTensor } from "./arrays.js";
import { KernelryError, kindOf } from "./error.js";
import type { Line, Opening } from "./line.js";
import type { Handle } from "./transfers.js";

/** Dense elements at the start of a GPUBuffer of your own, which kernelry never destroys. float32 by default. */
export interface BufferInput {
  buffer: GPUBuffer;
  shape: readonly number[];
  dtype?: DType;
}

/** @internal Gives the handle within a job. */
export type Finder = (opening: Opening) => Handle;

interface Owned {
  line: Line;
  opening: Opening;
  handle: Handle;
}

function release({ line, opening, handle }: Owned): void {
  line.tidy(opening, () => opening.runtime.dropLater(handle[0]));
}

const forgotten = new FinalizationRegistry(release);

/** @internal */
export function finderOfBuffer(name: string, { buffer, shape, dtype = "float32" }: BufferInput): Finder {
  if (typeof (buffer as Partial<GPUBuffer> | undefined)?.mapAsync !== "function") {
    throw new KernelryError(`the buffer of ${name} is ${kindOf(buffer)}, but must be a GPUBuffer`);
  }
  const checked = [checkedType(name, dtype), checkedShape(name, shape)] as const;
  return ({ transfers }) => transfers.borrow(name, buffer, ...checked);
}

export class DeviceTensor {
  readonly shape: number[];
  readonly dtype: DType;
  /** @internal Whether float16 is read as a Uint16Array. */
  readonly bits: boolean;
  readonly #line: Line;
  readonly #source: Owned | BufferInput;
  readonly #shape: number[]; // the public one may be changed
  #buffer: GPUBuffer | undefined;
  #destroyed = false;

  /** @internal */
  constructor(line: Line, source: [Opening, Handle] | BufferInput, bits: boolean) {
    this.#line = line;
    this.bits = bits;
    if (Array.isArray(source)) {
      const [opening, handle] = source;
      [, this.dtype, this.#shape] = handle;
      this.#source = { line, opening, handle };
      forgotten.register(this, this.#source, this);
    } else {
      finderOfBuffer("the tensor", source);
      [this.dtype, this.#shape, this.#buffer] = [source.dtype ?? "float32", [...source.shape], source.buffer];
      this.#source = { buffer: source.buffer, shape: this.#shape, dtype: this.dtype };
    }
    this.shape = [...this.#shape];
  }

  /**
   * The elements lie dense at its start. It may be larger, and is ours again after destroy(). Once it has been asked
   * for, the garbage collector no longer frees the tensor.
   */
  get buffer(): GPUBuffer {
    this.#checkAlive("the tensor");
    if (this.#buffer) return this.#buffer;
    const { opening, handle } = this.#source as Owned;
    if (!opening.runtime.driver || handle[3])
      throw new KernelryError("the tensor is on the CPU, so it has no GPUBuffer");
    forgotten.unregister(this);
    this.#buffer = opening.runtime.driver.use(handle[4]);
    opening.runtime.ask("expose", handle);
    opening.transfers.exposed.set(this.#buffer, handle);
    return this.#buffer;
  }

  /** Copies it to the host. */
  async read(): Promise<HostTensor> {
    const find = this.finder("the tensor", this.#line);
    return this.#line.run(async (opening) => {
      const result = opening.transfers.fetch(find(opening), this.bits);
      await opening.runtime.downloads();
      return { ...result(), shape: [...this.#shape] };
    });
  }

  /** Frees its memory, after the calls that have been made with it. */
  destroy(): void {
    if (this.#destroyed) return;
    this.#destroyed = true;
    const source = this.#source;
    if (!("handle" in source)) return;
    forgotten.unregister(this);
    const buffer = this.#buffer;
    if (buffer) this.#line.tidy(source.opening, () => source.opening.transfers.exposed.delete(buffer));
    release(source);
  }

  /** @internal */
  isOn(line: Line | undefined): boolean {
    return line === this.#line;
  }

  /** @internal */
  finder(name: string, line: Line): Finder {
    this.#checkAlive(name);
    if (line !== this.#line) throw new KernelryError(`${name} is on another device; read() copies it to the host`);
    const source = this.#source;
    if (!("handle" in source)) return finderOfBuffer(name, source);
    return () => {
      this.#checkOpen(name);
      return source.handle;
    };
  }

  #checkAlive(name: string): void {
    if (this.#destroyed) throw new KernelryError(`${name} has been destroyed`);
    this.#checkOpen(name);
  }

  #checkOpen(name: string): void {
    const closed = "handle" in this.#source ? this.#source.opening.runtime.closed : undefined;
    if (closed !== undefined) throw new KernelryError(`${name} is gone, because ${closed}`);
  }
}
