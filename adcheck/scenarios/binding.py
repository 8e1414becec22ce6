"""Which parameter of the function each input and constant goes to."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from adcheck.backends.detection import with_real_parameters
from adcheck.problem import Argument


def bind(
    function: Callable[..., Any], arguments: Sequence[Argument], order: list[str] | None
) -> list[Argument]:
    """Arrange the arguments for a call: by name where the function has the name, and else as written.

    They are passed by position wherever that means the same, because a hand-written derivative takes
    the same arguments but need not use the same names.
    """
    waiting = {argument.name: argument for argument in arguments}
    positional = [
        waiting.pop(name) for name in (_positions(function, list(waiting)) if order is None else order)
    ]
    return positional + [replace(argument, by_name=True) for argument in waiting.values()]


def _positions(function: Callable[..., Any], names: list[str]) -> list[str]:
    try:
        positional, named, takes_more = _parameters(with_real_parameters(function))
    except (TypeError, ValueError):  # some compiled functions have no signature
        return names
    unknown = [name for name in names if name not in positional and name not in named]
    positions = []
    for parameter in positional:
        if parameter in names:
            positions.append(parameter)
        elif unknown:
            positions.append(unknown.pop(0))
        else:
            break
    # What is left goes to *args if there is one. Otherwise it goes by name, to **kwargs or to an
    # error that names it.
    return positions + unknown if takes_more else positions


def _parameters(function: Callable[..., Any]) -> tuple[Sequence[str], Sequence[str], bool]:
    """The positional ones, the keyword-only ones, and whether it has *args."""
    found = inspect.signature(function).parameters.values()
    return (
        [each.name for each in found if each.kind < each.VAR_POSITIONAL],
        [each.name for each in found if each.kind == each.KEYWORD_ONLY],
        any(each.kind == each.VAR_POSITIONAL for each in found),
    )
