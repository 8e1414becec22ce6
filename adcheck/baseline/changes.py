"""How one scenario's result differs from its entry in a baseline, and what to record of it."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from adcheck.baseline.file import Entry, Record
from adcheck.baseline.readings import difference
from adcheck.fingerprint import Fingerprint
from adcheck.results import STATUSES, Result, Status, worst
from adcheck.runs import Change, ChangeKind

_Found = tuple[ChangeKind, str]
_UNMARKED_TROUBLE = ("inconclusive", "fail", "error")


def changes_in(result: Result, entry: Entry | None) -> list[Change]:
    """Backends that changed in the same way share one change."""
    found: dict[_Found, list[str]] = {}
    if entry is None:
        if result.status in ("pass", "fixed", "broken"):
            found["new", f"new, with the status {result.status}"] = []
        else:
            found["regression", f"new, with the status {result.status}"] = []
    else:
        if entry.definition != result.definition:
            found["edited", "edited, so its numbers were not compared"] = []
        before, now = _by_backend(entry.checks), _by_backend(_records(result))
        for backend in before | now:
            for each in _backend_changes(result, entry, backend, before.get(backend), now.get(backend)):
                found.setdefault(each, []).append(backend)
    return [
        Change(kind=kind, id=result.id, backends=list(dict.fromkeys(backends)), message=message)
        for (kind, message), backends in found.items()
    ]


def updated_entry(result: Result, entry: Entry | None) -> Entry | None:
    """Backends that a filter left out keep their records. One that stood in for another gets none."""
    old = entry.checks if entry else []
    if entry and entry.definition != result.definition:
        old = [replace(record, fingerprint=None) for record in old]
    fresh, earlier = _records(result), {_key(record): record for record in old}
    ran = {record.backend for record in fresh}
    checks = [
        *(record for record in old if record.backend not in ran),
        *(_steadied(record, earlier.get(_key(record))) for record in fresh),
    ]
    checks = sorted((record for record in checks if record.backend in result.backends), key=_key)
    return Entry(definition=result.definition, tags=sorted(result.tags), checks=checks) if checks else None


def _key(record: Record) -> tuple[str, str, int]:
    return record.backend, record.derivative, record.point


def _records(result: Result) -> list[Record]:
    if not result.checks:
        return [Record(backend, result.status) for backend in result.backends]
    records = [Record(c.backend, c.status, c.derivative, c.point, c.fingerprint) for c in result.checks]
    for each in result.not_checked:
        backend, _, derivative = each.backend.partition(" ")
        if each.timed_out:  # or a failure that the baseline knows of would hide a new hang
            records.append(Record(backend, "error", derivative or "gradient", each.point))
        elif backend in result.backends:
            records.append(Record(backend, "skipped", derivative))
    return records


def _by_backend(records: Iterable[Record]) -> dict[str, list[Record]]:
    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(record.backend, []).append(record)
    return groups


def _backend_changes(
    result: Result, entry: Entry, backend: str, before: list[Record] | None, now: list[Record] | None
) -> Iterator[_Found]:
    if now is None:
        if backend not in result.backends:
            yield "regression", "no longer among its backends"
        return
    status = worst(record.status for record in now)
    if before is None:
        if status in _UNMARKED_TROUBLE:
            yield "regression", f"a new backend, with the status {status}"
        elif backend in result.backends:
            yield "new", f"a new backend, with the status {status}"
        return
    was = worst(record.status for record in before)
    if was == "skipped" and _only_lacks_rules(result, entry, backend):
        return
    overall = _status_change(was, status, entry)
    if overall:
        yield overall
    if entry.definition == result.definition and not (overall and overall[0] == "regression"):
        for each in _check_changes(before, now, entry):
            if each[0] == "regression" or not overall:
                yield each


def _only_lacks_rules(result: Result, entry: Entry, backend: str) -> bool:
    """A mode that is "not checked" beside another is an error when `--backend` picks it alone."""
    checks = result.checks
    return any(record.status != "skipped" for record in entry.checks) and all(
        check.backend == backend and check.failure and "MissingRuleError" in check.failure.kinds
        for check in checks
    )


def _status_change(was: Status, now: Status, entry: Entry, part: str = "") -> _Found | None:
    # When a known failure is mended, the backends that passed all along become `fixed` too.
    mended = (was, now) == ("pass", "fixed") and any(record.status != "pass" for record in entry.checks)
    if was == now or mended:
        return None
    message = f"{part}was {was}, now {now}"
    if STATUSES.index(now) > STATUSES.index(was):
        return "regression", message
    return ("edited" if now == "skipped" else "improvement"), message


def _check_changes(before: Sequence[Record], now: Sequence[Record], entry: Entry) -> Iterator[_Found]:
    """A known failure in one derivative or at one point must not hide a new one in another."""
    earlier = {_key(record): record for record in before}
    for record in now:
        if (old := earlier.get(_key(record))) is None:
            continue
        at = f" at point {record.point}" if record.point else ""
        change = _status_change(old.status, record.status, entry, f"the {record.derivative}{at} ")
        if change:
            yield change
        elif moved := _movement(old, record, at):
            yield "regression", moved
        elif record.fingerprint and not old.fingerprint:
            yield "new", "its numbers are not recorded yet"


def _movement(old: Record, new: Record, at: str = "") -> str:
    if old.fingerprint is None:
        return ""
    if new.fingerprint is None:
        return f"the value{at} can no longer be measured, or differs from run to run"
    for part, name in (("value", "value"), ("gradient", new.derivative)):
        if how := difference(getattr(old.fingerprint, part), getattr(new.fingerprint, part)):
            return f"the {name}{at} moved: {how}"
    return ""


def _steadied(new: Record, old: Record | None) -> Record:
    """Numbers that still match stay as they are, so that neither a diff nor a drift builds up."""
    if old and old.fingerprint and new.fingerprint and not _movement(old, new):
        return new if _is_sharper(new.fingerprint, old.fingerprint) else replace(old, status=new.status)
    return new


def _is_sharper(new: Fingerprint, old: Fingerprint) -> bool:
    """As after tightening `tolerance`. The slack of a single number also varies with its noise."""
    pairs = ((new.value, old.value), (new.gradient, old.gradient))
    ratios = [4 * now[label][1] < was[label][1] for now, was in pairs for label in now.keys() & was.keys()]
    return 2 * sum(ratios) > len(ratios)
