// MiniLM: from a text to a vector of length 1.
import { InferenceSession, type Device, type HostTensor } from "kernelry";

import { using, type OnProgress } from "../download.js";
import { Tokenizer, type TokenizerFile } from "./tokenizer.js";

export interface Embedding {
  vector: Float32Array;
  tokens: number;
  seconds: number;
}

export function dot(a: Float32Array, b: Float32Array): number {
  return a.reduce((sum, value, i) => sum + value * (b[i] ?? 0), 0);
}

/** The mean of the tokens' vectors has the direction of their sum. */
function pooled({ data, shape }: HostTensor): Float32Array {
  const sum = new Float32Array(shape.at(-1) ?? 0);
  (data as Float32Array).forEach((value, i) => (sum[i % sum.length]! += value));
  const length = Math.sqrt(dot(sum, sum));
  return sum.map((value) => value / length);
}

export class Embedder {
  private constructor(
    readonly tokenizer: Tokenizer,
    readonly session: InferenceSession,
  ) {}

  /** `base` is the address of a folder with tokenizer.json and onnx/model.onnx. */
  static async load(base: string, device: Device, onProgress: OnProgress): Promise<Embedder> {
    const folder = base.replace(/\/*$/, "/");
    const tokenizer = await using(
      `${folder}tokenizer.json`,
      () => {},
      async (file) => new Tokenizer(JSON.parse(await file.text()) as TokenizerFile),
    );
    const session = await using(`${folder}onnx/model.onnx`, onProgress, (file) =>
      InferenceSession.create(file, { device }),
    );
    return new Embedder(tokenizer, session);
  }

  async embed(text: string): Promise<Embedding> {
    const began = performance.now();
    const ids = BigInt64Array.from(this.tokenizer.encode(text), BigInt);
    const shape = [1, ids.length];
    const { last_hidden_state: states } = await this.session.run({
      input_ids: { data: ids, shape },
      attention_mask: { data: ids.map(() => 1n), shape },
      token_type_ids: { data: ids.map(() => 0n), shape },
    });
    if (!states) throw new Error("the model has no output 'last_hidden_state'");
    return { vector: pooled(states), tokens: ids.length, seconds: (performance.now() - began) / 1000 };
  }
}
