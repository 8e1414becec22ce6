"""What to measure next, so that every entry is accounted for in few calls.

Entries are measured in groups, along random directions. A group that disagrees with the claim is narrowed
to single entries, which alone can be convicted. One that agrees gives each entry a bound, and those whose
bound is too wide are grouped again. These choices set only the cost: the ledger holds what was shown.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from adcheck.checking.bounds import Bounds, bounds_from
from adcheck.checking.comparing import Comparer, Reading
from adcheck.checking.conviction import Court, convict_common_factor
from adcheck.checking.kinks import read_from_the_sides
from adcheck.checking.ledger import Ledger, WrongEntry
from adcheck.differences.slopes import Goal
from adcheck.differences.thresholds import (
    ACQUITTALS,
    ADEQUATE,
    DISTINCT,
    FEW,
    FULL_STEP,
    LONGEST_FIRST_STEP,
    LONGEST_STEP,
    MANY,
    MARGIN,
    MOST_COUNTED,
    MOST_ENTRIES,
    MOST_LISTED,
    NEGLIGIBLE,
    ONE_DIRECTION,
    OTHER_UNITS,
    RATIO,
    RESIDUE,
    RESOLVED,
    SAMPLE,
    WASTED,
    WORTHWHILE,
)
from adcheck.differences.vectors import Index, Vector, norm, typical


class Task(NamedTuple):
    """Entries are "accused" if a group that held them disagreed. They go "further" if they have been measured
    over their guessed lengths, and longer steps may show more."""

    entries: np.ndarray
    kind: Literal["owed", "accused", "further"] = "owed"
    first_step: float | None = None  # one at which these entries were seen to be smooth
    needs_step: float = FULL_STEP  # the step at which an accusation showed
    is_remainder: bool = False  # of an accused group, after its likeliest entries were picked out
    splitting_helps: bool = False


class Survey:
    def __init__(self, comparer: Comparer, entries: np.ndarray, nudge: float) -> None:
        self.comparer, self.probe, self.claim = comparer, comparer.probe, comparer.claim
        self.court, self.lengths = Court(comparer, nudge), comparer.lengths
        self.tasks: list[Task] = []
        self.first_readings: list[Reading] = []
        self.kinks: list[Reading] = []
        self.not_finite: list[
            WrongEntry
        ] = []  # to be convicted, unless a true singularity has spread to them
        self.acquittals = 0
        # With one output, and the size of every entry known, a column is a single entry.
        self.is_gradient = len(self.probe.value) == 1 and not self.claim.is_sampled

        is_finite = np.isfinite(self.claim.sizes)
        ledger = self.ledger = Ledger(np.where(is_finite, self.claim.sizes, 0), self.lengths)
        ledger.is_sampled, ledger.matrix = self.claim.is_sampled, self.claim.matrix
        ledger.is_owed[entries] = True
        self._add(Task(entries if is_finite.all() else entries[is_finite[entries]]))
        if not is_finite.all():
            suspects = comparer.rng.permutation(entries[~is_finite[entries]])
            self._add_singly(Task(suspects[: MOST_COUNTED + 1], "accused"))

    def has_work(self) -> bool:
        listed = len(self.ledger.wrong) + len(self.not_finite)
        if self.lacks_sizes:
            return False
        return bool(self.tasks) and (listed < MOST_LISTED or len(self.lengths) <= MOST_COUNTED)

    def advance(self) -> None:
        """Does one task. If the budget ends it, its entries stay owed."""
        task = self.tasks.pop()
        (self._examine_entry if len(task.entries) == 1 else self._examine_group)(task)

    @property
    def lacks_sizes(self) -> bool:
        """A sample of the columns will do only for a function that is easy, or has too many to ask for."""
        ledger = self.ledger
        return (
            ledger.is_sampled
            and not (ledger.is_exact or ledger.wrong)
            and len(self.lengths) <= MANY
            and math.prod(self.claim.shape) <= MOST_ENTRIES
        )

    @property
    def is_inexact(self) -> bool:
        """Every entry may be off by its tolerance, so gaps of that size only widen the bounds."""
        return self.acquittals >= ACQUITTALS

    def _add(self, task: Task) -> None:
        if len(task.entries):
            self.ledger.is_owed[task.entries] = True
            self.tasks.insert(len(self.tasks) if task.kind != "further" else 0, task)

    def _add_singly(self, task: Task) -> None:
        for entry in task.entries[::-1]:
            self._add(task._replace(entries=np.array([entry])))

    def _split(self, task: Task, parts: int) -> None:
        if len(task.entries) <= max(FEW, 2 * parts):
            return self._add_singly(task)
        for part in np.array_split(task.entries, parts)[::-1]:
            self._add(task._replace(entries=part))

    def _goal(self, task: Task) -> Goal:
        step = math.inf if task.kind == "further" else task.needs_step
        if task.kind == "accused" and step > FULL_STEP:
            return Goal(step)
        if not self.is_gradient:
            return Goal(step, relative=NEGLIGIBLE / DISTINCT / MARGIN * (task.kind != "further"))
        effects = self.ledger.effects[task.entries]
        effect = effects.min() if task.kind == "further" else typical(effects[effects > 0])
        return Goal(step, error=min(self.comparer.tolerance.rtol, ADEQUATE) * effect / DISTINCT)

    def _first_step(self, entries: Index) -> float:
        """Noise goes with the output and truncation with its move, so a large output wants longer steps."""
        move = norm(self.ledger.effects[entries]) if self.is_gradient else 0
        factor = min(max(self.probe.magnitude[0] / move, 1) ** (1 / 5), RATIO**2) if move else 1
        return min(factor * self.probe.first_step, LONGEST_FIRST_STEP)

    def _examine_entry(self, task: Task) -> None:
        entry, comparer, ledger = int(task.entries[0]), self.comparer, self.ledger
        line = comparer.line(task.entries, self.lengths[task.entries], task.first_step)
        reading = comparer.read(line, self._goal(task))
        if (reading.gap.strength > 1).any():
            reading, wrong, column, is_unexplained = self.court.hear(line, reading)
            if wrong:
                return self._convict(wrong, column)
            self.acquittals += 1
            ledger.acquitted.append(entry)
            if is_unexplained:
                ledger.doubts[entry] = "unsteady"
        slope = reading.slope
        if not np.isfinite(reading.gap.claimed).all():
            ledger.doubts[entry] = "unbounded"
        elif slope.diverges.any() or not np.isfinite(slope.error).all():
            ledger.doubts[entry] = "jump" if slope.diverges.any() else "undefined"
        if np.any(slope.width):
            self.kinks.append(reading)
        self._follow_up(task, [reading])

    def _convict(self, wrong: list[WrongEntry], column: Vector | None) -> None:
        ledger, entry = self.ledger, wrong[0].entry
        ledger.is_owed[entry] = False
        if column is not None:
            ledger.wrong_columns[entry] = column
        if not any(math.isfinite(each.got) for each in wrong):
            self.not_finite += wrong
            return
        ledger.convict(wrong)
        is_first = self.is_gradient and ledger.wrong_count == 1
        if is_first and convict_common_factor(self.comparer, self.first_readings, ledger):
            self.tasks.clear()

    def _examine_group(self, task: Task) -> None:
        comparer, goal = self.comparer, self._goal(task)
        where: slice | np.ndarray = task.entries
        if len(task.entries) == len(self.lengths):
            task, where = task._replace(entries=np.arange(len(self.lengths))), slice(None)
        direction = self.lengths[where] * comparer.random_factors(len(task.entries))
        first = comparer.read(
            comparer.line(where, direction, task.first_step or self._first_step(where)), goal
        )
        slope = first.slope
        if not self.first_readings:
            self.first_readings = [first]
            comparer.moves = np.where(slope.is_stuck, 0, np.abs(slope.value) + slope.bend)
        self.ledger.is_exact &= not slope.is_stuck.any()
        if (slope.is_stuck & ~(slope.error <= NEGLIGIBLE * (self.probe.magnitude + comparer.moves))).any():
            return self._examine_stuck_group(task._replace(first_step=None))

        if not self._accusations([first]).any():
            if not (slope.value.any() or slope.bend.any()):
                return self._follow_up(task, [first])  # where nothing moves, nothing can cancel
            alone = self._bounds([first], ONE_DIRECTION)
            is_zero = self.ledger.sizes[task.entries] == 0
            is_enough = self._is_resolved(task.entries, alone) | (is_zero & alone.is_exact)
            if is_enough.all() and (self.is_gradient or alone.is_exact):
                return self._follow_up(task, [first], alone)

        factors, step = comparer.random_factors(len(task.entries)), float(slope.reach.min())
        other = comparer.line(where, direction * factors, step)
        readings = [first, comparer.read(other, goal._replace(step=float(slope.step.max())), like=first.gap)]
        if self.first_readings[0] is first:
            self.first_readings = readings
        if (accusations := self._accusations(readings)).any():
            self._pursue(
                task._replace(first_step=step, needs_step=float(slope.step.max())),
                readings,
                factors,
                int(accusations.argmax()),
            )
        else:
            self._follow_up(task, readings)

    def _examine_stuck_group(self, task: Task) -> None:
        """Some of its entries sit on a kink, a jump or an edge."""
        sides = (
            read_from_the_sides(
                self.comparer, task.entries, self._goal(task._replace(kind="owed")), self._accusations
            )
            if len(task.entries) > FEW
            else None
        )
        bounds = sides and self._bounds(sides)
        if not (sides and bounds and (bounds.shortfall <= 1 or self._is_settled(task.entries, bounds).all())):
            return self._split(task, 2)
        self.ledger.record(task.entries, bounds.blur, bounds.faint_blur)
        if np.any(sides[0].slope.width):
            self.kinks.append(sides[0])

    def _accusations(self, readings: list[Reading]) -> Vector:
        """In each output or band, the strength of a gap that is worth narrowing down, or else 0."""
        gaps = [reading.gap for reading in readings]
        if self.is_inexact:
            rtol, atol = self.comparer.tolerance
            allowed = MARGIN * rtol * np.abs([gap.measured for gap in gaps]).max(0)
            gaps = [
                gap._replace(error=gap.error + allowed + atol * np.abs(readings[0].direction).sum())
                for gap in gaps
            ]
        first, last = gaps[0].strength, gaps[-1].strength
        strongest = np.maximum(first, last)
        return np.where((np.minimum(first, last) > 1) | (strongest > DISTINCT), strongest, 0)

    def _pursue(self, task: Task, readings: list[Reading], factors: Vector, row: int) -> None:
        """With one wrong entry, the ratio of the two directions' gaps is the factor that it was given."""
        entries, task = task.entries, task._replace(kind="accused")
        first, second = (reading.gap for reading in readings)
        off = first.claimed[row] - first.measured[row]
        distances = np.abs(factors - (second.claimed[row] - second.measured[row]) / off)
        picked = distances <= (first.error[row] + second.error[row]) / abs(off)
        is_gross = DISTINCT * abs(off) > abs(first.measured[row])
        if (
            not 0
            < np.count_nonzero(picked)
            <= (1 if is_gross and not task.is_remainder else len(entries) // 2)
        ):
            # Several are wrong. If most are, any that moves the output will do.
            effects = self.ledger.effects[entries]
            nearest = np.argmin(np.where(effects >= typical(effects), distances, np.inf))
            picked = (np.arange(len(entries)) == nearest) & (not task.is_remainder)
        rest = task._replace(entries=self.comparer.rng.permutation(entries[~picked]), is_remainder=True)
        self._split(rest, 2) if task.is_remainder else self._add(rest)
        self._add(task._replace(entries=entries[picked], is_remainder=False))
        self.ledger.picked_out += np.count_nonzero(picked) == 1

    def _bounds(self, readings: list[Reading], safety: float = 1.0) -> Bounds:
        return bounds_from(self.comparer, readings, safety)

    def _is_resolved(self, entries: np.ndarray, bounds: Bounds) -> Vector:
        rtol, atol = self.comparer.tolerance
        sizes, level = self.ledger.sizes[entries], ADEQUATE
        if self.is_gradient and not self.is_inexact:
            level = np.minimum(WASTED * self.probe.noise[0] / self.ledger.effects[entries], ADEQUATE)
        return (bounds.blur <= np.maximum(level, 2 * rtol) + (atol / sizes if atol else 0)) & (sizes > 0)

    def _is_settled(self, entries: np.ndarray, bounds: Bounds) -> Vector:
        """A column with a large entry may also hold small ones, and zeros that are wrong."""
        return self._is_resolved(entries, bounds) & self.is_gradient

    def _follow_up(self, task: Task, readings: list[Reading], bounds: Bounds | None = None) -> None:
        """Records what the readings show, and decides what their entries are still owed."""
        entries, ledger, slope = task.entries, self.ledger, readings[0].slope
        bounds = bounds or self._bounds(readings)
        ledger.record(entries, bounds.blur, bounds.faint_blur)
        ledger.is_exact &= bounds.is_exact or task.kind == "further"
        spans = np.abs(readings[0].direction) * slope.step.max()
        spans = np.minimum(spans, math.sqrt(LONGEST_STEP) * np.maximum(self.lengths[entries], 1))
        ledger.spans[entries] = np.maximum(ledger.spans[entries], spans)
        ledger.is_stationary |= bounds.is_stationary and len(entries) == len(self.lengths)
        is_resolved, step = self._is_resolved(entries, bounds), float(slope.reach.min())
        if self.is_gradient and is_resolved.all():
            return
        if len(entries) == 1:
            if task.kind == "further" or np.any(slope.width) or int(entries[0]) in ledger.doubts:
                return
        elif task.kind != "further":
            if bounds.shortfall > 1:
                is_owed = ~self._is_settled(entries, bounds)
            else:  # where the claim's own small errors add up, smaller groups have less of them
                is_owed = ~is_resolved & (ledger.sizes[entries] > 0) & self.is_inexact
            owed = Task(entries[is_owed], splitting_helps=task.splitting_helps)
            if is_owed.any() and self._regroup(owed, len(entries), readings[0], MANY):
                return

        # An input that is zero, or small beside the others, may range much further than its length.
        reach = OTHER_UNITS * self.lengths[entries] / min(bounds.shortfall, 1)
        is_unscaled = (self.probe.sizes[entries] <= RESIDUE) | (reach < self.probe.sizes.max())
        wishes = ~is_resolved
        if not self.is_gradient:
            wishes |= is_unscaled & (not bounds.is_exact)
            wishes |= reach < max(self.probe.sizes.max(), 1)
        if task.kind != "further":
            is_zero = ledger.sizes[entries] == 0
            for group in (wishes & is_zero, wishes & ~is_zero):
                self._add(
                    Task(
                        entries[group],
                        "further",
                        step * RATIO**2
                        if 2 * np.count_nonzero(group) < len(entries) and self.is_gradient
                        else step,
                    )
                )
            return

        # The group went only as far as its shortest range, which may not be every entry's.
        task = task._replace(first_step=step)
        if not slope.value.any():
            wishes &= step * np.minimum(self.lengths[entries], 1) < math.sqrt(LONGEST_STEP)
        if 0 < 2 * np.count_nonzero(wishes) <= len(entries) and step > self.probe.first_step / DISTINCT:
            is_left = wishes & (is_unscaled | (OTHER_UNITS * ledger.blur[entries] > 1))
            if step > 1 or is_unscaled[is_left].any():
                return self._add(task._replace(entries=entries[wishes]))
        is_blind = wishes & ~(ledger.blur[entries] <= RESOLVED)
        must = wishes & is_unscaled & (is_blind | (not bounds.is_exact) | (len(entries) <= FEW))
        if must.any():
            self._regroup(task._replace(entries=entries[must]), 0, readings[0], MANY)
        is_held_back = slope.is_cramped.any() or step < self.probe.first_step / DISTINCT or step > 1
        may = wishes & ~must & (is_blind | ((ledger.sizes[entries] > 0) & (not bounds.is_exact)))
        if may.any() and is_held_back:
            self._regroup(task._replace(entries=entries[may]), 0, readings[0], FEW)

    def _regroup(self, task: Task, before: int, reading: Reading, most_untested: int) -> bool:
        """Returns whether smaller groups are worth trying. `before` is the size of the group just read."""
        entries = task.entries
        if FEW < len(entries) <= before * 3 // 4:
            self._add(task)
            return True
        if len(entries) > most_untested and not task.splitting_helps:
            sample = self.comparer.rng.choice(entries, SAMPLE, replace=False)
            if not any(
                self._gains_alone(task._replace(entries=np.array([entry])), reading) for entry in sample
            ):
                return False
        # Entries that are alike in effect and size tend to be alike in range.
        order = np.lexsort((self.probe.sizes[entries], self.ledger.effects[entries]))
        self._split(
            task._replace(entries=entries[order], splitting_helps=True), 2 if len(entries) > MANY else 4
        )
        return True

    def _gains_alone(self, task: Task, group: Reading) -> bool:
        alone = self.comparer.read(
            self.comparer.line(task.entries, self.lengths[task.entries]), self._goal(task)
        )
        gains = group.gap.in_each_output(group.bound) / alone.gap.in_each_output(alone.bound)
        is_sharper = (gains[(alone.slope.value != 0) | (len(gains) == 1)] > WORTHWHILE).any()
        return bool(is_sharper and not self._bounds([alone]).blur[0] > 1)
