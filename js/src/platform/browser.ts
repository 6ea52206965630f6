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
export function findGpu(): Promise<GPU> {
  const gpu = (globalThis.navigator as Partial<Navigator> | undefined)?.gpu;
  return gpu
    ? Promise.resolve(gpu)
    : Promise.reject(new Error("this browser has no WebGPU, or the page is not served securely"));
}
