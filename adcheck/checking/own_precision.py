"""A formula that passed in float64 may run other code in lower precision, so the two are compared."""

from collections.abc import Callable

import numpy as np

from adcheck.checking.claim import weightings
from adcheck.checking.ledger import Ledger, Tolerance
from adcheck.checking.subject import Subject
from adcheck.differences.line import Line
from adcheck.differences.probe import Probe
from adcheck.differences.stencils import Side
from adcheck.differences.thresholds import (
    ADEQUATE,
    CLEAN,
    DISTINCT,
    FAR_FROM_FORMULA,
    LONGEST_FIRST_STEP,
    MARGIN,
    MISFITS,
    MOST_PRODUCTS,
    RESOLVED,
)
from adcheck.differences.vectors import Vector, norm, random_weights, typical
from adcheck.precision import SINGLE_EPSILON

_WINDOWS: list[tuple[int, Side]] = [(0, 0), (-3, 0), (-3, 1), (-3, -1)]


def in_own_precision(
    ledger: Ledger,
    subject: Subject,
    wide: Subject,
    tolerance: Tolerance,
    measure: Callable[[np.ndarray, Vector], Ledger],
    rng: np.random.Generator,
) -> Ledger:
    """`ledger` is that of `wide`, which is now a witness. Whatever departs from it is measured."""
    compare = _by_entry if subject.linear.pull or subject.inputs.size <= MOST_PRODUCTS else _by_output
    relative, departure, is_suspect = compare(ledger, subject, wide, tolerance.atol, rng)
    blur, departs = np.maximum(ledger.blur, relative), ~(departure <= tolerance.rtol)
    drift, noise = _drift(ledger, subject, wide, rng)
    is_suspect |= departs | (drift > 0)
    if is_suspect.any():
        own = measure(np.flatnonzero(is_suspect), noise)
        if own.wrong or own.nonlinearity or own.is_owed.any():
            return own
        is_far = ~(departure <= max(RESOLVED, FAR_FROM_FORMULA * tolerance.rtol)) & ~(own.blur <= departure)
        ledger.doubts = dict.fromkeys(np.flatnonzero(is_far).tolist(), "departs")
        ledger.departure = float(np.fmin(departure, own.blur)[departs].max(initial=0))
        if drift:
            # The formula then vouches for no more than the two functions have in common.
            blur = np.maximum(
                blur, drift / np.where(ledger.effects > 0, ledger.effects, ledger.effects.max())
            )
            ledger.doubts |= own.doubts
        blur = np.fmin(blur, own.blur)
    ledger.blur, ledger.faint_blur = blur, np.maximum(ledger.faint_blur, blur)
    return ledger


def _drift(ledger: Ledger, subject: Subject, wide: Subject, rng: np.random.Generator) -> tuple[float, Vector]:
    """How fast the values in the two precisions drift apart smoothly, as two formulas do; and their noise."""
    inputs, here = subject.inputs, subject.value - wide.value
    is_stuck = np.zeros(len(here), bool)

    def gap_at(point: Vector) -> Vector:
        point = inputs.nearest(point)
        value = subject.evaluate(point.copy())
        is_stuck[value == subject.value] = True
        return value - wide.evaluate(point)

    # No input changes its sign, or the steps would often leave the domain.
    sizes = np.where(inputs.point == 0, ledger.lengths, np.abs(inputs.point))
    probe = Probe(gap_at, inputs, inputs.point, here, subject.epsilon)
    line = Line(probe, slice(None), sizes * random_weights(rng, len(sizes)), LONGEST_FIRST_STEP)
    if (np.abs(line.change_at(0, 1)) <= MARGIN * subject.epsilon * ledger.scales).all():
        return 0.0, np.zeros(len(here))
    is_smooth, misfit, size = np.zeros(len(here), bool), np.full(len(here), np.inf), np.zeros(len(here))
    # The shorter steps suit a sharper function, and the one-sided ones the edge of the domain.
    for rung, side in _WINDOWS:
        if (not side or np.isinf(misfit).all()) and np.isfinite((fit := line.fit(rung, side)).misfit).all():
            usual = (typical(fit.misfit / ledger.scales) + subject.epsilon / DISTINCT) * ledger.scales
            # One output among many may stand out somewhat by chance, but most of them do not.
            stands_out = np.maximum(fit.size, np.abs(here)) > MISFITS * (fit.misfit + usual)
            is_smooth |= stands_out & (stands_out.mean() > 1 / 2)
            is_smooth |= fit.size > CLEAN * (fit.misfit + usual)
            misfit, size = np.minimum(misfit, fit.misfit), np.maximum(size, fit.size)
    # An output whose terms near 1 have cancelled stays put under some steps. That is rounding,
    # however smoothly it drifts.
    is_stuck &= (np.abs(here) <= CLEAN * subject.epsilon) & (size > 0)
    is_smooth, size = is_smooth & ~is_stuck, np.where(is_stuck, np.maximum(size, subject.epsilon), size)
    drift = np.inf if np.isinf(misfit).all() else float(size[is_smooth].max(initial=0)) / LONGEST_FIRST_STEP
    return drift, np.where(is_smooth, misfit, size)


def _by_entry(
    ledger: Ledger, subject: Subject, wide: Subject, atol: float, rng: np.random.Generator
) -> tuple[Vector, Vector, Vector]:
    """Each entry's gap beside its own size; beside that and a typical entry's together; and whether the
    first is large, and no rounding of the largest entry."""
    relative, departure = np.zeros((2, subject.inputs.size))
    is_suspect, scales = relative > 0, np.where(np.isfinite(wide.value), ledger.scales, np.inf)
    for weights in weightings(scales, subject.outputs, rng):
        gaps, sizes = _gaps(subject, wide, weights, atol)
        if len(weights) > 1 and (gaps > ADEQUATE * sizes).any():
            # A weighted sum can be small by chance.
            other = subject.outputs.rounded(weights * random_weights(rng, len(weights)) / 2, slice(None))
            gaps, sizes = np.maximum((gaps, sizes), _gaps(subject, wide, other, atol))
        effects = sizes * ledger.lengths
        usual = typical(effects[effects > 0]) / ledger.lengths
        largest = np.nan_to_num(effects).max() / ledger.lengths
        departure = np.maximum(
            departure, np.where(gaps <= SINGLE_EPSILON * largest, 0, gaps / (sizes + usual))
        )
        relative = np.maximum(relative, np.where(gaps == 0, 0, gaps / sizes))
        is_suspect |= gaps > np.maximum(RESOLVED * sizes, CLEAN * subject.epsilon * largest)
    return relative, departure, is_suspect


def _gaps(subject: Subject, wide: Subject, weights: Vector, atol: float) -> tuple[Vector, Vector]:
    """Between the two claims for a weighted sum of the outputs, and the sizes of that in float64."""
    got, expected = (_gradient(each, weights) for each in (subject, wide))
    return np.maximum(np.abs(got - expected) - atol * norm(weights), 0), np.abs(expected)


def _gradient(subject: Subject, weights: Vector) -> Vector:
    pull, push = subject.linear
    if pull:
        return pull(weights)
    assert push
    seen = weights != 0
    return np.array([weights[seen] @ push(-1.5 * unit)[seen] / -1.5 for unit in np.eye(subject.inputs.size)])


def _by_output(
    ledger: Ledger, subject: Subject, wide: Subject, atol: float, rng: np.random.Generator
) -> tuple[Vector, Vector, Vector]:
    """A forward-mode claim of many entries is compared along one direction, so they share one gap."""
    assert subject.linear.push and wide.linear.push
    count, seen = subject.inputs.size, np.isfinite(wide.value)
    tangent = subject.inputs.rounded(
        ledger.lengths / ledger.lengths.max() * random_weights(rng, count), slice(None)
    )
    got, expected = (push(tangent)[seen] for push in (subject.linear.push, wide.linear.push))
    shares = np.abs(expected) / ledger.scales[seen]
    sizes = np.abs(expected) + norm(shares) / np.sqrt(len(shares)) * ledger.scales[seen]
    gaps = np.maximum(np.abs(got - expected) - DISTINCT * subject.epsilon * sizes - atol, 0)
    departure = np.full(count, np.where(gaps == 0, 0, gaps / sizes).max())
    return departure, departure, np.zeros(count, bool)
