"""Python's `max` and `min`, which share a tie evenly as NumPy's do.

Each keeps the first of equal items, so `max(x, 0) + min(x, 0)` would count `x` twice at zero.
"""

from typing import Any

import numpy as np

from ..core.aliases import Function
from ..core.records import raw
from ..core.values import concrete, detached, has_derivative, is_differentiable
from ..rules.twins import with_derivative_of

_REAL = (float, int, np.floating, np.integer)


def tied_with(chosen: Any, items: list[Any]) -> list[Any]:
    """The items that equal the chosen one, if all are real numbers. A compiled gradient guards each test."""
    if not all(isinstance(raw(each), _REAL) for each in items):
        return []
    return [each for each in items if each is chosen or concrete(detached(each) == detached(chosen))]


def shared(chosen: Any, *tied: Any) -> Any:
    value = detached(chosen)
    return with_derivative_of(
        sum(tied[1:], tied[0]) / len(tied), value if is_differentiable(value) else value * 1.0
    )


def extreme(function: Function, *args: Any, **options: Any) -> Any:
    """`function(*args)`, without a key."""
    items = list(args[0] if len(args) == 1 else args)
    chosen = function(items, **options) if len(args) == 1 else function(*args, **options)
    tied = tied_with(chosen, items) if any(map(has_derivative, items)) else []
    return shared(chosen, *tied) if len(tied) > 1 and any(map(has_derivative, tied)) else chosen
