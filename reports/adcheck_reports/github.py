"""A report for GitHub Actions: annotations at the YAML line, and a step summary in Markdown."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from adcheck.diff import printable
from adcheck.runs import Report
from adcheck_reports.outcomes import Outcome, outcomes_of, totals, verdict

# GitHub shows only this many annotations of each level for a step, and drops a summary over 1 MiB.
_MOST_ANNOTATIONS = 10
_LONGEST_ANNOTATION = 4_000
# A wrong derivative comes with its cause, and a pass that blocks has a number that moved.
_BY_USE = ("fail", "error", "pass", "inconclusive", "broken", "fixed", "skipped", "vanished")
_MOST_ROWS = 100
_LONGEST_CELL = 300
_MARKUP = re.compile(r"[&<>|*\[\]`\\~$@#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:(?!:))|(?<=www)\.")


def annotations(report: Report, workspace: str) -> str:
    def command(file: str, line: int, title: str, message: str, level: str = "error") -> str:
        path = Path(os.path.abspath(file))
        shown = path.relative_to(root).as_posix() if path.is_relative_to(root) else file
        properties = {"file": shown, **({"line": str(line)} if line else {}), "title": printable(title)}
        listed = ",".join(f"{name}={_escaped(value, ':,')}" for name, value in properties.items())
        return f"::{level} {listed}::{_escaped(message[:_LONGEST_ANNOTATION])}\n"

    root = Path(workspace).resolve()
    outcomes = outcomes_of(report)
    blocking = _most_useful_first([outcome for outcome in outcomes if outcome.blocks])
    errors = [
        command(file.file, file.line, "invalid file", printable(file.message)) for file in report.invalid
    ]
    errors += [
        command(outcome.file, outcome.line, outcome.id, "\n".join(map(str, outcome.lines())))
        for outcome in blocking[:_MOST_ANNOTATIONS]
    ]
    if (count := len(report.invalid) + len(blocking)) > _MOST_ANNOTATIONS:
        more = count - _MOST_ANNOTATIONS + 1
        errors[_MOST_ANNOTATIONS - 1 :] = [
            f"::error title=adcheck::{more:,} more; the step summary lists them\n"
        ]
    notices = [
        command(outcome.file, outcome.line, outcome.id, printable(outcome.caveats), "notice")
        for outcome in _most_useful_first([each for each in outcomes if each.caveats])[:_MOST_ANNOTATIONS]
    ]
    return "".join(errors + notices)


def _most_useful_first(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """One fault often fails a whole sweep or file, so each of those gets a turn before any gets another."""
    turns: Counter[tuple[str, ...]] = Counter()

    def rank(outcome: Outcome) -> tuple[int, int]:
        file, sweep = (
            (outcome.file, outcome.status),
            (outcome.file, outcome.status, outcome.id.partition("[")[0]),
        )
        turns.update([file, sweep])
        return turns[sweep], turns[file]

    return sorted(sorted(outcomes, key=lambda outcome: _BY_USE.index(outcome.status)), key=rank)


def step_summary(report: Report) -> str:
    outcomes, comparison = outcomes_of(report), report.comparison
    blocks = [f"## adcheck: {_text(verdict(report).text)}", totals(report)]
    blocks += _table(
        "Invalid files",
        ("File", "Problem"),
        [(f"{file.file}:{file.line}", file.message) for file in report.invalid],
    )
    blocks += _table(
        "Regressions" if comparison else "Problems",
        ("Scenario", "Status", "Why"),
        [
            (each.id, each.status, each.headline)
            for each in _most_useful_first([o for o in outcomes if o.blocks])
        ],
    )
    blocks += _table(
        "Checked in part",
        ("Scenario", "Status", "What is open"),
        [(outcome.id, outcome.status, outcome.caveats) for outcome in outcomes if outcome.caveats],
    )
    if comparison and not comparison.updated:
        rows = [(change.id, str(change)) for change in comparison.of_kind("improvement")]
        blocks += _table("Improvements", ("Scenario", "Change"), rows)
        if comparison.changes:
            blocks.append(f"To record the changes: <code>{_text(comparison.command)}</code>")
    return "\n\n".join(blocks) + "\n\n"


def _table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if not rows:
        return
    cells = [[_text(cell[:_LONGEST_CELL]) for cell in row] for row in rows[:_MOST_ROWS]]
    yield f"### {title}"
    yield "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *cells))
    if len(rows) > _MOST_ROWS:
        yield f"... and {len(rows) - _MOST_ROWS:,} more"


def _text(text: str) -> str:
    return _MARKUP.sub(lambda match: f"&#{ord(match[0])};", printable(text))


def _escaped(text: str, further: str = "") -> str:
    return re.sub(f"[%\r\n{further}]", lambda match: f"%{ord(match[0]):02X}", text)
