// What the tests in Node share. A missing WebGPU is a failure, never a skip.
import { deviceDescriptor, KernelryError } from "kernelry";
import { expect, onTestFinished } from "vitest";
import { globals } from "webgpu";

import { findGpu } from "../dist/platform/node.js";

export const DEVICES = ["cpu", "webgpu"];
export const { GPUBufferUsage } = globals;
const ANY_USE = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;

export const f32 = (data, shape = [data.length]) => ({ data: new Float32Array(data), shape });
export const i64 = (data, shape = [data.length]) => ({ data: BigInt64Array.from(data, BigInt), shape });
export const range = (count) => Array.from({ length: count }, (_, i) => i);
export const valuesOf = async (tensor) => [...(tensor.read ? await tensor.read() : tensor).data];

/** The bits of the nearest float16, for 0 and numbers in its normal range. */
export function f16(data, shape = [data.length]) {
  const bitsOf = (value) => {
    const exponent = Math.floor(Math.log2(Math.abs(value)));
    const digits = Math.abs(value) * 2 ** (10 - exponent);
    const rounded = digits % 2 === 0.5 ? digits - 0.5 : Math.round(digits); // ties go to the even one
    return value && (value < 0 ? 0x8000 : 0) | (((exponent + 14) << 10) + rounded);
  };
  return { data: Uint16Array.from(data, bitsOf), shape };
}

export async function expectError(work, message) {
  const error = await work.then(
    () => undefined,
    (thrown) => thrown,
  );
  expect(error, error?.stack).toBeInstanceOf(KernelryError);
  expect(error.message).toMatch(message);
}

/** A GPUDevice of the test's own, until it ends. A `plain` one has no optional feature, and the default limits. */
export async function ownGpuDevice({ plain = false } = {}) {
  const adapter = await (await findGpu()).requestAdapter();
  const gpuDevice = await adapter.requestDevice(plain ? {} : deviceDescriptor(adapter));
  onTestFinished(() => gpuDevice.destroy());
  return gpuDevice;
}

export function bufferWith(gpuDevice, data, usage = ANY_USE) {
  const buffer = gpuDevice.createBuffer({ size: data.byteLength, usage, mappedAtCreation: true });
  new data.constructor(buffer.getMappedRange()).set(data);
  buffer.unmap();
  return buffer;
}

/** Reads float32 without kernelry. */
export async function floatsIn(gpuDevice, buffer, count) {
  const staging = gpuDevice.createBuffer({ size: 4 * count, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
  const encoder = gpuDevice.createCommandEncoder();
  encoder.copyBufferToBuffer(buffer, 0, staging, 0, 4 * count);
  gpuDevice.queue.submit([encoder.finish()]);
  await staging.mapAsync(globals.GPUMapMode.READ);
  return [...new Float32Array(staging.getMappedRange())];
}
