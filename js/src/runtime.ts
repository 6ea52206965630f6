// One opening of a device: an instance of the core, and the driver of its GPUDevice if it has one.
import { describe } from "./adapter.js";
import { Core, MUST_WAIT } from "./core.js";
import { Driver } from "./driver.js";
import { KernelryError, messageOf } from "./error.js";
import { Files } from "./files.js";

/** It does one job at a time; a Line keeps them in order. */
export class Runtime {
  readonly core = new Core();
  readonly files = new Files(this.core);
  readonly driver: Driver | undefined;
  /** Why it cannot be used any more. */
  closed: string | undefined;
  #interrupt: ((error: KernelryError) => void) | undefined;
  #temporaries: number[] = [];

  private constructor(readonly gpuDevice: GPUDevice | undefined) {
    this.driver = gpuDevice && new Driver(gpuDevice, this.core, (message) => this.close(`the GPU failed: ${message}`));
  }

  static async open(gpuDevice: GPUDevice | undefined): Promise<Runtime> {
    const runtime = new Runtime(gpuDevice);
    const warn = (text: number): void => console.warn(`kernelry: ${runtime.core.valueAt(text) as string}`);
    await runtime.core.start({ warn, ...runtime.files.imports(), ...runtime.driver?.imports() }, (reason) =>
      runtime.close(reason),
    );
    runtime.ask("open", gpuDevice && describe(gpuDevice));
    return runtime;
  }

  /** For requests that never have to wait. */
  ask<T>(...request: unknown[]): T {
    this.check();
    return this.core.ask(request) as T;
  }

  /** For requests that may need shaders. */
  async askPatiently<T>(...request: unknown[]): Promise<T> {
    for (;;) {
      const answer = this.ask<T | typeof MUST_WAIT>(...request);
      if (answer !== MUST_WAIT) return answer;
      await this.wait(this.driver?.compilation());
    }
  }

  /** Has the core forget that object at the end of the job. */
  dropLater(number: number): void {
    this.#temporaries.push(number);
  }

  /** Waits for what has been read so far. */
  async arrival(): Promise<void> {
    if (this.driver?.stream.reading) await this.wait(this.driver.stream.arrival());
  }

  /** The same, and throws the faults that kernels have noted. */
  async downloads(): Promise<void> {
    if (!this.driver?.stream.reading) return;
    await this.arrival();
    this.ask("takeDownloads");
  }

  /** Waits for all commands so far. */
  async idle(): Promise<void> {
    await this.wait(Promise.all([this.driver?.stream.arrival(), this.gpuDevice?.queue.onSubmittedWorkDone()]));
  }

  /** Lets the GPU catch up, and the thread's other tasks run. */
  async rest(): Promise<void> {
    await this.idle();
    await this.wait(new Promise((resolve) => setTimeout(resolve)));
  }

  /** Leaves nothing of a job for the next. */
  endJob(): void {
    if (this.closed !== undefined) return;
    if (this.#temporaries.length > 0) this.ask("drop", ...this.#temporaries.splice(0));
    if (this.driver?.stream.holds === 0) this.driver.stream.submit();
  }

  /** Waits, unless the runtime closes meanwhile. */
  async wait(work: Promise<unknown> | undefined): Promise<void> {
    this.check();
    await new Promise((resolve, reject) => {
      this.#interrupt = reject;
      Promise.resolve(work).then(resolve, (error: unknown) =>
        this.close(`the WebGPU device is lost: ${messageOf(error)}`),
      );
    });
    this.check();
  }

  check(): void {
    if (this.closed !== undefined) throw new KernelryError(this.closed);
  }

  /** Frees all its memory, but not the GPUDevice. */
  close(reason: string): void {
    if (this.closed !== undefined) return;
    this.closed = reason;
    this.#interrupt?.(new KernelryError(reason));
    this.driver?.close();
    this.core.stop();
  }
}
