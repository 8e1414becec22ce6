"""`adcheck init`."""

from pathlib import Path


def test_what_init_writes_runs(project):
    assert project.adcheck("init").code == 0
    assert set(project.statuses("scenarios/").values()) == {"pass", "broken"}


def test_init_never_overwrites(project):
    project.write("mine/first_steps.yaml", "my own")
    outcome = project.adcheck("init", "mine")
    assert (outcome.code, Path("mine/first_steps.yaml").read_text()) == (0, "my own")
    assert "kept" in outcome.out and Path("mine/custom_rule.yaml").exists()


def test_init_where_it_cannot_write(project):
    project.write("file", "")
    outcome = project.adcheck("init", "file/below")
    assert (outcome.code, outcome.err[:12]) == (2, "cannot write")
