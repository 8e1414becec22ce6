"""Running one trial to its outcome."""

import logging
import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from adcheck.checking import check_problem
from adcheck.checking.scene import Scene
from adcheck.differences.alarms import Pace
from adcheck.differences.budget import OutOfBudget
from adcheck.options import SECOND_ORDER, BudgetKeys
from adcheck.problem import InvalidProblem, Problem
from adcheck.results import Check
from adcheck.searching import limits
from adcheck.searching.axes import Axis, fresh_size
from adcheck.searching.clock import Clock
from adcheck.searching.forward import Forward
from adcheck.searching.screening import looks_alike, looks_right, looks_wrong_at_a_kink
from adcheck.searching.space import Change, Space, Trial, words_of
from adcheck.searching.values import Values
from adcheck.searching.vetting import Vetting
from adcheck.tracebacks import describe

_BROADCASTS = 3  # up to this size, a slice may have one entry, and fit any other by accident
_LOG = logging.getLogger("adcheck.search")


class Outcome(NamedTuple):
    # refused: it is outside the function's domain. undecided: it is no evidence, as at a kink or in noise.
    status: Literal["pass", "fail", "refused", "undecided", "void"]
    check: Check | None = None  # the one that failed
    problem: Problem | None = None
    why: str = ""  # it was refused, at least by one derivative
    is_taken: bool = False  # by the function, and refused only by its derivative
    may_be_rounding: bool = False  # in a half precision that the user did not ask about


class Suspect(NamedTuple):
    """A failed trial that is still being vetted or confirmed."""

    trial: Trial
    outcome: Outcome
    is_proved: bool  # so that it is a finding if time runs out


class _Found(Exception):
    """Ends a trial, and so spares the derivatives that follow."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def _stop_at_proof(check: Check) -> None:
    raise OutOfBudget


class Trials:
    def __init__(
        self,
        space: Space,
        start: Forward,
        checks: Sequence[Check],
        on_trial: Callable[[str], None],
        only: str = "",
    ) -> None:
        """`checks` are those at the given point. `on_trial` is told of each trial before it runs.

        `only` names a derivative that is judged alone, so that no other's failure can hide its own.
        """
        self.space, self.start, self._on_trial = space, start, on_trial
        self.clock = Clock()
        self.suspect: Suspect | None = None
        self._latest = "the search began"
        self._guard = space.variation.guard()
        self._pace = Pace()
        self._opened(space.given)
        self._calls = limits.CALLS + limits.CALLS_PER_FIRST_CALL * max(check.calls for check in checks)
        self.only, failed = only, {check.derivative for check in checks if check.status != "pass"}
        others = {check.derivative for check in checks} - {only} if only else set()
        # A second derivative that only a trial asks for goes with the first check.
        others |= set(SECOND_ORDER) - {only} if only and only != checks[0].derivative else set()
        self.ignored = failed - {only} | others
        # A second derivative is compared with a first that passed.
        self._missing = self.ignored - (
            others - failed - set(SECOND_ORDER) if only in SECOND_ORDER else set()
        )
        lacks_jvp = any(each.derivative == "jvp" and each.reason == "missing rule" for each in checks)
        self._modes = "reverse" if space.registration.is_framework and lacks_jvp else space.given.modes
        self.is_custom = any(check.rules for check in checks)
        self._resizable: set[Axis] = set()  # those that have passed at another size than their own
        self._regular: set[Axis] = set()  # and at an odd one

    def raise_if_broken_down(self) -> None:
        """Or else every later trial would seem to be outside the function's domain."""
        if cause := self.space.registration.breakdown():
            raise InvalidProblem(f"when {self._latest}, {cause}", "crash")

    def _begin(self, trial: Trial) -> Problem | None:
        self.raise_if_broken_down()
        if not self.suspect:
            self.clock.begin()
        point = self.space.point(trial)
        if point is None:
            return None
        self._latest = words_of(trial)
        _LOG.debug("trial: %s", self._latest)
        self._on_trial(self._latest)
        return self.space.problem(point)

    def _opened(self, problem: Problem, trial: Trial = ()) -> Forward:
        # Other values may stall a solver. A transform may take long to compile, and is waited for.
        may_stall = problem.under == self.space.given.under and any(each.kind == "value" for each in trial)
        with self._guard():
            forward = self._pace.call(lambda: Forward(problem, self.space.backend.name), may_stall)
        forward.backend.on_call = forward.truth.on_call = self.clock.go_on
        return forward

    def forward(self, trial: Trial) -> Forward | None:
        """None if the function does not take it."""
        problem = self._begin(trial)
        try:
            return None if problem is None else self._opened(problem, trial)
        except Exception:
            return None

    def moves_only_the_claim(self, base: Trial, change: Change) -> bool:
        """Whether the change, after those of `base`, leaves the value alone and not the derivative."""
        if not (before := self.forward(base)):
            base, before = (), self.forward(())
        after = self.forward((*base, change))
        if not (before and after and np.array_equal(before.value, after.value)):
            return False
        return not looks_alike(after, before, self._claims(after), self.space.rng("claims"))

    def run(self, trial: Trial, is_first: bool = True) -> Outcome:
        """`is_first` says that nothing has failed yet, so that a failure must show with another seed too."""
        self.suspect = None
        problem = self._begin(trial)
        if problem is None:
            return Outcome("void")
        try:
            forward = self._opened(problem, trial)
        except Exception as error:
            return Outcome("refused", why=f"it raises {describe(error).headline.splitlines()[0]}")
        if not forward.is_in_range(self.start, any(each.overflows_half for each in trial)):
            return Outcome("refused", why="its value is not finite, or nearly so")
        outcome = self.judged(trial, problem, forward, is_first)
        self.suspect = None
        return outcome

    def judged(self, trial: Trial, problem: Problem, forward: Forward, is_first: bool) -> Outcome:
        """For a trial that the function takes."""
        is_plain = self._looks_right(trial, problem, forward)
        outcome = Outcome("pass") if is_plain else self._checked(trial, problem, forward)
        # Chance may make a number wrong, but not a NaN.
        if is_first and outcome.check and all(math.isfinite(each.got) for each in outcome.check.mismatches):
            others = (replace(problem, seed=problem.seed + k + 1) for k in range(limits.CONFIRMATIONS))
            again = (
                self._checked(trial, each, forward, False, limits.CALLS_FOR_A_SUSPECT) for each in others
            )
            if not any(each.status == "fail" for each in again):
                return Outcome("undecided")
            calm = (self._fails_when_calm(trial, outcome.check, draw) for draw in range(limits.CONFIRMATIONS))
            if outcome.may_be_rounding and not all(calm):
                return Outcome("undecided")
        if outcome.status == "pass" and len(trial) == 1 and isinstance(axis := trial[0].subject, Axis):
            self._resizable.add(axis)
            self._regular |= {axis} if trial[0].size == fresh_size(self.space, axis.size) else set()
        return outcome

    def _fails_when_calm(self, trial: Trial, check: Check, draw: int) -> bool:
        """Rounding needs a point that saturates or nearly ties, and a fault of the precision does not."""
        changes = (Values(self.space, slot).calmed(draw) for slot in self.space.slots if slot.is_input)
        moved = (*(each for each in changes if self.space.point((each,))), *trial)
        forward, problem = self.forward(moved), self._begin(moved)
        if not (forward and problem and np.isfinite(forward.value).all()):
            return True
        found = self._checked(moved, problem, forward, vets=False).check
        return (
            found is not None
            and found.reason == check.reason
            and (found.multiple or math.inf) > limits.STILL_OFF
        )

    def _claims(self, forward: Forward) -> list[str]:
        offered = [*forward.backend.derivatives, *forward.backend.second_derivatives]
        return [name for name in offered if name not in self._missing]

    def _looks_right(self, trial: Trial, problem: Problem, forward: Forward) -> bool:
        given, rng, claims = self.space.given, self.space.rng("screen"), self._claims(forward)
        if problem.under != given.under:
            if set(claims) & set(SECOND_ORDER):
                return False
            usual = self.forward(tuple(each for each in trial if each.subject != "under"))
            return usual is not None and looks_alike(forward, usual, claims, rng)
        # A look forgives what is immaterial, which a value in `options` at the user's own point does not.
        if (
            problem.against
            or given.rtol
            or all(each.kind == "option" and each.is_supported for each in trial)
        ):
            return False
        return looks_right(
            forward, claims, rng, any(each.is_special for each in trial), self.is_new_code(trial)
        )

    def is_new_code(self, trial: Trial) -> bool:
        """Whether it may take another path through a kernel. A size of 1 and an odd one stand for all."""
        return all(
            each.size in (1, fresh_size(self.space, each.subject.size))
            if isinstance(each.subject, Axis)
            else each.kind != "value"
            for each in trial
        ) and (len(trial) == 1 or any(each.kind == "option" for each in trial))

    def _checked(
        self, trial: Trial, problem: Problem, forward: Forward, vets: bool = True, spare_calls: int = 0
    ) -> Outcome:
        meets_a_kink = False

        def observe(scene: Scene) -> None:
            nonlocal meets_a_kink
            check = scene.check
            if check.status not in ("fail", "error") or check.derivative in self.ignored:
                if check.status != "pass":
                    self.clock.go_on()  # it may be the clock that left it undecided
                return
            if scene.backend:
                scene.backend.on_call = self.clock.go_on
            vetting = Vetting(self.space, self.start, trial, forward, scene, self.clock.lateness())
            if found := self._vetted(vetting, problem) if vets else Outcome("fail", check, problem):
                raise _Found(found)
            if problem.against is not None and check.status == "fail" and vetting.is_special:
                meets_a_kink = vetting.texture == "kink"

        name = self.space.backend.name
        is_patient = all(each.is_tie or not each.is_special for each in trial)
        calls = self._calls + (spare_calls or limits.PATIENT_CALLS * is_patient)
        budget = BudgetKeys(
            problem.budget.calls or calls, self.clock.seconds_for_a_check(problem.budget.seconds)
        )
        try:
            checks = check_problem(
                replace(problem, budget=budget, modes=self._modes),
                name,
                observe,
                _stop_at_proof,
                self._missing if self.only else (),
            )
        except _Found as found:
            return found.outcome
        if meets_a_kink:
            # The plain version's choice there binds nobody, but differences can show a tie counted twice.
            return self._checked(trial, replace(problem, against=None), forward)
        ran_out = any(check.reason == "out of budget" for check in checks) and not problem.budget.calls
        if ran_out and not spare_calls and len(trial) == 1 and trial[0].is_special:
            rng, texture = self.space.rng("texture"), forward.texture(self.space.rng("texture"))
            if texture == "smooth" and not is_patient:
                # Several zeros might be a tie, so a wrong claim there takes many calls to refute.
                return self._checked(trial, problem, forward, vets, limits.PATIENT_CALLS)
            if texture == "kink" and looks_wrong_at_a_kink(forward, self._claims(forward), rng):
                return self._checked(trial, problem, forward, vets, limits.CALLS_FOR_A_SUSPECT)
        # An option may lead to an operation that lacks a mode, which says nothing against its others.
        offered = [check for check in checks if check.reason != "missing rule"] or checks
        judged = [check.status for check in offered if check.derivative not in self.ignored]
        if set(judged) == {"pass"}:
            return Outcome("pass")
        if "error" in judged and "pass" not in judged:
            return Outcome("refused", why="its derivative raises", is_taken=True)
        if any(check.reason == "invalid tangent" for check in checks):
            return Outcome("refused", why="its derivative has the wrong shape", is_taken=True)
        return Outcome("undecided", why="one of its derivatives raises" * ("error" in judged))

    def _vetted(self, vetting: Vetting, problem: Problem) -> Outcome | None:
        """Keeps `suspect` up to date, since time may run out at any call."""
        trial, outcome = vetting.trial, Outcome("fail", vetting.check, problem)
        if not vetting.is_a_suspect(self._may_not_raise(trial, vetting.forward, vetting.check)):
            return None
        is_cast = any(each.subject == "half" for each in trial)
        self.suspect = Suspect(trial, outcome, vetting.is_ordinary and not is_cast)
        if not vetting.is_a_finding():
            self.suspect = None
            return None
        if is_cast and all(each.kind != "value" for each in trial):
            outcome = outcome._replace(may_be_rounding=not vetting.roundings.cannot_explain())
        self.suspect = Suspect(trial, outcome, not outcome.may_be_rounding)
        return outcome

    def _may_not_raise(self, trial: Trial, forward: Forward, check: Check) -> bool:
        """Whether the function is known to take the trial's shapes and options, and not just by accident.

        To raise at an odd size may be meant, as by a kernel that needs whole tiles. A wrong shape never is.
        """
        if any(each.is_an_array for each in trial) and any(each.kind == "shape" for each in trial):
            return False  # the option kept its own shape
        axes = self._resizable if check.reason == "invalid tangent" else self._regular
        ranks = [
            [len(block.shape) for block in each.first.output.layout.blocks] for each in (forward, self.start)
        ]
        return all(
            each.is_supported
            or (each.kind == "value" and each.subject is None)
            or (
                each.subject in (axes if (each.size or 0) > _BROADCASTS else self._regular)
                and ranks[0] == ranks[1]
            )
            for each in trial
        )
