import numpy as np
import pytest

import adcheck
from adcheck.checking.layout import Layout
from adcheck.problem import Argument
from adcheck.searching.smoothness import texture


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (np.cos, [0, 0], "smooth"),
        (np.prod, [0, 0, 2], "smooth"),
        (lambda x: x * abs(x), [0, 1], "smooth"),
        (abs, [1e-9, 1], "smooth"),
        (lambda x: np.logaddexp(*x), [1000, 1000], "smooth"),
        (abs, [0, 1], "kink"),
        (np.median, [1, 1, 1], "kink"),
        (lambda x: 100 + np.sum(x) + abs(x[0]) / 50, [0, 1], "kink"),
        (np.sqrt, [0, 1], "edge"),
        (np.cbrt, [0, 1], "singular"),
        (np.floor, [1, 0.5], "singular"),
    ],
)
def test_textures(function, x, expected):
    inputs = Layout([Argument(name="x", value=np.array(x, float))])

    def evaluate(point):
        return np.ravel(function(point))

    with np.errstate(all="ignore"):
        rngs = map(np.random.default_rng, range(3))
        assert {texture(evaluate, inputs, evaluate(inputs.point), 2.0**-52, rng) for rng in rngs} == {
            expected
        }


def test_the_checker_refutes_a_claim_that_is_off_at_a_stationary_point_alone():
    result = adcheck.check(np.cosh, np.array([0.0, 1.0]), derivative=lambda x: np.sinh(x) + (x == 0))
    assert result.status == "fail"
