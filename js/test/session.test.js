// Whole models. The core's own tests cover loading and rewriting; these cover the way through JavaScript.
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { getKernel, InferenceSession } from "kernelry";
import { tune } from "kernelry/harness";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";

import { miniLmFile, python } from "./programs.js";
import { DEVICES, expectError, f32, i64, range, valuesOf } from "./support.js";

let folder;
let minilm;
let references;

beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), "kernelry-models-"));
  minilm = await miniLmFile("onnx/model.onnx");
  const script = "import runpy, sys; runpy.run_path(sys.argv.pop(1))";
  references = JSON.parse(await python(script, join(import.meta.dirname, "models.py"), folder, minilm));
});

afterAll(() => rm(folder, { recursive: true }));

const file = (name) => join(folder, name);
const firstOf = async (run) => valuesOf(Object.values(await run)[0]);
const lookUp = (session, ...rows) => firstOf(session.run({ x0: i64(rows) }));

describe.each(DEVICES)("on %s", (device) => {
  const open = (source, options) => InferenceSession.create(source, { device, fallback: false, ...options });

  test("a loop that the device ends fills a sequence, and an optional may be null", async () => {
    const session = await open(file("control.onnx"));
    expect(session.inputs.map(({ sequence, optional }) => [sequence, optional]).slice(0, 2)).toEqual([
      [true, undefined],
      [undefined, true],
    ]);
    for (const output of ["cpu", "gpu"]) {
      const { halves, same } = await session.run({ given: [f32([7])], maybe: null, x: f32([16, 8]) }, { output });
      expect(await Promise.all(halves.map(valuesOf))).toEqual([[7], [8, 4], [4, 2], [2, 1]]);
      expect(same).toBeNull();
    }
    const { halves, same } = await session.run({ given: [], maybe: f32([3]), x: f32([1]) });
    expect([halves.length, await valuesOf(same)]).toEqual([1, [3]]);
    await expectError(session.run({ given: f32([1]), x: f32([1]) }), /'given' must be a sequence/);
  });

  test("a signal ends a long loop, and the session goes on", async () => {
    const session = await open(file("slow.onnx"));
    const feeds = (turns) => ({ n: i64([turns], []), x: f32([1]) });
    await expectError(session.run(feeds(1e6), { signal: AbortSignal.timeout(300) }), /cancelled/);
    await expectError(session.run(feeds(1), { signal: AbortSignal.abort() }), /cancelled/);
    await expectError(session.run(feeds(1), { signal: 5 }), /must be an AbortSignal/);
    expect(await firstOf(session.run(feeds(3), { signal: new AbortController().signal }))).toEqual([10]);
  });

  test("what stands in a file's place is named", async () => {
    const pointer = new TextEncoder().encode("version https://git-lfs.github.com/spec/v1\n");
    await expectError(open(new TextEncoder().encode("<!doctype html>".padEnd(99999))), /an HTML page/);
    await expectError(open(file("external.onnx"), { externalData: { "weights.bin": pointer } }), /weights.bin.*LFS/);
  });

  test("a size that depends on the data, in a model and in a call", async () => {
    expect(await firstOf((await open(file("counted.onnx"))).run({ x0: f32([0, 5, 0, 6]) }))).toEqual([-1n, -3n]);
    const nonZero = await getKernel("ai.onnx.NonZero", { device });
    for (const output of ["cpu", "gpu"]) {
      const results = await nonZero({ x: f32([0, 5, 0, 6], [2, 2]) }, { output });
      expect(Object.keys(results)).toHaveLength(1);
      const [y] = Object.values(results);
      expect([y.shape, await valuesOf(y)]).toEqual([
        [2, 2],
        [0n, 1n, 1n, 1n],
      ]);
    }
  });

  test("MiniLM agrees with ONNX Runtime, fused, at two sizes at once", async () => {
    const session = await open(minilm);
    expect(session.inputs[0]).toEqual({ name: "input_ids", dtype: "int64", shape: ["batch_size", "sequence_length"] });
    const attentions = session.nodes.filter(({ op }) => op === "kernelry.Attention");
    expect(attentions.map((node) => node.device)).toEqual(Array(6).fill(device));
    const check = async ({ shape, feeds, expected }) => {
      const given = Object.fromEntries(Object.entries(feeds).map(([name, data]) => [name, i64(data, shape)]));
      const { last_hidden_state: got } = await session.run(given);
      expect(got).toMatchObject({ shape: [...shape, 384], dtype: "float32" });
      const error = Math.max(...expected.map((value, i) => Math.abs(value - got.data[i])));
      expect(error).toBeLessThan(1e-4 * Math.max(...expected.map(Math.abs)));
    };
    await Promise.all(references.map(check));
    await session.release();
    await expectError(session.run({}), /released/);
  });

  test("a model comes as a path, a URL or bytes", async () => {
    const bytes = await readFile(file("lookup.onnx"));
    const inLarger = new Uint8Array([0, ...bytes, 0]).subarray(1, -1);
    const urls = [pathToFileURL(file("lookup.onnx")), `data:;base64,${bytes.toString("base64")}`];
    for (const source of [file("lookup.onnx"), ...urls, inLarger, inLarger.slice().buffer, new Blob([bytes])]) {
      expect(await lookUp(await open(source), 2, -1)).toEqual([4, 5, 4094, 4095]);
    }
  });

  test("external data is given by its location", async () => {
    await expectError(open(file("external.onnx")), /weights\.bin/);
    await expectError(
      open(file("external.onnx"), { externalData: { "weights.bin": new Uint8Array(8) } }),
      /weights\.bin/,
    );
    const session = await open(file("external.onnx"), { externalData: { "weights.bin": file("weights.bin") } });
    expect(await lookUp(session, 1000)).toEqual([2000, 2001]);
  });

  test("chosen outputs stay on the device, and later runs leave them alone", async () => {
    const session = await open(file("lookup.onnx"));
    const { name } = session.outputs[1];
    const run = async (row) =>
      session.run({ x0: await session.device.tensor(i64([row])) }, { outputs: [name], output: "gpu" });
    const [first, second] = [await run(1), await run(2)];
    expect(Object.keys(first)).toEqual([name]);
    await session.release();
    expect([await valuesOf(first[name]), await valuesOf(second[name])]).toEqual([
      [-2, -3],
      [-4, -5],
    ]);
  });

  test("a shape may depend on what the device computes", async () => {
    const session = await open(file("stages.onnx"));
    for (const rows of [2, 5]) {
      const [y] = Object.values(await session.run({ x0: f32([rows * rows + 0.5, 9.5]), x1: f32([7]) }));
      expect(y).toMatchObject(f32(Array(3 * rows).fill(7), [rows, 3]));
    }
  });

  test("a wrong run is an error, and the session stays usable", async () => {
    const session = await open(file("lookup.onnx"));
    for (const [feeds, options, message] of [
      [{ x0: i64([1, 2048]) }, {}, /n0.*2048/],
      [{ x0: i64([-2049]) }, { output: "gpu" }, /n0.*-2049/],
      [{}, {}, /x0/],
      [{ x0: i64([1]), x1: i64([1]) }, {}, /x1/],
      [{ x0: f32([1]) }, {}, /x0.*int64/],
      [{ x0: i64([1], [1, 1]) }, {}, /x0/],
      [{ x0: [1] }, {}, /x0/],
      [{ x0: i64([1]) }, { outputs: ["z"] }, /'z'/],
    ]) {
      await expectError(session.run(feeds, options), message);
      expect(await lookUp(session, 3)).toEqual([6, 7]);
    }
  });

  test("a model that cannot run is refused", async () => {
    await expectError(open(file("unsupported.onnx")), /(?=.*Mystery)(?=.*Riddle)/s);
    await expectError(open(file("nothing.onnx")), /cannot read .*nothing\.onnx/);
    await expectError(open(42), /must be a URL, a path or bytes/);
    const bytes = await readFile(file("lookup.onnx"));
    for (const length of [0, 1, 40, bytes.length >> 1]) await expectError(open(bytes.subarray(0, length)), /model/);
    expect(await lookUp(await open(bytes), 0)).toEqual([0, 1]);
  });

  test("a session works again after its device is disposed of", async () => {
    const session = await open(file("lookup.onnx"));
    await lookUp(session, 0);
    await session.device.dispose();
    expect(await lookUp(session, 4)).toEqual([8, 9]);
  });
});

test.each(range(12))("a device that is lost after %i turns rejects a run, and the next one recovers", async (turns) => {
  const session = await InferenceSession.create(file("lookup.onnx"), { device: "webgpu" });
  await lookUp(session, 0);
  const pending = expectError(lookUp(session, 1), /lost/);
  for (let turn = 0; turn < turns; ++turn) await null;
  session.device.gpuDevice.destroy();
  await pending;
  expect(await lookUp(session, 1)).toEqual([2, 3]);
});

test("a run cannot be recorded", async () => {
  const session = await InferenceSession.create(file("lookup.onnx"), { device: "webgpu" });
  await expectError(
    session.device.record(() => lookUp(session, 0)),
    /cannot be recorded/,
  );
});

test("float64 falls back to the CPU with a warning, unless that is forbidden", async () => {
  await expectError(InferenceSession.create(file("float64.onnx"), { device: "webgpu", fallback: false }), /float64/);
  const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
  const session = await InferenceSession.create(file("float64.onnx"), { device: "webgpu" });
  expect(warn.mock.calls[0][0]).toMatch(/float64/);
  const y = await firstOf(session.run({ x0: { data: new Float64Array([-1, 0, 1]), shape: [3] } }));
  expect(y).toEqual([-0.1542042, 0, 0.8457958].map((value) => expect.closeTo(value, 6)));
});

test("a model runs on a package of its own, and is tuned for its shapes", async () => {
  const packages = [join(import.meta.dirname, "../../tests/packages/Scale")];
  const session = await InferenceSession.create(file("custom.onnx"), { device: "webgpu", packages });
  const feeds = { x0: f32([1, 2, 3, 4]) };
  const results = await tune(session, { feeds, seconds: 5 });
  expect(results.map(({ operator }) => operator).sort()).toEqual(["ai.onnx.Neg", "com.example.Scale"]);
  expect(results.flatMap(({ rejected }) => rejected)).toEqual([]);
  expect(await firstOf(session.run(feeds))).toEqual([-2, -4, -6, -8]);
  await expectError(InferenceSession.create(file("custom.onnx")), /unsupported operators: com.example.Scale/);
});
