"""Races one case of a package's bench.json against ONNX Runtime, after comparing their results."""

import dataclasses
import faulthandler
import itertools
import math
import re
import statistics
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

import kernelry
import ort_peer
import turns
from gpu_suites import ROTATED_BYTES
from package_case import PackageCase
from problems import Array
from timing import Contestant, alternate

LARGE = 4 << 20
PATIENCE = 30  # seconds, to prepare a case or to time it
_NODES = 24  # enough to hide the cost of the peer's run
_RANDOM = re.compile("Random|Bernoulli|Multinomial|Dropout")
_NO_KERNEL = "NOT_IMPLEMENTED|NOT implemented|fallback to CPU EP|default CPU EP|Provider type for"
_QUADRATIC = ("ai.onnx.CumSum", "ai.onnx.DFT")
_VIEWS = re.compile(r"ai\.onnx\.(Reshape|Flatten|Squeeze|Unsqueeze|Identity|Shape|Size|Constant)$")


@dataclasses.dataclass
class Outcome:
    operator: str
    case: str
    left_out: str = ""  # why
    seconds: float = 0
    peer_seconds: float = 0
    moved: int = 0  # the bytes of its inputs and outputs
    large: bool = False

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


class LeftOutError(Exception):
    pass


class DifferenceError(LeftOutError):
    pass


@cache
def device_for(kind: str, threads: int) -> kernelry.Device:
    return kernelry.Device("cpu", threads=threads) if kind == "cpu" else kernelry.Device.shared(kind)


def _compare(operator: str, ours: dict[str, Array], theirs: list[Array]) -> None:
    """Loosely: the tests judge accuracy, and this only whether both do the same work."""
    for (key, own), other in zip(ours.items(), theirs, strict=True):
        if own.shape != other.shape:
            raise DifferenceError(f"the results differ: {key} has the shapes {own.shape} and {other.shape}")
        # A cache's unused rows may hold anything.
        if _RANDOM.search(operator) or own.size == 0 or key.startswith("present"):
            continue
        own, other = (array.ravel()[:: 1 + array.size // 100_003].astype(np.float64) for array in (own, other))
        finite = np.abs(own[np.isfinite(own)])
        typical = float(finite.mean()) if finite.size else 0.0
        agreeing = np.isclose(own, other, rtol=0.05, atol=0.05 * typical, equal_nan=True).mean()
        if agreeing < 0.98:
            raise DifferenceError(f"the results differ: {1 - agreeing:.0%} of {key}")


def _check_against_cpu(case: PackageCase, name: str, results: dict[str, Array]) -> None:
    """A case is left out when the peer differs, which must not hide a fault of our GPU back end."""
    on_cpu = case.run(kernelry.get_kernel(case.kernel.name, device="cpu"))
    try:
        _compare(case.kernel.name, results, list(on_cpu.values()))
    except DifferenceError as difference:
        raise SystemExit(f"between our GPU and our CPU, on {case.kernel.name} {name}, {difference}") from None


def _ours(case: PackageCase, results: dict[str, Array], copies: int) -> Contestant:
    """On the CPU the first input is fed and the others are constant, as for the peer. On a GPU all are there."""
    device = case.kernel.device
    on_cpu = device.kind == "cpu"

    def arguments() -> dict[str, Any]:
        inputs = {
            each.key: each.array if each.decides_shapes or (on_cpu and i == 0) else device.tensor(each.array)
            for i, each in enumerate(case.inputs)
        }
        place: Callable[[Array], Any] = np.copy if on_cpu else device.tensor
        outputs = {key: None if case.counted else place(array) for key, array in results.items()}
        return {**inputs, "outputs": outputs, **case.settings}

    def ready(given: dict[str, Any]) -> Callable[[], object]:
        return partial(case.kernel, **given) if case.counted else case.kernel.bind(**given).start

    calls = [ready(arguments()) for _ in range(copies)]
    for call in calls:
        call()
    device.synchronize()
    rotation = itertools.cycle(calls)
    return Contestant("kernelry", lambda: next(rotation)(), device.synchronize)


def _peer_on_cpu(case: PackageCase, schema: Any, results: dict[str, Array], threads: int) -> Contestant:
    arrays = {each.key: each.array for each in case.inputs}
    feeds = dict(itertools.islice(arrays.items(), 1))
    constants = {key: array for key, array in arrays.items() if key not in feeds} | case.moved_attributes(schema)
    model = case.model(schema, [case.node(schema, {key: key for key in arrays}, "result")], feeds)
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ort_peer.node_session(model, constants, options)
    theirs = session.run(None, feeds)
    _compare(case.kernel.name, results, theirs)
    binding = session.io_binding()
    for name, array in feeds.items():
        binding.bind_cpu_input(name, array)
    for declared, array in zip(session.get_outputs(), theirs, strict=True):
        binding.bind_ortvalue_output(declared.name, ort.OrtValue.ortvalue_from_numpy(array))
    return Contestant(ort_peer.NAME, lambda: session.run_with_iobinding(binding), lambda: (theirs, constants))


def _peer_on_gpu(case: PackageCase, schema: Any, results: dict[str, Array], copies: int) -> Contestant:
    """Nodes back to back, captured if they can be, with all tensors on the GPU."""
    if _VIEWS.match(case.kernel.name):
        raise LeftOutError("it is a view, or known from shapes, so in a model neither side computes it")
    if case.kernel.name in _QUADRATIC and max(case.inputs[0].array.shape) >= 1 << 16:
        raise LeftOutError(f"{ort_peer.NAME}'s work grows with the square of the length, and would block the GPU")
    count = 2 if case.kernel.device.info["adapterInfo"]["isFallbackAdapter"] else _NODES
    constants = case.moved_attributes(schema)
    constants |= {f"{each.key} {copy}": each.array for each in case.inputs for copy in range(min(copies, count))}
    nodes = [
        case.node(schema, {each.key: f"{each.key} {n % copies}" for each in case.inputs}, f"result {n}")
        for n in range(count)
    ]
    model = case.model(schema, nodes, {})

    def prepared(capture: bool) -> tuple[ort.InferenceSession, Any]:
        session = ort_peer.node_session(model, constants, ort_peer.resident_options(capture))
        binding = session.io_binding()
        for declared, array in zip(session.get_outputs(), results.values(), strict=True):
            memory = ort.OrtValue.ortvalue_from_shape_and_type(
                array.shape, array.dtype, memory_info=ort_peer.webgpu_memory()
            )
            binding.bind_ortvalue_output(declared.name, memory)
        for _ in range(2):  # the capture, then a replay
            session.run_with_iobinding(binding)
        _compare(case.kernel.name, results, binding.copy_outputs_to_cpu())
        return session, binding

    try:
        session, binding = prepared(capture=True)
    except Exception:  # its errors share no base class; a replay may also be wrong, as it leaves out buffers' copies
        session, binding = prepared(capture=False)
    return Contestant(ort_peer.NAME, lambda: session.run_with_iobinding(binding), ort_peer.webgpu_fence(), count)


def _first_that_runs(case: PackageCase, attempt: Callable[[Any], Contestant]) -> Contestant:
    reasons = []
    for schema in case.schemas():
        if "sequence" in schema.outputs[0].name:
            raise LeftOutError(f"{ort_peer.NAME} gives a sequence")
        try:
            return attempt(schema)
        except LeftOutError:
            raise
        except Exception as error:  # its errors share no base class
            reasons.append(" ".join(str(error).split()))
    if not reasons or all("official support for domain" in reason for reason in reasons):
        raise LeftOutError(f"{ort_peer.NAME} lacks the operator")
    if any(re.search(_NO_KERNEL, reason) for reason in reasons):
        raise LeftOutError(f"{ort_peer.NAME} has no kernel for it on this device")
    if all("Type Error" in reason for reason in reasons):
        raise LeftOutError(f"{ort_peer.NAME} refuses its types")
    raise LeftOutError(f"{ort_peer.NAME} refuses it: {reasons[0][-160:]}")


def _prepared(operator: str, name: str, kind: str, threads: int) -> tuple[Outcome, list[Contestant]]:
    try:
        case = PackageCase(kernelry.get_kernel(operator, device=device_for(kind, threads)), name)
        results = case.run(case.kernel)
    except kernelry.Error as error:
        return Outcome(operator, name, f"kernelry refuses it: {error}"), []
    arrays = [*(each.array for each in case.inputs), *results.values()]
    moved = sum(array.nbytes for array in arrays)
    outcome = Outcome(operator, name, moved=moved, large=max(array.size for array in arrays) >= LARGE)
    copies = math.ceil(ROTATED_BYTES / moved) if kind != "cpu" and moved >= 16 << 20 else 1
    ours = _ours(case, results, copies)
    try:
        if kind == "cpu":
            peer = _first_that_runs(case, lambda schema: _peer_on_cpu(case, schema, results, threads))
        else:
            peer = _first_that_runs(case, lambda schema: _peer_on_gpu(case, schema, results, copies))
    except LeftOutError as reason:
        outcome.left_out = str(reason)
        if kind != "cpu" and isinstance(reason, DifferenceError):
            _check_against_cpu(case, name, results)
        return outcome, [] if kind == "cpu" else [ours]  # there is still the copy to compare it with
    return outcome, [ours, peer]


@contextmanager
def _watched(operator: str, name: str) -> Iterator[None]:
    """Ends the process if it is stuck, since all others wait for their turn. It says which case it was, and where."""
    notice = threading.Timer(PATIENCE - 1, print, (f"{operator} {name} is stuck",), {"flush": True})
    notice.start()
    faulthandler.dump_traceback_later(PATIENCE, exit=True)  # which needs no GIL
    try:
        yield
    finally:
        notice.cancel()
        faulthandler.cancel_dump_traceback_later()


def open_devices(kind: str, threads: int, locks: Path) -> None:
    """In its turn, since opening a GPU would disturb another's timing."""
    with turns.timing(locks), _watched("opening", kind):
        device_for(kind, threads)
        if kind != "cpu":
            ort_peer.webgpu_fence()()


def race(cases: list[tuple[str, str]], kind: str, threads: int, rounds: int, locks: Path) -> list[Outcome]:
    with turns.preparing(locks):
        prepared = []
        for operator, name in cases:
            with _watched(operator, name):
                prepared.append(_prepared(operator, name, kind, threads))
    with turns.timing(locks):
        for outcome, contestants in prepared:
            with _watched(outcome.operator, outcome.case):
                times = alternate(contestants, rounds, 0.01, on_cpu=kind == "cpu")
            outcome.seconds, outcome.peer_seconds = (
                statistics.median(times.get(who, [0])) for who in ("kernelry", ort_peer.NAME)
            )
    outcomes = [outcome for outcome, _ in prepared]
    with turns.preparing(locks):  # freeing memory would disturb another's timing too
        del prepared, contestants
    return outcomes
