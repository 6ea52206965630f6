import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from scipy import special

import kernelry
from support import BFLOAT16, BINARY, LAYOUTS, UNARY, assert_close, float_types, random_array


def apply(op, device, **inputs):
    return kernelry.get_kernel(op, device=device)(**inputs)["y"]


def float32s(low, high, step):
    """Every `step`th float32 between two positive ones, in chunks."""
    first, last = np.float32([low, high]).view(np.int32)
    for start in range(first, last, step << 23):
        yield np.arange(start, min(start + (step << 23), int(last)), step, dtype=np.int32).view(np.float32)


def tolerance_of(op, device, x, y):
    slack = 2 if device.kind == "webgpu" else 1
    if op == "ai.onnx.Erf":
        return slack * 5e-7 * np.abs(y)
    if op == "ai.onnx.Gelu" and device.kind == "cpu":
        return np.where(np.abs(x) <= 3, 1e-6, 1.5e-6 * np.maximum(1, np.abs(y)))
    if op in ("ai.onnx.Gelu", "com.microsoft.QuickGelu"):
        return slack * 1.5e-6 * np.maximum(1, np.abs(y))
    return 1e-5 * np.abs(y) + 1e-6


@pytest.mark.parametrize("op", UNARY)
def test_float32_accuracy(op, any_device, request):
    exhaustive = request.config.getoption("--full") and op in ("ai.onnx.Erf", "ai.onnx.Gelu", "com.microsoft.QuickGelu")
    for positive in [*float32s(1e-37, 3e38, 9973), *float32s(2**-4, 8, 1 if exhaustive else 211)]:
        for x in (positive, -positive):
            expected = UNARY[op](x.astype(np.float64))
            assert_close(apply(op, any_device, x=x), expected, tolerance_of(op, any_device, x, expected))


def test_erf_is_exactly_one_far_out_and_never_beyond(any_device):
    x = np.concatenate([*float32s(3, 3e38, 1009)])
    y = apply("ai.onnx.Erf", any_device, x=x)
    assert (y[x > 4.5] == 1).all()
    assert y.max() == 1


@pytest.mark.parametrize("op", UNARY)
def test_every_float16(op, device):
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        expected = UNARY[op](x.astype(np.float64))
        assert_close(apply(op, device, x=x), expected, tolerance_of(op, device, x, expected))


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16])
def test_16_bit_results_round_once_to_nearest_even(dtype, any_device):
    a = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    with np.errstate(all="ignore"):
        if dtype == BFLOAT16:  # GPUs may flush float32's subnormal numbers
            a = a[~(np.abs(a.astype(np.float32)) < 1e-36)]
        for factor in (1.5, 0.3):
            b = np.array(factor, dtype)
            expected = (a.astype(np.float32) * np.float32(b)).astype(dtype).astype(np.float32)
            product = apply("ai.onnx.Mul", any_device, a=any_device.tensor(a), b=b)
            np.testing.assert_array_equal(product.numpy().astype(np.float32), expected)
            # A widened result must be rounded on the device already, or the next operator would see more digits.
            rest = apply("ai.onnx.Sub", any_device, a=product, b=expected.astype(dtype)).numpy().astype(np.float32)
            assert (rest[np.isfinite(expected)] == 0).all()


@pytest.mark.parametrize("isa", kernelry.instruction_sets())
def test_gelu_has_the_bits_of_its_spelled_out_form(isa):
    cpu = kernelry.Device("cpu", isa=isa)
    x = np.concatenate([*float32s(1e-37, 1e38, 4099)])
    x = np.concatenate([x, -x])
    erf = apply("ai.onnx.Erf", cpu, x=x * np.float32(0.5**0.5))
    np.testing.assert_array_equal(apply("com.microsoft.Gelu", cpu, x=x), x * (erf + 1) * np.float32(0.5))


def test_whole_quotients_are_exact(device):
    quotient, divisor = np.mgrid[1:400, 1:400].astype(np.float32)
    np.testing.assert_array_equal(apply("ai.onnx.Div", device, a=quotient * divisor, b=divisor), quotient)


@settings(max_examples=120)
@given(st.data())
def test_any_broadcast_and_strides(device, data):
    shapes = data.draw(mutually_broadcastable_shapes(num_shapes=2, max_dims=4, min_side=0, max_side=9)).input_shapes
    dtype, op = data.draw(st.sampled_from(float_types(device))), data.draw(st.sampled_from(list(BINARY)))
    a, b = (random_array(seed, shape, dtype, data.draw(st.sampled_from(LAYOUTS))) for seed, shape in enumerate(shapes))
    expected = np.asarray(BINARY[op](a.astype(np.float64), b.astype(np.float64)))
    y = np.asarray(apply(op, device, a=device.tensor(a) if data.draw(st.booleans()) else a, b=b))
    assert y.dtype == dtype
    assert_close(y, expected, 1e-5 * np.abs(expected) + 1e-6)


@pytest.mark.parametrize("length", [4_194_241, 16_776_961, 33_554_433])
def test_more_workgroups_than_one_axis_takes(browser, length):
    x = np.arange(length, dtype=np.float32)
    np.testing.assert_array_equal(apply("ai.onnx.Sub", browser, a=np.float32(0), b=x, tunables={"threads": 64}), -x)


def test_past_the_default_binding(browser):
    y = apply("ai.onnx.Add", browser, a=np.ones((132, 4000, 1), np.float32), b=np.ones(64, np.float32))
    assert y.shape == (132, 4000, 64)
    assert (y == 2).all()


@pytest.mark.parametrize("length", range(1, 6))
def test_unaligned_read_back(device, length):
    x = np.float16([9, 1, 2, 3, 4, 5])[1 : 1 + length]
    assert apply("ai.onnx.Identity", device, x=x).tolist() == x.tolist()


def test_gelu_keeps_the_digits_of_negative_numbers_on_a_gpu():
    x = np.linspace(-7, 0, 2000, dtype=np.float32)
    expected = x * special.ndtr(x.astype(float))
    np.testing.assert_allclose(apply("ai.onnx.Gelu", kernelry.Device.shared("webgpu"), x=x), expected, rtol=2e-4)
