"""What all backends share: which arguments are inputs, and how the user's functions are called."""

import contextlib
import functools
import inspect
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from adcheck.backends.breaches import Breaches
from adcheck.leaves import fresh_copy, is_plain_numbers, is_subclassed, refuse_wrapped_units, unopened
from adcheck.options import SECOND_ORDER
from adcheck.problem import Argument, InvalidProblem, Problem
from adcheck.results import Mismatch
from adcheck_engine.extend import float_leaves, is_differentiable
from adcheck_engine.structures import is_structure, leaves, map_leaves, path_text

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
    is_one_matrix: bool = False  # `pull` and `push` come from the same numbers, so one vouches for both

    @property
    def independent(self) -> bool:
        return bool(self.pull and self.push) and not self.is_one_matrix


class Source(NamedTuple):
    """Where a function is defined."""

    name: str
    file: str
    line: int


class CustomRule(NamedTuple):
    name: str
    code: tuple[Any, ...]  # the operation and then its rules, each as a function, a class or a `Source`


class Backend:
    """Its functions take one value for each of `inputs`."""

    derivatives: Sequence[str] = ("gradient",)  # the first derivatives that it claims
    differentiates_fields = True
    keeps_subclasses = False  # whether a masked array or the like reaches the function as it was given
    engine_rules: Literal["reverse", "forward"] | None = None  # the kind of adcheck's custom rules it runs
    differentiates_cotangent = False  # whether `linearize` takes "cotangent", for the second order
    only_forward = False  # then `linearize_again` takes tangents, and not cotangents
    rounds_saved_results = (
        False  # whether it can round what the forward saves for the backward, for `against`
    )

    # For a baseline, which wants the numbers of a derivative that is known to break a rule or to misfit.
    is_lenient = False
    latest_claim: Any = None  # what a hand-written derivative returned, while `is_lenient`

    def __init__(self, name: str, problem: Problem) -> None:
        self.name, self.problem = name, problem
        self.notes: list[str] = []
        self.breaches = Breaches()
        self.auxiliary: set[str] = set()  # the outputs that their operation marks as not differentiable
        self.left_out: list[str] = []  # the notes that name an input or a claim which goes unchecked
        self.on_call: Callable[[], None] = nothing  # runs just before each call of the function or reference
        self.run_claim: Function = operator.call  # makes each call of a hand-written derivative
        self.second_derivatives: Sequence[str] = ("hessian",) if problem.order == 2 else ()
        self.arguments = _in_parameter_order(problem.function, problem.arguments)
        given = [argument for argument in self.arguments if argument.differentiated]
        self.inputs = list(given)
        self._takes_inputs_alone = all(each.differentiated and not each.by_name for each in self.arguments)
        has_fields = self.differentiates_fields and is_structure(problem.function)
        has_fields = has_fields and bool(float_leaves(problem.function))
        # Without `on_call`, for code that inspects the function.
        self.bare_function = self._of_inputs(problem.function)
        if has_fields and callable(problem.reference):
            self.notes.append(OWN_FIELDS_UNCHECKED)
        elif has_fields:
            self.inputs.insert(0, Argument(name="self", value=problem.function))
            self.bare_function = self._caller(problem.function)
        self.function = self.reference = self._announced(
            self.bare_function if len(self.inputs) > len(given) else self._quickest(problem.function)
        )
        if callable(problem.reference):
            self.reference = self._announced(self._quickest(problem.reference))
        self._review_arguments()
        if problem.reference == "none" and (self.second_derivatives or problem.given(SECOND_ORDER)):
            self._leave_out(["the second derivative is not checked, since `reference` is `none`"])

    def session(self) -> Context:
        """Encloses all the checks of one problem."""
        return contextlib.nullcontext()

    def linearize(self, derivative: str, values: Sequence[Any], output: Any) -> Derivative:
        """The claim named `derivative`. `output` has the shapes and dtypes of the function's value."""
        raise NotImplementedError

    def linearize_rounded(self, values: Sequence[Any], rounding: Function) -> Derivative:
        """A pullback that reads rounded results. A framework does that in its `sample` instead."""
        raise NotImplementedError

    def linearize_again(self, derivative: str, values: Sequence[Any], seeds: Sequence[Leaves]) -> Derivative:
        """One of `second_derivatives`: that of the first derivative's products with each of `seeds`."""
        raise InvalidProblem(f"the {self.name} backend has no second derivatives, so leave `order` at 1")

    def tries_loss_scaling(self, derivative: str) -> bool:
        """Whether `check_contract` sends a far larger seed, in a run that it needs anyway."""
        return False

    def check_contract(self, derivative: str) -> list[str]:
        """Notes on a claim that passed. Raises `BrokenCondition` if it breaks a rule of its framework."""
        return []

    def refusals(self) -> list[tuple[str, str]]:
        """The conditions of the contract under which the function raises, as an input and its state."""
        return []

    def custom_rules(self) -> list[str]:
        """The framework's custom operations that its reverse mode has run, where it can tell."""
        return list(dict.fromkeys(each.name for each in self.custom_code()))

    def custom_code(self) -> list[CustomRule]:
        """The same with their code, by which a baseline tells a renamed one from another."""
        return []

    def trace_custom_code(self, values: Sequence[Any]) -> list[CustomRule]:
        """For a baseline, those that only a further call can show."""
        return []

    def cause(self, derivative: str, mismatch: Mismatch) -> str:
        """Why an entry is wrong, if the backend knows."""
        return ""

    def audit_error(self, error: Exception, values: Sequence[Any]) -> None:
        """A plain call has raised. The backend may run the function its own way, for the audit to see why."""

    def call_through(self, run: Function, values: Sequence[Any]) -> Any:
        """Has `run` make the call, given the user's function and all its arguments."""
        if isinstance(self.bare_function, functools.partial):
            return intercepted(self.bare_function, run)(*values)
        return self.bare_function(functools.partial(run, values[0]), *values[1:])

    def _review_arguments(self) -> None:
        """Refuses the inputs that would not reach the function as given, and notes the floats left out."""
        for argument in (*self.inputs, *(each for each in self.arguments if not each.differentiated)):
            if argument.is_stated_constant or is_plain_numbers(argument.value):
                continue
            found = leaves(argument.value)
            if argument.differentiated:
                refuse_wrapped_units(argument.name, argument.value)
            for path, leaf in found:
                if argument.differentiated and is_differentiable(leaf):
                    self._refuse_if_subclassed(argument.name + path_text(path), leaf)
            self._leave_out(
                unopened(argument.name, (each for each in found if not is_differentiable(each[1])))
            )

    def _leave_out(self, notes: list[str]) -> None:
        new = [note for note in notes if note not in self.left_out]
        self.notes += new
        self.left_out += new

    def _refuse_if_subclassed(self, name: str, leaf: Any) -> None:
        if is_subclassed(leaf) and not self.keeps_subclasses:
            raise InvalidProblem(
                f"{name} is a {type(leaf).__name__}, but the {self.name} backend can give the function only "
                f"plain numbers. Pass those and make the {type(leaf).__name__} inside the function, or give "
                "a hand-written derivative"
            )

    def _announced(self, function: Function) -> Function:
        def call(*values: Any) -> Any:
            self.on_call()
            return function(*values)

        return call

    def _quickest(self, function: Function) -> Function:
        """Like `_of_inputs`, but with no wrapper where none is needed."""
        return function if self._takes_inputs_alone else self._of_inputs(function)

    def _of_inputs(self, function: Function, trailing: int = 0) -> Function:
        return functools.partial(self._caller(function, trailing), function)

    def _caller(self, like: Function, trailing: int = 0) -> Function:
        """Calls a function that has the parameters of `like`. A compiled gradient guards all it captures.

        Values beyond the inputs go last, or else before the `trailing` last positional arguments.
        """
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
            if trailing:
                return function(*positional[:-trailing], *remaining, *positional[-trailing:], **named)
            if adapt is None:
                return function(*positional, *remaining, **named)
            return adapt(function, positional, named, list(remaining))

        return call


def nothing() -> None:
    pass


def intercepted(function: Function, run: Function) -> Function:
    """A backend's function of the inputs, in which `run` gets the user's code and all its arguments."""
    if isinstance(function, functools.partial) and getattr(function.func, "__module__", "") == __name__:
        return functools.partial(function.func, functools.partial(run, *function.args))
    return functools.partial(run, function)


def _copied_constant(constant: Any) -> Any:
    if type(constant) in (list, tuple, dict):
        return map_leaves(_copied_constant, constant, copy_all=True) if _is_plain(constant) else constant
    return fresh_copy(constant)


def _is_plain(container: Any) -> bool:
    """Objects are shared rather than copied: a model or a connection may not survive a copy."""
    items = container.values() if type(container) is dict else container
    return all(
        _is_plain(item) if type(item) in (list, tuple, dict) else not is_structure(item) for item in items
    )


def parameters_of(function: Function) -> dict[str, inspect.Parameter]:
    try:
        if sys.version_info >= (3, 14):  # an annotation may name what is imported only for a type checker
            from annotationlib import Format

            return dict(inspect.signature(function, annotation_format=Format.FORWARDREF).parameters)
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

    def either(other: Function, positional: list[Any], named: dict[str, Any], further: list[Any]) -> Any:
        """`**keywords` takes the names, unless a parameter that is left over renames one of them."""
        left = [each for each in list(parameters)[len(positional) : -1] if each not in own]
        return (by_position if len(left) > len(further) else by_name)(other, positional, named, further)

    if all(name in parameters for name in names):
        return by_name
    own = parameters_of(function)
    return either if any(each.kind is each.VAR_KEYWORD for each in parameters.values()) else by_position
