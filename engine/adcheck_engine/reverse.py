"""The reverse sweep."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import reach
from .indexing import ADD_AT
from .rule import INPUT, fit
from .tape import Tape, constant, settled
from .traced import Traced


class Cotangents(dict[int, Any]):
    """The cotangent of each node that has one so far."""

    def __init__(self) -> None:
        self.owned: set[int] = set()
        self.missing: list[reach.Missing] = []

    def add(self, node: int, part: Any) -> None:
        # Popping lets NumPy reuse the old sum's memory, when nothing else refers to it.
        self[node] = self.pop(node) + part if node in self else part

    def writable(self, node: int, primal: Any) -> Any:
        """The node's cotangent, in memory of its own, so that reading `x[i]` in a loop costs O(1)."""
        if node not in self.owned:
            self.owned.add(node)
            self[node] = +self.pop(node) if node in self else np.zeros(primal.shape, primal.dtype)
        return self[node]

    def add_at(self, node: int, primal: Any, index: Any, part: Any, unique: bool) -> None:
        buffer = self[node] if node in self.owned else self.writable(node, primal)
        if isinstance(part, Traced) and not isinstance(buffer, Traced):
            buffer = self[node] = constant(buffer)
        ADD_AT.update(buffer, index, part, unique)


def _sweep(tape: Tape, cotangents: Cotangents) -> None:
    nodes, pop = tape.nodes, cotangents.pop
    for index in range(len(nodes) - 1, -1, -1):
        if index not in cotangents:
            continue
        rule, parents, args, out = node = nodes[index]
        pulls = rule.pulls
        if not pulls or rule.scatters:
            if rule is not INPUT:
                rule.accumulate(cotangents, index, node)
            continue
        g = pop(index)
        position = -1
        for parent in parents:
            position += 1
            if parent is None or (pull := pulls[position]) is None:
                continue
            part, arg = pull(g, out, *args), args[position]
            if part.shape != arg.shape or part.dtype is not arg.dtype:
                part = fit(part, arg)
            cotangents[parent] = pop(parent) + part if parent in cotangents else part
        g = part = None


def pull_back(tape: Tape, seeds: Sequence[tuple[int, Any]], inputs: Sequence[int]) -> list[Any]:
    """The cotangent of each input node (None for zero), from those of the output nodes."""
    cotangents = Cotangents()
    for node, seed in seeds:
        cotangents.add(node, seed)
    with np.errstate(all="ignore"):
        _sweep(tape, cotangents)
        if cotangents.missing:
            reach.refuse_if_missing_backward(tape, cotangents.missing, inputs)
        if any(reach.has_nan(cotangents.get(node)) for node in inputs):
            cotangents = reach.sweep_used_entries_backward(tape, seeds, Cotangents())
    return [settled(cotangents.get(node)) for node in inputs]


def transpose(
    linear: Callable[[list[Any]], Any], primals: Sequence[Any], wanted: Sequence[bool], g: Any
) -> list[Any]:
    """Applies the transpose of a linear function of tangents, by differentiating it at zero."""
    tape = Tape("transpose")
    tangents = [
        tape.record(INPUT, (), (), np.zeros(primal.shape, primal.dtype)[()]) if want else None
        for primal, want in zip(primals, wanted, strict=True)
    ]
    result = linear(tangents)
    tape.close()
    cotangents = Cotangents()
    for item, seed in zip(result, g, strict=True) if isinstance(g, list) else [(result, g)]:
        if seed is not None and isinstance(item, Traced) and item.tape is tape:
            cotangents.add(item.node, fit(seed, item))
    _sweep(tape, cotangents)
    return [None if tangent is None else cotangents.get(tangent.node) for tangent in tangents]
