"""float64 references and tolerances, strided arrays, and child processes."""

import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
from scipy import special

import kernelry

ROOT = Path(__file__).parents[2]
BUILD = Path(kernelry.__file__).parents[2]
BFLOAT16 = ml_dtypes.bfloat16
LAYOUTS = ["dense", "transposed", "reversed", "sliced", "broadcast"]

UNARY = {
    "ai.onnx.Erf": special.erf,
    "ai.onnx.Gelu": lambda x: 0.5 * x * (1 + special.erf(x / np.sqrt(2))),
    "ai.onnx.Relu": lambda x: np.maximum(x, 0),
    "ai.onnx.Sigmoid": special.expit,
    "ai.onnx.Tanh": np.tanh,
    "com.microsoft.FastGelu": lambda x: 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
    "com.microsoft.QuickGelu": lambda x: x * special.expit(1.702 * x),
}
BINARY = {"ai.onnx.Add": np.add, "ai.onnx.Sub": np.subtract, "ai.onnx.Mul": np.multiply, "ai.onnx.Div": np.divide}


def float_types(device):
    return [np.float32, np.float16, BFLOAT16] + [np.float64] * (device.kind == "cpu")


def random_array(seed, shape, dtype=np.float32, layout="dense"):
    def dense(sizes):
        return np.asarray(np.random.default_rng(seed).standard_normal(sizes)).astype(dtype)

    if not shape or layout == "dense":
        return dense(shape)
    if layout == "transposed":
        return dense(shape[::-1]).T
    if layout == "reversed":
        return np.flip(dense(shape))
    if layout == "sliced":
        return dense((*shape[:-1], 2 * shape[-1] + 1))[..., 1::2]
    return np.broadcast_to(dense(shape[1:]), shape)


def assert_close(actual, expected, tolerance):
    """Every element, with two more units in the last place for the 16-bit types."""
    assert actual.shape == expected.shape
    with np.errstate(all="ignore"):
        rounded = expected.astype(actual.dtype)
        if actual.dtype.itemsize == 2:
            limits = ml_dtypes.finfo(actual.dtype)
            exponent = np.floor(np.log2(np.maximum(np.abs(expected), float(limits.smallest_normal))))
            tolerance = tolerance + 2 * 2.0 ** (exponent - limits.nmant)
        got = actual.astype(np.float64)
        near = np.isfinite(expected) & (np.abs(got - expected) <= tolerance)
        right = near | (actual == rounded) | (np.isnan(got) & np.isnan(expected))
    assert right.all(), f"{got[~right][:5]} should be {expected[~right][:5]}"


def assert_product(y, a, b, bias=0.0, alpha=1.0, beta=1.0):
    a, b, bias = (np.asarray(x).astype(np.float64) for x in (a, b, bias))
    unit = (np.sqrt(a.shape[1]) + 4) * (2.0**-52 if y.dtype == np.float64 else 2.0**-23)
    assert_close(y, alpha * (a @ b) + beta * bias, unit * (abs(alpha) * (np.abs(a) @ np.abs(b)) + np.abs(beta * bias)))


def run(*command, env=None, cwd=None, timeout=600):
    environment = {**os.environ, **(env or {})}
    return subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=environment, cwd=cwd, timeout=timeout
    )


def output_of(*command, **options):
    result = run(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def python_output(code, **options):
    return output_of(sys.executable, "-c", code, **options).strip()


def cli(*arguments, **options):
    return run(BUILD / "bin" / "kernelry", *arguments, **options)
