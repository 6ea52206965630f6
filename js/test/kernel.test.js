// Calls as code for @huggingface/kernels makes them, and what else a call can ask for.
import { disposeSharedKernelRuntime, getDevice, getKernel, KernelryError, listKernels } from "kernelry";
import { describe, expect, test } from "vitest";

import { DEVICES, expectError, f16, f32, floatsIn, i64, range, valuesOf } from "./support.js";

const a = f32(range(16), [4, 4]);
const b = f32(Array(8).fill(1), [4, 2]);
const bias = f32([10, 20]);
const PRODUCT = [16, 26, 32, 42, 48, 58, 64, 74];

test("code for @huggingface/kernels runs on WebGPU, before and after the runtime is disposed of", async () => {
  const gemm = await getKernel("webgpu-kernels/ai.onnx.Gemm", { version: 1 });
  const relu = await getKernel("webgpu-kernels/ai.onnx.Relu", { version: 1 });
  const { y } = await gemm({ a, b, bias }, { outputs: { y: { shape: [4, 2], dtype: "float32" } }, output: "gpu" });
  expect(y).toMatchObject({ shape: [4, 2], dtype: "float32" });
  expect(await floatsIn(gemm.device.gpuDevice, y.buffer, 8)).toEqual(PRODUCT);
  expect(await relu({ x: y })).toEqual({ y: { ...f32(PRODUCT, [4, 2]), dtype: "float32" } });

  const { lost } = gemm.device.gpuDevice;
  await disposeSharedKernelRuntime();
  expect((await lost).reason).toBe("destroyed");
  await expectError(relu({ x: y }), /x is gone, because the device was disposed of/);
  y.destroy();
  expect(await valuesOf((await gemm({ a, b, bias })).y)).toEqual(PRODUCT);
});

test("a kernel that is not there is refused", async () => {
  expect(await listKernels()).toContain("com.microsoft.QuickGelu");
  await expectError(getKernel("webgpu-kernels/ai.onnx.Gem"), /ai\.onnx\.Gem\b/);
  await expectError(getKernel("ai.onnx.Gemm", { version: 7 }), /version/);
  await expectError(getKernel("ai.onnx.Gemm", { version: "1" }), /whole number/);
  await expectError(getKernel("ai.onnx.Gemm", { device: "cuda" }), /the device is "cuda"/);
  await expectError(getKernel("ai.onnx.Gemm", { revison: "main" }), /no option 'revison'/);
  await expectError(getKernel(), /must be a string/);
});

describe.each(DEVICES)("on %s", (device) => {
  const call = async (name, inputs, options) => (await getKernel(name, { device }))(inputs, options);
  const gemm = (inputs, options) => call("ai.onnx.Gemm", inputs, options);

  test("y names a first output whose followers are optional", async () => {
    const inputs = { input: f32([3, 3], [1, 1, 2]), skip: f32([1, 1], [1, 1, 2]), gamma: f32([1, 2]) };
    const { y } = await call("com.microsoft.SkipSimplifiedLayerNormalization", inputs);
    expect((await valuesOf(y)).map(Math.round)).toEqual([1, 2]);
  });

  test("attributes, and scalars as args or among the inputs", async () => {
    expect(await valuesOf((await gemm({ a, b, bias }, { attrs: { alpha: 2, beta: 0 } })).y)).toEqual([
      12, 12, 44, 44, 76, 76, 108, 108,
    ]);
    const packed = { a: f32([1, 2, 3, 4]), b: f32([1, 0, 0, 1, 1, 1]) };
    const args = { M: 2, inFeatures: 2, outFeatures: 3 };
    const expected = { y: { ...f32([1, 2, 3, 3, 4, 7], [2, 3]), dtype: "float32" } };
    expect(await gemm(packed, { args })).toEqual(expected);
    expect(await gemm({ ...packed, ...args, bias: undefined })).toEqual(expected);
  });

  test("results are under their call keys, and their ONNX names find them", async () => {
    const results = await call("com.microsoft.BiasGelu", { A: f32([0, 9]), B: f32([0, 1]) });
    expect(Object.keys(results)).toEqual(["C"]);
    expect(await valuesOf(results.C)).toEqual([0, 10]);
    expect((await gemm({ A: a, B: b, C: bias })).Y.data).toEqual(new Float32Array(PRODUCT));
  });

  test("optional results come when they are asked for", async () => {
    const norm = (options) =>
      call("ai.onnx.LayerNormalization", { x: f32([1, 3], [1, 2]), scale: f32([1, 1]) }, options);
    expect(Object.keys(await norm())).toEqual(["y"]);
    for (const outputs of [["mean"], { mean: true }, { mean: { shape: [1, 1], dtype: "float32" } }]) {
      const { y, ...others } = await norm({ outputs });
      expect(y.data[1]).toBeCloseTo(1, 4);
      expect(others).toEqual({ mean: { ...f32([2], [1, 1]), dtype: "float32" } });
    }
  });

  test("a destination is written, on the host and on the device, even over an input", async () => {
    const data = new Float32Array(10).subarray(1, 9);
    expect((await gemm({ a, b, bias }, { outputs: { y: { data } } })).y.data).toBe(data);
    expect([...new Float32Array(data.buffer)]).toEqual([0, ...PRODUCT, 0]);

    const square = await (await getDevice(device)).tensor(f32([1, 2, 3, 4], [2, 2]));
    expect((await gemm({ a: square, b: square }, { outputs: { y: square } })).y).toBe(square);
    expect(await valuesOf(square)).toEqual([7, 10, 15, 22]);
    expect(await valuesOf((await gemm({ a: f32([1, 0], [1, 2]), b: square })).y)).toEqual([7, 10]);
  });

  test("float16 as bits, of an odd length", async () => {
    const { c } = await call("ai.onnx.Add", { a: f16([1, -2, 300]), b: f16([5]) });
    expect(c).toEqual({ ...f16([6, 3, 305]), dtype: "float16" });
  });

  test("bool and int64", async () => {
    const big = 2n ** 62n + 1n;
    const { c } = await call("ai.onnx.Equal", { a: i64([big, big - 1n, -big]), b: i64([big]) });
    expect(c).toEqual({ data: new Uint8Array([1, 0, 0]), shape: [3], dtype: "bool" });
    const { output } = await call("ai.onnx.Where", { condition: c, x: i64([-big]), y: i64([1, 2, big]) });
    expect(output).toEqual({ ...i64([-big, 2, big]), dtype: "int64" });
  });

  test.each([
    ["int8", new Int8Array([-128, 127, 3])],
    ["uint8", new Uint8Array([0, 255, 3])],
    ["bool", new Uint8Array([1, 0, 1])],
    ["uint16", new Uint16Array([65535, 0, 3])],
    ["bfloat16", new Uint16Array([0x3f80, 0xc2f7, 0])],
    ["uint32", new Uint32Array([2 ** 32 - 1, 0, 3])],
    ["uint64", new BigUint64Array([2n ** 64n - 1n, 0n, 3n])],
  ])("%s comes back from the device as it went", async (dtype, data) => {
    const tensor = { data, shape: [3], dtype };
    const { y } = await call(
      "ai.onnx.Identity",
      { x: await (await getDevice(device)).tensor(tensor) },
      { output: "gpu" },
    );
    expect(await y.read()).toEqual(tensor);
  });

  test("empty tensors, scalars, and large views into a larger array", async () => {
    const { y } = await gemm({ a: f32([], [2, 0]), b: f32([], [0, 3]), bias: f32([1, 2, 3]) });
    expect(await valuesOf(y)).toEqual([1, 2, 3, 1, 2, 3]);
    expect((await call("ai.onnx.Neg", { x: f32([], [0, 2]) })).y).toMatchObject(f32([], [0, 2]));
    expect((await call("ai.onnx.Neg", { x: f32([2], []) })).y).toMatchObject(f32([-2], []));
    const data = Float32Array.from(range(100_004)).subarray(3);
    const negated = (await call("ai.onnx.Neg", { x: { data, shape: [data.length] } })).y.data;
    expect(negated.length === data.length && negated.every((value, i) => value === -data[i])).toBe(true);
  });

  test("what shapes depend on may be a list, or a tensor anywhere", async () => {
    for (const shape of [[2, -1], i64([2, -1]), await (await getDevice(device)).tensor(i64([2, -1]))]) {
      expect((await call("ai.onnx.Reshape", { data: a, shape })).y).toMatchObject(f32(range(16), [2, 8]));
    }
  });

  test("calls that are not awaited run in order, and one that fails leaves the others alone", async () => {
    const add = await getKernel("ai.onnx.Add", { device });
    const sum = await add.device.tensor(f32([0]));
    const calls = range(20).map((i) => add({ a: sum, b: f32(i === 7 ? [1, 2] : [i]) }, { outputs: { c: sum } }));
    const total = valuesOf(sum);
    sum.destroy();
    const failed = (await Promise.allSettled(calls)).flatMap(({ status }, i) => (status === "rejected" ? [i] : []));
    expect(failed).toEqual([7]);
    expect(await total).toEqual([190 - 7]);
    await expectError(add({ a: sum, b: sum }), /a has been destroyed/);
  });

  test("an index out of range is an error, also when the result stays", async () => {
    const gather = (index, output) => call("ai.onnx.Gather", { data: bias, indices: i64([0, index]) }, { output });
    for (const output of ["cpu", "gpu"]) await expectError(gather(2, output), /^ai\.onnx\.Gather: indices holds 2/);
    expect(await valuesOf((await gather(-1)).output)).toEqual([10, 20]);
  });

  test("it explains itself, and each eligible variant can be forced", async () => {
    const kernel = await getKernel("ai.onnx.Gemm", { device });
    const { eligible, outputs } = await kernel.explain({ a: { shape: [4, 4] }, b: { shape: [4, 2] }, bias });
    expect(outputs).toEqual({ y: { dtype: "float32", shape: [4, 2] } });
    expect(eligible.length).toBeGreaterThan(1);
    expect(await kernel.variants()).toEqual(expect.arrayContaining(eligible));
    for (const variant of eligible)
      expect(await valuesOf((await kernel({ a, b, bias }, { variant })).y)).toEqual(PRODUCT);
    expect(await kernel.card()).toContain("transB");
  });

  test.each([
    ["sizes that do not fit", { a: b, b: a }, {}, /\[4, 2\].*\[4, 4\]/],
    ["a missing input", { a }, {}, /\bb\b/],
    ["an unknown key", { a, b, d: bias }, {}, /'d'/],
    ["mixed types", { a, b: f16(range(8), [4, 2]) }, {}, /float16/],
    ["too little data", { a: f32([1], [4, 4]), b }, {}, /16 elements, but its data has 1/],
    ["data of another type", { a: { ...a, dtype: "int64" }, b }, {}, /must be a BigInt64Array/],
    ["a negative size", { a: f32([], [-1, 0]), b }, {}, /list of sizes/],
    ["a bare array", { a: a.data, b }, {}, /a is a Float32Array, but must be \{ data, shape \}/],
    ["a promise", { a: Promise.resolve(a), b }, {}, /await it first/],
    ["no inputs", undefined, {}, /the inputs must be an object/],
    ["an unknown attribute", { a, b }, { attrs: { gamma: 1 } }, /gamma/],
    ["an attribute of the wrong type", { a, b }, { attrs: { alpha: "2" } }, /alpha/],
    ["a scalar that contradicts", { a, b }, { args: { M: 5 } }, /\bM\b/],
    ["an unknown option", { a, b }, { attributes: {} }, /no option 'attributes'/],
    ["an unknown place", { a, b }, { output: "host" }, /output is "host"/],
    ["an unknown variant", { a, b }, { variant: "fastest" }, /fastest/],
    ["an unknown output", { a, b }, { outputs: ["z"] }, /'z'/],
    ["a wrong output shape", { a, b }, { outputs: { y: { shape: [2, 4] } } }, /outputs says \[2, 4\]/],
    ["a short destination", { a, b }, { outputs: { y: { data: new Float32Array(7) } } }, /has 7 elements/],
    ["a result beyond memory", { a: f32([], [2 ** 24, 0]), b: f32([], [0, 2 ** 24]) }, {}, /bytes|memory/],
  ])("%s is an error that names the operator", async (_, inputs, options, message) => {
    const error = await gemm(inputs, options).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(KernelryError);
    expect(error.message).toMatch(/^ai\.onnx\.Gemm: /);
    expect(error.message).toMatch(message);
    expect(await valuesOf((await gemm({ a, b, bias })).y)).toEqual(PRODUCT);
  });
});

test("float64 runs on the CPU alone, and a tensor belongs to its device", async () => {
  const [onCpu, onGpu] = await Promise.all(DEVICES.map((device) => getKernel("ai.onnx.Neg", { device })));
  const x = { data: new Float64Array([1 + 2 ** -40]), shape: [1] };
  expect(await valuesOf((await onCpu({ x })).y)).toEqual([-1 - 2 ** -40]);
  await expectError(onGpu({ x }), /float64/);
  await expectError(onCpu({ x: await onGpu.device.tensor(a) }), /on another device/);
});
