"""Where kernels run."""

from __future__ import annotations

import functools
import operator
import os
from typing import Any

from kernelry import _core


class TuningWarning(UserWarning):
    """A tuning table, or a part of one, is stale or damaged, and is ignored."""


def count_of(value: Any, name: str) -> int:
    """A positive integer for the core, to which 0 means that none was given."""
    if value is None:
        return 0
    if not hasattr(value, "__index__") or not 0 < operator.index(value) < 2**31:
        raise _core.Error(f"{name} is {value!r}, but must be a positive integer")
    return operator.index(value)


class Device:
    """The CPU or a GPU.

    `kind` is "cpu", "webgpu", or "auto": a hardware GPU if there is one, else the CPU.
    On the CPU, `threads` defaults to what the process may use, and `isa` to the best of instruction_sets().
    On WebGPU, `limits="default"` asks for no more than a plain browser gives.
    `tuning` is the file of a table from `kernelry tune`, or "none"; by default the user's own.
    """

    def __init__(
        self,
        kind: str = "auto",
        *,
        threads: int | None = None,
        isa: str | None = None,
        limits: str = "adapter",
        tuning: str | os.PathLike[str] | None = None,
    ) -> None:
        if not isinstance(tuning, (str, os.PathLike, type(None))):
            raise _core.Error(f"tuning must be a path, not {type(tuning).__name__}")
        table = tuning if tuning in (None, "", "none") else os.path.abspath(tuning or "")
        self._core = _core.Device(kind, count_of(threads, "threads"), isa or "", limits, os.fsencode(table or ""))
        maker = functools.partial(Device, threads=threads, isa=isa, limits=limits, tuning=table)
        self._made_by: tuple[Any, ...] = (maker, (kind,))

    @classmethod
    def shared(cls, kind: str = "auto") -> Device:
        """The process's device of that kind, which get_kernel() uses when it is given a name."""
        device = cls.__new__(cls)
        device._core = _core.Device.shared(kind)
        device._made_by = (cls.shared, (kind,))
        return device

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle opens the same kind of device, with the same options, in the process that loads it."""
        return self._made_by

    @property
    def kind(self) -> str:
        """Either "cpu" or "webgpu"."""
        return str(self.info["kind"])

    @property
    def info(self) -> dict[str, Any]:
        """The name, and the threads and instruction set or the features and limits."""
        return self._core.info()

    def tensor(self, array: Any) -> _core.Tensor:
        """Copies an array to the device. On the CPU, kernels pack such weights once."""
        return self._core.tensor(array)

    @property
    def shaders_compiled(self) -> int:
        """How many so far."""
        return self._core.shaders_compiled()

    def synchronize(self) -> None:
        """Waits until all calls made so far have finished."""
        self._core.synchronize()

    def __repr__(self) -> str:
        return f"<kernelry.Device {self.kind}: {self.info['name']}>"
