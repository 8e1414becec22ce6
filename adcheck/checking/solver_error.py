"""What an iterative solver leaves in a right claim, and in the function, by stopping early."""

import functools

import numpy as np

from adcheck.checking.comparing import Comparer, Reading
from adcheck.differences.climbing import Goal
from adcheck.differences.line import Line
from adcheck.differences.switches import jumps_of_a_pull, lone_jumps
from adcheck.differences.thresholds import (
    ADEQUATE,
    COARSE,
    CONVICTING,
    DISTINCT,
    FULL_STEP,
    LONGEST_FIRST_STEP,
    MARGIN,
    RESOLVED,
    SAMPLE,
    SINGLE_SOLVER_ERROR,
    SOLVER_ERROR,
    TREADS,
)
from adcheck.differences.vectors import Vector, norm
from adcheck.precision import is_double


class SolverError:
    def __init__(self, comparer: Comparer) -> None:
        self.comparer, self.probe, self.claim = comparer, comparer.probe, comparer.claim
        self.is_loose = not is_double(comparer.claim.rounding)
        self.share = SINGLE_SOLVER_ERROR if self.is_loose else SOLVER_ERROR

    def added_to(
        self,
        allowed: Vector,
        line: Line,
        reading: Reading,
        outputs: np.ndarray,
        got: Vector,
        gaps: Vector,
        distance: float,
    ) -> Vector:
        """What is `allowed` already in these outputs. Their slopes hold over `distance`."""
        most, share = _most_from_a_solver(self.comparer, distance, self.share), SOLVER_ERROR
        solver = np.full(len(outputs), self._of_one_size(distance, gaps))
        if self.is_loose and ((gaps > allowed + solver) & (gaps <= allowed + most)).any():
            # That is so much that a clipped claim would pass for it, so the solver must show itself.
            proved = np.minimum(TREADS * self._jumps[outputs] / distance, most)
            solver, share = np.maximum(solver, proved), self.share if proved.any() else share
        solver *= got != 0

        def unless_a_slip(allowance: Vector, sizes: Vector) -> Vector:
            """`sizes` is the error that such a solver would leave in each output."""
            if not (is_excused := (gaps > allowed) & (gaps <= allowed + allowance)).any():
                return allowance
            is_a_slip = self._is_a_slip(line, reading, outputs, got, share)
            is_a_slip |= self._shows_in_its_row(reading, outputs, got, sizes, distance)
            return np.where(is_excused & is_a_slip, 0, allowance)

        allowed = allowed + unless_a_slip(solver, gaps)
        if not (is_open := (gaps > allowed) & (np.abs(got) + gaps <= DISTINCT * most)).any():
            return allowed
        # A first guess or a bracket moves a solver's result a little, and a right claim leaves that out.
        # Such an error jumps back whenever the solver takes one more step. A term that is missing does not.
        first = int(outputs[is_open][0])
        jumps = jumps_of_a_pull(line, self.comparer.offsets, first, most * distance)[outputs]
        pull = np.maximum(np.minimum(COARSE * jumps / distance, most), TREADS * jumps / distance)
        # An output that jumps as far as it moves is all solver's error, so none of its entries is right.
        is_all_error = jumps > RESOLVED * (self.probe.magnitude + self.comparer.moves)[outputs]
        return allowed + unless_a_slip(pull, np.where(is_all_error, np.inf, gaps))

    def _of_one_size(self, distance: float, gaps: Vector) -> float:
        """An iterative solver leaves an error of one size in every entry, large and small.

        A slip in a small entry leaves the large ones exact. So the allowance is what most of them show.
        """
        most = _most_from_a_solver(self.comparer, distance, SOLVER_ERROR)
        if not (gaps <= most).any():
            return 0.0
        error, effect = self._error_in_large_entries
        return min(most, COARSE * min(error, effect / distance))

    @functools.cached_property
    def _jumps(self) -> Vector:
        """Where a solver takes one more step, as all inputs grow, or else as they move apart."""
        probe, largest = self.probe, SINGLE_SOLVER_ERROR * (self.probe.magnitude + self.comparer.moves)
        for factors in (1, self.comparer.random_factors(len(probe.point))):
            if (jumps := lone_jumps(probe, factors * self.comparer.offsets, largest)).any():
                break
        return jumps

    @functools.cached_property
    def _large_entries(self) -> dict[int, Reading]:
        comparer, largest = self.comparer, np.argsort(-np.nan_to_num(self.claim.sizes))[: 2 * SAMPLE - 1]
        return {
            int(each[0]): comparer.read(comparer.line(each, comparer.lengths[each]), Goal(FULL_STEP))
            for each in largest[:, None]
        }

    @functools.cached_property
    def _error_in_large_entries(self) -> tuple[float, float]:
        comparer, shown_in_each = self.comparer, []
        for entry, (*_, gap) in self._large_entries.items():
            is_tolerated = gap.excess <= comparer.tolerance.rtol * np.abs(gap.measured)
            shown = np.where(is_tolerated, np.maximum(gap.excess - CONVICTING * gap.error, 0), 0)
            moved = float(gap.in_each_output(shown).min() if gap.bands else shown.max())
            shown_in_each.append((moved / comparer.lengths[entry], moved))
        error, effect = np.median(shown_in_each, 0)
        return error, effect

    def _shows_in_its_row(
        self, reading: Reading, outputs: np.ndarray, got: Vector, gaps: Vector, distance: float
    ) -> Vector:
        """Whether an output's other entries show that its gap is no solver's, whatever other outputs show.

        They do if they are far more exact, or if the same negative factor is off in them: a solver that
        stops early may leave a whole output short, but does not turn it round.
        """
        shares, error = _shares(reading, outputs, got)
        shown, is_turned = np.full(len(outputs), np.nan), np.zeros(len(outputs), bool)
        for entry, other in self._large_entries.items():
            if entry == reading.entries[0]:
                continue
            claimed, length = self.claim.entries_of(self.claim.linear, entry, outputs), other.direction[0]
            slope, blur = other.slope.value[outputs], CONVICTING * other.slope.error[outputs]
            gap = np.abs(claimed * length - slope)
            # In an output that is nothing but a solver's error, entries are tiny without being right.
            bound = np.where(gap <= ADEQUATE * np.abs(slope) + blur, gap + blur, np.inf) / min(
                length, distance
            )
            shown = np.fmax(shown, np.where(np.abs(slope) > DISTINCT * blur, bound, np.nan))
            others, other_error = _shares(other, outputs, claimed)
            is_turned |= np.abs(others - shares) + error + other_error < -ADEQUATE * shares
        return is_turned | (gaps > COARSE * shown)

    def _is_a_slip(
        self, line: Line, reading: Reading, outputs: np.ndarray, got: Vector, share: float
    ) -> Vector:
        """Elsewhere a solver's error is as small, and is another share of the entry.

        A slip's is the same share, or else grows beyond any solver's as the entry leaves saturation.
        """
        comparer, entry, rtol = self.comparer, int(line.entries[0]), self.comparer.tolerance.rtol
        shares, error = _shares(reading, outputs, got)
        is_same = np.maximum(error, rtol) < RESOLVED * np.abs(shares - 1)
        # An error of under 1% would be no finding even if it grew.
        may_grow, grows = np.abs(shares - 1) > RESOLVED, np.zeros(len(outputs), bool)
        if not (is_same | may_grow).any() or len(self._elsewhere) < 2:
            return grows
        for moved in self._elsewhere:
            # A linear function poses the same problem to its solver everywhere.
            is_same &= not np.allclose(moved.claim.sizes, self.claim.sizes, rtol=ADEQUATE, atol=0)
            there = moved.read(moved.line(line.entries, line.direction), Goal(FULL_STEP))
            claimed = comparer.claimed_at(moved.probe.point, entry, outputs)
            other, other_error = _shares(there, outputs, claimed)
            is_same &= (
                np.abs(other - shares)
                <= np.minimum(error + other_error, RESOLVED * np.abs(shares - 1)) + rtol
            )
            gaps = (np.abs(other - 1) - MARGIN * other_error) * np.abs(claimed)
            grows |= (
                may_grow
                & (gaps > DISTINCT * _most_from_a_solver(moved, line.span, share))
                & ~np.any(there.slope.width)
            )
        return is_same | grows

    @functools.cached_property
    def _elsewhere(self) -> list[Comparer]:
        """At two opposite points, of which one is further from saturation."""
        comparer, probe = self.comparer, self.probe
        step = LONGEST_FIRST_STEP * np.abs(comparer.offsets) * comparer.random_factors(len(probe.sizes))
        return [
            moved
            for sign in (1, -1)
            if (moved := comparer.at(probe.space.nearest(probe.point + sign * step)))
        ]


def _most_from_a_solver(comparer: Comparer, distance: float, share: float) -> float:
    sizes, lengths = np.nan_to_num(comparer.claim.sizes, posinf=0), comparer.lengths
    return share * min(norm(sizes), norm(sizes * lengths) / distance)


def _shares(reading: Reading, outputs: np.ndarray, got: Vector) -> tuple[Vector, Vector]:
    """The slope as a multiple of the claim, and the error of that."""
    claimed = got * reading.direction[0]
    return reading.slope.value[outputs] / claimed, reading.slope.error[outputs] / np.abs(claimed)
