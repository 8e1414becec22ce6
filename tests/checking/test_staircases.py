import numpy as np
import pytest

import adcheck


@pytest.mark.parametrize("size", [7.3, 2500.3, 81234.3])
@pytest.mark.parametrize("stairs", [np.floor, np.round])
def test_whole_steps_are_meant_however_fine_they_are(stairs, size):
    x = np.array([size, -size])
    assert adcheck.check(stairs, x, derivative=np.zeros_like).status == "pass"
    assert adcheck.check(stairs, x, derivative=np.ones_like).status == "fail"


def test_printed_digits_are_rounding():
    def printed(x):
        return round(float(np.sum(np.exp(x))), 7)

    x = np.array([0.3, -0.8, 1.1])
    assert adcheck.check(printed, x, gradient=np.exp).status == "pass"
    assert adcheck.check(printed, x, gradient=np.zeros_like).status == "fail"


def test_a_kink_very_near_the_point_is_no_jump():
    rng = np.random.default_rng(0)
    x = np.r_[1e-9 * rng.normal(size=5), rng.random(30)]
    result = adcheck.check(lambda x: np.clip(x, 0, 1).sum(), x, gradient=lambda x: 1.0 * ((x > 0) & (x < 1)))
    assert result.status == "pass"
