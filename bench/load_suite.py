"""Loading a model and running it once, the peak of the process's memory, and both over many lengths.

Each measurement has a new process, and no shader from the driver's cache.
"""

import importlib.util
import math
import multiprocessing
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from functools import partial
from typing import Any

import kernelry
import ort_peer
import zoo
from memory_suite import status_mib
from model_suites import CASES, Case

RUNS = 10_000
LONGEST = 128


def gpu_mib() -> float:
    """What the whole card has in use, where NVIDIA's library can tell."""
    if importlib.util.find_spec("pynvml") is None:
        return math.nan
    import pynvml

    try:
        pynvml.nvmlInit()
        return float(pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(0)).used) / 2**20
    except pynvml.NVMLError:
        return math.nan


def in_new_process(function: Callable[..., Any], *arguments: Any, watch: bool = False) -> tuple[Any, float]:
    """The result, and with `watch` the growth of the GPU's memory at its peak. Watching slows the driver down."""
    os.environ.update(__GL_SHADER_DISK_CACHE="0", MESA_SHADER_CACHE_DISABLE="true")
    used = [gpu_mib()]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        outcome = process.submit(function, *arguments)
        while watch and wait([outcome], timeout=0.005).not_done:
            used.append(gpu_mib())
        return outcome.result(), max(used) - used[0]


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
        # The powers of two come first, so that all other lengths are new to a warm session.
        length = 1 << run % LONGEST.bit_length() if run < 1000 else 1 + run % LONGEST
        session.run(None, zoo.feeds("minilm", "seeded", 1, length))
        if run + 1 in (1000, 2000, RUNS):
            memory.append(f"{status_mib('VmRSS'):.0f}")
            shaders.append(str(session.device.shaders_compiled))
    return f"{', '.join(memory)} MiB and {', '.join(shaders)} shaders after 1,000, 2,000 and {RUNS:,} runs"


def table(kind: str, exporter: str) -> str:
    watches = kind == "webgpu" and not math.isnan(gpu_mib())
    units = ["s", "host MiB", *["GPU MiB"] * watches]
    header = [f"{name}, {unit}" for unit in units for name in ("kernelry", ort_peer.NAME)]
    lines = [f"### Load plus first run, and the peak of memory: {kind}", ""]
    lines += [f"| Model | {' | '.join(header)} |", "| --- |" + " ---: |" * len(header)]
    for case in CASES:
        case.path(exporter)
        load = [partial(in_new_process, _load, ours, kind, case, exporter) for ours in (True, False)]
        seconds, host = zip(*(each()[0] for each in load), strict=True)
        sizes = [*host, *(each(watch=True)[1] for each in load if watches)]
        cells = [*(f"{each:.2f}" for each in seconds), *(f"{each:.0f}" for each in sizes)]
        lines.append(f"| {case.model} | {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def lengths(kind: str, exporter: str) -> str:
    return f"MiniLM on {kind} over lengths from 1 to {LONGEST}: {in_new_process(_vary, kind, exporter)[0]}.\n"
