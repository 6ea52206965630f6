// Tensors on the host, and the typed arrays that hold their elements.
import { KernelryError, kindOf } from "./error.js";

/** Float16Array where TypeScript's library knows it. */
type HalfArray = typeof globalThis extends { Float16Array: { prototype: infer T } } ? T : never;

export type TypedArray =
  | HalfArray
  | Float32Array
  | Float64Array
  | Int8Array
  | Int16Array
  | Int32Array
  | BigInt64Array
  | Uint8Array
  | Uint8ClampedArray
  | Uint16Array
  | Uint32Array
  | BigUint64Array;

// For the CPU only. An element takes a byte, and its code lies in the low bits.
const TINY = {
  float8e4m3fn: Uint8Array,
  float8e4m3fnuz: Uint8Array,
  float8e5m2: Uint8Array,
  float8e5m2fnuz: Uint8Array,
  uint4: Uint8Array,
  int4: Uint8Array,
  float4e2m1: Uint8Array,
  float8e8m0: Uint8Array,
  uint2: Uint8Array,
  int2: Uint8Array,
  float6e2m3: Uint8Array,
  float6e3m2: Uint8Array,
};

// The first type of an array is the one that it means by itself.
const ARRAYS = {
  float32: Float32Array,
  float64: Float64Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  bool: Uint8Array,
  ...TINY,
};

export type DType = keyof typeof ARRAYS;

export interface HostTensor {
  data: TypedArray;
  shape: number[];
  dtype: DType;
}

/** A Uint16Array holds the bits of float16 unless `dtype` says otherwise. A plain array is float32 likewise. */
export interface HostInput {
  data: TypedArray | readonly (number | bigint | boolean)[];
  shape: readonly number[];
  dtype?: DType;
}

const DTYPES = Object.keys(ARRAYS) as DType[];
const Half = (globalThis as Partial<typeof globalThis>).Float16Array;

/** @internal */
export function sizeOf(dtype: DType): number {
  return ARRAYS[dtype].BYTES_PER_ELEMENT;
}

/** @internal */
export function isForCpuOnly(dtype: DType): boolean {
  return dtype === "float64" || dtype in TINY;
}

/** @internal */
export function countOf(shape: readonly number[]): number {
  return shape.reduce((count, size) => count * size, 1);
}

/** @internal */
export function shown(shape: readonly unknown[]): string {
  return `[${shape.join(", ")}]`;
}

/** @internal */
export function bytesOf(data: TypedArray): Uint8Array<ArrayBuffer> {
  return new Uint8Array(data.buffer as ArrayBuffer, data.byteOffset, data.byteLength);
}

/** @internal With `bits`, float16 is a Uint16Array even where there is a Float16Array. */
export function arrayOver(buffer: ArrayBuffer, dtype: DType, bits: boolean): TypedArray {
  return dtype === "float16" && Half && !bits ? new Half(buffer) : new ARRAYS[dtype](buffer);
}

/** @internal Whether it is float16 given as bits. */
export function isBits({ data, dtype }: HostTensor): boolean {
  return dtype === "float16" && data[Symbol.toStringTag] === "Uint16Array";
}

/** @internal */
export function checkedShape(name: string, shape: unknown): number[] {
  const sizes = Array.isArray(shape) || ArrayBuffer.isView(shape) ? Array.from(shape as ArrayLike<unknown>) : undefined;
  if (sizes?.every((size) => Number.isSafeInteger(size) && (size as number) >= 0)) return sizes as number[];
  throw new KernelryError(
    `the shape of ${name} is ${sizes ? shown(sizes) : kindOf(shape)}, but must be a list of sizes`,
  );
}

/** @internal */
export function checkedType(name: string, dtype: unknown): DType {
  if (DTYPES.includes(dtype as DType)) return dtype as DType;
  throw new KernelryError(`the dtype of ${name} is ${kindOf(dtype)}, but must be one of ${DTYPES.join(", ")}`);
}

/** @internal The types that a typed array can hold, its own first. By its tag, since it may be of another realm. */
export function typesHeldBy(data: unknown): DType[] {
  const tag = ArrayBuffer.isView(data) ? (data as TypedArray)[Symbol.toStringTag] : undefined;
  if (tag === "Float16Array") return ["float16"];
  return DTYPES.filter((dtype) => ARRAYS[dtype].name === (tag === "Uint8ClampedArray" ? "Uint8Array" : tag));
}

function fromList(name: string, list: unknown[], dtype: DType): TypedArray {
  if (dtype === "bfloat16" || dtype in TINY || (dtype === "float16" && !Half)) {
    throw new KernelryError(`${name} is ${dtype}, so its data must be a ${ARRAYS[dtype].name} of bits`);
  }
  const data = arrayOver(new ArrayBuffer(list.length * sizeOf(dtype)), dtype, false);
  const whole = !dtype.includes("float");
  for (const [i, item] of list.entries()) {
    const usable =
      typeof item === "number" ? !whole || Number.isInteger(item) : ["bigint", "boolean"].includes(typeof item);
    if (usable) data[i] = whole && sizeOf(dtype) === 8 ? BigInt(item as number) : Number(item);
    if (!usable || (whole && data[i] != item))
      throw new KernelryError(`${name} holds ${kindOf(item)}, which is no ${dtype}`);
  }
  return data;
}

/** @internal */
export function checkedHostTensor(name: string, input: HostInput): HostTensor {
  const shape = checkedShape(name, input.shape);
  const asked = input.dtype === undefined ? undefined : checkedType(name, input.dtype);
  const listed = Array.isArray(input.data);
  const held = listed ? [asked ?? "float32"] : typesHeldBy(input.data);
  const dtype = asked ?? held[0];
  if (dtype === undefined || !held.includes(dtype)) {
    const wanted = dtype === undefined ? "a typed array" : `a ${ARRAYS[dtype].name} for ${dtype}`;
    throw new KernelryError(`the data of ${name} is ${kindOf(input.data)}, but must be ${wanted}`);
  }
  const data = listed ? fromList(name, input.data as unknown[], dtype) : (input.data as TypedArray);
  if (data.length !== countOf(shape)) {
    throw new KernelryError(
      `${name} is ${shown(shape)}, which is ${countOf(shape)} elements, but its data has ${data.length}`,
    );
  }
  return { data, shape, dtype };
}
