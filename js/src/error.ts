/** Every failure of kernelry. */
export class KernelryError extends Error {
  override name = "KernelryError";
}

/** @internal */
export function messageOf(error: unknown): string {
  return typeof error === "object" && error !== null && "message" in error ? String(error.message) : String(error);
}

/** @internal What a value is, for messages. */
export function kindOf(value: unknown): string {
  if (typeof value === "string") return `"${value}"`;
  if (typeof value === "object" && value !== null) return `a ${Object.prototype.toString.call(value).slice(8, -1)}`;
  return typeof value === "function" ? "a function" : String(value);
}

/** @internal Throws unless `options` is an object with none but the `known` members: a slip must not be ignored. */
export function checkOptions(owner: string, options: unknown, known: readonly string[]): void {
  if (typeof options !== "object" || options === null) {
    throw new KernelryError(`${owner}: the options must be an object, but are ${kindOf(options)}`);
  }
  for (const name in options) {
    if (!known.includes(name))
      throw new KernelryError(`${owner}: there is no option '${name}', only ${known.join(", ")}`);
  }
}
