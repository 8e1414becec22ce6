"""The formulas of the common families of `scipy.stats`, at location 0 and scale 1, inside the support."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special as sp

from ...core.aliases import Array, Function
from ...core.values import detached

_LOG_ROOT_TWO_PI, _LOG_2 = math.log(2 * math.pi) / 2, math.log(2)


class Family(NamedTuple):
    """Each formula takes the point and then the shapes."""

    log_density: Function
    cdf: Function | None = None
    sf: Function | None = None
    # Only where the logarithm of the above would underflow in a tail.
    logcdf: Function | None = None
    logsf: Function | None = None


def _symmetric(log_density: Function, cdf: Function, logcdf: Function | None = None) -> Family:
    def mirrored(formula: Function) -> Function:
        return lambda z, *shapes: formula(-z, *shapes)

    return Family(log_density, cdf, mirrored(cdf), logcdf, logcdf and mirrored(logcdf))


def _by_hazard(log_density: Function, hazard: Function) -> Family:
    """From the cumulative hazard, which is minus the logarithm of the survival function."""
    return Family(
        log_density,
        lambda *args: -np.expm1(-hazard(*args)),
        lambda *args: np.exp(-hazard(*args)),
        logsf=lambda *args: -hazard(*args),
    )


def _reflected(family: Family) -> Family:
    """Of minus the variable."""
    swapped = family.log_density, family.sf, family.cdf, family.logsf, family.logcdf
    return Family(*(f and (lambda z, *shapes, f=f: f(-z, *shapes)) for f in swapped))  # type: ignore[arg-type]


def _transformed(base: Family, to_base: Function, log_slope: Function, increasing: bool = True) -> Family:
    """Of a variable whose `to_base(z, *shapes)` gives a point and the shapes of another family."""
    tails = base[1:] if increasing else (base.sf, base.cdf, base.logsf, base.logcdf)
    return Family(
        lambda *args: base.log_density(*to_base(*args)) + log_slope(*args),
        *(f and (lambda *args, f=f: f(*to_base(*args))) for f in tails),
    )


def _log_normal(z: Array) -> Array:
    return -z * z / 2 - _LOG_ROOT_TWO_PI


def _log_student(z: Array, df: Array) -> Array:
    return -(df + 1) / 2 * np.log1p(z * z / df) - np.log(df) / 2 - sp.betaln(df / 2, 0.5)


def _student_cdf(z: Array, df: Array) -> Array:
    """As a beta variable on (0, 1) that is smooth in `z`, even at zero."""
    root = np.sqrt(df + z * z)
    return sp.betainc(
        df / 2, df / 2, np.where(z < 0, df / (2 * root * (root + np.abs(z))), (root + z) / (2 * root))
    )


def _laplace_cdf(z: Array) -> Array:
    return np.where(z < 0, np.exp(np.where(z < 0, z, 0)) / 2, 1 - np.exp(np.where(z < 0, 0, -z)) / 2)


def _log1p_over(c: Array, z: Array) -> Array:
    """`log1p(c * z) / c`, which is smooth at `c = 0`."""
    logarithm = np.log1p(c * z)
    return z / sp.exprel(logarithm)


def _normal_mass(a: Any, b: Any) -> Array:
    """Between two ends, of which either may be infinite. Each tail is taken where it is small."""
    a, b = (np.where(np.isinf(end), detached(end), end) for end in (a, b))  # an infinite one does not move
    is_right = a > 0
    return sp.ndtr(np.where(is_right, -a, b)) - sp.ndtr(np.where(is_right, -b, a))


def _inverse_gaussian_cdf(z: Array, mu: Array, sign: int) -> Array:
    root = np.sqrt(z)
    return sp.ndtr(sign * (z / mu - 1) / root) + sign * np.exp(2 / mu + sp.log_ndtr(-(z / mu + 1) / root))


_NORMAL = _symmetric(_log_normal, sp.ndtr, sp.log_ndtr)
_LOGISTIC = _symmetric(lambda z: sp.log_expit(z) + sp.log_expit(-z), sp.expit, sp.log_expit)
_CAUCHY = _symmetric(lambda z: -np.log1p(z * z) - math.log(math.pi), lambda z: np.arctan2(1, -z) / math.pi)
_GUMBEL_LEFT = _by_hazard(lambda z: z - np.exp(z), np.exp)
_GAMMA = Family(
    lambda z, a: sp.xlogy(a - 1, z) - z - sp.gammaln(a),
    lambda z, a: sp.gammainc(a, z),
    lambda z, a: sp.gammaincc(a, z),
)
_BETA = Family(
    lambda z, a, b: sp.xlogy(a - 1, z) + sp.xlog1py(b - 1, -z) - sp.betaln(a, b),
    lambda z, a, b: sp.betainc(a, b, z),
    lambda z, a, b: sp.betainc(b, a, 1 - z),
)
_BETA_PRIME = _transformed(_BETA, lambda z, a, b: (z / (1 + z), a, b), lambda z, a, b: -2 * np.log1p(z))

CONTINUOUS = {
    "norm": _NORMAL,
    "logistic": _LOGISTIC,
    "cauchy": _CAUCHY,
    "t": _symmetric(_log_student, _student_cdf),
    "laplace": _symmetric(lambda z: -np.abs(z) - _LOG_2, _laplace_cdf),
    "uniform": Family(lambda z: 0 * z, lambda z: z, lambda z: 1 - z),
    "expon": _by_hazard(lambda z: -z, lambda z: z),
    "rayleigh": _by_hazard(lambda z: np.log(z) - z * z / 2, lambda z: z * z / 2),
    "weibull_min": _by_hazard(lambda z, c: np.log(c) + sp.xlogy(c - 1, z) - z**c, lambda z, c: z**c),
    "pareto": _by_hazard(lambda z, b: np.log(b) - (b + 1) * np.log(z), lambda z, b: b * np.log(z)),
    "lomax": _by_hazard(lambda z, c: np.log(c) - (c + 1) * np.log1p(z), lambda z, c: c * np.log1p(z)),
    "genpareto": _by_hazard(lambda z, c: -(1 + c) * _log1p_over(c, z), lambda z, c: _log1p_over(c, z)),
    "gumbel_l": _GUMBEL_LEFT,
    "gumbel_r": _reflected(_GUMBEL_LEFT),
    "genextreme": _transformed(
        _reflected(_GUMBEL_LEFT), lambda z, c: (_log1p_over(-c, z),), lambda z, c: -np.log1p(-c * z)
    ),
    "gamma": _GAMMA,
    "chi2": _transformed(_GAMMA, lambda z, df: (z / 2, df / 2), lambda z, df: -_LOG_2),
    "chi": _transformed(_GAMMA, lambda z, df: (z * z / 2, df / 2), lambda z, df: np.log(z)),
    "invgamma": _transformed(_GAMMA, lambda z, a: (1 / z, a), lambda z, a: -2 * np.log(z), increasing=False),
    "beta": _BETA,
    "betaprime": _BETA_PRIME,
    "f": _transformed(_BETA_PRIME, lambda z, n, d: (z * n / d, n / 2, d / 2), lambda z, n, d: np.log(n / d)),
    "lognorm": _transformed(_NORMAL, lambda z, s: (np.log(z) / s,), lambda z, s: -np.log(s * z)),
    "fisk": _transformed(_LOGISTIC, lambda z, c: (c * np.log(z),), lambda z, c: np.log(c / z)),
    "halfnorm": Family(
        lambda z: _log_normal(z) + _LOG_2, lambda z: sp.erf(z / math.sqrt(2)), lambda z: 2 * sp.ndtr(-z)
    ),
    "halfcauchy": Family(
        lambda z: _CAUCHY.log_density(z) + _LOG_2,
        lambda z: 2 / math.pi * np.arctan(z),
        lambda z: 2 / math.pi * np.arctan2(1, z),
    ),
    "truncnorm": Family(
        lambda z, a, b: _log_normal(z) - np.log(_normal_mass(a, b)),
        lambda z, a, b: _normal_mass(a, z) / _normal_mass(a, b),
        lambda z, a, b: _normal_mass(z, b) / _normal_mass(a, b),
    ),
    "invgauss": Family(
        lambda z, mu: -((z - mu) ** 2) / (2 * z * mu * mu) - 1.5 * np.log(z) - _LOG_ROOT_TWO_PI,
        lambda z, mu: _inverse_gaussian_cdf(z, mu, 1),
        lambda z, mu: _inverse_gaussian_cdf(z, mu, -1),
    ),
    "skewnorm": Family(lambda z, a: _LOG_2 + _log_normal(z) + sp.log_ndtr(a * z)),
    "vonmises": Family(lambda z, kappa: kappa * (np.cos(z) - 1) - np.log(2 * math.pi * sp.i0e(kappa))),
}


def _log_choose(n: Array, k: Array) -> Array:
    return -np.log1p(n) - sp.betaln(n - k + 1, k + 1)


DISCRETE = {
    "poisson": Family(
        lambda k, mu: sp.xlogy(k, mu) - mu - sp.gammaln(k + 1),
        lambda k, mu: sp.gammaincc(k + 1, mu),
        lambda k, mu: sp.gammainc(k + 1, mu),
    ),
    "bernoulli": Family(
        lambda k, p: sp.xlogy(k, p) + sp.xlog1py(1 - k, -p), lambda k, p: 1 - p, lambda k, p: p
    ),
    "binom": Family(
        lambda k, n, p: _log_choose(n, k) + sp.xlogy(k, p) + sp.xlog1py(n - k, -p),
        lambda k, n, p: sp.betainc(n - k, k + 1, 1 - p),
        lambda k, n, p: sp.betainc(k + 1, n - k, p),
    ),
    "nbinom": Family(
        lambda k, n, p: n * np.log(p) + sp.xlog1py(k, -p) - np.log(n + k) - sp.betaln(n, k + 1),
        lambda k, n, p: sp.betainc(n, k + 1, p),
        lambda k, n, p: sp.betainc(k + 1, n, 1 - p),
    ),
    "geom": _by_hazard(lambda k, p: sp.xlog1py(k - 1, -p) + np.log(p), lambda k, p: -k * np.log1p(-p)),
    "betabinom": Family(
        lambda k, n, a, b: _log_choose(n, k) + sp.betaln(k + a, n - k + b) - sp.betaln(a, b),
    ),
}
WHOLE_NUMBERS = {"binom": "n", "betabinom": "n"}  # the shapes that SciPy takes only as integers
