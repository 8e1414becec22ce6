"""What a scenario leaves in its process that cannot be undone. A worker with any is replaced."""

import importlib
import operator
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

# Ones that every scenario relies on, whether or not it imports them.
_ALWAYS_WATCHED = ("builtins", "math", "numpy", "numpy.linalg", "numpy.random", "adcheck")
# These are patched while a scenario runs, so they must be seen before one does.
_PATCHED_BY_US = ("importlib", "sys", "warnings")
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Residue:
    def __init__(self) -> None:
        self.set_a_variable = False  # libraries read the environment once, as they are imported
        self.was_cut_short = False  # perhaps halfway through an import
        self._modules: dict[str, tuple[ModuleType, dict[str, Any]]] = {}
        self._process: object = None

    def start_watching(self) -> None:
        self.set_a_variable = self.was_cut_short = False
        self._process = _process_state()
        for name in (*_ALWAYS_WATCHED, *_PATCHED_BY_US):
            importlib.import_module(name)
            self.watch(name)

    def watch(self, name: str) -> None:
        """Notice if this module's attributes are replaced from now on."""
        module = sys.modules.get(name)
        if self._process and isinstance(module, ModuleType) and name not in self._modules:
            self._modules[name] = module, dict(vars(module))

    @contextmanager
    def importing(self, name: str) -> Iterator[None]:
        """A package may patch itself as its parts load, which is no scenario's doing."""
        package = name.partition(".")[0]
        module, original = self._modules.get(package, (None, {}))
        was_intact = module is not None and not _is_patched(vars(module), original)
        yield
        if was_intact:
            self.forget(package)
            self.watch(package)

    def forget(self, name: str) -> None:
        self._modules.pop(name, None)

    def found(self) -> bool:
        return (
            self.set_a_variable
            or self.was_cut_short
            or self._process != _process_state()
            or any(
                sys.modules.get(name) is not module or _is_patched(vars(module), original)
                for name, (module, original) in self._modules.items()
            )
        )


def _is_patched(names: dict[str, Any], original: dict[str, Any]) -> bool:
    if len(names) == len(original) and all(map(operator.is_, names.values(), original.values())):
        return False
    # A package gains its submodules as they are imported.
    original |= {
        name: value
        for name, value in names.items()
        if name.startswith("__") or (name not in original and isinstance(value, ModuleType))
    }
    return names.keys() != original.keys() or any(names[name] is not original[name] for name in names)


def _process_state() -> list[object]:
    state: list[object] = [threading.active_count(), sys.gettrace(), *map(signal.getsignal, _SIGNALS)]
    if sys.platform != "win32":
        import resource

        limits = (resource.RLIMIT_AS, resource.RLIMIT_DATA, resource.RLIMIT_CPU, resource.RLIMIT_FSIZE)
        state += map(resource.getrlimit, limits)
    return state


residue = Residue()
