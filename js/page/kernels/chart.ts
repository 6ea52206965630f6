// Shows the benchmarks as a table with bars. Each of the two rates has a linear scale of its own.
import { bar, byId, element } from "../dom.js";
import { duration, threeDigits } from "../format.js";
import { shortName } from "./choices.js";
import type { BenchResult } from "./runs.js";

function rateCell(className: string, rate: number, best: number): HTMLElement {
  // Not every case says how much arithmetic it does.
  if (rate === 0) return element("td", { className: "quiet" }, "–");
  const number = element("span", {}, threeDigits(rate));
  return element("td", { className }, element("div", { className: "rate" }, number, bar(rate / best)));
}

export function showBenchmarks(results: BenchResult[]): void {
  const measured = results.filter((result) => "seconds" in result);
  const mostFlops = Math.max(...measured.map((result) => result.gflopsPerSecond));
  const mostBytes = Math.max(...measured.map((result) => result.gigabytesPerSecond));

  const cells = (result: BenchResult): HTMLElement[] => {
    if ("failure" in result) return [element("td", { className: "failure", colSpan: 3 }, result.failure)];
    const spread = element("small", {}, `± ${(100 * result.spread).toFixed(1)} %`);
    return [
      element("td", { className: "time" }, duration(result.seconds), spread),
      rateCell("flops", result.gflopsPerSecond, mostFlops),
      rateCell("bytes", result.gigabytesPerSecond, mostBytes),
    ];
  };
  const rows = results.map((result) => {
    const detail = element("small", {}, [result.case, result.variant].filter(Boolean).join(" · "));
    return element("tr", {}, element("th", { scope: "row" }, shortName(result.operator), detail), ...cells(result));
  });
  byId("bench-rows", HTMLElement).replaceChildren(...rows);
  byId("benchmarks", HTMLElement).hidden = results.length === 0;
}
