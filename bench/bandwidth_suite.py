"""Operators that only memory should bound, along each kind of axis, as a share of a device copy's bandwidth."""

import itertools
import math
import statistics
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import kernelry
from gpu_suites import COPY, DTYPES, ROTATED_BYTES, beside_copy
from problems import Array, random_array
from timing import Contestant, alternate

ELEMENTS = 32 << 20

# A shape, and the axis to work along.
AXES = {
    "Rows of 64": ((1 << 19, 64), 1),
    "Rows of 4,096": ((8192, 4096), 1),
    "Rows of 1 Mi": ((32, 1 << 20), 1),
    "Columns of 32": ((32, 1 << 20), 0),
    "A middle axis of 512": ((64, 512, 1024), 1),
    "Columns of 8,192": ((8192, 4096), 0),
}


class Case(NamedTuple):
    operator: str
    axis: str
    inputs: dict[str, Any]
    attrs: dict[str, Any]


def cases(numbers: Array) -> Iterator[Case]:
    for name, (shape, axis) in AXES.items():
        x = numbers.reshape(shape)
        swapped = [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2]
        first, second = np.split(x, 2, axis)
        yield Case("Transpose", name, {"x": x}, {"perm": swapped})
        yield Case("Concat", name, {"a": first.copy(), "b": second.copy()}, {"axis": axis})
        yield Case("ReduceSum", name, {"x": x, "axes": [axis]}, {})
        yield Case("ArgMax", name, {"x": x}, {"axis": axis})
        yield Case("Softmax", name, {"x": x}, {"axis": axis})
        yield Case("LpNormalization", name, {"x": x}, {"axis": axis})
        yield Case("CumSum", name, {"x": x, "axis": axis}, {})
        if axis == x.ndim - 1:
            yield Case("LayerNormalization", name, {"x": x, "scale": x[0], "b": x[1]}, {})


def _bound_calls(device: kernelry.Device, case: Case) -> list[kernelry.BoundCall]:
    """Enough of them, each with tensors of its own, to pass the L2 cache."""
    kernel, copy = (kernelry.get_kernel(f"ai.onnx.{name}", device=device) for name in (case.operator, "Identity"))
    tensors = {key: device.tensor(each) for key, each in case.inputs.items() if isinstance(each, np.ndarray)}
    copies = math.ceil(ROTATED_BYTES / _bytes_in(*case.inputs.values()))
    sets = [case.inputs | {key: copy(x=tensor)["y"] for key, tensor in tensors.items()} for _ in range(copies)]
    return [kernel.bind(**inputs, attrs=case.attrs) for inputs in sets]


def _bytes_in(*values: object) -> int:
    return sum(each.nbytes for each in values if isinstance(each, np.ndarray))


def _bytes_per_second(device: kernelry.Device, case: Case, rounds: int) -> float:
    calls = _bound_calls(device, case)
    for call in calls:
        call.start()
    (result,) = calls[0].wait().values()
    (wanted,) = kernelry.get_kernel(f"ai.onnx.{case.operator}", device="cpu")(**case.inputs, attrs=case.attrs).values()
    places = np.random.default_rng(0).integers(wanted.size, size=10_000)
    flat = kernelry.get_kernel("ai.onnx.Reshape", device=device)(data=result, shape=[-1])["y"]
    own = kernelry.get_kernel("ai.onnx.Gather", device=device)(data=flat, indices=places)["y"].numpy().astype(float)
    if not np.linalg.norm(own - wanted.ravel()[places]) <= 1e-3 * np.linalg.norm(own):
        raise SystemExit(f"the GPU and the CPU differ on {case.operator} of {case.axis}")
    turns = itertools.cycle(calls)
    ours = Contestant("kernelry", lambda: next(turns).start(), device.synchronize)
    seconds = statistics.median(alternate([ours], rounds, 0.01, on_cpu=False)[ours.name])
    return _bytes_in(*case.inputs.values(), wanted) / seconds


def table(device: kernelry.Device, rounds: int) -> str:
    copy_seconds = statistics.median(beside_copy([], 1, rounds).get(COPY, [math.nan]))
    shares: dict[str, dict[str, str]] = {}
    for dtype in DTYPES:
        for case in cases(random_array((ELEMENTS,), dtype, 0)):
            share = f"{_bytes_per_second(device, case, rounds) * copy_seconds:.0%}"
            shares.setdefault(f"{case.operator} {dtype}", {})[case.axis] = share
            print(f"{case.operator} {dtype}, {case.axis}: {share}", flush=True)
    lines = ["### 32 Mi elements along each axis, share of a device copy's bandwidth", ""]
    lines += [f"| Operator | {' | '.join(AXES)} |", "| --- |" + " ---: |" * len(AXES)]
    lines += [f"| {name} | {' | '.join(row.get(axis, '') for axis in AXES)} |" for name, row in shares.items()]
    return "\n".join(lines) + "\n"
