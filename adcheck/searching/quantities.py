"""Which integer constants are quantities, such as counts or a grid, and which are indices or labels."""

import numpy as np

from adcheck.searching.forward import Forward, Run
from adcheck.searching.slots import Slot
from adcheck.searching.space import Change, Point, Space

_STEP, _SHORTER = 1e-2, 10


def mark_quantities(space: Space, run: Run, start: Forward) -> None:
    """A framework's kernel might read floats as addresses, so only NumPy code is asked."""
    for slot in () if space.registration.is_framework else space.slots:
        if slot.array.dtype.kind in "iu" and slot.array.size and (slot.has_dtype or not slot.array.ndim):
            slot.is_a_quantity = not _are_lengths(space, slot) and _moves_it_smoothly(space, slot, run, start)
            # An objective's data keeps its sign, as floats do. An operation's exponent may be anything.
            if slot.is_a_quantity and space.is_an_objective and slot.array.min() >= 0:
                slot.bounds = slot.bounds or (0, None)


def _are_lengths(space: Space, slot: Slot) -> bool:
    """Of rows with no padding. A fraction more moves no mask then, though they cannot grow."""
    sizes = {size for each in space.slots if each.is_input for size in each.array.shape[1:]}
    return slot.array.ndim > 0 and any((slot.array == size).all() for size in sizes - {1})


def _moves_it_smoothly(space: Space, slot: Slot, run: Run, start: Forward) -> bool:
    """A fraction of an index raises or is cut off, and one of a label makes the value jump."""
    shares = space.rng("quantity").uniform(0.5, 1, slot.array.shape)

    def move(step: float) -> float:
        def apply(point: Point) -> None:
            beyond = slot.array + step * shares
            point.arrays[slot] = np.where(beyond > slot.limits[1], slot.array - step * shares, beyond)

        found = run((Change("value", f"{slot.name} is not whole", apply),))
        if not found or found.value.shape != start.value.shape:
            return np.nan
        return float(np.abs(found.value - start.value).max(initial=0, where=np.isfinite(start.value)))

    far = move(_STEP)
    return far > 0 and 0 < move(_STEP / _SHORTER) < far / 2
