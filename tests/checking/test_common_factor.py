"""Entries are convicted without a measurement of their own only if one factor explains all that was seen."""

import numpy as np
import pytest
from comparers import comparer_of, read

from adcheck.checking.common_factor import convict_common_factor
from adcheck.checking.ledger import Ledger, WrongEntry

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def convicted(slopes, claimed, expected):
    """The entries that are listed, once the first was measured alone and found to be `expected`."""
    comparer = comparer_of(np.array(slopes).dot, np.ones(3), lambda x: claimed)
    readings = [read(comparer, direction) for direction in ([1, 1, 1], [1, -0.5, 0.7])]
    ledger = Ledger(comparer.claim.sizes, comparer.lengths)
    ledger.convict([WrongEntry(0, 0, claimed[0], expected, 1e-9 * abs(claimed[0]))])
    convict_common_factor(comparer, readings, ledger)
    return sorted((each.entry, round(each.expected, 6)) for each in ledger.wrong)


def test_a_factor_that_fits_both_directions_convicts_every_entry():
    assert convicted([1, 2, 3], [-2, -4, -6], expected=1) == [(0, 1), (1, 2), (2, 3)]


def test_a_factor_that_fits_one_direction_only_convicts_no_more():
    assert convicted([1, 2, 3], [-1, -3, -2], expected=1) == [(0, 1)]


def test_a_factor_that_the_measured_entry_does_not_share_convicts_no_more():
    assert convicted([1, 2, 3], [-1, -2, -3], expected=0.5) == [(0, 0.5)]


@pytest.mark.parametrize(("claimed", "count"), [(1.0, 3), (1e-20, 1)])
def test_a_flat_line_convicts_all_only_if_the_claim_would_have_climbed_many_treads(claimed, count):
    assert len(convicted([0, 0, 0], [claimed] * 3, expected=0)) == count


def test_a_flat_line_says_nothing_of_an_entry_that_hardly_moved():
    assert convicted([0, 0, 0], [1, 1, 1e-8], expected=0) == [(0, 0), (1, 0)]
