// Shows the WGSL that the core generates for a case and a variant.
import type { Device, Explanation } from "kernelry";
import { explainCase, listCases, type CaseFile } from "kernelry/harness";

import { byId, element } from "../dom.js";
import { messageOf } from "../format.js";
import { shortName } from "./choices.js";

const FILES: CaseFile[] = ["bench.json", "test.json"];

const operatorMenu = byId("shader-operator", HTMLSelectElement);
const caseMenu = byId("shader-case", HTMLSelectElement);
const variantMenu = byId("shader-variant", HTMLSelectElement);
const view = byId("shader", HTMLElement);

function note(text: string): HTMLElement {
  return element("p", { className: "quiet" }, text);
}

function listings({ device, dispatches }: Explanation): HTMLElement[] {
  if (device === "cpu") return [note("The CPU's variants are compiled C++. Choose WebGPU to see WGSL.")];
  if (dispatches.length === 0) return [note("This case needs no shader.")];
  return dispatches.flatMap(({ id, workgroups, wgsl }) => [
    note(`Dispatch “${id}”, on ${workgroups.join(" × ")} workgroups`),
    element("pre", { tabIndex: 0, role: "region", ariaLabel: `WGSL of ${id}` }, element("code", {}, wgsl)),
  ]);
}

export class ShaderView {
  #device: Device | undefined;
  // Each step reads the menus that the step before it has filled, so steps must not overlap.
  #last = Promise.resolve();

  constructor(operators: string[], first: string | undefined) {
    operatorMenu.append(...operators.map((name) => new Option(shortName(name), name, false, name === first)));
    operatorMenu.addEventListener("change", () => this.#then(() => this.#offerCases()));
    caseMenu.addEventListener("change", () => this.#then(() => this.#offerVariants()));
    variantMenu.addEventListener("change", () => this.#then(() => this.#showVariant()));
  }

  use(device: Device): void {
    if (device === this.#device) return;
    this.#device = device;
    this.#then(() => this.#offerCases());
  }

  #then(step: () => Promise<void>): void {
    this.#last = this.#last.then(step).catch((error: unknown) => {
      view.replaceChildren(note(`This case gives an error, as some tests mean to: ${messageOf(error)}`));
    });
  }

  async #offerCases(): Promise<void> {
    const operator = operatorMenu.value;
    const groups = FILES.map(async (file) => {
      const names = await listCases(operator, file, this.#device);
      return element("optgroup", { label: file }, ...names.map((name) => new Option(name, `${file}/${name}`)));
    });
    caseMenu.replaceChildren(...(await Promise.all(groups)));
    await this.#offerVariants();
  }

  async #offerVariants(): Promise<void> {
    variantMenu.replaceChildren();
    const explanation = await this.#explain("");
    const option = (name: string): HTMLOptionElement =>
      name === explanation.variant ? new Option(`${name} (chosen)`, name, true, true) : new Option(name, name);
    variantMenu.replaceChildren(...explanation.eligible.map(option));
    view.replaceChildren(...listings(explanation));
  }

  async #showVariant(): Promise<void> {
    view.replaceChildren(...listings(await this.#explain(variantMenu.value)));
  }

  #explain(variant: string): Promise<Explanation> {
    const [file, ...name] = caseMenu.value.split("/");
    return explainCase(operatorMenu.value, file as CaseFile, name.join("/"), { device: this.#device, variant });
  }
}
