"""From a trial that failed to the least change that fails, and the words for it."""

import contextlib
from collections.abc import Callable, Iterator

from adcheck.searching.axes import Axis
from adcheck.searching.space import Change, Trial, words_of
from adcheck.searching.trials import Outcome, OutOfTime, Trials

_TILES = (2, 4, 8, 16, 32, 64, 128, 256)


class Shrinker:
    def __init__(self, trials: Trials, trial: Trial, outcome: Outcome) -> None:
        self._trials, self.trial, self.outcome = trials, trial, outcome

    def shrink(self) -> None:
        """What was reached stands if the time runs out."""
        with contextlib.suppress(OutOfTime):
            self._drop_changes()
            for change in self.trial:
                any(self._adopt(self._with(change, simpler)) for simpler in change.simpler)
            for change in self.trial:
                if isinstance(change.subject, Axis) and change in self.trial and self._is_needed(change):
                    self._generalize(change, change.subject)

    def _is_needed(self, change: Change) -> bool:
        """A short axis may only have made room for a long one, which has since shrunk."""
        without = tuple(each for each in self.trial if each is not change)
        if change.size is None or change.size > change.subject.size or not without:
            return True
        return self._trials.space.point(without) is not None and not self._adopt(without)

    @property
    def trigger(self) -> str:
        return f"fails when {words_of(self.trial)}"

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
            if size not in outcomes and size > 0 and (axis.fits(size) or given < size < found):
                outcomes[size] = self._trials.run(self._with(change, axis.at(size)), is_first=False)
            return size in outcomes and outcomes[size].status == "fail"

        def sizes(status: str) -> list[int]:
            return sorted(size for size, each in outcomes.items() if each.status == status)

        good, bad = given, found
        while abs(good - bad) > 1:
            middle = (good + bad) // 2
            good, bad = (good, middle) if fails(middle) else (middle, bad)
        # A tile shows as a multiple that passes beyond a size that fails, and as half a tile that does not.
        tile = good & -good
        for size in (
            1,
            2,
            given - 1,
            bad + 1,
            2 * good,
            3 * good,
            tile,
            tile // 2,
            *_TILES[:4],
            tile * 3 // 2,
        ):
            fails(size)
        failing, passing = sizes("fail"), sizes("pass")
        rules = (
            words
            for words, rule in _rules(axis, failing, passing)
            if all(map(rule, failing)) and not any(map(rule, passing))
        )
        size = next((each for each in failing if each > 1), 1)
        shrunk = axis.at(size)
        shrunk.words = f"{axis} {next(rules, f'is {size}') if len(failing) > 1 else f'is {size}'}"
        self.trial, self.outcome = self._with(change, shrunk), outcomes[size]


def _rules(axis: Axis, failing: list[int], passing: list[int]) -> Iterator[tuple[str, Callable[[int], bool]]]:
    """Each with whether it says that a size fails, the simplest first."""
    last_below = max((each for each in passing if each < failing[0]), default=0)
    if axis.peer:
        yield f"differs from {axis.peer}", lambda size: size != axis.size
    yield f"is more than {last_below}", lambda size: size > last_below
    yield f"is {failing[-1]} or less", lambda size: size <= failing[-1]
    yield f"is not {axis.size}", lambda size: size != axis.size
    yield "is even", lambda size: size % 2 == 0
    for tile in _TILES:
        words = "odd" if tile == 2 else f"not a multiple of {tile}"
        yield f"is {words}", lambda size, tile=tile: size % tile > 0  # type: ignore[misc]
        yield f"is more than {tile} and {words}", lambda size, tile=tile: size > tile and size % tile > 0  # type: ignore[misc]
        yield f"is more than 1 and {words}", lambda size, tile=tile: size > 1 and size % tile > 0  # type: ignore[misc]
