"""One case of a package's bench.json, as a call of kernelry and as an ONNX node for the peer."""

import dataclasses
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime.capi import _pybind_state as peer_state

import kernelry
from problems import Array


@dataclasses.dataclass
class Input:
    key: str
    port: int
    decides_shapes: bool  # so it stays on the host
    array: Array


@cache
def _peer_schemas() -> dict[str, list[Any]]:
    """For each operator the versions that ONNX Runtime knows, the newest first."""
    schemas: dict[str, list[Any]] = {}
    for schema in sorted(peer_state.get_all_operator_schema(), key=lambda schema: -schema.since_version):
        schemas.setdefault(f"{schema.domain or 'ai.onnx'}.{schema.name}", []).append(schema)
    return schemas


def _attribute(name: str, value: Any, schema: Any) -> onnx.AttributeProto:
    """JSON does not tell 1 from 1.0, so the schema does."""
    kind = int(schema.attributes[name].type) if name in schema.attributes else None
    if isinstance(value, dict):
        value = numpy_helper.from_array(np.array(value["data"], value["dtype"]).reshape(value["shape"]))
    elif kind in (onnx.AttributeProto.FLOAT, onnx.AttributeProto.FLOATS):
        value = np.asarray(value, float).tolist()
    return helper.make_attribute(name, value)


def _by_port(names: dict[int, str]) -> list[str]:
    return [names.get(port, "") for port in range(max(names, default=-1) + 1)]


class PackageCase:
    def __init__(self, kernel: kernelry.Kernel, name: str) -> None:
        facts = kernel._core.bench_case(name)
        self.kernel = kernel
        self.inputs = sorted((Input(*each) for each in facts["inputs"]), key=lambda each: each.port)
        self.counted: bool = facts["counted"]
        # The last is then the count, which ONNX's operator does not have.
        self.outputs: dict[str, int] = dict(facts["outputs"][:-1] if self.counted else facts["outputs"])
        self._attrs: dict[str, Any] = facts["attrs"]
        self._attribute_ports: dict[str, int] = facts["attribute_ports"]
        self._opset: int = facts["opset"]
        self.settings = {"attrs": self._attrs, "opset": self._opset or None, **facts["args"]}

    def run(self, kernel: kernelry.Kernel) -> dict[str, Array]:
        """From the host to the host, with this operator's kernel on any device."""
        arrays: dict[str, Any] = {each.key: each.array for each in self.inputs}
        return dict(kernel(**arrays, outputs=dict.fromkeys(self.outputs), **self.settings))

    def schemas(self) -> Iterator[Any]:
        """Its kernels may lag behind its schemas, so older ones are worth a try."""
        standard = self.kernel.name.startswith("ai.onnx.")
        for schema in _peer_schemas().get(self.kernel.name, []):
            if not (standard and 0 < self._opset < schema.since_version):
                yield schema

    def moved_attributes(self, schema: Any) -> dict[str, Array]:
        """Those that are inputs in that version."""
        moved = {name: np.array(self._attrs[name]) for name in self._attribute_ports if name not in schema.attributes}
        return {name: array.astype(np.float32) if array.dtype.kind == "f" else array for name, array in moved.items()}

    def node(self, schema: Any, input_names: dict[str, str], suffix: str) -> onnx.NodeProto:
        moved = self.moved_attributes(schema)
        inputs = {each.port: input_names[each.key] for each in self.inputs}
        inputs |= {self._attribute_ports[name]: name for name in moved}
        outputs = {port: f"{key} {suffix}" for key, port in self.outputs.items()}
        node = helper.make_node(schema.name, _by_port(inputs), _by_port(outputs), suffix, domain=schema.domain)
        node.attribute.extend(
            _attribute(name, value, schema) for name, value in self._attrs.items() if name not in moved
        )
        return node

    def model(self, schema: Any, nodes: list[onnx.NodeProto], feeds: dict[str, Array]) -> onnx.ModelProto:
        """Its outputs are the last node's."""
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feeds.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in nodes[-1].output if name]
        opsets = {"": 21, schema.domain: schema.since_version if schema.domain else max(schema.since_version, 7)}
        imports = [helper.make_opsetid(*each) for each in opsets.items()]
        return helper.make_model(
            helper.make_graph(nodes, "bench", inputs, outputs), opset_imports=imports, ir_version=10
        )
