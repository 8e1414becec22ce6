"""`scipy.special`. Imported only once the user has imported that."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ...core.aliases import Array, Axis, Function
from ...core.frames import name_of
from ...core.rule_kinds import Elementwise
from ...core.values import has_derivative
from ..scalar_functions import series_near_zero
from ..table import DISCRETE, HANDLERS, array, no_rule
from ..twins import differentiated_as, twinned, without_derivative
from .incomplete import beta_tail, gamma_tail
from .twins import refined

_TWO_OVER_ROOT_PI, _ROOT_TWO_PI = 2 / math.sqrt(math.pi), math.sqrt(2 * math.pi)


def _slopes(function: Any, *slopes: Function | None) -> None:
    """`slope(y, *args)` is one partial derivative. None refuses that argument: it is not zero."""
    rule = Elementwise(function, *(slope and _times(slope) for slope in slopes))

    def handler(*args: object) -> Array:
        for position, (slope, arg) in enumerate(zip(slopes, args, strict=True), 1):
            if slope is None and has_derivative(arg):
                no_rule(f"argument {position} of {name_of(function).lstrip('_')}")
        return rule(*args)

    HANDLERS[function] = rule if all(slopes) else handler


def _times(slope: Function) -> Function:
    return lambda t, y, *args: t * slope(y, *args)


def _real(x: Array, name: str) -> Array:
    if x.dtype.kind == "c":
        no_rule(f"scipy.special.{name} of a complex number")
    return x


def _ratio(x: ArrayLike, y: Array) -> Array:
    """`x / y`, where 0 / 0 is 0 because `0 * log(y)` is defined to be constant."""
    return x / np.where((x == 0) & (y == 0), 1, y)


def _reciprocal_gamma_slope(y: Array, x: Array) -> Array:
    # At the poles of gamma the usual form is 0 * inf, and the reflected form is not.
    left = np.real(x) < 0.5
    direct, mirrored = np.where(left, 1, x), 1 - np.where(left, x, 0)
    turn = math.pi * (1 - mirrored)
    reflected = special.gamma(mirrored) * (np.cos(turn) - np.sin(turn) * special.psi(mirrored) / math.pi)
    return np.where(left, reflected, -special.rgamma(direct) * special.psi(direct))


def _log_ndtr_slope(y: Array, x: Array) -> Array:
    left = np.real(x) < 0
    tail = 2 / special.erfcx(np.where(left, x, 0) / -math.sqrt(2))
    return np.where(left, tail, np.exp(np.where(left, 0, -x * x / 2 - y))) / _ROOT_TWO_PI


def _gamma_density(y: Array, a: Any, x: Array) -> Array:
    return np.exp(special.xlogy(a - 1, x) - x - special.gammaln(a))


def _beta_density(y: Array, a: Any, b: Any, x: Array) -> Array:
    return np.exp(special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b))


def _log_beta_slope(a: Array, b: Array) -> Array:
    return special.psi(a) - special.psi(a + b)


_EXPREL_SLOPE = [(k + 1) / math.factorial(k + 2) for k in range(14)]

for _name in ("expm1", "log1p", "exp2", "cbrt"):
    HANDLERS[getattr(special, _name)] = HANDLERS[getattr(np, _name)].computed_by(getattr(special, _name))  # type: ignore[attr-defined]
_slopes(special.exp10, lambda y, x: y * math.log(10))
_slopes(
    special.exprel,
    lambda y, x: series_near_zero(x, _EXPREL_SLOPE, lambda x: (np.exp(x) - special.exprel(x)) / x),
)
_slopes(special.exp1, lambda y, x: -np.exp(-x) / x)
_slopes(special.expi, lambda y, x: np.exp(x) / x)

_slopes(special.expit, lambda y, x: y * special.expit(-x))
_slopes(special.log_expit, lambda y, x: special.expit(-x))
_slopes(special.logit, lambda y, x: 1 / (x * (1 - x)))
_slopes(special.xlogy, lambda y, a, b: np.log(b), lambda y, a, b: _ratio(a, b))
_slopes(special.xlog1py, lambda y, a, b: np.log1p(b), lambda y, a, b: _ratio(a, 1 + b))
_slopes(special.entr, lambda y, x: -1 - np.log(x))
_slopes(special.rel_entr, lambda y, a, b: np.log(a / b) + 1, lambda y, a, b: -_ratio(a, b))
_slopes(special.kl_div, lambda y, a, b: np.log(a / b), lambda y, a, b: 1 - _ratio(a, b))
_slopes(special.huber, lambda y, d, r: np.maximum(np.abs(r) - d, 0), lambda y, d, r: np.clip(r, -d, d))
_slopes(
    special.pseudo_huber,
    lambda y, d, r: y * y / (d * d * np.hypot(d, r)),
    lambda y, d, r: r * d / np.hypot(d, r),
)

_slopes(special.erf, lambda y, x: _TWO_OVER_ROOT_PI * np.exp(-x * x))
_slopes(special.erfc, lambda y, x: -_TWO_OVER_ROOT_PI * np.exp(-x * x))
_slopes(special.erfi, lambda y, x: _TWO_OVER_ROOT_PI * np.exp(x * x))
_slopes(special.erfcx, lambda y, x: 2 * x * y - _TWO_OVER_ROOT_PI)
_slopes(special.dawsn, lambda y, x: 1 - 2 * x * y)
_slopes(special.wofz, lambda y, x: 1j * _TWO_OVER_ROOT_PI - 2 * x * y)
_slopes(special.erfinv, lambda y, x: np.exp(y * y) / _TWO_OVER_ROOT_PI)
_slopes(special.erfcinv, lambda y, x: -np.exp(y * y) / _TWO_OVER_ROOT_PI)
_slopes(special.ndtr, lambda y, x: np.exp(-x * x / 2) / _ROOT_TWO_PI)
_slopes(special.ndtri, lambda y, x: np.exp(y * y / 2) * _ROOT_TWO_PI)
_slopes(special.log_ndtr, _log_ndtr_slope)

DISCRETE.add(special.gammasgn)
_slopes(special.gamma, lambda y, x: y * special.psi(x))
_slopes(special.rgamma, _reciprocal_gamma_slope)
_slopes(special.gammaln, lambda y, x: special.psi(x))
_slopes(special.loggamma, lambda y, x: special.psi(x))


class _WhichUfunc:
    """An argument that makes a ufunc return itself."""

    def __array_ufunc__(self, ufunc: np.ufunc, *args: object, **kwargs: object) -> np.ufunc:
        return ufunc


_ZETA = special.zeta(2, _WhichUfunc())  # which is a Python function around an unexported ufunc
_slopes(_ZETA, None, lambda y, s, q: -s * _ZETA(s + 1, q))
_slopes(special.psi, lambda y, x: _ZETA(2, _real(x, "psi")))
_slopes(special.betaln, lambda y, a, b: _log_beta_slope(a, b), lambda y, a, b: _log_beta_slope(b, a))
_slopes(special.beta, lambda y, a, b: y * _log_beta_slope(a, b), lambda y, a, b: y * _log_beta_slope(b, a))
_slopes(special.gammainc, None, _gamma_density)
_slopes(special.gammaincc, None, lambda y, a, x: -_gamma_density(y, a, x))
_slopes(special.betainc, None, None, _beta_density)
_slopes(special.betaincc, None, None, lambda y, a, b, x: -_beta_density(y, a, b, x))


def _also_in_its_shapes(function: Any, tail: Function, upper: bool) -> None:
    """The rule for constant shapes is much the quicker."""
    in_its_point, in_all = HANDLERS.pop(function), twinned(function, functools.partial(tail, upper=upper))
    HANDLERS[function] = lambda *args: (in_all if any(map(has_derivative, args[:-1])) else in_its_point)(
        *args
    )


_also_in_its_shapes(special.gammainc, gamma_tail, upper=False)
_also_in_its_shapes(special.gammaincc, gamma_tail, upper=True)
_also_in_its_shapes(special.betainc, beta_tail, upper=False)
_also_in_its_shapes(special.betaincc, beta_tail, upper=True)

_slopes(
    special.poch,
    lambda y, z, m: y * (special.psi(z + m) - special.psi(z)),
    lambda y, z, m: y * special.psi(z + m),
)
_slopes(
    special.binom,
    lambda y, n, k: y * (special.psi(n + 1.0) - special.psi(n - k + 1.0)),
    lambda y, n, k: y * (special.psi(n - k + 1.0) - special.psi(k + 1.0)),
)


@differentiated_as(special.lambertw)
def lambertw(z: ArrayLike, k: int = 0, tol: float = 1e-8) -> Array:
    return refined(
        without_derivative(special.lambertw, z, k), lambda w: (w * w + array(z) * np.exp(-w)) / (1 + w)
    )


def _bessel(general: Any, below: float, above: float, scaling: Function | None, *orders: object) -> None:
    """The slope at order `v` mixes the orders `v - 1` and `v + 1`. `orders` are the versions for 0 and 1."""

    def slope(y: Array, v: Any, x: ArrayLike) -> Array:
        mixed = below * general(v - 1.0, x) + above * general(v + 1.0, x)
        return mixed if scaling is None else mixed + scaling(y, x)

    _slopes(general, None, slope)
    for order, function in enumerate(orders):
        _slopes(function, lambda y, x, order=order: slope(y, order, x))


_bessel(special.jv, 0.5, -0.5, None, special.j0, special.j1)
_bessel(special.yv, 0.5, -0.5, None, special.y0, special.y1)
_bessel(special.iv, 0.5, 0.5, None, special.i0, special.i1)
_bessel(special.kv, -0.5, -0.5, None, special.k0, special.k1)
_bessel(special.ive, 0.5, 0.5, lambda y, x: -np.sign(_real(x, "ive")) * y, special.i0e, special.i1e)
_bessel(special.kve, -0.5, -0.5, lambda y, x: y, special.k0e, special.k1e)
_slopes(special.yn, None, lambda y, n, x: (special.yv(n - 1.0, x) - special.yv(n + 1.0, x)) / 2)
_slopes(special.kn, None, lambda y, n, x: (special.kv(n - 1.0, x) + special.kv(n + 1.0, x)) / -2)


def _box_cox(logarithm: Array, power: ArrayLike) -> Array:
    return logarithm * special.exprel(power * logarithm)


@differentiated_as(special.boxcox)
def boxcox(x: ArrayLike, power: ArrayLike) -> Array:
    return _box_cox(np.log(x), power)


@differentiated_as(special.boxcox1p)
def boxcox1p(x: ArrayLike, power: ArrayLike) -> Array:
    return _box_cox(np.log1p(x), power)


if hasattr(special, "softplus"):  # since SciPy 1.15
    differentiated_as(special.softplus)(lambda x: np.logaddexp(0, array(x)))


@differentiated_as(special.zeta)
def zeta(x: ArrayLike, q: ArrayLike = 1) -> Array:
    return _ZETA(array(x), array(q))


@differentiated_as(special.polygamma)
def polygamma(n: ArrayLike, x: ArrayLike) -> Array:
    n, x = array(n), array(x)
    if has_derivative(n):
        no_rule("argument 1 of polygamma")
    higher = (-1.0) ** (n + 1) * special.gamma(n + 1.0) * _ZETA(np.maximum(n, 1) + 1, x)
    return np.where(n == 0, special.psi(x), higher)


@differentiated_as(special.multigammaln)
def multigammaln(a: ArrayLike, d: int) -> Array:
    return np.sum(special.gammaln(array(a)[..., None] - np.arange(d) / 2), -1)


def _largest(a: Array, axis: Axis, weights: ArrayLike) -> Array:
    largest = np.max(np.where(weights == 0, -np.inf, np.real(a)), axis, keepdims=True, initial=-np.inf)
    return np.where(np.isfinite(largest), largest, 0)


@differentiated_as(special.logsumexp)
def logsumexp(
    a: ArrayLike,
    axis: Axis = None,
    b: ArrayLike | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Any:
    a = array(a) if b is None else np.broadcast_arrays(array(a), array(b))[0]
    shift = without_derivative(_largest, a, axis, 1 if b is None else array(b))
    terms = np.exp(a - shift) if b is None else np.exp(a - shift) * array(b)
    total = np.sum(terms, axis, keepdims=True)
    return (np.log(np.abs(total)) + shift, np.sign(total)) if return_sign else np.log(total) + shift


@differentiated_as(special.log_softmax)
def log_softmax(x: ArrayLike, axis: Axis = None) -> Array:
    return array(x) - logsumexp(x, axis)


@differentiated_as(special.softmax)
def softmax(x: ArrayLike, axis: Axis = None) -> Array:
    terms = np.exp(array(x) - without_derivative(_largest, array(x), axis, 1))
    return terms / np.sum(terms, axis, keepdims=True)
