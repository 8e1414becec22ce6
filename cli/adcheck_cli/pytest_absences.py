"""Which of a baseline's entries a run of pytest answers for."""

import importlib.util
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import pytest
from msgspec.structs import replace

from adcheck.baseline.file import Baseline, Entry
from adcheck.baseline.gate import Absence, Gate
from adcheck_cli.pytest_collecting import is_collected, is_yaml
from adcheck_cli.pytest_plugin_items import mark_name
from adcheck_cli.pytest_selection import selection_of

CALL_MARK = "#"  # between a test's id and the number of one of its calls


def id_of(item: pytest.Item, gate: Gate) -> str:
    """As the baseline has it. A node id would depend on the root folder, and on how xdist groups tests."""
    chain = item.listchain()
    file = max((k for k, node in enumerate(chain) if isinstance(node, pytest.File)), default=len(chain) - 2)
    return gate.places.stored("::".join([str(item.path), *(node.name for node in chain[file + 1 :])]))


class Census:
    """Every test that was collected, with its marks. Under xdist only the workers collect."""

    def __init__(self, config: pytest.Config, gate: Gate) -> None:
        self._config, self._gate = config, gate
        self._items: list[pytest.Item] = []
        self.marks: dict[str, list[str]] = {}
        self.selected: set[str] = set()
        self.selection = selection_of(config, gate)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items.append(item)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for item in (*self._items, *session.items):
            self.marks[id_of(item, self._gate)] = sorted(
                {mark.name for mark in item.iter_markers()} - {"parametrize"}
            )
        self.selected = {id_of(item, self._gate) for item in session.items}
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput["adcheck"] = (self.marks, sorted(self.selected))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        marks, selected = getattr(node, "workeroutput", {}).get("adcheck", ({}, ()))
        self.marks |= marks
        self.selected.update(selected)

    def absences(
        self, compared: set[str], endings: Mapping[str, str], baseline: Baseline
    ) -> Iterator[Absence]:
        """`endings` has the outcome of each test that ran."""
        for id, entry in baseline.items():
            if id in compared:
                continue
            path = Path(os.path.normpath(self._gate.places.home / id.partition("::")[0]))
            test = id if is_yaml(path) else id.rpartition(CALL_MARK)[0]
            if test in endings:
                # One that failed before its call is red already, and an update keeps what is known of it.
                if endings[test] != "failed":
                    yield Absence(
                        id, "its test was skipped" if endings[test] == "skipped" else "is no longer called"
                    )
            elif test in self.selected:
                yield Absence(id, "its test did not run", entry)
            elif test in self.marks and self._was_marked_out(entry, self.marks[test], path):
                remains = self._released(entry if is_yaml(path) else replace(entry, tags=self.marks[test]))
                yield Absence(id, "has other marks, so `-m` leaves it out", remains)
            elif test not in self.marks and self._was_asked_for(path, test.partition("::")[2]):
                yield Absence(id, "vanished, or was not collected")
            elif self.selection in entry.run_by and not self._config.getoption("lf", False):
                # So the project's settings or marks have changed, and leave it out.
                kept = self._released(entry) if path.exists() else None
                yield Absence(id, "was recorded by this very command, which no longer runs it", kept)

    def _released(self, entry: Entry) -> Entry:
        return replace(entry, run_by=[each for each in entry.run_by if each != self.selection])

    def _was_marked_out(self, entry: Entry, marks: Sequence[str], path: Path) -> bool:
        recorded = {"adcheck", *map(mark_name, entry.tags)} if is_yaml(path) else set(entry.tags)
        named = re.findall(r"[\w.+-]+", self._config.getoption("markexpr"))
        return not (recorded ^ set(marks)).isdisjoint(named)

    def _was_asked_for(self, path: Path, name: str) -> bool:
        config, here = self._config, self._config.invocation_params.dir
        if config.getoption("lf", False) or (is_yaml(path) and not is_collected(path, config)):
            return False
        lineage = (path, *path.parents)
        if any((here / each).resolve() in lineage for each in config.getoption("ignore") or ()):
            return False
        globs = config.getoption("ignore_glob") or ()
        if any(fnmatch(str(place), os.path.abspath(here / each)) for each in globs for place in lineage):
            return False
        # A shell's pattern drops a deleted path unseen, so any run of paths may have meant this one.
        if not path.exists() and any("::" not in each for each in config.args):
            return True
        return any(self._is_under(path, name, each) for each in config.args)

    def _is_under(self, path: Path, name: str, argument: str) -> bool:
        location, _, wanted = argument.partition("::")
        if wanted and name != wanted and not name.startswith((f"{wanted}::", f"{wanted}[")):
            return False
        places = self._gate.places
        start = Path(
            os.path.normpath(places.home / places.stored(str(self._config.invocation_params.dir / location)))
        )
        if self._config.getoption("pyargs") and not start.exists():
            with suppress(ImportError, ValueError):
                if (spec := importlib.util.find_spec(location)) and spec.origin:
                    start = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
        if not path.is_relative_to(start):
            return False
        passed_over = self._config.getini("norecursedirs")
        return not any(
            fnmatch(folder, each) for folder in path.relative_to(start).parts[:-1] for each in passed_over
        )
