"""The state of a reverse sweep: each node's cotangent so far, and which of them may be written in place."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .constants import constant
from .indexing import ADD_AT, ASSIGN
from .ownership import is_sole_holder
from .records import Missing, Traced


class Cotangents:
    def __init__(self) -> None:
        self.known: dict[int, Any] = {}  # the cotangent of each node that has one so far
        self.pop: Callable[[int], Any] = self.known.pop
        self.owned: set[int] = set()
        self.missing: list[Missing] = []

    def add(self, node: int, part: Any) -> None:
        # Popping lets NumPy reuse the old sum's memory, when nothing else refers to it.
        self.known[node] = self.pop(node) + part if node in self.known else part

    def writable(self, node: int, primal: Any) -> Any:
        """The node's cotangent, in memory of its own, so that reading `x[i]` in a loop costs O(1)."""
        known = self.known
        if node not in self.owned:
            self.owned.add(node)
            if node not in known:
                # Adding into the untouched pages of `np.zeros` would fault twice on each.
                known[node] = zeros = np.empty(primal.shape, primal.dtype)
                zeros.fill(0)
            elif not is_sole_holder(known, node):
                known[node] = +known[node]
        return known[node]

    def add_at(self, node: int, primal: Any, index: Any, part: Any, unique: bool) -> None:
        kind = type(part)
        if unique and (kind is np.float64 or (kind is np.ndarray and type(index) is not np.ndarray)):
            # One step of a loop over entries or slices.
            is_new = node not in self.known
            buffer = self.known[node] if node in self.owned else self.writable(node, primal)
            if type(buffer) is np.ndarray:
                if is_new:
                    buffer[index] = part
                else:
                    buffer[index] += part
                return
        rule = ASSIGN if unique and node not in self.known else ADD_AT
        buffer = self.writable(node, primal)
        if isinstance(part, Traced) and not isinstance(buffer, Traced):
            buffer = self.known[node] = constant(buffer)
        rule.update(buffer, index, part, unique)
