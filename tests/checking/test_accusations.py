"""Which gaps are followed up, and in which entries."""

import numpy as np
import pytest
from comparers import comparer_of, read

from adcheck.checking.accusations import Accuser, suspects

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def off_by(error, slope=1.0):
    """A reading in which the claim is this far from the slope, whose error bar is 1e-12."""
    comparer = comparer_of(lambda x: slope * x, 1, lambda x: slope + error)
    reading = read(comparer, [1])
    return reading._replace(gap=reading.gap._replace(error=np.array([1e-12])))


@pytest.fixture
def accuser():
    return Accuser(comparer_of(np.sum, np.ones(4), np.ones_like))


@pytest.mark.parametrize(("first", "second", "accused"), [(3, 0, False), (3, 3, True), (0, 30, True)])
def test_a_gap_accuses_if_it_is_strong_or_shows_twice(accuser, first, second, accused):
    assert accuser.accusations([off_by(first * 1e-12), off_by(second * 1e-12)]).any() == accused


def test_after_an_acquittal_gaps_of_that_size_accuse_no_more(accuser):
    assert accuser.accusations([off_by(1e-8)])
    accuser.acquitted(off_by(1e-8))
    assert not accuser.accusations([off_by(1e-8)]) and accuser.accusations([off_by(1e-6)])


def test_no_acquittal_excuses_much_more_than_the_tolerance(accuser):
    accuser.acquitted(off_by(0.1))
    assert accuser.accusations([off_by(1e-5)])


def test_a_residue_at_a_slope_of_zero_excuses_only_others_like_it(accuser):
    accuser.acquitted(off_by(1e-9, slope=0))
    assert not accuser.accusations([off_by(1e-9, slope=0)])
    assert accuser.accusations([off_by(1e-9, slope=1e-6)])


def test_many_accusations_that_come_to_nothing_mark_the_claim_as_inexact(accuser):
    for _ in range(20):
        accuser.cleared()
    assert not accuser.is_inexact
    accuser.cleared()
    assert accuser.is_inexact


def test_two_directions_point_at_one_wrong_entry_however_small_its_effect():
    slopes = np.array([1, 1, 1e-3, 1, 1])
    comparer = comparer_of(slopes.dot, np.ones(5), lambda x: slopes * [1, 1, 2, 1, 1])
    readings = [read(comparer, direction) for direction in (np.ones(5), [0.5, 0.6, 0.7, 0.8, 0.9])]
    assert np.flatnonzero(suspects(readings, 0, slopes, may_guess=True)).tolist() == [2]
