"""MatMulNBits against NumPy in float64."""

from dataclasses import dataclass

import numpy as np
import onnx
import pytest

import kernelry
from graphs import Graph, operators
from support import BFLOAT16, LAYOUTS, assert_close, random_array

OP = "com.microsoft.MatMulNBits"


def packed(numbers, bits):
    """Rows of numbers as rows of bytes."""
    each = 8 // bits
    padded = np.pad(numbers, [(0, 0), (0, -numbers.shape[1] % each)])
    return sum(padded[:, i::each] << (i * bits) for i in range(each)).astype(np.uint8)


@dataclass
class Layer:
    inputs: dict
    attrs: dict
    weights: np.ndarray  # (K, N) in float64

    def check(self, y, a):
        assert y.dtype == a.dtype
        a, k, block = a.astype(np.float64), self.attrs["K"], self.attrs["block_size"]
        bias = self.inputs.get("bias", np.zeros(1)).astype(np.float64)
        slack = (np.sqrt(k) + 4) * 2.0**-23 * np.abs(a)
        if self.attrs["accuracy_level"] == 4:
            for first in range(0, k, block):
                part = np.s_[..., first : first + block]
                slack[part] += 1.001 / 254 * np.abs(a[part]).max(-1, keepdims=True)
        assert_close(y, a @ self.weights + bias, slack @ np.abs(self.weights) + 2.0**-21 * np.abs(bias))


def random_layer(k, n, dtype=np.float32, bits=4, block=32, zeros=None, bias=False, level=0, numbers=None):
    random, blocks = np.random.default_rng([k, n]), -(-k // block)
    numbers = random.integers(0, 2**bits, (n, blocks * block)) if numbers is None else numbers
    inputs = {
        "B": packed(numbers, bits).reshape(n, blocks, -1),
        "scales": (random.standard_normal((n, blocks)) / 2**bits).astype(dtype),
    }
    points = np.full((n, blocks), 2 ** (bits - 1))
    if zeros == "packed":
        points = random.integers(0, 2**bits, (n, blocks))
        inputs["zero_points"] = packed(points, bits)
    if zeros == "typed":
        points = inputs["zero_points"] = random.uniform(0, 2**bits, (n, blocks)).astype(dtype)
    if bias:
        inputs["bias"] = random.standard_normal(n).astype(dtype)
    points, scales = (np.repeat(x.astype(np.float64), block, axis=1) for x in (points, inputs["scales"]))
    attrs = {"K": k, "N": n, "bits": bits, "block_size": block, "accuracy_level": level}
    return Layer(inputs, attrs, ((numbers - points) * scales)[:, :k].T)


def sweep(device, seeds):
    kernel = kernelry.get_kernel(OP, device=device)
    for seed in seeds:
        random = np.random.default_rng(seed)

        def pick(*choices, random=random):
            return choices[random.integers(len(choices))]

        k, dtype = pick(1, 15, 16, 40, 64, 129, 576, 1100), pick(np.float32, np.float32, np.float16, BFLOAT16)
        layer = random_layer(
            k,
            pick(1, 7, 16, 33, 64, 150),
            dtype,
            bits=pick(2, 4, 4, 8),
            block=pick(16, 32, 32, 64, 128, 256, 512, 2048),
            zeros=pick(None, "packed", "typed"),
            bias=pick(False, True),
            level=pick(0, 2, 4, 4),
        )
        a = random_array(seed, (*pick((), (1, 1), (2,), (3,), (7,), (2, 3, 3), (67,)), k), dtype, pick(*LAYOUTS))
        call = {key: device.tensor(x) if pick(False, True) else x for key, x in layer.inputs.items()}
        call.update(A=a, attrs=layer.attrs)
        eligible = kernel.explain(**call)["eligible"]
        for variant in eligible if device.kind == "cpu" else [pick(*eligible)]:
            layer.check(np.asarray(kernel(**call, variant=variant)["yT"]), a)


def test_seeded_calls(any_device):
    sweep(any_device, range(150 if any_device.kind == "cpu" else 2))


@pytest.mark.full
def test_more_seeded_calls(any_device):
    sweep(any_device, range(1000, 2500 if any_device.kind == "cpu" else 1060))


@pytest.mark.parametrize("isa", kernelry.instruction_sets())
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_integer_sums_have_room_for_the_largest_numbers(isa, bits):
    layer = random_layer(1024, 3, bits=bits, block=1024, level=4, numbers=np.full((3, 1024), 2**bits - 1))
    a = np.outer([1, -1], np.ones(1024)).astype(np.float32)
    kernel = kernelry.get_kernel(OP, device=kernelry.Device("cpu", isa=isa))
    layer.check(kernel(A=a, **layer.inputs, attrs=layer.attrs)["yT"], a)


def check_extreme_rows(device, level, **settings):
    layer, a = random_layer(70, 20, level=level), random_array(1, (6, 70))
    a[0, 40], a[1, 3] = np.nan, np.inf
    a[2:5] *= np.array([[0], [1e-30], [1e30]], np.float32)
    y = kernelry.get_kernel(OP, device=device)(A=a, **layer.inputs, attrs=layer.attrs, **settings)["yT"]
    assert np.isnan(y[0]).all()
    assert not np.isfinite(y[1]).any()
    layer.check(y[2:], a[2:])


@pytest.mark.parametrize("isa", kernelry.instruction_sets())
@pytest.mark.parametrize("level", [0, 4])
def test_an_extreme_row_spoils_no_other(isa, level):
    check_extreme_rows(kernelry.Device("cpu", isa=isa), level)


def test_an_extreme_row_spoils_no_other_in_bytes(browser):
    check_extreme_rows(browser, 4, variant="bytes")


@pytest.mark.parametrize(
    ("bits", "zeros", "dtype", "k", "tunables"),
    [
        (2, "packed", np.float16, 200, {"parts": 3}),
        (4, None, np.float32, 333, {"maxBindingBytes": 8192}),
        (8, None, BFLOAT16, 96, {"parts": 8}),
    ],
)
def test_products_of_bytes_on_the_gpu(bits, zeros, dtype, k, tunables):
    layer, a = random_layer(k, 70, dtype, bits, zeros=zeros, bias=True, level=4), random_array(1, (41, k), dtype)
    kernel = kernelry.get_kernel(OP, device="webgpu")
    layer.check(kernel(A=a, **layer.inputs, attrs=layer.attrs, variant="bytes", tunables=tunables)["yT"], a)
    exact = kernel.explain(A=a, **layer.inputs, attrs=layer.attrs | {"accuracy_level": 3})
    assert "bytes" not in exact["eligible"]


@pytest.mark.parametrize("rows", [1, 9, 130])
@pytest.mark.parametrize("level", [0, 4])
def test_bits_do_not_depend_on_the_threads(rows, level):
    layer, a = random_layer(1100, 700, zeros="packed", bias=True, level=level), random_array(1, (rows, 1100))
    results = [
        kernelry.get_kernel(OP, device=kernelry.Device("cpu", threads=threads))(A=a, **layer.inputs, attrs=layer.attrs)
        for threads in (1, 2, 7, 16)
    ]
    layer.check(results[0]["yT"], a)
    assert all(result["yT"].tobytes() == results[0]["yT"].tobytes() for result in results)


def test_one_tensor_serves_two_formats(device):
    wide = random_layer(32, 5, bits=8)
    numbers = np.stack([wide.inputs["B"] & 15, wide.inputs["B"] >> 4], axis=-1).reshape(5, 64).astype(int)
    narrow = random_layer(50, 5, block=64, numbers=numbers)
    kernel, b = kernelry.get_kernel(OP, device=device), device.tensor(wide.inputs["B"])
    for layer in (wide, narrow):
        a = random_array(1, (1, layer.attrs["K"]))
        layer.check(np.asarray(kernel(A=a, B=b, scales=layer.inputs["scales"], attrs=layer.attrs)["yT"]), a)


def test_a_model_whose_weights_lie_in_its_file(device, tmp_path):
    g, up, down = Graph(), random_layer(72, 96, bias=True), random_layer(96, 41, block=16, zeros="packed", level=4)
    x = g.input(1, 1, 72, declared=[1, "tokens", 72])
    hidden = g.MatMulNBits(x, up.inputs["B"], up.inputs["scales"], "", "", up.inputs["bias"], **up.attrs)
    y = g.MatMulNBits(hidden, *(w if w.ndim == 3 else w.ravel() for w in down.inputs.values()), **down.attrs)
    for node in g.nodes:
        node.domain = "com.microsoft"
    model = g.model(hidden, y)
    model.opset_import.add(domain="com.microsoft", version=1)
    onnx.save(model, tmp_path / "model.onnx")
    session = kernelry.InferenceSession(tmp_path / "model.onnx", device, fallback=False)
    for tokens in (30, 1, 1) if device.kind == "cpu" else (1, 1):
        a = random_array(tokens, (1, tokens, 72))
        got_hidden, got_y = session.run(None, {x: a})
        up.check(got_hidden, a)
        down.check(got_y, got_hidden)
    assert operators(session.nodes()) == ["MatMulNBits"] * 2
