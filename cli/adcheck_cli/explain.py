"""The `explain` command."""

from collections.abc import Sequence

import click

from adcheck.diff import result_lines
from adcheck.results import Report
from adcheck.scenarios.running import backends_to_run, run_scenario
from adcheck.scenarios.selection import select_one
from adcheck_cli import options
from adcheck_cli.endings import (
    EXIT_UNUSABLE,
    finish,
    output_beside,
    refusing_unknown_targets,
    show_selection_problems,
    stop,
)


@click.command(short_help="Rerun one scenario and show every check in full.")
@click.argument("target", metavar="ID_OR_FILE")
@options.backends
@options.json_file
def explain(target: str, backends: Sequence[str], json_path: str | None) -> None:
    """Rerun one scenario and show every check in full. Exits as `run` does."""
    with refusing_unknown_targets():
        selection = select_one(target)
    show_selection_problems(selection)
    results = []
    for scenario in selection.scenarios:
        if not backends_to_run(scenario, backends):
            stop(EXIT_UNUSABLE, f"the backends of {scenario.id} are {', '.join(scenario.backends)}")
        results.append(run_scenario(scenario, backends))
        output_beside(json_path).show(result_lines(results[-1], full=True))
    duration = sum(result.duration for result in results)
    finish(Report(results=results, invalid=selection.invalid, duration=duration), json_path)
