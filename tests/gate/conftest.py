import json

import pytest


@pytest.fixture
def gate(project):
    """Runs against b.json, and gives the exit code with each change as (kind, name, message)."""

    def run(*arguments, baseline="b.json", command="run"):
        outcome = project.adcheck(command, *arguments, "--baseline", baseline, "--json", "-")
        changes = json.loads(outcome.out)["comparison"]["changes"] if outcome.out else []
        return outcome.code, [(c["kind"], c["id"].partition("::")[2], c["message"]) for c in changes]

    return run


@pytest.fixture
def record(project):
    def run(*arguments, baseline="b.json"):
        outcome = project.adcheck("run", *arguments, "--baseline", baseline, "--update-baseline")
        assert outcome.code == 0, outcome.err
        with open(baseline, encoding="utf-8") as stream:
            return json.load(stream)["scenarios"]

    return run
