// Fetches packages, and keeps each as one entry of a cache that Python shares. The core says which files to fetch.
import { readCache, setting, writeCache } from "#platform";

import { digestOf, EMPTY_BUNDLE, joined, withFile } from "./bundle.js";
import { KernelryError, messageOf } from "./error.js";

/** A package's root at a URL. On the Hub it also has a repository, and a branch or a commit. */
export interface Source {
  url: string;
  label: string;
  endpoint: string;
  token: string | undefined;
  repository?: string;
  revision?: string;
}

export interface Reader<Loaded> {
  verify: boolean;
  filesToFetch: (bundle: Uint8Array) => Promise<string[]>;
  /** Checks the bundle as it reads it. */
  load: (bundle: Uint8Array) => Promise<Loaded>;
}

const PUBLISHED_FOLDER = "build/webgpu";
// The core's limit, which then refuses the file by name.
const MAX_BYTES = 4 << 20;
const TIMEOUT_MS = 30_000;

/** The server gives no answer, so a cached copy may serve. */
class Unreachable extends KernelryError {}

export function isCommit(text: unknown): text is string {
  return typeof text === "string" && /^[0-9a-f]{40}$/i.test(text);
}

async function bodyOf(response: Response, url: string): Promise<Uint8Array> {
  const parts: Uint8Array[] = [];
  const reader = response.body?.getReader();
  try {
    for (let size = 0; reader && size <= MAX_BYTES;) {
      const { value } = await reader.read();
      if (!value) break;
      size += value.length;
      parts.push(value);
    }
    await reader?.cancel();
  } catch (error) {
    throw new KernelryError(`the download of ${url} was cut short`, { cause: error });
  }
  return joined(parts);
}

/** After the first file it stays with that commit, so a branch that moves meanwhile does no harm. */
function transportOf(source: Source): (path: string) => Promise<Uint8Array | undefined> {
  let root = source.url;
  return async (path) => {
    if (/^(1|on|yes|true)$/i.test(setting("HF_HUB_OFFLINE") ?? ""))
      throw new Unreachable(`${source.label} is not in the cache, and HF_HUB_OFFLINE is set`);
    const url = `${root}/${path.split("/").map(encodeURIComponent).join("/")}`;
    // fetch() itself drops the token when a redirect leaves the origin.
    const authorized = source.token && new URL(url).origin === new URL(source.endpoint).origin;
    const headers: Record<string, string> = authorized ? { authorization: `Bearer ${source.token}` } : {};
    const options = { headers, cache: "no-cache", signal: AbortSignal.timeout(TIMEOUT_MS) } as const;
    const response = await fetch(url, options).catch((error: Error) => {
      throw new Unreachable(`cannot fetch ${url}: ${messageOf(error.cause ?? error)}`, { cause: error });
    });
    const { ok, status } = response;
    if (!ok) await response.body?.cancel();
    if (status === 404) return undefined;
    const hint = status === 401 || status === 403 ? "; the repository may not exist, or it needs a token" : "";
    const Kind = status >= 500 || status === 429 ? Unreachable : KernelryError;
    if (!ok) throw new Kind(`cannot fetch ${url}: the server answers ${status}${hint}`);
    const commit = response.headers.get("x-repo-commit");
    if (source.repository && isCommit(commit)) root = root.replace(/\/v\d+$/, `/${commit}`);
    return bodyOf(response, url);
  };
}

async function download(source: Source, reader: Reader<unknown>, cached: Uint8Array | undefined): Promise<Uint8Array> {
  const get = transportOf(source);
  // A URL may be that of the root or of the files themselves.
  const folders = source.repository ? [`${PUBLISHED_FOLDER}/`] : [`${PUBLISHED_FOLDER}/`, ""];
  for (const folder of source.url.endsWith(PUBLISHED_FOLDER) ? [""] : folders) {
    const metadata = await get(`${folder}metadata.json`);
    if (!metadata && !(await get(`${folder}manifest.json`))) continue;
    let bundle = withFile(EMPTY_BUNDLE, "metadata.json", metadata);
    if (reader.verify && cached && bundle.every((byte, i) => byte === cached[i])) return cached;
    for (let names; (names = await reader.filesToFetch(bundle)).length > 0;) {
      // A few at a time, so that the core sees the size grow.
      const files = await Promise.all(names.slice(0, 8).map((name) => get(folder + name)));
      for (const [i, bytes] of files.entries()) bundle = withFile(bundle, names[i] as string, bytes);
    }
    return bundle;
  }
  const { repository, revision = "" } = source;
  if (!repository) throw new KernelryError(`there is no package at ${source.url}`);
  const what = isCommit(revision) ? `revision ${revision}` : `version ${String(revision).slice(1)}`;
  throw new KernelryError(`${repository}: there is no ${what} on the Hub`);
}

/** Only a bundle that loads is cached. */
export async function fetchPackage<Loaded>(source: Source, reader: Reader<Loaded>): Promise<Loaded> {
  const name = `packages/${await digestOf(`${source.url} ${reader.verify ? "verified" : "unverified"}`)}`;
  const found = await readCache(name);
  const whole = found && (await reader.filesToFetch(found).catch(() => undefined))?.length === 0;
  const cached = whole ? found : undefined;
  if (cached && isCommit(source.revision)) return reader.load(cached);
  const bundle = await download(source, reader, cached).catch((error: unknown) => {
    if (error instanceof Unreachable && cached) return cached;
    throw error;
  });
  const loaded = await reader.load(bundle);
  if (bundle === cached) return loaded;
  await writeCache(name, bundle).catch((error: unknown) =>
    console.warn(`kernelry: cannot cache the package: ${messageOf(error)}`),
  );
  return loaded;
}
