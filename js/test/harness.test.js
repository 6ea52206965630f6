// The harness's benchmarks. packages.js runs its tests.
import { benchCase, explainCase, listCases } from "kernelry/harness";
import { expect, test } from "vitest";

import { DEVICES, expectError } from "./support.js";

test.each(DEVICES)("a benchmark case is explained and timed on %s", async (device) => {
  const name = "128x3072 (float32)";
  expect(await listCases("ai.onnx.Relu", "bench.json", device)).toContain(name);
  const { variant } = await explainCase("ai.onnx.Relu", "bench.json", name, { device });
  const measured = await benchCase("ai.onnx.Relu", name, { device, seconds: 0.02 });
  expect(measured).toMatchObject({ variant, bytes: 2 * 4 * 128 * 3072 });
  expect(measured.seconds).toBeGreaterThan(0);
  await expectError(benchCase("ai.onnx.Relu", "no such case", { device }), /no such case/);
});
