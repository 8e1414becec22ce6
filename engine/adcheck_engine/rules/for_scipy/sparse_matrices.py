"""What stands in for a sparse matrix that has differentiated entries.

It holds the matrix that a plain call has, from which every value comes, and the `Entries` that give the
derivative. `sparse_operations.py` gives it its methods.
"""

import abc
import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import sparse

from ...core.aliases import Array
from ...core.composites import Composite
from ...core.context import note_special_case
from ...core.ownership import is_sole_holder
from ...core.records import Traced, raw, set_class, settled
from ...core.snapshots import same_bits
from ...core.values import concrete, has_derivative, holds_traced, traced_among
from ...core.views import freeze, lend
from ..table import array, no_rule, operand
from ..twins import with_derivative_of
from .entries import Entries, of_dense, overwritten, summed

_ABOUT_THE_FORM = frozenset(
    {"shape", "ndim", "dtype", "format", "getformat", "get_shape", "has_canonical_format"}
)
# These leave out the entries that SciPy has dropped, and the second kind every zero.
_OF_THE_STORED = frozenset({"nnz", "size", "getnnz", "indices", "indptr", "row", "col", "coords", "offsets"})
_OF_THE_NONZERO = frozenset({"nonzero", "count_nonzero"})
# A second reference to `.data` once a copy of it is out, which a write to the matrix would not reach.
_SHOWN = "_adcheck_shown"


class Sparse(Composite):
    advice = "Take `.toarray()` first"

    def __init__(self, matrix: Any, entries: Entries) -> None:
        # `_written` has the single entries that were assigned since `_values` was made, so that each is O(1).
        vars(self).update(kind=type(matrix), _matrix=matrix)
        self.set_entries(entries)

    def set_entries(self, entries: Entries) -> None:
        vars(self).update(_places=entries.places, _values=settled(entries.values), _written={})

    def entries(self) -> Entries:
        entries = Entries(self._matrix.shape, self._places, self._values)
        if self._written:
            self.set_entries(
                overwritten(entries, np.array([*self._written]), array([*self._written.values()]))
            )
            return self.entries()
        return entries

    def entry(self, place: int) -> Any:
        if place in self._written:
            return self._written[place]
        slot = int(np.searchsorted(self._places, place))
        return self._values[slot] if place in self._places[slot : slot + 1] else None

    def set_entry(self, place: int, value: object) -> None:
        self._written[place] = settled(value)

    @property
    def parts(self) -> tuple[Any, ...]:  # type: ignore[override]
        return (self.entries().values,)

    def mapped(self, replace: Callable[[Any], Any]) -> Self:
        entries, matrix = self.entries(), self._matrix
        values = replace(entries.values)
        if not same_bits(raw(values), raw(entries.values)):
            listed = sparse.coo_array((concrete(values), entries.coordinates), entries.shape)
            matrix = self.kind(listed)
        return type(self)(matrix, entries._replace(values=values))

    def plain(self) -> Any:
        return self._matrix

    def is_differentiated(self) -> bool:
        return has_derivative(self._values) or any(map(has_derivative, self._written.values()))

    def writable(self) -> Any:
        """SciPy's matrix. Its transpose, or the array that it was made from, would miss a derivative."""
        if not self.is_differentiated():
            vars(self._matrix).pop(_SHOWN, None)  # by a trace that has ended
        if self._matrix.format not in ("lil", "dok") and not is_sole_holder(vars(self._matrix), "data"):
            no_rule("a write to a sparse matrix that shares its memory", "Write to a copy")
        return self._matrix

    @property
    def data(self) -> Array:
        matrix = self._matrix
        if not self.is_differentiated():
            return matrix.data
        places = np.ravel_multi_index(matrix.tocoo().coords, matrix.shape)
        if matrix.format not in ("csr", "csc", "coo") or len(np.unique(places)) != len(matrix.data):
            no_rule("`.data` of this sparse matrix", "Take `.tocsr()` first")
        self._note_omissions("data", len(places))
        data = with_derivative_of(self.entries().at(places), matrix.data.copy())
        freeze(data)
        vars(matrix)[_SHOWN] = matrix.data
        return data

    def as_output(self) -> Any:
        matrix = self._matrix.copy()
        matrix.data = settled(self.data)
        return matrix

    def __getattr__(self, name: str) -> Any:
        if name in _OF_THE_STORED:
            self._note_omissions(name, self._matrix.nnz)
        elif name in _OF_THE_NONZERO:
            self._note_omissions(name, self._matrix.copy().count_nonzero())
        elif name not in _ABOUT_THE_FORM:
            return super().__getattr__(name)
        return getattr(self._matrix, name)

    def _note_omissions(self, name: str, shown: int) -> None:
        if self.is_differentiated() and len(self.entries().places) > shown:
            note_special_case(f"`.{name}` of a sparse matrix")

    def __setattr__(self, name: str, value: object) -> None:
        self.refuse(f"setting `.{name}` of")


class _SparseArray(abc.ABC, Sparse):
    """An object can change only to a class with the same first base, and that of `sparray`s is `ABC`."""


class Matrix(Composite):
    """The `np.matrix` that SciPy's older classes give. Its operators differ from those of an array."""

    kind, advice = np.matrix, "Pass it through np.asarray, or use `.toarray()` and classes such as csr_array"

    def __init__(self, values: Array) -> None:
        self.parts = (values,)

    def plain(self) -> Any:
        return np.asmatrix(concrete(self.parts[0]))

    def as_array(self) -> Array:
        return self.parts[0]

    A = property(as_array)
    A1 = property(lambda self: self.parts[0].reshape(-1))
    shape = property(lambda self: self.parts[0].shape)
    dtype = property(lambda self: self.parts[0].dtype)


def is_sparse(value: object) -> bool:
    return isinstance(value, Sparse) or sparse.issparse(value)


def _has_traced_data(matrix: Any) -> bool:
    """Whether it is SciPy's own object with a traced array put in, as a differentiated argument is."""
    return not isinstance(matrix, Sparse) and isinstance(vars(matrix).get("data"), Traced)


def plain(value: Any) -> Any:
    """An argument as a plain call has it."""
    if isinstance(value, Composite):
        return value.plain()
    if type(value) in (list, tuple):
        return type(value)(map(plain, value))
    if sparse.issparse(value) and _has_traced_data(value):
        value = copy.copy(value)
        value.data = concrete(value.data)
    if isinstance(value, Traced):
        return lend(value) if isinstance(value, np.ndarray) else concrete(value)
    return concrete(operand(value)) if holds_traced(value) else value


def is_differentiated(value: Any) -> bool:
    if isinstance(value, Composite):
        return value.is_differentiated()
    if type(value) in (list, tuple):
        return any(map(is_differentiated, value))
    return any(
        map(has_derivative, traced_among([vars(value).get("data") if sparse.issparse(value) else value]))
    )


def entries_of(value: Any) -> Entries:
    """Of any matrix, sparse or dense."""
    if isinstance(value, Sparse):
        return value.entries()
    if not sparse.issparse(value):
        return of_dense(value.as_array() if type(value) is Matrix else array(value))
    if not _has_traced_data(value):
        listed = value.tocoo()
        return summed(value.shape, listed.coords, listed.data)
    numbered = copy.copy(value)
    numbered.data = np.arange(1, value.data.size + 1).reshape(value.data.shape)
    listed = numbered.tocoo()
    return summed(value.shape, listed.coords, value.data.reshape(-1)[listed.data - 1])


def differentiated_like(twin: Any, exact: Any) -> Any:
    """SciPy's result, with the derivative of its twin, which is `Entries` or an array."""
    if sparse.issparse(exact):
        entries = twin if isinstance(twin, Entries) else of_dense(array(twin))
        values = entries.values if exact.dtype.kind == "c" else entries.values.real
        return (
            Sparse(exact, Entries(exact.shape, entries.places, values)) if exact.dtype.kind in "fc" else exact
        )
    twin = twin.dense() if isinstance(twin, Entries) else twin
    if isinstance(exact, np.matrix):
        return Matrix(with_derivative_of(twin, np.asarray(exact)))
    return with_derivative_of(twin, exact)


def made_writable(matrix: Any) -> Sparse:
    """Turns SciPy's object itself into a stand-in, so that every reference to it sees what is written."""
    if not isinstance(matrix, Sparse):
        if matrix.format == "dok":  # it is a dict, whose class cannot be changed to this one
            no_rule("a write to a sparse matrix in DOK format", "Use lil_array")
        entries, original = entries_of(matrix), copy.copy(plain(matrix))
        vars(matrix).clear()
        set_class(matrix, Sparse if sparse.isspmatrix(original) else _SparseArray)
        Sparse.__init__(matrix, original, entries)
    return matrix
