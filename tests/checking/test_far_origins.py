"""Inputs that act over far less than their size, as a frequency, a date or a position does."""

import numpy as np
import pytest

import adcheck

TIMES = np.sort(np.random.default_rng(0).uniform(0, 1, 50))


def statuses(function, jacobian, x, form, entries, factor):
    """Of the right claim, and of one with each of `entries` times `factor`."""

    def status(entry):
        def wrong(x):
            found = jacobian(x)
            found[entry] *= factor
            return found

        claim = {"vjp": lambda x, v: v @ wrong(x), "jvp": lambda x, v: wrong(x) @ v}.get(form, wrong)
        return adcheck.check(function, x, **{form: claim}).status

    return [status(entry) for entry in ([], *entries)]


@pytest.mark.parametrize("factor", [-1, 1.02])
@pytest.mark.parametrize("hertz", [1e5, 1e7, 1e8])
def test_the_frequency_of_a_tone_hides_no_other_entry(hertz, factor):
    data = 1.2 * np.sin(2 * np.pi * hertz * TIMES + 0.3) + 0.1 * np.cos(40 * TIMES)

    def misfit(p):
        return p[0] * np.sin(2 * np.pi * p[1] * TIMES + p[2]) + p[3] * TIMES - data

    def gradient(p):
        phase = 2 * np.pi * p[1] * TIMES + p[2]
        turn = p[0] * np.cos(phase)
        return 2 * np.array([np.sin(phase), 2 * np.pi * TIMES * turn, turn, TIMES]) @ misfit(p)

    x = np.array([1, hertz + 0.01, 0.4, 0.2])
    found = statuses(lambda p: np.sum(misfit(p) ** 2), gradient, x, "gradient", range(4), factor)
    assert found == ["pass"] + ["fail"] * 4


@pytest.mark.parametrize("form", ["jacobian", "vjp", "jvp"])
@pytest.mark.parametrize("factor", [0, 1.02])
def test_the_centre_of_a_narrow_line_hides_no_error_in_its_width(form, factor):
    grid = 384e12 + np.linspace(-12e6, 12e6, 13)

    def line(p):
        return p[0] * np.exp(-(((grid - p[1]) / p[2]) ** 2) / 2) + p[3]

    def jacobian(p):
        u = (grid - p[1]) / p[2]
        shape = np.exp(-u * u / 2)
        return np.stack([shape, p[0] * shape * u / p[2], p[0] * shape * u * u / p[2], np.ones(13)], 1)

    x = np.array([1.5, 384e12 + 9e5, 6e6, 0.1])
    found = statuses(line, jacobian, x, form, [(6, column) for column in range(4)], factor)
    assert found == ["pass"] + ["fail"] * 4


@pytest.mark.parametrize("origins", [[0, 1e9, 0], [1e4, 1e10, 0], [1e8, 1e8, 1e8]])
def test_each_input_may_have_an_origin_of_its_own(origins):
    weights = np.array([[0.9, -0.4, 0.6], [0.3, 0.8, -0.7]])
    found = statuses(
        lambda x: np.sum(np.sin(weights @ x)),
        lambda x: np.cos(weights @ x) @ weights,
        np.array([0.3, -0.8, 1.1]) + origins,
        "gradient",
        range(3),
        1.05,
    )
    assert found == ["pass"] + ["fail"] * 3


def test_noise_from_a_sensitive_input_is_no_rounding_of_the_others():
    def fringe(p):
        return p[0] * (1 + p[1] * np.cos(1.2e7 * p[2] + p[3]))

    def gradient(p):
        phase = 1.2e7 * p[2] + p[3]
        turn = -p[0] * p[1] * np.sin(phase)
        return np.array([1 + p[1] * np.cos(phase), p[0] * np.cos(phase), 1.2e7 * turn, turn])

    found = statuses(fringe, gradient, np.array([2, 0.8, 30, 0.3]), "gradient", range(4), 1.001)
    assert found == ["pass"] + ["fail"] * 4


@pytest.mark.parametrize("seed", range(6))
def test_a_fast_wave_is_not_taken_for_the_jumps_of_a_solver(seed):
    rng = np.random.default_rng(seed)
    units = np.array([1e-5, 1, 1e5])
    weights, origins = rng.normal(size=(4, 3)) / units, 3e8 * units
    found = statuses(
        lambda x: np.cos(weights @ (x - origins)) @ weights,
        lambda x: -(weights.T * np.sin(weights @ (x - origins))) @ weights,
        origins + units * rng.normal(size=3),
        "jacobian",
        [(2, 2)],
        1.05,
    )
    assert found == ["pass", "fail"]


@pytest.mark.parametrize("gap", [1e-2, 3e-3, 1e-3])
def test_events_a_moment_apart_are_no_jump(gap):
    def gradient(times):
        waits = np.diff(times)
        return -np.diff(np.r_[0, 1 / waits - 2 * waits, 0])

    x = 1.7e9 + np.array([0, 1.1, 2, 2 + gap, 3.3, 4.1])
    found = statuses(
        lambda t: np.sum(np.log(np.diff(t)) - np.diff(t) ** 2), gradient, x, "gradient", [2], 1.02
    )
    assert found == ["pass", "fail"]


def test_a_step_below_one_float_does_not_bear_out_a_claim_of_zero():
    def jacobian(p):
        phase = 2 * np.pi * p[0] * TIMES
        return np.c_[2 * np.pi * TIMES * p[1] * np.cos(phase), np.sin(phase)]

    x = np.array([1.57542e9, 2])
    found = statuses(lambda p: p[1] * np.sin(2 * np.pi * p[0] * TIMES), jacobian, x, "jacobian", [(36, 0)], 0)
    assert found == ["pass", "fail"]


@pytest.mark.parametrize("seed", [1, 2])
def test_the_curvature_of_a_distance_on_a_map_is_no_kink(seed):
    sites = np.float32([-122.4, 37.7] + 0.01 * np.random.default_rng(seed).normal(size=(9, 2)))
    found = statuses(
        lambda p: np.linalg.norm(np.float32(p) - sites, axis=1).sum(),
        lambda p: ((p - sites) / np.linalg.norm(p - sites, axis=1)[:, None]).sum(0),
        np.float32([-122.403, 37.705]),
        "gradient",
        [1],
        1.1,
    )
    assert found == ["pass", "fail"]


@pytest.mark.parametrize("seed", range(4))
def test_the_rounding_of_a_groups_steps_is_not_the_functions_noise(seed):
    rng, width = np.random.default_rng(seed), 2e-3
    events = 1.7e9 + width * rng.normal(size=(9, 2))

    def heights(p):
        return np.exp(-np.sum(((p - events) / width) ** 2, 1))

    found = statuses(
        lambda p: heights(p).sum(),
        lambda p: -2 * heights(p) @ (p - events) / width**2,
        1.7e9 + width / 2 * rng.normal(size=2),
        "gradient",
        [0, 1],
        1.02,
    )
    assert found == ["pass", "fail", "fail"]


def test_a_stiff_spring_far_from_the_origin_hides_no_term_of_a_hessian():
    origin, spring = np.array([2459000.0, 0]), np.array([1, -1])

    def energy(x):
        return 1e5 * (spring @ (x - origin)) ** 2 + np.sum((x - origin) ** 4) + np.sin(np.sum(x - origin))

    def hessian(x):
        return 2e5 * np.outer(spring, spring) + np.diag(12 * (x - origin) ** 2) - np.sin(np.sum(x - origin))

    assert statuses(
        energy, hessian, origin + np.array([1.31029667, -0.35340687]), "hessian", [(0, 1)], 1.001
    ) == ["pass", "fail"]


def test_a_curve_a_few_thousand_floats_wide_is_measured_to_many_digits():
    def bell(x):
        return np.exp(-(((x - 1.7e9) / 2e-3) ** 2))

    x = np.array([1.7e9 + 1e-3])
    result = adcheck.check(lambda x: bell(x)[0], x, gradient=lambda x: 0 * x)
    assert result.mismatches[0].expected == pytest.approx(-2 * (x[0] - 1.7e9) / 4e-6 * bell(x)[0], rel=1e-9)
