"""Operators, ready to be called."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from kernelry import _core
from kernelry._device import Device, count_of
from kernelry._remote import fetch_package
from kernelry._source import remote_source


class Results(dict[str, Any]):
    """A call's outputs under their call keys. Their ONNX names find them too."""

    __slots__ = ("_kernel",)
    _kernel: _core.Kernel

    def _key(self, name: object) -> str | None:
        return self._kernel.output_key(name) if isinstance(name, str) else None

    def __missing__(self, name: str) -> Any:
        key = self._key(name)
        if key is None or not super().__contains__(key):
            raise _UnknownOutput(f"{self._kernel.name()}: there is no output {name!r}, only {', '.join(self)}")
        return self[key]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or super().__contains__(self._key(name))

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class _UnknownOutput(_core.Error, KeyError):
    """Every failure is an Error, and code that handles dicts expects a KeyError."""

    __str__ = Exception.__str__


class BoundCall:
    """A call that is checked once, and then runs on what its tensors hold by then. Kernel.bind() makes one."""

    def __init__(self, kernel: _core.Kernel, core: _core.BoundCall) -> None:
        self._kernel = kernel
        self._core = core

    def start(self) -> None:
        """Where all tensors are on a GPU it does not wait, not even to check indices. The CPU raises at once."""
        self._core.start()

    def wait(self) -> Results:
        """Gives the outputs, which the next start() writes again, or raises the first fault since the last wait()."""
        results = Results()
        results._kernel = self._kernel
        self._core.wait(results)
        return results


class Kernel:
    """An operator on a device. get_kernel() makes one."""

    def __init__(
        self,
        name: str,
        device: Device,
        version: int | None = None,
        verify_hashes: bool = True,
        expected_op_id: str | None = None,
        bundle: bytes | None = None,
    ) -> None:
        number = count_of(version, "version")
        self._core = _core.Kernel(name, bundle, device._core, number, bool(verify_hashes), expected_op_id)
        self.device = device
        self.name = self._core.name()
        is_folder = bundle is None and name.removeprefix("webgpu-kernels/") != self.name
        self._made_from = (os.path.abspath(name) if is_folder else name, device, version, verify_hashes, None, bundle)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the name or the folder, or the files that were fetched."""
        return Kernel, self._made_from

    def __call__(
        self,
        /,
        *unnamed: object,
        attrs: Mapping[str, Any] | None = None,
        outputs: dict[str, Any] | None = None,
        variant: str | None = None,
        tunables: Mapping[str, Any] | None = None,
        opset: int | None = None,
        **inputs: Any,
    ) -> Results:
        """Runs the operator on arrays of any strides, or on Tensors, given by ONNX name or call key.

        The results are Tensors if an input is one, else NumPy arrays. `outputs` gives dense memory to write them
        to, None to ask for an optional one, or the "shape" and "dtype" of one that the package does not derive.
        `variant` forces one of variants(), and `tunables` override the package's. `opset` is that of ai.onnx, by
        default the newest.
        """
        if unnamed:
            raise _core.Error(f"{self.name}: inputs are passed by name; `kernelry show {self.name}` lists them")
        results = Results()
        results._kernel = self._core
        self._core.call(
            results, inputs, attrs, variant, tunables, outputs, 0 if opset is None else count_of(opset, "opset")
        )
        return results

    def bind(
        self,
        /,
        *,
        attrs: Mapping[str, Any] | None = None,
        outputs: dict[str, Any] | None = None,
        variant: str | None = None,
        tunables: Mapping[str, Any] | None = None,
        opset: int | None = None,
        **inputs: Any,
    ) -> BoundCall:
        """Such a call, for a loop that repeats it. Inputs that shapes depend on are read now."""
        version = count_of(opset, "opset")
        return BoundCall(self._core, _core.BoundCall(self._core, inputs, attrs, variant, tunables, outputs, version))

    def explain(
        self,
        /,
        *,
        attrs: Mapping[str, Any] | None = None,
        outputs: dict[str, Any] | None = None,
        variant: str | None = None,
        tunables: Mapping[str, Any] | None = None,
        opset: int | None = None,
        **inputs: Any,
    ) -> dict[str, Any]:
        """What such a call would do: the "variant", why each other was "passedOver", and the "dispatches"."""
        return self._core.explain(inputs, attrs, variant, tunables, outputs, count_of(opset, "opset"))

    def variants(self) -> list[str]:
        """The ids of the variants that the device can run."""
        return self._core.variants()

    def __repr__(self) -> str:
        return f"<kernelry.Kernel {self.name} on {self.device.kind}>"


def get_kernel(
    name: str | os.PathLike[str],
    version: int | None = None,
    device: str | Device = "auto",
    *,
    revision: str | None = None,
    source: str | None = None,
    token: str | None = None,
    verify_hashes: bool = True,
    expected_op_id: str | None = None,
    trust_remote_code: bool = False,
) -> Kernel:
    """One of list_kernels(), or the package in a folder, at a URL, or in the Hub's repository "owner/name".

    On the Hub, `version` N is the branch vN, and `revision` is a commit of 40 digits, which wins. A built-in operator
    is fetched only with a `revision` or with `source="hub"`. `token` goes to the Hub's host alone. A remote package
    outside webgpu-kernels needs `trust_remote_code`. `expected_op_id` is the name that the package must have.
    """
    text = os.fspath(name) if isinstance(name, os.PathLike) else name
    if not isinstance(text, str):
        raise _core.Error(f"the operator's name must be text, not {type(text).__name__}")
    number = count_of(version, "version")
    remote = remote_source(name, number, revision, source, token, trust_remote_code)
    chosen = device if isinstance(device, Device) else Device.shared(device)
    if remote is None:
        return Kernel(text, chosen, version, verify_hashes, expected_op_id)
    # A branch's name is its version, whatever its files say.
    checked = None if remote.repository else version
    return fetch_package(
        remote,
        bool(verify_hashes),
        lambda bundle: Kernel(remote.label, chosen, checked, verify_hashes, expected_op_id, bundle),
    )
