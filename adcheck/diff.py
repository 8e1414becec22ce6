"""A result as lines of plain text. `assert_gradients` joins them, and the terminal report styles them."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

from adcheck.results import STATUSES, Check, Failure, Frame, Mismatch, Result, Status
from adcheck.verdicts import mode_label, summarize
from adcheck_engine.extend import installed_path

Role = Status | Literal["text", "quiet", "header", "row", "place", "source", "command", "removed", "added"]

MISMATCHES_SHOWN = 5
_MESSAGE_LINES = 30
_OUTPUT_LINES = 10
# Escape codes, line and paragraph separators, text-direction overrides and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Line(NamedTuple):
    """One line of a report. `text` may hold anything a user wrote; `str(line)` is safe to print."""

    role: Role
    text: str
    depth: int = 0

    def __str__(self) -> str:
        return "  " * self.depth + printable(self.text)


def printable(text: str) -> str:
    """Spell out the characters that a terminal would act on."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def format_result(result: Result, *, full: bool = False) -> str:
    return "\n".join(map(str, result_lines(result, full=full)))


Result.formatter = format_result


def result_lines(result: Result, *, full: bool = False) -> Iterator[Line]:
    """What went wrong; with `full`, also the checks that passed and the evidence behind each."""
    place = f"  (line {result.line})" if result.line else ""
    yield Line(result.status, f"{result.status.upper()}  {result.id}{place}")
    if full:
        yield from paragraph("quiet", result.description, 1)
    if not result.checks:
        yield from paragraph("text", result.message, 1)
    several_points = any(check.point for check in result.checks)
    if full:
        for check in result.checks:
            yield Line(check.status, f"{label_of([check], several_points)}: {check.status}", 1)
            yield from findings(check, full=True)
    else:
        for alike in _group_alike([check for check in result.checks if check.status != "pass"]):
            yield Line(alike[0].status, f"{label_of(alike, several_points)}: {alike[0].status}", 1)
            yield from findings(alike[0], full=False)
        backends = dict.fromkeys(check.backend for check in result.checks)
        troubled = {check.backend for check in result.checks if check.status != "pass"}
        if passed := [backend for backend in backends if backend not in troubled]:
            yield Line("pass", f"{', '.join(passed)}: pass", 1)
        yield from paragraph("inconclusive", unresolved(result), 1)
        notes = notes_of_passes(result) if result.acceptable else []
        yield from (line for note in notes for line in paragraph("quiet", note, 1))
    for line in searches(result):
        yield Line("quiet", line, 1)
    for left_out in result.not_checked if full else result.notably_not_checked:
        yield Line("skipped", f"{left_out.backend}: not checked", 1)
        yield from paragraph("text", left_out.reason, 2)
    if result.output:
        yield from output_lines(result.output, full)


def searches(result: Result) -> list[str]:
    """What was tried by each search that found nothing, and what was not."""
    found: dict[str, list[str]] = {}
    for check in result.checks:
        if searched := check.searched:
            kinds = ", ".join(counted(count, kind) for kind, count in searched.passed.items())
            parts = [
                f"{counted(sum(searched.passed.values()), 'trial')} passed" + (f" ({kinds})" if kinds else "")
            ]
            parts += [f"{searched.refused:,} not accepted by the function"] * bool(searched.refused)
            parts += [f"{searched.unsupported:,} accepted by the function but not by its derivative"] * bool(
                searched.unsupported
            )
            parts += [f"{searched.undecided:,} undecided"] * bool(searched.undecided)
            found.setdefault(", ".join(parts), []).append(check.backend)
    return [f"search{f' on {names[0]}' if len(found) > 1 else ''}: {text}" for text, names in found.items()]


def unresolved(result: Result) -> str:
    """How many entries the checks that passed could not resolve, at the worst of their points."""
    counts: dict[str, int] = {}
    for check in result.checks:
        if check.status in ("pass", "fixed"):
            label = mode_label(check.backend, check.derivative)
            counts[label] = max(counts.get(label, 0), check.too_small)
    if len(set(counts.values())) == 1 and result.status == "pass":
        return _unresolved(max(counts.values()))
    return ", ".join(f"{_unresolved(count)} ({label})" for label, count in counts.items() if count)


def _unresolved(count: int) -> str:
    return f"{count} {'entry' if count == 1 else 'entries'} unresolved" if count else ""


def caveats(result: Result) -> str:
    """In one line, what a result that is otherwise green does not vouch for."""
    return "; ".join(filter(None, (unresolved(result), *result.left_out)))


def notes_of_passes(result: Result) -> list[str]:
    """Among them is whatever a pass left out."""
    passes = (check for check in result.checks if check.status == "pass")
    notes = (check.notes + (check.searched.left_out if check.searched else []) for check in passes)
    return list(dict.fromkeys(note for each in notes for note in each))


def output_lines(output: str, full: bool) -> Iterator[Line]:
    """The function is called many times, so a print in it repeats."""
    runs = [(text, len(list(run))) for text, run in groupby(output.expandtabs().splitlines())]
    shown = runs if full else runs[-_OUTPUT_LINES:]
    yield Line("quiet", "printed:" if shown == runs else f"printed (the last {len(shown)} lines):", 1)
    for text, count in shown:
        yield Line("source", text + (f"  ({count:,} times)" if count > 1 and text else ""), 2)


def paragraph(role: Role, text: str, depth: int) -> list[Line]:
    lines = text.expandtabs().splitlines()
    if len(lines) > _MESSAGE_LINES:
        lines[_MESSAGE_LINES - 1 :] = [f"... and {len(lines) - _MESSAGE_LINES + 1:,} more lines"]
    return [Line(role, line, depth) for line in lines]


def table(rows: Sequence[Sequence[str]], alignments: str, depth: int) -> Iterator[Line]:
    """Align rows under their header, by a `<` or `>` for each column. Empty columns are left out."""
    cells = [[printable(cell) for cell in row] for row in rows]
    columns = [
        [f"{cell:{alignment}{max(map(len, column))}}" for cell in column]
        for alignment, column in zip(alignments, zip(*cells, strict=True), strict=True)
        if any(column[1:])
    ]
    for number, row in enumerate(zip(*columns, strict=True)):
        yield Line("row" if number else "header", "  ".join(row).rstrip(), depth)


def mismatch_lines(mismatches: Sequence[Mismatch], depth: int = 0) -> Iterator[Line]:
    """The wrong entries as a table. Notes go under it, so that it fits 80 columns."""
    rows = [("input", "output", "got", "expected", "uncertainty")]
    notes: dict[str, list[str]] = {}
    for mismatch in mismatches:
        entry = _entry(mismatch.input, mismatch.index, mismatch.part)
        output = _entry(mismatch.output, mismatch.output_index, mismatch.output_part)
        if mismatch.derivative == "value":
            entry, output = "(value)", output or entry
        uncertainty = f"{mismatch.uncertainty:.1e}" if mismatch.uncertainty else ""
        rows.append((entry, output, *_told_apart(mismatch), uncertainty))
        if mismatch.note:
            notes.setdefault(mismatch.note, []).append(entry)
    yield from table(rows, "<<>>>", depth)
    for note, entries in notes.items():
        everywhere = len(entries) == len(mismatches)
        yield Line("quiet", note if everywhere else f"{', '.join(dict.fromkeys(entries))}: {note}", depth)


def failure_lines(failure: Failure, depth: int = 0) -> Iterator[Line]:
    """A traceback, most recent call last."""
    if failure.cause:
        yield from failure_lines(failure.cause, depth)
        yield Line("quiet", "which led to:", depth)
    yield from frame_lines(failure.frames, depth)
    yield from paragraph("error", failure.headline, depth)
    if failure.forward_frames:
        yield Line("quiet", "in the pullback of this forward call:", depth)
        yield from frame_lines(failure.forward_frames, depth)


def short_path(file: str) -> str:
    return f".../{inside}" if (inside := installed_path(file)) else file


def frame_lines(frames: Sequence[Frame], depth: int) -> Iterator[Line]:
    for frame in frames:
        function = "" if frame.function == "<module>" else f" in {frame.function}"
        repeats = f" ({frame.repeats:,} times)" if frame.repeats > 1 else ""
        yield Line("place", f"{short_path(frame.file)}:{frame.line}{function}{repeats}", depth)
        if frame.source:
            yield Line("source", frame.source.expandtabs(), depth + 1)


def findings(check: Check, *, full: bool) -> Iterator[Line]:
    yield from paragraph("fail", check.trigger, 2)
    if check.status in ("broken", "fixed"):
        yield from paragraph("text", ("known: " if check.status == "broken" else "") + summarize(check), 2)
    if check.failure is None or check.message not in (check.failure.headline, check.failure.message):
        yield from paragraph("text", check.message, 2)
    if check.mismatches:
        shown = check.mismatches if full else check.mismatches[:MISMATCHES_SHOWN]
        yield from mismatch_lines(shown, 2)
    if check.wrong:
        yield Line("text", how_many(check), 2)
    if check.failure:
        yield from failure_lines(check.failure, 2)
    for note in check.notes:
        yield from paragraph("quiet", note, 2)
    if full:
        yield from (Line("quiet", fact, 2) for fact in facts(check))


def how_many(check: Check) -> str:
    whole = (
        counted(check.entries, "column") if check.outputs > 1 else counted(check.entries, "entry", "entries")
    )
    return f"{'about ' if check.wrong_is_estimate else ''}{check.wrong:,} of {whole} wrong"


def facts(check: Check) -> Iterator[str]:
    if check.entries:
        yield f"{counted(check.entries, 'entry', 'entries')}, {counted(check.calls, 'call')} of the function"
    if check.resolution is not None:
        yield f"resolution: {check.resolution:.1e}"
    if check.too_small:
        yield _unresolved(check.too_small)
    if check.kinks:
        yield f"at a kink: {counted(check.kinks, 'entry', 'entries')}"
    if check.rules:
        yield f"custom rules that ran: {', '.join(check.rules)}"


def _group_alike(checks: list[Check]) -> list[list[Check]]:
    """Gather the checks that would repeat each other, the worst first.

    One backend's findings at several points are alike, and so are the same findings from several backends.
    """
    by_backend: dict[tuple[str, str, Status], list[Check]] = {}
    for check in checks:
        by_backend.setdefault((check.backend, check.derivative, check.status), []).append(check)
    groups: dict[object, list[Check]] = {}
    for (_, derivative, status), at_points in by_backend.items():
        points = tuple(check.point for check in at_points)
        found = tuple(findings(at_points[0], full=False))
        groups.setdefault((derivative, status, points, found), []).extend(at_points)
    return sorted(groups.values(), key=lambda group: -STATUSES.index(group[0].status))


def label_of(alike: Sequence[Check], several_points: bool) -> str:
    first = alike[0]
    label = mode_label(", ".join(dict.fromkeys(check.backend for check in alike)), first.derivative)
    if several_points:
        others = len({check.point for check in alike}) - 1
        label += f" at point {first.point}" + (f" (and {counted(others, 'other')})" if others else "")
    return label


def _entry(name: str, index: Sequence[int], part: str) -> str:
    return name + (f"[{', '.join(map(str, index))}]" if index else "") + (f".{part}" if part else "")


def _told_apart(mismatch: Mismatch) -> tuple[str, str]:
    """Both numbers, with as many digits as it takes to see where they differ, and no more than are known."""
    got, expected, uncertainty = mismatch.got, mismatch.expected, mismatch.uncertainty
    digits = next((digits for digits in range(4, 16) if f"{got:.{digits}g}" != f"{expected:.{digits}g}"), 15)
    if 0 < uncertainty < math.inf and math.isfinite(expected):
        # The last digit stands where the uncertainty has its first. Adding zero drops the sign of -0.
        expected = round(float(expected), -math.floor(math.log10(uncertainty))) + 0.0
    return f"{got:.{digits + 2}g}", f"{expected:.{digits + 2}g}"
