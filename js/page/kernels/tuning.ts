// Tunes the chosen cases, and shows each one's gain.
import { tune, type Tuned } from "kernelry/harness";

import { byId, element } from "../dom.js";
import { counted, duration, threeDigits } from "../format.js";
import { matches, shortName } from "./choices.js";
import type { Run } from "./runs.js";

function rowOf(result: Tuned): HTMLElement {
  const { seconds, defaultSeconds, rejected } = result;
  const tunables = Object.entries(result.tunables ?? {}).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  const wrong = rejected.length > 0 && `${counted(rejected.length, "candidate")} rejected`;
  const detail = element("small", {}, [result.case, result.variant, ...tunables, wrong].filter(Boolean).join(" · "));
  const texts = seconds && [
    defaultSeconds ? duration(defaultSeconds) : "wrong",
    duration(seconds),
    defaultSeconds ? `${threeDigits(defaultSeconds / seconds)}×` : "–",
  ];
  const cells = texts
    ? texts.map((text) => element("td", { className: "time" }, text))
    : [element("td", { className: "quiet", colSpan: 3 }, `Skipped: ${result.skipped}`)];
  return element("tr", {}, element("th", { scope: "row" }, shortName(result.operator), detail), ...cells);
}

export async function runTuning({ device, choices, signal, onProgress }: Run): Promise<void> {
  const rows = byId("tuning-rows", HTMLElement);
  rows.replaceChildren();
  byId("tuning-table", HTMLElement).hidden = false;
  await tune(choices.operators, {
    device,
    signal,
    filter: (operator, name) => matches(choices.cases, operator, name),
    onProgress: (share, activity) => onProgress(share, `Tuning ${shortName(activity)}`),
    onResult: (result) => rows.append(rowOf(result)),
  });
}
