"""Accounts for every entry of a claim, with as few measurements as will do.

Entries are measured in groups. A group that disagrees is split until single entries are convicted. One
that agrees clears the entries that it was sharp enough for, and the rest are grouped again.
"""

import math
from typing import NamedTuple

import numpy as np

from .claims import Gradient
from .gauge import Finding, Gauge, Reading
from .ladder import WIDE_TREAD
from .probe import OutOfBudget, Vector, typical
from .ray import Ray
from .trial import Doubt, try_entry

MOST_FINDINGS = 32
# Entries that are already well checked are sharpened only within this many calls.
POLISH_WITHIN = 28
# A reference that would show an error of this size in an entry has checked it.
SHARP = 1e-2

_EVERY_ENTRY_BELOW = 12
_POINTINGS = 3
_SAMPLED = 3
_LONGEST_COLUMN_KEPT = 10_000


class Task(NamedTuple):
    entries: np.ndarray
    accused: bool = False  # a larger group that held these disagreed, or was not smooth
    optional: bool = False
    sampled: bool = False  # splitting is already known to help


class Survey:
    def __init__(self, gauge: Gauge) -> None:
        self.gauge, self.sizes = gauge, gauge.claim.sizes
        count = len(self.sizes)
        self.hidden = np.full(count, np.inf)  # the absolute error that could hide in each entry
        self.nearby = np.zeros(count)  # the slope a short way off
        self.still = np.zeros(count, bool)  # the output did not move at all
        self.findings: list[Finding] = []
        self.wrong: list[int] = []
        self.columns: dict[int, Vector] = {}
        self.doubts: dict[int, Doubt] = {}
        self.kinks: dict[int, Reading] = {}
        self.kinked_groups: list[Reading] = []
        self.disputed: dict[int, Reading] = {}
        self.suspects: set[int] = set()  # those among the disputed that a measurement accused
        self.unchecked = 0
        self.estimated_wrong = 0
        self._tasks: list[Task] = []
        self._pointings = 0
        self._pointed_out = 0

        lengths = gauge.probe.lengths
        effects = self.sizes * lengths
        visible = effects > 100 * gauge.rounding
        self._typical_size = typical(self.sizes[visible])
        self._typical_effect = typical(effects[visible])
        self._bluntest = SHARP / 4 / gauge.spread
        # Good enough to stop splitting: near the tolerance, and in any case well under 1%.
        # A sum of very many terms is noisy in proportion, and only measuring each alone would help.
        near = max(4 * gauge.aim, min(4e-6, 4 * gauge.tolerance.rtol))
        self._adequate = min(near * max(1.0, count / 1e5), self._bluntest)
        if gauge.probe.epsilon > 1e-10:
            self._adequate = self._bluntest

    def run(self, entries: np.ndarray | None = None) -> "Survey":
        entries = np.arange(len(self.sizes)) if entries is None else entries
        self._plan(entries)
        budget = self.gauge.probe.budget
        while self._tasks and not self._has_enough_findings():
            task = self._tasks.pop()
            limit = budget.limit
            if task.optional:
                budget.limit = min(limit, POLISH_WITHIN)
            try:
                self._examine(task)
            except OutOfBudget:
                if not task.optional:
                    self._tasks.append(task)
                    break
            finally:
                budget.limit = limit
        self._account_for_the_rest(len(entries))
        self._doubt_the_unmeasured()
        return self

    def signals(self) -> Vector:
        """The size against which each entry's error counts. At a stationary point, the slopes nearby."""
        return np.where(self.sizes <= SHARP * self.nearby, self.nearby, self.sizes)

    def _has_enough_findings(self) -> bool:
        # A small gradient is worth counting exactly.
        return len(self.findings) >= MOST_FINDINGS and len(self.sizes) > 4 * MOST_FINDINGS

    def _plan(self, entries: np.ndarray) -> None:
        gauge = self.gauge
        not_finite = np.intersect1d(gauge.claim.not_finite, entries) if len(gauge.claim.not_finite) else ()
        if len(not_finite):
            entries = np.setdiff1d(entries, not_finite)
        is_zero = self.sizes[entries] == 0
        for group in (entries[is_zero], entries[~is_zero]) if np.count_nonzero(is_zero) else (entries,):
            if len(group) and gauge.probe.space.low is not None:
                near = gauge.is_near_bound(group, gauge.first_steps(group))
                self._add(group[near])
                group = group[~near]
            self._add(group)
        if len(not_finite):
            self._add(gauge.rng.permutation(not_finite), accused=True)

    def _add(self, entries: np.ndarray, **flags: bool) -> None:
        if len(entries):
            task = Task(entries, **flags)
            self._tasks.insert(0 if task.optional else len(self._tasks), task)

    def _split(self, entries: np.ndarray, parts: int, **flags: bool) -> None:
        parts = len(entries) if len(entries) <= 4 else min(parts, len(entries))
        for part in reversed(np.array_split(entries, parts)):
            self._add(part, **flags)

    def _examine(self, task: Task) -> None:
        entries, gauge = task.entries, self.gauge
        if len(entries) == 1:
            return self._try(gauge.read(entries))
        if len(gauge.claim.not_finite) and not math.isfinite(gauge.claim.entry(entries[0])):
            return self._split(entries, 8, accused=True)
        reading = gauge.read(entries)
        if reading.slope.kind == "smooth" and not reading.accuses:
            reading = gauge.past_the_treads(reading)
        if reading.slope.kind == "smooth" and not reading.accuses and not task.optional:
            calls = gauge.probe.budget.calls
            is_cheap_so_far = POLISH_WITHIN - 8 < calls <= POLISH_WITHIN and gauge.probe.epsilon < 1e-10
            reading = gauge.second_opinion(reading, afford_a_reading=not is_cheap_so_far)
        if (
            reading.slope.kind == "kink"
            and len(entries) > MOST_FINDINGS
            and self._clear_kinked_group(reading)
        ):
            return None
        if reading.slope.kind != "smooth":
            return self._split(entries, 2, accused=True)
        if reading.accuses:
            return self._pursue(task, reading)
        self._record(reading)
        self._refine(task, reading)

    def _record(self, reading: Reading) -> None:
        ray, best = reading.ray, reading.slope.best
        assert best is not None
        seen, spans = best.window, ray.spans(best.window.step)
        error = best.error + min(abs(best.slope), best.error)
        if seen.movement == 0 and best.slope:
            error = max(error, abs(best.slope))
        self.hidden[ray.entries] = np.fmin(self.hidden[ray.entries], error / spans)
        self.still[ray.entries] = seen.movement == 0
        distance = min(seen.step, ray.length)
        bend = seen.bend * distance / seen.step
        if seen.bend * seen.step > 100 * seen.rounding and SHARP * bend > typical(
            self.sizes[ray.entries] * spans
        ):
            self.nearby[ray.entries] = self._slopes_nearby(ray, distance, bend)

    def _slopes_nearby(self, ray: Ray, distance: float, bend: float) -> Vector:
        """A group's curvature may all belong to one entry. The claim nearby tells how it is shared."""
        even_share = bend / len(ray.entries) / ray.span
        if len(ray.entries) == 1 or not isinstance(self.gauge.claim, Gradient):
            return even_share
        point = ray.probe.point.copy()
        point[ray.entries] += ray.probe.exact_step(ray.entries, distance * ray.direction)
        moved = self.gauge.at(point)
        if moved is None:
            return 0 * even_share
        return np.minimum(np.abs(moved.claim.sizes - self.sizes)[ray.entries], even_share * len(ray.entries))

    def _try(self, reading: Reading) -> None:
        entry = int(reading.ray.entries[0])
        reading, outcome = try_entry(self.gauge, reading)
        if outcome.findings:
            self.findings += outcome.findings
            self.wrong.append(entry)
            if outcome.column is not None and len(outcome.column) <= _LONGEST_COLUMN_KEPT:
                self.columns[entry] = outcome.column
        elif outcome.doubt:
            self.doubts[entry] = outcome.doubt
        else:
            self._record(reading)
            if reading.slope.kind == "kink":
                self.kinks[entry] = reading
            elif outcome.disputed or outcome.blurred:
                width = max(-reading.slope.low, reading.slope.high)
                self.hidden[entry] = width / abs(reading.ray.direction[0])
            is_blurred = SHARP / 3 < self.hidden[entry] / self.sizes[entry] < 1
            if outcome.disputed or (is_blurred and self.sizes[entry] > 0.3 * self._typical_size > 0):
                self.disputed[entry] = reading
            if outcome.disputed:
                self.suspects.add(entry)

    def _clear_kinked_group(self, reading: Reading) -> bool:
        """Many kinks at once, as in a ReLU of zeros. A claim that matches one side, or the mean, is valid."""
        ray = reading.ray
        for each in (reading, self.gauge.read(ray.entries, ray.span)):
            slope = each.slope
            if slope.best is None:
                continue
            candidates = [slope.best]
            if slope.kind == "kink":
                behind, ahead = slope.sides
                middle = behind.window._replace(slope=(behind.slope + ahead.slope) / 2)
                candidates.append(behind._replace(window=middle, error=max(behind.error, ahead.error)))
            width = (slope.high - slope.low) / len(ray.entries)
            for candidate in candidates:
                if abs(candidate.slope) <= candidate.error + each.allowed and candidate.error <= 1e-3 * width:
                    self._record(each._replace(slope=slope._replace(best=candidate)))
                    self.kinked_groups.append(each)
                    return True
        return False

    def _pursue(self, task: Task, reading: Reading) -> None:
        entries = task.entries
        if len(entries) > 4 and self._pointings < _POINTINGS:
            self._pointings += 1
            suspects = self._pointed_at(reading)
            if suspects.any():
                self._add(entries[~suspects], accused=True)
                self._add(entries[suspects], accused=True)
                self._pointed_out += suspects.sum() == 1
                self._pointings -= bool(suspects.sum() > 1)
                return
        if len(entries) <= _EVERY_ENTRY_BELOW:
            return self._split(entries, len(entries), accused=True)
        # In random order, the entries that are reached first are a fair sample of the rest.
        self._split(self.gauge.rng.permutation(entries), 2, accused=True)

    def _pointed_at(self, reading: Reading) -> np.ndarray:
        """With one wrong entry, the ratio of two directions' residuals says which it is."""
        ray, first = reading.ray, reading.slope.best
        assert first is not None
        ramp = np.linspace(1.0, -1.0, len(ray.entries))
        direction = ray.direction * first.window.step * (2 + ramp) / 2
        error = first.error * first.window.step
        second = self.gauge.read(ray.entries, direction, target=3 * error).slope.best
        if second is None:
            return np.zeros(len(ramp), bool)
        residual = first.slope * first.window.step
        position, blur = 2 * second.slope / residual - 2, (2 * second.error + 3 * error) / abs(residual)
        suspects = np.abs(ramp - position) <= blur / 2
        return suspects if 4 * suspects.sum() <= len(ramp) else np.zeros(len(ramp), bool)

    def _refine(self, task: Task, reading: Reading) -> None:
        """Decides what is still owed to the entries of a group that agreed."""
        entries, probe = task.entries, self.gauge.probe
        sizes, hidden, nearby = self.sizes[entries], self.hidden[entries], self.nearby[entries]
        signals = np.where(sizes <= SHARP * nearby, nearby, sizes)
        if not sizes[0]:
            return self._refine_zeros(task, reading, signals)
        open_ = hidden > self.gauge.aim * signals
        if not np.count_nonzero(open_):
            return None
        entries, sizes, hidden, signals = entries[open_], sizes[open_], hidden[open_], signals[open_]
        excused = (hidden <= self._adequate * signals) | self._is_at_the_floor(entries)
        if not task.optional and probe.budget.calls < POLISH_WITHIN - 6 and not open_.all():
            self._add(entries[excused], optional=True)
        owed = entries[~excused]
        if len(owed) and not task.optional:
            if len(owed) <= 0.75 * len(task.entries):
                return self._add(owed, sampled=task.sampled)
            self._divide(owed, task.sampled)

    def _is_at_the_floor(self, entries: np.ndarray) -> np.ndarray:
        """Entries near zero, that are checked as finely as their neighbours in absolute terms."""
        sizes, hidden, probe = self.sizes[entries], self.hidden[entries], self.gauge.probe
        small = hidden <= self._adequate * self._typical_size
        small &= hidden * probe.lengths[entries] <= 1.5 * self._adequate * self._typical_effect
        # An entry far smaller than chance allows may be in other units, and need much longer steps.
        by_chance = self._typical_size / (100 * len(self.sizes))
        odd = (sizes < by_chance) & (probe.point[entries] == 0)
        far_out = (sizes < 1e-7 * by_chance) & (probe.sizes[entries] > 0.01 * probe.lengths[entries])
        return small & ~odd & ~(far_out & (far_out.sum() <= 3))

    def _refine_zeros(self, task: Task, reading: Reading, signals: Vector) -> None:
        entries, probe, best = task.entries, self.gauge.probe, reading.slope.best
        assert best is not None
        unscaled = entries[probe.point[entries] == 0]
        # With no slope anywhere to compare with, a wide plateau is all that there is to see.
        is_wide = best.window.step >= WIDE_TREAD * reading.ray.length and not len(unscaled)
        if best.window.movement == 0 and (reading.slope.exhausted or (is_wide and not self._typical_size)):
            return None
        if self._typical_size and 0 < len(unscaled) <= _EVERY_ENTRY_BELOW:
            # Neither the claim nor the input hints at a scale, so each must find its own.
            self._split(unscaled, len(unscaled))
            entries, signals = entries[probe.point[entries] != 0], signals[probe.point[entries] != 0]
        goal = self._adequate * np.maximum(signals, self._typical_effect / probe.lengths[entries])
        owed = entries[self.hidden[entries] > goal]
        if len(owed) and not reading.slope.exhausted:
            self._divide(owed, task.sampled)

    def _divide(self, entries: np.ndarray, sampled: bool) -> None:
        """For entries that a group could not resolve: would smaller groups do better?"""
        if len(entries) <= _EVERY_ENTRY_BELOW:
            return self._split(entries, len(entries))
        entries = entries[np.argsort(-self.sizes[entries], kind="stable")]
        steps = self.gauge.first_steps(entries)
        long = steps > 8 * typical(steps)
        if long.any():
            self._add(entries[long], sampled=sampled)
            return self._add(entries[~long], sampled=sampled)
        if sampled:
            return self._split(entries, 4, sampled=True)
        sample = entries[np.linspace(0, len(entries) - 1, _SAMPLED + 2).astype(int)[1:-1]]
        before = self.hidden[sample]
        for entry in sample:
            self._try(self.gauge.read(np.array([entry])))
        gain = typical(before / self.hidden[sample])
        entries = entries[~np.isin(entries, sample)]
        scale = np.maximum(self.sizes[sample], self._typical_size * (self.sizes[sample] == 0))
        # Where noise keeps even single entries from the tolerance, groups may be somewhat blunter still.
        self._adequate = min(max(self._adequate, 10 * typical(self.hidden[sample] / scale)), self._bluntest)
        needed = min(gain, typical(before / (self._adequate * scale)))
        if gain < 3 or needed < 1:
            # The noise is the limit. Only far smaller entries may still gain, from longer steps.
            sizes = self.sizes[entries]
            return self._add(entries[sizes < SHARP * typical(sizes)])
        parts = max(2, math.ceil(min(needed ** (4 / 3), len(entries))))
        self._split(entries, len(entries) if 4 * parts > len(entries) else parts, sampled=True)

    def _account_for_the_rest(self, total: int) -> None:
        pending = [task for task in self._tasks if not task.optional]
        for task in pending:
            goal = SHARP * np.maximum(self.sizes[task.entries], self._typical_size)
            self.unchecked += (
                len(task.entries) if task.accused else int((self.hidden[task.entries] > goal).sum())
            )
        if self.wrong and self.unchecked:
            found = max(len(self.wrong) - self._pointed_out, 1)
            share = found / max(total - self.unchecked - self._pointed_out, found)
            self.estimated_wrong = len(self.wrong) + round(share * self.unchecked)

    def _doubt_the_unmeasured(self) -> None:
        """An entry that could hide a whole typical slope has not been shown to be too small to matter."""
        if self.unchecked or not np.count_nonzero(self.hidden > SHARP * self.sizes):
            return
        sharp, lengths = self.hidden < SHARP * self.sizes, self.gauge.probe.lengths
        if sharp.any():
            vague = np.isfinite(self.hidden) & ~self.still & (self.hidden > self.signals())
            vague &= self.hidden > typical(self.sizes[sharp])
            vague &= self.hidden * lengths > typical((self.sizes * lengths)[sharp])
            self.doubts |= dict.fromkeys(np.flatnonzero(vague).tolist(), "blurred")
