"""The custom rules that are in force."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from .aliases import Function

Mode = Literal["reverse", "forward"]


class Registration(NamedTuple):
    target: Any
    mode: Mode
    rule: Function


registered: list[Registration] = []
listeners: list[Callable[[Registration], None]] = []

rules: dict[Any, dict[str, Function]] = {}
overridden_numpy: set[Any] = set()


def is_numpy_function(target: Any) -> bool:
    """Whether NumPy hands calls of `target` over to the engine."""
    return isinstance(target, np.ufunc | type(np.sum))


def rules_for_numpy() -> list[Function]:
    """The rules that a function may reach without naming their primitive."""
    return [rule for target in overridden_numpy for rule in rules[target].values()]


def _activate(registration: Registration) -> None:
    registered.append(registration)
    rules.setdefault(registration.target, {})[registration.mode] = registration.rule
    if is_numpy_function(registration.target):
        overridden_numpy.add(registration.target)


def register(registration: Registration) -> None:
    _activate(registration)
    for listener in listeners:
        listener(registration)


def install(registrations: Iterable[Registration]) -> None:
    """Replaces the whole set of rules. Where two have the same target and mode, the later wins."""
    registrations = list(registrations)
    registered.clear()
    rules.clear()
    overridden_numpy.clear()
    for registration in registrations:
        _activate(registration)
