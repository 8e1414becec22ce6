"""Where lines are shown: in colour with a progress bar on a terminal, and as plain text elsewhere."""

import os
import re
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TextIO

from adcheck.diff import Line, Role, printable

_STYLES: dict[Role, str] = {
    "pass": "green",
    "fixed": "bold cyan",
    "skipped": "dim",
    "broken": "yellow",
    "inconclusive": "bold yellow",
    "fail": "bold red",
    "error": "bold red",
    "quiet": "dim",
    "header": "dim underline",
    "place": "cyan",
    "command": "bold",
    "removed": "red",
    "added": "green",
}
# Breaking these would spoil their columns, or a paste.
_NEVER_WRAPPED = ("header", "row", "place", "source", "command", "removed", "added")
_REDRAW_SECONDS = 0.1
# GitHub's runner obeys `::name` at the start of a line, and `##[name]` anywhere. A backslash breaks both.
_RUNNER_COMMAND = re.compile(r"^[^\S\n]*(?=::)|##(?=\[)", re.MULTILINE)


class PlainOutput:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def show(self, lines: Iterable[Line]) -> None:
        text = "".join(f"{line}\n" for line in lines)
        if os.environ.get("GITHUB_ACTIONS"):
            text = _RUNNER_COMMAND.sub(r"\g<0>\\", text)
        self._stream.write(text)
        self._stream.flush()

    @contextmanager
    def progress(self, total: int) -> Iterator[Callable[[int, str], None]]:
        """Gives a function to call with the number finished and an id that is running."""
        yield lambda finished, running: None


class TerminalOutput(PlainOutput):
    """Imports rich only here, since that takes a third as long as importing NumPy."""

    def __init__(self, stream: TextIO) -> None:
        from rich.console import Console

        self._console = Console(file=stream, markup=False, emoji=False, highlight=False)

    def show(self, lines: Iterable[Line]) -> None:
        from rich.text import Text

        text = Text()
        for line in lines:
            indent = "  " * line.depth
            for part in self._wrap(line, self._console.width - len(indent)):
                text.append(indent).append(part, _STYLES.get(line.role)).append("\n")
        self._console.print(text, end="", soft_wrap=True)

    @staticmethod
    def _wrap(line: Line, width: int) -> list[str]:
        text = printable(line.text)
        if line.role in _NEVER_WRAPPED or len(text) <= width:
            return [text]
        return textwrap.wrap(text, max(width, 20), break_long_words=False, break_on_hyphens=False)

    @contextmanager
    def progress(self, total: int) -> Iterator[Callable[[int, str], None]]:
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn
        from rich.table import Column

        current = Column(ratio=1, no_wrap=True, overflow="ellipsis")
        with Progress(
            BarColumn(bar_width=20),
            MofNCompleteColumn(),
            TextColumn("{task.description}", style="dim", markup=False, table_column=current),
            console=self._console,
            expand=True,
            transient=True,
            auto_refresh=False,  # its thread might hold the stream's lock just as a worker is forked
            redirect_stdout=False,
            redirect_stderr=False,
        ) as bar:
            task = bar.add_task("", total=total)
            drawn = 0.0

            def show(finished: int, running: str) -> None:
                nonlocal drawn
                if time.monotonic() > drawn + _REDRAW_SECONDS:
                    bar.update(task, completed=finished, description=printable(running), refresh=True)
                    drawn = time.monotonic()

            yield show


def output_to(stream: TextIO) -> PlainOutput:
    return TerminalOutput(stream) if stream.isatty() else PlainOutput(stream)
