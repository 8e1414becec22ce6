"""One call of a user's rule, as a node whose arguments and results are the leaves that have derivatives."""

import contextlib
import functools
import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..core.context import context
from ..core.errors import InvalidTangentError, NoRuleError
from ..core.frames import definition, user_line, user_stack
from ..core.rule import Rule, record_several
from ..core.tangents import Symbolic, force
from ..core.tape import Node, Suspended, Tape, settled
from ..core.traced import Traced, concrete, is_differentiable, raw, set_class, top_tape
from ..core.used_entries import Missing
from ..core.views import is_written
from ..structures import copied, leaves, map_leaves
from .audits import audit_cotangent, audit_value, same
from .pairing import LeafTangent, conjugated, leaf_tangents, tangent_of, zeros_like
from .plain_calls import plain_copy


class _OptOut:
    def __repr__(self) -> str:
        return "opt_out"


opt_out = _OptOut()


class CustomCall(Rule):
    decorator: str
    leading: tuple[None, ...]  # a place for what the rule takes before the primitive's arguments
    derivative_name: str

    def __init__(self, target: Any, rule: Callable[..., Any]) -> None:
        self.compute, self.rule = target, rule
        self.stack = user_stack()

    @property
    def title(self) -> str:
        return f"the {self.decorator} for {self.name} ({definition(self.rule)})"

    def run(self, tape: Tape, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.passed_by_position = len(args)
        given, keywords = self._bind(args, kwargs)
        if innermost_tape(keywords) is tape:
            with self._suspended(tape):
                tape.refuse_hidden_value(
                    f"is given a differentiated value, by keyword only, at {user_line()},"
                )
        self.keywords = map_leaves(lambda leaf: copied(settled(leaf)), keywords)
        inputs, copies = self._unwrap(tape, given)
        leading = self._leading_arguments(tape, inputs)
        with self._suspended(tape):
            returned = self.rule(*leading, *self.args, **self.keywords)
            if returned is opt_out:
                return opt_out
            value, derivative = self._pair(returned)
            if innermost_tape(value) is tape:
                tape.refuse_hidden_value("returns a differentiated value")
            if context.audit is not None:
                audit_value(context.audit, self, value, lambda: self._plain_value(args, kwargs))
        self._hand_back_writes(tape, copies)
        self.value = map_leaves(lambda leaf: copied(settled(leaf)), value, copy_all=True)
        outputs = [leaf for _, leaf in leaves(self.value)]
        self.differentiable = [is_differentiable(leaf) for leaf in outputs]
        parents, values = tuple(leaf.node for leaf in inputs), tuple(leaf.value for leaf in inputs)
        results = record_several(tape, self, parents, values, tuple(filter(is_differentiable, outputs)))
        self._keep(derivative, tape, results)
        remaining = iter(results)
        return map_leaves(
            lambda leaf: next(remaining) if is_differentiable(leaf) else copied(leaf),
            self.value,
            copy_all=True,
        )

    def _leading_arguments(self, tape: Tape, inputs: Sequence[Traced]) -> tuple[Any, ...]:
        return ()

    def _keep(self, derivative: Any, tape: Tape, results: Sequence[Traced]) -> None:
        raise NotImplementedError

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The same arguments by position, however the caller chose to pass them."""
        try:
            bound = _signature(self.rule).bind(*self.leading, *args, **kwargs)
        except TypeError as error:
            takes = "the tangents and then " if self.leading else ""
            raise TypeError(f"{self.title} must take {takes}the arguments of {self.name}: {error}") from None
        bound.apply_defaults()
        return bound.args[len(self.leading) :], bound.kwargs

    def _unwrap(self, tape: Tape, given: tuple[Any, ...]) -> tuple[list[Traced], list[tuple[Any, Any]]]:
        """Takes this trace's derivative off the arguments. Returns its values, and each array with its copy.

        The rule gets copies, as its pullback may read them after the caller has changed the originals.
        """
        inputs, copies = [], []

        def unwrapped(leaf: Any) -> Any:
            value = settled(leaf)
            if is_input := isinstance(value, Traced) and value.tape is tape:
                inputs.append(value)
            self.traced[-1].append(is_input)
            copy = copied(value.value if is_input else value)
            if isinstance(copy, np.ndarray):
                copies.append((leaf, copy))
            return copy

        self.args: list[Any] = []
        self.traced: list[list[bool]] = []
        self.primals: list[Any] = []  # as they were, should the rule add or replace fields
        for arg in given:
            self.traced.append([])
            is_plain_object = hasattr(arg, "__dict__") and not _holds_traced(arg)
            self.args.append(arg if is_plain_object else map_leaves(unwrapped, arg))
            self.primals.append(map_leaves(raw, arg, copy_all=True) if any(self.traced[-1]) else None)
        return inputs, copies

    def _pair(self, returned: Any) -> tuple[Any, Any]:
        if type(returned) is tuple and len(returned) == 2 and (self.leading or callable(returned[1])):
            return returned
        raise InvalidTangentError(
            f"{self.title} must return (value, {self.derivative_name}) or adcheck.opt_out"
        )

    def _plain_value(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        args, kwargs = plain_copy((args, kwargs))
        return self.compute(*args, **kwargs)

    def _hand_back_writes(self, tape: Tape, copies: list[tuple[Any, Any]]) -> None:
        """Hands a rule's writes to a constant on to the caller, and refuses those to anything else."""
        for original, copy in copies:
            # In a recording, a write counts even if it happens to change nothing at this point.
            if not same(copy, original) or is_written(copy):
                if innermost_tape(original) is tape:
                    tape.refuse(
                        NoRuleError(
                            f"{self.title} writes to its argument, called at {user_line()}, and a rule "
                            "cannot describe that. Work on a copy, and return the result."
                        )
                    )
                original[...] = copy

    @contextlib.contextmanager
    def _suspended(self, tape: Tape) -> Iterator[None]:
        """Makes any use of this trace's values an error, since the rule cannot account for them."""
        active = context.tapes
        context.tapes = [each for each in active if each.level < tape.level]
        inner = {each: type(each) for each in (*active, tape) if each.level >= tape.level}
        for each in inner:
            each.running_rule = f"{self.name} ({definition(self.rule)})"
            set_class(each, Suspended)
        try:
            yield
        finally:
            context.tapes = active
            for each, state in inner.items():
                set_class(each, state)

    @contextlib.contextmanager
    def _attributed(self) -> Iterator[None]:
        """A sweep runs long after the call, so its errors carry the call's own stack."""
        try:
            yield
        except Exception as error:
            if not hasattr(error, "forward_frames"):
                error.forward_frames = self.stack  # type: ignore[attr-defined]
                if self.stack:
                    error.add_note(f"{self.name} was called at {self.stack[-1]}")
            raise


class ReverseCall(CustomCall):
    decorator, leading, derivative_name = "rrule", (), "pullback"

    def _keep(self, derivative: Any, tape: Tape, results: Sequence[Traced]) -> None:
        self.pullback = derivative

    def _argument_cotangents(self, g: Sequence[Any]) -> list[LeafTangent]:
        """Runs the pullback, and returns one cotangent for each traced leaf of the arguments."""

        def cotangent() -> Any:
            arrays = (copied(conjugated(item)) for item in g)
            return tangent_of(
                self.value, (next(arrays) if d else None for d in self.differentiable), dense=False
            )

        with self._attributed():
            given = cotangent()
            returned = force(self.pullback(given))
            if isinstance(returned, Symbolic) and len(self.args) == 1:
                returned = (returned,)
            found = self._split(returned)
        if context.audit is not None:
            audit_cotangent(context.audit, self, given, cotangent())
        return [leaf._replace(array=conjugated(leaf.array)) for leaf in found]

    def _split(self, returned: Any) -> list[LeafTangent]:
        parameters = _signature(self.rule).parameters.values()
        names = [each.name for each in parameters if each.kind < each.VAR_POSITIONAL] + [""] * len(self.args)
        # Trailing constants that the caller left out, or passed by keyword, need no cotangent.
        needed = max(self.passed_by_position, *(k + 1 for k, traced in enumerate(self.traced) if any(traced)))
        if not isinstance(returned, tuple | list) or not needed <= len(returned) <= len(self.args):
            gave = (
                f"{len(returned)}"
                if isinstance(returned, tuple | list)
                else f"a {type(raw(returned)).__name__}"
            )
            raise InvalidTangentError(
                f"the pullback of {self.title} must return a tuple with one cotangent per argument "
                f"({len(self.args)}), but returned {gave}"
            )
        found: list[LeafTangent] = []
        for k, (primal, part, traced) in enumerate(zip(self.primals, returned, self.traced, strict=False)):
            if any(traced):
                subject = f"in {self.title}, the cotangent of {names[k] or f'argument {k + 1}'}"
                found += itertools.compress(leaf_tangents(primal, part, traced, subject), traced)
        return found

    def pull(self, g: Any, out: Any, args: Sequence[Any], wanted: Sequence[bool]) -> Sequence[Any]:
        return [leaf.array for leaf in self._argument_cotangents(g)]

    def accumulate(self, cotangents: Any, index: int, node: Node) -> None:
        for parent, leaf in zip(node[1], self._argument_cotangents(cotangents.pop(index)), strict=True):
            if leaf.array is not None:
                cotangents.add(parent, leaf.array)
            if leaf.marker is not None and parent is not None:
                cotangents.missing.append(Missing(parent, leaf.missing, leaf.marker, self.name))

    def reach_backward(self, masks: Sequence[Any]) -> list[Any]:
        return [_nonzero(leaf) for leaf in self._argument_cotangents(list(map(_generic, masks)))]


class ForwardCall(CustomCall):
    decorator, leading, derivative_name = "frule", (None,), "tangent"

    def _leading_arguments(self, tape: Tape, inputs: Sequence[Traced]) -> tuple[Any, ...]:
        tape.sweep.advance()
        tangents = [tape.sweep.tangents.get(leaf.node) for leaf in inputs]
        self._moves = any(tangent is not None for tangent in tangents)
        return (self._tangent_argument(tangents),)

    def _keep(self, derivative: Any, tape: Tape, results: Sequence[Traced]) -> None:
        if results and self._moves:
            index: Any = tape.nodes[results[0].node][1][0]
            with self._attributed():
                tape.sweep.tangents[index] = self._result_tangents(derivative, index, tape.sweep.missing)

    def _tangent_argument(self, tangents: Sequence[Any]) -> tuple[Any, ...]:
        """Only a constant gets a symbolic zero, so a rule sees the same types whichever input moves."""
        remaining = iter(tangents)

        def arrays(primal: Any, traced: list[bool]) -> Iterator[Any]:
            for (_, leaf), is_input in zip(leaves(primal), traced, strict=True):
                tangent = next(remaining) if is_input else None
                yield zeros_like(leaf) if is_input and tangent is None else copied(tangent)

        return tuple(
            tangent_of(primal, arrays(primal, traced), dense=False)
            if any(traced)
            else tangent_of(arg, itertools.repeat(None), dense=False)
            for arg, primal, traced in zip(self.args, self.primals, self.traced, strict=True)
        )

    def _result_leaves(self, tangent: Any) -> list[LeafTangent]:
        found = leaf_tangents(
            self.value, tangent, self.differentiable, f"in {self.title}, the result's tangent"
        )
        return list(itertools.compress(found, self.differentiable))

    def _result_tangents(self, tangent: Any, index: int, missing: list[Missing]) -> tuple[Any, ...]:
        found = self._result_leaves(tangent)
        for marker in dict.fromkeys(leaf.marker for leaf in found if leaf.marker is not None):
            masks = [leaf.missing if leaf.marker is marker else None for leaf in found]
            missing.append(Missing(index, masks, marker, self.name))
        return tuple(leaf.array for leaf in found)

    def _rerun(self, tangents: Sequence[Any]) -> Any:
        return self._pair(self.rule(self._tangent_argument(tangents), *self.args, **self.keywords))[1]

    def push_noting_missing(self, tangents: Sequence[Any], index: int, missing: list[Missing]) -> Any:
        with self._attributed():
            return self._result_tangents(self._rerun(tangents), index, missing)

    def push(self, tangents: Sequence[Any], out: Any, args: Sequence[Any]) -> Any:
        return self.push_noting_missing(tangents, 0, [])

    def reach_forward(self, masks: Sequence[Any]) -> list[Any]:
        return [_nonzero(leaf) for leaf in self._result_leaves(self._rerun(list(map(_generic, masks))))]


_signature = functools.lru_cache(maxsize=256)(inspect.signature)


def innermost_tape(value: Any) -> Any:
    """The innermost open trace that a leaf of `value` belongs to, or None."""
    return top_tape(settled(leaf) for _, leaf in leaves(value))


def _holds_traced(value: Any) -> bool:
    return any(isinstance(leaf, Traced) for _, leaf in leaves(value))


def _generic(mask: Any) -> Any:
    """Numbers on the marked entries that no linear map cancels by accident."""
    return None if mask is None else (mask * np.random.default_rng(0).uniform(1, 2, np.shape(mask)))[()]


def _nonzero(leaf: LeafTangent) -> Any:
    return None if leaf.array is None else np.asarray(concrete(leaf.array) != 0)
