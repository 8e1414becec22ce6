"""How the commands stop: exit codes, refusals and the files that they write last."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

import click

from adcheck import writing
from adcheck.diff import Line, counted
from adcheck.runs import Report
from adcheck.scenarios.selection import Selection, SelectionError
from adcheck.stored import UnusableFile
from adcheck.writing import Kind, UnwritableFile
from adcheck_reports import run_text
from adcheck_reports.json_report import to_json
from adcheck_reports.terminal import PlainOutput, output_to

EXIT_FAILED = 1
EXIT_UNUSABLE = 2
EXIT_INTERRUPTED = 130


def output_beside(json_path: str | None) -> PlainOutput:
    return output_to(sys.stderr if json_path == "-" else sys.stdout)


def stop(code: int, message: str, choices: Sequence[str] = ()) -> NoReturn:
    output_to(sys.stderr).show([Line("error", message), *(Line("command", choice, 1) for choice in choices)])
    sys.exit(code)


@contextmanager
def refusing_unknown_targets() -> Iterator[None]:
    try:
        yield
    except SelectionError as error:
        stop(EXIT_UNUSABLE, str(error), error.candidates)


def show_selection_problems(selection: Selection) -> None:
    lines = run_text.invalid_lines(selection.invalid)
    if selection.filtered_out and not selection.scenarios:
        lines.append(
            Line("error", f"the filters left out all of {counted(selection.filtered_out, 'scenario')}")
        )
    elif not selection.scenarios and not lines:
        lines.append(Line("error", "found no .yaml or .yml file; `adcheck init` writes examples"))
    if lines:
        output_to(sys.stderr).show(lines)


@contextmanager
def refusing_unusable_files() -> Iterator[None]:
    try:
        yield
    except (UnusableFile, UnwritableFile) as error:
        stop(EXIT_UNUSABLE, str(error))


def save(path: str, text: str, kind: Kind, *, replace: bool = True) -> None:
    with refusing_unusable_files():
        writing.write_file(path, text, kind, replace=replace)


def finish(report: Report, json_path: str | None) -> NoReturn:
    if json_path == "-":
        click.echo(to_json(report), nl=False)
    elif json_path:
        save(json_path, to_json(report), "JSON report")
    if not report.usable:
        sys.exit(EXIT_UNUSABLE)
    if report.blocking:
        sys.exit(EXIT_FAILED)
    sys.exit(EXIT_UNUSABLE if report.comparison and report.comparison.is_idle else 0)
