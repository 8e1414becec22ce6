"""Which normalised constants the function normalises itself, so that its derivative may not rely on it."""

from dataclasses import replace

import numpy as np

from adcheck.searching.forward import Forward, Run
from adcheck.searching.slots import Slot
from adcheck.searching.space import Space
from adcheck.searching.values import Values

_FACTOR = 4  # it changes no digit
_HARDLY = 1e-3  # which leaves room for an epsilon under the sum


def mark_free_scales(space: Space, run: Run, start: Forward) -> None:
    """As for the weights of an average, whose sum of 1 hides a missing division."""
    for slot in space.slots:
        if slot.is_normalised:
            slot.has_a_free_scale = _is_read_without_its_scale(space, slot, run, start)


def _is_read_without_its_scale(space: Space, slot: Slot, run: Run, start: Forward) -> bool:
    values = Values(space, slot)
    scaled = replace(
        values.scaled(_FACTOR), apply=lambda point: point.arrays.update({slot: slot.array * _FACTOR})
    )
    larger, moved = run((scaled,)), run((values.nearby(),))
    if not (larger and moved and larger.value.shape == moved.value.shape == start.value.shape):
        return False
    by_scale, by_shares = (np.abs(each.value - start.value).max(initial=0) for each in (larger, moved))
    return bool(by_scale < _HARDLY * by_shares)
