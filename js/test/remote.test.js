// Packages from folders, URLs and the Hub. Python's tests cover the fields of spec 1.0, which the same core reads.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { getDevice, getKernel } from "kernelry";
import { beforeEach, expect, test, vi } from "vitest";

import { filesOf, folderOf, ownCache, published, startHub } from "./hub.js";
import { python } from "./programs.js";
import { DEVICES, expectError, f32, i64, range, valuesOf } from "./support.js";

const REPOSITORY = "webgpu-kernels/com.example.Scale";
const COMMIT = "ab".repeat(20);
const SCALE = filesOf("Scale");
const trusted = { trustRemoteCode: true };

let hub;
let cache;

beforeEach(async () => {
  hub = await startHub();
  cache = ownCache();
  vi.stubEnv("HF_ENDPOINT", hub.url);
  vi.stubEnv("HF_TOKEN", "");
});

const scaledBy = (alpha) =>
  published({ ...SCALE, "manifest.json": SCALE["manifest.json"].replace('"alpha": 2', `"alpha": ${alpha}`) });

async function factorOf(name, options) {
  const kernel = await getKernel(name, { device: "webgpu", ...options });
  return (await kernel({ x: f32([1]) })).y.data[0];
}

test("a version follows its branch, and a revision stays", async () => {
  hub.publish(REPOSITORY, "v1", scaledBy(3));
  hub.publish(REPOSITORY, COMMIT, scaledBy(5));
  expect(await factorOf(REPOSITORY, { version: 1, expectedOpId: "com.example.Scale" })).toBe(3);
  hub.publish(REPOSITORY, "v1", scaledBy(4));
  expect(await factorOf(REPOSITORY, { version: 1 })).toBe(4);
  expect(await factorOf(REPOSITORY, { version: 1, revision: COMMIT })).toBe(5);
  hub.requests.length = 0;
  expect(await factorOf(REPOSITORY, { revision: COMMIT })).toBe(5);
  expect(hub.requests).toEqual([]);
  await expectError(factorOf(REPOSITORY, { version: 7 }), /there is no version 7/);
  await expectError(factorOf(REPOSITORY, { version: 1, expectedOpId: "a.B" }), /a.B was expected/);
});

test("a built-in name is fetched only on demand, and a wrong request never is", async () => {
  hub.publish("webgpu-kernels/ai.onnx.Neg", "v1", scaledBy(3));
  expect(await factorOf("webgpu-kernels/ai.onnx.Neg", { version: 1 })).toBe(-1);
  await expectError(factorOf("other/Scale", { version: 1 }), /trustRemoteCode/);
  await expectError(factorOf(`${hub.url}/scale`), /trustRemoteCode/);
  await expectError(factorOf("webgpu-kernels/../x", { version: 1, source: "hub" }), /not the name of a repository/);
  await expectError(factorOf(REPOSITORY), /needs a version or a revision/);
  await expectError(factorOf(REPOSITORY, { revision: "main" }), /40 hexadecimal/);
  await expectError(factorOf(REPOSITORY, { version: 1, verifyHashes: "no" }), /true or false/);
  expect(hub.requests).toEqual([]);
  expect(await factorOf("ai.onnx.Neg", { version: 1, source: "hub" })).toBe(3);
});

test("the token goes to the Hub alone", async () => {
  const other = await startHub();
  other.publish(REPOSITORY, "v1", scaledBy(3));
  hub.redirect = other.url;
  expect(await factorOf(REPOSITORY, { version: 1, token: "secret" })).toBe(3);
  expect(await factorOf(other.put("/scale", scaledBy(4)), { token: "secret", ...trusted })).toBe(4);
  expect(new Set(hub.requests.map(({ token }) => token))).toEqual(new Set(["Bearer secret"]));
  expect(new Set(other.requests.map(({ token }) => token))).toEqual(new Set([undefined]));
});

test("the cache mends itself, serves offline, and is Python's too", async () => {
  const url = hub.put("/scale", scaledBy(3));
  await Promise.all(range(3).map(() => factorOf(url, trusted)));
  const names = readdirSync(join(cache, "packages"));
  expect(names).toHaveLength(1);
  const path = join(cache, "packages", names[0]);
  const whole = readFileSync(path);
  writeFileSync(path, whole.subarray(0, -9));
  expect(await factorOf(url, trusted)).toBe(3);
  expect(readFileSync(path)).toEqual(whole);
  hub.close();
  expect(await factorOf(url, trusted)).toBe(3);
  vi.stubEnv("HF_HUB_OFFLINE", "1");
  await expectError(factorOf(REPOSITORY, { version: 1 }), /HF_HUB_OFFLINE/);
  const code = "import kernelry, sys; print(kernelry.get_kernel(sys.argv[1], 1, 'cpu', trust_remote_code=True).name)";
  expect((await python(code, url)).trim()).toBe("com.example.Scale");
});

test("a bad package is refused by name", async () => {
  const refused = (files, message) =>
    expectError(factorOf(hub.put(`/${hub.requests.length}`, files), trusted), message);
  const changed = { ...scaledBy(3), "manifest.json": SCALE["manifest.json"] };
  await refused(changed, /manifest.json has changed/);
  await refused(published({ ...SCALE, "../up.jinja": "" }), /'..\/up.jinja' leaves the package/);
  await refused(published({ ...SCALE, "big.jinja": " ".repeat(5 << 20) }), /big.jinja has more than/);
  await refused(published({ ...SCALE, "index.wgsl.jinja": "{% include 'index.wgsl.jinja' %}" }), /nest more than/);
  expect(await factorOf(hub.put("/changed", changed), { verifyHashes: false, ...trusted })).toBe(2);
  hub.cut = "scale.wgsl.jinja";
  await refused(scaledBy(3), /scale.wgsl.jinja was cut short/);
});

test("int64 is narrowed, the caller gives a shape, and bounds are checked", async () => {
  const take = await getKernel(hub.put("/take", published(filesOf("Take"))), { device: "webgpu", ...trusted });
  const call = (...at) => take({ data: i64([-7, 8, 8, 8]), at: i64(at) }, { outputs: { y: { shape: [at.length] } } });
  expect(await valuesOf((await call(1, 0)).y)).toEqual([8n, -7n]);
  await expectError(call(-1), /at holds -1/);
  expect([0n, 8n, -7n]).toContain((await call(2 ** 28)).y.data[0]);
  expect((await take.device.info()).boundsChecks).toBe(true);
  expect((await (await getDevice("webgpu")).info()).boundsChecks).toBe(false);
});

test("tensors cross between built-in kernels and those from outside", async () => {
  const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
  const sum = await getKernel(folderOf("RunningSum"), { device: "webgpu" });
  for (const [device, warnings] of [
    [sum.device, 0],
    ["webgpu", 1],
  ]) {
    const neg = await getKernel("ai.onnx.Neg", { device });
    const { y } = await neg({ x: f32([1, 2, 3]) }, { output: "gpu" });
    const { state } = await sum({ state: y }, { output: "gpu" });
    expect(await valuesOf((await neg({ x: state })).y)).toEqual([1, 3, 6]);
    expect(warn).toHaveBeenCalledTimes(warnings);
  }
});

test.each(DEVICES)("a package's sources load from their folder on %s", async (device) => {
  const detour = await getKernel(folderOf("Detour"), { device });
  expect(await valuesOf((await detour({ x: f32([0.25]) }, { tunables: { turns: 1 } })).y)).toEqual([0.5]);
  await expectError(getKernel(folderOf(""), { device }), /no file 'manifest.json'/);
});
