"""A result's checks as a baseline records them."""

from collections.abc import Sequence

from adcheck.backends import registry
from adcheck.baseline.file import Record, Severity
from adcheck.baseline.raising import error_of
from adcheck.baseline.readings import rounded
from adcheck.results import Check, Mismatch, Result

PASSING, FAILING = ("pass", "fixed"), ("broken", "fail")
_MOST_PLACES = 4
_CLEAR = 10  # error bars
_LARGEST = 1e300


def records_of(result: Result) -> list[Record]:
    if not result.checks:
        return [Record(backend, result.status) for backend in result.backends]
    records = [
        Record(
            check.backend,
            check.status,
            check.derivative,
            check.point,
            severity=_severity(check) if check.status in FAILING and check.fingerprint else None,
            error=error_of(check),
            fingerprint=check.fingerprint,
        )
        for check in result.checks
    ]
    for each in result.not_checked:
        backend, _, derivative = each.backend.partition(" ")
        if each.timed_out:  # or a failure that the baseline knows of would hide a new hang
            records.append(Record(backend, "error", derivative or "gradient", each.point))
        elif backend in result.backends:
            records.append(Record(backend, "skipped", derivative))
    for record in records:
        record.stands_in = record.backend not in result.backends
    return records


def model_for(backend: str, recorded: Sequence[Record]) -> str | None:
    """The recorded backend that this one is compared with. The built-in modes compute the same function."""
    names = dict.fromkeys(record.backend for record in recorded)
    if backend in names or not registry.get(backend).uses_engine:
        return backend if backend in names else None
    ran = dict.fromkeys(record.backend for record in recorded if record.status != "skipped") or names
    modes = [name for name in ran if registry.get(name).uses_engine]
    return "reverse" if "reverse" in modes else next(iter(modes), None)


def _severity(check: Check) -> Severity:
    gaps = [(abs(each.got - each.expected), each) for each in check.mismatches]
    is_whole = not check.wrong_is_estimate and check.wrong <= len(gaps) <= _MOST_PLACES
    return Severity(
        check.reason,
        check.wrong,
        check.wrong_is_estimate,
        # Beside a zero, which is measured as mere noise, only the absolute error means something.
        _largest(
            [gap / abs(each.expected) for gap, each in gaps if abs(each.expected) > _CLEAR * each.uncertainty]
        ),
        _largest([gap for gap, _ in gaps]),
        sorted(set(map(_place, check.mismatches))) if is_whole else [],
        _claims(check) if is_whole else {},
    )


def _claims(check: Check) -> dict[str, tuple[float, float, float]]:
    """A kernel's mismatches are of one product, and so of no entry that its fingerprint has."""
    found, claims = check.fingerprint, {}
    if found is None or found.errors:
        return {}
    for each in check.mismatches:
        slack = found.rtol * max(abs(each.got), abs(each.expected)) + _CLEAR * each.uncertainty + 1e-290
        if each.derivative != "value" and abs(each.got) + abs(each.expected) + slack < _LARGEST:
            claims[_place(each)] = (rounded(each.got, slack)[0], *rounded(each.expected, slack))
    return dict(sorted(claims.items()))


def _largest(errors: Sequence[float]) -> float:
    return max((float(f"{error:.2g}") if error < _LARGEST else _LARGEST for error in errors), default=0.0)


def _place(wrong: Mismatch) -> str:
    def entry(name: str, index: Sequence[int], part: str) -> str:
        return f"{name}{list(index) or ''}{part and '.'}{part}"

    output = entry(wrong.output, wrong.output_index, wrong.output_part)
    return f"d{output}/d{entry(wrong.input, wrong.index, wrong.part)}"
