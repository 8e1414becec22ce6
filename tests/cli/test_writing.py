"""Each file is replaced in one step or left as it was, and never by a file of another kind."""

import json
import os
import stat
from pathlib import Path

import pytest
from isolated_runs import posix

WRONG = "function: np.sin\nderivative: np.sin\ninputs: {x: [1, 2]}\n"
WRITERS = {
    "baseline": ["run", "a.yaml", "--update-baseline", "--baseline"],
    "json": ["run", "a.yaml", "--json"],
    "junit": ["run", "a.yaml", "--junit"],
    "html": ["run", "a.yaml", "--html"],
    "json of explain": ["explain", "a.yaml", "--json"],
    "html of explain": ["explain", "a.yaml", "--html"],
}


@pytest.fixture(autouse=True)
def scenario(project):
    project.write("a.yaml", WRONG)


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_replaces_only_its_own_kind(project, name):
    for other, words in WRITERS.items():
        project.adcheck(*words, other)
    project.write("model.py", "import numpy")
    project.write("index.html", "<!DOCTYPE html>\n<title>Our site</title>")
    project.write("data.json", '{"results": [1, 2]}')
    for other in (*WRITERS, "model.py", "index.html", "data.json"):
        before, outcome = files(), project.adcheck(*WRITERS[name], other)
        is_alike = other == name or other[:4] == name[:4] == "json"
        assert (outcome.code != 2) == is_alike, other
        assert is_alike or (files() == before and not outcome.out)


@pytest.mark.parametrize(
    "change", [lambda text: "", lambda text: text[:60], lambda text: json.dumps(json.loads(text), indent=2)]
)
def test_a_report_that_is_empty_cut_short_or_laid_out_afresh_is_replaced(project, change):
    project.adcheck("run", "a.yaml", "--json", "r.json")
    project.write("r.json", change(Path("r.json").read_text()))
    assert project.adcheck("run", "a.yaml", "--json", "r.json").code == 1
    assert json.loads(Path("r.json").read_text())["results"]


@posix
@pytest.mark.parametrize("words", [*WRITERS.values(), ["init"]])
def test_a_full_disk_leaves_everything_as_it_was(project, words):
    import resource

    if words != ["init"]:
        project.adcheck(*words, "out")
    project.write("a.yaml", WRONG.replace("2]", "3]"))
    before = files()
    outcome = project.subprocess(
        *words,
        "out",
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64)),
    )
    assert (outcome.code, "cannot write out" in outcome.err, files()) == (2, True, before)


def test_a_reproduction_that_cannot_be_written_leaves_the_old_one(project, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    project.write("out.yaml", WRONG)
    before = files()
    monkeypatch.setattr(os, "fsync", full_disk)
    assert project.adcheck("explain", "a.yaml", "--force", "--repro", "out.yaml").code == 2
    assert files() == before


@posix
def test_links_permissions_and_pipes_are_kept(project):
    os.chmod(project.write("real.json", ""), 0o640)
    os.symlink("real.json", "link.json")
    outcome = project.subprocess("run", "a.yaml", "--json", "link.json", "--junit", "/dev/stdout")
    assert os.path.islink("link.json") and stat.S_IMODE(os.stat("real.json").st_mode) == 0o640
    assert "results" in Path("real.json").read_text() and "<testsuites" in outcome.out
