"""What the entries of a reading that agreed are still owed.

The standard is a plain central difference with its step chosen in hindsight. A group falls short of it in
two ways: one entry's kink or curvature keeps everyone's step short, or an entry's length was guessed too
short. The first calls for smaller groups, and the second for longer steps.
"""

import math

import numpy as np

from adcheck.checking.accusations import Accuser
from adcheck.checking.agenda import Agenda, Task
from adcheck.checking.bounds import Bounds, bounds_from
from adcheck.checking.comparing import Comparer, Reading
from adcheck.differences.climbing import Goal
from adcheck.differences.thresholds import (
    ADEQUATE,
    COARSE,
    DISTINCT,
    FAR,
    FEW,
    FULL_STEP,
    MANY,
    MOST_FREE_COLUMNS,
    NEGLIGIBLE,
    OTHER_UNITS,
    RATIO,
    RESIDUE,
    RESOLVED,
    SAMPLE,
    SIGNIFICANT,
    WASTED,
    WORTHWHILE,
)
from adcheck.differences.vectors import Vector, typical


class Planner:
    def __init__(self, comparer: Comparer, agenda: Agenda, accuser: Accuser) -> None:
        self.comparer, self.agenda, self.accuser = comparer, agenda, accuser
        self.probe, self.ledger, self.is_gradient = comparer.probe, agenda.ledger, comparer.is_gradient
        self.gone_alone: set[int] = set()  # the entries that have had the longest steps that suit them
        self.has_regrouped = False

    def goal(self, task: Task) -> Goal:
        is_further = task.kind == "further"
        if not self.is_gradient:
            return Goal() if is_further else Goal(FULL_STEP)
        effects = self.ledger.effects[task.entries]
        effect = effects.min() if is_further else typical(effects[effects > 0])
        error = min(self.comparer.tolerance.rtol, ADEQUATE) * effect / DISTINCT
        return Goal(math.inf if is_further else FULL_STEP, error)

    def is_resolved(self, entries: np.ndarray, bounds: Bounds) -> Vector:
        """In its largest entry. A column of a Jacobian may also hold small ones, and zeros that are wrong."""
        rtol, atol = self.comparer.tolerance
        sizes, level = self.ledger.sizes[entries], ADEQUATE
        if self.is_gradient and not self.accuser.is_inexact:
            level = np.minimum(WASTED * self.probe.noise[0] / self.ledger.effects[entries], ADEQUATE)
        return (
            bounds.blur <= rtol + np.maximum(level, min(rtol, ADEQUATE)) + (atol / sizes if atol else 0)
        ) & (sizes > 0)

    def follow_up(self, task: Task, reading: Reading, bounds: Bounds) -> None:
        entries, is_open = task.entries, ~self.is_resolved(task.entries, bounds)
        if bounds.is_stationary and len(entries) > 1:
            # The group's curvature says nothing of an entry whose steps were far shorter than the others'.
            lengths = self.comparer.lengths[entries]
            is_open |= OTHER_UNITS * lengths < lengths.max()
        if self.is_gradient and not is_open.any():
            return
        if task.kind != "further" and len(entries) > 1:
            if bounds.shortfall > 1:
                is_owed = is_open | (not self.is_gradient)
            else:  # where the claim's own small errors add up, a smaller group has fewer of them
                is_owed = is_open & (self.ledger.sizes[entries] > 0) & self.accuser.is_inexact
            owed = Task(entries[is_owed], splitting_helps=task.splitting_helps)
            if is_owed.any() and self._regroup(owed, reading, MANY):
                if is_owed.all() or not self.is_gradient:
                    return
                is_open &= ~is_owed

        # An input that is zero, or small beside the others or beside 1, may range far beyond its length.
        leeway = OTHER_UNITS if bounds.is_exact else DISTINCT  # noise leaves few digits to spare
        covered = leeway * self.comparer.lengths[entries] / min(bounds.bluntness, 1)
        is_unscaled = (self.probe.sizes[entries] <= RESIDUE) | (covered < self.probe.sizes.max())
        if not self.is_gradient:
            is_open |= (is_unscaled & (not bounds.is_exact)) | (covered < max(self.probe.sizes.max(), 1))
            # A large constant in an output hides slopes that longer steps show, while it stays straight.
            moves, is_straight = self.comparer.moves, reading.slope.bend <= reading.slope.error
            is_buried = (moves > 0) & (reading.gap.in_each_output(reading.bound) > NEGLIGIBLE * moves)
            is_open |= bounds.is_exact and (is_buried & is_straight).any()
        step = float(reading.slope.reach.min())
        if task.kind == "further":
            if len(entries) > 1:
                self._go_further_apart(task._replace(first_step=step), reading, bounds, is_open, is_unscaled)
            return
        # Entries that are claimed to be zero often never move, and can then go all the way at once.
        is_zero = self.ledger.sizes[entries] == 0
        for group in (is_open & is_zero, is_open & ~is_zero):
            is_few = self.is_gradient and 2 * np.count_nonzero(group) < len(entries)
            self.agenda.add(Task(entries[group], "further", step * RATIO**2 if is_few else step))

    def regroup_the_drowned(self) -> None:
        """A small input whose length was guessed far too long drowns the others in the outputs that it moves.

        So entries are measured once more among those whose lengths are as many times their sizes.
        """
        comparer, probe = self.comparer, self.probe
        if self.has_regrouped or not (comparer.moves * probe.precision > COARSE * probe.noise).any():
            return
        self.has_regrouped = True
        bands = np.floor(np.log(comparer.lengths / probe.sizes) / np.log(COARSE))
        for band in np.unique(bands)[:-1]:
            self.agenda.add(Task(np.flatnonzero((bands == band) & (self.ledger.spans > 0))))

    def give_last_chances(self) -> None:
        """Where only a few entries are left unresolved, each is worth steps of its own."""
        faint, most = self.ledger.faint_blur, 0 if self.ledger.is_exact else FEW
        if self.ledger.matrix is not None and not self.is_gradient:
            # An entry that is negligible in its row escapes every group, and may show alone.
            most = MOST_FREE_COLUMNS
        if len(entries := np.flatnonzero((faint > RESOLVED) & (faint < np.inf))) <= most:
            for entry in set(entries.tolist()) - self.gone_alone - self.ledger.doubts.keys():
                self.agenda.add(Task(np.array([entry]), "further"))

    def _go_further_apart(
        self, task: Task, reading: Reading, bounds: Bounds, is_open: Vector, is_unscaled: Vector
    ) -> None:
        """The group went only as far as its shortest range, which may not be every entry's."""
        entries, slope, step = task.entries, reading.slope, float(reading.slope.reach.min())
        if not slope.value.any():
            is_open = is_open & (step * np.minimum(self.comparer.lengths[entries], 1) < FAR)
        if 0 < 2 * np.count_nonzero(is_open) <= len(entries) and (step > 1 or is_unscaled[is_open].any()):
            return self.agenda.add(task._replace(entries=entries[is_open]))
        is_blind = ~(self.ledger.blur[entries] <= RESOLVED)
        # A column's small entries need a far sharper bound than its largest does.
        is_blunt = is_blind if self.is_gradient else ~(self.ledger.blur[entries] <= ADEQUATE**2)
        unscaled = is_open & is_unscaled & (is_blunt | (not bounds.is_exact) | (len(entries) <= FEW))
        self._regroup(task._replace(entries=entries[unscaled]), reading, MANY)
        # An entry alone can take longer steps, which is worth a try for those that the verdict rests on.
        is_owed = is_blind & self.ledger.is_significant[entries]
        is_at_stake = 2 * np.count_nonzero(is_owed) > np.count_nonzero(self.ledger.is_significant)
        is_owed &= is_at_stake or step < FULL_STEP
        if slope.is_cramped.any() or not self.probe.first_step / DISTINCT <= step <= 1:
            is_owed = is_blind | ((self.ledger.sizes[entries] > 0) & (not bounds.is_exact))
        is_owed &= is_open & ~unscaled
        was_split = self._regroup(task._replace(entries=entries[is_owed]), reading, FEW)
        # Without the curvature of the strong entries, the faint ones may show a gross error yet.
        effects = self.ledger.effects[entries]
        is_faint = is_open & is_blind & ~unscaled & ~(is_owed & was_split)
        is_faint &= effects < SIGNIFICANT * effects.max()
        if is_faint.any() and not bounds.is_exact and effects.max() > DISTINCT * self.probe.noise.min():
            self.agenda.add(task._replace(entries=entries[is_faint]))

    def _regroup(self, task: Task, reading: Reading, most_untested: int) -> bool:
        """Returns whether smaller groups are worth trying. For many entries, a sample must show it."""
        entries = task.entries
        if task.kind != "further" and FEW < len(entries) <= len(reading.direction) * 3 // 4:
            self.agenda.add(task)
            return True
        if len(entries) > most_untested and not task.splitting_helps:
            sample = self.comparer.rng.choice(entries, (SAMPLE, 1), replace=False)
            if not any(self._gains_alone(task._replace(entries=each), reading) for each in sample):
                return False
        # Entries that are alike in effect and size tend to be alike in range.
        order = np.lexsort((self.probe.sizes[entries], self.ledger.effects[entries]))
        self.agenda.split(
            task._replace(entries=entries[order], splitting_helps=True), 2 if len(entries) > MANY else 4
        )
        return True

    def _gains_alone(self, task: Task, group: Reading) -> bool:
        comparer = self.comparer
        alone = comparer.read(comparer.line(task.entries, comparer.lengths[task.entries]), self.goal(task))
        gains = group.gap.in_each_output(group.bound) / alone.gap.in_each_output(alone.bound)
        is_sharper = (gains[(alone.slope.value != 0) | (len(gains) == 1)] > WORTHWHILE).any()
        return bool(is_sharper and not bounds_from(comparer, [alone]).blur[0] > 1)
