"""Entries at a kink, where any claim between the one-sided slopes is valid."""

import numpy as np

from adcheck.checking.accusations import Accuser
from adcheck.checking.comparing import Comparer, Reading
from adcheck.differences.climbing import Goal
from adcheck.differences.slopes import from_both_sides
from adcheck.differences.thresholds import BEYOND_DOUBT, DISTINCT, RESOLVED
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


def is_far_off(comparer: Comparer, reading: Reading) -> bool:
    gap, (rtol, atol) = reading.gap, comparer.tolerance
    tolerated = rtol * np.abs(gap.measured).max() + atol * np.abs(reading.direction).sum()
    return bool((gap.excess > BEYOND_DOUBT * gap.error + DISTINCT * tolerated).any())


def find_tangle(comparer: Comparer, kinks: list[Reading], excused: list[int]) -> Reading | None:
    """Entries that each agree with the claim, and together do not. They share a kink that no axis shows.

    At a tie of three, the median stays put whichever one moves.
    """
    is_smooth = np.ones(len(comparer.lengths), bool)
    is_smooth[excused] = False
    for kink in kinks:
        is_smooth[kink.entries] = False
    entries = np.flatnonzero(is_smooth)
    factors = comparer.random_factors(len(entries))
    for signs in (np.abs(factors), -np.abs(factors), factors) if len(entries) > 1 else ():
        line = comparer.line(entries, comparer.lengths[entries] * signs)
        if is_far_off(comparer, reading := comparer.read(line, Goal(comparer.probe.first_step), side=1)):
            return reading
    return None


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
