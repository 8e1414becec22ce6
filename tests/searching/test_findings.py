"""Each kind of hidden fault is found and named, and its mended twin passes."""

import re

import pytest
from search_cases import CASES

import adcheck


def checked(case, faulty, **more):
    pytest.importorskip(case.needs)
    (function, *args), keywords = case.build(faulty)
    return adcheck.check(function, *args, **keywords, **more)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_hidden_fault_is_found(case):
    assert checked(case, True).status == "pass"
    result = checked(case, True, search=True)
    assert result.status in ("fail", "error")
    assert re.match(f"fails when .*({case.trigger})", result.trigger), result.trigger
    assert result.trigger in str(result) and result.message.startswith(result.trigger)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_its_mended_twin_passes(case):
    result = checked(case, False, search=True)
    assert (result.status, result.trigger) == ("pass", ""), str(result)
    assert sum(result.checks[0].searched.passed.values()) > 10
