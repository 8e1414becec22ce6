"""`stop_gradient`: values, and whole models, that are treated as constant."""

from typing import Any

import numpy as np

from ..core.composites import Composite
from ..core.context import context, note_stopped_gradient
from ..core.values import detached, holds_traced
from ..rules.table import operand
from ..structures import is_structure, map_leaves


class Frozen:
    """A callable structure whose fields are constants."""

    def __init__(self, structure: Any) -> None:
        self.__wrapped__ = structure

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)


def stop_gradient(value: Any) -> Any:
    """Treats an array, or a whole structure, as constant."""

    def stopped(leaf: Any) -> Any:
        if isinstance(leaf, Composite):
            leaf.mapped(stopped)  # for the note that this makes
            return leaf.plain()
        if not holds_traced(leaf):
            return leaf
        leaf = operand(leaf)
        if leaf.tape.differentiates:
            note_stopped_gradient()
        plain = detached(leaf)
        return plain.copy("K") if isinstance(plain, np.ndarray) else plain

    result = map_leaves(stopped, value)
    is_model = callable(value) and is_structure(value) and not context.tapes
    return Frozen(result) if is_model else result
