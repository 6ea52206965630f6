// Working beside the caller's own WebGPU code: their device and buffers, submits, compiling ahead, and losses.
import { disposeSharedKernelRuntime, getDevice, getKernel } from "kernelry";
import { expect, test, vi } from "vitest";

import {
  bufferWith,
  expectError,
  f16,
  f32,
  floatsIn,
  GPUBufferUsage,
  ownGpuDevice,
  range,
  valuesOf,
} from "./support.js";

test("the caller's GPUDevice is used and never destroyed", async () => {
  const gpuDevice = await ownGpuDevice({ plain: true });
  const neg = await getKernel("ai.onnx.Neg", { device: gpuDevice });
  expect(neg.device).toBe(await getDevice(gpuDevice));
  const theirs = bufferWith(gpuDevice, new Float32Array([1, 2, 3]));
  const { y } = await neg({ x: { buffer: theirs, shape: [3] } }, { output: "gpu" });
  await disposeSharedKernelRuntime();
  expect(await floatsIn(gpuDevice, y.buffer, 3)).toEqual([-1, -2, -3]);
  await neg.device.dispose();
  expect(await floatsIn(gpuDevice, theirs, 3)).toEqual([1, 2, 3]);
  expect(await valuesOf((await neg({ x: f16([4]) })).y)).toEqual([...f16([-4]).data]);
  expect(neg.device.gpuDevice).toBe(gpuDevice);
});

test.each([1, 3, 4, 7, 1025])("the caller's buffers of %i elements need no padding, and keep their rest", async (n) => {
  const gpuDevice = await ownGpuDevice();
  const add = await getKernel("ai.onnx.Add", { device: gpuDevice });
  const a = add.device.wrap(bufferWith(gpuDevice, new Float32Array(range(n))), { shape: [n] });
  for (const rest of [[], [9, 9, 9, 9]]) {
    const buffer = bufferWith(gpuDevice, new Float32Array(n + rest.length).fill(9));
    const { c } = await add({ a, b: a }, { outputs: { c: { buffer, shape: [n] } } });
    expect(c.buffer).toBe(buffer);
    c.destroy();
    expect(await floatsIn(gpuDevice, buffer, n + rest.length)).toEqual([...range(n).map((i) => 2 * i), ...rest]);
  }
});

test("what the caller writes to a buffer is seen by the next call, which may write over it", async () => {
  const gemm = await getKernel("ai.onnx.Gemm", { device: "webgpu" });
  const a = await gemm.device.tensor(f32([0, 0, 0, 0], [2, 2]));
  gemm.device.gpuDevice.queue.writeBuffer(a.buffer, 0, new Float32Array([1, 2, 3, 4]));
  await gemm({ a, b: a }, { outputs: { y: { buffer: a.buffer, shape: [2, 2] } } });
  expect(await valuesOf(a)).toEqual([7, 10, 15, 22]);
});

test("a buffer that cannot serve is an error, never zeros", async () => {
  const [gpuDevice, another] = [await ownGpuDevice(), await ownGpuDevice()];
  const neg = await getKernel("ai.onnx.Neg", { device: gpuDevice });
  const data = new Float32Array([1, 2, 3, 4]);
  const run = (buffer, shape = [4]) => neg({ x: { buffer, shape } });
  await expectError(run(bufferWith(gpuDevice, data), [5]), /takes 20 bytes, but its buffer has 16/);
  await expectError(run(bufferWith(gpuDevice, data, GPUBufferUsage.VERTEX)), /lacks the usage STORAGE/);
  const outputs = { y: { buffer: bufferWith(gpuDevice, data.subarray(1), GPUBufferUsage.STORAGE), shape: [3] } };
  await expectError(neg({ x: f32([1, 2, 3]) }, { outputs }), /lacks the usage COPY_DST/);
  await expectError(run(data.buffer), /must be a GPUBuffer/);
  await expectError(run(bufferWith(another, data)), /the GPU failed/);
  const destroyed = bufferWith(gpuDevice, data);
  destroyed.destroy();
  await expectError(run(destroyed), /destroyed/);
  expect(await valuesOf((await run(bufferWith(gpuDevice, data))).y)).toEqual([-1, -2, -3, -4]);
});

test("a batch is one submit, with host inputs in their order", async () => {
  const gpuDevice = await ownGpuDevice();
  const add = await getKernel("ai.onnx.Add", { device: gpuDevice });
  let sum = await add.device.tensor(f32([0, 0]));
  const submit = vi.spyOn(Object.getPrototypeOf(gpuDevice.queue), "submit");
  const answer = await add.device.batch(async () => {
    for (const i of range(300)) {
      const { c } = await add({ a: sum, b: f32([i, 1]) }, { output: "gpu" });
      sum.destroy();
      sum = c;
    }
    expect(submit).toHaveBeenCalledTimes(0);
    return "done";
  });
  expect(answer).toBe("done");
  expect(submit).toHaveBeenCalledTimes(1);
  expect(await floatsIn(gpuDevice, sum.buffer, 2)).toEqual([(299 * 300) / 2, 300]);
});

test("a batch may read, and one that throws ends all the same", async () => {
  const neg = await getKernel("ai.onnx.Neg", { device: "webgpu" });
  const failing = neg.device.batch(async () => {
    expect(await valuesOf((await neg({ x: f32([1]) })).y)).toEqual([-1]);
    await neg({});
  });
  await expectError(failing, /^ai\.onnx\.Neg/);
  const { y } = await neg({ x: f32([2]) }, { output: "gpu" });
  expect(await floatsIn(neg.device.gpuDevice, y.buffer, 1)).toEqual([-2]);
});

test("compiling ahead needs no data, holds up no other call, and leaves nothing to compile", async () => {
  const gpuDevice = await ownGpuDevice();
  const [gemm, neg] = await Promise.all(["Gemm", "Neg"].map((op) => getKernel(`ai.onnx.${op}`, { device: gpuDevice })));
  await neg({ x: f32([1]) });
  const before = await gemm.device.shadersCompiled();

  let finish;
  const finishing = new Promise((resolve) => (finish = resolve));
  const create = gpuDevice.createComputePipelineAsync.bind(gpuDevice);
  const slowly = vi.spyOn(Object.getPrototypeOf(gpuDevice), "createComputePipelineAsync");
  slowly.mockImplementation((descriptor) => finishing.then(() => create(descriptor)));
  const compiling = gemm.compile({ a: { shape: [20, 3] }, b: { shape: [3, 9] } });
  expect(await valuesOf((await neg({ x: f32([5]) })).y)).toEqual([-5]);
  expect(slowly).toHaveBeenCalled();
  finish();
  await compiling;

  const after = await gemm.device.shadersCompiled();
  expect(after).toBeGreaterThan(before);
  const { y } = await gemm({ a: f32(Array(60).fill(1), [20, 3]), b: f32(Array(27).fill(2), [3, 9]) });
  expect(await valuesOf(y)).toEqual(Array(180).fill(6));
  expect(await gemm.device.shadersCompiled()).toBe(after);
});

test("a lost device rejects what is pending, and the next call recovers", async () => {
  const neg = await getKernel("ai.onnx.Neg", { device: "webgpu" });
  const [{ gpuDevice }, kept] = [neg.device, await neg.device.tensor(f32([1]))];
  const pending = range(3).map(() => expectError(neg({ x: kept }), /lost/));
  gpuDevice.destroy();
  await Promise.all(pending);
  expect(await valuesOf((await neg({ x: f32([3]) })).y)).toEqual([-3]);
  expect(neg.device.gpuDevice).not.toBe(gpuDevice);
  await expectError(kept.read(), /is gone, because .*lost/);
});

test("the caller's lost device is not replaced", async () => {
  const gpuDevice = await ownGpuDevice();
  const neg = await getKernel("ai.onnx.Neg", { device: gpuDevice });
  gpuDevice.destroy();
  await gpuDevice.lost;
  await expectError(neg({ x: f32([3]) }), /lost.*pass a new one/s);
});

test("tensors that are destroyed leave no buffers behind", async () => {
  const gpuDevice = await ownGpuDevice();
  const neg = await getKernel("ai.onnx.Neg", { device: gpuDevice });
  const round = async () => {
    await neg({ x: f32(range(1000)) });
    (await neg({ x: f32(range(1000)) }, { output: "gpu" })).y.destroy();
    await neg({ x: f32(range(1000)) }, { outputs: { y: { shape: [1] } } }).catch(() => {});
  };
  for (let i = 0; i < 5; ++i) await round();
  const create = vi.spyOn(Object.getPrototypeOf(gpuDevice), "createBuffer");
  for (let i = 0; i < 50; ++i) await round();
  expect(create).toHaveBeenCalledTimes(0);
});

test('"auto" never takes a software adapter', async () => {
  const { adapterInfo } = await (await getDevice("webgpu")).info();
  expect((await getDevice("auto")).kind).toBe(adapterInfo.isFallbackAdapter ? "cpu" : "webgpu");
});
