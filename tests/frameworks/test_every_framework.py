"""What holds alike on torch, JAX and autograd."""

import sys

import numpy as np
import pytest

import adcheck
from adcheck.backends import open_backend, registry
from adcheck.problem import Argument, Problem


@pytest.fixture(params=["torch", "jax", "autograd"])
def framework(request):
    pytest.importorskip(request.param)
    return request.param


def test_one_scenario_runs_on_each(project, framework):
    result = project.result(f"""
        code: |
          SHIFT = xp.eye(3) * 0.1
          def f(x, p, index, power):
              y = (SHIFT + xp.ones((3, 3))) @ x
              return xp.sum(xp.sin(y[index]) ** power) * p["scale"] + xp.sum(p["rest"][0])
        inputs:
          x: [1, 2, 3]
          p: {{expr: "dict(scale=2.0, rest=[np.ones(2)], label=1)"}}
        constants: {{index: [0, 0, 2], power: 2}}
        backends: [reverse, {framework}]
        order: 2
        expect: {{gradient: {{p: {{rest: [[1, 1]]}}}}}}
    """)
    assert result.status == "pass", result.message
    assert [c.derivative for c in result.checks if c.backend == framework] == ["gradient", "jvp", "hessian"]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_arrays_made_by_the_code_have_the_precision_of_the_inputs(project, framework, dtype):
    result = project.result(f"""
        code: |
          A = xp.eye(2) / 3
          f = lambda x: xp.sin(A @ x)
        inputs:
          x: {{value: [1, 2], dtype: {dtype}}}
        backends: {framework}
    """)
    assert result.status == "pass", result.message


def test_complex_gradients_follow_one_convention(framework):
    xp, z = registry.get(framework).import_arrays(), np.array([1 + 2j, -0.5j])
    adcheck.assert_gradients(
        lambda z: xp.sum(xp.abs(z) ** 2), z, backends=framework, expect={"gradient": 2 * z}
    )
    adcheck.assert_gradients(lambda z, x: z * xp.conj(z) ** 2 * x, z, 2.0, backends=framework, order=2)


def test_bounds_structure_and_kinks(framework):
    xp = registry.get(framework).import_arrays()
    definite = np.array([[2.0, 0.5], [0.5, 1.0]])
    adcheck.assert_gradients(xp.linalg.cholesky, definite, structure="symmetric", backends=framework)
    adcheck.assert_gradients(lambda x: x**2.5, np.array([0.0, 1.0]), bounds=(0, None), backends=framework)
    result = adcheck.assert_gradients(xp.abs, np.array([0.0, 1.0]), backends=framework)
    assert [check.kinks for check in result.checks] == [1, 1]


def test_randomness_and_jumps_never_pass(framework):
    xp, rng = registry.get(framework).import_arrays(), np.random.default_rng(0)
    for function in (lambda x: x * float(rng.normal()), lambda x: x + xp.floor(x)):
        assert adcheck.check(function, np.array([1.0, 2.0]), backends=framework).status == "inconclusive"


def test_the_cost_does_not_grow_with_the_input(framework):
    xp, x = registry.get(framework).import_arrays(), np.random.default_rng(0).uniform(0.1, 1, 100_000)
    result = adcheck.assert_gradients(lambda x: xp.sum(xp.sin(x)), x, backends=framework)
    assert sum(check.calls for check in result.checks) <= 30


def test_the_function_can_be_called_on_native_values(framework):
    xp = registry.get(framework).import_arrays()
    backend = open_backend(
        framework, Problem(function=xp.exp, arguments=[Argument(name="x", value=np.ones(1))])
    )
    arguments = backend.native_arguments([np.array([1e-12])])
    assert float(backend.to_numpy(backend.call(arguments))[0]) - 1 == pytest.approx(1e-12, rel=1e-3, abs=0)


@pytest.mark.parametrize(
    ("framework", "code"),
    [
        ("torch", "import torch\n  f = lambda x: torch.sin(x)"),
        ("torch", "import torch\n  f = lambda x: x.sigmoid()"),
        ("torch", "import torch\n  f = torch.sin"),
        ("torch", "import torch\n  f = torch.nn.Linear(2, 2)"),
        ("torch", "import torch\n  f = lambda x: torch.as_tensor(x).sum()"),
        ("jax", "import jax.numpy as jnp\n  f = lambda x: jnp.sin(x)"),
        ("jax", "import jax.numpy as jnp\n  f = lambda x: float(jnp.sum(x))"),
    ],
    indirect=["framework"],
)
def test_a_built_in_mode_names_the_backend_to_set(project, framework, code):
    result = project.result(f"code: |\n  {code}\ninputs: {{x: [1, 2]}}")
    assert (result.status, f"`backends: {framework}`" in result.message) == ("error", True)


def test_an_unrelated_error_names_no_backend(project):
    pytest.importorskip("torch")
    assert (
        "backends"
        not in project.result("code: |\n  import torch\n  f = lambda x: x[5]\ninputs: {x: [1]}").message
    )


def test_a_missing_framework_gives_the_install_command(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    from_file = project.result("code: f = xp.sin\ninputs: {x: 1}\nbackends: [torch, reverse]")
    assert [check.status for check in from_file.checks] == ["error", "pass"]
    for result in (from_file, adcheck.check(np.sin, 1.0, backends="torch")):
        assert "pip install 'adcheck[torch]'" in result.message
