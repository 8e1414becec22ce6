import numpy as np
import pytest
from probes import calls, line_of

from adcheck.differences.climbing import Goal
from adcheck.differences.line import Line
from adcheck.differences.noise import Window, learn_noise
from adcheck.differences.slopes import from_both_sides, measure, measure_one_entry
from adcheck.differences.thresholds import FAR, FULL_STEP

# The function, the point, the slope there, and the relative error that is within reach.
KNOWN = {
    "smooth": (np.exp, 0.3, np.exp(0.3), 1e-11),
    "fast wave": (lambda x: np.sin(1e7 * x), 0.0, 1e7, 1e-9),
    "slow wave": (lambda x: 1 + np.sin(1e-9 * x), 0.0, 1e-9, 1e-9),
    "near a pole": (np.reciprocal, 1e-12, -1e24, 1e-9),
    "near an edge": (np.log, 1e-8, 1e8, 1e-8),
    "near a kink": (np.abs, 1e-9, 1.0, 1e-9),
    "large offset": (lambda x: 1e9 + np.sin(x), 0.3, np.cos(0.3), 1e-4),
    "steep parabola": (lambda x: 1e14 * x**2 + x, 0.0, 1.0, 1e-9),
    "single precision": (lambda x: np.exp(np.float32(x)), 0.3, np.exp(0.3), 1e-4),
    "eight decimals": (lambda x: np.round(np.exp(x), 8), 0.3, np.exp(0.3), 1e-5),
}


@pytest.mark.parametrize(("f", "x", "truth", "sharpness"), KNOWN.values(), ids=KNOWN)
def test_the_error_bar_is_narrow_and_holds_the_slope(f, x, truth, sharpness):
    slope = measure(line_of(f, x), Goal())
    assert abs(slope.value - truth) <= slope.error <= sharpness * abs(truth)
    assert not (slope.is_stuck or slope.diverges)


@pytest.mark.parametrize("side", [0, 1, -1])
def test_error_bars_hold_at_any_scale(side):
    rng = np.random.default_rng(0)
    for rate, height, phase in zip(*10 ** rng.uniform(-8, 8, (2, 60)), rng.uniform(-1, 1, 60), strict=True):
        line = line_of(lambda x, w=rate, a=height, p=phase: a * np.sin(w * x + p), 0)
        slope, truth = measure(line, Goal(), side), height * rate * np.cos(phase)
        assert abs(slope.value - truth) <= slope.error <= 1e-6 * truth, (rate, phase)


def test_each_output_gets_a_step_of_its_own():
    rates = np.array([1e-6, 1, 1e6])
    slope = measure(line_of(lambda x: np.exp(rates * x), 0), Goal())
    assert (np.abs(slope.value - rates) <= slope.error).all() and (slope.error < 1e-6 * rates).all()
    assert slope.step[0] > slope.step[2]


def test_a_goal_that_the_first_step_meets_costs_one_stencil_and_one_short_step():
    line = line_of(np.exp, 0.3)
    assert measure(line, Goal(error=1e-6)).error < 1e-6 and calls(line) == 7


def test_an_output_that_never_moves_is_followed_far_in_few_calls():
    line = line_of(np.ones_like, 0.3)
    slope = measure(line, Goal())
    assert slope.value == 0 and slope.reach > FAR and calls(line) <= 10


def test_a_straight_line_is_followed_only_while_that_sharpens_it():
    slope = measure(line_of(lambda x: 1 + 3 * x, 0.3), Goal())
    assert slope.error < 1e-14 and slope.reach < 1e9


def test_central_steps_are_stuck_at_a_kink():
    slope = measure(line_of(np.abs, 0), Goal(FULL_STEP))
    assert slope.is_stuck and not slope.diverges


def test_a_kink_gives_the_range_between_its_sides():
    slope = measure_one_entry(line_of(lambda x: np.maximum(3 * x, -x), 0), Goal(FULL_STEP))
    assert [slope.towards(-1), slope.width, slope.towards(1)] == pytest.approx([-1, 2, 3])


def test_sides_that_agree_are_no_kink():
    slope = from_both_sides(line_of(np.exp, 0), Goal(FULL_STEP))
    assert slope.width == 0 and slope.value == pytest.approx(1)


@pytest.mark.parametrize(("x", "side"), [(0, 1), (1, -1)])
def test_at_a_bound_the_steps_go_inwards(x, side):
    slope = measure_one_entry(line_of(np.exp, x, low=0, high=1), Goal(FULL_STEP))
    assert slope.side == side and abs(slope.value - np.exp(x)) <= slope.error < 1e-8


@pytest.mark.parametrize("f", [np.sign, np.cbrt, lambda x: x + (x > 0)], ids=["sign", "root", "one side"])
def test_a_jump_or_an_infinite_slope_diverges(f):
    assert measure_one_entry(line_of(f, 0), Goal(FULL_STEP)).diverges


def test_an_isolated_point_has_no_slope():
    slope = measure_one_entry(line_of(lambda x: np.sqrt(-np.abs(x)), 0), Goal(FULL_STEP))
    assert slope.error == np.inf and not slope.diverges


def test_a_low_step_on_a_slope_is_not_taken_for_noise():
    line = line_of(lambda x: 100 + x + 2e-5 * np.tanh((x - 1.0009) / 1e-6), 1.0)
    slope = measure(line, Goal(FULL_STEP))
    assert abs(slope.value - 1) <= slope.error < 1e-8


def test_a_faint_rise_beyond_quiet_steps_is_not_taken_for_noise():
    line = line_of(lambda x: 100 + 8e-12 * np.tanh((x - 1.02) / 1e-3) + x, 1.0)
    measure(line, Goal(FULL_STEP))
    assert line.probe.noise < 1e-13


def test_a_first_step_that_is_far_too_long_shows_no_jump():
    line = line_of(lambda x: 100 + np.tanh(np.maximum(x - 9, 0)), 1.0)
    assert not measure(Line(line.probe, line.entries, line.direction, 1e20), Goal()).diverges


def test_a_fast_wave_beyond_quiet_steps_is_not_taken_for_treads():
    waves = np.random.default_rng(0).uniform(1e3, 1e4, 2000)
    line = line_of(lambda x: x + 0.05 * np.sin(waves * x) / waves, 0.3)
    window = Window(Line(line.probe, line.entries, line.direction, FULL_STEP), 0, 0)
    learn_noise(window, window.line.fit(0, 0).is_rough, np.ones(2000, bool))
    assert line.probe.noise.max() < 1e-12
