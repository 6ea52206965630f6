// Text generation with language models. The core keeps the cache and picks the tokens.
import { checkOptions, KernelryError, kindOf } from "./error.js";
import { InferenceSession } from "./session.js";

/** As those of @huggingface/tokenizers and Transformers.js are. */
export interface Tokenizer {
  encode(text: string): readonly number[] | { ids: readonly number[] };
  decode(tokens: number[], options: { clean_up_tokenization_spaces: boolean }): string;
}

export interface GenerateOptions {
  /** 256 by default. */
  maxNewTokens?: number;
  /** 0, the default, takes the likeliest token. */
  temperature?: number;
  /** Draws from that many of the likeliest; 0 takes all. */
  topK?: number;
  /** And among those from the fewest that weigh this much. */
  topP?: number;
  seed?: number;
  /** They end the text, and are not part of it. */
  stopTokens?: Iterable<number>;
}

const OPTIONS = ["tokenizer", "maxNewTokens", "temperature", "topK", "topP", "seed", "stopTokens"];

function checkedTokens(name: string, given: unknown): number[] {
  const listed = typeof given === "object" && given !== null && Symbol.iterator in given;
  const tokens = listed
    ? Array.from(given as Iterable<unknown>, (one) => (typeof one === "bigint" ? Number(one) : one))
    : [];
  if (listed && tokens.every((token) => typeof token === "number" && token === (token | 0) && token >= 0))
    return tokens as number[];
  throw new KernelryError(`${name} must be a list of tokens' numbers; a text needs a tokenizer`);
}

async function* sampled(session: InferenceSession, prompt: number[], options: GenerateOptions): AsyncGenerator<number> {
  const {
    maxNewTokens = 256,
    temperature = 0,
    topK = 0,
    topP = 1,
    seed = Math.floor(Math.random() * 2 ** 53),
  } = options;
  if (!(Number.isInteger(maxNewTokens) && maxNewTokens > 0))
    throw new KernelryError(`maxNewTokens is ${kindOf(maxNewTokens)}, but must be a whole number from 1`);
  const stop = new Set(checkedTokens("stopTokens", options.stopTokens ?? []));
  const { line } = session.device;
  const [first, generation] = await line.run((opening) => {
    const settings = [prompt.length + maxNewTokens - 1, temperature, topK, topP, seed];
    return [opening, opening.runtime.ask<number>("generation", session.numberIn(opening), ...settings)] as const;
  });
  const { runtime } = first;
  const next = async (tokens: number[]): Promise<number> => {
    if (runtime.driver?.taping) throw new KernelryError("a session's run cannot be recorded");
    runtime.ask("pushTokens", generation, tokens);
    for (;;) {
      const token = await runtime.askPatiently<number | undefined>("nextToken", generation);
      if (token !== undefined) return token;
      await runtime.downloads();
    }
  };
  try {
    for (let count = 0, fed = prompt; count < maxNewTokens; count++) {
      const token = await line.run(() => next(fed));
      if (stop.has(token)) return;
      yield token;
      fed = [token];
    }
  } finally {
    line.tidy(first, () => runtime.dropLater(generation));
  }
}

/** A token's text depends on the one before it, and a letter may take several tokens. */
async function* pieces(tokenizer: Tokenizer, before: number[], tokens: AsyncGenerator<number>): AsyncGenerator<string> {
  // Cleaning up would change text that has been shown already.
  const textOf = (some: number[]): string => tokenizer.decode(some, { clean_up_tokenization_spaces: false });
  let [shown, waiting, piece] = [before, [] as number[], ""];
  for await (const token of tokens) {
    waiting.push(token);
    piece = textOf([...shown, ...waiting]).slice(textOf(shown).length);
    if (piece === "" || piece.endsWith("\ufffd")) continue;
    yield piece;
    [shown, waiting, piece] = [waiting, [], ""];
  }
  if (piece) yield piece;
}

/** Continues a prompt, and yields each new token as it comes; with a `tokenizer`, pieces of text. */
export function generate(
  session: InferenceSession,
  prompt: string | Iterable<number>,
  options: GenerateOptions & { tokenizer: Tokenizer },
): AsyncGenerator<string>;
export function generate(
  session: InferenceSession,
  prompt: Iterable<number>,
  options?: GenerateOptions,
): AsyncGenerator<number>;
export async function* generate(
  session: InferenceSession,
  prompt: string | Iterable<number>,
  options: GenerateOptions & { tokenizer?: Tokenizer } = {},
): AsyncGenerator<string | number> {
  checkOptions("generate", options, OPTIONS);
  if (!(session instanceof InferenceSession))
    throw new KernelryError(`the model is ${kindOf(session)}, but must be a session`);
  const { tokenizer } = options;
  const encoded: unknown = typeof prompt === "string" && tokenizer ? tokenizer.encode(prompt) : prompt;
  const tokens = checkedTokens("the prompt", (encoded as { ids?: unknown } | undefined)?.ids ?? encoded);
  if (tokens.length === 0) throw new KernelryError("the prompt has no tokens");
  const all = sampled(session, tokens, options);
  yield* tokenizer ? pieces(tokenizer, tokens.slice(-1), all) : all;
}
