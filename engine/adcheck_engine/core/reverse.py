"""The reverse sweep."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import used_entries
from .indexing import ADD_AT, ASSIGN
from .rule import INPUT, fit
from .tape import Tape, constant, settled
from .traced import Traced


def _references(holder: dict[int, Any], key: int) -> int:
    return sys.getrefcount(holder[key])


_SOLE = _references({0: np.empty(1)}, 0)


def _owns_its_memory(value: Any) -> bool:
    return type(value) is np.ndarray and value.base is None and value.flags.writeable


class Cotangents:
    def __init__(self) -> None:
        self.known: dict[int, Any] = {}  # the cotangent of each node that has one so far
        self.pop = self.known.pop
        self.owned: set[int] = set()
        self.missing: list[used_entries.Missing] = []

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
                known[node] = np.empty(primal.shape, primal.dtype)
                known[node].fill(0)
            elif _references(known, node) > _SOLE or not _owns_its_memory(known[node]):
                known[node] = +known[node]
        return known[node]

    def add_at(self, node: int, primal: Any, index: Any, part: Any, unique: bool) -> None:
        if (
            unique
            and node in self.owned
            and type(part) is np.float64
            and type(self.known[node]) is np.ndarray
        ):
            self.known[node][index] += part  # one step of a loop over entries
            return
        rule = ASSIGN if unique and node not in self.known else ADD_AT
        buffer = self.writable(node, primal)
        if isinstance(part, Traced) and not isinstance(buffer, Traced):
            buffer = self.known[node] = constant(buffer)
        rule.update(buffer, index, part, unique)


def _sweep(tape: Tape, cotangents: Cotangents) -> None:
    """This loop is most of the cost of a gradient, so it spells out `Rule.accumulate`."""
    known, scalar = cotangents.known, np.float64
    for index, node in reversed(tape.nodes.items()):
        if index not in known:
            continue
        rule, parents, args, out = node
        pulls = rule.pulls
        if not pulls:
            if rule is not INPUT:
                rule.accumulate(cotangents, index, node)
            continue
        g = known.pop(index)
        position = -1
        for parent in parents:
            position += 1
            if parent is None or (pull := pulls[position]) is None:
                continue
            # Python runs a call inline only if it has no `*args`.
            part = pull(g, out, args[0], args[1]) if len(args) == 2 else pull(g, out, *args)
            arg = args[position]
            if not (
                type(part) is scalar is type(arg) or (part.dtype is arg.dtype and part.shape == arg.shape)
            ):
                part = fit(part, arg)
            known[parent] = known.pop(parent) + part if parent in known else part
        g = part = None


def pull_back(tape: Tape, seeds: Sequence[tuple[int, Any]], inputs: Sequence[int]) -> list[Any]:
    """The cotangent of each input node (None for zero), from those of the output nodes."""
    cotangents = Cotangents()
    for node, seed in seeds:
        cotangents.add(node, seed)
    with np.errstate(all="ignore"):
        _sweep(tape, cotangents)
        if cotangents.missing:
            used_entries.refuse_if_missing_backward(tape, cotangents.missing, inputs)
        if any(map(used_entries.has_nan, map(cotangents.known.get, inputs))):
            cotangents = used_entries.sweep_used_entries_backward(tape, seeds, Cotangents())
    return [settled(cotangents.known.get(node)) for node in inputs]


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
    return [None if tangent is None else cotangents.known.get(tangent.node) for tangent in tangents]
