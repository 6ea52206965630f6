"""The losses of drawn shapes, strides, types and attributes against NumPy."""

import numpy as np
import pytest
from scipy import special

import kernelry
from support import LAYOUTS, assert_close, float_types, random_array

SHAPES = [(1, 1), (7, 5), (3, 20000), (2, 3, 1), (3, 21, 9, 50), (2100, 4), (2, 5, 2, 3, 4)]


@pytest.mark.parametrize("name", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
def test_drawn_calls(device, request, name):
    rng = np.random.default_rng(list(name.encode()))
    kernel = kernelry.get_kernel(f"ai.onnx.{name}", device=device)

    def pick(choices):
        return choices[rng.integers(len(choices))]

    for draw in range((60 if device.kind == "cpu" else 3) * (10 if request.config.getoption("--full") else 1)):
        shape, dtype, ignored = pick(SHAPES), pick(float_types(device)), pick([None, -100, 0, 2**20])
        scores = random_array(draw, shape, dtype, pick(LAYOUTS))
        labels = rng.integers(shape[1], size=(shape[0], *shape[2:])).astype(pick([np.int32, np.int64]))
        weights = rng.uniform(0.5, 2, shape[1]).astype(dtype) if pick([0, 1]) else None
        attrs = {"reduction": ["mean", "none", "sum"][draw % 3]}
        if ignored is not None:
            attrs["ignore_index"] = labels.flat[::3] = ignored
        inputs = {"scores": scores, "labels": labels} | ({} if weights is None else {"weights": weights})
        (loss,) = kernel(**inputs, attrs=attrs).values()

        logs = scores.astype(np.float64)
        logs = special.log_softmax(logs, 1) if name.startswith("Softmax") else logs
        classes = np.where(labels == ignored, 0, labels)
        shares = (labels != ignored) * (1.0 if weights is None else weights.astype(np.float64)[classes])
        each = -np.take_along_axis(logs, classes[:, None], 1)[:, 0] * shares
        with np.errstate(invalid="ignore"):
            expected, size = (
                {"none": terms, "sum": terms.sum(), "mean": terms.sum() / shares.sum()}[attrs["reduction"]]
                for terms in (each, np.abs(each) + shares)
            )
        assert_close(loss, np.asarray(expected), size * (1e-14 if dtype == np.float64 else 1e-6))


@pytest.mark.parametrize(("reduction", "expected"), [("sum", 0), ("mean", np.nan)])
def test_an_empty_batch(device, reduction, expected):
    kernel = kernelry.get_kernel("ai.onnx.SoftmaxCrossEntropyLoss", device=device)
    results = kernel(scores=np.ones((0, 3), np.float32), labels=np.ones(0, np.int64), attrs={"reduction": reduction})
    np.testing.assert_array_equal(results["output"], np.float32(expected))
