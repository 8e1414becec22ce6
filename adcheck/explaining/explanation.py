"""Reruns one scenario, and explains its worst check."""

import contextlib
import dataclasses
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from adcheck.backends import registry
from adcheck.backends.base import nothing
from adcheck.blaming.blame import SECONDS_FOR_RULES, Culprit, find_blame
from adcheck.blaming.summary import has_culprit, reword
from adcheck.checking.scene import Scene
from adcheck.explaining import draft, evidence
from adcheck.explaining.expressions import CannotWrite
from adcheck.explaining.repro import SECONDS_TO_SHRINK, Repro, write_repro
from adcheck.isolation import result_of, run_in_worker, run_isolated
from adcheck.isolation.pool import OnWait
from adcheck.isolation.worker import send_interim
from adcheck.results import STATUSES, Blame, Check, Explanation, Result
from adcheck.scenarios.limits import DEFAULT_TIMEOUT
from adcheck.scenarios.progress import Step
from adcheck.scenarios.running import run_scenario
from adcheck.scenarios.scenario import Scenario
from adcheck_engine import extend


class Explained(NamedTuple):
    result: Result
    repro: Repro = Repro()
    adjoint: str = ""


class _Study(NamedTuple):
    status: str
    blame: Blame | None
    explanation: Explanation
    drafts: list[draft.Draft]


def _key(check: Check) -> tuple[str, str, int]:
    return check.backend, check.derivative, check.point


class _Observer:
    """Studies the first check of each kind while its function is still at hand."""

    def __init__(self, scenario: Scenario, wants_repro: bool, wants_adjoint: bool) -> None:
        self.scenario, self.wants_repro, self.wants_adjoint = scenario, wants_repro, wants_adjoint
        self.usual_path = list(sys.path)
        self.studies: dict[tuple[str, str, int], _Study] = {}
        self.adjoint = ""

    def __call__(self, scene: Scene) -> None:
        check = scene.check
        if scene.backend:
            scene.backend.on_call = nothing  # the check is over, and so is its budget
        if (
            self.wants_adjoint
            and not self.adjoint
            and registry.get(check.backend).lists_adjoint
            and scene.first
        ):
            # A refusal is the check's own error, which is shown.
            with contextlib.suppress(Exception):
                self.adjoint = extend.adjoint_listing(scene.first.backend.bare_function, scene.first.values())
        alike = (
            key[:2] == _key(check)[:2] and study.status == check.status for key, study in self.studies.items()
        )
        if not any(alike):
            self.studies[_key(check)] = self._study(scene)

    def _study(self, scene: Scene) -> _Study:
        check = scene.check
        culprit = Culprit() if check.status == "pass" else find_blame(scene, every_call=True)
        drafts = self._drafts(scene, culprit) if self.wants_repro and check.status != "pass" else []
        what = check.message
        if has_culprit(scene):
            reword(scene, culprit)
        explanation = Explanation(
            check=0, where=culprit.where, what=what, alone=culprit.alone.check if culprit.alone else None
        )
        shown = culprit.alone if culprit.alone and culprit.alone.ledger else scene
        explanation.sweep, explanation.error_map = evidence.sweep(shown), evidence.error_map(shown)
        return _Study(check.status, culprit.blame, explanation, drafts)

    def _drafts(self, scene: Scene, culprit: Culprit) -> list[draft.Draft]:
        drafts = []
        if culprit.operation and culprit.alone:
            with contextlib.suppress(CannotWrite, RecursionError):
                drafts.append(
                    draft.narrowed(self.scenario, culprit.operation, culprit.alone.check, self.usual_path)
                )
        with contextlib.suppress(CannotWrite, RecursionError):
            drafts.append(
                draft.whole(
                    self.scenario, dataclasses.replace(scene, check=replace(scene.check)), self.usual_path
                )
            )
        return drafts


def explain_scenario(
    scenario: Scenario,
    backends: Sequence[str] = (),
    repro: bool = False,
    adjoint: bool = False,
    send: Callable[[Step], None] = lambda step: None,
) -> Explained:
    observer = _Observer(scenario, repro, adjoint)
    result = run_scenario(scenario, backends, observer, send)
    studied = [position for position, check in enumerate(result.checks) if _key(check) in observer.studies]
    studied = [position for position in studied if result.checks[position].status == result.status]
    if not studied:
        return Explained(result, Repro(summary="no check ran as far as the function"), observer.adjoint)
    study = observer.studies[_key(result.checks[studied[0]])]
    result.explanation = replace(study.explanation, check=studied[0])
    if STATUSES.index(result.status) < STATUSES.index("broken"):
        result.explanation.where, result.explanation.alone = "", None
        return Explained(result, Repro(summary="nothing fails"), observer.adjoint)
    result.blame = study.blame
    if study.status == "pass":
        return Explained(result, Repro(summary="only `expect` fails"), observer.adjoint)
    return Explained(result, write_repro(study.drafts, scenario) if repro else Repro(), observer.adjoint)


def explain_in_isolation(
    scenario: Scenario,
    backends: Sequence[str],
    repro: bool,
    adjoint: bool,
    on_wait: OnWait = lambda running: None,
) -> Explained:
    """In a worker, with time for the explanation on top of the scenario's own."""
    if scenario.timeout < DEFAULT_TIMEOUT:
        ran = run_isolated(partial(run_in_worker, chosen=backends), scenario, on_wait=on_wait)
        plain = result_of(ran, scenario, backends)
        is_cut_short = any(each.timed_out for each in plain.not_checked)
        if is_cut_short or any(check.reason == "timeout" for check in plain.checks):
            return Explained(plain, Repro(summary="it did not finish"))
    patient = replace(scenario, timeout=scenario.timeout + 2 * SECONDS_FOR_RULES + SECONDS_TO_SHRINK)
    finished = run_isolated(
        partial(explain_scenario, backends=backends, repro=repro, adjoint=adjoint, send=send_interim),
        patient,
        on_wait=on_wait,
    )
    explained = finished.value
    outcome: Any = dataclasses.replace(finished, value=explained and explained.result)  # type: ignore[arg-type]
    result = result_of(outcome, scenario, backends)
    return (
        explained._replace(result=result)
        if explained
        else Explained(result, Repro(summary="it did not finish"))
    )
