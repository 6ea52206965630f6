// The tuning table that a device reads when it opens. In Node it is the command line's too.
import { readCache, setting, writeCache } from "#platform";

const NAME = "tuning.json";

function isWanted(): boolean {
  return setting("KERNELRY_TUNING") !== "none";
}

export async function storedTuning(): Promise<string | undefined> {
  const bytes = isWanted() ? await readCache(NAME) : undefined;
  return bytes && new TextDecoder().decode(bytes);
}

/** `merge` adds to the table that is stored by now. One that it cannot read is set aside, not overwritten. */
export async function storeTuning(merge: (stored: string | undefined) => string | undefined): Promise<void> {
  if (!isWanted()) return;
  const stored = await storedTuning();
  const merged = merge(stored);
  const encoder = new TextEncoder();
  if (merged === undefined) {
    const ending = `.${Date.now()}.old`;
    await writeCache(NAME + ending, (await readCache(NAME)) ?? new Uint8Array());
    console.warn(`kernelry: the tuning table cannot be read, and is kept under its name with the ending ${ending}`);
  }
  await writeCache(NAME, encoder.encode(merged ?? merge(undefined)));
}
