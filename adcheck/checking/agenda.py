"""The measurements that are still to be made."""

from typing import Literal, NamedTuple

import numpy as np

from adcheck.checking.ledger import Ledger
from adcheck.differences.thresholds import FEW


class Task(NamedTuple):
    """Entries to measure together.

    They are "accused" if a group that held them disagreed with the claim. They go "further" once they have
    been measured over their guessed lengths, if longer steps may show more.
    """

    entries: np.ndarray
    kind: Literal["owed", "accused", "further"] = "owed"
    first_step: float | None = None  # one at which they were seen to be smooth
    is_remainder: bool = False  # of an accused group, after its likeliest entries were picked out
    splitting_helps: bool = False


class Agenda:
    """The newest task comes first, so that an accusation is followed to its end. Going further comes last."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.tasks: list[Task] = []

    def add(self, task: Task) -> None:
        if len(task.entries):
            self.ledger.is_owed[task.entries] = True
            self.tasks.insert(0 if task.kind == "further" else len(self.tasks), task)

    def split(self, task: Task, parts: int) -> None:
        count = len(task.entries)
        for part in np.array_split(task.entries, max(count, 1) if count <= max(FEW, 2 * parts) else parts)[
            ::-1
        ]:
            self.add(task._replace(entries=part))
