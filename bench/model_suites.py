"""Whole models, from host input to host output, beside ONNX Runtime and, where it finds CUDA, PyTorch."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import kernelry
import ort_peer
import zoo
from gpu_suites import cuda
from timing import Contestant, Row, alternate


@dataclass(frozen=True)
class Case:
    model: str
    length: int = 0
    past: int = 0
    dtype: str = "float32"
    large: tuple[int, int] = (8, 32)  # the large batch on the CPU and on the GPU

    def path(self, exporter: str) -> Path:
        return zoo.exported(self.model, "seeded", exporter, self.dtype)

    def feeds(self, batch: int) -> zoo.Feeds:
        return zoo.feeds(self.model, "seeded", batch, self.length, self.past, self.dtype)

    def name(self, batch: int) -> str:
        tokens = f"×{self.length}" * bool(self.length) + f" after {self.past}" * bool(self.past)
        return f"{self.model} {batch}{tokens}" + " float16" * (self.dtype == "float16")


CASES = [
    Case("minilm", 128),
    Case("distilbert", 128),
    Case("distilgpt2", 1, 127),
    Case("vit", large=(4, 32)),
    Case("resnet50"),
    Case("whisper", large=(4, 8)),
]
HALF_CASES = [Case("minilm", 128, dtype="float16"), Case("vit", dtype="float16")]


def check_outputs(name: str, case: str, outputs: Any, expected: list[Any], dtype: str) -> None:
    """`expected` is from ONNX Runtime on the CPU, or from PyTorch."""
    exact = name == "kernelry" and dtype == "float32"
    for got, wanted in zip(outputs, expected, strict=True):
        error = np.abs(np.asarray(got, np.float32) - wanted).max() / np.abs(wanted).max()
        if not error <= (1e-4 if exact else 0.05):
            raise SystemExit(f"{name} is wrong on {case}: off by {error:.3g} of the largest value")


def _checked(contestant: Contestant, case: str, expected: list[Any], dtype: str) -> Contestant:
    check_outputs(contestant.name, case, contestant.call(), expected, dtype)
    return contestant


def _runner(name: str, session: Any, feeds: zoo.Feeds) -> Contestant:
    return Contestant(name, lambda: session.run(None, feeds))


def on_cpu(threads: int, rounds: int, exporter: str) -> Iterator[Row]:
    for case in CASES:
        ours = kernelry.InferenceSession(case.path(exporter), kernelry.Device("cpu", threads=threads))
        peer = ort_peer.cpu_model(case.path(exporter), threads)
        for batch in (1, case.large[0]):
            feeds = case.feeds(batch)
            checked = _checked(_runner("kernelry", ours, feeds), case.name(batch), peer.run(None, feeds), case.dtype)
            seconds = alternate([checked, _runner(ort_peer.NAME, peer, feeds)], rounds, 0.1, on_cpu=True)
            yield Row(f"CPU models, {threads} thread(s)", case.name(batch), batch, "items/s", seconds)


def _pytorch(module: Any, feeds: zoo.Feeds) -> Contestant:
    torch = cuda()

    def call() -> list[Any]:
        with torch.inference_mode():
            return [y.cpu().numpy() for y in module(*(torch.from_numpy(x).cuda() for x in feeds.values()))]

    return Contestant("PyTorch CUDA", call)


def on_gpu(device: kernelry.Device, rounds: int, exporter: str) -> Iterator[Row]:
    torch = cuda()
    for case in CASES + HALF_CASES:
        path = case.path(exporter)
        ours = kernelry.InferenceSession(path, device, fallback=False)
        module = torch and zoo.torch_module(case.model, "seeded").to("cuda", getattr(torch, case.dtype))
        for batch in (1, case.large[1]):
            feeds, name = case.feeds(batch), case.name(batch)
            peers = ort_peer.webgpu_models(path, feeds)
            others = [*peers, *([_pytorch(module, feeds)] if module else [])]
            expected: Any = others[-1].call() if module else ort_peer.cpu_model(path, 0).run(None, feeds)
            contestants = [_checked(c, name, expected, case.dtype) for c in (_runner("kernelry", ours, feeds), *others)]
            seconds = alternate(contestants, rounds, 0.05, on_cpu=False)
            row = Row("GPU models", name, batch, "items/s", seconds)
            fastest = seconds[max((peer.name for peer in peers), key=row.rate)]
            row.seconds = {"kernelry": seconds["kernelry"], ort_peer.NAME: fastest}
            row.seconds |= {each.name: seconds[each.name] for each in others[len(peers) :]}
            yield row
