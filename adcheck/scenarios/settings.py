"""The process-wide settings that code tends to change, read and written as one mapping."""

import decimal
import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from adcheck.backends import registry

Values = dict[str, Any]
Settings = dict[str, Values]  # by group; each framework is one
ENVIRONMENT = "environment"


class Change(NamedTuple):
    group: str
    name: str
    value: Any

    def apply(self) -> None:
        write = _GROUPS[self.group].write if self.group in _GROUPS else registry.get(self.group).write_setting
        write(self.name, self.value)


class _Group(NamedTuple):
    read: Callable[[], Values]
    write: Callable[[str, Any], object]


@cache
def _python_accessors() -> dict[str, tuple[Any, Any]]:
    return {
        "folder": (os.getcwd, os.chdir),
        "recursion": (sys.getrecursionlimit, sys.setrecursionlimit),
        "collector": (gc.isenabled, lambda on: gc.enable() if on else gc.disable()),
        "decimal": (
            lambda: decimal.getcontext().prec,
            lambda digits: setattr(decimal.getcontext(), "prec", digits),
        ),
        "errors": (np.geterr, lambda state: np.seterr(**state)),
        "printing": (np.get_printoptions, lambda options: np.set_printoptions(**options)),
    }


def _write_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


_GROUPS = {
    ENVIRONMENT: _Group(lambda: dict(os.environ), _write_variable),
    "python": _Group(
        lambda: {name: get() for name, (get, _) in _python_accessors().items()},
        lambda name, value: _python_accessors()[name][1](value),
    ),
}
_busy: set[str] = set()
_as_imported: Settings = {}


def read_settings() -> Settings:
    settings = {name: group.read() for name, group in _GROUPS.items()}
    for framework in registry.imported_frameworks():
        if (package := framework.packages[0]) not in _busy:
            with _busy_with(package):  # reading may import a module, which reads the settings
                settings[framework.name] = framework.read_settings()
            _as_imported.setdefault(framework.name, settings[framework.name])
    return settings


@contextmanager
def _busy_with(module: str) -> Iterator[None]:
    _busy.add(module)
    try:
        yield
    finally:
        _busy.discard(module)


def changes_since(before: Settings) -> list[Change]:
    changes = []
    for group, values in read_settings().items():
        old = (before if group in before else _as_imported)[group]
        if values != old:
            names = old | values if group == ENVIRONMENT else [name for name in old if name in values]
            changes += [Change(group, n, values.get(n)) for n in names if values.get(n) != old.get(n)]
    return changes


def restore(before: Settings) -> list[Change]:
    """Undo what has changed, and return it."""
    os.chdir(before["python"]["folder"])  # first, since the current one may have been deleted
    changes = changes_since(before)
    for group, name, _ in changes:
        Change(group, name, (before if group in before else _as_imported)[group].get(name)).apply()
    return changes


@contextmanager
def restored() -> Iterator[None]:
    before = read_settings()
    try:
        yield
    finally:
        restore(before)


@contextmanager
def recording_import(module: str, record: Callable[[list[Change]], None]) -> Iterator[None]:
    """Tell `record` what importing the module changed."""
    before = read_settings()
    with _busy_with(module):
        yield
    record(changes_since(before))
