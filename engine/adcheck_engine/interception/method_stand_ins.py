"""Stand-ins for the methods that never hand a call over: `A.dot(x)`, `sparse @ x`, `np.vectorize`, `np.r_`.

They are on their classes only while some thread traces, and without a traced argument act as the originals.
"""

import functools
import gc
import sys
from collections.abc import Callable, Set
from types import MethodType
from typing import Any

import numpy as np

from ..core.aliases import Array, Function
from ..core.constants import constant
from ..core.context import context
from ..core.frames import is_reading_attribute
from ..core.records import raw
from ..core.rule_kinds import Linear
from ..core.values import has_derivative, holds_traced, substituted
from ..rules.table import array, no_rule
from .audiences import AUDIENCES, Audience
from .stand_ins import assignable_if_fresh

# Those that take another array, and those whose result is commonly written to.
_ARRAY_METHODS = frozenset({"dot", "searchsorted", "clip", "copy", "astype", "flatten", "repeat"})
_installed: set[tuple[type, str]] = set()


class _ArrayMethod:
    """Gives the method itself to all but the user's code in a thread that is tracing."""

    def __init__(self, original: Function) -> None:
        self.original = original

    def __get__(self, instance: object, owner: Any = None) -> Function:
        if type(instance) is np.ndarray and context.tapes:
            reader = sys._getframe(1)
            is_user = AUDIENCES[reader.f_globals.get("__name__")] is Audience.USER
            if is_user and is_reading_attribute(reader, self.original.__name__):
                return MethodType(self._call, instance)
        return self.original.__get__(instance, owner)

    def _call(self, plain: np.ndarray, *args: object, **kwargs: object) -> Array:
        if holds_traced([*args, *kwargs.values()]):
            return getattr(constant(plain), self.original.__name__)(*args, **kwargs)
        return assignable_if_fresh(self.original(plain, *args, **kwargs), (plain, *args, *kwargs.values()))


def _set_array_method(name: str, member: object) -> None:
    """`setattr` refuses a class that is written in C."""
    import ctypes

    gc.get_referents(vars(np.ndarray))[0][name] = member
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(np.ndarray))


def _sparse_times(dense: Array, matrix: Any) -> Array:
    return matrix @ dense


_SPARSE_TIMES = Linear(_sparse_times, lambda g, y, dense, matrix: _SPARSE_TIMES(g, matrix.T))  # type: ignore[has-type]


def _sparse_product(original: Function, matrix: Any, dense: object) -> Array:
    if has_derivative(getattr(matrix, "data", None)) or matrix.ndim != 2:
        no_rule("this product with a sparse array", "Make it dense, or keep it a constant matrix")
    # The function may change the matrix before the sweep reads it.
    return _SPARSE_TIMES(array(dense), matrix.tocsr(copy=True))


def _vectorized(original: Function, self: Any, *args: object, **kwargs: object) -> Any:
    if self.signature is not None:
        no_rule("np.vectorize with a signature", "Write the loop out")
    given: dict[Any, Any] = dict(enumerate(args)) | kwargs
    operands = {key: array(value) for key, value in given.items() if key not in self.excluded}
    shape = np.broadcast_shapes(*(each.shape for each in operands.values()))
    # Like NumPy, this passes Python numbers, and takes the dtype from the first result.
    columns = {key: np.broadcast_to(each, shape).ravel().tolist() for key, each in operands.items()}
    results = []
    for row in zip(*columns.values(), strict=True):
        entry = given | dict(zip(columns, row, strict=True))
        positional = [entry.pop(position) for position in range(len(args))]
        results.append(self.pyfunc(*positional, **entry))
    if not results:
        return original(self, *substituted(raw, args), **substituted(raw, kwargs))
    outputs = list(zip(*results, strict=True)) if isinstance(results[0], tuple) else [results]
    dtypes = self.otypes or [array(output[0]).dtype for output in outputs]
    arrays = [
        array(list(each)).astype(dtype).reshape(shape) for each, dtype in zip(outputs, dtypes, strict=True)
    ]
    return tuple(arrays) if len(arrays) > 1 else arrays[0]


def _concatenated(original: Function, self: object, key: object) -> Array:
    """Asks NumPy where it would put each entry, and gathers the entries there."""
    key = key if isinstance(key, tuple) else (key,)
    pieces, start = [], 0
    places: list[Any] = []
    for item in key:
        if isinstance(item, str):
            places.append(item)
            continue
        piece = array(original(np.r_, item) if isinstance(item, slice) else item)
        pieces.append(piece.ravel())
        places.append(np.arange(start, start + piece.size).reshape(piece.shape))
        start += piece.size
    dtype = original(self, substituted(raw, key)).dtype
    return np.concatenate(pieces)[original(self, tuple(places))].astype(dtype)


@functools.cache
def _guarded(original: Function, with_traced: Function) -> Function:
    @functools.wraps(original)
    def method(self: object, *args: object, **kwargs: object) -> Any:
        if holds_traced([*args, *kwargs.values()]):
            return with_traced(original, self, *args, **kwargs)
        return original(self, *args, **kwargs)

    return method


def _replace(cls: type, name: str, with_traced: Function | None, undo: list[Callable[[], None]]) -> None:
    if (cls, name) in _installed:
        return
    original = vars(cls)[name]
    store = functools.partial(setattr, cls) if with_traced else _set_array_method

    def restore() -> None:
        store(name, original)
        _installed.remove((cls, name))

    _installed.add((cls, name))
    undo.append(restore)
    store(name, _guarded(original, with_traced) if with_traced else _ArrayMethod(original))


def install(names: Set[str], undo: list[Callable[[], None]]) -> None:
    """Installs the stand-ins that code which mentions `names` may need, and notes how to remove each."""
    for name in names & _ARRAY_METHODS:
        _replace(np.ndarray, name, None, undo)
    if "vectorize" in names:
        _replace(np.vectorize, "__call__", _vectorized, undo)
    if "r_" in names or "c_" in names:
        _replace(type(np.r_).__mro__[1], "__getitem__", _concatenated, undo)
    # Every product with a sparse matrix, on either side, goes through this one method. It is private, so
    # it may be absent; the four public operators above it would take four patches for each trace.
    sparse = sys.modules.get("scipy.sparse._base")
    if sparse and hasattr(getattr(sparse, "_spbase", None), "_matmul_dispatch"):
        _replace(sparse._spbase, "_matmul_dispatch", _sparse_product, undo)
