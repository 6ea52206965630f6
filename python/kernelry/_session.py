"""ONNX models, ready to be run."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelry import _core
from kernelry._arrays import numpy_type
from kernelry._device import Device
from kernelry._kernel import Kernel


class FallbackWarning(UserWarning):
    """A node that WebGPU cannot run goes to the CPU."""


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. Each size is a number, a symbol or None; `shape` is None if the rank is not given."""

    name: str
    dtype: str
    shape: list[int | str | None] | None
    sequence: bool = False
    optional: bool = False

    @property
    def type(self) -> str:
        """As ONNX spells it, such as "tensor(float)"."""
        spelled = f"tensor({ {'float32': 'float', 'float64': 'double'}.get(self.dtype, self.dtype) })"
        spelled = f"seq({spelled})" if self.sequence else spelled
        return f"optional({spelled})" if self.optional else spelled


class InferenceSession:
    """A model, from its path or its bytes, on a device.

    With `optimize`, constants are folded and operators fused. With `fallback`, a node that WebGPU cannot run goes to
    the CPU with a warning; without, it is an error. `packages` are for the model's nodes, and are preferred to
    built-in operators: folders, or kernels from get_kernel(). Runs release the GIL, and several threads may run one
    session. A pickle holds the path or the bytes, and loads the model again.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | bytes,
        device: str | Device = "auto",
        *,
        optimize: bool = True,
        fallback: bool = True,
        packages: Sequence[str | os.PathLike[str] | Kernel] = (),
    ) -> None:
        self.device = device if isinstance(device, Device) else Device.shared(device)
        if isinstance(model, (str, os.PathLike)):
            self._model: str | bytes = os.path.join(os.getcwd(), os.fsdecode(model))
        elif isinstance(model, (bytes, bytearray, memoryview)):
            self._model = bytes(model)
        else:
            hint = "; pass model.SerializeToString()" if hasattr(model, "SerializeToString") else ""
            raise _core.Error(f"the model must be a path or bytes, not {type(model).__name__}{hint}")
        given = _checked_packages(packages)
        self._options = {"optimize": bool(optimize), "fallback": bool(fallback), "packages": given}
        is_path = isinstance(self._model, str)
        self._core = _core.Session(
            os.fsencode(self._model),
            is_path,
            self.device._core,
            bool(optimize),
            bool(fallback),
            [os.fsencode(folder) for folder in given if isinstance(folder, str)],
            [kernel._core for kernel in given if isinstance(kernel, Kernel)],
        )
        self._inputs, self._outputs, self._overridable = (
            [NodeArg(**info) for info in infos] for infos in self._core.terminals()
        )
        for text in self._core.warnings():
            warnings.warn(text, FallbackWarning, stacklevel=2)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        *,
        bind: Mapping[str, Any] | None = None,
    ) -> list[Any]:
        """The outputs of those names, or with None all of them. They are Tensors if a feed is one, else arrays.
        A sequence is a list, and an optional without a value is None.

        `bind` gives outputs a Tensor or an array to be written to, named or not. It may be a feed too, and a key-value
        cache then grows in place. The other results are then arrays.
        """
        if not isinstance(bind, (Mapping, type(None))):
            raise _core.Error(f"bind must be a dict from outputs' names to tensors, not {type(bind).__name__}")
        names = [] if output_names is None else output_names
        if isinstance(names, str) or not isinstance(names, Sequence) or not all(isinstance(n, str) for n in names):
            raise _core.Error(f"output_names must be a list of names, or None, not {output_names!r}")
        return self._core.run(list(names), self._feeds(input_feed), dict(bind or {}))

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
            feed = feeds.get(declared.name)
            if declared.sequence and isinstance(feed, (list, tuple)):
                feeds[declared.name] = [_typed(item, declared) for item in feed]
            elif feed is not None:
                feeds[declared.name] = _typed(feed, declared)
        return feeds

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, (self._model, self.device, self._options)

    def __repr__(self) -> str:
        source = self._model if isinstance(self._model, str) else f"{len(self._model)} bytes"
        return f"<kernelry.InferenceSession of {source} on {self.device.kind}>"


def _checked_packages(packages: Any) -> list[str | Kernel]:
    """Folders become absolute, so that a pickle finds them from another directory."""
    listed = isinstance(packages, Sequence) and not isinstance(packages, str)
    if not listed or not all(isinstance(one, (str, os.PathLike, Kernel)) for one in packages):
        raise _core.Error(f"packages must be a list of folders or kernels, not {packages!r}")
    return [one if isinstance(one, Kernel) else os.path.join(os.getcwd(), os.fsdecode(one)) for one in packages]


def _typed(numbers: Any, declared: NodeArg) -> Any:
    """Python's numbers have no width, so they take the input's type, unless that would change them."""
    if type(numbers) not in (list, tuple, int, float, bool):
        return numbers
    try:
        array = np.asarray(numbers)
        typed = array.astype(numpy_type(declared.dtype))
    except (TypeError, ValueError) as error:
        raise _core.Error(f"the input {declared.name!r} is no array of {declared.dtype}: {error}") from error
    return typed if array.dtype.kind in "biuf" and (typed.dtype.kind == "f" or (typed == array).all()) else array


def _load(model: str | bytes, device: Device, options: dict[str, Any]) -> InferenceSession:
    return InferenceSession(model, device, **options)
