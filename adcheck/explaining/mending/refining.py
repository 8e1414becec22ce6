"""From the first edit that passes to one that holds in more of what the function takes."""

import ast
import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from adcheck.explaining.mending import limits
from adcheck.explaining.mending.functions import Candidate, Change, Editable
from adcheck.explaining.mending.gates import Side, tapped
from adcheck.explaining.mending.generalising import generalised
from adcheck.explaining.mending.judge import Judge
from adcheck.explaining.mending.sandbox import OutOfTime
from adcheck.explaining.mending.search import Search, are_apart
from adcheck.explaining.mending.sites import Bench
from adcheck.explaining.mending.target import is_right
from adcheck.explaining.mending.variations import Variation

# How much costlier a more general edit may be: by about one more slip. Beyond that it is a rewrite.
_FOR_GENERALITY = 1.6
# And how much costlier the same edit is, a line or a bracket further out.
_FOR_ANOTHER_PLACE = 0.4
_MOST_DOUBTS = 4


class Passed(NamedTuple):
    edit: Candidate
    points: int
    shortfalls: set[int]


class Refiner:
    """`judged` gives None unless an edit passes, and does better than the one that it is given beside it."""

    def __init__(
        self, best: Passed, judge: Judge, judged: Callable[[Candidate, Passed | None], Passed | None]
    ) -> None:
        self.best, self.judge, self._judged = best, judge, judged
        self._first_cost = best.edit.cost
        with self._within(limits.SECONDS_TO_CONFIRM):
            self._generalise()

    @contextlib.contextmanager
    def _within(self, seconds: float) -> Iterator[None]:
        self.judge.sandbox.deadline = limits.Deadline(seconds)
        with contextlib.suppress(OutOfTime):
            yield

    def _generalise(self) -> None:
        for each in generalised(self.best.edit):
            self.best = (self.best.shortfalls and self._judged(each, self.best)) or self.best

    def _try(self, edits: Iterable[Candidate], is_done: Callable[[], bool]) -> None:
        edits = iter(edits)
        while not is_done() and (edit := next(edits, None)):
            if better := self._judged(edit, self.best):
                self.best = better
                self._generalise()

    def _near(self, edits: Iterable[Candidate], margin: float = _FOR_GENERALITY) -> Iterator[Candidate]:
        return itertools.takewhile(lambda each: each.cost <= self._first_cost + margin, edits)

    def rule_out_chance(
        self, bench_at: Callable[[Variation], Bench | None], functions: Sequence[Editable]
    ) -> None:
        """Searches anew where it fails for one value or branch, since the right terms stand out there."""
        doubts = sorted(self.judge.doubts(self.best.shortfalls))
        for at in itertools.islice((each for each in doubts if each in self.best.shortfalls), _MOST_DOUBTS):
            # Each has a share of the time, since no edit removes one that the derivative rightly assumes.
            with self._within(limits.SECONDS_TO_RULE_OUT_CHANCE / min(len(doubts), _MOST_DOUBTS)):
                edits = self._edits_at(self.judge.extensions[at], bench_at, functions)
                self._try(edits, lambda: at not in self.best.shortfalls)  # noqa: B023

    def _edits_at(
        self,
        variation: Variation,
        bench_at: Callable[[Variation], Bench | None],
        functions: Sequence[Editable],
    ) -> Iterator[Candidate]:
        bench = bench_at(variation)
        if bench is None:
            return
        search = None if is_right(bench.unedited) else Search(bench, functions)
        yield from search.plain_edits() if search else ()
        # The other branch may have a slip of its own.
        first = self.best.edit
        if variation.is_a_branch and (rest := bench_at(variation)) and rest.credit(first):
            for each in Search(rest, functions).plain_edits():
                if are_apart(first, each):
                    yield Candidate(first.cost + each.cost, first.changes + each.changes)
        # An edit that leans on a zero or a sum of 1 leaves a whole term out, and so is much the cheaper.
        margin = _FOR_GENERALITY * (2 if variation.data == "structure" else 1)
        yield from self._near(search.edits(), margin) if search else ()

    def try_rivals(self, rivals: Iterable[Candidate]) -> None:
        with self._within(limits.SECONDS_TO_GENERALISE):
            self._try(self._near(rivals), lambda: not self.best.shortfalls)

    def leave_the_branch(
        self, bench: Bench, sides: Sequence[Side], rivals: Iterable[Candidate]
    ) -> Candidate | None:
        """Prefers an edit that also acts on `sides`, which no point takes. Returns the one displaced."""
        inner = self.best
        with self._within(limits.SECONDS_TO_GENERALISE):
            tests = [each for each in sides if isinstance(each.gate.node, ast.Compare)]
            missed = [each for each in tests if not _acts_on(each, inner.edit, bench)]
            for rival in self._near(rivals, _FOR_ANOTHER_PLACE) if missed else ():
                if any(_acts_on(each, rival, bench) for each in missed) and (
                    outer := self._judged(rival, None)
                ):
                    self.best = outer
                    self._generalise()
                    if not self.judge.is_better(inner.shortfalls, self.best.shortfalls):
                        return inner.edit
                    self.best = inner
        return None

    def count_the_mask(self, search: Search) -> Candidate | None:
        """Prefers `ok.sum()` to a size that no variation tells it from. Returns the edit displaced."""
        with self._within(limits.SECONDS_TO_GENERALISE):
            for rival in self._near(search.with_a_count()) if self.best.edit.adds_a_size else ():
                counted = self._judged(rival, None)
                if counted and self.judge.doubts(counted.shortfalls) <= self.judge.doubts(
                    self.best.shortfalls
                ):
                    sized, self.best = self.best, counted
                    return sized.edit
        return None

    def prefer_a_variable(
        self, rivals: Iterable[Candidate], is_unaccounted: Callable[[Candidate], bool]
    ) -> Candidate | None:
        """To a constant that may stand for it: it is unused, or the constant may stand for unvaried data.

        Returns the edit displaced.
        """
        edit = self.best.edit
        if not edit.may_freeze_data:
            return None
        with self._within(limits.SECONDS_TO_RULE_OUT_CHANCE):
            is_doubted, unused = bool(self.judge.unvaried(edit)) or is_unaccounted(edit), edit.unused_locals
            for rival in self._near(rivals) if is_doubted or unused else ():
                is_general = (is_doubted or unused & rival.new_locals) and not rival.may_freeze_data
                passed = self._judged(rival, None) if is_general else None
                if passed and passed.shortfalls <= self.best.shortfalls:
                    self.best = passed
                    return edit
        return None


def _acts_on(side: Side, edit: Candidate, bench: Bench) -> bool:
    """Whether the edit changes the claim when the test is made to come out the other way."""
    gate, sandbox = side.gate, bench.sandbox

    def forced(changes: Sequence[Change]) -> Any:
        # A change finds its node only while nothing inside that node has been changed.
        changes = [tapped(gate.function, gate.node), *changes]
        codes = sandbox.compiled(
            sorted(changes, key=lambda each: len(list(each.function.ancestors(each.old))))
        )
        sandbox.tap.actions = {id(gate.node): lambda value: value ^ True}
        return bench.run(codes)

    before, after = forced(()), forced(edit.changes)
    return before is None or after is None or not is_right(after - before)
