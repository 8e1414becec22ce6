"""Calls of a library that has no rule for them.

It gets real arrays for constants. With a differentiated value, its Python code is followed as the user's
is, and where that ends in compiled code, the refusal names the call that the user made.
"""

import functools
import operator
import sys
import traceback
from collections.abc import Callable, Iterable
from types import BuiltinFunctionType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..core.aliases import Function
from ..core.composites import Composite
from ..core.context import context
from ..core.errors import DifferentiationError, EscapeError, NoRuleError
from ..core.frames import call_user, is_users_frame, user_line
from ..core.library_names import public_name, without_rule
from ..core.packages import OWNERS, Owner, home_package, owner_of
from ..core.records import Direct, Traced
from ..core.values import HOLD_NOTHING, holds_traced, substituted, traced_among
from ..core.views import Exclusive, Stale, lent
from ..custom.plain_calls import fails_plainly
from ..rules import method_handler
from ..structures import cell_contents, children, is_structure

Copier = Callable[[FunctionType], FunctionType]  # gives a function that runs instrumented code

# The commonest operands, none of which is a library's object.
ORDINARY = HOLD_NOTHING | {complex, np.float32, np.int64, np.bool, np.ndarray, list, tuple, dict}
ORDINARY |= {Traced, Direct, Exclusive, Stale}
_BUFFER_READERS = frozenset({"array", "binascii", "ctypes", "hashlib", "io", "mmap", "struct", "zlib"})
_HASHES = ("_blake", "_md5", "_sha")
_DEPTH = 4  # enough for a method of an object that holds another, or a callback that closes over a dict
_ITEMS_SEARCHED = 32  # of a container, for anything but numbers


def _parts(value: Any) -> Iterable[object]:
    kind = type(value)
    if kind is FunctionType:
        return map(cell_contents, value.__closure__ or ())
    if kind is MethodType:
        return (value.__self__,)
    if kind is functools.partial:
        return value.func, *value.args, *value.keywords.values()
    if issubclass(kind, list | tuple):
        return value[:_ITEMS_SEARCHED]
    if issubclass(kind, dict):
        return value.values() if len(value) <= _ITEMS_SEARCHED else ()
    if is_structure(value):
        return children(value).values()
    return () if issubclass(kind, type | ModuleType) or not kind.__dictoffset__ else vars(value).values()


def is_live(values: Iterable[object], depth: int = _DEPTH) -> bool:
    """Whether a value of an open trace is among these, or close inside one."""
    for value in values:
        if type(value) in HOLD_NOTHING:
            continue
        if isinstance(value, Composite):
            return True
        if holds_traced(value) and not all(each.tape.is_closed for each in traced_among([value])):
            return True
        if depth and not isinstance(value, Traced | np.ndarray) and is_live(_parts(value), depth - 1):
            return True
    return False


def with_real_arrays(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """For values that are not live. A container without a traced constant stays the object that it is."""
    if not holds_traced(values):
        return values
    return tuple(substituted(lent, each) if holds_traced(each) else each for each in values)


def holds_for_writing(function: Any) -> bool:
    """SciPy's `at(x, index).set(y)` stands for `x[index] = y`, so `x` has to stay fit for any `y`."""
    return type(function) is type and function.__name__ == "at" and "array_api_extra" in function.__module__


def may_read_buffers(function: Any) -> bool:
    """Whether one of Python's own compiled functions may need a real array, as `hashlib.md5` does."""
    owner = function.__self__ if type(function) is BuiltinFunctionType else function
    if type(owner) is ModuleType:
        return owner.__name__.lstrip("_") in _BUFFER_READERS or owner.__name__.startswith(_HASHES)
    cls = owner if type(owner) is type else type(owner)
    return cls in (bytes, bytearray, memoryview) or home_package(cls).lstrip("_") in _BUFFER_READERS


def _is_a_librarys(value: object) -> bool:
    return type(value) not in ORDINARY and owner_of(type(value)) is Owner.LIBRARY


def value_to_assign(owner: object, value: Any) -> Any:
    """A library's object gets a real array for a constant."""
    if type(value) in HOLD_NOTHING or not _is_a_librarys(owner) or is_live([value]):
        return value
    return with_real_arrays((value,))[0]


def item_to_store(container: object, item: Any) -> Any:
    if not _is_a_librarys(container):
        return item
    if is_live([item]) and (prepare := method_handler(container, "__setitem__")):
        prepare(container)
    return value_to_assign(container, item)


def operated(name: str, left: Any, right: Any, copy_of: Copier) -> Any:
    """A binary operator, of which an operand may be a library's object."""
    compute = getattr(operator, name)
    if isinstance(left, Composite) or not (_is_a_librarys(left) or _is_a_librarys(right)):
        return compute(left, right)
    if not is_live((left, right)):
        return compute(*with_real_arrays((left, right)))
    reflection = f"__r{name.removeprefix('i')}__"
    for owner, method, other in ((left, f"__{name}__", right), (right, reflection, left)):
        # An array on the left of `+=` is changed in place, by its own method.
        is_in_place = name.startswith("i") and owner is right and isinstance(left, np.ndarray)
        if not is_in_place and (handler := method_handler(owner, method)):
            return handler(owner, other)
    owner, method, other = left, f"__{name}__", right
    if (
        isinstance(left, Traced)
        and not name.startswith("i")
        and not isinstance(right, np.ndarray | np.generic)
    ):
        owner, method, other = right, reflection, left  # a traced value leaves the operation to any object
    own = getattr(type(owner), method, None)
    if type(own) is FunctionType and owner_of(own) is Owner.LIBRARY:
        result = followed(MethodType(own, owner), copy_of)(other)
        if result is not NotImplemented:
            return result
    return compute(left, right)


def _with_copied_code(function: Any, copy_of: Copier) -> Any:
    kind = type(function)
    if kind is FunctionType:
        return copy_of(function)
    if kind is MethodType:
        return MethodType(_with_copied_code(function.__func__, copy_of), function.__self__)
    if type(kind.__call__) is FunctionType:
        return MethodType(copy_of(kind.__call__), function)
    if not (isinstance(function, type) and type(function.__init__) is FunctionType):  # type: ignore[misc]
        return function

    def construct(*args: Any, **kwargs: Any) -> Any:
        instance = _with_copied_code(function.__new__, copy_of)(function, *args, **kwargs)
        if isinstance(instance, function):
            _with_copied_code(type(instance).__init__, copy_of)(instance, *args, **kwargs)
        return instance

    return construct


def _is_called_by_a_library() -> bool:
    frame: FrameType | None = sys._getframe(1)
    while frame and OWNERS[frame.f_globals.get("__name__")] is Owner.INFRASTRUCTURE:
        if frame.f_code is call_user.__code__:
            return False
        frame = frame.f_back
    return frame is not None and not is_users_frame(frame)


def followed(function: Any, copy_of: Copier) -> Function:
    """What to call in place of a library's function, when it is given a differentiated value."""
    copy = _with_copied_code(function, copy_of)
    if not context.tapes or _is_called_by_a_library():
        return copy

    def call(*args: Any, **kwargs: Any) -> Any:
        tapes = [tape for tape in context.tapes if tape.refusal is None]
        try:
            result, error = copy(*args, **kwargs), None
        except Exception as raised:
            is_refused = any(tape.refusal for tape in tapes)
            in_callback = any(is_users_frame(frame) for frame, _ in traceback.walk_tb(raised.__traceback__))
            if in_callback or not (is_refused or _is_about_tracing(raised, function, args, kwargs)):
                raise
            result, error = None, raised
        refusing = [tape for tape in tapes if tape.refusal]
        if not (error or refusing):
            return result
        kind = NoRuleError if refusing and isinstance(refusing[0].refusal, NoRuleError) else EscapeError
        refusal = kind(without_rule(public_name(function), user_line()))
        for tape in refusing or tapes[-1:]:
            tape.refusal = refusal
        raise refusal from None

    return call


def _is_about_tracing(error: Exception, function: Function, args: Any, kwargs: dict[str, Any]) -> bool:
    return not (isinstance(error, DifferentiationError) or fails_plainly(function, args, kwargs))
