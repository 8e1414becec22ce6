"""Symbolic tangents and their algebra.

Sums: not-implemented beats a value, a value beats `NoTangent`, and that beats `ZeroTangent`.
Products: either zero beats everything, and not-implemented beats a value.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .frames import user_line

_UFUNC_OPERATORS: dict[Any, Callable[..., Any]] = {}

# A symbolic tangent passes through these unchanged, since they are linear in each array operand.
_LINEAR_FUNCTIONS = frozenset(
    getattr(np, name)
    for name in (
        *("sum", "mean", "cumsum", "trace", "real", "imag", "copy", "take", "repeat", "tile", "flip", "roll"),
        *("reshape", "ravel", "transpose", "swapaxes", "moveaxis", "squeeze", "expand_dims", "broadcast_to"),
        *("dot", "vdot", "inner", "outer", "tensordot", "einsum", "kron", "diag", "diagonal", "tril", "triu"),
    )
)


def add(left: Any, right: Any) -> Any:
    """The sum of two tangents of one primal."""
    left, right = force(left), force(right)
    if isinstance(left, Symbolic) or isinstance(right, Symbolic):
        return max(left, right, key=lambda term: term.sum_rank if isinstance(term, Symbolic) else 2)
    if isinstance(left, dict) and isinstance(right, dict):
        return {key: add(left.get(key, _ZERO), right.get(key, _ZERO)) for key in left | right}
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return type(left)(add(*pair) for pair in zip(left, right, strict=True))
    return left + right


def multiply(left: Any, right: Any) -> Any:
    """The product of a tangent and a factor."""
    left, right = force(left), force(right)
    if isinstance(left, Symbolic) or isinstance(right, Symbolic):
        return max(left, right, key=lambda term: term.product_rank if isinstance(term, Symbolic) else 0)
    if isinstance(left, dict):
        return {key: multiply(item, right) for key, item in left.items()}
    if isinstance(left, list | tuple):
        return type(left)(multiply(item, right) for item in left)
    return left * right


def force(tangent: Any) -> Any:
    while isinstance(tangent, Thunk):
        tangent = tangent.force()
    return tangent


class _Algebra:
    """The vector-space operators, in terms of `add` and `multiply`."""

    __slots__ = ()

    def __add__(self, other: Any) -> Any:
        return add(self, other)

    def __radd__(self, other: Any) -> Any:
        return add(other, self)

    def __mul__(self, other: Any) -> Any:
        return multiply(self, other)

    def __rmul__(self, other: Any) -> Any:
        return self * other

    def __sub__(self, other: Any) -> Any:
        return self + multiply(other, -1)

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __neg__(self) -> Any:
        return self * -1

    def __truediv__(self, divisor: Any) -> Any:
        return self * (1 / divisor)


class Symbolic(_Algebra):
    """A tangent that holds no numbers."""

    __slots__ = ()
    sum_rank: int
    product_rank: int

    def _unchanged(self, *args: Any, **kwargs: Any) -> "Symbolic":
        return self

    __truediv__ = __getitem__ = sum = mean = reshape = ravel = conj = copy = _unchanged
    T = real = imag = property(_unchanged)
    __matmul__ = __rmatmul__ = _Algebra.__mul__
    __iter__ = None  # or `__getitem__` would make it an endless sequence

    def __getattr__(self, field: str) -> "Symbolic":
        """Any field of a structure's symbolic tangent is that same tangent."""
        if field.startswith("_") or field in ("shape", "dtype", "ndim", "size"):
            raise AttributeError(f"{self!r} has no {field}; take it from the primal")
        return self

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, out: Any = None) -> Any:
        if method != "__call__" or ufunc not in _UFUNC_OPERATORS:
            return NotImplemented
        result = _UFUNC_OPERATORS[ufunc](*operands)
        if out is None or isinstance(result, NotImplementedTangent):
            return result
        out[0][...] = 0 if isinstance(result, Symbolic) else result
        return out[0]

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self if function in _LINEAR_FUNCTIONS else NotImplemented


class _Zero(Symbolic):
    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def __hash__(self) -> int:
        return hash(type(self))

    def __float__(self) -> float:
        return 0.0

    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class ZeroTangent(_Zero):
    """The derivative is zero here."""

    __slots__ = ()
    sum_rank, product_rank = 0, 3


class NoTangent(_Zero):
    """The value is not differentiable at all, like an index or a string."""

    __slots__ = ()
    sum_rank, product_rank = 1, 2


class NotImplementedTangent(Symbolic):
    __slots__ = ("line", "reason")
    sum_rank, product_rank = 3, 1

    def __init__(self, reason: str, line: str) -> None:
        self.reason, self.line = reason, line

    def __repr__(self) -> str:
        return f"not_implemented({self.reason!r})"


def not_implemented(reason: str) -> NotImplementedTangent:
    """A missing derivative. It is an error only once a requested derivative depends on it."""
    return NotImplementedTangent(reason, user_line())


class Thunk(_Algebra):
    """A cotangent that is computed only if it is needed, and then once."""

    __slots__ = ("_compute", "_value")
    __array_ufunc__ = None

    def __init__(self, compute: Callable[[], Any]) -> None:
        self._compute = compute

    def force(self) -> Any:
        if not hasattr(self, "_value"):
            self._value = self._compute()
        return self._value


class Tangent(_Algebra):
    """The tangent of an instance of `primal_type`. A field that is not given reads as zero."""

    __array_ufunc__ = None
    __slots__ = ("__dict__", "primal_type")

    def __init__(self, primal_type: type, /, **fields: Any) -> None:
        if not isinstance(primal_type, type):
            raise TypeError(f"Tangent takes the primal's class first, not a {type(primal_type).__name__}")
        self.primal_type = primal_type
        vars(self).update(fields)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "primal_type":
            raise AttributeError(name)
        known = _declared_fields(self.primal_type)
        if known is not None and name not in known:
            raise AttributeError(f"{self.primal_type.__name__} has no field {name!r}")
        return _ZERO

    def __add__(self, other: Any) -> Any:
        other = force(other)
        if isinstance(other, Symbolic):
            return add(self, other)
        if not isinstance(other, Tangent) or other.primal_type is not self.primal_type:
            raise TypeError(f"cannot add {other!r} to a tangent of {self.primal_type.__name__}")
        return Tangent(self.primal_type, **add(vars(self), vars(other)))

    __radd__ = __add__

    def __mul__(self, factor: Any) -> Any:
        if isinstance(factor, Symbolic):
            return factor
        return Tangent(self.primal_type, **multiply(vars(self), factor))

    def __iter__(self) -> Iterator[Any]:
        if not issubclass(self.primal_type, tuple):
            raise TypeError(f"a tangent of {self.primal_type.__name__} is read by field, not by position")
        return (getattr(self, name) for name in _declared_fields(self.primal_type) or ())

    def __getitem__(self, position: int) -> Any:
        return tuple(self)[position]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Tangent) or other.primal_type is not self.primal_type:
            return False
        return all(_equal(getattr(self, name), getattr(other, name)) for name in vars(self) | vars(other))

    def __repr__(self) -> str:
        fields = "".join(f", {name}={value!r}" for name, value in vars(self).items())
        return f"Tangent({self.primal_type.__name__}{fields})"


def _declared_fields(cls: type) -> tuple[str, ...] | None:
    """The field names of a class whose instances can have no others."""
    if hasattr(cls, "__dataclass_fields__") and not hasattr(cls, "__post_init__"):
        return tuple(cls.__dataclass_fields__)
    return getattr(cls, "_fields", None) if issubclass(cls, tuple) else None


def _equal(left: Any, right: Any) -> bool:
    if isinstance(left, _Algebra) or isinstance(right, _Algebra):
        return type(left) is type(right) and left == right
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_equal(left[key], right[key]) for key in left)
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(_equal, left, right))
    return np.array_equal(left, right)


_ZERO = ZeroTangent()
_UFUNC_OPERATORS.update(
    {
        np.add: add,
        np.subtract: lambda left, right: add(left, multiply(right, -1)),
        np.multiply: multiply,
        np.matmul: multiply,
        np.divide: lambda left, right: left if isinstance(left, Symbolic) else NotImplemented,
        np.negative: operator.neg,
        np.conjugate: Symbolic.conj,
    }
)
