"""Small ONNX models, written as calls, and what they should compute."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import kernelry


class Graph:
    """g.Add(x, 1.0) adds a node and gives its output's name. Numbers and arrays become constants."""

    def __init__(self, dtype=np.float32, opset=18):
        self.dtype, self.opset = dtype, opset
        self.nodes, self.inputs, self.constants, self.feeds = [], [], [], {}
        self.random = np.random.default_rng(0)

    def normal(self, *shape):
        return self.random.standard_normal(shape).astype(self.dtype)

    def input(self, *shape, declared=None, value=None):
        name = f"x{len(self.inputs)}"
        self.feeds[name] = self.normal(*shape) if value is None else value
        element = helper.np_dtype_to_tensor_dtype(self.feeds[name].dtype)
        self.inputs.append(helper.make_tensor_value_info(name, element, declared or self.feeds[name].shape))
        return name

    def name_of(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value, self.dtype if isinstance(value, float) else None)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def __getattr__(self, op):
        def add(*inputs, outputs=1, **attrs):
            names = [f"{op}{len(self.nodes)}_{i}" for i in range(outputs)]
            self.nodes.append(
                helper.make_node(op, list(map(self.name_of, inputs)), names, f"n{len(self.nodes)}", **attrs)
            )
            return names[0] if outputs == 1 else names

        return add

    def model(self, *outputs):
        declared = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, declared, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)])

    def session(self, *outputs, device="cpu", **options):
        return kernelry.InferenceSession(self.model(*outputs).SerializeToString(), device, **options)

    def expected(self, *outputs):
        """From ONNX's reference evaluator, with all floats widened to float64."""

        def widened(array):
            return array.astype(np.float64) if array.dtype.kind == "f" else array

        model = self.model(*outputs)
        for tensor in model.graph.initializer:
            tensor.CopyFrom(numpy_helper.from_array(widened(numpy_helper.to_array(tensor)), tensor.name))
        for node in model.graph.node:
            if node.op_type == "Cast" and node.attribute[0].i in (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16):
                node.attribute[0].i = onnx.TensorProto.DOUBLE
        with np.errstate(all="ignore"):
            return ReferenceEvaluator(model).run(None, {name: widened(x) for name, x in self.feeds.items()})

    def checked(self, *outputs, device="cpu"):
        """The operators after rewriting, once the results have been found right."""
        session = self.session(*outputs, device=device, fallback=False)
        tolerance = {2: 1e-2, 4: 1e-5, 8: 1e-12}[np.dtype(self.dtype).itemsize]
        for got, expected in zip(session.run(None, self.feeds), self.expected(*outputs), strict=True):
            assert got.shape == expected.shape
            np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance * np.abs(expected).max())
        return operators(session.nodes())


def operators(nodes):
    return [node["op"].rsplit(".")[-1] for node in nodes]
