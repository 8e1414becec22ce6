"""What a function's signature offers a search: defaults to move, and choices to try."""

import inspect
from functools import cached_property
from typing import Any

from adcheck.backends.base import Function, parameters_of
from adcheck.backends.detection import with_real_parameters
from adcheck.options import FUNCTION_KEYS
from adcheck.problem import Argument, Problem
from adcheck.searching.annotations import Unknown, choices_of


class Signature:
    def __init__(self, problem: Problem) -> None:
        self.given, self._function = problem, with_real_parameters(problem.function)
        self.parameters = parameters_of(self._function)

    @cached_property
    def settable(self) -> dict[str, Any]:
        """The arguments and defaults that `options` leaves to the search, and their values."""
        given = self.given
        companions = [each for each in given.given(FUNCTION_KEYS).values() if callable(each)]
        # A derivative that cannot be told of a default makes no claim about it.
        found = {
            name: each.default
            for name, each in self.parameters.items()
            if each.default is not each.empty and all(_takes(other, name) for other in companions)
        }
        found |= {each.name: each.value for each in given.arguments}
        return {name: value for name, value in found.items() if name not in (given.options or {})}

    def _listed(self, name: str) -> list[Any]:
        return choices_of(self.parameters[name].annotation, self._function) if name in self.parameters else []

    def choices(self, name: str) -> list[Any]:
        """The values that a parameter's annotation lists."""
        return [each for each in self._listed(name) if each is not Unknown]

    @property
    def unread(self) -> list[str]:
        """The texts whose annotation may list other values, but cannot be resolved."""
        texts = (name for name, value in self.settable.items() if isinstance(value, str))
        return [name for name in texts if Unknown in self._listed(name)]

    def defaults(self) -> list[Argument]:
        """As the constants that they would be if they were passed, unless their values are listed."""
        passed = {each.name for each in self.given.arguments}
        return [
            by_name(name, value)
            for name, value in self.settable.items()
            if name not in passed and not self.choices(name)
        ]


def by_name(name: str, value: Any) -> Argument:
    return Argument(name=name, value=value, differentiated=False, is_stated_constant=True, by_name=True)


def _takes(function: Function, name: str) -> bool:
    parameters = parameters_of(with_real_parameters(function))
    return name in parameters or any(
        each.kind is inspect.Parameter.VAR_KEYWORD for each in parameters.values()
    )
