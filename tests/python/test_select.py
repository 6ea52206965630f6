"""The operators whose outputs are sized by the data, against NumPy, alone and inside models."""

import numpy as np
import pytest

import kernelry
from graphs import Graph
from support import float_types

UNIQUE = ["y", "indices", "inverse_indices", "counts"]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


@pytest.fixture
def draws(request, device):
    """A generator for each draw. There are fewer on WebGPU, where most compile shaders."""
    count = (60 if device.kind == "cpu" else 4) * (10 if request.config.getoption("--full") else 1)
    return [np.random.default_rng([draw, *request.node.name.encode()]) for draw in range(count)]


def kernel(name, device):
    return kernelry.get_kernel(f"ai.onnx.{name}", device=device)


def drawn(rng, device, large):
    """An array with few distinct numbers, and an axis or none."""
    shape = tuple(pick(rng, [0, 1, 1, 2, 2, 3, 4, 5, 12]) for _ in range(rng.integers(1, 5)))
    shape = pick(rng, large) if rng.integers(3) == 0 else shape
    x = rng.integers(-1, pick(rng, [1, 3, 120]), shape) * (rng.random(shape) < pick(rng, [0.02, 0.5, 1]))
    x = x.astype(pick(rng, [*float_types(device), bool, np.int8, np.uint32, np.int64, np.uint64]))
    return pick(rng, [x, x.T]), pick(rng, [None, *range(-len(shape), len(shape))])


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def test_nonzero(device, draws):
    for rng in draws:
        x, _ = drawn(rng, device, [(70001,), (3, 130, 177)])
        assert_same(kernel("NonZero", device)(x=x)["y"], np.array(np.nonzero(x)))


def test_more_tiles_than_workgroups(device):
    x = np.random.default_rng(0).random(2100000) < 0.01
    assert_same(kernel("NonZero", device)(x=x)["y"], np.array(np.nonzero(x)))


def test_compress(device, draws):
    for rng in draws:
        x, axis = drawn(rng, device, [(70001,), (3, 2500, 8)])
        length = x.size if axis is None else x.shape[axis]
        condition = rng.random(pick(rng, [length, length // 2])) < pick(rng, [0.1, 0.9])
        y = kernel("Compress", device)(input=x, condition=condition, attrs={} if axis is None else {"axis": axis})
        assert_same(y["output"], np.compress(condition, x, axis))


def test_unique(device, draws):
    for rng in draws:
        x, axis = drawn(rng, device, [(5001,), (700, 7), (2, 600, 3)])
        attrs = {"sorted": pick(rng, [0, 1])} | ({} if axis is None else {"axis": axis})
        results = kernel("Unique", device)(x=x, attrs=attrs, outputs=dict.fromkeys(UNIQUE))
        x, axis = (x.ravel(), 0) if axis is None else (x, axis)
        slices = [tuple(one.ravel().tolist()) for one in np.moveaxis(x, axis, 0)]
        firsts = {}
        for index, one in enumerate(slices):
            firsts.setdefault(one, index)
        ranks = {one: rank for rank, one in enumerate(sorted(firsts) if attrs["sorted"] else firsts)}
        indices = np.array([firsts[one] for one in ranks], np.int64)
        inverse = np.array([ranks[one] for one in slices], np.int64)
        for key, expected in zip(UNIQUE, [x.take(indices, axis), indices, inverse, np.bincount(inverse)], strict=True):
            assert_same(results[key], expected)


def survivors(low, high, scores, limit, threshold):
    areas = (high - low).prod(1)
    left, kept = np.argsort(-scores, kind="stable")[: np.isfinite(scores).sum()], []
    while len(left) > 0 and len(kept) < limit:
        best, left = left[0], left[1:]
        kept.append(best)
        common = np.maximum(np.minimum(high[left], high[best]) - np.maximum(low[left], low[best]), 0).prod(1)
        left = left[common <= threshold * (areas[left] + areas[best] - common)]
    return kept


def test_non_max_suppression(device, draws):
    """With whole numbers and such thresholds, many overlaps are exactly what is allowed."""
    for rng in draws[:20]:
        images, classes, count = pick(rng, [1, 2]), pick(rng, [1, 3]), pick(rng, [5, 256, 700, 1300])
        low = rng.integers(pick(rng, [8, 60]), size=(images, count, 2))
        high = low + rng.integers(12, size=low.shape)
        scores = rng.integers(-50, 50, (images, classes, count)).astype(np.float32)
        limit, threshold, least = pick(rng, [3, 300, 2**62]), pick(rng, [0, 0.25, 0.5]), pick(rng, [-np.inf, 0])
        centred = pick(rng, [0, 1])
        boxes = np.concatenate([(low + high) / 2, high - low] if centred else pick(rng, [[low, high], [high, low]]), 2)
        y = kernel("NonMaxSuppression", device)(
            boxes=boxes.astype(np.float32),
            scores=scores,
            max_output_boxes_per_class=np.array(limit),
            iou_threshold=np.array(threshold, np.float32),
            score_threshold=np.array(least, np.float32),
            attrs={"center_point_box": centred},
        )["selected_indices"]
        scores[scores <= least] = -np.inf
        rows = np.ndindex(images, classes)
        expected = [[i, c, box] for i, c in rows for box in survivors(low[i], high[i], scores[i, c], limit, threshold)]
        assert y.tolist() == expected


def check_with_other_counts(g, outputs, device, feeds):
    session = g.session(*outputs, device=device, fallback=False)
    for x in feeds:
        g.feeds["x0"] = x.astype(np.float32)
        for got, expected in zip(session.run(None, g.feeds), g.expected(*outputs), strict=True):
            assert got.shape == expected.shape
            np.testing.assert_allclose(got, expected, 1e-6)


def test_counted_outputs_feed_later_nodes(device):
    g = Graph()
    x = g.input(6, 50)
    positive = g.GatherND(x, g.Transpose(g.NonZero(g.Greater(x, 0.0))))
    values, _, inverse, counts = g.Unique(positive, outputs=4)
    common = g.Compress(values, g.Greater(counts, np.int64(9)))
    rng = np.random.default_rng(0)
    feeds = [rng.integers(-9, high, (6, 50)) for high in (20, 0, 5, 20)]
    check_with_other_counts(g, [g.Neg(common), g.Gather(values, inverse), g.Shape(values)], device, feeds)


def test_kept_boxes_feed_later_nodes(device):
    g = Graph()
    boxes, scores = g.input(1, 40, 4), g.input(1, 2, 40)
    chosen = g.NonMaxSuppression(boxes, scores, [30], np.float32([0.25]), np.float32([-0.5]))
    kept = g.Gather(boxes, g.Gather(chosen, np.int64(2), axis=1), axis=1)
    check_with_other_counts(g, [kept], device, [np.random.default_rng(0).integers(n, size=(1, 40, 4)) for n in (4, 30)])
