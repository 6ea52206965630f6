"""Quantized language models beside ONNX Runtime: a prompt of 512 tokens, and the decoding that follows it."""

import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import kernelry
import llamas
import ort_decoder
import ort_peer
from gpu_suites import COPY, beside_copy
from llamas import PRUNED
from load_suite import gpu_mib, in_new_process
from memory_suite import status_mib
from node_peer import Worker
from problems import Array
from timing import Contestant, Row, wait_for_idle_threads

PROMPT = np.random.default_rng(0).integers(0, 40_000, 512).tolist()
STEPS = 64
CAPACITY = len(PROMPT) + STEPS
HALF_PRECISIONS = ("q4f16", "q4f16-level4")


class Lap(NamedTuple):
    prompt_seconds: float
    step_seconds: float
    first_logits: Array
    last_logits: Array


def _lap(decoder: kernelry.Decoder | ort_decoder.Decoder) -> Lap:
    wait_for_idle_threads()
    start = time.perf_counter()
    first = last = decoder.feed(PROMPT)
    middle = time.perf_counter()
    for token in PROMPT[:STEPS]:
        last = decoder.feed([token])
    return Lap(middle - start, (time.perf_counter() - middle) / STEPS, first.astype(float), last.astype(float))


def _peer_lap(decoder: ort_decoder.Decoder) -> Lap:
    decoder.length = 0
    return _lap(decoder)


def _race(
    suite: str, case: str, ours: Callable[[], tuple[float, ...]], peers: list[ort_decoder.Decoder], rounds: int
) -> Iterator[Row]:
    """`ours` gives the seconds of the prompt and of a step. Of ONNX Runtime's ways the fastest counts."""
    laps: list[Callable[[], tuple[Any, ...]]] = [ours, *(partial(_peer_lap, peer) for peer in peers)]
    times = [[lap()[:2] for lap in laps] for _ in range(rounds)]
    for phase, tokens, (own, *others) in zip(
        ("prompt", "decoding"), (len(PROMPT), 1), np.transpose(times), strict=True
    ):
        seconds = {"kernelry": own.tolist(), ort_peer.NAME: min(others, key=np.median).tolist()}
        yield Row(f"{suite}, {phase}", case, tokens, "tokens/s", seconds)


def _race_natively(
    suite: str, case: str, session: kernelry.InferenceSession, peers: list[ort_decoder.Decoder], rounds: int
) -> Iterator[Row]:
    def lap() -> Lap:
        return _lap(kernelry.Decoder(session, CAPACITY))

    ours = lap().last_logits
    for theirs in (_peer_lap(peer).last_logits for peer in peers):
        if not (error := np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)) < 0.1:
            raise SystemExit(f"kernelry and {ort_peer.NAME} differ by {error:.3g} on {case}")
    return _race(suite, case, lambda: lap()[:2], peers, rounds)


def on_cpu(threads: int, rounds: int, sizes: list[str]) -> Iterator[Row]:
    for size, precision in itertools.product(sizes, ("q4", "q4-level4")):
        folder = llamas.exported(size, precision, PRUNED)
        session = kernelry.InferenceSession(folder / "model.onnx", kernelry.Device("cpu", threads=threads))
        peers = [ort_decoder.on_cpu(folder, threads, CAPACITY)]
        yield from _race_natively(
            f"CPU language models, {threads} thread(s)", f"{size} {precision}", session, peers, rounds
        )


def _peers_on_gpu(size: str, precision: str) -> list[ort_decoder.Decoder]:
    peers = [ort_decoder.on_webgpu(llamas.exported(size, precision, PRUNED), CAPACITY, False)]
    if precision in HALF_PRECISIONS:  # the builder has a form that can be captured only for these
        peers.append(ort_decoder.on_webgpu(llamas.exported(size, precision, PRUNED, llamas.CAPTURABLE), CAPACITY, True))
    return peers


def on_gpu(device: kernelry.Device, rounds: int, sizes: list[str]) -> Iterator[Row]:
    for size, precision in itertools.product(sizes, ("q4", *HALF_PRECISIONS)):
        path = llamas.exported(size, precision, PRUNED) / "model.onnx"
        session = kernelry.InferenceSession(path, device, fallback=False)
        yield from _race_natively(
            "GPU language models", f"{size} {precision}", session, _peers_on_gpu(size, precision), rounds
        )


def through_dawn(rounds: int, sizes: list[str]) -> Iterator[Row]:
    """JavaScript's `generate`, whose times include making the cache and picking the tokens."""
    for size, precision in itertools.product(sizes, HALF_PRECISIONS):
        with Worker("kernelry", "dawn") as worker:
            lap = partial(worker.generate, llamas.exported(size, precision, PRUNED) / "model.onnx", PROMPT, STEPS)
            peers = _peers_on_gpu(size, precision)
            picked = int(lap()[2])
            for logits in (_peer_lap(peer).first_logits for peer in peers):
                if not logits.max() - logits[picked] < 0.2 * logits.std():
                    raise SystemExit(f"kernelry picks a token that {ort_peer.NAME} finds unlikely, at {size}")
            yield from _race("Language models through Dawn", f"{size} {precision}", lap, peers, rounds)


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
