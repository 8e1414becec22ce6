"""A second point, for a kernel whose errors at the given one only ill conditioning explains.

Where scores saturate, or a student is near its teacher, a right kernel may be far off, and a fault hides in
that allowance. The same code is then run where the plain version is well conditioned. That can only convict:
a fault may also show at large inputs alone. Nor does it convict of a fault that ends on the way back to the
given point, since a backward may be meant for a narrower range than its forward.
"""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from adcheck.against.blocks import Means, squared
from adcheck.against.judging import GRAVEST, Judge, Judged
from adcheck.against.points import Point, is_allowed, turned_round
from adcheck.against.resolving import parts_off
from adcheck.against.runs import Key, Runs
from adcheck.against.thresholds import (
    CALM_SIZE,
    CALMER,
    CLEAR,
    CONVICTED,
    ENDED,
    ILL_CONDITIONED,
    MANY,
    OTHER_ORDER,
    WAY_BACK,
)
from adcheck.backends.arrays import Array, Arrays
from adcheck.precision import EPSILONS


class CalmFaults(NamedTuple):
    judged: list[Judged]
    ended: list[Judged]  # those whose fault does not reach the given point
    runs: Runs
    where: str  # how the point differs from the given one


def faults_at_calmer_inputs(runs: Runs, judged: Sequence[Judged]) -> CalmFaults | None:
    """Only in tensors that are far off at the given point too, since a kernel need not take every input."""
    suspects = {each.key: each for each in judged if _is_noisy(each, runs) and _is_far_off(each, runs)}
    if not suspects or any(each.fault in (*GRAVEST, "undefined") for each in judged):
        return None
    for point, where in _calmer_points(runs):
        try:
            found = _judged_at(calm := runs.at(point), suspects)
        except Exception:
            continue  # that point lies outside the function's domain
        if found is not None:
            ended = _ended(runs, point, found) if found else {}
            lasting = [each for each in found if each.key not in ended]
            return CalmFaults(lasting, list(ended.values()), calm, where)
    return None


def _ended(runs: Runs, calm: Point, faults: Sequence[Judged]) -> dict[Key, Judged]:
    """Those that are more exact somewhere between than at both ends, and so are off for two reasons."""
    given = _first_looks(runs, faults)
    ended: dict[Key, Judged] = {}
    for share in WAY_BACK:
        if len(ended) == len(faults):
            break
        with contextlib.suppress(Exception):  # that point may lie outside the function's domain
            there = _first_looks(runs.at(_between(runs, calm, share)), faults)
            ended |= {each.key: each for each in faults if _has_ended(each, there[each.key], given[each.key])}
    return ended


def _first_looks(runs: Runs, faults: Sequence[Judged]) -> dict[Key, Judged]:
    """Over several seeds for few entries, whose errors pass through zero on the way for any one seed."""
    is_tiny = any(math.prod(each.got.shape) < MANY for each in faults)
    looks = [Judge(each).look_once() for each in (runs, *(runs.reseeded if is_tiny else ()))]
    return {each[0].key: _pooled(each) for each in zip(*looks, strict=True)}


def _pooled(looks: Sequence[Judged]) -> Judged:
    errors, truths = (
        Means(*(np.mean(part, 0) for part in zip(*means, strict=True)))
        for means in ([each.errors for each in looks], [each.truths for each in looks])
    )
    seen = looks[0].glance._replace(error=errors.whole, truth=truths.whole)
    return looks[0]._replace(glance=seen, errors=errors, truths=truths)


def _between(runs: Runs, calm: Point, share: float) -> Point:
    """`share` of the way from the calmer point to the given one."""
    arrays = runs.arrays

    def mixed(start: Array, end: Array) -> Array:
        wide = (1 - share) * arrays.cast(start, "float64") + share * arrays.cast(end, "float64")
        return arrays.xp.where(arrays.xp.isfinite(wide), arrays.cast(wide, arrays.precision(end)), end)

    with arrays.context():
        return calm._replace(primals=list(map(mixed, calm.primals, runs.origin.primals)))


def _has_ended(calm: Judged, there: Judged, given: Judged) -> bool:
    """It must be gone from its worst row or column, and not only have moved to another."""
    worst = _lines(calm.errors).argmax()

    def shares(judged: Judged) -> np.ndarray:
        errors, truths = _lines(judged.errors), _lines(judged.truths)
        # A gradient that should be zero in that line is measured by the whole.
        own = truths[worst] if _lines(calm.truths)[worst] else judged.truths.whole
        return np.array([errors[worst], errors.max()]) / np.maximum([own, judged.truths.whole], 1e-300)

    seen, usual = there.glance, given.glance
    is_more_exact = seen.error * usual.truth < usual.error * seen.truth
    is_gone = bool((ENDED**2 * shares(there) < shares(calm)).all())
    return is_gone and is_more_exact and not there.fault


def _lines(means: Means) -> np.ndarray:
    return np.concatenate([means.rows.ravel(), means.columns])


def _is_noisy(judged: Judged, runs: Runs) -> bool:
    share = ILL_CONDITIONED * EPSILONS[runs.precision]
    return judged.glance.noise > share**2 * judged.glance.truth


def _is_far_off(judged: Judged, runs: Runs) -> bool:
    """Beyond what a kernel's roundings make at an ordinary input."""
    seen = judged.glance
    usual = (CLEAR.whole if runs.is_half else OTHER_ORDER) ** 2 * seen.stored
    if seen.error > usual or not seen.truth:
        return seen.error > usual
    share = max(math.sqrt(usual / seen.truth), runs.material * runs.is_half)
    return parts_off(judged.errors, judged.truths, share) is not None


def _judged_at(calm: Runs, suspects: dict[Key, Judged]) -> list[Judged] | None:
    """The suspects' faults. None if the point is no calmer, or the two functions part ways there."""
    judge = Judge(calm)
    shares = ((judge.noise_share(key), each.glance) for key, each in suspects.items())
    if all(CALMER**2 * share * given.truth >= given.noise for share, given in shares):
        return None
    first = judge.look_once()
    if any(each.fault or _is_another_value(each, calm) for each in first):
        return None
    keys = {each.key for each in first if each.key in suspects and _is_calmer(each, suspects[each.key])}
    if not keys:
        return None
    # The user did not choose this point, and half precision's limits leave little for unmeasured roundings.
    margin = CONVICTED if calm.is_half else 1
    return [each for each in judge.conclude(keys) if each.fault in GRAVEST and each.excess > margin]


def _is_another_value(judged: Judged, runs: Runs) -> bool:
    seen = judged.glance
    return judged.key[0] and seen.error > runs.material**2 * seen.truth


def _is_calmer(calm: Judged, given: Judged) -> bool:
    return CALMER**2 * calm.glance.noise * given.glance.truth < given.glance.noise * calm.glance.truth


def _calmer_points(runs: Runs) -> Iterator[tuple[Point, str]]:
    """Each with its changes in words. The second is for a function that relies on an order."""
    arrays, inputs, primals = runs.arrays, runs.inputs, list(runs.origin.primals)
    free = [k for k, is_exact in enumerate(runs.is_exact) if not is_exact]
    if not free:
        return
    changes, largest = [], max(free, key=lambda k: math.prod(primals[k].shape))
    with arrays.context():
        for k in free:
            shrunk, formula = _shrunk(arrays, primals[k], inputs[k].name)
            if formula != inputs[k].name and is_allowed(arrays, shrunk, inputs[k]):
                primals[k] = shrunk
                changes.append(f"{formula} for {inputs[k].name}")
        turned = turned_round(arrays, primals[largest], inputs[largest])
    if turned is not None:
        words = ", ".join([*changes, f"{inputs[largest].name} reversed along each axis"])
        yield runs.origin._replace(primals=[*primals[:largest], turned, *primals[largest + 1 :]]), words
    if changes:
        yield runs.origin._replace(primals=primals), ", ".join(changes)


def _shrunk(arrays: Arrays, array: Array, name: str) -> tuple[Array, str]:
    """Out of saturation, with the same signs, zeros and ties, and as a formula."""
    # Most inputs are calm already, and single precision shows that at half the cost.
    if float(squared(arrays.xp, arrays.cast(array, "float32")).mean()) <= CALM_SIZE**2:
        return array, name
    wide = arrays.cast(array, "float64")
    if not CALM_SIZE < _size(arrays, wide) < math.inf:
        return array, name
    if offset := _offset(arrays, wide):
        wide, name = wide - offset, f"({name} {'-' if offset > 0 else '+'} {abs(offset):g})"
    if (size := _size(arrays, wide)) > CALM_SIZE:
        divisor = 2.0 ** math.ceil(math.log2(size / CALM_SIZE))
        wide, name = wide / divisor, f"{name} / {divisor:g}"
    return arrays.cast(wide, arrays.precision(array)), name


def _size(arrays: Arrays, array: Array) -> float:
    xp = arrays.xp
    return math.sqrt(float(squared(xp, xp.where(xp.isfinite(array), array, 0)).mean()))


def _offset(arrays: Arrays, array: Array) -> int:
    """What all entries can lose and stay a spread from zero, since a kernel may rely on their sign."""
    if arrays.is_complex(array):
        return 0
    low, high, spread = float(array.min()), float(array.max()), _size(arrays, array - array.mean())
    if not (spread and math.isfinite(high - low)):
        return 0
    return int(max(low - spread, 0) + min(high + spread, 0))
