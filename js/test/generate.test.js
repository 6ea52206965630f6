// Text generation and bound outputs. Python's tests cover the logits and the sampling, which are the core's.
import { readFile } from "node:fs/promises";
import { Tokenizer } from "@huggingface/tokenizers";
import { generate, InferenceSession } from "kernelry";
import { beforeAll, describe, expect, test, vi } from "vitest";

import { spelledDecoder, tinyLlama } from "./programs.js";
import { DEVICES, expectError, f32, i64, range, valuesOf } from "./support.js";

const PROMPT = [5, 200, 17];

let llama;

beforeAll(async () => (llama = await tinyLlama(PROMPT)));

async function all(generator) {
  const items = [];
  for await (const item of generator) items.push(item);
  return items;
}

describe.each(DEVICES)("on %s", (device) => {
  const open = () => InferenceSession.create(llama.model, { device, fallback: false });

  test("the tokens are Python's, also for two texts at once", async () => {
    const session = await open();
    const drawn = { maxNewTokens: 8, temperature: 0.8, topK: 50, topP: 0.9, seed: 7 };
    const texts = [generate(session, PROMPT, { maxNewTokens: 8 }), generate(session, PROMPT, drawn)];
    expect(await Promise.all(texts.map(all))).toEqual([llama.greedy, llama.drawn]);

    const tokenizer = new Tokenizer(JSON.parse(await readFile(llama.tokenizer, "utf8")), {});
    const last = llama.greedy.at(-1);
    const pieces = await all(generate(session, tokenizer.decode(PROMPT), { tokenizer, stopTokens: [last] }));
    expect(pieces).toEqual(llama.greedy.slice(0, llama.greedy.indexOf(last)).map((token) => ` w${token}`));
    await expectError(all(generate(session, "text")), /needs a tokenizer/);
    await expectError(all(generate(session, [256])), /256/);
    await expectError(all(generate(session, PROMPT, { topP: 2 })), /top-p is 2/);
  });

  test("a cache that is bound to its own feed grows in place", async () => {
    const session = await open();
    const [feeds, bind] = [{}, {}];
    for (const { name } of session.inputs.filter(({ name }) => name.startsWith("past"))) {
      const zeros = await session.device.tensor(f32(2 * 4 * 16, [1, 2, 4, 16]));
      feeds[name] = bind[name.replace("past_key_values", "present")] = zeros;
    }
    let results;
    for (const [i, token] of PROMPT.entries()) {
      const attention_mask = i64(
        range(4).map((place) => Number(place <= i)),
        [1, 4],
      );
      results = await session.run({ ...feeds, input_ids: i64([token], [1, 1]), attention_mask }, { bind });
    }
    const logits = await valuesOf(results.logits);
    expect(logits.indexOf(Math.max(...logits))).toBe(llama.greedy[0]);
    expect(results["present.0.key"]).toBe(bind["present.0.key"]);
    await expectError(session.run(feeds, { bind: { logits: f32([0]) } }), /needs a tensor on the device/);
  });
});

const APPENDERS = ["GroupQueryAttention", ...(process.env.KERNELRY_FULL ? ["Concat"] : [])];

test.each(APPENDERS)("with %s a step makes no buffer, bind group or shader", async (op) => {
  const model = op === "Concat" ? await spelledDecoder() : llama.model;
  const session = await InferenceSession.create(model, { device: "webgpu", fallback: false });
  const prototype = Object.getPrototypeOf(session.device.gpuDevice);
  const makers = ["createBuffer", "createBindGroup", "createShaderModule"].map((name) => vi.spyOn(prototype, name));
  const made = [];
  const tokens = generate(session, PROMPT, { maxNewTokens: 70 });
  while (!(await tokens.next()).done) made.push(makers.map(({ mock }) => mock.calls.length));
  expect(made).toHaveLength(70);
  expect(made[0][1]).toBeGreaterThan(0);
  expect(made.at(-1)).toEqual(made[2]);
});
