"""How one scenario's result differs from its entry in a baseline.

Whatever the entry vouches for must be compared and still hold. Anything else is a regression.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from adcheck.backends import registry
from adcheck.baseline.file import Entry, Record
from adcheck.baseline.moves import gained, moves
from adcheck.baseline.readings import sizes_and_slacks
from adcheck.baseline.records import model_for, records_of
from adcheck.baseline.stops import as_stopped, has_run
from adcheck.baseline.terms import LEFT_OUT, RTOL, THEN_RAISES, changed_terms
from adcheck.fingerprint import DOUBLE_RTOL, WITH_REACH, Terms
from adcheck.options import SECOND_ORDER
from adcheck.results import STATUSES, Result, Status, worst
from adcheck.runs import Change, ChangeKind

_Found = tuple[ChangeKind, str]
_UNMARKED_TROUBLE = ("inconclusive", "fail", "error")
_REDRAWN = " (in a scenario, a `random` value is drawn by its name, so renaming one changes it)"
_MOST_NOTES = 4
_TRIALS = "search.trials"
_SLACK_ROUNDING = 1.1  # a stored slack has two digits


def changes_in(result: Result, entry: Entry | None) -> list[Change]:
    """Backends that changed in the same way share one change."""
    found: dict[_Found, list[str]] = {}
    if entry is None:
        kind: ChangeKind = "new" if result.status in ("pass", "fixed", "broken") else "regression"
        found[kind, f"new, with the status {result.status}"] = []
    else:
        records = records_of(result)
        whole, entry = entry, as_stopped(entry, records)
        # The terms were kept with the numbers, and are compared when those are.
        if entry is whole or any(map(has_run, records)):
            found |= {each: [] for each in _term_changes(result, entry, records)}
        for stop in entry.stopped:
            if any(each.backend == stop.backend and has_run(each) for each in records):
                found.setdefault(("improvement", f"was {stop.status}, and runs again"), []).append(
                    stop.backend
                )
        before, now = by_backend(entry.checks), by_backend(records)
        for backend in before | now:
            for each in backend_changes(result, entry, backend, now.get(backend)):
                found.setdefault(each, []).append(backend)
    return [
        Change(kind=kind, id=result.id, backends=list(dict.fromkeys(backends)), message=message)
        for (kind, message), backends in found.items()
    ]


def by_backend(records: Iterable[Record]) -> dict[str, list[Record]]:
    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(record.backend, []).append(record)
    return groups


def backend_changes(result: Result, entry: Entry, backend: str, now: list[Record] | None) -> Iterator[_Found]:
    if now is None:
        if backend not in result.backends and any(
            r.backend == backend and not r.stands_in for r in entry.checks
        ):
            yield "regression", "no longer among its backends"
        return
    if now == [record for record in entry.checks if record.backend == backend]:
        return  # as most are, on the machine that recorded them
    status, model = _status_of(now), model_for(backend, entry.checks)
    before = [record for record in entry.checks if record.backend == model]
    hint = _REDRAWN if result.file else ""
    if model != backend and (model is None or backend in result.backends):
        kind: ChangeKind = "regression" if status in _UNMARKED_TROUBLE else "new"
        yield kind, f"a new backend, with the status {status}"
        for old, new in _pairs(before, now):
            yield from (("regression", moved) for moved in moves(old, new, hint))
        return
    if model != backend and not registry.get(backend).has_second_order:
        before, now = ([r for r in side if r.derivative not in SECOND_ORDER] for side in (before, now))
        status = _status_of(now)
    was = _status_of(before)
    if was == "skipped" and _only_lacks_rules(result, entry, backend):
        return
    overall = _status_change(was, status, entry)
    is_worse = overall is not None and overall[0] == "regression"
    # A mode that stands in is no improvement on the one that it is compared with.
    says_more = model == backend and not overall
    if overall and (is_worse or model == backend):
        yield overall
    for old, new in _pairs(before, now):
        change = _status_change(old.status, new.status, entry, f"the {_name(new)} ")
        if change and (says_more or (change[0] == "regression" and not is_worse)):
            yield change
        moved = [*moves(old, new, hint), *_loosening(result, entry, old, new)]
        yield from (("regression", each) for each in moved)
        if says_more and not (change or moved or entry.definition) and gained(old, new):
            yield "new", "there is more to watch than is recorded"
    if not (is_worse and status in ("error", "skipped")):  # which says why checks are missing
        yield from _coverage_changes(before, now, entry)


def _status_of(records: Sequence[Record]) -> Status:
    """Of a backend. A mode that it lacks says nothing beside one that ran."""
    return worst([record.status for record in records if record.status != "skipped"] or ["skipped"])


def _pairs(before: Sequence[Record], now: Sequence[Record]) -> Iterator[tuple[Record, Record]]:
    earlier = {(record.derivative, record.point): record for record in before}
    return ((old, new) for new in now if (old := earlier.get((new.derivative, new.point))))


def _name(record: Record) -> str:
    return (record.derivative or "gradient") + (f" at point {record.point}" if record.point else "")


def _coverage_changes(before: Sequence[Record], now: Sequence[Record], entry: Entry) -> Iterator[_Found]:
    """The checks that only one of the two has."""
    earlier, later = ({(each.derivative, each.point) for each in side} for side in (before, now))
    if earlier == later:
        return
    lost = [
        record
        for record in before
        if (record.derivative, record.point) not in later
        and (record.status not in ("error", "skipped") or record.fingerprint)
    ]
    if lost:
        others = f", with {len(lost) - 1:,} more" if len(lost) > 1 else ""
        yield "regression", f"the {_name(lost[0])} is no longer checked{others}"
    # An error that stopped the run hid the checks that come after it.
    was_stopped = any(
        record.status == "error" and not (record.fingerprint and record.fingerprint.value)
        for record in before
    )
    for record in now:
        if (record.derivative, record.point) in earlier or record.status == "skipped":
            continue
        if record.status in _UNMARKED_TROUBLE and not was_stopped:
            yield "regression", f"the {_name(record)} is new, with the status {record.status}"
        else:
            yield "new", "has checks that are not recorded yet"


def _term_changes(result: Result, entry: Entry, records: Sequence[Record]) -> Iterator[_Found]:
    if entry.definition:
        if result.terms and _looser_than_format_1(result, entry):
            yield "regression", "checks less: its `tolerance` is looser than the recorded one"
    elif result.terms is None:
        yield "regression", "cannot be compared, since an older adcheck made its report"
    elif result.terms != entry.terms:
        usual = (
            min((each.fingerprint.rtol for each in entry.checks if each.fingerprint), default=DOUBLE_RTOL),
            max((each.fingerprint.rtol for each in records if each.fingerprint), default=math.inf),
        )
        was, now = _comparable_terms(result, entry)
        for weakens, what in changed_terms(was, now, usual):
            yield ("regression", f"may check less: {what}") if weakens else ("edited", what)
        before, after = was.get(LEFT_OUT, 0), now.get(LEFT_OUT, 0)
        if after > before:
            notes = "; ".join(result.left_out[:_MOST_NOTES])
            yield "regression", f"may check less: it leaves out {after - before:,} more than it did: {notes}"
        elif after < before:
            yield "edited", "it leaves out less than it did"
        yield from _later_error(result.terms.get(THEN_RAISES), entry)


def _later_error(now: Sequence[Any] | None, entry: Entry) -> Iterator[_Found]:
    """The one that ended pytest's test after it had gone past this known failure."""
    was = entry.terms.get(THEN_RAISES)
    if was and not now:
        yield "improvement", "the rest of its test no longer fails"
    elif now and now != was and (was or entry.edition >= WITH_REACH):
        yield "regression", f"the rest of its test now fails with {'another ' * bool(was)}{now[0]}"


def _comparable_terms(result: Result, entry: Entry) -> tuple[Terms, Terms]:
    """The recorded ones and the new ones, with two searches set side by side by their length."""
    was, now = dict(entry.terms), dict(result.terms or {})
    had, has = (any(key.partition(".")[0] == "search" for key in terms) for terms in (was, now))
    searches = [check.searched for check in result.checks if check.searched]
    if had and has:
        was["search"] = now["search"] = True
        if _TRIALS in now and _TRIALS not in was:
            from adcheck.searching.limits import MOST_TRIALS

            was[_TRIALS] = MOST_TRIALS
        elif _TRIALS in was and _TRIALS not in now and searches:
            now[_TRIALS] = min(each.count for each in searches)
    # `search: {}` has no term, but its bounds are recorded.
    was_searched = had or any(each.fingerprint and each.fingerprint.bounds for each in entry.checks)
    if not was_searched or now.get(_TRIALS, 0) > was.get(_TRIALS, math.inf):
        # What a new or longer search leaves out was not checked before either.
        remarks = {note for each in searches for note in each.left_out}
        count = now.get(LEFT_OUT, 0)
        now[LEFT_OUT] = min(count, max(count - len(remarks), was.get(LEFT_OUT, 0)))
    return was, now


def _looser_than_format_1(result: Result, entry: Entry) -> bool:
    """That format has no terms, but each slack in it is at least the tolerance of its day."""
    rtol, atol = ((result.terms or {}).get(key, 0.0) for key in (RTOL, "tolerance.atol"))
    values = (record.fingerprint.value for record in entry.checks if record.fingerprint)
    return any(
        rtol * (size - slack / 100) + atol > _SLACK_ROUNDING * slack
        for value in values
        for size, slack in sizes_and_slacks(value)
    )


def _loosening(result: Result, entry: Entry, old: Record, new: Record) -> Iterator[str]:
    """The default tolerance follows the precision, so a cast in the code can loosen it."""
    was, now = old.fingerprint, new.fingerprint
    is_default = RTOL not in entry.terms and RTOL not in (result.terms or ())
    if is_default and was and now and was.inputs and was.gradient and now.rtol > was.rtol:
        yield f"the {_name(new)} has less precision, so its `rtol` went from {was.rtol:g} to {now.rtol:g}"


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
    # A known failure that is skipped or undecided may have become anything.
    is_unwatched = now == "skipped" or (was, now) == ("fail", "inconclusive")
    is_worse = is_unwatched or STATUSES.index(now) > STATUSES.index(was)
    return ("regression" if is_worse else "improvement"), f"{part}was {was}, now {now}"
