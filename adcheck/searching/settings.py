"""Changes of the function's options, and of the conditions that it is differentiated under."""

import contextlib
import inspect
import typing
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any, Literal

from adcheck.backends.base import Function, parameters_of
from adcheck.backends.detection import with_real_parameters
from adcheck.options import FUNCTION_KEYS
from adcheck.precision import EPSILONS, SINGLE_EPSILON, Precision
from adcheck.problem import InvalidProblem
from adcheck.searching.space import Change, Point, Space, Trial
from adcheck.searching.values import neighbours
from adcheck.spelling import suggest

_NEARBY = 0.77  # a factor that no formula has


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


def _setting(name: str, value: Any, is_listed: bool, words: str = "") -> Change:
    def apply(point: Point) -> None:
        point.options[name] = value

    return Change("option", words or f"{name}={value!r}", apply, name, is_supported=is_listed)


def _is_same(one: Any, other: Any) -> bool:
    return one is other or (type(one) is type(other) and isinstance(one, str | int | float) and one == other)


def option_trials(space: Space) -> list[Trial]:
    given = space.given
    function = with_real_parameters(given.function)
    parameters, listed = _parameters(function), given.options or {}
    passed = {each.name: each.value for each in given.arguments}
    current = {name: each.default for name, each in parameters.items()} | passed
    takes_any = not parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    for name in listed:
        if name not in current and not takes_any:
            raise InvalidProblem(
                f"`options` names `{name}`, which the function does not take; {suggest(name, current)}"
            )
    companions = [parameters_of(each) for each in given.given(FUNCTION_KEYS).values() if callable(each)]
    turns = [
        [_setting(name, each, True) for each in values if not _is_same(each, current.get(name, ...))]
        for name, values in listed.items()
    ]
    for name, value in current.items():
        # A derivative that cannot be told of an option makes no claim about it.
        if name in listed or not (name in passed or all(name in each for each in companions)):
            continue
        choices: Sequence[Any] = [False, True] if isinstance(value, bool) else []
        choices = choices or (_choices(parameters[name].annotation) if name in parameters else [])
        turns.append([_setting(name, each, False) for each in choices if not _is_same(each, value)])
        if type(value) is int and not choices and name not in passed:
            turns.append([_setting(name, each, False) for each in neighbours(space, value)])
        if type(value) is float and name not in passed:
            turns.append(
                [_setting(name, (value or 0.2) * _NEARBY, False, f"{name} is not exactly {value:g}")]
            )
    return [(change,) for row in zip_longest(*turns) for change in row if change]


def _keyed(words: str, subject: str, value: Any) -> Change:
    return Change("condition", words, lambda point: point.keys.update({subject: value}), subject)


def is_half(precision: Precision) -> bool:
    return EPSILONS[precision] > SINGLE_EPSILON


def _in_precision(space: Space, precision: Precision) -> Change:
    given = space.given

    def apply(point: Point) -> None:
        space.cast(point, precision)
        # Differences see little in half precision, but the function's own run in float64 has just passed.
        if is_half(precision) and not (given.against or given.reference or given.derivatives):
            point.keys["against"] = given.function

    return Change(
        "condition", f"the inputs are {precision}", apply, "half" if is_half(precision) else "precision"
    )


def condition_trials(space: Space) -> Iterator[Trial]:
    given, registration = space.given, space.registration
    # A surrogate is stated for the first derivative.
    if (
        given.order == 1
        and not (registration.is_hand_written or given.reference)
        and _offers_second_order(space)
    ):
        yield (_keyed("it is differentiated twice", "order", 2),)
    for name, words in () if given.under else registration.conditions.items():
        yield (_keyed(words, "under", name),)
    # A `tolerance` is stated for one precision.
    if space.precision and given.rtol is None:
        precisions = (
            space.variation if registration.is_hand_written else registration.variation()
        ).precisions
        yield from ((_in_precision(space, each),) for each in precisions if each != space.precision)


def _offers_second_order(space: Space) -> bool:
    try:
        with space.backend.session():
            return space.registration.variation().offers_second_order(space.backend)
    except Exception:
        return False
