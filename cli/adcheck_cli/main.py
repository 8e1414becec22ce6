"""The commands. Each parses its options, calls the library, and picks the exit code."""

import io
import json
import sys
from collections.abc import Sequence

import click

from adcheck.diff import Line
from adcheck.scenarios.schema import json_schema
from adcheck.scenarios.selection import select
from adcheck_cli import options
from adcheck_cli.endings import (
    EXIT_UNUSABLE,
    refusing_unknown_targets,
    refusing_unusable_files,
    show_selection_problems,
)
from adcheck_cli.explain import explain
from adcheck_cli.report import report
from adcheck_cli.run import run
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


main.add_command(run)
main.add_command(report)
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

    with refusing_unusable_files():
        output_to(sys.stdout).show(write_starter(folder))


@main.command()
def schema() -> None:
    """Print the JSON Schema of scenario files, for editors."""
    click.echo(json.dumps(json_schema(), indent=2))
