"""Entries at a kink, where any claim between the one-sided slopes is valid."""

import numpy as np

from adcheck.checking.accusations import Accuser
from adcheck.checking.comparing import Comparer, Reading
from adcheck.differences.climbing import Goal
from adcheck.differences.line import Line
from adcheck.differences.slopes import from_both_sides, measure_one_entry
from adcheck.differences.thresholds import ADEQUATE, DISTINCT, FACES_TRIED, RESOLVED
from adcheck.differences.vectors import Vector


def read_from_the_sides(
    comparer: Comparer, entries: np.ndarray, goal: Goal, accuser: Accuser
) -> list[Reading] | None:
    """For many entries on kinks or edges at once, as in a ReLU of zeros. They all step the same way.

    A claim that is the slope of one side throughout, or the mean of both, is valid in each entry. Returns
    the readings of two directions in which it is.
    """
    space, point, inwards = comparer.probe.space, comparer.probe.point, comparer.lengths[entries]
    if space.low is not None:
        inwards = np.copysign(inwards, np.nan_to_num((space.high - point) - (point - space.low))[entries])
    candidates: dict[int, list[Reading]] = {0: [], 1: [], -1: []}
    for _ in range(2):
        line = comparer.line(entries, inwards * np.abs(comparer.random_factors(len(entries))))
        both = from_both_sides(line, goal)
        if both.diverges.any() or not np.isfinite(both.error).all():
            return None
        for side, readings in list(candidates.items()):
            reading = comparer.beside(line, both._replace(value=both.towards(side), turn=0.0))
            readings.append(reading._replace(slope=both))
            if accuser.accusations([reading]).any():
                del candidates[side]
        if not candidates:
            return None
    return next(iter(candidates.values()))


def on_another_face(
    comparer: Comparer, line: Line, reading: Reading, outputs: np.ndarray, got: Vector
) -> Reading | None:
    """Where kinks cross, an entry has more slopes around the point than the two along its own axis.

    Returns the reading with its range widened to the claim `got`, if the function has such a slope nearby.
    """
    slope, probe, entry = reading.slope, comparer.probe, int(line.entries[0])
    width, offsets = slope.width + np.zeros(len(got)), got * line.span - slope.value
    if not len(outputs) or not width[outputs].all():
        return None

    def is_as_far(slopes: Vector) -> Vector:
        return (slopes - slope.value[outputs]) / offsets[outputs] > 1 - ADEQUATE

    is_found, distance = np.zeros(len(outputs), bool), probe.space.epsilon ** (1 / 3)
    is_crossed = False
    for tried in range(FACES_TRIED):
        point = probe.space.nearest(
            probe.point + distance * comparer.lengths * comparer.rng.normal(size=len(probe.point))
        )
        # The claim there says cheaply which faces are worth measuring.
        claimed = comparer.claimed_at(point, entry, outputs) * line.span
        is_crossed |= not np.allclose(np.abs(claimed - slope.value[outputs]), width[outputs], RESOLVED, 0)
        if tried >= DISTINCT and not is_crossed:
            return None
        is_likely = is_as_far(claimed) & ~is_found
        if is_likely.any() and (moved := comparer.at(point)):
            there = measure_one_entry(moved.line(line.entries, line.direction, distance), Goal(distance))
            if not is_as_far(there.value[outputs])[is_likely].all():
                return None
            is_found |= is_likely
        if is_found.all():
            width[outputs] = np.abs(offsets[outputs])
            return comparer.beside(line, slope._replace(turn=np.copysign(width, slope.turn)))
    return None


def points_beside(comparer: Comparer, kinks: list[Reading]) -> tuple[np.ndarray, list[Vector]]:
    """The kinked entries, and the point with those moved a short way to either side."""
    probe, offsets = comparer.probe, np.zeros(len(comparer.lengths))
    for kink in kinks:
        offsets[kink.entries] = kink.direction * min(kink.slope.step.min(), RESOLVED)
    entries = np.flatnonzero(offsets)
    offsets[entries] *= np.abs(comparer.random_factors(len(entries)))
    return entries, [probe.space.nearest(probe.point + sign * offsets) for sign in (1, -1)]


def count_kinks(kinks: list[Reading], beside: list[Comparer]) -> int:
    """In a group that has a kink, the entries that do are those whose claim differs on the two sides."""
    if len(beside) < 2 or beside[0].claim.is_sampled:
        return sum(len(kink.direction) for kink in kinks)
    entries, turns = np.concatenate([kink.entries for kink in kinks]), np.zeros(len(beside[0].lengths))
    turns[entries] = np.abs(beside[0].claim.signature(entries) - beside[1].claim.signature(entries))
    effects = [turns[kink.entries] * np.abs(kink.direction) for kink in kinks]
    return sum(int(np.count_nonzero(~(each < each.max() / DISTINCT))) for each in effects)
