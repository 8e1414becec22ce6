"""A formula that passed in float64 may run other code in lower precision, so the two claims are compared."""

from collections.abc import Callable

import numpy as np

from adcheck.checking.claim import weightings
from adcheck.checking.ledger import Ledger, Tolerance
from adcheck.checking.subject import Subject
from adcheck.differences.thresholds import DISTINCT, FAR_FROM_FORMULA, RESOLVED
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
    compare = _by_entry if subject.linear.pull or subject.inputs.size <= DISTINCT else _by_output
    relative, departure = compare(ledger, subject, wide, tolerance.atol, rng)
    blur = np.maximum(ledger.blur, relative)
    entries = np.flatnonzero(~(departure <= tolerance.rtol))
    if len(entries):
        own = measure(entries)
        if own.wrong or own.nonlinearity or own.is_owed.any():
            return own
        unconfirmed = entries[~(own.blur[entries] <= departure[entries])]
        far = unconfirmed[~(departure[unconfirmed] <= max(RESOLVED, FAR_FROM_FORMULA * tolerance.rtol))]
        ledger.doubts |= dict.fromkeys(far.tolist(), "departs")
        ledger.departure = float(np.fmin(departure, own.blur)[entries].max())
        blur = np.fmin(blur, own.blur)
    ledger.blur, ledger.faint_blur = blur, np.maximum(ledger.faint_blur, blur)
    return ledger


def _by_entry(
    ledger: Ledger, subject: Subject, wide: Subject, atol: float, rng: np.random.Generator
) -> tuple[Vector, Vector]:
    """Each entry's gap beside its own size, and beside that and a typical entry's together."""
    relative, departure = np.zeros((2, subject.inputs.size))
    scales = np.where(np.isfinite(wide.value), ledger.scales, np.inf)
    for weights in weightings(scales, subject.outputs, rng):
        got, expected = (_gradient(each, weights) for each in (subject, wide))
        gaps, sizes = np.maximum(np.abs(got - expected) - atol * norm(weights), 0), np.abs(expected)
        effects = sizes * ledger.lengths
        usual = typical(effects[effects > 0]) / ledger.lengths
        beyond_rounding = gaps - SINGLE_EPSILON * np.nan_to_num(effects).max() / ledger.lengths
        departure = np.maximum(departure, np.where(beyond_rounding <= 0, 0, gaps / (sizes + usual)))
        # With several outputs, a weighted sum can be small by chance.
        relative = np.maximum(relative, np.where(gaps == 0, 0, gaps / (sizes + usual * (len(weights) > 1))))
    return relative, departure


def _gradient(subject: Subject, weights: Vector) -> Vector:
    pull, push = subject.linear
    if pull:
        return pull(weights)
    assert push
    seen = weights != 0
    return np.array([weights[seen] @ push(-1.5 * unit)[seen] / -1.5 for unit in np.eye(subject.inputs.size)])


def _by_output(
    ledger: Ledger, subject: Subject, wide: Subject, atol: float, rng: np.random.Generator
) -> tuple[Vector, Vector]:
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
    return departure, departure
