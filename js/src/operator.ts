// A kernel of the core, with the answers about it that calls need again and again.
import type { Opening } from "./line.js";
import type { Runtime } from "./runtime.js";

/** A built-in operator's name, or where a package is from and its files; and what it must be. */
export interface Origin {
  name: string;
  bundle?: { bytes: Uint8Array; digest: string };
  version: number;
  verifyHashes: boolean;
  expectedOpId: string;
}

export type OperatorFinder = (opening: Opening) => Operator;

const known = new WeakMap<Runtime, Map<string, Operator>>();

export class Operator {
  readonly number: number;
  readonly name: string;
  /** For results: the other names of the outputs, which do not show when one lists them. */
  readonly aliases: PropertyDescriptorMap;
  readonly #runtime: Runtime;
  readonly #needsValues = new Map<string, boolean>();
  readonly #outputKeys = new Map<string, string>();

  private constructor(runtime: Runtime, { name, bundle, version, verifyHashes, expectedOpId }: Origin) {
    const request = ["kernel", name, bundle && runtime.files.offer(bundle.bytes), version, verifyHashes, expectedOpId];
    const [number, fullName, outputs, main] = runtime.ask<[number, string, [string, string][], number]>(...request);
    [this.number, this.name, this.#runtime] = [number, fullName, runtime];
    const keys = outputs.map(([key]) => key);
    this.aliases = outputs.reduce<PropertyDescriptorMap>((aliases, [key, role], place) => {
      const get = function (this: Record<string, unknown>): unknown {
        return this[key];
      };
      for (const alias of [role, role.toLowerCase(), key.toLowerCase(), ...(place === main ? ["y", "Y"] : [])]) {
        if (!keys.includes(alias)) aliases[alias] = { get, configurable: true };
      }
      return aliases;
    }, {});
  }

  /** Gives a function that finds the operator in whichever opening is the current one. */
  static finder(origin: Origin): OperatorFinder {
    const key = JSON.stringify({ ...origin, bundle: origin.bundle?.digest });
    return ({ runtime }) => {
      let operators = known.get(runtime);
      if (!operators) known.set(runtime, (operators = new Map<string, Operator>()));
      let operator = operators.get(key);
      if (!operator) operators.set(key, (operator = new Operator(runtime, origin)));
      return operator;
    };
  }

  /** Whether shapes depend on that input's elements. */
  needsValues(key: string): boolean {
    let needs = this.#needsValues.get(key);
    if (needs === undefined)
      this.#needsValues.set(key, (needs = this.#runtime.ask<boolean>("needsValues", this.number, key)));
    return needs;
  }

  /** The call key of the output with that name. */
  outputKey(name: string): string {
    let key = this.#outputKeys.get(name);
    if (key === undefined)
      this.#outputKeys.set(name, (key = this.#runtime.ask<string>("outputKey", this.number, name)));
    return key;
  }
}
