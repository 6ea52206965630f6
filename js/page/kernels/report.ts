// All that was found on one device, as a file to keep or to send.
import type { DeviceInfo } from "kernelry";

import { element } from "../dom.js";
import type { BenchResult, OperatorResult } from "./runs.js";

export interface Report {
  device: DeviceInfo;
  tests: OperatorResult[];
  benchmarks: BenchResult[];
}

export function download(report: Report): void {
  const whole = { date: new Date().toISOString(), address: location.href, browser: navigator.userAgent, ...report };
  saveAs("kernelry-report.json", `${JSON.stringify(whole, undefined, 2)}\n`);
}

export function saveAs(name: string, json: string): void {
  const href = URL.createObjectURL(new Blob([json], { type: "application/json" }));
  element("a", { href, download: name }).click();
  // Some browsers read the file only after the visitor has answered a dialog.
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
