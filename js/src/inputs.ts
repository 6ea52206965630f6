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

/** @internal */
export function staysOnDevice(output: unknown): boolean {
  if (output === undefined || output === "cpu" || output === "gpu") return output === "gpu";
  throw new KernelryError(`output is ${kindOf(output)}, but must be "cpu" or "gpu"`);
}
