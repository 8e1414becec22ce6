"""Backends that gave no numbers at an update, as for want of a package. Their recorded ones are kept."""

from collections.abc import Sequence

from msgspec.structs import replace

from adcheck.backends import registry
from adcheck.baseline.file import Entry, Record


def has_run(record: Record) -> bool:
    found = record.fingerprint
    return record.status not in ("error", "skipped") or bool(found and found.value)


def stopped_among(fresh: Sequence[Record], entry: Entry) -> list[Record]:
    """Those of the backends that ran for the entry, and do not now."""
    ran = {record.backend for record in entry.checks if has_run(record)}
    running = {record.backend for record in fresh if has_run(record)}
    stopped = [record for record in fresh if record.backend in ran - running]
    # The built-in modes share their function, so one that runs holds its numbers for all.
    if stopped and any(registry.get(backend).uses_engine for backend in running):
        return [record for record in stopped if not registry.get(record.backend).uses_engine]
    return stopped


def as_stopped(entry: Entry, fresh: Sequence[Record]) -> Entry:
    """What to compare with: how a backend stopped if it does so again, and otherwise its numbers."""
    if not entry.stopped:
        return entry
    again = {each.backend for each in stopped_among(fresh, entry)} & {each.backend for each in entry.stopped}
    kept = [record for record in entry.checks if record.backend not in again]
    stops = [record for record in entry.stopped if record.backend in again]
    return replace(entry, checks=kept + stops) if again else entry


def skipped(entry: Entry) -> Entry:
    backends = sorted({record.backend for record in entry.checks})
    return replace(entry, stopped=[Record(backend, "skipped") for backend in backends])


def may_be_skipped(entry: Entry) -> bool:
    return any(record.status == "skipped" for record in entry.stopped)
