"""Shows on a terminal what is known already, while an edit is looked for."""

import time

from adcheck.meter import Effort, Meter


class _Trials(Effort):
    where: str

    def __str__(self) -> str:
        return f"trying edits ({self.calls:,} runs, {self.seconds:.0f} s): {self.where}"


class Progress(Meter):
    def __init__(self, where: str) -> None:
        super().__init__()
        self._where, self._started, self._runs = where, time.monotonic(), 0

    def count_a_run(self) -> None:
        self._runs += 1
        if (seconds := time.monotonic() - self._started) > self.due:
            trials = _Trials(seconds, self._runs, settled=0, entries=0)
            trials.where = self._where
            self.show(trials)
