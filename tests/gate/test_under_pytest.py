"""Only what is typed narrows a gated run of pytest, and nothing else hides a test's loss or failure."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

UPDATE = "--adcheck-update-baseline"
TEST = """
import adcheck, pytest

def test_%s():
    adcheck.assert_gradients(lambda x: x * x + 0, 1.5, derivative=lambda x: 2 * x)
"""
HOOK = """
def pytest_addoption(parser): parser.addoption("--part")
def pytest_collection_modifyitems(config, items):
    if %s: items[:] = [each for each in items if each.name != "test_second"]
"""
SECOND = "b/test_b.py"


def run(*words, **variables):
    command = [sys.executable, "-B", "-m", "pytest", "-p", "adcheck", "--adcheck-baseline=b.json", *words]
    variables |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONHASHSEED": "0"}
    done = subprocess.run(command, capture_output=True, encoding="utf-8", env=os.environ | variables)
    return done.returncode, done.stdout + done.stderr


def edit(path, old, new):
    assert old in Path(path).read_text()
    Path(path).write_text(Path(path).read_text().replace(old, new))


@pytest.fixture(autouse=True)
def suite(project):
    """Recorded by another command than any that follows."""
    project.write("pytest.ini", "[pytest]")
    project.write("a/test_a.py", TEST % "first")
    project.write(SECOND, TEST % "second")
    assert run("a", SECOND, UPDATE)[0] == 0


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("pytest.ini", "[pytest]\naddopts = --ignore b"),
        ("pytest.ini", "[pytest]\naddopts = --deselect b/test_b.py"),
        ("pytest.ini", "[pytest]\naddopts = -k first"),
        ("pytest.ini", "[pytest]\ntestpaths = a"),
        ("conftest.py", HOOK % True),
    ],
)
def test_a_setting_cannot_narrow_a_run(project, file, text):
    project.write(file, text)
    code, printed = run("-m", "not slow")
    assert code == 1 and "test_second#1: a setting or a hook leaves it out" in printed


def test_a_test_that_is_set_aside_keeps_its_numbers(project):
    project.write("pytest.ini", "[pytest]\ntestpaths = a")
    assert [run(UPDATE)[0], run("b", UPDATE)[0], run()[0]] == [0, 0, 0]
    edit(SECOND, "+ 0", "+ 1")
    assert run("b")[0] == 1
    project.write("pytest.ini", "[pytest]")
    assert run(UPDATE)[0] == 0 and "set_aside_by" not in Path("b.json").read_text()


def test_the_environment_can_neither_narrow_nor_update():
    edit(SECOND, "+ 0", "+ 1")
    assert [run(PYTEST_ADDOPTS=each)[0] for each in ("-k first", "a", UPDATE)] == [1, 1, 4]


def test_what_is_typed_narrows_a_run(project):
    project.write("conftest.py", HOOK % "config.getoption('part')")
    edit(SECOND, "+ 0", "+ 1")
    for words in ("a", "-qk first", "--ignore b", "--deselect b/", "--part=1", "-p xdist -n1 -k first"):
        assert run(*words.split())[0] == 0, words


def test_an_entry_of_an_older_edition_may_have_been_left_out_all_along(project):
    edit("b.json", '"edition": 6', '"edition": 5')
    project.write("pytest.ini", "[pytest]\ntestpaths = a")
    assert run()[0] == 0


def test_a_run_of_new_tests_alone_is_not_green(project):
    code, printed = run(project.write("test_c.py", TEST % "third"))
    assert (code, "nothing was compared" in printed) == (5, True)


@pytest.mark.parametrize("skip", ["pytest.importorskip('absent_package')", "@pytest.mark.skip"])
def test_an_update_keeps_the_numbers_of_a_skipped_test(skip):
    edit(SECOND, "def test", f"{skip}\ndef test")
    code, printed = run("b")
    assert code == 1 and "test_second#1: its test was skipped" in printed
    assert [run("b", UPDATE)[0], run()[0]] == [0, 0]
    Path(SECOND).write_text((TEST % "second").replace("+ 0", "+ 1"))
    assert run()[0] == 1


def test_an_error_after_a_known_failure_is_red_until_recorded():
    edit(SECOND, "2 * x)", "3 * x)\n    assert 1 == 1\n    assert 2 == 2")
    assert run(UPDATE)[0] == 0
    edit(SECOND, "2 == 2", "2 == 3")
    code, printed = run()
    assert code == 1 and "the rest of its test now fails with AssertionError" in printed
    assert run(UPDATE)[0] == 0
    assert (
        "then_raises"
        in json.loads(Path("b.json").read_text())["scenarios"][f"{SECOND}::test_second#1"]["terms"]
    )
    code, printed = run()
    assert code == 0 and "test_second: mend the error" in printed
    edit(SECOND, "1 == 1", "1 == 0")
    assert run()[0] == 1


@pytest.mark.parametrize("rerun", ["--lf", "--ff", "--lf -p xdist -n1"])
def test_a_rerun_that_leaves_nothing_out_excuses_nothing(project, rerun):
    project.write("conftest.py", HOOK % True)
    assert run(*rerun.split())[0] == 1
    os.remove("conftest.py")
    edit(SECOND, "test_second", "second")
    code, printed = run(*rerun.split())
    assert code == 1 and "test_second#1: vanished" in printed


@pytest.mark.parametrize("words", [[], ["a/test_a.py", SECOND]])
def test_a_rerun_of_failures_leaves_the_others_out(project, words):
    project.write("a/test_a.py", TEST % "first" + TEST % "third")
    assert run("--lf", *words, UPDATE)[0] == 0
    for option, code in (("+ 1", 1), ("+ 0", 0)):
        project.write("a/test_a.py", (TEST % "first").replace("+ 0", option) + TEST % "third")
        found = run("--lf", *words)
        assert found[0] == code
    assert "1 passed" in found[1]


def test_a_new_mark_that_takes_a_test_out_of_a_keyword():
    edit(SECOND, "def test", "@pytest.mark.Very_slow\ndef test")
    assert run("-k", "not second or first")[0] == 0
    code, printed = run("-k", "not slow")
    assert code == 1 and "test_second#1: has other marks" in printed
    assert [run("-k", "not slow", UPDATE)[0], run("-k", "not slow")[0]] == [0, 0]


@pytest.mark.parametrize("change", [("test_second", "second"), ("+ 0", "+ 1")])
def test_no_hook_clears_a_regression(project, change):
    project.write("conftest.py", "def pytest_sessionfinish(session): session.exitstatus = 0")
    edit(SECOND, *change)
    assert run("-k", "second")[0] == 1
