// Every package's test.json, with every eligible variant, on Dawn and as WebAssembly. A worker takes a whole file, and
// shaders compile on one core, so two files share the packages.
import { getKernel, listKernels } from "kernelry";
import { testKernel } from "kernelry/harness";
import { describe, expect, test } from "vitest";

import { DEVICES, ownGpuDevice } from "./support.js";

const OPERATORS = await listKernels();
const FULL = Boolean(process.env.KERNELRY_FULL);
// All of Gemm's checks take a software adapter some ten minutes.
const OPTIONS = FULL ? { timeout: 1_800_000 } : {};

async function expectToPass(operator, device, quick) {
  const outcomes = await testKernel(operator, { device, quick });
  expect(outcomes.filter(({ failure }) => failure)).toEqual([]);
  // Those that only a session runs have no variant.
  const variants = await (await getKernel(operator, { device })).variants();
  expect(outcomes.some(({ variant }) => variant)).toBe(variants.length > 0);
}

export function testEveryOtherPackage(first) {
  const operators = OPERATORS.filter((_, index) => index % 2 === first);

  describe.each(DEVICES)("on %s", (device) => {
    test.each(operators)("%s", OPTIONS, (operator) => expectToPass(operator, device, device === "webgpu" && !FULL));
  });

  describe.runIf(FULL)("with no optional feature, at the default limits", () => {
    test.each(operators)("%s", OPTIONS, async (operator) =>
      expectToPass(operator, await ownGpuDevice({ plain: true })),
    );
  });
}
