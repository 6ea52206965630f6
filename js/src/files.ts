// Bytes that stay on this side, and that the core fetches parts of.
import type { Core, Imports } from "./core.js";

export class Files {
  readonly #core: Core;
  readonly #files = new Map<number, Uint8Array>();
  #numbersGiven = 0;

  constructor(core: Core) {
    this.#core = core;
  }

  /** Gives the name that the core knows it by. The core says when it is done with it. */
  offer(bytes: Uint8Array): [number, number] {
    this.#files.set(++this.#numbersGiven, bytes);
    return [this.#numbersGiven, bytes.length];
  }

  imports(): Imports {
    return {
      fetchFile: (file: number, offset: number, to: number, bytes: number) => {
        const part = (this.#files.get(file) as Uint8Array).subarray(offset, offset + bytes);
        if (part.length < bytes) throw new Error("a model's bytes were transferred away before it was done with them");
        this.#core.bytes(to, bytes).set(part);
      },
      releaseFile: (file: number) => this.#files.delete(file),
    };
  }
}
