"""Finds the step at which right rules compose to a wrong derivative."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from adcheck.recording.places import at_call, first_of
from adcheck.results import Blame
from adcheck_engine.extend import (
    ITEM,
    CustomCall,
    Elementwise,
    Linear,
    Node,
    Observer,
    Site,
    Trace,
    fit,
    float_leaves,
    is_differentiable,
    name_of,
    plain_copy,
    sweep_used_entries_backward,
    used_entries,
    user_stack,
)

_SYMBOLS = {
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}
_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "pow": "**", "mod": "%", "matmul": "@"}


class Decision(NamedTuple):
    """A comparison, or another step whose result is constant on either side of a boundary."""

    function: Any
    args: tuple[Any, ...]
    moving: Sequence[bool]
    stack: list[Site]


class Recording(Observer):
    """What one trace did. Only `with_sites` notes the user's line for each step, which is slow."""

    def __init__(self, with_sites: bool) -> None:
        self.with_sites = with_sites
        self.nodes: dict[int, Node] = {}
        self.sites: dict[int, tuple[str, list[Site]]] = {}
        self.decisions: list[Decision] = []
        self.stops: list[list[Site]] = []
        self.trace: Trace | None = None  # None if the function raised
        self._calls: list[tuple[str, list[Site]]] = []  # the NumPy calls that are under way, outermost first

    def recorded(self, index: int, node: Node) -> None:
        self.nodes[index] = node
        if self.with_sites:
            # A NumPy function may be made of several rules, and the user knows it by its own name.
            stack = user_stack()
            as_written = (name for name, called_from in self._calls if called_from == stack)
            self.sites[index] = next(as_written, node.rule.name), stack

    def entered(self, function: Callable[..., Any]) -> None:
        if self.with_sites:
            self._calls.append((name_of(function), user_stack()))

    def left(self, function: Callable[..., Any]) -> None:
        if self.with_sites:
            self._calls.pop()

    def decided(self, function: Callable[..., Any], args: Sequence[Any], moving: Sequence[bool]) -> None:
        if self.with_sites:
            self.decisions.append(Decision(function, plain_copy(args), moving, user_stack()))

    def stopped(self) -> None:
        self.stops.append(user_stack())

    def used(self) -> set[int | None]:
        """The nodes that the result depends on."""
        if self.trace is None:
            return set(self.nodes)
        found = set(self.trace.outputs)
        for index in reversed(self.nodes):
            if index in found:
                found.update(self.nodes[index].parents)
        return found

    def blame(self, index: int, kind: str, why: str) -> Blame | None:
        name, stack = self.sites.get(index, ("", []))
        name = _OPERATORS.get(name, name)
        return at_call(
            stack, name=name, kind=kind, why=why.format(name=name if name[:1].isalpha() else f"`{name}`")
        )


def _not_finite(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_not_finite(item) for item in value]
    return ~np.isfinite(value) if value is not None and is_differentiable(value) else None


def _any(mask: Any) -> bool:
    return any(map(_any, mask)) if isinstance(mask, list) else mask is not None and bool(mask.any())


def _word(value: Any) -> str:
    return "NaN" if any(np.isnan(leaf).any() for leaf in float_leaves(value)) else "infinity"


def _forward_origin(recording: Recording, index: int, mask: Any) -> int:
    """Follows entries that are not finite back to the node that made them from finite ones."""
    while True:
        node = recording.nodes[index]
        rule, parents, args = node.rule, node.parents, node.args
        if rule is ITEM:
            index, mask = parents[0] or 0, [mask if k == args[1] else None for k in range(len(args[0]))]
            continue
        used = [True] * len(args) if isinstance(rule, CustomCall) else used_entries(node, mask, node.wanted)
        for parent, arg, entries in zip(parents, args, used, strict=False):
            if parent is not None and entries is not None and _any(culprits := entries & _not_finite(arg)):
                index, mask = parent, culprits
                break
        else:
            return index


def first_not_finite(recording: Recording, backward: str) -> Blame | None:
    trace, nodes = recording.trace, recording.nodes
    assert trace is not None
    outputs = [
        (node, value)
        for node, value in zip(trace.outputs, float_leaves(trace.value), strict=True)
        if node is not None
    ]
    for node, value in outputs:
        if np.isnan(value).any() or not np.isfinite(value).any():
            return _made_forward(recording, _forward_origin(recording, node, _not_finite(value)), "")
    source: dict[int, int] = {}  # for each node, its first user that handed back something not finite
    made: dict[int, Any] = {}  # what each of those users handed back

    def note(user: int, parent: int, part: Any) -> None:
        if _any(_not_finite(part)):
            source.setdefault(parent, user)
            made.setdefault(user, part)

    seeds = [
        (node, (1.5 * np.isfinite(value)).astype(value.dtype if hasattr(value, "dtype") else float)[()])
        for node, value in outputs
    ]
    sweep_used_entries_backward(trace.tape, seeds, note)
    reached = [node for node in trace.inputs if node in source]
    if not reached:
        return None
    index = reached[0]
    items = {node.parents[0]: item for item, node in nodes.items() if node.rule is ITEM and item in source}
    while (onward := source.get(items.get(index, index))) is not None:
        index = onward
    step = nodes[index]
    for operand, value in (*zip(step.parents, step.args, strict=True), (index, step.out)):
        if operand is not None and _any(_not_finite(value)):
            return _made_forward(recording, _forward_origin(recording, operand, _not_finite(value)), backward)
    why = f"{{name}} first makes {_word(made[index])} in the {backward}: its slope is not finite here"
    return recording.blame(index, "not finite", why)


def _made_forward(recording: Recording, index: int, later: str) -> Blame | None:
    why = f"{{name}} first makes {_word(recording.nodes[index].out)} in the forward pass"
    return recording.blame(
        index, "not finite", why + (f"; the value recovers, but the {later} does not" if later else "")
    )


def _nudges(value: Any) -> Any:
    """Unequal, so that ties break, and small enough to cross only a boundary that the value is on."""
    weights = np.random.default_rng(np.size(value)).uniform(1, 2, np.shape(value))
    return (
        weights * np.maximum(8 * np.spacing(np.abs(value)), np.finfo(np.result_type(value)).tiny ** 0.25)
    )[()]


def _on_both_sides(args: Sequence[Any], moving: Sequence[bool]) -> Iterator[list[Any]]:
    for sign in (1, -1):
        # Alternating, so that two equal operands part.
        signs = iter([sign, -sign] * len(args))
        yield [
            (arg + next(signs) * _nudges(arg)).astype(np.result_type(arg)) if moves else arg
            for arg, moves in zip(args, moving, strict=True)
        ]


def _has_moved(before: Sequence[Any], after: Sequence[Any], where: Any) -> bool:
    for old, new in zip(before, after, strict=False):
        if is_differentiable(old) and np.shape(old) == np.shape(new):
            changed = old != new
            if np.any(changed & where if np.shape(where) == np.shape(old) else changed):
                return True
    return False


def _decisions_on_a_boundary(recording: Recording, moved: Recording) -> Iterator[Blame | None]:
    for here, there in zip(recording.decisions, moved.decisions, strict=False):
        if here.stack != there.stack:
            return
        try:
            sides = [here.function(*args) for args in _on_both_sides(here.args, here.moving)]
            flips = np.not_equal(sides[0], sides[1]) | np.not_equal(sides[0], here.function(*here.args))
        except (TypeError, ValueError):  # it needs keywords, or its result changes shape
            continue
        if np.any(flips) and _has_moved(here.args, there.args, flips):
            name = _SYMBOLS.get(here.function.__name__) or name_of(here.function)
            why = (
                f"`{name}` is decided exactly on its boundary here, and the path taken skips a dependence "
                "that the function has on either side"
            )
            yield at_call(here.stack, name=name, kind="branch", why=why)


def _kinked_entries(node: Node) -> Any:
    """Where the derivative on one side of the arguments differs from that on the other."""
    rule, args, out, moving = node.rule, node.args, node.out, node.wanted
    slopes = []
    for side in _on_both_sides(args, moving):
        value = rule.compute(*side)
        parts = rule.pull(np.ones_like(value)[()], value, side, moving)
        slopes.append(
            [
                p if isinstance(rule, Elementwise) else fit(p, a)
                for p, a in zip(parts, side, strict=False)
                if p is not None
            ]
        )
    gaps = [np.abs(a - b) > 1e-3 * (np.abs(a) + np.abs(b)) + 1e-30 for a, b in zip(*slopes, strict=True)]
    return (
        np.any([np.broadcast_to(gap, out.shape) for gap in gaps], axis=0)
        if isinstance(rule, Elementwise)
        else any(map(np.any, gaps))
    )


def _kinks(recording: Recording, moved: Recording) -> Iterator[Blame | None]:
    used = recording.used()
    for index, node in recording.nodes.items():
        rule, other = node.rule, moved.nodes.get(index)
        if other is None or other.rule.name != rule.name:
            return
        can_bend = (
            (rule.pulls or rule.selects) and not isinstance(rule, Linear) and not isinstance(node.out, tuple)
        )
        if index not in used or not can_bend or rule.name in _OPERATORS.keys() - {"pow", "mod"}:
            continue
        entries = _kinked_entries(node)
        if np.any(entries) and _has_moved(node.args, other.args, entries):
            why = (
                "{name} has a kink exactly here. Its rule picks a valid slope, but the chain rule through "
                "kinks need not give the slope of the whole"
            )
            yield recording.blame(index, "kink", why)


def corner(recording: Recording, moved: Recording) -> Blame | None:
    """`moved` is a recording with the wrong entries moved a little, which shows the steps that they reach."""
    why = "stop_gradient drops a dependence that the function has; if that is meant, give a `reference`"
    stops = (at_call(stack, name="stop_gradient", kind="stopped", why=why) for stack in recording.stops)
    return first_of((*_decisions_on_a_boundary(recording, moved), *_kinks(recording, moved), *stops))
