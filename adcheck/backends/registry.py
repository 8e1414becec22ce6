"""Every backend by name: those that ship with adcheck, and those that other packages register."""

import functools
from collections.abc import Sequence
from typing import Any

from adcheck.backends.built_in.registration import COMPILED, FORWARD, REVERSE, SOURCE
from adcheck.backends.hips_autograd.registration import AUTOGRAD
from adcheck.backends.jax_arrays.registration import JAX
from adcheck.backends.manual.registration import MANUAL
from adcheck.backends.pytorch.registration import TORCH
from adcheck.backends.registration import Registration
from adcheck.problem import InvalidProblem
from adcheck.tracebacks import hidden_packages

ENTRY_POINT_GROUP = "adcheck.backends"

_loaded: dict[str, Registration] = {}


class _Unloadable(Registration):
    """Another package's fault must spoil only the checks that ask for its backend."""

    def __init__(self, name: str, cause: str) -> None:
        self.name, self._cause = name, cause

    def backend_class(self) -> Any:
        return self.import_arrays()

    def import_arrays(self) -> Any:
        raise InvalidProblem(f"the `{self.name}` backend cannot be loaded: {self._cause}")


def find(name: str) -> Registration | None:
    """Reading the entry points would add a third to the start-up, so only an unknown name does it."""
    if name not in _loaded and name in _entry_points():
        _add(_load(_entry_points()[name]))
    return _loaded.get(name)


def get(name: str) -> Registration:
    """A report may name a backend that is not installed here, so this never fails. Opening it does."""
    return find(name) or _Unloadable(name, f"this installation has only {', '.join(names())}")


def names() -> list[str]:
    return list(dict.fromkeys([*_loaded, *_entry_points()]))


def load_installed() -> None:
    for name in _entry_points():
        find(name)


def frameworks() -> list[Registration]:
    return [each for each in _loaded.values() if each.packages]


def imported_frameworks() -> list[Registration]:
    return [each for each in _loaded.values() if each.packages and each.is_imported()]


def defaults(has_derivative: bool, modes: Sequence[str] = ()) -> list[str]:
    """What is checked where the user names no backend. The engine's are named after their modes."""
    return [MANUAL.name] if has_derivative else list(modes) or [REVERSE.name, FORWARD.name]


@functools.cache
def _entry_points() -> dict[str, Any]:
    from importlib import metadata

    return {each.name: each for each in metadata.entry_points(group=ENTRY_POINT_GROUP)}


def _load(entry_point: Any) -> Registration:
    name = entry_point.name
    try:
        registration = entry_point.load()
    except Exception as error:
        return _Unloadable(name, f"{entry_point.value} raised {type(error).__name__}: {error}")
    if not isinstance(registration, Registration) or getattr(registration, "name", None) != name:
        return _Unloadable(name, f"{entry_point.value} is not a `Registration` with that name")
    return registration


def _add(*registrations: Registration) -> None:
    for registration in registrations:
        _loaded[registration.name] = registration
        hidden_packages.update(registration.packages)


_add(REVERSE, FORWARD, COMPILED, SOURCE, TORCH, JAX, AUTOGRAD, MANUAL)
