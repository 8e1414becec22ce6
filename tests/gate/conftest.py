import json
import re
import textwrap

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


@pytest.fixture
def edited(project, record, gate):
    """Records a model. Gives what judges one edit of it, as the exit code and the regressions' words."""

    def start(suite, code):
        for framework in ("torch", "jax", "autograd"):
            if re.search(rf"(?<!torch\.){framework}", code):
                pytest.importorskip(framework)
        code = f"import numpy as np\n{textwrap.dedent(code)}"
        project.write("model.py", code)
        record(project.write("a.yaml", suite))
        assert gate("a.yaml") == (0, [])

        def judge(old, new):
            assert old in code
            project.write("model.py", code.replace(old, new))
            status, changes = gate("a.yaml")
            return status, "; ".join(said for kind, _, said in changes if kind == "regression")

        return judge

    return start
