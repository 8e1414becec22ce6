"""Calls a function again with every derivative taken off, to see what it does on its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.aliases import Function
from ..core.records import raw
from ..structures import map_leaves


def plain_copy(value: Any) -> Any:
    def copied(leaf: object) -> Any:
        return raw(leaf).copy("K") if isinstance(leaf, np.ndarray) else raw(leaf)

    return map_leaves(copied, value, copy_all=True)


def fails_plainly(function: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    args, kwargs = plain_copy((args, kwargs))
    try:
        function(*args, **kwargs)
    except Exception:
        return True
    return False
