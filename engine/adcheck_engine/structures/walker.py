"""The one walk over what a function can reach, made without running it.

Five parts of the engine ask that question, each through a subclass that says what to do at each place:
`reachability.Reach` finds the functions to instrument, `compiled.state.CapturedState` what a replay must
watch, `source.exposure` whether untransformed code could get at a differentiated value,
`variables.Variables` what a callback may change, and `holdings` whether it may keep an array.
"""

import contextlib
import functools
import importlib.util
import sys
from collections.abc import Container, Iterable, Iterator, Mapping
from types import FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any, ClassVar

from ..core import registry
from ..core.names import Names, names_in
from ..core.packages import OWNERS, Owner, is_users_class
from ..core.syntax_trees import code_of
from . import cell_contents

Namespace = dict[str, Any]

_USER = Owner.USER  # read once, as an enum's members are slow to look up


def member_names(namespace: Mapping[str, object]) -> list[str]:
    """The names that the user's code put in a namespace. Python's own lead to the whole interpreter."""
    return [name for name in namespace if not name.startswith("__") or name == "__wrapped__"]


class Walker:
    """Each `visit_` method adds to `pending` what can be reached from one kind of place."""

    atoms: ClassVar[Container[type]]  # the types that lead nowhere
    follows_rules: ClassVar[bool] = True  # whether calling a primitive may run its rules
    # The attributes of the built-in objects that pass a call on.
    wrappers: ClassVar[Mapping[type, tuple[str, ...]]] = {
        MethodType: ("__self__", "__func__"),
        MethodWrapperType: ("__self__",),
        functools.partial: ("func", "args", "keywords"),
        functools.cached_property: ("func",),
        type(functools.cache(len)): ("__wrapped__",),
        property: ("fget", "fset"),
        staticmethod: ("__func__",),
        classmethod: ("__func__",),
    }

    def __init__(self, roots: Iterable[object]) -> None:
        self.pending: list[Any] = list(roots)
        self.seen: dict[int, object] = {}  # holds each object, so that no id is used twice
        if self.follows_rules and registry.overridden_numpy:
            self.pending += registry.rules_for_numpy()

    def walk(self) -> Iterator[Any]:
        """Yields everything pending, and what that leads to, nearest first. Atoms may come more than once."""
        seen, atoms = self.seen, self.atoms
        for value in self.pending:
            kind = type(value)
            if kind in atoms:
                yield value
            elif id(value) not in seen:
                yield value
                seen[id(value)] = value
                if kind is FunctionType:
                    self._visit_function(value)
                elif kind in self.wrappers:
                    self.pending += [getattr(value, name) for name in self.wrappers[kind]]
                elif issubclass(kind, ModuleType):
                    self.visit_module(value, OWNERS[vars(value).get("__name__")] is _USER)
                elif issubclass(kind, type):
                    self.visit_class(value)
                else:
                    self.visit_instance(value)
        self.pending.clear()

    def _visit_function(self, function: FunctionType) -> None:
        namespace = function.__globals__
        is_users = OWNERS[namespace.get("__name__")] is _USER
        if function.__closure__:
            self.visit_closure(function, is_users)
        if self.follows_rules and function in registry.rules:
            self.pending += registry.rules[function].values()
        if not is_users:
            return self.visit_library_function(function)
        names = names_in(code_of(function))
        self.visit_defaults(function)
        if attributes := function.__dict__:
            self.visit_members(attributes)
        self.visit_globals(function, names)
        for name in names.imports:
            with contextlib.suppress(ImportError):  # a relative import outside a package, which cannot run
                self.visit_import(importlib.util.resolve_name(name, namespace.get("__package__")))

    def visit_closure(self, function: FunctionType, is_users: bool) -> None:
        self.pending += map(cell_contents, function.__closure__ or ())

    def visit_library_function(self, function: FunctionType) -> None:
        """Its closure has been visited. Its globals are the library's own affair."""

    def visit_defaults(self, function: FunctionType) -> None:
        if function.__defaults__:
            self.pending += function.__defaults__
        if function.__kwdefaults__:
            self.pending += function.__kwdefaults__.values()

    def visit_globals(self, function: FunctionType, names: Names) -> None:
        self.pending += map(function.__globals__.get, names.mentioned)

    def visit_import(self, module: str) -> None:
        """`import a.b` gives access to `a` too."""
        self.pending += map(sys.modules.get, {module, module.partition(".")[0]})

    def visit_module(self, module: ModuleType, is_users: bool) -> None:
        if is_users:
            self.visit_members(vars(module))

    def visit_members(self, namespace: Namespace) -> None:
        """The attributes of one of the user's modules or functions."""
        raise NotImplementedError

    def visit_class(self, cls: type) -> None:
        for base in filter(is_users_class, cls.__mro__):
            self.pending += vars(base).values()

    def visit_instance(self, value: object) -> None:
        raise NotImplementedError
