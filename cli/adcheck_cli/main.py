"""The commands. Each parses its options, calls the library, and picks the exit code."""

import io
import json
import sys
import time
from collections.abc import Sequence

import click

from adcheck.diff import Line
from adcheck.results import Report, Result
from adcheck.scenarios.running import run_scenario
from adcheck.scenarios.schema import json_schema
from adcheck.scenarios.selection import select
from adcheck_cli import options
from adcheck_cli.endings import (
    EXIT_INTERRUPTED,
    EXIT_UNUSABLE,
    finish,
    output_beside,
    refusing_unknown_targets,
    show_selection_problems,
    stop,
)
from adcheck_cli.explain import explain
from adcheck_reports import run_text
from adcheck_reports.terminal import PlainOutput, output_to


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
    with refusing_unknown_targets():
        selection = select(targets, keywords=keywords, tags=tags, backends=backends)
    output = output_beside(json_path)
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
        stop(EXIT_INTERRUPTED, f"interrupted, with {len(selection.scenarios) - len(results):,} left to run")
    report = Report(
        results=results, invalid=selection.invalid, duration=round(time.perf_counter() - started, 3)
    )
    show_selection_problems(selection)
    output.show(run_text.summary_lines(report, listed=verbose))
    finish(report, json_path)


main.add_command(explain)


@main.command("list", short_help="Print the scenarios' ids, without running any code.")
@options.targets
@options.filters
def list_ids(
    targets: Sequence[str], keywords: Sequence[str], tags: Sequence[str], backends: Sequence[str]
) -> None:
    """Validate the files and print each scenario's id. None of their code runs."""
    with refusing_unknown_targets():
        selection = select(targets, keywords=keywords, tags=tags, backends=backends)
    PlainOutput(sys.stdout).show(Line("text", scenario.id) for scenario in selection.scenarios)
    show_selection_problems(selection)
    sys.exit(EXIT_UNUSABLE if selection.invalid or not selection.scenarios else 0)


@main.command(short_help="Write example scenarios to start from.")
@click.argument("folder", default="scenarios", type=click.Path(file_okay=False))
def init(folder: str) -> None:
    """Write example scenarios into FOLDER (scenarios by default). No file is overwritten."""
    from adcheck_cli.starter import write_starter

    try:
        output_to(sys.stdout).show(write_starter(folder))
    except OSError as error:
        stop(EXIT_UNUSABLE, f"cannot write {error.filename}: {error.strerror}")


@main.command()
def schema() -> None:
    """Print the JSON Schema of scenario files, for editors."""
    click.echo(json.dumps(json_schema(), indent=2))
