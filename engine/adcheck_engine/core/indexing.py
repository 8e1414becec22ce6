"""Reading and writing entries, each of which is the other's transpose.

A write gives the array a new node. Memory is copied on the first write after a rule has read the
array, and updated in place from then on.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .aliases import Array
from .constants import CONSTANTS, Closed, constant
from .context import refuse
from .errors import EscapeError, NoRuleError
from .fitting import fit, with_dtype
from .frames import user_line
from .indices import prepared
from .records import CotangentStore, Node, Rule, Traced, View, peek, raw, set_class, settled, top_tape
from .rule_kinds import Elementwise, Linear
from .views import (
    Exclusive,
    Stale,
    are_outstanding,
    as_view,
    become,
    invalidate_views,
    loans_of,
    part_of,
    positions_in_root,
)

_store_value = Traced.__dict__["value"].__set__


def gathered(x: np.ndarray, index: Any) -> Array:
    """`x[index]`. Where they give the same array, `take` needs a third of the time."""
    is_rows = type(index) is np.ndarray and index.dtype.kind == "i" and index.ndim == 1
    return x.take(index, 0) if is_rows and x.ndim > 1 and x.flags.c_contiguous else x[index]


def _take(x: Array, index: Any, unique: bool) -> Array:
    return x[index]


def _take_copy(x: Array, index: Any, unique: bool) -> Array:
    part = x[index]
    return part.copy("K") if type(part) is np.ndarray and part.base is not None else part


class _Read(Rule):
    """Its arguments are (array, index, unique)."""

    reads_constants = False  # its index is a private copy already
    name = "indexing"

    def push(self, tangents: Sequence[Any], out: Any, args: Sequence[Any]) -> Any:
        return read_copy(tangents[0], *args[1:]) if self is READ_COPY else self(tangents[0], *args[1:])

    def pull(self, g: Any, out: Any, args: Sequence[Any], wanted: Sequence[bool]) -> Sequence[Any]:
        x, index, unique = args
        return [ADD_AT(np.zeros(x.shape, g.dtype), index, g, unique, False)]

    def accumulate(self, cotangents: CotangentStore, index: int, node: Node) -> None:
        x, where, unique = node.args
        if x.shape and (parent := node.parents[0]) is not None:
            cotangents.add_at(parent, x, where, cotangents.pop(index), unique)
        else:
            super().accumulate(cotangents, index, node)


READ = _Read(_take).computed_by(_take, "{0}[{1}]")
READ_COPY = _Read(_take_copy)


def read_copy(array: object, index: object, unique: bool) -> Array:
    """`array[index]` in memory of its own, which leaves an `Exclusive` array exclusive."""
    if type(array) is not Exclusive or type(array.tape) is Closed:
        return READ_COPY(array, index, unique)
    buffer = peek(array)
    part = (_take_copy if type(buffer) is np.ndarray else read_copy)(buffer, index, unique)
    return array.tape.record(READ_COPY, (array.node, None, None), (buffer, index, unique), part)


def read(array: Traced, index: object) -> Any:
    index, basic, unique = prepared(array, index)
    kind = type(array)
    if kind is Stale and basic and type(view := array.memory) is View:
        # Deriving the whole view again would make a loop over its entries quadratic.
        root = view.root
        if root.shape and root.dtype == array.dtype:
            position = positions_in_root(view)[index]
            if type(position) is not np.ndarray:
                return read(root, np.unravel_index(position, root.shape))
    if kind is Exclusive and type(array.tape) is not Closed:
        result: Any = read_copy(array, index, unique)
    else:
        result = READ(array, index, unique)
    is_view = basic and isinstance(result, Traced) and type(raw(result)) is np.ndarray is type(raw(array))
    return as_view(result, array, operator.itemgetter(index), [index]) if is_view else result


class Write(Rule):
    """Its arguments are (array, index, values, unique, in_place)."""

    reads_constants = False
    name = "assignment"

    def __init__(self, update_plain: Callable[..., None], overwrites: bool) -> None:
        self.update_plain, self.overwrites = update_plain, overwrites

    def compute(self, array: Any, index: Any, values: Any, unique: bool, in_place: bool) -> Any:
        array = np.array(array)
        self.update_plain(array, index, values, unique)
        return array

    def update(self, buffer: object, index: object, values: object, unique: bool) -> None:
        if isinstance(buffer, Traced):
            _write_root(buffer, self, index, values, unique)
        else:
            self.update_plain(buffer, index, values, unique)

    def push(self, tangents: Sequence[Any], out: Any, args: Sequence[Any]) -> Any:
        (buffer, _, part, _, _), (_, index, _, unique, in_place) = tangents, args
        if buffer is None:
            buffer = np.zeros(out.shape, out.dtype)
        elif not in_place:
            buffer = _own_copy(buffer)
        if isinstance(part, Traced) and not isinstance(buffer, Traced):
            buffer = constant(buffer)
        self.update(buffer, index, 0 if part is None else with_dtype(part, out.dtype), unique)
        return buffer

    def _pull_in_place(self, g: Array, args: Sequence[Any], values_wanted: bool) -> Array | None:
        _, index, values, unique, _ = args
        part = None
        if values_wanted:
            part = read_copy(g, index, unique)
            if self.overwrites and not unique:
                part = np.where(_last_writes(g.shape, index, part.shape), part, 0)
            part = fit(part, values)
        if self.overwrites:
            self.update(g, index, 0, unique)
        return part

    def pull(self, g: Any, out: Any, args: Sequence[Any], wanted: Sequence[bool]) -> Sequence[Any]:
        g = _own_copy(g)
        part = self._pull_in_place(g, args, wanted[2])
        return g if wanted[0] else None, None, part

    def accumulate(self, cotangents: CotangentStore, index: int, node: Node) -> None:
        (array, _, values, _, _), out = node.parents, node.out
        if not out.shape:
            return super().accumulate(cotangents, index, node)
        g = cotangents.writable(index, out)
        cotangents.pop(index)
        part = self._pull_in_place(g, node.args, values is not None)
        if array is not None:
            cotangents.add(array, g)
            cotangents.owned.add(array)
        if values is not None:
            cotangents.add(values, part)


def _own_copy(array: object) -> Any:
    return COPY(array) if isinstance(array, Traced) else np.array(array)


def _last_writes(shape: tuple[int, ...], index: Any, part_shape: tuple[int, ...]) -> np.ndarray:
    """Where an index repeats an entry, only the last value written to it counts."""
    order = np.arange(np.prod(part_shape, dtype=int)).reshape(part_shape)
    winners = np.empty(shape, np.intp)
    winners[index] = order
    return winners[index] == order


def _assign(array: Array, index: Any, values: object, unique: bool) -> None:
    array[index] = values


def _add_at(array: Array, index: Any, values: Any, unique: bool) -> None:
    is_whole_mask = type(index) is np.ndarray and index.dtype.kind == "b" and index.shape == array.shape
    if is_whole_mask and array.flags.c_contiguous:
        array.ravel()[index.ravel().nonzero()] += values  # searches the mask once, not twice
    elif unique:
        array[index] += values
    elif array.ndim > 1 and array.flags.c_contiguous and 8 * getattr(values, "size", 1) > array.size:
        # `add.at` is many times quicker in one dimension.
        positions = gathered(np.arange(array.size).reshape(array.shape), index)
        if getattr(values, "shape", None) != positions.shape:
            values = np.broadcast_to(values, positions.shape)
        np.add.at(array.ravel(), positions.ravel(), values.ravel())
    else:
        np.add.at(array, index, values)


ASSIGN = Write(_assign, overwrites=True)
ADD_AT = Write(_add_at, overwrites=False)
COPY = Linear(np.array, lambda g, out, x: g)


def _refuse_if_on_loan(root: Traced, values: object) -> None:
    if root.memory is not None and (loans := loans_of(root)) and are_outstanding(loans):
        refuse(
            EscapeError(
                f"a differentiated value is written at {user_line()} into an array that code which cannot be "
                "traced still holds, and that code would not see it. Write to a copy."
            ),
            values,
        )


def _write_root(root: Traced, rule: Write, index: object, values: object, unique: bool) -> None:
    values = settled(values)
    if type(root.tape) is Closed and root.tape is not CONSTANTS:
        invalidate_views(root)
        become(root, _own_copy(settled(root)))
    tape = top_tape((root, values)) or CONSTANTS
    if tape is CONSTANTS:
        return rule.update_plain(root.value, index, values, unique)
    _refuse_if_on_loan(root, values)
    in_place = type(root) is Exclusive and root.tape is tape
    if in_place:
        buffer = before = peek(root)
    else:
        before = root.value if root.tape is tape else tape.snapshot(root)
        buffer = _own_copy(before)
    values_node = None
    if isinstance(values, Traced) and values.tape is tape:
        values, values_node = values.value, values.node
    elif tape.compiles:
        values = tape.snapshot(values)
    index_node = None
    if isinstance(index, Traced) and index.tape is tape:  # a rule's own mask, in a recording
        index, index_node = index.value, index.node
    if isinstance(values, Traced) and not isinstance(buffer, Traced):
        buffer = constant(buffer)
    rule.update(buffer, index, values, unique)
    parents = (root.node if root.tape is tape else None, index_node, values_node, None, None)
    node = tape.record_any(rule, parents, (before, index, values, unique, in_place), buffer).node
    invalidate_views(root)
    set_class(root, Exclusive)
    _store_value(root, buffer)
    root.node, root.tape = node, tape


def write(array: Traced, index: object, values: object, rule: Write = ASSIGN) -> None:
    """`array[index] = values`, or with `ADD_AT`, `np.add.at(array, index, values)`."""
    if type(raw(array)) is not np.ndarray:
        raise TypeError(f"'{type(raw(array)).__name__}' object does not support item assignment")
    index, basic, unique = prepared(array, index)
    if basic and rule is ASSIGN and isinstance(values, Traced) and type(values.memory) is View:
        if type(array.memory) is not View and _is_view_at(values, array, index):
            return
        _refuse_if_overtaking(array, index, values, values.memory)
    if type(array.memory) is View:
        _write_view(array, array.memory, rule, index, values, unique)
    else:
        _write_root(array, rule, index, values, unique)


def _refuse_if_overtaking(array: Traced, index: Any, values: Traced, view: View) -> None:
    """Between overlapping vectors of unequal stride, NumPy reads entries that it has already overwritten."""
    root = array.memory.root if type(array.memory) is View else array
    if view.root is not root or values.ndim != 1:
        return
    target, source = positions_in_root(array.memory or view.shared)[index], positions_in_root(view)
    if (
        np.shape(target) != source.shape
        or target.strides == source.strides
        or target.strides[0] * source.strides[0] < 0
    ):
        return
    _, written, read_later = np.intersect1d(target, source, return_indices=True)
    if (written != read_later).any():
        message = (
            f"the assignment at {user_line()} overlaps its own source, so NumPy's result depends on its order"
        )
        refuse(NoRuleError(f"{message}. Assign a copy."), array)


def _is_view_at(values: object, root: Traced, index: object) -> bool:
    """`a[1:] += b` ends by assigning the view `a[1:]` to itself."""
    view = values.memory if isinstance(values, Traced) else None
    return type(view) is View and view.parent is root.memory and view.index == [index]


def _write_view(array: Traced, view: View, rule: Write, index: Any, values: Any, unique: bool) -> None:
    root = view.root
    if root.tape is CONSTANTS and not isinstance(settled(values), Traced):
        return rule.update_plain(array.value, index, settled(values), unique)
    if index is ... and view.index and view.parent is root.memory:
        return _write_root(root, rule, view.index[0], values, True)
    positions = positions_in_root(view)
    if not positions.flags.writeable:
        raise ValueError("assignment destination is read-only")
    positions = positions[index]
    if not positions.size:
        return None
    place = np.unravel_index(positions, root.shape) if root.shape else ()
    values = values if root.shape else np.reshape(values, ())
    if array.dtype != root.dtype:
        other = read_copy(root, place, False) if rule is ASSIGN else root.dtype.type(0)
        real, imag = (values, other.imag) if part_of(view) is np.real else (other.real, values)
        values = _COMPLEX(real, imag)
    # Windows that overlap reach one entry by several indices.
    _write_root(root, rule, place, values, not positions.shape)


def _complex(real: Any, imag: Array) -> Array:
    """`real + 1j * imag` would turn an infinite part into NaN."""
    result = np.empty(np.broadcast(real, imag).shape, np.result_type(real, imag, np.complex64))
    result.real, result.imag = np.real(real), np.real(imag)
    return result


_COMPLEX = Elementwise(_complex, lambda t, y, real, imag: t, lambda t, y, real, imag: t * 1j)


def overwrite(array: Traced, result: object) -> None:
    """`array[...] = result`, for a result that was just computed and that nothing else refers to."""
    replaces = isinstance(result, Traced) and result.tape.differentiates and type(array.memory) is not View
    if replaces and array.shape and _form(raw(result)) == _form(raw(array)):
        _refuse_if_on_loan(array, result)
        invalidate_views(array)
        become(array, result)
    else:
        write(array, ..., result)


def _form(array: object) -> Any:
    return type(array) is np.ndarray and (array.shape, array.strides, array.dtype)


def refuse_write_to_plain_array(value: Any) -> None:
    refuse(
        EscapeError(
            f"a differentiated value is written into an array that is not being traced, at {user_line()}. "
            "Make that array inside the function, as with np.zeros(n) or np.array(other), and write to that. "
            "Its dtype must be floating-point: in place of a structured array, use one array for each field."
        ),
        value,
    )
