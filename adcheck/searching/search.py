"""`check_problem`, followed by a search for a change to the problem that makes a check fail."""

import math
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from adcheck.checking import check_problem
from adcheck.checking.scene import Observer, Scene
from adcheck.fingerprint import Reach
from adcheck.options import BudgetKeys, SearchKeys
from adcheck.problem import InvalidProblem, Problem
from adcheck.results import Check, Searched
from adcheck.searching import limits
from adcheck.searching.forward import Forward
from adcheck.searching.plan import Plan
from adcheck.searching.reach import Reaching
from adcheck.searching.shrinking import Shrinker
from adcheck.searching.space import Space, Trial, words_of
from adcheck.searching.trials import Outcome, OutOfTime, Trials


def search(
    problem: Problem,
    checks: Sequence[Check],
    observer: Observer,
    on_trial: Callable[[str], None] = lambda words: None,
    deadline: float = math.inf,
) -> list[Check]:
    """`checks` are those of one backend at the given point. Unless they passed, nothing is tried.

    A finding takes the place of its derivative's check, and `observer` gets its scene. `on_trial` is told
    what is about to run, and "" at the end. `deadline` is on `time.monotonic`.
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
            finding = _Search(problem, checks, on_trial, deadline).run(passed[0], observer)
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
        self._backend, self._deadline = checks[0].backend, deadline
        start = Forward(problem, self._backend)
        space = Space(problem, start.backend)
        self._trials = kind(space, start, checks, on_trial, only)
        # Trials that were asked for by number are not taken back by the default clock.
        seconds = keys.seconds or (math.inf if keys.trials else limits.SECONDS)
        self._trials.deadline = min(deadline, time.monotonic() + seconds)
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

    def run(self, passed: Check, observer: Observer) -> Check | None:
        """Notes on `passed` what was tried, if nothing is found."""
        searched = Searched(left_out=self._plan.notes)
        kinds: Counter[str] = Counter()
        unsupported: dict[str, str] = {}  # the first example of each way
        try:
            for trial, outcome in self.outcomes():
                if outcome.status == "fail":
                    return self._reported(trial, outcome, observer)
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
        except OutOfTime:
            searched.left_out.append(
                "the search ran out of time; raise `search: {seconds}` or use smaller inputs"
            )
        searched.left_out += [
            f"taken as unsupported: the function runs when {words}, but {why}"
            for why, words in unsupported.items()
        ]
        if not kinds:
            searched.left_out.append("no trial of the search could be decided")
        searched.taken, searched.reach = self.taken, self.reaching.found
        searched.passed, passed.searched = dict(kinds), searched
        return None

    def _reported(self, trial: Trial, outcome: Outcome, observer: Observer) -> Check:
        self._trials.deadline = min(self._deadline, time.monotonic() + limits.SECONDS_TO_SHRINK)
        shrinker = Shrinker(self._trials, trial, outcome)
        shrinker.shrink()
        found, problem = shrinker.outcome.check, shrinker.outcome.problem
        assert found and problem
        found.trigger = shrinker.trigger

        def observe(scene: Scene) -> None:
            nonlocal found
            assert found
            if (scene.check.derivative, scene.check.status) == (found.derivative, found.status):
                found, scene.problem = scene.check, problem
                found.trigger = shrinker.trigger
                observer(scene)

        # A trial stops at its first wrong entry. This run lists some more, for the report.
        calls = problem.budget.calls or found.calls + limits.CALLS_TO_LIST
        check_problem(
            replace(problem, budget=BudgetKeys(calls, problem.budget.seconds)), self._backend, observe
        )
        if entries := self._trials.space.changed_entries(shrinker.trial):
            found.notes.append(f"the search set {entries}")
        if any(each.kind == "shape" and each.size is None for each in shrinker.trial):
            found.notes.append("if the function is not meant for this shape, say so with `shapes`")
        if problem.against is not None and self._trials.space.given.against is None:
            found.notes.append("`against` here is the function itself, run in float64")
        return found


def _kind_of(trial: Trial) -> str:
    is_one = len(trial) == 1 or (all(each.kind == "value" and not each.is_special for each in trial))
    return trial[0].kind if is_one else "pair"
