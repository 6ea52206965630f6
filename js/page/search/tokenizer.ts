// The WordPiece tokenizer of uncased BERT models.

/** The parts of tokenizer.json that are used. */
export interface TokenizerFile {
  added_tokens: { id: number; content: string }[];
  truncation: { max_length: number } | null;
  model: {
    type: string;
    vocab: Record<string, number>;
    unk_token: string;
    continuing_subword_prefix: string;
    max_input_chars_per_word: number;
  };
}

const BERT_POSITIONS = 512;
const INVISIBLE = /(?![\t\n\r])[\p{Cc}\p{Cf}\p{Co}\ufffd]/gu;
// Not kana or hangul, which are spelled like any other word.
const IDEOGRAPH =
  /[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\u{20000}-\u{2a6df}\u{2a700}-\u{2b81f}\u{2b920}-\u{2ceaf}\u{2f800}-\u{2fa1f}]/gu;
// BERT counts all of ASCII's symbols, such as $ and ^, as punctuation.
const PUNCTUATION = /[\p{P}$+<=>^`|~]/gu;

function wordsOf(text: string): string[] {
  const plain = text
    .replace(INVISIBLE, "")
    .replace(IDEOGRAPH, " $& ")
    .normalize("NFD")
    .replace(/\p{Mn}/gu, "");
  // Letter by letter, or a Σ that ends a word would become ς.
  const lower = Array.from(plain, (letter) => letter.toLowerCase()).join("");
  return lower.replace(PUNCTUATION, " $& ").match(/\P{White_Space}+/gu) ?? [];
}

export class Tokenizer {
  readonly #model: TokenizerFile["model"];
  // A Map, since "constructor" is a word.
  readonly #vocabulary: Map<string, number>;
  readonly #special: Map<string, number>;
  readonly #aroundSpecial: RegExp;
  readonly #longest: number;

  constructor(file: TokenizerFile) {
    if (file.model?.type !== "WordPiece") throw new Error("tokenizer.json is not that of a WordPiece model");
    this.#model = file.model;
    this.#vocabulary = new Map(Object.entries(file.model.vocab));
    this.#special = new Map(file.added_tokens.map(({ content, id }) => [content, id]));
    const escaped = [...this.#special.keys()].map((token) => token.replace(/\W/g, "\\$&"));
    this.#aroundSpecial = new RegExp(`(${escaped.join("|")})`);
    this.#longest = file.truncation?.max_length ?? BERT_POSITIONS;
  }

  /** The ids from [CLS] to [SEP], cut to the file's greatest length, and not padded. */
  encode(text: string): number[] {
    const ids = text
      .split(this.#aroundSpecial)
      .flatMap((part) => this.#special.get(part) ?? wordsOf(part).flatMap((word) => this.#pieces(word)));
    return [this.#idOf("[CLS]"), ...ids.slice(0, this.#longest - 2), this.#idOf("[SEP]")];
  }

  /** Takes the longest known piece again and again. If that gets stuck, the whole word is unknown. */
  #pieces(word: string): number[] {
    const letters = [...word];
    const unknown = [this.#idOf(this.#model.unk_token)];
    if (letters.length > this.#model.max_input_chars_per_word) return unknown;
    const ids: number[] = [];
    for (let start = 0, end = letters.length; start < letters.length;) {
      if (end === start) return unknown;
      const prefix = start > 0 ? this.#model.continuing_subword_prefix : "";
      const id = this.#vocabulary.get(prefix + letters.slice(start, end).join(""));
      if (id === undefined) {
        end--;
      } else {
        ids.push(id);
        [start, end] = [end, letters.length];
      }
    }
    return ids;
  }

  #idOf(token: string): number {
    const id = this.#vocabulary.get(token);
    if (id === undefined) throw new Error(`the vocabulary has no ${token}`);
    return id;
  }
}
