"""The benchmark's inputs, and the checks that a result must pass before it is timed."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, int, int]  # M, K, N

# Odd sizes that the defaults were tuned on, and others that no tuning has seen.
ODD_SHAPES: list[Shape] = [(197, 768, 2304), (1000, 1000, 1000), (333, 1111, 777)]
UNTUNED_SHAPES: list[Shape] = [(257, 1025, 513), (1500, 384, 1531), (777, 3001, 259), (384, 1536, 384)]


@cache
def _noise() -> Array:
    return np.random.default_rng(0).standard_normal(1 << 22, dtype=np.float32)


def random_array(shape: tuple[int, ...], dtype: str, seed: int) -> Array:
    """Normal numbers. Large arrays repeat a long run of them, whose odd length keeps the rows distinct."""
    return np.resize(_noise()[1 + 2 * 9973 * seed :].astype(dtype), shape)


@dataclass
class Product:
    """y = a · b + bias, with b stored as (N, K) if `transposed`."""

    shape: Shape
    transposed: bool
    dtype: str

    def __post_init__(self) -> None:
        m, k, n = self.shape
        self.a = random_array((m, k), self.dtype, 1)
        self.b = random_array((n, k) if self.transposed else (k, n), self.dtype, 2)
        self.bias = random_array((n,), self.dtype, 3)
        self.attrs = {"transB": int(self.transposed)}
        self.flops = 2.0 * m * k * n
        self.name = f"{m}×{k}×{n}" + (" transB" if self.transposed else "")
        # The first, the last, and some between: every tile takes the same code, but the edges differ.
        self.rows = np.unique(np.linspace(0, m - 1, 24).astype(np.int64))
        self._columns = np.unique(np.linspace(0, n - 1, 509).astype(np.int64))
        a = self.a[self.rows].astype(np.float64)
        b = (self.b.T if self.transposed else self.b)[:, self._columns].astype(np.float64)
        bias = self.bias[self._columns]
        self._expected = a @ b + bias
        self._tolerance = (math.sqrt(k) + 4) * 2.0**-23 * (np.abs(a) @ np.abs(b) + np.abs(bias))

    def check(self, name: str, y: Array) -> None:
        self.check_rows(name, y[self.rows])

    def check_rows(self, name: str, rows: Array) -> None:
        check(name, self.name, rows[:, self._columns], self._expected, self._tolerance)


ELEMENTWISE: dict[str, Callable[..., Array]] = {
    "ai.onnx.Gelu": lambda x: 0.5 * x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
    "com.microsoft.QuickGelu": lambda x: x / (1 + np.exp(-1.702 * x)),
    "ai.onnx.Add": lambda a, b: a + b,
}


def check_elementwise(name: str, op: str, inputs: list[Array], y: Array) -> None:
    sample = np.linspace(0, y.size - 1, 20000).astype(np.int64)
    expected = ELEMENTWISE[op](*(x.ravel()[sample].astype(np.float64) for x in inputs))
    check(name, op, y.ravel()[sample], expected, 3e-6 * np.maximum(1, np.abs(expected)))


def check(name: str, case: str, got: Array, expected: Array, tolerance: Array) -> None:
    """Holds kernelry to its tolerance. A peer only has to be near, since some accumulate in float16."""
    if got.dtype == np.float16:
        tolerance = tolerance + 2 * np.spacing(np.abs(expected).astype(np.float16))
    if name != "kernelry":
        tolerance = tolerance + 0.05 * np.abs(expected).max()
    if not (np.abs(got - expected) <= tolerance).all():
        raise SystemExit(f"{name} is wrong on {case}: off by up to {np.abs(got - expected).max():.3g}")
