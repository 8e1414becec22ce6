"""The user's code that a call may reach, and the variables in it that a trace may have to patch."""

from collections.abc import Iterable
from itertools import islice
from types import CellType, FunctionType
from typing import Any

import numpy as np

from ..core.records import Direct, Traced
from ..structures import cell_contents, children, is_structure
from .names import Names
from .walker import Namespace, Walker

# Functions are kept in short containers; a long one holds data.
_ITEMS_SEARCHED = 64
_BUILTINS = {"float": float, "complex": complex, "type": type}


class Reach(Walker):
    """What a call of `roots` may reach. Every trace begins with one, so it skips what holds only data."""

    atoms = frozenset(
        {float, int, bool, str, type(None), np.ndarray, np.float64, np.ufunc, type(np.sum), Direct, Traced}
    )

    def __init__(self, roots: Iterable[object]) -> None:
        super().__init__(roots)
        self.mentioned: set[str] = set()
        self.compared: set[str] = set()
        # The variables that hold something callable: where each is, its name, and its value.
        self.globals: list[tuple[Namespace, str, Any]] = []
        self.cells: list[tuple[CellType, str, Any]] = []
        self._namespaces: list[Namespace] = []
        self.seen[id(np)] = np
        self.arrays: list[np.ndarray] = []
        while self.pending:
            self.arrays += [value for value in self.walk() if type(value) is np.ndarray]
            if self._namespaces:
                self._add_named_members()

    def _add_named_members(self) -> None:
        """A module's or a function's attribute is followed once some function that was reached names it."""
        members = [each[name] for each in self._namespaces for name in self.mentioned & each.keys()]
        self.arrays += [member for member in members if type(member) is np.ndarray]
        self.pending += [
            each for each in members if type(each) not in self.atoms and id(each) not in self.seen
        ]

    def visit_closure(self, function: FunctionType, is_users: bool) -> None:
        for position, cell in enumerate(function.__closure__ or ()):
            self.pending.append(value := cell_contents(cell))
            if is_users and callable(value):
                self.cells.append((cell, function.__code__.co_freevars[position], value))

    def visit_globals(self, function: FunctionType, names: Names) -> None:
        self.mentioned |= names.mentioned
        self.compared |= names.compared
        namespace = function.__globals__
        for name in names.mentioned:
            if name in namespace or name in _BUILTINS:
                self.pending.append(value := namespace.get(name, _BUILTINS.get(name)))
                if callable(value):
                    self.globals.append((namespace, name, value))

    def visit_members(self, namespace: Namespace) -> None:
        self._namespaces.append(namespace)

    def visit_instance(self, value: Any) -> None:
        kind = type(value)
        if kind in (list, tuple, dict):
            self.pending += islice(value.values() if kind is dict else value, _ITEMS_SEARCHED)
        elif kind is np.vectorize:
            self.mentioned.add("vectorize")
            self.pending.append(value.pyfunc)
        elif is_structure(value):
            self.pending += kind, *islice(children(value).values(), _ITEMS_SEARCHED)
        elif callable(value):
            self.pending.append(getattr(value, "__wrapped__", None))
