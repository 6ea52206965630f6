"""Reductions of drawn shapes, strides, types and axes against NumPy."""

import math

import numpy as np
import pytest

import kernelry
from support import LAYOUTS, assert_close, float_types, random_array

# Each gives the result and its error, in units of that of a sum of magnitude 1.
REALS = {
    "ReduceSum": lambda x, k: (x.sum(**k), np.abs(x).sum(**k)),
    "ReduceMean": lambda x, k: (x.mean(**k), np.abs(x).mean(**k)),
    "ReduceL1": lambda x, k: (np.abs(x).sum(**k),) * 2,
    "ReduceL2": lambda x, k: (np.sqrt((x * x).sum(**k)),) * 2,
    "ReduceSumSquare": lambda x, k: ((x * x).sum(**k),) * 2,
    "ReduceProd": lambda x, k: (x.prod(**k), np.abs(x).prod(**k)),
    "ReduceLogSum": lambda x, k: (np.log(x.sum(**k)), 1 + np.abs(np.log(x.sum(**k)))),
    "ReduceLogSumExp": lambda x, k: REALS["ReduceLogSum"](np.exp(x), k),
    "ReduceMax": lambda x, k: (x.max(**k), 0),
    "ReduceMin": lambda x, k: (x.min(**k), 0),
}
# In Python's own integers.
INTEGERS = {
    "ReduceSum": sum,
    "ReduceMean": lambda row: abs(sum(row)) // len(row) * (1 if sum(row) > 0 else -1),
    "ReduceL1": lambda row: sum(map(abs, row)),
    "ReduceL2": lambda row: math.isqrt(sum(x * x for x in row)),
    "ReduceSumSquare": lambda row: sum(x * x for x in row),
    "ReduceProd": lambda row: math.prod(row),
    "ReduceMax": max,
    "ReduceMin": min,
}
# Shapes and axes that are cut into parts, or whose terms lie in short runs.
LARGE = [((2, 40001), (1,)), ((4300, 36), (0,)), ((2, 70, 8, 5), (1, 3)), ((9000, 3), (0,)), ((3, 30, 1028), (0, 2))]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


@pytest.fixture
def draws(request, device):
    """Fewer on WebGPU, where each compiles a shader."""
    return (60 if device.kind == "cpu" else 2) * (10 if request.config.getoption("--full") else 1)


def drawn(rng, large):
    """A shape, the axes that are reduced, and attributes that say so."""
    shape = tuple(pick(rng, [1, 2, 3, 4, 7, 16, 20, 33]) for _ in range(rng.integers(5)))
    axes = tuple(int(axis) for axis in rng.permutation(len(shape))[: rng.integers(len(shape) + 1)])
    if large or math.prod(shape) > 30000:
        shape, axes = pick(rng, LARGE)
    attrs = {"keepdims": pick(rng, [0, 1]), "noop_with_empty_axes": pick(rng, [0, 1])}
    attrs["axes"] = [axis - pick(rng, [0, len(shape)]) for axis in axes]
    return shape, axes or (() if attrs["noop_with_empty_axes"] else tuple(range(len(shape)))), attrs


def in_any_order(rng, x):
    order = rng.permutation(x.ndim)
    return np.array(x.transpose(order), order="C").transpose(np.argsort(order))


@pytest.mark.parametrize("name", REALS)
def test_floats(device, draws, name):
    rng = np.random.default_rng(list(name.encode()))
    kernel = kernelry.get_kernel(f"ai.onnx.{name}", device=device)
    for draw in range(draws):
        shape, axes, attrs = drawn(rng, draw % 4 == 1)
        dtype = pick(rng, float_types(device))
        x = random_array(draw, shape, dtype, pick(rng, LAYOUTS))
        if name in ("ReduceProd", "ReduceLogSum"):
            x = np.asarray(np.exp(random_array(draw, shape) / 50)).astype(dtype)
        x = in_any_order(rng, x) if draw % 3 == 2 else x
        y = kernel(x=x, attrs=attrs)["y"]
        # NumPy adds along an outer axis one by one, which in float64 would be further off than the kernel.
        exact = x.astype(np.longdouble if dtype == np.float64 else np.float64)
        expected, size = REALS[name](exact, {"axis": axes, "keepdims": bool(attrs["keepdims"])})
        unit = (np.sqrt(x.size / y.size) + 4) * (2.0**-52 if dtype == np.float64 else 2.0**-23)
        assert_close(y, np.asarray(expected), size * unit)


@pytest.mark.parametrize("name", INTEGERS)
def test_integers_are_exact(device, draws, name):
    rng = np.random.default_rng(list(name.encode()))
    kernel = kernelry.get_kernel(f"ai.onnx.{name}", device=device)
    types = ["int32", "int64", "uint32", "uint64"] + ["int8", "uint8", "bool"] * (name in ("ReduceMax", "ReduceMin"))
    for draw in range(draws):
        shape, axes, attrs = drawn(rng, draw % 20 == 1 and name != "ReduceProd")
        dtype = np.dtype(pick(rng, types))
        bits = {"ReduceMean": 40, "ReduceL2": 22}.get(name, 64)  # their totals must fit 64 bits
        x = rng.integers(0 if dtype.kind == "u" and bits < 64 else -(2 ** (bits - 1)), 2 ** (bits - 1), shape) | 1
        x = in_any_order(rng, np.asarray(x % 64 == 1 if dtype.kind == "b" else x).astype(dtype))
        y = kernel(x=x, attrs=attrs)["y"]
        rows = np.moveaxis(x, axes, range(-len(axes), 0)).reshape(y.size, -1).tolist()
        expected = np.array([INTEGERS[name](row) % 2**64 for row in rows], np.uint64).astype(dtype)
        np.testing.assert_array_equal(y.ravel(), expected)


def test_places_of_extremes(device, draws):
    rng = np.random.default_rng(0)
    for draw in range(2 * draws):
        shape = pick(rng, [(5, 12, 8), (3, 7, 20), (2, 1, 9000), (4400, 2, 4)])
        x = in_any_order(rng, rng.integers(-50, 50, shape).astype(pick(rng, [np.float32, np.float16, np.int32])))
        name, search = pick(rng, [("ArgMax", np.argmax), ("ArgMin", np.argmin)])
        y = kernelry.get_kernel(f"ai.onnx.{name}", device=device)(x=x, attrs={"axis": draw % 3, "keepdims": 0})["y"]
        np.testing.assert_array_equal(y, search(x, draw % 3))


@pytest.mark.parametrize("last", [0, 1])
@pytest.mark.parametrize(("axis", "dtype"), [(0, np.float32), (1, np.float32), (1, np.float16)])
@pytest.mark.parametrize(("name", "search"), [("ArgMax", np.argmax), ("ArgMin", np.argmin)])
def test_places_among_ties_zeros_and_nan(device, name, search, axis, dtype, last):
    rng = np.random.default_rng(0)
    tiny = np.finfo(dtype).smallest_subnormal * np.array([0, 7, 14, -7])
    pools = [[0.0, -0.0], tiny, [1, 2, 3, 3, np.nan], [np.inf, -np.inf, 1], range(-40, 40)]
    x = np.array([rng.choice(pool, 600) for pool in pools for _ in range(8)], dtype)
    expected = 599 - search(x[:, ::-1], 1) if last else search(x, 1)
    attrs = {"axis": axis, "keepdims": 0, "select_last_index": last}
    y = kernelry.get_kernel(f"ai.onnx.{name}", device=device)(x=x if axis else x.T.copy(), attrs=attrs)["y"]
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize("axis", [0, 1])
def test_parts_keep_nan_and_pass_over_masked_terms(any_device, axis):
    x = np.full((4, 40000), -np.inf, np.float32)
    x[0, 39000], x[1, 20000], x[2, 17] = 3, np.nan, np.inf
    x = x if axis == 1 else np.ascontiguousarray(np.tile(x.T, 5))
    for name in ("ReduceMax", "ReduceLogSumExp"):
        y = kernelry.get_kernel(f"ai.onnx.{name}", device=any_device)(x=x, attrs={"axes": [axis]})["y"]
        np.testing.assert_allclose(y.ravel()[:4], [3, np.nan, np.inf, -np.inf], 1e-6)


def test_the_bits_do_not_depend_on_the_threads():
    x = random_array(0, (300, 1001))
    for axes in ([0], [1], [0, 1]):
        kernels = [kernelry.get_kernel("ai.onnx.ReduceSum", device=kernelry.Device("cpu", threads=n)) for n in (1, 3)]
        np.testing.assert_array_equal(*(kernel(x=x, attrs={"axes": axes})["y"] for kernel in kernels))
