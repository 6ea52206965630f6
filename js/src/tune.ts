// Searches for the fastest variants and tunables on a device. The core decides; this side waits and keeps the time.
import { getDevice, type Device, type DeviceChoice } from "./device.js";
import { checkOptions, KernelryError, kindOf, messageOf } from "./error.js";
import { getKernel, type Kernel } from "./kernel.js";
import type { Runtime } from "./runtime.js";
import { InferenceSession, type Feeds } from "./session.js";
import { storeTuning } from "./tuning.js";

interface Setting {
  variant: string;
  tunables: Record<string, unknown>;
}

/** One call's result. Unless it was `skipped`, it has the setting that won. */
export interface Tuned extends Partial<Setting> {
  operator: string;
  case: string;
  /** Why. */
  skipped?: string;
  seconds?: number;
  defaultVariant?: string;
  /** Null if the default's result is wrong. */
  defaultSeconds?: number | null;
  tried: number;
  rejected: (Setting & { why: string })[];
}

export interface TuneOptions {
  /** For operators that are given by name. */
  device?: DeviceChoice;
  /** The time for all; 60 by default. */
  seconds?: number;
  /** Only the benchmark cases whose names contain this, or for which it is true. */
  filter?: string | ((operator: string, name: string) => boolean);
  /** A model's inputs, whose shapes it is tuned for. */
  feeds?: Feeds;
  onProgress?: (share: number, activity: string) => void;
  onResult?: (result: Tuned) => void;
  signal?: AbortSignal;
}

/** A kernel, which brings its own device, or what getKernel() takes. */
export type Subject = Kernel | string;

/** After so long, work pauses to let a page draw. */
export const LONGEST_TURN_MS = 30;

async function search(runtime: Runtime, collector: number, options: TuneOptions): Promise<Tuned[]> {
  const tuner = runtime.ask<number>("tuner", collector, options.seconds ?? 60);
  runtime.dropLater(tuner);
  const results: Tuned[] = [];
  for (let last = 0, turn = 0; !options.signal?.aborted;) {
    const start = performance.now();
    const step = await runtime.askPatiently<[number, string, Tuned?] | undefined>("tune", tuner, last);
    if (!step) break;
    await runtime.idle();
    last = (performance.now() - start) / 1000;
    const [share, activity, result] = step;
    if (result) results.push(result);
    if (result) options.onResult?.(result);
    if (!result && performance.now() - turn < LONGEST_TURN_MS) continue;
    options.onProgress?.(share, activity);
    await new Promise((resolve) => setTimeout(resolve)); // lets a page draw
    turn = performance.now();
  }
  return results;
}

async function kernelsOf(subjects: readonly Subject[], choice: DeviceChoice | undefined): Promise<[Device, Kernel[]]> {
  const kernels: Kernel[] = [];
  for (const one of subjects) kernels.push(typeof one === "function" ? one : await getKernel(one, { device: choice }));
  // One from outside may need another device than the built-in ones.
  const devices = kernels.map(({ device }) => device);
  return [devices.find(({ line }) => line.checked) ?? devices[0] ?? (await getDevice(choice)), kernels];
}

/**
 * Tunes operators over their bench.json, or a session over the shapes that `feeds` give it. The device uses the winners
 * at once. They are also stored for later: in a browser with the page's origin, and in Node in the user's table.
 */
export async function tune(
  subject: Subject | readonly Subject[] | InferenceSession,
  options: TuneOptions = {},
): Promise<Tuned[]> {
  checkOptions("tune", options, ["device", "seconds", "filter", "feeds", "onProgress", "onResult", "signal"]);
  const session = subject instanceof InferenceSession ? subject : undefined;
  if (session && !options.feeds)
    throw new KernelryError(`tune: a model needs feeds, but they are ${kindOf(options.feeds)}`);
  const [device, kernels] = session
    ? [session.device, []]
    : await kernelsOf([subject as Subject].flat(), options.device);
  const { line } = device;
  const [first, collector] = await line.run((opening) => [opening, opening.runtime.ask<number>("collector")] as const);
  try {
    await session?.runWatched(options.feeds ?? {}, {}, collector);
    return await line.run(async (opening) => {
      const { runtime } = opening;
      first.runtime.check();
      const { filter = "" } = options;
      for (const { find, operator } of kernels) {
        const { number } = find(opening);
        const all = runtime.ask<string[]>("cases", number, "bench.json");
        const names = all.filter((name) =>
          typeof filter === "function" ? filter(operator, name) : name.includes(filter),
        );
        runtime.ask("collectCases", collector, number, names);
      }
      const results = await search(runtime, collector, options);
      line.tuning = runtime.ask<string>("tuningTable", undefined);
      await storeTuning((stored) => runtime.ask("tuningTable", stored)).catch((error: unknown) =>
        console.warn(`kernelry: cannot store the tuning table: ${messageOf(error)}`),
      );
      return results;
    });
  } finally {
    line.tidy(first, () => first.runtime.dropLater(collector));
  }
}
