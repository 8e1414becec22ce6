"""`--adcheck-baseline` holds plain tests and collected scenarios to the command line's rule."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

MODEL = """
    import numpy as np

    def loss(x):
        return np.sum(x**3)

    def gradient(x):
        return 3 * x**2

    def wrong(x):
        return 3.1 * x**2
"""
TESTS = """
    import unittest

    import numpy as np
    import pytest

    import model

    SHARED = np.random.rand(2)

    @pytest.fixture(scope="session")
    def data():
        return np.random.default_rng().random(2)

    @pytest.mark.parametrize("name", list({"a", "b", "c"}))
    def test_drawn(name, data):
        import adcheck
        order = [float(ord(each)) for each in {*"abcdef"}]
        adcheck.assert_gradients(np.sin, np.array([*SHARED, *data, *order, np.random.rand()]))

    class TestLoss(unittest.TestCase):
        def test_twice(self):
            from adcheck import assert_gradients
            assert_gradients(np.cos, 1.0, order=2)
            assert_gradients(model.loss, [1.5, 2.5], gradient=model.gradient)  # second

    def test_known():
        import adcheck
        adcheck.assert_gradients(lambda x: np.sum(x**3), [1.5], gradient=model.wrong)

    def test_other():
        pass
"""
TWICE = "tests/test_it.py::TestLoss::test_twice"
XDIST = ("-p", "xdist", "-n", "2")
UPDATE = "--adcheck-update-baseline"


def run(*words, seed="1", baseline="b.json"):
    command = [sys.executable, "-m", "pytest", "-p", "adcheck", f"--adcheck-baseline={baseline}", *words]
    names = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1", "PYTHONHASHSEED": seed}
    done = subprocess.run(command, capture_output=True, encoding="utf-8", env=os.environ | names)
    return done.returncode, done.stdout + done.stderr


def edit(path, old, new):
    assert old in Path(path).read_text()
    Path(path).write_text(Path(path).read_text().replace(old, new))


def recorded():
    return json.loads(Path("b.json").read_text())["scenarios"]


@pytest.fixture(autouse=True)
def suite(project):
    project.write("pytest.ini", "[pytest]\nadcheck_paths = checks\nmarkers = slow")
    project.write("pyproject.toml", "")
    project.write("model.py", MODEL)
    project.write("tests/test_it.py", TESTS)
    project.write("checks/a.yaml", "function: model:loss\ninputs: {x: [1, 2]}")
    assert run(UPDATE, seed="2")[0] == 0


def test_an_unchanged_suite_is_green_however_it_is_run(project):
    assert {f"{TWICE}#1", f"{TWICE}#2", "checks/a.yaml::a"} < recorded().keys()
    before = Path("b.json").read_bytes()
    code, printed = run()
    assert (code, "1 xfailed" in printed, "no regression against b.json" in printed) == (0, True, True)
    for words in (
        [*XDIST],
        ["-k", "drawn and b"],
        [TWICE],
        ["--ignore=tests"],
        ["checks"],
        ["--help"],
    ):
        assert run(*words)[0] == 0, words
    assert run(UPDATE, "-q", *XDIST)[0] == 0 and Path("b.json").read_bytes() == before
    assert project.adcheck("run", ".", "--baseline", "b.json", "--update-baseline").code == 0
    assert Path("b.json").read_bytes() == before


def test_a_run_that_compares_nothing_is_not_green(project):
    before = Path("b.json").read_bytes()
    listings = (
        "--setup-only --setup-plan --collect-only --fixtures --fixtures-per-test --cache-show --markers"
    )
    for words in (*([UPDATE, each] for each in listings.split()), ["--setup-only", *XDIST], ["-k", "other"]):
        code, printed = run(*words)
        assert (code, "nothing was compared" in printed) == (5, True), words
        assert Path("b.json").read_bytes() == before, words
    project.write("conftest.py", "import pytest\ndef pytest_sessionstart(): pytest.exit('no GPU', 0)")
    assert run()[0] == 5


@pytest.mark.parametrize("words", [(), XDIST], ids=["alone", "xdist"])
def test_a_moved_value_fails_its_test_and_its_scenario(words):
    edit("model.py", "np.sum(x**3)", "np.sum(x**3) + 1")
    edit("tests/test_it.py", "class TestLoss", "@pytest.mark.xfail\nclass TestLoss")
    code, printed = run(*words)
    assert (code, "2 failed" in printed) == (1, True)
    assert f"{TWICE}#2: regression: manual: the value moved: it was 19 and is 20" in printed
    assert "Accepted:" in run(UPDATE, *words)[1] and run(*words)[0] == 0


@pytest.mark.parametrize(
    ("old", "new", "said", "words"),
    [
        (", order=2", "", "`order` was dropped", ()),
        ("order=2", "order=2, tolerance={'rtol': 0.1}", "`tolerance.rtol` was added", ()),
        ("model.wrong", "lambda x: -model.wrong(x)", "got worse", ()),
        ("assert_gradients(model.loss", "dict(a=model.loss, b=0)  # ", "#2: is no longer called", ()),
        ("class TestLoss", "@pytest.mark.skip\nclass TestLoss", "its test was skipped", XDIST),
        (
            "class TestLoss",
            "@pytest.mark.slow\nclass TestLoss",
            "`-m` or `-k` leaves it out",
            ("-m", "not slow"),
        ),
        ("def test_twice", "def twice", "#1: vanished", XDIST),
        ("import model", "pytest.importorskip('absent_package')", "its test was skipped", ()),
    ],
)
def test_a_test_that_checks_less_is_red_until_recorded(old, new, said, words):
    edit("tests/test_it.py", old, new)
    code, printed = run(*words)
    assert (code, said in printed) == (1, True), printed
    assert run(UPDATE, *words)[0] == run(*words)[0] == 0


def test_a_file_that_a_pattern_no_longer_matches_is_red():
    Path("tests/test_more.py").write_text("import adcheck\ndef test_it(): adcheck.assert_gradients(abs, 1.5)")
    assert run(UPDATE, "tests/test_it.py", "tests/test_more.py")[0] == 0
    os.remove("tests/test_it.py")
    assert run("tests/test_more.py::test_it")[0] == 0
    assert run("tests/test_more.py")[0] == 1


def test_each_call_is_taken_in_its_recorded_order():
    Path("tests/test_more.py").write_text(
        "import adcheck, numpy as np\ndef test_it():\n    adcheck.assert_gradients(abs, 1.5)\n"
        "    adcheck.assert_gradients(lambda x: dict(a=x, b=x * x), np.arange(9.0))"
    )
    assert run(UPDATE)[0] == 0
    edit("tests/test_more.py", "a=x, b=x * x", "b=x * x, a=x")
    assert run()[0] == run(*XDIST)[0] == 0
    edit("tests/test_more.py", "b=x * x, a=x", "a=x * x, b=x")
    assert run()[0] == 1


def test_a_deleted_file_is_red():
    os.remove("tests/test_it.py")
    assert run()[0] == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [("import model", "import absent_package"), ("from adcheck import assert_gradients", "assert False")],
)
def test_an_update_keeps_what_could_not_run(old, new):
    before = recorded()
    edit("tests/test_it.py", old, new)
    for words in ((), XDIST):
        assert run(UPDATE, *words)[0] != 0 and recorded() == before


def test_a_failure_is_still_raised_to_the_test():
    call = "adcheck.assert_gradients(lambda"
    edit("tests/test_it.py", call, f"with pytest.raises(AssertionError): {call}")
    code, printed = run()
    assert (code, "xfailed" in printed) == (0, False)


def test_unseeded_tensors_are_the_same_in_each_run(project):
    pytest.importorskip("torch")
    text = "import adcheck, torch\nW = torch.randn(2)\ndef test(): adcheck.assert_gradients(torch.sin, W)"
    project.write("test_torch.py", text)
    assert run(UPDATE, "test_torch.py")[0] == run("test_torch.py")[0] == 0
    edit("test_torch.py", "torch.sin", "torch.cos")
    assert "the value moved" in run("test_torch.py")[1]


def test_a_baseline_that_cannot_be_used_stops_the_run():
    for baseline, said in {"": "needs the baseline's path", "no.json": UPDATE, "model.py": "damaged"}.items():
        code, printed = run(baseline=baseline)
        assert (code, said in printed) == (4, True)
    assert run(UPDATE, baseline="model.py")[0] == 4


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("pytest.ini", "[pytest]\nadcheck_paths = checks\nnorecursedirs = tests"),
        ("pytest.ini", "[pytest]\nadcheck_paths = checks\naddopts = -k 'not twice'"),
        ("pytest.ini", "[pytest]"),
    ],
)
def test_settings_cannot_take_a_test_out_of_the_command_that_recorded_it(project, file, text):
    project.write(file, text)
    code, printed = run("-q")
    assert code == 1 and "no longer runs it" in printed
    assert [run(UPDATE)[0], run()[0]] == [0, 0]


def test_an_update_keeps_the_entries_of_a_test_that_crashed():
    edit("tests/test_it.py", "assert_gradients(np.cos, 1.0, order=2)", "import os; os._exit(1)")
    assert run(UPDATE, *XDIST)[0] == 1 and f"{TWICE}#2" in recorded()


def test_a_junit_report_may_not_replace_the_baseline():
    assert run("--junitxml", "b.json")[0] == 4 and recorded()


@pytest.mark.parametrize(("old", "new"), [("argmax", "argmin"), ("1e-14", "1.1e-14"), ("1.0", "1.01")])
def test_a_fine_change_fails_its_test(project, old, new):
    project.write(
        "fine.py",
        """
        import adcheck
        import numpy as np

        def test_fine():
            A = np.random.RandomState().normal(size=(40, 40))
            A[3, 4] = 1e-14
            adcheck.assert_gradients(lambda x: (A @ x, np.argmax(x)), A[0], modes="reverse")
            adcheck.assert_gradients(lambda x: 1.0 * x * x, A[1].astype("float16"), modes="reverse")
        """,
    )
    assert run("fine.py", UPDATE)[0] == run("fine.py")[0] == 0
    edit("fine.py", old, new)
    code, printed = run("fine.py")
    assert (code, "regression: reverse" in printed) == (1, True)


LOOP = """
    import adcheck
    import numpy as np
    import pytest

    def wrong(): adcheck.assert_gradients(np.exp, 0.3, derivative=np.sin)

    def test_loop():
        [wrong() for _ in range(2)]
        for f, slope in [(np.sin, np.cos)]:
            adcheck.assert_gradients(f, 0.3, derivative=slope)
"""
CUT_SHORT = "not gated: the rest of 1 test that ended at or after a known failure"


@pytest.mark.parametrize("words", [(), XDIST], ids=["alone", "xdist"])
def test_calls_after_a_known_failure_are_gated(project, words):
    project.write("loop.py", LOOP)
    assert run("loop.py", UPDATE, *words)[0] == 0
    code, printed = run("loop.py", "-rx", "--junitxml=j.xml", *words)
    assert (code, "1 xfailed" in printed, "not gated" in printed) == (0, True, False)
    for old, new, said in [
        ("np.cos)", "np.sin)", "#3: regression: manual: was pass, now fail"),
        ("np.cos)", "np.cos), (np.cos, np.cos)", "#4: regression: new, with the status fail"),
        ("    for f", "    assert False\n        for f", "#1: regression: the rest of its test now fails"),
    ]:
        project.write("loop.py", LOOP.replace(old, new))
        code, printed = run("loop.py", *words)
        assert (code, said in printed) == (1, True), printed
    project.write("loop.py", LOOP.replace("derivative=np.sin", "derivative=np.exp"))
    assert "1 passed" in run("loop.py", *words)[1]


def test_a_test_that_waits_for_a_known_failure_gets_it(project):
    waiting = """
    def test_raises():
        with pytest.raises(AssertionError): wrong()

    def test_except():
        try:
            wrong()
        except AssertionError:
            return
        raise RuntimeError

    @pytest.mark.xfail(strict=True)
    def test_marked(): wrong()
    """
    project.write("loop.py", LOOP + waiting)
    for code, printed in (run("loop.py", UPDATE), run("loop.py")):
        assert (code, "2 passed, 2 xfailed" in printed) == (0, True), printed


@pytest.mark.parametrize("body", ["with np.errstate(): wrong()", "wrong(); assert False"])
def test_the_summary_names_a_test_that_ends_early(project, body):
    project.write("loop.py", LOOP.replace("[wrong() for _ in range(2)]", body))
    for code, printed in (run("loop.py", UPDATE), run("loop.py", *XDIST)):
        assert code == 0 and CUT_SHORT in printed and "\n  loop.py::test_loop: " in printed


def test_a_baseline_that_stopped_at_a_known_failure_still_does(project):
    project.write("loop.py", LOOP)
    run("loop.py", UPDATE)
    entries = {id: each for id, each in recorded().items() if "loop" not in id or id.endswith("#1")}
    del entries["loop.py::test_loop#1"]["terms"]["goes_on"]
    Path("b.json").write_text(json.dumps({"format": 2, "scenarios": entries}))
    code, printed = run("loop.py")
    assert code == 0 and CUT_SHORT in printed
    assert CUT_SHORT not in run("loop.py", UPDATE)[1] and "loop.py::test_loop#3" in recorded()
