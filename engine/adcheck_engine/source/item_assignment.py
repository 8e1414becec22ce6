"""`a[i] = v` in the forward pass."""

import collections
import operator
from typing import Any

from numpy import ndarray

from ..rules.table import operand
from . import iteration, library
from .exposure import exposes, foreign, hashed
from .run import NUMERIC, Run, python_method


def set_item(run: Run, owner: object, index: Any, value: object) -> None:
    if own := python_method(owner, "__setitem__"):
        run.invoke(own, (owner, index, value), {})
    elif isinstance(owner, dict):
        owner[hashed(run, index)] = value
    elif isinstance(owner, list | collections.deque):
        owner[index] = iteration.followed(run, value) if type(index) is slice else value
    elif type(owner) is not ndarray or owner.dtype.kind not in "biufc":
        foreign(
            run, operator.setitem, (owner, index, value), {}, "stores it outside any plain array of numbers"
        )
    elif run.is_differentiated(owner) or (owner.dtype.kind in "fc" and exposes(run, value)):
        numbers = value if isinstance(value, NUMERIC) else library.by_rules(run, operand, (value,), {})
        run.write(owner, index, numbers)
    else:
        owner[index] = value
