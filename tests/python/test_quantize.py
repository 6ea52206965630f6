"""Quantization, and the small operators around a language model, where their packages' cases do not reach."""

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper

import kernelry
import zoo
from graphs import Graph, operators

GATHER = "GatherBlockQuantized"


def test_quantized_minilm_as_published(device):
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    session = kernelry.InferenceSession(path, device, fallback=False)
    feeds = zoo.feeds("minilm", "real", 2, 9)
    (got,) = session.run(None, feeds)
    assert operators(session.nodes()).count("ScaledMatMulInteger") == 36
    (peer,) = onnxruntime.InferenceSession(path).run(None, feeds)
    (exact,) = onnxruntime.InferenceSession(zoo.published_minilm()).run(None, feeds)
    # A last bit can move an activation to the next level, so the two runtimes differ by some of the quantization error.
    error = np.linalg.norm(peer - exact)
    assert np.linalg.norm(got - exact) <= 1.5 * error
    assert np.linalg.norm(got - peer) <= 0.5 * error


def test_quotients_near_ties_round_as_ieee_division_does(any_device):
    random = np.random.default_rng(0)
    scale = np.exp(random.uniform(-20, 20, 20000)).astype(np.float32)
    ties = (random.integers(-32000, 32000, scale.size) + np.float32(0.5)).astype(np.float32) * scale
    x = (ties.view(np.int32) + random.integers(-1, 2, scale.size, np.int32)).view(np.float32)
    quantize = kernelry.get_kernel("ai.onnx.QuantizeLinear", device=any_device)
    y = quantize(x=x, y_scale=scale, attrs={"axis": 0, "output_dtype": TensorProto.INT16})["y"]
    np.testing.assert_array_equal(y, np.rint(x / scale))


def test_dynamic_quantization_of_a_long_tensor(device):
    x = np.random.default_rng(0).standard_normal(600001, np.float32)
    x[-1], x[540000] = 7, -9
    scale = np.float32(16) / np.float32(255)
    got = kernelry.get_kernel("ai.onnx.DynamicQuantizeLinear", device=device)(x=x)
    assert (got["y_scale"], got["y_zero_point"]) == (scale, 143)
    np.testing.assert_array_equal(got["y"], np.clip(np.rint(x / scale) + 143, 0, 255))


def test_an_integer_product_with_constant_weights(any_device):
    g = Graph()
    a = g.random.integers(0, 256, (2, 60, 301), np.uint8)
    b = g.random.integers(-128, 128, (301, 150), np.int8)
    zeros = g.random.integers(-128, 128, 150, np.int8)
    session = g.session(g.MatMulInteger(g.input(value=a), b, np.uint8(3), zeros), device=any_device, fallback=False)
    for fed in (a, 255 - a):
        np.testing.assert_array_equal(session.run(None, {"x0": fed})[0], (fed - np.int64(3)) @ (b - np.int64(zeros)))


def nibbles(name, values, element):
    flat = np.append(values.ravel() & 15, [0] * (values.size % 2)).astype(np.uint8)
    return helper.make_tensor(name, element, values.shape, (flat[::2] | flat[1::2] << 4).tobytes(), raw=True)


def gather_model(element, with_zeros, columns=40):
    """With what it should give for all rows."""
    random, low = np.random.default_rng(0), -8 * (element == TensorProto.INT4)
    data, zeros = random.integers(low, low + 16, (5, columns)), random.integers(low, low + 16, (5, 3)) * with_zeros
    scales = random.standard_normal((5, 3), np.float32)
    constants = [nibbles("data", data, element), numpy_helper.from_array(scales, "scales")]
    constants += [nibbles("zeros", zeros, element)] * with_zeros
    inputs = ["data", "ids", "scales"] + ["zeros"] * with_zeros
    node = helper.make_node(GATHER, inputs, ["y"], domain="com.microsoft", block_size=16)
    ids = helper.make_tensor_value_info("ids", TensorProto.INT64, ["n"])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(
        helper.make_graph([node], "g", [ids], [y], constants), opset_imports=opsets, ir_version=10
    )
    blocks = np.arange(columns) // 16
    return model, (data - zeros[:, blocks]).astype(np.float32) * scales[:, blocks]


@pytest.mark.parametrize("with_zeros", [False, True])
@pytest.mark.parametrize("element", [TensorProto.INT4, TensorProto.UINT4])
def test_a_table_of_4_bit_elements(element, with_zeros, device):
    model, table = gather_model(element, with_zeros)
    ids = np.int64([4, 1, -2, 0])
    for session in (
        kernelry.InferenceSession(model.SerializeToString(), device, fallback=False),
        onnxruntime.InferenceSession(model.SerializeToString()),
    ):
        np.testing.assert_array_equal(session.run(None, {"ids": ids})[0], table[ids])


def test_a_table_of_4_bit_elements_with_odd_rows_or_other_readers():
    with pytest.raises(kernelry.Error, match="its last size must be even"):
        kernelry.InferenceSession(gather_model(TensorProto.INT4, False, 41)[0].SerializeToString(), "cpu")
    model, _ = gather_model(TensorProto.INT4, False)
    model.graph.node.append(helper.make_node("Identity", ["data"], ["copy"]))
    model.graph.output.append(helper.make_tensor_value_info("copy", TensorProto.INT4, None))
    session = kernelry.InferenceSession(model.SerializeToString(), "cpu")
    (data,) = [numpy_helper.to_array(given) for given in model.graph.initializer if given.name == "data"]
    np.testing.assert_array_equal(session.run(["copy"], {"ids": np.int64([0])})[0], data, strict=True)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(
    ("shape", "k"),
    [((1, 70001), 1), ((1, 70001), 700), ((2, 4500), 4500), ((300, 7), 2), ((2, 600, 3), 5), ((3, 1), 1)],
)
def test_top_k_is_the_start_of_a_stable_sort(shape, k, largest, device):
    x = np.random.default_rng(0).integers(-200, 200, shape).astype(np.float32)
    got = kernelry.get_kernel("ai.onnx.TopK", device=device)(x=x, k=k, attrs={"axis": 1, "largest": largest})
    order = np.argsort(-x if largest else x, axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(got["indices"], order)
    np.testing.assert_array_equal(got["values"], np.take_along_axis(x, order, 1))


def test_the_operators_of_a_decoder_in_one_model(device):
    g = Graph(opset=24)
    start = g.ReduceSum(g.input(value=np.int64([[1, 1, 0], [1, 1, 1]])), [1], keepdims=0)
    angles = g.Mul(g.Reshape(g.Cast(start, to=TensorProto.FLOAT), [2, 1, 1]), g.normal(4))
    key = g.RotaryEmbedding(g.Transpose(g.input(2, 1, 3, 8), perm=[0, 2, 1, 3]), g.Cos(angles), g.Sin(angles))
    cache = g.TensorScatter(g.input(2, 3, 5, 8), key, start)
    g.checked(cache, g.ArgMax(cache, axis=2), *g.TopK(cache, [2], outputs=2), device=device)
