// What differs between a browser and Node; package.json chooses the file.

async function fetched(place: string | URL): Promise<Response> {
  const response = await fetch(place);
  if (!response.ok) throw new Error(`the server answers ${response.status} ${response.statusText}`);
  return response;
}

export async function readBytes(place: string | URL): Promise<Uint8Array> {
  return new Uint8Array(await (await fetched(place)).arrayBuffer());
}

export async function compileModule(url: URL): Promise<WebAssembly.Module> {
  const response = await fetched(url);
  const streams = response.headers.get("content-type") === "application/wasm";
  return streams ? WebAssembly.compileStreaming(response) : WebAssembly.compile(await response.arrayBuffer());
}

/** Throws why there is none. */
export function findGpu(_checked?: boolean): Promise<GPU> {
  const gpu = (globalThis.navigator as Partial<Navigator> | undefined)?.gpu;
  return gpu
    ? Promise.resolve(gpu)
    : Promise.reject(new Error("this browser has no WebGPU, or the page is not served securely"));
}

/** Whether findGpu() turns bounds checks off unless it is asked for them. */
export function dropsChecks(): boolean {
  return false;
}

/** An environment variable. */
export function setting(_name: string): string | undefined {
  return undefined;
}

/** The manifests, cases and templates below a folder by their paths, or nothing if there is no such folder. */
export function readFolder(_path: string | URL): Promise<Map<string, Uint8Array> | undefined> {
  return Promise.resolve(undefined);
}

// A name in Cache Storage must look like a URL. This one is never fetched.
function entryNamed(name: string): string {
  return `https://kernelry.invalid/${name}`;
}

/** Nothing if it is not there, or if the page has no storage. */
export async function readCache(name: string): Promise<Uint8Array | undefined> {
  try {
    const found = await caches.match(entryNamed(name), { cacheName: "kernelry" });
    return found && new Uint8Array(await found.arrayBuffer());
  } catch {
    return undefined;
  }
}

/** All or nothing. */
export async function writeCache(name: string, bytes: Uint8Array): Promise<void> {
  await (await caches.open("kernelry")).put(entryNamed(name), new Response(bytes as Uint8Array<ArrayBuffer>));
}
