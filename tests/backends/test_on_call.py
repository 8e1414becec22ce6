"""No backend runs the user's function without saying so first, since budgets rest on that."""

import numpy as np
import pytest

from adcheck.backends import open_backend, registry
from adcheck.problem import Argument, Problem

X = np.array([0.3, 1.0])


def exercise(backend):
    backend.function(X.copy())
    backend.reference(X.copy())
    derivatives = [backend.linearize(name, [X.copy()], np.float64(1)) for name in backend.derivatives]
    seeds = [[X if backend.only_forward else np.float64(1)]]
    seconds = [backend.linearize_again(name, [X.copy()], seeds) for name in backend.second_derivatives]
    for group, cotangent in ((derivatives, np.float64(1)), (seconds, X)):
        for derivative in group * 2:
            derivative.pull([cotangent]) if derivative.pull else derivative.push([X])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("manual", {"vjp": lambda x, seed: 2 * x * seed, "hessp": lambda x, v: 2 * v}),
        ("manual", {"gradient": "returned", "hessian": lambda x: 2 * np.eye(2)}),
        *((name, {"order": 2}) for name in ("reverse", "forward", "compiled", "torch", "jax", "autograd")),
        ("source", {}),
    ],
)
def test_each_call_is_announced(name, options):
    for package in registry.get(name).packages:
        pytest.importorskip(package)
    log = []

    def reference(x):
        log.append("call")
        return (x * x).sum()

    def function(x):
        return (reference(x), 2 * x) if options.get("gradient") else reference(x)

    arguments = [Argument(name="x", value=X)]
    backend = open_backend(
        name, Problem(function=function, arguments=arguments, reference=reference, **options)
    )
    backend.on_call = lambda: log.append("announced")
    with backend.session():
        exercise(backend)
    assert log.count("call") >= 3
    assert all(log[at - 1] == "announced" for at, event in enumerate(log) if event == "call")
    if name != "compiled":  # which also announces its replays
        assert log.count("announced") == log.count("call")
