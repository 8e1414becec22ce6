"""Changes of the function's options, and of the conditions that it is differentiated under."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

from adcheck.precision import EPSILONS, SINGLE_EPSILON, Precision
from adcheck.problem import InvalidProblem
from adcheck.searching.space import Change, Point, Space, Trial
from adcheck.spelling import suggest


def _setting(name: str, value: Any, is_listed: bool) -> Change:
    def apply(point: Point) -> None:
        point.options[name] = value

    shape = tuple(getattr(value, "shape", ()))
    words = f"{name} is the array of shape {shape} in `options`" if shape else f"{name}={value!r}"
    return Change("option", words, apply, name, is_supported=is_listed, is_an_array=bool(shape))


def _is_same(one: Any, other: Any) -> bool:
    return one is other or (type(one) is type(other) and isinstance(one, str | int | float) and one == other)


def option_trials(space: Space) -> list[Trial]:
    given = space.given
    parameters, listed = space.signature.parameters, given.options or {}
    current = {name: each.default for name, each in parameters.items()}
    current |= {each.name: each.value for each in given.arguments}
    takes_any = not parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    for name in listed:
        if name not in current and not takes_any:
            raise InvalidProblem(
                f"`options` names `{name}`, which the function does not take; {suggest(name, current)}"
            )
    turns = [
        [_setting(name, each, True) for each in values if not _is_same(each, current.get(name, ...))]
        for name, values in listed.items()
    ]
    for name, value in space.signature.settable.items():
        choices: Sequence[Any] = [False, True] if isinstance(value, bool) else []
        choices = choices or space.signature.choices(name)
        turns.append([_setting(name, each, False) for each in choices if not _is_same(each, value)])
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
