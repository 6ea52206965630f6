"""kernelry as an `onnx.backend`. Its devices are "CPU" and "WEBGPU"."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from kernelry._core import Error
from kernelry._device import Device
from kernelry._session import InferenceSession


def _device(name: str | Device) -> Device:
    return name if isinstance(name, Device) else Device.shared(name.lower().partition(":")[0])


class KernelryRep(BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes the inputs by name, in order, or alone."""
        if not isinstance(inputs, Mapping):
            names = [each.name for each in self.session.get_inputs()]
            arrays = inputs if isinstance(inputs, Sequence) else [inputs]
            if len(arrays) != len(names):
                raise Error(f"the model has {len(names)} input(s), but {len(arrays)} are given")
            inputs = dict(zip(names, arrays, strict=True))
        outputs = namedtupledict("Outputs", [each.name for each in self.session.get_outputs()])
        return outputs(*self.session.run(None, inputs))


class KernelryBackend(Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto | str | bytes, device: str | Device = "CPU", **kwargs: Any) -> KernelryRep:
        """`optimize` and `fallback` go to the session."""
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        options = {name: kwargs[name] for name in ("optimize", "fallback") if name in kwargs}
        return KernelryRep(InferenceSession(source, _device(device), **options))

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except Error:
            return False
        return True

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping) and len(inputs) != len(names):
            raise Error(f"the node has {len(names)} input(s), but {len(inputs)} are given")
        given = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        feeds = {name: np.asarray(array) for name, array in given.items()}
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feeds.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        model = helper.make_model(helper.make_graph([node], "node", declared, outputs))
        model.opset_import[0].version = kwargs.get("opset_version", model.opset_import[0].version)
        return cls.prepare(model, device, **kwargs).run(feeds)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            _device(device)
        except Error:
            return False
        return True


is_compatible = KernelryBackend.is_compatible
prepare = KernelryBackend.prepare
run_model = KernelryBackend.run_model
run_node = KernelryBackend.run_node
supports_device = KernelryBackend.supports_device
