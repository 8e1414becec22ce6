"""What `adcheck explain` says: where, what, and the evidence, on about one screen."""

import shlex
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from adcheck import diff
from adcheck.diff import Line, paragraph
from adcheck.explaining.plots import text_plot
from adcheck.results import Blame, Check, ErrorMap, Result, Sweep
from adcheck.verdicts import summarize

_CALLERS_SHOWN, _SUSPECTS_SHOWN = 3, 8


class Section(NamedTuple):
    title: str
    lines: list[Line]


def heading(result: Result) -> Iterator[Line]:
    place = f"  (line {result.line})" if result.line else ""
    yield Line(result.status, f"{result.status.upper()}  {result.id}{place}")
    if result.status == "pass":
        yield from paragraph("quiet", " ".join(result.description.split()), 1)
    yield from verdicts(result)


def verdicts(result: Result) -> Iterator[Line]:
    several_points = any(check.point for check in result.checks)
    alike: dict[tuple[str, str, str], list[Check]] = {}
    for check in result.checks:
        alike.setdefault((check.backend, check.derivative, check.status), []).append(check)
    each = [f"{diff.label_of(checks, several_points)}: {checks[0].status}" for checks in alike.values()]
    each += [f"{left_out.backend}: not checked" for left_out in result.not_checked]
    yield Line("quiet", "; ".join(each), 1)
    yield from paragraph("fail", result.trigger, 1)
    yield from (Line("quiet", line, 1) for line in diff.searches(result))
    yield from paragraph("inconclusive", diff.unresolved(result), 1)
    for known in dict.fromkeys(summarize(check) for check in result.checks if check.known):
        yield from paragraph("quiet", f"marked broken: {known}", 1)


def sections(result: Result, most_rows: int) -> list[Section]:
    assert result.explanation is not None
    check = result.checks[result.explanation.check]
    alone = result.explanation.alone
    shown = alone if alone and (alone.mismatches or alone.failure) else check
    where = (
        _where(result.blame)
        if result.blame
        else paragraph(
            "text", result.explanation.where and f"Nothing is blamed: {result.explanation.where}.", 1
        )
    )
    found = [
        Section("Where", list(where)),
        Section("What", list(_what(check, shown, result))),
        Section("Evidence", list(_evidence(check, shown, result, most_rows))),
    ]
    return [section for section in found if section.lines]


def _where(blame: Blame) -> Iterator[Line]:
    yield from paragraph("text", blame.why, 1)
    if blame.source and not blame.edits:
        yield Line("place", f"{diff.short_path(blame.file)}:{blame.line}", 1)
        width = len(str(blame.line + len(blame.source) - 1))
        for number, text in enumerate(blame.source, blame.line):
            yield Line(
                "source", f"{number if text != '...' else '':>{width}} | {text.expandtabs()}".rstrip(), 1
            )
    if blame.call and blame.source:
        yield Line("quiet", "called from:", 1)
    yield from diff.frame_lines(blame.call[-_CALLERS_SHOWN:], 1)
    if blame.others:
        yield Line("quiet", f"likewise: {', '.join(blame.others)}", 1)


def _what(check: Check, shown: Check, result: Result) -> Iterator[Line]:
    if shown.failure and check.status != "pass":
        failure = shown.failure
        if result.blame and result.blame.call:
            # The call is shown above.
            frames = [frame for frame in failure.frames if frame not in result.blame.call]
            failure = replace(failure, frames=frames, forward_frames=[])
        yield from diff.failure_lines(failure, 1)
    else:
        # The blame has a section of its own.
        what = result.explanation.what if result.explanation and result.blame and shown is check else ""
        yield from paragraph("text", what or shown.message, 1)
    for note in dict.fromkeys([*check.notes, *shown.notes]):
        yield from paragraph("quiet", note, 1)
    for left_out in result.not_checked:
        yield from paragraph("quiet", f"{left_out.backend} not checked: {left_out.reason}", 1)


def _evidence(check: Check, shown: Check, result: Result, most_rows: int) -> Iterator[Line]:
    if shown.mismatches:
        yield from diff.mismatch_lines(shown.mismatches[:most_rows], 1)
    counts = [diff.how_many(shown)] if shown.wrong else []
    if counts and shown is not check and result.blame:
        counts = [
            f"{result.blame.name} alone: {counts[0]}",
            *[f"whole function: {diff.how_many(check)}"] * bool(check.wrong),
        ]
    if counts:
        yield Line("text", "; ".join(counts), 1)
    if not result.blame and not check.failure:
        yield from (Line("quiet", fact, 1) for fact in diff.facts(check))


def ending(result: Result) -> list[Section]:
    """What to do about it. It comes last in a terminal, where it is then in view, and first on a page."""
    blame = result.blame
    if blame and blame.edits:
        return [Section("Fix", list(_fix(blame)))]
    return [Section("No fix", list(_suspects(blame)))] if blame and blame.unmended else []


def _fix(blame: Blame) -> Iterator[Line]:
    for edit in blame.edits:
        yield Line("place", f"{diff.short_path(edit.file)}:{edit.line} in {edit.function}", 1)
        for role, sign, text in (("removed", "-", edit.old), ("added", "+", edit.new)):
            lines = textwrap.dedent(text.expandtabs()).splitlines()
            yield from (Line(role, f"{sign} {line}", 1) for line in lines)  # type: ignore[arg-type]
    these = "this edit" if len(blame.edits) == 1 else "these edits"
    what = f"the rule for {blame.name}" if blame.others else "the derivative"
    yield Line("text", f"With {these} {what} passes, here and at {blame.points} other points.", 1)
    if blame.fails_with:
        yield Line(
            "inconclusive", f"It is still wrong with {' or '.join(blame.fails_with)}, if that matters.", 1
        )
    yield from paragraph("inconclusive", blame.unmended, 1)


def _suspects(blame: Blame) -> Iterator[Line]:
    yield from paragraph("text", blame.unmended, 1)
    if blame.suspects:
        lines = "This line feeds" if len(blame.suspects) == 1 else "These lines feed"
        yield Line("text", f"{lines} only wrong entries:", 1)
        yield from diff.frame_lines(blame.suspects[:_SUSPECTS_SHOWN], 1)
    if (more := len(blame.suspects) - _SUSPECTS_SHOWN) > 0:
        yield Line("quiet", f"... and {more:,} more", 1)
    if blame.suspects:
        yield Line("text", "The slip may be there, or a statement may be missing.", 1)


def reproduction_lines(path: str, summary: str) -> Iterator[Line]:
    if path:
        yield Line("command", "Reproduction")
        yield Line("text", f"wrote {path}" + (f": {summary}" if summary else ""), 1)
        yield Line("command", shlex.join(["adcheck", "run", path]), 1)
    elif summary:
        yield Line("inconclusive", f"No reproduction was written: {summary}.")


def map_title(error_map: ErrorMap) -> str:
    rows, columns = error_map.block
    return error_map.title + (f", in blocks of {rows} by {columns}" if rows * columns > 1 else "")


def sweep_title(sweep: Sweep) -> str:
    return f"distance from the claim to a central difference in {sweep.entry}"


def explanation_lines(result: Result, verbose: bool = False) -> Iterator[Line]:
    if result.explanation is None:
        yield from diff.result_lines(result, full=True)
        return
    yield from heading(result)
    error_map, sweep = result.explanation.error_map, result.explanation.sweep
    for title, lines in sections(result, 1000 if verbose else 4):
        yield Line("command", title)
        yield from lines
    if error_map:
        unreached = ", ? not reached" * any("?" in row for row in error_map.rows)
        yield Line("quiet", f"{map_title(error_map)} (# wrong{unreached}):", 1)
        yield from (Line("row", " ".join(row), 2) for row in error_map.rows)
    if sweep:
        yield Line("quiet", f"{sweep.entry}: error of the claim (o), noise (.), tolerance (-)", 1)
        yield from (Line("row", row, 1) for row in text_plot(sweep))
    if result.output:
        yield from diff.output_lines(result.output, verbose)
    for title, lines in ending(result):
        yield Line("command", title)
        yield from lines
    yield from reproduction_lines(result.explanation.repro, result.explanation.repro_summary)
