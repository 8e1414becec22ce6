"""What the search for an edit may spend. None of these can make a wrong edit pass."""

import time

# Most slips are mended within a second. Past this, someone at a terminal would rather have the evidence.
SECONDS_TO_SEARCH = 20.0
# Where the claim is wrong only by a NaN, no fit has numbers to go by, and the rest seldom helps.
# The same goes for a second derivative that a framework makes of a rule whose own numbers are right.
SECONDS_WITHOUT_A_FIT = 3.0
# These limits count the time that is spent computing, so that a busy machine finds the same edits.
# Code that waits, for a GPU or the like, is stopped after this many times as long on the clock.
CLOCK_FACTOR = 3
# For the checks of the edits that were found, which a slow function needs on top of that.
SECONDS_TO_CONFIRM = 30.0
SECONDS_TO_NARROW = 5.0
# For a more general edit, once one passes that needs the given symmetry or number of axes.
SECONDS_TO_GENERALISE = 1.0
# And once one passes that needs a given value, switch or branch, which is likelier to be a coincidence.
SECONDS_TO_RULE_OUT_CHANCE = 4.0
SECONDS_TO_REACH_A_BRANCH = 2.0
SECONDS_IN_ALL = CLOCK_FACTOR * (SECONDS_TO_SEARCH + SECONDS_TO_CONFIRM + 2 * SECONDS_TO_NARROW)
# A trial is stopped once it has taken this many times as long as the unedited code, or a second if longer.
SLOWEST_TRIAL, LEAST_SECONDS_FOR_A_TRIAL = 20, 1.0

# Up to this many input entries are each measured. Beyond it, a sample and a few mixtures of all stand in.
MOST_ENTRIES = 48
MIXTURES = 3
# Of a line in a loop, only so many runs are kept to build terms from.
MOST_RUNS_KEPT = 64
# How the claim answers to each entry of a value is measured only if that takes less than this.
SECONDS_FOR_A_RESPONSE = 1.0
# A fit that rests on one entry also matches by chance, so only the simplest matches are rerun.
MOST_FITS_RERUN = 60


class Deadline:
    def __init__(self, seconds: float) -> None:
        now = time.monotonic()
        self._computed, self._earliest = time.process_time() + seconds, now + seconds
        self.clock = now + CLOCK_FACTOR * seconds

    @property
    def has_passed(self) -> bool:
        """Other threads count, since JAX compiles in them. Many at once count as one, since BLAS's spin."""
        now = time.monotonic()
        return now > self.clock or (now > self._earliest and time.process_time() > self._computed)
