"""A rule holds for exactly the scenarios that define or import it, in any order."""

import itertools
import sys

import pytest

from adcheck.scenarios.running import run_scenario

WRONG_SINE = """
import adcheck
import numpy as np

@adcheck.rrule(np.sin)
def wrong(x):
    return np.sin(x), lambda dy: (5 * dy,)
"""
MODULES = {
    "lib_rules.py": WRONG_SINE,
    "lib_model.py": "import lib_rules",
    "lib_dynamic.py": "import importlib\nimportlib.import_module('lib_rules')",
    "lib_plain.py": "def register():\n    import lib_rules",
    "lib_package/__init__.py": "",
    "lib_package/rules.py": WRONG_SINE,
    "lib_package/model.py": "from . import rules",
    "lib_first.py": "import lib_second\nimport lib_rules",
    "lib_second.py": "import lib_first",
}
STATUS_AFTER = {
    "pass": "pass",
    "import lib_plain": "pass",
    "import lib_package": "pass",
    "import lib_rules": "fail",
    "import lib_rules, lib_model": "fail",
    "import lib_model": "fail",
    "import lib_dynamic": "fail",
    "import lib_plain; lib_plain.register()": "fail",
    "from lib_package import model": "fail",
    "import lib_package.rules": "fail",
    "import lib_first": "fail",
    "import lib_second": "fail",
    "adcheck.rrule(np.sin)(lambda x: (np.sin(x), lambda dy: (dy,)))": "fail",
}


def forget_libraries():
    for name in [name for name in sys.modules if name.startswith("lib_")]:
        del sys.modules[name]


def sine_after(project, code, path="suite/a.yaml"):
    (scenario,) = project.load(
        f"code: |\n  {code}\nfunction: 'lambda x: np.sin(x)'\ninputs: {{x: 1}}\nbackends: reverse", path
    )
    return scenario


@pytest.mark.parametrize("folder", ["suite", "suite/.venv/site-packages"])
def test_every_pair_in_both_orders(project, monkeypatch, folder):
    for path, text in MODULES.items():
        project.write(f"{folder}/{path}", text)
    if folder != "suite":
        monkeypatch.syspath_prepend(folder)
    scenarios = {code: sine_after(project, code) for code in STATUS_AFTER}
    for pair in itertools.product(STATUS_AFTER, repeat=2):
        statuses = [run_scenario(scenarios[code]).status for code in pair]
        forget_libraries()
        assert statuses == [STATUS_AFTER[code] for code in pair], pair


def test_an_installed_module_runs_once(project, monkeypatch):
    project.write("suite/.venv/lib_noisy.py", "print('loaded')")
    monkeypatch.syspath_prepend("suite/.venv")
    outputs = [run_scenario(sine_after(project, "import lib_noisy")).output for _ in range(2)]
    forget_libraries()
    assert outputs == ["loaded\n", ""]


@pytest.mark.parametrize("module", ["helpers.py", "helpers/__init__.py"])
def test_two_folders_each_have_their_own_helpers(project, module):
    for folder in "ab":
        project.write(f"{folder}/{module}", f"NAME = '{folder}'")
    scenarios = [sine_after(project, "import helpers; print(helpers.NAME)", f"{f}/s.yaml") for f in "abac"]
    results = [run_scenario(scenario) for scenario in scenarios]
    assert [result.output for result in results] == ["a\n", "b\n", "a\n", ""]
    assert results[-1].message == "ModuleNotFoundError: No module named 'helpers'"


def test_a_file_and_its_import_are_one_module(project):
    project.write("suite/model.py", "factor = 1\ndef f(x): return factor * x")
    text = "code: import model; model.factor = 4\nfunction: model.py:f\ninputs: {x: 1}\nexpect: {value: 4}"
    assert project.result(text, "suite/a.yaml").status == "pass"


@pytest.mark.parametrize("name", ["helpers", "json", "my-model.v2"])
def test_a_file_whose_name_is_taken_or_odd(project, name):
    project.write("suite/helpers.py", "def f(x): return x")
    project.write("other/neighbour.py", "factor = 4")
    project.write(f"other/{name}.py", "from neighbour import factor\ndef f(x): return factor * x")
    text = f"code: import helpers\nfunction: ../other/{name}.py:f\ninputs: {{x: 1}}\nexpect: {{value: 4}}"
    assert project.result(text, "suite/a.yaml").status == "pass"


def test_the_surrounding_project_is_importable_and_shadows_nothing(project):
    project.write("work/pyproject.toml", "")
    project.write("work/layers.py", "NAME = 'mine'")
    project.write("work/colorsys.py", "raise SystemExit")
    inside = sine_after(project, "import layers, colorsys; print(layers.NAME)", "work/scenarios/a.yaml")
    outside = sine_after(project, "import layers", "elsewhere/a.yaml")
    assert run_scenario(inside).output == "mine\n"
    assert run_scenario(outside).message == "ModuleNotFoundError: No module named 'layers'"


def test_a_src_layout_that_is_not_installed(project):
    project.write("pyproject.toml", "")
    project.write("src/uninstalled_kit/model.py", "def loss(x):\n    return x * x")
    result = project.result("function: uninstalled_kit.model:loss\ninputs: {x: 1}", "checks/a.yaml")
    assert result.status == "pass" and "uninstalled_kit" not in sys.modules
