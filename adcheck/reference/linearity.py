"""A derivative is linear in its cotangent or tangent. The survey tries only one, so this tries another."""

import numpy as np

from .claims import Gradient, random_weights, weighted_sum
from .gauge import Finding, Gauge
from .probe import typical
from .survey import MOST_FINDINGS


def nonlinearity(gauge: Gauge) -> tuple[str, list[Finding]]:
    """How the claim fails to be linear, if it does, and the entries that show it."""
    return _of_pullback(gauge) if gauge.linear.pull else (_of_pushforward(gauge), [])


def _of_pullback(gauge: Gauge) -> tuple[str, list[Finding]]:
    claim, pull = gauge.claim, gauge.linear.pull
    assert isinstance(claim, Gradient) and pull
    # Halving is exact, so a linear pullback gives the same digits.
    halved = pull(-0.5 * gauge.weights)
    gap = np.abs(-2 * halved - claim.values)
    if not np.count_nonzero(gap):
        return "", []
    allowed = gauge.tolerance.rtol * (claim.sizes + typical(claim.sizes)) + 1e3 * gauge.probe.tiny
    wrong = np.flatnonzero(~(gap <= allowed) & np.isfinite(claim.values))
    if not len(wrong):
        return "", []
    findings = [
        gauge.finding(entry, -2 * halved[entry], claim.entry(entry), 0.0, "for another cotangent")
        for entry in wrong[:MOST_FINDINGS].tolist()
    ]
    if np.array_equal(halved[wrong], claim.values[wrong]):
        return "ignores its cotangent", findings
    if np.array_equal(pull(gauge.weights)[wrong], claim.values[wrong]):
        return "is not linear in its cotangent", findings
    return "differs between two runs with the same cotangent", findings


def _of_pushforward(gauge: Gauge) -> str:
    claim, push, probe, rtol = gauge.claim, gauge.linear.push, gauge.probe, gauge.tolerance.rtol
    assert push
    if len(claim.not_finite):
        return ""
    tangent = probe.space.rounded(random_weights(gauge.rng, len(probe.point)), slice(None))
    expected, pushed = claim.predict(slice(None), tangent), [push(tangent), push(-0.5 * tangent)]
    scale = float(claim.sizes.sum()) + weighted_sum(np.abs(gauge.weights), np.abs(pushed[0]))
    allowed = 10 * (rtol * scale + gauge.rounding * len(gauge.weights) / float(probe.lengths.min()))
    sums = weighted_sum(gauge.weights, pushed[0]), -2 * weighted_sum(gauge.weights, pushed[1])
    if all(abs(total - expected) <= allowed for total in sums):
        return ""
    return "ignores its tangent" if np.array_equal(pushed[0], pushed[1]) else "is not linear in its tangent"
