"""Gives `Traced` the methods of an array, and guards the ways out of a trace."""

from __future__ import annotations

import functools
import math
import operator
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.aliases import Array, Function, Order
from ..core.constants import CONSTANTS
from ..core.context import note_comparison, note_reading, refuse
from ..core.errors import EscapeError
from ..core.frames import instruction_of, user_line
from ..core.indexing import refuse_write_to_plain_array
from ..core.library_names import library_call, without_rule
from ..core.lost import reason_lost
from ..core.records import Direct, Traced, raw, settled
from ..core.values import concrete, has_derivative
from ..core.views import become, layout, lent
from ..rules.elementwise import TO_COMPLEX, TO_FLOAT
from ..rules.table import array, no_rule
from . import dispatch, shortcuts
from .operators import attach

if TYPE_CHECKING:  # start-up does not pay for it
    from numpy.typing import DTypeLike

_LIKE_THE_FUNCTION = (
    *("all", "any", "argmax", "argmin", "argpartition", "argsort", "choose", "cumprod"),
    *("cumsum", "diagonal", "dot", "max", "mean", "min", "nonzero", "prod", "put", "ravel", "repeat"),
    *("round", "searchsorted", "squeeze", "std", "sum", "swapaxes", "take", "trace", "var"),
)
_REMAINDER = 6  # the argument of BINARY_OP for `%`
_ABOUT_THE_LAYOUT = ("flags", "strides", "itemsize", "nbytes", "device")


def _library_call() -> str:
    return library_call(frame for frame, _ in reversed([*traceback.walk_stack(sys._getframe())]))


def leave_trace(value: Traced, convert: Callable[[Any], Any], operation: str, advice: str) -> Any:
    """Converts a constant. For anything else, the derivative would be lost."""
    converted = convert(concrete(value))  # where a plain call raises, so does this
    if has_derivative(value):
        if instruction_of(sys._getframe(2))[0] in ("STORE_SUBSCR", "STORE_SLICE"):
            refuse_write_to_plain_array(value)
        if name := _library_call():
            refuse(EscapeError(without_rule(name, user_line())), settled(value))
        refuse(
            EscapeError(
                f"{operation} at {user_line()} would drop the derivative of a differentiated value. "
                f"{advice}; if the value is meant to be constant, wrap it in adcheck.stop_gradient."
            ),
            settled(value),
        )
    return converted


def _read(value: Traced, convert: Callable[[Any], Any]) -> Any:
    """For text or integers, which have no derivative."""
    result = convert(concrete(value))
    return note_reading(result) if has_derivative(value) else result


def to_number(value: Any) -> Any:
    """`value.item()`, with its derivative."""
    if not isinstance(settled(value), Traced) or value.dtype.kind not in "fc":
        return np.asarray(concrete(value)).item()
    scalar = value.reshape(()) if value.shape else value
    return (TO_COMPLEX if value.dtype.kind == "c" else TO_FLOAT)(scalar)


_FOREIGN_CODE = (
    "If it is passed to code that cannot be traced, wrap that call in an @adcheck.primitive with a rule"
)


class _Flat:
    def __init__(self, owner: Any) -> None:
        self.array, self.index = owner, 0

    def _place(self, index: Any) -> Any:
        return np.unravel_index(np.arange(self.array.size)[index], self.array.shape)

    def __getitem__(self, index: Any) -> Array:
        return self.array[self._place(index)]

    def __setitem__(self, index: Any, values: object) -> None:
        place = self._place(index)
        # Unlike an array, `flat` repeats the values until they fill their place.
        self.array[place] = np.resize(array(values), np.shape(place[0])) if np.ndim(array(values)) else values

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if self.index == len(self):
            raise StopIteration
        self.index += 1
        return self.array[np.unravel_index(self.index - 1, self.array.shape)]

    @property
    def coords(self) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(min(self.index, len(self) - 1), self.array.shape)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.array.ravel(), dtype)

    def __len__(self) -> int:
        return self.array.size


@attach(Traced)
class _Conversions:
    def __float__(self: Any) -> float:
        if instruction_of(sys._getframe(1)) == ("BINARY_OP", _REMAINDER):
            _read(self, str)
            return float(concrete(self))  # `"%f" % x`
        return leave_trace(self, float, "converting to a Python float", _FOREIGN_CODE)

    def __complex__(self: Any) -> complex:
        advice = f"In place of cmath, use NumPy's functions. {_FOREIGN_CODE}"
        return leave_trace(self, complex, "converting to a Python complex", advice)

    def __array__(self: Any, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        convert = functools.partial(np.array, dtype=dtype, copy=copy)
        if dtype is not None and np.dtype(dtype).kind in "biu":
            return _read(self, convert)
        if self.tape is CONSTANTS:
            return convert(lent(self))
        return leave_trace(self, convert, "converting to a plain array", _FOREIGN_CODE)

    def __hash__(self: Any) -> int:
        if reason_lost(self):  # a callback kept it in a set, or as a key
            return hash(raw(self))
        return leave_trace(
            self, hash, "hashing, as a cache or a dict does,", "Call the function without its cache"
        )

    def __reduce_ex__(self: Any, protocol: object) -> Any:
        reduce = operator.methodcaller("__reduce_ex__", protocol)
        return leave_trace(self, reduce, "pickling", "Keep the computation in one process")

    def is_integer(self: Any) -> bool:
        return dispatch.call_discrete(float.is_integer, (self,), {})

    def __copy__(self: Any, memo: object = None) -> Any:
        return np.copy(self) if type(raw(self)) is np.ndarray else self

    __deepcopy__ = __copy__

    def __round__(self: Any, digits: int | None = None) -> Any:
        return dispatch.call_discrete(round, (self, digits), {})

    def __format__(self: Any, specification: str) -> str:
        return _read(self, lambda value: format(value, specification))

    def item(self: Any, *index: object) -> Any:
        if len(index) == 1 and not isinstance(index[0], tuple):
            return to_number(self.flat[index[0]])
        return to_number(self[index[0] if len(index) == 1 else index] if index else self)

    def tolist(self: Any) -> Any:
        return [item.tolist() for item in self] if self.shape else to_number(self)


def _keeping_python_numbers(function: Any) -> Callable[[Any], Any]:
    def apply(self: Traced) -> Any:
        return to_number(function(self)) if type(raw(self)) in (float, complex) else function(self)

    return apply


@attach(Traced)
class _Methods:
    T = property(np.transpose)
    mT = property(np.matrix_transpose)
    real = property(
        _keeping_python_numbers(np.real), lambda self, values: np.real(self).__setitem__(..., values)
    )
    imag = property(
        _keeping_python_numbers(np.imag), lambda self, values: np.imag(self).__setitem__(..., values)
    )
    flat = property(_Flat, lambda self, values: _Flat(self).__setitem__(slice(None), values))

    def astype(
        self: Any,
        dtype: DTypeLike,
        order: Order = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Any:
        if casting != "unsafe":
            np.empty(0, self.dtype).astype(dtype, casting=casting)  # raises where the plain call would
        result = np.astype(self, dtype, copy=copy)
        is_laid_out = order == "K" or (
            result is self and layout(self).flags["FORC" if order == "A" else order or "C"]
        )
        return result if is_laid_out else result.copy(order)

    def conjugate(self: Any) -> Any:
        return _keeping_python_numbers(np.conjugate)(self) if self.dtype.kind == "c" else self

    conj = conjugate

    def __array_namespace__(self: Any, *, api_version: str | None = None) -> Any:
        return np

    def reshape(self: Any, *shape: object, **options: Any) -> Any:
        return _reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self: Any, *axes: Any) -> Array:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def copy(self: Any, order: Order = "C") -> Any:
        return np.copy(self, order) if type(raw(self)) is np.ndarray else self

    def flatten(self: Any, order: Order = "C") -> Array:
        return np.copy(np.ravel(self, order))

    def clip(self: Any, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Any:
        return np.clip(self, min, max, out, **options)

    def compress(self: Any, condition: Any, *args: Any, **options: Any) -> Any:
        return np.compress(condition, self, *args, **options)

    def fill(self: Any, value: object) -> None:
        self[...] = value

    def sort(self: Any, *args: Any, **options: Any) -> None:
        self[...] = np.sort(self, *args, **options)

    def partition(self: Any, *args: Any, **options: Any) -> None:
        self[...] = np.partition(self, *args, **options)

    def resize(self: Any, *args: object, **options: object) -> None:
        no_rule("ndarray.resize", "Use np.resize or np.pad")

    def view(self: Any, *args: object, **options: object) -> Any:
        plain = raw(self).view(*args, **options)
        if type(plain) is np.ndarray and plain.dtype == self.dtype:
            return self[...]
        return _for_constants_only("view").fget(self)(*args, **options)


def _like_function(function: Any) -> Function:
    def method(self: Traced, *args: Any, **kwargs: Any) -> Any:
        if type(self) is Direct:
            return shortcuts.call(function, self, self, *args, **kwargs)
        return function(self, *args, **kwargs)

    return method


_reshape = _like_function(np.reshape)


def _discrete(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def apply(self: Traced) -> Any:
        note_comparison(function, (self,))
        return dispatch.call_discrete(function, (self,), {})

    return apply


def _of_raw(name: str) -> property:
    return property(lambda self: getattr(raw(self), name))


def _for_constants_only(name: str) -> Any:
    def read(self: Traced) -> Any:
        getattr(raw(self), name)  # a number lacks most of them
        if has_derivative(self):
            no_rule(_library_call() or f"{type(raw(self)).__name__}.{name}")
        return None if name == "base" and raw(self).base is None else getattr(lent(self), name)

    return property(read)


def _set_shape(self: Any, shape: Any) -> None:
    if self.memory is not None or not raw(self).flags.c_contiguous:
        no_rule("setting the shape of an array that has been viewed or written to", "Use reshape")
    become(self, settled(self).reshape(shape))


for _class in (Traced, Direct):
    _class.shape = vars(_class)["shape"].setter(_set_shape)  # type: ignore[method-assign]
for _name in _LIKE_THE_FUNCTION:
    setattr(Traced, _name, _like_function(getattr(np, _name)))
for _name in _ABOUT_THE_LAYOUT:
    setattr(Traced, _name, _of_raw(_name))
for _function in (bool, int, str, repr, operator.index, math.floor, math.ceil, math.trunc):
    setattr(Traced, f"__{_function.__name__}__", _discrete(_function))
for _name in (*dir(np.ndarray), "hex", "as_integer_ratio"):
    if not _name.startswith("_") and not hasattr(Traced, _name):
        setattr(Traced, _name, _for_constants_only(_name))
