"""A value or gradient that moves is a regression, and one that is only rounded differently is not."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest

from adcheck.baseline.definition import definition_of
from adcheck.baseline.readings import Precision, difference, readings_of

DOUBLE = Precision(rtol=1e-6, atol=0, epsilon=2.0**-52)


@pytest.fixture
def drift(project, record, gate):
    """Records `f` from an imported module, replaces it, and gives what the gate finds."""

    def run(before, after, x, more=""):
        project.write("a.yaml", f"function: model:f\ninputs: {{x: {x}}}\n{more}")
        project.write("model.py", f"import numpy as np\nf = lambda x: {before}")
        ((_, entry),) = record("a.yaml").items()
        assert all("gradient" in check["fingerprint"] for check in entry["checks"])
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


def test_the_scenarios_own_tolerance_applies(drift):
    assert drift("x * x", "1.001 * x * x", 3, "tolerance: {rtol: 0.01}") == []


def test_a_later_point(drift):
    found = drift("x * x", "x * x * (2 if x > 0.5 else 1)", "{random: uniform}", "points: 12")
    assert 1 < len(found) < 12 and "at point" in found[-1]


def test_unseeded_data_is_not_compared_and_says_so(project, record, gate):
    project.write("a.yaml", "function: np.sin\ninputs: {x: {expr: np.random.default_rng().random(3)}}")
    assert not any("fingerprint" in check for check in record("a.yaml")["a.yaml::a"]["checks"])
    assert gate("a.yaml") == (0, [])
    assert "a baseline cannot watch" in project.adcheck("run", "a.yaml", "--json", "-").out


def test_becoming_unrepeatable_is_a_regression(drift):
    (found,) = drift("x * x", "x * x * W\nW = np.random.default_rng().random()", 3)
    assert "differs from run to run" in found


@pytest.mark.parametrize("seed", range(5))
def test_readings_show_any_one_entry_and_ignore_noise(seed):
    rng = np.random.default_rng(seed)
    exact = rng.normal(size=20_000) * 10.0 ** rng.uniform(-100, 100, 20_000)

    def read(vector):
        noisy = [vector * (1 + 1e-15 * rng.normal(size=len(vector))) for _ in range(4)]
        return readings_of(noisy[0], noisy[1:], DOUBLE, str)

    recorded = read(exact)
    assert difference(recorded, read(exact)) == ""
    for entry, factor in zip(rng.integers(len(exact), size=5), (1.00001, -1, 0, np.nan, np.inf), strict=True):
        moved = exact.copy()
        moved[entry] *= factor
        with np.errstate(invalid="ignore"):
            assert difference(recorded, read(moved))
    assert difference(recorded, read(exact[::-1]))


PLAIN = "code: |\n  def f(x):\n      return np.sum(x * 2)\ninputs: {x: [1, 2]}\n"


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("# note\n\n" + PLAIN.replace("\n", "\r\n"), True),
        (PLAIN.replace("x * 2)", "\n        x*2,  # twice\n      )"), True),
        (PLAIN.replace("(x):\n", "(x):\n      'Twice the sum.'\n"), True),
        (PLAIN.replace("{x: [1, 2]}", "\n  x:\n    value:\n    - 1.0\n    - 2e0"), True),
        (PLAIN + "description: d\ntags: t\ntimeout: 5\nbroken: why\nbackends: reverse\norder: 2", True),
        (PLAIN.replace("* 2", "* 3"), False),
        (PLAIN.replace("[1, 2]", "[1, 3]"), False),
        (PLAIN + "seed: 1", False),
    ],
)
def test_what_counts_as_an_edit(project, text, same):
    plain, other = (definition_of(project.load(each)[0]) for each in (PLAIN, text))
    assert (plain == other) == same


def test_an_edit_excuses_its_numbers(project, record, gate):
    project.write("a.yaml", PLAIN)
    record("a.yaml")
    project.write("a.yaml", PLAIN.replace("* 2", "* 3"))
    assert gate("a.yaml") == (0, [("edited", "a", "edited, so its numbers were not compared")])
