import zlib

import numpy as np
import pytest
from probes import calls, line_of

from adcheck.differences.noise import Window, learn_noise, learn_quantum


def jitter(x):
    return np.random.default_rng(zlib.crc32(x.tobytes())).normal()


def after_looking(f, x=1.3):
    line = line_of(f, x)
    rough = line.fit(0, 0).is_rough
    assert rough.any()
    learn_noise(Window(line, 0, 0), rough, np.zeros(len(rough), bool))
    return line.probe


@pytest.mark.parametrize("level", [1e-12, 1e-9, 1e-6])
def test_scatter_at_every_scale_is_measured_as_noise(level):
    probe = after_looking(lambda x: x + level * jitter(x))
    assert level / 5 < probe.noise < 5 * level and not probe.saw_roughness


@pytest.mark.parametrize("decimals", [7, 10])
def test_rounding_to_decimals_is_measured_as_noise(decimals):
    assert 0.05 < after_looking(lambda x: np.round(x, decimals)).noise * 10**decimals < 2


MEANT = {
    "kink": lambda x: np.abs(x - 1.3),
    "kink nearby": lambda x: np.abs(x - 1.3003),
    "jump": lambda x: x + 1e-3 * (x > 1.3),
    "ripple": lambda x: x + 1e-8 * np.sin(3e4 * x),
}


@pytest.mark.parametrize("f", MEANT.values(), ids=MEANT)
def test_features_of_the_function_are_not_noise(f):
    probe = after_looking(f)
    assert probe.noise < 1e-15 and probe.saw_roughness


def test_noise_in_one_output_does_not_blunt_the_others():
    noise = after_looking(lambda x: [x + 1e-8 * jitter(x), np.exp(x), np.sin(x)]).noise
    assert noise[0] > 1e-9 and noise[1:].max() < 1e-15


def test_noise_in_most_outputs_is_taken_to_be_in_the_rest():
    noise = after_looking(lambda x: [x + 1e-8 * jitter(x), x - 1e-8 * jitter(-x), 1 + 0 * x]).noise
    assert noise[2] > 1e-10


def after_reading_the_last_bits(f):
    line = line_of(f, 1.3)
    line.fit(0, 0)
    is_rounded = learn_quantum(Window(line, 0, 0))
    assert calls(line) == 6
    return is_rounded, line.probe.noise[0]


def test_single_precision_inside_shows_without_a_further_call():
    assert after_reading_the_last_bits(np.float32) == (True, pytest.approx(2.0**-24))


@pytest.mark.parametrize("f", [np.exp, lambda x: np.floor(4096 * x)], ids=["smooth", "whole numbers"])
def test_neither_full_precision_nor_a_coarse_grid_is_taken_for_rounding(f):
    is_rounded, noise = after_reading_the_last_bits(f)
    assert not is_rounded and noise < 1e-12


def test_one_twin_that_straddles_a_jump_shows_no_noise():
    node = 1.3 + line_of(np.exp, 1.3).step(0)
    assert after_looking(lambda x: x + 1e-4 * (x >= node)).noise < 1e-15


def test_a_steep_wall_at_the_last_node_is_not_noise():
    step = line_of(np.sin, 1.3).step(0)
    probe = after_looking(lambda x: 1 + 1e-9 * np.maximum((x - 1.3) / step - 0.99, 0))
    assert probe.noise < 1e-15 and probe.saw_roughness


@pytest.mark.parametrize(("rise", "is_noise"), [(np.sign, True), (lambda t: np.tanh(1e4 * t), False)])
def test_a_sharp_rise_on_a_slope_is_noise_only_if_it_is_a_jump(rise, is_noise):
    line = line_of(lambda x: 100 + x / 3 + 5e-5 * rise(x - 1.04), 1.0)
    rung = round(np.log(0.06 / line.step(0)) / np.log(line.step(1) / line.step(0)))
    learn_noise(Window(line, rung, 0), np.array([True]), np.array([True]))
    assert (line.probe.noise[0] > 1e-6) == is_noise
