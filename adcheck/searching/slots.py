"""One array or number that a search may vary, and what must stay true of it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from adcheck.backends.arrays import Arrays
from adcheck.backends.variation import Variation
from adcheck.differences.vectors import typical
from adcheck.precision import Precision, epsilon_of
from adcheck.problem import Structure

# Fewer entries than this may be sorted, or sum to 1, by chance.
_TELLING = 3
_ROUNDINGS = 8


def _of_matrices(repair: Callable[[np.ndarray], np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    return lambda x: repair(x) if x.ndim > 1 and x.shape[-1] == x.shape[-2] > 1 else np.full(x.shape, np.nan)


_STRUCTURES: dict[Structure, Callable[[np.ndarray], np.ndarray]] = {
    "diagonal": lambda x: np.tril(np.triu(x)),
    "lower": np.tril,
    "upper": np.triu,
    "symmetric": lambda x: np.tril(x) + np.tril(x, -1).mT,
}
_NORMALISERS: tuple[Callable[[np.ndarray], np.ndarray], ...] = (
    lambda x: np.abs(x) / np.abs(x).sum(-1, keepdims=True),
    lambda x: x / np.linalg.norm(x, axis=-1, keepdims=True),
)
# What a derivative may take for granted of its constants. Each makes it true, and leaves alone what has it.
_HABITS: tuple[Callable[[np.ndarray], np.ndarray], ...] = (
    *map(_of_matrices, _STRUCTURES.values()),
    _of_matrices(lambda x: (x + x.conj().mT) / 2),
    _of_matrices(
        lambda x: np.linalg.qr(x).Q * np.sign(np.diagonal(np.linalg.qr(x).R, 0, -2, -1))[..., None, :]
    ),
    lambda x: np.eye(x.shape[-1])[x.real.argmax(-1)],
    np.round,
    *_NORMALISERS,
)


def _in_order(x: np.ndarray, sign: int, is_strict: bool) -> np.ndarray:
    x = np.sort(x, -1)[..., ::sign]
    return x * np.nan if is_strict and not np.diff(x).all() else x


# Knots that were distinct stay so. No repair is right for two that have met.
_ORDERS = {
    (sign, is_strict): partial(_in_order, sign=sign, is_strict=is_strict)
    for is_strict in (True, False)
    for sign in (1, -1)
}


@dataclass(eq=False)
class Slot:
    name: str
    leaf: Any  # as the user gave it
    array: np.ndarray
    variation: Variation
    is_input: bool
    is_parameter: bool = False  # of a model, which fixes its shape and follows its input's precision
    bounds: tuple[Any, Any] | None = None
    structure: Structure | None = None
    is_a_quantity: bool = False  # integers that the function computes with, as with counts or a grid
    has_a_free_scale: bool = False  # the function normalises it

    @property
    def is_float(self) -> bool:
        return self.array.dtype.kind in "fc"

    @property
    def has_dtype(self) -> bool:
        return hasattr(self.leaf, "dtype") and not isinstance(self.leaf, float)

    @property
    def limits(self) -> list[np.ndarray]:
        """The lower and the upper bound. They are NaN where there is none, which no number is beyond."""
        return [np.asarray(limit, float) for limit in self.bounds or (None, None)]

    @property
    def precision(self) -> Precision:
        return Arrays().precision(self.array)

    @cached_property
    def usual(self) -> float:
        """The size of its entries."""
        sizes = np.abs(self.array[np.isfinite(self.array) & (self.array != 0)]).astype(float)
        return typical(sizes) if sizes.size else 1.0

    @property
    def habits(self) -> list[Callable[[np.ndarray], np.ndarray]]:
        kept = [each for each in self._patterns if not (self.has_a_free_scale and each in _NORMALISERS)]
        return [*kept, *([_ORDERS[self.order]] if self.order else [])]

    @property
    def is_normalised(self) -> bool:
        return any(each in _NORMALISERS for each in self._patterns)

    @property
    def order(self) -> tuple[int, bool] | None:
        """If a constant is sorted: 1 if it rises or else -1, and whether no two neighbours may be equal."""
        if self.is_float or self.is_a_quantity:
            return next(iter(self._orders), None)
        # Indices may repeat. And 0, 1, 2, 3 is rather a permutation that hides a missing inverse.
        is_sorted = (1, False) in self._orders and self.has_dtype and not self.is_a_mask
        return (1, False) if is_sorted and (self.array != np.arange(self.array.shape[-1])).any() else None

    @cached_property
    def _orders(self) -> list[tuple[int, bool]]:
        x = self.array
        if self.is_input or x.size < _TELLING or x.dtype.kind == "b" or self._patterns == [_HABITS[0]]:
            return []
        is_telling = np.isfinite(x).all() and (x != x.flat[0]).any()
        # Three may rise by chance too, but as knots they are common, and little is lost.
        keys = list(_ORDERS) if x.shape[-1] > _TELLING else [(1, True)] * (x.shape[-1] == _TELLING)
        return [key for key in keys if is_telling and self._has(_ORDERS[key], x)]

    @cached_property
    def _patterns(self) -> list[Callable[[np.ndarray], np.ndarray]]:
        """An input has none: its derivative speaks of points that lack them, unless `structure` says."""
        x = self.array
        if self.is_input or not self.is_float or x.size < _TELLING:
            return []
        if not np.isfinite(x).all() or (x == x.flat[0]).all():
            return []
        # An identity has nearly every habit, and hides a missing inverse as a 1 hides a missing factor.
        if self._has(_HABITS[0], x):
            return [_HABITS[0]]
        return [habit for habit in _HABITS if self._has(habit, x)]

    def _has(self, habit: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> bool:
        slack = _ROUNDINGS * epsilon_of(self.array.dtype) if self.is_float else 0
        x = x.astype(np.result_type(x, float))
        return np.allclose(habit(x), x, slack, slack * self.usual)

    @property
    def is_a_mask(self) -> bool:
        """In whichever dtype."""
        return not self.is_input and self.array.size > 1 and bool(np.isin(self.array, (0, 1)).all())

    @property
    def is_unlimited(self) -> bool:
        return not self.is_input and self.array.dtype.kind == "f" and bool(np.isinf(self.array).all())

    def free(self, shape: tuple[int, ...]) -> np.ndarray:
        """The entries that its `structure` leaves open."""
        if not self.structure:
            return np.ones(shape, bool)
        return _STRUCTURES["lower" if self.structure == "symmetric" else self.structure](np.ones(shape, bool))

    def kept(self, new: np.ndarray, old: np.ndarray) -> np.ndarray:
        """`new` in the dtype of `old`, with its structure and habits. Entries out of bounds stay `old`."""
        new = np.asarray(new)
        new = np.round(new) if new.dtype.kind == "f" and not self.is_float else new
        for repair in [_STRUCTURES[self.structure]] if self.structure else self.habits:
            new = repair(new)
        self._require_habits(new)
        if self.is_float:
            new = Arrays().cast(new.astype(np.result_type(new, old, float)), Arrays().precision(old))
        if new.shape != old.shape:
            return new if self.is_float else new.astype(old.dtype)
        # Some infinities are a mask. A constant that has nothing else is a limit that is switched off.
        is_kept = ~np.isfinite(old) & (not self.is_unlimited)
        for limit, is_beyond in zip(self.limits, (np.less, np.greater), strict=True):
            is_kept = (
                is_kept | is_beyond(new.real, limit) | (np.iscomplexobj(new) & is_beyond(new.imag, limit))
            )
        new = np.where(is_kept, old, new).astype(old.dtype)
        if is_kept.any():
            self._require_habits(new)
        return new

    def _require_habits(self, x: np.ndarray) -> None:
        if not self.structure and not all(self._has(habit, x) for habit in self.habits):
            raise ValueError("a habit cannot be kept")
