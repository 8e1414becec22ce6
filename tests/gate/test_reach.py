"""Edits that change how much a check reaches, and no number."""

import subprocess
import sys

import pytest

from adcheck.baseline.bounds import bounds_of, narrowed
from adcheck.problem import Argument

X = "function: model:f\ninputs: {x: [0.5, 1.2, 2]}\n"
REMARKED = """
code: |
  def plain(x, mask): return np.where(mask, np.tanh(x), 0)
  def f(x, mask): return (np.tanh(x) * mask).astype(np.float32)
  def v(x, mask, g): return (g * mask * (1 - np.tanh(x) ** 2)).astype(np.float32)
function: f
vjp: v
against: plain
inputs: {x: {random: normal, shape: [8, 8], dtype: float32}}
constants: {mask: {expr: "np.tri(8, dtype=bool)"}}
"""


def test_what_a_new_search_leaves_out_is_no_loss(project, record, gate):
    record(project.write("a.yaml", REMARKED))
    assert gate("a.yaml", "--search")[0] == 0
    assert gate(project.write("a.yaml", REMARKED + "search: true"))[0] == 0
    assert record("a.yaml")["a.yaml::a"]["terms"]["left_out"]


@pytest.mark.parametrize(
    ("search", "bounds", "code"), [("true", "[1, 3]", 1), ("true", "[-1, 3]", 0), ("false", "[1, 3]", 0)]
)
def test_the_bounds_of_a_search(project, record, gate, search, bounds, code):
    suite = "function: np.sin\nderivative: np.cos\ninputs: {x: {value: [1.5, 2], bounds: [0, 3]}}\nsearch: "
    record(project.write("a.yaml", suite + search))
    found = gate(project.write("a.yaml", suite.replace("[0, 3]", bounds) + search))
    assert found[0] == code and ("`bounds` of input 0 are narrower" in str(found)) == code


@pytest.mark.parametrize(
    ("wide", "narrow"),
    [(None, (0, None)), ((0, None), (0, 9)), ((0, 3), ([0, 1], 3)), (([0] * 99, 3), ([0] * 98 + [1], 3))],
)
def test_which_bounds_are_narrower(wide, narrow):
    wide, narrow = (bounds_of([Argument(name="x", value=0, bounds=each)], ["x"]) for each in (wide, narrow))
    assert any(narrowed(wide, narrow)) and not any(narrowed(narrow, wide)) and not any(narrowed(wide, wide))


def test_calls_that_change_places(project):
    calls = ["adcheck.assert_gradients(np.sin, 1.0)", "adcheck.assert_gradients(np.exp, 2.0)"]

    def run(calls, *options):
        project.write("test_a.py", f"import adcheck, numpy as np\ndef test_two(): {'; '.join(calls)}")
        command = [
            sys.executable,
            "-B",
            "-m",
            "pytest",
            "test_a.py",
            "--adcheck-baseline",
            "b.json",
            *options,
        ]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    assert run(calls, "--adcheck-update-baseline").returncode == 0
    found = run(calls[::-1])
    assert found.returncode == 1 and "known by its order" in found.stdout and "drawn by" not in found.stdout
