"""Times contestants in alternation, so that a machine whose speed drifts treats them all alike."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field


def _nothing() -> None:
    pass


@dataclass
class Contestant:
    name: str
    call: Callable[[], object]
    finish: Callable[[], object] = _nothing  # waits for a device
    calls_inside: int = 1  # when one call runs the operator many times


@dataclass
class Row:
    """One case: the seconds a call of each contestant took in each round."""

    suite: str
    case: str
    work: float  # of one call, in the unit's numerator
    unit: str
    seconds: dict[str, list[float]]
    notes: dict[str, float] = field(default_factory=dict)

    def rate(self, name: str) -> float:
        return self.work / statistics.median(self.seconds[name])

    def spread(self, name: str) -> float:
        """Half the distance between the quartiles, as a share of the median."""
        low, middle, high = statistics.quantiles(self.seconds[name], n=4, method="inclusive")
        return (high - low) / middle / 2


def wait_for_idle_threads() -> None:
    """Thread pools spin after a call, and would take cores from the next contestant."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.004)
        if time.process_time() - before < 0.001:
            return


def _time_calls(contestant: Contestant, calls: int) -> float:
    call = contestant.call
    start = time.perf_counter()
    for _ in range(calls):
        call()
    contestant.finish()
    return (time.perf_counter() - start) / calls


def _calls_for(contestant: Contestant, seconds: float) -> int:
    _time_calls(contestant, 1)  # compiles and packs
    calls = 1
    # Twice, since after one stall there would be so few calls that the wait at their end would be most of the time.
    while (each := min(_time_calls(contestant, calls) for _ in range(2))) * calls < seconds / 2:
        calls *= 4
    return max(1, round(seconds / each))


def alternate(contestants: list[Contestant], rounds: int, seconds: float, on_cpu: bool) -> dict[str, list[float]]:
    """Gives each contestant `seconds` in each round, after a warm-up that wakes its threads and fills its caches."""
    settle = wait_for_idle_threads if on_cpu else _nothing
    calls = []
    for contestant in contestants:
        settle()
        calls.append(_calls_for(contestant, seconds))
    times: dict[str, list[float]] = {contestant.name: [] for contestant in contestants}
    for _ in range(rounds):
        for contestant, count in zip(contestants, calls, strict=True):
            settle()
            if count > 1:
                _time_calls(contestant, max(count // 4, 1))
            times[contestant.name].append(_time_calls(contestant, count) / contestant.calls_inside)
    return times
