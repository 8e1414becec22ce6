"""A formula that passed in float64 may run other code in lower precision, so the two are compared."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from adcheck.checking.claim import LinearMap, weightings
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
    FULL_STEP,
    LONGEST_FIRST_STEP,
    MARGIN,
    MISFITS,
    MOST_PRODUCTS,
    RESOLVED,
)
from adcheck.differences.vectors import Vector, norm, random_weights, typical
from adcheck.precision import SINGLE_EPSILON

_WINDOWS: list[tuple[int, Side]] = [(0, 0), (-3, 0), (-3, 1), (-3, -1)]


class _Gaps(NamedTuple):
    """Between the claim in its own precision and in float64, for each input entry."""

    relative: Vector  # beside its own size
    departure: Vector  # beside that and a typical entry's together
    is_suspect: Vector  # it is large, and no rounding of the largest entry
    faint: Vector  # the most that it may be beside any one entry of the column


def in_own_precision(
    ledger: Ledger,
    subject: Subject,
    wide: Subject,
    tolerance: Tolerance,
    measure: Callable[[np.ndarray, Vector], Ledger],
    rng: np.random.Generator,
) -> Ledger:
    """`ledger` is that of `wide`, which is now a witness. Whatever departs from it is measured."""
    relative, departure, is_suspect, faint = _compare(ledger, subject, wide, tolerance.atol, rng)
    blur, departs = np.maximum(ledger.blur, relative), ~(departure <= tolerance.rtol)
    drift, noise = _drift(ledger, subject, wide, rng)
    is_suspect |= departs | (drift > 0)
    if is_suspect.any():
        own = measure(np.flatnonzero(is_suspect), noise)
        if own.wrong or own.nonlinearity or own.is_owed.any():
            return own
        # A bound against the slopes nearby may be far wider than the gap between the two claims.
        is_confirmed = (own.blur <= departure) & (not own.is_stationary or ledger.is_stationary)
        is_confirmed &= own.sizes > 0  # a function that has lost its digits is flat too
        is_far = ~(departure <= max(RESOLVED, FAR_FROM_FORMULA * tolerance.rtol)) & ~is_confirmed
        ledger.doubts = dict.fromkeys(np.flatnonzero(is_far).tolist(), "departs")
        ledger.doubts |= {entry: doubt for entry, doubt in own.doubts.items() if doubt == "cancels"}
        ledger.departure = float(np.fmin(departure, own.blur)[departs].max(initial=0))
        if drift:
            # The formula then vouches for no more than the two functions have in common.
            blur = np.maximum(
                blur, drift / np.where(ledger.effects > 0, ledger.effects, ledger.effects.max())
            )
            ledger.doubts |= own.doubts
        blur = np.fmin(blur, own.blur)
    ledger.blur, ledger.faint_blur = blur, np.maximum.reduce([ledger.faint_blur, blur, faint])
    return ledger


def _compare(ledger: Ledger, subject: Subject, wide: Subject, atol: float, rng: np.random.Generator) -> _Gaps:
    """In as much detail as the claim in float64 was known in."""
    pull, matrix, count = subject.linear.pull, ledger.matrix, subject.inputs.size
    if pull and (matrix is None or len(matrix) == 1):
        return _by_entry(ledger, subject, wide, atol, rng)
    if not pull and count > MOST_PRODUCTS and (matrix is None or not ledger.took_columns):
        return _by_output(ledger, subject, wide, atol, rng)
    is_live = np.isfinite(wide.value)
    got, expected = _matrix(subject, is_live), _matrix(wide, is_live) if matrix is None else matrix
    if not pull:
        subject, wide = (
            each._replace(linear=LinearMap(whole.T.__matmul__))
            for each, whole in ((subject, got), (wide, expected))
        )
    found = _by_entry(ledger, subject, wide, atol, rng)
    # A small entry is lost in the sum of its column.
    gaps, effects = np.maximum(np.abs(got - expected) - atol, 0), np.abs(expected) * ledger.lengths
    largest = effects.max(1, keepdims=True) / ledger.lengths
    relative = np.where(np.abs(expected) > CLEAN * wide.epsilon * largest, gaps / np.abs(expected), 0)
    is_suspect = gaps > np.maximum(RESOLVED * np.abs(expected), MARGIN * subject.epsilon * largest)
    return found._replace(is_suspect=found.is_suspect | is_suspect.any(0), faint=relative.max(0))


def _matrix(subject: Subject, is_live: Vector) -> np.ndarray:
    """Its seeds are neither 1 nor positive, which would hide a claim that ignores them."""
    (pull, push), rows, columns = subject.linear, len(is_live), subject.inputs.size
    if pull and (rows <= columns or not push):
        found = np.array([pull(-1.5 * np.eye(1, rows, row)[0]) for row in range(rows)])
    else:
        assert push
        found = np.array([push(-1.5 * np.eye(1, columns, column)[0]) for column in range(columns)]).T
    return np.where(is_live[:, None], found / -1.5, 0)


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
) -> _Gaps:
    relative, departure = np.zeros((2, subject.inputs.size))
    is_suspect, scales = relative > 0, np.where(np.isfinite(wide.value), ledger.scales, np.inf)
    # An entry that is tiny by chance was measured over steps far beyond its length.
    ranges = np.clip(ledger.spans / FULL_STEP, ledger.lengths, ledger.lengths.max())
    for weights in weightings(scales, subject.outputs, rng):
        gaps, sizes = _gaps(subject, wide, weights, atol)
        if len(weights) > 1 and (gaps > ADEQUATE * sizes).any():
            # A weighted sum can be small by chance.
            other = subject.outputs.rounded(weights * random_weights(rng, len(weights)) / 2, slice(None))
            gaps, sizes = np.maximum((gaps, sizes), _gaps(subject, wide, other, atol))
        effects = sizes * ranges
        usual = typical(effects[effects > 0]) / ranges
        largest = np.nan_to_num(effects).max() / ranges
        departure = np.maximum(
            departure, np.where(gaps <= SINGLE_EPSILON * largest, 0, gaps / (sizes + usual))
        )
        relative = np.maximum(relative, np.where(gaps == 0, 0, gaps / sizes))
        is_suspect |= gaps > np.maximum(RESOLVED * sizes, CLEAN * subject.epsilon * largest)
    return _Gaps(relative, departure, is_suspect, relative)


def _gaps(subject: Subject, wide: Subject, weights: Vector, atol: float) -> tuple[Vector, Vector]:
    """Between the two claims for a weighted sum of the outputs, and the sizes of that in float64."""
    assert subject.linear.pull and wide.linear.pull
    got, expected = subject.linear.pull(weights), wide.linear.pull(weights)
    return np.maximum(np.abs(got - expected) - atol * norm(weights), 0), np.abs(expected)


def _by_output(
    ledger: Ledger, subject: Subject, wide: Subject, atol: float, rng: np.random.Generator
) -> _Gaps:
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
    # But any one of them could have made all of it.
    moves = np.abs(tangent) * (ledger.sizes if ledger.matrix is None else np.abs(ledger.matrix[seen]))
    hidden = gaps.max() if ledger.matrix is None else np.maximum(np.abs(got - expected) - atol, 0)[:, None]
    faint = np.where(moves > 0, hidden / moves, np.inf).reshape(-1, count).min(0)
    return _Gaps(departure, departure, np.zeros(count, bool), np.where(ledger.sizes > 0, faint, 0))
