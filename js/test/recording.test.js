// Recorded calls: what is repeated, what they keep, and what is refused.
import { getDevice, getKernel } from "kernelry";
import { expect, test, vi } from "vitest";

import { bufferWith, expectError, f32, floatsIn, i64, ownGpuDevice, range, valuesOf } from "./support.js";

async function kernelsOn(device, ...names) {
  return Promise.all(names.map((name) => getKernel(`ai.onnx.${name}`, { device })));
}

test("a run repeats the calls on what the tensors hold now", async () => {
  const gpuDevice = await ownGpuDevice();
  const [add, mul] = await kernelsOn(gpuDevice, "Add", "Mul");
  const { device } = add;
  const buffer = bufferWith(gpuDevice, new Float32Array([1, 2, 3])); // too short to be bound, so it is copied
  const total = await device.tensor(f32([0, 0, 0]));
  const recording = await device.record(async () => {
    const { y } = await mul({ a: { buffer, shape: [3] }, b: f32([10]) }, { output: "gpu" });
    void add({ a: total, b: y }, { outputs: { y: total } });
    y.destroy();
  });
  expect(await valuesOf(total)).toEqual([10, 20, 30]);
  gpuDevice.queue.writeBuffer(buffer, 0, new Float32Array([4, 5, 6]));
  await recording.run();
  expect(await floatsIn(gpuDevice, total.buffer, 3)).toEqual([50, 70, 90]);

  const twice = await device.record(() => Promise.all([recording.run(), recording.run()]));
  recording.destroy();
  await expectError(recording.run(), /has been destroyed/);
  await twice.run();
  expect(await valuesOf(total)).toEqual([210, 270, 330]);
});

test("its memory goes to no other tensor until it is destroyed", async () => {
  const gpuDevice = await ownGpuDevice();
  const [neg] = await kernelsOn(gpuDevice, "Neg");
  const { device } = neg;
  const x = await device.tensor(f32([1, 2]));
  let buffer;
  const recording = await device.record(async () => {
    const { y } = await neg({ x }, { output: "gpu" });
    buffer = y.buffer;
    y.destroy();
  });
  x.destroy();
  const others = await Promise.all(range(4).map((i) => device.tensor(f32([i, i]))));
  await recording.run();
  expect(await Promise.all(others.map(valuesOf))).toEqual(range(4).map((i) => [i, i]));
  expect(await floatsIn(gpuDevice, buffer, 2)).toEqual([-1, -2]);

  const destroy = vi.spyOn(Object.getPrototypeOf(buffer), "destroy");
  recording.destroy();
  await device.synchronize();
  expect(destroy.mock.contexts).toContain(buffer);
});

test("what a run could not repeat is refused, and the device goes on", async () => {
  const [neg, gather] = await kernelsOn(await ownGpuDevice(), "Neg", "Gather");
  const { device } = neg;
  const x = await device.tensor(f32([1, 2]));
  const refused = (calls, message) => expectError(device.record(calls), message);
  await refused(() => neg({ x }), /cannot read from the GPU/);
  await refused(() => gather({ data: x, indices: i64([1]) }, { output: "gpu" }), /cannot read from the GPU/);
  await refused(() => device.record(() => {}), /recording already/);
  await refused(x, /takes a function/);
  expect(await valuesOf((await neg({ x })).y)).toEqual([-1, -2]);

  const recording = await device.record(() => neg({ x }, { output: "gpu" }));
  await device.dispose();
  await expectError(recording.run(), /is gone, because the device was disposed of/);
  await expectError(
    (await getDevice("cpu")).record(() => {}),
    /only calls on WebGPU/,
  );
});
