"""The bounds that a search kept within. Narrower ones hide what lies outside them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from adcheck.baseline.readings import LISTED
from adcheck.fingerprint import DOUBLE_RTOL, Bounds
from adcheck.problem import Argument

_OPEN = 1e300


def bounds_of(arguments: Sequence[Argument], inputs: Sequence[str]) -> Bounds:
    """`inputs` are known by position, so that renaming one is free."""
    found: Bounds = {}
    for each in arguments:
        if each.name in inputs or each.bounds:
            low, high = each.bounds or (None, None)
            label = f"input {inputs.index(each.name)}" if each.name in inputs else each.name
            found[label] = _side(low, -_OPEN), _side(high, _OPEN)
    return found


def _side(limit: Any, far: float) -> list[float]:
    """A long array becomes the means of its parts, on a scale where no entry swamps the others."""
    if limit is None:
        return []
    flat = np.nan_to_num(np.asarray(limit, float).ravel(), nan=far).clip(-_OPEN, _OPEN)
    parts = np.array_split(np.arcsinh(flat), min(LISTED, flat.size)) if flat.size else []
    return [float(f"{np.sinh(part.mean()):.9g}") for part in parts]


def narrowed(was: Bounds, now: Bounds) -> Iterator[str]:
    for label, (low, high) in now.items() if was else ():
        old_low, old_high = was.get(label, ([], []))
        if _has_risen(old_low, low) or _has_risen([-each for each in old_high], [-each for each in high]):
            yield f"is searched less: the `bounds` of {label} are narrower"


def _has_risen(was: list[float], now: list[float]) -> bool:
    old, new = np.array(was or [-_OPEN]), np.array(now or [-_OPEN])
    if len(old) != len(new):
        old, new = old.min(), new.max()
    return bool(np.any(new - old > DOUBLE_RTOL * np.abs(old)))
