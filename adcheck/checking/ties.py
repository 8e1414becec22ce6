"""Kinks that several entries share. For `max` at a tie, [1, 1] suits each entry alone and is still wrong.

A valid claim is a mean of the gradients around the point (Clarke's subdifferential). The claims there show
which entries share a kink, and along which direction this one stands out from them all. They only point the
way: the function's own slopes along that direction convict.
"""

from collections.abc import Iterator

import numpy as np

from adcheck.checking.comparing import Comparer, Reading
from adcheck.checking.ledger import WrongEntry
from adcheck.differences.climbing import Goal
from adcheck.differences.slopes import from_both_sides
from adcheck.differences.thresholds import ADEQUATE, DISTINCT, FACES_TRIED, FULL_STEP, MARGIN, RESOLVED
from adcheck.differences.vectors import Vector

_SHARED = "each entry suits its own kink, but not when they move together; tied entries must share the slope"
_GOAL = Goal(FULL_STEP)


def wrong_together(comparer: Comparer, kinks: list[Reading]) -> list[WrongEntry]:
    kinks = [kink for kink in kinks if (kink.slope.width > DISTINCT * MARGIN * kink.slope.error).any()]
    # A group was only kept whole if the claim suited its entries together.
    singles = [kink for kink in kinks if len(kink.entries) == 1]
    if len(singles) < 2:
        return []
    entries = np.concatenate([kink.entries for kink in singles])
    around = Surroundings(comparer, entries)
    for members in around.ties():
        for direction in around.telling_directions(members):
            line = comparer.line(entries[members], direction)
            reading = comparer.beside(line, from_both_sides(line, _GOAL))
            if (row := _outside(comparer, reading, around.points_along(members, direction))) is not None:
                return _shares(comparer, reading, row)
    return []


class Surroundings:
    """The claim just behind and just ahead of the point in each of the kinked `entries`.

    Its outputs are summed with fixed weights, and its slopes are per length.
    """

    def __init__(self, comparer: Comparer, entries: np.ndarray) -> None:
        self.comparer, self.entries, self.lengths = comparer, entries, comparer.lengths[entries]
        # So near that the claim's steady change is lost beside its jumps.
        self.distance = comparer.probe.space.epsilon ** (1 / 2)
        self.here = self._claim(comparer)
        self.sides = np.array([self._claims_beside(place) for place in range(len(entries))])
        jumps = self.sides[:, 1] - self.sides[:, 0]
        self.widths = np.abs(jumps).max(0)
        self.jumps = np.where(np.abs(jumps) > RESOLVED * self.widths, jumps, 0)

    def _claim(self, comparer: Comparer | None) -> Vector:
        if comparer is None:
            return self.here
        return np.nan_to_num(comparer.claim.signature(self.entries) * self.lengths, posinf=0, neginf=0)

    def _moved(self, direction: Vector, jitter: Vector) -> Comparer | None:
        probe = self.comparer.probe
        point = probe.point.copy()
        point[self.entries] += self.distance * (direction + jitter)
        return self.comparer.at(probe.space.nearest(point))

    def _jitter(self) -> Vector:
        """Breaks all the other ties, at which the claim is in doubt too."""
        return self.lengths * self.comparer.rng.uniform(-1, 1, len(self.entries)) / DISTINCT

    def _claims_beside(self, place: int) -> list[Vector]:
        step, jitter = DISTINCT * self.lengths * (np.arange(len(self.entries)) == place), self._jitter()
        return [self._claim(self._moved(sign * step, jitter)) for sign in (-1, 1)]

    def points_along(self, members: np.ndarray, direction: Vector) -> Iterator[Comparer]:
        step = np.zeros(len(self.entries))
        step[members] = DISTINCT * direction
        return filter(
            None, (self._moved(scale * step, self._jitter()) for scale in (1, -1, *[0] * FACES_TRIED))
        )

    def ties(self) -> list[np.ndarray]:
        """The sets of entries in which moving one makes the claim of another jump."""
        labels = np.arange(len(self.entries))
        for place, jump in enumerate(self.jumps):
            labels[np.isin(labels, labels[jump != 0])] = labels[place]
        sets = [np.flatnonzero((labels == label) & (self.widths > 0)) for label in np.unique(labels)]
        return [members for members in sets if len(members) > 1]

    def telling_directions(self, members: np.ndarray) -> Iterator[Vector]:
        """Those along which the claim at the point lies beyond all the claims around it."""
        widths = self.widths[members]
        offsets = (self.here[members] - self.sides[members][:, :, members].reshape(-1, len(members))) / widths
        jumps = self.jumps[np.ix_(members, members)] / widths
        # A jump is at right angles to its kink, so what no jump explains runs along all of them.
        across = np.vstack([jumps, offsets[1:] - offsets[:-1]]).T
        along = offsets[0] - across @ np.linalg.lstsq(across, offsets[0], rcond=RESOLVED)[0]
        own = offsets.reshape(len(members), 2, -1).mean(1).diagonal()
        for shape in (along, np.sign(own), np.ones(len(members))):
            leads = offsets @ shape
            if max(leads.min(), -leads.max()) > ADEQUATE * np.abs(shape).max() > 0:
                steps = shape / widths
                yield steps / np.abs(steps).max() * self.lengths[members]


def _outside(comparer: Comparer, reading: Reading, around: Iterator[Comparer]) -> int | None:
    """An output or band in which the claim lies beyond both one-sided slopes, and the claims `around` too.

    Near a saddle-shaped kink, the slopes on its other faces are valid as well.
    """
    gap, line = reading.gap, (reading.entries, reading.direction, reading.slope)
    allowed = DISTINCT * gap.error + max(comparer.tolerance.rtol, ADEQUATE) * np.abs(gap.claimed)
    is_wrong, side = gap.excess > allowed, np.sign(gap.claimed - gap.measured)
    while is_wrong.any() and (face := next(around, None)):
        is_wrong &= (
            side * (gap.claimed - face.claim.compare(*line, face.claim.weighed_like(gap)).claimed) > allowed
        )
    return int(np.argmax(is_wrong)) if is_wrong.any() else None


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
    moves = np.abs(reading.direction / comparer.lengths[reading.entries]) > ADEQUATE
    blamed = moves & (claims != 0) if claims[moves].any() else moves
    steps = reading.direction[blamed] * np.count_nonzero(blamed)
    return [
        WrongEntry(int(entry), output, got, got - excess / step, gap.error[row] / abs(step), _SHARED)
        for entry, got, step in zip(reading.entries[blamed], claims[blamed], steps, strict=True)
    ]
