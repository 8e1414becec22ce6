"""What a function's signature offers a search: defaults to move, and choices to try."""

import contextlib
import inspect
import typing
from functools import cached_property
from typing import Any, Literal

from adcheck.backends.base import Function, parameters_of
from adcheck.backends.detection import with_real_parameters
from adcheck.backends.variation import are_integers
from adcheck.options import FUNCTION_KEYS
from adcheck.problem import Problem


class Signature:
    def __init__(self, problem: Problem) -> None:
        self.given, self.parameters = problem, _parameters(with_real_parameters(problem.function))

    @cached_property
    def settable(self) -> dict[str, Any]:
        """The arguments and defaults that `options` leaves to the search, and their values."""
        given = self.given
        companions = [parameters_of(each) for each in given.given(FUNCTION_KEYS).values() if callable(each)]
        # A derivative that cannot be told of a default makes no claim about it.
        found = {
            name: each.default
            for name, each in self.parameters.items()
            if all(name in other for other in companions)
        }
        found |= {each.name: each.value for each in given.arguments}
        return {name: value for name, value in found.items() if name not in (given.options or {})}

    def choices(self, name: str) -> list[Any]:
        """The values that a parameter's annotation lists."""
        return _choices(self.parameters[name].annotation) if name in self.parameters else []

    def numeric_defaults(self) -> dict[str, Any]:
        passed = {each.name for each in self.given.arguments}
        return {
            name: value
            for name, value in self.settable.items()
            if (type(value) in (int, float) or are_integers(value))
            and name not in passed
            and not self.choices(name)
        }


def _parameters(function: Function) -> dict[str, inspect.Parameter]:
    """With their annotations evaluated, where those can be."""
    with contextlib.suppress(Exception):
        return dict(inspect.signature(function, eval_str=True).parameters)
    return parameters_of(function)


def _choices(annotation: Any) -> list[Any]:
    annotation = getattr(annotation, "__value__", annotation)  # a `type` statement's
    if typing.get_origin(annotation) is Literal:
        return list(typing.get_args(annotation))
    if annotation is bool:
        return [False, True]
    is_container = isinstance(origin := typing.get_origin(annotation), type) and hasattr(origin, "__iter__")
    return (
        [] if is_container else [choice for part in typing.get_args(annotation) for choice in _choices(part)]
    )
