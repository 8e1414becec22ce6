"""Which entries depend on which. Slow, so it runs only when a sweep has met NaN or a missing derivative.

An entry that the result does not use contributes zero, even where its partial is NaN or infinite.
A zero that was computed is different: it is multiplied, so it cannot hide an infinity. Telling them
apart takes a mask of the entries in use beside each tangent.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from .aliases import Array
from .cotangents import Cotangents
from .errors import MissingDerivativeError
from .fitting import fit, spread
from .records import Missing, Node, Tape, Traced, raw
from .rule_kinds import INPUT, ITEM, Elementwise, Opaque
from .values import concrete, detached, has_derivative, is_differentiable


def holds_nan(value: Array) -> bool:
    if not value.shape:
        return bool(value != value)
    if value.dtype.kind != "f":
        return bool(np.isnan(value).any())
    # A sum of squares is NaN only if an entry is, and takes one quick pass.
    entries = value.ravel("K")
    return math.isnan(entries.dot(entries))


def has_nan(value: object) -> bool:
    value = detached(value)
    return value.tape.has_nan(value) if isinstance(value, Traced) else value is not None and holds_nan(value)


def _filler(value: Any) -> Array:
    """Stands in for entries that are not finite. It is irregular, so that no matrix of it is singular."""
    return (2 + np.sin(np.arange(value.size) ** 2.0)).reshape(value.shape).astype(value.dtype)


def _finite(value: object) -> Any:
    if isinstance(value, tuple) and value and all(map(is_differentiable, value)):
        return tuple(map(_finite, value))
    value = concrete(value)
    return np.where(np.isfinite(value), value, _filler(value))[()] if _is_array(value) else value


def _is_array(value: object) -> bool:
    return hasattr(value, "shape") and is_differentiable(value)


def _marked(mask: Any, like: Any) -> Any:
    """NaN survives every sum and product, so it shows where the marked entries go."""
    if isinstance(mask, list):
        return [_marked(*pair) for pair in zip(mask, like, strict=True)]
    if mask is None:
        return None
    dtype = np.result_type(raw(like))
    return np.where(mask, complex(np.nan, np.nan) if dtype.kind == "c" else np.nan, 0).astype(dtype)[()]


def _used(rule: Elementwise, position: int, mask: Any, node: Node) -> Array:
    """The marked entries of an elementwise result that use one argument."""
    partial, out, args = rule.partials[position], node.out, node.args
    # Not so for a product: a constant factor may be `x > 0`, which is zero only just.
    if rule.keeps_zero and position == 1 and node.parents[0] is None and not has_derivative(args[0]):
        mask = mask & ~((concrete(args[0]) == 0) & (concrete(out) == 0) & np.isfinite(concrete(args[1])))
    if partial is not None and rule.selects:
        mask = mask & (partial(np.float64(1), concrete(out), *map(concrete, args)) != 0)
    return np.broadcast_to(mask & (partial is not None), out.shape)


def used_entries(node: Node, mask: Any, wanted: Sequence[bool]) -> list[Any]:
    """For each wanted argument, the entries that the marked entries of the result depend on."""
    rule, args, out = node.rule, node.args, node.out
    if isinstance(rule, Opaque):
        return rule.used_by(mask)
    if isinstance(rule, Elementwise):
        parts: Sequence[Any] = [
            _marked(_used(rule, k, mask, node), out) if want else None
            for k, want in enumerate(wanted[: len(rule.pulls)])
        ]
    else:
        plain = concrete if rule.selects else _finite
        parts = rule.pull(_marked(mask, out), plain(out), [plain(arg) for arg in args], wanted)
    return [
        None if p is None else np.isnan(concrete(fit(p, arg))) for p, arg in zip(parts, args, strict=False)
    ]


def _forward(node: Node, masks: Sequence[Any]) -> Any:
    """The entries of the result that depend on the marked entries of the arguments."""
    rule, args, out = node.rule, node.args, node.out
    if rule is ITEM:
        return masks[0][args[1]]
    if isinstance(rule, Opaque):
        return rule.moved_by(masks)
    if isinstance(rule, Elementwise):
        return np.any([_used(rule, k, m, node) for k, m in enumerate(masks) if m is not None], axis=0)
    marks = [_marked(*pair) for pair in zip(masks, args, strict=True)]
    plain = concrete if rule.selects else _finite
    reached = rule.push(marks, plain(out), [plain(arg) for arg in args])
    if isinstance(out, tuple):
        return [None if item is None else np.isnan(concrete(item)) for item in reached]
    return None if reached is None else np.isnan(concrete(spread(reached, out)))


def _keep(mask: Array, value: Array) -> Array:
    return value if mask is None or np.all(mask) else np.where(mask, value, 0)[()]


def _defused(value: Any, mask: object) -> Any:
    """Replaces the unused entries that would turn a zero into NaN."""
    if mask is None or not _is_array(value):
        return value
    harmless = mask | np.isfinite(concrete(value))
    return value if harmless.all() else np.where(harmless, value, _filler(value))[()]


def _pass_masks_back(masks: dict[int, Any], node: Node, reached: Sequence[Any]) -> None:
    for parent, mask in zip(node.parents, reached, strict=False):
        if parent is not None and mask is not None and mask.any():
            masks[parent] = masks.get(parent, False) | mask


def sweep_used_entries_backward(
    tape: Tape, seeds: Sequence[tuple[int, Any]], on_part: Callable[[int, int, Any], None] | None = None
) -> dict[int, Any]:
    """The cotangent of each input node. `on_part(node, parent, part)` hears of each term passed back."""
    cotangents = Cotangents()
    used: dict[int, Any] = {}
    for index, seed in seeds:
        cotangents.add(index, seed)
        used[index] = used.get(index, False) | (concrete(seed) != 0)
    for index in range(len(tape.nodes) - 1, -1, -1):
        node = tape.nodes[index]
        rule, parents, args, out = node.rule, node.parents, node.args, node.out
        if index not in used or index not in cotangents.known or rule is INPUT:
            continue
        if rule is ITEM:
            ITEM.gather(used, index, node)
            ITEM.accumulate(cotangents, index, node)
            continue
        g, mask, wanted = cotangents.pop(index), used.pop(index), node.wanted
        if isinstance(rule, Opaque):
            # Nothing is known about the inside of a custom rule.
            reached: list[Any] = [np.ones(arg.shape, bool) for arg in args]
            parts = rule.pull(g, out, args, wanted)
        elif isinstance(rule, Elementwise):
            reached = used_entries(node, mask, wanted)
            parts = [
                _keep(_used(rule, k, mask, node), partial(g, out, *args)) if partial and want else None
                for k, (partial, want) in enumerate(zip(rule.partials, wanted, strict=False))
            ]
        else:
            reached = used_entries(node, mask, [_is_array(arg) for arg in args])
            reached += [None] * (len(args) - len(reached))
            if not rule.selects:
                out, args = _defused(out, mask), tuple(map(_defused, args, reached))
            parts = rule.pull(g, out, args, wanted)
        for parent, arg, part, entries in zip(parents, args, parts, reached, strict=False):
            if parent is not None and part is not None:
                cotangents.add(parent, part := _keep(entries, fit(part, arg)))
                if on_part is not None:
                    on_part(index, parent, part)
        _pass_masks_back(used, node, reached)
    return cotangents.known


def sweep_used_entries_forward(tape: Tape, seeds: dict[int, Any]) -> dict[int | None, Any]:
    known: dict[int | None, Any] = dict(seeds.items())
    moving: dict[int | None, Any] = {index: concrete(seed) != 0 for index, seed in seeds.items()}
    for index in range(len(tape.nodes)):
        node = tape.nodes[index]
        rule, parents, args, out = node.rule, node.parents, node.args, node.out
        masks = [None if known.get(parent) is None else moving.get(parent) for parent in parents]
        tangents = [None if mask is None else known[p] for p, mask in zip(parents, masks, strict=True)]
        if all(mask is None for mask in masks):
            continue
        if isinstance(rule, Opaque):
            known[index], moving[index] = (
                rule.push(tangents, out, args),
                [np.ones(np.shape(o), bool) for o in out],
            )
            continue
        moving[index] = _forward(node, masks)
        if isinstance(rule, Elementwise):
            terms = [
                _keep(_used(rule, k, masks[k], node), partial(t, out, *args))
                for k, (partial, t) in enumerate(zip(rule.partials, tangents, strict=False))
                if t is not None and partial is not None
            ]
            tangent = sum(terms[1:], terms[0]) if terms else None
        else:
            tangent = rule.push(tangents, out, args)
        if tangent is not None and not isinstance(out, tuple):
            tangent = _keep(moving[index], spread(tangent, out))
        known[index] = tangent
    return known


def _refuse(missing: Missing) -> NoReturn:
    raise MissingDerivativeError(
        f"the derivative depends on one that the rule for {missing.rule} marks as not implemented, at "
        f"{missing.marker.line}: {missing.marker.reason}"
    )


def refuse_if_missing_backward(tape: Tape, all_missing: Sequence[Missing], inputs: Sequence[int]) -> None:
    for missing in all_missing:
        masks = {missing.node: missing.entries}
        for index in range(missing.node, -1, -1):
            if index not in masks:
                continue
            if index in inputs:
                _refuse(missing)
            node = tape.nodes[index]
            if node.rule is ITEM:
                ITEM.gather(masks, index, node)
            else:
                _pass_masks_back(masks, node, used_entries(node, masks.pop(index), node.wanted))


def refuse_if_missing_forward(tape: Tape, all_missing: Sequence[Missing], outputs: Sequence[Any]) -> None:
    for missing in all_missing:
        masks: dict[int | None, Any] = {missing.node: missing.entries}
        for index in range(missing.node + 1, len(tape.nodes)):
            marked = [masks.get(parent) for parent in tape.nodes[index].parents]
            if any(mask is not None for mask in marked):
                masks[index] = _forward(tape.nodes[index], marked)
        if any(np.any(masks.get(node, False)) for node in outputs):
            _refuse(missing)
