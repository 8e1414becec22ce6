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
        parameters = inspect.signature(with_real_parameters(function)).parameters.values()
    except (TypeError, ValueError):  # some compiled functions have no signature
        return names
    kinds = {parameter.kind for parameter in parameters}
    known = {p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    unknown = [name for name in names if name not in known]
    positions = []
    for parameter in parameters:
        if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            break
        if parameter.name in names:
            positions.append(parameter.name)
        elif unknown:
            positions.append(unknown.pop(0))
        else:
            break
    # What is left goes to *args if there is one. Otherwise it goes by name, to **kwargs or to an
    # error that names it.
    return positions + unknown if inspect.Parameter.VAR_POSITIONAL in kinds else positions
