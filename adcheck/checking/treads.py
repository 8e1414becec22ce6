"""The slope along one tread neither confirms nor refutes a claim, if rounding made the stairs."""

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from adcheck.checking.comparing import Comparer, Reading
from adcheck.checking.ledger import Ledger, WrongEntry
from adcheck.checking.lost_digits import is_rounding
from adcheck.checking.other_precision import OtherPrecision
from adcheck.differences.line import Line
from adcheck.differences.probe import Probe
from adcheck.differences.thresholds import (
    ADEQUATE,
    CLEAN,
    DISTINCT,
    FAR,
    FEW,
    FULL_STEP,
    HALF_STEP,
    LONG_STEPS,
    MARGIN,
    MOST_HALVES,
    RATIO,
    RESOLVED,
    SAMPLE,
)
from adcheck.differences.tread import Jump, Tread
from adcheck.differences.vectors import Vector


class Treads:
    def __init__(self, comparer: Comparer, other: OtherPrecision | None) -> None:
        self.comparer, self.probe, self.other = comparer, comparer.probe, other
        self.sloping: Reading | None = None  # the first that had a slope, from both sides
        self.reach = np.zeros(len(self.probe.point))  # the longest step of each entry that moved nothing
        self.floor = np.full(len(self.probe.value), np.inf)  # the noise that such steps were judged by
        self.heights = np.zeros(len(self.probe.value))  # of each output's jumps that proved to be rounding
        self.tries, self.halves = SAMPLE, MOST_HALVES  # the entries and groups that may yet be tried in vain

    def note(self, reading: Reading) -> None:
        slope, entries = reading.slope, reading.entries
        if np.any(slope.width):
            return
        if not (slope.value.any() or slope.bend.any()):
            self.reach[entries] = np.maximum(self.reach[entries], slope.reach.min())
            self.floor = np.minimum(self.floor, slope.floor)
        elif self.sloping is None and not np.any(slope.side):
            self.sloping = reading

    @property
    def _other(self) -> Probe | None:
        return self.other.probe if self.other else None

    def _is_rounding(self, tread: Tread, jump: Jump, gap: float = 0.0) -> bool:
        if found := is_rounding(tread, jump, self._other, gap):
            self.heights[tread.output] = max(self.heights[tread.output], abs(jump.height))
        return found

    def excuse(self, line: Line, reading: Reading, wrong: Sequence[WrongEntry]) -> bool:
        """Whether all these gaps in one entry may be those between a tread and its stairs."""
        if not self.tries or any(each.output is None or not math.isfinite(each.got) for each in wrong):
            return False
        is_excused = all(self._excuses(line, reading, each) for each in wrong[:FEW])
        self.tries -= not is_excused
        return is_excused

    def _excuses(self, line: Line, reading: Reading, wrong: WrongEntry) -> bool:
        assert wrong.output is not None
        slope, output = reading.slope, wrong.output
        gap = wrong.got * line.span - slope.value[output]

        def is_within_a_jump() -> bool:
            return bool(abs(gap) * slope.step[output] < self.heights[output])

        if is_within_a_jump():
            return True
        if abs(slope.value[output]) <= slope.error[output] and not slope.bend[output]:
            tread = Tread(line, output, slope.floor[output])
            jumps = (tread.end(side, tread.farthest) for side in (1, -1))
        else:
            tread = Tread(line, output, slope.floor[output], slope.value[output])
            # Added to 1, an input this small has treads as long as itself.
            may_be_near = slope.is_cramped[output] or line.span < DISTINCT * self.probe.epsilon
            longest = RATIO**2 * (1 if may_be_near else _longest_tread(tread, gap))
            jumps = (tread.jump_that_closes(gap, side * slope.reach[output], longest) for side in (1, -1))
        for jump in jumps:
            if jump and MARGIN * abs(jump.height) > abs(gap * jump.far):
                if self._is_rounding(tread, jump, gap):
                    return True
                break
        # Curvature may hide the stairs from an entry that hardly moves them.
        return not self._is_common(wrong) and self._among_sloping is not None and is_within_a_jump()

    def _is_common(self, wrong: WrongEntry) -> bool:
        """Whether all the entries together are off by the same factor as this one."""
        if not self.sloping or self.sloping.gap.bands:
            return False
        gap, output = self.sloping.gap, wrong.output
        return math.isclose(
            wrong.got * gap.measured[output], wrong.expected * gap.claimed[output], rel_tol=ADEQUATE
        )

    def find_rounded(self, ledger: Ledger) -> int | None:
        """An entry that was measured along a tread, of stairs that are rounding and have a slope."""
        entry = self._among_flat(is_open=(ledger.sizes == 0) | ~(ledger.blur <= RESOLVED))
        return self._among_sloping if entry is None else entry

    @functools.cached_property
    def _among_sloping(self) -> int | None:
        """Other terms give the treads a slope. The stairs show where a longer step has another."""
        if not (reading := self.sloping):
            return None
        slope, line = reading.slope, self.comparer.line(reading.entries, reading.direction)
        step = RATIO**2 * float(slope.reach.min()) if slope.is_cramped.any() else FULL_STEP
        while step < RATIO**2 * FULL_STEP and (is_open := RATIO * slope.reach < step).any():
            ahead, behind = (np.nan_to_num(line.change(each) - slope.value * each) for each in (step, -step))
            usual = RESOLVED * (np.abs(slope.value) * step + np.abs(ahead + behind))
            shares = np.nan_to_num(np.abs(ahead - behind) / (usual + DISTINCT * slope.error * step)) * is_open
            if shares[output := int(np.argmax(shares))] > 1:
                tread = Tread(line, output, slope.floor[output], slope.value[output])
                found = tread.stairs_around(step if abs(ahead[output]) > abs(behind[output]) else -step)
                return (
                    self._steepest(reading, output, step)
                    if found and self._is_rounding(tread, *found)
                    else None
                )
            step *= RATIO**2
        return None

    def _steepest(self, reading: Reading, output: int, step: float) -> int:
        """By halving, the entry whose slope over `step` differs most from that along its tread."""
        entries, short = np.arange(len(self.reach))[reading.entries], reading.slope.step[output] / DISTINCT

        def departure(part: np.ndarray) -> float:
            line = self.comparer.line(entries[part], reading.direction[part])
            wide, narrow = (
                (line.change(each) - line.change(-each))[output] / each for each in (DISTINCT * step, short)
            )
            return float(np.nan_to_num(abs(wide - narrow), nan=np.inf))

        part = np.arange(len(entries))
        while len(part) > 1:
            part = max(np.array_split(part, 2), key=departure)
        return int(entries[part[0]])

    def _among_flat(self, is_open: Vector) -> int | None:
        ends = self.reach * np.minimum(self.comparer.lengths, 1) < FAR / DISTINCT
        entries, self.tries = np.flatnonzero((self.reach > 0) & ends & is_open), SAMPLE
        beyond = DISTINCT**2 * float(self.reach[entries].max(initial=0))
        for step in (FULL_STEP, HALF_STEP, beyond)[: 2 + (beyond > HALF_STEP)]:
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
        is_same |= np.isnan(theirs) & np.isnan(ours)
        # Stairs that the precision does not reach stay the same too, so one entry is examined regardless.
        is_same &= (ours == np.round(ours)) | (self.tries < SAMPLE)
        return moved & ~(is_same.all(0) & np.isfinite(other.value))

    def _hides_a_slope(self, entry: int, output: int, step: float) -> bool:
        entries = np.array([entry])
        tread = Tread(self.comparer.line(entries, self.comparer.lengths[entries]), output, self.floor[output])
        for side in (1, -1):
            if (jump := tread.end(side, step)) is None:
                return False
            if not math.isnan(jump.height):
                return self._is_rounding(tread, jump) and tread.is_on_a_slope(jump)
        return False


def _longest_tread(tread: Tread, gap: float) -> float:
    """Where nothing cramped the steps, it may be longer than all of them. 0 if there is no sign of that."""
    for step in LONG_STEPS:
        # Curvature cancels in a central difference. At the edge of the domain, that cannot tell.
        gained = (tread.at(step) - tread.at(-step)) / (2 * step)
        if math.isnan(gained) or 1 / MARGIN < gained / gap < MARGIN:
            return step
        if abs(gained) > ADEQUATE**2 * abs(gap):
            break  # more than a parabola leaves, which would swamp the stairs at a longer step
    return 0
