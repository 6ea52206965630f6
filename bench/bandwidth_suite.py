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
from timing import Contestant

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


def bound_calls(device: kernelry.Device, case: Case) -> list[kernelry.BoundCall]:
    """Enough of them, each with tensors of its own, to pass the L2 cache."""
    kernel = kernelry.get_kernel(f"ai.onnx.{case.operator}", device=device)
    arrays = {key: each for key, each in case.inputs.items() if isinstance(each, np.ndarray)}
    copies = math.ceil(ROTATED_BYTES / sum(array.nbytes for array in arrays.values()))
    sets = [case.inputs | {key: device.tensor(array) for key, array in arrays.items()} for _ in range(copies)]
    return [kernel.bind(**inputs, attrs=case.attrs) for inputs in sets]


def _share(device: kernelry.Device, case: Case, rounds: int) -> float:
    calls = bound_calls(device, case)
    for call in calls:
        call.start()
    (result,) = (tensor.numpy() for tensor in calls[0].wait().values())
    (wanted,) = kernelry.get_kernel(f"ai.onnx.{case.operator}", device="cpu")(**case.inputs, attrs=case.attrs).values()
    own, other = (array.ravel()[:: 1 + array.size // 100_003].astype(float) for array in (result, wanted))
    if not np.linalg.norm(own - other) <= 1e-3 * np.linalg.norm(other):
        raise SystemExit(f"the GPU and the CPU differ on {case.operator} of {case.axis}")
    moved = sum(each.nbytes for each in (*case.inputs.values(), result) if isinstance(each, np.ndarray))
    turns = itertools.cycle(calls)
    seconds = beside_copy([Contestant("kernelry", lambda: next(turns).start(), device.synchronize)], moved, rounds)
    return statistics.median(seconds.get(COPY, [math.nan])) / statistics.median(seconds["kernelry"])


def table(device: kernelry.Device, rounds: int) -> str:
    shares: dict[str, dict[str, str]] = {}
    for dtype in DTYPES:
        for case in cases(random_array((ELEMENTS,), dtype, 0)):
            shares.setdefault(f"{case.operator} {dtype}", {})[case.axis] = f"{_share(device, case, rounds):.0%}"
    lines = ["### 32 Mi elements along each axis, share of a device copy's bandwidth", ""]
    lines += [f"| Operator | {' | '.join(AXES)} |", "| --- |" + " ---: |" * len(AXES)]
    lines += [f"| {name} | {' | '.join(row.get(axis, '') for axis in AXES)} |" for name, row in shares.items()]
    return "\n".join(lines) + "\n"
