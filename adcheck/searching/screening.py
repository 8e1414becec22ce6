"""Quick looks at a trial. Most trials are right, and a full check costs ten times more.

A look never accuses: whatever does not agree closely gets the full check.
"""

from collections.abc import Sequence

import numpy as np

from adcheck.checking.subject import FirstOrder
from adcheck.differences.vectors import Vector, random_weights, typical
from adcheck.precision import SINGLE_EPSILON, is_double
from adcheck.searching import limits
from adcheck.searching.forward import Forward
from adcheck.searching.smoothness import lengths_at

_STEP = 1e-5  # of each entry's length, which balances rounding and truncation in float64
_SHARE_OF_ONE_ENTRY = limits.MATERIAL / 4  # that the whole gap may come to


def _usual(values: Vector) -> float:
    sizes = np.abs(values[values != 0])
    return typical(sizes) if sizes.size else 1.0


def looks_right(forward: Forward, derivatives: Sequence[str], rng: np.random.Generator) -> bool:
    """Beside one central difference in float64, along a direction in which every entry counts alike."""
    own = forward.first
    if own.inputs.epsilon > SINGLE_EPSILON or not np.isfinite(own.value).all():
        return False
    try:
        with forward.backend.session():
            wide = own if is_double(own.inputs.epsilon) else forward.sharpest
            return is_double(wide.output.layout.epsilon) and _agrees(own, wide, derivatives, rng)
    except Exception:
        return False


def looks_alike(
    forward: Forward, other: Forward, derivatives: Sequence[str], rng: np.random.Generator
) -> bool:
    """For one point under two transforms or layouts, which needs no differences."""
    inputs, outputs = other.first.inputs, other.first.output.layout
    seeds = [each.rounded(random_weights(rng, each.size), slice(None)) for each in (outputs, inputs)]

    def numbers(side: Forward) -> list[Vector]:
        found = [side.value]
        with side.backend.session():
            for name in derivatives:
                subject, claim = side.first.subject(name)
                found += [
                    product(seed) for product, seed in zip(subject.linear, seeds, strict=True) if product
                ]
                found += [] if claim.value is None else [side.first.output.vector(claim.value)]
        return found

    try:
        return all(_is_close(*pair) for pair in zip(numbers(forward), numbers(other), strict=True))
    except Exception:
        return False


def _agrees(own: FirstOrder, wide: FirstOrder, derivatives: Sequence[str], rng: np.random.Generator) -> bool:
    inputs, value = wide.inputs, wide.reference_value
    units = np.abs(value) + _usual(value)
    weights = own.output.layout.rounded(random_weights(rng, len(value)) / units * units.min(), slice(None))
    maps = [wide.subject(name)[0].linear for name in derivatives]
    if not maps[0].pull:
        return False
    gradients = [each.pull(weights) for each in maps if each.pull]
    if wide is not own:
        narrow = [own.subject(name)[0].linear for name in derivatives]
        for linear, exact in zip([each for each in narrow if each.pull], gradients, strict=True):
            assert linear.pull
            if not _is_close(linear.pull(weights), exact):
                return False

    lengths = lengths_at(inputs.point)
    effects = np.abs(gradients[0]) * lengths
    usual = _usual(effects)
    step = _STEP * lengths * random_weights(rng, inputs.size) * usual / np.maximum(effects, usual)
    ahead, behind = inputs.nearest(inputs.point + step), inputs.nearest(inputs.point - step)
    step, change = ahead - behind, wide.evaluate(ahead.copy()) - wide.evaluate(behind.copy())
    allowed = _SHARE_OF_ONE_ENTRY * _STEP * usual * effects.any()
    if not all(abs(each @ step - weights @ change) <= allowed for each in gradients):
        return False
    pushed = [each.push(step) for each in maps if each.push]
    if not all(abs(weights @ (each - change)) <= allowed for each in pushed):
        return False
    # Scaled back up, since so short a step may underflow in the claim's own precision.
    tangent = own.inputs.rounded(step / _STEP, slice(None))
    pushes = [each.push for each in narrow if each.push] if wide is not own else []
    return all(_is_close(push(tangent) * _STEP, exact) for push, exact in zip(pushes, pushed, strict=False))


def _is_close(narrow: Vector, wide: Vector) -> bool:
    return bool((np.abs(narrow - wide) <= limits.MATERIAL * (np.abs(wide) + _usual(wide))).all())
