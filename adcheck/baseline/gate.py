"""Judging a run against a baseline, and updating the baseline from it."""

import os
from collections.abc import Sequence
from pathlib import Path

from adcheck.baseline.changes import changes_in, updated_entry
from adcheck.baseline.file import Baseline, Entry, read_baseline, write_baseline
from adcheck.baseline.places import Places
from adcheck.results import Result
from adcheck.runs import Change, Comparison, Report, Scope
from adcheck.scenarios.running import kept_backends
from adcheck.scenarios.selection import is_searched, is_wanted
from adcheck.stored import UnusableFile


class Gate:
    def __init__(self, path: str, scopes: Sequence[Scope], ids: Sequence[str], *, updating: bool) -> None:
        """`ids` are those of the results to come."""
        self._path, self._scopes, self._updating = path, scopes, updating
        self._baseline = {} if updating and not os.path.lexists(path) else read_baseline(path)
        # A report may have been made in another checkout, or in another folder of this one.
        folders = dict.fromkeys([os.getcwd(), *(scope.folder for scope in scopes)])
        self._places = max(
            (Places(path, folder) for folder in folders),
            key=lambda places: sum(places.stored(id) in self._baseline for id in ids),
        )
        self._refuse_a_stranger(ids)

    def changes_in(self, result: Result) -> list[Change]:
        return changes_in(result, self._baseline.get(self._places.stored(result.id)))

    def conclude(self, report: Report, command: str) -> Comparison:
        """Compare, and when updating also write. `command` is the one that would update."""
        vanished = self._vanished(report)
        changes = [change for result in report.results for change in self.changes_in(result)]
        changes += [
            Change(kind="regression", id=self._places.shown(id), message="vanished") for id in vanished
        ]
        updated = self._updating and report.usable
        if updated:
            write_baseline(self._path, self._updated(report, set(vanished)))
        return Comparison(baseline=self._path, changes=changes, command=command, updated=updated)

    def _refuse_a_stranger(self, ids: Sequence[str]) -> None:
        """Beside the wrong baseline every scenario would be new, and every one that passes would be green."""
        places, baseline = self._places, self._baseline
        if not baseline or not ids or any(places.stored(id) in baseline for id in ids):
            return
        targets = [places.stored(target) for scope in self._scopes for target in scope.targets]
        if any(_is_under(id, target, places.home) for id in baseline for target in targets):
            return
        if not any(map(places.exists, baseline)):
            raise UnusableFile(
                f"none of the files that the baseline {self._path} names is there. Its paths start from its "
                "own folder, so if it or they were moved, delete it and write it again"
            )
        if not all(map(places.exists, targets)):
            raise UnusableFile(
                f"the reports name paths that are neither here nor in the baseline {self._path}; "
                "run `adcheck report` in the folder that `adcheck run` ran in"
            )

    def _vanished(self, report: Report) -> list[str]:
        stored = self._places.stored
        present = {stored(result.id) for result in report.results}
        present.update(stored(id) for scope in self._scopes for id in scope.left_out)
        unreadable = {stored(file.file) for file in report.invalid}
        return [
            id
            for id, entry in self._baseline.items()
            if id not in present
            and id.partition("::")[0] not in unreadable
            and any(self._would_have_run(id, entry, scope) for scope in self._scopes)
        ]

    def _would_have_run(self, id: str, entry: Entry, scope: Scope) -> bool:
        return (
            any(_is_under(id, self._places.stored(target), self._places.home) for target in scope.targets)
            and is_wanted(self._places.shown(id), entry.tags, scope.keywords, scope.tags)
            and bool(kept_backends([record.backend for record in entry.checks], scope.backends))
        )

    def _updated(self, report: Report, vanished: set[str]) -> Baseline:
        baseline = {id: entry for id, entry in self._baseline.items() if id not in vanished}
        for result in report.results:
            id = self._places.stored(result.id)
            if entry := updated_entry(result, baseline.get(id)):
                baseline[id] = entry
        return baseline


def _is_under(id: str, target: str, home: Path) -> bool:
    (file, _, label), (location, _, name) = id.partition("::"), target.partition("::")
    if name and label != name and not label.startswith(f"{name}["):
        return False
    path, folder = (Path(os.path.normpath(home / each)) for each in (file, location))
    return path == folder or (path.is_relative_to(folder) and is_searched(path.relative_to(folder).parts))
