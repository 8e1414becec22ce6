"""A claim's own rounding, told apart from a formula that breaks down at the point."""

from collections.abc import Callable, Sequence

import numpy as np

from adcheck.checking.comparing import Comparer, Reading
from adcheck.differences.thresholds import (
    ADEQUATE,
    BESIDE_A_TIE,
    BEYOND_DOUBT,
    CLEAN,
    COARSE,
    CONVICTING,
    DISTINCT,
    MARGIN,
    NUDGES,
    RESIDUE,
    RESOLVED,
    ROUNDING_OF_VALUE,
    STEADINESS_SAMPLES,
    TREADS,
)
from adcheck.differences.vectors import Vector, typical
from adcheck.precision import is_double


class ClaimRounding:
    def __init__(self, comparer: Comparer) -> None:
        self.comparer, self.probe, self.nudge = comparer, comparer.probe, comparer.claim.rounding

    def at(self, reading: Reading, outputs: np.ndarray, got: Vector, gaps: Vector) -> tuple[Vector, Vector]:
        """The gap that it explains in each output; and whether the claim is off at the point alone."""
        if not len(outputs):
            return np.zeros(0), np.zeros(0, bool)
        allowed, is_isolated = self._scatter(reading, outputs, got, gaps)
        breaks_down = gaps <= allowed
        breaks_down[breaks_down] = self.breaks_down(reading, outputs[breaks_down], gaps[breaks_down])
        tread = self._tread(int(reading.entries[0]), outputs, got, gaps)
        return np.where(breaks_down, 0, allowed) + tread, is_isolated | breaks_down

    def _scatter(
        self, reading: Reading, outputs: np.ndarray, got: Vector, gaps: Vector
    ) -> tuple[Vector, Vector]:
        """How far the claim scatters when the point moves in its last bits; and where only the point is off.

        Scaling the point keeps its zeros and ties. A claim that is wrong at one special value differs from
        its neighbours too, but they agree with each other.
        """
        probe, entry, length = self.probe, int(reading.entries[0]), float(reading.direction[0])
        # A function that rounds inside has coarser last bits, but a nudge stays far short of a step.
        shortest = (
            float(reading.slope.reach[outputs].min()) * length / probe.sizes[entry] * ADEQUATE / NUDGES[-1]
        )
        unit, samples = self._below_a_real_move(min(2 * probe.precision, shortest), outputs), []

        def shift_at(nudge: float) -> Vector:
            point = probe.point * (1 + nudge * unit)
            point[entry] = point[entry] or nudge * RESIDUE**0.5 * length
            return self.comparer.claimed_at(point, entry, outputs) - got

        for nudge in NUDGES:
            samples.append(shift_at(nudge))
            if len(samples) > 1 and (BEYOND_DOUBT * np.abs(samples) <= gaps).all():
                return np.zeros(len(outputs)), np.zeros(len(outputs), bool)
        (offset, rise), scatter = _trend(NUDGES, np.nan_to_num(samples, posinf=0, neginf=0))
        # Among many outputs, so few samples lie nearly in line in one by chance.
        scatter = np.clip(typical(scatter), scatter, DISTINCT * scatter)
        allowed = DISTINCT * (2 * scatter + np.abs(rise) * self.nudge / unit / MARGIN)
        is_plain = gaps * length <= COARSE * self.nudge * (probe.magnitude + self.comparer.moves)[outputs]
        is_doubted = (gaps <= allowed) & ~is_plain & (COARSE * NUDGES[-1] * unit < RESOLVED)
        is_singular = _fades(shift_at, scatter, is_doubted)
        return np.where(is_singular, 0, allowed), is_singular | (np.abs(offset) > gaps / 2)

    def _below_a_real_move(self, unit: float, outputs: np.ndarray) -> float:
        """The noise of a sensitive input passes for coarse last bits, but it has fine ones of its own."""
        probe = self.probe
        while unit > DISTINCT * self.nudge:
            moves = np.abs(probe.change(slice(None), unit * probe.point) / probe.noise)[outputs]
            if (excess := np.nanmax(moves, initial=0) / DISTINCT**2) < DISTINCT:
                break
            unit /= excess
        return max(unit, self.nudge)

    def breaks_down(self, reading: Reading, outputs: np.ndarray, gaps: Vector) -> Vector:
        """Whether a claim that is far off is right once the entry has moved by a few hundred floats.

        Neither rounding nor a feature of the function ends that soon. A formula that breaks down at a tie
        does, as one does that divides by the gap between two eigenvalues.
        """
        probe, entry, length = self.probe, int(reading.entries[0]), float(reading.direction[0])
        slope, size = reading.slope.value[outputs] / length, probe.sizes[entry]
        if not probe.is_hint[entry]:  # so it has no floats of its own to count
            size = max(length, probe.sizes.max())
        is_material = np.abs(slope) * max(length, size) > ROUNDING_OF_VALUE * self.comparer.moves[outputs]
        is_right = is_material & (gaps > ADEQUATE * np.abs(slope))
        is_right &= is_double(self.nudge) and not np.any(reading.slope.width)
        for count, floats in enumerate(np.geomspace(*BESIDE_A_TIE, STEADINESS_SAMPLES)):
            if not is_right.any():
                break
            beside = self.comparer.claimed_beside(entry, (-1) ** count * floats * self.nudge * size, outputs)
            is_right &= DISTINCT * np.abs(beside - slope) < gaps
        return is_right

    def _tread(self, entry: int, outputs: np.ndarray, got: Vector, gaps: Vector) -> Vector:
        """A claim whose terms cancel, as in `tanh(x)**2 - 1`, moves in jumps. Those are its rounding."""
        most = np.minimum(CLEAN * self.nudge, RESOLVED * np.abs(got))
        jumps, nudge = np.zeros(len(got)), self.nudge
        while ((jumps == 0) & (gaps <= most)).any() and (nudge := nudge * TREADS) < RESOLVED:
            shifts = np.abs(self.comparer.claimed_at(self.probe.point * (1 + nudge), entry, outputs) - got)
            jumps = np.where((jumps == 0) & (shifts > CLEAN * self.nudge * np.abs(got)), shifts, jumps)
        return np.minimum(CONVICTING * jumps, most)


def _trend(nudges: Sequence[float], shifts: np.ndarray) -> tuple[np.ndarray, Vector]:
    """The straight line through each output's shifts, and how far they scatter about it."""
    trend = np.polynomial.polynomial.polyfit(nudges, shifts, 1)
    return trend, np.abs(shifts - np.polynomial.polynomial.polyval(nudges, trend).T).max(0)


def _fades(shift_at: Callable[[float], Vector], scatter: Vector, is_doubted: Vector) -> Vector:
    """Whether the scatter is gone a few thousand floats away. Rounding at the point would not be.

    It then comes from a formula that is singular at the point, as `expm1(k) / k` is at zero. The point has
    a case of its own, which that rounding does not excuse.
    """
    nudges: list[float] = []
    shifts = []
    for nudge in COARSE * np.geomspace(NUDGES[0], NUDGES[-1], STEADINESS_SAMPLES):
        if not is_doubted.any():
            break
        nudges.append(nudge)
        shifts.append(shift_at(nudge))
        is_doubted = is_doubted & np.isfinite(shifts[-1])
        if len(shifts) > 2:
            is_doubted &= TREADS * _trend(nudges, np.where(is_doubted, shifts, 0))[1] < scatter
    return is_doubted
