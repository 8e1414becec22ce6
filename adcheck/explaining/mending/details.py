"""The numbers that a function reads and that are no plain settings: `self.spacing[1]`, `pad = 1`, a column.

Any of them may equal a number in an edit. But the derivative may be written for just that value, so an edit
that fails with another is not refused. A better one is looked for, and failing that, the output says so.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from adcheck.explaining.arrays import like, to_numpy
from adcheck.explaining.mending.literals import retyped
from adcheck.explaining.mending.restoring import Loan
from adcheck.explaining.mending.sandbox import Sandbox
from adcheck.explaining.mending.state import is_setting
from adcheck.explaining.mending.variations import is_typed, moves_of

Setting = Callable[[], contextlib.AbstractContextManager[Any]]
Write = Callable[[Any], None]
_MOST_ITEMS = 8  # a longer sequence is data, unless it is one number throughout
_DEEPEST = 3


class Detail(NamedTuple):
    name: str
    others: list[Setting]  # within each, it has another value


def details(sandbox: Sandbox) -> Iterator[Detail]:
    for value, functions in sandbox.doubtful_literals:
        others: list[Setting] = [functools.partial(retyped, functions, value, new) for new in moves_of(value)]
        yield Detail(f"the argument {value}", others)
    # Those of one name and value, such as two defaults, are one number.
    alike: dict[tuple[str, Any], tuple[list[Any], list[Write]]] = {}
    for variable, whole, write_whole in sandbox.state.variables:
        for name, value, write in () if is_setting(whole) else _parts(variable, whole, write_whole, _DEEPEST):
            if news := _others(value, sandbox.tap.has_guarded):
                key = name, value if np.isscalar(value) else id(value)
                alike.setdefault(key, (news, []))[1].append(write)
    for (name, _), (news, writes) in alike.items():
        yield Detail(f"`{name}`", [functools.partial(_written, writes, new) for new in news])
    for loan in sandbox.state.loans:
        yield from _columns(loan)


def _parts(name: str, value: Any, write: Write, depth: int) -> Iterator[tuple[str, Any, Write]]:
    yield name, value, write
    if isinstance(value, tuple | list) and depth and len(value) <= _MOST_ITEMS:

        def write_item(at: int, new: Any) -> None:
            if isinstance(value, list):
                value[at] = new
            else:
                write(tuple.__new__(type(value), [*value[:at], new, *value[at + 1 :]]))

        fields = getattr(value, "_fields", ())
        for at, item in enumerate(value):
            place = f"{name}.{fields[at]}" if fields else f"{name}[{at}]"
            yield from _parts(place, item, functools.partial(write_item, at), depth - 1)
    elif type(value) is dict and depth and len(value) <= 4 * _MOST_ITEMS:
        for key, item in value.items():
            if not (isinstance(key, str) and is_setting(item)):
                write_entry = functools.partial(value.__setitem__, key)
                yield from _parts(f"{name}[{key!r}]", item, write_entry, depth - 1)


def _others(value: Any, trusts_indices: bool) -> list[Any]:
    if isinstance(value, float | np.floating | np.integer) or type(value) is int:
        return moves_of(value) if math.isfinite(value) and is_typed(np.array(float(value))) else []
    is_plain = type(value) is np.ndarray or not getattr(value, "requires_grad", isinstance(value, np.ndarray))
    if is_plain and hasattr(value, "device") and (array := to_numpy(value)) is not None:
        new = _moved_rows(array) if array.dtype.kind == "f" else _with_gaps(array, trusts_indices)
        return [] if new is None else [like(new, value)]
    return []


def _with_gaps(array: np.ndarray, trusts_indices: bool) -> np.ndarray | None:
    """Of a mask or of counts that are all 0 or all 1. In compiled code, an index of 1 may be out of range."""
    may_rise = array.dtype.kind == "b" or not trusts_indices
    is_level = array.size > 1 and ((array == 1).all() or (may_rise and not array.any()))
    return (np.arange(array.size) % 3 != 1).reshape(array.shape).astype(array.dtype) if is_level else None


def _uneven(shape: tuple[int, ...]) -> np.ndarray:
    """Factors below 1. Those of a square matrix are symmetric."""
    factors = np.random.default_rng(0).uniform(0.6, 0.9, shape)
    return (factors + factors.mT) / 2 if len(shape) > 1 and shape[-1] == shape[-2] else factors


def _moved_rows(array: np.ndarray) -> np.ndarray | None:
    """With the rows that a person may have typed made smaller, so that an index stays in range.

    Equal floats are moved apart, since one factor on all of them cancels in a weighted mean, and leaves a 0.
    """
    if array.dtype.kind not in "fiu" or not array.size or type(array) is not np.ndarray:
        return None
    rows = np.atleast_1d(array).reshape(-1, array.shape[-1] if array.shape else 1)
    is_level = (rows == rows[:, :1]).all(1)
    if array.dtype.kind == "f":
        is_labels = np.isin(rows, (-1, 0, 1)).all(1) & ~is_level
        chosen = (is_level | (rows.shape[1] <= _MOST_ITEMS)) & ~is_labels
        is_flat = is_level & (rows.shape[1] > 1 or (rows == rows[0]).all())
        apart = np.where(rows == 0, moves_of(0.0)[0], rows) * _uneven(array.shape).reshape(rows.shape)
        new = np.where(is_flat[:, None], apart, np.where(chosen[:, None], moves_of(1.0)[0] * rows, rows))
    else:
        chosen = is_level & (rows[:, 0] > 1) & (rows.shape[1] > 1)
        new = rows - chosen[:, None]
    is_moved = chosen.any() and is_typed(1.0 * rows[chosen & is_level if is_level.any() else chosen])
    return new.astype(array.dtype).reshape(array.shape) if is_moved else None


def _columns(loan: Loan) -> Iterator[Detail]:
    for array in loan.arrays:
        if (new := _moved_rows(array)) is not None:
            name = f"the entries of your {type(loan.holder).__name__}"
            yield Detail(name, [functools.partial(_written, [loan.renew], {id(array): new})])


@contextlib.contextmanager
def _written(writes: list[Write], value: Any) -> Iterator[None]:
    """The sandbox puts the old value back."""
    for write in writes:
        write(value)
    yield
