"""Measures kernelry beside its peers in one run, and writes results.md, results.json and results.png."""

import argparse
import dataclasses
import json
import os
from collections.abc import Iterator
from pathlib import Path

import onnxruntime

import cpu_suites
import gpu_suites
import kernelry
import memory_suite
import report
from timing import Row

CPU_SUITES = ["cpu-gemm", "cpu-activations", "tiny-call", "memory"]
GPU_SUITES = {"gpu-gemm": gpu_suites.gemm, "gpu-few-rows": gpu_suites.few_rows, "gpu-map": gpu_suites.elementwise}


def _rows(suites: list[str], thread_counts: list[int], rounds: int) -> Iterator[Row]:
    for name, suite in GPU_SUITES.items():
        if name in suites:
            yield from suite(kernelry.Device.shared("webgpu"), rounds)
    for name, on_threads in (("cpu-gemm", cpu_suites.gemm), ("cpu-activations", cpu_suites.activations)):
        for threads in thread_counts if name in suites else []:
            yield from on_threads(threads, rounds)
    if "tiny-call" in suites:
        yield from cpu_suites.tiny_call(rounds)


def main() -> None:
    cpu, best = kernelry.Device.shared("cpu"), kernelry.Device.shared("auto")
    known = [*CPU_SUITES, *GPU_SUITES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=known, default=known if best.kind == "webgpu" else CPU_SUITES)
    parser.add_argument("--threads", nargs="+", type=int, default=[n for n in (1, 2, 16) if n <= cpu.info["threads"]])
    parser.add_argument("--rounds", type=int, default=7, choices=range(2, 100), metavar="2..99")
    parser.add_argument("--out", type=Path, default=Path("build/bench"))
    options = parser.parse_args()
    if best.kind != "webgpu":
        print("There is no hardware GPU, so the GPU suites run only if --suites names them.")

    names = [
        f"{cpu.info['name']} ({os.cpu_count()} CPUs, {cpu.info['isa']})",
        f"ONNX Runtime {onnxruntime.__version__}",
    ]
    if GPU_SUITES.keys() & set(options.suites):
        names.insert(0, kernelry.Device.shared("webgpu").info["name"])
    title = ", ".join(names)
    options.out.mkdir(parents=True, exist_ok=True)
    rows = []
    for row in _rows(options.suites, options.threads, options.rounds):
        rows.append(row)
        print(
            f"{row.suite}: {row.case}:",
            *(f"{name} {row.rate(name):.3g}," for name in row.seconds),
            row.unit,
            flush=True,
        )
        # After each row, so that a run that is cut short loses nothing.
        saved = {"machine": title, "rows": [dataclasses.asdict(each) for each in rows]}
        (options.out / "results.json").write_text(json.dumps(saved))

    text = f"{title}\n\n{report.tables(rows)}" + ("\n" + memory_suite.table() if "memory" in options.suites else "")
    (options.out / "results.md").write_text(text)
    if rows:
        report.write_chart(rows, title, options.out / "results.png")
    print(f"\n{text}\nWritten to {options.out}")


if __name__ == "__main__":
    main()
