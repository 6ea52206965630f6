// The visitor's choices, which the form and the address's query both hold.
import { byId, element, keepInAddress } from "../dom.js";

export interface Choices {
  device: "webgpu" | "cpu";
  operators: string[];
  /** Words that a benchmark case must all have in its name or its operator's. */
  cases: string;
  /** Whether benchmarks time every eligible variant, not just the one that a call takes. */
  everyVariant: boolean;
}

const NO_OPERATORS = "none";

const form = byId("choices", HTMLFormElement);
const device = byId("device", HTMLSelectElement);
const list = byId("operators", HTMLElement);
const cases = byId("cases", HTMLInputElement);
const everyVariant = byId("every-variant", HTMLInputElement);

export function shortName(operator: string): string {
  return operator.replace(/^ai\.onnx\./, "");
}

export function matches(filter: string, operator: string, name: string): boolean {
  const text = `${shortName(operator)} ${name}`.toLowerCase();
  const words = filter.toLowerCase().split(/\s+/);
  return words.every((word) => text.includes(word));
}

function boxes(): HTMLInputElement[] {
  return [...list.querySelectorAll("input")];
}

export function readChoices(): Choices {
  return {
    device: device.value === "cpu" ? "cpu" : "webgpu",
    operators: boxes().flatMap((box) => (box.checked ? [box.value] : [])),
    cases: cases.value.trim(),
    everyVariant: everyVariant.checked,
  };
}

function record(): void {
  const choices = readChoices();
  const all = choices.operators.length === boxes().length;
  const names = choices.operators.map(shortName).join(",") || NO_OPERATORS;
  byId("operator-count", HTMLElement).textContent = `${choices.operators.length} of ${boxes().length}`;
  keepInAddress({
    device: choices.device === "cpu" ? "cpu" : "",
    ops: all ? "" : names,
    cases: choices.cases,
    variants: choices.everyVariant ? "all" : "",
  });
}

/** Fills the form from the address, and gives the names there that are no operator's. */
export function offerChoices(operators: string[], onChange: () => void): string[] {
  const query = new URLSearchParams(location.search);
  const asked = query.get("ops")?.split(",").map(shortName) ?? operators.map(shortName);
  for (const operator of operators) {
    const name = shortName(operator);
    const box = element("input", { type: "checkbox", value: operator, checked: asked.includes(name) });
    list.append(element("label", { title: operator }, box, element("span", {}, name)));
  }
  device.value = query.get("device") === "cpu" ? "cpu" : "webgpu";
  cases.value = query.get("cases") ?? "";
  everyVariant.checked = query.get("variants") === "all";
  record();

  const changed = (): void => {
    record();
    onChange();
  };
  const checkAll = (checked: boolean): void => {
    for (const box of boxes()) box.checked = checked;
    changed();
  };
  form.addEventListener("input", changed);
  form.addEventListener("submit", (event) => event.preventDefault());
  byId("all", HTMLButtonElement).addEventListener("click", () => checkAll(true));
  byId("none", HTMLButtonElement).addEventListener("click", () => checkAll(false));
  const known = ["", NO_OPERATORS, ...operators.map(shortName)];
  return asked.filter((name) => !known.includes(name));
}
