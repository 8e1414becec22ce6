"""Other values for one piece of data, in which whatever was special about it is gone.

A property that a derivative often relies on is given up in a step of its own, so that the output can name it.
"""

import datetime
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple, cast

import numpy as np

from adcheck.explaining.arrays import is_array, like, to_numpy
from adcheck.explaining.mending import structure
from adcheck.explaining.mending.restoring import is_mapped
from adcheck.explaining.mending.variations import (
    DataKind,
    is_permutation,
    is_sparse,
    is_square,
    is_symmetric,
    is_typed,
    moves_of,
    redraws,
    with_the_sums_of,
)
from adcheck.leaves import is_subclassed, with_numbers
from adcheck_engine.structures import leaves, map_leaves

# If a move leaves the function's domain, it is cut down to the next of these.
_SHARES = (1.0, 0.1, 0.01)
_LARGEST_READ = 1_000_000  # entries of a memory map that are copied into memory
_ENTRIES, _UNSYMMETRIC, _NOT_SKEW = "other entries in {}", "an unsymmetric {}", "{} not skew-symmetric"
_VALUE, _PATTERN = "another value of {}", "another pattern of {}"
_MERGED = "fewer distinct entries in {}"
# What is one number, or a few, though it is no array.
NUMBERS = (int, float, complex, Fraction, Decimal, datetime.timedelta, datetime.date, range, slice)


class Scramble(NamedTuple):
    what: str  # with `{}` for the name of the data
    values: Callable[[], Iterable[Any]]  # to be tried in turn, until the function takes one
    is_a_value: bool = True  # and not another kind of problem
    is_owed: bool = False  # if the function takes none of them, the output says so
    # It makes quantities of whole numbers, which is senseless where the function takes them for labels.
    needs_a_quantity: bool = False
    is_a_probe: bool = False  # it only shows whether the function reads the data
    kind: DataKind = "round"

    def through(self, convert: Callable[[Any], Any]) -> "Scramble":
        return self._replace(values=lambda: map(convert, self.values()))


UNVARIED = Scramble(_ENTRIES, tuple, is_owed=True)
TAKEN_AWAY = Scramble("another {}", lambda: [None], is_a_probe=True)


def scrambles(value: Any, trusts_indices: bool) -> Iterator[Scramble]:
    """`trusts_indices` says that compiled code runs, in which a larger index may be out of range."""
    if isinstance(value, float | np.floating | np.integer | int) and not isinstance(
        value, bool | np.timedelta64
    ):
        if math.isfinite(value):
            yield Scramble(_VALUE, functools.partial(moves_of, value), kind=_kind_of(np.array(value, float)))
    elif isinstance(value, complex):
        yield Scramble(_VALUE, lambda: [(value or 1) * (0.7 + 0.3j)])
    elif isinstance(value, Fraction | Decimal | datetime.timedelta):
        yield Scramble(_VALUE, lambda: [value * 2, value / 2])
    elif isinstance(value, datetime.date):
        yield Scramble(_VALUE, lambda: (value + datetime.timedelta(days) for days in (-1, 1)))
    elif isinstance(value, range | slice):
        yield from _of_span(value)
    elif isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "mM":
        yield Scramble(_VALUE, lambda: (np.add(value, each) for each in (1, -1)))
        yield from [stretched(value)] if value.ndim == 1 else ()
    elif is_sparse(value):
        yield from _of_sparse(value)
    elif hasattr(value, "iloc"):
        yield from _of_column(value, trusts_indices)
    elif type(value) in (list, tuple):
        array = np.array(value)
        yield from (
            each.through(lambda new: type(value)(new.tolist())) for each in _of_array(array, trusts_indices)
        )
    elif is_mapped(value) and value.size > _LARGEST_READ:
        yield UNVARIED
    elif isinstance(value, np.ndarray) and value.dtype.names:
        for field in value.dtype.names:
            for each in scrambles(value[field], trusts_indices):
                yield each.through(functools.partial(_with_field, value, field))
    elif not getattr(value, "requires_grad", False) and (numbers := to_numpy(value)) is not None:
        convert = functools.partial(_like, numbers, value)
        yield from (each.through(convert) for each in _of_array(numbers, trusts_indices))


def _kind_of(array: np.ndarray) -> DataKind:
    """A grid is round too, since its step is."""
    values = np.unique(array.real[np.isfinite(array)])
    is_even = len(values) > 2 and np.allclose(np.diff(values), values[1] - values[0], atol=0)
    return "round" if is_even or is_typed(values) else "measured"


def _of_span(span: range | slice) -> Iterator[Scramble]:
    """Its start, its length and its step each change on their own, and else with the others to suit."""
    start, stop, step = span.start, span.stop, span.step or 1
    if not all(isinstance(each, int | np.integer | None) for each in (start, stop, step)):
        return
    first, make = start or 0, cast(Any, type(span))
    shifted = [make(first + by, stop and (stop + by or None), step) for by in (1, -1) if first + by >= 0]
    yield Scramble(_VALUE, lambda: [*shifted, make(first + 1, stop, step)])
    yield Scramble(_VALUE, lambda: [make(start, (stop or 0) + by, step) for by in (-step, step)])
    wider = [make(start, first + 2 * (stop - first), 2 * step)] if stop else []
    yield Scramble(_VALUE, lambda: [*wider, make(start, stop, 2 * step)])


def bent(function: Callable[..., Any]) -> Scramble:
    """Its result is changed by more than a factor, since `exp` times a factor is still its own slope."""

    def bend(leaf: Any) -> Any:
        is_numbers = is_array(leaf) or isinstance(leaf, int | float | complex)
        return leaf * (0.7 + 0.2 / (1 + leaf * leaf)) if is_numbers else leaf

    def other(*args: Any, **keywords: Any) -> Any:
        return map_leaves(bend, function(*args, **keywords))

    return Scramble("another {}", lambda: [other], kind="opaque")


def shortened(items: Any) -> Scramble:
    """For a list, a tuple or a dict."""
    rest = list(items.items() if isinstance(items, dict) else items)[:-1]
    return Scramble("fewer items in {}", lambda: [type(items)(rest)], kind="opaque")


def lengthened(items: Any) -> Scramble:
    """For a list or a tuple of arrays. The new item has a row fewer if it can, as a last batch has."""

    def other(rows: slice, leaf: Any) -> Any:
        return leaf[rows] if is_array(leaf) and leaf.ndim else leaf

    def values() -> Iterator[Any]:
        if any(is_array(leaf) and leaf.ndim for _, leaf in leaves(items[-1:])):
            for rows in (slice(1, None), slice(None))[: 2 if len(items) == 1 else 1]:
                yield type(items)([*items, map_leaves(functools.partial(other, rows), items[-1])])

    return Scramble("more items in {}", values, kind="opaque")


def of_insides(value: Any) -> Iterator[Scramble]:
    """For a part of a library's object. Compiled code may trust its integers, so none is made larger."""
    if type(value) in (int, float) and math.isfinite(value):
        yield Scramble("another {}", functools.partial(moves_of, float(value)), kind="opaque")
    elif type(value) is np.ndarray and value.dtype.kind in "fc" and value.size:
        yield Scramble("another {}", lambda: (_moved(value, each) for each in _SHARES), kind="opaque")


def _with_field(records: np.ndarray, field: str, new: np.ndarray) -> np.ndarray:
    twin = records.copy()
    twin[field] = new
    return twin


def _like(old: np.ndarray, value: Any, new: np.ndarray) -> Any:
    if is_subclassed(value) and not is_mapped(value):
        return with_numbers(value, new)
    return like(new, value if new.dtype.kind == old.dtype.kind else value * 1.0)


def _of_array(array: np.ndarray, trusts_indices: bool) -> Iterator[Scramble]:
    kind = array.dtype.kind
    if not array.size or kind not in "biufc":
        return
    is_labels = bool(np.isin(array, (-1, 0, 1)).all())
    if (kind in "biu" or (is_labels and np.ptp(array))) and array.size > 1 and not is_square(array):
        drawn = Scramble(_ENTRIES, lambda: itertools.islice(_recounted(array, trusts_indices), len(_SHARES)))
        yield drawn._replace(kind="measured") if is_permutation(array) else drawn
        yield Scramble(_MERGED, lambda: _merged(array))
    elif kind == "b" and is_square(array):
        yield Scramble(_PATTERN, lambda: [_with_a_corner_flipped(array)])
    if kind != "b":
        is_whole = kind in "iu" or bool(array.size > 1 and (array == array.round()).all())
        what = "fractions in {}" if is_whole and np.ptp(array) else _ENTRIES
        sort: DataKind = "labels" if is_labels and np.ptp(array) else _kind_of(array)
        moved = Scramble(what, lambda: (_moved(array, each) for each in _SHARES), kind=sort)
        yield moved._replace(is_owed=not is_whole, needs_a_quantity=is_whole)
    if array.size > 1 and is_symmetric(array):
        yield Scramble(_UNSYMMETRIC, lambda: [_lopsided(array)], is_a_value=False)
    elif kind != "b" and structure.is_skew(array):
        yield Scramble(_NOT_SKEW, lambda: [_lopsided(array)])
    for each in structure.properties(array) if kind != "b" else ():
        if not (each.guards_memory and trusts_indices and kind in "iu"):
            shares = Scramble(each.without, lambda: _SHARES, kind="structure")
            yield shares.through(functools.partial(structure.without, each, array))


def _with_a_corner_flipped(mask: np.ndarray) -> np.ndarray:
    """And its mirror image, if that keeps a symmetry."""
    corner = np.eye(mask.shape[-1], k=1 - mask.shape[-1], dtype=bool)
    return mask ^ (corner | corner.T if is_symmetric(mask) else corner)


def _recounted(array: np.ndarray, trusts_indices: bool) -> Iterator[np.ndarray]:
    """Indices, counts or labels, of which each occurs another number of times if any repeats."""
    if (array == 1).all() or (not array.any() and (array.dtype.kind == "b" or not trusts_indices)):
        yield (np.arange(array.size) % 3 != 1).reshape(array.shape).astype(array.dtype)
        return
    if array.ndim == 1 and array.dtype.kind in "iu" and (array[1:] > array[:-1]).all():
        yield from _respaced(array)
    repeats = len(np.unique(array, axis=0)) < len(array)
    for new in redraws(array, np.random.default_rng(0)):
        if not repeats or new.sum() != array.sum():
            yield new


def _merged(array: np.ndarray) -> Iterator[np.ndarray]:
    """Labels, with the two smallest made one. Indices that never repeat may have to stay distinct."""
    labels = np.unique(array)
    if array.ndim == 1 and 1 < len(labels) < len(array):
        yield np.where(array == labels[0], labels[1], array)


def _respaced(array: np.ndarray) -> Iterator[np.ndarray]:
    """Increasing indices, with one moved halfway to the next. The ends stay, and so all stay in range."""
    for at in range(1, len(array) - 1):
        for neighbour in (array[at + 1], array[at - 1]):
            if step := int((int(neighbour) - int(array[at])) / 2):
                new = array.copy()
                new[at] = int(array[at]) + step
                yield new


def stretched(labels: Any) -> Scramble:
    """For an index or an array of increasing times or numbers. Every other gap is doubled."""

    def values() -> Iterator[Any]:
        if labels.dtype.kind in "iufmM" and len(labels) > 2 and (labels[1:] > labels[:-1]).all():
            gaps = np.asarray(labels[1:] - labels[:-1])
            yield labels + np.cumsum(np.r_[0 * gaps[:1], gaps * (np.arange(len(gaps)) % 2)])

    return Scramble("other gaps in {}", values)


def _moved(array: np.ndarray, share: float) -> np.ndarray:
    return np.asarray(structure.moved(array, share, moves_of(0.0)[0]))


def _lopsided(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "fc":
        return np.tril(array)
    added = np.triu(1 - structure.factors(array.shape, 0.5), 1) * np.abs(array).mean()
    return with_the_sums_of(array, array + added)


def _of_sparse(matrix: Any) -> Iterator[Scramble]:
    entries = matrix.tocoo()
    if entries.nnz and len(entries.shape) == 2:
        yield Scramble(_PATTERN, lambda: _thinned(entries, matrix.format))
    if entries.dtype.kind == "b" or not entries.nnz:
        return

    def times(factors: np.ndarray) -> Any:
        new = entries.copy()
        new.data = (new.data * factors).astype(new.dtype if new.dtype.kind in "fc" else float)
        return new.asformat(matrix.format)

    def is_its_transpose(sign: int) -> bool:
        is_alike = entries.shape == entries.shape[::-1] and len(entries.shape) == 2
        return is_alike and bool(abs(entries - sign * entries.T).max() <= 1e-6 * abs(entries.data).max())

    def unevenly() -> Iterator[Any]:
        return (times(structure.factors(entries.data.shape, each)) for each in _SHARES)

    def on_both_sides() -> Iterator[Any]:
        sides = (np.sqrt(structure.factors(entries.shape[:1], each)) for each in _SHARES)
        return (times(each[entries.row] * each[entries.col]) for each in sides)

    is_even, is_odd = map(is_its_transpose, (1, -1))
    yield Scramble(
        _ENTRIES,
        on_both_sides if is_even or is_odd else unevenly,
        is_owed=True,
        kind=_kind_of(1.0 * entries.data),
    )
    if is_even or is_odd:
        yield Scramble(_NOT_SKEW if is_odd else _UNSYMMETRIC, unevenly, is_a_value=is_odd)


def _thinned(entries: Any, layout: str) -> Iterator[Any]:
    """Without one entry off the diagonal and its mirror image, so that a symmetry stays."""
    rows, columns = entries.row, entries.col
    for at in np.flatnonzero(rows != columns)[: len(_SHARES)]:
        pair = (rows[at], columns[at])
        kept = ~(np.isin(rows, pair) & np.isin(columns, pair) & (rows != columns))
        yield type(entries)((entries.data[kept], (rows[kept], columns[kept])), entries.shape).asformat(layout)


def _of_column(column: Any, trusts_indices: bool) -> Iterator[Scramble]:
    def labelled(values: Any) -> Any:
        return type(column)(values, index=column.index, name=column.name)

    if (numbers := to_numpy(column)) is not None and column.dtype.name != "category":
        yield from (each.through(labelled) for each in _of_array(numbers, trusts_indices))
        return

    def regrouped(recode: Callable[[np.ndarray], Iterator[np.ndarray]]) -> Iterator[Any]:
        _, firsts, codes = np.unique(np.array(column, str), return_index=True, return_inverse=True)
        for new in itertools.islice(recode(codes), 1):
            yield labelled(column.array.take(firsts[new]))

    yield Scramble(_ENTRIES, lambda: regrouped(functools.partial(_recounted, trusts_indices=True)))
    yield Scramble(_MERGED, lambda: regrouped(_merged))
    if column.dtype.kind in "mM":
        yield stretched(column.array).through(labelled)
