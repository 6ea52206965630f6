"""Measures kernelry beside its peers in one run, and writes results.md, results.json and results.png."""

import argparse
import dataclasses
import itertools
import json
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import onnxruntime

import bandwidth_suite
import collection_suite
import cpu_suites
import gpu_suites
import growth_suite
import js_suites
import kernelry
import language_suites
import load_suite
import memory_suite
import model_suites
import report
import tuning_suite
import zoo
from timing import Row

CPU_SUITES = ["cpu-gemm", "cpu-activations", "tiny-call", "memory", "cpu-models", "cpu-load", "cpu-lengths"]
GPU_SUITES = ["gpu-gemm", "gpu-few-rows", "gpu-map", "gpu-models", "gpu-load", "gpu-lengths"]
# These take minutes, and run only when they are named.
SLOW_SUITES = [
    "cpu-collection",
    "gpu-collection",
    "gpu-bandwidth",
    "cpu-growth",
    "gpu-growth",
    "cpu-cycles",
    "gpu-cycles",
    "cpu-tuning",
    "gpu-tuning",
    "cpu-llamas",
    "gpu-llamas",
    "gpu-one-token",
    "cpu-decoding-memory",
    "gpu-decoding-memory",
]
# These need `./dev js`, and run only when they are named.
DAWN_SUITES = ["dawn-gemm", "dawn-gelu", "dawn-minilm", "dawn-llamas"]
WASM_SUITES = ["wasm-minilm", "download"]


def _rows(options: argparse.Namespace) -> Iterator[Row]:
    on_gpu: dict[str, Callable[[kernelry.Device, int], Iterator[Row]]] = {
        "gpu-gemm": gpu_suites.gemm,
        "gpu-few-rows": gpu_suites.few_rows,
        "gpu-map": gpu_suites.elementwise,
        "gpu-models": partial(model_suites.on_gpu, exporter=options.exporter),
        "gpu-llamas": partial(language_suites.on_gpu, sizes=options.llamas),
        "dawn-gemm": js_suites.gemm,
        "dawn-gelu": js_suites.gelu,
    }
    on_threads: dict[str, Callable[[int, int], Iterator[Row]]] = {
        "cpu-gemm": cpu_suites.gemm,
        "cpu-activations": cpu_suites.activations,
        "cpu-models": partial(model_suites.on_cpu, exporter=options.exporter),
        "cpu-llamas": partial(language_suites.on_cpu, sizes=options.llamas),
    }
    for name in options.suites:
        if name in on_gpu:
            yield from on_gpu[name](kernelry.Device.shared("webgpu"), options.rounds)
        for threads in options.threads if name in on_threads else []:
            yield from on_threads[name](threads, options.rounds)
        if name.endswith("-minilm"):
            yield from js_suites.minilm(name in DAWN_SUITES, options.rounds, options.exporter)
        if name == "dawn-llamas":
            yield from language_suites.through_dawn(options.rounds, options.llamas)
        if name == "tiny-call":
            yield from cpu_suites.tiny_call(options.rounds)


def _texts(options: argparse.Namespace) -> Iterator[str]:
    """The suites that are no race between contestants."""
    for name in options.suites:
        kind = "webgpu" if name.startswith("gpu-") else "cpu"
        if name == "memory":
            yield memory_suite.table()
        if name.endswith("-collection"):
            for threads in options.threads if kind == "cpu" else [0]:
                yield collection_suite.text(
                    kind, threads, options.rounds, options.operators, options.out, options.resume
                )
        if name == "gpu-bandwidth":
            yield bandwidth_suite.table(kernelry.Device.shared(kind), options.rounds)
        if name == "download":
            yield js_suites.download()
        if name == "gpu-one-token":
            yield language_suites.one_token(kernelry.Device.shared(kind), options.rounds)
        if name.endswith("-decoding-memory"):
            yield language_suites.memory(kind, options.llamas)
        if name.endswith("-growth"):
            yield growth_suite.growth(kind)
        if name.endswith("-cycles"):
            yield growth_suite.cycles(kind)
        if name.endswith("-tuning"):
            yield tuning_suite.table(kind, options.rounds, options.exporter)
        if name.endswith("-load"):
            yield load_suite.table(kind, options.exporter)
        if name.endswith("-lengths"):
            yield load_suite.lengths(kind, options.exporter)


def main() -> None:
    cpu, best = kernelry.Device.shared("cpu"), kernelry.Device.shared("auto")
    known = [*CPU_SUITES, *GPU_SUITES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--suites",
        nargs="+",
        choices=[*known, *SLOW_SUITES, *DAWN_SUITES, *WASM_SUITES],
        default=known if best.kind == "webgpu" else CPU_SUITES,
    )
    parser.add_argument("--threads", nargs="+", type=int, default=[n for n in (1, 2, 16) if n <= cpu.info["threads"]])
    parser.add_argument("--rounds", type=int, default=7, choices=range(2, 100), metavar="2..99")
    parser.add_argument("--exporter", choices=zoo.EXPORTERS, default=zoo.EXPORTERS[0])
    parser.add_argument("--llamas", nargs="+", choices=["135M", "1B"], default=["135M", "1B"])
    parser.add_argument("--operators", default="", metavar="REGEX", help="those that the collection's suites take")
    parser.add_argument("--resume", action="store_true", help="goes on with a collection that was cut short")
    parser.add_argument("--out", type=Path, default=Path("build/bench"))
    options = parser.parse_args()
    if best.kind != "webgpu":
        print("There is no hardware GPU, so the GPU suites run only if --suites names them.")

    names = [
        f"{cpu.info['name']} ({os.cpu_count()} CPUs, {cpu.info['isa']})",
        f"ONNX Runtime {onnxruntime.__version__}",
    ]
    if any(name.startswith(("gpu-", "dawn-")) for name in options.suites):
        names.insert(0, kernelry.Device.shared("webgpu").info["name"])
    title = ", ".join(names)
    options.out.mkdir(parents=True, exist_ok=True)
    rows = []
    for row in _rows(options):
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

    text = ""
    for part in itertools.chain([f"{title}\n", report.tables(rows)], _texts(options)):
        text += f"{part}\n"
        (options.out / "results.md").write_text(text)
    if rows:
        report.write_chart(rows, title, options.out / "results.png")
    print(f"\n{text}\nWritten to {options.out}")


if __name__ == "__main__":
    main()
