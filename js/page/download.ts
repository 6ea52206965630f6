// Fetches large files with progress, and keeps them in the Cache API where that works.
import { messageOf } from "./format.js";

/** `total` is 0 if the server does not tell it. */
export type OnProgress = (received: number, total: number) => void;

async function openCache(): Promise<Cache | undefined> {
  try {
    return await caches.open("kernelry-models");
  } catch {
    return undefined; // insecure pages and some private windows have none
  }
}

async function fetchBlob(address: string, onProgress: OnProgress): Promise<Blob> {
  const response = await fetch(address);
  if (!response.ok || !response.body) throw new Error(`the server answers ${response.status}`);
  const total = Number(response.headers.get("content-length"));
  const reader = response.body.getReader();
  const chunks: BlobPart[] = [];
  let received = 0;
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    chunks.push(read.value);
    onProgress((received += read.value.length), total);
  }
  return new Blob(chunks);
}

async function download(address: string, onProgress: OnProgress): Promise<Blob> {
  const cache = await openCache();
  const kept = await cache?.match(address);
  if (kept) return kept.blob();
  const file = await fetchBlob(address, onProgress).catch((error: unknown) => {
    throw new Error(`cannot fetch ${address} (${messageOf(error)})`, { cause: error });
  });
  await cache?.put(address, new Response(file)).catch(() => {}); // a full disk only costs another download
  return file;
}

/** A file that cannot be used, such as a network's login page, must not be kept for the next try. */
export async function using<T>(address: string, onProgress: OnProgress, use: (file: Blob) => Promise<T>): Promise<T> {
  const file = await download(address, onProgress);
  return use(file).catch(async (error: unknown) => {
    await (await openCache())?.delete(address);
    throw error;
  });
}
