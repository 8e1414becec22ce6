"""The slope along one tread neither confirms nor refutes a claim, if rounding made the stairs."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from adcheck.checking.comparing import Comparer, Reading
from adcheck.checking.ledger import WrongEntry
from adcheck.checking.lost_digits import Jump, Tread
from adcheck.checking.other_precision import OtherPrecision
from adcheck.differences.line import Line
from adcheck.differences.probe import Probe
from adcheck.differences.thresholds import (
    CLEAN,
    DISTINCT,
    FAR,
    FEW,
    FULL_STEP,
    LONG_STEPS,
    MARGIN,
    MOST_HALVES,
    RATIO,
    SAMPLE,
)
from adcheck.differences.vectors import Vector


class Treads:
    def __init__(self, comparer: Comparer, other: OtherPrecision | None) -> None:
        self.comparer, self.probe, self.other = comparer, comparer.probe, other
        self.reach = np.zeros(len(self.probe.point))  # the longest step of each entry that moved nothing
        self.floor = np.full(len(self.probe.value), np.inf)  # the noise that such steps were judged by
        self.tries = SAMPLE  # entries that may yet be examined in vain
        self.halves = MOST_HALVES

    @property
    def _other(self) -> Probe | None:
        return self.other.probe if self.other else None

    def note(self, reading: Reading) -> None:
        """A reading that agreed with the claim."""
        slope, entries = reading.slope, reading.entries
        if not (slope.value.any() or slope.bend.any() or np.any(slope.width)):
            self.reach[entries] = np.maximum(self.reach[entries], slope.reach.min())
            self.floor = np.minimum(self.floor, slope.floor)

    def excuse(self, line: Line, reading: Reading, wrong: Sequence[WrongEntry]) -> bool:
        """Whether all these gaps may be those between a tread and its stairs."""
        if not self.tries or any(each.output is None or not math.isfinite(each.got) for each in wrong):
            return False
        is_excused = all(self._excuses(line, reading, each) for each in wrong[:FEW])
        self.tries -= not is_excused
        return is_excused

    def _excuses(self, line: Line, reading: Reading, wrong: WrongEntry) -> bool:
        assert wrong.output is not None
        slope, output = reading.slope, wrong.output
        is_flat = abs(slope.value[output]) <= slope.error[output] and not slope.bend[output]
        tread = Tread(line, output, slope.floor[output], 0.0 if is_flat else slope.value[output])
        gap = wrong.got * line.span - slope.value[output]
        for side in (1, -1):
            if is_flat:
                jump = tread.end(side, tread.farthest)
            else:
                jump = _jump_that_closes(tread, gap, side * slope.reach[output], slope.is_cramped[output])
            if jump and MARGIN * abs(jump.height) > abs(gap * jump.far):
                return tread.is_rounded_at(jump, self._other, gap)
        return False

    def find_rounded(self) -> int | None:
        """A flat entry whose stairs are rounding, and have a slope at the point."""
        ends = self.reach * np.minimum(self.comparer.lengths, 1) < FAR / DISTINCT
        entries, self.tries = np.flatnonzero((self.reach > 0) & ends), SAMPLE
        beyond = DISTINCT**2 * float(self.reach[entries].max(initial=0))
        for step in (FULL_STEP, 1 / 2, beyond)[: 2 + (beyond > 1 / 2)]:
            for entry, output in self._suspects(entries, step):
                if self._hides_a_slope(entry, output, step):
                    return entry
                entries, self.tries = entries[entries != entry], self.tries - 1
        return None

    def _suspects(self, entries: np.ndarray, step: float) -> Iterator[tuple[int, int]]:
        """By halving, the entries that move an output on both sides. A ReLU or a clip moves on only one."""
        if not (len(entries) and self.tries and self.halves):
            return
        self.halves -= 1
        moves = np.copysign(self.comparer.lengths[entries], self.probe.point[entries]) * step
        moves *= np.abs(self.comparer.random_factors(len(entries)))
        outputs = self._moved(entries, moves)
        if outputs.any() and len(entries) == 1:
            yield int(entries[0]), int(np.argmax(outputs))
        elif outputs.any():
            for half in np.array_split(entries, 2):
                yield from self._suspects(half, step)

    def _moved(self, entries: np.ndarray, moves: Vector) -> Vector:
        """The outputs that do, unless they move just the same in the other precision."""
        probe, moved, changes = self.probe, np.ones(len(self.floor), bool), []
        moves = probe.space.rounded(probe.point[entries] + moves, entries) - probe.point[entries]
        for sign in (1, -1):
            changes.append(probe.change(entries, sign * moves))
            if not (moved := moved & ~(np.abs(changes[-1]) <= DISTINCT * self.floor)).any():
                return moved
        if not (other := self._other):
            return moved
        ours, theirs = np.array(changes), np.array([other.change(entries, sign * moves) for sign in (1, -1)])
        rounding = CLEAN * max(other.epsilon, probe.epsilon) * (probe.magnitude + np.abs(ours))
        is_same = (np.abs(theirs - ours) <= rounding) & (np.abs(ours) > MARGIN * rounding)
        # Stairs that the precision does not reach stay the same too, so one entry is examined regardless.
        is_same &= (ours == np.round(ours)) | (self.tries < SAMPLE)
        is_same |= np.isnan(theirs) & np.isnan(ours) & (self.tries < SAMPLE)
        return moved & ~(is_same.all(0) & np.isfinite(other.value))

    def _hides_a_slope(self, entry: int, output: int, step: float) -> bool:
        entries = np.array([entry])
        tread = Tread(self.comparer.line(entries, self.comparer.lengths[entries]), output, self.floor[output])
        for side in (1, -1):
            if (jump := tread.end(side, step)) is None:
                return False
            if not math.isnan(jump.height):
                return tread.is_rounded_at(jump, self._other) and _has_a_slope(tread, jump)
        return False


def _jump_that_closes(tread: Tread, gap: float, reach: float, is_cramped: bool) -> Jump | None:
    """On the side of `reach`, where the mean slope has come half the way from the tread's to the claim."""

    def may_close(step: float) -> bool:
        """Curvature cancels in a central difference. At an edge, that cannot tell."""
        share = (tread.at(step) - tread.at(-step)) / (2 * step * gap)
        return math.isnan(share) or 1 / MARGIN < share < MARGIN

    # Where nothing cramped the steps, the tread may be longer than all of them.
    longest = RATIO**2 * (1 if is_cramped else next(filter(may_close, LONG_STEPS), 0))
    step = reach
    while abs(step) < longest and not math.isnan(tread.at(step)):
        if tread.at(step) / (gap * step) > 1 / 2:
            return tread.jump_within(step)
        step *= RATIO**2
    return None


def _has_a_slope(tread: Tread, jump: Jump) -> bool:
    """Not at the bottom of a bowl, where a claim of zero is right whatever the rounding."""
    line = tread.line
    size = float(line.probe.sizes[line.entries[0]]) / line.span
    opposite = tread.end(-int(math.copysign(1, jump.far)), size) if abs(jump.far) < size else None
    if opposite and not opposite.height * jump.height > 0:
        return True
    step, slopes = abs(jump.far), []
    while step < tread.farthest and math.isfinite(slope := (tread.at(step) - tread.at(-step)) / step):
        slopes.append(slope)
        if len(slopes) > 2 and MARGIN * np.ptp(slopes[-3:]) < abs(slope):
            return True
        step *= RATIO
    return False
