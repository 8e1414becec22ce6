"""A far larger seed, as loss scaling sends, for a derivative whose backend does not try one itself."""

import contextlib
import math
from collections.abc import Sequence
from typing import NamedTuple

from adcheck.against.blocks import squared_gap
from adcheck.against.judging import GRAVEST, Judge, Judged
from adcheck.against.runs import Runs
from adcheck.against.thresholds import CLEAR, CONVICTED
from adcheck.backends.loss_scaling import LOSS_SCALE, loss_scale_in_float16


class Amplified(NamedTuple):
    judged: list[Judged]  # the faults
    runs: Runs
    where: str  # how the seed differs from the first


def faults_at_a_larger_seed(runs: Runs, judged: Sequence[Judged]) -> Amplified | None:
    derivatives = [each for each in judged if not each.key[0]]
    if not derivatives or (factor := _factor(runs, derivatives)) <= 1:
        return None
    # A second derivative has both kinds, and is linear in the tangent.
    kind = max(kind for kind, _ in runs.origin.seeds)
    with runs.arrays.context():
        seeds = {
            key: runs.arrays.cast(factor * seed, runs.arrays.precision(seed)) if key[0] == kind else seed
            for key, seed in runs.origin.seeds.items()
        }
    larger = runs.at(runs.origin._replace(seeds=seeds))
    with contextlib.suppress(Exception):  # a kernel may refuse what overflows
        if keys := [each.key for each in derivatives if _is_out_of_proportion(each, larger, factor)]:
            judge = Judge(larger)
            judge.look_once()
            found = [
                each for each in judge.conclude(keys) if each.fault in GRAVEST and each.excess > CONVICTED
            ]
            return Amplified(found, larger, f"a {kind} {factor} times larger") if found else None
    return None


def _factor(runs: Runs, derivatives: Sequence[Judged]) -> int:
    if runs.precision != "float16":
        return LOSS_SCALE
    with runs.arrays.context():
        largest = max(float(runs.arrays.xp.abs(each.truth).max()) for each in derivatives)
    return loss_scale_in_float16(largest)


def _is_out_of_proportion(before: Judged, larger: Runs, factor: int) -> bool:
    """An overflow on the way is not."""
    arrays, seen, got = larger.arrays, before.glance, larger.first[before.key]
    with arrays.context():
        if (got == factor * before.got).all():
            return False
        gap = float(squared_gap(arrays, got, factor * arrays.cast(before.got, "float64")).mean())
    return CLEAR.whole**2 * (seen.error + seen.stored) < gap / (factor * before.scale) ** 2 < math.inf
