import itertools

import numpy as np
import pytest
from probes import EPSILON, probe_of

from adcheck.differences.budget import OutOfBudget, Timeout
from adcheck.differences.probe import natural_lengths
from adcheck.differences.thresholds import LONGEST_FIRST_STEP

FIRST = np.array([0])


def raising(error):
    def f(x):
        if x[0] != 1:
            raise error
        return x

    return f


@pytest.mark.parametrize(
    ("sizes", "lengths"), [([1e-9, 3, 50], [3, 3, 50]), ([0, 1e-60, 2e-5], [2e-5] * 3), ([0, 0], [1, 1])]
)
def test_a_small_input_is_guessed_to_range_as_far_as_a_typical_one(sizes, lengths):
    assert natural_lengths(np.array(sizes, float)).tolist() == lengths


def test_a_change_moves_only_the_given_coordinates_and_not_the_point():
    probe = probe_of(np.square, [1, 2, 3])
    assert probe.change(np.array([2, 0]), np.array([1.0, -1.0])).tolist() == [-1, 0, 7]
    assert probe.change(slice(None), np.ones(3)).tolist() == [3, 5, 7]
    assert probe.point.tolist() == [1, 2, 3]


@pytest.mark.parametrize("f", [raising(ValueError), lambda x: 1 / (2 - x)], ids=["raises", "infinite"])
def test_a_change_is_nan_where_the_function_is_undefined(f):
    assert np.isnan(probe_of(f, 1).change(FIRST, np.ones(1))).all()


@pytest.mark.parametrize("end", [OutOfBudget, Timeout])
def test_the_end_of_a_budget_is_not_taken_for_the_edge_of_the_domain(end):
    with pytest.raises(end):
        probe_of(raising(end), 1).change(FIRST, np.ones(1))


@pytest.mark.parametrize("step", [-0.6, 0.6])
def test_the_function_is_not_called_beyond_its_bounds(step):
    probe = probe_of(np.exp, 0.5, low=0, high=1)
    assert np.isnan(probe.change(FIRST, np.array([step]))).all() and not probe.function.points


def test_an_infinite_output_never_changes_and_has_no_size():
    probe = probe_of(lambda x: [2 * x[0], -np.inf], 1)
    assert probe.change(FIRST, np.ones(1)).tolist() == probe.magnitude.tolist() == [2, 0]


def test_an_exact_step_is_not_rounded_in_either_direction():
    x = np.array([1e9 + 0.1, -3.3])
    step = probe_of(np.sum, x).exact_step(slice(None), np.array([1e-5, -1e-5]))
    assert step == pytest.approx([1e-5, -1e-5], rel=0.02)
    assert ((x + step) - x == step).all() and (x - (x - step) == step).all()


def test_the_first_step_grows_with_the_noise_up_to_a_limit():
    probe = probe_of(np.exp, 1)
    quiet, probe.relative_noise = probe.first_step, 1e5 * EPSILON
    assert probe.first_step == pytest.approx(10 * quiet)
    probe.relative_noise = 0.1
    assert probe.first_step == LONGEST_FIRST_STEP


def test_a_probe_nearby_keeps_the_noise_and_needs_the_same_outputs_to_be_finite():
    probe = probe_of(np.log, 1)
    probe.noise, probe.precision = np.array([1e-7]), 1e-8
    moved = probe.at(np.array([2.0]))
    assert (moved.value, moved.noise, moved.precision) == (np.log(2), 1e-7, 1e-8)
    assert probe.at(np.array([-1.0])) is None


def test_a_function_that_repeats_itself_is_not_random_even_at_a_negative_zero():
    probe = probe_of(lambda x: np.copysign(1, x), [-0.0, 0.0])
    assert not probe.repeat(3) and (probe.scatter, len(probe.function.points)) == (0, 3)


def test_randomness_is_found_once_and_becomes_the_noise_of_its_own_output():
    draws = itertools.cycle([0, 0, 0.25, -0.5])
    probe = probe_of(lambda x: [x[0], next(draws)], 1)
    assert probe.repeat(2) and not probe.repeat(2)
    assert probe.scatter == probe.noise[1] == 0.5 and probe.noise[0] < EPSILON
