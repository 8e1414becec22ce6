"""The `report` command."""

from collections.abc import Sequence
from typing import Any

import click

from adcheck.stored import UnusableFile
from adcheck_cli import options
from adcheck_cli.endings import refusing_unusable_files
from adcheck_cli.gating import Judge, Requested
from adcheck_reports import run_text
from adcheck_reports.json_report import read_report


@click.command(short_help="Merge JSON reports, and judge them as one run.")
@click.argument("paths", metavar="JSON...", nargs=-1, required=True)
@options.gate_and_reports
def report(paths: Sequence[str], **others: Any) -> None:
    """Merge the JSON reports of shards or of separate runs. No scenario's code runs.

    Exits as `run` does, and with 2 if a shard is missing or repeated.
    """
    from adcheck.sharding import merge

    requested = Requested(**others)
    requested.refuse_clashes(paths)
    with refusing_unusable_files():
        reports = [(path, read_report(path)) for path in paths]
        for path, each in reports:
            if requested.baseline and not each.scopes:
                raise UnusableFile(f"only a report of `adcheck run` can meet a baseline, and {path} is none")
            if not each.results and not each.invalid and not any(scope.suite for scope in each.scopes):
                raise UnusableFile(f"nothing ran in {path}")
        merged = merge(reports)
    ids = [result.id for result in merged.results]
    judge = Judge(requested, merged.scopes, ids, ["adcheck", "report", *paths])
    for result in merged.results:
        judge.show(result)
    judge.output.show(run_text.invalid_lines(merged.invalid))
    judge.conclude(merged)
