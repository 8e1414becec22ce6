"""`extend`: what it loads, and what the engine knows of a tool that has registered itself."""

import subprocess
import sys
import textwrap

import pytest

from adcheck_engine import extend


def output_of(script):
    """In a new process, since neither an import nor a registration can be undone."""
    run = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout.splitlines()


def test_every_name_is_there_and_no_other():
    assert [name for name in extend.__all__ if not hasattr(extend, name)] == []
    with pytest.raises(AttributeError, match="Linearization"):
        extend.Linearization  # noqa: B018


def test_the_other_modes_are_loaded_on_first_use():
    script = """
        import sys
        from adcheck_engine import extend
        for name in ("Trace", "compiled_vjp", "adjoint_listing"):
            getattr(extend, name)
            print(*(f"adcheck_engine.{mode}" in sys.modules for mode in ("compiled", "source")))
    """
    assert output_of(script) == ["False False", "True False", "True True"]


@pytest.mark.parametrize(
    ("registered", "expected"),
    [
        ("another", ["['<module>', 'call', 'report']", "True", "False"]),
        ("tool", ["['report']", "False", "True"]),
    ],
)
def test_a_registered_caller_ends_the_stack_and_is_neither_opened_nor_instrumented(registered, expected):
    script = f"""
        import numpy as np
        from adcheck_engine import extend, grad, structures

        extend.register_caller({registered!r})
        tool = {{"__name__": "tool.part", "np": np}}
        exec("def call(f): return f()\\nclass Record: pass\\ndef zeros(): return np.zeros(1)", tool)

        def report():
            print([site.function for site in extend.user_stack()])

        tool["call"](report)
        print(structures.is_structure(tool["Record"]()))
        code = tool["zeros"].__code__
        grad(lambda x: print(tool["zeros"].__code__ is code) or x)(1.0)
    """
    assert output_of(script) == expected
