"""ONNX Runtime's fused products, and products of integers, against NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from graphs import Graph
from one_node import assert_like_onnxruntime, pick, results, seeds
from support import LAYOUTS, UNARY, assert_close, float_types, random_array

# Each has its parameters, and is no steeper than 1.5.
ACTIVATIONS = {
    "Relu": ([], lambda x: np.maximum(x, 0)),
    "Sigmoid": ([], special.expit),
    "Tanh": ([], np.tanh),
    "LeakyRelu": ([0.25], lambda x: np.where(x < 0, x / 4, x)),
    "HardSigmoid": ([0.25, 0.375], lambda x: np.clip(x / 4 + 0.375, 0, 1)),
    "Clip": ([-1.0, 2.0], lambda x: np.clip(x, -1, 2)),
    "HardSwish": ([], lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    "Elu": ([0.5], lambda x: np.where(x < 0, np.expm1(np.minimum(x, 0)) / 2, x)),
    "Selu": ([0.5, 1.25], lambda x: 1.25 * ACTIVATIONS["Elu"][1](x)),
    "Softplus": ([], lambda x: np.logaddexp(x, 0)),
    "Softsign": ([], lambda x: x / (1 + np.abs(x))),
    "ScaledTanh": ([2.0, 0.5], lambda x: 2 * np.tanh(x / 2)),
    "ParametricSoftplus": ([2.0, 0.5], lambda x: 2 * np.logaddexp(x / 2, 0)),
}
SIZES = (1, 3, 8, 20, 37, 68)


def drawn(rng, dtype, *shape):
    return random_array(rng.integers(2**32), shape, dtype, pick(rng, "dense", *LAYOUTS))


def check(y, a, b, alpha=1.0, addend=0.0, activation=None):
    a, b = a.astype(np.float64), b.astype(np.float64)
    unit = (np.sqrt(a.shape[-1]) + 4) * (2.0**-52 if y.dtype == np.float64 else 2.0**-23)
    exact, error = alpha * (a @ b) + addend, unit * (abs(alpha) * (np.abs(a) @ np.abs(b)) + np.abs(addend))
    if activation:
        exact = activation(exact)
        error = 1.5 * error + (1e-13 if y.dtype == np.float64 else 3e-6) * np.maximum(np.abs(exact), 1)
    assert_close(y, np.asarray(exact), error)


def gemm_attrs(name):
    keys = ["activation_alpha", "activation_gamma" if name == "Selu" else "activation_beta"]
    return {"activation": name, **dict(zip(keys, ACTIVATIONS[name][0], strict=False))}


def conv_attrs(name):
    return {"activation": name} | ({"activation_params": ACTIVATIONS[name][0]} if ACTIVATIONS[name][0] else {})


def test_fused_gemm(request, device):
    for rng in seeds(request, device, 80, 2):
        dtype, name = pick(rng, *float_types(device)), pick(rng, *ACTIVATIONS)
        m, n, k = (pick(rng, *SIZES) for _ in range(3))
        a, b, c = drawn(rng, dtype, m, k), drawn(rng, dtype, k, n), drawn(rng, dtype, *pick(rng, (n,), (m, 1), (m, n)))
        attrs = gemm_attrs(name) | {"alpha": 0.5, "beta": 2.0, "transA": pick(rng, 0, 1), "transB": pick(rng, 0, 1)}
        inputs = {"A": a.T if attrs["transA"] else a, "B": b.T if attrs["transB"] else b, "C": c}
        for y in results(rng, device, "com.microsoft.FusedGemm", inputs, attrs):
            check(y, a, b, 0.5, 2 * c.astype(np.float64), ACTIVATIONS[name][1])


def stored(x, transposed, batch_inside):
    x = np.swapaxes(x, -1, -2) if transposed else x
    return np.ascontiguousarray(np.moveaxis(x, -2, 0) if batch_inside else x)


def fused_matmul_call(rng, dtype):
    m, n, k = (pick(rng, *SIZES) for _ in range(3))
    batches = pick(rng, [(2,), (2,)], [(2, 3), (2, 3)], [(3, 1), (1, 2)])
    a, b = drawn(rng, dtype, *batches[0], m, k), drawn(rng, dtype, *batches[1], k, n)
    attrs = {key: pick(rng, 0, 1) for key in ("transA", "transB", "transBatchA", "transBatchB")} | {"alpha": -0.25}
    return (
        a,
        b,
        {key: stored(x, attrs[f"trans{key}"], attrs[f"transBatch{key}"]) for key, x in [("A", a), ("B", b)]},
        attrs,
    )


def test_fused_matmul(request, device):
    for rng in seeds(request, device, 60, 2):
        a, b, inputs, attrs = fused_matmul_call(rng, pick(rng, *float_types(device)))
        for y in results(rng, device, "com.microsoft.FusedMatMul", inputs, attrs):
            check(y, a, b, -0.25)


def test_gemm_fast_gelu(request, device):
    for rng in seeds(request, device, 30, 1):
        dtype, n, k = pick(rng, *float_types(device)), pick(rng, *SIZES), pick(rng, *SIZES)
        x, w = drawn(rng, dtype, *pick(rng, (), (5,), (3, 7)), k), drawn(rng, dtype, k, n)
        bias = pick(rng, None, drawn(rng, dtype, n))
        for y in results(rng, device, "com.microsoft.GemmFastGelu", {"X": x, "W": w, "bias": bias}, {}):
            check(y, x, w, 1, 0 if bias is None else bias.astype(np.float64), UNARY["com.microsoft.FastGelu"])


def test_fused_conv(request, device):
    for rng in seeds(request, device, 40, 1):
        dtype, name, taps = pick(rng, *float_types(device)), pick(rng, *ACTIVATIONS), pick(rng, 1, 3)
        channels, m = pick(rng, 1, 3, 8), pick(rng, *SIZES)
        x, w = drawn(rng, dtype, 2, channels, 6, 7), drawn(rng, dtype, m, channels, taps, taps)
        bias, z = drawn(rng, dtype, m), drawn(rng, dtype, 2, m, 7 - taps, 8 - taps)
        patches = np.moveaxis(sliding_window_view(x, (taps, taps), (2, 3)), 1, 3).reshape(2, 7 - taps, 8 - taps, -1)
        addend = np.moveaxis(z, 1, 3).astype(np.float64) + bias.astype(np.float64)
        for y in results(rng, device, "com.microsoft.FusedConv", {"X": x, "W": w, "B": bias, "Z": z}, conv_attrs(name)):
            check(np.moveaxis(y, 1, 3), patches, w.reshape(m, -1).T, 1, addend, ACTIVATIONS[name][1])


@pytest.mark.parametrize("name", sorted({*ACTIVATIONS} - {"Clip", "HardSwish"}))
def test_onnxruntime_agrees_on_fused_gemm(name):
    inputs = {"A": random_array(1, (5, 7)), "B": random_array(2, (7, 9)), "C": random_array(3, (9,))}
    assert_like_onnxruntime("com.microsoft.FusedGemm", inputs, gemm_attrs(name))


@pytest.mark.parametrize("name", ["Relu", "Sigmoid", "Tanh", "LeakyRelu", "HardSigmoid", "Clip"])
def test_onnxruntime_agrees_on_fused_conv(name):
    shapes = {"X": (2, 3, 6, 6), "W": (5, 3, 3, 3), "B": (5,), "Z": (2, 5, 4, 4)}
    inputs = {key: random_array(len(shape), shape) for key, shape in shapes.items()}
    assert_like_onnxruntime("com.microsoft.FusedConv", inputs, conv_attrs(name))


def test_onnxruntime_agrees_on_fused_matmul():
    for seed in range(20):
        _, _, inputs, attrs = fused_matmul_call(np.random.default_rng(seed), np.float32)
        assert_like_onnxruntime("com.microsoft.FusedMatMul", inputs, attrs)
    inputs = {"A": random_array(1, (2, 7, 5)), "B": random_array(2, (3, 7))}
    assert_like_onnxruntime("com.microsoft.TransposeMatMul", inputs, {"transA": 1, "transB": 1, "alpha": 3.0})


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_integers_wrap(request, device, dtype):
    for rng in seeds(request, device, 15, 1):

        def integers(*shape, rng=rng):
            x = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
            return np.asfortranarray(x) if pick(rng, False, True) else x

        m, n, k = pick(rng, *SIZES, 300), pick(rng, *SIZES), pick(rng, 0, 150, *SIZES)
        if pick(rng, False, True):
            a, b = integers(2, 1, m, k), integers(3, k, n)
            op, inputs, attrs, exact = "ai.onnx.MatMul", {"a": a, "b": b}, {}, a @ b
        else:
            a, b, c = integers(m, k), integers(k, n), integers(*pick(rng, (n,), (m, 1), (m, n)))
            op, inputs, attrs = "ai.onnx.Gemm", {"a": a, "b": b.T, "bias": c}, {"alpha": 3.0, "beta": -2.0, "transB": 1}
            exact = 3 * (a @ b) - c - c
        for y in results(rng, device, op, inputs, attrs):
            np.testing.assert_array_equal(y, exact, strict=True)


def test_a_long_product_of_integers(device):
    rng = np.random.default_rng(0)
    a, b, c = (rng.integers(-99, 99, shape, np.int32) for shape in [(2, 17000), (17000, 3), (3,)])
    for y in results(rng, device, "ai.onnx.Gemm", {"a": a, "b": b, "bias": c}, {}):
        np.testing.assert_array_equal(y, a @ b + c)


def test_a_model_of_integers_keeps_the_nodes_that_reals_fuse(device):
    g, rng = Graph(np.int32), np.random.default_rng(0)
    a, b, c = (rng.integers(-9, 9, shape, np.int32) for shape in [(5, 7), (7, 3), (3,)])
    y = g.Relu(g.Add(g.MatMul(g.input(value=a), b), c))
    (got,) = g.session(y, device=device, fallback=False).run(None, g.feeds)
    np.testing.assert_array_equal(got, np.maximum(a @ b + c, 0), strict=True)
