import warnings

import numpy as np
import pytest

from adcheck_engine import rules
from adcheck_engine.rules.table import DISCRETE, HANDLERS

from . import differences
from .cases import CASES
from .programs import Program, special


def takes_complex(program):
    with warnings.catch_warnings(action="error"):
        try:
            program.function(*program.point(np.complex128))
        except (TypeError, ValueError, np.exceptions.ComplexWarning):
            return False
    return not program.source.endswith("# real")


@pytest.mark.parametrize("source", CASES)
def test_case(source):
    program = Program(source)
    for dtype in (np.float64, np.complex128) if takes_complex(program) else (np.float64,):
        point = program.point(dtype)
        differences.check_value(program.function, point)
        differences.check_first_derivatives(program.function, point)
        differences.check_second_derivatives(program.function, point)
        differences.check_beside_unused_nan(program.function, point)
    differences.check_value(program.function, program.point(np.float32))
    differences.check_single_precision(program.function, program.point(np.float32))
    differences.check_compiled(program.function, program.point(), source.endswith("# unused NaN"))


def test_every_rule_has_a_case():
    rules.load_all()
    covered = {function for source in CASES for function in Program(source).mentioned()}
    covered.add(special._ufuncs._zeta)  # through `special.zeta`
    assert (HANDLERS.keys() | DISCRETE) - covered == set()
