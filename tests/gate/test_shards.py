import json
import os
import shutil
from pathlib import Path

import pytest

from adcheck.sharding import shard_of

RIGHT = "function: np.sin\ninputs: {x: 1}\nderivative: np.cos\n"


def sweep(count):
    return RIGHT + f"parameters: {{n: {list(range(count))}}}"


def run_shards(project, prefix=""):
    paths = [f"{prefix}{number}.json" for number in (1, 2, 3)]
    for number, path in enumerate(paths, 1):
        project.adcheck("run", "s", "--shard", f"{number}/3", "--json", path)
    return paths


def split(project, size, count):
    scenarios = project.load(sweep(size))
    return [{each.id for each in shard_of(scenarios, ["."], k, count)} for k in range(1, count + 1)]


@pytest.mark.parametrize(("size", "count"), [(1, 1), (3, 3), (5, 4), (2, 5), (200, 7)])
def test_shards_cover_the_suite_once_and_none_is_needlessly_empty(project, size, count):
    shards = split(project, size, count)
    assert sum(map(len, shards)) == len(set().union(*shards)) == size
    assert sum(map(bool, shards)) == min(size, count)


def test_new_scenarios_move_no_other(project):
    assert all(old <= new for old, new in zip(split(project, 100, 4), split(project, 130, 4), strict=True))


def test_merged_shards_gate_as_the_whole_does(project, record, gate):
    project.write("s/a.yaml", sweep(9))
    record("s")
    assert gate("s", "--shard", "2/3") == gate(*run_shards(project), command="report") == (0, [])
    project.write("s/a.yaml", sweep(8))
    project.write("s/b.yaml", RIGHT.replace("cos", "sin"))
    paths = run_shards(project)
    assert gate(*paths, command="report") == gate("s") and gate("s")[0] == 1
    assert project.adcheck("report", *paths, "--json", "all.json").code == 1
    assert project.adcheck("report", "all.json", "--baseline", "b.json", "--update-baseline").code == 0
    assert gate("s") == (0, [])


def test_reports_are_judged_in_another_folder_or_checkout(project, record, gate, monkeypatch, tmp_path):
    os.mkdir("one")
    monkeypatch.chdir("one")
    project.write("s/a.yaml", sweep(4))
    record("s")
    project.write("s/a.yaml", sweep(3))
    paths = run_shards(project)
    vanished = (1, [("regression", "a[n=3]", "vanished")])
    monkeypatch.chdir(tmp_path)
    assert gate(*(f"one/{path}" for path in paths), baseline="one/b.json", command="report") == vanished
    shutil.move("one", "two")
    assert gate(*(f"two/{path}" for path in paths), baseline="two/b.json", command="report")[0] == 2
    monkeypatch.chdir("two")
    assert gate(*paths, command="report") == vanished


def test_an_incomplete_set_is_never_green(project):
    project.write("s/a.yaml", sweep(6))
    run_shards(project)
    project.adcheck("run", "s", "--json", "whole.json")
    project.adcheck("run", "s", "-k", "nothing", "--json", "empty.json")
    project.write("cut.json", Path("3.json").read_bytes()[:-50])
    project.write("short.json", json.dumps(json.loads(Path("3.json").read_text()) | {"results": []}))
    project.write("s/a.yaml", sweep(6) + "\nseed: 1")
    run_shards(project, "edited")
    for paths, message in {
        "1.json 3.json": "missing shard 2/3",
        "1.json 2.json 3.json 2.json": "shard 2/3 is given more than once",
        "1.json 2.json edited3.json": "shards of different suites",
        "1.json 2.json 3.json whole.json": "is in both",
        "1.json 2.json cut.json": "damaged",
        "1.json 2.json short.json": "has 0 results",
        "1.json 2.json 4.json": "cannot read the report 4.json",
        "whole.json empty.json": "nothing ran in empty.json",
        "whole.json --json whole.json": "would overwrite",
    }.items():
        outcome = project.adcheck("report", *paths.split())
        assert (outcome.code, outcome.out, message in outcome.err) == (2, "", True), paths


def test_an_invalid_file_survives_the_merge(project):
    project.write("s/a.yaml", sweep(3))
    project.write("s/bad.yaml", "nmae: x")
    outcome = project.adcheck("report", *run_shards(project))
    assert (outcome.code, outcome.out.count("s/bad.yaml:1")) == (2, 1)


@pytest.mark.parametrize("shard", ["0/2", "3/2", "1", "1/0", "a/b", ""])
def test_a_malformed_shard(project, shard):
    outcome = project.adcheck("run", project.write("a.yaml", RIGHT), "--shard", shard)
    assert (outcome.code, "is not K/N" in outcome.err) == (2, True)


def test_an_empty_shard_is_not_green(project):
    project.write("a.yaml", RIGHT)
    outcome = project.adcheck("run", "a.yaml", "--shard", "2/2")
    assert (outcome.code, "more shards than the 1 scenario" in outcome.out) == (2, True)
