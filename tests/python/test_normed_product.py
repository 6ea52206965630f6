"""A skip norm, a MatMulNBits and a gate in one dispatch, against NumPy in float64."""

import ml_dtypes
import numpy as np
import pytest

import kernelry
from graphs import Graph, operators
from support import BFLOAT16, assert_close, random_array
from test_nbits import random_layer
from test_quantized_products import gated as gate_of

OP = "kernelry.NormedMatMulNBits"
EPSILON = 0.25


def expected_of(layer, total, gamma, gated, rounding):
    """The result and a bound of its error, if each step has that relative rounding."""
    x = total / np.sqrt((total * total).mean(-1, keepdims=True) + EPSILON) * gamma.astype(np.float64)
    y = x @ layer.weights + layer.inputs.get("bias", np.zeros(1)).astype(np.float64)
    error = (2e-6 + rounding) * (np.abs(x) @ np.abs(layer.weights) + np.abs(y))
    return gate_of(*zip(np.split(y, 2, -1), np.split(error, 2, -1), strict=True)) if gated else (y, error)


@pytest.mark.parametrize(
    ("k", "n", "dtype", "gated", "storage", "tunables"),
    [
        (576, 67, np.float16, 0, {"bias": True}, {}),
        (4160, 70, np.float16, 1, {"zeros": "packed"}, {"columns": 8, "loadWords": 4}),
        (48, 2, np.float32, 1, {"bits": 8, "block": 16, "bias": True}, {}),
        (128, 21, BFLOAT16, 0, {"bits": 2, "block": 128}, {"loadWords": 4}),
    ],
)
def test_one_row_in_one_dispatch(k, n, dtype, gated, storage, tunables):
    layer = random_layer(k, n, dtype, **storage)
    # The sum is beyond float16.
    a, skip, gamma = 1e5 * random_array(0, (1, 1, k)), random_array(1, (1, 1, k), dtype), random_array(2, (k,), dtype)
    call = {"A": a, "skip": skip, "norm_scale": gamma, "tunables": tunables, **layer.inputs}
    call["attrs"] = layer.attrs | {"epsilon": EPSILON, "gated": gated, "wide_sum": 1}
    kernel = kernelry.get_kernel(OP, device="webgpu")
    assert len(kernel.explain(**call)["dispatches"]) == 1
    got, total = (
        kernel(**call, outputs={"Y": None, "input_skip_bias_sum": None}),
        a.astype(np.float64) + skip.astype(np.float64),
    )
    assert_close(got["input_skip_bias_sum"], total, 0)
    assert_close(got["Y"], *expected_of(layer, total, gamma, gated, 0))


def product_of(g, layer, x):
    return g.MatMulNBits(x, layer.inputs["B"], layer.inputs["scales"], domain="com.microsoft", **layer.attrs)


def normed(g, rows, gamma):
    a, skip = (g.input(1, rows, len(gamma), declared=(1, "n", len(gamma))) for _ in range(2))
    total = g.Add(a, skip)
    return total, g.RMSNormalization(total, gamma, epsilon=EPSILON)


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("swapped", [False, True])
def test_a_session_fuses_them_for_one_token(rows, swapped):
    g, gamma = Graph(np.float16, 23), random_array(2, (64,), np.float16)
    gate, up = (random_layer(64, 128, np.float16, numbers=g.random.integers(0, 16, (128, 64))) for _ in range(2))
    total, x = normed(g, rows, gamma)
    # Swapped, the gate is the second half of the joined product.
    first, second = (product_of(g, layer, x) for layer in ((up, gate) if swapped else (gate, up)))
    first, second = (second, first) if swapped else (first, second)
    session = g.session(g.Mul(g.Mul(first, g.Sigmoid(first)), second), total, device="webgpu", fallback=False)
    fused = ["NormedMatMulNBits", "GatedSwish"][: 1 + swapped]
    apart = ["SkipSimplifiedLayerNormalization", "MatMulNBits", "GatedSwish"]
    steps = [name for name in operators(session.profile(g.feeds, 0.001)) if name != "Identity"]
    assert steps == (fused if rows == 1 else apart)

    y, got_total = session.run(None, g.feeds)
    exact = sum(feed.astype(np.float64) for feed in g.feeds.values())
    gate.weights = np.concatenate([gate.weights, up.weights], 1)
    assert_close(got_total, exact, 0)
    assert_close(y, *expected_of(gate, exact, gamma, True, float(ml_dtypes.finfo(np.float16).eps)))


def test_a_row_that_is_broadcast_is_not_one_token():
    g, layer, gamma = Graph(opset=23), random_layer(64, 8), random_array(2, (64,))
    total = g.Add(g.input(1, 64, declared=("m", 64)), g.input(3, 64, declared=("n", 64)))
    y = product_of(g, layer, g.RMSNormalization(total, gamma, epsilon=EPSILON))
    session = g.session(y, device="webgpu", fallback=False)
    assert operators(session.nodes()) == ["NormedMatMulNBits"]
    exact = sum(feed.astype(np.float64) for feed in g.feeds.values())
    assert_close(session.run(None, g.feeds)[0], *expected_of(layer, exact, gamma, False, 0))


@pytest.mark.parametrize(("device", "shared"), [("webgpu", True), ("cpu", False)])
def test_they_stay_apart(device, shared):
    g = Graph(opset=23)
    _, x = normed(g, 1, random_array(2, (64,)))
    outputs = [product_of(g, random_layer(64, 8), x), x][: 1 + shared]
    assert operators(g.session(*outputs, device=device).nodes()) == ["SkipSimplifiedLayerNormalization", "MatMulNBits"]
