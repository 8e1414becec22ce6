"""Inputs whose units lie further apart than float64 has digits, and curvatures that do."""

import numpy as np
import pytest

import adcheck

T = np.linspace(1, 5, 8)
MODELS = {
    "doping": (lambda v: np.sum((v[0] * 0.0259 * np.log(v[1] * 1e6 * T) - 0.3) ** 2), [1.2, 2]),
    "valley": (lambda v: 100 * (v[1] - v[0] ** 2) ** 2 + (1 - v[0]) ** 2 + v[2] ** 2 * v[0], [1.2, 2, 0.7]),
    "product": (np.prod, [1.2, 2, 0.3]),
    "odd": (lambda v: v[0] ** 3 * v[1] + np.log(v[1]), [1.2, 2]),
    "decay": (lambda v: np.sum((v[0] * np.exp(-T / v[1]) + v[2] - 0.3) ** 2), [1.2, 2, 0.1]),
}


def statuses(function, x, entries):
    """Of the right gradient, by complex steps, and of one that is 2% off in each of `entries`."""

    def gradient(x):
        steps = 1e-40 * np.where(x == 0, 1, abs(x))
        return np.array([function(x + 1j * step).imag for step in np.diag(steps)]) / steps

    factors = [1, *(1 + 0.02 * np.eye(len(x))[entries])]
    return [adcheck.check(function, x, gradient=lambda x, k=k: k * gradient(x)).status for k in factors]


@pytest.mark.parametrize("entry", [0, 1])
@pytest.mark.parametrize("unit", [1e-30, 1e-16, 1e15, 1e16, 1e23])
@pytest.mark.parametrize(("model", "point"), MODELS.values(), ids=MODELS)
def test_one_input_in_other_units_hides_no_entry(model, point, unit, entry):
    units = np.where(np.arange(len(point)) == entry, unit, 1)
    found = statuses(lambda x: model(x / units), point * units, list(range(len(point))))
    assert found == ["pass"] + ["fail"] * len(point)


@pytest.mark.parametrize("stiffness", [1e12, 1e14, 1e16])
@pytest.mark.parametrize("soft", [np.sin, lambda v: (v - 2.001) ** 2])
def test_a_stiff_input_at_its_minimum_vouches_for_no_other(stiffness, soft):
    found = statuses(lambda x: stiffness * (x[0] - 1) ** 2 + soft(x[1]), np.array([1.0, 2.0]), [1])
    assert found == ["pass", "fail"]


def test_a_small_input_is_not_on_the_kink_that_lies_its_own_size_away():
    def status(slope):
        x = np.float32([1.87, -1.2e10, -7e9])
        return adcheck.check(
            lambda x: np.maximum(np.float32(x), 0), x, jacobian=lambda x: np.diag(np.float32([slope, 0, 0]))
        ).status

    assert (status(1), status(0)) == ("pass", "fail")


def test_a_saturated_entry_is_not_convicted_over_the_length_of_a_vast_one():
    units = np.array([1, 1, 1, 1, 2.0**60])

    def shares(x):
        return np.exp(v := x / units - (x / units).max()) / np.exp(v).sum()

    def vjp(x, seed):
        return shares(x) * (seed - seed @ shares(x)) / units

    x = np.array([-5.3, 1.4, 10.4, -15.2, 6.8]) * units
    assert adcheck.check(lambda x: 100 + shares(x), x, vjp=vjp).status == "pass"


@pytest.mark.parametrize("form", ["jacobian", "vjp", "jvp"])
@pytest.mark.parametrize("units", [(1, 1e-15, 1e3), (1e10, 1e-7, 1e-14), (1, 1e26, 1e-17)])
@pytest.mark.parametrize("place", [None, (0, 0), (1, 0), (1, 1), (2, 2)])
def test_a_small_input_that_acts_linearly_drowns_no_other(form, units, place):
    def function(x):
        a, b, c = x / units
        return np.array([np.sin(a), a * np.sqrt(b) + c, 3 * c + b])

    def jacobian(x):
        a, b, _ = x / units
        matrix = np.array([[np.cos(a), 0, 0], [np.sqrt(b), a / 2 / np.sqrt(b), 1], [0, 1, 3]]) / units
        if place:
            matrix[place] *= 1.02
        return matrix

    claims = {"jacobian": jacobian, "vjp": lambda x, v: v @ jacobian(x), "jvp": lambda x, v: jacobian(x) @ v}
    result = adcheck.check(function, np.array([0.8, 1.4, 0.5]) * units, **{form: claims[form]})
    assert result.status == ("fail" if place else "pass")


def test_a_small_input_that_turns_straight_far_off_is_not_judged_there():
    units, waves = np.array([1, 1e-16, 1]), np.linspace(0.3, 6, 14)

    def radiance(x):
        scale, heat, floor = x / units
        return 1e-6 * (scale / waves**5 / (np.exp(14.4 / (waves * heat)) - 1) + floor)

    def jacobian(x):
        return np.array([radiance(x + 1j * step).imag for step in np.diag(1e-40 * x)]).T / (1e-40 * x)

    x = np.array([56.31793809312637, 4.928587709089049e-16, 0.47937795328542576])
    assert adcheck.check(radiance, x, jvp=lambda x, v: jacobian(x) @ v).status == "pass"
