"""Reruns one scenario, and explains its worst check."""

import contextlib
import dataclasses
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from adcheck.backends import registry
from adcheck.blaming.blame import Culprit
from adcheck.checking.scene import Scene
from adcheck.explaining import draft
from adcheck.explaining.expressions import CannotWrite
from adcheck.explaining.repro import SECONDS_TO_SHRINK, Repro, write_repro
from adcheck.explaining.study import SECONDS_TO_STUDY, Studies
from adcheck.isolation import result_of, run_in_worker, run_isolated
from adcheck.isolation.pool import OnWait
from adcheck.isolation.worker import send_interim
from adcheck.results import Result
from adcheck.scenarios.limits import DEFAULT_TIMEOUT
from adcheck.scenarios.progress import Send, Step
from adcheck.scenarios.running import run_scenario
from adcheck.scenarios.scenario import Scenario
from adcheck_engine import extend


class Explained(NamedTuple):
    result: Result
    repro: Repro = Repro()
    adjoint: str = ""


class _Drafter:
    """Notes what a reproduction and `--adjoint` need, while the scenario's code is loaded."""

    def __init__(self, scenario: Scenario, wants_repro: bool, wants_adjoint: bool) -> None:
        self.scenario, self.wants_repro, self.wants_adjoint = scenario, wants_repro, wants_adjoint
        self.usual_path = list(sys.path)
        self.adjoint = ""

    def note_adjoint(self, scene: Scene) -> None:
        is_wanted = self.wants_adjoint and not self.adjoint
        if is_wanted and registry.get(scene.check.backend).lists_adjoint and scene.first:
            # A refusal is the check's own error, which is shown.
            with contextlib.suppress(Exception):
                self.adjoint = extend.adjoint_listing(scene.first.backend.bare_function, scene.first.values())

    def drafts(self, scene: Scene, culprit: Culprit) -> list[draft.Draft]:
        drafts: list[draft.Draft] = []
        if not self.wants_repro:
            return drafts
        if culprit.operation and culprit.alone:
            with contextlib.suppress(CannotWrite, RecursionError):
                drafts.append(
                    draft.narrowed(
                        draft.as_checked(self.scenario, scene.problem),
                        culprit.operation,
                        culprit.alone.check,
                        self.usual_path,
                    )
                )
        with contextlib.suppress(CannotWrite, RecursionError):
            drafts.append(draft.whole(self.scenario, scene, self.usual_path))
        return drafts


def explain_scenario(
    scenario: Scenario,
    backends: Sequence[str] = (),
    repro: bool = False,
    adjoint: bool = False,
    send: Send = lambda step: None,
    tries_edits: bool = True,
) -> Explained:
    drafter = _Drafter(scenario, repro, adjoint)
    studies = Studies(drafter.drafts, tries_edits)

    def observe(scene: Scene) -> None:
        studies.add(scene)
        drafter.note_adjoint(scene)

    result = run_scenario(scenario, backends, observe, send)
    drafts, why_none = studies.fill_in(result)
    if why_none or not repro:
        return Explained(result, Repro(summary=why_none), drafter.adjoint)
    return Explained(result, write_repro(drafts, scenario), drafter.adjoint)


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
    patient = replace(scenario, timeout=scenario.timeout + 2 * SECONDS_TO_STUDY + SECONDS_TO_SHRINK)
    job = partial(explain_scenario, backends=backends, repro=repro, adjoint=adjoint, send=send_interim)
    finished = run_isolated(job, patient, on_wait=on_wait)
    has_failed = any(isinstance(each, Step) and each.check.status == "fail" for each in finished.interim)
    if finished.value is None and has_failed:
        # An edit may crash compiled code, which must not cost the rest of the explanation.
        finished = run_isolated(partial(job, tries_edits=False), patient, on_wait=on_wait)
        if finished.value and (blame := finished.value.result.blame):
            blame.unmended = "The search for an edit was given up, since a trial ended its process."
    explained = finished.value
    outcome: Any = dataclasses.replace(finished, value=explained and explained.result)  # type: ignore[arg-type]
    result = result_of(outcome, scenario, backends)
    return (
        explained._replace(result=result)
        if explained
        else Explained(result, Repro(summary="it did not finish"))
    )
