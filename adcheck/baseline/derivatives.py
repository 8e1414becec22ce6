"""The part of a fingerprint that is of the derivative."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from adcheck.backends import open_backend
from adcheck.baseline.claims import Claim, claim_of
from adcheck.baseline.jacobians import Jacobian
from adcheck.baseline.nudging import RESIDUE, rounding_noise, single_precision_noise
from adcheck.baseline.readings import SAFETY, Precision
from adcheck.checking.layout import Layout
from adcheck.checking.subject import FirstOrder
from adcheck.differences.vectors import Vector
from adcheck.fingerprint import Fingerprint
from adcheck.precision import epsilon_of
from adcheck.problem import Problem
from adcheck.results import Check
from adcheck_engine.extend import default_rtol


class _Taken(NamedTuple):
    matrix: np.ndarray
    noise: np.ndarray


class Derivatives:
    """Those of one problem. A function `is_numb` if it takes float64 and computes in float32."""

    def __init__(self, problem: Problem, is_numb: bool) -> None:
        self._problem, self._is_numb = problem, is_numb
        # The latest that was taken whole. The next mode usually claims the same.
        self._latest: tuple[_Taken, Precision, Fingerprint] | None = None

    def added_to(self, found: Fingerprint, first: FirstOrder, check: Check) -> Fingerprint:
        problem, inputs = self._problem, first.inputs
        if check.backend != first.backend.name:
            first = copy.copy(first)
            first.backend = open_backend(check.backend, problem)
        claim = claim_of(first, check.derivative)
        epsilon = max(inputs.epsilon, first.output.layout.epsilon, *map(epsilon_of, claim.dtypes))
        rtol = usual_rtol(first, claim.dtypes) if problem.rtol is None else problem.rtol
        precision, jacobian = (
            Precision.held_to(rtol, problem.atol, epsilon),
            Jacobian(claim.linear, inputs, claim.outputs),
        )

        if self._latest and self._latest[1] == precision and jacobian.is_like(*self._latest[0], epsilon):
            taken, _, like = self._latest
            if jacobian.form == like.form and not found.unresolved:
                return replace(like, rtol=found.rtol, unresolved=0)
        else:
            taken = self._take(jacobian, claim, inputs, epsilon)
        found = replace(found, gradient=jacobian.readings(*taken, precision), form=jacobian.form)
        if found.unresolved:
            found.unresolved = max(0, found.unresolved - _residues(taken, jacobian, epsilon))
        if not jacobian.is_listed:
            found.checksums = jacobian.checksums(*taken, precision)
        if jacobian.is_whole:
            self._latest = taken, precision, found
        elif claim.is_a_matrix:
            whole = Jacobian(claim.linear, inputs, claim.outputs, whole=True)
            found.matrix = whole.readings(*self._take(whole, claim, inputs, epsilon), precision)
        return found

    def _take(self, jacobian: Jacobian, claim: Claim, inputs: Layout, epsilon: float) -> _Taken:
        def again(point: Vector, factor: float) -> np.ndarray:
            return jacobian.matrix(claim.linearize(point), factor)

        matrix = jacobian.matrix(claim.linear)
        noise = rounding_noise(matrix, again, inputs, epsilon)
        if self._is_numb:
            noise = np.maximum(noise, single_precision_noise(matrix, again, inputs))
        return _Taken(matrix, noise)


def usual_rtol(first: FirstOrder, dtypes: Sequence[Any] = ()) -> float:
    blocks = (*first.inputs.blocks, *first.output.layout.blocks)
    return max(map(default_rtol, {*dtypes, *(block.dtype for block in blocks)}))


def _residues(taken: _Taken, jacobian: Jacobian, epsilon: float) -> int:
    """How many inputs have a slope that is only rounding error. Whether a zero comes out exact is luck."""
    sizes = np.abs(taken.matrix)
    is_residue = (sizes > 0) & (sizes <= SAFETY * taken.noise + RESIDUE * epsilon * sizes.max(initial=1))
    # A sum of columns does not tell which input it was.
    return int(np.count_nonzero(is_residue if jacobian.form == "column sums" else is_residue.any(0)))
