"""kernelry.backend, and through it ONNX's own tests of the operators that kernelry has."""

import re
import warnings

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

import kernelry

OPERATORS = {name.removeprefix("ai.onnx.") for name in kernelry.list_kernels()} | {"Constant"}
# The documented limits. A case may be refused for one of these, and for nothing else.
LIMITS = "|".join(
    [
        r"type .* is not supported",
        "sequences, maps and optionals",
        r"MaxPool\): there are 2 outputs",
        r"MaxPool\): x is u?int8",
        r"(Reduce\w+|MatMul)\): \w is u?int",
        "training_mode is 1",
        "WebGPU has no float64",
        "the opset of ai.onnx is [1-6],",
    ]
)


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [case for case in collect_testcases() if {node.op_type for node in case.model.graph.node} <= OPERATORS]


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def test_onnxs_node_tests(cases, device, request):
    # Each new shader takes a software GPU a while, so by default it gets a sample.
    step = 7 if device.kind == "webgpu" and not request.config.getoption("--full") else 1
    failures, passed = [], 0
    for case in cases[::step]:
        try:
            prepared = kernelry.backend.prepare(case.model, device.kind.upper(), fallback=False)
            for inputs, outputs in case.data_sets:
                for got, expected in zip(
                    prepared.run(list(map(as_array, inputs))), map(as_array, outputs), strict=True
                ):
                    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
                    rtol = 2.0**-6 if got.dtype.name == "bfloat16" else case.rtol  # as in ONNX's own runner
                    np.testing.assert_allclose(got.astype(np.float64), expected.astype(np.float64), rtol, case.atol)
            passed += 1
        except (kernelry.Error, AssertionError) as error:
            if not (isinstance(error, kernelry.Error) and re.search(LIMITS, str(error))):
                failures.append(f"{case.name}: {' '.join(str(error).split())[:300]}")
    assert not failures, "\n".join(failures)
    assert passed > 0.6 * len(cases[::step]) > 40


def test_run_node_and_devices():
    node = helper.make_node("Unsqueeze", ["x"], ["y"], axes=[0])
    assert kernelry.backend.run_node(node, [np.float32([1, 2])], opset_version=11)["y"].tolist() == [[1, 2]]
    assert [kernelry.backend.supports_device(name) for name in ("CPU", "WEBGPU", "CUDA")] == [True, True, False]
