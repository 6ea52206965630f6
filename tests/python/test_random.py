"""The random operators: their distributions, their seeds, and what sessions may not do to them."""

import numpy as np
import pytest
from scipy import special, stats

import kernelry
from graphs import Graph, operators

COUNT = 200_000
# The seeds are fixed, so a test that passes once always does.
UNLIKELY = 1e-3


def draw(op, device, x=None, **attrs):
    inputs = {} if x is None else {"x": x}
    return kernelry.get_kernel(f"ai.onnx.{op}", device=device)(**inputs, attrs=attrs)["y"]


@pytest.mark.parametrize(
    ("op", "attrs", "distribution"),
    [
        ("RandomUniform", {"low": -1.0, "high": 3.0}, stats.uniform(-1, 4)),
        ("RandomNormal", {"mean": 2.0, "scale": 3.0}, stats.norm(2, 3)),
    ],
)
def test_distribution_and_seed(device, op, attrs, distribution):
    y = draw(op, device, shape=[COUNT], seed=1.0, **attrs)
    assert stats.kstest(y, distribution.cdf).pvalue > UNLIKELY
    other = draw(op, device, shape=[COUNT], seed=2.0, **attrs)
    assert stats.pearsonr(y, other).pvalue > UNLIKELY
    assert stats.pearsonr(y[1:], y[:-1]).pvalue > UNLIKELY
    alone = kernelry.Device("cpu", threads=1)
    like = draw(op + "Like", alone, np.empty((400, COUNT // 400), np.float32), seed=1.0, **attrs)
    np.testing.assert_allclose(y, like.ravel(), atol=1e-5)


def test_bernoulli(device):
    chances = np.float32([0, 0.01, 0.3, 0.9, 1])
    y = draw("Bernoulli", device, np.broadcast_to(chances, (COUNT, 5)), seed=3.0)
    assert set(np.unique(y)) == {0, 1}
    assert (np.abs(y.sum(0) - COUNT * chances) <= 4 * np.sqrt(COUNT * chances * (1 - chances))).all()


@pytest.mark.parametrize("classes", [1, 5, 256, 700])
def test_multinomial(device, classes):
    x = np.random.default_rng(0).uniform(50, 52, (3, classes)).astype(np.float32)
    x[:, 1::3] = -np.inf
    y = draw("Multinomial", device, x, sample_size=COUNT // 4, seed=4.0)
    for drawn, chances in zip(y, special.softmax(np.float64(x), axis=1), strict=True):
        counts = np.bincount(drawn, minlength=classes)
        assert (counts[chances == 0] == 0).all()
        assert classes == 1 or stats.chisquare(counts[chances > 0], len(drawn) * chances[chances > 0]).pvalue > UNLIKELY


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_dropout_follows_its_mask_without_a_seed(device, dtype):
    g = Graph(dtype)
    x = g.input(300, 200)
    y, mask = g.Dropout(g.Transpose(x), 0.75, np.bool_(True), outputs=2)
    session = g.session(g.Neg(y), g.Not(mask), device=device, fallback=False)
    (negated, dropped), (_, again) = (session.run(None, g.feeds) for _ in range(2))
    np.testing.assert_array_equal(negated, np.where(dropped, 0, -4 * g.feeds[x].T))
    assert abs(dropped.mean() - 0.75) < 0.02  # eleven standard deviations
    assert (dropped != again).any()


@pytest.mark.parametrize("opset", [9, 13])
def test_an_idle_dropout_is_dropped_unless_its_mask_is_needed(opset):
    g = Graph(opset=opset)
    y, mask = g.Dropout(g.MatMul(g.input(3, 4), g.normal(4, 5)), outputs=2)
    assert operators(g.session(g.Relu(y)).nodes()) == ["FusedMatMul"]
    (kept,) = g.session(mask).run(None, g.feeds)
    assert kept.dtype == (bool if opset >= 10 else np.float32)
    assert (kept == 1).all()


NODES = {
    "RandomUniform": lambda g: g.RandomUniform(shape=[64]),
    "RandomNormalLike": lambda g: g.RandomNormalLike("half"),
    "Bernoulli": lambda g: g.Bernoulli("half"),
    "Multinomial": lambda g: g.Multinomial("half", sample_size=64),
    "Dropout": lambda g: g.Dropout("half", "", np.bool_(True)),
}


@pytest.mark.parametrize("node", NODES.values(), ids=NODES)
def test_a_session_neither_folds_nor_merges_them(device, node):
    g = Graph()
    g.name_of(np.full((1, 64), 0.5, np.float32))
    g.constants[0].name = "half"
    session = g.session(node(g), node(g), device=device, fallback=False)
    results = [y.tobytes() for _ in range(2) for y in session.run(None, {})]
    assert len(set(results)) == 4
