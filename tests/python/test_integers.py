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
    "Mod": lambda a, b: a % b if b else 0,
    "BitwiseXor": int.__xor__,
}


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, np.int32, np.int8, np.uint16])
@pytest.mark.parametrize("op", OPERATIONS)
def test_arithmetic_wraps_and_is_exact(device, op, dtype):
    x = numbers(dtype)
    y = kernelry.get_kernel(f"ai.onnx.{op}", device=device)(a=x[:, None], b=x)["c"]
    exact = [[int(OPERATIONS[op](a, b)) % 2**64 for b in x.tolist()] for a in x.tolist()]
    assert (y == np.array(exact, np.uint64).astype(y.dtype)).all()


INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]


@pytest.mark.parametrize("isa", kernelry.instruction_sets())
@pytest.mark.parametrize("dtype", INTEGERS)
def test_the_cpu_loses_nothing_by_computing_in_a_narrow_type(isa, dtype):
    def check(op, exact, b, **attrs):
        (y,) = kernelry.get_kernel(f"ai.onnx.{op}", device=cpu)(
            **{keys[0]: x[:, None], keys[1]: b}, attrs=attrs
        ).values()
        expected = [[int(exact(left, right)) % 2**64 for right in b.tolist()] for left in x.tolist()]
        assert (y == np.array(expected, np.uint64).astype(y.dtype)).all(), op

    cpu, x, keys = kernelry.Device("cpu", isa=isa), numbers(dtype), "ab"
    for op, exact in {**OPERATIONS, "Max": max, "Min": min, "GreaterOrEqual": int.__ge__}.items():
        check(op, exact, x)
    check("Mod", lambda a, b: a - b * quotient(a, b) if b else 0, x, fmod=1)
    keys = "xy"
    assert (kernelry.get_kernel("ai.onnx.Abs", device=cpu)(x=x)["y"] == np.abs(x)).all()
    check("BitShift", int.__lshift__, np.arange(70, dtype=dtype), direction="LEFT")
    check("BitShift", int.__rshift__, np.arange(70, dtype=dtype), direction="RIGHT")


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
