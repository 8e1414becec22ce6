"""Copies of the constants on a tape, since the function may overwrite one before a sweep reads it."""

import weakref
from collections.abc import Hashable

import numpy as np

ALWAYS_COPY_BELOW = 4096  # entries; a smaller array is quicker to copy than to look up

# Nothing writes to these, so an enclosing trace need not copy them again.
_made: weakref.WeakValueDictionary[int, np.ndarray] = weakref.WeakValueDictionary()

Snapshots = dict[Hashable, np.ndarray]  # by the address and layout of the original


def shared_snapshot(array: np.ndarray, saved: Snapshots) -> np.ndarray:
    """A copy of a large array. A matrix that is used in a loop is stored once while it is unchanged."""
    owner = array if array.base is None else array.base
    if _made.get(id(owner)) is owner:
        return array
    key = (array.__array_interface__["data"][0], array.shape, array.strides, array.dtype)
    snapshot = saved.get(key)
    if snapshot is None or not same_bits(snapshot, array):
        snapshot = saved[key] = array.copy("K")
        _made[id(snapshot)] = snapshot
    return snapshot


def same_bits(left: np.ndarray, right: np.ndarray) -> bool:
    """Unlike `==`, this tells -0.0 from 0.0, and finds NaN equal to itself."""
    if left.size < ALWAYS_COPY_BELOW or left.itemsize > 8 or left.dtype.kind not in "biufc":
        return left.tobytes() == right.tobytes()
    return bool((left.view(f"u{left.itemsize}") == right.view(f"u{left.itemsize}")).all())
