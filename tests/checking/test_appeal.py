"""Noise that was misjudged convicts no right claim."""

import numpy as np
import pytest
from comparers import comparer_of

import adcheck
from adcheck.checking.appeal import appeal
from adcheck.checking.conviction import Court
from adcheck.differences.climbing import Goal


def far_reading(comparer, step):
    line = comparer.line(np.array([0]), np.ones(1), step)
    return line, comparer.read(line, Goal(step))


@pytest.mark.parametrize(("amplitude", "doubt"), [(0.05, "unsteady"), (0, None)])
@np.errstate(all="ignore")
def test_steps_that_leap_over_a_wave_do_not_refute_its_slope(amplitude, doubt):
    comparer = comparer_of(lambda x: x + amplitude * np.sin(x), [0.0], lambda x: 1 + 0.05 * np.cos(x))
    comparer.probe.noise, comparer.probe.bump_widths[:] = np.array([1e-3]), np.inf
    line, reading = far_reading(comparer, 3e4)
    assert reading.slope.value == pytest.approx(1, 1e-3)
    # The misfit is only two samples, and may be small by chance.
    reading = reading._replace(slope=reading.slope._replace(error=np.array([2e-7])))
    assert appeal(comparer, line, reading, np.array([1.05]), np.array([0.05]), np.array([True])) == doubt


def printed(values):
    return np.array([float(f"{each:.9e}") for each in values])


def test_an_output_that_stays_on_one_printed_digit_has_a_slope_yet():
    def status(factor):
        return adcheck.check(
            lambda x: printed(100 + 1e-8 * x), np.array([0.42]), derivative=lambda x: factor * 1e-8 + 0 * x
        ).status

    assert status(1) != "fail" and status(-1) != "pass"


@np.errstate(all="ignore")
def test_a_saturated_output_is_rounded_like_those_that_move():
    def is_convicted(slope):
        comparer = comparer_of(
            lambda x: printed(1 + np.tanh(x) ** 2), [15.0, 4e6], lambda x: np.diag([slope(x[0]), 0])
        )
        comparer.probe.relative_noise = 1e-9
        return bool(Court(comparer).hear(*far_reading(comparer, 1e12)).wrong)

    assert not is_convicted(lambda x: 2 * np.tanh(x) / np.cosh(min(abs(x), 300)) ** 2)
    assert is_convicted(lambda x: 1e-6)


@pytest.mark.parametrize(("mean", "deviation", "seed"), [(100, 1e-2, 0), (100, 1e-2, 18), (1e4, 1, 12)])
def test_the_rounding_of_a_mean_in_single_precision_is_no_slope(mean, deviation, seed):
    rng = np.random.default_rng(seed)
    x = np.float32(mean + rng.normal(size=(4, 16)) * np.array([[1], [1], [deviation], [0]]))
    weights = np.float32(rng.normal(size=x.shape))

    def normalised(x):
        centred = x - x.mean(1, keepdims=True)
        spread = np.sqrt((centred**2).mean(1, keepdims=True) + 1e-5)
        return centred / spread, spread

    def gradient(x):
        y, spread = normalised(x)
        return (weights - weights.mean(1, keepdims=True) - y * (weights * y).mean(1, keepdims=True)) / spread

    def status(claim):
        return adcheck.check(lambda x: np.sum(weights * normalised(x)[0]), x, gradient=claim).status

    assert status(gradient) != "fail"
    assert status(lambda x: weights / normalised(x)[1]) == "fail"


def test_a_narrow_ripple_is_no_tread():
    x = np.array([1.0])
    result = adcheck.check(lambda x: x + 1e-9 * np.sin(1e8 * x), x, derivative=np.ones_like)
    assert result.status == "fail"


@np.errstate(all="ignore")
def test_steps_that_leap_over_a_peak_do_not_refute_the_slope_at_its_foot():
    def peak(x):
        return np.exp(-((x - 4) ** 2))

    comparer = comparer_of(lambda x: 100 + peak(x), [0.0], lambda x: 2 * (4 - x) * peak(x))
    comparer.probe.noise, comparer.probe.bump_widths[:] = np.array([3e-7]), np.inf
    got = 8 * peak(np.zeros(1))
    assert appeal(comparer, *far_reading(comparer, 1e6), got, got, np.array([True])) == "unsteady"
