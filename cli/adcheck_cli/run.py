"""The `run` command."""

import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from adcheck.diff import Line, counted
from adcheck.results import Result
from adcheck.runs import Report, Scope
from adcheck.scenarios.scenario import Scenario
from adcheck.scenarios.selection import select
from adcheck_cli import options
from adcheck_cli.cores import default_jobs
from adcheck_cli.endings import EXIT_INTERRUPTED, refusing_unknown_targets, show_selection_problems, stop
from adcheck_cli.gating import Judge, Requested
from adcheck_reports import run_text


@click.command(short_help="Check the scenarios in files and folders.")
@options.targets
@options.filters
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many run at once; the cores by default.",
)
@options.search
@options.shard
@options.gate_and_reports
def run(
    targets: Sequence[str],
    keywords: Sequence[str],
    tags: Sequence[str],
    backends: Sequence[str],
    jobs: int | None,
    search: bool,
    shard: tuple[int, int] | None,
    **others: Any,
) -> None:
    """Check the scenarios in these files and folders, or with these ids.

    Exits 0 if all are pass, broken or skipped or, with --baseline, if nothing regressed; 2 if a file is
    invalid or nothing ran; otherwise 1.
    """
    started = time.perf_counter()
    requested = Requested(**others)
    requested.refuse_clashes()
    with refusing_unknown_targets():
        selection = select(targets, keywords=keywords, tags=tags, backends=backends)
    scenarios, suite = options.searching(selection.scenarios, search), ""
    if shard:
        from adcheck.sharding import shard_of, suite_digest

        scenarios, suite = shard_of(scenarios, selection.targets, *shard), suite_digest(scenarios, backends)
    ids = [scenario.id for scenario in scenarios]
    scope = Scope(
        folder=os.getcwd(),
        targets=selection.targets,
        keywords=list(keywords),
        tags=list(tags),
        backends=list(backends),
        shard=shard,
        suite=suite,
        ran=len(ids),
        left_out=sorted(set(selection.ids).difference(ids)),
        filtered=selection.filtered,
    )
    judge = Judge(requested, [scope], ids, _command(scope) + ["--search"] * search)
    fingerprints = bool(requested.baseline or requested.json_path)
    results, interrupted = _run(scenarios, backends, jobs or default_jobs(), fingerprints, judge)
    report = Report(results=results, duration=round(time.perf_counter() - started, 3), scopes=[scope])
    if interrupted:
        judge.output.show(run_text.summary_lines(report))
        stop(EXIT_INTERRUPTED, f"interrupted, with {len(scenarios) - len(results):,} left to run")
    report.invalid = selection.invalid
    show_selection_problems(selection)
    if selection.scenarios and not scenarios:
        too_few = counted(len(selection.scenarios), "scenario")
        judge.output.show([Line("error", f"this shard is empty: there are more shards than the {too_few}")])
    judge.conclude(report)


def _command(scope: Scope) -> list[str]:
    filters = {"-k": scope.keywords, "--tag": scope.tags, "--backend": scope.backends}
    words = [word for flag, values in filters.items() for value in values for word in (flag, value)]
    return ["adcheck", "run", *scope.targets, *words]


def _run(
    scenarios: Sequence[Scenario], backends: Sequence[str], jobs: int, fingerprints: bool, judge: Judge
) -> tuple[list[Result], bool]:
    """The results, and whether the run was interrupted. They are shown in order, whichever finishes first."""
    from adcheck.isolation import run_all

    results: dict[int, Result] = {}
    shown = 0
    interrupted = False

    def receive(position: int, result: Result) -> None:
        nonlocal shown
        results[position] = result
        while shown in results:
            shown += 1
            judge.show(results[shown - 1])

    try:
        with _terminating_as_ctrl_c(), judge.output.progress(len(scenarios)) as show_progress:
            run_all(
                scenarios,
                receive,
                backends=backends,
                jobs=jobs,
                fingerprints=fingerprints,
                recorded=judge.recorded,
                on_wait=lambda running: show_progress(len(results), running),
            )
    except KeyboardInterrupt:
        interrupted = True
    ordered = [results[position] for position in sorted(results)]
    for result in ordered[shown:]:
        judge.show(result)
    return ordered, interrupted


@contextmanager
def _terminating_as_ctrl_c() -> Iterator[None]:
    """A CI system cancels a job with SIGTERM."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
