"""The suite in scenarios/ passes, and each of its `broken` marks is needed."""

import json
import re
import shutil
from pathlib import Path

import confirm_library_faults
import pytest
import yaml

from adcheck.options import ExpectKeys
from adcheck.scenarios.loading import load_file
from adcheck.scenarios.schema import GroupKeys, ValueKeys

SUITE = Path(__file__).parents[1] / "scenarios"
FILES = sorted(SUITE.rglob("*.yaml"))
SCENARIOS = [scenario for path in FILES for scenario in load_file(str(path))]
MARKED = [scenario for scenario in SCENARIOS if scenario.broken]
FAULTS = (
    "mask-indexing",
    "symbolic-cotangents",
    "array-like-structures",
    "callable-structures",
    "unreachable-blocks",
)

# The key, and the lines indented under it.
MARK = re.compile(r"^( *)broken:.*\n(?:\1 .*\n)*", re.MULTILINE)


def test_the_suite_exits_0(project):
    outcome = project.subprocess("run", str(SUITE), "--json", "-")
    assert outcome.code == 0, outcome.err
    results = json.loads(outcome.out)["results"]
    assert sum(result["status"] == "pass" for result in results) >= 60


@pytest.mark.parametrize("scenario", MARKED, ids=lambda scenario: scenario.name)
def test_removing_a_mark_exits_1(project, scenario):
    original = Path(scenario.id.partition("::")[0])
    copy = shutil.copytree(original.parent, Path("unmarked")) / original.name
    lines = copy.read_text(encoding="utf-8").splitlines(keepends=True)
    before, after = "".join(lines[: scenario.line - 1]), "".join(lines[scenario.line - 1 :])
    copy.write_text(before + MARK.sub("", after, count=1), encoding="utf-8")

    outcome = project.adcheck("run", f"{copy}::{scenario.name}", "--json", "-")

    (result,) = json.loads(outcome.out)["results"]
    if result["status"] == "skipped":
        pytest.skip(result["message"])
    assert outcome.code == 1
    assert result["status"] in ("fail", "error")
    assert "adcheck explain" in outcome.err


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_shown_right_and_planted(project, fault):
    results = json.loads(project.adcheck("run", str(SUITE), "--tag", fault, "--json", "-").out)["results"]
    with_a_rule = {result["status"] for result in results if any(each["rules"] for each in result["checks"])}
    assert with_a_rule == {"pass", "broken"}


def test_optional_libraries_are_imported_only_under_requires():
    packages = {"scipy": "scipy", "sklearn": "scikit-learn", "statsmodels": "statsmodels", "torch": "torch"}
    packages |= {"jax": "jax", "autograd": "autograd"}
    for scenario in SCENARIOS:
        sources = [snippet.text for snippet in scenario.code] + [f"import {scenario.function.module}"]
        required = [each.partition("==")[0] for each in scenario.requires]
        for module in re.findall(r"(?:from|import) (\w+)", "\n".join(sources)):
            assert module not in packages or packages[module] in required, scenario.id


def test_every_key_has_an_example():
    def keys_in(node):
        if isinstance(node, yaml.MappingNode):
            return {key.value for key, _ in node.value}.union(*(keys_in(item) for _, item in node.value))
        return set().union(*map(keys_in, node.value)) if isinstance(node, yaml.SequenceNode) else set()

    documents = (each for path in FILES for each in yaml.compose_all(path.read_text(encoding="utf-8")))
    used = set().union(*map(keys_in, documents))
    keys = {key for schema in (GroupKeys, ValueKeys, ExpectKeys) for key in schema.__struct_fields__}
    assert keys - used == set()


def test_every_scenario_is_described():
    assert [scenario.id for scenario in SCENARIOS if not scenario.description] == []


def test_the_contents_list_every_folder():
    listed = re.findall(r"^\| \[(.+?)\]", (SUITE / "README.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert listed == sorted({path.parent.name for path in FILES})


@pytest.mark.parametrize(("release", "is_there"), [("numpy", True), ("numpy>1", True), ("numpy==0.1", False)])
def test_the_script_that_confirms_faults_reads_a_pinned_release(release, is_there):
    assert confirm_library_faults.is_installed(release) == is_there
