"""Indexing, writes and views.

A write gives the array a new node. Memory is copied on the first write after a rule has read the
array, and updated in place from then on. A view remembers how to derive itself from its root, and
does so again when the root has been written to.
"""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .context import context
from .errors import NoRuleError
from .frames import user_line
from .rule import Linear, Rule, fit, with_dtype
from .tape import CONSTANTS, Closed, Node, assignable, constant, refuse, settled
from .traced import Traced, concrete, peek, raw, set_class, top_tape

Lens = Callable[[Any], Any]

_store_value = Traced.__dict__["value"].__set__
_BASIC = (int, slice, type(None), type(Ellipsis), np.integer)


class Root:
    """The memory of an array that has views, or has been written to."""

    __slots__ = ("layout", "positions", "views", "written")

    def __init__(self, layout: np.ndarray) -> None:
        self.layout, self.written = layout, False
        self.positions: Any = None
        self.views: list[weakref.ref[Traced]] = []


class View:
    __slots__ = ("lens", "parent", "positions", "root")

    def __init__(self, root: Traced, parent: "Root | View", lens: Lens) -> None:
        self.root, self.parent, self.lens = root, parent, lens
        self.positions: Any = None


class Exclusive(Traced):
    """An array whose memory no node has read, so that the next write need not copy it."""

    __slots__ = ()

    @property
    def value(self) -> Any:
        set_class(self, self.tape.traced_class)
        return self.value


def _refreshed(name: str) -> Any:
    def read(view: Traced) -> Any:
        fresh: Any = view.memory.root
        for step in _steps(view.memory)[1:]:
            fresh = step.lens(fresh)
        set_class(view, Traced)
        _become(view, fresh)
        view.memory.root.memory.views.append(weakref.ref(view))
        return getattr(view, name)

    return property(read)


class Stale(Traced):
    """A view whose root has been written to since it was last read."""

    __slots__ = ()
    value, node, tape = _refreshed("value"), _refreshed("node"), _refreshed("tape")


def _steps(memory: Any, until_known: bool = False) -> list[Any]:
    steps = [memory]
    while type(memory) is View and not (until_known and memory.positions is not None):
        memory = memory.parent
        steps.append(memory)
    return steps[::-1]


def _positions(memory: Root | View) -> Any:
    """Where each entry lies in the flattened root. It has the layout that plain NumPy's array has."""
    first, *views = _steps(memory, until_known=True)
    if first.positions is None:
        first.positions = np.empty_like(first.layout, np.intp)
        first.positions[...] = np.arange(first.layout.size).reshape(first.layout.shape)
    for view in views:
        view.positions = view.lens(view.parent.positions)
    return memory.positions


def _become(target: Traced, source: Any) -> None:
    if not isinstance(source, Traced):
        source = constant(source)
    value, tape = source.value, source.tape
    set_class(target, tape.traced_class if type(tape) is not Closed else Traced)
    target.value, target.node, target.tape = value, source.node, tape


def _root_memory(array: Traced) -> Any:
    if array.memory is None:
        array.memory = Root(raw(array))
    return array.memory


def linked(result: Any, source: Any, lens: Lens, always: bool = False) -> Any:
    """Makes `result`, which is `lens(source)`, a view of `source` if it is one in plain NumPy."""
    if not (isinstance(result, Traced) and isinstance(source, Traced)):
        return result
    viewed, original = raw(result), raw(source)
    if type(viewed) is not np.ndarray or type(original) is not np.ndarray or result is source:
        return result
    memory = _root_memory(source)
    root = memory.root if type(memory) is View else source
    if not always:
        if root.memory.written:
            original = _positions(memory)
            viewed = lens(original)
        if not np.may_share_memory(viewed, original):
            return result
    result.memory = View(root, memory, lens)
    root.memory.views.append(weakref.ref(result))
    return result


class Viewing(Linear):
    """A linear operation on one array whose result may share that array's memory."""

    def __call__(self, x: Any, *options: Any) -> Any:
        if not isinstance(x, Traced):
            return self.compute(x, *options)
        return linked(x.tape.apply(self, (x, *options)), x, lambda source: self(source, *options))


def _frozen_index(index: Any) -> tuple[Any, bool, bool]:
    """A private copy of an index, whether it is basic, and whether it certainly repeats no entry."""
    if isinstance(index, _BASIC) and not isinstance(index, bool | Traced):
        return index, True, True
    if type(index) is tuple:
        items, basic, unique = zip(*map(_frozen_item, index), strict=True) if index else ((), (), ())
        return items, all(basic), all(unique)
    return _frozen_item(index)


def _frozen_item(item: Any) -> tuple[Any, bool, bool]:
    item = concrete(item)
    if isinstance(item, _BASIC):
        return item, not isinstance(item, bool), True
    array = np.array(item)
    if array.size == 0 and not isinstance(item, np.ndarray):
        array = array.astype(np.intp)
    return array, False, array.dtype == bool or array.size <= 1


def prepared(array: Traced, index: Any) -> tuple[Any, bool, bool]:
    index, basic, unique = _frozen_index(index)
    if context.promise is not None:
        unique = context.promise.vouch(array.shape, index) or unique
    return index, basic, unique


def _take(x: Any, index: Any, unique: bool) -> Any:
    return x[index]


def _take_copy(x: Any, index: Any, unique: bool) -> Any:
    part = x[index]
    return part.copy("K") if type(part) is np.ndarray and part.base is not None else part


def _scatter(g: Any, out: Any, x: Any, index: Any, unique: bool) -> Any:
    return ADD_AT(np.zeros(x.shape, g.dtype), index, g, unique, False)


class _Read(Linear):
    scatters = True
    name = "indexing"

    def push(self, tangents: Sequence[Any], out: Any, args: Sequence[Any]) -> Any:
        return read_copy(tangents[0], *args[1:]) if self is READ_COPY else self(tangents[0], *args[1:])

    def accumulate(self, cotangents: Any, index: int, node: Node) -> None:
        _, parents, (x, where, unique), _ = node
        if x.shape:
            cotangents.add_at(parents[0], x, where, cotangents.pop(index), unique)
        else:
            super().accumulate(cotangents, index, node)


READ = _Read(_take, _scatter).computed_by(_take, "{0}[{1}]")
READ_COPY = _Read(_take_copy, _scatter)


def read_copy(array: Any, index: Any, unique: bool) -> Any:
    """`array[index]` in memory of its own, which leaves an `Exclusive` array exclusive."""
    if type(array) is not Exclusive or type(array.tape) is Closed:
        return READ_COPY(array, index, unique)
    buffer = peek(array)
    return array.tape.record(
        READ_COPY, (array.node, None, None), (buffer, index, unique), read_copy(buffer, index, unique)
    )


def read(array: Traced, index: Any) -> Any:
    index, basic, unique = prepared(array, index)
    exclusive = type(array) is Exclusive and type(array.tape) is not Closed
    result = read_copy(array, index, unique) if exclusive else READ(array, index, unique)
    return linked(result, array, lambda source: source[index], always=True) if basic else result


class _Write(Rule):
    """Its arguments are (array, index, values, unique, in_place)."""

    scatters = True
    reads_constants = False
    name = "assignment"

    def __init__(self, update_plain: Callable[..., None], overwrites: bool) -> None:
        self.update_plain, self.overwrites = update_plain, overwrites

    def compute(self, array: Any, index: Any, values: Any, unique: bool, in_place: bool) -> Any:
        array = np.array(array)
        self.update_plain(array, index, values, unique)
        return array

    def update(self, buffer: Any, index: Any, values: Any, unique: bool) -> None:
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

    def _pull_in_place(self, g: Any, args: Sequence[Any], values_wanted: bool) -> Any:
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

    def accumulate(self, cotangents: Any, index: int, node: Node) -> None:
        _, (array, _, values, _, _), args, out = node
        if not out.shape:
            return super().accumulate(cotangents, index, node)
        g = cotangents.writable(index, out)
        del cotangents[index]
        part = self._pull_in_place(g, args, values is not None)
        if array is not None:
            cotangents.add(array, g)
            cotangents.owned.add(array)
        if part is not None:
            cotangents.add(values, part)


def _own_copy(array: Any) -> Any:
    return COPY(array) if isinstance(array, Traced) else np.array(array)


def _last_writes(shape: tuple[int, ...], index: Any, part_shape: tuple[int, ...]) -> np.ndarray:
    """Where an index repeats an entry, only the last value written to it counts."""
    order = np.arange(np.prod(part_shape, dtype=int)).reshape(part_shape)
    winners = np.empty(shape, np.intp)
    winners[index] = order
    return winners[index] == order


def _assign(array: Any, index: Any, values: Any, unique: bool) -> None:
    array[index] = values


def _add_at(array: Any, index: Any, values: Any, unique: bool) -> None:
    if unique:
        array[index] += values
    elif array.ndim > 1 and array.flags.c_contiguous and 8 * np.size(values) > array.size:
        # `add.at` is many times quicker in one dimension.
        positions = np.arange(array.size).reshape(array.shape)[index]
        if np.shape(values) != positions.shape:
            values = np.broadcast_to(values, positions.shape)
        np.add.at(array.reshape(-1), positions.reshape(-1), values.reshape(-1))
    else:
        np.add.at(array, index, values)


ASSIGN = _Write(_assign, overwrites=True)
ADD_AT = _Write(_add_at, overwrites=False)
COPY = Linear(np.array, lambda g, out, x: g)


def _invalidate_views(root: Traced) -> None:
    memory = _root_memory(root)
    memory.written = True
    for reference in memory.views:
        view = reference()
        if view is not None:
            set_class(view, Stale)
    memory.views.clear()


def _write_root(root: Traced, rule: _Write, index: Any, values: Any, unique: bool) -> None:
    values = settled(values)
    if type(root.tape) is Closed and root.tape is not CONSTANTS:
        _invalidate_views(root)
        _become(root, _own_copy(settled(root)))
    tape = top_tape((root, values))
    if tape is CONSTANTS:
        return rule.update_plain(root.value, index, values, unique)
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
    if isinstance(values, Traced) and not isinstance(buffer, Traced):
        buffer = constant(buffer)
    rule.update(buffer, index, values, unique)
    parents = (root.node if root.tape is tape else None, None, values_node, None, None)
    node = tape.record_any(rule, parents, (before, index, values, unique, in_place), buffer).node
    _invalidate_views(root)
    set_class(root, Exclusive)
    _store_value(root, buffer)
    root.node, root.tape = node, tape


def write(array: Traced, index: Any, values: Any, rule: _Write = ASSIGN) -> None:
    """`array[index] = values`, or with `ADD_AT`, `np.add.at(array, index, values)`."""
    if type(raw(array)) is not np.ndarray:
        raise TypeError(f"'{type(raw(array)).__name__}' object does not support item assignment")
    index, _, unique = prepared(array, index)
    view = array.memory
    if type(view) is not View:
        return _write_root(array, rule, index, values, unique)
    if view.root.tape is CONSTANTS and not isinstance(settled(values), Traced):
        return rule.update_plain(array.value, index, settled(values), unique)
    if array.dtype != view.root.dtype:
        refuse(
            NoRuleError(
                f"writing through the real or imaginary part of an array, at {user_line()}, has no rule. "
                "Build the array as `real + 1j * imag`."
            ),
            array,
        )
    positions = _positions(view)
    if not positions.flags.writeable:
        raise ValueError("assignment destination is read-only")
    positions, shape = positions[index], view.root.shape
    if not shape:
        return _write_root(view.root, rule, (), np.reshape(values, ()), True) if positions.size else None
    _write_root(view.root, rule, np.unravel_index(positions, shape), values, unique)


def overwrite(array: Traced, result: Any) -> None:
    """`array[...] = result`, for a result that was just computed and that nothing else refers to."""
    whole = isinstance(result, Traced) and result.shape == array.shape and result.dtype == array.dtype
    if whole and array.shape and type(array.memory) is not View and result.tape.differentiates:
        _invalidate_views(array)
        _become(array, result)
    else:
        write(array, ..., result)


def wrap_constant_result(result: Any, operands: Sequence[Any], replay: Callable[[Any, Any], Any]) -> Any:
    """Keeps a result computed from constants assignable, and tied to the operand that it is a view of.

    `replay(operand, other)` computes the result again with `other` in place of `operand`.
    """
    if type(result) in (list, tuple):
        return type(result)(
            wrap_constant_result(item, operands, lambda *swap, k=k: replay(*swap)[k])
            for k, item in enumerate(result)
        )
    if type(result) is not np.ndarray:
        return result
    for operand in operands:
        if result is raw(operand):
            return operand
        if (
            result.base is not None
            and operand.tape is CONSTANTS
            and np.may_share_memory(result, raw(operand))
        ):
            return linked(assignable(result), operand, lambda source: replay(operand, source), always=True)  # noqa: B023
    return assignable(result)
