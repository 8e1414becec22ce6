"""Primitives, and calls of the rules that users give them."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from . import registry
from .auditing import audit_cotangent, audit_value, same
from .context import context
from .errors import DifferentiationError, EscapeError, InvalidTangentError, MissingRuleError, NoRuleError
from .frames import definition, name_of, user_line, user_stack
from .pairing import LeafTangent, conjugated, leaf_tangents, tangent_of
from .reach import Missing
from .rule import Rule, record_several
from .structures import leaves, map_leaves
from .tangents import Symbolic
from .tape import Node, Suspended, Tape, settled
from .traced import Traced, concrete, is_differentiable, raw, set_class, top_tape

F = TypeVar("F", bound=Callable[..., Any])

_DECORATORS = {"reverse": "rrule", "forward": "frule"}


class _OptOut:
    def __repr__(self) -> str:
        return "opt_out"


opt_out = _OptOut()


def primitive(function: F) -> F:
    """Makes a function or method open to `rrule` and `frule`."""
    if not callable(function) or isinstance(function, type | staticmethod):
        raise TypeError(
            f"adcheck.primitive takes a function or method, not {function!r}. For a callable class, put it "
            "on __call__; put it below @staticmethod, @classmethod and @property."
        )

    @functools.wraps(function)
    def opened(*args: Any, **kwargs: Any) -> Any:
        if opened in registry.rules:
            return call_with_rules(opened, function, args, kwargs)
        return function(*args, **kwargs)

    # Refers to itself, because `functools.wraps` copies the attribute onto other wrappers.
    opened.adcheck_primitive = opened  # type: ignore[attr-defined]
    return opened  # type: ignore[return-value]


def rrule(target: Callable[..., Any]) -> Callable[[F], F]:
    """Registers `rule(*args) -> (value, pullback)`; the pullback gives one cotangent per argument."""
    return _registrar(target, "reverse")


def frule(target: Callable[..., Any]) -> Callable[[F], F]:
    """Registers `rule(tangents, *args) -> (value, tangent)`."""
    return _registrar(target, "forward")


def _registrar(target: Any, mode: registry.Mode) -> Callable[[F], F]:
    if inspect.ismethod(target) and isinstance(target.__self__, type):
        target = target.__func__
    target = target.fget if isinstance(target, property) else getattr(target, "adcheck_original", target)
    if getattr(target, "adcheck_primitive", None) is not target and not registry.is_numpy_function(target):
        if inspect.ismethod(target):
            advice = (
                f"Name the method through its class, as {name_of(target)}, and mark it @adcheck.primitive"
            )
        elif isinstance(target, type) or not hasattr(target, "__name__"):
            owner = target if isinstance(target, type) else type(target)
            advice = f"Put the rule on {owner.__name__}.__call__, and mark that @adcheck.primitive"
        else:
            advice = (
                "Mark it @adcheck.primitive, as its outermost decorator, or wrap it in a function that is"
            )
        raise TypeError(f"{name_of(target)} is not a primitive, so a rule for it would never run. {advice}.")

    def register(rule: F) -> F:
        registry.register(registry.Registration(target, mode, rule))
        return rule

    return register


def call_with_rules(
    target: Any, body: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    tape = top_tape(settled(leaf) for _, leaf in leaves((args, kwargs)))
    if tape is None or not tape.differentiates:
        return body(*args, **kwargs)
    rule = registry.rules[target].get(tape.mode)
    if rule is not None:
        result = CustomCall(target, rule, tape).run(args, kwargs)
        return body(*args, **kwargs) if result is opt_out else result
    try:
        return body(*args, **kwargs)
    except Exception as error:
        if isinstance(error, DifferentiationError) and not isinstance(error, NoRuleError | EscapeError):
            raise
        tape.refusal = MissingRuleError(
            f"{name_of(target)} has no {_DECORATORS.get(tape.mode, 'rule')}, and its body cannot be "
            f"differentiated: {tape.refusal or error}"
        )
        raise tape.refusal from error


class CustomCall(Rule):
    """One call of a user's rule. Its node's arguments and results are the leaves that have derivatives."""

    def __init__(self, target: Any, rule: Callable[..., Any], tape: Tape) -> None:
        self.compute, self.rule, self.mode = target, rule, tape.mode
        self.stack = user_stack()
        self._tape: Any = tape

    @property
    def title(self) -> str:
        return f"the {_DECORATORS[self.mode]} for {self.name} ({definition(self.rule)})"

    def _plain_value(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        args, kwargs = map_leaves(lambda leaf: _copied(raw(leaf)), (args, kwargs))
        return self.compute(*args, **kwargs)

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        tape, self.required = self._tape, len(args)
        del self._tape  # the tape's nodes will refer to this call
        given, keywords = self._bind(args, kwargs)
        if top_tape(settled(leaf) for _, leaf in leaves(keywords)) is tape:
            with self._suspended(tape):
                tape.refuse_hidden_value(
                    f"is given a differentiated value, by keyword only, at {user_line()},"
                )
        originals = [leaf for _, leaf in leaves(given)]
        self.traced = [isinstance(leaf, Traced) and leaf.tape is tape for leaf in originals]
        inputs = [leaf for leaf, traced in zip(originals, self.traced, strict=True) if traced]
        parents, values = tuple(leaf.node for leaf in inputs), tuple(leaf.value for leaf in inputs)

        # The rule gets copies: its pullback may read them after the caller has changed the originals.
        def unwrapped(leaf: Any) -> Any:
            return _copied(leaf.value if isinstance(leaf, Traced) and leaf.tape is tape else settled(leaf))

        self.args = tuple(
            map_leaves(unwrapped, arg) if _holds_traced(arg) else unwrapped(arg) for arg in given
        )
        self.keywords = map_leaves(settled, keywords)
        if self.mode == "forward":
            tape.sweep.advance()
            first = [self._tangent_argument([tape.sweep.tangents.get(parent) for parent in parents])]
        with self._suspended(tape):
            returned = self.rule(*(first if self.mode == "forward" else ()), *self.args, **self.keywords)
            if returned is opt_out:
                return opt_out
            value, derivative = self._pair(returned)
            if top_tape(settled(leaf) for _, leaf in leaves(value)) is tape:
                tape.refuse_hidden_value("returns a differentiated value")
            self._reconcile(originals, tape)
            if context.audit is not None:
                audit_value(context.audit, self, value, functools.partial(self._plain_value, args, kwargs))
        self.value = map_leaves(lambda leaf: _copied(settled(leaf)), value, copy_all=True)
        return self._record(tape, parents, values, derivative)

    def _record(self, tape: Tape, parents: tuple[int, ...], values: tuple[Any, ...], derivative: Any) -> Any:
        outputs = [leaf for _, leaf in leaves(self.value)]
        self.differentiable = [is_differentiable(leaf) for leaf in outputs]
        results = record_several(tape, self, parents, values, tuple(filter(is_differentiable, outputs)))
        if self.mode == "reverse":
            self.pullback = derivative
        elif results:
            index = tape.nodes[results[0].node][1][0]
            assert index is not None
            tape.sweep.tangents[index] = self._result_tangents(derivative, index, tape.sweep.missing)
            tape.sweep.position = index + 1
        remaining = iter(results)
        return map_leaves(lambda leaf: next(remaining) if is_differentiable(leaf) else leaf, self.value)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The same arguments by position, however the caller chose to pass them."""
        leading = (None,) if self.mode == "forward" else ()
        try:
            bound = _signature(self.rule).bind(*leading, *args, **kwargs)
        except TypeError as error:
            takes = "the tangents and then " if leading else ""
            raise TypeError(f"{self.title} must take {takes}the arguments of {self.name}: {error}") from None
        bound.apply_defaults()
        return bound.args[len(leading) :], bound.kwargs

    def _pair(self, returned: Any) -> tuple[Any, Any]:
        second = "pullback" if self.mode == "reverse" else "tangent"
        if not (
            type(returned) is tuple and len(returned) == 2 and (second == "tangent" or callable(returned[1]))
        ):
            raise InvalidTangentError(f"{self.title} must return (value, {second}) or adcheck.opt_out")
        return returned

    def _reconcile(self, originals: list[Any], tape: Tape) -> None:
        """Hands a rule's writes to a constant on to the caller, and refuses those to anything else."""
        for original, (_, copy), traced in zip(originals, leaves(self.args), self.traced, strict=False):
            if isinstance(copy, np.ndarray) and copy is not original and not same(copy, original):
                if traced:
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

    def _argument_cotangents(self, g: Sequence[Any]) -> list[LeafTangent]:
        """Runs the pullback, and returns one cotangent for each traced leaf of the arguments."""

        def cotangent() -> Any:
            arrays = (_copied(conjugated(item)) for item in g)
            return tangent_of(
                self.value, (next(arrays) if d else None for d in self.differentiable), dense=False
            )

        with self._attributed():
            given = cotangent()
            returned = self.pullback(given)
            if isinstance(returned, Symbolic) and len(self.args) == 1:
                returned = (returned,)
            found = self._split(returned)
        if context.audit is not None:
            audit_cotangent(context.audit, self, given, cotangent())
        return [leaf._replace(array=conjugated(leaf.array)) for leaf in found]

    def _split(self, returned: Any) -> list[LeafTangent]:
        names = [*_signature(self.rule).parameters, *[None] * len(self.args)]
        flags = iter(self.traced)
        wanted = [[next(flags) for _ in leaves(arg)] for arg in self.args]
        # Trailing constants that the caller left out, or passed by keyword, need no cotangent.
        needed = max(self.required, *(position + 1 for position, each in enumerate(wanted) if any(each)))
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
        found = []
        for position, (arg, part, want) in enumerate(zip(self.args, returned, wanted, strict=False)):
            subject = f"in {self.title}, the cotangent of {names[position] or f'argument {position + 1}'}"
            found += [
                leaf for leaf, w in zip(leaf_tangents(arg, part, want, subject), want, strict=True) if w
            ]
        return found

    def pull(self, g: Any, out: Any, args: Sequence[Any], wanted: Sequence[bool]) -> Sequence[Any]:
        return [leaf.array for leaf in self._argument_cotangents(g)]

    def accumulate(self, cotangents: Any, index: int, node: Node) -> None:
        for parent, leaf in zip(node[1], self._argument_cotangents(cotangents.pop(index)), strict=True):
            if leaf.array is not None:
                cotangents.add(parent, leaf.array)
            if leaf.marker is not None and parent is not None:
                cotangents.missing.append(Missing(parent, leaf.missing, leaf.marker, self.name))

    def _tangent_argument(self, tangents: Sequence[Any]) -> tuple[Any, ...]:
        remaining = iter(tangents)
        arrays = (_copied(next(remaining)) if traced else None for traced in self.traced)
        return tuple(tangent_of(arg, arrays, dense=False) for arg in self.args)

    def _result_leaves(self, tangent: Any) -> list[LeafTangent]:
        found = leaf_tangents(
            self.value, tangent, self.differentiable, f"in {self.title}, the result's tangent"
        )
        return [leaf for leaf, wanted in zip(found, self.differentiable, strict=True) if wanted]

    def _result_tangents(self, tangent: Any, index: int, missing: list[Missing]) -> tuple[Any, ...]:
        found = self._result_leaves(tangent)
        for marker in dict.fromkeys(leaf.marker for leaf in found if leaf.marker is not None):
            masks = [leaf.missing if leaf.marker is marker else None for leaf in found]
            missing.append(Missing(index, masks, marker, self.name))
        return tuple(leaf.array for leaf in found)

    def _rerun(self, tangents: Sequence[Any]) -> Any:
        with self._attributed():
            return self._pair(self.rule(self._tangent_argument(tangents), *self.args, **self.keywords))[1]

    def push_noting_missing(self, tangents: Sequence[Any], index: int, missing: list[Missing]) -> Any:
        return self._result_tangents(self._rerun(tangents), index, missing)

    def push(self, tangents: Sequence[Any], out: Any, args: Sequence[Any]) -> Any:
        return self.push_noting_missing(tangents, 0, [])

    def reach_backward(self, masks: Sequence[Any]) -> list[Any]:
        return [_nonzero(leaf) for leaf in self._argument_cotangents(list(map(_generic, masks)))]

    def reach_forward(self, masks: Sequence[Any]) -> list[Any]:
        return [_nonzero(leaf) for leaf in self._result_leaves(self._rerun(list(map(_generic, masks))))]


_signature = functools.lru_cache(maxsize=256)(inspect.signature)


def _holds_traced(value: Any) -> bool:
    return any(isinstance(leaf, Traced) for _, leaf in leaves(value))


def _copied(value: Any) -> Any:
    return value.copy("K") if isinstance(value, np.ndarray) else value


def _generic(mask: Any) -> Any:
    """Numbers on the marked entries that no linear map cancels by accident."""
    return None if mask is None else (mask * np.random.default_rng(0).uniform(1, 2, np.shape(mask)))[()]


def _nonzero(leaf: LeafTangent) -> Any:
    return None if leaf.array is None else np.asarray(concrete(leaf.array) != 0)
