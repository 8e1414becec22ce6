"""The arguments and options that several commands share."""

import os
import re
from collections.abc import Callable, Sequence
from itertools import combinations, product
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from adcheck.backends import registry
from adcheck.scenarios.scenario import Scenario
from adcheck.scenarios.selection import SUFFIXES
from adcheck.writing import Kind, UnwritableFile, require_writable

_KINDS: dict[str | None, Kind] = {
    "json_path": "JSON report",
    "junit_path": "JUnit report",
    "html_path": "HTML report",
}


def _report_path(context: click.Context, option: click.Parameter, path: str | None) -> str | None:
    """Refuse before the run, rather than lose its results after it."""
    if path is None or (path == "-" and option.name == "json_path"):
        return path
    _refuse_misuse(path)
    try:
        is_an_explanation = (context.command.name, option.name) == ("explain", "html_path")
        require_writable(path, "HTML explanation" if is_an_explanation else _KINDS[option.name])
    except UnwritableFile as error:
        raise click.BadParameter(str(error)) from None
    return path


def _baseline_path(context: click.Context, option: click.Parameter, path: str | None) -> str | None:
    """An empty path, as from an unset variable, must not turn the gate off."""
    if path == "":
        raise click.BadParameter("the path is empty")
    if path and context.params["update_baseline"]:
        _refuse_misuse(path)
    return path


def refuse_clashes(paths: Sequence[str | None], read: Sequence[str] = ()) -> None:
    """`paths` may be written. None may be another, or another's folder."""
    written = [path for path in paths if path]
    for pair in (*combinations(written, 2), *product(written, read)):
        one, other = (Path(os.path.normcase(os.path.realpath(each))) for each in pair)
        if one == other:
            raise click.UsageError(f"{pair[0]} is given for two purposes, and one would overwrite the other")
        if one in other.parents or other in one.parents:
            raise click.UsageError(
                f"{pair[0]} and {pair[1]} cannot both be files, since one is inside the other"
            )


def _refuse_misuse(path: str) -> None:
    if path == "-":
        raise click.BadParameter("only --json can go to standard output")
    if path.lower().endswith(SUFFIXES):
        raise click.BadParameter("this takes the file to write, but was given a scenario file")


def _backends(context: click.Context, option: click.Parameter, names: tuple[str, ...]) -> tuple[str, ...]:
    """`click.Choice` would list the installed backends on every start."""
    for name in names:
        if registry.find(name) is None:
            raise click.BadParameter(f"{name!r} is not one of {', '.join(map(repr, registry.names()))}.")
    return names


def _shard(context: click.Context, option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter(f"{text!r} is not K/N with K from 1 to N, such as 2/4")
    return int(match[1]), int(match[2])


targets = click.argument("targets", metavar="PATH_OR_ID...", nargs=-1, required=True)

backends = click.option(
    "--backend",
    "backends",
    metavar="NAME",
    multiple=True,
    callback=_backends,
    shell_complete=lambda context, option, start: [
        name for name in registry.names() if name.startswith(start)
    ],
    help="Keep only this backend's checks.",
)


def _file_option(flag: str, help: str, *, allow_dash: bool = False) -> Callable[..., Any]:
    kind = click.Path(dir_okay=False, readable=False, writable=True, allow_dash=allow_dash)
    return click.option(flag, f"{flag[2:]}_path", metavar="FILE", type=kind, callback=_report_path, help=help)


json_file = _file_option("--json", "Also write the results as JSON; - is standard output.", allow_dash=True)
html_file = _file_option("--html", "Also write one self-contained HTML page.")

search = click.option(
    "--search", is_flag=True, help="Also look for an input that fails, near each given one."
)


def searching(scenarios: Sequence[Scenario], is_asked: bool) -> list[Scenario]:
    """A scenario's own limits for the search stand."""
    return [replace(each, search=True) if is_asked and not each.search else each for each in scenarios]


shard = click.option("--shard", metavar="K/N", callback=_shard, help="Run only part K of N.")


def gate_and_reports(command: Callable[..., Any]) -> Callable[..., Any]:
    """The fields of `Requested`."""
    options = (
        click.option(
            "--baseline",
            metavar="FILE",
            type=click.Path(dir_okay=False),
            callback=_baseline_path,
            help="Fail only for what got worse since this baseline.",
        ),
        click.option(
            "--update-baseline", is_flag=True, is_eager=True, help="Record the results in the baseline."
        ),
        json_file,
        _file_option("--junit", "Also write JUnit XML."),
        html_file,
        click.option(
            "-v", "--verbose", is_flag=True, help="List every scenario, and show every problem in full."
        ),
    )
    for option in reversed(options):
        command = option(command)
    return command


def filters(command: Callable[..., Any]) -> Callable[..., Any]:
    keywords = click.option(
        "-k", "keywords", metavar="TEXT", multiple=True, help="Keep ids that contain TEXT."
    )
    tags = click.option("--tag", "tags", metavar="TAG", multiple=True, help="Keep scenarios with this tag.")
    return keywords(tags(backends(command)))
