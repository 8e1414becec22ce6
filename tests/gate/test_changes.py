"""The comparison of one result with its baseline entry, check by check."""

import numpy as np
import pytest

from adcheck.baseline.changes import changes_in, updated_entry
from adcheck.baseline.readings import Precision, difference, readings_of
from adcheck.fingerprint import Fingerprint
from adcheck.results import Check, NotChecked, Result


def check(backend, status="pass", derivative="gradient", value=1.0, slack=1e-6):
    fingerprint = Fingerprint({"": (value, slack)})
    return Check(backend=backend, status=status, derivative=derivative, fingerprint=fingerprint)


def result(*checks, **fields):
    own = list(dict.fromkeys(each.backend for each in checks))
    fields = {"backends": own, "definition": "first"} | fields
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
    assert regressions(before, now) == ["torch: was pass, now skipped"]


def test_an_edit_drops_the_numbers_of_a_backend_that_did_not_run():
    entry = updated_entry(result(check("reverse"), check("forward")), None)
    edited = result(check("reverse", value=2.0), backends=["reverse", "forward"], definition="second")
    kept = {record.backend: record.fingerprint for record in updated_entry(edited, entry).checks}
    assert kept == {"forward": None, "reverse": edited.checks[0].fingerprint}


@pytest.mark.parametrize(("slack", "recorded"), [(1e-9, 1e-9), (5e-7, 1e-6)])
def test_only_a_much_tighter_tolerance_replaces_numbers_that_match(slack, recorded):
    entry = updated_entry(result(check("reverse")), None)
    (record,) = updated_entry(result(check("reverse", slack=slack)), entry).checks
    assert record.fingerprint.value[""] == (1.0, recorded)


@pytest.mark.parametrize(
    ("before", "now"),
    [([1, 2], [1, 2, 3]), ([1, 0], [1, np.nan]), ([1, np.inf], [1, -np.inf]), ([1, np.inf], [1, np.nan])],
)
def test_another_shape_or_another_kind_of_infinity_is_a_move(before, now):
    precision = Precision(rtol=1e-6, atol=0, epsilon=2.0**-52)
    old, new = (readings_of(np.array(each, float), [], precision, str) for each in (before, now))
    assert difference(old, new) and not difference(old, old)
