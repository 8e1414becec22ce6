"""What a gap must survive before its entry is wrong."""

import numpy as np
import pytest
from comparers import comparer_of

from adcheck.checking.conviction import Court
from adcheck.checking.steadiness import holds_on_both_sides
from adcheck.differences.climbing import Goal
from adcheck.differences.thresholds import RATIO

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def wide_treads(x):
    """Each is as wide as the distance between two nodes."""
    tread = np.ceil(np.log(abs(x - 1) / 1.2e-3) / np.log(RATIO) - 0.6)
    return 1 + 1e-9 * np.sign(x - 1) * np.interp(tread, [-2, -1, 0], [1, 2, 4])


@pytest.mark.parametrize(("f", "is_wrong"), [(wide_treads, False), (lambda x: 1 + 3e-6 * (x - 1), True)])
def test_the_same_values_at_other_steps_are_no_second_look(f, is_wrong):
    comparer = comparer_of(f, 1, np.zeros_like)
    comparer.probe.noise[:] = 2.6e-10
    line = comparer.line(np.array([0]), np.ones(1))
    slope = comparer.read(line, Goal(1e-3)).slope
    assert Court(comparer)._shows_again(line, np.zeros(1), slope, np.ones(1, bool)) == is_wrong


@pytest.mark.parametrize(("error", "is_steady"), [(0.05, False), (0.001, True)])
def test_a_narrow_gap_in_steps_that_lead_away_from_a_singularity(error, is_steady):
    comparer = comparer_of(np.log, 1, np.reciprocal)
    reading = comparer.read(comparer.line(np.array([0]), np.ones(1)), Goal(1e-3))
    one = np.ones(1)
    slope = reading.slope._replace(value=1.15 * one, error=error * one, step=8 * one, side=1)
    held = holds_on_both_sides(comparer, 0, reading._replace(slope=slope), np.array([0]), one, 0.15 * one)
    assert held == is_steady
