import numpy as np
import pytest
from probes import line_of

from adcheck.differences.ladder import Ladder


def ladder_of(f, x, rungs, first_step=1e-4):
    ladder = Ladder(line_of(f, x, first_step), 0)
    for rung in rungs:
        ladder.visit(rung)
    return ladder


def test_a_clean_step_anchors_an_output():
    ladder = ladder_of(np.exp, 0, [0])
    assert ladder.is_anchored and ladder.top == 0
    assert abs(ladder.best.value - 1) <= ladder.best.error < 1e-10


def test_a_longer_clean_step_is_sharper():
    short, long = (ladder_of(lambda x: 1 + x, 0, rungs).best for rungs in ([0], [0, 8]))
    assert long.error < short.error / 50 and long.step > short.step


def test_each_output_has_its_own_ceiling_and_best_step():
    ladder = ladder_of(lambda x: [1 + x, 1 + np.abs(x - 0.01)], 0, [0, 4, 10, 12])
    assert (ladder.top.tolist(), ladder.ceiling.tolist()) == ([12, 4], [np.inf, 10])
    assert ladder.best.value == pytest.approx([1, -1])


def test_a_long_step_that_is_clean_does_not_overrule_shorter_ones():
    # From far off, the bump is a flat line.
    ladder = ladder_of(lambda x: 1 + x * np.exp(-(x**2)), 0, [0, 30])
    assert ladder.fits[30].misfit == 0 and ladder.ceiling == 30
    assert ladder.best.value == pytest.approx(1)


def test_until_a_step_is_clean_the_shortest_stands():
    ladder = ladder_of(np.exp, 0, [0, -2], first_step=1)
    assert not ladder.is_anchored and ladder.best.step == ladder.line.step(-2)
    assert abs(ladder.best.value - 1) <= ladder.best.error


def test_a_kink_is_known_by_its_misfit_and_searched_for_noise_only_once():
    ladder = ladder_of(lambda x: 1 + np.abs(x), 0, [0, -5, -10])
    assert (ladder.kinked_descents, ladder.was_kinked) == (2, True)
    assert ladder.noise_tests <= 1 and ladder.line.probe.noise < 1e-15


def test_a_jump_is_not_taken_for_a_kink():
    assert not ladder_of(np.sign, 0, [0, -5, -10]).was_kinked


def test_where_no_step_is_defined_the_error_is_infinite():
    assert ladder_of(np.sqrt, 0, [0, -5]).best.error == np.inf


def test_the_rounding_of_a_groups_steps_is_part_of_its_floor():
    ladder = ladder_of(lambda x: np.sum(x - 1e6), [1e6, 1e6], [0])
    assert ladder.floor(ladder.fits[0]) > np.spacing(1e6) / 4
    assert ladder.is_anchored and abs(ladder.best.value - 2) <= ladder.best.error


def test_rounding_that_shows_in_the_last_bits_needs_no_search_for_noise():
    ladder = ladder_of(lambda x: 1 - np.cos(x), 1e-4, [0], first_step=1e-5)
    assert ladder.is_anchored and ladder.noise_tests == 0
