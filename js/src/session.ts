// ONNX models, ready to be run.
import { readBytes } from "#platform";

import type { DType, HostTensor } from "./arrays.js";
import { getDevice, withBoundsChecks, type Device, type DeviceChoice } from "./device.js";
import { checkOptions, KernelryError, kindOf, messageOf } from "./error.js";
import { checkedInput, checkedRecord, staysOnDevice, type Output, type TensorInput } from "./inputs.js";
import { getKernel, type Kernel } from "./kernel.js";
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
  /** For the model's nodes, and preferred to built-in operators: kernels from getKernel(), or in Node folders. */
  packages?: readonly (Kernel | string | URL)[];
}

export interface RunOptions {
  /** By default all. */
  outputs?: readonly string[];
  output?: Output;
  /** Tensors on the device for outputs to be written to. One may be a feed too: a key-value cache then grows in place. */
  bind?: Record<string, DeviceTensor>;
  /** Cancels the run: before it starts, or between the turns of a loop. */
  signal?: AbortSignal;
}

export interface TensorInfo {
  name: string;
  dtype: DType;
  /** For each axis its size, its symbol, or null. Undefined if not even the rank is given. */
  shape?: (number | string | null)[];
  /** It is an array of such tensors. */
  sequence?: true;
  /** It may be null. */
  optional?: true;
}

export interface NodeInfo {
  name: string;
  op: string;
  device: "webgpu" | "cpu" | "host";
  inputs: string[];
  outputs: string[];
  fused: string[];
}

export type Feeds = Record<string, TensorInput | readonly TensorInput[] | null | undefined>;

// A tensor, a sequence, or an optional without a value.
type Passed = Handle | { items?: Handle[] };

const handlesOf = (passed: Passed): Handle[] => (Array.isArray(passed) ? [passed] : (passed.items ?? []));

interface Loaded {
  number: number;
  inputs: TensorInfo[];
  outputs: TensorInfo[];
  nodes: NodeInfo[];
  warnings: string[];
}

// A long run lets the page draw, and its signal fire, this often.
const MILLISECONDS_AT_ONCE = 50;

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
    checkOptions("InferenceSession", options, ["device", "optimize", "fallback", "externalData", "packages"]);
    const { optimize = true, fallback = true, externalData = {}, packages = [] } = options;
    const listed: unknown = packages;
    if (!Array.isArray(listed)) throw new KernelryError(`packages is ${kindOf(packages)}, but must be a list`);
    const others = Object.entries(checkedRecord("externalData's files", externalData) as Record<string, FileSource>);
    const [device, kernels, model, external] = await Promise.all([
      getDevice(options.device).then((chosen) => (packages.length > 0 ? withBoundsChecks(chosen) : chosen)),
      Promise.all(
        packages.map(async (one) => (typeof one === "function" ? one : getKernel(one, { device: options.device }))),
      ),
      bytesFrom(source),
      Promise.all(others.map(async ([location, file]) => [location, await bytesFrom(file)] as const)),
    ]);
    const load = (opening: Opening): Loaded => {
      const { runtime } = opening;
      const numbers = kernels.map(({ find }) => find(opening).number);
      const files = Object.fromEntries(external.map(([location, bytes]) => [location, runtime.files.offer(bytes)]));
      return runtime.ask("load", runtime.files.offer(model), files, optimize, fallback, numbers);
    };
    const session = await device.line.run((opening) => new InferenceSession(device, opening, load));
    for (const warning of session.warnings) console.warn(`kernelry: ${warning}`);
    return session;
  }

  /**
   * The first run of a new shape compiles shaders, without blocking the thread. A sequence is an array of tensors and an
   * optional without a value is null; `Result` tells TypeScript of those.
   */
  run<Result = DeviceTensor>(feeds: Feeds, options: RunOptions & { output: "gpu" }): Promise<Record<string, Result>>;
  run<Result = HostTensor>(feeds: Feeds, options?: RunOptions & { output?: "cpu" }): Promise<Record<string, Result>>;
  run<Result = HostTensor | DeviceTensor>(feeds: Feeds, options?: RunOptions): Promise<Record<string, Result>>;
  run(feeds: Feeds, options: RunOptions = {}): Promise<Record<string, unknown>> {
    return this.runWatched(feeds, options, undefined);
  }

  /** @internal `collector` is the core's number for what gathers the run's calls. */
  async runWatched(feeds: Feeds, options: RunOptions, collector: number | undefined): Promise<Record<string, unknown>> {
    checkOptions("run", options, ["outputs", "output", "bind", "signal"]);
    const signal: unknown = options.signal;
    if (signal !== undefined && !(signal instanceof AbortSignal))
      throw new KernelryError(`signal is ${kindOf(signal)}, but must be an AbortSignal`);
    const [load, { line }, stays] = [this.#loader(), this.device, staysOnDevice(options.output)];
    const bound = new Map(Object.entries(checkedRecord("bind's tensors", options.bind ?? {})));
    const destinations = [...bound].map(([name, tensor]) => {
      if (tensor instanceof DeviceTensor) return [name, tensor.finder(`the output '${name}'`, line)] as const;
      throw new KernelryError(`the output '${name}' is bound to ${kindOf(tensor)}, but needs a tensor on the device`);
    });
    const asked: unknown = options.outputs ?? [];
    if (!Array.isArray(asked)) throw new KernelryError(`outputs is ${kindOf(asked)}, but must be a list of names`);
    const names = asked.length > 0 ? [...new Set(asked.map(String))] : this.outputs.map(({ name }) => name);
    const given = Object.entries(checkedRecord("the feeds", feeds)).filter(([, feed]) => feed !== undefined);
    const fed = given.map(([name, feed]) => {
      const declared = this.inputs.find((input) => input.name === name);
      const sequence = declared?.sequence && Array.isArray(feed);
      const items: unknown[] = sequence ? feed : declared?.optional && feed === null ? [] : [feed];
      return { name, sequence, found: items.map((item) => checkedInput(`the input '${name}'`, item, line)) };
    });
    const tensors = fed.flatMap(({ found }) => found);
    const bits = tensors.some((found) => found.bits);

    return line.run(async (opening) => {
      const { runtime, transfers } = opening;
      // Its scratch memory is shared with other runs, which may leave anything there.
      if (runtime.driver?.taping) throw new KernelryError("a session's run cannot be recorded");
      const model = this.numberIn(opening, load);
      const memory = destinations.map(([name, find]) => [name, find(opening), undefined]);
      for (const { arrival } of tensors) if (arrival) await arrival;
      const listed = fed.map(({ name, sequence, found }) => {
        const items = found.map(({ find }) => find(opening));
        return sequence ? [name, undefined, { items }] : [name, items[0], items[0] ? undefined : {}];
      });
      const run = runtime.ask<number>("start", model, listed, names, stays, memory);
      runtime.dropLater(run);
      let results: Passed[] | undefined;
      for (let rested = performance.now(); ;) {
        if (signal?.aborted) throw new KernelryError("the run was cancelled", { cause: signal.reason });
        if ((results = await runtime.askPatiently<Passed[] | undefined>("advance", run, collector))) break;
        await runtime.downloads();
        if (performance.now() - rested < MILLISECONDS_AT_ONCE) continue;
        await runtime.rest();
        rested = performance.now();
      }
      const receive = (handle: Handle): (() => HostTensor | DeviceTensor) =>
        stays ? () => new DeviceTensor(line, [opening, handle], bits) : transfers.fetch(handle, bits);
      let kept = false;
      try {
        const arriving = results.map((result, i): (() => unknown) => {
          if (!Array.isArray(result)) {
            const items = result.items?.map(receive);
            return () => items?.map((item) => item()) ?? null;
          }
          const own = bound.get(names[i] as string) as DeviceTensor | undefined;
          if (own) runtime.dropLater(result[0]);
          return own ? () => own : receive(result);
        });
        await runtime.downloads();
        runtime.ask("end", run);
        kept = stays;
        return Object.fromEntries(arriving.map((result, i) => [names[i] as string, result()]));
      } finally {
        if (!kept) for (const [memory] of results.flatMap(handlesOf)) runtime.dropLater(memory);
      }
    });
  }

  /** @internal The core's number for the model, which is loaded again after a loss. */
  numberIn(opening: Opening, load = this.#loader()): number {
    if (this.#model.opening !== opening) this.#model = { opening, number: load(opening).number };
    return this.#model.number;
  }

  #loader(): (opening: Opening) => Loaded {
    if (!this.#load) throw new KernelryError("the session has been released");
    return this.#load;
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
