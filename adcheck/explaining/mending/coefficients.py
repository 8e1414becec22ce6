"""Reads a fitted number as a person would write it: `2 * lam / len(y)`, and not 0.0714."""

import itertools
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from adcheck.explaining.mending.terms import Term

_MOST_SCALARS, _MOST_READINGS = 26, 6
_POWERS = {1: 0.0, -1: 0.05, 2: 0.4, -2: 0.45, 3: 0.8, -3: 0.8}


def _cost_of(number: Fraction) -> float:
    """Any number but 2 costs more than a size, since 7 is likelier to be `len(y)` than 7."""
    parts = [each for each in (number.numerator, number.denominator) if each > 1]
    return sum(0.4 if each == 2 else 1.4 + 0.02 * each for each in parts)


_NUMBERS = {Fraction(a, b) for a in range(1, 7) for b in range(1, 7)}
_NUMBERS |= {Fraction(each) ** power for each in (7, 8, 9, 10, 11, 12, 16, 24, 100) for power in (1, -1)}


class Coefficient(NamedTuple):
    cost: float
    number: Fraction
    factors: tuple[tuple[Term, int], ...]

    @property
    def nodes(self) -> list[tuple[Any, float]]:
        return [(term.node, power) for term, power in self.factors]


class Coefficients:
    """Every small fraction times at most two of the scalars in scope, each to a small power."""

    def __init__(self, terms: Sequence[Term]) -> None:
        scalars = [each for each in terms if each.scalar and np.isfinite(each.scalar)]
        # Many arrays have the same length. A few spellings of it leave one that survives another size.
        alike: dict[Any, list[Term]] = {}
        for each in scalars:
            alike.setdefault(each.scalar, []).append(each)
        scalars = [each for each in scalars if each in alike[each.scalar][:_MOST_READINGS]]
        singles = [(each, power) for each in scalars[: 3 * _MOST_SCALARS] for power in _POWERS]
        paired = [each for each in scalars if each in alike[each.scalar][:2]][:_MOST_SCALARS]
        halves = [(each, power) for each in paired for power in _POWERS if abs(power) < 3]
        pairs = [each for each in itertools.combinations(halves, 2) if each[0][0].scalar != each[1][0].scalar]
        self._products: list[Any] = [(), *((each,) for each in singles), *pairs]
        logs = {each: np.log(abs(each.scalar or 1)) for each in scalars}
        self._logs = np.array([sum(logs[term] * power for term, power in each) for each in self._products])
        self._order = np.argsort(self._logs)
        self._logs = self._logs[self._order]

    def matching(self, values: np.ndarray, error: float) -> Iterator[tuple[int, list[Coefficient]]]:
        """For each value that has any, its position and its simplest readings. `error` is relative."""
        found: dict[int, list[Coefficient]] = {}
        for number in _NUMBERS:
            logs = np.log(np.abs(values) / float(number))
            starts, stops = (np.searchsorted(self._logs, logs + side * error) for side in (-1, 1))
            for at in np.flatnonzero((stops > starts) & np.isfinite(logs))[:1000].tolist():
                for place in self._order[starts[at] : stops[at]][:1000]:
                    found.setdefault(at, []).append(_reading(values[at], number, self._products[place]))
        for at, readings in found.items():
            yield at, sorted(readings, key=lambda each: each.cost)[:_MOST_READINGS]

    def of(self, value: float, error: float) -> list[Coefficient]:
        return next((readings for _, readings in self.matching(np.array([value]), error)), [])


def _reading(value: float, number: Fraction, factors: tuple[tuple[Term, int], ...]) -> Coefficient:
    cost = _cost_of(number) + sum(term.cost + _POWERS[power] for term, power in factors)
    minuses = (value < 0) + sum(power % 2 for term, power in factors if (term.scalar or 0) < 0)
    return Coefficient(cost + 0.1 * (minuses % 2), -number if minuses % 2 else number, factors)
