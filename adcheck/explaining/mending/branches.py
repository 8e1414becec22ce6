"""Looks for points that take the branches which the usual variations leave untaken."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from adcheck.explaining.arrays import like, to_numpy
from adcheck.explaining.mending import limits
from adcheck.explaining.mending.gates import SIGNS, Gates, Side
from adcheck.explaining.mending.sandbox import Sandbox
from adcheck.explaining.mending.variations import Setters, Variation, Varier, assigned

# The nearest first, so that a point lies just past a threshold, with entries on both sides of it.
_FACTORS = [
    sign * 3.0 ** (way * power)
    for power in (1.5, 2, 3, 4, 5, 6, 8, 11, 15, 20)
    for way in (1, -1)
    for sign in (1, -1)
]
_MOST_POINTS = 6


class Branches:
    """`variables` are the arrays that the function reads without being passed them."""

    def __init__(
        self,
        sandbox: Sandbox,
        varier: Varier,
        variables: Sequence[tuple[Any, Setters]],
        claim: Callable[[Variation], object],
    ) -> None:
        self.varier, self.variables, self._claim = varier, variables, claim
        self._gates, self._taken = Gates.of_source(sandbox), set[Side]()
        # Compiled code may trust an index.
        self._kinds = "f" if sandbox.tap.has_guarded else "fi"

    @property
    def untaken(self) -> list[Side]:
        sides = (Side(gate, outcome) for gate in self._gates.met for outcome in (True, False))
        return [each for each in sides if each not in self._taken]

    def _sides(self, variation: Variation) -> set[Side]:
        return self._gates.taken(functools.partial(self._claim, variation), variation.is_switched)

    def beyond(
        self, usual: Iterable[Variation], is_defined: Callable[[Variation], bool]
    ) -> Iterator[tuple[Variation, Side]]:
        """Each with a side that it is the first to take."""
        for variation in usual if self._gates.gates else ():
            self._taken |= self._sides(variation)
            if not self.untaken:
                return
        found, deadline = 0, limits.Deadline(limits.SECONDS_TO_REACH_A_BRANCH)
        for variation in itertools.chain(self._planted(), self._scaled()):
            if not self.untaken or found == _MOST_POINTS or deadline.has_passed:
                return
            sides = self._sides(variation)
            if (new := [each for each in self.untaken if each in sides]) and is_defined(variation):
                self._taken |= sides
                found += 1
                yield variation, new[0]

    def _scaled(self) -> Iterator[Variation]:
        return (Variation(self.varier.scaled(each)) for each in _FACTORS)

    def _planted(self) -> Iterator[Variation]:
        """With one entry of the data set to what a test looks for, such as a NaN or a label to ignore."""
        varier = self.varier
        for side in self.untaken:
            operands = self._gates.met[side.gate]
            for at, array in enumerate(varier.given):
                for new in self._with_an_entry(array, side, operands) if varier.is_data(at) else ():
                    yield Variation(varier.replaced(at, new))
            for old, setters in self.variables:
                for new in self._with_an_entry(to_numpy(old), side, operands):
                    yield Variation(varier.problem, functools.partial(assigned, [(setters, like(new, old))]))

    def _with_an_entry(
        self, array: np.ndarray | None, side: Side, operands: list[np.ndarray]
    ) -> Iterator[np.ndarray]:
        if array is None or array.size < 2 or array.dtype.kind not in self._kinds or side in self._taken:
            return
        for at, operand in enumerate(operands):
            others = [each.item() for each in operands[:at] + operands[at + 1 :] if each.size == 1]
            if others and np.array_equal(operand, array):
                values = [others[0] + step * (abs(others[0]) or 1) for step in (1, -1)]
                values = values if side.gate.is_ordered else others
            elif side.gate.test in SIGNS and np.array_equal(operand, array):
                values = [-np.abs(array).max() or -1, np.abs(array).max() or 1]
            elif len(operands) == 1 and operand.shape == array.shape and array.dtype.kind == "f":
                values = [np.nan, np.inf]
            else:
                continue
            for value in values:
                entries = array.copy()
                entries.flat[array.size // 2] = np.array(value).astype(array.dtype)
                yield entries
