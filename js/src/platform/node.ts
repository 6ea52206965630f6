// Node's counterpart of browser.ts.
import { readFile } from "node:fs/promises";

import * as browser from "./browser.js";

// The first three bring float16 and subgroup matrices. The others drop checks that the built-in shaders do not need.
const DAWN_TOGGLES = [
  "allow_unsafe_apis",
  "vulkan_enable_f16_on_nvidia",
  "use_vulkan_memory_model",
  "disable_robustness",
  "disable_workgroup_init",
];

// Dawn ends when this is collected, whatever devices it still has.
let dawn: GPU | undefined;

export function readBytes(place: string | URL): Promise<Uint8Array> {
  if (/^(https?|data|blob):/.test(String(place))) return browser.readBytes(place);
  return readFile(String(place).startsWith("file:") ? new URL(place) : place);
}

export async function compileModule(url: URL): Promise<WebAssembly.Module> {
  return WebAssembly.compile((await readBytes(url)) as Uint8Array<ArrayBuffer>);
}

export function findGpu(): Promise<GPU> {
  return browser.findGpu().catch(async () => {
    const { create } = await import("webgpu").catch((error: NodeJS.ErrnoException) => {
      throw error.code === "ERR_MODULE_NOT_FOUND" ? new Error("Node needs Dawn for WebGPU: npm install webgpu") : error;
    });
    return (dawn ??= create([`enable-dawn-features=${DAWN_TOGGLES.join(",")}`]));
  });
}
