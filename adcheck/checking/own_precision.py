"""A formula that passed in float64 may run other code in lower precision, so the two are compared."""

from collections.abc import Callable

import numpy as np

from adcheck.checking.claim import weightings
from adcheck.checking.ledger import Ledger, Tolerance
from adcheck.checking.subject import Subject
from adcheck.differences.probe import Probe
from adcheck.differences.thresholds import (
    ADEQUATE,
    CLEAN,
    DISTINCT,
    FAR_FROM_FORMULA,
    LONGEST_FIRST_STEP,
    MARGIN,
    MOST_PRODUCTS,
    RESOLVED,
    SAMPLE,
)
from adcheck.differences.vectors import Vector, norm, random_weights, typical
from adcheck.precision import SINGLE_EPSILON


def in_own_precision(
    ledger: Ledger,
    subject: Subject,
    wide: Subject,
    tolerance: Tolerance,
    measure: Callable[[np.ndarray], Ledger],
    rng: np.random.Generator,
) -> Ledger:
    """`ledger` is that of `wide`, whose claim is now a witness. Entries that depart from it are measured."""
    compare = _by_entry if subject.linear.pull or subject.inputs.size <= MOST_PRODUCTS else _by_output
    relative, departure, is_suspect = compare(ledger, subject, wide, tolerance.atol, rng)
    blur, departs = np.maximum(ledger.blur, relative), ~(departure <= tolerance.rtol)
    is_suspect |= departs | _is_another_function(ledger, subject, wide, rng)
    if is_suspect.any():
        own = measure(np.flatnonzero(is_suspect))
        if own.wrong or own.nonlinearity or own.is_owed.any():
            return own
        is_far = ~(departure <= max(RESOLVED, FAR_FROM_FORMULA * tolerance.rtol)) & ~(own.blur <= departure)
        ledger.doubts = dict.fromkeys(np.flatnonzero(is_far).tolist(), "departs")
        ledger.departure = float(np.fmin(departure, own.blur)[departs].max(initial=0))
        blur = np.fmin(blur, own.blur)
    ledger.blur, ledger.faint_blur = blur, np.maximum(ledger.faint_blur, blur)
    return ledger


def _is_another_function(ledger: Ledger, subject: Subject, wide: Subject, rng: np.random.Generator) -> bool:
    """Whether the values in the two precisions drift apart by more than rounding, a good step away."""
    inputs = subject.inputs
    probes = [
        Probe(each.evaluate, inputs, inputs.point, each.value, each.epsilon) for each in (subject, wide)
    ]

    def gap_at(point: Vector) -> Vector | None:
        point = inputs.nearest(point)
        own, precise = (probe.evaluate(point.copy()) for probe in probes)
        return None if own is None or precise is None else own - precise

    # No input changes its sign, or the step would often leave the domain.
    sizes = np.where(inputs.point == 0, ledger.lengths, np.abs(inputs.point))
    step = LONGEST_FIRST_STEP * sizes * random_weights(rng, inputs.size)
    here, there = subject.value - wide.value, gap_at(inputs.point + step)
    drift = np.fmax(np.abs(here), 0 if there is None else np.abs(there))
    if not (drift := drift - MARGIN * subject.epsilon * ledger.scales)[drift > 0].any():
        return False
    # Rounding, unlike another formula, differs from one point to the next.
    nudged = [gap_at(inputs.point + (1 + k * ADEQUATE) * step) for k in range(1, SAMPLE + 1)]
    if there is None or any(each is None for each in nudged):
        return True
    scatter = np.ptp([there, *nudged], axis=0)  # type: ignore[arg-type]
    usual = typical((scatter / ledger.scales)[np.isfinite(scatter)]) * ledger.scales
    return bool((drift > DISTINCT * (scatter + usual)).any())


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
