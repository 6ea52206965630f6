"""The arrays that the core cannot read as they are, and bfloat16, which NumPy lacks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelry._core import Error


def adapt(value: Any, name: str, writable: bool) -> tuple[NDArray[Any], str]:
    """An array with the same elements that has a plain buffer, and the name of their type.

    The core turns a ValueError into an Error that names the operator.
    """
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{name} is a {type(value).__name__} that cannot be read on the host: {error}") from error
    dtype = array.dtype.name
    if dtype == "bfloat16":
        array = array.view(np.uint16)
    elif array.dtype.kind not in "biuf" or array.dtype.itemsize > 8 or dtype.startswith("float8"):
        raise ValueError(f"{name} must be an array of real numbers, not {type(value).__name__} of {dtype}")
    plain = array.flags.aligned and array.dtype.isnative
    if writable and not (plain and array.flags.writeable and isinstance(value, np.ndarray)):
        raise ValueError(f"the destination of {name} must be a writable, aligned array in this machine's byte order")
    return (array if plain else array.astype(array.dtype.name)), dtype


def as_bfloat16(bits: NDArray[np.uint16]) -> NDArray[Any]:
    try:
        import ml_dtypes
    except ImportError as error:
        raise Error("NumPy holds bfloat16 only with the package ml_dtypes: pip install ml_dtypes") from error
    array: NDArray[Any] = bits.view(ml_dtypes.bfloat16)
    return array
