"""The properties of an array that other values of it keep, since a derivative may rightly assume them.

An edit may just as well lean on one by chance: `t` for `t - t[0]`. So each is also given up, on its own.
One table does both, so that nothing is kept that is not broken too.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from adcheck.explaining.mending.variations import is_square, is_symmetric, unit_axis, with_the_sums_of

# Each takes the given array. A share below 1 cuts a change down, to stay in the function's domain.
Keep = Callable[[np.ndarray, np.ndarray], np.ndarray]
Break = Callable[[np.ndarray, float], np.ndarray]
_FEWEST_LISTED = 3  # two entries are in order, or distinct, half of the time
_FILLING = 0.3  # of a typical entry


class Property(NamedTuple):
    without: str  # how data reads that lacks it, with `{}` for its name
    holds: Callable[[np.ndarray], bool]
    broken: Break
    kept: Keep = lambda given, new: new  # where a factor on each entry does not keep it anyway
    guards_memory: bool = False  # compiled code may trust it of indices


def factors(shape: tuple[int, ...], share: float) -> np.ndarray:
    """Below 1, so that a probability stays one. They differ, since one factor on all cancels in a ratio."""
    return 1 - share * np.random.default_rng(0).uniform(0.1, 0.4, shape)


def is_skew(array: np.ndarray) -> bool:
    return is_square(array) and bool(array.any()) and np.allclose(array, -array.mT, rtol=1e-6, atol=0)


def _mirrored(array: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
    """One for each row and column, if that keeps a symmetry. A positive definite matrix then stays so."""
    is_mirrored = is_symmetric(array) or is_skew(array)
    return multipliers[..., :1] * multipliers[..., :1].mT if is_mirrored else multipliers**2


def _shrunk(array: np.ndarray, share: float) -> np.ndarray:
    return array * _mirrored(array, np.sqrt(factors(array.shape, share)))


def _is_labels(array: np.ndarray) -> bool:
    """They are redrawn, which moves their zeros. A matrix or a few entries are likelier to be numbers."""
    is_listed = array.size > _FEWEST_LISTED and not is_square(array)
    return is_listed and bool(np.isin(array, (-1, 0, 1)).all())


def _has_zeros(array: np.ndarray) -> bool:
    return bool(array.any() and not array.all()) and not (_is_labels(array) or is_skew(array))


def _filled(array: np.ndarray, share: float) -> np.ndarray:
    """Whole numbers become fractions, which a function that indexes with them refuses."""
    size = np.nanmedian(np.abs(array[array != 0]))
    filling = share * _FILLING * size * _mirrored(array, np.sqrt(factors(array.shape, 1)))
    return np.where(array == 0, filling, array)


def _has_one_sign(array: np.ndarray) -> bool:
    is_mixed = array.dtype.kind != "f" or ((array > 0).any() and (array < 0).any())
    return not is_mixed and bool(array.any()) and not _is_labels(array)


def _with_both_signs(array: np.ndarray, share: float) -> np.ndarray:
    if is_symmetric(array) and array.size > 1:
        signs = (-1) ** np.arange(array.shape[-1])
        return array * np.outer(signs, signs)
    new = array.copy()
    new.flat[np.flatnonzero(array)[0]] *= -share * _FILLING
    return new


def _is_sorted(array: np.ndarray) -> bool:
    is_listed = array.ndim == 1 and array.dtype.kind != "c"
    return is_listed and bool(array[0] < array[-1] and (array[1:] >= array[:-1]).all())


def _is_distinct(array: np.ndarray) -> bool:
    return array.dtype.kind in "iu" and _FEWEST_LISTED <= array.size == len(np.unique(array))


def _with_a_repeat(array: np.ndarray, share: float) -> np.ndarray:
    new = array.copy()
    new.flat[1] = new.flat[2]
    return new


_PROPERTIES = (
    Property("{} free of zeros", _has_zeros, _filled),
    Property("other signs in {}", _has_one_sign, _with_both_signs),
    Property("repeated entries in {}", _is_distinct, _with_a_repeat, guards_memory=True),
    Property(
        "{} not sorted",
        _is_sorted,
        lambda array, _: np.roll(array, len(array) // 2),
        lambda _, new: np.sort(new),
        guards_memory=True,
    ),
    Property(
        "{} not summing to 1",
        lambda array: array.size > 1 and unit_axis(array) is not None,
        _shrunk,
        with_the_sums_of,
    ),
)


def properties(array: np.ndarray) -> Iterator[Property]:
    """Symmetry is one too. It has a scramble of its own, since a sparse matrix has it as well."""
    return (each for each in _PROPERTIES if each.holds(array))


def _keeping(array: np.ndarray, new: np.ndarray, but: Property | None = None) -> np.ndarray:
    for each in properties(array):
        new = new if each is but else each.kept(array, new)
    return new.astype(array.dtype) if array.dtype.kind in "fc" else new


def without(given_up: Property, array: np.ndarray, share: float) -> np.ndarray:
    return _keeping(array, given_up.broken(array, share), but=given_up)


def moved(array: np.ndarray, share: float, instead_of_zeros: float) -> np.ndarray:
    """With all its properties, unless it has nothing but zeros."""
    new = _shrunk(array if array.any() else array + instead_of_zeros, share)
    if array.dtype.kind == "c" and not (is_symmetric(array) or is_skew(array)):
        new = new * np.exp(1j * (1 - factors(array.shape, share)))
    return _keeping(array, new)
