"""The `explain` command."""

import os
from collections.abc import Sequence

import click

from adcheck.backends import registry
from adcheck.diff import Line
from adcheck.runs import Report
from adcheck.scenarios.running import backends_to_run
from adcheck.scenarios.selection import SUFFIXES, select_one
from adcheck_cli import options
from adcheck_cli.endings import (
    EXIT_INTERRUPTED,
    EXIT_UNUSABLE,
    finish,
    output_beside,
    refusing_unknown_targets,
    save,
    show_selection_problems,
    stop,
)

_FILE = click.Path(dir_okay=False, readable=False, writable=True)


@click.command(short_help="Rerun one scenario, and say where and how its derivative is wrong.")
@click.argument("target", metavar="ID_OR_FILE")
@options.backends
@options.search
@options.json_file
@options.html_file
@click.option(
    "--repro",
    "repro_path",
    metavar="FILE",
    type=_FILE,
    help="Write a small scenario that fails the same way.",
)
@click.option("--force", is_flag=True, help="Let --repro overwrite a file.")
@click.option("--adjoint", is_flag=True, help="With --backend source: print the generated code.")
@click.option(
    "-v", "--verbose", is_flag=True, help="List every wrong entry that was found, and all that was printed."
)
def explain(
    target: str,
    backends: Sequence[str],
    search: bool,
    json_path: str | None,
    html_path: str | None,
    repro_path: str | None,
    force: bool,
    adjoint: bool,
    verbose: bool,
) -> None:
    """Rerun one scenario. Name the wrong line, the evidence and an edit that passes. Exits as `run` does."""
    from adcheck.explaining.explanation import explain_in_isolation
    from adcheck.explaining.text import explanation_lines, reproduction_lines

    options.refuse_clashes([json_path, html_path, repro_path])
    with refusing_unknown_targets():
        selection = select_one(target)
    show_selection_problems(selection)
    if not selection.scenarios:
        finish(Report(results=[], invalid=selection.invalid), json_path)
    (scenario,) = options.searching(selection.scenarios, search)
    if not backends_to_run(scenario, backends):
        stop(EXIT_UNUSABLE, f"the backends of {scenario.id} are {', '.join(scenario.backends)}")
    if adjoint and not any(registry.get(name).lists_adjoint for name in backends_to_run(scenario, backends)):
        raise click.UsageError("--adjoint needs --backend source")
    if repro_path:
        _refuse_unless_free(repro_path, force, scenario.file.absolute)

    output = output_beside(json_path)
    try:
        with output.progress(1) as show_progress:
            result, repro, listing = explain_in_isolation(
                scenario, backends, bool(repro_path), adjoint, lambda running: show_progress(0, running)
            )
    except KeyboardInterrupt:
        stop(EXIT_INTERRUPTED, "interrupted")
    output.show(Line("source", line) for line in (f"{listing}\n" if listing else "").splitlines())
    output.show(explanation_lines(result, verbose))
    if repro_path:
        if repro.text:
            save(repro_path, repro.text, "scenario", replace=force)
        output.show(reproduction_lines(repro_path if repro.text else "", repro.summary))
    if html_path:
        from adcheck_reports.explain_html import explanation_page

        save(html_path, explanation_page(result), "HTML explanation")
    finish(Report(results=[result], invalid=selection.invalid, duration=result.duration), json_path)


def _refuse_unless_free(path: str, force: bool, scenario_file: str) -> None:
    if not path.lower().endswith(SUFFIXES):
        raise click.UsageError("--repro writes a scenario, so its name must end in .yaml or .yml")
    if not os.path.isdir(os.path.dirname(path) or os.curdir):
        raise click.UsageError(f"cannot write {path}: there is no such folder")
    if os.path.exists(path) and os.path.samefile(path, scenario_file):
        raise click.UsageError(f"{path} is the scenario's own file")
    if os.path.lexists(path) and not force:
        raise click.UsageError(f"{path} exists; choose another name, or give --force to overwrite it")
