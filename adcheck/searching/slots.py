"""One array or number that a search may vary, and what must stay true of it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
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
# What a derivative may take for granted of its constants. Each makes it true, and leaves alone what has it.
_HABITS: tuple[Callable[[np.ndarray], np.ndarray], ...] = (
    *map(_of_matrices, _STRUCTURES.values()),
    _of_matrices(lambda x: (x + x.conj().mT) / 2),
    _of_matrices(
        lambda x: np.linalg.qr(x).Q * np.sign(np.diagonal(np.linalg.qr(x).R, 0, -2, -1))[..., None, :]
    ),
    lambda x: np.eye(x.shape[-1])[x.real.argmax(-1)],
    np.round,
    lambda x: np.abs(x) / np.abs(x).sum(-1, keepdims=True),
    lambda x: x / np.linalg.norm(x, axis=-1, keepdims=True),
    lambda x: np.sort(x, -1) if x.shape[-1] > _TELLING else x * np.nan,
)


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

    @cached_property
    def habits(self) -> list[Callable[[np.ndarray], np.ndarray]]:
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
        x, slack = x.astype(np.result_type(x, float)), _ROUNDINGS * epsilon_of(self.array.dtype)
        return np.allclose(habit(x), x, slack, slack * self.usual)

    @property
    def is_a_mask(self) -> bool:
        """In whichever dtype."""
        return not self.is_input and self.array.size > 1 and bool(np.isin(self.array, (0, 1)).all())

    def free(self, shape: tuple[int, ...]) -> np.ndarray:
        """The entries that its `structure` leaves open."""
        if not self.structure:
            return np.ones(shape, bool)
        return _STRUCTURES["lower" if self.structure == "symmetric" else self.structure](np.ones(shape, bool))

    def kept(self, new: np.ndarray, old: np.ndarray) -> np.ndarray:
        """`new` in the dtype of `old`, with its structure and habits. Entries out of bounds stay `old`."""
        new = np.asarray(new)
        if not self.is_float:
            return new.astype(old.dtype)
        for repair in [_STRUCTURES[self.structure]] if self.structure else self.habits:
            new = repair(new)
        if not self.structure and not all(self._has(habit, new) for habit in self.habits):
            raise ValueError("one habit's repair undoes another's")
        new = Arrays().cast(new.astype(np.result_type(new, old, float)), Arrays().precision(old))
        if new.shape != old.shape:
            return new
        is_kept = ~np.isfinite(old)  # as in a mask of -inf
        for limit, is_beyond in zip(self.limits, (np.less, np.greater), strict=True):
            is_kept = (
                is_kept | is_beyond(new.real, limit) | (np.iscomplexobj(new) & is_beyond(new.imag, limit))
            )
        return np.where(is_kept, old, new).astype(old.dtype)
