"""The npm package: through Dawn beside the native library and ONNX Runtime, and as WebAssembly."""

import gzip
import itertools
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import gpu_suites
import kernelry
import ort_peer
from model_suites import CASES, check_outputs
from node_peer import PACKAGE, Worker
from problems import ODD_SHAPES, UNTUNED_SHAPES, Product, check_elementwise, random_array
from timing import Contestant, Row, alternate

NATIVE = "native"
CHECKED = "with a browser's checks"
UNRECORDED = "call by call"


def _product(worker: Worker, product: Product) -> Contestant:
    inputs = {"a": product.a, "b": product.b, "bias": product.bias}
    task = {"operator": "ai.onnx.Gemm", "attrs": product.attrs, "recorded": worker.name != UNRECORDED}
    contestant, y = worker.start(inputs, product.dtype, **task)
    product.check("kernelry", y.reshape(product.shape[0], -1))
    return contestant


def gemm(device: kernelry.Device, rounds: int) -> Iterator[Row]:
    shapes = gpu_suites.SHAPES + ODD_SHAPES + UNTUNED_SHAPES
    with (
        Worker("kernelry", "dawn") as dawn,
        Worker(UNRECORDED, "dawn") as unrecorded,
        Worker(CHECKED, "dawn-checked") as checked,
        ThreadPoolExecutor() as pool,  # the processes compile side by side
    ):
        for dtype, shape, transposed in itertools.product(("float16", "float32"), shapes, (False, True)):
            product = Product(shape, transposed, dtype)
            workers = [dawn, unrecorded, *[checked] * (dtype == "float16")]
            started = pool.map(_product, workers, itertools.repeat(product))
            native, peer = gpu_suites.gemm_contestants(device, product, 1)
            native.name = NATIVE
            ours = list(started)
            # Tensor cores draw so much power that the card slows down for whoever comes next, so they go last.
            groups = [[peer, native], ours] if dtype == "float16" else [[*ours, peer, native]]
            seconds: dict[str, list[float]] = {"kernelry": []}
            for group in groups:
                seconds |= alternate(group, rounds, 0.03, on_cpu=False)
            yield Row(f"Gemm {dtype} through Dawn", product.name, product.flops / 1e12, "TFLOP/s", seconds)


def gelu(device: kernelry.Device, rounds: int) -> Iterator[Row]:
    op = "ai.onnx.Gelu"
    with Worker("kernelry", "dawn") as dawn:
        for dtype in gpu_suites.DTYPES:
            x = random_array(gpu_suites.MAP_SHAPE, dtype, 0)
            ours, y = dawn.start({"x": x}, dtype, operator=op, copies=math.ceil(gpu_suites.ROTATED_BYTES / x.nbytes))
            check_elementwise("kernelry", op, [x], y)
            native, peer = gpu_suites.map_contestants(device, op, [x])
            native.name = NATIVE
            seconds = alternate([ours, peer, native], rounds, 0.05, on_cpu=False)
            yield Row("Gelu on 32 Mi elements through Dawn", dtype, 2 * x.nbytes / 1e12, "TB/s", seconds)


def minilm(on_gpu: bool, rounds: int, exporter: str) -> Iterator[Row]:
    case = CASES[0]
    path = case.path(exporter)
    with (
        Worker("kernelry", "dawn" if on_gpu else "wasm") as ours,
        Worker(ort_peer.NAME, "onnxruntime-node" if on_gpu else "onnxruntime-web") as peer,
    ):
        for batch in (1, case.large[on_gpu]):
            feeds, name = case.feeds(batch), case.name(batch)
            expected = ort_peer.cpu_model(path).run(None, feeds)
            contestants = []
            for worker in (ours, peer):
                contestant, y = worker.start(feeds, case.dtype, model=str(path), sizes=ort_peer.sizes_of(path, feeds))
                check_outputs(worker.name, name, [np.reshape(y, expected[0].shape)], expected, case.dtype)
                contestants.append(contestant)
            seconds = alternate(contestants, rounds, 0.1 if on_gpu else 1, on_cpu=False)
            yield Row(f"MiniLM in Node on {'WebGPU' if on_gpu else 'WebAssembly'}", name, batch, "items/s", seconds)


def download() -> str:
    def gzipped(files: list[Path]) -> float:
        return sum(len(gzip.compress(file.read_bytes())) for file in files) / 1e6

    ours = gzipped([*PACKAGE.glob("dist/**/*.js"), PACKAGE / "dist/kernelry.wasm"])
    folder = PACKAGE / "node_modules/onnxruntime-web/dist"
    # The smallest of its builds with WebGPU.
    peer = gzipped([folder / "ort.jspi.bundle.min.mjs", folder / "ort-wasm-simd-threaded.jspi.wasm"])
    return f"The download, gzipped: kernelry {ours:.2f} MB, onnxruntime-web with WebGPU {peer:.2f} MB.\n"
