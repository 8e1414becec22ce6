"""Which gaps along a group's directions are worth narrowing down, and to which entries."""

import math

import numpy as np

from adcheck.checking.comparing import Comparer, Reading
from adcheck.differences.thresholds import CONVICTING, DISTINCT, MANY, MARGIN
from adcheck.differences.vectors import Vector, typical


class Accuser:
    """A claim may be inexact in every entry without being wrong. Once that is seen, gaps of that size only
    widen the bounds, or each entry would be tried in turn."""

    def __init__(self, comparer: Comparer) -> None:
        self.comparer = comparer
        self.slack = 0.0  # as a share of the slope
        self.residue = 0.0  # where the slope is zero
        self._innocents = 0
        # Slack in a column's large entries would hide its small ones, so a few columns are all tried.
        self._gives_slack = comparer.is_gradient or len(comparer.lengths) > MANY

    @property
    def is_inexact(self) -> bool:
        return self.slack > 0

    def acquitted(self, reading: Reading) -> None:
        """Learns from an entry whose gap was real, and was no fault."""
        gap, rtol = reading.gap, self.comparer.tolerance.rtol
        is_real, is_zero = gap.strength > CONVICTING, np.abs(gap.measured) <= CONVICTING * gap.error
        shares = (gap.excess / np.abs(gap.measured))[is_real & ~is_zero]
        if self._gives_slack:
            self.slack = max(self.slack, min(DISTINCT * float(np.nanmax(shares, initial=0)), rtol or np.inf))
        if (is_real & is_zero).any():
            excess = gap.in_each_output(np.where(is_real & is_zero, gap.excess, 0))
            self.residue = max(self.residue, DISTINCT * typical(excess[excess > 0]))

    def cleared(self) -> None:
        """An accused group agreed. Too many do when the errors are faint, and show only as they add up."""
        self._innocents += 1
        if self._gives_slack and self._innocents > DISTINCT * math.log2(len(self.comparer.lengths)):
            self.slack = self.comparer.tolerance.rtol

    def accusations(self, readings: list[Reading]) -> Vector:
        """In each output or band, the size of a gap that is worth narrowing down, or else 0."""
        gaps = [reading.gap for reading in readings]
        strengths = [gap.strength for gap in gaps]
        if self.slack or self.residue:
            slopes, atol = np.abs([gap.measured for gap in gaps]).max(0), self.comparer.tolerance.atol
            weights = np.array([np.abs(band.weights).max() for band in gaps[0].bands] or 1)
            allowed = MARGIN * self.slack * slopes + weights * atol * np.abs(readings[0].direction).sum()
            allowed += weights * self.residue * (slopes <= CONVICTING * gaps[0].error)
            strengths = [gap._replace(error=gap.error + allowed).strength for gap in gaps]
        # Noise accuses now and then, but seldom strongly, or twice in the same output.
        strongest = np.maximum(strengths[0], strengths[-1])
        return np.where((np.minimum(strengths[0], strengths[-1]) > 1) | (strongest > DISTINCT), strongest, 0)


def suspects(readings: list[Reading], row: int, effects: Vector, may_guess: bool) -> Vector:
    """Which of a group's entries to try first, given its two directions and their effects.

    With one wrong entry, the ratio of the two gaps is that of the entry's own two steps. Where several are
    wrong that points nowhere, but if most are, a guess will do.
    """
    first, second = (reading.gap for reading in readings)
    off = first.claimed[row] - first.measured[row]
    ratio = (second.claimed[row] - second.measured[row]) / off
    distances = np.abs(readings[1].direction / readings[0].direction - ratio)
    pointed = distances <= (first.error[row] + second.error[row]) / abs(off)
    most = 1 if may_guess and DISTINCT * abs(off) > abs(first.measured[row]) else len(effects) // 2
    if 0 < np.count_nonzero(pointed) <= most:
        return pointed
    guess = np.argmin(np.where(effects >= typical(effects), distances, np.inf))
    return (np.arange(len(effects)) == guess) & may_guess
