"""The comparison of one result with its baseline entry, check by check."""

import numpy as np
import pytest

from adcheck.backends import open_backend
from adcheck.baseline.changes import changes_in
from adcheck.baseline.measuring import Witness
from adcheck.baseline.readings import Precision, difference, readings_of
from adcheck.baseline.updating import updated_entry
from adcheck.checking.scene import Scene
from adcheck.fingerprint import Fingerprint
from adcheck.problem import Argument, Problem
from adcheck.results import Check, NotChecked, Result


def check(backend, status="pass", derivative="gradient", value=1.0, slack=1e-6):
    fingerprint = Fingerprint({"": (value, slack)})
    return Check(backend=backend, status=status, derivative=derivative, fingerprint=fingerprint)


def result(*checks, **fields):
    own = list(dict.fromkeys(each.backend for each in checks))
    fields = {"backends": own, "terms": {}} | fields
    return Result(id="a", name="a", status="pass", checks=list(checks), **fields)


def regressions(before, now):
    changes = changes_in(now, updated_entry(before, None))
    return [str(change) for change in changes if change.kind == "regression"]


@pytest.mark.parametrize("status", ["inconclusive", "fail", "error"])
def test_a_new_backend_must_pass_or_be_marked(status):
    before = result(check("reverse"))
    assert regressions(before, result(check("reverse"), check("jax", status))) == [
        f"jax: a new backend, with the status {status}"
    ]
    assert regressions(before, result(check("reverse"), check("jax", "broken"))) == []


def test_an_improvement_hides_no_regression_on_the_same_backend():
    before = result(check("manual"), check("manual", "error", "hessian"))
    now = result(check("manual", "fail"), check("manual", "pass", "hessian"))
    assert regressions(before, now) == ["manual: the gradient was pass, now fail"]


def test_a_mode_that_is_no_longer_defined_is_a_regression():
    before = result(check("torch"), check("torch", derivative="jvp"))
    now = result(check("torch"), not_checked=[NotChecked("torch jvp", "no rule")])
    assert regressions(before, now) == ["torch: the jvp was pass, now skipped"]


def test_a_move_that_one_mode_records_holds_for_the_other():
    entry = updated_entry(result(check("reverse"), check("forward")), None)
    moved = result(check("reverse", value=2.0), backends=["reverse", "forward"])
    assert [record.fingerprint.value[""][0] for record in updated_entry(moved, entry).checks] == [2, 2]


@pytest.mark.parametrize(("terms", "recorded"), [({"tolerance.rtol": 1e-9}, 1e-9), ({}, 1e-6)])
def test_numbers_that_match_are_replaced_only_under_other_terms(terms, recorded):
    entry = updated_entry(result(check("reverse")), None)
    (record,) = updated_entry(result(check("reverse", slack=1e-9), terms=terms), entry).checks
    assert record.fingerprint.value[""] == (1.0, recorded)


@pytest.mark.parametrize(("count", "is_red"), [(15, False), (40, True)])
def test_many_more_unresolved_entries(count, is_red):
    before, now = result(check("reverse")), result(check("reverse"))
    for each, unresolved in ((before, 10), (now, count)):
        each.checks[0].fingerprint = Fingerprint(inputs={"": (1, 0)}, unresolved=unresolved)
    assert bool(regressions(before, now)) == is_red


@pytest.mark.parametrize(
    ("before", "now"),
    [([1, 2], [1, 2, 3]), ([1, 0], [1, np.nan]), ([1, np.inf], [1, -np.inf]), ([1, np.inf], [1, np.nan])],
)
def test_another_shape_or_another_kind_of_infinity_is_a_move(before, now):
    precision = Precision(rtol=1e-6, atol=0, epsilon=2.0**-52)
    old, new = (
        readings_of(np.array(each, float), np.zeros(len(each)), precision, str) for each in (before, now)
    )
    assert difference(old, new) and not difference(old, old)


def test_a_check_that_has_no_numbers_still_has_its_inputs():
    def measured(x):
        problem = Problem(function=np.sin, arguments=[Argument(name="x", value=np.array([x]))])
        made, witness = Check(backend="reverse", status="pass"), Witness()
        witness(Scene(problem, made, open_backend("reverse", problem)))
        witness.measure(problem, [made])
        return result(made)

    assert regressions(measured(1.0), measured(1.0)) == []
    assert "the inputs are not" in regressions(measured(1.0), measured(2.0))[0]
