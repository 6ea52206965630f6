"""The CPU's benchmarks: Gemm beside ONNX Runtime, OpenBLAS and MKL; activations; and the cost of a call."""

import ctypes
import importlib.util
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import kernelry
import ort_peer
from problems import ODD_SHAPES, UNTUNED_SHAPES, Array, Product, Shape, check_elementwise, random_array
from timing import Contestant, Row, alternate

SHAPES: list[Shape] = [(2048, 2048, 2048), (512, 768, 3072), (128, 768, 768), (1, 4096, 4096), (7, 2049, 3001)]


def _program(name: str) -> float:
    """The number that one of the benchmark's C++ programs prints."""
    path = Path(kernelry.__file__).parent / "bin" / name
    return float(subprocess.run([path], check=True, capture_output=True, text=True).stdout)


def _mkl(product: Product, y: Array, threads: int) -> Callable[[], object] | None:
    """Through the library that `pip install mkl` brings, or else through PyTorch, which has it built in."""
    m, k, n = product.shape
    for path in sorted(Path(sys.prefix).glob("lib/libmkl_rt.so*")):
        mkl = ctypes.CDLL(str(path))
        mkl.MKL_Set_Num_Threads(threads)
        a, b, out = (ctypes.c_void_p(array.ctypes.data) for array in (product.a, product.b, y))
        one, zero = ctypes.c_float(1), ctypes.c_float(0)
        row_major, plain, ldb = 101, 111, product.b.shape[1]
        arguments = (row_major, plain, plain + product.transposed, m, n, k, one, a, k, b, ldb, zero, out, n)
        return lambda mkl=mkl, arguments=arguments: mkl.cblas_sgemm(*arguments)  # type: ignore[misc]
    if importlib.util.find_spec("torch") is None:
        return None
    import torch

    torch.set_num_threads(threads)
    left, right, result = (torch.from_numpy(array) for array in (product.a, product.b, y))
    return lambda: torch.mm(left, right.T if product.transposed else right, out=result)


def gemm_contestants(product: Product, threads: int, blas: bool) -> list[Contestant]:
    """kernelry and ONNX Runtime have constant weights. The BLAS libraries cannot, but are spared the bias."""
    device = kernelry.Device("cpu", threads=threads)
    gemm = kernelry.get_kernel("ai.onnx.Gemm", device=device)
    a, b, bias = product.a, device.tensor(product.b), device.tensor(product.bias)
    y = np.empty((product.shape[0], product.shape[2]), np.float32)
    session = ort_peer.cpu_session(
        "ai.onnx.Gemm", {"a": a}, {"b": product.b, "bias": product.bias}, product.attrs, threads
    )
    contestants = [
        Contestant("kernelry", lambda: gemm(a=a, b=b, bias=bias, attrs=product.attrs, outputs={"y": y})),
        ort_peer.bound(session, {"a": a}, y),
    ]
    if blas:
        right = product.b.T if product.transposed else product.b
        contestants.append(Contestant("OpenBLAS", lambda: np.matmul(a, right, out=y)))
        if mkl := _mkl(product, y, threads):
            contestants.append(Contestant("MKL", mkl))
    for index, contestant in enumerate(contestants):
        y.fill(np.nan)
        contestant.call()
        product.check(contestant.name, y if index < 2 else y + product.bias)
    return contestants


def gemm(threads: int, rounds: int) -> Iterator[Row]:
    for shape in SHAPES + ODD_SHAPES + UNTUNED_SHAPES:
        for transposed in (False, True):
            with threadpool_limits(threads, user_api="blas"):
                product = Product(shape, transposed, "float32")
                wants_peak = threads == 1 and shape == SHAPES[0]
                peak = _program("fma_peak") if wants_peak else 0
                seconds = alternate(gemm_contestants(product, threads, blas=True), rounds, 0.03, on_cpu=True)
            row = Row(f"CPU Gemm float32, {threads} thread(s)", product.name, product.flops / 1e9, "GFLOP/s", seconds)
            if wants_peak:  # a peak is a best of many, so it is set beside our best
                peak = max(peak, _program("fma_peak"))
                row.notes["best share of the FMA peak"] = row.work / min(seconds["kernelry"]) / peak
                row.notes["FMA peak, GFLOP/s"] = peak
            yield row


def _activation(op: str, x: Array, threads: int, rounds: int) -> Row:
    kernel = kernelry.get_kernel(op, device=kernelry.Device("cpu", threads=threads))
    y = np.empty_like(x)
    contestants = [
        Contestant("kernelry", lambda: kernel(x=x, outputs={"y": y})),
        ort_peer.bound(ort_peer.cpu_session(op, {"x": x}, {}, {}, threads), {"x": x}, y),
    ]
    for contestant in contestants:
        y.fill(np.nan)
        contestant.call()
        check_elementwise(contestant.name, op, [x], y)
    # What the caches allow, whatever is computed.
    contestants.append(Contestant("copy on one thread", lambda: np.copyto(y, x)))
    seconds = alternate(contestants, 2 * rounds, 0.02, on_cpu=True)
    case = f"{op.rsplit('.')[-1]}, {threads} thread(s)"
    return Row("CPU activations on 128×3072", case, x.size / 1e9, "10⁹ elements/s", seconds)


def activations(threads: int, rounds: int) -> Iterator[Row]:
    for op in ("ai.onnx.Gelu", "com.microsoft.QuickGelu"):
        yield _activation(op, random_array((128, 3072), "float32", 1), threads, rounds)


def tiny_call(rounds: int) -> Iterator[Row]:
    """A Gemm of 2×4×3 that allocates its result, as a plain program would call it."""
    product = Product((2, 4, 3), False, "float32")
    a, b, bias = product.a, product.b, product.bias
    kernel = kernelry.get_kernel("ai.onnx.Gemm", device="cpu")
    session = ort_peer.cpu_session("ai.onnx.Gemm", {"a": a, "b": b, "bias": bias}, {}, {}, 1)
    ours = Contestant("kernelry", lambda: kernel(a=a, b=b, bias=bias)["y"])
    theirs = Contestant(ort_peer.NAME, lambda: session.run(["y"], {"a": a, "b": b, "bias": bias})[0])
    for contestant in (ours, theirs):
        product.check(contestant.name, np.asarray(contestant.call()))
    seconds = alternate([ours, theirs], 2 * rounds, 0.02, on_cpu=True)
    notes = {"µs from C++": _program("tiny_call")}
    yield Row("A repeated tiny call from Python", product.name, 1e-3, "10³ calls/s", seconds, notes)
