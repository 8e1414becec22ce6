"""Further seeds, for a derivative of very few entries.

Each entry's error is one random sum over the seed. Among many entries some are sure to show a fault, but a
single one is near zero for about one seed in five.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from adcheck.against.blocks import squared
from adcheck.against.judging import GRAVEST, Judge, Judged
from adcheck.against.runs import Key, Runs
from adcheck.against.thresholds import MANY, MORE_SEEDS


class Reseeded(NamedTuple):
    runs: Runs
    judged: list[Judged]


def with_other_seeds(runs: Runs, judged: Sequence[Judged]) -> Reseeded:
    """The faults at another seed if there are any, or else each tensor where it was furthest off."""
    worst = {each.key: each for each in judged}
    keys = [key for key, each in worst.items() if not key[0] and math.prod(each.got.shape) < MANY]
    if not keys or any(each.fault for each in judged) or not (others := runs.reseeded):
        return Reseeded(runs, list(judged))
    errors = [_errors(other, keys) for other in others]
    # Only the most telling seed is judged, so that a right kernel runs the risk of chance once more at most.
    chosen = {key: max(range(MORE_SEEDS), key=[each[key] for each in errors].__getitem__) for key in keys}
    for draw in sorted(set(chosen.values())):
        judge = Judge(others[draw])
        judge.look_once()
        found = judge.conclude([key for key in keys if chosen[key] == draw])
        if any(each.fault in GRAVEST for each in found):
            return Reseeded(others[draw], found)
        for each in found:
            if not each.fault and _share(each) > _share(worst[each.key]):
                worst[each.key] = each
    return Reseeded(runs, list(worst.values()))


def _errors(runs: Runs, keys: Sequence[Key]) -> dict[Key, float]:
    """Not as a share of the truth, which would choose a seed for which that is small by chance."""
    arrays, got, truth = runs.arrays, runs.first, runs.truth(runs.origin)
    with arrays.context():
        gaps = {key: arrays.cast(got[key], "float64") - truth[key] for key in keys}
        return {key: float(squared(arrays.xp, arrays.xp.nan_to_num(gap)).sum()) for key, gap in gaps.items()}


def _share(judged: Judged) -> float:
    return judged.glance.error / (judged.glance.truth or math.inf)
