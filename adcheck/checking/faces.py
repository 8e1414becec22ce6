"""Where kinks cross, an entry has more slopes around the point than the two along its own axis.

At a tie of three, the median is flat along each axis, yet has a slope of 1 on some faces nearby.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from adcheck.checking.comparing import Comparer, Reading
from adcheck.differences.climbing import Goal
from adcheck.differences.line import Line
from adcheck.differences.slopes import measure_one_entry
from adcheck.differences.thresholds import ADEQUATE, DISTINCT, FACES_TRIED, FEW, MOST_LISTED, RESOLVED
from adcheck.differences.vectors import Vector


class Faces(NamedTuple):
    widened: Reading | None = None  # to take in the claim, if the function has such a slope nearby
    are_many: bool = False  # so one that suits the claim may have been missed


def search_faces(comparer: Comparer, line: Line, reading: Reading, outputs: np.ndarray, got: Vector) -> Faces:
    """`got` is the claimed column, which lies beyond the slopes of `reading` in `outputs`."""
    slope, distance = reading.slope, comparer.probe.space.epsilon ** (1 / 3)
    width, offsets = slope.width + np.zeros(len(got)), (got * line.span - slope.value)[outputs]

    def shares(slopes: Vector) -> Vector:
        """Of the way from the measured slope to the claim."""
        return (slopes - slope.value[outputs]) / offsets

    point = comparer.probe.point
    may_be_tied = not width.any() and np.count_nonzero(point == point[line.entries]) > 2
    is_found, columns, are_many = np.zeros(len(outputs), bool), [], False
    # Around a stationary point the claims are all tiny, and differ smoothly. They are no faces.
    size = abs(comparer.claim.signature(line.entries)[0])
    for tried, moved in enumerate(points_around(comparer, distance)):
        # Two faces are those of the entry's own kink.
        columns.append(moved.claim.signature(line.entries)[0])
        are_many = int(np.sum(np.diff(np.sort(columns)) > RESOLVED * max(np.abs(columns).max(), size))) > 1
        if tried >= MOST_LISTED and not (are_many or may_be_tied):
            break
        # The claim there says cheaply which faces are worth measuring.
        claimed = moved.claim.entries_of(moved.claim.linear, int(line.entries[0]), outputs) * line.span
        is_likely = (shares(claimed) > 1 - ADEQUATE) & ~is_found
        # Claims that differ around the point are faces only if the function has those slopes.
        is_sample = are_many and tried < FEW and (np.abs(shares(claimed)) > RESOLVED).any()
        if is_likely.any() or is_sample:
            # The more entries there are, the nearer the next kink may be.
            step = distance / DISTINCT / len(point)
            there = measure_one_entry(
                moved.line(line.entries, line.direction, step),
                Goal(distance, RESOLVED * float(np.abs(offsets).min())),
            )
            doubt = there.error[outputs] / np.abs(offsets)
            if (is_likely & (shares(there.value[outputs]) + doubt < 1 - ADEQUATE)).any():
                return Faces()
            is_flat = (
                DISTINCT * (np.abs(shares(there.value[outputs])) + doubt) < np.abs(shares(claimed))
            ).any()
            if is_sample and is_flat:
                return Faces()
            is_found |= is_likely & (doubt < 1 / DISTINCT)
        if is_found.all():
            width[outputs] = np.abs(offsets)
            return Faces(comparer.beside(line, slope._replace(turn=np.copysign(width, slope.turn))))
    return Faces(None, are_many)


def points_around(comparer: Comparer, distance: float) -> Iterator[Comparer]:
    probe, count = comparer.probe, len(comparer.lengths)
    # Most code breaks a tie by the entries' order, so those faces come first.
    ramp = (np.arange(count) + comparer.rng.uniform(1 / 2, 1, count)) / count * comparer.lengths.min()
    for tried in range(FACES_TRIED):
        move = (ramp, -ramp)[tried] if tried < 2 else comparer.lengths * comparer.rng.normal(size=count)
        if moved := comparer.at(probe.space.nearest(probe.point + distance * move)):
            yield moved
