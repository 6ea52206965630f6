"""On the CPU an output of 32 MiB or more is written past the caches, and some long copies go in pieces."""

import numpy as np
import pytest

import kernelry

LARGE = 32 << 20


def placed(shape, dtype, offset):
    """An array that starts so many bytes into a page, and the guard bytes on both sides of it."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.full(size + 8192, 0xA5, np.uint8)
    start = 64 + (offset - 64 - memory.ctypes.data) % 4096
    return memory[start : start + size].view(dtype).reshape(shape), (memory[:start], memory[start + size :])


def check(op, inputs, expected, offset, **options):
    y, guards = placed(expected.shape, expected.dtype, offset)
    kernelry.get_kernel(f"ai.onnx.{op}", device="cpu")(**inputs, outputs={"y": y}, **options)
    assert np.array_equal(y.view(np.uint8), expected.view(np.uint8))
    assert all((guard == 0xA5).all() for guard in guards)


def counting(rows, columns, dtype):
    return np.resize(np.arange(1009).astype(dtype), (rows, columns))


@pytest.mark.parametrize(
    ("dtype", "columns", "offset"), [(np.float32, 1001, 4), (np.float16, 37, 0), (np.int8, 4099, 1)]
)
def test_a_formula(dtype, columns, offset):
    x = counting(LARGE // (columns * np.dtype(dtype).itemsize) + 1, columns, dtype)
    check("Add", {"a": x, "b": x[1]}, x + x[1], offset)


@pytest.mark.parametrize("columns", [5, 61, 1500])
def test_rows_of_a_filter(columns):
    x = counting(LARGE // (8 * columns) + 1, columns, np.float32)
    check("Resize", {"x": x, "scales": np.float32([1, 2])}, x.repeat(2, axis=1), 4)


def test_runs_of_a_copy():
    x = counting(LARGE // 4000 + 1, 1003, np.float32)[:, 1:-1]
    check("Identity", {"x": x}, x.copy(), 12)


@pytest.mark.parametrize("count", [2048, 2049, 4096, 10_001])
def test_a_copy_to_just_after_its_source_within_a_page(count):
    x, _ = placed((1, count), np.uint8, 0)
    x[:] = counting(1, count, np.uint8)
    check("Identity", {"x": x}, x, 16)
