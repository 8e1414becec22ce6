"""`np.einsum`. The cotangent of each operand is another einsum."""

import functools
import string
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.aliases import Array
from ..core.rule_kinds import Linear
from .gathering import SCATTER, fixed, moving, positions_in
from .table import DISCRETE, array, implements

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


@functools.lru_cache(maxsize=1024)
def _labels(subscripts: str, ranks: tuple[int, ...]) -> tuple[list[str], str]:
    """One letter for each axis of each operand, and of the result."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    spare = "".join(letter for letter in _LETTERS if letter not in subscripts)[: max(hidden)]
    if not arrow:
        output = "..." + "".join(letter for letter in _LETTERS if inputs.count(letter) == 1)
    terms = [
        term.replace("...", spare[len(spare) - count :]) for term, count in zip(terms, hidden, strict=True)
    ]
    return terms, output.replace("...", spare)


def _einsum(subscripts: str, optimize: Any, *operands: Any) -> Array:
    return np.einsum(subscripts, *operands, optimize=optimize)


class _Einsum(Linear):
    name = "np.einsum"

    def pull(self, g: Any, out: Any, args: Sequence[Any], wanted: Sequence[bool]) -> Sequence[Any]:
        subscripts, optimize, *operands = args
        terms, output = _labels(subscripts, tuple(operand.ndim for operand in operands))

        def cotangent(k: int) -> Any:
            term, shape = terms[k], operands[k].shape
            others = ",".join([output, *terms[:k], *terms[k + 1 :]])
            lengths = dict(zip(term, shape, strict=True))
            # An axis of length 1 may have been broadcast, so it is summed over.
            kept = "".join(label for label, length in lengths.items() if label in others and length != 1)
            part = self(f"{others}->{kept}", bool(optimize), g, *operands[:k], *operands[k + 1 :])
            part = part[tuple(slice(None) if label in kept else None for label in lengths)]
            part = np.broadcast_to(part, tuple(lengths.values()))
            if len(lengths) == len(term):
                return part
            return SCATTER(part, np.einsum(f"{term}->{''.join(lengths)}", positions_in(shape)), shape)

        return [None, None, *(cotangent(k) if want else None for k, want in enumerate(wanted[2:]))]


def _einsum_view(x: Array, subscripts: str) -> Array:
    return np.einsum(subscripts, x)


_EINSUM, _view = _Einsum(_einsum), moving(_einsum_view)


def _from_sublists(arguments: Sequence[Any]) -> list[Any]:
    def spelt(sublist: Any) -> str:
        if any(label is not ... and label < 0 for label in sublist):
            raise ValueError("subscript is not within the valid range [0, 52)")
        return "".join("..." if label is ... else _LETTERS[label] for label in sublist)

    output = f"->{spelt(arguments[-1])}" if len(arguments) % 2 else ""
    return [",".join(map(spelt, arguments[1::2])) + output, *arguments[:-1:2]]


@implements(np.einsum)
def einsum(
    *arguments: Any, optimize: Any = False, dtype: DTypeLike | None = None, casting: Any = "safe"
) -> Array:
    subscripts, *operands = arguments if isinstance(arguments[0], str) else _from_sublists(arguments)
    operands = [array(operand) for operand in operands]
    if dtype is not None:
        if not all(np.can_cast(operand.dtype, dtype, casting) for operand in operands):
            raise TypeError(f"an operand of einsum cannot be cast to {np.dtype(dtype)} with rule {casting!r}")
        operands = [operand.astype(dtype, copy=False) for operand in operands]
    if len(operands) == 1 and "," not in subscripts:
        (term,), output = _labels(subscripts, (operands[0].ndim,))
        if set(term) == set(output):
            return _view(operands[0], subscripts)
    return _EINSUM(subscripts, fixed(optimize), *operands)


DISCRETE.add(np.einsum_path)
