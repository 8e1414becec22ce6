import textwrap

import pytest

from adcheck.explaining.explanation import explain_scenario


@pytest.fixture
def explain(project):
    """Explains `code`, which starts on line 2, with the further keys of a scenario."""

    def run(code, keys="inputs: {x: [0.5, -1.0, 2.0]}", **options):
        block = textwrap.indent(textwrap.dedent(code).strip(), "  ")
        (scenario,) = project.load(f"code: |\n{block}\n{textwrap.dedent(keys).strip()}\n")
        return explain_scenario(scenario, **options)

    return run
