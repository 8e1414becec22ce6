"""The claimed and the measured Jacobian side by side, as far as a failure has revealed them."""

from typing import NamedTuple

import numpy as np

from adcheck.checking.subject import Subject
from adcheck.reference.review import Review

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


def compare(subject: Subject, review: Review, rtol: float) -> Comparison | None:
    """None where the Jacobian is too large to build, or the findings are not plain entries of it."""
    if any(finding.note or finding.output is None for finding in review.findings) or review.nonlinearity:
        return None
    got = _claimed_jacobian(subject)
    if got is None:
        return None
    expected, slack = got.copy(), np.zeros(got.shape)
    for entry, column in review.columns.items():
        expected[:, entry] = column
    for finding in review.findings:
        expected[finding.output, finding.entry] = finding.expected
        slack[:, finding.entry] = np.maximum(slack[:, finding.entry], finding.uncertainty)
    slack += 3 * rtol * np.abs(np.nan_to_num(expected))
    known = np.full(got.shape[1], not review.unchecked)
    known[[finding.entry for finding in review.findings]] = True
    return Comparison(got, expected, slack, known)
