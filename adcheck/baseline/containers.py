"""What holds the numbers of a function's value. A caller unpacks, indexes or multiplies that."""

import itertools
from typing import Any

import numpy as np

from adcheck.baseline.arguments import dtype_name
from adcheck.baseline.sparse import is_sparse
from adcheck.leaves import is_plain_numbers
from adcheck_engine.structures import children, is_structure

_ARRAY, _OTHER = "array", "other"
_MOST_LEVELS = 8


def container_of(value: Any) -> str:
    """Nothing for one array or number. It has no names in it, since those may change."""
    return "" if (form := _form(value, 0)) == _ARRAY else form


def _form(value: Any, level: int) -> str:
    if is_plain_numbers(value) or isinstance(value, int | float | complex):
        return _ARRAY
    if is_sparse(value):
        return f"{type(value).__name__} {dtype_name(value.dtype)}{[int(each) for each in value.shape]}"
    if isinstance(value, np.ndarray) or hasattr(type(value), "iloc"):  # a masked array, a data frame
        return _ARRAY if type(value) is np.ndarray else type(value).__name__
    if not is_structure(value) or level > _MOST_LEVELS:
        return _ARRAY if hasattr(type(value), "shape") else _OTHER
    forms = [_form(child, level + 1) for child in children(value).values()]
    # The others may gain a message or an empty log, but a tuple is unpacked.
    if not (held := sorted(set(forms) - {_OTHER})):
        return _OTHER
    if isinstance(value, tuple):
        runs = ((form, len(list(run))) for form, run in itertools.groupby(forms))
        items = ", ".join(form if count == 1 else f"{count} of {form}" for form, count in runs)
        return f"tuple({items})"
    kind = next((each.__name__ for each in (list, dict) if isinstance(value, each)), "object")
    return f"{kind}({', '.join(held)})"
