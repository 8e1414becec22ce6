"""Running one scenario to its result."""

import importlib.util
import re
import time
from collections.abc import Callable, Sequence
from functools import cache

from msgspec.structs import replace

from adcheck.backends import registry
from adcheck.blaming.summary import name_the_culprit
from adcheck.checking import check_problem
from adcheck.checking.scene import Observer, Scene
from adcheck.options import Broken
from adcheck.problem import InvalidProblem, Problem
from adcheck.results import Check, Failure, Result
from adcheck.scenarios.containment import Printed, Timeout, contained, time_limit, too_long
from adcheck.scenarios.errors import ScenarioError
from adcheck.scenarios.problems import open_problems
from adcheck.scenarios.progress import Progress, Relay, Send, Step, Trying, during
from adcheck.scenarios.scenario import Scenario
from adcheck.tracebacks import describe
from adcheck.verdicts import conclude, unchecked_claims

_SHARE_TO_SEARCH = 0.7  # of the time that is left. The rest is for the trial that is running by then.


def backends_to_run(scenario: Scenario, chosen: Sequence[str]) -> list[str]:
    return kept_backends(scenario.backends, chosen)


def kept_backends(own: list[str], chosen: Sequence[str]) -> list[str]:
    """Those of a scenario's backends that `--backend` keeps. One built-in mode stands in for any other."""
    if not chosen:
        return own
    on_engine = any(registry.get(backend).uses_engine for backend in own)
    return [
        backend
        for backend in dict.fromkeys(chosen)
        if backend in own or (on_engine and registry.get(backend).uses_engine)
    ]


def run_scenario(
    scenario: Scenario,
    chosen: Sequence[str] = (),
    observer: Observer = name_the_culprit,
    send: Send = lambda step: None,
) -> Result:
    """Check a scenario on its backends, or on the chosen ones. Only Ctrl-C gets past this.

    `send` gets what `salvage` needs, should this process be killed.
    """
    started = time.perf_counter()
    printed = Printed()
    if missing := [package for package in scenario.requires if not _is_installed(package)]:
        result = Result(
            id=scenario.id, name=scenario.name, status="skipped", message=f"needs {', '.join(missing)}"
        )
    else:
        result = _Run(scenario, printed, observer).result(backends_to_run(scenario, chosen), send)
    result.output, result.duration = printed.text(), round(time.perf_counter() - started, 6)
    return located(result, scenario)


def salvage(
    scenario: Scenario, chosen: Sequence[str], steps: Sequence[Step | Trying], timeout: Failure
) -> Result | None:
    """The result of a run that was killed for its time, if it had proved a failure by then."""
    progress = Progress(scenario, backends_to_run(scenario, chosen))
    for step in steps:
        if isinstance(step, Step):
            progress.add(step)
    result = _judged(scenario, progress.checks + progress.timed_out(timeout), scenario.broken)
    return located(result, scenario) if any(check.status == "fail" for check in result.checks) else None


def located(result: Result, scenario: Scenario) -> Result:
    return replace(
        result,
        file=scenario.file.path,
        line=scenario.line,
        description=scenario.description,
        tags=scenario.tags,
        backends=scenario.backends,
    )


@cache
def _is_installed(package: str) -> bool:
    """By the name it is imported under (`sklearn`), or installed under (`scikit-learn`, `scipy<1.18`)."""
    name = re.split("[ <>=!]", package)[0]
    spec = importlib.util.find_spec(name.partition(".")[0]) if name == package else None
    if spec and spec.origin:  # any folder of that name counts as a package with no origin
        return True
    from importlib import metadata

    from packaging.specifiers import SpecifierSet

    names = [name]
    if name != package and not any(metadata.distributions(name=name)):
        names += metadata.packages_distributions().get(name, [])
    versions = SpecifierSet(package.removeprefix(name), prereleases=True)
    return any(found.version in versions for each in names for found in metadata.distributions(name=each))


def _judged(scenario: Scenario, checks: list[Check], broken: Broken | None) -> Result:
    result = conclude(
        scenario.id,
        scenario.name,
        checks,
        defaulted=scenario.defaulted,
        broken=broken,
        raises=scenario.expect.raises,
        needs_every_mode=bool(scenario.modes),
    )
    result.not_checked += unchecked_claims(scenario)
    return result


class _Run:
    def __init__(self, scenario: Scenario, printed: Printed, observer: Observer) -> None:
        self._scenario, self._printed, self._observer = scenario, printed, observer
        self._deadline = time.monotonic() + scenario.timeout
        self._left_out: dict[str, None] = {}
        self._send: Send = lambda step: None
        self._trying: Trying | None = None

    def result(self, backends: list[str], send: Send) -> Result:
        scenario, self._send = self._scenario, send
        # Where an error is expected, a check that passes is a failure.
        checks = self._checks(backends, Relay(send, from_the_start=bool(scenario.expect.raises)))
        result = _judged(scenario, checks, scenario.broken)
        others = [backend for backend in scenario.backends if backend not in backends]
        if result.status == "fixed" and others:
            # The mark may be there for a backend that was not chosen.
            whole = _judged(scenario, checks + self._checks(others, lambda step: None), scenario.broken)
            if not any(check.status == "fixed" and check.backend in backends for check in whole.checks):
                result = _judged(scenario, checks, None)
        result.left_out = [*self._left_out, *result.left_out]
        return result

    def _checks(self, backends: list[str], send: Callable[[Step], None]) -> list[Check]:
        progress = Progress(self._scenario, backends)

        def observe(scene: Scene) -> None:
            step, message = Step(scene.check, _pending(scene)), scene.check.message
            progress.add(step)
            send(step)
            if scene.backend:
                self._left_out |= dict.fromkeys(scene.backend.left_out)
            if scene.first:
                self._left_out |= dict.fromkeys(scene.first.output.left_out)
            self._observer(scene)
            if scene.check.message != message:
                send(step)

        errors: list[Check] = []
        for backend in backends:
            try:
                self._check_each_point(backend, observe, progress, send)
            except KeyboardInterrupt:
                raise
            except (ScenarioError, InvalidProblem) as error:
                errors += progress.stopped(backend, "invalid problem", None, str(error))
            except Timeout as error:
                errors += during(self._trying, progress.timed_out(describe(error), since=backend))
                break
            except BaseException as error:
                errors += during(self._trying, progress.stopped(backend, "raised", describe(error)))
        return sorted(progress.checks + errors, key=lambda check: backends.index(check.backend))

    def _check_each_point(
        self, backend: str, observer: Observer, progress: Progress, send: Callable[[Step], None]
    ) -> None:
        def on_proof(check: Check) -> None:
            send(Step(check))

        with (
            contained(self._printed),
            time_limit(self._deadline - time.monotonic(), too_long(self._scenario.timeout)),
            open_problems(self._scenario, backend) as problems,
        ):
            for problem in problems:
                checks = check_problem(problem, backend, observer, on_proof)
                if problem.search and problem.point == self._scenario.points - 1:
                    checks = self._search(
                        problem, checks, observer, on_proof, progress.backends_from(backend)
                    )
                for check in checks:
                    progress.add(Step(check))

    def _search(
        self,
        problem: Problem,
        checks: list[Check],
        observer: Observer,
        on_proof: Callable[[Check], None],
        sharers: Sequence[str],
    ) -> list[Check]:
        """`sharers` are its backend and those that follow, which need their part of the time too."""
        from adcheck.searching.search import search

        def on_trial(words: str) -> None:
            self._trying = Trying(sharers[0], words)
            self._send(self._trying)

        now = time.monotonic()
        return search(
            problem,
            checks,
            observer,
            on_trial,
            now + _SHARE_TO_SEARCH * (self._deadline - now) / len(sharers),
            on_proof,
        )


def _pending(scene: Scene) -> Sequence[str]:
    """The derivatives that follow this check's at its point. None do if the function could not be called."""
    if scene.backend is None or scene.first is None:
        return ()
    seconds = () if scene.problem.reference == "none" else scene.backend.second_derivatives
    planned = [*scene.backend.derivatives, *seconds]
    return planned[planned.index(scene.check.derivative) + 1 :] if scene.check.derivative in planned else ()
