// When subgroup matrices serve, and what happens when they cannot. packages.js checks their results.
import { getKernel } from "kernelry";
import { describe, expect, test, vi } from "vitest";

import { f16, ownGpuDevice, range } from "./support.js";

const FEATURE = "chromium-experimental-subgroup-matrix";
const [M, K, N] = [70, 50, 90];
const [left, right] = [range(M * K).map((i) => (i % 7) - 3), range(K * N).map((i) => (i % 5) - 2)];
const inputs = { a: f16(left, [M, K]), b: f16(right, [K, N]) };
const sumAt = (i) => range(K).reduce((sum, k) => sum + left[Math.floor(i / N) * K + k] * right[k * N + (i % N)], 0);
const product = f16(range(M * N).map(sumAt)).data;

// On a software adapter the variant is the last choice, so it passes for hardware here.
async function hardware(options, changes = {}) {
  const gpuDevice = await ownGpuDevice(options);
  const { vendor, device, description, subgroupMinSize, subgroupMaxSize } = gpuDevice.adapterInfo;
  const value = { vendor, device, description, subgroupMinSize, subgroupMaxSize, isFallbackAdapter: false, ...changes };
  return Object.defineProperty(gpuDevice, "adapterInfo", { value });
}

async function variantThatServes(kernel) {
  expect((await kernel(inputs)).y.data).toEqual(product);
  return (await kernel.explain(inputs)).variant;
}

describe.each(["ai.onnx.Gemm", "ai.onnx.MatMul"])("%s in float16", (operator) => {
  test("runs on them", async () => {
    const kernel = await getKernel(operator, { device: await hardware() });
    expect(await variantThatServes(kernel)).toBe("subgroup_matrix");
    expect((await kernel.explain(inputs)).dispatches[0].wgsl).toMatch(/subgroup_matrix_result<f32/);
  });

  test("does without the feature", async () => {
    const kernel = await getKernel(operator, { device: await hardware({ plain: true }) });
    expect(await variantThatServes(kernel)).not.toBe("subgroup_matrix");
  });

  test("does without a configuration that sums in float32", async () => {
    const subgroupMatrixConfigs = [{ componentType: "f16", resultComponentType: "f16", M: 8, N: 8, K: 8 }];
    const kernel = await getKernel(operator, { device: await hardware({}, { subgroupMatrixConfigs }) });
    expect(await variantThatServes(kernel)).not.toBe("subgroup_matrix");
  });

  test("goes on with the next variant when their shader does not compile", async () => {
    const gpuDevice = await hardware();
    const create = gpuDevice.createShaderModule.bind(gpuDevice);
    vi.spyOn(Object.getPrototypeOf(gpuDevice), "createShaderModule").mockImplementation(({ code }) =>
      create({ code: code.replaceAll("subgroupMatrixLoad", "itsNameNextYear") }),
    );
    const kernel = await getKernel(operator, { device: gpuDevice });
    expect((await kernel.explain(inputs)).variant).toBe("subgroup_matrix");
    expect(await variantThatServes(kernel)).not.toBe("subgroup_matrix");
    expect((await kernel.device.info()).withdrawnFeatures[FEATURE]).toContain("itsNameNextYear");
  });
});

// The package's own cases bring a small tile, which compiles quickly. These are the tiles that users get.
test.each([1, 2, 3, 4, 5, 6])("MatMulNBits with its tile %i", async (tile) => {
  const [m, k, n] = [150, 96, 72];
  const a = range(m * k).map((i) => (i % 7) - 3);
  const numbers = range(n * k).map((i) => (i * 5 + (i >> 4)) % 16);
  const scales = range((n * k) / 32).map((i) => 1 + ((i * 37) % 1024) / 1024); // so that weights need both terms
  const weight = (i) => (numbers[i] - 8) * scales[i >> 5];
  const sum = (i) => range(k).reduce((all, j) => all + a[Math.floor(i / n) * k + j] * weight((i % n) * k + j), 0);
  const data = Uint8Array.from(range((n * k) / 2), (i) => numbers[2 * i] | (numbers[2 * i + 1] << 4));
  const kernel = await getKernel("com.microsoft.MatMulNBits", { device: "webgpu" });
  const { yT } = await kernel(
    { aT: f16(a, [m, k]), bT: { data, shape: [n, k / 32, 16], dtype: "uint8" }, scalesT: f16(scales, [n, k / 32]) },
    { attrs: { K: k, N: n, block_size: 32 }, variant: "subgroup_matrix", tunables: { tile, parts: 1 } },
  );
  expect(yT.data).toEqual(f16(range(m * n).map(sum)).data);
});
