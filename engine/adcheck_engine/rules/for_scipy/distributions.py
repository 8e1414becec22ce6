"""`scipy.stats`: densities, distribution functions and quantiles, of a family or of a frozen member."""

import copy
import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from ...core.aliases import Array, Function
from ...core.composites import Composite
from ...core.context import context, quietly
from ...core.values import concrete, detached, has_derivative, holds_traced, traced_among
from ..elementwise import undefined_where
from ..solving import hermitian_from
from ..table import HANDLERS, array, no_rule, operand
from ..twins import without_derivative
from . import families
from .families import Family
from .twins import exact_result, like, refined

_TAILS = ("cdf", "sf", "logcdf", "logsf")


def _parameters(
    distribution: Any, args: Any, kwargs: dict[str, Any]
) -> tuple[dict[str, Array], Array, Array]:
    """The shapes by name, the location and the scale. SciPy has already checked the call."""
    shapes = (distribution.shapes or "").replace(",", " ").split()
    given = {"loc": 0.0, "scale": 1.0} | dict(zip([*shapes, "loc", "scale"], args, strict=False)) | kwargs
    return {name: array(given[name]) * 1.0 for name in shapes}, array(given["loc"]), array(given["scale"])


def _formula(family: Family, method: str) -> Function | None:
    if method in ("logpdf", "logpmf"):
        return family.log_density
    if method in ("pdf", "pmf"):
        return lambda *args: np.exp(family.log_density(*args))
    tail = getattr(family, method.removeprefix("log"))
    return getattr(family, method) or (tail and (lambda *args: np.log(tail(*args))))


def _interior(distribution: Any, method: str, exact: Array, z: Array, *shapes: Array) -> tuple[Array, Array]:
    """Where the formula applies, and a point at which it is harmless for the other entries."""
    low, high = distribution.support(*shapes)
    if distribution.name == "vonmises":  # its density goes on, periodically
        low, high = -np.inf, np.inf
    is_discrete = isinstance(distribution, stats.rv_discrete)
    if method in _TAILS:
        inside = (z >= low if is_discrete else z > low) & (z < high)
    else:
        inside = np.isfinite(exact) if method.startswith("log") else (exact > 0) & np.isfinite(exact)
    middle = np.where(np.isfinite(low), low + np.minimum((high - low) / 2, 1), np.minimum(high - 1, 0))
    return np.asarray(inside | np.isnan(exact)), np.asarray(np.floor(middle) if is_discrete else middle)


def _at_points(
    distribution: Any, formula: Function, method: str, exact: Array, x: Array, *details: Any
) -> Array:
    shapes, loc, scale = details
    standard = (detached(x) - detached(loc)) / detached(scale)
    inside, middle = without_derivative(
        functools.partial(_interior, distribution, method), exact, standard, *shapes
    )
    # An infinite point would turn the derivative of the scale into NaN, though it is not used.
    z = np.where(inside, (np.where(inside, x, 0) - loc) / scale, middle)
    result = formula(np.floor(z) if isinstance(distribution, stats.rv_discrete) else z, *shapes)
    if method.endswith("pdf"):
        result = result - np.log(scale) if method == "logpdf" else result / scale
    return np.where(inside, result, exact)


def _quantiles(family: Family, method: str, exact: Array, q: Array, *details: Any) -> Array:
    shapes, loc, scale = details
    tail, sign = (family.cdf, 1) if method == "ppf" else (family.sf, -1)
    assert tail is not None

    def newton_step(z: Array) -> Array:
        return z - sign * (tail(z, *shapes) - q) * np.exp(-family.log_density(z, *shapes))

    return loc + scale * refined((exact - detached(loc)) / detached(scale), newton_step)


def _univariate(name: str, family: Family, method: str) -> Function:
    title, is_discrete = f"scipy.stats.{name}.{method}", name in families.DISCRETE

    def handler(distribution: Any, *args: Any, **kwargs: Any) -> Any:
        exact = exact_result(getattr(distribution, method), *args, **kwargs)
        if not any(map(has_derivative, traced_among((*args, *kwargs.values())))):
            return exact
        point = array(args[0] if args else next(kwargs.pop(key) for key in "xkq" if key in kwargs))
        shapes, loc, scale = _parameters(distribution, args[1:], kwargs)
        counts = [point, loc, shapes.get(families.WHOLE_NUMBERS.get(name, ""))] if is_discrete else []
        if any(map(has_derivative, counts)):
            no_rule(
                f"{title}, in an argument that is a whole number,", "Wrap that one in adcheck.stop_gradient"
            )
        details = list(shapes.values()), loc, scale
        if method in ("ppf", "isf"):
            twin = quietly(_quantiles, family, method, exact, point, *details)
        else:
            twin = quietly(_at_points, distribution, _formula(family, method), method, exact, point, *details)
        return like(undefined_where(np.isnan(exact), twin, title), exact, title)

    return handler


class Frozen(Composite):
    """A family with its parameters, as `scipy.stats.norm(loc, scale)` gives."""

    advice = "Call the family's own method, and pass it the parameters"

    def __init__(self, family: Any, /, *args: Any, **kwargs: Any) -> None:
        self._family, self._keywords = family, list(kwargs)
        self.parts = tuple(
            operand(each) if holds_traced(each) else each for each in (*args, *kwargs.values())
        )
        kinds = []
        # SciPy checks the parameters now, and so does each replay of a compiled gradient.
        exact_result(lambda *a, **k: kinds.append(type(family(*a, **k))) or np.True_, *args, **kwargs)  # type: ignore[func-returns-value]
        self.kind = kinds[0]

    def _arguments(self, parts: tuple[Any, ...]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        count = len(parts) - len(self._keywords)
        return parts[:count], dict(zip(self._keywords, parts[count:], strict=True))

    def plain(self) -> Any:
        args, kwargs = self._arguments(tuple(map(concrete, self.parts)))
        return self._family(*args, **kwargs)


class FrozenMultivariate(Frozen):
    """SciPy factorises the matrix at once. It keeps only a first parameter that it need not convert."""

    def __init__(self, family: Any, /, *args: Any, **kwargs: Any) -> None:
        super().__init__(family, *args, **kwargs)
        shared = (
            args[0]
            if args
            else next((kwargs[key] for key in ("mean", "loc", "alpha") if key in kwargs), None)
        )
        is_shared = isinstance(shared, np.ndarray) and shared.dtype == np.float64
        self.parts = tuple(
            copy.deepcopy(part)
            if isinstance(part, np.ndarray | list) and not (is_shared and part is shared)
            else part
            for part in self.parts
        )


class FrozenUnivariate(Frozen):
    """The `mean` of the others is no method."""


def _frozen_method(name: str) -> Function:
    def method(self: Frozen, *leading: Any, **options: Any) -> Any:
        args, kwargs = self._arguments(self.parts)
        kwargs.pop("seed", None)
        if name == "rvs":
            options, leading = dict(zip(("size", "random_state"), leading, strict=False)) | options, ()
        elif options and not leading:  # the point, by name
            leading, options = tuple(options.values()), {}
        return context.call(getattr(self._family, name), *leading, *args, **kwargs, **options)

    return method


for _method in ("pdf", "logpdf", "entropy"):
    setattr(Frozen, _method, _frozen_method(_method))
for _method in ("pmf", "logpmf", *_TAILS, "ppf", "isf", "mean", "median", "var", "std", "interval", "rvs"):
    setattr(FrozenUnivariate, _method, _frozen_method(_method))

for _name, _family in (families.CONTINUOUS | families.DISCRETE).items():
    _class = type(getattr(stats, _name))
    _methods = ["pmf", "logpmf"] if _name in families.DISCRETE else ["pdf", "logpdf"]
    if _family.cdf:
        _methods += _TAILS if _name in families.DISCRETE else [*_TAILS, "ppf", "isf"]
    HANDLERS.update({(_class, method): _univariate(_name, _family, method) for method in _methods})
    HANDLERS[_class, "__call__"] = FrozenUnivariate


def _whitened(x: ArrayLike, mean: Any, cov: ArrayLike) -> tuple[Array, Array, int]:
    """The squared Mahalanobis distances, the log of the determinant's root, and the dimension."""
    cov = array(1.0 if cov is None else cov)
    size = array(mean).size if mean is not None else len(cov) if cov.ndim else 1
    cov = cov if cov.ndim == 2 else cov * np.eye(size)
    factor = np.linalg.cholesky(hermitian_from(cov))
    offsets = array(x).reshape(-1, size) - (0 if mean is None else array(mean))
    white = np.linalg.solve(factor, offsets.T)
    return np.sum(white * white, 0), np.sum(np.log(np.diagonal(factor))), size


def _log_normal(
    x: ArrayLike, mean: Any = None, cov: Any = 1, allow_singular: bool = False, seed: Any = None
) -> Array:
    distances, log_root, size = _whitened(x, mean, cov)
    return -(distances + size * math.log(2 * math.pi)) / 2 - log_root


def _log_student(
    x: ArrayLike, loc: Any = None, shape: Any = 1, df: Any = 1, allow_singular: bool = False
) -> Array:
    distances, log_root, size = _whitened(x, loc, shape)
    df = array(df) * 1.0
    constant = special.gammaln((df + size) / 2) - special.gammaln(df / 2) - size / 2 * np.log(df * math.pi)
    return constant - log_root - (df + size) / 2 * np.log1p(distances / df)


def _log_dirichlet(x: ArrayLike, alpha: Any) -> Array:
    x, alpha = array(x), array(alpha) * 1.0
    if len(x) < len(alpha):
        x = np.concatenate([x, 1 - np.sum(x, 0, keepdims=True)])
    return (
        np.sum(special.xlogy(alpha - 1, x.T), -1)
        + special.gammaln(np.sum(alpha))
        - np.sum(special.gammaln(alpha))
    )


def _multivariate(name: str, log_density: Function, fields: tuple[str, ...], *example: Any) -> None:
    family = getattr(stats, name)

    def register(method: str, from_logarithm: Function) -> None:
        title = f"scipy.stats.{name}.{method}"

        def handler(_: object, *args: Any, **kwargs: Any) -> Any:
            exact = exact_result(getattr(family, method), *args, **kwargs)
            if not any(map(has_derivative, traced_among((*args, *kwargs.values())))):
                return exact
            try:
                return like(quietly(lambda: from_logarithm(log_density(*args, **kwargs))), exact, title)
            except np.linalg.LinAlgError:
                no_rule(f"{title} of a singular covariance", "Add a little to its diagonal")

        def of_constants(frozen: Any, x: Any) -> Any:
            parameters = [getattr(frozen, field) for field in fields]
            if len(parameters) > 1:  # its matrix may have changed since SciPy factorised it
                probe = parameters[0] + np.cos(np.arange(frozen.dim))
                if not np.isclose(frozen.logpdf(probe), family.logpdf(probe, *parameters), 1e-10, 0):
                    no_rule(f"{title}, frozen with a matrix that has changed since,", "Freeze it with a copy")
            return handler(family, x, *parameters)

        HANDLERS[type(family), method] = handler
        HANDLERS[type(family(*example)), method] = of_constants

    register("logpdf", lambda logarithm: logarithm)
    register("pdf", np.exp)
    HANDLERS[type(family), "__call__"] = FrozenMultivariate


_multivariate("multivariate_normal", _log_normal, ("mean", "cov"))
_multivariate("multivariate_t", _log_student, ("loc", "shape", "df"))
_multivariate("dirichlet", _log_dirichlet, ("alpha",), [1.0, 1.0])
