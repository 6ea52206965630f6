"""Quantized language models beside ONNX Runtime: a prompt of 512 tokens, and the decoding that follows it."""

import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import kernelry
import llamas
import ort_decoder
import ort_peer
from gpu_suites import COPY, beside_copy
from load_suite import gpu_mib, in_new_process
from memory_suite import status_mib
from timing import Contestant, Row, wait_for_idle_threads

PROMPT = np.random.default_rng(0).integers(0, 40_000, 512).tolist()
STEPS = 64
CAPACITY = len(PROMPT) + STEPS
# Or ONNX Runtime would compute logits for all of the prompt.
PRUNED = "prune_lm_head=true"

Starter = Callable[[], Any]  # gives a decoder with nothing in its cache


def _restarted(decoder: ort_decoder.Decoder) -> ort_decoder.Decoder:
    decoder.length = 0
    return decoder


def _timed(decoder: Any) -> tuple[float, float, Any]:
    """The seconds of the prompt and of one step, and the last logits."""
    start = time.perf_counter()
    logits = decoder.feed(PROMPT)
    middle = time.perf_counter()
    for token in PROMPT[:STEPS]:
        logits = decoder.feed([token])
    return middle - start, (time.perf_counter() - middle) / STEPS, np.float32(logits)


def _race(suite: str, case: str, starters: dict[str, Starter], rounds: int) -> Iterator[Row]:
    """All but the first are ONNX Runtime in one way or another, of which the fastest counts."""
    ours, *others = (_timed(start())[2] for start in starters.values())
    for name, logits in zip(list(starters)[1:], others, strict=True):
        if not (error := np.linalg.norm(ours - logits) / np.linalg.norm(logits)) < 0.1:
            raise SystemExit(f"kernelry and {name} differ by {error:.3g} on {case}")
    times: dict[str, list[tuple[float, float, Any]]] = {name: [] for name in starters}
    for _, (name, start) in itertools.product(range(rounds), starters.items()):
        decoder = start()
        wait_for_idle_threads()
        times[name].append(_timed(decoder))
    for place, (phase, tokens) in enumerate((("prompt", len(PROMPT)), ("decoding", 1))):
        ours_took, *peers_took = ([one[place] for one in each] for each in times.values())
        seconds = {"kernelry": ours_took, ort_peer.NAME: min(peers_took, key=np.median)}
        yield Row(f"{suite}, {phase}", case, tokens, "tokens/s", seconds)


def on_cpu(threads: int, rounds: int, sizes: list[str]) -> Iterator[Row]:
    for size, precision in itertools.product(sizes, ("q4", "q4-level4")):
        folder = llamas.exported(size, precision, PRUNED)
        session = kernelry.InferenceSession(folder / "model.onnx", kernelry.Device("cpu", threads=threads))
        starters: dict[str, Starter] = {
            "kernelry": partial(kernelry.Decoder, session, CAPACITY),
            ort_peer.NAME: partial(_restarted, ort_decoder.on_cpu(folder, threads, CAPACITY)),
        }
        yield from _race(f"CPU language models, {threads} thread(s)", f"{size} {precision}", starters, rounds)


def on_gpu(device: kernelry.Device, rounds: int, sizes: list[str]) -> Iterator[Row]:
    for size, precision in itertools.product(sizes, ("q4", "q4f16")):
        folder = llamas.exported(size, precision, PRUNED)
        session = kernelry.InferenceSession(folder / "model.onnx", device, fallback=False)
        starters: dict[str, Starter] = {
            "kernelry": partial(kernelry.Decoder, session, CAPACITY),
            ort_peer.NAME: partial(_restarted, ort_decoder.on_webgpu(folder, CAPACITY, False)),
        }
        if precision == "q4f16":  # the builder has a form that can be captured only for this
            captured = ort_decoder.on_webgpu(
                llamas.exported(size, precision, PRUNED, llamas.CAPTURABLE), CAPACITY, True
            )
            starters[f"{ort_peer.NAME}, captured"] = partial(_restarted, captured)
        yield from _race("GPU language models", f"{size} {precision}", starters, rounds)


def _one_token(device: kernelry.Device, dtype: str, rounds: int) -> str:
    k, n, block = 4096, 14336, 32
    random = np.random.default_rng(0)
    b, scales = (
        random.integers(0, 256, (n, k // block, block // 2), np.uint8),
        random.random((n, k // block)).astype(dtype),
    )
    kernel = kernelry.get_kernel("com.microsoft.MatMulNBits", device=device)
    a = device.tensor(random.standard_normal((1, k)).astype(dtype))
    weights: Iterator[dict[str, Any]] = itertools.cycle(
        [{"B": device.tensor(b), "scales": device.tensor(scales)} for _ in range(8)]
    )
    attrs = {"K": k, "N": n, "block_size": block}
    ours = Contestant("kernelry", lambda: kernel(A=a, **next(weights), attrs=attrs), device.synchronize)
    seconds = {name: np.median(each) for name, each in beside_copy([ours], b.nbytes + scales.nbytes, rounds).items()}
    return f"{dtype} {seconds['kernelry'] * 1e6:.1f} µs, {seconds.get(COPY, np.nan) / seconds['kernelry']:.0%}"


def one_token(device: kernelry.Device, rounds: int) -> str:
    shares = "; ".join(_one_token(device, dtype, rounds) for dtype in ("float32", "float16"))
    return f"MatMulNBits at 1×4096×14336 in 4 bits, and its share of a device copy's bandwidth: {shares}.\n"


def _decode_long(kind: str, size: str, precision: str) -> str:
    folder = llamas.exported(size, precision, PRUNED)
    _, _, layers, heads, shared, _ = widths = llamas.SIZES[size]
    tokens = 2000
    cache = 2 * layers * shared * tokens * widths[0] // heads * (2 if "f16" in precision else 4)
    needed = (cache + sum(path.stat().st_size for path in folder.glob("model.onnx*"))) / 2**20

    def used() -> float:
        return status_mib("VmRSS") + (gpu_mib() if kind == "webgpu" else 0)

    device = kernelry.Device(kind)
    device.tensor(np.zeros(1, np.float32)).numpy()
    idle = used()
    session = kernelry.InferenceSession(folder / "model.onnx", device)
    new = kernelry.generate(session, PROMPT[:8], max_new_tokens=tokens - 8)
    early, late = (used() - idle for count, _ in enumerate(new) if count in (100, tokens - 9))
    return f"| {size} {precision} | {needed:.0f} | {early:.0f} | {late:.0f} | {late / needed:.2f} |"


def memory(kind: str, sizes: list[str]) -> str:
    lines = [f"### Memory while decoding on {kind}, MiB of host and device above the idle process", ""]
    lines += ["| Model | Weights and cache | At 100 tokens | At 2,000 | Ratio |", "| --- |" + " ---: |" * 4]
    precision = "q4f16" if kind == "webgpu" else "q4-level4"
    return "\n".join(lines + [in_new_process(_decode_long, kind, size, precision)[0] for size in sizes]) + "\n"
