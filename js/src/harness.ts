// Runs the packages' test.json and bench.json, with the core's own checks.
import { getDevice, type DeviceChoice } from "./device.js";
import type { Explanation } from "./kernel.js";
import type { Opening } from "./line.js";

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
  /** Is also given the share of the operator's cases that have been begun. */
  onOutcome?: (outcome: Outcome, progress: number) => void;
  signal?: AbortSignal;
}

export interface CaseOptions {
  device?: DeviceChoice;
  variant?: string;
}

const ROUNDS = 5;
const LONGEST_TURN_MS = 30;

async function inJob<T>(device: DeviceChoice | undefined, job: (opening: Opening) => T | Promise<T>): Promise<T> {
  return (await getDevice(device)).line.run(job);
}

/** The names of the cases that the device has the types for. */
export function listCases(operator: string, file: CaseFile, device?: DeviceChoice): Promise<string[]> {
  return inJob(device, ({ runtime }) => runtime.ask<string[]>("cases", operator, file));
}

export function explainCase(
  operator: string,
  file: CaseFile,
  name: string,
  options: CaseOptions = {},
): Promise<Explanation> {
  return inJob(options.device, ({ runtime }) =>
    runtime.ask<Explanation>("explainCase", operator, file, name, options.variant ?? ""),
  );
}

/** Runs every eligible variant on every case, with poisoned outputs and guards. A `signal` ends it early. */
export function testKernel(operator: string, options: TestOptions = {}): Promise<Outcome[]> {
  return inJob(options.device, async ({ runtime }) => {
    const tester = runtime.ask<number>("tester", operator, options.filter ?? "");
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
  operator: string,
  name: string,
  options: CaseOptions & { seconds?: number } = {},
): Promise<Measurement> {
  return inJob(options.device, async ({ runtime }) => {
    const benchmark = runtime.ask<number>("benchmark", operator, name, options.variant ?? "");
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
