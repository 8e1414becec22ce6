from pathlib import Path

import pytest

from adcheck.scenarios.loading import load_file
from adcheck.scenarios.running import backends_to_run, run_scenario

SUITE = Path(__file__).parents[2] / "scenarios"


def test_shipped_scenarios_keep_their_status_or_are_refused():
    scenarios = [each for path in sorted(SUITE.rglob("*.yaml")) for each in load_file(str(path))]
    built_in = [each for each in scenarios if "source" in backends_to_run(each, ["source"])]
    refused = 0
    for scenario in built_in:
        result = run_scenario(scenario, ["source"])
        if result.status == "error":
            assert result.message.startswith("SourceModeError") and "`reverse`" in result.message, scenario.id
            refused += 1
        elif result.status != "pass":
            usual = run_scenario(scenario, ["reverse"])
            assert result.status == usual.status, scenario.id
    assert len(built_in) > 100
    assert refused <= len(built_in) / 10


STYLES = {
    "literal": "code: |\n  def f(x):\n      return 3 * x\n",
    "folded": "code: >\n  f = (lambda x:\n  3 * x)\n",
    "plain": "code:\n  f = lambda x:3 * x\n",
    "single-quoted": "function: '[lambda x: 2 * x, lambda x: {''k'': 3}[''k''] *\n  x][1]'\n",
    "double-quoted": 'code: "def f(x):\\n  return 2 * x\\ndef f(x):\\n  return 3 * x"\n',
    "two-lambdas": 'function: "(lambda g: lambda x: g(x) + x)(lambda x: 2 * x)"\n',
    "in-an-input": 'function: "lambda x, g: g(x)"\nconstants: {g: {expr: "lambda y: 3 * y"}}\n',
}


@pytest.mark.parametrize("style", STYLES)
def test_code_in_each_yaml_style(project, style):
    result = project.result(
        STYLES[style] + "inputs: {x: 2}\nexpect: {gradient: {x: 3}}\n", backends=["source"]
    )
    assert (result.status, [check.backend for check in result.checks]) == ("pass", ["source"]), result.message


def test_explain_prints_the_adjoint_with_the_files_lines(project):
    project.write("a.yaml", "inputs: {x: 2}\ncode: |\n  def f(x):\n      area = x * x\n      return area\n")
    outcome = project.adcheck("explain", "a.yaml", "--backend", "source", "--adjoint")
    assert "# line 4: area = x * x" in outcome.out
    assert "dx += darea * x" in outcome.out
