"""Einsum of drawn equations against NumPy."""

import math

import numpy as np
import pytest

from one_node import in_session, pick, results, seeds
from support import LAYOUTS, assert_close, float_types, random_array

OP = "ai.onnx.Einsum"
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]


def drawn_equation(rng):
    """With diagonals, axes that broadcast, empty ones, ellipses and implicit outputs. Gives the shapes too."""
    sizes = {letter: pick(rng, 1, 2, 3, 3, 4, 5, 9, pick(rng, 0, 2, 2, 2)) for letter in "aBcDe"}
    hidden = pick(rng, None, None, (), (2,), (3, 2))
    terms, shapes = [], []
    for _ in range(pick(rng, 1, 2, 2, 2, 3, 3, 5)):
        own = {letter: 1 if rng.random() < 0.05 else size for letter, size in sizes.items()}
        letters = list(rng.choice(list(sizes), rng.integers(5), replace=rng.random() < 0.3))
        shape = [own[letter] for letter in letters]
        if hidden is not None and rng.random() < 0.7:
            place = rng.integers(len(letters) + 1)
            letters.insert(place, "...")
            shape[place:place] = [pick(rng, size, size, 1) for size in hidden[rng.integers(len(hidden) + 1) :]]
        terms.append("".join(letters))
        shapes.append(tuple(shape))
    equation = ", ".join(terms)
    if rng.random() < 0.25:
        return equation, shapes
    kept = [letter for letter in sizes if letter in equation and rng.random() < 0.5] + ["..."] * ("..." in equation)
    return f"{equation} -> {''.join(rng.permutation(kept))}", shapes


def named(operands):
    return dict(zip(["a", "b", "c", "d", "Inputs4"], operands, strict=False))


def check(y, equation, operands):
    assert y.dtype == operands[0].dtype
    wide = [x.astype(np.float64) for x in operands]
    terms = np.einsum(equation, *map(np.ones_like, wide))
    unit = (np.sqrt(terms) + 4) * len(wide) * (2.0**-52 if y.dtype == np.float64 else 2.0**-23)
    assert_close(y, np.asarray(np.einsum(equation, *wide)), unit * np.einsum(equation, *map(np.abs, wide)))


def test_reals(request, device):
    for rng in seeds(request, device, 400, 5):
        (equation, shapes), dtype = drawn_equation(rng), pick(rng, np.float32, *float_types(device))
        operands = [random_array(rng.integers(2**32), shape, dtype, pick(rng, *LAYOUTS)) for shape in shapes]
        for y in results(rng, device, OP, named(operands), {"equation": equation}):
            check(y, equation, operands)


def test_integers_wrap(request, device):
    for rng in seeds(request, device, 150, 2):
        (equation, shapes), dtype = drawn_equation(rng), np.dtype(pick(rng, *INTEGERS))
        operands = [np.frombuffer(rng.bytes(math.prod(s) * dtype.itemsize), dtype).reshape(s) for s in shapes]
        for y in results(rng, device, OP, named(operands), {"equation": equation}):
            np.testing.assert_array_equal(y, np.einsum(equation, *operands), strict=True)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bsd,hdk->bhsk", [(2, 9, 20), (3, 20, 8)]),
        ("ij,jk,lk->li", [(4, 30), (30, 17), (6, 17)]),
        ("iij->ji", [(3, 3, 5)]),
    ],
)
def test_a_model_with_constant_operands(device, equation, shapes):
    operands = [random_array(seed, shape) for seed, shape in enumerate(shapes)]
    check(*in_session(device, OP, named(operands), {"equation": equation}), equation, operands)
