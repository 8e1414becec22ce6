"""The process-wide settings that code tends to change, read and written as one mapping."""

import decimal
import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

Values = dict[str, Any]
Settings = dict[str, Values]  # by group
ENVIRONMENT = "environment"


class Change(NamedTuple):
    group: str
    name: str
    value: Any

    def apply(self) -> None:
        _GROUPS[self.group].write(self.name, self.value)


class _Group(NamedTuple):
    read: Callable[[], Values]
    write: Callable[[str, Any], object]
    package: str = ""  # the settings exist only once this is imported


def _accessed(accessors: Callable[[], dict[str, tuple[Any, Any]]], package: str = "") -> _Group:
    accessors = cache(accessors)
    return _Group(
        lambda: {name: get() for name, (get, _) in accessors().items()},
        lambda name, value: accessors()[name][1](value),
        package,
    )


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


def _torch_accessors() -> dict[str, tuple[Any, Any]]:
    torch = sys.modules["torch"]
    return {
        "dtype": (torch.get_default_dtype, torch.set_default_dtype),
        "storage": (lambda: torch.Storage, partial(setattr, torch, "Storage")),  # follows the dtype
        "device": (
            torch.get_default_device,
            lambda device: torch.set_default_device(None if device.type == "cpu" else device),
        ),
        "grad": (torch.is_grad_enabled, torch.set_grad_enabled),
        "anomalies": (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
        "threads": (torch.get_num_threads, torch.set_num_threads),
        "deterministic": (torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms),
    }


def _write_variable(name: Any, value: Any) -> None:
    if value is None:
        os.environ.pop(os.fsdecode(name), None)
    else:
        os.environ[os.fsdecode(name)] = os.fsdecode(value)


_GROUPS = {
    # Decoding every variable would take a tenth as long as a small scenario does.
    ENVIRONMENT: _Group(lambda: vars(os.environ)["_data"].copy(), _write_variable),
    "python": _accessed(_python_accessors),
    "torch": _accessed(_torch_accessors, "torch"),
    "jax": _Group(
        lambda: dict(sys.modules["jax"].config.values),
        lambda name, value: sys.modules["jax"].config.update(name, value),
        "jax",
    ),
}
_busy: set[str] = set()
_as_imported: Settings = {}


def read_settings() -> Settings:
    settings = {}
    for name, group in _GROUPS.items():
        if not group.package or _is_ready(group.package):
            with _busy_with(group.package):  # reading may import a module, which reads the settings
                settings[name] = group.read()
            _as_imported.setdefault(name, settings[name])
    return settings


@contextmanager
def _busy_with(module: str) -> Iterator[None]:
    _busy.add(module)
    try:
        yield
    finally:
        _busy.discard(module)


def _is_ready(package: str) -> bool:
    """Both packages have `nn`, which tells them from a stand-in of the same name."""
    return hasattr(sys.modules.get(package), "nn") and package not in _busy


def changes_since(before: Settings) -> list[Change]:
    changes = []
    for group, values in read_settings().items():
        old = before.get(group, _as_imported[group])
        if values != old:
            names = old | values if group == ENVIRONMENT else [name for name in old if name in values]
            changes += [Change(group, n, values.get(n)) for n in names if values.get(n) != old.get(n)]
    return changes


def restore(before: Settings) -> list[Change]:
    """Undo what has changed, and return it."""
    os.chdir(before["python"]["folder"])  # first, since the current one may have been deleted
    changes = changes_since(before)
    for group, name, _ in changes:
        Change(group, name, before.get(group, _as_imported[group]).get(name)).apply()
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
