"""The search of a derivative that does not pass at the given point. Each trial pins the claim's numbers."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from adcheck.baseline.arguments import agree
from adcheck.baseline.findings import claim_reading
from adcheck.baseline.pins import broken_conditions, go_past_failures, products_of, try_conditions
from adcheck.fingerprint import Pins, Reach, Readings
from adcheck.options import SECOND_ORDER
from adcheck.problem import Problem
from adcheck.results import Check
from adcheck.searching import limits
from adcheck.searching.forward import Forward
from adcheck.searching.reach import Reaching
from adcheck.searching.screening import looks_right
from adcheck.searching.search import search_to_the_end
from adcheck.searching.space import Trial, words_of
from adcheck.searching.trials import Outcome, Trials

_SHARE_AT_SPECIAL_VALUES = 0.01  # where few digits are steady
_FLOOR, _ROUNDINGS, _HIGHEST_FLOOR = 1e-6, 1e4, 0.3  # of the largest entry, so that a residue counts as zero


def pin_trials(
    pins: Pins,
    problem: Problem,
    checks: Sequence[Check],
    derivative: str,
    deadline: float,
    recorded: Readings | None,
) -> tuple[dict[str, int], Reach | None]:
    """Gives the search's `taken` and `reach`, in which a trial that was pinned counts as passed.

    `recorded` are the pinned trials of the baseline, if the run has that.
    """
    pins.is_cut_short = True
    with suppress(Exception):  # if a baseline has the rest, it will miss it
        taken, reach, pins.is_cut_short = search_to_the_end(
            problem,
            checks,
            derivative,
            lambda trial, outcome: None,
            deadline,
            partial(_Pinning, pins, recorded),
        )
        return taken, reach
    return {}, None


class _Pinning(Trials):
    def __init__(self, pins: Pins, recorded: Readings | None, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._pins, self._recorded, self._reaching = pins, recorded, Reaching(self.space)
        # Far below the size at the given point, a harmless rewrite may leave another residue.
        first = self.start.first
        self._usual = limits.MATERIAL * self.start.usual_value / (np.abs(first.inputs.point).max() or 1)
        with suppress(Exception), self.start.backend.session():
            go_past_failures(self.start.backend)
            sizes = np.abs(products_of(first, self.only)[0].at(first.inputs.point))
            self._usual = sizes.max(initial=self._usual, where=np.isfinite(sizes))

    def judged(self, trial: Trial, problem: Problem, forward: Forward, is_first: bool) -> Outcome:
        pins, first, is_special = self._pins, forward.first, any(each.is_special for each in trial)
        share = _SHARE_AT_SPECIAL_VALUES if is_special else limits.MATERIAL
        floor = min(max(_FLOOR, _ROUNDINGS * first.coarsest), _HIGHEST_FLOOR)
        names = [self.only]
        if any(each.subject == "order" for each in trial):
            names = [each for each in forward.backend.second_derivatives if each not in self.ignored]
        if not names:
            return Outcome("undecided")
        is_new_code = self.is_new_code(trial) and not is_special
        go_past_failures(forward.backend)
        try:
            with forward.backend.session():
                if is_new_code:
                    try_conditions(forward.backend, names[0])
                reading = claim_reading(first, names[0], max(share, first.coarsest), floor, self._usual)
        except Exception:
            return Outcome("refused", why="its derivative raises", is_taken=True)
        key, recorded = self._reaching.key_of(trial), self._recorded
        # Whether a move is harmless takes most of the calls, so it is asked only where there may be one.
        may_have_moved = recorded is None or not agree(recorded.get(key, reading), reading)
        if may_have_moved and is_special and not self._is_smooth(forward):
            return Outcome("pass")  # at a kink, any convention will do
        pins.trials[key], pins.words[key] = reading, words_of(trial)
        if is_new_code and (broken := [each for each in broken_conditions(first) if each not in pins.broken]):
            pins.broken_in[key] = broken
        if may_have_moved and problem.against is None:
            firsts = forward.backend.derivatives[:1] if names[0] in SECOND_ORDER else ()
            if looks_right(forward, [*firsts, *names], self.space.rng("screen"), is_special, False):
                pins.right.append(key)
        return Outcome("pass")

    def _is_smooth(self, forward: Forward) -> bool:
        with suppress(Exception):  # the function may raise a step away
            return forward.texture(self.space.rng("texture")) == "smooth"
        return False
