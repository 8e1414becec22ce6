"""`a[i]` and `a[i] = v` in the forward pass."""

import collections
import operator
from typing import Any

import numpy as np
from numpy import ndarray

from ..core.context import context
from ..core.indexing import ASSIGN, READ
from ..core.indices import prepared
from ..core.records import Node
from ..rules.table import operand
from . import calls, iteration, library
from .exposure import exposes, foreign, hashed, untouched
from .run import NUMERIC, Outcome, Overwritten, Run

_SEQUENCES = (list, tuple, str, range, collections.deque)


def item(run: Run, owner: Any, index: Any) -> Outcome:
    kind = type(owner)
    if kind is list or kind is tuple:
        return owner[index], None
    if kind is ndarray and type(index) is int and context.promise is None:
        key = run.keys.get(id(owner))
        if key is not None and owner.ndim == 1:
            out = owner[index]
            node = Node()
            node.rule = READ
            node.parents = (key, None, None)
            node.args = (owner, index, True)
            node.out = out
            run.keys[id(out)] = id(node)
            return out, node
        if key is None and not run.written:
            return owner[index], None
    return run.collecting(read, owner, index)


def read(run: Run, owner: Any, index: Any) -> Any:
    if (key := run.key_of(owner)) is not None:
        if type(owner) is not ndarray:
            return library.by_rules(run, operator.getitem, (owner, index), {})
        index, _, unique = prepared(owner, index)  # type: ignore[arg-type]
        out = owner[index]
        if type(out) is ndarray and out.base is not None and not np.may_share_memory(out, owner):
            out = out.copy("K")  # NumPy's own temporary is no owner that a write could be traced to
        return run.adopt(out, run.step(READ, (key, None, None), (owner, index, unique), out))
    if own := calls.python_method(owner, "__getitem__"):
        return calls.invoke(run, own, (owner, index), {})
    if isinstance(owner, dict):
        if hashed(run, index) not in owner:
            if own := calls.python_method(owner, "__missing__"):
                return calls.invoke(run, own, (owner, index), {})
            if isinstance(owner, collections.defaultdict):
                untouched(run, owner.default_factory, "the factory of a defaultdict")
        return owner[index]
    if type(owner) is ndarray or isinstance(owner, _SEQUENCES):
        return owner[index]
    return foreign(run, operator.getitem, (owner, index), {})


def set_item(run: Run, owner: Any, index: Any, value: Any) -> None:
    if own := calls.python_method(owner, "__setitem__"):
        calls.invoke(run, own, (owner, index, value), {})
    elif isinstance(owner, dict):
        owner[hashed(run, index)] = value
    elif isinstance(owner, list | collections.deque):
        owner[index] = iteration.followed(run, value) if type(index) is slice else value
    elif type(owner) is not ndarray or owner.dtype.kind not in "biufc":
        foreign(
            run, operator.setitem, (owner, index, value), {}, "stores it outside any plain array of numbers"
        )
    elif run.is_differentiated(owner) or (owner.dtype.kind in "fc" and exposes(run, value)):
        write(run, owner, index, value)
    else:
        owner[index] = value


def write(run: Run, array: ndarray, index: Any, value: Any) -> None:
    """Writes in place, as the plain call does, and gives the array that owns the memory a new cotangent."""
    if not isinstance(value, NUMERIC):
        value = library.by_rules(run, operand, (value,), {})
    key = run.key_of(value)
    index, _, unique = prepared(array, index)  # type: ignore[arg-type]
    root, place = array, index
    if array.base is not None:
        root, places = run.owner_of(array)
        place = tuple(np.asarray(each[index]) for each in places)
        unique = not place[0].shape  # windows that overlap reach one entry by several indices
    before = library.fresh(array[index])
    array[index] = value
    run.steps.append(Overwritten(root, place, before))
    args = (root, place, value if hasattr(value, "shape") else np.array(value), unique, False)
    run.keys[id(root)] = run.step(ASSIGN, (run.keys.get(id(root)), None, key, None, None), args, root)
    run.written[id(root)] = root
    for view in run.views.pop(id(root), ()):
        run.keys.pop(id(view), None)
