// ONNX models, ready to be run.
import { readBytes } from "#platform";

import type { DType, HostTensor } from "./arrays.js";
import { getDevice, type Device, type DeviceChoice } from "./device.js";
import { checkOptions, KernelryError, kindOf, messageOf } from "./error.js";
import { checkedRecord, checkedTensor, staysOnDevice, type Output, type TensorInput } from "./inputs.js";
import type { Opening } from "./line.js";
import { DeviceTensor } from "./tensor.js";
import type { Handle } from "./transfers.js";

/** A URL, in Node also a path, or bytes, which are not copied and must not change. */
export type FileSource = string | URL | Uint8Array | ArrayBuffer | Blob;

export interface SessionOptions {
  device?: DeviceChoice;
  /** Whether constants are folded and operators fused; true by default. */
  optimize?: boolean;
  /** Whether a node that WebGPU cannot run goes to the CPU, with a warning; else it is an error. True by default. */
  fallback?: boolean;
  /** The files of a model's external data, by the locations that it names. */
  externalData?: Record<string, FileSource>;
}

export interface RunOptions {
  /** By default all. */
  outputs?: readonly string[];
  output?: Output;
}

export interface TensorInfo {
  name: string;
  dtype: DType;
  /** For each axis its size, its symbol, or null. Undefined if not even the rank is given. */
  shape?: (number | string | null)[];
}

export interface NodeInfo {
  name: string;
  op: string;
  device: "webgpu" | "cpu" | "host";
  inputs: string[];
  outputs: string[];
  fused: string[];
}

type Feeds = Record<string, TensorInput | undefined>;

interface Loaded {
  number: number;
  inputs: TensorInfo[];
  outputs: TensorInfo[];
  nodes: NodeInfo[];
  warnings: string[];
}

async function bytesFrom(source: FileSource): Promise<Uint8Array> {
  if (ArrayBuffer.isView(source)) return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
  if (source instanceof ArrayBuffer) return new Uint8Array(source);
  if (source instanceof Blob) return new Uint8Array(await source.arrayBuffer());
  if (typeof source !== "string" && !(source instanceof URL)) {
    throw new KernelryError(`a model's file is ${kindOf(source)}, but must be a URL, a path or bytes`);
  }
  return readBytes(source).catch((error: unknown) => {
    throw new KernelryError(`cannot read ${String(source)}: ${messageOf(error)}`, { cause: error });
  });
}

/** It keeps the model's bytes, to load them again if the device is lost. */
export class InferenceSession {
  readonly device: Device;
  readonly inputs: TensorInfo[];
  readonly outputs: TensorInfo[];
  /** After rewriting, in order. */
  readonly nodes: NodeInfo[];
  /** One for each operator that falls back to the CPU. */
  readonly warnings: string[];
  #load: ((opening: Opening) => Loaded) | undefined;
  #model: { opening: Opening; number: number };

  private constructor(device: Device, opening: Opening, load: (opening: Opening) => Loaded) {
    const loaded = load(opening);
    ({ inputs: this.inputs, outputs: this.outputs, nodes: this.nodes, warnings: this.warnings } = loaded);
    this.device = device;
    this.#load = load;
    this.#model = { opening, number: loaded.number };
  }

  static async create(source: FileSource, options: SessionOptions = {}): Promise<InferenceSession> {
    checkOptions("InferenceSession", options, ["device", "optimize", "fallback", "externalData"]);
    const { optimize = true, fallback = true, externalData = {} } = options;
    const others = Object.entries(checkedRecord("externalData's files", externalData) as Record<string, FileSource>);
    const [device, model, external] = await Promise.all([
      getDevice(options.device),
      bytesFrom(source),
      Promise.all(others.map(async ([location, file]) => [location, await bytesFrom(file)] as const)),
    ]);
    const load = ({ runtime }: Opening): Loaded => {
      const files = Object.fromEntries(external.map(([location, bytes]) => [location, runtime.files.offer(bytes)]));
      return runtime.ask("load", runtime.files.offer(model), files, optimize, fallback);
    };
    const session = await device.line.run((opening) => new InferenceSession(device, opening, load));
    for (const warning of session.warnings) console.warn(`kernelry: ${warning}`);
    return session;
  }

  /** The first run of a new shape compiles shaders, without blocking the thread. */
  run(feeds: Feeds, options: RunOptions & { output: "gpu" }): Promise<Record<string, DeviceTensor>>;
  run(feeds: Feeds, options?: RunOptions & { output?: "cpu" }): Promise<Record<string, HostTensor>>;
  run(feeds: Feeds, options?: RunOptions): Promise<Record<string, HostTensor | DeviceTensor>>;
  async run(feeds: Feeds, options: RunOptions = {}): Promise<Record<string, HostTensor | DeviceTensor>> {
    checkOptions("run", options, ["outputs", "output"]);
    const [load, { line }, stays] = [this.#load, this.device, staysOnDevice(options.output)];
    if (!load) throw new KernelryError("the session has been released");
    const asked: unknown = options.outputs ?? [];
    if (!Array.isArray(asked)) throw new KernelryError(`outputs is ${kindOf(asked)}, but must be a list of names`);
    const names = asked.length > 0 ? [...new Set(asked.map(String))] : this.outputs.map(({ name }) => name);
    const given = Object.entries(checkedRecord("the feeds", feeds)).filter(([, feed]) => feed !== undefined);
    const tensors = given.map(([name, feed]) => [name, checkedTensor(`the input '${name}'`, feed, line)] as const);
    const bits = tensors.some(([, found]) => found.bits);

    return line.run(async (opening) => {
      const { runtime, transfers } = opening;
      // Its scratch memory is shared with other runs, which may leave anything there.
      if (runtime.driver?.taping) throw new KernelryError("a session's run cannot be recorded");
      if (this.#model.opening !== opening) this.#model = { opening, number: load(opening).number };
      const listed = tensors.map(([name, { find }]) => [name, find(opening), undefined]);
      const run = runtime.ask<number>("start", this.#model.number, listed, names, stays);
      runtime.dropLater(run);
      let handles: Handle[] | undefined;
      while (!(handles = await runtime.askPatiently<Handle[] | undefined>("advance", run))) await runtime.downloads();
      let kept = false;
      try {
        const arriving = handles.map((handle) =>
          stays ? () => new DeviceTensor(line, [opening, handle], bits) : transfers.fetch(handle, bits),
        );
        await runtime.downloads();
        runtime.ask("end", run);
        kept = stays;
        return Object.fromEntries(arriving.map((result, i) => [names[i] as string, result()]));
      } finally {
        if (!kept) for (const [memory] of handles) runtime.dropLater(memory);
      }
    });
  }

  /** Frees the weights, after the runs so far. */
  async release(): Promise<void> {
    if (!this.#load) return;
    this.#load = undefined;
    await this.device.line.between(() => {
      const { opening, number } = this.#model;
      if (opening.runtime.closed === undefined) opening.runtime.ask("drop", number);
    });
  }
}
