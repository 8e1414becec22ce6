"""A pushforward that is the transpose of a pullback which passed needs no finite differences of its own."""

from typing import NamedTuple

import numpy as np

from adcheck.checking.claim import weightings
from adcheck.checking.ledger import Ledger
from adcheck.checking.subject import Subject
from adcheck.differences.thresholds import DISTINCT
from adcheck.differences.vectors import Vector, norm, random_weights, typical, weighted_sum


class Passed(NamedTuple):
    """A pullback of the same function at the same point, and what was shown of it."""

    subject: Subject  # in the precision that it was measured in
    ledger: Ledger
    noise: Vector  # of each output


def agrees(subject: Subject, passed: Passed, rng: np.random.Generator) -> bool:
    """Whether the two differ by less than the noise, over steps as long as any that were measured.

    False only means that the claim must be measured: rounding alone can cause it.
    """
    pull, push = passed.subject.linear.pull, subject.linear.push
    if pull is None or push is None or passed.ledger.kinks or subject.epsilon != passed.subject.epsilon:
        return False
    spans, inputs = passed.ledger.spans, subject.inputs
    scale = 2.0 ** np.frexp(np.sqrt(spans.min()) * np.sqrt(spans.max()))[1]
    first = random_weights(rng, len(spans))
    # Each entry is pushed both ways, or a rule could be right for one sign only.
    factors = (first, -np.copysign(random_weights(rng, len(spans)), first))
    tangents = [inputs.rounded(spans / scale * each, slice(None)) for each in factors]
    pushed = [push(tangent) for tangent in tangents]
    for weights in weightings(
        np.where(np.isfinite(subject.value), passed.noise, np.inf), subject.outputs, rng
    ):
        gradient = pull(weights)
        for tangent, slopes in zip(tangents, pushed, strict=True):
            # Where terms cancel to a slope of zero, each product keeps the rounding of the others.
            terms = np.where(passed.ledger.sizes == 0, typical(np.abs(gradient[gradient != 0])), gradient)
            rounding = (
                subject.epsilon * norm(terms * tangent) + norm((weights * passed.noise)[weights != 0]) / scale
            )
            if not abs(weighted_sum(weights, slopes) - gradient @ tangent) <= DISTINCT * rounding:
                return False
    return True
