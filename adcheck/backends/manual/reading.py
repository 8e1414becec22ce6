"""Reading what a hand-written derivative returned."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from adcheck.leaves import described, mask_of, refuse_units, unusual_parts
from adcheck_engine import InvalidTangentError, NoTangent, ZeroTangent
from adcheck_engine.extend import float_leaves, given_tangents, is_differentiable
from adcheck_engine.structures import Path, children, is_structure, leaves, map_leaves, path_text


def split(given: Any, values: Sequence[Any], names: Sequence[str], what: str) -> Sequence[Any]:
    """A part for each input, from one result for one input or a tuple for several."""
    if len(values) == 1:
        wrapped = type(given) is tuple and len(given) == 1 and not isinstance(values[0], tuple | list)
        return given if wrapped and (np.ndim(given[0]) or np.shape(values[0]) != (1,)) else (given,)
    if isinstance(given, dict) and given.keys() == set(names):
        return [given[name] for name in names]
    if _count(given) != len(values) or _is_for_the_first_alone(given, values):
        found = f"{_count(given)} items" if isinstance(given, tuple | list) else "one result"
        raise InvalidTangentError(
            f"the {what} must be a tuple with one result for each of {', '.join(names)}, but is {found}. "
            "Put what is not to be differentiated in `constants`"
        )
    return given


def _count(given: Any) -> int:
    return len(given) if isinstance(given, tuple | list) or getattr(given, "ndim", 0) > 0 else 0


def _is_for_the_first_alone(given: Any, values: Sequence[Any]) -> bool:
    """An array may list the slopes of several numbers, but not of several arrays of its own shape."""
    return isinstance(given, np.ndarray) and given.shape == getattr(values[0], "shape", None)


def plain(given: Any, subject: str) -> Any:
    """A masked entry claims no slope, whatever number lies under the mask."""
    if not unusual_parts(given):
        return given
    refuse_units(subject, given)
    return map_leaves(_unmasked, given)


def _unmasked(leaf: Any) -> Any:
    mask = mask_of(leaf)
    return leaf if mask is None else np.where(mask, 0, np.asarray(leaf))


def tangents_of(primal: Any, given: Any, subject: str) -> list[Any]:
    """An array, or None for zero, for each floating-point leaf of `primal`. An imaginary part is kept."""
    if type(given) is type(primal) is np.ndarray and (given.shape, given.dtype) == (
        primal.shape,
        primal.dtype,
    ):
        return [given.copy()[()]] if is_differentiable(primal) else []
    given = plain(given, subject)
    if all(_is_real(leaf) for _, leaf in leaves(given)):
        return given_tangents(primal, given, subject)
    parts = given_tangents(map_leaves(_as_complex, primal), given, subject)
    is_complex = any(dtype.kind == "c" for dtype in dtypes_of(given))
    return [
        part if part is None else _in_precision_of(like, part, is_complex or part.imag.any())
        for part, like in zip(parts, arrays_of(primal), strict=True)
    ]


def _is_real(leaf: Any) -> bool:
    """Any other leaf, such as a thunk, may hold complex numbers."""
    is_array = isinstance(leaf, np.ndarray | np.generic)
    return leaf.dtype.kind in "biuf" if is_array else isinstance(leaf, int | float | ZeroTangent | NoTangent)


def _as_complex(leaf: Any) -> Any:
    if not is_differentiable(leaf):
        return leaf
    return np.empty(np.shape(leaf), np.result_type(np.asarray(leaf), np.complex128))


def _in_precision_of(like: np.ndarray, part: Any, stays_complex: bool) -> Any:
    if stays_complex or like.dtype.kind == "c":
        return part.astype(np.result_type(like, np.complex64))
    return part.real.astype(like.dtype)


def arrays_of(value: Any) -> list[np.ndarray]:
    return [np.asarray(leaf) for leaf in float_leaves(value)]


def dtypes_of(given: Any) -> list[Any]:
    return [np.asarray(leaf).dtype for leaf in float_leaves(given)]


def unchecked_claims(name: str, primal: Any, given: Any) -> list[str]:
    """A note for each part of a claim that belongs to a leaf which is not differentiated."""
    return [
        f"the claim for {name}{path_text(path)} is not checked, since that is {described(leaf)}; "
        "make it an array of floats"
        for path, leaf in _claimed_constants(primal, given, (), ())
    ]


def _claimed_constants(
    primal: Any, given: Any, path: Path, enclosing: tuple[int, ...]
) -> Iterator[tuple[Path, Any]]:
    if not is_structure(primal):
        is_numeric = hasattr(given, "__len__") or isinstance(given, int | float | complex | np.number)
        could_have_a_slope = not (primal is None or isinstance(primal, bool | str) or callable(primal))
        if is_numeric and could_have_a_slope and not is_differentiable(primal):
            yield path, primal
    elif id(primal) not in enclosing:
        is_rows = isinstance(given, np.ndarray) and given.ndim > 0
        claims = dict(enumerate(given)) if is_rows else children(given) if is_structure(given) else {}
        for position, (key, member) in enumerate(children(primal).items()):
            claim = claims.get(key, claims.get(position) if isinstance(primal, tuple) else None)
            yield from _claimed_constants(member, claim, (*path, key), (*enclosing, id(primal)))
