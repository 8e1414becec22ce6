"""A value or gradient that moves is a regression, and one that is only rounded differently is not."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from adcheck.baseline.readings import Precision, difference, noise_in, readings_of

DOUBLE = Precision(rtol=1e-6, atol=0, epsilon=2.0**-52)


@pytest.fixture
def drift(project, record, gate):
    """Records `f` from an imported module, replaces it, and gives what the gate finds."""

    def run(before, after, x, more=""):
        project.write("a.yaml", f"function: model:f\ninputs: {{x: {x}}}\n{more}")
        project.write("model.py", f"import numpy as np\nf = lambda x: {before}")
        ((_, entry),) = record("a.yaml").items()
        assert "gradient" in entry["checks"][0]["fingerprint"]
        project.write("model.py", f"import numpy as np\n\n\nf = lambda x: {after}")
        code, changes = gate("a.yaml")
        assert code == bool(changes)
        return [message for _, _, message in changes]

    return run


def test_a_moved_value_is_named(drift):
    assert drift("x * x", "x * x + 0.01", 3) == ["the value moved: it was 9 and is 9.01"]


def test_an_edit_within_the_same_second_is_seen(project, record, gate, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    project.write("a.yaml", "function: model:f\ninputs: {x: 1}")
    written = os.stat(project.write("model.py", "f = lambda x: 2 * x"))
    record("a.yaml")
    os.utime(project.write("model.py", "f = lambda x: 3 * x"), (written.st_atime, written.st_mtime))
    assert gate("a.yaml") == (1, [("regression", "a", "the value moved: it was 2 and is 3")])


def test_a_tiny_entry_of_the_gradient(drift):
    found = drift("1e9 * x[0] + 1e-20 * x[1]", "1e9 * x[0] + 1.01e-20 * x[1]", [1, 1])
    assert found == ["the gradient moved: d/dx[1] was 1e-20 and is 1.01e-20"]


@pytest.mark.parametrize(
    ("more", "dtype", "size", "change"),
    [
        ("backends: reverse", "float64", 1e-30, 1e-4),
        ("backends: reverse", "float32", 1e-10, 0.02),
        ("backends: forward", "float64", 1, 1e-3),
    ],
)
def test_one_entry_among_many(drift, more, dtype, size, change):
    def f(weight):
        return f"np.sum(np.where(np.arange(50_000) == 777, {weight}, 1).astype(x.dtype) * np.sin(x))"

    x = f"{{random: uniform, shape: 50000, dtype: {dtype}}}"
    (found,) = drift(f(size), f(size * (1 + change)), x, more)
    assert found.startswith("the gradient moved")
    assert Path("b.json").stat().st_size < 1_000


@pytest.mark.parametrize(
    ("before", "after", "x"),
    [
        ("np.sum(x * x)", "np.sum((x * x)[::-1])", "{random: normal, shape: 5000}"),
        (
            "np.sum((x - x.mean()) * 3.3)  + x[0]",
            "3.3 * (x.sum() - x.size * x.mean()) + x[0]",
            "{random: normal, shape: 20}",
        ),
        ("np.exp(np.log(x)) - x / 1 + (x - 0.3)", "x - 0.3", "[0.3, 0.7, 0.30000001]"),
        ("np.sum((x * 3 - 0.3) ** 2)", "np.sum(9 * (x - 0.1) ** 2)", "[0.1, 0.1]"),
        ("x * np.array([0.1 + 0.2 - 0.3, 1])", "x * np.array([0, 1])", "[1, 2]"),
        (
            "np.tanh(x) * 0.3",
            "np.sinh(x) * 0.3 / np.cosh(x)",
            "{random: normal, shape: 5000, dtype: float32}",
        ),
        ("np.sin(x)", "np.sin(x) * (1 + 1e-8)", "[1, 2]"),
    ],
)
def test_other_rounding_is_no_regression_and_no_diff(drift, record, before, after, x):
    assert drift(before, after, x) == []
    recorded = Path("b.json").read_bytes()
    record("a.yaml")
    assert Path("b.json").read_bytes() == recorded


def test_a_tolerance_loosens_the_watch_on_the_gradient_alone(drift):
    loose = "tolerance: {rtol: 0.01}"
    assert drift("x * x", "x * x + (x - 3) / 1000", 3, loose) == []
    assert drift("x * x", "x * x + 0.001", 3, loose) == ["the value moved: it was 9 and is 9.001"]


def test_a_zero_that_becomes_a_residue_is_no_loss_of_resolution(drift):
    exact, rounded = "3.3 * (x.sum() - x.size * x.mean()) + x[0]", "np.sum((x - x.mean()) * 3.3) + x[0]"
    assert drift(exact, rounded, "{random: normal, shape: 20}") == []


@pytest.mark.parametrize("size", [3, 41])
def test_a_kink_is_no_noise_and_hides_nothing(drift, size):
    x, hinge = f"{{expr: 'np.linspace(0, 2, {size})'}}", "np.sum(np.where(x > 1, x, 1.0))"
    for after in (hinge.replace(">", ">="), f"{hinge} + x[0] / 1000"):
        (found,) = drift(hinge, after, x)
        assert found.startswith("the gradient moved")


def test_a_later_point(drift):
    found = drift("x * x", "x * x * (2 if x > 0.5 else 1)", "{random: uniform}", "points: 12")
    assert 1 < len(found) < 12 and "at point" in found[-1]


@pytest.mark.parametrize("generator", ["default_rng()", "RandomState()", "Generator(np.random.PCG64())"])
def test_a_generator_without_a_seed_is_watched(drift, generator):
    before, x = f"x * W\nW = np.random.{generator}.random()", f"{{expr: np.random.{generator}.random(3)}}"
    assert drift(before, before, x, "points: 2") == []
    Path("b.json").unlink()
    assert drift(before, f"1.01 * {before}", x)[0].startswith("the value moved")


def test_data_that_no_seed_reaches_is_not_compared_and_says_so(project, record, gate):
    project.write(
        "a.yaml", "code: import secrets\nfunction: np.sin\ninputs: {x: {expr: secrets.randbits(30) / 1e9}}"
    )
    assert not any("fingerprint" in check for check in record("a.yaml")["a.yaml::a"]["checks"])
    assert gate("a.yaml") == (0, [])
    assert "a baseline cannot watch" in project.adcheck("run", "a.yaml", "--json", "-").out


def test_a_pass_whose_derivative_could_not_be_taken_is_named(project, record, monkeypatch):
    monkeypatch.setenv("ADCHECK_START_METHOD", "fork")
    monkeypatch.setattr("adcheck.baseline.derivatives.Derivatives.added_to", lambda *_: 1 / 0)
    record(project.write("a.yaml", "function: np.sin\ninputs: {x: 1.0}"))
    said = project.adcheck("run", "a.yaml", "--baseline", "b.json").out
    assert "a.yaml::a" in said.partition("numbers cannot be watched")[2]


def test_becoming_unrepeatable_is_a_regression(drift):
    (found,) = drift("x * x", "x * x * W\nW = __import__('secrets').randbits(30) / 1e9", 3)
    assert "differs from run to run" in found


@pytest.mark.parametrize("seed", range(5))
def test_readings_show_any_one_entry_and_ignore_noise(seed):
    rng = np.random.default_rng(seed)
    exact = rng.normal(size=20_000) * 10.0 ** rng.uniform(-100, 100, 20_000)

    def read(vector):
        noisy = [vector * (1 + 1e-15 * rng.normal(size=len(vector))) for _ in range(4)]
        return readings_of(noisy[0], noise_in(noisy[0], noisy[1:]), DOUBLE, str)

    recorded = read(exact)
    assert difference(recorded, read(exact)) == ""
    for entry, factor in zip(rng.integers(len(exact), size=5), (1.00001, -1, 0, np.nan, np.inf), strict=True):
        moved = exact.copy()
        moved[entry] *= factor
        with np.errstate(invalid="ignore"):
            assert difference(recorded, read(moved))
    assert difference(recorded, read(exact[::-1]))


def test_another_blas_makes_no_difference(project):
    """OpenBLAS has kernels for older processors, which add in another order."""
    code = "A = np.random.default_rng(0).normal(size=(60, 60))\nB = np.linalg.inv(A)\nI = B @ A"
    bodies = ["I @ x", "I @ np.sin(x)", "(x * x, B @ (A @ x) > x, np.argsort(A @ x))"]
    scenarios = [{"name": f"s{k}", "function": f"lambda x: {body}"} for k, body in enumerate(bodies)]
    scenarios.append({"name": "hessian", "function": "lambda x: x @ I @ x", "order": 2})
    inputs = {"x": {"random": "normal", "shape": 60}}
    project.write("a.yaml", json.dumps({"code": code, "inputs": inputs, "scenarios": scenarios}))
    assert project.subprocess("run", "a.yaml", "--baseline=b.json", "--update-baseline").code == 0
    for core in ("Nehalem", "Sandybridge"):
        environment = os.environ | {"OPENBLAS_CORETYPE": core}
        assert project.subprocess("run", "a.yaml", "--baseline=b.json", env=environment).code == 0
