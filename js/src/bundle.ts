// A package's files as one string of bytes, which the core reads; src/package/bundle.h has the format.

const encoder = new TextEncoder();

export const EMPTY_BUNDLE: Uint8Array = encoder.encode("kernelry package 1\n");

export function joined(parts: readonly Uint8Array[]): Uint8Array {
  const whole = new Uint8Array(parts.reduce((size, part) => size + part.length, 0));
  let at = 0;
  for (const part of parts) {
    whole.set(part, at);
    at += part.length;
  }
  return whole;
}

/** Without `bytes` it notes that there is no such file. */
export function withFile(bundle: Uint8Array, name: string, bytes: Uint8Array | undefined): Uint8Array {
  return joined([bundle, encoder.encode(`${bytes?.length ?? -1} ${name}\n`), bytes ?? new Uint8Array()]);
}

/** SHA-256, in hexadecimal. A page that is not served securely has none, and gets a name that is never the same. */
export async function digestOf(data: Uint8Array | string): Promise<string> {
  const bytes = typeof data === "string" ? encoder.encode(data) : (data as Uint8Array<ArrayBuffer>);
  if (!(crypto as Partial<Crypto>).subtle) return crypto.getRandomValues(new Uint32Array(4)).join("-");
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
