"""The arguments and options that several commands share."""

import os
from collections.abc import Callable
from typing import Any

import click

from adcheck.scenarios.schema import BACKEND_NAMES
from adcheck.scenarios.selection import SUFFIXES


def _report_path(context: click.Context, option: click.Parameter, path: str | None) -> str | None:
    """Refuse before the run, rather than lose its results after it."""
    if path is None or path == "-":
        return path
    if path.lower().endswith(SUFFIXES):
        raise click.BadParameter("this takes the file to write, but was given a scenario file")
    folder = os.path.dirname(path) or os.curdir
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise click.BadParameter(f"cannot make the folder {folder!r}: {error.strerror}") from None
    if not os.path.basename(path) or not (os.path.exists(path) or os.access(folder, os.W_OK)):
        raise click.BadParameter(f"cannot write {path!r}")
    return path


targets = click.argument("targets", metavar="PATH_OR_ID...", nargs=-1, required=True)

backends = click.option(
    "--backend",
    "backends",
    metavar="NAME",
    multiple=True,
    type=click.Choice(BACKEND_NAMES),
    help="Keep only this backend's checks.",
)

json_file = click.option(
    "--json",
    "json_path",
    metavar="FILE",
    type=click.Path(dir_okay=False, readable=False, writable=True, allow_dash=True),
    callback=_report_path,
    help="Also write the results as JSON; - is standard output.",
)


def filters(command: Callable[..., Any]) -> Callable[..., Any]:
    keywords = click.option(
        "-k", "keywords", metavar="TEXT", multiple=True, help="Keep ids that contain TEXT."
    )
    tags = click.option("--tag", "tags", metavar="TAG", multiple=True, help="Keep scenarios with this tag.")
    return keywords(tags(backends(command)))
