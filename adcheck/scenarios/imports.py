"""Imports, custom rules and global settings that last for one run of a scenario.

A module's rules and settings must hold for exactly the scenarios that import it, yet Python runs a
module only once. So what each module imported, registered and set is remembered, and replayed when a
later scenario imports it. Modules from a scenario's own folder are simply forgotten, which also frees
their names.
"""

import builtins
import functools
import importlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import accumulate
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from adcheck.scenarios import settings
from adcheck.scenarios.residue import residue
from adcheck_engine.extend import registry

SCENARIO_MODULE = "__scenario__"
_ROOT_MARKS = ("pyproject.toml", "setup.py", "setup.cfg", ".git")

_real_import = builtins.__import__
_real_import_module = importlib.import_module

# For each module, in order, the names it imported and the rules it registered while being imported.
_history: dict[str, list[str | registry.Registration]] = {}
_changes: dict[str, list[settings.Change]] = {}  # the settings that importing it changed
_scopes: list["_Scope"] = []


class _Scope:
    def __init__(self, on_first_import: Mapping[str, Callable[[], None]]) -> None:
        self.on_first_import = on_first_import
        self.seen: set[str] = set()
        self.new: list[str] = []  # the modules that had not been imported before

    def note(self, names: Sequence[str]) -> None:
        """Hear that these modules are about to be imported."""
        _remember(names)
        for name in names:
            if name in sys.modules:
                self._replay(name)
            elif name not in self.seen:
                self.seen.add(name)
                self.new.append(name)
                _history.pop(name, None)
                _changes.pop(name, None)

    def _replay(self, name: str) -> None:
        pending: list[str | registry.Registration | settings.Change] = [name]
        rules = []
        while pending:
            event = pending.pop()
            if isinstance(event, settings.Change):
                event.apply()
            elif not isinstance(event, str):
                rules.append(event)
            elif event not in self.seen and event in sys.modules:
                self.seen.add(event)
                pending += _changes.get(event, ())
                pending += reversed(_history.get(event, ()))
        if rules:
            registry.install([*registry.registered, *rules])


@contextmanager
def scenario_imports(folder: str, on_first_import: Mapping[str, Callable[[], None]]) -> Iterator[None]:
    """Make a folder and its project importable, and undo the block's rules, settings and local imports.

    `on_first_import` maps a package to what must happen right after it is loaded.
    """
    scope = _Scope(on_first_import)
    rules, path = list(registry.registered), list(sys.path)
    before = settings.read_settings()
    importers = builtins.__import__, importlib.import_module
    sys.path.insert(0, folder)
    # Last, so that they shadow nothing installed.
    sys.path += [each for each in _project_folders(folder) if each not in sys.path]
    _scopes.append(scope)
    registry.listeners.append(_remember_rule)
    builtins.__import__, importlib.import_module = _import, _import_module
    try:
        yield
    finally:
        builtins.__import__, importlib.import_module = importers
        registry.listeners.remove(_remember_rule)
        _scopes.pop()
        if registry.registered != rules:
            registry.install(rules)
        if scope.new:
            _forget_local(scope.new, {folder, *(entry for entry in sys.path if entry not in path)})
        sys.path[:] = path
        if changed := settings.restore(before):
            replayable = [c for name in scope.seen if name in sys.modules for c in _changes.get(name, ())]
            if any(change.group == settings.ENVIRONMENT and change not in replayable for change in changed):
                residue.set_a_variable = True


@functools.cache
def _project_folders(folder: str) -> list[str]:
    """Found from the scenario's folder, so that a result does not depend on the working directory."""
    here = Path(folder).absolute()
    roots = (
        each for each in (here, *here.parents) if any(os.path.exists(each / mark) for mark in _ROOT_MARKS)
    )
    root = next(roots, None)
    return [str(each) for each in (root, root / "src") if each.is_dir()] if root else []


def import_file(path: str) -> ModuleType:
    """Import a .py file, with its own folder importable. It is the module that `import` would give."""
    folder, name = os.path.split(os.path.splitext(path)[0])
    if folder not in sys.path:
        sys.path.insert(1, folder)
    found = None if "." in name else importlib.util.find_spec(name)
    if found and found.origin and os.path.abspath(found.origin) == path:
        return _import_module(name)
    # Another module has the name, so this one goes by its path.
    name = path.replace(".", "_")
    if name not in sys.modules:
        _scopes[-1].note([name])
        loader = importlib.machinery.SourceFileLoader(name, path)
        spec = importlib.util.spec_from_file_location(name, path, loader=loader)
        assert spec is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _import(
    name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] | None = (), level: int = 0
) -> ModuleType:
    package = globals.get("__package__") if level and globals else None
    by_scenario = bool(globals) and globals.get("__name__") == SCENARIO_MODULE
    names = _prepare("." * level + name, package, fromlist or ())
    with _recording_submodule(names[-1], fromlist) if names and fromlist else nullcontext():
        module = _real_import(name, globals, locals, fromlist, level)
    if by_scenario:
        for imported in (*names, *(f"{name}.{member}" for member in fromlist or ())):
            residue.watch(imported)
    return module


def _import_module(name: str, package: str | None = None) -> ModuleType:
    _prepare(name, package, ())
    return _real_import_module(name, package)


def _prepare(name: str, package: str | None, members: Sequence[str]) -> list[str]:
    """Tell the current scope of an import, and load the module after its parents. Returns their names."""
    if not _scopes:
        return []
    try:
        name = importlib.util.resolve_name(name, package)
    except ImportError:  # the real import reports it
        return []
    lineage = list(accumulate(name.split("."), "{}.{}".format))
    _scopes[-1].note(lineage + [f"{name}.{member}" for member in members])
    if name not in sys.modules:
        scope = _scopes[-1]
        for ancestor in lineage:
            if ancestor not in sys.modules:
                with _recording(ancestor):
                    _real_import_module(ancestor)
                if loaded := scope.on_first_import.get(ancestor):
                    loaded()
    return lineage


@contextmanager
def _recording(name: str) -> Iterator[None]:
    with (
        settings.recording_import(name, lambda changes: _changes.update({name: changes})),
        residue.importing(name),
    ):
        yield


def _recording_submodule(package: str, members: Sequence[str]) -> AbstractContextManager[None]:
    """`from package import member` may load a module too."""
    known = getattr(sys.modules.get(package), "__dict__", {})
    missing = [member for member in members if member not in known and member != "*"]
    if missing and "__path__" in known and f"{package}.{missing[0]}" not in _changes:
        return _recording(f"{package}.{missing[0]}")
    return nullcontext()


def _remember_rule(rule: registry.Registration) -> None:
    _remember([rule])


def _remember(events: Sequence[str | registry.Registration]) -> None:
    """Credit the events to the module that is being imported, if one is."""
    frame: FrameType | None = sys._getframe()
    while frame and (frame.f_code.co_name != "<module>" or frame.f_globals.get("__spec__") is None):
        if frame.f_globals.get("__name__") == SCENARIO_MODULE:
            return
        frame = frame.f_back
    name = frame.f_globals.get("__name__") if frame else None
    # adcheck loads its own parts late to start fast. They set nothing, and each check would replay them.
    if name and name != "__main__" and not name.startswith("adcheck."):
        _history.setdefault(name, []).extend(events)


def _forget_local(names: list[str], folders: set[str]) -> None:
    """Drop the packages that were loaded straight from these folders; not, say, from a venv below one."""
    folders = {os.path.abspath(folder) for folder in folders}
    for top in names:
        if "." in top or not (spec := getattr(sys.modules.get(top), "__spec__", None)):
            continue
        places = spec.submodule_search_locations or [spec.origin or ""]
        if not any(os.path.dirname(os.path.abspath(place)) in folders for place in places if os.sep in place):
            continue
        members = {name: module for name, module in sys.modules.items() if name.partition(".")[0] == top}
        loaders = [getattr(module, "__loader__", None) for module in members.values()]
        # A compiled extension cannot be loaded twice, so its package stays, as an installed one does.
        if not any(isinstance(loader, importlib.machinery.ExtensionFileLoader) for loader in loaders):
            for name in members:
                _drop_unsafe_bytecode(sys.modules.pop(name))
                residue.forget(name)


def _drop_unsafe_bytecode(module: ModuleType) -> None:
    """Python trusts bytecode while its source has the same size and whole second, and so can miss an edit."""
    spec = getattr(module, "__spec__", None)
    if spec and spec.cached and spec.cached != spec.origin:
        with suppress(OSError):
            if os.path.getmtime(spec.cached) < os.path.getmtime(spec.origin) + 2:
                os.remove(spec.cached)
