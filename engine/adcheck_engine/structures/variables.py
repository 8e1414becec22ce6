"""The variables that a callback can reach, as they are at one moment, and the way back to that moment."""

import collections
import functools
import operator
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..core.names import Names
from ..core.packages import is_users_class
from ..core.records import Traced, raw, settled
from ..core.snapshots import same_bits
from ..core.values import same_kind
from ..core.views import become, invalidate_views, owner_of
from . import children, is_structure
from .walker import Namespace, Walker, member_names

Contents = dict[Any, Any]


class Holder(NamedTuple):
    """An object, a container or a namespace, and what it held."""

    read: Callable[[], Contents]
    write: Callable[[Contents], object]
    held: Contents

    def has_changed(self) -> bool:
        now = self.read()
        return list(now) != list(self.held) or any(map(operator.is_not, now.values(), self.held.values()))

    def restore(self) -> None:
        self.write(self.held)


class Buffer(NamedTuple):
    """An array, and its entries."""

    array: Any
    held: Any

    def has_changed(self) -> bool:
        now, held = settled(self.array), self.held
        return getattr(now, "node", None) != getattr(held, "node", None) or not same_bits(raw(now), raw(held))

    def restore(self) -> None:
        if isinstance(self.array, Traced):
            invalidate_views(self.array)
            become(self.array, self.held if isinstance(self.held, Traced) else self.held.copy("K"))
        else:
            self.array[...] = self.held


def _read_cell(cell: types.CellType) -> Contents:
    try:
        return {"cell_contents": cell.cell_contents}
    except ValueError:  # not assigned yet
        return {}


def _refill(container: Any, contents: Contents) -> None:
    container.clear()
    if isinstance(container, dict):
        for key, value in contents.items():
            container[key] = value
    else:
        (container.update if isinstance(container, set) else container.extend)(contents.values())


def in_tuples(replace: Callable[[Any], Any], value: Any) -> Any:
    if not isinstance(value, tuple):
        return replace(value)
    items = [in_tuples(replace, item) for item in value]
    return value if all(a is b for a, b in zip(items, value, strict=True)) else same_kind(value, items)


class Variables(Walker):
    """The insides of a library's objects, and of iterators, are not among them. Those are `unopened`."""

    atoms = frozenset({float, int, bool, str, type(None), np.float64, np.ufunc, type(np.sum)})
    follows_rules = False

    def __init__(self, roots: Iterable[object], besides: "Variables | None" = None) -> None:
        super().__init__(roots)
        self.holders: list[Holder] = []
        self.buffers: list[Buffer] = []
        self.unopened: list[object] = []
        self._mentioned: set[str] = set()
        self._namespaces: list[Namespace] = []
        self._watched: set[tuple[int, str]] = set()
        if besides is not None:
            self.seen, self._watched = besides.seen.copy(), besides._watched.copy()
        while self.pending:
            collections.deque(self.walk(), 0)
            for namespace in self._namespaces:
                self._watch_names(namespace, self._mentioned.intersection(member_names(namespace)))

    def changed(self) -> list[Holder | Buffer]:
        everything: list[Holder | Buffer] = [*self.holders, *self.buffers]
        return [each for each in everything if each.has_changed()]

    def restore(self) -> None:
        for each in self.changed():
            each.restore()

    def replace(self, replace: Callable[[Any], Any]) -> None:
        """Applies a function to each value and key that was held."""
        for holder in self.holders:
            held = holder.held
            new = {in_tuples(replace, key): in_tuples(replace, value) for key, value in held.items()}
            if any(map(operator.is_not, (*new, *new.values()), (*held, *held.values()))):
                holder.write(new)

    def values(self) -> Iterator[Any]:
        return (value for holder in self.holders for item in holder.held.items() for value in item)

    def _watch(self, read: Callable[[], Contents], write: Callable[[Contents], object]) -> None:
        self.holders.append(Holder(read, write, held := read()))
        self.pending += held.values()

    def _watch_members(self, read: Callable[[], Contents], store: Any, delete: Any) -> None:
        def write(contents: Contents) -> None:
            now = read()
            for name in now.keys() - contents.keys():
                delete(name)
            for name, value in contents.items():
                if name not in now or now[name] is not value:
                    store(name, value)

        self._watch(read, write)

    def _watch_attributes(self, owner: object, read: Callable[[Any], Contents]) -> None:
        base: Any = type if isinstance(owner, type) else object
        self._watch_members(
            functools.partial(read, owner),
            lambda name, value: base.__setattr__(owner, str(name), value),
            lambda name: base.__delattr__(owner, str(name)),
        )

    def _watch_names(self, namespace: Namespace, names: Iterable[str]) -> None:
        if new := [name for name in names if (id(namespace), name) not in self._watched]:
            self._watched.update((id(namespace), name) for name in new)
            self._watch_members(
                lambda: {name: namespace[name] for name in new if name in namespace},
                namespace.__setitem__,
                namespace.__delitem__,
            )

    def visit_closure(self, function: types.FunctionType, is_users: bool) -> None:
        self.pending += function.__closure__ or ()

    def visit_globals(self, function: types.FunctionType, names: Names) -> None:
        self._mentioned |= names.mentioned
        self._watch_names(function.__globals__, names.mentioned)
        self.pending.append(function.__dict__)

    def visit_members(self, namespace: Namespace) -> None:
        if "__spec__" in namespace:  # a module; the attributes of a function are watched whole
            self._namespaces.append(namespace)

    def visit_class(self, cls: type) -> None:
        if is_users_class(cls):
            self._watch_attributes(cls, lambda cls: {key: vars(cls)[key] for key in member_names(vars(cls))})
            self.pending += (each for each in vars(cls).values() if type(each) is types.FunctionType)
            self.pending += cls.__bases__

    def visit_instance(self, value: Any) -> None:
        kind = type(value)
        if kind is types.CellType:
            self._watch_attributes(value, _read_cell)
        elif type(raw(value)) is np.ndarray:
            self._visit_array(value)
        elif issubclass(kind, tuple):
            self.pending += value
        elif issubclass(kind, dict):
            self._watch(lambda: dict(value), functools.partial(_refill, value))
        elif issubclass(kind, list | set | collections.deque):
            self._watch(lambda: dict(enumerate(value)), functools.partial(_refill, value))
        elif kind is types.BuiltinMethodType:  # such as `log.append`
            self.pending.append(value.__self__)
        elif is_structure(value) and (kind is types.SimpleNamespace or is_users_class(kind)):
            self._watch_attributes(value, children)
            self.pending.append(kind)
        else:
            self.unopened.append(value)
            if is_structure(value):
                self.pending += filter(callable, children(value).values())

    def _visit_array(self, array: Any) -> None:
        if isinstance(array, Traced) and (root := owner_of(array)[0]) is not array:
            self.pending.append(root)
        elif not array.dtype.hasobject and (isinstance(array, Traced) or array.flags.writeable):
            held = settled(array)
            self.buffers.append(Buffer(array, held if isinstance(held, Traced) else held.copy("K")))
