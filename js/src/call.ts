// One call of a kernel: checked when it is made, and carried out in its turn. The core judges all but its form.
import { checkedShape, checkedType, countOf, shown, typesHeldBy, type TypedArray } from "./arrays.js";
import { MUST_WAIT } from "./core.js";
import { checkOptions, KernelryError, kindOf } from "./error.js";
import { checkedInput, checkedRecord, checkedTensor, isRecord, staysOnDevice, type Found } from "./inputs.js";
import type { CallOptions, Explanation } from "./kernel.js";
import type { Line, Opening } from "./line.js";
import type { Operator } from "./operator.js";
import { DeviceTensor, type BufferInput } from "./tensor.js";
import type { Handle } from "./transfers.js";

const OPTIONS = ["attrs", "args", "outputs", "output", "variant", "tunables", "opset"];

// A key, then a tensor or else a value.
type Argument = [key: string, tensor: Handle | undefined, value: unknown];

// With the last two, the last output holds the sizes of the counted axes.
type Result = [key: string, handle: Handle, countedAxis?: number, place?: number];

/** Gives counted outputs their sizes, and takes the counts away. */
async function trim({ runtime, transfers }: Opening, outputs: Result[]): Promise<void> {
  const [, handle] = outputs.pop() as Result;
  runtime.dropLater(handle[0]);
  const counts = transfers.fetch(handle, false);
  await runtime.downloads();
  const sizes = counts().data as Uint32Array;
  for (const [, [, , shape], axis, place = 0] of outputs)
    if (axis !== undefined) shape[axis] = Math.min(shape[axis] ?? 0, sizes[place] ?? 0);
}

interface Expectation {
  shape?: unknown;
  dtype?: unknown;
  data?: unknown;
}

function check(key: string, { data }: Expectation, [, type, sizes]: Handle): void {
  const wrong = (given: string): KernelryError =>
    new KernelryError(`the output ${key} is ${type} ${shown(sizes)}, but ${given}`);
  if (data === undefined) return;
  if (!typesHeldBy(data).includes(type)) throw wrong(`its destination is ${kindOf(data)}`);
  if ((data as TypedArray).length !== countOf(sizes))
    throw wrong(`its destination has ${(data as TypedArray).length} elements`);
}

export class Call {
  readonly #line: Line;
  readonly #tensors: [string, Found][] = [];
  readonly #values: Argument[] = [];
  readonly #destinations: [string, Found, DeviceTensor][] = [];
  readonly #expectations: [string, Expectation][] = [];
  #declared: Record<string, unknown> | undefined;
  readonly #settings: [attrs: unknown, variant: string, tunables: unknown, opset: number];
  readonly #stays: boolean;

  /** With `outlines`, tensors need no data. */
  constructor(operator: string, line: Line, inputs: unknown, options: CallOptions, outlines: boolean) {
    checkOptions(operator, options, OPTIONS);
    const { attrs, args, outputs, variant = "", tunables, opset = 0 } = options;
    if (typeof variant !== "string") throw new KernelryError(`the variant is ${kindOf(variant)}, but must be a string`);
    if (opset !== (opset | 0)) throw new KernelryError(`the opset is ${kindOf(opset)}, but must be a whole number`);
    // Copies, since a loop may change its options before the call has had its turn.
    const copied = (what: string, given: unknown): unknown =>
      given == null ? undefined : { ...checkedRecord(what, given) };
    this.#settings = [copied("attrs", attrs), variant, copied("tunables", tunables), opset];
    this.#line = line;
    this.#stays = staysOnDevice(options.output);
    this.#addInputs(checkedRecord("the inputs", inputs), outlines);
    if (args != null) this.#addInputs(checkedRecord("args", args), outlines);
    if (Array.isArray(outputs)) for (const name of outputs) this.#addOutput(String(name), true);
    else if (outputs != null)
      for (const entry of Object.entries(checkedRecord("outputs", outputs))) this.#addOutput(...entry);
  }

  async run(opening: Opening, operator: Operator): Promise<Record<string, unknown>> {
    const { runtime, transfers } = opening;
    const outputs = await runtime.askPatiently<Result[]>("call", ...(await this.#request(opening, operator)));
    const bits = this.#tensors.some(([, found]) => found.bits);
    const results: Record<string, unknown> = {};
    const kept = new Set<Handle>();
    try {
      if (outputs.at(-1)?.[3] !== undefined) await trim(opening, outputs);
      const expectations = new Map(this.#expectations.map(([name, each]) => [operator.outputKey(name), each]));
      const arriving = outputs.map(([key, handle]) => {
        const expected = expectations.get(key);
        if (expected) check(key, expected, handle);
        if (!this.#stays || expected?.data)
          return transfers.fetch(handle, bits, expected?.data as TypedArray | undefined);
        return (): DeviceTensor => {
          kept.add(handle);
          return new DeviceTensor(this.#line, [opening, handle], bits);
        };
      });
      await runtime.downloads();
      for (const [i, [key]] of outputs.entries()) results[key] = arriving[i]?.();
    } finally {
      for (const [, handle] of outputs) if (!kept.has(handle)) runtime.dropLater(handle[0]);
    }
    for (const [name, , tensor] of this.#destinations) results[operator.outputKey(name)] = tensor;
    return Object.defineProperties(results, operator.aliases);
  }

  /** Gives what to wait for before it is tried again, or nothing when all is compiled. */
  async compile(opening: Opening, operator: Operator): Promise<{ compilation: Promise<void> | undefined } | undefined> {
    const answer = opening.runtime.ask("compile", ...(await this.#request(opening, operator)));
    return answer === MUST_WAIT ? { compilation: opening.runtime.driver?.compilation() } : undefined;
  }

  async explain(opening: Opening, operator: Operator): Promise<Explanation> {
    return opening.runtime.ask("explain", ...(await this.#request(opening, operator)));
  }

  #addInputs(inputs: Record<string, unknown>, outlines: boolean): void {
    for (const key in inputs) {
      const input = inputs[key];
      if (input === undefined || input === null) continue;
      if (typeof input !== "object" || Array.isArray(input)) {
        this.#values.push([key, undefined, Array.isArray(input) ? [...(input as unknown[])] : input]);
      } else if (outlines && isRecord(input) && !("data" in input || "buffer" in input)) {
        this.#values.push([
          key,
          [0, checkedType(key, input.dtype ?? "float32"), checkedShape(key, input.shape), true, 0],
          undefined,
        ]);
      } else {
        this.#tensors.push([key, checkedInput(key, input, this.#line)]);
      }
    }
  }

  #addOutput(name: string, request: unknown): void {
    if (request === undefined || request === false) return;
    if (isRecord(request) && "buffer" in request) {
      const tensor =
        request instanceof DeviceTensor
          ? request
          : new DeviceTensor(this.#line, request as unknown as BufferInput, false);
      this.#destinations.push([name, checkedTensor(name, tensor, this.#line), tensor]);
    } else {
      if (request !== true && request !== null) checkOptions(`outputs.${name}`, request, ["shape", "dtype", "data"]);
      this.#expectations.push([name, isRecord(request) ? { ...request } : {}]);
      const { shape, dtype }: Expectation = isRecord(request) ? request : {};
      if (shape === undefined && dtype === undefined) return;
      (this.#declared ??= {})[name] = {
        ...(shape !== undefined && { shape: checkedShape(name, shape) }),
        ...(dtype !== undefined && { dtype: checkedType(name, dtype) }),
      };
    }
  }

  async #request(opening: Opening, operator: Operator): Promise<unknown[]> {
    const { runtime } = opening;
    for (const [, { arrival }] of this.#tensors) if (arrival) await arrival;
    const tensors = this.#tensors.map(([key, { find, resident }]): Argument => {
      const handle = find(opening);
      if (!resident || handle[3] || !operator.needsValues(key)) return [key, handle, undefined];
      const copy = runtime.ask<Handle>("download", handle);
      runtime.dropLater(copy[0]);
      return [key, copy, undefined];
    });
    if (runtime.driver?.stream.reading) await runtime.downloads();
    const destinations = this.#destinations.map(([name, { find }]): Argument => [name, find(opening), undefined]);
    const [attrs, ...rest] = this.#settings;
    return [
      operator.number,
      tensors.concat(this.#values),
      attrs,
      destinations,
      this.#expectations.map(([name]) => name),
      ...rest,
      this.#declared,
    ];
  }
}
