"""Tells the steps that rounding leaves in a function from those that belong to it."""

import math

from .ray import Ray
from .windows import window

# Noise below these shares is rounding: of the output, and of the movement over which it stays a polynomial.
_OF_THE_OUTPUT = 2e-6
_OF_HIDDEN_TERMS = 1e-4


def is_rounding(ray: Ray, noise: float, k: int) -> bool:
    """Whether noise met at rung `k` is tiny beside the output, or beside terms that cancel in it."""
    return (
        noise <= _OF_THE_OUTPUT * ray.magnitude
        or _is_a_last_bit(ray, noise)
        or curves_much_later(ray, noise, k)
    )


def _is_a_last_bit(ray: Ray, jump: float) -> bool:
    """A difference of nearly equal floats moves by small multiples of a very small power of two."""
    weights = ray.projection.weights
    mantissa, exponent = math.frexp(jump / abs(weights[0]) if len(weights) == 1 else 1.0)
    return exponent < -22 and abs(256 * mantissa - round(256 * mantissa)) < 1e-7


def curves_much_later(ray: Ray, noise: float, k: int) -> bool:
    """Whether the function stops being a polynomial, and only after moving by a great many noises.

    That is all that sets `1 - cos(x)` near zero apart from `round(x * x)`.
    """
    for trial in range(k, ray.top - 2):
        seen = window(ray, trial, 0)
        if seen is None or seen.misfit > 30 * noise:
            return noise <= _OF_HIDDEN_TERMS * ray.rung(trial + 1).movement
        is_a_plateau = trial >= k + 6 and 0 < seen.movement == ray.rung(trial - 4).movement
        if seen.rounding > 3 * noise or is_a_plateau:
            break
    return False


def first_jump(ray: Ray, slope: float, gap: float, rungs: range) -> tuple[float, int]:
    """Where the function leaves `slope` for one that differs by `gap`: the height of the jump, and its rung.

    The height is 0 if the function bends instead.
    """
    for sign in (1, -1):
        departed = 0
        for k in rungs:
            rung = ray.rung(k)
            value = rung.ahead if sign > 0 else rung.behind
            if value is None:
                break
            departure = sign * (value - slope * rung.step)
            departed += abs(departure) > max(0.2 * gap * rung.step, 3 * rung.rounding)
            if departed == 2 or (departed and k == rungs[-1]):
                if height := _jump_within(ray, slope, sign * rung.step, departure):
                    return height, k
                break
    return 0.0, 0


def _jump_within(ray: Ray, slope: float, high: float, at_high: float) -> float:
    """Bisects towards the larger change. Across a bend the change dwindles, and across a jump it stays."""
    low, at_low, whole = 0.0, 0.0, abs(at_high)
    changes = []
    for _ in range(12):
        middle = (low + high) / 2
        residual = ray.residual(middle)
        if residual is None:
            return 0.0
        at_middle = residual - slope * middle
        if abs(at_middle - at_low) > abs(at_high - at_middle):
            high, at_high = middle, at_middle
        else:
            low, at_low = middle, at_middle
        changes.append(abs(at_high - at_low))
        if changes[-1] < whole / 200:
            return 0.0
    # Across a pole it grows. Near an inflection `whole` is small by chance, but the change still halves.
    return changes[-1] if 0.4 * changes[-3] < changes[-1] < 2 * whole else 0.0
