"""`a[i]` in the forward pass."""

import collections
import operator
from typing import Any

import numpy as np
from numpy import ndarray

from ..core.context import context
from ..core.indexing import READ
from ..core.indices import prepared
from ..core.records import Node
from . import library
from .exposure import foreign, hashed, untouched
from .run import Outcome, Run, python_method

_SEQUENCES = (list, tuple, str, range, collections.deque)


def item(run: Run, owner: Any, index: object) -> Outcome:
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


def read(run: Run, owner: object, index: Any) -> Any:
    if (key := run.key_of(owner)) is not None:
        if type(owner) is not ndarray:
            return library.by_rules(run, operator.getitem, (owner, index), {})
        index, _, unique = prepared(owner, index)  # type: ignore[arg-type]
        out = owner[index]
        if type(out) is ndarray and out.base is not None and not np.may_share_memory(out, owner):
            out = out.copy("K")  # NumPy's own temporary is no owner that a write could be traced to
        return run.adopt(out, run.step(READ, (key, None, None), (owner, index, unique), out))
    if own := python_method(owner, "__getitem__"):
        return run.invoke(own, (owner, index), {})
    if isinstance(owner, dict):
        if hashed(run, index) not in owner:
            if own := python_method(owner, "__missing__"):
                return run.invoke(own, (owner, index), {})
            if isinstance(owner, collections.defaultdict):
                untouched(run, owner.default_factory, "the factory of a defaultdict")
        return owner[index]
    if type(owner) is ndarray or isinstance(owner, _SEQUENCES):
        return owner[index]
    return foreign(run, operator.getitem, (owner, index), {})
