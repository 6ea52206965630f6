// The pages, built with Vite and driven in Chromium.
import { once } from "node:events";
import { createReadStream, statSync } from "node:fs";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build, preview } from "vite";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";

import { launchChromium, openPage } from "./browser.js";
import { miniLmFile, python, tinyLlama } from "./programs.js";

const TIMEOUT = 180_000;

let outDir;
let site;
let browser;

beforeAll(async () => {
  outDir = await mkdtemp(join(tmpdir(), "kernelry-page-"));
  const root = fileURLToPath(new URL("../page", import.meta.url));
  await build({ root, logLevel: "error", build: { outDir } });
  site = await preview({ root, logLevel: "error", build: { outDir }, preview: { host: "127.0.0.1", port: 0 } });
  browser = await launchChromium();
}, TIMEOUT);

afterAll(async () => {
  await browser?.close();
  await site?.close();
  if (outDir) await rm(outDir, { recursive: true, force: true });
}, TIMEOUT);

async function visit(path, options) {
  const opened = await openPage(browser, options);
  onTestFinished(async () => {
    await opened.page.close();
    expect(opened.errors).toEqual([]);
  });
  await opened.page.goto(site.resolvedUrls.local[0] + path);
  return opened;
}

const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
const texts = (page, selector) => page.locator(selector).allTextContents();

/** Waits for a status that fits or for a failure, so that a failure is told at once. */
async function expectStatus(page, pattern) {
  const status = page.locator("#status", { hasText: new RegExp(`${pattern.source}|^Failed`) });
  expect(await status.textContent(), await page.textContent("#error")).toMatch(pattern);
}

async function run(page, button) {
  await press(page, button);
  await expectStatus(page, /^Finished/);
}

async function reportOf(page) {
  const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Download report")]);
  return JSON.parse(await readFile(await download.path(), "utf8"));
}

describe("the kernels' page", { timeout: TIMEOUT }, () => {
  test("tests operators on WebGPU, and reports each variant", async () => {
    const { page, dispatches } = await visit("?ops=Relu,Softmax,Gather");
    await expectStatus(page, /^Ready/);
    expect(await page.textContent("#device-title")).toMatch(/^WebGPU/);
    expect(await page.textContent("#adapter")).toMatch(/Features in use.*Subgroup matrices.*maxBufferSize/s);
    await run(page, "Run tests");
    expect(await texts(page, "#tests .failure")).toEqual([]);
    expect(await texts(page, "#test-rows th")).toEqual(["Gather", "Relu", "Softmax"]);

    const { device, tests } = await reportOf(page);
    expect(device.kind).toBe("webgpu");
    expect(await page.isVisible("#notice")).toBe(device.adapterInfo.isFallbackAdapter);
    for (const [row, { complete, outcomes }] of tests.entries()) {
      const marks = [...new Set(outcomes.map(({ variant }) => variant))].map((name) => {
        const { length } = outcomes.filter(({ variant }) => variant === name);
        return `✓ ${name || "expected errors"} ${length}/${length}`;
      });
      expect(await texts(page, `#test-rows tr:nth-child(${row + 1}) .mark`)).toEqual(marks);
      expect(complete).toBe(true);
    }
    const { length: passed } = tests.flatMap(({ outcomes }) => outcomes);
    expect(passed).toBeGreaterThan(30);
    expect(await page.textContent("#test-summary")).toBe(`${passed} passed, 0 failed`);
    expect(await dispatches()).toBeGreaterThan(30);
  });

  test("tunes, keeps the table for the next visit, and loads one from a file", async () => {
    const { page } = await visit("?ops=Relu&cases=128x+float32");
    const table = async () => {
      const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Download table")]);
      return readFile(await download.path(), "utf8");
    };
    await run(page, "Tune for a minute");
    expect(await texts(page, "#tuning-rows th")).toEqual([expect.stringMatching(/^Relu128x3072 \(float32\)/)]);
    await page.reload();
    const text = await table();
    expect(JSON.parse(text).entries).toMatchObject([{ operator: "ai.onnx.Relu", variant: "vec4" }]);
    const load = (content) =>
      page.setInputFiles("#load-table", { name: "t.json", mimeType: "application/json", buffer: Buffer.from(content) });
    await load(text.replace("ai.onnx.Relu", "ai.onnx.Abs"));
    await expectStatus(page, /^Loaded/);
    expect(JSON.parse(await table()).entries).toHaveLength(2);
    await load("{");
    await expectStatus(page, /is no tuning table/);
  });

  test("shows the failures of a GPU that computes nothing", async () => {
    const { page } = await visit("?ops=Not,Or");
    await page.evaluate(() => void (globalThis.GPUComputePassEncoder.prototype.dispatchWorkgroups = () => {}));
    await run(page, "Run tests");
    expect(await page.locator("#test-rows tr:has(.mark.fail)").count()).toBe(2);
    const [first] = (await reportOf(page)).tests[0].outcomes;
    expect(first.failure).not.toBe("");
    expect((await texts(page, "#tests .failure li"))[0]).toBe(`${first.case}, ${first.variant}: ${first.failure}`);
  });

  test("charts the chosen benchmarks, and goes on after one that fails", async () => {
    const { page, dispatches } = await visit("?ops=Abs,Gemm&cases=128x+float32");
    await expectStatus(page, /^Ready/);
    await page.evaluate(() => {
      const device = globalThis.GPUDevice.prototype;
      const { createShaderModule } = device;
      device.createShaderModule = function () {
        device.createShaderModule = createShaderModule;
        return this.createShaderModule({ code: "no WGSL" });
      };
    });
    await run(page, "Run benchmarks");
    const [failed, ...measured] = (await reportOf(page)).benchmarks;
    expect(failed.operator).toBe("ai.onnx.Abs");
    expect(await texts(page, "#bench-rows .failure")).toEqual([failed.failure]);
    expect(measured[0]).toMatchObject({ case: "128x768x768 (float32)", flops: 2 * 128 * 768 * 768 });
    expect(await dispatches()).toBeGreaterThan(5);

    for (const [column, name] of Object.entries({ flops: "gflopsPerSecond", bytes: "gigabytesPerSecond" })) {
      const rates = measured.map((result) => result[column] / result.seconds / 1e9);
      expect(measured.map((result) => result[name])).toEqual(rates);
      expect((await texts(page, `#bench-rows .${column}`)).map((text) => Number(text.replaceAll(",", "")))).toEqual(
        rates.map((rate) => Number(rate.toPrecision(3))),
      );
      const widths = await page
        .locator(`#bench-rows .${column} .bar`)
        .evaluateAll((bars) => bars.map((bar) => bar.offsetWidth));
      expect(Math.max(...widths)).toBeGreaterThan(50);
      expect(widths[0] / Math.max(...widths)).toBeCloseTo(rates[0] / Math.max(...rates), 1);
    }
  });

  test("shows the WGSL of a chosen case and variant", async () => {
    const { page } = await visit("?ops=Relu");
    const code = () => page.locator("#shader code").first().textContent();
    const changed = async (menu, option) => {
      const before = await code();
      await page.selectOption(menu, option);
      await expect.poll(code, { timeout: 30_000 }).not.toBe(before);
      expect(await code()).toContain("@compute");
    };
    await changed("#shader-operator", { label: "Gemm" });
    await changed("#shader-case", { label: "128x768x768 transB (float32)" });
    await changed(
      "#shader-variant",
      await page.locator("#shader-variant option:not(:checked)").last().getAttribute("value"),
    );
  });

  test("keeps the choices in its address, and stops when asked", async () => {
    const { page } = await visit("");
    await expectStatus(page, /^Ready/);
    expect(await page.textContent("#operator-count")).toMatch(/^(\d+) of \1$/);
    await page.selectOption("#device", "cpu");
    await press(page, "Run tests");
    await page.waitForSelector("#test-rows tr");
    await press(page, "Stop");
    await expectStatus(page, /^Stopped/);
    expect(await page.locator("#test-rows tr").count()).toBeLessThan(await page.locator("#operators input").count());

    await press(page, "None");
    for (const name of ["Relu", "com.microsoft.Gelu"]) await page.getByRole("checkbox", { name, exact: true }).check();
    await page.getByLabel("Benchmark cases").fill("128x float32");
    await page.getByLabel("Time every eligible variant").check();
    await page.goto(page.url());
    await run(page, "Run benchmarks");
    expect(new URL(page.url()).search).toBe("?device=cpu&ops=Relu,com.microsoft.Gelu&cases=128x+float32&variants=all");
    const { device, benchmarks } = await reportOf(page);
    expect(device.kind).toBe("cpu");
    expect(new Set(benchmarks.map(({ operator }) => operator))).toEqual(
      new Set(["ai.onnx.Relu", "com.microsoft.Gelu"]),
    );
  });

  test("says so when there is no WebGPU, and works on the CPU", async () => {
    const { page, dispatches } = await visit("?ops=Relu", { webgpu: false });
    await run(page, "Run tests");
    expect(await page.innerText("#notice")).toMatch(/WebGPU is not available.*runs on the CPU/);
    expect(await page.textContent("#device-title")).toMatch(/^CPU/);
    expect(await page.textContent("#test-summary")).toMatch(/^[1-9]\d* passed, 0 failed$/);
    expect(await dispatches()).toBe(0);
  });
});

const SIMILARITY = `
import sys, numpy, onnxruntime, tokenizers
session, tokenizer = onnxruntime.InferenceSession(sys.argv[1]), tokenizers.Tokenizer.from_file(sys.argv[2])
tokenizer.no_padding()
def embed(text):
    ids = numpy.array([tokenizer.encode(text).ids])
    mean = session.run(None, {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0})[0][0].mean(0)
    return mean / numpy.linalg.norm(mean)
print(embed(sys.argv[3]) @ embed(sys.argv[4]))
`;

describe("the search demo", { timeout: TIMEOUT }, () => {
  const files = new Map();
  const requests = [];
  const hub = createServer(({ url }, response) => {
    requests.push(url);
    const file = files.get(url);
    response.setHeader("access-control-allow-origin", "*").setHeader("cache-control", "no-store");
    if (!file) return response.writeHead(404).end();
    createReadStream(file).pipe(response.writeHead(200, { "content-length": statSync(file).size }));
  });
  const demo = (folder) => `search.html?model=http://127.0.0.1:${hub.address().port}/${folder}`;

  beforeAll(async () => {
    for (const name of ["onnx/model.onnx", "tokenizer.json"]) files.set(`/minilm/${name}`, await miniLmFile(name));
    await once(hub.listen(0, "127.0.0.1"), "listening");
  }, 600_000);

  afterAll(() => void hub.close());

  async function best(page) {
    await page.waitForSelector("#results[aria-busy=false]", { state: "attached" });
    await expectStatus(page, /ready/);
    return (await texts(page, "#results .sentence"))[0];
  }

  test("ranks on WebGPU as one types, with ONNX Runtime's scores", async () => {
    const { page, dispatches } = await visit(`${demo("minilm")}&device=webgpu`);
    const [query, sentence] = ["my bike is broken", "The bicycle has a flat tyre."];
    // Few sentences, as the adapter may be software.
    await page.fill("#corpus", ["Interest rates rose.", "Knead the dough and let it rise.", sentence].join("\n"));
    expect(await best(page)).toMatch(/^Knead the dough/);
    await page.getByLabel("What are you looking for?").clear();
    await page.keyboard.type(query);
    expect(await best(page)).toBe(sentence);
    const expected = Number(await python(SIMILARITY, ...files.values(), query, sentence));
    const share = await page
      .locator("#results .bar")
      .first()
      .evaluate((bar) => bar.style.getPropertyValue("--share"));
    expect(Number(share)).toBeCloseTo(expected, 3);
    expect((await texts(page, "#results .score"))[0]).toBe(Number(share).toFixed(2));
    expect(await page.textContent("#timing")).toMatch(/6 tokens in [\d.]+ m?s on WebGPU/);
    expect(await dispatches()).toBeGreaterThan(100);
  });

  test("works on the CPU without WebGPU, and downloads the model only once", async () => {
    requests.length = 0;
    const { page } = await visit(demo("minilm/"), { webgpu: false });
    expect(await best(page)).toMatch(/^Knead the dough/);
    expect(await page.innerText("#notice")).toMatch(/runs on the CPU/);
    expect(await page.textContent("#timing")).toMatch(/on CPU/);
    await page.fill("#query", "Will it rain today?");
    await page.reload();
    expect(await best(page)).toMatch(/^Take an umbrella/);
    expect(requests).toEqual(["/minilm/tokenizer.json", "/minilm/onnx/model.onnx"]);
  });

  test("says which file it cannot fetch, and tries again on request", async () => {
    const { page } = await visit(demo("nowhere"));
    await expectStatus(page, /^Failed/);
    expect(await page.innerText("#error")).toMatch(
      /cannot fetch \S+\/nowhere\/tokenizer\.json \(the server answers 404\)/,
    );
    const [again] = await Promise.all([page.waitForResponse(/nowhere\/tokenizer/), press(page, "Try again")]);
    expect(again.status()).toBe(404);
  });
});

test("the chat demo streams an answer on WebGPU until it is stopped", { timeout: TIMEOUT }, async () => {
  const llama = await tinyLlama([0]);
  const { page, dispatches } = await visit("chat.html?model=./llama&device=webgpu");
  // Each letter of the question is then the token for what is unknown.
  const json = JSON.parse(await readFile(llama.tokenizer, "utf8"));
  json.model = { ...json.model, type: "BPE", merges: [] };
  await page.route("**/llama/tokenizer.json", (route) => route.fulfill({ json }));
  await page.route("**/llama/onnx/model_q4.onnx", (route) => route.fulfill({ path: llama.model }));
  await press(page, "Ask");
  await page.locator("#answer, #error", { hasText: /(\S+ ){3}/ }).waitFor();
  await page.evaluate(() => globalThis.document.getElementById("stop").click());
  await expectStatus(page, /^Done: \d+ tokens a second on WebGPU/);
  expect(await page.textContent("#answer")).toMatch(/^( w\d+){3,}$/);
  expect(await dispatches()).toBeGreaterThan(30);
});
