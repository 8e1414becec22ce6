"""Everything that a function can read besides its arguments, and a quick test that none of it changed."""

import collections
import functools
import gc
import operator
import re
import sys
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ..core import registry
from ..core.aliases import Function
from ..core.names import Names, names_in
from ..core.packages import home_package, is_users, is_users_class, is_written_in_python
from ..core.records import Traced, settled
from ..core.syntax_trees import code_of
from ..structures import cell_contents
from ..structures.walker import Walker, member_names
from .purity import objection_to

_MOST_OBJECTS = 50_000
_ABSENT = object()
_CACHE = type(functools.cache(len))

_ATOMS = (
    *(type(None), type(...), type(NotImplemented), int, float, complex, str, bytes, range, slice, re.Pattern),
    *(
        np.number,
        np.bool,
        np.dtype,
        np.finfo,
        np.iinfo,
        operator.itemgetter,
        types.GenericAlias,
        types.UnionType,
    ),
    *(types.MemberDescriptorType, types.GetSetDescriptorType, types.MethodDescriptorType),
    *(types.WrapperDescriptorType, type(vars(collections.namedtuple("Pair", "first"))["first"])),
)
_CONTAINERS = (tuple, frozenset, list, set, dict, collections.deque, types.MappingProxyType)
_TRANSPARENT = (object, types.SimpleNamespace, np.ndarray, collections.OrderedDict, *_CONTAINERS, *_ATOMS)

# With one of these, a function can reach an attribute without naming it.
_REFLECTION = frozenset(
    {"getattr", "hasattr", "vars", "dir", "__dict__", "__getattribute__", "__getstate__", "asdict", "astuple"}
    | {"attrgetter", "methodcaller", "__match_args__"}
)
_CONSTRUCTORS = frozenset({"__init__", "__new__", "__post_init__"})
_REBUILDING = frozenset({"type", "__class__", "replace"})


def _inherits_from_library(kind: type) -> bool:
    """A library's methods use members that no function of the user's names."""
    bases = (cls for cls in kind.__mro__ if cls not in _TRANSPARENT and not is_users_class(cls))
    return any(home_package(cls) not in ("abc", "typing") for cls in bases)


def _held_by_cache(cache: object) -> list[Any]:
    """Its keys and results, which only the collector can list. Their order changes with each use."""
    held, tables = [], (each for each in gc.get_referents(cache) if each is not vars(cache))
    for each in tables:
        held += [*each, *each.values()] if type(each) is dict else [each]
    # The rest are its own class, its links and a bare marker.
    return sorted((each for each in held if not _is_part_of_a_cache(each)), key=id)


def _is_part_of_a_cache(value: object) -> bool:
    return (
        type(value) is object
        or home_package(value if isinstance(value, type) else type(value)) == "functools"
    )


def _items(container: Any) -> list[Any]:
    if type(container) is _CACHE:
        return _held_by_cache(container)
    if isinstance(container, np.ndarray):
        return list(container.flat)
    return [*container, *container.values()] if isinstance(container, Mapping) else list(container)


def contents(array: np.ndarray) -> Any:
    return array.shape, array.strides, array.dtype, array.tobytes()


def _read_slot(slot: Any, instance: object) -> Any:
    try:
        return slot.__get__(instance)
    except AttributeError:
        return _ABSENT


class CapturedState(Walker):
    """What `roots` and the methods of `classes` can reach. `obstacle` says what cannot be watched."""

    atoms = frozenset({*_ATOMS, bool})

    def __init__(self, roots: Iterable[object], classes: Iterable[type]) -> None:
        super().__init__(roots)
        self.obstacle = ""
        self.arrays: list[np.ndarray] = []
        self._readers: list[Callable[[], Any]] = []
        self._identities: list[Any] = []
        self._summaries: list[tuple[Callable[[Any], Any], Any, Any]] = []
        self._containers: list[tuple[Any, list[Any]]] = []
        self._classes: set[type] = set()
        self._attributes: set[str] = set()
        # Members are followed once some function that was reached names them.
        self._unnamed: dict[str, list[Callable[[], Any]]] = collections.defaultdict(list)
        self._libraries = {"numpy"}
        self._roots = list(self.pending)  # some are known by their id, which must not be used again
        self.seen[id(_ABSENT)] = _ABSENT
        self._containers.append((registry.registered, list(registry.registered)))
        for cls in classes:
            self._watch_class(cls)
        while self.pending and not self.obstacle:
            for value in self.walk():
                if type(value) is classmethod:
                    self._attributes.add("__class__")  # it may make an instance
                elif type(value) is _CACHE:
                    self._watch_cache(value)
                if len(self.seen) > _MOST_OBJECTS:
                    self._note(f"it captures more than {_MOST_OBJECTS:,} objects")
                if self.obstacle:
                    break
            self._follow_named_members()
        for library in sorted(self._libraries):
            self._note(objection_to(library, self._attributes))

    def unchanged(self) -> bool:
        if not all(map(operator.is_, map(operator.call, self._readers), self._identities)):
            return False
        for container, recorded in self._containers:
            items = container if type(container) is list else _items(container)
            if len(items) != len(recorded) or not all(map(operator.is_, items, recorded)):
                return False
        return all(summarize(value) == recorded for summarize, value, recorded in self._summaries)

    def _note(self, objection: str) -> None:
        self.obstacle = self.obstacle or objection

    def _watch(self, reader: Callable[[], Any], follow: bool = True) -> None:
        self._readers.append(reader)
        self._identities.append(reader())
        if follow:
            self.pending.append(self._identities[-1])

    def _watch_member(self, name: str, reader: Callable[[], Any], always: bool = False) -> None:
        if always:
            self._watch(reader)
        else:
            self._unnamed[name].append(reader)

    def _watch_summary(self, summarize: Callable[[Any], Any], value: object) -> None:
        self._summaries.append((summarize, value, summarize(value)))

    def _watch_cache(self, cache: Any) -> None:
        """A cached result may be changed in place, or be dropped and computed anew from other state."""
        held = _held_by_cache(cache)
        self.pending += held
        self._containers.append((cache, held))

    def _follow_named_members(self) -> None:
        named = self._attributes | (_CONSTRUCTORS if self._attributes & _REBUILDING else set())
        for name in list(self._unnamed):
            if name in named or self._attributes & _REFLECTION:
                for reader in self._unnamed.pop(name):
                    self._watch(reader)

    def visit_instance(self, value: Any) -> None:
        kind = type(value)
        if issubclass(kind, Traced):
            self._watch(functools.partial(settled, value))
        elif kind.__module__ == __package__:
            self.pending.append(value.__wrapped__)  # a compiled derivative; its recordings are no state
        elif kind in (types.BuiltinFunctionType, np.ufunc, type(np.sum)):
            self._visit_compiled_function(value)
        elif not (issubclass(kind, _ATOMS) and home_package(kind) == "numpy"):
            self._watch_instance(value)

    def _visit_compiled_function(self, function: Function) -> None:
        owner = getattr(function, "__self__", None)
        if owner is not None and not isinstance(owner, types.ModuleType):
            self.pending.append(owner)
        elif function.__name__.endswith("(vectorized)") or is_users(home_package(function)):
            self._note(f"it calls {function.__name__}, which may depend on outside state")
        else:
            self._trust(getattr(function, "__module__", None) or "numpy", function.__name__)

    def _trust(self, module: str, member: str = "") -> None:
        if module != "builtins" or not member:
            self._libraries.add(module)
        self._note(objection_to(module, [member]))

    def visit_closure(self, function: types.FunctionType, is_users: bool) -> None:
        for cell in function.__closure__ or ():
            self._watch(functools.partial(cell_contents, cell))

    def visit_library_function(self, function: types.FunctionType) -> None:
        self._trust(function.__globals__["__name__"], function.__name__)
        if function.__closure__:
            self._attributes |= names_in(function.__code__).variables_and_attributes[1]

    def visit_defaults(self, function: types.FunctionType) -> None:
        self._watch(functools.partial(code_of, function), follow=False)
        for name in ("__defaults__", "__kwdefaults__"):
            self._watch(functools.partial(getattr, function, name))

    def visit_globals(self, function: types.FunctionType, names: Names) -> None:
        variables, attributes = names.variables_and_attributes
        # Every dataclass has these two, and they read its class without making an instance.
        harmless = _REBUILDING if function.__name__ in ("__eq__", "__repr__") else frozenset()
        self._attributes |= (attributes | (variables & (_REFLECTION | _REBUILDING))) - harmless
        for name in variables:
            self._watch(functools.partial(function.__globals__.get, name, _ABSENT))
            if name not in function.__globals__:
                self._trust("builtins", name)

    def visit_import(self, module: str) -> None:
        self._trust(module)
        for each in {module, module.partition(".")[0]}:
            self._watch(functools.partial(sys.modules.get, each))

    def visit_members(self, namespace: Mapping[str, object]) -> None:
        for name in member_names(namespace):
            if not name.startswith("_abc_"):
                self._watch_member(name, functools.partial(namespace.get, name, _ABSENT))

    def visit_module(self, module: types.ModuleType, is_users: bool) -> None:
        if is_users:
            self._watch_summary(len, vars(module))
            self.visit_members(vars(module))
            self.pending.append(vars(module).get("__getattr__"))
        else:
            self._trust(module.__name__)

    def visit_class(self, cls: type) -> None:
        """A class that is reached as a value may also be called."""
        self._watch_class(cls)
        self.pending += [vars(base).get(name) for base in cls.__mro__[:-1] for name in _CONSTRUCTORS]

    def _watch_class(self, kind: type) -> None:
        for cls in set(kind.__mro__) - self._classes:
            self._classes.add(cls)
            if not is_users_class(cls):
                self._trust(str(cls.__module__), cls.__name__)
                continue
            self._watch_summary(_member_names, cls)
            self.visit_members(vars(cls))
            if _inherits_from_library(kind):
                self._attributes.update(vars(cls))
            for name, member in vars(cls).items():
                if name.startswith("__") and isinstance(
                    member, types.FunctionType | staticmethod | classmethod
                ):
                    reader = functools.partial(vars(cls).get, name)
                    self._watch_member(name, reader, always=name not in _CONSTRUCTORS)

    def _watch_instance(self, value: object) -> None:
        kind = type(value)
        self._watch_class(kind)
        classes = [cls for cls in kind.__mro__ if cls not in _TRANSPARENT]
        if not all(map(is_written_in_python, classes)):
            self._note(f"it captures a {kind.__name__}, whose state cannot be read")
            return
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._watch_summary(contents, value)
            self.arrays.append(value)
        elif isinstance(value, (*_CONTAINERS, np.ndarray)):
            items = _items(value)
            self.pending += items
            if not isinstance(value, tuple | frozenset):
                self._containers.append((value, items))
        if classes or kind is types.SimpleNamespace:
            inherits = _inherits_from_library(kind)
            for name, reader in self._attribute_readers(value, classes):
                self._watch_member(name, reader, always=inherits)

    def _attribute_readers(
        self, value: object, classes: list[type]
    ) -> Iterable[tuple[str, Callable[[], Any]]]:
        self._watch(functools.partial(type, value), follow=False)
        if type(value).__dictoffset__:
            self._watch(functools.partial(vars, value), follow=False)
            self._watch_summary(list, vars(value))
            for name in list(vars(value)):
                yield name, functools.partial(vars(value).get, name, _ABSENT)
        for cls in classes:
            for name, member in vars(cls).items():
                if isinstance(member, types.MemberDescriptorType):
                    yield name, functools.partial(_read_slot, member, value)


def _member_names(cls: type) -> set[str]:
    # Copying an instance leaves `__slotnames__` on its class.
    return vars(cls).keys() - {"__slotnames__", "__annotations__"}
