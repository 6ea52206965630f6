// From what a caller passes as a tensor to what a job hands to the core.
import { checkedHostTensor, isBits, type HostInput } from "./arrays.js";
import { KernelryError, kindOf } from "./error.js";
import type { Line } from "./line.js";
import { DeviceTensor, finderOfBuffer, type BufferInput, type Finder } from "./tensor.js";

export type TensorInput = HostInput | DeviceTensor | BufferInput;

/** Where results go: "gpu" leaves them on the device. */
export type Output = "cpu" | "gpu";

/** @internal */
export interface Found {
  find: Finder;
  resident: boolean;
  bits: boolean;
  /** To be awaited before `find`. */
  arrival?: Promise<unknown>;
}

/** @internal */
export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !ArrayBuffer.isView(value);
}

/** @internal */
export function checkedRecord(what: string, value: unknown): Record<string, unknown> {
  if (isRecord(value) && !(value instanceof Map)) return value;
  throw new KernelryError(`${what} must be an object with a member for each name, but are ${kindOf(value)}`);
}

/** @internal */
export function checkedTensor(name: string, input: unknown, line: Line): Found {
  if (input instanceof DeviceTensor) return { find: input.finder(name, line), resident: true, bits: input.bits };
  if (isRecord(input) && "data" in input) {
    const tensor = checkedHostTensor(name, input as unknown as HostInput);
    return { find: ({ transfers }) => transfers.pass(tensor), resident: false, bits: isBits(tensor) };
  }
  if (isRecord(input) && "buffer" in input) {
    return { find: finderOfBuffer(name, input as unknown as BufferInput), resident: true, bits: false };
  }
  const hint = input instanceof Promise ? "; await it first" : "";
  throw new KernelryError(`${name} is ${kindOf(input)}, but must be { data, shape } or a tensor on the device${hint}`);
}

let warnedOfCrossing = false;

/** @internal The same for an input, which may also cross from the same GPU's other device in Node. */
export function checkedInput(name: string, input: unknown, line: Line): Found {
  if (!(input instanceof DeviceTensor) || !input.isOn(line.sibling)) return checkedTensor(name, input, line);
  if (!warnedOfCrossing) {
    console.warn(
      `kernelry: ${name} is copied through the host, since packages from outside run on a device with bounds checks. ` +
        "Use such a kernel's `device` for all kernels and tensors.",
    );
  }
  warnedOfCrossing = true;
  let found: Found;
  const arrival = input.read().then((host) => (found = checkedTensor(name, host, line)));
  arrival.catch(() => {}); // the call reports it in its turn
  return { find: (opening) => found.find(opening), resident: false, bits: input.bits, arrival };
}

/** @internal */
export function staysOnDevice(output: unknown): boolean {
  if (output === undefined || output === "cpu" || output === "gpu") return output === "gpu";
  throw new KernelryError(`output is ${kindOf(output)}, but must be "cpu" or "gpu"`);
}
