// Every package's test.json, with every eligible variant, on Dawn and as WebAssembly.
import { listKernels } from "kernelry";
import { benchCase, explainCase, listCases, testKernel } from "kernelry/harness";
import { describe, expect, test } from "vitest";

import { DEVICES, expectError, ownGpuDevice } from "./support.js";

const OPERATORS = await listKernels();

async function expectToPass(operator, device) {
  const outcomes = await testKernel(operator, { device });
  expect(outcomes.filter(({ failure }) => failure)).toEqual([]);
  expect(outcomes.some(({ variant }) => variant)).toBe(true);
}

describe.each(DEVICES)("on %s", { timeout: 600_000 }, (device) => {
  test.each(OPERATORS)("%s", (operator) => expectToPass(operator, device));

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

describe.runIf(process.env.KERNELRY_FULL)(
  "with no optional feature, at the default limits",
  { timeout: 600_000 },
  () => {
    test.each(OPERATORS)("%s", async (operator) => expectToPass(operator, await ownGpuDevice({ plain: true })));
  },
);
