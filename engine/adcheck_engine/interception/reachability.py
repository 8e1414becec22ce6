"""The user's code that a call may reach, the arrays that it can get at, and what it keeps between calls."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from types import FunctionType
from typing import Any

import numpy as np

from ..core.installations import installed_path
from ..core.names import Names
from ..core.packages import Owner, is_users_class, owner_of
from ..core.records import Direct, Traced
from ..structures import cell_contents, children, is_structure
from ..structures.walker import Namespace, Walker

# Functions are kept in short containers; a long one holds data.
_ITEMS_SEARCHED = 64
_CONTAINERS = (list, tuple, dict, deque)


def is_installed(function: FunctionType) -> bool:
    return bool(installed_path(function.__code__.co_filename))


class Reach(Walker):
    """What a call of `roots` may reach. Every trace begins with one, so it skips what holds only data."""

    atoms = frozenset(
        {float, int, bool, str, type(None), np.ndarray, np.float64, np.ufunc, type(np.sum), Direct, Traced}
    )

    def __init__(self, roots: Iterable[object]) -> None:
        super().__init__(roots)
        self._functions: list[FunctionType] = []
        self._properties: set[object] = set()
        self.arrays: list[np.ndarray] = []
        self.leftovers: list[Traced] = []  # those of finished traces were kept, whoever stored them
        self._mentioned: set[str] = set()
        self._written: set[str] = set()
        self._namespaces: list[Namespace] = []
        self._classes: list[Mapping[str, object]] = []  # their attributes
        self._structures: list[object] = []
        self._globals: dict[int, Namespace] = {}
        self.seen[id(np)] = np
        while self.pending:
            for value in self.walk():
                if type(value) is np.ndarray:
                    self.arrays.append(value)
                elif type(value) in (Direct, Traced):
                    self.leftovers.append(value)
            if self._namespaces:
                self._add_named_members()

    def functions(self) -> list[FunctionType]:
        """Those to instrument in advance. An installed package is large, so most of it waits for a call."""
        return [
            each
            for each in self._functions
            if not is_installed(each) or each.__name__.startswith("__") or each in self._properties
        ]

    def kept(self) -> list[tuple[str, object]]:
        """The name and value of each variable in which the code can keep something for its next call."""
        named = list(self._written_variables())
        known = {id(value) for _, value in named}
        leftovers = (each for each in self.leftovers if each.tape.is_closed and each.node is not None)
        return named + [("a variable", each) for each in leftovers if id(each) not in known]

    def _written_variables(self) -> Iterator[tuple[str, object]]:
        for function in self._functions:
            for default in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
                if type(default) in (list, dict):
                    yield f"a default of {function.__name__}", default
            if self._written and function.__closure__:
                cells = zip(function.__code__.co_freevars, function.__closure__, strict=True)
                yield from ((name, cell_contents(cell)) for name, cell in cells if name in self._written)
        places = *self._classes, *self._globals.values(), *self._namespaces
        for variables in chain(map(children, self._structures), places) if self._written else ():
            yield from ((name, variables[name]) for name in self._written & variables.keys())

    def _add_named_members(self) -> None:
        """A module's or a function's attribute is followed once some function that was reached names it."""
        members = [each[name] for each in self._namespaces for name in self._mentioned & each.keys()]
        self.arrays += [member for member in members if type(member) is np.ndarray]
        self.pending += [
            each for each in members if type(each) not in self.atoms and id(each) not in self.seen
        ]

    def visit_globals(self, function: FunctionType, names: Names) -> None:
        self._functions.append(function)
        self._mentioned |= names.mentioned
        self.pending += map(function.__globals__.get, names.mentioned)
        if names.written:
            self._written |= names.written
            self._globals[id(function.__globals__)] = function.__globals__

    def visit_members(self, namespace: Namespace) -> None:
        self._namespaces.append(namespace)

    def visit_class(self, cls: type) -> None:
        for base in filter(is_users_class, cls.__mro__):
            self._classes.append(vars(base))
            self.pending += (members := vars(base).values())
            getters = (each.fget for each in members if type(each) is property)
            self._properties.update(each for each in getters if type(each) is FunctionType)

    def visit_instance(self, value: Any) -> None:
        kind = type(value)
        if kind in _CONTAINERS:
            self.pending += islice(value.values() if kind is dict else value, _ITEMS_SEARCHED)
        elif kind is np.vectorize:
            self.pending.append(value.pyfunc)
        elif is_structure(value):
            self._structures.append(value)
            parts = islice(children(value).values(), _ITEMS_SEARCHED)
            if callable(value) and owner_of(kind) is Owner.LIBRARY:
                # It may compile the function that it wraps from the bytecode, as Numba does.
                self.leftovers += (each for each in parts if isinstance(each, Traced))
            else:
                self.pending += kind, *parts
        elif callable(value) and owner_of(kind) is not Owner.LIBRARY:
            self.pending.append(getattr(value, "__wrapped__", None))
