"""Accounts for every entry of a claim, in few calls.

Entries are measured in groups, along random directions. A group that disagrees with the claim is narrowed
to single entries, which alone can be convicted. One that agrees gives each of its entries a bound, and
those whose bound is too wide are grouped again. Such choices set only the cost: the ledger holds what was
shown.
"""

import math

import numpy as np

from adcheck.checking.accusations import Accuser, suspects
from adcheck.checking.agenda import Agenda, Task
from adcheck.checking.bounds import Bounds, bounds_from
from adcheck.checking.common_factor import convict_common_factor
from adcheck.checking.comparing import Comparer, Reading
from adcheck.checking.conviction import Court
from adcheck.checking.kinks import is_far_off, read_from_the_sides
from adcheck.checking.ledger import Ledger, WrongEntry
from adcheck.checking.other_precision import OtherPrecision
from adcheck.checking.planning import Planner
from adcheck.checking.treads import Treads
from adcheck.differences.thresholds import (
    FAR,
    FEW,
    LONGEST_FIRST_STEP,
    MOST_COUNTED,
    MOST_LISTED,
    NEGLIGIBLE,
    ONE_DIRECTION,
    RATIO,
)
from adcheck.differences.vectors import Index, Vector, norm


class Survey:
    def __init__(
        self,
        comparer: Comparer,
        entries: np.ndarray,
        other: OtherPrecision | None = None,
        asks_for_matrix: bool = True,
    ) -> None:
        """With `asks_for_matrix`, it stops early if it would do better with the claim's whole matrix."""
        self.asks_for_matrix = asks_for_matrix
        self.comparer, self.probe, self.lengths = comparer, comparer.probe, comparer.lengths
        claim, is_finite = comparer.claim, np.isfinite(comparer.claim.sizes)
        self.ledger = Ledger(np.where(is_finite, claim.sizes, 0), self.lengths, claim.matrix)
        self.ledger.is_sampled = claim.is_sampled and not claim.is_worth_building
        self.ledger.took_columns = claim.matrix is not None and not claim.linear.pull
        self.agenda, self.accuser, self.court = Agenda(self.ledger), Accuser(comparer), Court(comparer)
        self.planner = Planner(comparer, self.agenda, self.accuser)
        self.treads = Treads(comparer, other)
        self.first_readings: list[Reading] = []
        self.kinks: list[Reading] = []
        self.may_be_tangled = False  # a group had a kink, or was far off
        # These are convicted at the end, unless a true singularity turns out to have spread to them.
        self.not_finite: list[WrongEntry] = []

        self.ledger.is_owed[entries] = True
        self.agenda.add(Task(entries if is_finite.all() else entries[is_finite[entries]]))
        if not is_finite.all():
            some = comparer.rng.permutation(entries[~is_finite[entries]])[: MOST_COUNTED + 1]
            self.agenda.split(Task(some, "accused"), len(some))

    @property
    def has_convicted(self) -> bool:
        return bool(self.ledger.wrong or self.not_finite)

    def has_work(self) -> bool:
        ledger, count = self.ledger, len(self.lengths)
        if self.has_convicted:
            is_listed = len(ledger.wrong) + len(self.not_finite) >= MOST_LISTED and count > MOST_COUNTED
            return bool(self.agenda.tasks) and not is_listed
        can_do_better = self.asks_for_matrix and not ledger.is_exact and self.comparer.claim.is_worth_building
        return bool(self.agenda.tasks) and not can_do_better

    def advance(self) -> None:
        """Does one task. If the budget ends it, its entries stay owed."""
        task = self.agenda.tasks.pop()
        (self._examine_entry if len(task.entries) == 1 else self._examine_group)(task)
        if not (self.agenda.tasks or self.has_convicted):
            self.planner.regroup_the_drowned()
        if not (self.agenda.tasks or self.has_convicted):
            self.planner.give_last_chances()

    def _examine_entry(self, task: Task) -> None:
        entry, comparer, doubts = int(task.entries[0]), self.comparer, self.ledger.doubts
        if comparer.shorten_to_its_units(entry):
            task = task._replace(first_step=None)
        line = comparer.line(task.entries, self.lengths[task.entries], task.first_step)
        if task.kind == "further":
            self.planner.gone_alone.add(entry)
        reading = comparer.read(line, self.planner.goal(task))
        if (reading.gap.strength > 1).any():
            reading, wrong, column, doubt = self.court.hear(line, reading)
            if wrong and self.treads.excuse(line, reading, wrong):
                doubt = "lost digits"
            elif wrong:
                return self._convict(list(wrong), column)
            self.accuser.acquitted(reading)
            self.ledger.acquitted.append(entry)
            if doubt:
                doubts[entry] = doubt
        slope = reading.slope
        if not np.isfinite(reading.gap.claimed).all():
            doubts[entry] = "unbounded"
        elif slope.diverges.any() or not np.isfinite(slope.error).all():
            doubts[entry] = "jump" if slope.diverges.any() else "undefined"
        bounds = self._record(task, [reading])
        if entry not in doubts and not np.any(slope.width):
            self.planner.follow_up(task, reading, bounds)

    def _convict(self, wrong: list[WrongEntry], column: Vector | None) -> None:
        ledger, entry = self.ledger, wrong[0].entry
        ledger.is_owed[entry] = False
        if column is not None:
            ledger.wrong_columns[entry] = column
        if not any(math.isfinite(each.got) for each in wrong):
            self.not_finite += wrong
            return
        ledger.convict(wrong)
        if ledger.wrong_count == 1 and convict_common_factor(self.comparer, self.first_readings, ledger):
            self.agenda.tasks.clear()

    def _examine_group(self, task: Task) -> None:
        comparer, goal, count = self.comparer, self.planner.goal(task), len(task.entries)
        where: Index = task.entries
        if count == len(self.lengths):
            task, where = task._replace(entries=np.arange(count)), slice(None)
        direction = self.lengths[where] * comparer.random_factors(count)
        forget_noise = self.probe.checkpoint()
        first = comparer.read(
            comparer.line(where, direction, task.first_step or self._first_step(where)), goal
        )
        readings, slope = [first], first.slope
        if not self.first_readings:
            if comparer.shorten_to_their_ranges(first):
                forget_noise()
                self.ledger.weigh()
                return self.agenda.add(task)
            self.first_readings = readings
            self.treads.note(first)
            comparer.moves = np.where(slope.is_stuck, 0, np.abs(slope.value) + slope.bend)
        if slope.is_stuck.any():
            self.ledger.is_exact = False
            if (
                slope.is_stuck & ~(slope.error <= NEGLIGIBLE * (self.probe.magnitude + comparer.moves))
            ).any():
                # Far beyond a length, rounding grows with the step, as the misfit at a kink does.
                retry = self.agenda.add if (task.first_step or 0) > 1 else self._examine_stuck_group
                return retry(task._replace(first_step=None))

        bounds = (
            None if self.accuser.accusations(readings).any() else self._if_one_direction_will_do(task, first)
        )
        if bounds is None:
            # Far up a parabola, a step may be clean and still much blunter than the best one.
            longest = float(slope.step.max())
            step = min(float(slope.reach.min()), longest)
            other = comparer.line(where, direction * comparer.random_factors(count), step)
            readings.append(comparer.read(other, goal._replace(step=longest), like=first.gap))
            if (accusations := self.accuser.accusations(readings)).any():
                self.may_be_tangled |= any(is_far_off(comparer, each) for each in readings)
                accused = task._replace(kind="accused", first_step=step)
                return self._pursue(accused, readings, accusations)
        if task.kind == "accused" and not self.has_convicted:
            self.accuser.cleared()
        self.planner.follow_up(task, first, self._record(task, readings, bounds))

    def _first_step(self, entries: Index) -> float:
        """Noise goes with the output and truncation with its move, so a large output wants longer steps."""
        move = norm(self.ledger.effects[entries]) if self.comparer.is_gradient else 0
        factor = min(max(self.probe.magnitude[0] / move, 1) ** (1 / 5), RATIO**2) if move else 1
        return min(factor * self.probe.first_step, LONGEST_FIRST_STEP)

    def _if_one_direction_will_do(self, task: Task, reading: Reading) -> Bounds | None:
        if not (reading.slope.value.any() or reading.slope.bend.any()):
            return bounds_from(self.comparer, [reading])  # where nothing moves, nothing can cancel
        bounds = bounds_from(self.comparer, [reading], ONE_DIRECTION)
        is_zero = self.ledger.sizes[task.entries] == 0
        is_enough = self.planner.is_resolved(task.entries, bounds) | (is_zero & bounds.is_exact)
        return bounds if is_enough.all() and (self.comparer.is_gradient or bounds.is_exact) else None

    def _pursue(self, task: Task, readings: list[Reading], accusations: Vector) -> None:
        entries = task.entries
        row = int(np.argmax(accusations))
        picked = suspects(readings, row, self.ledger.effects[entries], may_guess=not task.is_remainder)
        # In random order, the entries that are reached first are a fair sample of the rest.
        rest = task._replace(entries=self.comparer.rng.permutation(entries[~picked]), is_remainder=True)
        if task.is_remainder:
            self.agenda.split(rest, 2)
        else:
            self.agenda.add(rest)
        self.agenda.add(task._replace(entries=entries[picked], is_remainder=False))

    def _examine_stuck_group(self, task: Task) -> None:
        """Some of its entries sit on a kink, a jump or an edge."""
        goal, self.may_be_tangled = self.planner.goal(Task(task.entries)), True
        if len(task.entries) > FEW and (
            sides := read_from_the_sides(self.comparer, task.entries, goal, self.accuser)
        ):
            bounds = bounds_from(self.comparer, sides)
            is_resolved = self.comparer.is_gradient and self.planner.is_resolved(task.entries, bounds).all()
            if is_resolved or bounds.shortfall <= 1:
                self._record(task, sides, bounds)
                return
        self.agenda.split(task, 2)

    def _record(self, task: Task, readings: list[Reading], bounds: Bounds | None = None) -> Bounds:
        entries, ledger, first = task.entries, self.ledger, readings[0]
        bounds = bounds or bounds_from(self.comparer, readings)
        spans = np.minimum(
            np.abs(first.direction) * first.slope.step.max(), FAR * np.maximum(self.lengths[entries], 1)
        )
        ledger.record(first.entries, bounds.blur, bounds.faint_blur, spans)
        ledger.is_exact &= bounds.is_exact or task.kind == "further"
        ledger.is_stationary |= bounds.is_stationary and len(entries) == len(self.lengths)
        self.treads.note(first)
        if np.any(first.slope.width):
            self.kinks.append(first)
        return bounds
