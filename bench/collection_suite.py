"""Every package's bench.json beside ONNX Runtime. Each operator counts once, by the geometric mean of its cases."""

import dataclasses
import json
import multiprocessing
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import kernelry
from collection_race import Outcome, device_for, race


def _outcomes(kind: str, threads: int, rounds: int, pattern: str) -> Iterator[Outcome]:
    """In a process of their own, since the peer aborts on some inputs."""

    def new_worker() -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    worker = new_worker()
    for operator in filter(re.compile(pattern).search, kernelry.list_kernels()):
        names = kernelry.get_kernel(operator, device=device_for(kind, threads))._core.bench_names()
        if not names:
            yield Outcome(operator, "", "it has no case: it computes nothing itself, or not on this device")
        for name in names:
            try:
                yield worker.submit(race, operator, name, kind, threads, rounds).result()
            except kernelry.Error as error:
                yield Outcome(operator, name, f"kernelry refuses it: {error}")
            except BrokenProcessPool:
                yield Outcome(operator, name, "the process died")
                worker = new_worker()
    worker.shutdown()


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


def _operator_line(operator: str, cases: list[Outcome]) -> str:
    lowest = min(cases, key=lambda case: case.ratio)
    shares = [case.copy_seconds / case.seconds for case in cases if case.large and case.copy_seconds]
    share = f" {min(shares):.0%} |" if shares else ""
    return f"| {_short(operator)} | {len(cases)} | {_mean(cases):.2f} | {lowest.ratio:.2f}, {lowest.case} |{share}"


def report(title: str, outcomes: list[Outcome]) -> str:
    raced = [outcome for outcome in outcomes if not outcome.left_out]
    groups = {"All": raced, "With 4 Mi elements or more": [outcome for outcome in raced if outcome.large]}
    lines = [f"### {title}, × ONNX Runtime", ""]
    lines += [
        "| Cases | Geometric mean | Median | Operators won : lost | Cases slower | Lowest |",
        "| --- |" + " ---: |" * 5,
    ]
    lines += [_summary(name, members) for name, members in groups.items() if members]
    copies = any(outcome.copy_seconds for outcome in raced)
    lines += ["", "| Operator | Cases | Mean | Lowest |" + " Lowest share of a copy |" * copies]
    lines += ["| --- | ---: | ---: | --- |" + " ---: |" * copies]
    lines += [_operator_line(*each) for each in _by_operator(raced).items()]
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    for outcome in outcomes:
        if outcome.left_out:
            reasons[outcome.left_out][_short(outcome.operator)] += 1
    lines += [""] * bool(reasons)
    lines += [f"- Left out, {each.total()}: {reason} ({', '.join(each)})." for reason, each in reasons.items()]
    return "\n".join(lines) + "\n"


def text(kind: str, threads: int, rounds: int, pattern: str, folder: Path) -> str:
    outcomes = []
    with (folder / f"collection-{kind}-{threads}.jsonl").open("w") as log:
        for outcome in _outcomes(kind, threads, rounds, pattern):
            outcomes.append(outcome)
            print(json.dumps(dataclasses.asdict(outcome)), file=log, flush=True)
            print(f"{outcome.operator} {outcome.case}: {outcome.left_out or f'{outcome.ratio:.2f}'}", flush=True)
    return report(f"The collection on {f'{threads} CPU threads' if kind == 'cpu' else 'the GPU'}", outcomes)
