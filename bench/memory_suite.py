"""The memory that a call takes beyond its inputs and its output. Each case runs in a process of its own."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import kernelry

CASES = [
    "Gemm 4096×2048×4096, dense",
    "Gemm 4096×2048×4096, A transposed, B sliced and reversed",
    "Gemm 4096×2048×4096, float16",
    "Gemm 1×4096×8192, B transposed",
    "Add 4096×4096, transposed and broadcast",
]


def status_mib(field: str) -> float:
    found = re.search(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())
    if found is None:
        raise SystemExit(f"/proc/self/status has no {field}")
    return int(found[1]) / 1024


def _measure(case: str) -> tuple[float, float]:
    def ones(rows: int, columns: int) -> np.ndarray:
        return np.ones((rows, columns), np.float16 if "float16" in case else np.float32)

    if case.startswith("Add"):
        a, b, y = ones(4096, 4096).T, np.broadcast_to(ones(1, 4096), (4096, 4096)), ones(4096, 4096)
    elif "1×" in case:
        a, b, y = ones(1, 4096), ones(8192, 4096).T, ones(1, 8192)
    elif "sliced" in case:
        a, b, y = ones(2048, 4096).T, ones(2048, 8192)[::-1, ::2], ones(4096, 4096)
    else:
        a, b, y = ones(4096, 2048), ones(2048, 4096), ones(4096, 4096)
    kernel = kernelry.get_kernel("ai.onnx." + case.split()[0], device=kernelry.Device("cpu", threads=2))
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = status_mib("VmRSS")
    kernel(a=a, b=b, outputs={"y": y})
    return (a.nbytes + b.nbytes + y.nbytes) / 2**20, status_mib("VmHWM") - before


def table() -> str:
    lines = ["### CPU memory on 2 threads, MiB", "", "| Case | Tensors | Peak beyond them |", "| --- | ---: | ---: |"]
    for case in CASES:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            tensors, extra = process.submit(_measure, case).result()
        lines.append(f"| {case} | {tensors:.0f} | {extra:.1f} |")
    return "\n".join(lines) + "\n"
