import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

SUITE = """
    function: np.sin
    inputs: {x: [1, 2]}
    scenarios:
      - {name: right, tags: [quick-ones, skip]}
      - {name: wrong, derivative: np.sin}
      - {name: known, derivative: np.sin, broken: a reason}
      - {name: stale, broken: a reason}
      - {name: typo, derivative: np.sinn, broken: a reason}
      - {name: jump, function: np.floor}
      - {name: absent, requires: no_such_package}
      - {name: each, parameters: {n: [1, 2]}}
"""
OUTCOMES = {
    **dict.fromkeys(["right", "each[n=1]", "each[n=2]"], "passed"),
    **dict.fromkeys(["wrong", "stale", "typo", "jump"], "failure"),
    "known": "pytest.xfail",
    "absent": "pytest.skip",
}


@pytest.fixture(autouse=True)
def suite(project):
    project.write("checks/a.yaml", SUITE)


def run(*arguments):
    """Other installed plugins are left out, since they take most of the time."""
    command = [sys.executable, "-m", "pytest", "-p", "adcheck", "--junitxml=out.xml", *arguments]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, capture_output=True, encoding="utf-8", env=environment)
    cases = ElementTree.parse("out.xml").iter("testcase") if os.path.exists("out.xml") else ()
    return done, {
        case.get("name"): case[0].get("type", case[0].tag) if len(case) else "passed" for case in cases
    }


def test_each_scenario_is_a_test_with_the_same_diff(project):
    done, outcomes = run("--adcheck", "checks", "--strict-markers", "-W", "error")
    assert (done.returncode, outcomes) == (1, OUTCOMES)
    diff = project.adcheck("run", "checks/a.yaml::wrong").out.partition("\n\n")[0]
    assert diff in done.stdout
    assert "[XPASS(strict)]" in done.stdout


def test_under_xdist(project):
    pytest.importorskip("xdist")
    project.write("pytest.ini", "[pytest]\ntestpaths = tests\nadcheck_paths = checks")
    project.write("tests/test_it.py", "def test_it(): pass")
    assert run("-p", "xdist", "-n", "2")[1] == OUTCOMES | {"test_it": "passed"}


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (["checks", "-m", "quick-ones and tag_skip and adcheck"], "right"),
        (["checks/a.yaml::each[n=2]"], "each[n=2]"),
    ],
)
def test_selection(arguments, name):
    assert run("--adcheck", *arguments)[1] == {name: "passed"}


def test_the_ini_option_collects_its_paths_alone(project):
    project.write("pytest.ini", "[pytest]\nadcheck_paths = checks")
    project.write("mkdocs.yml", "site_name: not a scenario")
    assert run()[1] == OUTCOMES


def test_a_misspelt_ini_path_is_refused(project):
    project.write("pytest.ini", "[pytest]\nadcheck_paths = cheks")
    done, _ = run()
    assert (done.returncode, "no file or folder" in done.stderr) == (4, True)


def test_an_invalid_file_is_a_collection_error_with_its_line(project):
    project.write("bad.yaml", "function: np.sin\ninput: {x: 1}")
    done, _ = run("--adcheck", "bad.yaml")
    assert (done.returncode, "bad.yaml:2: " in done.stdout) == (2, True)


def test_unless_asked_it_collects_and_imports_nothing(project):
    project.write(
        "test_light.py",
        """
        import sys
        def test_light():
            assert "adcheck_cli.pytest_plugin" in sys.modules
            assert not {"adcheck", "numpy", "yaml", "click"} & set(sys.modules)
        """,
    )
    assert run()[1] == {"test_light": "passed"}


@pytest.mark.parametrize("workers", [(), ("-p", "xdist", "-n", "1")], ids=["alone", "xdist"])
def test_a_pass_that_left_something_open_is_listed(project, workers):
    project.write(
        "checks/b.yaml",
        """
        function: "lambda p: p['x'] ** 2"
        gradient: "lambda p: {'x': 2 * p['x'], 'n': 9.0}"
        inputs: {p: {expr: "dict(x=1.0, n=2)"}}
        """,
    )
    project.write(
        "test_plain.py",
        """
        def test_it(monkeypatch):
            import adcheck, adcheck.asserting

            checks = [adcheck.Check(backend="manual", status="pass", too_small=1234)]
            result = adcheck.Result(id="f", name="f", status="pass", checks=checks)
            monkeypatch.setattr(adcheck.asserting, "check", lambda *args: result)
            adcheck.assert_gradients(abs, 1.0)
        """,
    )
    done, _ = run("--adcheck", "checks/b.yaml", "test_plain.py", *workers)
    assert "checks/b.yaml::b: the claim for p.n is not checked" in done.stdout
    assert "test_plain.py::test_it: 1234 entries unresolved" in done.stdout
