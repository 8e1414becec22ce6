"""Shows that a long check is still at work: its calls, and how many entries it has accounted for."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from rich.live import Live

_QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.2


class Effort(NamedTuple):
    seconds: float
    calls: int
    settled: int
    entries: int

    def __str__(self) -> str:
        entries = f", {self.settled:,} of {self.entries:,} entries" if self.entries else ""
        return f"{self.calls:,} calls{entries}, {self.seconds:.0f} s"


class Meter:
    """For one check. It draws on standard error if that is a terminal, and leaves no trace."""

    # A worker has no terminal, and sets this to tell the process that has. None says that the check is over.
    relay: Callable[[Effort | None], None] | None = None

    def __init__(self) -> None:
        self.due = _QUIET_SECONDS  # when there is next something to show
        self._live: Live | None = None

    def show(self, effort: Effort) -> None:
        self.due = effort.seconds + _REDRAW_SECONDS
        if Meter.relay:
            Meter.relay(effort)
        elif self._live or (sys.stderr and sys.stderr.isatty()):
            self._live = self._live or _live_line()
            self._live.update(f"adcheck: {effort}", refresh=True)

    def close(self) -> None:
        if self._live:
            self._live.stop()
        elif Meter.relay and self.due > _QUIET_SECONDS:
            Meter.relay(None)


def _live_line() -> "Live":
    from rich.console import Console
    from rich.live import Live

    # What the function prints is moved above the line, unless it was not going to the terminal.
    console, shares_terminal = Console(stderr=True, highlight=False), bool(sys.stdout and sys.stdout.isatty())
    live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=shares_terminal)
    live.start()
    return live
