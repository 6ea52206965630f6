// Every package's test.json, with every eligible variant, on Dawn and as WebAssembly.
import { getKernel, listKernels } from "kernelry";
import { benchCase, explainCase, listCases, testKernel } from "kernelry/harness";
import { describe, expect, test } from "vitest";

import { DEVICES, expectError, ownGpuDevice } from "./support.js";

const OPERATORS = await listKernels();

async function expectToPass(operator, device, quick) {
  const outcomes = await testKernel(operator, { device, quick });
  expect(outcomes.filter(({ failure }) => failure)).toEqual([]);
  // Those that only a session runs have no variant.
  const variants = await (await getKernel(operator, { device })).variants();
  expect(outcomes.some(({ variant }) => variant)).toBe(variants.length > 0);
}

describe.each(DEVICES)("on %s", (device) => {
  test.each(OPERATORS)("%s", (operator) =>
    expectToPass(operator, device, device === "webgpu" && !process.env.KERNELRY_FULL),
  );

  test("a benchmark case is explained and timed", async () => {
    const name = "128x3072 (float32)";
    expect(await listCases("ai.onnx.Relu", "bench.json", device)).toContain(name);
    const { variant } = await explainCase("ai.onnx.Relu", "bench.json", name, { device });
    const measured = await benchCase("ai.onnx.Relu", name, { device, seconds: 0.02 });
    expect(measured).toMatchObject({ variant, bytes: 2 * 4 * 128 * 3072 });
    expect(measured.seconds).toBeGreaterThan(0);
    await expectError(benchCase("ai.onnx.Relu", "no such case", { device }), /no such case/);
  });
});

describe.runIf(process.env.KERNELRY_FULL)("with no optional feature, at the default limits", () => {
  test.each(OPERATORS)("%s", async (operator) => expectToPass(operator, await ownGpuDevice({ plain: true })));
});
