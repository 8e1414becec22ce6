"""Rules that are wrong on purpose, so that the result shows whether they ran."""

from adcheck_engine import (
    ZeroTangent,
    frule,
    primitive,
    rrule,
)
from adcheck_engine.core.context import Audit, auditing


def with_pullback(pullback, body=lambda x: 2 * x):
    function = primitive(body)
    rrule(function)(lambda *args: (body(*args), pullback))
    return function


def give_slope(target, slope):
    """Claims that the result changes by `slope` times the first argument's change."""
    rrule(target)(lambda x, *rest: (target(x, *rest), lambda g: (g * slope, *[ZeroTangent()] * len(rest))))
    frule(target)(lambda tangents, x, *rest: (target(x, *rest), tangents[0] * slope))


def audited(function, *args):
    audit = Audit()
    with auditing(audit):
        function(*args)
    return audit
