"""Which of a baseline's entries a run of the command line answers for."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from adcheck.baseline.file import Baseline, Entry
from adcheck.baseline.gate import Absence, Gate
from adcheck.baseline.places import Places
from adcheck.runs import Report, Scope
from adcheck.scenarios.running import kept_backends
from adcheck.scenarios.selection import is_searched, is_wanted
from adcheck.stored import UnusableFile


def open_gate(path: str, scopes: Sequence[Scope], ids: Sequence[str], *, updating: bool) -> Gate:
    """`ids` are those of the results to come."""
    gate = Gate(path, updating=updating)
    # A report may have been made in another checkout, or in another folder of this one.
    folders = dict.fromkeys([os.getcwd(), *(scope.folder for scope in scopes)])
    gate.places = max(
        (Places(path, folder, gate.baseline) for folder in folders),
        key=lambda places: sum(places.stored(id) in gate.baseline for id in ids),
    )
    gate.places.recognise([*ids, *(id for scope in scopes for id in scope.left_out)])
    _refuse_a_stranger(gate, scopes, ids)
    return gate


def is_a_shard_of_it(scopes: Sequence[Scope], gate: Gate) -> bool:
    """One shard may hold only new scenarios, while the others compare the baseline's."""
    return any(
        gate.places.stored(id) in gate.baseline
        for scope in scopes
        if scope.shard and scope.shard[1] > len(scopes)
        for id in scope.left_out
    )


def absences(report: Report, places: Places, baseline: Baseline) -> Iterator[Absence]:
    ran = {places.stored(result.id) for result in report.results}
    unreadable = {places.stored(file.file) for file in report.invalid}
    left_out = {places.stored(id) for scope in report.scopes for id in scope.left_out}
    filtered = [{places.stored(each.id): each for each in scope.filtered} for scope in report.scopes]
    for id, entry in baseline.items():
        if id in ran or id.partition("::")[0] in unreadable:
            continue
        seers = [k for k, scope in enumerate(report.scopes) if _would_have_run(id, entry, scope, places)]
        if seers and id not in left_out:
            is_named = any(_is_named(id, scope, places) for scope in report.scopes)
            yield Absence(id) if is_named else Absence(id, "vanished with its file")
        elif now := next((filtered[k][id] for k in seers if id in filtered[k]), None):
            # It is still there, but with other tags or backends, so this run would never see it again.
            checks = [record for record in entry.checks if record.backend in now.backends]
            remains = replace(entry, tags=sorted(now.tags), checks=checks) if checks else None
            yield Absence(id, "no longer has the tag or the backend that this run selects", remains)


def _refuse_a_stranger(gate: Gate, scopes: Sequence[Scope], ids: Sequence[str]) -> None:
    """Beside the wrong baseline every scenario would be new, and every one that passes would be green."""
    places, baseline = gate.places, gate.baseline
    if not baseline or not ids or any(places.stored(id) in baseline for id in ids):
        return
    targets = [places.stored(target) for scope in scopes for target in scope.targets]
    if any(_is_under(id, target, places.home) for id in baseline for target in targets):
        return
    gate.require_a_known_file()
    if not all(map(places.exists, targets)):
        raise UnusableFile(
            f"the reports name paths that are neither here nor in the baseline {gate.path}; "
            "run `adcheck report` in the folder that `adcheck run` ran in"
        )


def _would_have_run(id: str, entry: Entry, scope: Scope, places: Places) -> bool:
    own = [record.backend for record in entry.checks]
    return (
        (_is_named(id, scope, places) or _is_gone(id, scope, places))
        and is_wanted(places.shown(id), entry.tags, scope.keywords, scope.tags)
        and bool(kept_backends(own, scope.backends))
    )


def _is_named(id: str, scope: Scope, places: Places) -> bool:
    return any(_is_under(id, places.stored(target), places.home) for target in scope.targets)


def _is_gone(id: str, scope: Scope, places: Places) -> bool:
    """A shell's pattern drops a deleted path unseen, so any run of paths may have meant this one."""
    if id.partition("::")[0].endswith(".py") or places.exists(id):  # pytest answers for its own tests
        return False
    # Merged reports may come without any of the files.
    return any("::" not in target and places.exists(places.stored(target)) for target in scope.targets)


def _is_under(id: str, target: str, home: Path) -> bool:
    (file, _, label), (location, _, name) = id.partition("::"), target.partition("::")
    if name and label != name and not label.startswith(f"{name}["):
        return False
    path, folder = (Path(os.path.normpath(home / each)) for each in (file, location))
    return path == folder or (path.is_relative_to(folder) and is_searched(path.relative_to(folder).parts))
