"""Loading a model and running it once, the peak of the process's memory, and both over many lengths.

Each measurement has a new process, and no shader from the driver's cache.
"""

import multiprocessing
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import kernelry
import ort_peer
import zoo
from memory_suite import status_mib
from model_suites import CASES, Case

RUNS = 10_000
LONGEST = 128


def _in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    os.environ.update(__GL_SHADER_DISK_CACHE="0", MESA_SHADER_CACHE_DISABLE="true")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def _load(ours: bool, kind: str, case: Case, exporter: str) -> tuple[float, float]:
    path, feeds = case.path(exporter), case.feeds(1)
    before, start = status_mib("VmRSS"), time.perf_counter()
    peer = ort_peer.webgpu_model if kind == "webgpu" else ort_peer.cpu_model
    session = kernelry.InferenceSession(path, kind) if ours else peer(path)
    session.run(None, feeds)
    return time.perf_counter() - start, status_mib("VmHWM") - before


def _vary(kind: str, exporter: str) -> str:
    session = kernelry.InferenceSession(zoo.exported("minilm", "seeded", exporter), kind)
    memory, shaders = [], []
    for run in range(RUNS):
        # The even lengths come first, so that the odd ones are new to a warm session.
        length = 2 * (run % (LONGEST // 2)) + (2 if run < 1000 else 1 + run // LONGEST % 2)
        session.run(None, zoo.feeds("minilm", "seeded", 1, length))
        if run + 1 in (1000, 2000, RUNS):
            memory.append(f"{status_mib('VmRSS'):.0f}")
            shaders.append(str(session.device.shaders_compiled))
    return f"{', '.join(memory)} MiB and {', '.join(shaders)} shaders after 1,000, 2,000 and {RUNS:,} runs"


def table(kind: str, exporter: str) -> str:
    lines = [f"### Load plus first run, and the peak of the host's memory: {kind}", ""]
    lines += [
        "| Model | kernelry, s | ONNX Runtime, s | kernelry, MiB | ONNX Runtime, MiB |",
        "| --- |" + " ---: |" * 4,
    ]
    for case in CASES:
        case.path(exporter)
        ours, peer = (_in_new_process(_load, is_ours, kind, case, exporter) for is_ours in (True, False))
        lines.append(f"| {case.model} | {ours[0]:.2f} | {peer[0]:.2f} | {ours[1]:.0f} | {peer[1]:.0f} |")
    return "\n".join(lines) + "\n"


def lengths(kind: str, exporter: str) -> str:
    return f"MiniLM on {kind} over lengths from 1 to {LONGEST}: {_in_new_process(_vary, kind, exporter)}.\n"
