"""`scipy.linalg`: functions of a matrix, and the equations whose unknown is one."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from ...core.aliases import Array
from ...core.nonlinear import Nonlinear
from ...core.values import concrete
from ..solving import adjoint
from ..table import array, no_rule
from ..twins import without_derivative
from .twins import exact_result, refined, twin_of

# For a norm of at most 1, the Padé approximant of this degree has the exponential's first derivatives to
# within rounding.
_DEGREE = 9
_PADE = [math.comb(_DEGREE, k) / math.perm(2 * _DEGREE, k) for k in range(_DEGREE + 1)]
_LOG_RADIUS, _LOG_NODES = 0.25, 10  # likewise for the logarithm, by quadrature, this near the identity
_MOST_ROOTS = 60


def _square(a: ArrayLike) -> Array:
    return np.atleast_2d(array(a))


def _one_matrix(a: ArrayLike) -> Array:
    if array(a).ndim > 2:
        no_rule("this function of a stack of matrices", "Call it for one matrix at a time")
    return _square(a)


def _identity(like: Array) -> Array:
    return np.eye(like.shape[-1], dtype=np.result_type(like.dtype, np.float32))


def _squarings(a: Array) -> np.integer:
    return np.maximum(np.frexp(np.max(np.sum(np.abs(a), -2), initial=0))[1], 0)


def exponential(a: Array) -> Array:
    """By scaling and squaring, which is smooth at repeated eigenvalues too."""
    squarings = int(concrete(without_derivative(_squarings, a)))
    a = a / 2**squarings
    square, power = a @ a, _identity(a)
    even, odd = _PADE[0] * power, _PADE[1] * power
    for k in range(2, _DEGREE, 2):
        power = power @ square
        even, odd = even + _PADE[k] * power, odd + _PADE[k + 1] * power
    odd = a @ odd
    result = np.linalg.solve(even - odd, even + odd)
    for _ in range(squarings):
        result = result @ result
    return result


@twin_of(linalg)
def expm(exact: Any, A: ArrayLike) -> Array:
    return exponential(_square(A))


for _name, _factor, _sign, _divisor in (
    ("cosm", 1j, 1, 2),
    ("sinm", 1j, -1, 2j),
    ("coshm", 1, 1, 2),
    ("sinhm", 1, -1, 2),
):

    def _of_exponentials(factor: complex = _factor, sign: int = _sign, divisor: complex = _divisor) -> Any:
        return lambda exact, A: (
            (expm(exact, factor * array(A)) + sign * expm(exact, -factor * array(A))) / divisor
        )

    twin_of(linalg, _name)(_of_exponentials())


def _solve_sylvester(a: Array, b: Array, q: Array) -> Array:
    dtype = np.result_type(a, b, q, np.float32)
    if not all(np.isfinite(each).all() for each in (a, b, q)):  # SciPy would raise
        return np.full(q.shape, np.nan, dtype)
    return linalg.solve_sylvester(*(each.astype(dtype) for each in (a, b, q)))


def _push_sylvester(tangents: Any, x: Array, a: Array, b: Array, q: Array) -> Array:
    da, db, dq = tangents
    terms = [dq, None if da is None else -(da @ x), None if db is None else -(x @ db)]
    return _SYLVESTER(a, b, sum(each for each in terms if each is not None))


class _Sylvester(Nonlinear):
    """The `x` for which `a @ x + x @ b` is `q`. All three cotangents share one solve."""

    def pull(self, g: Any, out: Any, args: Sequence[Any], wanted: Sequence[bool]) -> Sequence[Any]:
        of_q = self(args[0].T, args[1].T, g)
        parts = -(of_q @ out.T), -(out.T @ of_q), of_q
        return [part if want else None for part, want in zip(parts, wanted, strict=True)]


_SYLVESTER = _Sylvester(_solve_sylvester, _push_sylvester)


@twin_of(linalg)
def solve_sylvester(exact: Any, a: ArrayLike, b: ArrayLike, q: ArrayLike) -> Array:
    return _SYLVESTER(*map(_one_matrix, (a, b, q)))


@twin_of(linalg)
def solve_continuous_lyapunov(exact: Any, a: ArrayLike, q: ArrayLike) -> Array:
    return solve_sylvester(exact, a, adjoint(_square(a)), q)


@twin_of(linalg)
def solve_discrete_lyapunov(exact: Any, a: ArrayLike, q: ArrayLike, method: Any = None) -> Array:
    """The Cayley transform of `a` turns it into the continuous equation."""
    a = _one_matrix(a)
    inverse = np.linalg.inv(a + _identity(a))
    return solve_continuous_lyapunov(
        exact, inverse @ (a - _identity(a)), -2 * inverse @ _square(q) @ adjoint(inverse)
    )


def _riccati_terms(*matrices: ArrayLike) -> list[Array]:
    """SciPy insists that `q` and `r` are Hermitian, so only such changes of them have a meaning."""
    a, b, q, r = map(_one_matrix, matrices)
    return [a, b, (q + adjoint(q)) / 2, (r + adjoint(r)) / 2]


@twin_of(linalg)
def solve_continuous_are(exact: Any, a: Any, b: Any, q: Any, r: Any, balanced: bool = True) -> Array:
    a, b, q, r = _riccati_terms(a, b, q, r)

    def newton_step(x: Array) -> Array:
        gain = np.linalg.solve(r, adjoint(b) @ x)
        return solve_continuous_lyapunov(None, adjoint(a - b @ gain), -q - adjoint(gain) @ r @ gain)

    return refined(exact, newton_step)


@twin_of(linalg)
def solve_discrete_are(exact: Any, a: Any, b: Any, q: Any, r: Any, balanced: bool = True) -> Array:
    a, b, q, r = _riccati_terms(a, b, q, r)

    def newton_step(x: Array) -> Array:
        gain = np.linalg.solve(r + adjoint(b) @ x @ b, adjoint(b) @ x @ a)
        return solve_discrete_lyapunov(None, adjoint(a - b @ gain), q + adjoint(gain) @ r @ gain)

    return refined(exact, newton_step)


@twin_of(linalg)
def sqrtm(exact: Any, A: ArrayLike) -> Array:
    a = _one_matrix(A)
    return refined(_square(exact), lambda root: _SYLVESTER(root, root, a + root @ root))


def _is_near_the_identity(a: Array) -> np.bool:
    return np.linalg.norm(a - _identity(a), 1) <= _LOG_RADIUS


@twin_of(linalg)
def logm(exact: Any, A: ArrayLike) -> Array:
    a, roots = _one_matrix(A), 0
    while roots < _MOST_ROOTS and not concrete(without_derivative(_is_near_the_identity, a)):
        a, roots = sqrtm(exact_result(linalg.sqrtm, a), a), roots + 1
    gap, (nodes, weights) = a - _identity(a), np.polynomial.legendre.leggauss(_LOG_NODES)
    terms = np.linalg.solve(_identity(a) + (nodes[:, None, None] + 1) / 2 * gap, gap)
    return 2.0 ** (roots - 1) * np.tensordot(weights, terms, 1)


@twin_of(linalg)
def fractional_matrix_power(exact: Any, A: ArrayLike, t: ArrayLike) -> Array:
    return exponential(array(t) * logm(None, A))


@twin_of(linalg)
def polar(exact: Any, a: ArrayLike, side: str = "right") -> Any:
    a = _one_matrix(a)
    if side == "right":
        stretch = sqrtm(exact[1], adjoint(a) @ a)
        return a @ np.linalg.inv(stretch), stretch
    stretch = sqrtm(exact[1], a @ adjoint(a))
    return np.linalg.solve(stretch, a), stretch
