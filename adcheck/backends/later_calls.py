"""Which inputs get other values in a later call, to find what a function has kept from its first."""

import math
from collections.abc import Sequence

from adcheck.problem import Argument
from adcheck_engine.extend import may_hold_arrays

# Up to this many inputs are each changed alone.
_MOST_CHANGED = 8
# Those calls add a fifth or more to the time. Beyond this many entries that is felt, so it is spent only on a
# function that has an array within reach, as a cache would be.
_MOST_CHEAP = 100_000


def changed_later(function: object, inputs: Sequence[Argument]) -> list[int]:
    """Their positions."""
    if sum(math.prod(each.value.shape) for each in inputs) > _MOST_CHEAP and not may_hold_arrays(function):
        return []
    return [k for k, each in enumerate(inputs) if not (each.bounds or each.structure)][:_MOST_CHANGED]
