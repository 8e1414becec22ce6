"""`scipy.sparse`: making matrices from differentiated values, and their methods and operators.

SciPy computes each value. Each twin gets `Entries` in place of the matrix, and gives `Entries` or an array.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from ...core.aliases import Array, Function
from ...core.context import quietly
from ...core.records import Traced
from ...core.rule_kinds import Linear
from ...core.values import holds_traced
from ...core.views import freeze
from ..gathering import GATHER, SCATTER, fixed, positions_in
from ..table import HANDLERS, array, no_rule
from . import entries as algebra
from .entries import Entries
from .sparse_matrices import (
    Matrix,
    Sparse,
    differentiated_like,
    entries_of,
    is_differentiated,
    is_sparse,
    made_writable,
    plain,
)

_FORMATS = ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")
CLASSES = [getattr(sparse, f"{name}_{kind}") for name in _FORMATS for kind in ("array", "matrix")]


def _register_method(name: str, method: Function) -> None:
    setattr(Sparse, name, method)
    HANDLERS.update(dict.fromkeys(((cls, name) for cls in CLASSES), method))


def _with_twin(function: Function, twin: Function, /, *args: Any, **kwargs: Any) -> Any:
    exact = function(*plain(args), **{key: plain(each) for key, each in kwargs.items()})
    if exact is NotImplemented or not is_differentiated((*args, *kwargs.values())):
        return exact
    if isinstance(args[0], Sparse) and exact is args[0].plain():
        return args[0]
    result = differentiated_like(quietly(lambda: twin(*args, **kwargs)), exact)
    stored = getattr(args[0].plain(), "data", None) if isinstance(args[0], Sparse) else None
    if isinstance(result, Traced) and type(stored) is np.ndarray and np.may_share_memory(exact, stored):
        freeze(result)  # it is a view, as a diagonal in DIA format is
    return result


def _calling(name: str) -> Function:
    return lambda matrix, /, *args, **kwargs: getattr(matrix, name)(*args, **kwargs)


def _method(*names: str) -> Callable[[Function], Function]:
    def register(twin: Function) -> Function:
        for name in names:
            _register_method(name, _twinned(_calling(name), twin))
        return twin

    return register


def _twinned(function: Function, twin: Function) -> Function:
    return lambda *args, **kwargs: _with_twin(function, twin, *args, **kwargs)


def _dense(value: Any) -> Array:
    return (
        value.as_array()
        if type(value) is Matrix
        else array(np.asarray(value) if type(value) is np.matrix else value)
    )


def _scaled(entries: Entries, change: Function) -> Entries:
    return entries._replace(values=change(entries.values))


class _Numbering:
    """Runs a function that only moves entries on their numbers, to see where each one goes."""

    def __init__(self) -> None:
        self.values: list[Array] = [np.zeros(1, np.float32)]  # number 0 is for the zeros that it fills in
        self.count = 1

    def numbered(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self.numbered, value))
        if value is None:
            return None
        entries = entries_of(value) if is_sparse(value) else None
        self.values.append(_dense(value) if entries is None else entries.values)
        numbers = positions_in(self.values[-1].shape, self.count).astype(float)
        self.count += numbers.size
        if entries is None:
            return numbers[()]
        like = plain(value)
        listing = sparse.coo_matrix if sparse.isspmatrix(like) else sparse.coo_array
        return listing((numbers, entries.coordinates), entries.shape).asformat(like.format)

    def gathered(self, moved: Any) -> Any:
        pool = np.concatenate(self.values, axis=None)
        if not sparse.issparse(moved):
            return GATHER(pool, np.asarray(moved).astype(np.intp))
        listed = moved.tocoo()
        return algebra.summed(moved.shape, listed.coords, GATHER(pool, listed.data.astype(np.intp)))


def _moving(function: Function) -> Function:
    """The twin of a function that moves the entries of its first argument."""

    def twin(*args: Any, **kwargs: Any) -> Any:
        numbering, kwargs = _Numbering(), {key: each for key, each in kwargs.items() if key != "dtype"}
        first = args[0] if args else kwargs.pop(next(iter(kwargs)))
        return numbering.gathered(function(numbering.numbered(first), *fixed(args[1:]), **fixed(kwargs)))

    return twin


def _constructor(cls: type) -> Function:
    def twin(arg1: Any, shape: Any = None, *args: Any, **kwargs: Any) -> Any:
        if type(arg1) is not tuple:
            return entries_of(arg1)
        numbering = _Numbering()
        # The others add up the entries that are listed twice, and with them their numbers.
        listing = sparse.coo_array if len(arg1) == 2 and not cls.__name__.startswith("dia") else cls
        return numbering.gathered(listing((numbering.numbered(array(arg1[0])), *fixed(arg1[1:])), shape))

    return _twinned(cls, twin)


HANDLERS.update({cls: _constructor(cls) for cls in CLASSES})
for _name in (
    "diags",
    "diags_array",
    "spdiags",
    "bmat",
    "block_array",
    "block_diag",
    "hstack",
    "vstack",
    "tril",
    "triu",
):
    if _function := vars(sparse).get(_name):
        HANDLERS[_function] = _twinned(_function, _moving(_function))
HANDLERS[sparse.kron] = _twinned(
    sparse.kron, lambda A, B, format=None: algebra.kronecker(entries_of(A), entries_of(B))
)

Sparse.__deepcopy__ = lambda matrix, memo: matrix.copy()  # type: ignore[method-assign, assignment]
_method("copy", "__copy__", "asformat", "astype", *(f"to{name}" for name in _FORMATS))(
    lambda matrix, *args, **kwargs: entries_of(matrix)
)
for _name in ("transpose", "reshape", "diagonal", "getrow", "getcol"):
    _method(_name)(_moving(_calling(_name)))
Sparse.T = property(lambda self: self.transpose())  # type: ignore[attr-defined]


@_method("toarray", "todense")
def _to_dense(matrix: Any, order: Any = None, out: Any = None) -> Entries:
    if out is not None:
        no_rule("toarray with out=", "Assign its result")
    return entries_of(matrix)


for _name, _change in {
    "__neg__": operator.neg,
    "__abs__": abs,
    "conj": np.conjugate,
    "conjugate": np.conjugate,
}.items():
    _method(_name)(lambda matrix, copy=True, change=_change: _scaled(entries_of(matrix), change))
_method("power")(lambda matrix, n: _scaled(entries_of(matrix), lambda values: values**n))
_method("trace")(lambda matrix, offset=0: np.sum(_moving(_calling("diagonal"))(matrix, offset)))


@_method("sum")
def _sum(matrix: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Array:
    if out is not None:
        no_rule("the sum of a sparse matrix with out=", "Assign its result")
    entries = entries_of(matrix)
    if axis is None or len(entries.shape) == 1:
        return np.sum(entries.values)
    kept = 1 - axis % 2
    return SCATTER(entries.values, entries.coordinates[kept], (entries.shape[kept],))


@_method("mean")
def _mean(matrix: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Array:
    return _sum(matrix, axis, dtype, out) / (np.prod(matrix.shape) if axis is None else matrix.shape[axis])


@_method("__pow__")
def _power(matrix: Any, exponent: Any) -> Entries:
    entries = entries_of(matrix)
    if not sparse.isspmatrix(plain(matrix)):
        return _scaled(entries, lambda values: values**exponent)
    return functools.reduce(algebra.times_sparse, [entries] * exponent or [entries_of(plain(matrix) ** 0)])


def _added(matrix: Any, other: Any, sign: int = 1, own_sign: int = 1) -> Any:
    entries = _scaled(entries_of(matrix), lambda values: own_sign * values)
    if is_sparse(other):
        return algebra.joined(entries, _scaled(entries_of(other), lambda values: sign * values))
    if not _dense(other).ndim and not is_differentiated(other):  # SciPy adds no number but zero
        return entries
    return entries.dense() + sign * _dense(other)


_method("__add__", "__radd__")(_added)
_method("__sub__")(lambda matrix, other: _added(matrix, other, sign=-1))
_method("__rsub__")(lambda matrix, other: _added(matrix, other, own_sign=-1))


@_method("multiply")
def _entrywise(matrix: Any, other: Any, combine: Function = operator.mul) -> Any:
    entries = entries_of(matrix)
    if is_sparse(other) and other.shape == entries.shape and combine is operator.mul:
        return _scaled(entries, lambda values: values * entries_of(other).at(entries.places))
    factor = entries_of(other).dense() if is_sparse(other) else _dense(other)
    if is_sparse(other) or np.broadcast_shapes(factor.shape, entries.shape) != entries.shape:
        return combine(entries.dense(), factor)
    if factor.ndim:
        factor = GATHER(
            factor, np.broadcast_to(positions_in(factor.shape), entries.shape)[entries.coordinates]
        )
    return _scaled(entries, lambda values: combine(values, factor))


_method("__truediv__")(lambda matrix, other: _entrywise(matrix, other, operator.truediv))


def _product(left: Any, right: Any) -> Any:
    if any(is_sparse(each) and each.ndim != 2 for each in (left, right)):
        return _either_dense(left) @ _either_dense(right)
    if not is_sparse(left):
        return algebra.times_dense(entries_of(right).transposed(), _dense(left).T).T
    if is_sparse(right):
        return algebra.times_sparse(entries_of(left), entries_of(right))
    return algebra.times_dense(entries_of(left), _dense(right))


def _either_dense(value: Any) -> Array:
    return entries_of(value).dense() if is_sparse(value) else _dense(value)


def _constant_times(dense: Array, matrix: Any) -> Array:
    return matrix @ dense


_CONSTANT_TIMES: Linear = Linear(_constant_times, lambda g, y, dense, matrix: _CONSTANT_TIMES(g, matrix.T))


def _multiplying(name: str, is_reflected: bool) -> None:
    def is_product(matrix: Any, other: Any) -> bool:
        """For SciPy's older classes, `*` is the matrix product."""
        return np.ndim(other) > 0 and (
            name not in ("__mul__", "__rmul__") or sparse.isspmatrix(plain(matrix))
        )

    def twin(matrix: Any, other: Any) -> Any:
        if not is_product(matrix, plain(other)):
            return _entrywise(matrix, other)
        return _product(other, matrix) if is_reflected else _product(matrix, other)

    def method(matrix: Any, other: Any) -> Any:
        is_usual = holds_traced(other) and matrix.ndim == 2 and not is_differentiated(matrix)
        if not (is_usual and is_product(matrix, dense := array(other)) and dense.ndim <= 2):
            return _with_twin(_calling(name), twin, matrix, other)
        # A compiled gradient can replay this. The copy is for a function that goes on to change the matrix.
        constant = plain(matrix).copy()
        return _CONSTANT_TIMES(dense.T, constant.T).T if is_reflected else _CONSTANT_TIMES(dense, constant)

    _register_method(name, method)


for _name in ("__matmul__", "__mul__", "dot", "__rmatmul__", "__rmul__"):
    _multiplying(_name, _name.startswith("__r"))


def _place_of(matrix: Any, index: Any) -> int | None:
    """Where a single entry is. SciPy has checked the index."""
    if type(index) is not tuple or len(index) != 2 or not all(isinstance(k, int | np.integer) for k in index):
        return None
    (rows, columns), (row, column) = matrix.shape, index
    return int(row) % rows * columns + int(column) % columns


@_method("__getitem__")
def _read(matrix: Any, index: Any) -> Any:
    index = fixed(index)
    if isinstance(matrix, Sparse) and (place := _place_of(matrix, index)) is not None:
        return matrix.entry(place)
    return _moving(_calling("__getitem__"))(matrix, index)


def _written_places(shape: tuple[int, ...], index: Any) -> np.ndarray:
    rows, columns = (np.broadcast_to(each, shape)[index] for each in np.indices(shape, sparse=True))
    return np.asarray(rows * shape[1] + columns)


def _assign(matrix: Any, *index_and_value: Any) -> None:
    """With no more than the matrix, it only prepares that for the assignment that Python is about to make."""
    matrix = made_writable(matrix)
    if not index_and_value:
        return
    index, value = fixed(index_and_value[0]), index_and_value[1]
    matrix.writable()[index] = plain(value)
    if matrix.dtype.kind not in "fc":
        return
    if (place := _place_of(matrix, index)) is not None:
        matrix.set_entry(place, _either_dense(value).reshape(())[()] if np.ndim(plain(value)) else value)
        return
    places, values = _written_places(matrix.shape, index), _either_dense(value)
    values = values if values.size == places.size else np.broadcast_to(values, places.shape)
    matrix.set_entries(algebra.overwritten(matrix.entries(), places.ravel(), values.reshape(-1)))


def _set_diagonal(matrix: Any, values: Any, k: int = 0) -> None:
    matrix = made_writable(matrix)
    matrix.writable().setdiag(plain(values), k)
    (height, width), values = matrix.shape, array(values)
    steps = np.arange(min(height + min(k, 0), width - max(k, 0)))[: len(values) if values.ndim else None]
    places = (steps - min(k, 0)) * width + steps + max(k, 0)
    values = values[: len(steps)] if values.ndim else np.broadcast_to(values, steps.shape)
    matrix.set_entries(algebra.overwritten(matrix.entries(), places, values))


def _in_place(name: str) -> None:
    """SciPy changes the matrix itself for some operands, and otherwise makes a new one."""

    def method(matrix: Any, other: Any) -> Any:
        result = getattr(Sparse, f"__{name}__")(matrix, other)
        trial = plain(matrix).copy()
        if getattr(operator, f"i{name}")(trial, plain(other)) is not trial:
            return result
        made_writable(matrix).writable()  # refuses where it is not
        Sparse.__init__(matrix, trial, entries_of(result))
        return matrix

    _register_method(f"__i{name}__", method)


def _tidying(name: str) -> None:
    """These change how the matrix is stored, and none of its numbers."""
    setattr(Sparse, name, lambda matrix: getattr(matrix.plain(), name)())


def _comparing(name: str) -> None:
    setattr(Sparse, name, lambda matrix, other: getattr(matrix.plain(), name)(plain(other)))


_register_method("__setitem__", _assign)
_register_method("setdiag", _set_diagonal)
for _name in ("add", "sub", "mul", "truediv"):
    _in_place(_name)
for _name in ("eliminate_zeros", "sum_duplicates", "sort_indices"):
    _tidying(_name)
for _name in ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"):
    _comparing(_name)
