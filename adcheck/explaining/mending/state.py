"""What the user's functions can reach, so that it can be put back after an edit has run.

Arguments are copied for each call anyway. But an edit may write into an array that is a global, or leave
its result in an attribute or a cache.
"""

import contextlib
import functools
import inspect
import math
import operator
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import (
    CellType,
    CodeType,
    FunctionType,
    MethodType,
    ModuleType,
    SimpleNamespace,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from adcheck.explaining.arrays import is_tensor
from adcheck.explaining.mending import restoring
from adcheck.explaining.mending.derived import Derived
from adcheck.tracebacks import hidden_packages
from adcheck_engine.extend import installed_path, is_infrastructure, nested_code, package_of

_MISSING = object()
_LARGEST_SNAPSHOT = 100_000  # a larger array is data, which nothing writes into
_MOST_SETTINGS = 32  # in one dict; a larger one holds data
_SCALARS = (int, float, complex, str, bytes, type(None), np.generic)
# An `assert` that pytest has rewritten, or a fixture, leads to every test of the session and to its data.
_TEST_RUNNER = ("_pytest", "pluggy")
_CACHED = type(functools.cache(abs))


def is_library(package: str) -> bool:
    """Whether code is Python's, NumPy's, a framework's, pytest's or adcheck's own."""
    is_known = package in hidden_packages or package in _TEST_RUNNER
    return package != "__main__" and (is_known or is_infrastructure(package))


def is_installed(code: CodeType) -> bool:
    return bool(installed_path(code.co_filename))


def is_installed_class(cls: type, or_derived: bool = True) -> bool:
    return any(installed_path(_file_of(each)) for each in (cls.__mro__ if or_derived else [cls]))


def _file_of(cls: type) -> str:
    return str(getattr(sys.modules.get(cls.__module__), "__file__", ""))


def _is_library_class(cls: type) -> bool:
    return is_library(str(cls.__module__).partition(".")[0])


def _is_a_librarys_array(cls: type) -> bool:
    """Such as a data frame or a sparse matrix. A framework's own arrays are tensors, or cannot be changed."""
    is_array_like = hasattr(cls, "__setitem__") and (hasattr(cls, "shape") or hasattr(cls, "__array__"))
    is_array_like = is_array_like or hasattr(cls, "tocsr")  # some sparse formats cannot be indexed
    return is_array_like and is_installed_class(cls) and not _is_library_class(cls)


def _has_attributes(cls: type) -> bool:
    return bool(cls.__dictoffset__) or hasattr(cls, "__slots__")


def _is_compiled(cls: type) -> bool:
    """Whether a container keeps its items where no attribute shows them."""
    return isinstance(inspect.getattr_static(cls, "__setitem__"), WrapperDescriptorType)


def is_setting(value: Any) -> bool:
    """An integer below 2 is likelier to be a flag, an axis or a count of calls than a factor."""
    return isinstance(value, float) or (type(value) is int and value > 1)


def _is_flag(name: str, value: Any) -> bool:
    return type(value) is bool and not name.startswith("_")


def _same(a: Any, b: Any) -> bool:
    return len(a) == len(b) and all(map(operator.is_, a, b))


class State:
    def __init__(self, roots: Iterable[Any]) -> None:
        self._restorers: list[Callable[[], None]] = []
        self._mapped: list[np.ndarray] = []
        self._caches: list[Any] = []
        self.loans: list[restoring.Loan] = []
        self.unrestorable: set[str] = set()  # the types of what could be written into, and not put back
        # Each number that the functions can read without being passed it: a name, the value and a setter.
        self.settings: list[tuple[str, float, Callable[[float], None]]] = []
        # Likewise the public booleans. Those of one name and value, such as two defaults, are one flag.
        self.flags: dict[tuple[str, bool], list[Callable[[Any], None]]] = {}
        # Likewise the arrays in the user's own variables and attributes, by identity, each with its setters.
        self.arrays: dict[int, tuple[Any, list[Callable[[Any], None]]]] = {}
        # Each of the user's own variables and attributes: a name, the value and a setter.
        self.variables: list[tuple[str, Any, Callable[[Any], None]]] = []
        seen, pending = {}, list(roots)
        while pending:
            value = pending.pop()
            if not isinstance(value, _SCALARS) and id(value) not in seen:
                seen[id(value)] = value
                pending += self._keep(value)

    def keep_in_step(self, ran: Iterable[CodeType]) -> None:
        """From now on, what the source computes from other variables is varied only along with them."""
        derived = Derived(self.variables, [each for each in ran if not is_installed(each)])
        self._restorers.append(derived.reset)
        names = {id(value): name for name, value, _ in self.variables}
        self.settings, self.variables = (
            [
                (name, value, derived.in_step(name, write))
                for name, value, write in each
                if name not in derived
            ]
            for each in (self.settings, self.variables)
        )
        self.arrays = {
            at: (array, [derived.in_step(names[at], each) for each in setters])
            for at, (array, setters) in self.arrays.items()
            if names[at] not in derived
        }

    @property
    def has_memory_maps(self) -> bool:
        return bool(self._mapped)

    def restore(self) -> None:
        for restore in self._restorers:
            restore()
        for loan in self.loans:
            loan.renew()
        for cache in self._caches:
            cache.cache_clear()

    @contextlib.contextmanager
    def protected(self) -> Iterator[None]:
        """A write to a memory map would reach its file before it could be undone, so it is refused."""
        for array in self._mapped:
            array.flags.writeable = False
        try:
            self.restore()
            yield
        finally:
            try:
                self.restore()
            finally:
                for loan in self.loans:
                    loan.end()
            # A view can be made writeable only after its base.
            for array in sorted(self._mapped, key=lambda each: isinstance(each.base, np.ndarray)):
                array.flags.writeable = True

    def _keep(self, value: Any) -> Iterable[Any]:
        """Notes how to restore the value, and returns what it holds."""
        if isinstance(value, np.ndarray):
            self._keep_array(value)
            attributes = None if isinstance(value, np.memmap) else getattr(value, "__dict__", None)
            return [attributes, *(value.flat if value.dtype == object else ())]
        if is_tensor(value):
            self._keep_tensor(value)
            return ()
        if _is_a_librarys_array(type(value)) and _has_attributes(type(value)):
            return self._lend(value)
        if isinstance(value, dict):
            self._keep_contents(value, lambda: [*value, *value.values()], value.update)
            numbers = [
                key
                for key, each in value.items()
                if isinstance(key, str) and (is_setting(each) or _is_flag(key, each))
            ]
            return [*value.values(), *(self._keep_item(value, key) for key in numbers[:_MOST_SETTINGS])]
        if isinstance(value, list | deque | set):
            self._keep_contents(value, lambda: list(value), getattr(value, "extend", None) or value.update)  # type: ignore[union-attr]
            return value
        if isinstance(value, tuple | frozenset):
            return value
        if isinstance(value, MethodType):
            return value.__self__, value.__func__
        if isinstance(value, functools.partial):
            return value.func, value.args, value.keywords
        if isinstance(value, _CACHED):
            self._caches.append(value)
            return [value.__wrapped__]
        if isinstance(value, FunctionType):
            return self._keep_function(value)
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if hasattr(type(value), "__setitem__") and _is_compiled(type(value)):
            self._keep_buffer(value)
        return self._keep_object(value)

    def _keep_array(self, array: np.ndarray) -> None:
        if array.flags.writeable and restoring.is_mapped(array):
            self._mapped.append(array)
        elif array.flags.writeable:
            self._restorers.append(restoring.of_ndarray(array))

    def _keep_tensor(self, tensor: Any) -> None:
        if "sparse" in str(tensor.layout):
            self._restorers.append(restoring.of_sparse_tensor(tensor))
        elif "strided" in str(tensor.layout) and not (tensor.is_meta or tensor.is_nested):
            self._restorers.append(restoring.of_tensor(tensor))

    def _keep_buffer(self, value: Any) -> None:
        if restore := restoring.of_buffer(value):
            self._restorers.append(restore)
        elif restoring.is_mapped(value) or not _is_library_class(type(value)):
            self.unrestorable.add(type(value).__name__)

    def _lend(self, holder: Any) -> list[np.ndarray]:
        try:
            loan = restoring.Loan(holder)
        except Exception:  # it holds a file or the like
            self.unrestorable.add(type(holder).__name__)
            return []
        self.loans.append(loan)
        return loan.arrays

    def _keep_contents(self, container: Any, contents: Callable[[], list[Any]], refill: Any) -> None:
        before, saved = contents(), dict(container) if isinstance(container, dict) else list(container)

        def restore() -> None:
            if not _same(contents(), before):
                container.clear()
                refill(saved)

        self._restorers.append(restore)

    def _keep_variable(self, name: str, read: Callable[[], Any], write: Callable[[Any], None]) -> Any:
        saved = read()
        if saved is not _MISSING:
            self._restorers.append(lambda: None if read() is saved else write(saved))
        if is_setting(saved):
            self.settings.append((name, saved, write))
        elif _is_flag(name, saved):
            self.flags.setdefault((name, saved), []).append(write)
        return saved

    def _note_own(self, name: str, value: Any, write: Callable[[Any], None]) -> None:
        self.variables.append((name, value, write))
        is_plain = type(value) is np.ndarray or (is_tensor(value) and not value.requires_grad)
        if is_plain and value.shape and 0 < math.prod(value.shape) <= _LARGEST_SNAPSHOT:
            self.arrays.setdefault(id(value), (value, []))[1].append(write)

    def _keep_function(self, function: FunctionType) -> Iterator[Any]:
        code, namespace = function.__code__, function.__globals__
        yield from [getattr(function, "__wrapped__", None)]
        if is_library(package_of(namespace)):
            return
        yield from (function.__dict__, *self._keep_defaults(function))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            write = functools.partial(setattr, cell, "cell_contents")
            yield self._keep_variable(name, functools.partial(_contents, cell), write)
            if not is_installed(code):
                self._note_own(name, _contents(cell), write)
        names = {name for each in nested_code(code) for name in each.co_names}
        modules = [each for name in names if isinstance(each := namespace.get(name), ModuleType)]
        for scope in (namespace, *(vars(each) for each in modules if not is_library(package_of(vars(each))))):
            for name in names & scope.keys():
                value = self._keep_item(scope, name)
                if not is_installed(code) and not installed_path(str(scope.get("__file__"))):
                    self._note_own(name, value, functools.partial(scope.__setitem__, name))
                # Of an installed library, only the functions that were seen to run are followed.
                if not (callable(value) and is_installed(code)):
                    yield value

    def _keep_defaults(self, function: FunctionType) -> Iterator[Any]:
        def read(at: int) -> Any:
            return (function.__defaults__ or ())[at]

        def write(at: int, value: Any) -> None:
            before = function.__defaults__ or ()
            function.__defaults__ = (*before[:at], value, *before[at + 1 :])

        code, named = function.__code__, function.__kwdefaults__ or {}
        first = code.co_argcount - len(function.__defaults__ or ())
        # A library may generate a function outside any module, as SciPy does for `loc` and `scale`.
        is_own = not is_installed(code) and "__name__" in function.__globals__
        for at, name in enumerate(code.co_varnames[max(first, 0) : code.co_argcount]):
            yield self._keep_variable(name, functools.partial(read, at), functools.partial(write, at))
            if is_own:
                self.variables.append((name, read(at), functools.partial(write, at)))
        for name in named:
            yield self._keep_item(named, name)
            if is_own:
                self.variables.append((name, named[name], functools.partial(named.__setitem__, name)))

    def _keep_item(self, scope: dict[str, Any], name: str) -> Any:
        read, write = functools.partial(scope.get, name), functools.partial(scope.__setitem__, name)
        return self._keep_variable(name, read, write)

    def _keep_object(self, value: Any) -> Iterator[Any]:
        cls = value if isinstance(value, type) else type(value)
        is_opened = not _is_library_class(cls) or hasattr(cls, "state_dict")
        is_a_holder = cls is SimpleNamespace or cls.__module__ == "collections"
        if isinstance(value, ModuleType) or not (is_opened or is_a_holder):
            return
        is_own = is_a_holder or not installed_path(_file_of(cls))
        if value is cls:
            names = [name for name, each in vars(cls).items() if not hasattr(each, "__get__")]
        else:
            members = (vars(base).items() for base in cls.__mro__ if "__slots__" in vars(base))
            slots = (name for items in members for name, each in items if inspect.ismemberdescriptor(each))
            names = list(slots)
            yield from (attributes := getattr(value, "__dict__", {}), cls)
            for name, each in attributes.items():
                write = functools.partial(attributes.__setitem__, name)
                if not is_installed_class(cls):
                    self._note_own(name, each, write)
                elif is_own and not name.startswith("_"):  # the rest belong to its base class
                    self.variables.append((name, each, write))
        for name in (each for each in names if not each.startswith("__")):
            write = functools.partial(setattr if value is cls else object.__setattr__, value, name)
            yield (
                each := self._keep_variable(name, functools.partial(getattr, value, name, _MISSING), write)
            )
            if is_own:
                self.variables.append((name, each, write))


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # not yet assigned
        return _MISSING


def snapshot(value: Any, depth: int = 3) -> Any:
    """A copy that shows the value as it is now, whatever is later written into it or restored."""
    if is_tensor(value) or type(value) is np.ndarray:
        is_data = math.prod(value.shape) > _LARGEST_SNAPSHOT
        return value if is_data else value.detach().clone() if is_tensor(value) else value.copy()
    if hasattr(type(value), "to_numpy") and hasattr(value, "copy") and hasattr(value, "shape"):
        return value if math.prod(value.shape) > _LARGEST_SNAPSHOT else value.copy()
    if not depth:
        return value
    if type(value) is list:
        return [snapshot(each, depth - 1) for each in value]
    if type(value) is dict:
        return {key: snapshot(each, depth - 1) for key, each in value.items()}
    cls: Any = type(value)
    is_own = cls is SimpleNamespace or not _is_library_class(cls)
    # A twin of an object that holds a resource would release it.
    is_plain = cls.__new__ in (object.__new__, SimpleNamespace.__new__) and not hasattr(cls, "__del__")
    if is_own and is_plain and hasattr(value, "__dict__") and not hasattr(cls, "__slots__"):
        twin = cls.__new__(cls)
        vars(twin).update(snapshot(dict(vars(value)), depth))
        return twin
    return value
