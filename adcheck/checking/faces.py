"""Where kinks cross, an entry has more slopes around the point than the two along its own axis.

At a tie of three, the median is flat along each axis, yet has a slope of 1 on some faces nearby.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from adcheck.checking.comparing import Comparer, Reading
from adcheck.differences.climbing import Goal
from adcheck.differences.line import Line
from adcheck.differences.slopes import Slope, measure_one_entry
from adcheck.differences.thresholds import ADEQUATE, DISTINCT, FACES_TRIED, FEW, MOST_LISTED, RESOLVED
from adcheck.differences.vectors import Vector


class Faces(NamedTuple):
    widened: Reading | None = None  # to take in the claim, if the function has such a slope nearby
    are_many: bool = False
    # Some lie beyond the entry's one-sided slopes, so a narrow one that suits the claim may have been missed.
    is_a_saddle: bool = False


def search_faces(comparer: Comparer, line: Line, reading: Reading, outputs: np.ndarray, got: Vector) -> Faces:
    """`got` is the claimed column, which lies beyond the slopes of `reading` in `outputs`."""
    search, slope = _Search(comparer, line, reading.slope, outputs, got), reading.slope
    if not search.jumps():
        return Faces()
    width = slope.width + np.zeros(len(got))
    may_be_tied = not width.any() and int(search.is_tied.sum()) > 2
    is_found, columns, are_many, is_a_saddle = np.zeros(len(outputs), bool), [], False, False
    sides = width[outputs] / np.abs(search.offsets)
    # Around a stationary point the claims are all tiny, and differ smoothly. They are no faces.
    size = abs(comparer.claim.signature(line.entries)[0])
    for tried, (moved, room) in enumerate(search.points(may_be_tied)):
        # Two faces are those of the entry's own kink.
        columns.append(moved.claim.signature(line.entries)[0])
        are_many = int(np.sum(np.diff(np.sort(columns)) > RESOLVED * max(np.abs(columns).max(), size))) > 1
        if tried >= MOST_LISTED and not (are_many or may_be_tied or width.any()):
            break
        # The claim there says cheaply which faces are worth measuring.
        claimed = search.claimed(moved)
        drift = search.drift(moved, claimed)
        is_likely = (claimed - drift > 1 - ADEQUATE) & ~is_found
        # Claims that differ around the point are faces only if the function has those slopes.
        is_sample = are_many and tried < FEW and (np.abs(claimed) > RESOLVED).any()
        is_beyond = (np.abs(claimed) > sides + RESOLVED) & (are_many and not is_a_saddle)
        if is_likely.any() or is_sample or is_beyond.any():
            measured, doubt = search.measured(moved, room)
            is_flat = is_sample and (DISTINCT * (np.abs(measured) + doubt) < np.abs(claimed)).any()
            if is_flat or (is_likely & (measured - drift + doubt < 1 - ADEQUATE)).any():
                return Faces()
            is_found |= is_likely & (doubt < 1 / DISTINCT)
            is_a_saddle |= bool((is_beyond & (np.abs(measured - claimed) + doubt < RESOLVED)).any())
        if is_found.all():
            width[outputs] = np.abs(search.offsets)
            return Faces(comparer.beside(line, slope._replace(turn=np.copysign(width, slope.turn))))
    return Faces(None, are_many, is_a_saddle)


class _Search:
    """Slopes around the point are given as shares of the way from the measured slope to the claim."""

    def __init__(
        self, comparer: Comparer, line: Line, slope: Slope, outputs: np.ndarray, got: Vector
    ) -> None:
        self.comparer, self.line, self.outputs, self.entry = comparer, line, outputs, int(line.entries[0])
        self.base, self.offsets = slope.value[outputs], (got * line.span - slope.value)[outputs]
        self.distance = comparer.probe.space.epsilon ** (1 / 3)
        self.is_tied = comparer.probe.point == comparer.probe.point[self.entry]
        # Tied entries are spread this far, so that the rise between two of them stands out from the noise.
        least = self.is_tied.sum() * DISTINCT**2 * slope.floor[outputs[0]] / abs(self.offsets[0])
        self.spread = min(max(self.distance, least), RESOLVED)

    def _shares(self, slopes: Vector) -> Vector:
        return (slopes - self.base) / self.offsets

    def claimed(self, moved: Comparer) -> Vector:
        claims = moved.claim.entries_of(moved.claim.linear, self.entry, self.outputs)
        return self._shares(claims * self.line.span)

    def jumps(self) -> bool:
        """Whether the claim changes as the entry leaves the point. That of a face nearby would."""
        move = self.distance * self.line.span
        beside = (self.comparer.claimed_beside(self.entry, each, self.outputs) for each in (move, -move))
        return not all((self._shares(each * self.line.span) > 1 / 2).all() for each in beside)

    def drift(self, moved: Comparer, claimed: Vector) -> Vector:
        """What a face's slope owes to the function's curvature between the point and `moved`."""
        if not (claimed > 1 / 2).any():
            return np.zeros(len(claimed))
        midway = (self.comparer.probe.point + moved.probe.point) / 2
        halfway = self._shares(self.comparer.claimed_at(midway, self.entry, self.outputs) * self.line.span)
        drift = 2 * (claimed - halfway)
        # More than half is another face, unless the claim rises evenly from its share of 1 at the point.
        is_even = np.abs(claimed - drift - 1) < np.abs(drift) / 2
        return np.where((np.abs(drift) < 1 / 2) | is_even, drift, 0)

    def measured(self, moved: Comparer, room: float) -> tuple[Vector, Vector]:
        """With its error."""
        there = measure_one_entry(
            moved.line(self.line.entries, self.line.direction, room / DISTINCT),
            Goal(self.distance, RESOLVED * float(np.abs(self.offsets).min())),
        )
        return self._shares(there.value[self.outputs]), there.error[self.outputs] / np.abs(self.offsets)

    def points(self, may_be_tied: bool) -> Iterator[tuple[Comparer, float]]:
        """Each with the step that it likely has room for."""
        if may_be_tied and (narrow := self._on_a_narrow_face()) and (wide := self._widened(narrow)):
            yield wide, self.spread
        # The more entries there are, the nearer the next kink may be.
        for moved in points_around(self.comparer, self.distance):
            yield moved, self.distance / len(self.is_tied)

    def _widened(self, moved: Comparer) -> Comparer | None:
        """The entries that were tied with this one make room for it to be measured, and keep their order."""
        there = moved.probe.point
        away = np.sign(there - there[self.entry]) * self.is_tied
        return self.comparer.at(moved.probe.space.nearest(there + away * self.spread * self.line.span))

    def _on_a_narrow_face(self) -> Comparer | None:
        """Among many tied entries, one holds a given rank over so short a way that chance seldom meets it.

        As the entry passes all the others, the function rises there by more than the claims on either side
        explain. The half with more of that rise is kept.
        """
        comparer, entry, output = self.comparer, self.entry, self.outputs[0]
        start, way = comparer.probe.point[entry], self.spread * self.line.span
        point = comparer.probe.point + way * self.is_tied * _ramp(comparer)

        def at(place: float) -> Comparer | None:
            point[entry] = start + place * way
            return comparer.at(comparer.probe.space.nearest(point.copy()))

        def unexplained(behind: Comparer, ahead: Comparer) -> float:
            steps = (ahead.probe.point[entry] - behind.probe.point[entry]) / self.line.span
            slope = self.base[0] + self.offsets[0] * (shares[behind] + shares[ahead]) / 2
            return (ahead.probe.value[output] - behind.probe.value[output] - slope * steps) / self.offsets[0]

        low, high = -1 / 2, 3 / 2
        behind, ahead = at(low), at(high)
        if not (behind and ahead):
            return None
        shares = {each: self.claimed(each)[0] for each in (behind, ahead)}
        for _ in range(len(point).bit_length() + FEW):
            if not (middle := at(place := (low + high) / 2)):
                return None
            shares[middle] = self.claimed(middle)[0]
            if shares[middle] > 1 / 2:
                return middle
            if unexplained(behind, middle) > unexplained(middle, ahead):
                high, ahead = place, middle
            else:
                low, behind = place, middle
        return None


def _ramp(comparer: Comparer) -> Vector:
    """From 0 to 1. As a move, it puts tied entries in their own order, about evenly apart."""
    count = len(comparer.lengths)
    return (np.arange(count) + comparer.rng.uniform(1 / 2, 1, count)) / count


def points_around(comparer: Comparer, distance: float) -> Iterator[Comparer]:
    probe, count = comparer.probe, len(comparer.lengths)
    # Most code breaks a tie by the entries' order, so those faces come first.
    ramp = _ramp(comparer) * comparer.lengths.min()
    for tried in range(FACES_TRIED):
        move = (ramp, -ramp)[tried] if tried < 2 else comparer.lengths * comparer.rng.normal(size=count)
        if moved := comparer.at(probe.space.nearest(probe.point + distance * move)):
            yield moved
