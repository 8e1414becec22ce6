"""The commands that only print: `list`, `schema` and `--version`."""

import json
import re
from pathlib import Path

import jsonschema
import yaml

SUITE = """
    function: np.sin
    inputs: {x: [0.5, 1]}
    scenarios:
      - {name: softmax, description: What it shows.}
      - {name: softplus, code: print('ran')}
"""


def test_list_runs_no_code_and_reports_invalid_files(project):
    project.write("a.yaml", SUITE)
    project.write("bad.yaml", "nmae: x")
    outcome = project.adcheck("list", ".")
    assert (outcome.code, outcome.out) == (2, "a.yaml::softmax\na.yaml::softplus\n")
    assert outcome.err.startswith("bad.yaml:1: unknown key `nmae`")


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
