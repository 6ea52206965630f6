// A GPUDevice's commands in order. They are gathered, because a submit costs more than a small kernel.
import { COPY_DST, COPY_SRC, MAP_READ } from "./usage.js";

// An idle GPU gets the start of a model soon. While it is busy, submits grow.
const FIRST_SUBMIT = 8;
const MAX_SUBMIT = 256;
const MAX_IDLE_STAGING = 64 << 20;

interface Read {
  staging: GPUBuffer;
  bytes: number;
  use: (mapped: Uint8Array) => void;
}

export class Stream {
  /** While it is above zero, only a read submits. */
  holds = 0;

  readonly #device: GPUDevice;
  readonly #onError: (message: string) => void;
  #encoder: GPUCommandEncoder | undefined;
  #pass: GPUComputePassEncoder | undefined;
  #pipeline: GPUComputePipeline | undefined;
  #gathered = 0;
  #enough = FIRST_SUBMIT;
  #doomed: GPUBuffer[] = [];
  #reads: Read[] = [];
  #staging: GPUBuffer[] = [];
  readonly #checks = new Set<Promise<void>>();

  /** After `onError` nothing that the device has computed can be trusted. */
  constructor(device: GPUDevice, onError: (message: string) => void) {
    this.#device = device;
    this.#onError = onError;
  }

  /** WebGPU reports errors late, and goes on with zeros. arrival() waits for the verdict on `work`. */
  checked<T>(doing: string, work: () => T, filter: GPUErrorFilter = "validation"): T {
    this.#device.pushErrorScope(filter);
    try {
      return work();
    } finally {
      const check = this.#device.popErrorScope().then(
        (error) => {
          this.#checks.delete(check);
          if (error) this.#onError(`${doing}: ${error.message}`);
        },
        () => void this.#checks.delete(check), // the device is lost, which it says itself
      );
      this.#checks.add(check);
    }
  }

  createBuffer(size: number, usage: number): GPUBuffer {
    const create = (): GPUBuffer => this.#device.createBuffer({ label: "kernelry", size, usage });
    return this.checked(`cannot allocate ${size} bytes on the GPU`, create, "out-of-memory");
  }

  /** Once the commands that may use it are submitted. */
  destroy(buffer: GPUBuffer): void {
    if (this.#encoder) this.#doomed.push(buffer);
    else buffer.destroy();
  }

  dispatch(pipeline: GPUComputePipeline, group: GPUBindGroup, x: number, y: number, z: number): void {
    const pass = (this.#pass ??= this.#outsidePass().beginComputePass());
    if (pipeline !== this.#pipeline) pass.setPipeline((this.#pipeline = pipeline));
    pass.setBindGroup(0, group);
    pass.dispatchWorkgroups(x, y, z);
    if (++this.#gathered < this.#enough || this.holds > 0) return;
    const enough = this.#enough;
    this.submit();
    this.#enough = Math.min(2 * enough, MAX_SUBMIT);
  }

  copy(from: GPUBuffer, fromOffset: number, to: GPUBuffer, toOffset: number, bytes: number): void {
    this.#outsidePass().copyBufferToBuffer(from, fromOffset, to, toOffset, bytes);
  }

  /** `unused` says that no command so far has named the buffer. */
  write(to: GPUBuffer, offset: number, data: Uint8Array<ArrayBuffer>, unused: boolean): void {
    // The queue's writes overtake the commands that are not submitted yet.
    const overtakes = this.#encoder !== undefined && !unused;
    const target = overtakes ? this.createBuffer(data.length, COPY_SRC | COPY_DST) : to;
    this.#device.queue.writeBuffer(target, overtakes ? 0 : offset, data.buffer, data.byteOffset, data.length);
    if (!overtakes) return;
    this.copy(target, 0, to, offset, data.length);
    this.destroy(target);
  }

  /** `use` is called in arrival(), and must not keep what it is shown. */
  read(from: GPUBuffer, offset: number, bytes: number, use: (mapped: Uint8Array) => void): void {
    const size = Math.min(2 ** Math.max(Math.ceil(Math.log2(bytes)), 8), this.#device.limits.maxBufferSize);
    const idle = this.#staging.findIndex((buffer) => buffer.size === size);
    const staging =
      (idle < 0 ? undefined : this.#staging.splice(idle, 1)[0]) ?? this.createBuffer(size, MAP_READ | COPY_DST);
    this.copy(from, offset, staging, 0, bytes);
    this.#reads.push({ staging, bytes, use });
  }

  get reading(): boolean {
    return this.#reads.length > 0;
  }

  submit(): void {
    this.#enough = FIRST_SUBMIT;
    if (!this.#encoder) return;
    this.checked("it refused commands", () => this.#device.queue.submit([this.#outsidePass().finish()]));
    this.#encoder = undefined;
    this.#gathered = 0;
    for (const buffer of this.#doomed.splice(0)) buffer.destroy();
  }

  /** Submits, and waits for the reads and the verdicts. */
  async arrival(): Promise<void> {
    this.submit();
    const reads = this.#reads.splice(0);
    await Promise.all([...this.#checks, ...reads.map(({ staging, bytes }) => staging.mapAsync(MAP_READ, 0, bytes))]);
    for (const { staging, bytes, use } of reads) {
      use(new Uint8Array(staging.getMappedRange(0, bytes)));
      staging.unmap();
      this.#staging.unshift(staging);
    }
    let kept = 0;
    const tooMuch = this.#staging.findIndex(({ size }, i) => (kept += size) > MAX_IDLE_STAGING && i > 0);
    for (const buffer of tooMuch < 0 ? [] : this.#staging.splice(tooMuch)) buffer.destroy();
  }

  close(): void {
    this.#encoder = this.#pass = undefined;
    const unread = this.#reads.splice(0).map(({ staging }) => staging);
    for (const buffer of [...this.#doomed.splice(0), ...this.#staging.splice(0), ...unread]) buffer.destroy();
  }

  #outsidePass(): GPUCommandEncoder {
    this.#pass?.end();
    this.#pass = this.#pipeline = undefined;
    return (this.#encoder ??= this.#device.createCommandEncoder());
  }
}
