"""What to record of a result, given what is recorded already."""

from collections.abc import Sequence

from msgspec.structs import replace

from adcheck.backends import registry
from adcheck.baseline.changes import backend_changes, by_backend
from adcheck.baseline.constants import identifying
from adcheck.baseline.file import Entry, Record
from adcheck.baseline.moves import gained, moves
from adcheck.baseline.records import model_for, records_of
from adcheck.baseline.stops import has_run, stopped_among
from adcheck.fingerprint import Fingerprint
from adcheck.results import Result

# Narrow commands come and go, so only the shortest few are kept.
_MOST_COMMANDS = 3


def updated_entry(result: Result, entry: Entry | None, run_by: str = "") -> Entry | None:
    """Backends that a filter left out keep their records, and so do those that gave no numbers."""
    fresh = records_of(result)
    stopped = stopped_among(fresh, entry) if entry else []
    checks = _merged(result, entry, [each for each in fresh if each not in stopped]) if entry else fresh
    if not checks:
        return None
    commands = {*(entry.run_by if entry else ()), run_by} - {""}
    updated = Entry(
        definition=result.definition,
        terms=result.terms or {},
        tags=sorted(result.tags),
        run_by=sorted(sorted(commands), key=len)[:_MOST_COMMANDS],
        checks=sorted(map(_portable, checks), key=lambda record: record.key),
    )
    if entry:
        idle = {each.backend for each in checks} - {each.backend for each in fresh}
        stops = [*stopped, *(each for each in entry.stopped if each.backend in idle)]
        updated.stopped = sorted(map(_portable, stops), key=lambda record: record.key)
        updated.set_aside_by = "" if entry.set_aside_by == run_by else entry.set_aside_by
        if stopped and not any(map(has_run, fresh)):
            updated.definition, updated.terms = entry.definition, entry.terms
    return updated


def _portable(record: Record) -> Record:
    found = record.fingerprint
    if not (found and (found.is_slow or found.former or found.reach or found.helpers or found.pins)):
        return record
    matrix = {} if found.is_slow else found.matrix
    reach = found.reach and replace(found.reach, refused={}, parameters=None)
    pins = found.pins and replace(found.pins, right=[], words={})
    found = replace(found, pins=pins, matrix=matrix, is_slow=False, former=None, reach=reach, helpers=[])
    return replace(record, fingerprint=found)


def _merged(result: Result, entry: Entry, fresh: list[Record]) -> list[Record]:
    ran, earlier = by_backend(fresh), {record.key: record for record in entry.checks}
    is_comparable = not entry.definition and entry.terms == result.terms
    checks = []
    for backend, records in ran.items():
        # A mode that stands in needs records of its own only where it fares worse than its model.
        if records[0].stands_in and model_for(backend, entry.checks) not in (None, backend):
            followed = replace(entry, checks=[_following(old, records, entry) for old in entry.checks])
            if all(kind != "regression" for kind, _ in backend_changes(result, followed, backend, records)):
                continue
        checks += [_steadied(new, earlier.get(new.key)) if is_comparable else new for new in records]
    on_engine = any(registry.get(backend).uses_engine for backend in result.backends)
    for old in entry.checks:
        if old.backend not in ran and (old.backend in result.backends or (old.stands_in and on_engine)):
            checks.append(
                replace(_following(old, fresh, entry), stands_in=old.backend not in result.backends)
            )
    return checks


def _following(old: Record, fresh: Sequence[Record], entry: Entry) -> Record:
    """The built-in modes share their function, so a move that one of them records holds for the others."""
    if not registry.get(old.backend).uses_engine:
        return old
    for new in fresh:
        if new.key[:2] == old.key[:2] and registry.get(new.backend).uses_engine and new.fingerprint:
            model = model_for(new.backend, entry.checks)
            own = next((each for each in entry.checks if each.key == (*new.key[:2], model)), None)
            # At a kink two modes may differ, and then neither speaks for the other.
            is_alike = own and not any(moves(replace(own, severity=None), old))
            if own and is_alike and any(moves(replace(own, severity=None), new)):
                return replace(old, fingerprint=new.fingerprint)
    return old


def _labels(found: Fingerprint) -> tuple[object, ...]:
    """What things are known by. An edit is recorded, so that a later renaming is still recognised."""
    return found.names, found.custom, found.trusted, found.authors, found.raised, identifying(found.constants)


def _steadied(new: Record, old: Record | None) -> Record:
    """Numbers that still match stay as they are, so that neither a diff nor a drift builds up."""
    if (
        old is None
        or (old.status, old.error) != (new.status, new.error)
        or any(moves(old, new))
        or gained(old, new)
    ):
        return new
    was, now = old.fingerprint, new.fingerprint
    is_outdated = was and now and (now.rtol > was.rtol or _labels(now) != _labels(was))
    return new if is_outdated else replace(old, stands_in=new.stands_in)
