import numpy as np
import pytest

from adcheck.differences.stencils import STENCILS

every_side = pytest.mark.parametrize("side", STENCILS)


def fit(f, side, step):
    stencil = STENCILS[side]
    return stencil.fit((f(step * stencil.places) - f(0.0))[:, None], step)


@pytest.mark.parametrize(("side", "degree"), [(0, 4), (1, 3), (-1, 3)])
def test_a_polynomial_is_fitted_exactly_up_to_a_degree(side, degree):
    exact = fit(lambda t: 3 * t + (t + 1) ** degree, side, 0.5)
    assert exact.slope == pytest.approx(3 + degree, rel=1e-12) and exact.misfit < 1e-13
    assert fit(lambda t: t ** (degree + 1), side, 1.0).misfit > 1e-3


@pytest.mark.parametrize("side", [1, -1])
def test_a_one_sided_stencil_sees_only_its_side_of_a_kink(side):
    assert fit(np.abs, side, 0.1).slope == pytest.approx(side)


def test_the_misfit_of_a_smooth_function_falls_as_the_fifth_power_of_the_step():
    assert fit(np.exp, 0, 0.1).misfit / fit(np.exp, 0, 0.05).misfit == pytest.approx(32, rel=0.01)


def test_kinks_and_jumps_are_rough_and_curves_are_not():
    shapes = [np.exp, np.sin, np.abs, np.sign]
    assert [bool(fit(f, 0, 0.05).is_rough) for f in shapes] == [False, False, True, True]


@every_side
def test_a_straight_line_has_a_size_and_no_bend(side):
    straight = fit(lambda t: -4 * t, side, 0.5)
    assert straight.size == 2 and straight.bend < 1e-14 < 0.01 < fit(np.square, side, 0.5).bend


@every_side
def test_the_gain_is_how_noise_in_the_values_spreads_into_the_slope(side):
    stencil = STENCILS[side]
    values = np.random.default_rng(0).normal(size=(len(stencil.nodes) + 1, 20_000))
    assert stencil.fit(values[1:] - values[0], 1.0).slope.std() == pytest.approx(stencil.gain, rel=0.03)


def test_an_undefined_node_spoils_only_its_own_output():
    changes = np.outer(STENCILS[0].places, [1, 2])
    changes[3, 0] = np.nan
    both = STENCILS[0].fit(changes, 1.0)
    assert np.isnan(both.misfit[0]) and both.slope[1] == pytest.approx(2)
