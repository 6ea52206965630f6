"""The arrays that the core cannot read as they are, and the types that NumPy lacks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelry._core import Error

# Their names in the package ml_dtypes, and ours, which are ONNX's.
_FOREIGN = {
    "bfloat16": "bfloat16",
    "float8_e4m3fn": "float8e4m3fn",
    "float8_e4m3fnuz": "float8e4m3fnuz",
    "float8_e5m2": "float8e5m2",
    "float8_e5m2fnuz": "float8e5m2fnuz",
    "float8_e8m0fnu": "float8e8m0",
    "float6_e2m3fn": "float6e2m3",
    "float6_e3m2fn": "float6e3m2",
    "float4_e2m1fn": "float4e2m1",
    "int4": "int4",
    "uint4": "uint4",
    "int2": "int2",
    "uint2": "uint2",
}
_THEIR_NAMES = {ours: theirs for theirs, ours in _FOREIGN.items()}


def adapt(value: Any, name: str, writable: bool) -> tuple[NDArray[Any], str]:
    """An array with the same elements that has a plain buffer, and the name of their type.

    The core turns a ValueError into an Error that names the operator.
    """
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{name} is a {type(value).__name__} that cannot be read on the host: {error}") from error
    dtype = array.dtype.name
    if dtype in _FOREIGN:
        array, dtype = array.view(f"u{array.itemsize}"), _FOREIGN[dtype]
    elif array.dtype.kind not in "biuf" or array.dtype.itemsize > 8 or dtype.startswith("float8"):
        raise ValueError(f"{name} must be an array of real numbers, not {type(value).__name__} of {dtype}")
    plain = array.flags.aligned and array.dtype.isnative
    if writable and not (plain and array.flags.writeable and isinstance(value, np.ndarray)):
        raise ValueError(f"the destination of {name} must be a writable, aligned array in this machine's byte order")
    return (array if plain else array.astype(array.dtype.name)), dtype


def numpy_type(dtype: str) -> np.dtype[Any]:
    if dtype not in _THEIR_NAMES:
        return np.dtype(dtype)
    try:
        import ml_dtypes

        found: np.dtype[Any] = np.dtype(getattr(ml_dtypes, _THEIR_NAMES[dtype]))
    except (ImportError, AttributeError) as error:
        raise Error(f"NumPy holds {dtype} only with the package ml_dtypes: pip install -U ml_dtypes") from error
    return found
