"""Every package's bench.json beside ONNX Runtime. Each operator counts once, by the geometric mean of its cases."""

import dataclasses
import json
import math
import multiprocessing
import os
import re
import statistics
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from queue import SimpleQueue

import kernelry
from collection_race import PATIENCE, Outcome, device_for, open_devices, race
from gpu_suites import COPY, beside_copy

# A process prepares this many cases before it waits for its turn, which evens out the waiting.
_GROUP = 3


def _outcomes(kind: str, threads: int, rounds: int, pattern: str, done: set[tuple[str, str]]) -> Iterator[Outcome]:
    """In processes of their own, since the peer aborts on some inputs. For a GPU several prepare at once."""
    cases = []
    for operator in filter(re.compile(pattern).search, kernelry.list_kernels()):
        names = kernelry.get_kernel(operator, device=device_for(kind, threads))._core.bench_names()
        cases += [(operator, name) for name in names if (operator, name) not in done]
        if not names and (operator, "") not in done:
            yield Outcome(operator, "", "it has no case: it computes nothing itself, or not on this device")
    jobs, size = (1, 1) if kind == "cpu" else (max(1, (os.cpu_count() or 1) * 3 // 4), _GROUP)
    workers: SimpleQueue[ProcessPoolExecutor] = SimpleQueue()

    def new_worker() -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), open_devices, (kind, threads, Path(locks)))

    def raced(group: list[tuple[str, str]]) -> list[Outcome]:
        worker = workers.get()
        try:
            return worker.submit(race, group, kind, threads, rounds, Path(locks)).result()
        except BrokenProcessPool:
            worker = new_worker()
        finally:
            workers.put(worker)
        if len(group) == 1:
            return [Outcome(*group[0], f"the process died, or was stuck for {PATIENCE} s")]
        return [outcome for case in group for outcome in raced([case])]

    groups = math.ceil(len(cases) / size)
    with tempfile.TemporaryDirectory() as locks, ThreadPoolExecutor(jobs) as pool:
        for _ in range(jobs):
            workers.put(new_worker())
        for group in as_completed([pool.submit(raced, cases[first::groups]) for first in range(groups)]):
            yield from group.result()
    for _ in range(jobs):
        workers.get().shutdown()


def _by_operator(outcomes: list[Outcome]) -> dict[str, list[Outcome]]:
    operators = defaultdict(list)
    for outcome in outcomes:
        operators[outcome.operator].append(outcome)
    return operators


def _mean(outcomes: list[Outcome]) -> float:
    return statistics.geometric_mean(outcome.ratio for outcome in outcomes)


def _summary(title: str, outcomes: list[Outcome]) -> str:
    means = [_mean(cases) for cases in _by_operator(outcomes).values()]
    ratios = [outcome.ratio for outcome in outcomes]
    cells = [
        f"{statistics.geometric_mean(means):.2f}",
        f"{statistics.median(means):.2f}",
        f"{sum(mean >= 1 for mean in means)} : {sum(mean < 1 for mean in means)}",
        f"{sum(ratio < 1 for ratio in ratios)} of {len(ratios)}",
        f"{min(ratios):.2f}",
    ]
    return f"| {title} | {' | '.join(cells)} |"


def _short(operator: str) -> str:
    return operator.removeprefix("ai.onnx.").replace("com.microsoft.", "ms.")


def _operator_line(operator: str, cases: list[Outcome], copy_rate: float) -> str:
    cells = [_short(operator), "0", "", ""]
    if raced := [case for case in cases if not case.left_out]:
        lowest = min(raced, key=lambda case: case.ratio)
        cells[1:] = str(len(raced)), f"{_mean(raced):.2f}", f"{lowest.ratio:.2f}, {lowest.case}"
    if copy_rate:
        shares = sorted(case.moved / case.seconds / copy_rate for case in cases if case.large)
        cells.append(" to ".join(dict.fromkeys(f"{share:.0%}" for share in shares[:1] + shares[-1:])))
    return f"| {' | '.join(cells)} |"


def report(title: str, outcomes: list[Outcome], copy_rate: float) -> str:
    """`copy_rate` is in bytes a second, or 0."""
    outcomes = sorted(outcomes, key=lambda outcome: outcome.operator)
    raced = [outcome for outcome in outcomes if not outcome.left_out]
    timed = [outcome for outcome in outcomes if outcome.seconds]
    groups = {"All": raced, "With 4 Mi elements or more": [outcome for outcome in raced if outcome.large]}
    lines = [f"### {title}, × ONNX Runtime", ""]
    lines += [
        "| Cases | Geometric mean | Median | Operators won : lost | Cases slower | Lowest |",
        "| --- |" + " ---: |" * 5,
    ]
    lines += [_summary(name, members) for name, members in groups.items() if members]
    copies = copy_rate > 0
    lines += ["", "| Operator | Cases | Mean | Lowest |" + " Large cases' share of a copy |" * copies]
    lines += ["| --- | ---: | ---: | --- |" + " ---: |" * copies]
    lines += [_operator_line(*each, copy_rate) for each in _by_operator(timed).items()]
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    for outcome in outcomes:
        if outcome.left_out:
            reasons[outcome.left_out][_short(outcome.operator)] += 1
    lines += [""] * bool(reasons)
    lines += [f"- Left out, {each.total()}: {reason} ({', '.join(each)})." for reason, each in reasons.items()]
    return "\n".join(lines) + "\n"


def text(kind: str, threads: int, rounds: int, pattern: str, folder: Path, resume: bool) -> str:
    """With `resume`, the cases that the folder's log has are not raced again."""
    path = folder / f"collection-{kind}-{threads}.jsonl"
    outcomes = (
        [Outcome(**json.loads(line)) for line in path.read_text().splitlines()] if resume and path.exists() else []
    )
    done = {(outcome.operator, outcome.case) for outcome in outcomes}
    copy_seconds = beside_copy([], 1, rounds).get(COPY) if kind != "cpu" else None
    with path.open("a" if resume else "w") as log:
        for outcome in _outcomes(kind, threads, rounds, pattern, done):
            outcomes.append(outcome)
            print(json.dumps(dataclasses.asdict(outcome)), file=log, flush=True)
            print(f"{outcome.operator} {outcome.case}: {outcome.left_out or f'{outcome.ratio:.2f}'}", flush=True)
    title = f"The collection on {f'{threads} CPU threads' if kind == 'cpu' else 'the GPU'}"
    return report(title, outcomes, 1 / statistics.median(copy_seconds) if copy_seconds else 0)
