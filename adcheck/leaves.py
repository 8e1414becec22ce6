"""Values that are more than plain floats: which are kept as they are, which refused, and which left out."""

import copy
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np

from adcheck.problem import InvalidProblem
from adcheck_engine import Tangent
from adcheck_engine.extend import is_differentiable
from adcheck_engine.structures import Path, children, copied, is_structure, path_text

# A memory map says only where an array is stored.
_PLAIN = frozenset({np.ndarray, np.memmap, int, float, complex, *np.sctypeDict.values()})
_USUAL = _PLAIN | {list, tuple, dict}


def parts(
    value: Any, opens: Callable[[Any], bool] = is_structure, path: Path = (), enclosing: tuple[int, ...] = ()
) -> list[tuple[Path, Any]]:
    """The value, and all that is within the structures which `opens` picks."""
    found = [(path, value)]
    if opens(value) and id(value) not in enclosing:
        for key, child in children(value).items():
            found += parts(child, opens, (*path, key), (*enclosing, id(value)))
    return found


def unusual_parts(value: Any) -> list[tuple[Path, Any]]:
    """The value, and every structure and leaf within it, less plain numbers and plain containers."""
    if type(value) in _PLAIN:
        return []
    return [each for each in parts(value) if type(each[1]) not in _USUAL]


def in_containers(value: Any) -> list[tuple[Path, Any]]:
    """Its parts, short of the fields of an object, whose arrays may be its caches."""
    return parts(value, lambda part: isinstance(part, list | tuple | dict))


def is_plain_numbers(value: Any) -> bool:
    """Whether it is one ordinary number or array of numbers."""
    return type(value) in _PLAIN and (not hasattr(value, "dtype") or value.dtype.kind in "biufc")


def is_subclassed(leaf: Any) -> bool:
    """Whether an array or a float may behave unlike the plain one with the same numbers."""
    return type(leaf) not in _PLAIN and isinstance(leaf, np.ndarray | np.inexact | float | complex)


def with_numbers(original: Any, numbers: np.ndarray) -> Any:
    """A copy of a subclassed leaf, with its mask, unit and other attributes, that holds other numbers."""
    if isinstance(original, np.ndarray):
        twin = original.astype(numbers.dtype)
        np.ndarray.view(twin, np.ndarray)[...] = numbers
        # A subclass hands on only what its `__array_finalize__` names.
        for name, value in getattr(original, "__dict__", {}).items():
            vars(twin).setdefault(name, value)
        return twin
    # The subclass's own constructor may take other arguments, or alter the number.
    base: Any = next(cls for cls in type(original).__mro__ if cls in _PLAIN)
    twin = base.__new__(type(original), numbers[()])
    state: Any = object.__getstate__(original)
    for attributes in state if isinstance(state, tuple) else (state,):
        for name, value in (attributes or {}).items():
            object.__setattr__(twin, name, copy.copy(value) if isinstance(value, np.ndarray) else value)
    return twin


def fresh_copy(leaf: Any) -> Any:
    """Of an array, with all its attributes. Any other leaf is returned as it is."""
    if type(leaf) in _PLAIN or not isinstance(leaf, np.ndarray):
        return copied(leaf)
    return with_numbers(leaf, np.asarray(leaf))


def mask_of(leaf: Any) -> np.ndarray | None:
    """The hidden entries of a masked array, if it has any."""
    # By its attribute, so that astropy's masked arrays count too.
    mask = getattr(leaf, "mask", None) if is_subclassed(leaf) else None
    return (
        np.broadcast_to(mask, leaf.shape) if isinstance(mask, np.ndarray | np.bool_) and mask.any() else None
    )


def unit_of(value: Any) -> Any:
    """As astropy, pint and unyt attach it to an array; None for any other value."""
    is_array_like = is_subclassed(value) or hasattr(type(value), "__array_ufunc__")
    if type(value) in _PLAIN or isinstance(value, Tangent) or not is_array_like:
        return None
    unit = next((getattr(value, name) for name in ("unit", "units") if declares(value, name)), None)
    return None if is_differentiable(unit) else unit  # a field that only shares the name


def declares(value: Any, name: str) -> bool:
    """`hasattr`, less what `__getattr__` makes up: a symbolic zero has every field."""
    return hasattr(type(value), name) or name in getattr(value, "__dict__", ())


def is_operator(value: Any) -> bool:
    """A matrix that is known by its products, as SciPy's `LinearOperator` is."""
    return declares(value, "matvec") or declares(value, "rmatvec")


def refuse_wrapped_units(name: str, value: Any) -> None:
    """A quantity that is no array would be opened like any object, and the powers in its unit stepped."""
    for path, part in unusual_parts(value):
        if is_structure(part) and unit_of(part) is not None:
            raise InvalidProblem(
                f"{name}{path_text(path)} is a {type(part).__name__} with units, which adcheck cannot "
                "follow. Use its magnitude, and attach the unit inside the function"
            )


def refuse_units(subject: str, value: Any) -> None:
    """For numbers that are compared with the function's, and might be in other units than those."""
    for path, part in unusual_parts(value):
        if (unit := unit_of(part)) is not None:
            raise InvalidProblem(
                f"{subject}{path_text(path)} is in units of {unit}, which adcheck does not convert. Give "
                "plain numbers, in the units that the function's value and inputs have"
            )


def unopened(
    name: str, leaves: Iterable[tuple[Path, Any]], inside: Callable[[Any], Any] = lambda leaf: None
) -> list[str]:
    """A note for each of these leaves that hides floats. None of them is differentiated."""
    return [
        f"not checked, since adcheck cannot open {described(leaf)}: {(name + path_text(path)).lstrip('.')}"
        for path, leaf in leaves
        if _hides_floats(leaf, {}) or _hides_floats(inside(leaf), {})
    ]


def returned_functions(leaves: Iterable[tuple[Path, Any]]) -> list[str]:
    """A note for each, such as a pullback. Nothing says what to call it with."""
    return [
        f"not checked, since it is a function: the value{path_text(path)}"
        for path, leaf in leaves
        if callable(leaf) and not isinstance(leaf, type)
    ]


def described(leaf: Any) -> str:
    if isinstance(leaf, np.ndarray):
        return f"an array of {'records' if leaf.dtype.names else leaf.dtype}"
    name = type(leaf).__name__
    return f"{'an' if name[0] in 'aeiouAEIOU' else 'a'} {name}"


def _hides_floats(value: Any, seen: dict[int, Any]) -> bool:
    if isinstance(value, int | str | bytes | range | type) or id(value) in seen:
        return False
    seen[id(value)] = value
    if is_differentiable(value):
        return True
    if isinstance(value, np.ndarray | np.generic):
        fields = [value[name] for name in value.dtype.names or ()]  # type: ignore[index]
        items: Iterable[Any] = value.flat if value.dtype == object else fields
    elif is_structure(value):
        items = children(value).values()
    elif hasattr(type(value), "to_numpy"):
        try:
            items = [value.to_numpy()]
        except Exception:
            return True  # it may, and a needless note is better than a spoilt check
    elif hasattr(type(value), "dtype"):
        return any(kind in str(value.dtype) for kind in ("float", "complex"))
    else:
        # An iterator is no `Collection`, so nothing is used up here.
        items = (
            value.values() if isinstance(value, Mapping) else value if isinstance(value, Collection) else ()
        )
    return any(_hides_floats(item, seen) for item in items)
