import os
import shutil

import pytest
import yaml
from programs import FAULTS, program

from adcheck.explaining import repro
from adcheck.explaining.explanation import explain_scenario


def run_elsewhere(project, text):
    """Runs a reproduction after everything that it came from is gone."""
    for entry in os.scandir():
        (shutil.rmtree if entry.is_dir() else os.remove)(entry)
    return project.result(text.encode(), "far/away.yaml")


@pytest.mark.parametrize("seed", range(len(FAULTS)))
def test_a_reproduction_is_narrowed_and_fails_the_same_way(project, seed):
    planted = program(seed, steps=8)
    text, summary = explain_scenario(project.load(planted.text)[0], repro=True).repro
    assert f"narrowed to {planted.culprit}" in summary
    result = run_elsewhere(project, text)
    assert result.status == "fail"
    assert result.checks[0].pattern.replace("all zero", "dropped field") == planted.pattern.replace(
        "all zero", "dropped field"
    )


def test_inputs_are_shrunk_together_and_rounded(explain, project):
    code = "def f(x, w):\n    return np.sum(w @ np.sin(x))\ndef g(x, w):\n    return w.sum(0) * np.sin(x)"
    keys = "gradient: g\ninputs: {x: {random: normal, shape: [3000]}}\n"
    keys += "constants: {w: {random: normal, shape: [5, 3000]}}"
    text = explain(code, keys, repro=True).repro.text
    written = yaml.safe_load(text)
    (x,), ((w,),) = written["inputs"]["x"], written["constants"]["w"]
    assert (x, w) == (float(f"{x:.1g}"), float(f"{w:.1g}"))
    assert run_elsewhere(project, text).status == "fail"


def test_shrinking_stops_at_its_time_limit_and_large_arrays_still_travel(explain, project, monkeypatch):
    monkeypatch.setattr(repro, "SECONDS_TO_SHRINK", 0)
    keys = "gradient: np.cos\ninputs: {x: {random: normal, shape: [2500]}}"
    result = run_elsewhere(project, explain("f = lambda x: x @ x", keys, repro=True).repro.text)
    assert (result.status, result.checks[0].entries) == ("fail", 2500)


@pytest.mark.parametrize("function", ["lib.parts:f", "lib/parts.py:f", "parts.f"])
def test_local_modules_travel_with_it(project, function):
    project.write("lib/__init__.py", "")
    project.write(
        "lib/parts.py",
        '''
        """It's "quoted" \\\\ text."""
        import adcheck, numpy as np
        @adcheck.primitive
        def cube(x): return x**3
        adcheck.rrule(cube)(lambda x: (x**3, lambda dy: (dy * x**2,)))
        def f(x): return np.sum(cube(x + 1))
        ''',
    )
    code = "code: from lib import parts\n" * (":" not in function)
    (scenario,) = project.load(f"{code}function: {function}\ninputs: {{x: [0.31, 0.72]}}\nbroken: known")
    result = run_elsewhere(project, explain_scenario(scenario, repro=True).repro.text)
    assert (result.status, result.checks[0].pattern) == ("fail", "factor")


@pytest.mark.parametrize(
    "keys",
    [
        "function: 'lambda x: x[5]'\ninputs: {x: [1, 2, 3]}",
        "function: np.floor\ninputs: {x: [1, 2.5]}",
        "function: np.sum\ninputs: {a: [1, 2]}\nexpect: {gradient: {a: [1, 3]}}",
        "function: 'lambda x: x ** k'\nderivative: 'lambda x: x'\nparameters: {k: [3]}\n"
        "inputs: {x: {value: [1, 2], dtype: float32, bounds: [0, 5]}}",
        "function: 'lambda z: abs(z[0])'\ngradient: np.conj\ninputs: {z: {expr: 'np.array([1 + 2j, 3])'}}",
        "function: 'lambda p: p.a * p.b[0]'\ngradient: 'lambda p: p'\ninputs: {p: {expr: 'P(2.0)'}}",
        "function: 'lambda x: x @ x'\nhessian: 'lambda x: np.eye(len(x))'\ninputs: {x: [1, 2]}",
        "function: 'lambda x, n, s: np.sum(x) * n'\ngradient: 'lambda x, n, s: x'\ninputs: {x: [5]}\n"
        "constants: {n: 3, s: 'on'}",
    ],
)
def test_each_kind_of_failure_is_reproduced(explain, project, keys):
    code = "from __future__ import annotations\n"
    code += "class P:\n    def __init__(self, a):\n        self.a, self.b = a, np.ones(2)"
    explained = explain(code, keys, repro=True)
    assert explained.result.status != "pass"
    assert run_elsewhere(project, explained.repro.text).status == explained.result.status


def test_a_failure_that_needs_its_folder_gives_no_reproduction(explain, project):
    project.write("factor.txt", "3")
    explained = explain(
        "k = float(open('factor.txt').read())\nf = lambda x: k * x",
        "derivative: f\ninputs: {x: 2}",
        repro=True,
    )
    assert (explained.result.status, explained.repro.text) == ("fail", "")
    assert explained.repro.summary.endswith("No such file or directory: 'factor.txt'")
