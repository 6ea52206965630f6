"""Det against NumPy in float64."""

import numpy as np
import pytest

import kernelry
from one_node import pick, seeds
from support import assert_close, float_types


def determinant(device, x):
    return kernelry.get_kernel("ai.onnx.Det", device=device)(x=x)["Y"]


def well_conditioned(rng, batch, size):
    """Rotations with scaled columns, so pivots lie anywhere and the results fit every type."""
    rotations = np.linalg.qr(rng.standard_normal((*batch, size, size)))[0]
    return rotations * np.exp(rng.uniform(-0.1, 0.1, (*batch, 1, size))) * rng.choice([-1, 1], (*batch, size, 1))


def check(y, x):
    assert y.dtype == x.dtype
    exact = np.asarray(np.linalg.det(x.astype(np.float64)))
    assert_close(y, exact, (x.shape[-1] + 4) * (2.0**-50 if x.dtype == np.float64 else 2.0**-22) * np.abs(exact))


def test_drawn_matrices(request, any_device):
    for rng in seeds(request, any_device, 40, 3):
        size = pick(rng, 1, 2, 3, 4, 5, 8, 15, 17, 32, 33, 64, 65, 67, 100)
        x = well_conditioned(rng, pick(rng, (), (3,), (2, 35) if size < 20 else (2,)), size)
        x = x.astype(pick(rng, np.float32, *float_types(any_device)))
        check(determinant(any_device, pick(rng, x, np.swapaxes(x, -1, -2))), x)


@pytest.mark.parametrize("size", [3, 70])
def test_special_matrices(device, size):
    x = well_conditioned(np.random.default_rng(0), (4,), size).astype(np.float32)
    x[0, :, 1], x[1, 1], x[2, 2, 0] = 0, 0, np.nan
    x[3] = np.flip(np.diag([2.0**100, 2.0**90, 2.0**-120] + [1] * (size - 3)), 0)
    np.testing.assert_array_equal(determinant(device, x), [0, 0, np.nan, -(2.0**70)])


def test_bits_do_not_depend_on_the_threads():
    x = well_conditioned(np.random.default_rng(0), (), 300).astype(np.float32)
    one, many = (determinant(kernelry.Device("cpu", threads=threads), x) for threads in (1, 5))
    check(one, x)
    assert one.tobytes() == many.tobytes()
