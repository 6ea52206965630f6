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
  const file = new Blob([JSON.stringify(whole, undefined, 2), "\n"], { type: "application/json" });
  const href = URL.createObjectURL(file);
  element("a", { href, download: "kernelry-report.json" }).click();
  // Some browsers read the file only after the visitor has answered a dialog.
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
