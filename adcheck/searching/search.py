"""`check_problem`, followed by a search for a change to the problem that makes a check fail."""

import contextlib
import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from adcheck.checking import check_problem
from adcheck.checking.scene import Observer, Scene
from adcheck.differences.budget import Timeout
from adcheck.fingerprint import Reach
from adcheck.options import BudgetKeys, SearchKeys
from adcheck.problem import InvalidProblem, Problem
from adcheck.results import Check, Searched
from adcheck.searching import limits
from adcheck.searching.clock import Clock, OutOfTime
from adcheck.searching.forward import Forward
from adcheck.searching.plan import Plan
from adcheck.searching.reach import Reaching
from adcheck.searching.shrinking import Shrinker
from adcheck.searching.space import Space, Trial, words_of
from adcheck.searching.trials import Outcome, Suspect, Trials


def search(
    problem: Problem,
    checks: Sequence[Check],
    observer: Observer,
    on_trial: Callable[[str], None] = lambda words: None,
    deadline: float = math.inf,
    on_proof: Callable[[Check], None] = lambda check: None,
) -> list[Check]:
    """`checks` are those of one backend at the given point. Unless they passed, nothing is tried.

    A finding takes the place of its derivative's check, and `observer` gets its scene. `on_trial` is told
    what is about to run, and "" at the end. `deadline` is on `time.monotonic`. `on_proof` gets a finding
    before it is shrunk, in case the process is killed.
    """
    passed = [check for check in checks if check.status == "pass"]
    if (
        not passed
        or problem.reference == "none"
        or any(each.status != "pass" and each.reason != "missing rule" for each in checks)
    ):
        return list(checks)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        try:
            finding = _Search(problem, checks, on_trial, deadline).run(passed[0], observer, on_proof)
        except InvalidProblem as error:
            finding = replace(
                passed[0], status="error", reason=error.reason, message=str(error), resolution=None
            )
    on_trial("")
    by_derivative = {check.derivative: check for check in checks}
    if finding:
        finding.fingerprint = by_derivative.get(finding.derivative, finding).fingerprint
        by_derivative[finding.derivative] = finding
    return list(by_derivative.values())


def search_to_the_end(
    problem: Problem,
    checks: Sequence[Check],
    derivative: str,
    on_outcome: Callable[[Trial, Outcome], None],
    deadline: float,
    kind: Callable[..., Trials] = Trials,
) -> tuple[dict[str, int], Reach, bool]:
    """The same trials for one derivative alone, past any that fail. `kind` makes what judges them.

    Gives `Searched.taken` and `reach`, and whether time ran out.
    """
    run = _Search(problem, checks, lambda words: None, deadline, derivative, kind)
    try:
        for trial, outcome in run.outcomes():
            on_outcome(trial, outcome)
    except OutOfTime:
        return run.taken, run.reaching.found, True
    return run.taken, run.reaching.found, False


class _Search:
    def __init__(
        self,
        problem: Problem,
        checks: Sequence[Check],
        on_trial: Callable[[str], None],
        deadline: float,
        only: str = "",
        kind: Callable[..., Trials] = Trials,
    ) -> None:
        keys = problem.search if isinstance(problem.search, SearchKeys) else SearchKeys()
        self._backend, self._clock = checks[0].backend, Clock(deadline)
        start = Forward(problem, self._backend)
        space = Space(problem, start.backend)
        self._trials = kind(space, start, checks, on_trial, only)
        # Trials that were asked for by number are not taken back by the default clock.
        self._clock.allow(keys.seconds or (math.inf if keys.trials else limits.SECONDS))
        self._trials.clock = self._clock
        self._plan = Plan(space, self._trials, keys)
        self._taken: Counter[str] = Counter()
        self.reaching = Reaching(space)

    @property
    def taken(self) -> dict[str, int]:
        return dict(sorted(self._taken.items())) if self._plan.is_past_singles else {}

    def outcomes(self) -> Iterator[tuple[Trial, Outcome]]:
        for trial in self._plan:
            outcome = self._trials.run(trial)
            self._trials.raise_if_broken_down()
            is_single, is_refused = not self._plan.is_past_singles, outcome.status == "refused"
            if outcome.status != "void":
                if is_single:
                    self._taken["refused" if is_refused else trial[0].kind] += 1
                self.reaching.note(trial, outcome, is_counted=is_single and not is_refused)
            # A fault near the noise of half precision may show along a longer axis.
            if outcome.status == "pass" or (outcome.status == "undecided" and trial[0].subject == "half"):
                self._plan.passed.append(trial)
            elif is_refused and is_single and not outcome.is_taken:
                self._plan.refused.append(trial)
            yield trial, outcome

    def run(self, passed: Check, observer: Observer, on_proof: Callable[[Check], None]) -> Check | None:
        """Notes on `passed` what was tried, if nothing is found."""
        searched = Searched(left_out=self._plan.notes)
        kinds: Counter[str] = Counter()
        unsupported: dict[str, str] = {}  # the first example of each way
        failed: Shrinker | None = None
        try:
            for trial, outcome in self.outcomes():
                if outcome.status == "fail":
                    failed = Shrinker(self._trials, trial, outcome)
                    break
                if outcome.status == "pass":
                    kinds[_kind_of(trial)] += 1
                elif len(trial) == 1 and trial[0].kind == "option" and trial[0].is_supported:
                    why = outcome.why or "its check was inconclusive"
                    searched.left_out.append(f"the search did not check {words_of(trial)}, since {why}")
                elif (
                    len(trial) == 1
                    and outcome.is_taken
                    and (trial[0].subject and trial[0].kind != "condition")
                ):
                    unsupported.setdefault(outcome.why, words_of(trial))
                searched.refused += outcome.status == "refused" and not outcome.is_taken
                searched.unsupported += outcome.is_taken
                searched.undecided += outcome.status == "undecided"
        except (OutOfTime, Timeout) as end:
            suspect = self._trials.suspect
            found = suspect and self._cut_short(suspect, observer)
            if isinstance(end, Timeout):
                raise
            if found:
                return found
            searched.left_out.append(
                "the search ran out of time; raise `search: {seconds}` or use smaller inputs"
            )
        if failed:
            first = failed.outcome.check
            assert first
            on_proof(self._noted(replace(first, notes=[*first.notes]), failed))
            return self._reported(failed, observer)
        searched.left_out += [
            f"taken as unsupported: the function runs when {words}, but {why}"
            for why, words in unsupported.items()
        ]
        if not kinds:
            searched.left_out.append("no trial of the search could be decided")
        searched.taken, searched.reach = self.taken, self.reaching.found
        searched.passed, passed.searched = dict(kinds), searched
        return None

    def _cut_short(self, suspect: Suspect, observer: Observer) -> Check:
        """Unless it is proved, it is neither a pass nor a finding."""
        check, problem = suspect.outcome.check, suspect.outcome.problem
        assert check and problem
        if suspect.is_proved:
            check = self._noted(check, Shrinker(self._trials, suspect.trial, suspect.outcome))
        else:
            check = Check(
                backend=check.backend,
                status="inconclusive",
                derivative=check.derivative,
                point=check.point,
                reason="out of budget",
                message=f"when {words_of(suspect.trial)}, {check.message}. But time ran out before the "
                "search could rule out a kink or rounding. Raise `timeout`",
            )
        observer(Scene(problem, check))
        return check

    def _reported(self, shrinker: Shrinker, observer: Observer) -> Check:
        """Shrinking and a fuller check are detail. `observer` gets the finding even if time cuts them off."""
        scenes: list[Scene] = []

        def observe(scene: Scene) -> None:
            found, problem = shrinker.outcome.check, shrinker.outcome.problem
            assert found and problem
            if (scene.check.derivative, scene.check.status) == (found.derivative, found.status):
                scene.problem = problem
                scenes.append(scene)
                self._noted(scene.check, shrinker)
                observer(scene)

        def observe_the_trial() -> None:
            found, problem = shrinker.outcome.check, shrinker.outcome.problem
            assert found and problem
            if not scenes:
                observe(Scene(problem, found))

        try:
            self._clock.allow(limits.SECONDS_TO_SHRINK)
            shrinker.shrink()
            with contextlib.suppress(OutOfTime):
                self._check_again(shrinker.outcome, observe)
        except Timeout:
            observe_the_trial()
            raise
        observe_the_trial()
        return scenes[-1].check

    def _check_again(self, outcome: Outcome, observer: Observer) -> None:
        """A trial stops at its first wrong entry. This lists some more, for the report."""
        found, problem = outcome.check, outcome.problem
        assert found and problem
        calls = problem.budget.calls or found.calls + limits.CALLS_TO_LIST
        budget = BudgetKeys(calls, self._clock.seconds_for_a_check(problem.budget.seconds))
        check_problem(replace(problem, budget=budget), self._backend, observer)

    def _noted(self, found: Check, shrinker: Shrinker) -> Check:
        found.trigger, problem = shrinker.trigger, shrinker.outcome.problem
        if entries := self._trials.space.changed_entries(shrinker.trial):
            found.notes.append(f"the search set {entries}")
        if any(each.kind == "shape" and each.size is None for each in shrinker.trial):
            found.notes.append("if the function is not meant for this shape, say so with `shapes`")
        if problem and problem.against is not None and self._trials.space.given.against is None:
            found.notes.append("`against` here is the function itself, run in float64")
        return found


def _kind_of(trial: Trial) -> str:
    is_one = len(trial) == 1 or (all(each.kind == "value" and not each.is_special for each in trial))
    return trial[0].kind if is_one else "pair"
