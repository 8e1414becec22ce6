"""What has been shown about each entry of a claim. Only measurements write here."""

from typing import Literal, NamedTuple

import numpy as np

from adcheck.differences.vectors import Index, Vector

# Why an entry has no slope to compare with, or none that settles it.
Doubt = Literal["jump", "undefined", "unbounded", "unsteady", "departs"]
Nonlinearity = Literal["", "ignores", "not linear", "varies"]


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


class Ledger:
    """An entry here is an input coordinate: a column of the Jacobian.

    Its *blur* is the largest relative error that the measurements leave room for. It starts out infinite.
    """

    def __init__(self, sizes: Vector, lengths: Vector) -> None:
        count = len(sizes)
        self.sizes = sizes  # of the claim
        self.lengths = lengths
        self.spans = 0 * lengths  # the longest step that each entry was measured over
        self.scales = np.ones(1)  # of the outputs
        self.is_sampled = False  # `sizes` were guessed from a sample
        self.is_exact = True  # all that could hide is negligible beside the outputs
        self.matrix: np.ndarray | None = None  # the claim, where it is small
        self.effects = sizes * lengths  # how far the claim says that it moves the outputs
        self.blur = np.full(count, np.inf)  # in the column's largest entry
        self.faint_blur = np.full(count, np.inf)  # in its smallest one, where that is known
        self.is_owed = np.zeros(count, bool)  # a measurement that it needs has not been made
        self.doubts: dict[int, Doubt] = {}
        self.wrong: list[WrongEntry] = []
        self.wrong_columns: dict[int, Vector] = {}  # as measured
        self.wrong_count = 0
        self.is_counted = False  # `wrong_count` is exact, although not all are listed
        self.picked_out = 0  # entries that were sought out, and so are no fair sample of the rest
        self.nonlinearity: Nonlinearity = ""
        self.acquitted: list[int] = []  # their gaps were within the tolerance or the claim's own rounding
        self.kinks = 0
        self.is_stationary = False  # so errors count against the slopes nearby
        self.shown_error = 0.0  # the largest relative error that was seen and not convicted
        self.scatter = 0.0  # between identical calls
        self.widened = False  # the function was measured in a higher precision than its inputs have

    def record(self, entries: Index, blur: Vector, faint_blur: Vector) -> None:
        self.blur[entries] = np.fmin(self.blur[entries], blur)
        self.faint_blur[entries] = np.fmin(self.faint_blur[entries], faint_blur)
        self.is_owed[entries] = False

    def convict(self, wrong: list[WrongEntry]) -> None:
        self.wrong += wrong
        self.wrong_count += len({each.entry for each in wrong})
