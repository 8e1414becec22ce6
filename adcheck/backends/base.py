"""What all backends share: which arguments are inputs, and how the user's functions are called."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from adcheck.problem import Argument, Problem
from adcheck.results import Mismatch
from adcheck_engine.extend import float_leaves
from adcheck_engine.structures import copied, is_structure, map_leaves

Function = Callable[..., Any]
Context = contextlib.AbstractContextManager[Any]
# One array, or None for zero, for each floating-point leaf of the inputs or of the output.
Leaves = Sequence[Any]

OWN_FIELDS_UNCHECKED = "the function's own fields are not checked, since `reference` has no such fields"


class Derivative(NamedTuple):
    """A claimed derivative at one point. Cotangents follow PyTorch's complex convention."""

    pull: Callable[[Leaves], Leaves] | None = None
    push: Callable[[Leaves], Leaves] | None = None
    value: Any = None  # the function's value as the backend computed it, if it did
    dtypes: Sequence[Any] = ()  # that the claim came in, where they need not be the inputs'


class Backend:
    """Its functions take one value for each of `inputs`."""

    differentiates_fields = True
    derivatives: Sequence[str] = ("gradient",)
    differentiates_cotangent = False  # whether `linearize` takes "cotangent", for the second order
    only_forward = False  # then `linearize_again` takes tangents, and not cotangents

    @staticmethod
    def scenario_context(stated: set[str]) -> Context:
        return contextlib.nullcontext()

    def __init__(self, name: str, problem: Problem) -> None:
        self.name, self.problem = name, problem
        self.notes: list[str] = []
        self.arguments = _in_parameter_order(problem.function, problem.arguments)
        self.inputs = [argument for argument in self.arguments if argument.differentiated]
        self.function = self.reference = self._of_inputs(problem.function)
        has_fields = is_structure(problem.function) and bool(float_leaves(problem.function))
        if callable(problem.reference):
            self.reference = self._of_inputs(problem.reference)
            if has_fields and self.differentiates_fields:
                self.notes.append(OWN_FIELDS_UNCHECKED)
        elif has_fields and self.differentiates_fields:
            self.inputs.insert(0, Argument(name="self", value=problem.function))
            self.function = self.reference = self._caller(problem.function)

    def session(self) -> Context:
        """Encloses all the checks of one problem."""
        return contextlib.nullcontext()

    def linearize(self, derivative: str, values: Sequence[Any], output: Any) -> Derivative:
        """The claim named `derivative`. `output` has the shapes and dtypes of the function's value."""
        raise NotImplementedError

    def linearize_again(self, values: Sequence[Any], seeds: Sequence[Leaves]) -> Derivative:
        """The derivative of the list of products of the first derivative with each of `seeds`."""
        raise NotImplementedError

    def check_contract(self, derivative: str) -> list[str]:
        """Notes on a claim that passed. Raises `InvalidTangentError` if it breaks a rule of its framework."""
        return []

    def cause(self, derivative: str, mismatch: Mismatch) -> str:
        """Why an entry is wrong, if the backend knows."""
        return ""

    def _of_inputs(self, function: Function) -> Function:
        return functools.partial(self._caller(function), function)

    def _caller(self, like: Function) -> Function:
        """Calls a function that has the parameters of `like`. A compiled gradient guards all it captures."""
        slots = [(each.differentiated, each.by_name and each.name, each.value) for each in self.arguments]
        adapt = _adapter(self.problem.function, like, [name for _, name, _ in slots if name])

        def call(function: Function, *values: Any) -> Any:
            remaining, positional, named = iter(values), [], {}
            for differentiated, name, constant in slots:
                value = next(remaining) if differentiated else _copied_constant(constant)
                if name:
                    named[name] = value
                else:
                    positional.append(value)
            if adapt is None:
                return function(*positional, *remaining, **named)
            return adapt(function, positional, named, list(remaining))

        return call


def _copied_constant(constant: Any) -> Any:
    if type(constant) in (list, tuple, dict):
        return map_leaves(_copied_constant, constant, copy_all=True) if _is_plain(constant) else constant
    return copied(constant)


def _is_plain(container: Any) -> bool:
    """Objects are shared rather than copied: a model or a connection may not survive a copy."""
    items = container.values() if type(container) is dict else container
    return all(
        _is_plain(item) if type(item) in (list, tuple, dict) else not is_structure(item) for item in items
    )


def parameters_of(function: Function) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except ValueError:  # a compiled function may have no signature
        return {}


def _in_parameter_order(function: Function, arguments: Sequence[Argument]) -> list[Argument]:
    """A derivative's results follow the function's parameters, however the arguments were listed."""
    if sum(argument.by_name for argument in arguments) < 2:
        return sorted(arguments, key=lambda argument: argument.by_name)
    places = {name: place for place, name in enumerate(parameters_of(function))}
    return sorted(arguments, key=lambda each: places.get(each.name, len(places)) if each.by_name else -1)


def _adapter(function: Function, other: Function, names: Sequence[str]) -> Function | None:
    """How to give `other` the arguments that `function` takes by name, and then some further ones."""
    if other is function or not names:
        return None
    parameters = parameters_of(other)

    def by_name(other: Function, positional: list[Any], named: dict[str, Any], further: list[Any]) -> Any:
        free = [each for each in list(parameters.values())[len(positional) :] if each.name not in named]
        if any(each.kind is each.VAR_POSITIONAL for each in free) or len(free) < len(further):
            return by_position(other, positional, named, further)
        required = [each for each in free if each.default is each.empty and each.kind is not each.VAR_KEYWORD]
        takers = (required if len(required) >= len(further) else free)[::-1]
        return other(
            *positional,
            **named,
            **{each.name: value for each, value in zip(takers, further[::-1], strict=False)},
        )

    def by_position(other: Function, positional: list[Any], named: dict[str, Any], further: list[Any]) -> Any:
        bound = inspect.signature(function).bind_partial(*positional, **named)
        return other(*bound.args, *further, **bound.kwargs)

    return by_name if all(name in parameters for name in names) else by_position
