// Runs tests and benchmarks. Whatever fails is a result, and does not end the run.
import type { Device } from "kernelry";
import { benchCase, explainCase, listCases, testKernel, type Measurement, type Outcome } from "kernelry/harness";

import { letPageDraw } from "../dom.js";
import { messageOf } from "../format.js";
import { matches, shortName, type Choices } from "./choices.js";

export interface Run {
  device: Device;
  choices: Choices;
  signal: AbortSignal;
  onProgress: (share: number, activity: string) => void;
}

export interface OperatorResult {
  operator: string;
  /** False if the visitor stopped it. */
  complete: boolean;
  outcomes: Outcome[];
}

export interface BenchCase {
  operator: string;
  case: string;
}

export type BenchResult = BenchCase &
  ((Measurement & { gflopsPerSecond: number; gigabytesPerSecond: number }) | { variant: string; failure: string });

export async function* runTests({ device, choices, signal, onProgress }: Run): AsyncGenerator<OperatorResult> {
  for (const [index, operator] of choices.operators.entries()) {
    const advance = (share: number): void =>
      onProgress((index + share) / choices.operators.length, `Testing ${shortName(operator)}`);
    advance(0);
    await letPageDraw();
    if (signal.aborted) return;
    const outcomes: Outcome[] = [];
    const onOutcome = (outcome: Outcome, share: number): void => {
      outcomes.push(outcome);
      advance(share);
    };
    await testKernel(operator, { device, signal, onOutcome }).catch((error: unknown) => {
      outcomes.push({ case: "the operator's run", variant: "", failure: messageOf(error) });
    });
    yield { operator, complete: !signal.aborted, outcomes };
  }
}

// The filter is applied at every key stroke, and listing cases parses a file.
const listed = new Map<string, string[]>();

export async function chosenBenchCases(device: Device, choices: Choices): Promise<BenchCase[]> {
  const chosen: BenchCase[] = [];
  for (const operator of choices.operators) {
    const key = `${device.kind} ${operator}`;
    const names = listed.get(key) ?? (await listCases(operator, "bench.json", device));
    listed.set(key, names);
    for (const name of names) if (matches(choices.cases, operator, name)) chosen.push({ operator, case: name });
  }
  return chosen;
}

async function measure(device: Device, one: BenchCase, variant: string): Promise<BenchResult> {
  try {
    const measured = await benchCase(one.operator, one.case, { device, variant });
    const rate = (count: number): number => count / measured.seconds / 1e9;
    return { ...one, ...measured, gflopsPerSecond: rate(measured.flops), gigabytesPerSecond: rate(measured.bytes) };
  } catch (error) {
    return { ...one, variant, failure: messageOf(error) };
  }
}

const LEFT_TO_THE_CALL = [""];

function eligibleVariants(device: Device, one: BenchCase): Promise<string[]> {
  return explainCase(one.operator, "bench.json", one.case, { device }).then(
    ({ eligible }) => eligible,
    () => LEFT_TO_THE_CALL, // which will fail alike, and say why
  );
}

export async function* runBenchmarks({ device, choices, signal, onProgress }: Run): AsyncGenerator<BenchResult> {
  const cases = await chosenBenchCases(device, choices);
  for (const [index, one] of cases.entries()) {
    const variants = choices.everyVariant ? await eligibleVariants(device, one) : LEFT_TO_THE_CALL;
    for (const [done, variant] of variants.entries()) {
      onProgress((index + done / variants.length) / cases.length, `Timing ${shortName(one.operator)}, ${one.case}`);
      await letPageDraw();
      if (signal.aborted) return;
      yield await measure(device, one, variant);
    }
  }
}
