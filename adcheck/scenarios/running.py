"""Running one scenario to its result."""

import importlib.util
import time
from collections.abc import Sequence
from functools import cache

from msgspec.structs import replace

from adcheck.backends import registry
from adcheck.blaming.summary import name_the_culprit
from adcheck.checking import check_problem
from adcheck.checking.scene import Observer
from adcheck.options import Broken
from adcheck.problem import InvalidProblem
from adcheck.results import Check, Reason, Result
from adcheck.scenarios.containment import Printed, Timeout, contained, time_limit, too_long
from adcheck.scenarios.errors import ScenarioError
from adcheck.scenarios.problems import open_problems
from adcheck.scenarios.scenario import Scenario
from adcheck.tracebacks import describe
from adcheck.verdicts import conclude, unchecked_claims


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
    scenario: Scenario, chosen: Sequence[str] = (), observer: Observer = name_the_culprit
) -> Result:
    """Check a scenario on its backends, or on the chosen ones. Only Ctrl-C gets past this."""
    started = time.perf_counter()
    printed = Printed()
    if missing := [package for package in scenario.requires if not _is_installed(package)]:
        result = Result(
            id=scenario.id, name=scenario.name, status="skipped", message=f"needs {', '.join(missing)}"
        )
    else:
        result = _judge(scenario, backends_to_run(scenario, chosen), printed, observer)
    result.output, result.duration = printed.text(), round(time.perf_counter() - started, 6)
    return located(result, scenario)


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
    """By the name it is imported under (`sklearn`), or installed under (`scikit-learn`)."""
    spec = importlib.util.find_spec(package.partition(".")[0])
    if spec and spec.origin:  # any folder of that name counts as a package with no origin
        return True
    from importlib import metadata

    return any(metadata.distributions(name=package))


def _judge(scenario: Scenario, backends: list[str], printed: Printed, observer: Observer) -> Result:
    def judged(checks: list[Check], broken: Broken | None) -> Result:
        return conclude(
            scenario.id,
            scenario.name,
            checks,
            defaulted=scenario.defaulted,
            broken=broken,
            raises=scenario.expect.raises,
        )

    deadline = time.monotonic() + scenario.timeout
    checks = _run_checks(scenario, backends, printed, deadline, observer)
    result = judged(checks, scenario.broken)
    left_out = [backend for backend in scenario.backends if backend not in backends]
    if result.status == "fixed" and left_out:
        # The mark may be there for a backend that was not chosen.
        whole = judged(checks + _run_checks(scenario, left_out, printed, deadline, observer), scenario.broken)
        if not any(check.status == "fixed" and check.backend in backends for check in whole.checks):
            result = judged(checks, None)
    result.not_checked += unchecked_claims(scenario)
    return result


def _run_checks(
    scenario: Scenario, backends: list[str], printed: Printed, deadline: float, observer: Observer
) -> list[Check]:
    checks: list[Check] = []
    for backend in backends:
        point = 0
        try:
            with (
                contained(printed),
                time_limit(deadline - time.monotonic(), too_long(scenario.timeout)),
                open_problems(scenario, backend, deadline) as problems,
            ):
                for problem in problems:
                    checks += check_problem(problem, backend, observer)
                    point += 1
        except KeyboardInterrupt:
            raise
        except (ScenarioError, InvalidProblem) as error:
            checks.append(
                Check(
                    backend=backend, status="error", point=point, reason="invalid problem", message=str(error)
                )
            )
        except BaseException as error:
            reason: Reason = "timeout" if isinstance(error, Timeout) else "raised"
            checks.append(
                Check(backend=backend, status="error", point=point, reason=reason, failure=describe(error))
            )
            if isinstance(error, Timeout):
                unreached = backends[backends.index(backend) + 1 :]
                checks += [replace(checks[-1], backend=each, point=0) for each in unreached]
                break
    return checks
