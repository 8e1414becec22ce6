"""Entries at a kink, where any claim between the one-sided slopes is valid."""

import numpy as np

from adcheck.checking.accusations import Accuser
from adcheck.checking.comparing import Comparer, Reading
from adcheck.differences.climbing import Goal
from adcheck.differences.slopes import from_both_sides
from adcheck.differences.thresholds import DISTINCT, RESOLVED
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


def points_beside(comparer: Comparer, kinks: list[Reading]) -> tuple[np.ndarray, list[Vector]]:
    """The kinked entries, and the point with those moved a short way to either side."""
    probe, offsets = comparer.probe, np.zeros(len(comparer.lengths))
    for kink in kinks:
        offsets[kink.entries] = kink.direction * min(kink.slope.step.min(), RESOLVED)
    entries = np.flatnonzero(offsets)
    offsets[entries] *= np.abs(comparer.random_factors(len(entries)))
    return entries, [probe.space.nearest(probe.point + sign * offsets) for sign in (1, -1)]


def count_kinks(kinks: list[Reading], beside: list[Comparer]) -> tuple[int, bool]:
    """In a group that has a kink, the entries that do are those whose claim differs on the two sides.

    Returns whether they were counted. Otherwise the number is that of all in such groups.
    """
    if len(beside) < 2 or beside[0].claim.is_sampled:
        return (most := sum(len(kink.direction) for kink in kinks)), most == len(kinks)
    entries, turns = np.concatenate([kink.entries for kink in kinks]), np.zeros(len(beside[0].lengths))
    turns[entries] = np.abs(beside[0].claim.signature(entries) - beside[1].claim.signature(entries))
    effects = [turns[kink.entries] * np.abs(kink.direction) for kink in kinks]
    return sum(int(np.count_nonzero(~(each < each.max() / DISTINCT))) for each in effects), True
