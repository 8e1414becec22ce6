"""The one timer that the benchmarks share."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


def timed(call: Callable[[], Value]) -> tuple[float, Value]:
    """The seconds that one call takes, and what it returns."""
    started = time.perf_counter()
    value = call()
    return time.perf_counter() - started, value


def times_in_turns(
    calls: Mapping[Key, Callable[[], Any]],
    rounds: int,
    *,
    turn: float = 0.0,
    summary: Callable[[Iterable[float]], float] = min,
) -> dict[Key, float]:
    """The seconds that each call takes. They take turns, so that a busy spell slows them all alike.

    Within its turn, a call is repeated until `turn` seconds are used.
    """
    times: dict[Key, list[float]] = {key: [] for key in calls}
    for _ in range(rounds):
        for key, call in calls.items():
            used = 0.0
            while not used or used < turn:
                times[key].append(timed(call)[0])
                used += times[key][-1]
    return {key: summary(each) for key, each in times.items()}
