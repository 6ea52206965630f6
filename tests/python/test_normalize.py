"""Norms and softmaxes of drawn shapes, strides, types and attributes against NumPy."""

import math

import numpy as np
import onnxruntime
import pytest
from onnx import helper
from scipy import special

import kernelry
from graphs import Graph
from support import LAYOUTS, assert_close, float_types, random_array

# With rows that are short and many, that are long, or that go across the memory.
LARGE = [(2, 12, 30, 36), (1, 300, 4, 5), (2, 2, 130, 130), (70, 8, 2, 4)]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def standardized(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def by_groups(x, groups, scale, shift):
    unit = standardized(x.reshape(len(x), groups, -1), -1).reshape(x.shape)
    return unit * scale[:, None, None] + shift[:, None, None]


def divisor_of(rng, number):
    return pick(rng, [n for n in range(1, number + 1) if number % n == 0])


# Each draws a call for an x of four axes: the attributes, the shapes of the other inputs, and the reference.
def softmax(rng, shape):
    axis = int(rng.integers(-4, 4))
    return {"axis": axis}, {}, lambda x: special.softmax(x, axis)


def log_softmax(rng, shape):
    axis = int(rng.integers(-4, 4))
    return {"axis": axis}, {}, lambda x: special.log_softmax(x, axis)


def hardmax(rng, shape):
    axis = int(rng.integers(4))
    return {"axis": axis}, {}, lambda x: 1.0 * (np.indices(shape)[axis] == x.argmax(axis, keepdims=True))


def lp_norm(rng, shape):
    axis, p = int(rng.integers(-4, 4)), pick(rng, [1, 2])
    return {"axis": axis, "p": p}, {}, lambda x: x / np.linalg.norm(x, p, axis, keepdims=True)


def mean_variance_norm(rng, shape):
    axes = tuple(int(axis) for axis in rng.permutation(4)[: rng.integers(1, 5)])

    def reference(x):
        return (x - x.mean(axes, keepdims=True)) / (x.std(axes, keepdims=True) + 0.25)

    return {"axes": list(axes), "epsilon": 0.25}, {}, reference


def instance_norm(rng, shape):
    return {}, {"scale": shape[1:2], "b": shape[1:2]}, lambda x, *affine: by_groups(x, shape[1], *affine)


def group_norm(rng, shape):
    groups = divisor_of(rng, shape[1])
    return {"num_groups": groups}, {"scale": shape[1:2], "bias": shape[1:2]}, lambda x, *v: by_groups(x, groups, *v)


def local_response(rng, shape):
    size, beta = int(rng.integers(1, 7)), pick(rng, [0.75, 0.5, 2.0])

    def reference(x):
        sums = [(x[:, max(c - (size - 1) // 2, 0) : c + size // 2 + 1] ** 2).sum(1) for c in range(shape[1])]
        return x / (1.5 + 0.5 / size * np.stack(sums, 1)) ** beta

    return {"size": size, "alpha": 0.5, "beta": beta, "bias": 1.5}, {}, reference


def bias_softmax(rng, shape):
    axis, inner = int(rng.integers(4)), pick(rng, [0, 1])
    cut = rng.integers(axis + 1)
    bias = tuple(size if i >= axis or (i < cut) == inner else 1 for i, size in enumerate(shape))
    attrs = {"axis": axis, "is_inner_broadcast": inner}
    return attrs, {"bias": bias}, lambda x, bias: special.softmax(x + bias, tuple(range(axis, 4)))


def fused_group_norm(rng, shape):
    last, silu = pick(rng, [0, 1]), pick(rng, [0, 1])
    axis = 3 if last else 1
    groups = divisor_of(rng, shape[axis])

    def reference(x, gamma, beta):
        y = np.moveaxis(by_groups(np.moveaxis(x, axis, 1), groups, gamma, beta), 1, axis)
        return y * special.expit(y) if silu else y

    attrs = {"groups": groups, "activation": silu, "channels_last": last}
    return attrs, {"gamma": (shape[axis],), "beta": (shape[axis],)}, reference


def skip_group_norm(rng, shape):
    attrs, inputs, plain = fused_group_norm(rng, shape)
    (channels,) = inputs["beta"]
    along = (channels,) if attrs["channels_last"] else (channels, 1, 1)

    def reference(x, gamma, beta, skip, bias):
        each = skip if skip.shape == shape else skip.reshape((len(x), 1, 1, channels)[: 4 - len(along)] + along)
        return plain(x + each + bias.reshape(along), gamma, beta)

    skip = pick(rng, [shape, (shape[0], channels), (shape[0], 1, 1, channels)])
    return attrs, {**inputs, "skip": skip, "bias": (channels,)}, reference


def gated_rms_norm(rng, shape):
    width, activation = divisor_of(rng, shape[3]), pick(rng, ["silu", "swish", "sigmoid"])

    def reference(x, scale, gate):
        rows = x.reshape(-1, width)
        y = (rows / np.sqrt((rows**2).mean(1, keepdims=True) + 1e-5) * scale).reshape(shape)
        return y * special.expit(gate) * (1 if activation == "sigmoid" else gate)

    return {"activation": activation}, {"scale": (width,), "gate": shape}, reference


CALLS = {
    "ai.onnx.Softmax": softmax,
    "ai.onnx.LogSoftmax": log_softmax,
    "ai.onnx.Hardmax": hardmax,
    "ai.onnx.LpNormalization": lp_norm,
    "ai.onnx.MeanVarianceNormalization": mean_variance_norm,
    "ai.onnx.InstanceNormalization": instance_norm,
    "ai.onnx.GroupNormalization": group_norm,
    "ai.onnx.LRN": local_response,
    "com.microsoft.BiasSoftmax": bias_softmax,
    "com.microsoft.GroupNorm": fused_group_norm,
    "com.microsoft.SkipGroupNorm": skip_group_norm,
    "com.microsoft.GatedRMSNorm": gated_rms_norm,
}


@pytest.fixture
def draws(request, device):
    """Fewer on WebGPU, where each compiles shaders."""
    return (24 if device.kind == "cpu" else 1) * (12 if request.config.getoption("--full") else 1)


def drawn_shape(rng):
    shape = tuple(pick(rng, [1, 3, 4, 6, 8, 17]) for _ in range(4))
    # The distances within a few elements are mostly rounding.
    return pick(rng, LARGE) if rng.integers(3) == 0 or min(math.prod(shape[2:]), math.prod(shape[1:3])) < 8 else shape


def check(y, reference, arrays):
    expected = reference(*(array.astype(np.float64) for array in arrays))
    assert_close(y, expected, (1 + np.abs(expected)) * (1e-13 if y.dtype == np.float64 else 3e-6))


def model_of(g, *outputs):
    model = g.model(*outputs)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    model.ir_version = 10
    return model.SerializeToString()


@pytest.mark.parametrize("op", CALLS)
def test_calls(device, draws, op):
    rng = np.random.default_rng(list(op.encode()))
    kernel = kernelry.get_kernel(op, device=device)
    for _ in range(draws):
        shape = drawn_shape(rng)
        attrs, others, reference = CALLS[op](rng, shape)
        dtype = pick(rng, float_types(device)[: 3 if op.endswith("GroupNorm") else None])
        shapes = {"data" if "Bias" in op else "x": shape, **others}
        inputs = {key: random_array(rng.integers(999), s, dtype, pick(rng, LAYOUTS[:4])) for key, s in shapes.items()}
        (y,) = kernel(**inputs, attrs=attrs).values()
        check(y, reference, inputs.values())


@pytest.mark.parametrize("op", CALLS)
@pytest.mark.parametrize("device", ["cpu", pytest.param("webgpu", marks=pytest.mark.full)], indirect=True)
def test_axes_in_any_order_inside_a_model(device, draws, op):
    rng = np.random.default_rng(list(op.encode())[::-1])
    domain, name = op.rsplit(".", 1)
    for draw in range(draws):
        shape = drawn_shape(rng)
        attrs, others, reference = CALLS[op](rng, shape)
        order = rng.permutation(4) if draw % 2 else np.array([0, 2, 3, 1])
        g = Graph(opset=29 if "Variance" in op else 21)
        x = g.normal(*shape)
        turned = g.Transpose(g.input(value=np.ascontiguousarray(x.transpose(order))), perm=np.argsort(order).tolist())
        constants = [g.normal(*other) for other in others.values()]
        result = g.Neg(getattr(g, name)(turned, *constants, domain=domain.replace("ai.onnx", ""), **attrs))
        (y,) = kernelry.InferenceSession(model_of(g, result), device, fallback=False).run(None, g.feeds)
        check(-y, reference, [x, *constants])


@pytest.mark.parametrize("shape", [(3, 21, 16700), (2, 509, 1036)])
@pytest.mark.parametrize(
    ("op", "attrs", "reference"),
    [
        ("LogSoftmax", {"axis": 1}, lambda x: special.log_softmax(x, 1)),
        ("Hardmax", {"axis": 1}, lambda x: 1.0 * (np.arange(x.shape[1])[:, None] == x.argmax(1, keepdims=True))),
        ("LpNormalization", {"axis": 1}, lambda x: x / np.linalg.norm(x, axis=1, keepdims=True)),
        ("MeanVarianceNormalization", {"axes": [1]}, lambda x: (x - x.mean(1)[:, None]) / x.std(1)[:, None]),
    ],
)
def test_large_calls_across_the_memory(device, shape, op, attrs, reference):
    x = random_array(0, shape)
    check(kernelry.get_kernel(f"ai.onnx.{op}", device=device)(x=x, attrs=attrs)["y"], reference, [x])


@pytest.mark.parametrize("axis", [0, 1])
def test_a_long_softmax_passes_over_masked_terms_and_keeps_nan(device, axis):
    x = np.tile(random_array(0, (1, 40000)), (8, 1))
    x[1, :39000], x[2, 20000], x[3, 17], x[4], x[5] = -np.inf, np.nan, np.inf, -np.inf, x[5] * 300
    with np.errstate(invalid="ignore"):
        expected = special.softmax(x.astype(float), 1)
    y = kernelry.get_kernel("ai.onnx.Softmax", device=device)(x=x if axis else x.T.copy(), attrs={"axis": axis})["y"]
    np.testing.assert_allclose(y if axis else y.T, expected, rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("shape", [(3, 20001), (1, 600004)])
@pytest.mark.parametrize(
    ("op", "reference"),
    [
        ("Softmax", special.softmax),
        ("LpNormalization", lambda x, axis: x / np.linalg.norm(x, axis=axis, keepdims=True)),
        ("MeanVarianceNormalization", lambda x, axis: standardized(x, axis, 0)),
    ],
)
def test_parts_of_a_long_row_count_by_their_sizes(device, shape, op, reference):
    # The ramp gives each part a centre of its own.
    x = random_array(0, shape) + np.linspace(-3, 3, shape[1], dtype=np.float32)
    attrs = {"axes": [1]} if "Variance" in op else {"axis": 1}
    kernel = kernelry.get_kernel(f"ai.onnx.{op}", device=device)
    assert device.kind == "cpu" or len(kernel.explain(x=x, attrs=attrs)["dispatches"]) == 2
    check(kernel(x=x, attrs=attrs)["y"], lambda x: reference(x, 1), [x])


@pytest.mark.parametrize(("shape", "axis"), [((1 << 15, 33), 1), ((1 << 12, 256), 1), ((1, 20, 52500), 1)])
def test_a_large_softmax_has_tiles_that_fit_its_rows(device, shape, axis):
    x = random_array(0, shape)
    y = kernelry.get_kernel("ai.onnx.Softmax", device=device)(x=x, attrs={"axis": axis})["y"]
    check(y, lambda x: special.softmax(x, axis), [x])


@pytest.mark.parametrize("centred", [True, False])
def test_more_tensors_than_a_browser_binds_and_very_long_rows(browser, centred):
    op = "com.microsoft.SkipLayerNormalization" if centred else "com.microsoft.SkipSimplifiedLayerNormalization"
    width = 40 if centred else 20000
    x, skip, gamma, beta, bias = (random_array(i, (3, width)[i > 1 :], np.float16) for i in range(5))
    inputs = {"input": x, "skip": skip, "gamma": gamma, "bias": bias} | ({"beta": beta} if centred else {})
    wanted = dict.fromkeys(["outputT", "meanT", "invStdT", "residualT"])
    got = kernelry.get_kernel(op, device=browser)(**inputs, outputs=wanted)
    s = x.astype(np.float64) + skip + bias
    mean = s.mean(1, keepdims=True) * centred
    inverse = ((s - mean) ** 2).mean(1, keepdims=True) ** -0.5
    for key, expected in zip(wanted, [(s - mean) * inverse * gamma + beta * centred, mean, inverse, s], strict=True):
        assert_close(got[key], expected, 3e-6)


@pytest.mark.parametrize("shape", [(9,), (5, 3), (3, 4, 50, 9)])
def test_batch_normalization_trains(device, shape):
    g = Graph(opset=15)
    x = g.input(*shape)
    vectors = [g.normal(*(shape[1:2] or [1])) for _ in range(4)]
    outputs = g.BatchNormalization(x, *vectors, outputs=3, training_mode=1, momentum=0.75)
    rows = np.moveaxis(g.feeds[x].astype(np.float64).reshape(len(g.feeds[x]), len(vectors[0]), -1), 1, 2)
    y = np.moveaxis(standardized(rows, (0, 1)) * vectors[0] + vectors[1], 2, 1).reshape(shape)
    expected = [y, vectors[2] * 0.75 + rows.mean((0, 1)) / 4, vectors[3] * 0.75 + rows.var((0, 1)) / 4]
    for got, wanted in zip(g.session(*outputs, device=device).run(None, g.feeds), expected, strict=True):
        assert_close(got, wanted, 3e-6 * (1 + np.abs(wanted)))


def test_batch_normalization_with_axes_in_any_order():
    rng = np.random.default_rng(0)
    for _ in range(24):
        shape, order, spatial = drawn_shape(rng), rng.permutation(4), pick(rng, [0, 1, 1])
        g = Graph(pick(rng, [np.float16, np.float32, np.float64]), opset=7)
        x = g.normal(*shape)
        turned = g.Transpose(g.input(value=np.ascontiguousarray(x.transpose(order))), perm=np.argsort(order).tolist())
        vectors = [np.abs(g.normal(*shape[1 : 2 if spatial else 4])) + g.dtype(0.5) for _ in range(4)]
        (y,) = g.session(g.Neg(g.BatchNormalization(turned, *vectors, spatial=spatial, epsilon=0.25))).run(
            None, g.feeds
        )
        arrays = [x, *(v[:, None, None] if spatial else v for v in vectors)]
        check(-y, lambda x, scale, b, mean, var: (x - mean) / np.sqrt(var + 0.25) * scale + b, arrays)


def test_a_batch_normalization_that_trains_is_not_folded():
    g = Graph(opset=15)
    vectors = [np.abs(g.normal(3)) for _ in range(4)]
    y = g.BatchNormalization(g.Conv(g.input(2, 2, 5, 5), g.normal(3, 2, 1, 1)), *vectors, training_mode=1)
    (got,) = g.session(y).run(None, g.feeds)
    np.testing.assert_allclose(got.mean((0, 2, 3)), vectors[1], atol=1e-5)


def agree_with_onnx_runtime(g, outputs, device):
    model = model_of(g, *outputs)
    theirs = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, g.feeds)
    for got, expected in zip(kernelry.InferenceSession(model, device).run(None, g.feeds), theirs, strict=True):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(got, expected, 1e-5, 3e-6)


def test_gated_rms_norm_is_as_in_onnx_runtime(device):
    g = Graph()
    y = g.GatedRMSNorm(g.input(2, 3, 32), g.normal(16), g.input(2, 3, 32), domain="com.microsoft")
    agree_with_onnx_runtime(g, [y], device)


@pytest.mark.parametrize("everything", [False, True])
def test_embeddings_are_as_in_onnx_runtime(device, everything):
    g = Graph()

    def ids(limit, rows=3):
        return g.input(value=g.random.integers(limit, size=(rows, 7), dtype=np.int32))

    mask = g.input(value=np.int32(np.arange(7) < np.c_[[7, 0, 4]]))
    segments, table, positions = (ids(2), g.normal(2, 24), ids(9, 1)) if everything else ("", "", "")
    inputs = [ids(50), segments, g.normal(50, 24), g.normal(9, 24), table, g.normal(24), g.normal(24), mask, positions]
    outputs = g.EmbedLayerNormalization(*inputs, outputs=3 if everything else 2, domain="com.microsoft")
    agree_with_onnx_runtime(g, outputs, device)


@pytest.mark.parametrize("op", CALLS)
def test_an_empty_batch(device, op):
    attrs, others, _ = CALLS[op](np.random.default_rng(1), (0, 4, 3, 2))
    shapes = {"data" if "Bias" in op else "x": (0, 4, 3, 2), **others}
    inputs = {key: np.ones(shape, np.float32) for key, shape in shapes.items()}
    (y,) = kernelry.get_kernel(op, device=device)(**inputs, attrs=attrs).values()
    assert y.shape == (0, 4, 3, 2)


@pytest.mark.parametrize(("shape", "axis"), [((3, 50), 1), ((300, 20), 0), ((1, 300000), 1)])
def test_a_small_log_probability_keeps_its_digits(device, shape, axis):
    x = np.moveaxis(np.full(shape, -30, np.float32), axis, 0)
    x[7] = 0
    y = kernelry.get_kernel("ai.onnx.LogSoftmax", device=device)(x=np.moveaxis(x, 0, axis), attrs={"axis": axis})["y"]
    np.testing.assert_allclose(y.take(7, axis), -np.log1p((shape[axis] - 1) * np.exp(-30)), 1e-5)
