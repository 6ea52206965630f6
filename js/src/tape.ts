// The commands of a recording, and the buffers that must outlive it.

/** A buffer that the core knows by a number. */
export interface Held {
  buffer: GPUBuffer;
  owned: boolean;
  /** Whether any command has named it. */
  used: boolean;
  /** The core, and each tape that names it. */
  holders: number;
}

export class Tape {
  readonly buffers = new Set<Held>();
  readonly #commands: (() => void)[] = [];

  add(buffers: readonly Held[], command: () => void): void {
    for (const held of buffers) {
      if (!this.buffers.has(held)) ++held.holders;
      this.buffers.add(held);
    }
    this.#commands.push(command);
  }

  play(): void {
    for (const command of this.#commands) command();
  }
}
