"""ONNX Runtime as a contestant, on the CPU and on WebGPU."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

from problems import Array
from timing import Contestant

NAME = "ONNX Runtime"
_UNCHECKED = {"validationMode": "disabled", "enableRobustness": "0"}
_CAPTURED = {"enableGraphCapture": "1"}

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
ort.disable_telemetry_events()


def _node(op: str, inputs: list[str], output: str, attrs: dict[str, Any]) -> onnx.NodeProto:
    domain, name = op.rsplit(".", 1)
    return helper.make_node(name, inputs, [output], name=output, domain=domain.removeprefix("ai.onnx"), **attrs)


def _external(name: str, array: Array) -> onnx.TensorProto:
    """A constant whose data is handed over in memory, since large ones are slow to serialize."""
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    tensor = onnx.TensorProto(name=name, dims=array.shape, data_type=element, data_location=onnx.TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="memory")
    return tensor


def _session(
    nodes: list[onnx.NodeProto], inputs: dict[str, Array], constants: dict[str, Array], options: ort.SessionOptions
) -> ort.InferenceSession:
    like = next(iter({**inputs, **constants}.values()))
    element = helper.np_dtype_to_tensor_dtype(like.dtype)
    graph = helper.make_graph(
        nodes,
        "bench",
        [helper.make_tensor_value_info(name, element, array.shape) for name, array in inputs.items()],
        [helper.make_tensor_value_info("y", element, None)],
        [_external(name, array) for name, array in constants.items()],
    )
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
    values = [ort.OrtValue.ortvalue_from_numpy(array) for array in constants.values()]
    if values:
        options.add_external_initializers(list(constants), values)
    model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
    return ort.InferenceSession(model.SerializeToString(), options)


def cpu_session(
    op: str, inputs: dict[str, Array], constants: dict[str, Array], attrs: dict[str, Any], threads: int
) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    return _session([_node(op, [*inputs, *constants], "y", attrs)], inputs, constants, options)


def bound(session: ort.InferenceSession, inputs: dict[str, Array], y: Array) -> Contestant:
    """With its inputs and its output bound beforehand, which is its fastest way."""
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    binding.bind_output("y", "cpu", 0, y.dtype, y.shape, y.ctypes.data)
    return Contestant(NAME, lambda: session.run_with_iobinding(binding))


@cache
def _webgpu_device() -> Any:
    import onnxruntime_ep_webgpu as provider

    # Without this it lists no device where the system does not show the GPU, as in many virtual machines.
    # It still takes the fastest adapter.
    os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"
    ort.register_execution_provider_library("webgpu", provider.get_library_path())
    return next(device for device in ort.get_ep_devices() if device.ep_name == provider.get_ep_name())


def webgpu_memory() -> Any:
    return _webgpu_device().memory_info(ort.OrtDeviceMemoryType.DEFAULT)


def on_webgpu(
    op: str,
    inputs: list[list[Array]],
    attrs: dict[str, Any],
    rows: Array,
    check: Callable[[Array], None],
    count: int = 24,
) -> Contestant:
    """`count` back-to-back nodes whose inputs live on the GPU; each input rotates through its list of arrays.

    The graph is captured and its output stays on the GPU too. It is a few `rows` of the last result, for `check`.
    """
    constants = {f"x{i}_{j}": array for i, copies in enumerate(inputs) for j, array in enumerate(copies)}
    nodes = [
        _node(op, [f"x{i}_{n % len(copies)}" for i, copies in enumerate(inputs)], f"timed{n}", attrs)
        for n in range(count)
    ]
    nodes.append(_node("ai.onnx.Gather", [f"timed{count - 1}", "rows"], "y", {}))
    like = inputs[0][0]
    session = _session(nodes, {}, {**constants, "rows": rows.astype(np.int32)}, resident_options(capture=True))
    memory = webgpu_memory()
    y = ort.OrtValue.ortvalue_from_shape_and_type([len(rows), inputs[-1][0].shape[-1]], like.dtype, memory_info=memory)
    binding = session.io_binding()
    binding.bind_ortvalue_output("y", y)
    for _ in range(2):  # the capture, then a replay
        session.run_with_iobinding(binding)
    check(binding.copy_outputs_to_cpu()[0])
    return Contestant(NAME, lambda: session.run_with_iobinding(binding), binding.copy_outputs_to_cpu, count)


def node_session(
    model: onnx.ModelProto, constants: dict[str, Array], options: ort.SessionOptions
) -> ort.InferenceSession:
    """For a model whose constants are yet to be added. They must outlive the session."""
    whole = onnx.ModelProto()
    whole.CopyFrom(model)
    large = {name: array for name, array in constants.items() if array.nbytes > 1 << 16 and array.dtype.isbuiltin == 1}
    whole.graph.initializer.extend(
        _external(name, array) if name in large else numpy_helper.from_array(array, name)
        for name, array in constants.items()
    )
    values = [ort.OrtValue.ortvalue_from_numpy(array) for array in large.values()]
    if values:
        options.add_external_initializers(list(large), values)
    options.log_severity_level = 4
    return ort.InferenceSession(whole.SerializeToString(), options)


def resident_options(capture: bool) -> ort.SessionOptions:
    """For nodes on the GPU whose inputs are constants."""
    options = ort.SessionOptions()
    # Or it would fold the nodes, and drop those whose results nobody reads.
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    options.add_provider_for_devices([_webgpu_device()], _UNCHECKED | (_CAPTURED if capture else {}))
    return options


@cache
def webgpu_fence() -> Callable[[], object]:
    """Waits for the GPU by reading one number back. Its sessions share one queue."""
    x = np.zeros(1, np.float32)
    session = _session([_node("ai.onnx.Neg", ["x"], "y", {})], {}, {"x": x}, resident_options(capture=False))
    return lambda: session.run(None, {})


def cpu_model(path: Path, threads: int = 0) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def webgpu_model(path: Path, sizes: dict[str, int] | None = None, capture: bool = False) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.log_severity_level = 4
    for symbol, size in (sizes or {}).items():
        options.add_free_dimension_override_by_name(symbol, size)
    options.add_provider_for_devices([_webgpu_device()], _UNCHECKED | (_CAPTURED if capture else {}))
    return ort.InferenceSession(path, options)


def _captured(session: ort.InferenceSession, feeds: dict[str, Array], outputs: list[Array]) -> Contestant:
    memory = webgpu_memory()

    def like(array: Array) -> Any:
        return ort.OrtValue.ortvalue_from_shape_and_type(array.shape, array.dtype, memory_info=memory)

    binding = session.io_binding()
    sources = [ort.OrtValue.ortvalue_from_numpy(array) for array in feeds.values()]
    targets = [like(array) for array in feeds.values()]
    for name, target in zip(feeds, targets, strict=True):
        binding.bind_ortvalue_input(name, target)
    for declared, array in zip(session.get_outputs(), outputs, strict=True):
        binding.bind_ortvalue_output(declared.name, like(array))

    def call() -> Any:
        ort.copy_tensors(sources, targets)
        session.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()

    for _ in range(3):  # the capture, then replays
        call()
    return Contestant(f"{NAME}, captured", call)


def sizes_of(path: Path, feeds: dict[str, Array]) -> dict[str, int]:
    """What the model's symbols stand for."""
    return {
        dim.dim_param: size
        for declared in onnx.load(path, load_external_data=False).graph.input
        for dim, size in zip(declared.type.tensor_type.shape.dim, feeds[declared.name].shape, strict=True)
        if dim.dim_param
    }


def webgpu_models(path: Path, feeds: dict[str, Array]) -> list[Contestant]:
    """With the sizes fixed, so that its shape arithmetic folds; as it is, and captured where it can be."""
    sizes = sizes_of(path, feeds)
    plain = webgpu_model(path, sizes)
    contestants = [Contestant(NAME, lambda: plain.run(None, feeds))]
    try:
        contestants.append(_captured(webgpu_model(path, sizes, capture=True), feeds, plain.run(None, feeds)))
    except Exception as error:  # its errors share no base class
        print(f"{NAME} cannot capture {path.parent.name}: {str(error)[-120:]}")
    return contestants
