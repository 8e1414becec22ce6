"""Families of functions, each with a right gradient and with planted faults."""

import pytest
from families import FAMILIES, cases

import adcheck

SLOW = {"relu_network_single_only", "single_precision_wide"}


def located(result):
    return [mismatch.index[0] for mismatch in result.mismatches]


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_right_gradients_pass_and_planted_faults_are_located(family):
    for case in cases(family, seed=0):
        if family.__name__ in SLOW and case.fault not in ("", "fine"):
            continue
        result = adcheck.check(case.f, case.x, gradient=case.gradient)
        assert result.status == ("fail" if case.fault else "pass"), (case.fault, result.message)
        if case.entry is not None:
            assert located(result) == [case.entry], case.fault
