"""A derivative is linear in its cotangent or tangent. The survey tries few of those, so this tries others."""

from collections.abc import Callable

import numpy as np

from adcheck.checking.claim import Claim
from adcheck.checking.comparing import Comparer
from adcheck.checking.ledger import Nonlinearity, WrongEntry
from adcheck.differences.thresholds import (
    CLEAN,
    DISTINCT,
    FAINTEST_FEATURE,
    LARGE_COTANGENT,
    MOST_LISTED,
    NEGLIGIBLE,
    NUDGES,
    OTHER_UNITS,
    RATIO,
    RESOLVED,
)
from adcheck.differences.vectors import Vector, random_weights, typical
from adcheck.precision import SINGLE_EPSILON, smallest_number


def nonlinearity(comparer: Comparer) -> tuple[Nonlinearity, list[WrongEntry]]:
    """How the claim fails to be linear, if it does, and for a pullback the entries that show it."""
    claim, probe, rng = comparer.claim, comparer.probe, comparer.rng
    if claim.linear.pull:
        seed = claim.outputs.rounded(random_weights(rng, claim.shape[0]) * claim.live, slice(None))
        return _along(comparer, seed)
    found = _along(comparer, probe.space.rounded(random_weights(rng, claim.shape[1]), slice(None)))
    sizes = _sizes(comparer)
    if found[0] or claim.matrix is None or sizes.max() <= OTHER_UNITS * sizes.min():
        return found
    # A tangent near 1 is vast for an input in small units, whose terms then swamp all the others.
    seed = random_weights(rng, len(sizes)) * sizes / sizes.max()
    return _along(comparer, probe.space.rounded(seed, slice(None)))


def _sizes(comparer: Comparer) -> Vector:
    return np.where(comparer.probe.sizes > 0, comparer.probe.sizes, comparer.lengths)


def _along(comparer: Comparer, seed: Vector) -> tuple[Nonlinearity, list[WrongEntry]]:
    claim = comparer.claim
    pull, push = claim.linear
    product, matrix = pull or push, claim.matrix.T if pull and claim.matrix is not None else claim.matrix
    assert product
    # A power of two is exact, so a linear map gives the same digits.
    whole = product(seed)
    for factor in (-LARGE_COTANGENT, -0.5) if pull and claim.outputs.epsilon <= SINGLE_EPSILON else (-0.5,):
        scaled = product(factor * seed)
        if np.isfinite(scaled[np.isfinite(whole)]).all():  # or else it overflowed
            break
    got, expected = scaled / factor, whole
    wrong = _differing(got, whole, np.abs(whole), comparer)
    if not len(wrong) and matrix is not None:
        # The matrix was built one row or column at a time, and the survey has judged only that.
        got, expected = whole, matrix @ seed
        wrong = _differing_from(matrix, seed, whole, comparer)
        if not pull:  # terms that cancel leave their rounding, though the matrix shows nothing of them
            terms = comparer.probe.magnitude * (np.abs(seed) / _sizes(comparer)).max()
            wrong = wrong[~(np.abs(got - expected) <= DISTINCT * claim.rounding * terms)[wrong]]
    if not pull:
        wrong = wrong[claim.live[wrong]]
    if not len(wrong):
        return "", []
    kind: Nonlinearity = "ignores" if np.array_equal(scaled[wrong], whole[wrong]) else "not linear"
    if not np.array_equal(product(seed)[wrong], whole[wrong], equal_nan=True):
        kind = "varies"
    elif (np.abs(got - expected) <= _rounding(comparer, product, seed, whole))[wrong].all():
        return "", []
    elif kind == "not linear" and np.nan_to_num(product(0 * seed)[wrong]).any():
        kind = "offset"
    return kind, _entries(claim, seed, wrong, got, expected) if pull else []


def _differing_from(matrix: np.ndarray, seed: Vector, product: Vector, comparer: Comparer) -> np.ndarray:
    terms = np.abs(matrix) @ np.abs(seed)
    # Where terms cancel, each product leaves a rounding residue of its own.
    share = max(CLEAN * comparer.claim.rounding, NEGLIGIBLE / DISTINCT)
    residue = share * np.nan_to_num(terms, posinf=0).max()
    return _differing(product, matrix @ seed, DISTINCT * terms, comparer, residue)


def _rounding(comparer: Comparer, product: Callable[[Vector], Vector], seed: Vector, whole: Vector) -> Vector:
    """Where all its terms cancel, as for a constant function, a product is nothing but rounding.

    That shows when the seed's last bits change, or else lies below the rounding of the outputs themselves.
    """
    rounding, probe = comparer.claim.rounding, comparer.probe
    factors = (1 + nudge * min(rounding, SINGLE_EPSILON) * RATIO for nudge in NUDGES)
    scatter = max(np.nan_to_num(np.abs(product(k * seed) / k - whole), posinf=0).max() for k in factors)
    magnitude, lengths = probe.magnitude, comparer.lengths
    if comparer.claim.linear.pull:
        slopes = magnitude.max() / np.minimum(lengths, probe.lengths.max())
    else:
        reach = np.abs(seed).max() / probe.lengths.max()
        slopes = np.maximum(magnitude * (np.abs(seed) / lengths).max(), magnitude.max() * reach)
    return DISTINCT * np.maximum(scatter, np.clip(rounding, FAINTEST_FEATURE, SINGLE_EPSILON) * slopes)


def varies(comparer: Comparer, entries: list[int]) -> bool:
    """Whether the claim for these entries differs at the very same point, which no rounding explains."""
    again, some = comparer.at(comparer.probe.point), np.unique(entries)[:MOST_LISTED]
    if again is None:
        return False
    gaps = np.abs(again.claim.signature(some) - comparer.claim.signature(some)) * comparer.lengths[some]
    effects = np.nan_to_num(comparer.claim.sizes) * comparer.lengths
    allowed = max(RESOLVED, comparer.tolerance.rtol) * (effects[some] + typical(effects[effects > 0]))
    allowed += CLEAN * comparer.claim.rounding * effects.max()
    if not (gaps > allowed * np.sqrt(len(comparer.probe.value))).any():
        return False
    # A matrix is built from random seeds, each with roundings of its own.
    first, second = (each.claim.linear.pull or each.claim.linear.push for each in (comparer, again))
    assert first and second
    space = comparer.claim.outputs if comparer.claim.linear.pull else comparer.probe.space
    seed = space.rounded(random_weights(comparer.rng, space.size), slice(None))
    return not np.array_equal(first(seed), second(seed), equal_nan=True)


def _differing(
    got: Vector, expected: Vector, sizes: Vector, comparer: Comparer, residue: float = 0.0
) -> np.ndarray:
    gaps = np.abs(got - expected)
    if not gaps.any():
        return np.zeros(0, int)
    rtol, atol = comparer.tolerance
    is_finite = np.isfinite(expected)
    allowed = (
        rtol * (sizes + typical(sizes[is_finite]))
        + atol
        + residue
        + DISTINCT**3 * smallest_number(comparer.probe.epsilon)
    )
    return np.flatnonzero(~(gaps <= allowed) & is_finite)


def _entries(
    claim: Claim, seed: Vector, wrong: np.ndarray, got: Vector, expected: Vector
) -> list[WrongEntry]:
    output, weight = (0, seed[0]) if len(seed) == 1 else (None, 1.0)
    return [
        WrongEntry(
            entry,
            output,
            got[entry] / weight + 0.0,
            expected[entry] / weight + 0.0,
            0.0,
            "for another cotangent",
        )
        for entry in wrong[:MOST_LISTED].tolist()
    ]
