"""Kinks that several entries share. For `max` at a tie, [1, 1] suits each entry alone and is still wrong.

A valid claim is a mean of the gradients around the point (Clarke's subdifferential). The claims there show
which entries share a kink, and along which direction this one stands out from them all. They only point the
way: the function's own slopes along that direction convict.
"""

from collections.abc import Iterator

import numpy as np

from adcheck.checking.comparing import Comparer, Reading
from adcheck.checking.faces import points_around
from adcheck.checking.kinks import is_far_off
from adcheck.checking.ledger import Ledger, WrongEntry
from adcheck.differences.climbing import Goal
from adcheck.differences.slopes import from_both_sides
from adcheck.differences.thresholds import (
    ADEQUATE,
    DISTINCT,
    FULL_STEP,
    MARGIN,
    MOST_LISTED,
    RESOLVED,
    TIE_TRIALS,
)
from adcheck.differences.vectors import Vector

SHARED = "each entry suits its own kink, but not when they move together; tied entries must share the slope"
_GOAL = Goal(FULL_STEP)


def check_together(comparer: Comparer, kinks: list[Reading], tangle: Reading | None, ledger: Ledger) -> None:
    """A `tangle` is a group that disagreed with the claim, although each of its entries agrees."""
    kinks = [kink for kink in kinks if (kink.slope.width > MARGIN * kink.slope.error).any()]
    # A group was only kept whole if the claim suited its entries together.
    if len(kinks) < 2 and not tangle:
        return
    is_member = np.zeros(len(comparer.lengths), bool)
    for reading in filter(None, [tangle, *kinks]):
        is_member[reading.entries] = True
    # The claim may have been built whole, and must be compared in the same form as those around it.
    comparer = comparer.at(comparer.probe.point) or comparer
    around = Surroundings(comparer, np.flatnonzero(is_member))
    for members, direction in around.directions():
        line = comparer.line(around.entries[members], direction)
        reading = comparer.beside(line, from_both_sides(line, _GOAL))
        if _is_within_a_crowd(comparer, reading):
            continue
        is_outside, is_saddle = _outside(comparer, reading, around.points_along(members, direction))
        if (is_wrong := is_outside & ~is_saddle).any():
            return ledger.convict(_shares(comparer, reading, int(np.argmax(is_wrong))))
        if is_outside.any():
            ledger.doubts[int(around.entries[members[0]])] = "unsteady"


def _is_within_a_crowd(comparer: Comparer, reading: Reading) -> bool:
    """Whether a few entries leave a large tie without a kink, and the claim suits that tie as a whole.

    The faces on which those few hold a rank are then too narrow for a sample to meet.
    """
    point = comparer.probe.point
    crowd = np.flatnonzero(np.isin(point, point[reading.entries]))
    if np.any(reading.slope.width) or len(crowd) < len(reading.direction) + MOST_LISTED:
        return False
    line = comparer.line(crowd, np.full(len(crowd), comparer.lengths[crowd].min()))
    whole = comparer.beside(line, from_both_sides(line, _GOAL))
    return not (np.any(whole.slope.width) or is_far_off(comparer, whole))


class Surroundings:
    """The claim for the kinked `entries` at points very near, where only those have moved.

    Its outputs are summed with fixed weights, and its slopes are per length.
    """

    def __init__(self, comparer: Comparer, entries: np.ndarray) -> None:
        self.comparer, self.entries, self.lengths = comparer, entries, comparer.lengths[entries]
        # So near that the claim's steady change is lost beside its jumps.
        self.distance = comparer.probe.space.epsilon ** (1 / 2)
        self.here = comparer.claim.signature(entries) * self.lengths

    def _moved(self, move: Vector) -> Comparer | None:
        probe = self.comparer.probe
        point = probe.point.copy()
        point[self.entries] += self.distance * move
        return self.comparer.at(probe.space.nearest(point))

    def _claim(self, move: Vector) -> Vector:
        moved = self._moved(move)
        return np.nan_to_num(moved.claim.signature(self.entries) * self.lengths) if moved else self.here

    def _jitter(self) -> Vector:
        """Breaks all the other ties, at which the claim is in doubt too."""
        return self.lengths * self.comparer.rng.uniform(-1, 1, len(self.entries)) / DISTINCT

    def _claims_beside(self, place: int, jitter: Vector) -> Vector:
        """Behind the point in one entry, and ahead of it."""
        step = DISTINCT * self.lengths * (np.arange(len(self.entries)) == place)
        return np.array([self._claim(jitter + sign * step) for sign in (-1, 1)])

    def points_along(self, members: np.ndarray, direction: Vector) -> Iterator[Comparer]:
        step = np.zeros(len(self.entries))
        step[members] = DISTINCT * direction
        yield from filter(None, (self._moved(sign * step + self._jitter()) for sign in (1, -1)))
        # An entry that is flat along its own axis may still be part of the tie, as in a quantile.
        yield from points_around(self.comparer, self.distance)

    def _dependent(self) -> tuple[np.ndarray, Vector]:
        """The entries whose claim depends on how far the others move; and the least change that is a jump."""
        count, rng = len(self.entries), self.comparer.rng
        patterns = np.vstack([np.ones(count), -np.ones(count), rng.choice((1, -1), (TIE_TRIALS, count))])
        changes, claims = np.zeros(count), [self.here]
        for signs in patterns:
            sizes = DISTINCT ** rng.uniform(-1, 1, count)
            claims += [self._claim(signs * self.lengths * each) for each in (sizes, 1 / sizes)]
            changes = np.maximum(changes, np.abs(claims[-1] - claims[-2]))
        least = RESOLVED * np.ptp(claims, axis=0) + DISTINCT**2 * self.distance * np.abs(claims).max(0)
        return np.flatnonzero(changes > least), least

    def directions(self) -> Iterator[tuple[np.ndarray, Vector]]:
        """Those along which the claim may be no slope of the function, with who moves."""
        for tie in self.ties():
            yield from self.telling_directions(tie)
        # A repeated eigenvalue has endless faces, which no sample surrounds. Scaling keeps it repeated, and
        # a claim that counts it twice overshoots in its own direction.
        for shape in (self.comparer.probe.point[self.entries] / self.lengths, self.here):
            if len(members := np.flatnonzero(np.abs(shape) > ADEQUATE * np.abs(shape).max())) > 1:
                yield members, shape[members] / np.abs(shape).max() * self.lengths[members]

    def ties(self) -> list[np.ndarray]:
        """The sets of entries in which moving one makes the claim of another jump."""
        (dependent, least), jitter = self._dependent(), self._jitter()
        labels, start = np.arange(len(self.entries)), self._claim(jitter)
        for place in dependent:
            jumped = (np.abs(self._claims_beside(place, jitter) - start) > least).any(0)
            labels[np.isin(labels, labels[jumped])] = labels[place]
        names, sizes = np.unique(labels, return_counts=True)
        return [np.flatnonzero(labels == name) for name in names[sizes > 1]]

    def telling_directions(self, members: np.ndarray) -> Iterator[tuple[np.ndarray, Vector]]:
        """Those along which the claim at the point lies beyond all the claims around it, with who moves."""
        sides = np.array([self._claims_beside(place, self._jitter())[:, members] for place in members])
        # Some faces, such as those of a median, are met only where no entry stands out.
        faces = [
            *sides.reshape(-1, len(members)),
            *(self._claim(self._jitter())[members] for _ in range(2 * TIE_TRIALS)),
        ]
        widths = np.ptp([*faces, self.here[members]], axis=0)
        widths[widths == 0] = 1
        offsets = (self.here[members] - faces) / widths
        # A jump is at right angles to its kink, so what no jump explains runs along all of them.
        jumps = (offsets[1:] - offsets[:-1]).T
        along = offsets[0] - jumps @ np.linalg.lstsq(jumps, offsets[0], rcond=ADEQUATE)[0]
        outwards = (self.here[members] - sides.mean(1).diagonal()) / widths
        for shape in (along, outwards, np.sign(outwards), np.ones(len(members))):
            leads = offsets @ shape
            if max(leads.min(), -leads.max()) > ADEQUATE * np.abs(shape).max() > 0:
                moves = np.abs(shape) > ADEQUATE * np.abs(shape).max()
                steps = (shape / widths)[moves]
                yield members[moves], steps / np.abs(steps).max() * self.lengths[members[moves]]


def _outside(comparer: Comparer, reading: Reading, around: Iterator[Comparer]) -> tuple[Vector, Vector]:
    """For each output or band, whether the claim lies beyond the one-sided slopes and the claims `around`.

    And whether any of those lies beyond the slopes too. The kink is then a saddle, on which a narrow face
    may have been missed.
    """
    gap, line = reading.gap, (reading.entries, reading.direction, reading.slope)
    # The claims around the point drift with their distance from it.
    drift = DISTINCT**2 * max(comparer.probe.space.epsilon, comparer.claim.rounding) ** (1 / 2)
    allowed = DISTINCT * gap.error + (comparer.tolerance.rtol + min(drift, ADEQUATE)) * np.abs(gap.claimed)
    is_outside, side = gap.excess > allowed, np.sign(gap.claimed - gap.measured)
    is_saddle = np.zeros(len(side), bool)
    while is_outside.any() and (face := next(around, None)):
        like = face.claim.weighed_like(gap)
        there = face.claim.compare(*line, like)
        excuses = is_outside & ~(side * (gap.claimed - there.claimed) > allowed)
        is_beyond = is_outside & ~is_saddle & (there.excess > allowed + RESOLVED * gap.excess)
        if (excuses | is_beyond).any():
            # A claim that takes a near tie for a tie is as wrong there, and shows no face.
            distance = face.probe.space.epsilon ** (1 / 2)
            slope = from_both_sides(face.line(*line[:2], distance / DISTINCT**2), Goal(distance))
            own = face.claim.compare(*line[:2], slope, like)
            is_real = ~(own.excess > DISTINCT * own.error + there.excess / 2)
            is_outside &= ~(excuses & is_real)
            is_saddle |= is_beyond & is_real
    return is_outside, is_saddle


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
        WrongEntry(int(entry), output, got, got - excess / step, gap.error[row] / abs(step), SHARED)
        for entry, got, step in zip(reading.entries[blamed], claims[blamed], steps, strict=True)
    ]
