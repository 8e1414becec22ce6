import ast
import warnings

import numpy as np
import pytest

from adcheck_engine import rules
from adcheck_engine.rules.table import DISCRETE, HANDLERS

from . import differences
from .cases import CASES
from .programs import Program, sparse, special
from .scipy_cases import NOT_REPLAYED, SCIPY_CASES


def takes_complex(program):
    if program.source.endswith(("# real", "# double")):
        return False
    with warnings.catch_warnings(action="error", category=np.exceptions.ComplexWarning):
        try:
            program.function(*program.point(np.complex128))
        except (TypeError, ValueError, np.exceptions.ComplexWarning):
            return False
    return True


def check(source, may_fall_back):
    program = Program(source)
    for dtype in (np.float64, np.complex128) if takes_complex(program) else (np.float64,):
        point = program.point(dtype)
        differences.check_value(program.function, point)
        differences.check_first_derivatives(program.function, point)
        differences.check_second_derivatives(program.function, point)
        differences.check_beside_unused_nan(program.function, point)
    if not source.endswith("# double"):
        differences.check_value(program.function, program.point(np.float32))
        differences.check_single_precision(program.function, program.point(np.float32))
    differences.check_compiled(program.function, program.point(), may_fall_back)
    return program


@pytest.mark.parametrize("source", CASES)
def test_case(source):
    check(source, may_fall_back=source.endswith(("# unused NaN", "# special case")))


@pytest.mark.parametrize("source", SCIPY_CASES)
def test_case_of_scipy(source):
    program = check(source, may_fall_back=source in NOT_REPLAYED)
    differences.check_source(program.function, program.point())


def test_every_rule_has_a_case():
    rules.load_all()
    programs = [Program(source) for source in (*CASES, *SCIPY_CASES)]
    covered = {function for program in programs for function in program.mentioned()}
    covered.add(special._ufuncs._zeta)  # through `special.zeta`
    # The classes of sparse matrix share their rules, and a frozen distribution has those of its family.
    methods = {
        node.attr for each in programs for node in ast.walk(each.tree) if isinstance(node, ast.Attribute)
    }
    for key in (HANDLERS.keys() | DISCRETE) - covered:
        owner, name = key if isinstance(key, tuple) else (key, "__init__")
        assert isinstance(owner, type), key
        is_shared = issubclass(owner, sparse.sparray | sparse.spmatrix) or not hasattr(owner, "freeze")
        assert name.startswith("__") or (is_shared and name in methods), key
