import json
import math

import numpy as np
import pytest

from adcheck.results import Check, Failure, Frame, Mismatch, Result
from adcheck.runs import InvalidFile, Report
from adcheck_reports.json_report import from_json, to_json


def report_with(name="a", **numbers):
    mismatch = Mismatch(input="x", index=(1, 2), **{"got": 1.0, "expected": 2.0} | numbers)
    cause = Failure(kinds=["KeyError"], message="k", frames=[Frame("a.yaml", 3, "f", "d['k']")])
    failure = Failure(kinds=["ValueError"], message="v", cause=cause)
    check = Check(backend="reverse", status="fail", mismatches=[mismatch], failure=failure)
    result = Result(id=f"a.yaml::{name}", name=name, status="fail", checks=[check])
    return Report(results=[result, result], invalid=[InvalidFile("b.yaml", 2, "why")])


@pytest.mark.parametrize("name", ["nan", 'é "\n\x00\u2028</script>', "\udce9"])
def test_round_trip(name):
    assert from_json(to_json(report_with(name))) == report_with(name)


def test_an_empty_report():
    assert json.loads(to_json(Report(results=[])))["results"] == []


def test_non_finite_numbers_are_strictly_valid_and_come_back():
    text = to_json(report_with(got=math.nan, expected=-math.inf, uncertainty=math.inf))
    json.loads(text, parse_constant=pytest.fail)
    mismatch = from_json(text).results[0].mismatches[0]
    assert math.isnan(mismatch.got)
    assert (mismatch.expected, mismatch.uncertainty) == (-math.inf, math.inf)


def test_numpy_scalars_are_plain_numbers():
    assert to_json(report_with(got=np.float32(1), expected=np.float64(2))) == to_json(report_with())


def test_another_format_is_refused():
    with pytest.raises(ValueError, match="needs a newer adcheck"):
        from_json('{"format": 2, "results": []}')
