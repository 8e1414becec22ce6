"""The jump of a solver, among other things that are not smooth."""

import numpy as np
import pytest
from probes import probe_of

from adcheck.differences.switches import lone_jumps

TERMS = {
    "a jump": (lambda x: 1e-6 * (x > 1.2345), 1e-6),
    "a jump that is too large": (lambda x: 1e-2 * (x > 1.2345), 0),
    "a kink": (lambda x: 1e-3 * np.abs(x - 1.2345), 0),
    "rounding": (lambda x: np.round(np.sin(x), 6), 0),
    "nothing": (np.zeros_like, 0),
}


@pytest.mark.parametrize(("term", "jump"), TERMS.values(), ids=TERMS)
def test_only_a_small_jump_that_stands_alone_is_found(term, jump):
    probe = probe_of(lambda x: np.exp(x) + term(x), [1.0])
    assert lone_jumps(probe, np.ones(1), np.array([1e-4])) == pytest.approx([jump], rel=0.01)
