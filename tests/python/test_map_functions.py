"""The elementary functions, powers, remainders, bit casts and variadic operators, against NumPy in float64."""

import functools

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import kernelry
from support import BFLOAT16, LAYOUTS, assert_close, random_array

FUNCTIONS = {
    **{op: getattr(np, op.lower()) for op in ["Exp", "Expm1", "Log", "Log1p", "Floor", "Ceil", "Round"]},
    **{op: getattr(np, op.lower()) for op in ["Sin", "Cos", "Tan", "Sinh", "Cosh"]},
    **{op: getattr(np, "arc" + op[1:]) for op in ["Asin", "Acos", "Atan", "Asinh", "Acosh", "Atanh"]},
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
}
SPECIAL = [0, 1, 2, 3, 0.5, 41, np.inf, np.nan]


def run(op, device, **arguments):
    (result,) = kernelry.get_kernel(f"ai.onnx.{op}", device=device)(**arguments).values()
    return result


def both_signs(*parts):
    sizes = np.concatenate(parts).astype(np.float32)
    return np.concatenate([sizes, -sizes])


@pytest.fixture(scope="module", params=[*kernelry.instruction_sets(), "webgpu"])
def each_device(request):
    return kernelry.Device.shared("webgpu") if request.param == "webgpu" else kernelry.Device("cpu", isa=request.param)


@pytest.mark.parametrize("op", FUNCTIONS)
@np.errstate(all="ignore")
def test_relative_error_over_all_of_float32(each_device, op, request):
    count = 2_000_000 if request.config.getoption("--full") else 10_000
    near_one = 1 + np.arange(-99, 99) * 2.0**-23
    x = both_signs(np.geomspace(1e-36, 3e38, count), np.linspace(0, 100, count), near_one, np.arange(999) * np.pi / 2)
    expected = FUNCTIONS[op](x.astype(np.float64))
    # GPUs may flush subnormal numbers, and Mish multiplies one by x.
    assert_close(run(op, each_device, x=x), expected, 1e-6 * np.abs(expected) + 2e-36)


@np.errstate(all="ignore")
def test_powers(each_device):
    x = both_signs(SPECIAL, np.geomspace(1e-30, 1e30, 60), np.linspace(0.5, 2, 77))[:, None]
    y = both_signs(SPECIAL, np.linspace(0, 3, 50), np.geomspace(1e-3, 1e3, 50), np.arange(40))
    expected = x.astype(np.float64) ** y
    assert_close(run("Pow", each_device, x=x, y=y), expected, 1e-5 * np.abs(expected) + 2e-38)


@pytest.mark.parametrize(("fmod", "remainder"), [(0, np.mod), (1, np.fmod)])
@np.errstate(all="ignore")
def test_remainders_of_reals_are_exact(each_device, fmod, remainder):
    x = both_signs(SPECIAL, np.geomspace(1e-20, 3e38, 99), np.linspace(0.1, 50, 99))
    actual = run("Mod", each_device, a=x[:, None], b=x, attrs={"fmod": fmod})
    np.testing.assert_array_equal(actual, remainder(x[:, None], x))


@pytest.mark.parametrize(
    ("op", "count", "expected"),
    [("Sum", 20, np.sum), ("Mean", 9, np.mean), ("Max", 8, np.max), ("Min", 3, np.min)],
)
@settings(max_examples=4)
@given(data=st.data())
def test_any_number_of_inputs(browser, op, count, expected, data):
    shapes = data.draw(mutually_broadcastable_shapes(num_shapes=count, max_dims=2, max_side=9)).input_shapes
    inputs = [
        random_array(seed, shape, layout=data.draw(st.sampled_from(LAYOUTS))) for seed, shape in enumerate(shapes)
    ]
    keys = [*"abcde", *(f"data_0{i}" for i in range(5, count))]
    wanted = np.asarray(expected(np.float64(np.broadcast_arrays(*inputs)), axis=0))
    for device in ("cpu", browser):
        assert_close(np.asarray(run(op, device, **dict(zip(keys, inputs, strict=False)))), wanted, 1e-5)


@pytest.mark.parametrize(("real", "code"), [(np.float16, 10), (BFLOAT16, 16)])
@np.errstate(all="ignore")
def test_bit_cast_of_every_16_bit_number(any_device, real, code):
    bits = np.arange(1 << 16, dtype=np.uint16)
    if any_device.kind != "cpu":
        bits = bits[~np.isnan(bits.view(real))][1:]
    cast = functools.partial(run, "BitCast", any_device)
    assert cast(x=bits, attrs={"to": code}).tobytes() == bits.tobytes()
    assert cast(x=bits.view(real), attrs={"to": 5}).tolist() == bits.view(np.int16).tolist()


def test_bit_cast_keeps_nans_and_splits_its_bindings(device):
    bits = np.random.default_rng(0).integers(0, 2**32, (3, 1001), np.uint32).T
    reals = run("BitCast", device, x=bits, attrs={"to": 1}, tunables={"maxBindingBytes": 2048})
    assert reals.dtype == np.float32
    assert reals.tobytes() == bits.tobytes()


def test_bit_cast_counts_the_bits_of_tiny_types():
    x = np.array([-8, -1, 7], ml_dtypes.int4)
    assert run("BitCast", "cpu", x=x, attrs={"to": 21}).astype(int).tolist() == [8, 15, 7]
    with pytest.raises(kernelry.Error, match="same number of bits"):
        run("BitCast", "cpu", x=x, attrs={"to": 3})


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_is_nan_of_every_16_bit_real(device, dtype):
    x = np.arange(1 << 16, dtype=np.uint16).view(dtype).reshape(256, 256).T
    y = kernelry.get_kernel("ai.onnx.IsNaN", device=device)(x=x)["y"]
    np.testing.assert_array_equal(y, np.isnan(x.astype(np.float32)))


@pytest.mark.parametrize("isa", kernelry.instruction_sets())
def test_tanh_on_the_cpu_is_within_its_stated_error_and_reaches_one(isa):
    x = np.float32([*np.geomspace(1e-38, 1, 10_000), *np.linspace(-12, 12, 200_000), np.inf, -3e38])
    y = kernelry.get_kernel("ai.onnx.Tanh", device=kernelry.Device("cpu", isa=isa))(x=x)["y"]
    np.testing.assert_allclose(y, np.tanh(np.float64(x)), rtol=5e-7, atol=0)
    assert np.abs(y).max() == 1
    assert (np.abs(y[np.abs(x) >= 10]) == 1).all()


@pytest.mark.parametrize("isa", kernelry.instruction_sets())
def test_exp_on_the_cpu_has_the_same_bits_beside_an_extreme(isa):
    exp = kernelry.get_kernel("ai.onnx.Exp", device=kernelry.Device("cpu", isa=isa))
    x = np.linspace(-70, 70, 300_001, dtype=np.float32)
    mixed = np.stack([x, np.full_like(x, -np.inf)], -1)
    np.testing.assert_array_equal(exp(x=mixed)["y"][:, 0], exp(x=x)["y"])


@pytest.mark.parametrize(
    ("dtype", "start", "limit", "delta"),
    [(np.int64, 2**40, 2**40 - 210_011, -3), (np.int32, -7, 2**31 - 1, 2**27), (np.int16, -32_000, 700, 1)],
)
def test_a_range_of_integers(device, dtype, start, limit, delta):
    kernel = kernelry.get_kernel("ai.onnx.Range", device=device)
    y = kernel(start=np.array(start, dtype), limit=np.array(limit, dtype), delta=np.array(delta, dtype))["y"]
    np.testing.assert_array_equal(y, np.array(range(start, limit, delta), dtype), strict=True)
