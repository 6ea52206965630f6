"""The GPU's benchmarks, beside ONNX Runtime's WebGPU provider and, where PyTorch finds CUDA, cuBLAS and its copy."""

import importlib.util
import itertools
import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

import kernelry
import ort_peer
from problems import ELEMENTWISE, ODD_SHAPES, UNTUNED_SHAPES, Array, Product, Shape, check_elementwise, random_array
from timing import Contestant, Row, alternate

SHAPES: list[Shape] = [(4096, 4096, 4096), (1024, 1024, 1024), (512, 768, 3072), (128, 768, 768)]
FEW_ROWS: list[Shape] = [(1, 4096, 4096), (8, 4096, 4096), (1, 4096, 14336), (4, 11008, 4096), (3, 8191, 8193)]
MAP_SHAPE = (8192, 4096)
DTYPES = ("float32", "float16")
COPY = "device copy"

# Memory-bound cases rotate through this much, several times an L2 cache.
ROTATED_BYTES = 256 << 20


@cache
def cuda() -> Any:
    """PyTorch, if it is there and has a GPU."""
    if importlib.util.find_spec("torch") is None:
        return None
    import torch

    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    return torch if torch.cuda.is_available() else None


def _cublas(product: Product) -> list[Contestant]:
    """As a replayed CUDA graph, so that Python's launches do not count against it, and spared the bias."""
    torch = cuda()
    if torch is None:
        return []
    a, b = (torch.from_numpy(array).cuda() for array in (product.a, product.b))
    right = b.T if product.transposed else b
    product.check("cuBLAS", torch.mm(a, right).cpu().numpy() + product.bias)
    graph, count = torch.cuda.CUDAGraph(), 8
    with torch.cuda.graph(graph):
        for _ in range(count):
            torch.mm(a, right)
    # The closure keeps the graph's inputs alive.
    return [Contestant("cuBLAS", lambda: (graph.replay(), a, b), torch.cuda.synchronize, count)]


def beside_copy(contestants: list[Contestant], work_bytes: int, rounds: int) -> dict[str, list[float]]:
    """Adds the time in which a large device copy moves as many bytes, read and written."""
    torch = cuda()
    if torch is None:
        return alternate(contestants, rounds, 0.03, on_cpu=False)
    source = torch.randn(1 << 27, device="cuda")
    target = torch.empty_like(source)
    copy = Contestant(COPY, lambda: target.copy_(source), torch.cuda.synchronize)
    seconds = alternate([*contestants, copy], rounds, 0.03, on_cpu=False)
    seconds[COPY] = [each * work_bytes / (2 * source.nbytes) for each in seconds[COPY]]
    return seconds


def gemm_contestants(device: kernelry.Device, product: Product, copies: int) -> list[Contestant]:
    gemm = kernelry.get_kernel("ai.onnx.Gemm", device=device)
    a, bias = device.tensor(product.a), device.tensor(product.bias)
    weights = itertools.cycle([device.tensor(product.b) for _ in range(copies)])

    # Each result takes the buffer of the one before, so the calls run one after another, as a stream's do.
    def call() -> Any:
        return gemm(a=a, b=next(weights), bias=bias, attrs=product.attrs)["y"]

    product.check("kernelry", call().numpy())
    peer = ort_peer.on_webgpu(
        "ai.onnx.Gemm",
        [[product.a], [product.b] * copies, [product.bias]],
        product.attrs,
        product.rows,
        lambda y: product.check_rows(ort_peer.NAME, y),
        count=24 if product.flops < 2e10 else 4,
    )
    return [Contestant("kernelry", call, device.synchronize), peer]


def gemm(device: kernelry.Device, rounds: int) -> Iterator[Row]:
    for dtype, shape, transposed in itertools.product(DTYPES, SHAPES + ODD_SHAPES + UNTUNED_SHAPES, (False, True)):
        product = Product(shape, transposed, dtype)
        ours_and_peer, cublas = gemm_contestants(device, product, 1), _cublas(product)
        # Tensor cores draw so much power that the card slows down for whoever comes next, so they go last.
        groups = [ours_and_peer + cublas] if dtype == "float32" else [ours_and_peer, cublas]
        seconds: dict[str, list[float]] = {}
        for group in groups:
            seconds |= alternate(group, rounds, 0.03, on_cpu=False)
        yield Row(f"GPU Gemm {dtype}", product.name, product.flops / 1e12, "TFLOP/s", seconds)


def few_rows(device: kernelry.Device, rounds: int) -> Iterator[Row]:
    for dtype, shape, transposed in itertools.product(DTYPES, FEW_ROWS, (False, True)):
        product = Product(shape, transposed, dtype)
        work = product.b.nbytes
        seconds = beside_copy(gemm_contestants(device, product, math.ceil(ROTATED_BYTES / work)), work, rounds)
        yield Row("GPU Gemm with up to 8 rows", f"{product.name} {dtype}", work / 1e12, "TB/s", seconds)


def map_contestants(device: kernelry.Device, op: str, arrays: list[Array]) -> list[Contestant]:
    keys = ["a", "b"] if op == "ai.onnx.Add" else ["x"]
    copies = math.ceil(ROTATED_BYTES / sum(array.nbytes for array in arrays))
    kernel = kernelry.get_kernel(op, device=device)
    inputs: Iterator[dict[str, Any]] = itertools.cycle(
        [{key: device.tensor(array) for key, array in zip(keys, arrays, strict=True)} for _ in range(copies)]
    )
    outputs = itertools.cycle([{"y": device.tensor(arrays[0])} for _ in range(copies)])

    def call() -> Any:
        return kernel(**next(inputs), outputs=next(outputs))["y"]

    check_elementwise("kernelry", op, arrays, call().numpy())
    rows = np.arange(4)
    peer = ort_peer.on_webgpu(
        op,
        [[array] * copies for array in arrays],
        {},
        rows,
        lambda y: check_elementwise(ort_peer.NAME, op, [array[rows] for array in arrays], y),
    )
    return [Contestant("kernelry", call, device.synchronize), peer]


def elementwise(device: kernelry.Device, rounds: int) -> Iterator[Row]:
    for op, dtype in itertools.product(ELEMENTWISE, DTYPES):
        arrays = [random_array(MAP_SHAPE, dtype, seed) for seed in range(2 if op == "ai.onnx.Add" else 1)]
        work = (len(arrays) + 1) * arrays[0].nbytes
        seconds = beside_copy(map_contestants(device, op, arrays), work, rounds)
        yield Row("GPU elementwise on 32 Mi elements", f"{op.rsplit('.')[-1]} {dtype}", work / 1e12, "TB/s", seconds)
