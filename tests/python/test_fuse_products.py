"""Epilogues, Conv + BatchNorm, sibling products, and attention."""

import numpy as np
import pytest

from graphs import Graph, operators

PRODUCTS = {
    "MatMul": lambda g: (g.Add(g.normal(8), g.MatMul(g.input(2, 9, 6), g.normal(6, 8))), (2, 9, 8)),
    "Gemm": lambda g: (g.Gemm(g.input(6, 9), g.normal(8, 6), g.normal(8), transA=1, transB=1, beta=2.0), (9, 8)),
    "Conv": lambda g: (g.Conv(g.input(2, 8, 5, 5), g.normal(12, 8, 3, 3), g.normal(12), pads=[1] * 4), (2, 12, 5, 5)),
    "depthwise": lambda g: (g.Conv(g.input(1, 8, 5, 5), g.normal(8, 1, 3, 3), group=8), (1, 8, 3, 3)),
}
ACTIVATIONS = {
    "Relu": lambda g, x: g.Relu(x),
    "Sigmoid": lambda g, x: g.Sigmoid(x),
    "Tanh": lambda g, x: g.Tanh(x),
    "Clip": lambda g, x: g.Clip(x, -1.0, 2.0),
    "SiLU": lambda g, x: g.Mul(x, g.Sigmoid(x)),
    "Gelu": lambda g, x: g.Gelu(x),
    "tanh Gelu": lambda g, x: g.Gelu(x, approximate="tanh"),
    "HardSwish": lambda g, x: g.HardSwish(x),
    "HardSigmoid": lambda g, x: g.HardSigmoid(x, alpha=0.25),
    "LeakyRelu": lambda g, x: g.LeakyRelu(x, alpha=0.1),
    "ThresholdedRelu": lambda g, x: g.ThresholdedRelu(x, alpha=0.5),
    "Elu": lambda g, x: g.Elu(x, alpha=2.0),
    "Celu": lambda g, x: g.Celu(x, alpha=2.0),
    "Selu": lambda g, x: g.Selu(x),
    "Mish": lambda g, x: g.Mish(x),
    "Softplus": lambda g, x: g.Softplus(x),
    "Softsign": lambda g, x: g.Softsign(x),
}


def fused_name(product):
    return "FusedMatMul" if product in ("MatMul", "Gemm") else "FusedConv"


@pytest.mark.parametrize("product", PRODUCTS)
def test_bias_residual_and_activation(device, product):
    g = Graph()
    y, shape = PRODUCTS[product](g)
    assert g.checked(g.Relu(g.Add(g.input(*shape), y)), device=device) == [fused_name(product)]


@pytest.mark.parametrize("product", PRODUCTS)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_each_activation(product, activation):
    g = Graph(opset=20)
    assert g.checked(ACTIVATIONS[activation](g, PRODUCTS[product](g)[0])) == [fused_name(product)]


@pytest.mark.parametrize(("product", "activation"), [("MatMul", "Selu"), ("Conv", "Mish"), ("depthwise", "HardSwish")])
def test_a_rarer_activation_in_a_shader(product, activation):
    g = Graph()
    assert g.checked(ACTIVATIONS[activation](g, PRODUCTS[product](g)[0]), device="webgpu") == [fused_name(product)]


@pytest.mark.parametrize("product", PRODUCTS)
def test_epilogue_leaves_look_alikes(product):
    g = Graph()
    y, shape = PRODUCTS[product](g)
    assert g.checked(g.Add(y, g.input(3, *shape)))[-1] == "Add"
    assert g.checked(g.Add(y, y))[-1] == "Add"
    assert g.checked(g.Add(g.Relu(y), g.input(*shape))) == [fused_name(product), "Add"]
    assert g.checked(g.Relu(y), y)[-1] == "Relu"
    assert g.checked(g.Relu(y), g.Neg(y))[-2:] == ["Relu", "Neg"]
    assert g.checked(g.Clip(y, g.input(), 9.0))[-1] == "Clip"


def test_a_scale_joins_alpha_but_a_reciprocal_does_not():
    g = Graph()
    y, _ = PRODUCTS["MatMul"](g)
    assert g.checked(g.Div(y, 4.0)) == ["FusedMatMul"]
    assert g.checked(g.Div(4.0, g.Add(y, 50.0))) == ["FusedMatMul", "Div"]


def test_an_activation_passes_a_reshape():
    g = Graph()
    reshaped = g.Reshape(PRODUCTS["Gemm"](g)[0], [3, 3, 8])
    assert g.checked(g.Tanh(reshaped)) == ["FusedMatMul", "Reshape"]
    assert g.checked(g.Tanh(reshaped), reshaped) == ["Gemm", "Reshape", "Tanh"]


def test_images_of_any_size_are_fused_too():
    g = Graph()
    assert g.checked(g.Relu(g.Conv(g.input(1, 2, 9, declared=["n", 2, "width"]), g.normal(4, 2, 5)))) == ["FusedConv"]


def test_a_residual_turns_out_to_enlarge(device):
    g = Graph()
    y = g.Relu(
        g.Add(g.MatMul(g.input(1, 4, declared=["a", 4]), g.normal(4, 8)), g.Neg(g.input(5, 8, declared=["b", 8])))
    )
    assert g.checked(y, device=device) == ["Neg", "FusedMatMul"]
    assert operators(g.session(y).profile(g.feeds)) == ["Neg", "MatMul", "Add", "Relu"]


def batch_norm(g, x, channels, variance=None):
    positive = np.abs(g.normal(channels)) + 0.1
    return g.BatchNormalization(x, *(g.normal(channels) for _ in range(3)), variance or positive, epsilon=0.01)


@pytest.mark.parametrize("product", ["Conv", "depthwise"])
def test_batch_norm_goes_into_the_weights(device, product):
    g = Graph()
    y, shape = PRODUCTS[product](g)
    assert g.checked(batch_norm(g, y, shape[1]), device=device) == ["Conv"]


def test_batch_norm_leaves_look_alikes():
    g = Graph()
    y, _ = PRODUCTS["Conv"](g)
    assert "BatchNormalization" in g.checked(batch_norm(g, y, 12), y)
    assert "BatchNormalization" in g.checked(batch_norm(g, y, 12, g.Abs(g.input(12))))


def test_weights_that_two_convolutions_share_are_not_changed_for_both():
    g = Graph()
    w = g.name_of(g.normal(4, 8, 3))
    assert g.checked(batch_norm(g, g.Conv(g.input(1, 8, 9), w), 4), g.Conv(g.input(1, 8, 9), w)) == ["Conv", "Conv"]


def test_images_stay_channels_last_between_convolutions(device):
    g = Graph()
    y = g.MaxPool(g.Abs(PRODUCTS["Conv"](g)[0]), kernel_shape=[2, 2])
    y = g.Conv(g.Conv(y, g.normal(12, 1, 2, 2), group=12), g.normal(8, 12, 2, 2))
    g.checked(y, g.Flatten(y), device=device)
    assert operators(g.session(y, device=device).profile(g.feeds)) == ["Conv", "Abs", "MaxPool", "Conv", "Conv"]


def test_siblings_join_on_the_gpu_only():
    g = Graph()
    x = g.input(2, 9, 8)
    parts = [g.Add(g.MatMul(x, g.normal(8, 64)), g.normal(64)), g.MatMul(x, g.normal(8, 128))]
    others = [g.MatMul(x, g.normal(8, 10)), g.Relu(g.MatMul(x, g.normal(8, 64)))]
    assert g.checked(*parts, device="webgpu") == ["FusedMatMul", "Split"]
    assert g.checked(*parts) == ["FusedMatMul", "MatMul"]
    assert "Split" not in g.checked(parts[0], *others, device="webgpu")


def attention(g, mask=(2, 1, 1, 7), axis=-1, head=8, split_scale=False, nan=None):
    q, v = g.input(2, 3, 7, head), g.input(2, 3, 7, 4)
    k = g.Transpose(g.input(2, 3, 7, head), perm=[0, 1, 3, 2])
    scale = float(head) ** 0.5
    scores = g.MatMul(g.Mul(q, 0.5), g.Mul(2 / scale, k)) if split_scale else g.Div(g.MatMul(q, k), scale)
    p = g.Softmax(g.Add(g.input(*mask), scores) if mask else scores, axis=axis)
    return g.MatMul(p if nan is None else g.Where(g.IsNaN(p), nan, p), v), p


@pytest.mark.parametrize("options", [{}, {"mask": None, "axis": 3}, {"split_scale": True, "nan": 0.0}], ids=str)
def test_attention(device, options):
    g = Graph()
    assert g.checked(attention(g, **options)[0], device=device) == ["Transpose", "Attention"]


def test_attention_gives_zeros_for_a_query_that_is_all_masked(device):
    g = Graph()
    y, _ = attention(g, mask=(7, 7), nan=0.0)
    g.feeds["x3"][2] = -np.inf
    assert "Attention" in g.checked(y, device=device)


def test_attention_with_its_softmax_in_float32():
    g = Graph(np.float16)
    scores = g.Cast(g.MatMul(g.input(2, 5, 4), g.input(2, 4, 6)), to=1)
    assert g.checked(g.MatMul(g.Cast(g.Softmax(scores), to=10), g.input(2, 6, 4))) == ["Attention"]


@pytest.mark.parametrize("options", [{"axis": 2}, {"mask": (5, 1, 1, 1, 7)}, {"nan": 1.0}, {"head": 300}], ids=str)
def test_attention_leaves_look_alikes(options):
    g = Graph()
    assert "Softmax" in g.checked(attention(g, **options)[0])


def test_attention_leaves_probabilities_that_are_needed():
    g = Graph()
    assert "Softmax" in g.checked(*attention(g))


@pytest.mark.parametrize(("folded", "fires"), [([-1, 5, 4], True), ([-1, 4, 5], False)])
def test_a_transpose_by_way_of_a_folded_batch_is_a_view(folded, fires):
    g = Graph()
    x = g.Transpose(g.input(2, 5, 3, 4), perm=[0, 2, 1, 3])
    y = g.Reshape(g.Transpose(g.Reshape(x, folded), perm=[0, 2, 1]), [2, 3, 4, 5])
    assert ("MatrixTranspose" in g.checked(y)) == fires
