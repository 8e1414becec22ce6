"""Primitives, and the choice between a user's rule and a primitive's body."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from ..core import registry
from ..core.aliases import Function
from ..core.errors import DifferentiationError, EscapeError, MissingRuleError, NoRuleError
from ..core.frames import name_of
from .calls import ForwardCall, ReverseCall, innermost_tape, opt_out
from .plain_calls import fails_plainly

F = TypeVar("F", bound=Function)

_CALLS = {"reverse": ReverseCall, "forward": ForwardCall}


def primitive(function: F) -> F:
    """Makes a function or method open to `rrule` and `frule`."""
    if not callable(function) or isinstance(function, type | staticmethod):
        raise TypeError(
            f"adcheck.primitive takes a function or method, not {function!r}. For a callable class, put it "
            "on __call__; put it below @staticmethod, @classmethod and @property."
        )

    @functools.wraps(function)
    def opened(*args: object, **kwargs: object) -> Any:
        if opened in registry.rules:
            return call_with_rules(opened, function, args, kwargs)
        return function(*args, **kwargs)

    # Refers to itself, because `functools.wraps` copies the attribute onto other wrappers.
    opened.adcheck_primitive = opened  # type: ignore[attr-defined]
    return opened  # type: ignore[return-value]


def rrule(target: Function) -> Callable[[F], F]:
    """Registers `rule(*args) -> (value, pullback)`; the pullback gives one cotangent per argument."""
    return _registrar(target, "reverse")


def frule(target: Function) -> Callable[[F], F]:
    """Registers `rule(tangents, *args) -> (value, tangent)`."""
    return _registrar(target, "forward")


def _registrar(target: object, mode: registry.Mode) -> Callable[[F], F]:
    if inspect.ismethod(target) and isinstance(target.__self__, type):
        target = target.__func__
    target = target.fget if isinstance(target, property) else target
    if not is_primitive(target) and not registry.is_numpy_function(target):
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


def is_primitive(function: object) -> bool:
    return getattr(function, "adcheck_primitive", None) is function


def rule_or_body(
    target: Function, mode: str, by_rule: Callable[[Function], object], by_body: Callable[[bool], object]
) -> Any:
    """The one choice between a user's rule for a mode and the primitive's body.

    `by_body(has_rule)` runs where there is no such rule, or where the rule returns `opt_out`.
    """
    rule = registry.rules.get(target, {}).get(mode)
    result = opt_out if rule is None else by_rule(rule)
    return by_body(rule is not None) if result is opt_out else result


def call_with_rules(target: Function, body: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Calls a primitive on behalf of the innermost trace among its arguments."""
    tape = innermost_tape((args, kwargs))
    if tape is None or tape.mode not in _CALLS:
        return body(*args, **kwargs)
    kind = _CALLS[tape.mode]

    def by_body(has_rule: bool) -> object:
        try:
            return body(*args, **kwargs)
        except Exception as error:
            wants_a_rule = isinstance(error, NoRuleError | EscapeError)
            if has_rule or (isinstance(error, DifferentiationError) and not wants_a_rule):
                raise
            if tape.refusal is None and fails_plainly(target, args, kwargs):
                raise
            tape.refusal = MissingRuleError(
                f"{name_of(target)} has no {kind.decorator}, and its body cannot be differentiated: "
                f"{tape.refusal or error}"
            )
            raise tape.refusal from error

    return rule_or_body(target, tape.mode, lambda rule: kind(target, rule).run(tape, args, kwargs), by_body)
