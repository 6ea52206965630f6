"""The ways in which an ONNX file can be written, and be wrong."""

import re

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import kernelry
from graphs import Graph


def load(model, device="cpu"):
    return kernelry.InferenceSession(model.SerializeToString(), device)


def refused(model, message):
    with pytest.raises(kernelry.Error, match=re.escape(message)):
        kernelry.InferenceSession(model.SerializeToString() if isinstance(model, onnx.ModelProto) else model, "cpu")


def layer():
    g = Graph()
    return g, g.Add(g.MatMul(g.input(2, 1200), g.normal(1200, 1000)), g.Neg(g.normal(9, 1, 1000)))


def assert_runs(path, g, y, device="cpu"):
    np.testing.assert_allclose(
        kernelry.InferenceSession(path, device).run(None, g.feeds)[0], g.expected(y)[0], atol=1e-3
    )


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, *map(np.dtype, "efdbhiqBHIQ?")], ids=str)
def test_initializers_raw_and_listed(dtype, raw):
    array = np.array([[0, 1, 100], [-3, -128, 7]]).astype(dtype)
    g = Graph()
    code = helper.np_dtype_to_tensor_dtype(array.dtype)
    g.constants.append(helper.make_tensor("c", code, array.shape, array.tobytes() if raw else array.ravel(), raw))
    (y,) = g.session(g.Transpose("c")).run(None, {})
    assert (y.dtype, y.tolist()) == (array.dtype, array.T.tolist())


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers_and_each_kind_of_constant(indices):
    values = numpy_helper.from_array(np.float32([7, 8]), "sparse")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])
    g = Graph()
    kinds = {
        "sparse_value": sparse,
        "value": values,
        "value_float": 0.0,
        "value_floats": [1.5],
        "value_int": -2,
        "value_ints": [3],
    }
    model = g.model("sparse", *(g.Constant(**{kind: value}) for kind, value in kinds.items()))
    model.graph.sparse_initializer.append(sparse)
    dense = [[0, 7, 0], [0, 0, 8]]
    assert [y.tolist() for y in load(model).run(None, {})] == [dense, dense, [7, 8], 0, [1.5], -2, [3]]


def test_an_initializer_that_is_also_an_input_can_be_fed(device):
    g = Graph()
    model = g.model(g.Mul(g.input(value=np.float32([1, 2])), g.Neg(np.float32([3, 3]))))
    model.graph.input.append(helper.make_tensor_value_info("c0", TensorProto.FLOAT, [2]))
    session = load(model, device)
    assert [each.name for each in (*session.get_inputs(), *session.get_overridable_initializers())] == ["x0", "c0"]
    for more, expected in (({}, [-3, -6]), ({"c0": np.float32([5, 6])}, [-5, -12]), ({}, [-3, -6])):
        assert session.run(None, g.feeds | more)[0].tolist() == expected


@pytest.mark.parametrize("padding", range(4))
def test_weights_at_any_address_of_a_mapped_file(tmp_path, device, padding):
    g, y = layer()
    model = g.model(y)
    model.producer_name = "p" * (padding + 1)
    onnx.save(model, tmp_path / "m.onnx")
    assert_runs(tmp_path / "m.onnx", g, y, device)


def test_a_mapped_file_that_is_overwritten_gives_an_error_and_no_crash(tmp_path):
    g, y = layer()
    onnx.save(g.model(y), tmp_path / "m.onnx")
    session = kernelry.InferenceSession(tmp_path / "m.onnx", "cpu")
    (tmp_path / "m.onnx").write_bytes(b"")
    with pytest.raises(kernelry.Error, match="has been overwritten"):
        session.run(None, g.feeds)


def save_external(g, y, folder):
    folder.mkdir()
    onnx.save(g.model(y), folder / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    return onnx.load(folder / "m.onnx", load_external_data=False)


def test_external_data_linked_as_in_hugging_faces_cache(tmp_path, device):
    g, y = layer()
    save_external(g, y, tmp_path / "blobs")
    assert_runs(tmp_path / "blobs/m.onnx", g, y, device)
    (tmp_path / "snap").mkdir()
    for name, blob in (("m.onnx", "1a"), ("m.data", "2b")):
        (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / blob)
        (tmp_path / "snap" / name).symlink_to(f"../blobs/{blob}")
    assert_runs(tmp_path / "snap/m.onnx", g, y, device)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("location", "../outside", "not inside the model's folder"),
        ("location", "a/../../outside", "not inside the model's folder"),
        ("location", "{}/outside", "not inside the model's folder"),
        ("location", "link", "a link that leaves the model's folder"),
        ("location", "gone", "cannot read"),
        ("offset", "4000000", "but that has only"),
        ("offset", "-1", "its offset is '-1'"),
        ("length", "8", "needs 4800000 bytes of data, but there are 8"),
    ],
)
def test_bad_external_data(tmp_path, key, value, message):
    model = save_external(*layer(), tmp_path / "model")
    (tmp_path / "outside").write_bytes((tmp_path / "model/m.data").read_bytes())
    (tmp_path / "model/link").symlink_to("../outside")
    refused(model, "must be loaded from its path")
    next(entry for entry in model.graph.initializer[0].external_data if entry.key == key).value = value.format(tmp_path)
    (tmp_path / "model/m.onnx").write_bytes(model.SerializeToString())
    refused(tmp_path / "model/m.onnx", message)


def field(tag, length):
    """The start of a protobuf field of that many bytes."""
    groups = [length >> shift & 0x7F for shift in range(0, 42, 7)]
    return bytes([tag << 3 | 2, *(group | 0x80 for group in groups), 0])


@pytest.mark.parametrize("external", [False, True])
def test_files_over_4_gb(tmp_path, external):
    """The file is sparse, and only its last row is touched."""
    rows, last = 1_100_000, np.arange(1024, dtype=np.float32)
    size = rows * last.nbytes
    g = Graph()
    model = g.model(g.Gather("table", g.input(value=np.int64(-1))))
    table = TensorProto(name="table", dims=[rows, 1024], data_type=TensorProto.FLOAT)
    if external:
        table.data_location = TensorProto.EXTERNAL
        table.external_data.add(key="location", value="m.data")
        model.graph.initializer.append(table)
        head = b""
        (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    else:
        head = table.SerializeToString() + field(9, size)
        head = model.graph.SerializeToString() + field(5, len(head) + size) + head
        model.ClearField("graph")
        head = model.SerializeToString() + field(7, len(head) + size) + head
    with open(tmp_path / ("m.data" if external else "m.onnx"), "wb") as file:
        file.write(head)
        file.seek(size - last.nbytes, 1)
        file.write(last.tobytes())
    assert (kernelry.InferenceSession(tmp_path / "m.onnx", "cpu").run(None, g.feeds)[0] == last).all()


FUNCTIONS = """
<ir_version: 10, opset_import: ["" : 18, "mine" : 1]>
main (float[2, 2] x) => (float[2, 2] y, float[2, 2] z) {
  y = mine.Outer <scale = 5.0> (x)
  zero = Constant <value_float = 0.0> ()
  z = mine.Inner (y, zero)
}
<domain: "mine", opset_import: ["" : 18, "mine" : 1]>
Outer <scale> (a) => (b) { b = mine.Inner <factor: float = @scale> (a) }
<domain: "mine", opset_import: ["" : 18]>
Inner <factor: float = 2.0> (a, low) => (b) {
  c = Constant <value_float: float = @factor> ()
  y = Mul (a, c)
  b = Clip (y, low)
}
"""


def test_functions_nest_with_attributes_defaults_and_absent_inputs(device):
    y, z = load(onnx.parser.parse_model(FUNCTIONS), device).run(None, {"x": np.float32([[1, -2], [3, 4]])})
    assert (y.tolist(), z.tolist()) == ([[5, -10], [15, 20]], [[10, 0], [30, 40]])


def test_a_function_that_calls_itself_or_an_unsupported_operator():
    refused(onnx.parser.parse_model(FUNCTIONS.replace("Mul (a, c)", "mine.Outer (a)")), "calls itself")
    refused(onnx.parser.parse_model(FUNCTIONS.replace("Mul", "Mystery")), "unsupported operators: ai.onnx.Mystery")


def test_all_unsupported_operators_are_listed_at_once():
    g = Graph()
    y = g.Riddle(g.Mystery(g.Relu(g.Mystery(g.input(2)))), domain="com.example")
    g.constants.append(helper.make_tensor("text", TensorProto.STRING, [1], [b"a"]))
    refused(g.model(y), "unsupported operators: ai.onnx.Mystery, com.example.Riddle")


@pytest.mark.parametrize(("opset", "expected"), [(7, 0.25), (12, 0.25), (13, 0.5), (29, 0.5)])
def test_meaning_follows_the_opset(device, opset, expected):
    g = Graph(opset=opset)
    y = g.Softmax(g.input(value=np.zeros((1, 2, 2), np.float32)), axis=1)
    assert (g.session(y, device=device).run(None, g.feeds)[0] == expected).all()


def test_old_opsets_give_shapes_as_attributes(device):
    g = Graph(opset=9)
    halves = g.Split(g.Unsqueeze(g.input(4, 6), axes=[0]), axis=2, outputs=2)
    y = g.ReduceSum(g.Slice(g.Squeeze(halves[1], axes=[0]), starts=[1], ends=[3], axes=[0]), axes=[1])
    g.checked(g.Clip(y, min=-0.5), halves[0], device=device)


def test_nodes_out_of_order():
    g = Graph()
    y = g.Neg(g.Abs(g.input(3)))
    g.nodes.reverse()
    assert g.session(y).run(None, g.feeds)[0].tolist() == (-np.abs(g.feeds["x0"])).tolist()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda m: m.graph.node[0].input.__setitem__(0, "lost"), "the node 'n0' (ai.onnx.Add) reads 'lost'"),
        (lambda m: m.graph.node[0].input.__setitem__(0, "Relu1_0"), "has a cycle"),
        (lambda m: m.graph.node[0].input.pop(), "the node 'n0' (ai.onnx.Add): the input b is missing"),
        (lambda m: m.graph.node[1].input.append("x0"), "there are 2 inputs, but the operator has 1"),
        (lambda m: m.graph.node[1].output.append("more"), "there are 2 outputs, but the operator has 1"),
        (lambda m: m.graph.node[1].output.__setitem__(0, "x0"), "'x0' is defined twice"),
        (lambda m: m.graph.node[1].attribute.append(helper.make_attribute("alpha", 1.0)), "no attribute 'alpha'"),
        (lambda m: setattr(m.graph.initializer[0], "data_type", TensorProto.INT32), "a is float32 and b is int32"),
        (lambda m: m.graph.initializer[0].dims.append(5), "needs 60 bytes of data, but there are 12"),
        (
            lambda m: setattr(m.graph.input[0].type.tensor_type, "elem_type", TensorProto.STRING),
            "string is not supported",
        ),
        (lambda m: setattr(m.graph.output[0], "name", "lost"), "nothing defines the output 'lost'"),
        (lambda m: setattr(m.opset_import[0], "version", 0), "the opset of ai.onnx is 0"),
        (lambda m: setattr(m.opset_import[0], "version", 999), "the opset of ai.onnx is 999"),
    ],
)
def test_a_wrong_model_is_refused_at_load(spoil, message):
    g = Graph()
    model = g.model(g.Relu(g.Add(g.input(3), g.normal(3))))
    spoil(model)
    refused(model, message)


def test_what_is_no_model(tmp_path):
    refused(b"", "has no graph")
    refused(b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer")
    refused(b"<!DOCTYPE html>", "HTML page")
    refused(tmp_path / "gone.onnx", "cannot read")
    refused(tmp_path, "cannot read")


def test_any_cut_or_changed_byte_gives_an_error_or_a_result():
    g = Graph()
    x = g.Conv(g.input(1, 2, 4), g.normal(2, 2, 3), pads=[1, 1])
    y = g.Concat(
        *g.Split(g.Gather(g.Reshape(g.Transpose(g.Relu(x), perm=[2, 0, 1]), [4, 2]), [1, 3]), [1, 1], outputs=2), axis=1
    )
    data = g.model(g.Softmax(y)).SerializeToString()
    damaged = [data[:end] for end in range(len(data))]
    damaged += [
        data[:i] + bytes([data[i] ^ bits]) + data[i + 1 :] for i in range(len(data)) for bits in (1, 8, 0x80, 0xFF)
    ]
    errors = 0
    for model in damaged:
        try:
            session = kernelry.InferenceSession(model, "cpu")
            session.nodes()
            session.run(None, g.feeds)
        except kernelry.Error:
            errors += 1
    assert len(data) < errors < len(damaged)
