"""What a run must know of its baseline to take numbers that can be compared with the stored ones."""

from typing import NamedTuple

from adcheck.baseline.file import Entry
from adcheck.fingerprint import Names, Readings


class Taken(NamedTuple):
    """How one check's numbers were taken."""

    names: Names
    is_whole: bool  # a large derivative, which then is taken whole again however long that takes
    pinned: Readings | None  # its search's trials


Recorded = dict[tuple[str, str, int], Taken]  # by backend, derivative and point


def recorded_in(entry: Entry | None) -> Recorded:
    return {
        (record.backend, record.derivative, record.point): Taken(
            found.names, bool(found.matrix), found.pins.trials if found.pins else None
        )
        for record in (entry.checks if entry else ())
        if (found := record.fingerprint) and (found.names or found.matrix or found.pins)
    }
