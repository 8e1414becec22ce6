"""Inputs whose memory the function can also reach by another name.

The function gets a copy of each, so a write by one name does not show through the other, as it would in a
plain call. After such a write, a plain call tells whether that made any difference.
"""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.aliases import Function
from ..core.errors import EscapeError
from ..core.frames import definition
from ..core.records import raw
from ..core.snapshots import same_bits
from ..core.values import is_differentiable
from ..structures import leaves


class Input(NamedTuple):
    original: np.ndarray
    before: np.ndarray  # a copy, which nothing writes to
    is_written: bool  # whether the function wrote to the array that it got


def overlaps(arrays: Sequence[np.ndarray], others: Iterable[np.ndarray]) -> bool:
    """Whether one of the arrays may share memory with another of them, or with one of the others."""
    pairs = itertools.chain(itertools.combinations(arrays, 2), itertools.product(arrays, others))
    return any(itertools.starmap(np.may_share_memory, pairs))


def _numbers(value: object) -> list[np.ndarray]:
    return [np.array(raw(leaf)) for _, leaf in leaves(value) if is_differentiable(leaf)]


def _plain_numbers(function: Function, args: Sequence[Any], inputs: Sequence[Input]) -> list[np.ndarray]:
    now = [each.original.copy() for each in inputs]
    try:
        for each in inputs:
            each.original[...] = each.before
        return _numbers(function(*args))
    finally:
        for each, entries in zip(inputs, now, strict=True):
            each.original[...] = entries


def refuse_if_copies_matter(
    function: Function, args: Sequence[Any], value: object, inputs: Sequence[Input], reached: Iterable[Any]
) -> None:
    for each in inputs:
        if each.is_written or not same_bits(each.original, each.before):
            break
    else:
        return
    inputs = [each for each in inputs if each.original.flags.writeable]
    is_changed = not all(same_bits(each.original, each.before) for each in inputs)
    if not (is_changed or overlaps([each.original for each in inputs], reached)):
        return
    ours, plain = _numbers(value), _plain_numbers(function, args, inputs)
    if len(ours) != len(plain) or not all(
        np.array_equal(a, b, True) for a, b in zip(ours, plain, strict=True)
    ):
        raise EscapeError(
            f"the function at {definition(function)} writes to a differentiated argument by one name and "
            "reads it by another, and the derivative cannot follow that. Pass a copy of the argument."
        )
