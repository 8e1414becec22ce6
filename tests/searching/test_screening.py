"""Most trials of a right derivative need no full check."""

import numpy as np
import pytest

import adcheck
from adcheck.checking import check_problem


@pytest.mark.parametrize("dtypes", ["d", "fd", "f"], ids=["double", "single", "single only"])
def test_few_trials_get_the_full_check(dtypes, monkeypatch):
    checked = []

    def counting(problem, *others):
        checked.append(problem)
        return check_problem(problem, *others)

    def f(x):
        if x.dtype.char not in dtypes:
            raise TypeError(f"not built for {x.dtype}")
        return x * x * x + x

    monkeypatch.setattr("adcheck.searching.trials.check_problem", counting)
    x = np.random.default_rng(0).normal(size=(3, 4)).astype(dtypes[0])
    result = adcheck.check(f, x, derivative=lambda x: 3 * x * x + 1, search=True)
    assert result.status == "pass"
    assert len(checked) < sum(result.checks[0].searched.passed.values()) / 8
