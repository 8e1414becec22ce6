import numpy as np
import pytest

import adcheck


@pytest.mark.parametrize("size", [10, 200_000])
def test_an_input_that_is_overwritten_by_another_name_keeps_its_gradient(size):
    state = {"buffer": np.full(size + 1, 3.0)}

    def f(x):
        total = np.sum(x * x)
        state["buffer"][:] = 0
        return total

    assert np.array_equal(adcheck.grad(f)(state["buffer"][1:]), np.full(size, 6.0))


def assigning(target, source):
    def f(x):
        y = x * 1
        y[target] = y[source]
        return y

    return f


def test_an_assignment_that_overtakes_its_source_is_refused():
    with pytest.raises(adcheck.NoRuleError, match=r"test_aliased_memory.py:22.*Assign a copy"):
        adcheck.vjp(assigning(slice(None, None, 2), slice(5)), np.arange(9.0))


@pytest.mark.parametrize(
    ("target", "source"),
    [(np.s_[1:], np.s_[:-1]), (np.s_[:], np.s_[::-1]), (np.s_[:2], np.s_[4::3]), (np.s_[:2], np.s_[::5])],
)
def test_other_overlaps_give_numpys_value(target, source):
    f, x = assigning(target, source), np.arange(9.0)
    assert np.array_equal(adcheck.vjp(f, x)[0], f(x))
