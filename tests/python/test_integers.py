"""Integers are exact on both back ends, int64 in all its bits."""

import numpy as np
import pytest

import kernelry

EDGES = [0, 1, -1, 2, 7, -7, 2**16, 2**31 - 1, 2**31, -(2**31), 2**32 - 1, 2**32, 2**53 + 1, 2**63 - 1, -(2**63)]


def numbers(dtype):
    random = np.random.default_rng(0)
    spread = random.integers(-(2**63), 2**63, 50) >> random.integers(0, 63, 50)
    return np.concatenate([EDGES, spread]).astype(dtype)


def quotient(a, b):
    return 0 if b == 0 else abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


OPERATIONS = {
    "Add": int.__add__,
    "Sub": int.__sub__,
    "Mul": int.__mul__,
    "Div": quotient,
    "Less": int.__lt__,
    "Equal": int.__eq__,
}


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, np.int32, np.int8, np.uint16])
@pytest.mark.parametrize("op", OPERATIONS)
def test_arithmetic_wraps_and_is_exact(device, op, dtype):
    x = numbers(dtype)
    y = kernelry.get_kernel(f"ai.onnx.{op}", device=device)(a=x[:, None], b=x)["c"]
    exact = [[int(OPERATIONS[op](a, b)) % 2**64 for b in x.tolist()] for a in x.tolist()]
    assert (y == np.array(exact, np.uint64).astype(y.dtype)).all()


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_casts_round_once_and_moves_keep_every_bit(device, dtype):
    def run(op, **arguments):
        return kernelry.get_kernel(f"ai.onnx.{op}", device=device)(**arguments)["y"]

    x = numbers(dtype)
    reals = run("Cast", x=x, attrs={"to": 1})
    assert reals.tolist() == x.astype(np.float32).tolist()
    fitting = reals[np.abs(reals) < 2.0**63]
    assert run("Cast", x=fitting, attrs={"to": 7}).tolist() == fitting.astype(np.int64).tolist()
    assert run("Gather", data=x, indices=np.arange(len(x))[::-1]).tolist() == x[::-1].tolist()
    assert run("Slice", data=x, starts=[-1], ends=[-(2**63)], steps=[-1]).tolist() == x[::-1].tolist()
    assert device.tensor(x).numpy().tolist() == x.tolist()
