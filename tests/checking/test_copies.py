"""Nothing that user code overwrites can affect a check."""

import numpy as np

import adcheck

X = np.array([0.7, 0.0, -1.4])


def test_user_code_gets_copies_and_its_results_are_copied():
    value, slope = np.zeros(3), np.zeros((3, 3))

    def f(x, shift):
        shift += 1
        x += shift
        return np.exp(x, out=value)

    def jacobian(x, shift):
        slope[...] = np.diag(f(x, shift))
        return slope

    x, shift = X.copy(), np.ones(3)
    assert adcheck.check(f, x, constants={"shift": shift}, jacobian=jacobian).status == "pass"
    assert np.array_equal(x, X) and np.array_equal(shift, np.ones(3))


def test_constant_containers_are_copied_too():
    def f(x, log):
        log["seen"].append(1)
        log["weights"] *= 2
        return np.sum(log["weights"] * x) * len(log["seen"])

    assert adcheck.check(f, X, constants={"log": {"seen": [], "weights": np.ones(3)}}).status == "pass"
