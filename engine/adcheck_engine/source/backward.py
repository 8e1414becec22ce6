"""What the generated adjoints do with each step."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..core import dependence
from ..core.context import quietly
from ..core.cotangents import Cotangents
from ..core.fitting import fit
from ..core.records import Node, Tape, make_node
from .run import Activation, Alike, Overwritten

Pull = Callable[[Any], None]


def _pull_several(step: Any, pull: Pull) -> None:
    if type(step) is Activation:
        step.function.adjoint(step.trail, pull)
    elif type(step) is Overwritten:
        step.array[step.place] = step.entries
    else:
        for each in reversed(step):
            pull(each)


def _puller(cotangents: Cotangents) -> Pull:
    known, scalar = cotangents.known, np.float64
    take = known.pop

    def pull(step: Any) -> None:
        """Passes the cotangent of a step's result on to its operands."""
        kind = type(step)
        if kind is Alike:  # the bulk of most loops
            key = id(step)
            if key not in known:
                return None
            g, pulls, out = take(key), step.rule.partials, step.out
            a, b, key_a = step.a, step.b, step.key_a
            if b is None:
                part = pulls[0](g, out, a)
                known[key_a] = take(key_a) + part if key_a in known else part
                return None
            if key_a is not None:
                part = pulls[0](g, out, a, b)
                known[key_a] = take(key_a) + part if key_a in known else part
            if (key_b := step.key_b) is not None:
                part = pulls[1](g, out, a, b)
                known[key_b] = take(key_b) + part if key_b in known else part
            return None
        if kind is Activation:  # saves a level of the stack for each level of recursion
            return step.function.adjoint(step.trail, pull)
        if kind is not Node:
            return _pull_several(step, pull)
        key = id(step)
        if key not in known:
            return None
        pulls = step.rule.pulls
        if not pulls:
            return step.rule.accumulate(cotangents, key, step)
        g, args, out, position = take(key), step.args, step.out, -1
        for parent in step.parents:
            position += 1
            if parent is not None and (partial := pulls[position]) is not None:
                arg, part = args[position], partial(g, out, *args)
                if not (
                    type(part) is scalar is type(arg) or (part.shape == arg.shape and part.dtype is arg.dtype)
                ):
                    part = fit(part, arg)
                known[parent] = take(parent) + part if parent in known else part
        return None

    return pull


class Backward:
    """The adjoint of a finished forward pass, which may be run for any number of cotangents."""

    def __init__(self, steps: list[Any], inputs: Sequence[Node], written: Sequence[np.ndarray]) -> None:
        self.steps, self.inputs = steps, inputs
        self.written = [(array, array.copy()) for array in written]

    @contextlib.contextmanager
    def _arrays_as_the_pass_left_them(self) -> Iterator[None]:
        """The adjoint undoes each write, and some of the arrays may be the caller's."""
        now = [array.copy() for array, _ in self.written]
        try:
            for array, final in self.written:
                array[...] = final
            yield
        finally:
            for (array, _), entries in zip(self.written, now, strict=True):
                array[...] = entries

    def pull(self, seeds: Sequence[tuple[int, Any]]) -> list[Any]:
        return quietly(self._pull, seeds)

    def _pull(self, seeds: Sequence[tuple[int, Any]]) -> list[Any]:
        cotangents = Cotangents()
        for key, seed in seeds:
            cotangents.add(key, seed)
        with self._arrays_as_the_pass_left_them():
            _puller(cotangents)(self.steps)
        results = [cotangents.known.get(id(each)) for each in self.inputs]
        # The puller refers to itself, so it is freed late.
        cotangents.known.clear()
        cotangents.owned.clear()
        has_nan = any(map(dependence.has_nan, results))
        if not (cotangents.missing or has_nan):
            return results
        # Only the analysis of which entries are used can tell whether either one matters.
        graph, numbers = self._dependencies()
        inputs = range(len(self.inputs))
        missing = [each._replace(node=numbers[each.node]) for each in cotangents.missing]
        dependence.refuse_if_missing_backward(graph, missing, inputs)
        if not has_nan:
            return results
        used = dependence.sweep_used_entries_backward(graph, [(numbers[k], g) for k, g in seeds])
        return list(map(used.get, inputs))

    def _dependencies(self) -> tuple[Tape, dict[Any, Any]]:
        """The steps that the adjoint visits, in the form of a tape, and each key's place there."""
        found: list[tuple[int, Node]] = []

        def as_it_was(value: Any) -> Any:
            is_exposed = type(value) is np.ndarray and any(
                np.may_share_memory(value, a) for a, _ in self.written
            )
            return value.copy() if is_exposed else value

        def note(step: object) -> None:
            node = step.as_node() if type(step) is Alike else step
            if type(node) is not Node:
                return _pull_several(step, note)
            args, out = tuple(map(as_it_was, node.args)), as_it_was(node.out)
            return found.append((id(step), make_node(node.rule, node.parents, args, out)))

        with self._arrays_as_the_pass_left_them():
            note([*self.inputs, *self.steps])
        numbers: dict[Any, Any] = {None: None} | {key: k for k, (key, _) in enumerate(reversed(found))}
        graph = Tape("reverse")
        for key, node in reversed(found):
            node.parents = tuple(numbers[each] for each in node.parents)
            graph.nodes[numbers[key]] = node
        return graph, numbers
