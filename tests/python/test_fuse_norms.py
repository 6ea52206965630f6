"""LayerNorm, RMSNorm and the softmaxes, spelled out, and the sums before them."""

import numpy as np
import pytest

import kernelry
from graphs import Graph, operators


def norm(g, x, centred=True, axes=(-1,), variance_axes=None, power=2.0, keepdims=1):
    d = g.Sub(x, g.ReduceMean(x, list(axes))) if centred else x
    variance = g.ReduceMean(g.Pow(d, power), list(variance_axes or axes), keepdims=keepdims)
    return g.Div(d, g.Sqrt(g.Add(variance, 1e-5)))


@pytest.mark.parametrize("axes", [(-1,), (2,), (1, 2), (-1, -2)])
def test_layer_norm(device, axes):
    g = Graph()
    y = g.Add(g.normal(12), g.Mul(norm(g, g.input(2, 3, 12), axes=axes), g.normal(12)))
    assert g.checked(y, device=device) == ["LayerNormalization"]


def test_rms_norm_with_a_reciprocal(device):
    g = Graph()
    x = g.input(3, 12)
    y = g.Mul(g.normal(12), g.Mul(x, g.Reciprocal(g.Sqrt(g.Add(1e-6, g.ReduceMean(g.Mul(x, x), [-1]))))))
    assert g.checked(y, device=device) == ["RMSNormalization"]


@pytest.mark.parametrize(
    ("centred", "x", "y"), [(True, [800, -800, 0, 0], [1.414, -1.414, 0, 0]), (False, [1e3, -1e3] * 2, [1, -1] * 2)]
)
def test_squares_do_not_overflow_float16(device, centred, x, y):
    g = Graph(np.float16)
    session = g.session(norm(g, g.input(value=np.float16([x])), centred), device=device)
    assert session.run(None, g.feeds)[0].tolist() == np.float16([y]).tolist()


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("options", [{"axes": (1,)}, {"axes": (0, 2)}, {"power": 4.0}, {"keepdims": 0}], ids=str)
def test_look_alikes_stay(centred, options):
    g = Graph()
    assert "Sqrt" in g.checked(norm(g, g.input(4, 4, 4), centred, **options))


def test_a_mean_over_other_axes_is_no_layer_norm():
    g = Graph()
    assert "LayerNormalization" not in g.checked(norm(g, g.input(4, 4), axes=(0,), variance_axes=(1,)))


@pytest.mark.parametrize("inner", range(6))
def test_an_intermediate_that_is_needed_stays(inner):
    g = Graph()
    assert "Sqrt" in g.checked(norm(g, g.input(3, 8)), g.nodes[inner].output[0])


def test_a_scale_that_enlarges_stays_outside():
    g = Graph()
    assert g.checked(g.Mul(norm(g, g.input(3, 8)), g.normal(2, 1, 8))) == ["LayerNormalization", "Mul"]


def test_an_axis_turns_out_not_to_be_the_last(device):
    g = Graph()
    y = norm(g, g.input(2, 3, 4), axes=(1,))
    g.inputs[0].type.tensor_type.ClearField("shape")
    assert g.checked(y, device=device) == ["LayerNormalization"]
    assert "Sqrt" in operators(g.session(y).profile(g.feeds))


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("shared", [True, False])
def test_skip_norm(device, centred, shared):
    g = Graph()
    total = g.Add(g.input(3, 8), g.input(2, 3, 8))
    others = [g.Neg(total)] if shared else []
    ops = g.checked(*others, g.Mul(norm(g, total, centred), g.normal(8)), device=device)
    assert ops == ["SkipLayerNormalization" if centred else "SkipSimplifiedLayerNormalization"] + ["Neg"] * shared


def test_skip_norm_leaves_look_alikes():
    g = Graph()
    both_grow = g.LayerNormalization(g.Add(g.input(3, 1), g.input(8)), g.normal(8))
    two_axes = g.LayerNormalization(g.Add(g.input(3, 8), g.input(3, 8)), g.normal(3, 8), axis=0)
    with_mean = g.LayerNormalization(g.Add(g.input(3, 8), g.input(3, 8)), g.normal(8), outputs=2)
    assert g.checked(both_grow, two_axes, *with_mean) == ["Add", "LayerNormalization"] * 3


@pytest.mark.parametrize("exposed", [False, True])
def test_residual_sums_stay_in_float32(device, exposed):
    g = Graph(np.float16)
    total, step = g.input(value=np.full((2, 8), 2048, np.float16)), g.input(value=np.full((2, 8), 0.75, np.float16))
    sums = []
    for _ in range(4):
        *_, total = g.SkipSimplifiedLayerNormalization(step, total, g.normal(8), outputs=4, domain="com.microsoft")
        g.nodes[-1].output[1:3] = ["", ""]
        sums.append(total)
    model = g.model(*(sums if exposed else sums[-1:]))
    model.opset_import.add(domain="com.microsoft", version=1)
    *_, last = kernelry.InferenceSession(model.SerializeToString(), device, fallback=False).run(None, g.feeds)
    # Each step alone is less than half a unit in the last place.
    assert last.dtype == np.float16
    assert (last == (2048 if exposed else 2052)).all()


def softmax(g, x, log, axes=(1,), sum_axes=None, other=None):
    d = g.Sub(x, g.ReduceMax(other or x, list(axes)))
    powers = g.Exp(d)
    total = g.ReduceSum(powers, list(sum_axes or axes))
    return g.Sub(d, g.Log(total)) if log else g.Div(powers, total)


@pytest.mark.parametrize("log", [False, True])
def test_softmax(log):
    g = Graph()
    x = g.input(3, 5, 4)
    assert g.checked(softmax(g, x, log)) == ["LogSoftmax" if log else "Softmax"]
    for options in ({"axes": (1, 2)}, {"sum_axes": (0,)}, {"other": g.Abs(x)}):
        assert "Exp" in g.checked(softmax(g, x, log, **options))


@pytest.mark.parametrize(
    ("condition", "other", "stays"),
    [([True] * 3, [3], False), ([False], [3], False), ([True, False, True], [3], True), ([True], [2, 3], True)],
)
def test_a_where_that_always_takes_one_side(condition, other, stays):
    g = Graph()
    assert ("Where" in g.checked(g.Neg(g.Where(condition, g.input(3), g.input(*other))))) == stays
