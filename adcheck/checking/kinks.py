"""Entries at a kink, where any claim between the one-sided slopes is valid."""

import numpy as np

from adcheck.checking.accusations import Accuser
from adcheck.checking.comparing import Comparer, Reading
from adcheck.checking.ledger import WrongEntry
from adcheck.differences.climbing import Goal
from adcheck.differences.slopes import from_both_sides
from adcheck.differences.thresholds import ADEQUATE, DISTINCT, FULL_STEP, MARGIN, NEGLIGIBLE, RESOLVED
from adcheck.differences.vectors import Vector

_SHARED = "each entry suits its own kink, but not when they move together; tied entries must share the slope"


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
    points = [probe.space.rounded(probe.point + sign * offsets, slice(None)) for sign in (1, -1)]
    low, high = probe.space.low, probe.space.high
    return entries, points if low is None else [np.clip(point, low, high) for point in points]


def count_kinks(kinks: list[Reading], beside: list[Comparer]) -> int:
    """In a group that has a kink, the entries that do are those whose claim differs on the two sides."""
    if len(beside) < 2 or beside[0].claim.is_sampled:
        return sum(len(kink.direction) for kink in kinks)
    turns = np.abs(beside[0].claim.signature() - beside[1].claim.signature())
    effects = [turns[kink.entries] * np.abs(kink.direction) for kink in kinks]
    return sum(int(np.count_nonzero(~(each < each.max() / DISTINCT))) for each in effects)


def wrong_together(comparer: Comparer, kinks: list[Reading], beside: list[Comparer]) -> list[WrongEntry]:
    """For `max` at a tie, [1, 1] suits each entry and is still wrong. `beside` holds claims that passed."""
    kinks = [kink for kink in kinks if (kink.slope.width > DISTINCT * MARGIN * kink.slope.error).any()]
    if len(kinks) < 2:
        return []
    entries = np.concatenate([kink.entries for kink in kinks])
    goal = Goal(FULL_STEP, relative=NEGLIGIBLE)
    if _are_independent(comparer, kinks, goal):
        return []
    lengths = comparer.lengths[entries]
    widths = np.concatenate(
        [np.max(kink.slope.width) / np.abs(kink.direction) / len(kink.entries) for kink in kinks]
    )
    # Ties break along equal steps, or, between inputs in different units, along steps of equal effect.
    for shape in (np.ones(len(entries)), 1 / widths):
        line = comparer.line(entries, shape * (lengths / shape).min())
        reading = comparer.beside(line, from_both_sides(line, goal))
        gap = reading.gap
        # Near a saddle-shaped kink, the slopes on its other faces are valid too.
        around = [
            each.claim.compare(entries, line.direction, reading.slope, gap if not gap.bands else None).claimed
            for each in beside
            if not gap.bands
        ]
        is_outside = (gap.claimed > np.max([gap.measured, *around], 0)) | (
            gap.claimed < np.min([gap.measured, *around], 0)
        )
        smallest = ADEQUATE * (widths * line.direction).min() * (1 if not gap.bands else 0)
        margin = np.min([gap.excess, *(np.abs(gap.claimed - each) for each in around)], 0)
        is_wrong = is_outside & (
            margin > DISTINCT * gap.error + smallest + comparer.tolerance.rtol * np.abs(gap.claimed)
        )
        if is_wrong.any():
            return _shares(comparer, reading, int(np.argmax(is_wrong)))
    return []


def _are_independent(comparer: Comparer, kinks: list[Reading], goal: Goal) -> bool:
    """Then their one-sided slopes add up, and each entry's own range is all that there is to check."""
    entries, direction = (np.concatenate(part) for part in zip(*(kink[:2] for kink in kinks), strict=True))
    whole = from_both_sides(comparer.line(entries, direction), goal)
    parts = [kink.slope for kink in kinks]
    allowed = MARGIN * (whole.error + sum(part.error for part in parts))
    return all(
        (np.abs(whole.towards(side) - sum(part.towards(side) for part in parts)) <= allowed).all()
        for side in (1, -1)
    )


def _shares(comparer: Comparer, reading: Reading, row: int) -> list[WrongEntry]:
    """No one entry is to blame, so each that moves the output is shown with an equal share of the gap."""
    gap, claim = reading.gap, comparer.claim
    if gap.bands:
        output, claims = None, gap.bands[row].gradient[reading.entries]
    elif claim.matrix is not None:
        output, claims = row, claim.matrix[row, reading.entries]
    else:
        output, claims = row, np.array([claim.column(entry)[row] for entry in reading.entries])
    excess = np.copysign(gap.excess[row], gap.claimed[row] - gap.measured[row])
    blamed = claims != 0 if claims.any() else np.ones(len(claims), bool)
    steps = reading.direction[blamed] * np.count_nonzero(blamed)
    return [
        WrongEntry(int(entry), output, got, got - excess / step, gap.error[row] / step, _SHARED)
        for entry, got, step in zip(reading.entries[blamed], claims[blamed], steps, strict=True)
    ]
