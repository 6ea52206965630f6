"""Products and convolutions of bytes with drawn shapes, types and attributes, against sums in float64."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

import kernelry
from graphs import Graph, operators

BYTES = [np.uint8, np.int8]


@pytest.fixture
def draws(request, any_device):
    """Fewer on WebGPU, where each compiles a shader."""
    return (60 if any_device.kind == "cpu" else 2) * (10 if request.config.getoption("--full") else 1)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def levels(rng, shape, dtype):
    return np.asarray(rng.integers(0, 256, shape, np.uint8)).view(dtype)


def weights_of(rng, shape):
    """Half of them have a reduced range, for which some CPUs have other tiles."""
    dtype = pick(rng, BYTES)
    reduced = rng.integers(-64, 65, shape) + 128 * (dtype == np.uint8)
    return pick(rng, [reduced.astype(dtype), levels(rng, shape, dtype)])


def scales(rng, shape):
    return rng.uniform(0.01, 0.02, shape).astype(np.float32)


def quantization_of(rng, reals):
    """A scale at which a few of them saturate, and a zero point."""
    scale = np.float32(np.abs(reals).max(initial=0.01) / 150)
    return {"y_scale": scale, "y_zero_point": levels(rng, (), pick(rng, BYTES))}


def assert_quantized(y, reals, y_scale, y_zero_point):
    """Four roundings in float32 may carry a quotient across a tie."""
    assert (y.shape, y.dtype) == (reals.shape, y_zero_point.dtype)
    limits, quotients = np.iinfo(y.dtype), reals / np.float64(y_scale)
    low, high = (
        np.clip(np.rint(quotients + way * 2.0**-22 * np.abs(quotients)) + y_zero_point, limits.min, limits.max)
        for way in (-1, 1)
    )
    assert ((low <= y) & (y <= high)).all()


def test_matrix_products(any_device, draws):
    rng = np.random.default_rng(0)
    exact, quantized = (
        kernelry.get_kernel(f"ai.onnx.{name}", device=any_device) for name in ("MatMulInteger", "QLinearMatMul")
    )
    for _ in range(draws):
        m, k, n = (pick(rng, [0, 1, 1, 2, 3, 7, 8, 16, 31, 64, 100, 133]) for _ in range(3))
        left, right = pick(rng, [((), ()), ((3,), ()), ((), (2,)), ((2, 1), (3,)), ((2,), (2,))])
        a, b = levels(rng, (*left, m, k), pick(rng, BYTES)), weights_of(rng, (*right, k, n))
        rows, columns = pick(rng, [(), (), (*left, m, 1)]), pick(rng, [(), (n,), (*right, 1, n)])
        zeros = {"a_zero_point": levels(rng, rows, a.dtype), "b_zero_point": levels(rng, columns, b.dtype)}
        zeros["b_zero_point"] *= pick(rng, [0, 1])
        sums = (a - zeros["a_zero_point"].astype(np.float64)) @ (b - zeros["b_zero_point"].astype(np.float64))
        np.testing.assert_array_equal(exact(a=a, b=b, **zeros)["y"], sums.astype(np.int32), strict=True)
        given = {"a_scale": scales(rng, rows), "b_scale": scales(rng, columns)}
        reals = sums * given["a_scale"] * given["b_scale"]
        output = quantization_of(rng, reals)
        assert_quantized(quantized(a=a, b=b, **zeros, **given, **output)["y"], reals, **output)


@pytest.mark.parametrize("weight", [-128, -65, -64, 64, 65, 127])
@pytest.mark.parametrize("isa", kernelry.instruction_sets())
def test_pairs_of_products_do_not_saturate(isa, weight):
    a, b = np.full((7, 300), 255, np.uint8), np.ones((300, 16), np.int8)
    b[-2:, -1] = weight
    g = Graph()
    constant, fed = g.MatMulInteger(g.input(value=a), b), g.MatMulInteger(a, g.input(value=b))
    for y in g.session(constant, fed, device=kernelry.Device("cpu", isa=isa)).run(None, g.feeds):
        np.testing.assert_array_equal(y, a.astype(np.int32) @ b)


@pytest.mark.parametrize(("m", "k", "n"), [(32, 64, 1), (63, 192, 33), (97, 128, 64), (200, 64, 100)])
def test_products_of_whole_matrix_tiles(m, k, n):
    rng = np.random.default_rng(m)
    a, b, zero = levels(rng, (2, m, k), pick(rng, BYTES)), levels(rng, (k, n), np.int8), levels(rng, n, np.int8)
    y = kernelry.get_kernel("ai.onnx.MatMulInteger", device="cpu")(a=a, b=b, b_zero_point=zero)["y"]
    np.testing.assert_array_equal(y, a.astype(np.int32) @ (b.astype(np.int32) - zero))


def convolved(x, w, group, pads, strides, dilations):
    axes = x.ndim - 2
    x = np.pad(x, [(0, 0), (0, 0), *zip(pads[:axes], pads[axes:], strict=True)])
    spans = [(taps - 1) * apart + 1 for taps, apart in zip(w.shape[2:], dilations, strict=True)]
    patches = np.lib.stride_tricks.sliding_window_view(x, spans, tuple(range(2, x.ndim)))
    patches = patches[(..., *(slice(None, None, step) for step in (*strides, *dilations)))]
    summed = ([1, *range(-axes, 0)], list(range(1, w.ndim)))
    parts = [np.tensordot(p, f, summed) for p, f in zip(np.split(patches, group, 1), np.split(w, group), strict=True)]
    return np.moveaxis(np.concatenate(parts, -1), -1, 1)


def drawn_convolution(rng):
    """x, w and the attributes."""
    axes, group = pick(rng, [1, 2, 2, 2, 3]), pick(rng, [1, 1, 1, 2, 3, 20])
    inputs, outputs = (1, 1) if group == 20 else (pick(rng, [1, 3, 4, 18]), pick(rng, [1, 2, 16, 35, 70]))
    taps, dilations, strides = (rng.integers(1, high, axes) for high in (4, 3, 3))
    if rng.integers(4) == 0:
        taps[:] = strides[:] = 1
    sizes = (taps - 1) * dilations + rng.integers(1, [250, 14, 6][axes - 1], axes)
    pads = rng.integers(0, 3, 2 * axes) * pick(rng, [0, 1])
    x = levels(rng, (pick(rng, [1, 2]), group * inputs, *sizes), pick(rng, BYTES))
    w = weights_of(rng, (group * outputs, inputs, *taps))
    return x, w, {"group": group, "pads": pads.tolist(), "strides": strides.tolist(), "dilations": dilations.tolist()}


@pytest.mark.parametrize("stride", [1, 2])
def test_a_convolution_whose_lines_end_inside_matrix_tiles(stride):
    rng = np.random.default_rng(0)
    x, w = levels(rng, (2, 64, 5, 75), np.uint8), levels(rng, (40, 64, 3, 3), np.int8)
    attrs = {"group": 1, "pads": [1] * 4, "strides": [stride] * 2, "dilations": [1, 1]}
    y = kernelry.get_kernel("ai.onnx.ConvInteger", device="cpu")(x=x, w=w, attrs=attrs)["y"]
    np.testing.assert_array_equal(y, convolved(x.astype(np.float64), w, **attrs))


def test_convolutions(any_device, draws):
    rng = np.random.default_rng(0)
    exact, quantized = (
        kernelry.get_kernel(name, device=any_device) for name in ("ai.onnx.ConvInteger", "com.microsoft.QLinearConv")
    )
    for draw in range(draws):
        x, w, attrs = drawn_convolution(rng)
        x = np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1) if draw % 3 == 2 else x
        channels = pick(rng, [(), (len(w),)])
        zeros = {"x_zero_point": levels(rng, (), x.dtype), "w_zero_point": levels(rng, channels, w.dtype)}
        zeros["w_zero_point"] *= pick(rng, [0, 1])
        weights = (w.T - zeros["w_zero_point"].astype(np.float64)).T
        sums = convolved(x - np.float64(zeros["x_zero_point"]), weights, **attrs)
        np.testing.assert_array_equal(exact(x=x, w=w, **zeros, attrs=attrs)["y"], sums.astype(np.int32), strict=True)
        given = {"x_scale": scales(rng, ()), "w_scale": scales(rng, channels)}
        given["B"] = rng.integers(-9999, 9999, len(w), np.int32)
        reals = (np.moveaxis(sums, 1, -1) + given["B"]) * given["x_scale"] * given["w_scale"]
        output, last = quantization_of(rng, reals), draw % 2
        image = np.moveaxis(x, 1, -1) if last else x
        y = quantized(x=image, w=w, **zeros, **given, **output, attrs={**attrs, "channels_last": last})["y"]
        assert_quantized(y if last else np.moveaxis(y, 1, -1), reals, **output)


def test_layers_of_a_model_as_in_onnx_runtime(device):
    """The scales are powers of two and the weights small, so that it is exact too, on any CPU."""
    g = Graph(opset=21)

    def layer(x, shape, **attrs):
        weights = g.random.integers(-20, 20, shape, np.int8)
        bias = g.random.integers(-999, 999, shape[0], np.int32)
        own = (np.float32(0.5), np.uint8(120))
        return g.QLinearConv(x, *own, weights, np.float32(2**-6), np.int8(0), *own, bias, **attrs)

    y = layer(g.input(value=levels(g.random, (2, 3, 19, 17), np.uint8)), (24, 3, 3, 3), auto_pad="SAME_LOWER")
    y = layer(layer(y, (24, 1, 3, 3), group=24, strides=[2, 2], pads=[1] * 4), (10, 24, 1, 1))
    last = layer(g.Transpose(y, perm=[0, 2, 3, 1]), (7, 10, 2, 2), channels_last=1, domain="com.microsoft")
    model = g.model(y, last)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    model.ir_version = 10
    ours = kernelry.InferenceSession(model.SerializeToString(), device, fallback=False).run(None, g.feeds)
    peers = onnxruntime.InferenceSession(model.SerializeToString()).run(None, g.feeds)
    for got, expected in zip(ours, peers, strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize("bias", [(50,), (7, 50)])
def test_fusing_a_dynamically_quantized_layer_keeps_its_result(device, bias):
    g = Graph()
    a, scale, zero = g.DynamicQuantizeLinear(g.input(2, 7, 33), outputs=3)
    sums = g.MatMulInteger(a, levels(g.random, (33, 50), np.int8), zero, np.zeros(50, np.int8))
    y = g.Add(g.normal(*bias), g.Mul(g.Cast(sums, to=TensorProto.FLOAT), g.Mul(scale, scales(g.random, 50))))
    fused, plain = (g.session(y, device=device, fallback=False, optimize=optimize) for optimize in (True, False))
    assert "ScaledMatMulInteger" in operators(fused.nodes())
    # A GPU may contract the product and the sum.
    tolerance = 0 if device.kind == "cpu" else 1e-5
    np.testing.assert_allclose(fused.run(None, g.feeds)[0], plain.run(None, g.feeds)[0], rtol=0, atol=tolerance)
