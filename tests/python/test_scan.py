"""Running sums, products and log-sum-exps of drawn shapes, strides and types against NumPy."""

import numpy as np
import pytest

import kernelry
from support import LAYOUTS, assert_close, float_types, random_array

# Shapes and axes that take several tiles, strips or parts.
LARGE = [((40004,), 0), ((2, 9001), 1), ((3, 2100, 5), 1), ((9, 4300), 0), ((600, 132), 1), ((700, 40), 0)]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def draws(request, device, name):
    """A generator, a shape, an axis and attributes. There are fewer on WebGPU, where most compile a shader."""
    for draw in range((60 if device.kind == "cpu" else 3) * (10 if request.config.getoption("--full") else 1)):
        rng = np.random.default_rng([draw, *request.node.name.encode()])
        shape = tuple(pick(rng, [1, 2, 3, 8, 19]) for _ in range(rng.integers(1, 5)))
        shape, axis = pick(rng, LARGE) if draw % 3 == 1 else (shape, int(rng.integers(-len(shape), len(shape))))
        flags = [] if name == "LogCumSumExp" else ["reverse", "exclusive"]
        yield rng, shape, axis, {flag: pick(rng, [0, 1]) for flag in flags}


def scanned(device, name, x, axis, attrs):
    return kernelry.get_kernel(f"ai.onnx.{name}", device=device)(x=x, attrs={"axis": axis, **attrs})["y"]


def accumulated(function, x, axis, attrs):
    direction = slice(None, None, -1 if attrs.get("reverse") else 1)
    y = function.accumulate(x.swapaxes(0, axis)[direction], dtype=x.dtype)
    if attrs.get("exclusive"):
        y = np.concatenate([np.full_like(y[:1], function.identity), y[:-1]])
    return y[direction].swapaxes(0, axis)


@pytest.mark.parametrize(
    ("name", "function"), [("CumSum", np.add), ("CumProd", np.multiply), ("LogCumSumExp", np.logaddexp)]
)
def test_floats(request, device, name, function):
    for rng, shape, axis, attrs in draws(request, device, name):
        dtype = pick(rng, float_types(device))
        x = random_array(rng.integers(99), shape, dtype, pick(rng, LAYOUTS))
        if name == "CumProd":
            x = np.exp(random_array(0, shape) / 200).astype(dtype)
        wide = x.astype(np.float64)
        expected = accumulated(function, wide, axis, attrs)
        size = np.abs(expected) + (name == "LogCumSumExp")
        if name == "CumSum":
            size = accumulated(np.add, np.abs(wide), axis, attrs)
        terms = accumulated(np.add, np.ones(shape), axis, attrs)
        unit = (np.sqrt(terms) + 4) * (2.0**-52 if dtype == np.float64 else 2.0**-23)
        assert_close(scanned(device, name, x, axis, attrs), expected, size * unit)


@pytest.mark.parametrize(("name", "function"), [("CumSum", np.add), ("CumProd", np.multiply)])
def test_integers_wrap_around(request, device, name, function):
    for rng, shape, axis, attrs in draws(request, device, name):
        x = (rng.integers(-(2**63), 2**63, shape) | 1).astype(pick(rng, ["int32", "int64", "uint32", "uint64"]))
        np.testing.assert_array_equal(scanned(device, name, x, axis, attrs), accumulated(function, x, axis, attrs))


@pytest.mark.parametrize("reverse", [0, 1])
def test_long_sums_in_parts(any_device, reverse):
    x = np.random.default_rng(0).integers(-9, 10, 270001).astype(np.float32)
    attrs = {"reverse": reverse, "exclusive": reverse}
    np.testing.assert_array_equal(scanned(any_device, "CumSum", x, 0, attrs), accumulated(np.add, x, 0, attrs))


@pytest.mark.parametrize("reverse", [0, 1])
def test_float16_in_vectors_of_eight(device, reverse):
    x = np.random.default_rng(0).integers(-3, 4, (3, 12008)).astype(np.float16)
    x[1, 6001:6003], x[2, 6004] = 60000, np.nan
    attrs = {"reverse": reverse, "exclusive": 1 - reverse}
    with np.errstate(over="ignore"):
        expected = accumulated(np.add, x.astype(np.float64), 1, attrs).astype(np.float16)
    np.testing.assert_array_equal(scanned(device, "CumSum", x, 1, attrs), expected)


def test_a_long_ramp_does_not_drift(device):
    x = np.linspace(-30, 30, 100000, dtype=np.float32)
    y = scanned(device, "LogCumSumExp", x, 0, {})
    np.testing.assert_allclose(y, np.logaddexp.accumulate(x.astype(np.float64)), 1e-5, 1e-5)


@pytest.mark.parametrize("shape", [(600001,), (300, 1001)])
def test_the_bits_do_not_depend_on_the_threads(shape):
    x = random_array(0, shape, np.float64)
    one, three = (scanned(kernelry.Device("cpu", threads=n), "CumSum", x, 0, {}) for n in (1, 3))
    np.testing.assert_array_equal(one, three)
