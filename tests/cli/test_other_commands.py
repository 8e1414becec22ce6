import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

SUITE = """
    function: np.sin
    inputs: {x: [0.5, 1]}
    scenarios:
      - {name: softmax, description: What it shows.}
      - {name: softplus, code: print('ran')}
"""


def test_explain_shows_the_evidence_for_a_pass(project):
    project.write("a.yaml", SUITE)
    outcome = project.adcheck("explain", "a.yaml::softmax")
    assert outcome.code == 0
    assert all(
        text in outcome.out for text in ("What it shows.", "reverse: pass", "forward: pass", "resolution")
    )
    assert "reverse" not in project.adcheck("explain", "a.yaml::softmax", "--backend", "forward").out


@pytest.mark.parametrize("target", ["scenarios/a.yaml", "scenarios/a.yaml::softmux", "softmax"])
def test_explain_lists_the_nearest_ids(project, target):
    project.write("scenarios/a.yaml", SUITE)
    outcome = project.adcheck("explain", target)
    assert outcome.code == 2
    assert outcome.err.splitlines()[1] == "  scenarios/a.yaml::softmax"


def test_explain_refuses_what_it_cannot_run(project):
    project.write("a.yaml", SUITE)
    project.write("bad.yaml", "nmae: x")
    other_backend = project.adcheck("explain", "a.yaml::softmax", "--backend", "manual")
    assert (other_backend.code, other_backend.err) == (
        2,
        "the backends of a.yaml::softmax are reverse, forward\n",
    )
    invalid = project.adcheck("explain", "bad.yaml::x")
    assert (invalid.code, invalid.err[:11]) == (2, "bad.yaml:1:")


def test_list_runs_no_code_and_reports_invalid_files(project):
    project.write("a.yaml", SUITE)
    project.write("bad.yaml", "nmae: x")
    outcome = project.adcheck("list", ".")
    assert (outcome.code, outcome.out) == (2, "a.yaml::softmax\na.yaml::softplus\n")
    assert outcome.err.startswith("bad.yaml:1: unknown key `nmae`")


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


def test_the_schema_accepts_the_examples_and_refuses_a_typo(project):
    schema = json.loads(project.adcheck("schema").out)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    project.adcheck("init")
    examples = [yaml.safe_load(path.read_text()) for path in Path("scenarios").iterdir()]
    assert [validator.is_valid(example) for example in [*examples, yaml.safe_load(SUITE)]] == [True] * 3
    assert not validator.is_valid({"function": "f", "inputs": {"x": {"random": "nromal"}}})


def test_version(project):
    assert re.search(r"version \d+\.\d+", project.adcheck("--version").out)
