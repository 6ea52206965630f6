// Carries out the core's commands on a GPUDevice; core/front.h declares them. It decides nothing.
import type { Core, Imports } from "./core.js";
import { KernelryError, messageOf } from "./error.js";
import { Stream } from "./stream.js";
import { Tape, type Held } from "./tape.js";
import { COMPUTE_STAGE, COPY_DST, COPY_SRC, STORAGE, UNIFORM } from "./usage.js";

interface Shader {
  label: string;
  code: string;
  types: GPUBufferBindingType[];
}

interface Pipeline {
  layout: GPUBindGroupLayout;
  ready?: GPUComputePipeline;
  failure?: string;
}

interface Group {
  group: GPUBindGroup;
  buffers: Held[];
}

function needUsage({ buffer }: Held, usage: number, name: string): void {
  if (!(buffer.usage & usage)) throw new KernelryError(`a GPUBuffer must be copied here, but lacks the usage ${name}`);
}

export class Driver {
  readonly stream: Stream;
  readonly #device: GPUDevice;
  readonly #core: Core;
  readonly #objects = new Map<number, Held | Pipeline | Group>();
  readonly #tapes = new Set<Tape>();
  readonly #compiling = new Set<Promise<void>>();
  #taping: Tape | undefined;
  #numbersGiven = 0;
  #failure = "";

  constructor(device: GPUDevice, core: Core, onError: (message: string) => void) {
    this.stream = new Stream(device, onError);
    this.#device = device;
    this.#core = core;
  }

  imports(): Imports {
    return {
      takeFailure: (to: number, room: number) =>
        new TextEncoder().encodeInto(this.#failure, this.#core.bytes(to, room)).written,
      createBuffer: (bytes: number, uniform: number) => {
        const buffer = this.stream.createBuffer(bytes, (uniform ? UNIFORM : STORAGE | COPY_SRC) | COPY_DST);
        return this.#keep({ buffer, owned: true, used: false, holders: 1 });
      },
      compile: (shader: number) => this.#keep(this.#compile(this.#core.valueAt(shader) as Shader)),
      pipelineState: (number: number) => {
        const { ready, failure } = this.#objects.get(number) as Pipeline;
        if (failure === undefined) return ready ? 1 : 0;
        this.#failure = failure;
        return -1;
      },
      bind: (pipeline: number, entries: number, count: number) => this.#keep(this.#bind(pipeline, entries, count)),
      release: (number: number) => this.#release(number),
      isRecorded: (buffer: number) => (this.#objects.get(buffer) as Held).holders > 1,
      dispatch: (pipeline: number, group: number, x: number, y: number, z: number) => {
        const ready = (this.#objects.get(pipeline) as Pipeline).ready as GPUComputePipeline;
        const bound = this.#objects.get(group) as Group;
        this.#give(bound.buffers, () => this.stream.dispatch(ready, bound.group, x, y, z));
      },
      copy: (from: number, fromOffset: number, to: number, toOffset: number, bytes: number) => {
        const [source, target] = [this.#held(from), this.#held(to)];
        return this.#succeeds(() => {
          needUsage(source, COPY_SRC, "COPY_SRC");
          needUsage(target, COPY_DST, "COPY_DST");
          this.#give([source, target], () =>
            this.stream.copy(source.buffer, fromOffset, target.buffer, toOffset, bytes),
          );
        });
      },
      write: (to: number, offset: number, data: number, bytes: number) =>
        this.write(to, offset, this.#core.bytes(data, bytes)),
      read: (from: number, offset: number, to: number, bytes: number) =>
        this.#succeeds(() => this.read(from, offset, bytes, (mapped) => this.#core.bytes(to, bytes).set(mapped))),
    };
  }

  /** Numbers a buffer that stays its owner's. */
  borrow(buffer: GPUBuffer): number {
    return this.#keep({ buffer, owned: false, used: true, holders: 1 });
  }

  /** The buffer of that number, for a command. */
  use(number: number): GPUBuffer {
    return this.#held(number).buffer;
  }

  /** As the stream's. */
  read(from: number, offset: number, bytes: number, use: (mapped: Uint8Array) => void): void {
    if (this.#taping)
      throw new KernelryError("a recording cannot read from the GPU, as host results and checks of indices do");
    const held = this.#held(from);
    needUsage(held, COPY_SRC, "COPY_SRC");
    this.stream.read(held.buffer, offset, bytes, use);
  }

  write(to: number, offset: number, data: Uint8Array<ArrayBuffer>): void {
    const { buffer, used } = this.#objects.get(to) as Held;
    this.stream.write(buffer, offset, data, !used);
  }

  async compilation(): Promise<void> {
    await Promise.all(this.#compiling);
  }

  get taping(): boolean {
    return this.#taping !== undefined;
  }

  /** Until stopTape(), dispatches and copies also go onto the tape. */
  startTape(): Tape {
    if (this.#taping) throw new KernelryError("the device is recording already");
    this.#tapes.add((this.#taping = new Tape()));
    return this.#taping;
  }

  stopTape(): void {
    this.#taping = undefined;
  }

  play(tape: Tape): void {
    this.#taping?.add([...tape.buffers], () => tape.play());
    tape.play();
  }

  erase(tape: Tape): void {
    if (this.#tapes.delete(tape)) for (const held of tape.buffers) this.#letGo(held);
  }

  close(): void {
    this.stream.close();
    for (const tape of this.#tapes) this.erase(tape);
    for (const number of this.#objects.keys()) this.#release(number);
  }

  #keep(object: Held | Pipeline | Group): number {
    do this.#numbersGiven = (this.#numbersGiven % 0x7fffffff) + 1;
    while (this.#objects.has(this.#numbersGiven));
    this.#objects.set(this.#numbersGiven, object);
    return this.#numbersGiven;
  }

  #release(number: number): void {
    const object = this.#objects.get(number);
    if (object && "owned" in object) this.#letGo(object);
    this.#objects.delete(number);
  }

  #letGo(held: Held): void {
    if (--held.holders === 0 && held.owned) this.stream.destroy(held.buffer);
  }

  #held(number: number): Held {
    const held = this.#objects.get(number) as Held;
    held.used = true;
    return held;
  }

  #give(buffers: readonly Held[], command: () => void): void {
    command();
    this.#taping?.add(buffers, command);
  }

  // An exception must not pass through the core.
  #succeeds(work: () => void): boolean {
    try {
      work();
      return true;
    } catch (error) {
      this.#failure = messageOf(error);
      return false;
    }
  }

  #compile({ label, code, types }: Shader): Pipeline {
    const device = this.#device;
    // Explicit, because an automatic layout drops the bindings that a shader does not use.
    const entries = types.map((type, binding) => ({ binding, visibility: COMPUTE_STAGE, buffer: { type } }));
    device.pushErrorScope("validation");
    const pipeline: Pipeline = { layout: device.createBindGroupLayout({ entries }) };
    const made = device.createComputePipelineAsync({
      label,
      layout: device.createPipelineLayout({ bindGroupLayouts: [pipeline.layout] }),
      compute: { module: device.createShaderModule({ label, code }), entryPoint: "main" },
    });
    // The module's error says more than the pipeline's.
    const done = Promise.allSettled([made, device.popErrorScope()]).then(([outcome, scope]) => {
      this.#compiling.delete(done);
      if (outcome.status === "fulfilled") {
        pipeline.ready = outcome.value;
      } else {
        const why: unknown = (scope.status === "fulfilled" && scope.value) || outcome.reason;
        pipeline.failure = `the shader ${label} does not compile: ${messageOf(why)}`;
      }
    });
    this.#compiling.add(done);
    return pipeline;
  }

  #bind(pipeline: number, address: number, count: number): Group {
    const numbers = new Float64Array(this.#core.bytes(address, 0).buffer, address >>> 0, 3 * count);
    const buffers = Array.from({ length: count }, (_, binding) => this.#held(numbers[3 * binding] as number));
    const entries = buffers.map(({ buffer }, binding) => {
      const [, offset, size] = numbers.subarray(3 * binding);
      return { binding, resource: { buffer, offset, size } };
    });
    const { layout } = this.#objects.get(pipeline) as Pipeline;
    const create = (): GPUBindGroup => this.#device.createBindGroup({ layout, entries });
    return { group: this.stream.checked("cannot bind the tensors", create), buffers };
  }
}
