"""Small suites, run by the command in a process of its own."""

import json
import os
import sys
import textwrap

import pytest

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals")
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and memory limits")


def suite(project, codes, path="a.yaml", **shared):
    scenarios = [{"name": name, "code": textwrap.dedent(code)} for name, code in codes.items()]
    shared = {"function": "np.sin", "inputs": {"x": [0.5, 1]}, "backends": ["reverse"]} | shared
    return project.write(path, json.dumps({**shared, "scenarios": scenarios}, indent=1))


def run(project, *arguments, **environment):
    outcome = project.subprocess("run", *arguments, "--json", "-", env=os.environ | environment)
    return outcome, {result["name"]: result for result in json.loads(outcome.out)["results"]}
