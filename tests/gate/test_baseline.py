import os
import shlex
import shutil
from pathlib import Path

import pytest

SINE = "function: np.sin\ninputs: {x: [0.5, 1]}\n"
BY_STATUS = {
    "pass": SINE + "derivative: np.cos\n",
    "fixed": SINE + "derivative: np.cos\nbroken: why\n",
    "skipped": SINE + "derivative: np.cos\nrequires: no_such_package\n",
    "broken": SINE + "derivative: np.sin\nbroken: why\n",
    "fail": SINE + "derivative: np.sin\n",
    "error": SINE + "derivative: boom\n",
}
RIGHT = BY_STATUS["pass"]
GREEN = (0, [])


@pytest.mark.parametrize("was", BY_STATUS)
def test_only_a_worse_status_is_a_regression(project, record, gate, was):
    order = list(BY_STATUS)
    project.write("a.yaml", BY_STATUS[was])
    record("a.yaml")
    for now, text in BY_STATUS.items():
        project.write("a.yaml", text)
        assert gate("a.yaml")[0] == (order.index(now) > order.index(was)), now


def test_a_new_scenario_must_pass_or_be_marked(project, record, gate):
    project.write("s/old.yaml", RIGHT)
    record("s")
    for status, text in BY_STATUS.items():
        project.write(f"s/{status}.yaml", text)
    code, changes = gate("s")
    assert (code, {name for kind, name, _ in changes if kind == "regression"}) == (
        1,
        {"skipped", "fail", "error"},
    )


def test_the_command_under_an_improvement_records_it(project, record, gate):
    project.write("my suite/a.yaml", BY_STATUS["fail"])
    record("my suite")
    project.write("my suite/a.yaml", RIGHT)
    outcome = project.adcheck("run", "my suite", "-k", "a", "--baseline", "b.json")
    assert outcome.code == 0 and "my suite/a.yaml::a: manual: was fail, now pass" in outcome.out
    command = next(line for line in outcome.out.splitlines() if "--update-baseline" in line)
    assert project.adcheck(*shlex.split(command)[1:]).code == 0
    assert gate("my suite") == GREEN


def test_a_known_failure_hides_no_other(project, record, gate):
    def write(reverse, gradient):
        project.write(
            "h.py",
            f"""
            import adcheck
            f = adcheck.primitive(lambda x: x**3)
            adcheck.rrule(f)(lambda x: (f(x), lambda dy: ({reverse} * x**2 * dy,)))
            gradient = lambda x: {gradient} * x**2
            hessian = lambda x: x
            """,
        )

    keys = "".join(f"{key}: h:{key}\n" for key in ("gradient", "hessian"))
    project.write("a.yaml", f"function: h:f\n{keys}inputs: {{x: 2}}\nbackends: [reverse, manual]")
    write("3", "3")
    record("a.yaml")
    write("3.5", "3")
    assert gate("a.yaml") == (1, [("regression", "a", "was pass, now fail")])
    write("3", "3.5")
    assert gate("a.yaml") == (1, [("regression", "a", "the gradient was pass, now fail")])


def test_mending_a_failure_on_one_backend_is_no_regression_on_the_other(project, record, gate):
    project.write("a.yaml", SINE + "derivative: h:slope\nbackends: [reverse, manual]\nbroken: why")
    project.write("h.py", "from numpy import sin as slope")
    record("a.yaml")
    project.write("h.py", "from numpy import cos as slope  # mended")
    assert gate("a.yaml") == (0, [("improvement", "a", "was broken, now fixed")])


def test_a_dropped_backend_is_a_regression_and_a_filtered_one_is_not(project, record, gate):
    project.write("a.yaml", SINE)
    recorded = record("a.yaml")
    assert gate("a.yaml", "--backend", "forward") == gate("a.yaml", "--backend", "compiled") == GREEN
    assert record("a.yaml", "--backend", "forward") == record("a.yaml", "--backend", "compiled") == recorded
    project.write("a.yaml", SINE + "backends: reverse")
    assert gate("a.yaml") == (1, [("regression", "a", "no longer among its backends")])


@pytest.mark.parametrize(
    ("arguments", "vanished"),
    [
        (["s"], ["p[n=2]", "q", "gone"]),
        (["."], ["p[n=2]", "q", "gone"]),
        (["s/a.yaml"], ["p[n=2]", "q"]),
        (["s/a.yaml::p"], ["p[n=2]"]),
        (["s/a.yaml::p[n=1]"], []),
        (["s", "-k", "n=1"], []),
        (["s", "--tag", "quick"], ["p[n=2]"]),
        (["s2"], []),
    ],
)
def test_what_vanished_from_a_path_that_was_run(project, record, gate, arguments, vanished):
    project.write(
        "s/a.yaml", RIGHT + "scenarios: [{name: p, tags: quick, parameters: {n: [1, 2]}}, {name: q}]"
    )
    project.write("s/gone.yaml", RIGHT)
    project.write("s2/other.yaml", RIGHT)
    before = record("s", "s2")
    assert gate(*arguments) == GREEN
    project.write("s/a.yaml", RIGHT + "scenarios: [{name: p, tags: quick, parameters: {n: [1]}}]")
    os.remove("s/gone.yaml")
    assert gate(*arguments) == (bool(vanished), [("regression", name, "vanished") for name in vanished])
    assert record(*arguments) == {id: e for id, e in before.items() if id.partition("::")[2] not in vanished}


def test_it_matches_from_any_folder_and_checkout(project, record, gate, monkeypatch, tmp_path):
    project.write("one/s/a.yaml", BY_STATUS["fail"])
    assert list(record("one/s", baseline="one/ci/b.json")) == ["../s/a.yaml::a"]
    shutil.move("one", "two")
    os.symlink("two", "link")
    assert gate("link/s", baseline="two/ci/b.json") == gate("two/s", baseline="link/ci/b.json") == GREEN
    monkeypatch.chdir("two/s")
    assert (
        gate(".", baseline="../ci/b.json") == gate(str(tmp_path / "link/s"), baseline="../ci/b.json") == GREEN
    )


def test_a_baseline_that_was_moved_is_refused(project, record, gate):
    project.write("s/a.yaml", RIGHT)
    record("s")
    project.write("ci/b.json", Path("b.json").read_bytes())
    assert gate("s", baseline="ci/b.json")[0] == 2


def test_the_file_is_sorted_and_identical_on_a_rerun(project, record):
    project.write("b.yaml", SINE)
    project.write("a.yaml", "function: 'lambda x: x + np.random.default_rng().random()'\ninputs: {x: 1}")
    assert list(record("b.yaml", "a.yaml", baseline="1.json")) == ["a.yaml::a", "b.yaml::b"]
    record("a.yaml", "b.yaml", "-j1", baseline="2.json")
    assert Path("1.json").read_bytes() == Path("2.json").read_bytes()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "damaged"),
        (lambda text: text[:-20], "damaged"),
        (lambda text: "<<<<<<< HEAD\n" + text, "damaged"),
        (lambda text: text.replace('"pass"', '"fine"'), "damaged"),
        (lambda text: text.replace('"fingerprint"', '"fingerprints"'), "damaged"),
        (lambda text: text.replace('"status"', '"status": "error", "status"'), "status is there twice"),
        (lambda text: '{"format": 1, "scenarios": {}}', "damaged"),
        (lambda text: '{"format": 1, "results": []}', "another kind of file"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "needs a newer adcheck"),
    ],
)
def test_a_damaged_baseline_is_neither_green_nor_overwritten(project, record, damage, message):
    project.write("a.yaml", RIGHT)
    record("a.yaml")
    damaged = damage(Path("b.json").read_text())
    Path("b.json").write_text(damaged)
    for more in ([], ["--update-baseline"]):
        outcome = project.adcheck("run", "a.yaml", "--baseline", "b.json", *more)
        assert (outcome.code, outcome.out, message in outcome.err) == (2, "", True)
    assert Path("b.json").read_text() == damaged


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_baseline_saved_on_windows(project, record, gate, encoding):
    project.write("é.yaml", BY_STATUS["fail"])
    record(".")
    Path("b.json").write_bytes(Path("b.json").read_text("utf-8").replace("\n", "\r\n").encode(encoding))
    assert gate(".") == GREEN


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--baseline", "none.json"], "there is no baseline none.json"),
        (["--baseline", ""], "the path is empty"),
        (["--update-baseline"], "needs --baseline"),
        (["--baseline", "b.json", "--json", "./b.json"], "would overwrite"),
        (["--baseline", "s/a.yaml", "--update-baseline"], "was given a scenario file"),
        (["--baseline", "b.json", "--update-baseline", "-k", "nothing"], "since nothing ran"),
        (["bad.yaml", "--baseline", "b.json", "--update-baseline"], "since a file is invalid"),
        (["bad.yaml", "--baseline", "b.json"], "bad.yaml:1"),
    ],
)
def test_refusals_leave_the_baseline_alone(project, record, arguments, message):
    project.write("s/a.yaml", RIGHT)
    record("s")
    recorded = Path("b.json").read_bytes()
    project.write("s/new.yaml", RIGHT)
    project.write("bad.yaml", "nmae: x")
    outcome = project.adcheck("run", "s", *arguments)
    assert (outcome.code, message in outcome.err) == (2, True)
    assert Path("b.json").read_bytes() == recorded


def test_a_write_that_fails_leaves_the_old_file(project, record, monkeypatch):
    project.write("a.yaml", RIGHT)
    record(".")
    recorded = Path("b.json").read_bytes()
    project.write("c.yaml", RIGHT)

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    outcome = project.adcheck("run", ".", "--baseline", "b.json", "--update-baseline")
    assert (outcome.code, outcome.err) == (2, "cannot write b.json: No space left on device\n")
    assert Path("b.json").read_bytes() == recorded


def test_files_in_format_1_still_work(project, gate, monkeypatch):
    """Never write the files in stored/ again: users have ones like them."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "stored", "stored"))
    assert gate("suite.yaml", baseline="baseline-1.json") == GREEN
    assert gate("report-1.json", baseline="baseline-1.json", command="report") == GREEN
    assert "2 pass, 1 skipped, 1 broken, 1 error" in project.adcheck("report", "report-1.json").out
    project.write("scale.py", "FACTOR = 2.001")
    code, changes = gate("suite.yaml", baseline="baseline-1.json")
    assert (code, [name for _, name, _ in changes]) == (1, ["short", "long"])
