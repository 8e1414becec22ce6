import numpy as np
import pytest
from probes import calls, line_of

from adcheck.differences.thresholds import FEWEST_FLOATS, LONGEST_STEP, RATIO


def test_neighbouring_stencils_share_their_calls():
    line, counts = line_of(np.exp, 1), []
    for rung, side in [(0, 0), (0, 0), (1, 0), (1, 1)]:
        line.fit(rung, side)
        counts.append(calls(line))
    assert counts == [6, 6, 8, 9]


def test_a_slope_is_per_unit_of_the_direction():
    assert line_of(np.exp, 0, length=3).fit(0, 0).slope == pytest.approx(3)


def test_a_flat_function_costs_two_calls():
    line = line_of(np.floor, 0.5)
    assert (line.fit(0, 0).slope, calls(line)) == (0, 2)


def test_an_undefined_node_spares_the_rest():
    line = line_of(lambda x: np.sqrt(-x), 0)
    assert np.isnan(line.fit(0, 0).misfit) and calls(line) == 1


def test_one_undefined_output_does_not_cost_the_others_their_slopes():
    assert line_of(lambda x: [np.sqrt(-x), 2 * x], 0).fit(0, 0).slope[1] == pytest.approx(2)


def test_a_single_entry_takes_exact_steps():
    line = line_of(lambda x: x - 1e9, 1e9, first_step=1e-5)
    assert line.fit(0, 0).slope == pytest.approx(1, rel=1e-13)


def test_steps_range_from_a_few_floats_to_the_longest():
    line = line_of(np.sin, 1024)
    assert FEWEST_FLOATS <= line.step(line.lowest_rung) / np.spacing(1024.0) < FEWEST_FLOATS * RATIO
    assert LONGEST_STEP / RATIO < line.step(line.highest_rung) <= LONGEST_STEP


def test_a_first_step_that_would_not_move_the_point_is_lengthened():
    assert line_of(np.sin, 1024, first_step=1e-20).step(0) == FEWEST_FLOATS * np.spacing(1024.0)


def quantum(f, side=0):
    line = line_of(f, 1.3)
    line.fit(0, side)
    return line.quantum(0, side).tolist()


@pytest.mark.parametrize("side", [0, 1, -1])
def test_the_quantum_is_the_grid_that_each_output_was_rounded_to(side):
    assert quantum(lambda x: [np.float32(x), (x + 2.0**30) - 2.0**30, np.float32(x) / 8], side) == [
        2.0**-23,
        2.0**-22,
        2.0**-26,
    ]


def test_an_output_that_is_constant_or_jumps_at_the_point_has_no_quantum():
    assert quantum(lambda x: [0 * x, 2.0**-30 * (x > 1.3), 2.0**-30 * (x == 1.3)]) == [0, 0, 0]
