"""From a trial that failed to the least change that fails, and the words for it."""

import contextlib
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from adcheck.searching import limits
from adcheck.searching.axes import Axis
from adcheck.searching.clock import OutOfTime
from adcheck.searching.entries import changed, confined, described
from adcheck.searching.space import Change, Trial, words_of
from adcheck.searching.trials import Outcome, Trials
from adcheck.searching.values import Values

_TILES = (2, 4, 8, 16, 32, 64, 128, 256)

Rule = Callable[[int], bool]


class Shrinker:
    def __init__(self, trials: Trials, trial: Trial, outcome: Outcome) -> None:
        self._trials, self.trial, self.outcome = trials, trial, outcome
        self._needs_values = False

    def shrink(self) -> None:
        """What was reached stands if the time runs out."""
        with contextlib.suppress(OutOfTime):
            self._drop_changes()
            for change in self.trial:
                any(self._adopt(self._with(change, simpler)) for simpler in change.simpler)
            for change in self.trial:
                if isinstance(change.subject, Axis) and change in self.trial and self._is_needed(change):
                    self._generalize(change, change.subject)
            if all(isinstance(each.subject, Axis) for each in self.trial):
                self._tell_values_from_sizes()
            if all(each.kind != "shape" for each in self.trial):  # entries are named at the given shapes
                self._loosen_ties()
            for change in self.trial:
                if change.is_described:
                    self._narrow(change)

    def _loosen_ties(self) -> None:
        """If it fails beside the tie too, the values are the cause."""
        space = self._trials.space
        for change in self.trial:
            if change.is_tie and change.slot:
                self._adopt(self._with(change, described(space, Values(space, change.slot).loosened(change))))

    def _narrow(self, change: Change) -> None:
        """To the fewest entries, by leaving out ever smaller runs of them."""
        space, current = self._trials.space, change
        places, count, left = changed(space, change), 2, limits.TRIALS_TO_NARROW
        while count <= len(places) and left > 0:
            for run in np.array_split(places, count)[:left]:
                rest, left = np.setdiff1d(places, run), left - 1
                if self._adopt(self._with(current, fewer := confined(space, change, rest))):
                    current, places, count = fewer, rest, max(count - 1, 2)
                    break
            else:
                count = min(2 * count, max(len(places), count + 1))

    def _tell_values_from_sizes(self) -> None:
        """Another size brings other values. If it passes with those in another order, they have a part."""
        space = self._trials.space
        inputs = [Values(space, slot) for slot in space.slots if slot.is_input and slot.array.size > 1]

        def orders(count: int) -> Iterator[Trial]:
            return (tuple(each.shuffled(draw) for each in inputs) for draw in range(count if inputs else 0))

        again = (self._trials.run((*self.trial, *each), False) for each in orders(limits.ORDERS_AT_A_SIZE))
        if not any(each.status == "pass" for each in again):
            return
        self._needs_values = True
        for order in orders(limits.ORDERS_AT_THE_GIVEN_SIZE):
            if self._adopt(tuple(described(space, each) for each in order)):
                self._needs_values = False
                self._drop_changes()
                return

    def _is_needed(self, change: Change) -> bool:
        """A short axis may only have made room for a long one, which has since shrunk."""
        without = tuple(each for each in self.trial if each is not change)
        if change.size is None or change.size > change.subject.size or not without:
            return True
        return self._trials.space.point(without) is not None and not self._adopt(without)

    @property
    def trigger(self) -> str:
        return f"fails when {words_of(self.trial)}" + ", but only for some values" * self._needs_values

    def _with(self, old: Change, new: Change) -> Trial:
        return tuple(new if each is old else each for each in self.trial)

    def _adopt(self, trial: Trial) -> bool:
        outcome = self._trials.run(trial, is_first=False)
        if outcome.status == "fail":
            self.trial, self.outcome = trial, outcome
        return outcome.status == "fail"

    def _drop_changes(self) -> None:
        for change in self.trial:
            if len(self.trial) > 1:
                self._adopt(tuple(each for each in self.trial if each is not change))

    def _generalize(self, change: Change, axis: Axis) -> None:
        """Tries other sizes, and says which fail: by a rule if one fits them all, or else the smallest."""
        assert change.size
        found, given = change.size, axis.size
        outcomes = {given: Outcome("pass"), found: self.outcome}

        def fails(size: int) -> bool:
            if size not in outcomes and size > 0 and (axis.fits(size) or size < max(given, found)):
                outcomes[size] = self._trials.run(self._with(change, axis.at(size)), is_first=False)
            return size in outcomes and outcomes[size].status == "fail"

        def sizes(status: str) -> list[int]:
            return sorted(size for size, each in outcomes.items() if each.status == status)

        good, bad = given, found
        while abs(good - bad) > 1:
            middle = (good + bad) // 2
            good, bad = (good, middle) if fails(middle) else (middle, bad)
        for size in (1, 2, given - 1, bad + 1, 2 * good):
            fails(size)
        reach = [size for size in range(1, 2 * max(outcomes)) if size <= max(given, found) or axis.fits(size)]
        for _ in range(limits.SIZES_TO_TELL_RULES):
            rules = _fitting(axis, sizes("fail"), sizes("pass"))
            untried = [each for each in reach if each not in outcomes]
            if not (telling := _telling(rules, untried, len(outcomes))):
                break
            fails(telling)
        failing = sizes("fail")
        size = next((each for each in failing if each > 1), 1)
        rule = next(iter(_fitting(axis, failing, sizes("pass"))), None) if len(failing) > 1 else None
        if sizes("pass") == [given] and (peer := self._peer(change, axis, failing[-2:])):
            rule = f"differs from {peer}"
        shrunk = axis.at(size)
        shrunk.words = f"{axis} {rule or f'is {size}'}"
        self.trial, self.outcome = self._with(change, shrunk), outcomes[size]

    def _peer(self, change: Change, axis: Axis, failing: list[int]) -> Axis | None:
        """The axis with which it passes at these sizes."""
        resized = {
            member for each in self.trial if isinstance(each.subject, Axis) for member in each.subject.members
        }
        for peer in (each for each in axis.peers if resized.isdisjoint(each.members)):
            trials = ((*self._with(change, axis.at(size)), peer.at(size)) for size in failing)
            found = {self._trials.run(trial, is_first=False).status for trial in trials}
            if found - {"void"} == {"pass"}:
                return peer
        return None


def _fitting(axis: Axis, failing: list[int], passing: list[int]) -> dict[str, Rule]:
    rules = _rules(axis, failing, passing)
    return {words: rule for words, rule in rules if all(map(rule, failing)) and not any(map(rule, passing))}


def _telling(rules: dict[str, Rule], untried: list[int], turn: int) -> int | None:
    """The least size on which the rules differ. Else, in turns, one that should fail or should pass."""
    verdicts = {size: [rule(size) for rule in rules.values()] for size in untried if rules}
    disputed = (size for size, each in verdicts.items() if len(set(each)) > 1)
    foretold = sorted(verdicts, key=lambda size: verdicts[size][0] != turn % 2)
    return next(chain(disputed, foretold), None)


def _rules(axis: Axis, failing: list[int], passing: list[int]) -> Iterator[tuple[str, Rule]]:
    """Each with whether it says that a size fails, the simplest first."""
    last_below = max((each for each in passing if each < failing[0]), default=0)
    yield f"is more than {last_below}", lambda size: size > last_below
    yield f"is {failing[-1]} or less", lambda size: size <= failing[-1]
    yield f"is not {axis.size}", lambda size: size != axis.size
    yield "is even", lambda size: size % 2 == 0
    for tile in _TILES:
        words = "odd" if tile == 2 else f"not a multiple of {tile}"
        yield f"is {words}", _off_the_tiles(tile, 0)
        yield f"is more than {last_below} and {words}", _off_the_tiles(tile, last_below)


def _off_the_tiles(tile: int, above: int) -> Rule:
    return lambda size: size > above and size % tile > 0
