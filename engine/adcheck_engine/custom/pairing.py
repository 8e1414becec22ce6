"""Between a structure's tangent, as users write it, and one array for each of its leaves."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InvalidTangentError, ShapeHint
from ..core.fitting import with_dtype
from ..core.records import Traced, dtype_of, raw, settled
from ..core.tangents import NoTangent, NotImplementedTangent, Symbolic, Tangent, ZeroTangent, force
from ..core.values import is_differentiable
from ..structures import Path, children, has_fields, is_structure, leaves, path_text


class LeafTangent(NamedTuple):
    array: Any = None  # None for zero; zero also where entries are missing
    missing: Any = None  # a mask of the entries marked `not_implemented`
    marker: NotImplementedTangent | None = None


def zeros_like(primal: Any) -> Any:
    return np.zeros(np.shape(raw(primal)), dtype_of(primal))[()]


def conjugated(value: Any) -> Any:
    """Converts a cotangent between the users' convention (PyTorch's) and the rules'."""
    return value.conj() if value is not None and value.dtype.kind == "c" else value


def tangent_of(primal: object, arrays: Iterable[Any], *, dense: bool) -> Any:
    """Builds a tangent from one array (or None, for zero) for each leaf of `primal`.

    Unless `dense`, a part that is zero throughout is symbolic, or left out of its `Tangent`.
    """
    tangent = _assemble(primal, iter(arrays), dense, ())
    if tangent is not None:
        return tangent
    return ZeroTangent() if any(is_differentiable(leaf) for _, leaf in leaves(primal)) else NoTangent()


def _primal_type(primal: object) -> type:
    """A tangent is its own tangent type, which is what lets derivatives of structures nest."""
    return primal.primal_type if isinstance(primal, Tangent) else type(primal)


def _assemble(primal: object, arrays: Iterator[Any], dense: bool, enclosing: tuple[int, ...]) -> Any:
    if not is_structure(primal) or id(primal) in enclosing:
        array = next(arrays)
        if array is not None or not dense:
            return array
        return zeros_like(primal) if is_differentiable(primal) else NoTangent()
    members, enclosing = children(primal), (*enclosing, id(primal))
    parts = {key: _assemble(member, arrays, dense, enclosing) for key, member in members.items()}
    if not dense and all(part is None for part in parts.values()):
        return None
    if has_fields(primal):
        return Tangent(
            _primal_type(primal), **{str(key): part for key, part in parts.items() if part is not None}
        )
    # Items of a container get real zeros, so that a pullback can stack or concatenate them.
    for key, part in parts.items():
        if part is None:
            parts[key] = _assemble(members[key], iter(lambda: None, ...), True, enclosing)
    if isinstance(primal, dict):
        return parts
    return list(parts.values()) if isinstance(primal, list) else tuple(parts.values())


def leaf_tangents(primal: object, tangent: object, wanted: Iterable[bool], subject: str) -> list[LeafTangent]:
    """Splits a tangent into one for each leaf of `primal`. `subject` names the tangent in errors.

    Thunks are forced, and shapes checked, only for the wanted leaves.
    """
    found = []
    opened: dict[Path, Any] = {}
    try:
        for (path, leaf), want in zip(leaves(primal), wanted, strict=True):
            part = _part_at(primal, tangent, path, subject, opened) if want else ZeroTangent()
            found.append(_as_leaf(part, leaf, _at(subject, path)))
    except InvalidTangentError as error:
        error.given = tangent
        raise
    return found


def _part_at(primal: object, tangent: object, path: Path, subject: str, opened: dict[Path, Any]) -> Any:
    """`opened` keeps the structures that earlier leaves went through."""
    for depth, key in enumerate(path):
        tangent, above = force(tangent), path[:depth]
        if isinstance(tangent, Symbolic):
            return tangent
        if above not in opened:
            members = children(primal)
            opened[above] = members, _parts(primal, members, tangent, _at(subject, above))
        members, parts = opened[above]
        primal, tangent = members[key], parts.get(key, ZeroTangent())
    return tangent


def _at(subject: str, path: Path) -> str:
    return f"{subject} at {path_text(path)}" if path else subject


def _parts(primal: object, members: dict[Any, Any], tangent: object, subject: str) -> dict[Any, Any]:
    name = type(primal).__name__
    if (
        isinstance(primal, list | tuple)
        and isinstance(tangent, list | tuple | np.ndarray)
        and np.iterable(tangent)
    ):
        if len(tangent) != len(primal):
            raise InvalidTangentError(f"{subject} has {len(tangent)} items, but the {name} has {len(primal)}")
        return dict(zip(members, tangent, strict=True))
    if isinstance(tangent, Tangent) and issubclass(_primal_type(primal), tangent.primal_type):
        parts = vars(tangent)
    elif (type(tangent) is type(primal) and not isinstance(tangent, Tangent)) or (
        isinstance(tangent, dict) and not isinstance(primal, list)
    ):
        parts = children(tangent)
    else:
        needed = f"Tangent({name}, ...)" if has_fields(primal) else f"a {name}"
        raise InvalidTangentError(f"{subject} must be {needed}, but is {_described(tangent)}")
    unknown = [key for key in parts if key not in members]
    if unknown:
        raise InvalidTangentError(
            f"{subject} has {unknown[0]!r}, but the {name} has only {', '.join(map(repr, members))}"
        )
    return parts


def _described(tangent: object) -> str:
    if isinstance(tangent, Tangent):
        return f"a tangent of {tangent.primal_type.__name__}"
    if isinstance(tangent, np.ndarray):
        return f"an array of shape {tangent.shape}"
    return "None" if tangent is None else f"a {type(raw(tangent)).__name__}"


def _as_leaf(tangent: object, primal: object, subject: str) -> LeafTangent:
    tangent = force(tangent)
    if isinstance(tangent, ZeroTangent | NoTangent):
        return LeafTangent()
    shape = np.shape(raw(primal))
    if isinstance(tangent, NotImplementedTangent):
        return LeafTangent(None, np.ones(shape, bool), tangent)
    if type(tangent) is np.ndarray and tangent.dtype == object:
        return _as_leaf(tangent.tolist(), primal, subject)
    if isinstance(tangent, list | tuple):
        if not shape or len(tangent) != shape[0]:
            raise InvalidTangentError(f"{subject} has {len(tangent)} items, but must have shape {shape}")
        return _stacked(tangent, np.empty(shape[1:], dtype_of(primal)), subject)
    tangent = settled(tangent)
    array: Any = (np.copy if isinstance(tangent, Traced) else np.array)(tangent)
    if array.dtype.kind not in "biufc":
        advice = ". For a zero, give adcheck.ZeroTangent()" if tangent is None else ""
        raise InvalidTangentError(
            f"{subject} must be an array of shape {shape}, but is {_described(tangent)}{advice}"
        )
    if array.shape != shape:
        hint = _shape_hint(array.shape, shape)
        raise InvalidTangentError(f"{subject} has shape {array.shape}, but must have shape {shape}", hint)
    array = with_dtype(array, dtype_of(primal))
    return LeafTangent(array if shape else array[()])


def _shape_hint(given: tuple[int, ...], needed: tuple[int, ...]) -> ShapeHint | None:
    if len(given) > 1 and given == needed[::-1]:
        return ShapeHint.TRANSPOSED
    fits = len(given) >= len(needed) and all(
        a in (1, b) for a, b in zip(needed[::-1], given[::-1], strict=False)
    )
    return ShapeHint.MISSING_SUM if fits and math.prod(given) > math.prod(needed) else None


def _stacked(items: Any, row: np.ndarray, subject: str) -> LeafTangent:
    rows = [_as_leaf(item, row, f"{subject}, in item {k},") for k, item in enumerate(items)]
    array = missing = None
    if any(each.array is not None for each in rows):
        array = np.stack([zeros_like(row) if each.array is None else each.array for each in rows])
    markers = [each.marker for each in rows if each.marker is not None]
    if markers:
        missing = np.stack(
            [np.zeros(row.shape, bool) if each.marker is None else each.missing for each in rows]
        )
    return LeafTangent(array, missing, markers[0] if markers else None)
