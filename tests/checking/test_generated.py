"""Generated programs, judged against a central difference whose step is chosen in hindsight."""

import numpy as np
import pytest
from generated import PRECISIONS, outcomes, program

NUMBERS = range(150)
SIZES = (2, 4, 6, 12)
FORMS = ["gradient", "jacobian", "vjp", "jvp", "hessian", "hessp"]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(scope="module")
def verdicts():
    programs = {number: program(number, SIZES) for number in NUMBERS}
    return [
        (number, made, outcome, slip)
        for number, made in programs.items()
        for outcome, slip in outcomes(made, np.random.default_rng(number))
    ]


def with_outcome(verdicts, wanted):
    return [
        f"{number} ({made}), slip {slip}" for number, made, outcome, slip in verdicts if outcome == wanted
    ]


@pytest.mark.parametrize("mistake", ["WRONG PASS", "FALSE FAIL", "MISPLACED"])
def test_no_verdict_is_mistaken(verdicts, mistake):
    assert with_outcome(verdicts, mistake) == []


def test_hardly_any_verdict_is_undecided(verdicts):
    assert len(with_outcome(verdicts, "UNDECIDED")) <= 0.005 * len(verdicts)


@pytest.mark.parametrize("wanted", ["right, passed", "wrong, failed"])
def test_every_form_packing_and_precision_is_among_the_programs(verdicts, wanted):
    programs = [made for _, made, outcome, _ in verdicts if outcome == wanted]
    assert {made.form for made in programs} == set(FORMS)
    assert {made.packing for made in programs} == {"array", "structure", "complex"}
    assert {made.precision for made in programs} == set(PRECISIONS)
