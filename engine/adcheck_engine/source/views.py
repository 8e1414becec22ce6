"""Where a view lies in the array that owns its memory."""

from typing import Any

import numpy as np


def root_of(array: object) -> Any:
    """The last array in the chain of bases, which may pass through a buffer or a helper object."""
    link = array
    while link is not None:
        array = link if isinstance(link, np.ndarray) else array
        link = link.obj if type(link) is memoryview else getattr(link, "base", None)
    return array


def index_in(root: np.ndarray, view: np.ndarray) -> tuple[Any, ...]:
    """The index at which `root` gives the view's entries. An owner is dense, in some order of its axes."""
    offsets: Any = view.__array_interface__["data"][0] - root.__array_interface__["data"][0]
    grids: Any = np.indices(view.shape, sparse=True)
    for positions, stride in zip(grids, view.strides, strict=True):
        offsets = offsets + positions * stride
    return tuple(
        np.asarray(offsets // max(stride, 1) % max(length, 1))
        for stride, length in zip(root.strides, root.shape, strict=True)
    )
