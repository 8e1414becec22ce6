"""The claimed and the measured Jacobian side by side, as far as a failure has revealed them."""

from typing import NamedTuple

import numpy as np

from adcheck.checking.ledger import Ledger
from adcheck.checking.subject import Subject
from adcheck.differences.budget import OutOfBudget

_MOST_PRODUCTS = 400
_MOST_ENTRIES = 2_000_000


class Comparison(NamedTuple):
    """A row for each output and a column for each input coordinate."""

    got: np.ndarray
    expected: np.ndarray  # the same as `got` wherever nothing was found wrong
    slack: np.ndarray  # how closely two entries must agree to count as equal
    known: np.ndarray  # the columns that were settled either way

    @property
    def wrong(self) -> np.ndarray:
        return ~(np.abs(self.got - self.expected) <= self.slack)

    def columns(self, start: int, stop: int) -> "Comparison":
        return Comparison(*(part[..., start:stop] for part in self))


def _claimed_jacobian(subject: Subject) -> np.ndarray | None:
    (pull, push), rows, columns = subject.linear, subject.outputs.size, subject.inputs.size
    if rows * columns > _MOST_ENTRIES:
        return None
    if pull is not None and rows <= _MOST_PRODUCTS:
        return np.array([pull(np.eye(1, rows, row)[0]) for row in range(rows)])
    if push is not None and columns <= _MOST_PRODUCTS:
        return np.array([push(np.eye(1, columns, column)[0]) for column in range(columns)]).T
    return None


def compare(subject: Subject, ledger: Ledger, rtol: float) -> Comparison | None:
    """None where the Jacobian is too large to build, or the wrong entries are not plain entries of it."""
    if any(each.note or each.output is None for each in ledger.wrong) or ledger.nonlinearity:
        return None
    try:
        got = _claimed_jacobian(subject) if ledger.matrix is None else ledger.matrix
    except OutOfBudget:
        return None
    if got is None:
        return None
    expected, slack = got.copy(), np.zeros(got.shape)
    for entry, column in ledger.wrong_columns.items():
        expected[:, entry] = column
    for each in ledger.wrong:
        expected[each.output, each.entry] = each.expected
        slack[:, each.entry] = np.maximum(slack[:, each.entry], each.uncertainty)
    slack += 3 * rtol * np.abs(np.nan_to_num(expected))
    return Comparison(got, expected, slack, ~ledger.is_owed)
