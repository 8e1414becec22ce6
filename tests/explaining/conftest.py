import importlib.util
import sys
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


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Imports source from a file, in which it starts on line 2."""

    def load(source):
        name = f"model{len(list(tmp_path.glob('model*.py')))}"
        path = tmp_path / f"{name}.py"
        path.write_text(f"import numpy as np, adcheck\n{textwrap.dedent(source).strip()}\n", encoding="utf-8")
        spec = importlib.util.spec_from_file_location(name, path)
        monkeypatch.setitem(sys.modules, name, loaded := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(loaded)
        return loaded

    return load
