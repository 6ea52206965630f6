// Tuning from JavaScript. Python's tests cover the search and the table, which are the core's.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { getKernel } from "kernelry";
import { tune } from "kernelry/harness";
import { expect, test, vi } from "vitest";

import { folderOf, ownCache } from "./hub.js";
import { ownGpuDevice } from "./support.js";

const x = { shape: [4096] };

test("the winner serves at once, and later devices read its table", async () => {
  const path = join(ownCache(), "tuning.json");
  vi.stubEnv("KERNELRY_TUNING", "");
  const detour = await getKernel(folderOf("Detour"), { device: "webgpu" });
  expect((await detour.explain({ x })).tuned).toBe(false);
  const [result] = await tune(detour);
  expect(result).toMatchObject({ variant: "shader", tunables: { turns: 1 } });
  expect(result.rejected.map(({ variant }) => variant)).toEqual(["idle", "shader"]);
  expect((await detour.explain({ x })).tuned).toBe(true);

  const table = readFileSync(path, "utf8");
  expect(table).toBe(await detour.device.tuning());
  const open = async () => getKernel(folderOf("Detour"), { device: await ownGpuDevice() });
  expect((await (await open()).explain({ x })).tuned).toBe(true);

  const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
  writeFileSync(path, table.slice(0, -9));
  const fresh = await open();
  expect(warn).toHaveBeenCalledWith(expect.stringMatching(/tuning table .* is ignored/));
  expect((await fresh.explain({ x })).tuned).toBe(false);
  expect(await fresh.device.loadTuning(table)).toBe(true);
  await fresh.device.dispose();
  expect((await fresh.explain({ x })).tuned).toBe(true);
});
