"""Everything that a function can read besides its arguments, and a quick test that none of it changed."""

import collections
import dis
import functools
import importlib.util
import operator
import re
import sys
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..core import registry
from ..core.packages import home_package, is_users, is_users_class, is_written_in_python, package_of
from ..core.records import Traced, settled
from ..core.syntax_trees import nested_code
from ..structures import cell_contents
from .purity import objection_to

_MOST_OBJECTS = 50_000
_ABSENT = object()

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
_WRAPPERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    types.MethodWrapperType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    type(functools.cache(len)): ("__wrapped__",),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}

# With one of these, a function can reach an attribute without naming it.
_REFLECTION = frozenset(
    {"getattr", "hasattr", "vars", "dir", "__dict__", "__getattribute__", "__getstate__", "asdict", "astuple"}
    | {"attrgetter", "methodcaller", "__match_args__"}
)
_CONSTRUCTORS = frozenset({"__init__", "__new__", "__post_init__"})
_REBUILDING = frozenset({"type", "__class__", "replace"})


class _Mentions(NamedTuple):
    variables: set[str]
    attributes: set[str]
    imports: list[str]


@functools.lru_cache(maxsize=1024)
def _mentions(code: types.CodeType) -> _Mentions:
    found = _Mentions(set(), set(), [])
    for each in nested_code(code):
        instructions = [step for step in dis.get_instructions(each) if step.opname != "EXTENDED_ARG"]
        for position, step in enumerate(instructions):
            if step.opname == "IMPORT_NAME":
                found.imports.append("." * instructions[position - 2].argval + step.argval)
            elif step.opname == "MATCH_CLASS":
                found.attributes.add("__match_args__")
            elif step.opcode in dis.hasname:
                is_variable = "GLOBAL" in step.opname or "NAME" in step.opname
                (found.variables if is_variable else found.attributes).add(step.argval)
    return found


def _inherits_from_library(kind: type) -> bool:
    """A library's methods use members that no function of the user's names."""
    bases = (cls for cls in kind.__mro__ if cls not in _TRANSPARENT and not is_users_class(cls))
    return any(home_package(cls) not in ("abc", "typing") for cls in bases)


def _items(container: Any) -> list[Any]:
    if isinstance(container, np.ndarray):
        return list(container.flat)
    return [*container, *container.values()] if isinstance(container, Mapping) else list(container)


def contents(array: np.ndarray) -> Any:
    return array.shape, array.strides, array.dtype, array.tobytes()


def _read_slot(slot: Any, instance: Any) -> Any:
    try:
        return slot.__get__(instance)
    except AttributeError:
        return _ABSENT


class CapturedState:
    """What `roots` and the methods of `classes` can reach. `obstacle` says what cannot be watched."""

    def __init__(self, roots: Iterable[Any], classes: Iterable[type]) -> None:
        self.obstacle = ""
        self._readers: list[Callable[[], Any]] = []
        self._identities: list[Any] = []
        self._summaries: list[tuple[Callable[[Any], Any], Any, Any]] = []
        self._containers: list[tuple[Any, list[Any]]] = []
        self._seen: dict[int, Any] = {}
        self._classes: set[type] = set()
        self._attributes: set[str] = set()
        # Members are followed once some function that was reached names them.
        self._unnamed: dict[str, list[Callable[[], Any]]] = collections.defaultdict(list)
        self._libraries = {"numpy"}
        self._roots = list(roots)  # some are known by their id, which must not be used again
        self._pending = [*self._roots, *registry.rules_for_numpy()]
        self._containers.append((registry.registered, list(registry.registered)))
        for cls in classes:
            self._visit_class(cls)
        while self._pending and not self.obstacle:
            while self._pending and not self.obstacle:
                self._visit(self._pending.pop())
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
            self._pending.append(self._identities[-1])

    def _watch_member(self, name: str, reader: Callable[[], Any], always: bool = False) -> None:
        if always:
            self._watch(reader)
        else:
            self._unnamed[name].append(reader)

    def _watch_summary(self, summarize: Callable[[Any], Any], value: Any) -> None:
        self._summaries.append((summarize, value, summarize(value)))

    def _follow_named_members(self) -> None:
        named = self._attributes | (_CONSTRUCTORS if self._attributes & _REBUILDING else set())
        for name in list(self._unnamed):
            if name in named or self._attributes & _REFLECTION:
                for reader in self._unnamed.pop(name):
                    self._watch(reader)

    def _visit(self, value: Any) -> None:
        kind = type(value)
        if kind in _ATOMS or kind is bool or value is _ABSENT or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if len(self._seen) > _MOST_OBJECTS:
            self._note(f"it captures more than {_MOST_OBJECTS:,} objects")
        elif issubclass(kind, Traced):
            self._watch(functools.partial(settled, value))
        elif kind in _WRAPPERS:
            self._pending += [getattr(value, name) for name in _WRAPPERS[kind]]
            if kind is classmethod:
                self._attributes.add("__class__")  # it may make an instance
        elif kind.__module__ == __package__:
            self._pending.append(value.__wrapped__)  # a compiled derivative; its recordings are no state
        elif kind is types.FunctionType:
            self._visit_function(value)
        elif issubclass(kind, types.ModuleType):
            self._visit_module(value)
        elif kind in (types.BuiltinFunctionType, np.ufunc, type(np.sum)):
            self._visit_compiled_function(value)
        elif issubclass(kind, type):
            self._visit_class(value)
            self._pending += [vars(cls).get(name) for cls in value.__mro__[:-1] for name in _CONSTRUCTORS]
        elif not (issubclass(kind, _ATOMS) and home_package(kind) == "numpy"):
            self._visit_instance(value)

    def _visit_compiled_function(self, function: Any) -> None:
        owner = getattr(function, "__self__", None)
        if owner is not None and not isinstance(owner, types.ModuleType):
            self._pending.append(owner)
        elif function.__name__.endswith("(vectorized)") or is_users(home_package(function)):
            self._note(f"it calls {function.__name__}, which may depend on outside state")
        else:
            self._trust(getattr(function, "__module__", None) or "numpy", function.__name__)

    def _trust(self, module: str, member: str = "") -> None:
        if module != "builtins" or not member:
            self._libraries.add(module)
        self._note(objection_to(module, [member]))

    def _visit_function(self, function: types.FunctionType) -> None:
        for cell in function.__closure__ or ():
            self._watch(functools.partial(cell_contents, cell))
        if getattr(function, "adcheck_primitive", None) is function:
            self._pending += registry.rules.get(function, {}).values()
        namespace, mentions = function.__globals__, _mentions(function.__code__)
        if not is_users(package_of(namespace)):
            self._trust(namespace["__name__"], function.__name__)
            self._attributes |= mentions.attributes if function.__closure__ else set()
            return
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            self._watch(functools.partial(getattr, function, name), follow=name != "__code__")
        self._visit_members(vars(function), lambda name: not name.startswith("__"))
        # Every dataclass has these two, and they read its class without making an instance.
        harmless = _REBUILDING if function.__name__ in ("__eq__", "__repr__") else frozenset()
        self._attributes |= (
            mentions.attributes | (mentions.variables & (_REFLECTION | _REBUILDING))
        ) - harmless
        for name in mentions.variables:
            self._watch(functools.partial(namespace.get, name, _ABSENT))
            if name not in namespace:
                self._trust("builtins", name)
        for name in mentions.imports:
            module = importlib.util.resolve_name(name, namespace.get("__package__"))
            self._trust(module)
            for each in {module, module.partition(".")[0]}:
                self._watch(functools.partial(sys.modules.get, each))

    def _visit_members(self, namespace: Mapping[str, Any], wanted: Callable[[str], bool]) -> None:
        for name in filter(wanted, list(namespace)):
            self._watch_member(name, functools.partial(namespace.get, name, _ABSENT))

    def _visit_module(self, module: types.ModuleType) -> None:
        if is_users(package_of(vars(module))):
            self._watch_summary(len, vars(module))
            self._visit_members(vars(module), lambda name: not name.startswith("__"))
            self._pending.append(vars(module).get("__getattr__"))
        else:
            self._trust(module.__name__)

    def _visit_class(self, kind: type) -> None:
        for cls in set(kind.__mro__) - self._classes:
            self._classes.add(cls)
            if not is_users_class(cls):
                self._trust(str(cls.__module__), cls.__name__)
                continue
            self._watch_summary(_member_names, cls)
            self._visit_members(vars(cls), lambda name: not name.startswith(("__", "_abc_")))
            if _inherits_from_library(kind):
                self._attributes.update(vars(cls))
            for name, member in vars(cls).items():
                if name.startswith("__") and isinstance(
                    member, types.FunctionType | staticmethod | classmethod
                ):
                    reader = functools.partial(vars(cls).get, name)
                    self._watch_member(name, reader, always=name not in _CONSTRUCTORS)

    def _visit_instance(self, value: Any) -> None:
        kind = type(value)
        self._visit_class(kind)
        classes = [cls for cls in kind.__mro__ if cls not in _TRANSPARENT]
        if not all(map(is_written_in_python, classes)):
            self._note(f"it captures a {kind.__name__}, whose state cannot be read")
            return
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._watch_summary(contents, value)
        elif isinstance(value, (*_CONTAINERS, np.ndarray)):
            items = _items(value)
            self._pending += items
            if not isinstance(value, tuple | frozenset):
                self._containers.append((value, items))
        if classes or kind is types.SimpleNamespace:
            inherits = _inherits_from_library(kind)
            for name, reader in self._attribute_readers(value, classes):
                self._watch_member(name, reader, always=inherits)

    def _attribute_readers(self, value: Any, classes: list[type]) -> Iterable[tuple[str, Callable[[], Any]]]:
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
