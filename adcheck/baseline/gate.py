"""Judging results against a baseline, and updating the baseline from them."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import NamedTuple

from adcheck.baseline.changes import changes_in
from adcheck.baseline.file import Baseline, Entry, read_baseline, write_baseline
from adcheck.baseline.places import Places
from adcheck.baseline.recorded import Recorded, recorded_in
from adcheck.baseline.records import FAILING
from adcheck.baseline.updating import updated_entry
from adcheck.results import Check, Result
from adcheck.runs import Change, Comparison
from adcheck.stored import UnusableFile
from adcheck.writing import locked, require_writable


class Absence(NamedTuple):
    """An entry that should have been compared in this run, and has no result."""

    id: str  # as the baseline has it
    message: str = "vanished"
    remains: Entry | None = None  # what an update leaves of it


class Gate:
    def __init__(self, path: str, *, updating: bool, update_option: str = "--update-baseline") -> None:
        self.path, self._updating, self._update_option = path, updating, update_option
        self.baseline = self._read()
        self.places = Places(path, os.getcwd(), self.baseline)
        if updating:
            require_writable(path, "baseline")

    def changes_in(self, result: Result, stored_id: str | None = None) -> list[Change]:
        id = stored_id or self.places.stored(result.id)
        if id not in self.baseline and (twin := self.places.twin_of(id)):
            message = (
                f"is not compared with its entry {twin}, since a baseline's paths start from its own folder"
            )
            return [Change(kind="regression", id=result.id, message=message)]
        return changes_in(result, self.baseline.get(id))

    def recorded_for(self, stored_id: str) -> Recorded:
        return recorded_in(self.baseline.get(stored_id))

    def require_a_known_file(self) -> None:
        if self.baseline and not any(map(self.places.exists, self.baseline)):
            raise UnusableFile(
                f"none of the files that the baseline {self.path} names is there. Its paths start from its "
                "own folder, so if it or they were moved, delete it and write it again"
            )

    def conclude(
        self,
        results: Sequence[Result],
        absences: Callable[[Baseline], Iterable[Absence]],
        command: str,
        *,
        usable: bool,
        run_by: str = "",
    ) -> Comparison:
        """Compare, and when updating a `usable` run also write. `command` is the one that would update."""
        updated = self._updating and usable
        with locked(self.path) if updated else nullcontext():
            if updated:
                self.baseline = self._read()  # another shard may have written since this one started
            absent = list(absences(self.baseline))
            changes = [change for result in results for change in self.changes_in(result)]
            changes += [
                Change(kind="regression", id=self.places.shown(each.id), message=each.message)
                for each in absent
            ]
            met = {*(self.places.stored(result.id) for result in results), *(each.id for each in absent)}
            if updated:
                write_baseline(self.path, self._updated(results, absent, run_by))
        return Comparison(
            baseline=self.path,
            changes=changes,
            command=command,
            updated=updated,
            unwatched=[result.id for result in results if _is_unwatched(result)],
            outside=len(self.baseline.keys() - met),
            is_idle=not updated and met.isdisjoint(self.baseline),
        )

    def _read(self) -> Baseline:
        is_new = self._updating and not os.path.lexists(self.path)
        return {} if is_new else read_baseline(self.path, self._update_option)

    def _updated(self, results: Sequence[Result], absent: Sequence[Absence], run_by: str) -> Baseline:
        entries: dict[str, Entry | None] = {**self.baseline, **{each.id: each.remains for each in absent}}
        for result in results:
            id = self.places.stored(result.id)
            entries[id] = updated_entry(result, entries.get(id), run_by)
        return {id: entry for id, entry in entries.items() if entry}


def _is_unwatched(result: Result) -> bool:
    """Whether a check is recorded by its status alone, so that a change in its numbers would not be seen."""
    return not all(map(_is_watched, result.checks))


def _is_watched(check: Check) -> bool:
    if check.status in ("error", "skipped") or check.reason == "raised as expected":
        return True
    found = check.fingerprint
    if check.status in FAILING:  # it may have no numbers, as when it raises
        return bool(found or check.failure)
    return bool(found and found.value and found.gradient)
