"""The part of a fingerprint that is of the derivative."""

import functools
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from adcheck.backends import registry
from adcheck.baseline.claims import Claim, claim_of
from adcheck.baseline.jacobians import MOST_ENTRIES, Jacobian
from adcheck.baseline.matrices import Matrix
from adcheck.baseline.nudging import RESIDUE, Again, rounding_noise, single_precision_noise
from adcheck.baseline.readings import SAFETY, Precision, readings_of
from adcheck.baseline.residues import cast_residues, faint_and_bits
from adcheck.checking.layout import Layout
from adcheck.checking.subject import FirstOrder
from adcheck.fingerprint import Fingerprint
from adcheck.precision import SINGLE_EPSILON, epsilon_of, is_double
from adcheck.problem import Problem
from adcheck.results import Check
from adcheck_engine.extend import default_rtol

_rtol_of = functools.cache(default_rtol)


class _Taken(NamedTuple):
    matrix: np.ndarray
    noise: np.ndarray


class Derivatives:
    """Those of one problem. A function `is_numb` if it takes float64 and computes in float32."""

    def __init__(self, problem: Problem, is_numb: bool, most_entries: int = MOST_ENTRIES) -> None:
        """The products that are taken of a large Jacobian hold up to `most_entries` together."""
        self._problem, self._is_numb, self._most_entries = problem, is_numb, most_entries
        # The latest that was taken whole. The next mode usually claims the same.
        self._latest: tuple[_Taken, Precision, Fingerprint] | None = None

    def added_to(self, found: Fingerprint, first: FirstOrder, check: Check, seconds: float) -> Fingerprint:
        """`seconds` may go to taking a large one whole, once."""
        problem, inputs = self._problem, first.inputs
        claim = claim_of(first, check.derivative)
        epsilon = max([first.coarsest, *map(epsilon_of, claim.dtypes)])
        rtol = watched_rtol(first, epsilon, claim.dtypes) if problem.rtol is None else problem.rtol
        precision = Precision.held_to(rtol, problem.atol, epsilon)
        jacobian = Jacobian(claim.linear, inputs, claim.outputs, self._most_entries)

        def again(point: np.ndarray, factor: float) -> np.ndarray:
            return jacobian.matrix(claim.linearize(point), factor)

        # One product cannot show a tiny entry, so code of the user's own is always taken for itself.
        is_own_code = check.rules or registry.get(check.backend).is_hand_written
        latest = self._latest if self._latest and self._latest[1] == precision and not is_own_code else None
        if latest and jacobian.is_like(*latest[0], epsilon):
            taken, _, like = latest
            if jacobian.form == like.form and not (found.unresolved or like.matrix):
                return replace(like, rtol=found.rtol, unresolved=0)
        else:
            taken = self._take(jacobian.matrix(claim.linear), again, inputs, epsilon)
        found = replace(
            found,
            gradient=jacobian.readings(*taken, precision),
            form=jacobian.form,
            is_half=precision.is_half,
        )
        if found.unresolved:
            found.unresolved = max(0, found.unresolved - _residues(taken, jacobian, epsilon))
        if not jacobian.is_listed:
            found.checksums = jacobian.checksums(*taken, precision)
            found.faint, found.bits = faint_and_bits(taken.matrix)
        if not jacobian.is_whole or claim.is_summed:
            with suppress(Exception):  # if a baseline has it, it will miss it
                found = self._with_whole(found, claim, inputs, precision, seconds)
        elif found.form == "columns" and claim.outputs.size > 1 and not precision.is_half:
            found = _with_matrix(found, taken, precision)
        if jacobian.is_whole and not is_own_code:
            self._latest = taken, precision, found
        return found

    def _with_whole(
        self, found: Fingerprint, claim: Claim, inputs: Layout, precision: Precision, seconds: float
    ) -> Fingerprint:
        if precision.is_half and not claim.is_a_matrix:  # the noise of so many entries would hide each
            return found
        whole = Matrix(claim, inputs)
        if (is_slow := whole.is_slow(seconds)) is None:
            return found
        taken = self._take(whole.at(inputs.point, 1.0), whole.at, inputs, precision.epsilon)
        return _with_matrix(replace(found, is_slow=is_slow), taken, precision)

    def _take(self, matrix: np.ndarray, again: Again, inputs: Layout, epsilon: float) -> _Taken:
        noise = rounding_noise(matrix, again, inputs, epsilon)
        if self._is_numb:
            noise = np.maximum(noise, single_precision_noise(matrix, again, inputs))
        return _Taken(matrix, noise if is_double(epsilon) else np.maximum(noise, cast_residues(matrix)))


def _with_matrix(found: Fingerprint, taken: _Taken, precision: Precision) -> Fingerprint:
    readings = readings_of(taken.matrix.ravel(), taken.noise.ravel(), precision, lambda at: f"entry {at}")
    faint, bits = faint_and_bits(taken.matrix)
    return replace(found, matrix=readings, faint=faint, bits=bits)


def usual_rtol(first: FirstOrder, dtypes: Sequence[Any] = ()) -> float:
    blocks = (*first.inputs.blocks, *first.output.layout.blocks)
    return max(map(_rtol_of, {*dtypes, *(block.dtype for block in blocks)}))


def watched_rtol(first: FirstOrder, epsilon: float, dtypes: Sequence[Any] = ()) -> float:
    """Half precision has no digits to spare, so there a number may move by its rounding alone."""
    return epsilon if epsilon > SINGLE_EPSILON else max(usual_rtol(first, dtypes), RESIDUE * epsilon)


def _residues(taken: _Taken, jacobian: Jacobian, epsilon: float) -> int:
    """How many inputs have a slope that is only rounding error. Whether a zero comes out exact is luck."""
    sizes = np.abs(taken.matrix)
    is_residue = (sizes > 0) & (sizes <= SAFETY * taken.noise + RESIDUE * epsilon * sizes.max(initial=1))
    # A sum of columns does not tell which input it was.
    return int(np.count_nonzero(is_residue if jacobian.form == "column sums" else is_residue.any(0)))
