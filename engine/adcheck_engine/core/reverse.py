"""The reverse sweep."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import dependence
from .constants import close
from .context import context, quietly
from .cotangents import Cotangents
from .fitting import fit
from .records import Tape, Traced, settled
from .rule_kinds import INPUT
from .values import has_derivative


def _sweep(tape: Tape, cotangents: Cotangents) -> None:
    """This loop is most of the cost of a gradient, so it spells out `Rule.accumulate`."""
    known, scalar = cotangents.known, np.float64
    for index, node in reversed(tape.nodes.items()):
        if index not in known:
            continue
        pulls = node.rule.pulls
        if not pulls:
            if node.rule is not INPUT:
                node.rule.accumulate(cotangents, index, node)
            continue
        g, args, out = known.pop(index), node.args, node.out
        position = -1
        for parent in node.parents:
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
    return quietly(_pull_back, tape, seeds, inputs)


def _singular_steps() -> int:
    return context.tapes[-1].singular_steps if context.tapes else 0


def _pull_back(tape: Tape, seeds: Sequence[tuple[int, Any]], inputs: Sequence[int]) -> list[Any]:
    cotangents = Cotangents()
    known = cotangents.known
    for node, seed in seeds:
        cotangents.add(node, seed)
    before = _singular_steps()
    _sweep(tape, cotangents)
    if cotangents.missing:
        dependence.refuse_if_missing_backward(tape, cotangents.missing, inputs)
    # An enclosing trace would meet NaN in such a step, and could not tell an unused entry from a zero.
    is_singular = _singular_steps() > before and not any(has_derivative(seed) for _, seed in seeds)
    if is_singular or any(map(dependence.has_nan, map(known.get, inputs))):
        known = dependence.sweep_used_entries_backward(tape, seeds)
    return [settled(known.get(node)) for node in inputs]


def transpose(
    linear: Callable[[list[Any]], Any], primals: Sequence[Any], wanted: Sequence[bool], g: object
) -> list[Any]:
    """Applies the transpose of a linear function of tangents, by differentiating it at zero."""
    tape = Tape("transpose")
    tangents = [
        tape.record(INPUT, (), (), np.zeros(primal.shape, primal.dtype)[()]) if want else None
        for primal, want in zip(primals, wanted, strict=True)
    ]
    result = linear(tangents)
    close(tape)
    cotangents = Cotangents()
    for item, seed in zip(result, g, strict=True) if isinstance(g, list) else [(result, g)]:
        if seed is not None and isinstance(item, Traced) and item.tape is tape and item.node is not None:
            cotangents.add(item.node, fit(seed, item))
    _sweep(tape, cotangents)
    return [None if tangent is None else cotangents.known.get(tangent.node) for tangent in tangents]
