"""What has been shown about each entry of a claim. Only measurements write here."""

from typing import Literal, NamedTuple

import numpy as np

from adcheck.differences.thresholds import SIGNIFICANT
from adcheck.differences.vectors import Index, Vector

# Why an entry has no slope to compare with, or none that settles it.
Doubt = Literal[
    "jump", "undefined", "unbounded", "unsteady", "staircase", "lost digits", "departs", "cancels"
]
Nonlinearity = Literal["", "ignores", "offset", "not linear", "varies"]


class Tolerance(NamedTuple):
    rtol: float
    atol: float = 0.0


class WrongEntry(NamedTuple):
    """`output` is None where only a weighted sum of the outputs shows it."""

    entry: int
    output: int | None
    got: float
    expected: float
    uncertainty: float
    note: str = ""
    is_at_a_plain_kink: bool = False  # one of two faces, whose slopes bound every valid claim
    cancels: bool = False  # the claim's own rounding is as large as the gap
    is_beside: bool = False  # it is wrong beside a kink, and valid at the point


class Ledger:
    """An entry here is an input coordinate: a column of the Jacobian.

    Its *blur* is the largest relative error that the measurements leave room for. It starts out infinite.
    """

    def __init__(self, sizes: Vector, lengths: Vector, matrix: np.ndarray | None = None) -> None:
        count = len(sizes)
        # The claim
        self.sizes, self.lengths = sizes, lengths
        self.weigh()
        self.matrix = matrix  # all of it, where it is small
        self.took_columns = False  # the matrix came from a push for each
        self.is_sampled = False  # the sizes are guessed from some columns

        # For it
        self.blur = np.full(count, np.inf)  # in the column's largest entry
        self.faint_blur = np.full(count, np.inf)  # in its smallest one, where that is known
        self.spans = np.zeros(count)  # the longest step that each entry was measured over
        self.is_exact = True  # all that could hide is negligible beside the outputs
        self.is_stationary = False  # so errors count against the slopes nearby
        self.kinks, self.are_kinks_counted = 0, True

        # Against it
        self.wrong: list[WrongEntry] = []
        self.wrong_columns: dict[int, Vector] = {}  # as measured
        self.wrong_count = 0
        self.is_counted = False  # that count is exact, although not all are listed
        self.nonlinearity: Nonlinearity = ""

        # Neither
        self.is_owed = np.zeros(count, bool)  # a measurement that it needs has not been made
        self.is_cut_short = False  # the budget ended after the entries, before what may lie around them
        self.doubts: dict[int, Doubt] = {}
        self.acquitted: list[int] = []  # their gaps were within the tolerance or the claim's own rounding
        self.departure = 0.0  # of the claim in low precision from its own formula, where not refuted

        # The function
        self.scales = np.ones(1)  # of the outputs
        self.scatter = 0.0  # between identical calls
        self.is_random = False  # too much so for any slope to be its slope at the point
        self.widened = False  # it was measured in a higher precision than its inputs have

    def weigh(self) -> None:
        self.effects = self.sizes * self.lengths  # how far the claim says that each entry moves the outputs
        self.is_significant = self.effects >= SIGNIFICANT * self.effects.max(initial=0)

    def record(self, entries: Index, blur: Vector, faint_blur: Vector, spans: Vector) -> None:
        self.blur[entries] = np.fmin(self.blur[entries], blur)
        self.faint_blur[entries] = np.fmin(self.faint_blur[entries], faint_blur)
        self.spans[entries] = np.maximum(self.spans[entries], spans)
        self.is_owed[entries] = False

    def convict(self, wrong: list[WrongEntry]) -> None:
        self.wrong += wrong
        self.wrong_count += len({each.entry for each in wrong})
