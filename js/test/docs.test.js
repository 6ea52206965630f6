// Runs the samples of the docs, each with the names that it takes for granted.
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Tokenizer } from "@huggingface/tokenizers";
import * as kernelry from "kernelry";
import * as harness from "kernelry/harness";
import { afterAll, beforeAll, expect, test } from "vitest";

import { ownCache } from "./hub.js";
import { python } from "./programs.js";
import { bufferWith, f32, i64, ownGpuDevice } from "./support.js";

const ROOT = join(import.meta.dirname, "../..");
const PAGES = ["README.md", ...readdirSync(join(ROOT, "docs")).map((name) => `docs/${name}`)];
const SAMPLES = PAGES.filter((page) => page.endsWith(".md")).flatMap((page) =>
  [...readFileSync(join(ROOT, page), "utf8").matchAll(/^```js\n(.*?)^```/gms)].map(([, code]) => [page, code]),
);
const AsyncFunction = (async () => {}).constructor;

const folder = mkdtempSync(join(tmpdir(), "kernelry-samples-"));

beforeAll(async () => {
  const script =
    "import sys; sys.path.append(sys.argv[1]); import samples; samples.write_files(samples.Path(sys.argv[2]))";
  await python(script, join(ROOT, "tests/python"), folder);
});

afterAll(() => rmSync(folder, { recursive: true }));

test.each(SAMPLES)("a sample of %s runs", async (_, code) => {
  ownCache();
  const gpuDevice = await ownGpuDevice();
  const gemm = await kernelry.getKernel("ai.onnx.Gemm", { device: gpuDevice });
  const model = join(folder, code.includes("generate(") ? "model_q4.onnx" : "model.onnx");
  const ids = i64([1, 2, 3], [1, 3]);
  // All of Gemm's cases would take a software GPU minutes.
  const tune = (what, options) => harness.tune(what, { ...options, seconds: 0.001 });
  const names = {
    ...kernelry,
    modules: { kernelry, "kernelry/harness": { ...harness, tune } },
    gemm,
    device: gemm.device,
    other: gemm.device,
    a: f32([1, 2, 3, 4], [2, 2]),
    buffer: bufferWith(gpuDevice, new Float32Array(4)),
    url: join(folder, "encoder.onnx"),
    session: await kernelry.InferenceSession.create(model, { device: "cpu" }),
    feeds: { input_ids: ids },
    input_ids: ids,
    attention_mask: ids,
    token_type_ids: ids,
    tokenizer: new Tokenizer(JSON.parse(readFileSync(join(folder, "tokenizer.json"), "utf8")), {}),
    show: () => {},
    onProgress: () => {},
  };
  const body = code.replace(/^import (.*) from (".*");/gm, "const $1 = modules[$2];");
  const run = new AsyncFunction(...Object.keys(names), `{\n${body}\n}`);
  await expect(run(...Object.values(names))).resolves.toBeUndefined();
});
