"""A report for GitHub Actions: annotations at the YAML line, and a step summary in Markdown."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from adcheck.diff import printable
from adcheck.runs import Report
from adcheck_reports.outcomes import outcomes_of, totals, verdict

# GitHub shows only the first annotations, and drops a summary over 1 MiB.
_MOST_ANNOTATIONS = 50
_LONGEST_ANNOTATION = 4_000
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
    commands = [
        command(file.file, file.line, "invalid file", printable(file.message)) for file in report.invalid
    ]
    outcomes = outcomes_of(report)
    for outcome in [outcome for outcome in outcomes if outcome.blocks][:_MOST_ANNOTATIONS]:
        line = outcome.result.line if outcome.result else 0
        commands.append(command(outcome.file, line, outcome.id, "\n".join(map(str, outcome.lines()))))
    for outcome in [outcome for outcome in outcomes if outcome.caveats][:_MOST_ANNOTATIONS]:
        line = outcome.result.line if outcome.result else 0
        commands.append(command(outcome.file, line, outcome.id, printable(outcome.caveats), "notice"))
    return "".join(commands)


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
        [(outcome.id, outcome.status, outcome.headline) for outcome in outcomes if outcome.blocks],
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
