"""One call of a user's rule, as a node whose arguments and results are the leaves that have derivatives."""

import contextlib
import functools
import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, cast

import numpy as np

from ..core.aliases import Function
from ..core.context import context
from ..core.errors import HiddenValueError, InvalidTangentError, NoRuleError
from ..core.frames import definition, user_line, user_stack
from ..core.records import (
    CotangentStore,
    Missing,
    Node,
    Parents,
    Rule,
    Tape,
    Traced,
    raw,
    set_class,
    settled,
    top_tape,
)
from ..core.rule_kinds import Opaque, record_several
from ..core.tangents import Symbolic, force
from ..core.values import concrete, holds_traced, is_differentiable
from ..core.views import is_written
from ..structures import copied, leaves, map_leaves
from .audits import audit_cotangent, audit_value, same
from .origins import RuleOrigin, mark, mark_from_sweep
from .pairing import LeafTangent, conjugated, leaf_tangents, tangent_of, zeros_like
from .plain_calls import plain_copy


class _OptOut:
    def __repr__(self) -> str:
        return "opt_out"


opt_out = _OptOut()


class Suspended(Tape):
    """A tape whose custom rule is running, on values with the derivative taken off."""

    def record(self, rule: Rule, parents: Parents, args: tuple[Any, ...], out: Any) -> NoReturn:
        self.refuse_hidden_value(f"uses a differentiated value at {user_line()}")

    def refuse_hidden_value(self, deed: str) -> NoReturn:
        self.refuse(
            HiddenValueError(
                f"the rule for {self.running_rule} {deed} that is not among its arguments, so that value's "
                "derivative would be dropped. Pass it as a positional argument or make it a field, or "
                "wrap it in adcheck.stop_gradient."
            )
        )


class CustomCall(Opaque):
    decorator: str
    leading: tuple[None, ...]  # a place for what the rule takes before the primitive's arguments
    derivative_name: str

    def __init__(self, target: Any, rule: Function) -> None:
        self.compute, self.rule = target, rule
        self.stack = user_stack()

    @property
    def title(self) -> str:
        return f"the {self.decorator} for {self.name} ({definition(self.rule)})"

    @property
    def parameters(self) -> list[str]:
        """The names that the rule gives to the primitive's positional arguments."""
        return _positional_names(self.rule)[len(self.leading) :]

    @property
    def arguments(self) -> list[Any]:
        """The positional arguments as they were at the call, without their derivatives."""
        return [
            arg if primal is None else primal for arg, primal in zip(self.args, self.primals, strict=True)
        ]

    @property
    def differentiated(self) -> list[bool]:
        """Whether each leaf of `arguments` had a derivative."""
        pairs = zip(self.arguments, self.traced, strict=True)
        return [flag for arg, traced in pairs for flag in traced or [False] * len(leaves(arg))]

    def run(self, tape: Tape, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The traced result of the call, or `opt_out`."""
        try:
            return self._run(tape, args, kwargs)
        except Exception as error:
            mark(error, self._origin())
            raise

    def _run(self, tape: Tape, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.passed_by_position = len(args)
        given, keywords = self._bind(args, kwargs)
        if innermost_tape(keywords) is tape:
            deed = f"is given a differentiated value, by keyword only, at {user_line()},"
            self._while_suspended(tape, lambda suspended: suspended.refuse_hidden_value(deed))
        self.keywords = map_leaves(lambda leaf: copied(settled(leaf)), keywords)
        inputs, copies = self._unwrap(tape, given)
        leading = self._leading_arguments(tape, inputs)

        def call_rule(suspended: Suspended) -> Any:
            returned = self.rule(*leading, *self.args, **self.keywords)
            if returned is opt_out:
                return opt_out
            value, _ = self._pair(returned)
            if innermost_tape(value) is tape:
                suspended.refuse_hidden_value("returns a differentiated value")
            if context.audit is not None:
                audit_value(context.audit, self, value, lambda: self._plain_value(args, kwargs))
            return returned

        returned = self._while_suspended(tape, call_rule)
        if returned is opt_out:
            return opt_out
        value, derivative = returned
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
            is_plain_object = hasattr(arg, "__dict__") and not holds_traced([leaf for _, leaf in leaves(arg)])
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

    def _while_suspended(self, tape: Tape, work: Callable[[Suspended], Any]) -> Any:
        """Makes any use of this trace's values an error, since the rule cannot account for them.

        It is no context manager, whose cleanup an interrupt could put off until another trace is running.
        """
        active = context.tapes
        inner = {each: type(each) for each in (*active, tape) if each.level >= tape.level}
        try:
            context.tapes = tuple(each for each in active if each.level < tape.level)
            for each in inner:
                each.running_rule = f"{self.name} ({definition(self.rule)})"
                set_class(each, Suspended)
            return work(cast(Suspended, tape))
        finally:
            context.tapes = active
            for each, state in inner.items():
                set_class(each, state)

    @contextlib.contextmanager
    def _attributed(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            mark_from_sweep(error, self._origin())
            raise

    def _origin(self) -> RuleOrigin:
        return RuleOrigin(self.name, self.decorator, self.rule, self.stack)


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
        names = self.parameters + [""] * len(self.args)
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

    def accumulate(self, cotangents: CotangentStore, index: int, node: Node) -> None:
        for parent, leaf in zip(node.parents, self._argument_cotangents(cotangents.pop(index)), strict=True):
            assert parent is not None  # only traced leaves are on the node
            if leaf.array is not None:
                cotangents.add(parent, leaf.array)
            if leaf.marker is not None:
                cotangents.missing.append(Missing(parent, leaf.missing, leaf.marker, self.name))

    def used_by(self, masks: Sequence[Any]) -> list[Any]:
        return [_nonzero(leaf) for leaf in self._argument_cotangents(list(map(_generic, masks)))]


class ForwardCall(CustomCall):
    decorator, leading, derivative_name = "frule", (None,), "tangent"

    def _leading_arguments(self, tape: Tape, inputs: Sequence[Traced]) -> tuple[Any, ...]:
        assert tape.sweep is not None
        tape.sweep.advance()
        tangents = [tape.sweep.tangents.get(leaf.node) for leaf in inputs]
        self._moves = any(tangent is not None for tangent in tangents)
        return (self._tangent_argument(tangents),)

    def _keep(self, derivative: Any, tape: Tape, results: Sequence[Traced]) -> None:
        if results and self._moves:
            assert tape.sweep is not None and results[0].node is not None
            index = tape.nodes[results[0].node].parents[0]  # the node that holds all the results
            assert index is not None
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

    def moved_by(self, masks: Sequence[Any]) -> list[Any]:
        with self._attributed():
            return [_nonzero(leaf) for leaf in self._result_leaves(self._rerun(list(map(_generic, masks))))]


_signature = functools.lru_cache(maxsize=256)(inspect.signature)


@functools.lru_cache(maxsize=256)
def _positional_names(rule: Function) -> list[str]:
    return [each.name for each in _signature(rule).parameters.values() if each.kind < each.VAR_POSITIONAL]


def innermost_tape(value: object) -> Tape | None:
    """The innermost open trace that a leaf of `value` belongs to, or None."""
    return top_tape(settled(leaf) for _, leaf in leaves(value))


def _generic(mask: Any) -> Any:
    """Numbers on the marked entries that no linear map cancels by accident."""
    return None if mask is None else (mask * np.random.default_rng(0).uniform(1, 2, np.shape(mask)))[()]


def _nonzero(leaf: LeafTangent) -> Any:
    return None if leaf.array is None else np.asarray(concrete(leaf.array) != 0)
