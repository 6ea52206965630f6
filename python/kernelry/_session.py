"""ONNX models, ready to be run."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelry import _core
from kernelry._device import Device


class FallbackWarning(UserWarning):
    """A node that WebGPU cannot run goes to the CPU."""


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. Each size is a number, a symbol or None; `shape` is None if the rank is not given."""

    name: str
    dtype: str
    shape: list[int | str | None] | None

    @property
    def type(self) -> str:
        """As ONNX spells it, such as "tensor(float)"."""
        return f"tensor({ {'float32': 'float', 'float64': 'double'}.get(self.dtype, self.dtype) })"


class InferenceSession:
    """A model, from its path or its bytes, on a device.

    With `optimize`, constants are folded and operators fused. With `fallback`, a node that WebGPU cannot run goes to
    the CPU with a warning; without, it is an error. `packages` are folders of packages for the model's nodes, which
    are preferred to built-in operators. Runs release the GIL, and several threads may run one session.
    A pickle holds the path or the bytes, and loads the model again.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | bytes,
        device: str | Device = "auto",
        *,
        optimize: bool = True,
        fallback: bool = True,
        packages: Sequence[str | os.PathLike[str]] = (),
    ) -> None:
        self.device = device if isinstance(device, Device) else Device.shared(device)
        if isinstance(model, (str, os.PathLike)):
            self._model: str | bytes = os.path.join(os.getcwd(), os.fsdecode(model))
        elif isinstance(model, (bytes, bytearray, memoryview)):
            self._model = bytes(model)
        else:
            hint = "; pass model.SerializeToString()" if hasattr(model, "SerializeToString") else ""
            raise _core.Error(f"the model must be a path or bytes, not {type(model).__name__}{hint}")
        folders = _folders(packages)
        self._options = {"optimize": bool(optimize), "fallback": bool(fallback), "packages": folders}
        is_path = isinstance(self._model, str)
        self._core = _core.Session(
            os.fsencode(self._model),
            is_path,
            self.device._core,
            bool(optimize),
            bool(fallback),
            list(map(os.fsencode, folders)),
        )
        self._inputs, self._outputs, self._overridable = (
            [NodeArg(**info) for info in infos] for infos in self._core.terminals()
        )
        for text in self._core.warnings():
            warnings.warn(text, FallbackWarning, stacklevel=2)

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]) -> list[Any]:
        """The outputs of those names, or with None all of them. They are Tensors if a feed is one, else arrays."""
        names = [] if output_names is None else output_names
        if isinstance(names, str) or not isinstance(names, Sequence) or not all(isinstance(n, str) for n in names):
            raise _core.Error(f"output_names must be a list of names, or None, not {output_names!r}")
        return self._core.run(list(names), self._feeds(input_feed))

    def profile(self, input_feed: Mapping[str, Any], seconds: float = 0) -> list[dict[str, Any]]:
        """Runs for about `seconds`, and gives each kernel's node, variant, shapes and median time."""
        return self._core.profile(self._feeds(input_feed), seconds)

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default."""
        return list(self._overridable)

    def nodes(self) -> list[dict[str, Any]]:
        """After rewriting, in order: each one's "name", "op", "device", and the operators that it "fused"."""
        return self._core.nodes()

    def _feeds(self, given: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(given, Mapping):
            raise _core.Error(f"the feeds must be a dict from names to arrays, not {type(given).__name__}")
        feeds = dict(given)
        for declared in (*self._inputs, *self._overridable):
            if type(feeds.get(declared.name)) in (list, tuple, int, float, bool):
                feeds[declared.name] = _typed(feeds[declared.name], declared)
        return feeds

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, (self._model, self.device, self._options)

    def __repr__(self) -> str:
        source = self._model if isinstance(self._model, str) else f"{len(self._model)} bytes"
        return f"<kernelry.InferenceSession of {source} on {self.device.kind}>"


def _folders(packages: Any) -> list[str]:
    """Absolute, so that a pickle finds them from another directory."""
    listed = isinstance(packages, Sequence) and not isinstance(packages, str)
    if not listed or not all(isinstance(folder, (str, os.PathLike)) for folder in packages):
        raise _core.Error(f"packages must be a list of folders, not {packages!r}")
    return [os.path.join(os.getcwd(), os.fsdecode(folder)) for folder in packages]


def _typed(numbers: Any, declared: NodeArg) -> Any:
    """Python's numbers have no width, so they take the input's type, unless that would change them."""
    try:
        array = np.asarray(numbers)
        typed = array.astype(declared.dtype)
    except (TypeError, ValueError) as error:
        raise _core.Error(f"the input {declared.name!r} is no array of {declared.dtype}: {error}") from error
    return typed if array.dtype.kind in "biuf" and (typed.dtype.kind == "f" or (typed == array).all()) else array


def _load(model: str | bytes, device: Device, options: dict[str, Any]) -> InferenceSession:
    return InferenceSession(model, device, **options)
