"""What the examples that compare devices share."""

import statistics
import time
from collections.abc import Callable

import kernelry


def gpu_and_name() -> tuple[kernelry.Device, str] | None:
    try:
        gpu = kernelry.Device("webgpu")
    except kernelry.Error as error:
        print(f"WebGPU is left out: {error}")
        return None
    in_software = " (a GPU in software)" if gpu.info["adapterInfo"]["isFallbackAdapter"] else ""
    return gpu, gpu.info["name"].split(" (")[0] + in_software


def milliseconds(run: Callable[[], object]) -> float:
    time.sleep(0.2)  # until the threads of whatever ran before have stopped spinning
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.5:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3
