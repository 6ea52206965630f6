// The search demo's tokenizer, against Hugging Face's.
import { readFile } from "node:fs/promises";
import { beforeAll, expect, test } from "vitest";

import { Tokenizer } from "../page/search/tokenizer.ts";
import { miniLmFile, python } from "./programs.js";

const span = (first, last) => Array.from({ length: last - first + 1 }, (_, i) => String.fromCodePoint(first + i));

const TEXTS = {
  "plain words": "How do I bake bread?",
  nothing: "",
  "only spaces": " \t\r\n ",
  "word pieces": "Unaffable tokenizers hyperventilate",
  accents: "Crème brûlée, naïve Ångström, Việt Nam, e\u0301 and a lone \u0301",
  "awkward cases": "İSTANBUL ıI Straße ẞ ΟΔΥΣΣΕΥΣ ὁδός ǅ",
  "ASCII's symbols": "don't a+b=c^2 $5.00 <x|y> `z` ~_~ a@b.c #1 50% \\ ##ing",
  "other punctuation": "«quoted» “so”—then… ¿qué? 1‰ a·b 、。",
  "symbols that are no punctuation": "5€ a×b 20°C ©me x±y",
  "Chinese and Japanese": "我爱北京abc天安門 ひらがな ガギグ \uf900 a\u{20000}b",
  Korean: "안녕하세요 세계",
  "other scripts": "Привет, ёж! مَرْحَبًا שָׁלוֹם नमस्ते สวัสดี",
  emoji: "good 👍 good👍 👩‍👩‍👧 ❤️",
  "control characters": "a\0b c\x07d e\u200bf g\u00adh i\ufffdj \ufeffk l\ue000m n\x0bo p\x85q",
  "unusual spaces": "a\u00a0b\u2003c\u3000d\u2028e\tf\ng",
  "compatibility forms": "ﬁne ＡＢＣ x² ½ ™",
  "special tokens": "a[SEP]b [MASK] [mask] [ CLS ] [PAD][UNK]",
  "members of every object": "constructor __proto__ toString valueOf",
  "the longest word": `${"a".repeat(100)} ${"a".repeat(101)}`,
  "truncation within a word": "a " + "unaffable ".repeat(100),
};
// Each in a word, so that it shows whether the character is kept, dropped or split off.
const CHARACTERS = [...span(0, 0x52f), ...span(0x1e00, 0x206f), ...span(0x3000, 0x30ff)].map((one) => `a${one}b`);

const REFERENCE = `
import json, sys, tokenizers
tokenizer = tokenizers.Tokenizer.from_file(sys.argv[1])
tokenizer.no_padding()
print(json.dumps([tokenizer.encode(text).ids for text in json.loads(sys.argv[2])]))
`;

let tokenizer;
let expected;

beforeAll(async () => {
  const file = await miniLmFile("tokenizer.json");
  tokenizer = new Tokenizer(JSON.parse(await readFile(file, "utf8")));
  const texts = [...Object.values(TEXTS), ...CHARACTERS];
  const ids = JSON.parse(await python(REFERENCE, file, JSON.stringify(texts)));
  expected = new Map(texts.map((text, i) => [text, ids[i]]));
}, 120_000);

test.each(Object.entries(TEXTS))("%s", (_, text) => {
  expect(tokenizer.encode(text)).toEqual(expected.get(text));
});

test("every Latin, Greek, Cyrillic, punctuation and kana character", () => {
  const wrong = CHARACTERS.filter((text) => String(tokenizer.encode(text)) !== String(expected.get(text)));
  expect(wrong).toEqual([]);
});

test("another kind of tokenizer is refused", () => {
  expect(() => new Tokenizer({ model: { type: "BPE" } })).toThrow("not that of a WordPiece model");
});
