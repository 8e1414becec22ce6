"""The functions of `math`, for arguments that are traced. Each takes its value from the original."""

import functools
import math
from typing import Any

import numpy as np

from ..arrays import dispatch
from ..arrays.methods import to_number
from ..core.aliases import Array, Function
from ..core.context import note_comparison, note_sign
from ..core.records import raw
from ..core.rule_kinds import Elementwise, Linear
from ..core.values import holds_traced
from ..rules.elementwise import COPYSIGN
from ..rules.reductions import FILL
from ..rules.table import HANDLERS, operand
from .conversions import to_float


def math_function(name: str) -> Function | None:
    original = getattr(math, name)
    if name in _MATH_COMPOSITES:
        return _MATH_COMPOSITES[name]
    if name in _MATH_DISCRETE:
        return _discrete(original)
    rule = HANDLERS.get(getattr(np, _MATH_LIKE.get(name, name), None))
    if name in _MATH_PARTIALS:
        return _on_floats(Elementwise(original, _MATH_PARTIALS[name]))
    return _on_floats(rule.computed_by(original)) if isinstance(rule, Elementwise) else None


def _discrete(original: Function) -> Function:
    def call(*args: object, **kwargs: object) -> Any:
        note_comparison(original, args, kwargs)
        return dispatch.call_discrete(original, args, kwargs)

    return call


def _on_floats(rule: Elementwise) -> Function:
    return lambda *args: rule(
        *(arg if type(raw(arg)) in (float, np.float64, int) else to_float(arg) for arg in args)
    )


def _log(x: object, base: object = None) -> Any:
    log = _on_floats(HANDLERS[np.log].computed_by(math.log))  # type: ignore[attr-defined]
    return log(x) if base is None else log(x) / log(base)


def _copysign(x: object, sign: object) -> Any:
    note_sign(sign)
    return _on_floats(COPYSIGN.computed_by(math.copysign))(x, sign)


def _hypot(*sides: object) -> Any:
    return functools.reduce(_on_floats(HANDLERS[np.hypot].computed_by(math.hypot)), sides, 0.0)  # type: ignore[attr-defined]


def _modf(x: Any) -> Any:
    fraction = to_float(x) - math.trunc(x)
    return fraction, float(math.trunc(x))


def _distance(p: Any, q: Any) -> Any:
    return _hypot(*(a - b for a, b in zip(p, q, strict=True)))


def fsum(values: Any) -> Any:
    values = list(values)
    return to_number(_EXACT_SUM(operand(values))) if holds_traced(values) else math.fsum(values)


def _erf_slope(t: Array, y: Array, x: Array) -> Array:
    return t * np.exp(-x * x) * (2 / math.sqrt(math.pi))


def _digamma(x: Array) -> Array:
    from scipy.special import digamma

    return digamma(x)


def _exact_sum(values: Any) -> Any:
    return np.float64(math.fsum(values))


_EXACT_SUM = Linear(_exact_sum, lambda g, y, values: FILL(g, values.shape))
_MATH_PARTIALS: dict[str, Function] = {
    "erf": _erf_slope,
    "erfc": lambda t, y, x: -_erf_slope(t, y, x),
    "lgamma": lambda t, y, x: t * _digamma(x),
    "gamma": lambda t, y, x: t * y * _digamma(x),
}
_MATH_COMPOSITES: dict[str, Function] = {
    "log": _log,
    "copysign": _copysign,
    "modf": _modf,
    "hypot": _hypot,
    "dist": _distance,
}
_MATH_LIKE = {"pow": "power", "remainder": "fmod"}  # the ufunc with the same derivative
_MATH_DISCRETE = ("isnan", "isinf", "isfinite", "isclose")
