// Shows the tests' results: a row for each operator, and in it a mark for each variant.
import type { Outcome } from "kernelry/harness";

import { byId, element } from "../dom.js";
import { counted } from "../format.js";
import { shortName } from "./choices.js";
import type { OperatorResult } from "./runs.js";

function failures(outcomes: Outcome[]): Outcome[] {
  return outcomes.filter(({ failure }) => failure !== "");
}

function mark(variant: string, outcomes: Outcome[]): HTMLElement {
  const passed = outcomes.length - failures(outcomes).length;
  const verdict = passed === outcomes.length ? "pass" : "fail";
  const sign = element("span", { role: "img", ariaLabel: verdict }, verdict === "pass" ? "✓" : "✗");
  // A case without a variant passes only if it expects an error.
  const name = variant || (verdict === "pass" ? "expected errors" : "no variant");
  const text = ` ${name} ${passed}/${outcomes.length}`;
  return element("span", { className: `mark ${verdict}` }, sign, text);
}

function failureList(failed: Outcome[]): HTMLElement {
  const items = failed.map(({ case: name, variant, failure }) =>
    element("li", {}, element("b", {}, [name, variant].filter(Boolean).join(", ")), `: ${failure}`),
  );
  const summary = element("summary", {}, counted(failed.length, "failure"));
  return element("details", { className: "failure", open: failed.length <= 5 }, summary, element("ul", {}, ...items));
}

function row({ operator, complete, outcomes }: OperatorResult): HTMLElement {
  const variants = [...new Set(outcomes.map(({ variant }) => variant))];
  const marks = variants.map((name) =>
    mark(
      name,
      outcomes.filter(({ variant }) => variant === name),
    ),
  );
  if (!complete) marks.push(element("span", { className: "mark" }, "stopped"));
  const cell = element("td", {}, element("div", { className: "marks" }, ...marks));
  const failed = failures(outcomes);
  if (failed.length > 0) cell.append(failureList(failed));
  return element("tr", {}, element("th", { scope: "row" }, shortName(operator)), cell);
}

/** Keeps the rows that are there, which the visitor may be reading, unless there are no results. */
export function showTests(results: OperatorResult[]): void {
  const rows = byId("test-rows", HTMLTableSectionElement);
  if (results.length === 0) rows.replaceChildren();
  rows.append(...results.slice(rows.rows.length).map(row));

  const outcomes = results.flatMap((result) => result.outcomes);
  const failed = failures(outcomes).length;
  const summary = byId("test-summary", HTMLElement);
  summary.textContent = `${outcomes.length - failed} passed, ${failed} failed`;
  summary.className = failed > 0 ? "mark fail" : "mark pass";
  byId("tests", HTMLElement).hidden = results.length === 0;
}
