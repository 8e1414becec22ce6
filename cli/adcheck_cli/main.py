"""The commands. Each parses its options, calls the library, and picks the exit code."""

import io
import json
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

import click

from adcheck.diff import Line, counted, result_lines
from adcheck.results import Report, Result
from adcheck.scenarios.running import backends_to_run, run_scenario
from adcheck.scenarios.schema import json_schema
from adcheck.scenarios.selection import Selection, SelectionError, select, select_one
from adcheck_cli import options
from adcheck_reports import run_text
from adcheck_reports.json_report import to_json
from adcheck_reports.terminal import PlainOutput, output_to

EXIT_FAILED = 1
EXIT_UNUSABLE = 2
EXIT_INTERRUPTED = 130


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="adcheck")
def main() -> None:
    """Check gradients against finite differences.

    To start: adcheck init && adcheck run scenarios/
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


@main.command(short_help="Check the scenarios in files and folders.")
@options.targets
@options.filters
@options.json_file
@click.option("-v", "--verbose", is_flag=True, help="List every scenario, and show every problem in full.")
def run(
    targets: Sequence[str],
    keywords: Sequence[str],
    tags: Sequence[str],
    backends: Sequence[str],
    json_path: str | None,
    verbose: bool,
) -> None:
    """Check the scenarios in these files and folders, or with these ids.

    Exits 0 if all are pass, broken or skipped; 2 if a file is invalid or nothing ran; otherwise 1.
    """
    started = time.perf_counter()
    with _refusing_unknown_targets():
        selection = select(targets, keywords=keywords, tags=tags, backends=backends)
    output = _output_beside(json_path)
    results: list[Result] = []
    problems = 0
    try:
        with output.progress(len(selection.scenarios)) as show_progress:
            for scenario in selection.scenarios:
                show_progress(len(results), scenario.id)
                results.append(result := run_scenario(scenario, backends))
                problems += not result.acceptable
                if not result.acceptable and (verbose or problems <= run_text.PROBLEMS_IN_FULL):
                    output.show(run_text.problem_lines(result, backends))
                elif verbose or not result.acceptable:
                    output.show(run_text.verbose_lines(result))
    except KeyboardInterrupt:
        output.show(run_text.summary_lines(Report(results=results, duration=time.perf_counter() - started)))
        _stop(EXIT_INTERRUPTED, f"interrupted, with {len(selection.scenarios) - len(results):,} left to run")
    report = Report(
        results=results, invalid=selection.invalid, duration=round(time.perf_counter() - started, 3)
    )
    _show_selection_problems(selection)
    output.show(run_text.summary_lines(report, listed=verbose))
    _finish(report, json_path)


@main.command(short_help="Rerun one scenario and show every check in full.")
@click.argument("target", metavar="ID_OR_FILE")
@options.backends
@options.json_file
def explain(target: str, backends: Sequence[str], json_path: str | None) -> None:
    """Rerun one scenario and show every check in full. Exits as `run` does."""
    with _refusing_unknown_targets():
        selection = select_one(target)
    _show_selection_problems(selection)
    results = []
    for scenario in selection.scenarios:
        if not backends_to_run(scenario, backends):
            _stop(EXIT_UNUSABLE, f"the backends of {scenario.id} are {', '.join(scenario.backends)}")
        results.append(run_scenario(scenario, backends))
        _output_beside(json_path).show(result_lines(results[-1], full=True))
    duration = sum(result.duration for result in results)
    _finish(Report(results=results, invalid=selection.invalid, duration=duration), json_path)


@main.command("list", short_help="Print the scenarios' ids, without running any code.")
@options.targets
@options.filters
def list_ids(
    targets: Sequence[str], keywords: Sequence[str], tags: Sequence[str], backends: Sequence[str]
) -> None:
    """Validate the files and print each scenario's id. None of their code runs."""
    with _refusing_unknown_targets():
        selection = select(targets, keywords=keywords, tags=tags, backends=backends)
    PlainOutput(sys.stdout).show(Line("text", scenario.id) for scenario in selection.scenarios)
    _show_selection_problems(selection)
    sys.exit(EXIT_UNUSABLE if selection.invalid or not selection.scenarios else 0)


@main.command(short_help="Write example scenarios to start from.")
@click.argument("folder", default="scenarios", type=click.Path(file_okay=False))
def init(folder: str) -> None:
    """Write example scenarios into FOLDER (scenarios by default). No file is overwritten."""
    from adcheck_cli.starter import write_starter

    try:
        output_to(sys.stdout).show(write_starter(folder))
    except OSError as error:
        _stop(EXIT_UNUSABLE, f"cannot write {error.filename}: {error.strerror}")


@main.command()
def schema() -> None:
    """Print the JSON Schema of scenario files, for editors."""
    click.echo(json.dumps(json_schema(), indent=2))


def _output_beside(json_path: str | None) -> PlainOutput:
    return output_to(sys.stderr if json_path == "-" else sys.stdout)


def _stop(code: int, message: str, choices: Sequence[str] = ()) -> NoReturn:
    output_to(sys.stderr).show([Line("error", message), *(Line("command", choice, 1) for choice in choices)])
    sys.exit(code)


@contextmanager
def _refusing_unknown_targets() -> Iterator[None]:
    try:
        yield
    except SelectionError as error:
        _stop(EXIT_UNUSABLE, str(error), error.candidates)


def _show_selection_problems(selection: Selection) -> None:
    lines = run_text.invalid_lines(selection.invalid)
    if selection.filtered_out and not selection.scenarios:
        lines.append(
            Line("error", f"the filters left out all of {counted(selection.filtered_out, 'scenario')}")
        )
    elif not selection.scenarios and not lines:
        lines.append(Line("error", "found no .yaml or .yml file; `adcheck init` writes examples"))
    if lines:
        output_to(sys.stderr).show(lines)


def _finish(report: Report, json_path: str | None) -> NoReturn:
    if json_path:
        try:
            with click.open_file(json_path, "w", encoding="utf-8") as stream:
                stream.write(to_json(report))
        except OSError as error:
            _stop(EXIT_UNUSABLE, f"cannot write {json_path}: {error.strerror}")
    if report.invalid or not report.results:
        sys.exit(EXIT_UNUSABLE)
    sys.exit(0 if all(result.acceptable for result in report.results) else EXIT_FAILED)
