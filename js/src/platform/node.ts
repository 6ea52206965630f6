// Node's counterpart of browser.ts.
import { randomUUID } from "node:crypto";
import { mkdir, readdir, readFile, rename, rm, stat, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

import * as browser from "./browser.js";

// These bring float16 and subgroup matrices.
const FEATURE_TOGGLES = ["allow_unsafe_apis", "vulkan_enable_f16_on_nvidia", "use_vulkan_memory_model"];
// These drop checks that the built-in shaders do not need. Dawn has them only for a whole device.
const SPEED_TOGGLES = ["disable_robustness", "disable_workgroup_init"];

// With and without the checks. Dawn ends when one is collected, whatever devices it still has.
const dawns = new Map<boolean, GPU>();

export function readBytes(place: string | URL): Promise<Uint8Array> {
  if (/^(https?|data|blob):/.test(String(place))) return browser.readBytes(place);
  return readFile(String(place).startsWith("file:") ? new URL(place) : place);
}

export async function compileModule(url: URL): Promise<WebAssembly.Module> {
  return WebAssembly.compile((await readBytes(url)) as Uint8Array<ArrayBuffer>);
}

export function findGpu(checked = false): Promise<GPU> {
  return browser.findGpu().catch(async () => {
    const { create } = await import("webgpu").catch((error: NodeJS.ErrnoException) => {
      throw error.code === "ERR_MODULE_NOT_FOUND" ? new Error("Node needs Dawn for WebGPU: npm install webgpu") : error;
    });
    const toggles = checked ? FEATURE_TOGGLES : [...FEATURE_TOGGLES, ...SPEED_TOGGLES];
    const dawn = dawns.get(checked) ?? create([`enable-dawn-features=${toggles.join(",")}`]);
    dawns.set(checked, dawn);
    return dawn;
  });
}

export function dropsChecks(): boolean {
  return !(globalThis.navigator as Partial<Navigator> | undefined)?.gpu;
}

export function setting(name: string): string | undefined {
  return process.env[name] || undefined;
}

async function addFiles(folder: string, prefix: string, files: Map<string, Uint8Array>): Promise<void> {
  for (const entry of await readdir(join(folder, prefix), { withFileTypes: true })) {
    const name = prefix + entry.name;
    if (entry.name.startsWith(".") || name === "build" || entry.name === "node_modules") continue;
    if (entry.isDirectory()) await addFiles(folder, `${name}/`, files);
    else if (/\.(json|jinja|wgsl)$/.test(name)) files.set(name, await readFile(join(folder, name)));
  }
}

export async function readFolder(path: string | URL): Promise<Map<string, Uint8Array> | undefined> {
  const root = String(path).startsWith("file:") ? fileURLToPath(path) : String(path);
  const kindOf = (...parts: string[]): Promise<string> =>
    stat(join(root, ...parts)).then(
      (found) => (found.isDirectory() ? "folder" : "file"),
      () => "",
    );
  if (root === "" || (await kindOf()) !== "folder") return undefined;
  // A package's sources come before what has been packed from them into the same folder.
  const packed = !(await kindOf("manifest.json")) && (await kindOf("build", "webgpu"));
  const folder = packed ? join(root, "build", "webgpu") : root;
  const files = new Map<string, Uint8Array>();
  if (packed || (await kindOf("manifest.json"))) await addFiles(folder, "", files);
  return files;
}

const TABLE = "tuning.json";

// The same places as the native library's and Python's.
function cachePath(name: string): string {
  const table = name.startsWith(TABLE) ? setting("KERNELRY_TUNING") : undefined;
  const base = setting("XDG_CACHE_HOME") ?? join(homedir(), ".cache");
  return table
    ? resolve(table + name.slice(TABLE.length))
    : join(setting("KERNELRY_CACHE") ?? join(base, "kernelry"), name);
}

export function readCache(name: string): Promise<Uint8Array | undefined> {
  return readFile(cachePath(name)).catch(() => undefined);
}

export async function writeCache(name: string, bytes: Uint8Array): Promise<void> {
  const path = cachePath(name);
  const partial = `${path}.${randomUUID()}.partial`;
  await mkdir(dirname(path), { recursive: true });
  try {
    await writeFile(partial, bytes);
    await rename(partial, path);
  } finally {
    await rm(partial, { force: true });
  }
}
