"""What the seeded tests of operators with a state share."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from support import assert_close


def draws_for(request, device, cpu=60, webgpu=3):
    """Fewer on WebGPU, where each compiles shaders."""
    return range((cpu if device.kind == "cpu" else webgpu) * (10 if request.config.getoption("--full") else 1))


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def widened(inputs):
    return {name: x.astype(np.float64) if x.dtype.kind in "fV" else x for name, x in inputs.items()}


def assert_all_close(actual, expected):
    """The elements are sums that may cancel, so the absolute part follows the largest."""
    for name, wanted in expected.items():
        unit = 1e-8 if actual[name].dtype == np.float64 else 1
        assert_close(actual[name], wanted, unit * (1e-5 * np.abs(wanted) + 1e-6 * np.abs(wanted).max(initial=1)))


def onnxruntime_outputs(op, ports, inputs, outputs, attrs):
    domain, name = op.removeprefix("ai.onnx").rsplit(".", 1)
    node = helper.make_node(name, [port if port in inputs else "" for port in ports], outputs, domain=domain, **attrs)
    given = [
        helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), None) for n, x in inputs.items()
    ]
    graph = helper.make_graph([node], name, given, [onnx.ValueInfoProto(name=output) for output in outputs])
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    results = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    return dict(zip(outputs, results, strict=True))
