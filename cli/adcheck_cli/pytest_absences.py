"""Which of a baseline's entries a run of pytest answers for: all that its command line does not leave out."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import pytest
from msgspec.structs import replace

from adcheck.baseline.file import Baseline, Entry
from adcheck.baseline.gate import Absence
from adcheck.baseline.places import Places
from adcheck.baseline.stops import may_be_skipped, skipped
from adcheck.fingerprint import WITH_REACH
from adcheck_cli.pytest_census import CALL_MARK, Counts
from adcheck_cli.pytest_collecting import is_collected, is_yaml
from adcheck_cli.pytest_plugin_items import mark_name
from adcheck_cli.pytest_selection import Paths, selection_of, typed_options

_LEFT_OUT = "a setting or a hook leaves it out, so this command no longer runs it"


class Absences:
    def __init__(self, config: pytest.Config, places: Places, counts: Counts) -> None:
        self._config, self._places, self._counts = config, places, counts
        self.selection, self._typed = selection_of(config, places), typed_options(config)
        # An option of a plugin that was loaded late may leave its value among the typed paths.
        named = [each for each in config.args if each in self._typed.file_or_dir]
        self._typed_paths = Paths(config, places, named or [os.curdir, *config.args], self._typed)
        self._collected_paths = Paths(config, places, config.args, config.option)

    def among(self, compared: set[str], endings: Mapping[str, str], baseline: Baseline) -> Iterator[Absence]:
        """`endings` has the outcome of each test that ran."""
        counts = self._counts
        for id, entry in baseline.items():
            if id in compared:
                continue
            file = id.partition("::")[0]
            path = Path(os.path.normpath(self._places.home / file))
            test = id if is_yaml(path) else id.rpartition(CALL_MARK)[0]
            name = test.partition("::")[2]
            is_skipped = any(test.startswith((f"{each}::", f"{each}/")) for each in counts.skipped)
            if endings.get(test) == "skipped" or (is_skipped and self._typed_paths.include(path, name)):
                if not may_be_skipped(entry):
                    yield Absence(id, "its test was skipped", skipped(entry))
            elif test in endings:
                # One that failed before its call is red already, and an update keeps what is known of it.
                if endings[test] != "failed":
                    yield Absence(id, "is no longer called")
            elif test in counts.selected:
                yield Absence(id, "its test did not run", entry)
            elif (test if test in counts.marks else file) in counts.not_rerun:
                continue
            elif test in counts.marks and self._was_marked_out(entry, test, path):
                remains = entry if is_yaml(path) else replace(entry, tags=counts.marks[test])
                yield Absence(id, "has other marks, so `-m` or `-k` leaves it out", self._set_aside(remains))
            elif test not in counts.marks and self._was_looked_for(path, name):
                if file in counts.opened or not path.exists():
                    yield Absence(id, "vanished, or was not collected")
                elif not entry.set_aside_by or self.selection in entry.run_by:
                    yield Absence(id, _LEFT_OUT, self._set_aside(entry))
            elif self._was_asked_for(entry, test, path):
                yield Absence(id, _LEFT_OUT, self._set_aside(entry) if path.exists() else None)

    def _set_aside(self, entry: Entry) -> Entry:
        """Its numbers stay, for the runs that do reach it."""
        others = [each for each in entry.run_by if each != self.selection]
        return replace(entry, run_by=others, set_aside_by=self.selection)

    def _was_marked_out(self, entry: Entry, test: str, path: Path) -> bool:
        recorded = {"adcheck", *map(mark_name, entry.tags)} if is_yaml(path) else set(entry.tags)
        changed = recorded ^ set(self._counts.marks[test])
        marks, keywords = (
            re.findall(r"[\w.+-]+", self._config.getoption(each)) for each in ("markexpr", "keyword")
        )
        # A keyword matches any part of a mark's name, in either case.
        parts = {each.lower() for each in keywords} - {"and", "or", "not"}
        is_named = any(mark in marks or any(part in mark.lower() for part in parts) for mark in changed)
        is_accepted = is_yaml(path) and entry.set_aside_by and self.selection not in entry.run_by
        return is_named and not is_accepted

    def _was_looked_for(self, path: Path, name: str) -> bool:
        if is_yaml(path) and not is_collected(path, self._config):
            return False
        return self._collected_paths.include(path, name, self._config.getini("norecursedirs"))

    def _was_asked_for(self, entry: Entry, test: str, path: Path) -> bool:
        # That a command recorded it shows that no option of that command leaves it out.
        if self.selection in entry.run_by:
            return True
        # An older entry does not say whether the settings left it out all along.
        if entry.set_aside_by or entry.edition < WITH_REACH or test in self._counts.waived:
            return False
        # A scenario is pytest's only where the settings had it collected.
        was_collected = any("--adcheck" not in each.split() for each in entry.run_by)
        if is_yaml(path) and not (was_collected or is_collected(path, self._config)):
            return False
        return self._typed_paths.include(path, test.partition("::")[2])
