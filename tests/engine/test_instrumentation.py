"""Instrumented code does what its original does, on whichever Python runs this."""

import argparse
import ast
import contextlib
import difflib
import dis
import fractions
import inspect
import pickle
import sys
import textwrap
import traceback
import warnings
from pathlib import Path
from types import CodeType

import pytest

from adcheck_engine.core.syntax_trees import nested_code
from adcheck_engine.interception import bytecode
from adcheck_engine.interception.hooks import HOOKS
from adcheck_engine.interception.instrumentation import instrumented


def code_of_module(module):
    return compile(Path(module.__file__).read_text(encoding="utf-8"), module.__file__, "exec")


def copy_of_module(module):
    namespace = {"__name__": module.__name__}
    exec(instrumented(code_of_module(module), HOOKS), namespace)
    return argparse.Namespace(**namespace)


@pytest.mark.parametrize("module", [argparse, contextlib, inspect, dis])
def test_code_that_is_put_together_unchanged_is_the_same(module):
    for code in nested_code(code_of_module(module)):
        if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
            continue
        steps = bytecode.steps_of(code)
        again = bytecode.assembled(code, steps, [[step.instruction] for step in steps])
        assert (again.co_code, again.co_exceptiontable) == (code.co_code, code.co_exceptiontable)
        assert [step.position for step in bytecode.steps_of(again)] == [step.position for step in steps]


def test_whole_modules_work_when_instrumented():
    text = Path(__file__).read_text(encoding="utf-8")
    lines = text.splitlines()
    assert copy_of_module(textwrap).fill(text, 50) == textwrap.fill(text, 50)
    assert list(copy_of_module(difflib).ndiff(lines[:30], lines[5:40])) == list(
        difflib.ndiff(lines[:30], lines[5:40])
    )
    assert copy_of_module(ast).dump(ast.parse(text), indent=1) == ast.dump(ast.parse(text), indent=1)
    third = copy_of_module(fractions).Fraction(1, 3)
    assert str((third + 2) ** 2 / 7 - third * 3) == "-2/9"


def forms_of_call(log):
    def note(*args, **kwargs):
        log.append((args, kwargs))
        return note

    class Base:
        def method(self, *args, **kwargs):
            return note("base", *args, **kwargs)

    class Derived(Base):
        def method(self, value, *, flag=False):
            return super().method(value, flag=flag)

    @note("decorator")
    @contextlib.contextmanager
    def unused():
        yield

    log.pop()
    note()()(1, b=2)(*[3], c=4)(*(k for k in range(2)))(d=5)(1 if log else 2, e=3 if log else 4)
    Derived().method(6, flag=True)
    with contextlib.suppress(KeyError), contextlib.nullcontext(7) as seven:
        note(seven, sorted(locals())[:2], sys._getframe().f_code.co_name)
        {}["missing"]
    table = {"total": [1]}
    table["total"] += [k * 2 for k in range(3) if k - 1]
    table["total"][1:] = any(k for k in table), f"{table!r:>30}" + "%s" % 1  # noqa: UP031
    try:
        note(*5)
    except TypeError:
        note(table)
    finally:
        note(type("Made", (), {}).__module__)
    yield from (note(k) and k for k in range(2))


def copy_of(function):
    return type(function)(instrumented(function.__code__, HOOKS), function.__globals__)


def test_every_form_of_call_keeps_its_arguments_and_its_order():
    plain, followed = [], []
    assert list(copy_of(forms_of_call)(followed)) == list(forms_of_call(plain))
    assert followed == plain


def test_jumps_and_handlers_that_have_to_grow():
    body = "".join(f"            total += abs(k - {n}) * {n}.5\n" for n in range(400))
    source = f"def f():\n    total = 0\n    for k in range(3):\n        try:\n{body}            1 / k\n"
    source += "        except ZeroDivisionError:\n            total = -total\n    return total"
    exec(source, namespace := {})
    assert copy_of(namespace["f"])() == namespace["f"]()


def failing(values):
    warnings.warn("from here", stacklevel=1)
    return [len(each) + 1 for each in values] + values[0].missing(1)


def test_errors_and_warnings_point_at_the_same_columns():
    def observed(function):
        with pytest.warns(UserWarning) as warned, pytest.raises(AttributeError) as caught:
            function(["a"])
        frame = traceback.extract_tb(caught.tb)[-1]
        return warned[0].lineno, frame.name, frame.lineno, frame.colno, frame.end_colno

    assert observed(copy_of(failing)) == observed(failing)


def test_the_functions_inside_are_instrumented_too():
    inner = [each for each in instrumented(forms_of_call.__code__, HOOKS).co_consts if type(each) is CodeType]
    assert inner and all(HOOKS.call in each.co_consts for each in inner if each.co_name == "note")


def test_the_hooks_in_instrumented_code_can_be_pickled():
    hooks = [each for each in instrumented(forms_of_call.__code__, HOOKS).co_consts if callable(each)]
    assert len(hooks) > 3 and pickle.loads(pickle.dumps(hooks)) == hooks
