"""Packed ports, and what is particular to MatMulNBits on WebGPU. Whole numbers make every result exact."""

import numpy as np
import pytest
from onnx import helper

import kernelry
from graphs import Graph, operators

OP = "com.microsoft.MatMulNBits"


def packed(numbers, bits):
    per_byte = 8 // bits
    padded = np.pad(numbers, [(0, 0)] * (numbers.ndim - 1) + [(0, -numbers.shape[-1] % per_byte)])
    groups = padded.reshape(*padded.shape[:-1], -1, per_byte)
    return (groups << bits * np.arange(per_byte)).sum(-1).astype(np.uint8)


class Layer:
    def __init__(self, k, n, bits=4, block=32, zeros=None, bias=False, dtype=np.float32, seed=0):
        random = np.random.default_rng([seed, k, n])
        blocks = -(-k // block)
        numbers = random.integers(0, 1 << bits, (n, blocks, block))
        points = random.integers(0, 1 << bits, (n, blocks)) if zeros else np.full((n, blocks), 1 << bits - 1)
        scales = random.integers(-2, 3, (n, blocks))
        self.weights = ((numbers - points[..., None]) * scales[..., None]).reshape(n, -1)[:, :k].T
        self.bias = random.integers(-9, 9, n) * bias
        self.attrs = {"K": k, "N": n, "bits": bits, "block_size": block}
        self.inputs = {"B": packed(numbers, bits), "scales": scales.astype(dtype)}
        if zeros:
            self.inputs["zero_points"] = packed(points, bits) if zeros == "packed" else points.astype(dtype)
        if bias:
            self.inputs["bias"] = self.bias.astype(dtype)

    def __call__(self, a):
        return (a.astype(np.float64) @ self.weights + self.bias).astype(a.dtype)

    def node(self, g, x, **replaced):
        inputs = [(self.inputs | replaced).get(role, "") for role in ("B", "scales", "zero_points", "g_idx", "bias")]
        return g.MatMulNBits(x, *inputs, domain="com.microsoft", **self.attrs)


def activations(*shape, dtype=np.float32):
    return np.random.default_rng(1).integers(-3, 4, shape).astype(dtype)


def call(device, layer, a, replaced=None, **options):
    kernel = kernelry.get_kernel(OP, device=device)
    return np.asarray(kernel(A=a, **layer.inputs | (replaced or {}), attrs=layer.attrs, **options)["Y"])


def session_of(g, *outputs, device="webgpu"):
    model = g.model(*outputs)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return kernelry.InferenceSession(model.SerializeToString(), device, fallback=False)


@pytest.fixture(scope="module")
def gpu():
    return kernelry.Device.shared("webgpu")


@pytest.mark.parametrize("source", ["host", "device"])
def test_a_tensor_that_was_written_is_packed_again(gpu, source):
    first, second, a = Layer(64, 8), Layer(64, 8, seed=1), activations(1, 64)
    b = gpu.tensor(first.inputs["B"])
    for _ in range(2):
        np.testing.assert_array_equal(call(gpu, first, a, {"B": b}), first(a))
    written = second.inputs["B"] if source == "host" else gpu.tensor(second.inputs["B"])
    kernelry.get_kernel("ai.onnx.Identity", device=gpu)(x=written, outputs={"y": b})
    np.testing.assert_array_equal(call(gpu, second, a, {"B": b}), second(a))


def test_weights_that_a_node_computes(gpu):
    g, a = Graph(), activations(1, 64)
    first, second = Layer(64, 8), Layer(64, 8, seed=1)
    b = g.Cast(g.input(value=first.inputs["B"].astype(np.int32)), to=2)
    session = session_of(g, first.node(g, g.input(value=a), B=b, scales=g.input(value=first.inputs["scales"])))
    for layer in (first, second):
        feeds = {"x0": layer.inputs["B"].astype(np.int32), "x1": a, "x2": layer.inputs["scales"]}
        np.testing.assert_array_equal(session.run(None, feeds)[0], layer(a))


@pytest.mark.parametrize("packed_first", [True, False])
def test_a_constant_feeds_a_packed_port_and_another(packed_first):
    g, layer, a = Graph(), Layer(64, 8), activations(1, 64)
    b, x, rows = g.name_of(layer.inputs["B"]), g.input(value=a), g.input(value=np.array([5, 2]))
    makers = [lambda: layer.node(g, x, B=b), lambda: g.Gather(b, rows)]
    expected = [layer(a), layer.inputs["B"][[5, 2]]]
    order = [0, 1] if packed_first else [1, 0]
    for got, i in zip(session_of(g, *[makers[i]() for i in order]).run(None, g.feeds), order, strict=True):
        np.testing.assert_array_equal(got, expected[i])


def test_weights_are_bound_as_bytes(gpu):
    layer = Layer(64, 8)
    plan = kernelry.get_kernel(OP, device=gpu).explain(A=activations(1, 64), **layer.inputs, attrs=layer.attrs)
    (dispatch,) = plan["dispatches"]
    assert [binding["bytes"] for binding in dispatch["bindings"] if binding.get("input") == 1] == [64 * 8 // 2]


@pytest.mark.parametrize(("variant", "zeros"), [("matvec", "packed"), ("matvec", "typed"), ("tiled", "packed")])
def test_tensors_are_split_to_fit_bindings(browser, variant, zeros):
    layer, a = Layer(160, 700, zeros=zeros, bias=True), activations(7, 160)
    options = {"variant": variant, "tunables": {"maxBindingBytes": 12288}}
    plan = kernelry.get_kernel(OP, device=browser).explain(A=a, **layer.inputs, attrs=layer.attrs, **options)
    assert max(binding["bytes"] for each in plan["dispatches"] for binding in each["bindings"]) <= 12288
    np.testing.assert_array_equal(call(browser, layer, a, **options), layer(a))


@pytest.mark.full
def test_weights_past_the_default_binding(browser):
    k, n = 8192, 33000
    b = np.full((n, k // 128, 64), 0x99, np.uint8)
    scales = np.repeat(np.arange(n, dtype=np.float32) % 101, k // 128)
    attrs = {"K": k, "N": n, "block_size": 128}
    y = kernelry.get_kernel(OP, device=browser)(A=np.ones(k, np.float32), B=b, scales=scales, attrs=attrs)["Y"]
    np.testing.assert_array_equal(y, np.arange(n) % 101 * k)


def test_too_long_a_column_is_refused(gpu):
    k = (1 << 19) + 32
    with pytest.raises(kernelry.Error, match="on WebGPU it can be at most"):
        call(gpu, Layer(k, 1), activations(1, k))


@pytest.mark.full
@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("block", [16, 32, 64, 256])
@pytest.mark.parametrize("zeros", [None, "packed", "typed"])
def test_every_format(gpu, bits, block, zeros):
    for m, k, dtype in [(1, 1024, np.float16), (2, 331, np.float32), (13, 520, np.float16), (40, 258, np.float32)]:
        layer, a = Layer(k, 37, bits, block, zeros, dtype=dtype), activations(m, k, dtype=dtype)
        with np.errstate(over="ignore"):
            np.testing.assert_array_equal(call(gpu, layer, a), layer(a))


@pytest.mark.parametrize(("rows", "dtype"), [(1, np.float16), (3, np.float32)])
def test_siblings_join_on_the_gpu_only(rows, dtype):
    g, a = Graph(dtype), activations(1, rows, 96, dtype=dtype)
    layers = [Layer(96, n, zeros="packed", bias=True, dtype=dtype) for n in (72, 128, 10)]
    layers[1].inputs["scales"] = layers[1].inputs["scales"].ravel()
    x = g.input(value=a)
    outputs = [layer.node(g, x) for layer in layers]
    session = session_of(g, *outputs)
    assert operators(session.nodes()) == ["MatMulNBits", "Slice", "Slice", "Slice"]
    for got, layer in zip(session.run(None, g.feeds), layers, strict=True):
        np.testing.assert_array_equal(got, layer(a))
    assert operators(session_of(g, *outputs, device="cpu").nodes()) == ["MatMulNBits"] * 3


@pytest.mark.parametrize("other", [{"bits": 8}, {"block": 16}, {"zeros": "typed"}, {"zeros": None}, {"bias": True}])
def test_siblings_of_another_format_stay_apart(other):
    g = Graph()
    x = g.input(1, 64)
    outputs = [Layer(64, 64, zeros="packed").node(g, x), Layer(64, 64, **{"zeros": "packed"} | other).node(g, x)]
    assert operators(session_of(g, *outputs).nodes()) == ["MatMulNBits"] * 2


def test_a_wrong_sibling_is_still_reported():
    g, layer = Graph(), Layer(64, 64)
    x = g.input(1, 64)
    outputs = [layer.node(g, x), layer.node(g, x, scales=np.ones(5, np.float32))]
    with pytest.raises(kernelry.Error, match=r"is \[5\], but N = 64"):
        session_of(g, *outputs).run(None, g.feeds)
