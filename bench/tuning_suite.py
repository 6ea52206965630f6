"""What `kernelry tune` gains: a device with its table beside one without, measured apart from the tuner."""

import itertools
import json
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import kernelry
from model_suites import Case
from timing import Contestant, alternate

COMMAND = Path(kernelry.__file__).parent / "bin" / "kernelry"
# For tuning each; a model gets MODEL_SECONDS.
SECONDS = {"ai.onnx.Gemm": 60, "ai.onnx.Gelu": 10}
MODEL_SECONDS = 15
MODELS = [Case("minilm", 128), Case("distilgpt2", 1, 127), Case("resnet50")]
ROTATED_BYTES = 256 << 20

Race = tuple[str, list[Contestant]]


def _command(*arguments: object) -> None:
    subprocess.run([COMMAND, *map(str, arguments)], check=True, capture_output=True)


def _devices(kind: str, table: Path) -> dict[str, kernelry.Device]:
    return {"default": kernelry.Device(kind, tuning="none"), "tuned": kernelry.Device(kind, tuning=table)}


def _calls(label: str, kernel: kernelry.Kernel, arrays: dict[str, Any], attrs: dict[str, Any]) -> Contestant:
    size = sum(array.nbytes for array in arrays.values())
    copies = 1 if size < ROTATED_BYTES // 16 else ROTATED_BYTES // size + 1
    sets: Iterator[dict[str, Any]] = itertools.cycle(
        [{key: kernel.device.tensor(x) for key, x in arrays.items()} for _ in range(copies)]
    )
    outputs = dict(kernel(**next(sets), attrs=attrs))
    return Contestant(label, lambda: kernel(**next(sets), attrs=attrs, outputs=outputs), kernel.device.synchronize)


def _operator_races(kind: str, name: str, folder: Path, part: str) -> Iterator[Race]:
    _command("tune", name, "-d", kind, "--case", part, "--seconds", SECONDS[name], "--tuning", folder / "table.json")
    _command("pack", name, folder / name)
    document = json.loads((folder / name / "build/webgpu/bench.json").read_text())
    devices = _devices(kind, folder / "table.json")
    random = np.random.default_rng(0)
    for (case, spec), dtype in itertools.product(document["cases"].items(), document["all"]["dtypes"]):
        if part not in f"{case} ({dtype})":
            continue
        arrays = {key: random.random(one["shape"], np.float32).astype(dtype) for key, one in spec["inputs"].items()}
        kernels = {label: kernelry.get_kernel(name, device=device) for label, device in devices.items()}
        calls = [_calls(label, kernel, arrays, spec.get("attrs", {})) for label, kernel in kernels.items()]
        yield f"{name.rpartition('.')[2]} {case} {dtype}", calls


def _runs(label: str, session: kernelry.InferenceSession, feeds: dict[str, Any]) -> Contestant:
    return Contestant(label, lambda: session.run(None, feeds))


def _model_race(kind: str, case: Case, folder: Path, exporter: str) -> Race:
    path, feeds = case.path(exporter), case.feeds(1)
    for name, array in feeds.items():
        np.save(folder / f"{name}.npy", array)
    inputs = [f"{name}={folder / name}.npy" for name in feeds]
    _command("tune", path, *inputs, "-d", kind, "--seconds", MODEL_SECONDS, "--tuning", folder / "table.json")
    devices = _devices(kind, folder / "table.json").items()
    return case.name(1), [_runs(label, kernelry.InferenceSession(path, device), feeds) for label, device in devices]


def table(kind: str, rounds: int, exporter: str) -> str:
    """A software GPU gets only the small cases."""
    slow = kernelry.Device.shared(kind).info.get("adapterInfo", {}).get("isFallbackAdapter")
    lines = [f"### Tuning on {kind}, µs", "", "| Case | Default | Tuned | Gain |", "| --- | ---: | ---: | ---: |"]
    gains = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        operators = (race for op in SECONDS for race in _operator_races(kind, op, folder, "128x" if slow else ""))
        models = (_model_race(kind, case, folder, exporter) for case in ([] if slow else MODELS))
        for case, contestants in itertools.chain(operators, models):
            times = alternate(contestants, rounds, 0.05, on_cpu=kind == "cpu")
            default, tuned = (statistics.median(times[label]) * 1e6 for label in ("default", "tuned"))
            gains.append(default / tuned)
            lines.append(f"| {case} | {default:.1f} | {tuned:.1f} | {gains[-1]:.2f} |")
            print(lines[-1], flush=True)
    for title, summary in (("Geometric mean", statistics.geometric_mean), ("Lowest", min)):
        lines.append(f"| **{title}** | | | **{summary(gains):.2f}** |")
    return "\n".join(lines) + "\n"
