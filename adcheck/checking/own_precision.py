"""A formula that passed in float64 may run other code in lower precision, so the two are compared."""

import math
from collections.abc import Callable

import numpy as np

from adcheck.checking.subject import Subject
from adcheck.reference.claims import Gradient, claim_of
from adcheck.reference.gauge import Tolerance
from adcheck.reference.probe import Probe, Vector, length_of, typical
from adcheck.reference.review import Review, review
from adcheck.reference.survey import SHARP

_FAR_BEYOND_ROUNDING = 5
_ROUNDINGS_IN_A_PRODUCT = 8


def in_own_precision(
    result: Review,
    subject: Subject,
    wide: Subject,
    probe: Probe,
    weights: Vector,
    tolerance: Tolerance,
    rng: np.random.Generator,
) -> Review:
    """`result` is that of `wide`. Where the claim of `subject` departs from it, that is measured too."""
    departing, by_entry = _comparison(subject, wide, probe, weights, rng)
    departures = departing(tolerance)
    if not len(departures):
        return result
    # Half precision is too coarse to convict in, but a claim that is far from the formula cannot pass.
    is_half = probe.epsilon > 1e-4
    is_far = is_half and len(departing(tolerance._replace(rtol=_FAR_BEYOND_ROUNDING * tolerance.rtol))) > 0
    if is_half and not by_entry:
        result.departs = is_far
        return result
    narrow = review(probe, subject.linearize, subject.linear, weights, tolerance, rng, departures)
    if narrow.findings or narrow.unchecked:
        return narrow
    if narrow.resolution and narrow.too_small * 2 > subject.inputs.size:
        # Whatever the noise hides, a claim this near the checked formula is known to 1%.
        is_near = not len(departing(tolerance._replace(rtol=SHARP / 2)))
        result.resolution = min(narrow.resolution, SHARP) if is_near else narrow.resolution
    result.departs = is_far and narrow.too_small > 0
    result.too_small = max(result.too_small, narrow.too_small)
    return result


def _comparison(
    subject: Subject, wide: Subject, probe: Probe, weights: Vector, rng: np.random.Generator
) -> tuple[Callable[[Tolerance], np.ndarray], bool]:
    """The entries that differ by more than a tolerance, and whether they can be told apart from the rest."""
    claim = claim_of(wide.linear, probe, weights, rng)
    effect, count = typical(claim.sizes * probe.lengths), len(probe.point)
    if isinstance(claim, Gradient):
        narrow = claim_of(subject.linear, probe, weights, rng)
        assert isinstance(narrow, Gradient)
        gaps, scales = np.abs(narrow.values - claim.values), claim.sizes + effect / probe.lengths
        return lambda within: np.flatnonzero(~(gaps <= within.rtol * scales + within.atol)), True

    # A large forward-mode claim is compared output by output, along one direction.
    assert subject.linear.push and wide.linear.push
    step, seen = subject.inputs.rounded(probe.lengths * rng.normal(size=count), slice(None)), weights != 0
    got, expected = ((weights * push(step))[seen] for push in (subject.linear.push, wide.linear.push))
    usual = max(length_of(expected), effect * math.sqrt(count)) / math.sqrt(len(expected))
    rounding = _ROUNDINGS_IN_A_PRODUCT * probe.epsilon * (np.abs(expected) + usual)
    excess = np.abs(got - expected) - rounding

    def all_or_none(within: Tolerance) -> np.ndarray:
        allowed = within.rtol * (np.abs(expected) + effect) + within.atol
        return np.arange(0 if (excess <= allowed).all() else count)

    return all_or_none, False
