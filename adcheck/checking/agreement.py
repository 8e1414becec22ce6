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
    noise = np.where(np.isfinite(subject.value), passed.noise, np.inf)
    for weights in weightings(noise, subject.outputs, rng):
        gradient, noise_of_sum = pull(weights), norm((weights * passed.noise)[weights != 0])
        # Where terms cancel to a slope of zero, each product keeps the rounding of the others.
        terms = np.where(passed.ledger.sizes == 0, typical(np.abs(gradient[gradient != 0])), np.abs(gradient))
        spans = _shortened(passed.ledger.spans, terms, noise_of_sum / subject.epsilon)
        scale = 2.0 ** np.frexp(np.sqrt(spans.min()) * np.sqrt(spans.max()))[1]
        first = random_weights(rng, len(spans))
        # Each entry is pushed both ways, or a rule could be right for one sign only.
        for factors in (first, -np.copysign(random_weights(rng, len(spans)), first)):
            tangent = subject.inputs.rounded(spans / scale * factors, slice(None))
            rounding = subject.epsilon * norm(terms * tangent) + noise_of_sum / scale
            if not abs(weighted_sum(weights, push(tangent)) - gradient @ tangent) <= DISTINCT * rounding:
                return False
    return True


def _shortened(spans: Vector, slopes: Vector, most: float) -> Vector:
    """A straight or unused entry is measured over a vast step, whose rounding would bury every other entry.

    So all together move the output by at most `most`, or else each as far as the one that moves it least.
    """
    moves = slopes * spans
    each = max(most / len(spans) ** 0.5, moves[moves > 0].min(initial=np.inf))
    return np.where(moves > each, each / slopes, spans)
