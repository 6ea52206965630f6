// A contestant of bench/node_peer.py. Its lines are a task, a count of calls or a generation; it answers on descriptor argv[2].
import { readFileSync, writeFileSync, writeSync } from "node:fs";
import { createInterface } from "node:readline";

import * as kernelry from "kernelry";
import type * as Ort from "onnxruntime-web";

type Engine = "dawn" | "dawn-checked" | "wasm" | "onnxruntime-node" | "onnxruntime-web";

interface StoredArray {
  file: string;
  dtype: "float32" | "float16" | "int64";
  shape: number[];
}

interface Task {
  /** An operator, or else the path of a model. */
  operator?: string;
  model: string;
  inputs: Record<string, StoredArray>;
  attrs: Record<string, unknown>;
  tunables: Record<string, unknown>;
  /** Operators rotate through this many copies of their tensors. */
  copies: number;
  /** Whether an operator's calls are recorded, and then repeated. */
  recorded: boolean;
  /** A model's symbols. */
  sizes: Record<string, number>;
  /** Where the first output of one call is written, for checking. */
  result: string;
}

interface Generation {
  model: string;
  prompt: number[];
  steps: number;
}

type Repeat = (calls: number) => Promise<void>;

const ARRAYS = { float32: Float32Array, float16: Uint16Array, int64: BigInt64Array };
const CALLS_IN_SUBMIT = 32;
const engine = process.argv[3] as Engine;

function read({ file, dtype, shape }: StoredArray): kernelry.HostTensor {
  return { data: new ARRAYS[dtype](new Uint8Array(readFileSync(file)).buffer), shape, dtype };
}

function mapped<A, B>(record: Record<string, A>, change: (value: A) => B): Record<string, B> {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [key, change(value)]));
}

// As a browser has it: with the features, and with all its checks.
async function checkedDevice(): Promise<GPUDevice> {
  const { create } = await import("webgpu");
  const gpu = create(["enable-dawn-features=allow_unsafe_apis,vulkan_enable_f16_on_nvidia,use_vulkan_memory_model"]);
  Object.assign(globalThis, { gpu }); // Dawn ends when it is collected
  const adapter = await gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("there is no adapter");
  return adapter.requestDevice(kernelry.deviceDescriptor(adapter));
}

const choice = engine === "dawn-checked" ? await checkedDevice() : engine === "dawn" ? "webgpu" : "cpu";
let held: { destroy(): void }[] = [];

async function operator(name: string, task: Task): Promise<Repeat> {
  const kernel = await kernelry.getKernel(name, { device: choice });
  const { device } = kernel;
  const arrays = Object.entries(mapped(task.inputs, read));
  const turns: (() => Promise<unknown>)[] = [];
  while (turns.length < task.copies) {
    const inputs: Record<string, kernelry.DeviceTensor> = {};
    for (const [key, array] of arrays) inputs[key] = await device.tensor(array);
    const options = { attrs: task.attrs, tunables: task.tunables };
    const y = (await kernel(inputs, { ...options, output: "gpu" })).y as kernelry.DeviceTensor;
    held.push(...Object.values(inputs), y);
    const into = { ...options, outputs: { y } };
    const call = (): Promise<unknown> => kernel(inputs, into);
    const recording = task.recorded ? await device.record(call) : undefined;
    if (recording) held.push(recording);
    turns.push(recording ? () => recording.run() : call);
    if (turns.length > 1) continue;
    // So that what is checked comes from what is timed.
    device.gpuDevice?.queue.writeBuffer(y.buffer, 0, new Uint8Array(y.buffer.size));
    await turns[0]?.();
    writeFileSync(task.result, (await y.read()).data as Uint8Array);
  }
  return async (calls) => {
    for (let done = 0; done < calls;) {
      await device.batch(async () => {
        const end = Math.min(done + CALLS_IN_SUBMIT, calls);
        for (; done < end; ++done) await turns[done % turns.length]?.();
      });
    }
    await device.synchronize();
  };
}

async function ourModel(task: Task): Promise<() => Promise<Record<string, { data: unknown }>>> {
  const session = await kernelry.InferenceSession.create(task.model, { device: choice, fallback: false });
  const feeds = mapped(task.inputs, read);
  return () => session.run(feeds);
}

// With the sizes fixed, so that its shape arithmetic folds.
async function peerModel(task: Task): Promise<() => Promise<Record<string, { data: unknown }>>> {
  const ort = (await import(engine)) as typeof Ort;
  ort.env.wasm.numThreads = 1;
  const unchecked = { name: "webgpu", validationMode: "disabled", enableRobustness: false } as const;
  const session = await ort.InferenceSession.create(readFileSync(task.model), {
    executionProviders: [engine === "onnxruntime-web" ? "wasm" : unchecked],
    graphOptimizationLevel: "all",
    freeDimensionOverrides: task.sizes,
    logSeverityLevel: 4,
  });
  const feeds = mapped(
    mapped(task.inputs, read),
    ({ data, dtype, shape }) => new ort.Tensor(dtype as "int64", data as BigInt64Array, shape),
  );
  return () => session.run(feeds);
}

async function model(task: Task): Promise<Repeat> {
  const run = await (engine.startsWith("onnxruntime") ? peerModel(task) : ourModel(task));
  writeFileSync(task.result, Object.values(await run())[0]?.data as Uint8Array);
  return async (calls) => {
    for (let done = 0; done < calls; ++done) await run();
  };
}

let languageModel: kernelry.InferenceSession | undefined;

/** Gives the seconds of the prompt and of one step, and the first token. */
async function generation({ model, prompt, steps }: Generation): Promise<number[]> {
  languageModel ??= await kernelry.InferenceSession.create(model, {
    device: choice,
    fallback: false,
    externalData: { "model.onnx.data": `${model}.data` },
  });
  const start = performance.now();
  let first: { token: number; time: number } | undefined;
  for await (const token of kernelry.generate(languageModel, prompt, { maxNewTokens: steps + 1 }))
    first ??= { token, time: performance.now() };
  if (!first) throw new Error("no token came");
  return [(first.time - start) / 1e3, (performance.now() - first.time) / 1e3 / steps, first.token];
}

let repeat: Repeat | undefined;
for await (const line of createInterface(process.stdin)) {
  const request = JSON.parse(line) as Task | Generation | number;
  let answer: number[] = [];
  if (typeof request === "number") {
    await repeat?.(request);
  } else if ("prompt" in request) {
    answer = await generation(request);
  } else {
    for (const each of held) each.destroy();
    held = [];
    repeat = await (request.operator ? operator(request.operator, request) : model(request));
  }
  writeSync(Number(process.argv[2]), `${JSON.stringify(answer)}\n`);
}
