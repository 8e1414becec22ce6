"""Running scenarios in worker processes, so that a hang or a crash costs one result.

`run_isolated` runs any picklable job on one scenario, and `run_all` a whole suite.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from adcheck.baseline.terms import terms_of
from adcheck.blaming.summary import name_the_culprit
from adcheck.checking.scene import Observer
from adcheck.isolation.pool import Finished, OnWait, run_jobs
from adcheck.isolation.worker import load_frameworks, restart_timer, send_interim
from adcheck.results import Check, Reason, Result
from adcheck.scenarios.progress import Trying, during
from adcheck.scenarios.running import backends_to_run, located, run_scenario, salvage
from adcheck.scenarios.scenario import Scenario
from adcheck.verdicts import conclude

if TYPE_CHECKING:
    from adcheck.baseline.recorded import Recorded

Value = TypeVar("Value")


def run_isolated(
    job: Callable[[Scenario], Value],
    scenario: Scenario,
    *,
    seconds: float | None = None,
    on_wait: OnWait = lambda running: None,
) -> Finished[Value]:
    """`job(scenario)` in a worker, which is killed soon after `seconds`, or the scenario's timeout."""
    finished: list[Finished[Value]] = []
    run_jobs(job, [scenario], 1, lambda _, done: finished.append(done), seconds=seconds, on_wait=on_wait)
    return finished[0]


def run_all(
    scenarios: Sequence[Scenario],
    on_result: Callable[[int, Result], None],
    *,
    backends: Sequence[str] = (),
    jobs: int = 1,
    fingerprints: bool = False,
    recorded: Mapping[str, "Recorded"] | None = None,
    on_wait: OnWait = lambda running: None,
) -> None:
    """Give each scenario's position and result to `on_result`, as they finish.

    `recorded` has, by id, how a baseline wants the fingerprints taken.
    """

    def deliver(position: int, finished: Finished[Result]) -> None:
        result = result_of(finished, scenarios[position], backends)
        if fingerprints and result.terms is None:
            result.terms = terms_of(scenarios[position])
        on_result(position, result)

    job = partial(run_in_worker, chosen=backends)
    if fingerprints:
        job = partial(_run_and_measure, chosen=backends, recorded=recorded or {})
    run_jobs(job, scenarios, jobs, deliver, on_wait=on_wait)


def run_in_worker(scenario: Scenario, chosen: Sequence[str], observer: Observer = name_the_culprit) -> Result:
    load_frameworks(backends_to_run(scenario, chosen))
    return run_scenario(scenario, chosen, observer, send_interim)


def _run_and_measure(scenario: Scenario, chosen: Sequence[str], recorded: Mapping[str, "Recorded"]) -> Result:
    from adcheck.baseline.running import measured_scenario

    def run(observer: Observer) -> Result:
        result = run_in_worker(scenario, chosen, observer)
        restart_timer()  # asking for a report must not make a slow scenario time out
        return result

    return measured_scenario(scenario, run, recorded.get(scenario.id, {}))


def result_of(finished: Finished[Result], scenario: Scenario, backends: Sequence[str] = ()) -> Result:
    """The job's result with what it printed; else a failure that it had proved, or why its worker ended."""
    result = finished.value
    if result is None:
        if finished.overran and finished.failure:
            result = salvage(scenario, backends, finished.interim, finished.failure)
        result = result or _ended(finished, scenario, backends)
        result.duration = round(finished.seconds, 6)
    result.output = finished.output
    return result


def _ended(finished: Finished[Result], scenario: Scenario, backends: Sequence[str]) -> Result:
    reason: Reason = "timeout" if finished.overran else "crash"
    checks = [
        Check(backend=backend, status="error", reason=reason, failure=finished.failure)
        for backend in backends_to_run(scenario, backends)
    ]
    trying = next((each for each in reversed(finished.interim) if isinstance(each, Trying)), None)
    checks = during(trying, checks)
    return located(conclude(scenario.id, scenario.name, checks, defaulted=False), scenario)
