"""The rule that turns a ledger into a verdict."""

import numpy as np
import pytest

from adcheck.checking.ledger import Ledger, Tolerance, WrongEntry
from adcheck.checking.verdict import decide

WRONG = WrongEntry(entry=0, output=0, got=1.0, expected=2.0, uncertainty=0.0)
OWED = np.array([False, True, False])


def measured(blur=(1e-9, 1e-9, 1e-9), sizes=None, **findings):
    count = len(blur)
    ledger = Ledger(np.ones(count) if sizes is None else np.array(sizes, float), np.ones(count))
    ledger.record(slice(None), np.array(blur), np.array(blur), np.ones(count))
    for name, finding in findings.items():
        assert hasattr(ledger, name)
        setattr(ledger, name, finding)
    return ledger


def verdict(ledger, value=(1.0,), rtol=1e-6, atol=0.0):
    with np.errstate(all="ignore"):
        return decide(ledger, np.array(value), Tolerance(rtol, atol))


def test_a_sharp_ledger_passes_at_the_tolerance():
    assert verdict(measured()) == ("pass", "", 1e-6, 0)


def test_a_ledger_without_evidence_does_not_pass():
    assert verdict(Ledger(np.ones(3), np.ones(3))).status == "inconclusive"
    assert verdict(Ledger(np.zeros(3), np.ones(3))).status == "inconclusive"
    assert verdict(measured([np.nan] * 3)).status == "inconclusive"


@pytest.mark.parametrize(
    ("findings", "status", "reason"),
    [
        ({"wrong": [WRONG]}, "fail", "wrong entries"),
        ({"nonlinearity": "ignores"}, "fail", "not linear"),
        ({"wrong": [WRONG], "nonlinearity": "varies"}, "fail", "not linear"),
        ({"wrong": [WRONG], "is_owed": OWED, "doubts": {2: "jump"}}, "fail", "wrong entries"),
        ({"is_random": True}, "inconclusive", "random"),
        ({"doubts": {2: "jump", 1: "undefined"}}, "inconclusive", "undefined"),
        ({"doubts": {2: "jump"}, "scatter": 1e-9}, "inconclusive", "random"),
        ({"is_owed": OWED}, "inconclusive", "out of budget"),
        ({"scatter": 1e-9}, "pass", ""),
    ],
)
def test_each_finding_gives_its_status_and_reason(findings, status, reason):
    assert verdict(measured(**findings))[:2] == (status, reason)


@pytest.mark.parametrize(
    ("value", "reason"), [([1, np.nan], "not finite"), ([np.inf, -np.inf], "not finite"), ([1, np.inf], "")]
)
def test_the_value_must_hold_a_finite_number_and_no_nan(value, reason):
    assert verdict(measured(), value).reason == reason


def test_most_entries_must_be_known_to_one_percent():
    assert verdict(measured([1e-3, 0.009, 0.5])) == ("pass", "", 0.009, 1)
    assert verdict(measured([1e-3, 0.011, 0.5]))[:3] == ("inconclusive", "noise", 0.011)


def test_blur_is_blamed_on_randomness_where_there_is_some():
    assert verdict(measured([0.5] * 3, scatter=1e-3)).reason == "random"


def test_entries_that_hardly_move_the_output_are_counted_and_do_not_decide():
    assert verdict(measured([1e-9, 5, 5], sizes=[1, 0.009, 0.009])) == ("pass", "", 1e-6, 2)
    assert verdict(measured([1e-9, 5, 5], sizes=[1, 0.011, 0.011])).reason == "noise"


def test_sharp_small_entries_do_not_make_up_for_a_blurred_large_one():
    assert verdict(measured([0.5, 1e-9, 1e-9], sizes=[1, 1e-4, 1e-4])).reason == "noise"


def test_a_column_is_unresolved_if_its_faintest_entry_is():
    assert verdict(measured(faint_blur=np.array([1e-9, 0.3, 1e-9]))).unresolved == 1


def test_a_wide_tolerance_needs_no_sharper_measurement():
    assert verdict(measured([0.04] * 3), rtol=0.05) == ("pass", "", 0.05, 0)


def test_atol_counts_in_the_resolution_and_in_the_unresolved_entries():
    assert verdict(measured(sizes=[2, 2, 0.1]), rtol=0, atol=0.01) == ("pass", "", 0.005, 1)


@pytest.mark.parametrize(("gap", "resolution"), [(3e-4, 3e-4), (0.2, 0.01)])
def test_a_gap_that_was_seen_and_excused_counts_in_the_resolution(gap, resolution):
    assert verdict(measured([1e-9, 1e-9, gap], acquitted=[2])).resolution == resolution


def test_a_departure_in_low_precision_counts_in_the_resolution():
    assert verdict(measured(departure=4e-3)).resolution == 4e-3


def test_more_blur_never_turns_inconclusive_into_a_pass():
    rng = np.random.default_rng(0)
    changes = set()
    for _ in range(300):
        sizes, blur, more = 10 ** rng.uniform([[-4], [-5], [0]], [[0], [0], [2]], (3, 5))
        changes.add((verdict(measured(blur, sizes)).status, verdict(measured(blur * more, sizes)).status))
    assert changes == {("pass", "pass"), ("pass", "inconclusive"), ("inconclusive", "inconclusive")}


def test_the_ledger_keeps_the_best_that_was_shown_of_each_entry():
    ledger = measured([1e-3, 1e-3, 1e-3], is_owed=np.ones(3, bool))
    blur = np.array([1e-5, 0.1])
    ledger.record(np.array([0, 1]), blur, blur, np.array([0.5, 2.0]))
    assert ledger.blur.tolist() == ledger.faint_blur.tolist() == [1e-5, 1e-3, 1e-3]
    assert (ledger.spans.tolist(), ledger.is_owed.tolist()) == ([1, 2, 1], [False, False, True])


def test_the_ledger_counts_a_column_once_however_many_outputs_are_wrong():
    ledger = measured()
    ledger.convict([WRONG, WRONG._replace(output=1), WRONG._replace(entry=2)])
    assert (len(ledger.wrong), ledger.wrong_count) == (3, 2)
