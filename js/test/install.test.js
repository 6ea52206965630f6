// The packed package, installed into a new Vite project and used as a stranger would.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { stripVTControlCharacters } from "node:util";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";

import { launchChromium, openPage } from "./browser.js";
import { outputOf } from "./programs.js";

const PACKAGE = fileURLToPath(new URL("..", import.meta.url));
const VITE = "node_modules/vite/bin/vite.js";
const TSC = "node_modules/typescript/bin/tsc";
const STRICT = ["--strict", "--target", "es2022"];
const TIMEOUT = 120_000;

const PROGRAM = `
import { getKernel, type HostTensor } from "kernelry";
import { listCases } from "kernelry/harness";

const gemm = await getKernel("webgpu-kernels/ai.onnx.Gemm", { version: 1 });
const a = { data: new Float32Array([1, 2, 3, 4, 5, 6]), shape: [2, 3] };
const b = { data: new Float32Array([7, 8, 9, 10, 11, 12]), shape: [3, 2] };
const y: HostTensor = (await gemm({ a, b }, { attrs: { alpha: 0.5 } })).y;
const hasCases = (await listCases(gemm.operator, "test.json")).length > 0;
const Half = (globalThis as { Float16Array?: Float32ArrayConstructor }).Float16Array;
const x = Half && { data: new Half([1.5]), shape: [1, 1] };
const half = x && String((await gemm({ a: x, b: x })).y.data);
const result = JSON.stringify({ device: gemm.device.kind, shape: y.shape, y: [...y.data].map(Number), hasCases, half });
if (typeof document === "undefined") console.log(result);
else document.body.append(Object.assign(document.createElement("output"), { textContent: result }));

// @ts-expect-error The declarations must know that a version is a number.
export const misuse = () => getKernel("ai.onnx.Gemm", { version: "1" });
`;
const EXPECTED = { shape: [2, 2], y: [29, 32, 69.5, 77], hasCases: true };

let project;
let browser;

// The test runner's own settings must not reach the project.
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(NODE_(ENV|PATH)|VITEST)/.test(name)));
const inProject = (program, ...args) => outputOf(program, args, { cwd: project, env });
const node = (...args) => inProject(process.execPath, ...args);

/** With the version that this package is developed with, which npm has in its cache. */
async function pinned(name) {
  const { version } = JSON.parse(await readFile(join(PACKAGE, "node_modules", name, "package.json"), "utf8"));
  return `${name}@${version}`;
}

beforeAll(async () => {
  project = await mkdtemp(join(tmpdir(), "kernelry-install-"));
  await writeFile(join(project, "package.json"), JSON.stringify({ private: true, type: "module" }));
  await writeFile(join(project, "index.html"), '<!doctype html><body><script type="module" src="/main.ts"></script>');
  await writeFile(join(project, "main.ts"), PROGRAM);
  const [{ filename }] = JSON.parse(await inProject("npm", "pack", "--json", PACKAGE));
  const packages = [
    `./${filename}`,
    await pinned("vite"),
    await pinned("typescript"),
    "typescript-5@npm:typescript@5.9",
  ];
  await inProject("npm", "install", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund", ...packages);
  browser = await launchChromium();
}, 2 * TIMEOUT);

afterAll(async () => {
  await browser?.close();
  if (project) await rm(project, { recursive: true, force: true });
}, TIMEOUT);

/** Starts Vite until the test ends, and gives its address. */
async function serve(command) {
  const args = [VITE, command, "--host", "127.0.0.1", "--port", "0"];
  const server = spawn(process.execPath, args, { cwd: project, env, stdio: ["pipe", "pipe", "inherit"] });
  const ended = once(server, "exit");
  onTestFinished(async () => {
    server.kill();
    await ended;
  });
  for await (const line of createInterface(server.stdout)) {
    const address = /http:\/\/127\.0\.0\.1:\d+\//.exec(stripVTControlCharacters(line));
    if (address) return address[0];
  }
  throw new Error(`vite ${command} has ended without an address`);
}

async function expectToRunOnWebGpu(address) {
  const { page, dispatches } = await openPage(browser);
  onTestFinished(() => page.close());
  const result = await new Promise((resolve, reject) => {
    page.on("pageerror", reject);
    page
      .goto(address)
      .then(() => page.textContent("output"))
      .then(resolve, reject);
  });
  expect(JSON.parse(result)).toEqual({ device: "webgpu", ...EXPECTED, half: "2.25" });
  expect(await dispatches()).toBeGreaterThan(0);
}

const tsc = (...args) => node(TSC, ...STRICT, ...args, "main.ts");

test("the declarations pass a strict check for a bundler, in TypeScript 6 and 5", { timeout: TIMEOUT }, async () => {
  const options = ["--noEmit", "--module", "esnext", "--moduleResolution", "bundler"];
  expect(await tsc(...options)).toBe("");
  expect(await node("node_modules/typescript-5/bin/tsc", ...STRICT, ...options, "main.ts")).toBe("");
});

test("it runs on WebGPU from Vite's build", { timeout: TIMEOUT }, async () => {
  await node(VITE, "build");
  await expectToRunOnWebGpu(await serve("preview"));
});

test("it runs on WebGPU from Vite's development server", { timeout: TIMEOUT }, async () => {
  await expectToRunOnWebGpu(await serve("dev"));
});

test("it compiles for Node, and runs on the CPU there without Dawn", { timeout: TIMEOUT }, async () => {
  expect(existsSync(join(project, "node_modules", "webgpu"))).toBe(false);
  await tsc("--module", "nodenext", "--skipLibCheck", "--outDir", "compiled");
  expect(JSON.parse(await node("compiled/main.js"))).toMatchObject({ device: "cpu", ...EXPECTED });
});
