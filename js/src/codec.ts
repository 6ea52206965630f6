// Values as bytes, the way that they cross between here and core/codec.cpp.
import { KernelryError, kindOf } from "./error.js";

enum Tag {
  Undefined,
  Null,
  No,
  Yes,
  Whole,
  Real,
  String,
  List,
  Dict,
  Big,
}

const MAX_NESTING = 64;
// Up to this length a loop is faster than the platform's coders.
const SHORT_TEXT = 32;

export class Encoder {
  #bytes = new Uint8Array(1024);
  #view = new DataView(this.#bytes.buffer);
  #length = 0;

  /** The bytes last until the next call. */
  encode(value: unknown): Uint8Array {
    this.#length = 0;
    this.#add(value, 0);
    return this.#bytes.subarray(0, this.#length);
  }

  // Gives the place of the `count` bytes that follow the tag.
  #begin(tag: Tag, count: number): number {
    const at = this.#length + 1;
    this.#length = at + count;
    if (this.#length > this.#bytes.length) {
      const larger = new Uint8Array(2 * this.#length);
      larger.set(this.#bytes);
      this.#bytes = larger;
      this.#view = new DataView(larger.buffer);
    }
    this.#bytes[at - 1] = tag;
    return at;
  }

  #beginCounted(tag: Tag, count: number, bytes = 0): number {
    const at = this.#begin(tag, 4 + bytes);
    this.#view.setUint32(at, count, true);
    return at + 4;
  }

  #addText(text: string): void {
    const start = this.#length;
    const at = this.#beginCounted(Tag.String, text.length, text.length);
    let seen = 0;
    for (let i = 0; i < text.length; ++i) seen |= this.#bytes[at + i] = text.charCodeAt(i);
    if (seen < 0x80) return;
    this.#length = start;
    const bytes = new TextEncoder().encode(text);
    const place = this.#beginCounted(Tag.String, bytes.length, bytes.length);
    this.#bytes.set(bytes, place);
  }

  #add(value: unknown, depth: number): void {
    if (depth > MAX_NESTING) throw new KernelryError(`a value nests more than ${MAX_NESTING} deep`);
    if (typeof value === "number") {
      const at = this.#begin(Number.isSafeInteger(value) && !Object.is(value, -0) ? Tag.Whole : Tag.Real, 8);
      this.#view.setFloat64(at, value, true);
    } else if (typeof value === "string") {
      this.#addText(value);
    } else if (value === undefined || value === null) {
      this.#begin(value === null ? Tag.Null : Tag.Undefined, 0);
    } else if (typeof value === "boolean") {
      this.#begin(value ? Tag.Yes : Tag.No, 0);
    } else if (typeof value === "bigint") {
      if (BigInt.asIntN(64, value) !== value) throw new KernelryError(`${value} does not fit int64`);
      const at = this.#begin(Tag.Big, 8);
      this.#view.setBigInt64(at, value, true);
    } else if (Array.isArray(value) || (ArrayBuffer.isView(value) && "length" in value)) {
      const items = value as ArrayLike<unknown>;
      this.#beginCounted(Tag.List, items.length);
      for (let i = 0; i < items.length; ++i) this.#add(items[i], depth + 1);
    } else if (Object.prototype.toString.call(value) === "[object Object]") {
      const members = Object.entries(value).filter(([, member]) => member !== undefined);
      this.#beginCounted(Tag.Dict, members.length);
      for (const [key, member] of members) {
        this.#addText(key);
        this.#add(member, depth + 1);
      }
    } else {
      throw new KernelryError(`${kindOf(value)} is no number, string, array or plain object`);
    }
  }
}

export class Decoder {
  readonly #view: DataView;
  #at: number;

  constructor(view: DataView, at: number) {
    this.#view = view;
    this.#at = at;
  }

  decode(): unknown {
    const tag: Tag = this.#view.getUint8(this.#skip(1));
    switch (tag) {
      case Tag.Null:
        return null;
      case Tag.No:
      case Tag.Yes:
        return tag === Tag.Yes;
      case Tag.Whole:
      case Tag.Real:
        return this.#view.getFloat64(this.#skip(8), true);
      case Tag.Big:
        return this.#view.getBigInt64(this.#skip(8), true);
      case Tag.String:
        return this.#text();
      case Tag.List:
        return this.#several(() => this.decode());
      case Tag.Dict:
        return Object.fromEntries(this.#several(() => [this.decode() as string, this.decode()] as const));
      default:
        return undefined;
    }
  }

  #skip(count: number): number {
    this.#at += count;
    return this.#at - count;
  }

  #several<T>(one: () => T): T[] {
    const items: T[] = [];
    for (let left = this.#view.getUint32(this.#skip(4), true); left > 0; --left) items.push(one());
    return items;
  }

  #text(): string {
    const length = this.#view.getUint32(this.#skip(4), true);
    const at = this.#skip(length);
    let text = "";
    for (let i = 0; i < length; ++i) {
      const byte = this.#view.getUint8(at + i);
      if (byte >= 0x80 || length > SHORT_TEXT)
        return new TextDecoder().decode(new Uint8Array(this.#view.buffer, at, length));
      text += String.fromCharCode(byte);
    }
    return text;
  }
}
