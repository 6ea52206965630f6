// Operators, ready to be called.
import type { DType, HostTensor, TypedArray } from "./arrays.js";
import { Call } from "./call.js";
import type { Device } from "./device.js";
import { getDevice } from "./device.js";
import { KernelryError, messageOf } from "./error.js";
import type { Output, TensorInput } from "./inputs.js";
import { loadOperator, type KernelOptions } from "./load.js";
import type { OperatorFinder } from "./operator.js";
import type { BufferInput, DeviceTensor } from "./tensor.js";

/** A scalar argument, or the values of an input that shapes depend on, such as `axes`. */
export type Scalar = number | bigint | boolean | readonly (number | bigint)[];

/** By call key or ONNX name. One that is undefined or null is left out. */
export type Inputs = Record<string, TensorInput | Scalar | null | undefined>;

/** The same, where a tensor needs no data. */
export type Outlines = Record<string, Inputs[string] | { shape: readonly number[]; dtype?: DType }>;

/** Asks for a result, perhaps with a shape and a type to check, perhaps with the memory to write it to. */
export type OutputRequest =
  true | null | { shape?: readonly number[]; dtype?: DType; data?: TypedArray } | DeviceTensor | BufferInput;

export interface CallOptions {
  attrs?: Record<string, unknown>;
  /** Scalar arguments, which may also be among the inputs. */
  args?: Record<string, Scalar | undefined>;
  outputs?: Record<string, OutputRequest | undefined> | readonly string[];
  output?: Output;
  /** Forces one of `variants()`. */
  variant?: string;
  tunables?: Record<string, unknown>;
  /** Of ai.onnx, by default the newest. */
  opset?: number;
}

export interface Explanation {
  operator: string;
  device: string;
  variant: string;
  /** Whether the tuning table has chosen it. */
  tuned: boolean;
  passedOver: Record<string, string>;
  eligible: string[];
  outputs: Record<string, { dtype: DType; shape: number[] }>;
  dispatches: { id: string; workgroups: number[]; wgsl: string }[];
}

/** Results are under their call keys, and their ONNX names find them too. Inputs must not change until then. */
export interface Kernel {
  (inputs: Inputs, options: CallOptions & { output: "gpu" }): Promise<Record<string, DeviceTensor>>;
  (inputs: Inputs, options?: CallOptions & { output?: "cpu" }): Promise<Record<string, HostTensor>>;
  (inputs: Inputs, options?: CallOptions): Promise<Record<string, HostTensor | DeviceTensor>>;
  /** Such as "ai.onnx.Gemm". */
  readonly operator: string;
  readonly device: Device;
  /** Compiles the shaders of such a call, without blocking the thread or other calls. */
  compile(inputs: Outlines, options?: CallOptions): Promise<void>;
  /** What such a call would do. */
  explain(inputs: Outlines, options?: CallOptions): Promise<Explanation>;
  /** Those that the device can run. */
  variants(): Promise<string[]>;
  /** The contract and the variants, as Markdown. */
  card(): Promise<string>;
  /** @internal */
  readonly find: OperatorFinder;
}

// The core's messages name the operator already.
async function naming<T>(name: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (error instanceof KernelryError && error.message.startsWith(`${name}: `)) throw error;
    throw new KernelryError(`${name}: ${messageOf(error)}`, { cause: error });
  }
}

/**
 * `name` is one of listKernels(), with or without "webgpu-kernels/" before it, which needs no network; or a package's
 * URL, its repository on the Hub as "owner/name", or in Node its folder.
 */
export async function getKernel(name: string | URL, options: KernelOptions = {}): Promise<Kernel> {
  const { device, of, operator } = await loadOperator(name, options);
  const { line } = device;

  const run = (inputs: Inputs, given: CallOptions = {}): Promise<unknown> =>
    naming(operator, () => {
      const call = new Call(operator, line, inputs, given, false);
      return line.run((opening) => call.run(opening, of(opening)));
    });
  const compile = (inputs: Outlines, given: CallOptions = {}): Promise<void> =>
    naming(operator, async () => {
      const call = new Call(operator, line, inputs, given, true);
      for (;;) {
        const pending = await line.run((opening) => call.compile(opening, of(opening)));
        if (!pending) return;
        await pending.compilation;
      }
    });
  const explain = (inputs: Outlines, given: CallOptions = {}): Promise<Explanation> =>
    naming(operator, () => {
      const call = new Call(operator, line, inputs, given, true);
      return line.run((opening) => call.explain(opening, of(opening)));
    });
  const ask = <T>(request: string): Promise<T> =>
    line.run((opening) => opening.runtime.ask<T>(request, of(opening).number));
  const members = {
    operator,
    device,
    find: of,
    compile,
    explain,
    variants: () => ask<string[]>("variants"),
    card: () => ask<string>("card"),
  };
  return Object.assign(run, members) as Kernel;
}

/** The built-in operators, sorted. */
export async function listKernels(): Promise<string[]> {
  return (await getDevice("cpu")).line.run(({ runtime }) => runtime.ask<string[]>("listKernels"));
}
