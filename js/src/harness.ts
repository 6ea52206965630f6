// Runs the packages' test.json and bench.json, with the core's own checks.
import type { DeviceChoice } from "./device.js";
import { getKernel, type Explanation } from "./kernel.js";
import type { Runtime } from "./runtime.js";
import { LONGEST_TURN_MS, type Subject } from "./tune.js";

export { tune, type Subject, type Tuned, type TuneOptions } from "./tune.js";

export type CaseFile = "test.json" | "bench.json";

export interface Outcome {
  case: string;
  /** Empty if the case never got that far, or expects an error. */
  variant: string;
  /** Empty if it passed. */
  failure: string;
}

export interface Measurement {
  variant: string;
  /** Of one call: the median of five rounds. */
  seconds: number;
  /** Half the distance between the quartiles, as a share of that. */
  spread: number;
  /** Of the inputs and the outputs. */
  bytes: number;
  /** 0 if the case does not say. */
  flops: number;
}

export interface TestOptions {
  device?: DeviceChoice;
  /** Only the cases whose names contain this. With none, a variant that no case reaches is a failure. */
  filter?: string;
  /** Each case in one of its types, and in more only to reach every variant. */
  quick?: boolean;
  /** Is also given the share of the operator's cases that have been begun. */
  onOutcome?: (outcome: Outcome, progress: number) => void;
  signal?: AbortSignal;
}

export interface CaseOptions {
  device?: DeviceChoice;
  variant?: string;
}

const ROUNDS = 5;

async function inJob<T>(
  operator: Subject,
  device: DeviceChoice | undefined,
  job: (runtime: Runtime, kernel: number) => T | Promise<T>,
): Promise<T> {
  const kernel = typeof operator === "function" ? operator : await getKernel(operator, { device });
  return kernel.device.line.run((opening) => job(opening.runtime, kernel.find(opening).number));
}

/** The names of the cases that the device has the types for. */
export function listCases(operator: Subject, file: CaseFile, device?: DeviceChoice): Promise<string[]> {
  return inJob(operator, device, (runtime, kernel) => runtime.ask<string[]>("cases", kernel, file));
}

export function explainCase(
  operator: Subject,
  file: CaseFile,
  name: string,
  options: CaseOptions = {},
): Promise<Explanation> {
  return inJob(operator, options.device, (runtime, kernel) =>
    runtime.ask<Explanation>("explainCase", kernel, file, name, options.variant ?? ""),
  );
}

/** Runs every eligible variant on every case, with poisoned outputs and guards. A `signal` ends it early. */
export function testKernel(operator: Subject, options: TestOptions = {}): Promise<Outcome[]> {
  return inJob(operator, options.device, async (runtime, kernel) => {
    const tester = runtime.ask<number>("tester", kernel, options.filter ?? "", options.quick ?? false);
    runtime.dropLater(tester);
    const outcomes: Outcome[] = [];
    for (let turn = performance.now(); ;) {
      const step = await runtime.askPatiently<[number, Outcome?] | undefined>("test", tester);
      if (!step) return outcomes;
      const [progress, outcome] = step;
      await runtime.arrival();
      if (!outcome) continue;
      outcomes.push(outcome);
      options.onOutcome?.(outcome, progress);
      if (options.signal?.aborted) return outcomes;
      if (performance.now() - turn < LONGEST_TURN_MS) continue;
      await new Promise((resolve) => setTimeout(resolve)); // lets a page draw
      turn = performance.now();
    }
  });
}

/** Times a case for about `seconds`, with its tensors on the device. */
export function benchCase(
  operator: Subject,
  name: string,
  options: CaseOptions & { seconds?: number } = {},
): Promise<Measurement> {
  return inJob(operator, options.device, async (runtime, kernel) => {
    const benchmark = runtime.ask<number>("benchmark", kernel, name, options.variant ?? "");
    runtime.dropLater(benchmark);
    const facts = await runtime.askPatiently<Omit<Measurement, "seconds" | "spread">>("warmUp", benchmark);
    const timeCalls = async (calls: number): Promise<number> => {
      const start = performance.now();
      runtime.ask("repeat", benchmark, calls);
      await runtime.downloads();
      await runtime.idle();
      return (performance.now() - start) / 1000;
    };
    await timeCalls(0);
    let calls = 1;
    while ((await timeCalls(calls)) < (options.seconds ?? 0.3) / (1.5 * ROUNDS)) calls *= 2;
    const rounds: number[] = [];
    while (rounds.length < ROUNDS) rounds.push((await timeCalls(calls)) / calls);
    const [, low = 0, seconds = 0, high = 0] = rounds.sort((a, b) => a - b);
    return { ...facts, seconds, spread: (high - low) / 2 / seconds };
  });
}
