"""Running scenarios in worker processes, so that a hang or a crash costs one result.

`run_isolated` runs any picklable job on one scenario, and `run_all` a whole suite.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from adcheck.isolation.pool import Finished, run_jobs
from adcheck.results import Check, Result
from adcheck.scenarios.running import backends_to_run, located, run_scenario
from adcheck.scenarios.scenario import Scenario
from adcheck.verdicts import conclude

Value = TypeVar("Value")


def run_isolated(
    job: Callable[[Scenario], Value], scenario: Scenario, *, seconds: float | None = None
) -> Finished[Value]:
    """`job(scenario)` in a worker, which is killed soon after `seconds`, or the scenario's timeout."""
    finished: list[Finished[Value]] = []
    run_jobs(job, [scenario], 1, lambda _, done: finished.append(done), seconds=seconds)
    return finished[0]


def run_all(
    scenarios: Sequence[Scenario],
    on_result: Callable[[int, Result], None],
    *,
    backends: Sequence[str] = (),
    jobs: int = 1,
    fingerprints: bool = False,
    on_wait: Callable[[Scenario], None] = lambda scenario: None,
) -> None:
    """Give each scenario's position and result to `on_result`, as they finish."""

    def deliver(position: int, finished: Finished[Result]) -> None:
        on_result(position, result_of(finished, scenarios[position], backends))

    job = partial(run_scenario, chosen=backends, fingerprints=fingerprints)
    run_jobs(job, scenarios, jobs, deliver, on_wait=on_wait)


def result_of(finished: Finished[Result], scenario: Scenario, backends: Sequence[str] = ()) -> Result:
    """The job's result with what it printed, or an `error` that says how its worker ended."""
    result = finished.value
    if result is None:
        checks = [
            Check(backend=backend, status="error", failure=finished.failure)
            for backend in backends_to_run(scenario, backends)
        ]
        result = located(conclude(scenario.id, scenario.name, checks, defaulted=False), scenario)
        result.duration = round(finished.seconds, 6)
    result.output = finished.output
    return result
