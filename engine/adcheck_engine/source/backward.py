"""What the generated adjoints do with each step."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..core import used_entries
from ..core.reverse import Cotangents
from ..core.rule import fit
from ..core.tape import Node, Tape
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
        if type(step) is not tuple:
            if type(step) is Activation:  # saves a level of the stack for each level of recursion
                return step.function.adjoint(step.trail, pull)
            return _pull_several(step, pull)
        key = id(step)
        if key not in known:
            return None
        rule, parents, args, out = step
        pulls = rule.pulls
        if type(rule) is Alike:  # the bulk of most loops
            if len(args) == 1:
                key_a, part = parents[0], pulls[0](take(key), out, args[0])
                known[key_a] = take(key_a) + part if key_a in known else part
                return None
            g, (a, b), (key_a, key_b) = take(key), args, parents
            if key_a is not None:
                part = pulls[0](g, out, a, b)
                known[key_a] = take(key_a) + part if key_a in known else part
            if key_b is not None:
                part = pulls[1](g, out, a, b)
                known[key_b] = take(key_b) + part if key_b in known else part
            return None
        if not pulls:
            return rule.accumulate(cotangents, key, step)
        g, position = take(key), -1
        for parent in parents:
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
        cotangents = Cotangents()
        for key, seed in seeds:
            cotangents.add(key, seed)
        with np.errstate(all="ignore"):
            with self._arrays_as_the_pass_left_them():
                _puller(cotangents)(self.steps)
            results = [cotangents.known.get(id(each)) for each in self.inputs]
            # The puller refers to itself, so it is freed late.
            cotangents.known.clear()
            cotangents.owned.clear()
            has_nan = any(map(used_entries.has_nan, results))
            if not (cotangents.missing or has_nan):
                return results
            # Only the analysis of which entries are used can tell whether either one matters.
            graph, numbers = self._dependencies()
            inputs = range(len(self.inputs))
            missing = [each._replace(node=numbers[each.node]) for each in cotangents.missing]
            used_entries.refuse_if_missing_backward(graph, missing, inputs)
            if not has_nan:
                return results
            used = used_entries.sweep_used_entries_backward(
                graph, [(numbers[k], g) for k, g in seeds], Cotangents()
            )
            return list(map(used.known.get, inputs))

    def _dependencies(self) -> tuple[Tape, dict[Any, Any]]:
        """The steps that the adjoint visits, in the form that `reach` reads, and each key's place there."""
        found: list[tuple[int, Node]] = []

        def as_it_was(value: Any) -> Any:
            is_exposed = type(value) is np.ndarray and any(
                np.may_share_memory(value, a) for a, _ in self.written
            )
            return value.copy() if is_exposed else value

        def note(step: Any) -> None:
            if type(step) is not tuple:
                return _pull_several(step, note)
            rule, parents, args, out = step
            return found.append((id(step), (rule, parents, tuple(map(as_it_was, args)), as_it_was(out))))

        with self._arrays_as_the_pass_left_them():
            note([*self.inputs, *self.steps])
        numbers: dict[Any, Any] = {None: None} | {key: k for k, (key, _) in enumerate(reversed(found))}
        graph = Tape("reverse")
        for key, (rule, parents, args, out) in reversed(found):
            graph.nodes[numbers[key]] = (rule, tuple(numbers[each] for each in parents), args, out)
        return graph, numbers
