"""Casts and quantization with the types of 8 bits and fewer, and codes that are packed, on each instruction set."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

import kernelry
from graphs import Graph
from support import BFLOAT16

FLOATS = [
    getattr(ml_dtypes, f"float{name}")
    for name in ("8_e4m3fn", "8_e4m3fnuz", "8_e5m2", "8_e5m2fnuz", "6_e2m3fn", "6_e3m2fn", "4_e2m1fn")
]
INTEGERS = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]
POWERS = ml_dtypes.float8_e8m0fnu
# The elements and the bytes of a block.
GGUF = {
    **{"q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22), "q5_1": (32, 24), "q8_0": (32, 34), "q8_1": (32, 36)},
    **{"q2_k": (256, 84), "q3_k": (256, 110), "q4_k": (256, 144), "q5_k": (256, 176), "q6_k": (256, 210)},
    **{"q8_k": (256, 292), "iq4_nl": (32, 18), "iq4_xs": (256, 136), "tq1_0": (256, 54), "tq2_0": (256, 66)},
    **{"mxfp4": (32, 17), "nvfp4": (64, 36), "q1_0": (128, 18), "q2_0": (64, 18)},
}


@pytest.fixture(scope="module", params=kernelry.instruction_sets())
def cpu(request):
    return kernelry.Device("cpu", isa=request.param)


def code_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def cast(device, x, dtype, **attrs):
    y = kernelry.get_kernel("ai.onnx.Cast", device=device)(x=x, attrs={"to": code_of(dtype), **attrs})["y"]
    assert y.dtype == dtype
    return y


def every(dtype):
    bits = (ml_dtypes.iinfo if dtype in INTEGERS else ml_dtypes.finfo)(dtype).bits
    return np.arange(2**bits).astype(np.uint8).view(dtype)


def assert_same(got, expected):
    """Also in the signs of zeros."""
    with np.errstate(all="ignore"):
        got, expected = got.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(got, expected, strict=True)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(expected[got == 0]))


def nearest(x, dtype):
    """Of the type's finite numbers, found by their distances. Ties go to the even code."""
    codes = every(dtype)
    sizes = codes[: len(codes) // 2].astype(np.float64)
    sizes = sizes[np.isfinite(sizes)]
    distances = np.abs(np.minimum(np.abs(x.astype(np.float64)), sizes[-1])[..., None] - sizes)
    code = distances.argmin(-1)
    code += ((distances == distances.min(-1, keepdims=True)).sum(-1) == 2) & (code % 2 == 1)
    return np.copysign(sizes[code], x.astype(np.float64)).astype(dtype)


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, POWERS])
def test_every_code_widens(cpu, dtype):
    x = np.tile(every(dtype), 5)[1:]
    for wide in (np.float32, np.float64, BFLOAT16):
        assert_same(cast(cpu, x, wide), x)


@pytest.mark.parametrize("dtype", FLOATS)
def test_reals_round_once_to_even_and_saturate(cpu, dtype):
    numbers = np.unique(every(dtype).astype(np.float64))
    numbers = numbers[np.isfinite(numbers)]
    ties = np.concatenate([(numbers[1:] + numbers[:-1]) / 2, numbers, [1e9, -1e9, np.inf, -np.inf, -0.0, -1e-30]])
    for wide in (np.float32, np.float64):
        x = np.stack([np.nextafter(ties.astype(wide), wide(way)) for way in (-np.inf, np.inf)] + [ties.astype(wide)])
        assert_same(cast(cpu, x.T, dtype), nearest(x.T, dtype))
    whole = np.append(np.arange(-500, 500), [2**62, -(2**63)])
    assert_same(cast(cpu, whole, dtype), nearest(whole, dtype))


@pytest.mark.parametrize("dtype", FLOATS[:4])
def test_without_saturation(cpu, dtype):
    x = np.arange(2**16).astype(np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        assert_same(cast(cpu, x, dtype, saturate=0), x.astype(np.float32).astype(dtype))


def test_powers_of_two(cpu):
    x = np.append(np.exp2(np.random.default_rng(0).uniform(-126, 127, 999)), [1, 1.5, 3]).astype(np.float32)
    exponents = np.log2(x.astype(np.float64))
    middle = np.floor(np.log2(x.astype(np.float64) * 4 / 3))
    for mode, expected in {"up": np.ceil(exponents), "down": np.floor(exponents), "nearest": middle}.items():
        assert_same(cast(cpu, x, POWERS, round_mode=mode), np.exp2(expected))
    ends = np.float32([0, 1e-42, 3e38, np.inf, np.nan])
    assert_same(cast(cpu, ends, POWERS), np.exp2([-127, -127, 127, 127, np.nan]))
    assert_same(cast(cpu, ends, POWERS, saturate=0, round_mode="nearest"), np.full(5, np.nan))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_keep_their_low_bits(cpu, dtype):
    limits, x = ml_dtypes.iinfo(dtype), np.arange(-100, 100)
    wrapped = (x - limits.min) % 2**limits.bits + limits.min
    assert_same(cast(cpu, x, dtype), wrapped)
    assert_same(cast(cpu, wrapped + np.sign(wrapped) * 0.9, dtype), wrapped)
    assert_same(cast(cpu, wrapped.astype(dtype), np.int64), wrapped)


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS])
def test_quantization_there_and_back(cpu, dtype):
    rng = np.random.default_rng(0)
    x = 3 * rng.standard_normal((3, 37, 21), np.float32)
    for attrs, shape, spread in [
        ({}, (), lambda s: s),
        ({"axis": 1}, (37,), lambda s: s[:, None]),
        ({"axis": -1, "block_size": 8}, (3, 37, 3), lambda s: s.repeat(8, 2)[..., :21]),
    ]:
        scale, zero = rng.uniform(0.1, 1, shape).astype(np.float32), rng.integers(0, 2, shape).astype(np.float32)
        y = kernelry.get_kernel("ai.onnx.QuantizeLinear", device=cpu)(
            x=x, y_scale=scale, y_zero_point=zero.astype(dtype), attrs=attrs
        )["y"]
        if dtype in FLOATS:
            assert_same(y, nearest(x / spread(scale) + spread(zero), dtype))
        else:
            limits = ml_dtypes.iinfo(dtype)
            assert_same(y, np.clip(np.rint(x / spread(scale)) + spread(zero), limits.min, limits.max).astype(int))
        back = kernelry.get_kernel("ai.onnx.DequantizeLinear", device=cpu)(
            x=y, x_scale=scale, x_zero_point=zero.astype(dtype), attrs=attrs
        )["y"]
        assert_same(back, (y.astype(np.float32) - spread(zero)) * spread(scale))


def test_a_model_on_webgpu_leaves_them_to_the_cpu():
    g = Graph(opset=21)
    y = g.Relu(g.Cast(g.Cast(g.Relu(g.input(300)), to=code_of(FLOATS[0])), to=code_of(np.float32)))
    with pytest.raises(kernelry.Error, match="WebGPU has no float8e4m3fn"):
        g.session(y, device="webgpu", fallback=False)
    with pytest.warns(Warning, match="fall back"):
        session = g.session(y, device="webgpu")
    np.testing.assert_array_equal(session.run(None, g.feeds)[0], nearest(np.maximum(g.feeds["x0"], 0), FLOATS[0]))


def packed(row, radix, size, word):
    """In Python's own integers."""
    width = (radix**size - 1).bit_length()
    groups = [sum(int(x) * radix**j for j, x in enumerate(row[i : i + size])) for i in range(0, len(row), size)]
    words = -(-len(groups) * width // (8 * word.itemsize))
    stream = sum(group << (i * width) for i, group in enumerate(groups))
    return np.frombuffer(stream.to_bytes(words * word.itemsize, "little"), word)


def test_codes_are_packed_and_unpacked():
    rng = np.random.default_rng(0)
    pack, unpack = (kernelry.get_kernel(f"ai.onnx.{name}", device="cpu") for name in ("Pack", "Unpack"))
    groupings = [(2**bits, 1) for bits in range(1, 9)] + [(3, 5), (3, 39), (5, 3), (255, 7), (2, 62), (8, 3), (7, 1)]
    for radix, size in groupings:
        for shape, axis in [((3, 1), -1), ((2, 67), 1), ((9001,), 0), ((2, 600, 3), -2)]:
            word = np.dtype(rng.choice(["uint8", "uint32"]))
            attrs = {"axis": axis, "radix": radix, "group_size": size}
            x = rng.integers(0, radix, shape).astype(np.uint8)
            y = pack(x=x, attrs={**attrs, "output_type": code_of(word)})["y"]
            np.testing.assert_array_equal(y, np.apply_along_axis(packed, axis, x, radix, size, word), strict=True)
            np.testing.assert_array_equal(unpack(x=y, count=np.int64(shape[axis]), attrs=attrs)["y"], x)


@pytest.mark.parametrize("name", GGUF)
def test_gguf_blocks_of_any_bytes(name):
    levels, size = GGUF[name]
    g = Graph(opset=29)
    x = g.input(value=g.random.integers(0, 256, 90 * size, np.uint8))
    types = (np.float32, np.float16, np.float64)
    ys = [g.DequantizePacked(x, format=f"gguf:{name}", shape=[30, 3 * levels], output_dtype=code_of(t)) for t in types]
    for got, expected in zip(g.session(*ys).run(None, g.feeds), g.expected(*ys), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)
