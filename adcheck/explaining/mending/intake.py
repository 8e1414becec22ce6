"""The expressions at which data enters the user's code, seen and changed as that code runs.

Whatever a function computes with is a literal of its source, is made from other values by arithmetic, or
enters at one of its expressions. So no list is needed of where data may be kept.
"""

import ast
import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from adcheck.explaining.arrays import is_array
from adcheck.explaining.mending import syntax
from adcheck.explaining.mending.details import is_data
from adcheck.explaining.mending.functions import UNEDITED_FIELDS, Editable, is_tap_call, tap_call, untapped
from adcheck.explaining.mending.purity import NUMERIC_PACKAGES, dotted, global_value
from adcheck.explaining.mending.sandbox import Sandbox
from adcheck.explaining.mending.state import is_installed
from adcheck.explaining.mending.watching import live_functions
from adcheck_engine.extend import Untransformable, nested_code, package_of

COLLECTIONS = (list, tuple, dict)
_READS = (ast.Name, ast.Attribute, ast.Subscript, ast.Call)
_BUILDS = (ast.List, ast.Tuple, ast.Dict, ast.ListComp, ast.DictComp, ast.BinOp)


class Met(NamedTuple):
    """An expression, in one of its runs."""

    text: str
    enters: bool
    is_counted: bool  # it is looped over or handed to a library, so that its length may become a factor
    is_looped_over: bool


# Gets the value, and returns the one to go on with.
Listener = Callable[[Met, Any], Any]


class _Spot(NamedTuple):
    text: str
    enters: bool | None  # None where its sources tell
    # The texts of what it is taken from: the `a` of `a.b` and `np.sum(a)`, and both in `a[b]` and `a.get(b)`.
    sources: tuple[str, ...] = ()
    is_counted: bool = False
    is_looped_over: bool = False


class Intake:
    def __init__(self, sandbox: Sandbox) -> None:
        self._tap = sandbox.tap
        own = [each for each in sandbox.functions if not is_installed(each.code)]
        self._functions = own + list(_only_in_the_function(sandbox))
        self._spots: dict[str, _Spot] = {}  # by a string, since `retyped` would take a number for a literal
        self._listeners: list[Listener] = []
        self._version = functools.cache(self._compiled)

    @contextlib.contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        """To the code that is installed now, with whatever edit it has. An inner listener comes first."""
        with contextlib.nullcontext() if self._listeners else self._installed():
            self._listeners.insert(0, listener)
            try:
                yield
            finally:
                del self._listeners[0]

    @contextlib.contextmanager
    def _installed(self) -> Iterator[None]:
        latest: dict[str, Any] = {}
        # A collection that the source has built, by identity. It may be mutated and read under any name.
        built: dict[int, Any] = {}

        def meet(key: str, value: Any) -> Any:
            spot = self._spots[key]
            # A variable that holds a file or the like is its own source.
            sources = [latest.get(each) for each in spot.sources] or [value] * (
                type(value) not in COLLECTIONS
            )
            enters = any(map(_may_hide_data, sources)) if spot.enters is None else spot.enters
            if type(value) in COLLECTIONS and not enters:
                if spot.enters is False or any(map(is_array, sources)):
                    built[id(value)] = value
                enters = id(value) not in built
            for listener in self._listeners:
                value = listener(Met(spot.text, enters, spot.is_counted, spot.is_looped_over), value)
            latest[spot.text] = value
            return value

        before = {each: each.instances[0].__code__ for each in self._functions}
        versions = {each: self._version(each, code) for each, code in before.items()}
        self._tap.meet = meet
        try:
            for function, code in versions.items():
                function.install(code)
            yield
        finally:
            self._tap.meet = lambda _, value: value  # a closure may outlive its call
            for function, code in before.items():
                function.install(code)
                self._tap.entered.update([id(code)] * (id(versions[function]) in self._tap.entered))

    def _compiled(self, function: Editable, code: CodeType) -> CodeType:
        return function.recompiled(code, functools.partial(self._tapped, function))

    def _tapped(self, function: Editable, node: Any, parent: Any = None) -> Any:
        if isinstance(node, list):
            return [self._tapped(function, each, parent) for each in node]
        if not isinstance(node, ast.AST) or not node._fields or _is_a_librarys(function, node):
            return node
        fields = {
            field: self._tapped(function, value, node)
            for field, value in ast.iter_fields(node)
            if field not in UNEDITED_FIELDS or isinstance(node, ast.Call)
        }
        new: Any = ast.copy_location(syntax.changed(node, **fields), node)
        is_a_method = isinstance(node, ast.Attribute) and node is getattr(parent, "func", None)
        if is_a_method or not _is_a_value(node):
            return new
        key = str(len(self._spots))
        is_looped_over = node is getattr(parent, "iter", None)
        self._spots[key] = _spot(function, untapped(node))._replace(
            is_counted=is_looped_over or _may_count(function, parent), is_looped_over=is_looped_over
        )
        return ast.copy_location(tap_call("meet", ast.Constant(key), new), node)


def _is_a_value(node: ast.AST) -> bool:
    is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
    has_a_slice = any(isinstance(each, ast.Slice) for each in getattr(node, "elts", ()))
    return isinstance(node, _READS + _BUILDS) and is_read and not (has_a_slice or is_tap_call(node))


def _may_count(function: Editable, node: Any) -> bool:
    """Whether it is a call that may use the length of an argument."""
    is_a_call = isinstance(node, ast.Call) and syntax.callee_name(node) not in ("int", "float")
    return is_a_call and _is_a_librarys(function, node.func)


def _spot(function: Editable, node: Any) -> _Spot:
    text = syntax.key(node)
    if isinstance(node, _BUILDS):
        return _Spot(text, False)
    if isinstance(node, ast.Name):
        scopes = (each.co_varnames + each.co_cellvars for each in nested_code(function.code))
        return _Spot(text, None if node.id in itertools.chain(*scopes, function.assigned) else True)
    if not isinstance(node, ast.Call):
        sources = [node.value, *([node.slice] if isinstance(node, ast.Subscript) else [])]
    elif _is_a_librarys(function, node.func):
        sources = node.args[:1] or [node.func]
    elif isinstance(node.func, ast.Attribute):
        sources = [node.func.value, *(node.args[:1] if node.func.attr == "get" else [])]
    else:
        sources = [node.func]
    if isinstance(first := sources[0], ast.JoinedStr | ast.Constant):
        # The name of a file, as in `np.load("w.npy")`, and not the pattern in `np.einsum("ii", a)`.
        return _Spot(text, syntax.number_in(first) is None and syntax.callee_name(node) != "einsum")
    return _Spot(text, None, tuple(map(syntax.key, sources)))


def _may_hide_data(value: Any) -> bool:
    """What is taken from an array, its size too, changes with that array."""
    if type(value) in COLLECTIONS:
        return any(map(_may_hide_data, value.values() if type(value) is dict else value[:1]))
    return not (value is None or value is ... or is_data(value))


def _is_a_librarys(function: Editable, node: ast.AST) -> bool:
    """Such as `np.pi` or `len`, and unlike `os.environ` or `os.getenv`."""
    if not (names := dotted(node)):
        return False
    value = global_value(function, names[0])
    if isinstance(value, ModuleType):
        return package_of(vars(value)) in NUMERIC_PACKAGES
    home = getattr(value, "__module__", None) or type(value).__module__
    is_a_function = len(names) == 1 and hasattr(value, "__name__")  # and no layer or spline
    return is_a_function and home.partition(".")[0] in (*NUMERIC_PACKAGES, "builtins")


def _only_in_the_function(sandbox: Sandbox) -> Iterator[Editable]:
    codes = [each for each in sandbox.plain.codes.values() if not is_installed(each)]
    inside = {id(each) for function in sandbox.functions for each in nested_code(function.code)}
    inside |= {id(each) for code in codes for each in nested_code(code) if each is not code}
    outermost = [each for each in codes if id(each) not in inside]
    for instances in live_functions(outermost).values() if outermost else ():
        with contextlib.suppress(Untransformable):
            yield Editable(instances, {}, sandbox.tap)
