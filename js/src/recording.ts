// Calls that are recorded once, and repeated for no more than WebGPU's own cost.
import { KernelryError } from "./error.js";
import type { Line, Opening } from "./line.js";
import type { Tape } from "./tape.js";

interface Kept {
  line: Line;
  opening: Opening;
  tape: Tape;
}

function erase({ line, opening, tape }: Kept): void {
  line.tidy(opening, () => opening.runtime.driver?.erase(tape));
}

const forgotten = new FinalizationRegistry(erase);

/** It keeps the memory of all the tensors that its calls used, destroyed or not. */
export class Recording {
  #kept: Kept | undefined;

  private constructor(kept: Kept) {
    this.#kept = kept;
    forgotten.register(this, kept, this);
  }

  /** @internal */
  static async of(line: Line, calls: () => unknown): Promise<Recording> {
    const kept = await line.run((opening): Kept => {
      const { driver } = opening.runtime;
      if (!driver) throw new KernelryError("only calls on WebGPU can be recorded, but the device is the CPU");
      return { line, opening, tape: driver.startTape() };
    });
    const recording = new Recording(kept);
    try {
      await calls();
    } catch (error) {
      recording.destroy();
      throw error;
    } finally {
      await line.between(() => kept.opening.runtime.driver?.stopTape());
    }
    return recording;
  }

  /** Repeats the calls, on what their tensors hold now. */
  run(): Promise<void> {
    const kept = this.#kept;
    if (!kept) return Promise.reject(new KernelryError("the recording has been destroyed"));
    return kept.line.run(() => {
      const { closed, driver } = kept.opening.runtime;
      if (closed !== undefined) throw new KernelryError(`the recording is gone, because ${closed}`);
      driver?.play(kept.tape);
    });
  }

  /** Frees its memory, after the runs so far. */
  destroy(): void {
    if (this.#kept) erase(this.#kept);
    forgotten.unregister(this);
    this.#kept = undefined;
  }
}
