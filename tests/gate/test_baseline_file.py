"""Finding, reading and writing the baseline file."""

import os
import shutil
from pathlib import Path

import pytest

SINE = "function: np.sin\ninputs: {x: [0.5, 1]}\n"
RIGHT = SINE + "derivative: np.cos\n"
WRONG = SINE + "derivative: np.sin\n"
GREEN = (0, [])


def test_it_matches_from_any_folder_and_checkout(project, record, gate, monkeypatch, tmp_path):
    project.write("one/s/a.yaml", WRONG)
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
        (lambda text: "<<<<<<< HEAD\n" + text, "a merge conflict at line 1"),
        (lambda text: text.replace('"pass"', '"fine"'), "damaged"),
        (lambda text: text.replace('"fingerprint"', '"fingerprints"'), "damaged"),
        (lambda text: text.replace('"status"', '"status": "error", "status"'), "status is there twice"),
        (lambda text: text.replace('"status"', '"as_above": ["value"], "status"'), "damaged at a.yaml::a"),
        (lambda text: '{"format": 1, "scenarios": {}}', "damaged"),
        (lambda text: '{"format": 1, "results": []}', "another kind of file"),
        (lambda text: text.replace('"format": 2', '"format": 3'), "needs a newer adcheck"),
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
    project.write("é.yaml", WRONG)
    record(".")
    Path("b.json").write_bytes(Path("b.json").read_text("utf-8").replace("\n", "\r\n").encode(encoding))
    assert gate(".") == GREEN


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--baseline", "none.json"], "there is no baseline none.json"),
        (["--baseline", ""], "the path is empty"),
        (["--update-baseline"], "needs --baseline"),
        (["--baseline", "b.json", "--json", "./b.json"], "is adcheck's baseline"),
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


def test_a_baseline_that_lacks_later_fields_holds_and_gains_them(project, record, gate, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "early_format_2", "early"))
    code, changes = gate("suite.yaml", baseline="baseline.json")
    assert code == 0 and {name for _, name, _ in changes} >= {"dense", "half", "hessians", "kernel"}
    assert "integers" in str(record("suite.yaml", baseline="baseline.json"))
    assert gate("suite.yaml", baseline="baseline.json") == (0, [])
