// A device's jobs in line, and its runtime, which is opened anew whenever the last one has closed.
import { requestGpuDevice } from "./adapter.js";
import { KernelryError } from "./error.js";
import { Runtime } from "./runtime.js";
import { Transfers } from "./transfers.js";
import { storedTuning } from "./tuning.js";

/** All that lasts until the device is lost or disposed of. */
export interface Opening {
  runtime: Runtime;
  transfers: Transfers;
}

export class Line {
  /** The entries that were loaded or measured, for the next opening. */
  tuning: string | undefined;
  /** In Node, the line of the same GPU with bounds checks, or without. */
  sibling: Line | undefined;
  #opening: Opening | undefined;
  #gpuDevice: GPUDevice | undefined;
  #lost: string | undefined;
  #last: Promise<unknown> = Promise.resolve();
  #batches = 0;

  /** With `owned`, the GPUDevice is ours to destroy and to replace. */
  constructor(
    gpuDevice: GPUDevice | undefined,
    readonly owned: boolean,
    readonly checked: boolean,
  ) {
    if (gpuDevice) this.#watch(gpuDevice);
  }

  get gpuDevice(): GPUDevice | undefined {
    return this.#gpuDevice;
  }

  /** Runs after the jobs before it. It fails with them if the device is lost meanwhile. */
  run<T>(job: (opening: Opening) => T | Promise<T>): Promise<T> {
    const joined = this.#opening?.runtime.closed === undefined ? this.#opening : undefined;
    return this.between(async () => {
      if (joined && joined.runtime.closed !== DISPOSED) joined.runtime.check();
      const opening = this.#opening && this.#opening.runtime.closed === undefined ? this.#opening : await this.#open();
      try {
        return await job(opening);
      } catch (error) {
        // A loss can come between any two steps of a job, and explains whatever fails next.
        if (!(error instanceof KernelryError)) opening.runtime.check();
        await opening.runtime.downloads().catch(() => {});
        throw error;
      } finally {
        opening.runtime.endJob();
      }
    });
  }

  /** For tidying up after `opening`, which is needless once that has closed. */
  tidy({ runtime }: Opening, job: () => void): void {
    this.between(() => {
      if (runtime.closed === undefined) job();
      runtime.endJob();
    }).catch(() => {}); // only a crash, which the next job hears of
  }

  /** Holds back submits until as many calls have passed -1. */
  hold(change: 1 | -1): Promise<void> {
    return this.between(() => {
      this.#batches += change;
      const runtime = this.#opening?.runtime;
      if (runtime?.driver) runtime.driver.stream.holds = this.#batches;
      runtime?.endJob();
    });
  }

  dispose(): Promise<void> {
    return this.between(() => {
      if (this.#opening?.runtime.closed === undefined) this.#opening?.runtime.driver?.stream.submit();
      this.#opening?.runtime.close(DISPOSED);
      if (!this.owned || !this.#gpuDevice) return;
      this.#lost = DISPOSED;
      this.#gpuDevice.destroy();
    });
  }

  /** Runs after the jobs before it, whether the device is open or not. */
  between<T>(job: () => T | Promise<T>): Promise<T> {
    const result = this.#last.then(job);
    this.#last = result.then(nothing, nothing);
    return result;
  }

  #watch(gpuDevice: GPUDevice): void {
    this.#gpuDevice = gpuDevice;
    this.#lost = undefined;
    void gpuDevice.lost.then(({ reason, message }) => {
      if (gpuDevice !== this.#gpuDevice) return;
      this.#lost ??= `the WebGPU device is lost: ${message || reason}`;
      this.#opening?.runtime.close(this.#lost);
    });
  }

  async #open(): Promise<Opening> {
    // An error may be the first sign of a loss, so a GPUDevice of our own is replaced either way.
    if (this.owned && this.#gpuDevice && (this.#opening || this.#lost !== undefined)) {
      const worn = this.#gpuDevice;
      this.#watch(await requestGpuDevice(this.checked));
      worn.destroy();
    }
    const [runtime, stored] = await Promise.all([Runtime.open(this.#gpuDevice), storedTuning()]);
    if (stored !== undefined) runtime.ask("loadTuning", "in the cache", stored, false);
    if (this.tuning !== undefined) runtime.ask("loadTuning", "of this device", this.tuning, false);
    if (this.#lost !== undefined) {
      throw new KernelryError(this.#lost + (this.owned ? "" : "; it is your own, so pass a new one"));
    }
    if (runtime.driver) runtime.driver.stream.holds = this.#batches;
    const opening: Opening = { runtime, transfers: new Transfers(runtime, (job) => this.tidy(opening, job)) };
    return (this.#opening = opening);
  }
}

const DISPOSED = "the device was disposed of";

function nothing(): void {}
