// Carries out the core's commands on a GPUDevice; core/front.h declares them. It decides nothing.
import type { Core, Imports } from "./core.js";
import { messageOf } from "./error.js";
import { Stream } from "./stream.js";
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

interface Held {
  buffer: GPUBuffer;
  owned: boolean;
  used: boolean;
}

export class Driver {
  readonly stream: Stream;
  readonly #device: GPUDevice;
  readonly #core: Core;
  readonly #objects = new Map<number, Held | Pipeline | GPUBindGroup>();
  readonly #compiling = new Set<Promise<void>>();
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
        return this.#keep({ buffer, owned: true, used: false });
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
      dispatch: (pipeline: number, group: number, x: number, y: number, z: number) => {
        const ready = (this.#objects.get(pipeline) as Pipeline).ready as GPUComputePipeline;
        this.stream.dispatch(ready, this.#objects.get(group) as GPUBindGroup, x, y, z);
      },
      copy: (from: number, fromOffset: number, to: number, toOffset: number, bytes: number) => {
        if (!this.#allows(from, COPY_SRC, "COPY_SRC") || !this.#allows(to, COPY_DST, "COPY_DST")) return false;
        this.stream.copy(this.use(from), fromOffset, this.use(to), toOffset, bytes);
        return true;
      },
      write: (to: number, offset: number, data: number, bytes: number) =>
        this.write(to, offset, this.#core.bytes(data, bytes)),
      read: (from: number, offset: number, to: number, bytes: number) => {
        if (!this.#allows(from, COPY_SRC, "COPY_SRC")) return false;
        this.stream.read(this.use(from), offset, bytes, (mapped) => this.#core.bytes(to, bytes).set(mapped));
        return true;
      },
    };
  }

  /** Numbers a buffer that stays its owner's. */
  borrow(buffer: GPUBuffer): number {
    return this.#keep({ buffer, owned: false, used: true });
  }

  /** The buffer of that number, for a command. */
  use(number: number): GPUBuffer {
    const held = this.#objects.get(number) as Held;
    held.used = true;
    return held.buffer;
  }

  write(to: number, offset: number, data: Uint8Array<ArrayBuffer>): void {
    const { buffer, used } = this.#objects.get(to) as Held;
    this.stream.write(buffer, offset, data, !used);
  }

  async compilation(): Promise<void> {
    await Promise.all(this.#compiling);
  }

  close(): void {
    this.stream.close();
    for (const number of this.#objects.keys()) this.#release(number);
  }

  #keep(object: Held | Pipeline | GPUBindGroup): number {
    do this.#numbersGiven = (this.#numbersGiven % 0x7fffffff) + 1;
    while (this.#objects.has(this.#numbersGiven));
    this.#objects.set(this.#numbersGiven, object);
    return this.#numbersGiven;
  }

  #release(number: number): void {
    const object = this.#objects.get(number);
    if (object && "owned" in object && object.owned) this.stream.destroy(object.buffer);
    this.#objects.delete(number);
  }

  #allows(number: number, usage: number, name: string): boolean {
    const allowed = ((this.#objects.get(number) as Held).buffer.usage & usage) !== 0;
    if (!allowed) this.#failure = `a GPUBuffer must be copied here, but lacks the usage ${name}`;
    return allowed;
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

  #bind(pipeline: number, address: number, count: number): GPUBindGroup {
    const numbers = new Float64Array(this.#core.bytes(address, 0).buffer, address >>> 0, 3 * count);
    const entries = Array.from({ length: count }, (_, binding) => {
      const [buffer = 0, offset, size] = numbers.subarray(3 * binding);
      return { binding, resource: { buffer: this.use(buffer), offset, size } };
    });
    const { layout } = this.#objects.get(pipeline) as Pipeline;
    return this.stream.checked("cannot bind the tensors", () => this.#device.createBindGroup({ layout, entries }));
  }
}
