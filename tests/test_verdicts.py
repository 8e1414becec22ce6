import pytest
from msgspec.structs import replace

from adcheck.results import Check, Failure
from adcheck.verdicts import conclude


def check(backend, outcome, derivative="gradient", point=0):
    """`outcome` is a status, or the name of the exception that was raised."""
    if outcome.islower():
        return Check(backend=backend, status=outcome, derivative=derivative, point=point, message=outcome)
    failure = Failure(kinds=[outcome, "Exception"], message="why")
    return Check(backend=backend, status="error", derivative=derivative, point=point, failure=failure)


def judge(reverse, forward, defaulted=True, **options):
    checks = [check("reverse", reverse), check("forward", forward)]
    return conclude("a.yaml::a", "a", checks, defaulted=defaulted, **options)


def statuses(result):
    return [check.status for check in result.checks]


@pytest.mark.parametrize(
    ("reverse", "forward", "status", "message"),
    [
        ("pass", "inconclusive", "inconclusive", "inconclusive"),
        ("fail", "inconclusive", "fail", "fail"),
        ("fail", "KeyError", "error", "KeyError: why"),
    ],
)
def test_the_worst_check_decides(reverse, forward, status, message):
    result = judge(reverse, forward)
    assert (result.status, result.message, result.acceptable) == (status, message, False)


def test_no_checks_is_not_a_pass():
    assert conclude("a", "a", [], defaulted=True, broken="why").status == "error"


@pytest.mark.parametrize(
    ("reverse", "forward", "broken", "expected", "acceptable"),
    [
        ("fail", "pass", "why", ["broken", "pass"], True),
        ("pass", "pass", "why", ["fixed", "fixed"], False),
        ("fail", "NameError", "why", ["broken", "error"], False),
        ("inconclusive", "pass", "why", ["inconclusive", "pass"], False),
        ("fail", "fail", {"reverse": "why"}, ["broken", "fail"], False),
        ("pass", "pass", {"reverse": "why"}, ["fixed", "pass"], False),
        ("pass", "fail", {"reverse": "why", "forward": "why"}, ["fixed", "broken"], False),
        ("fail", "pass", {"gradient": "why"}, ["broken", "pass"], True),
        ("fail", "pass", {"hessian": "why"}, ["fail", "pass"], False),
        ("KeyError", "pass", {"reason": "why", "raises": "KeyError"}, ["broken", "pass"], True),
        ("KeyError", "fail", {"reason": "why", "raises": "KeyError"}, ["broken", "fail"], False),
        ("NameError", "pass", {"reason": "why", "raises": "KeyError"}, ["error", "pass"], False),
        ("pass", "pass", {"reason": "why", "raises": "KeyError"}, ["fixed", "fixed"], False),
        (
            "KeyError",
            "fail",
            {"reverse": {"reason": "why", "raises": "KeyError"}, "forward": "why"},
            ["broken", "broken"],
            True,
        ),
    ],
)
def test_known_failures(reverse, forward, broken, expected, acceptable):
    result = judge(reverse, forward, broken=broken)
    assert (statuses(result), result.acceptable) == (expected, acceptable)


def test_a_mark_is_not_stale_while_one_point_still_fails():
    checks = [check("manual", "pass", point=0), check("manual", "fail", point=1)]
    assert statuses(conclude("a", "a", checks, defaulted=True, broken={"manual": "why"})) == [
        "pass",
        "broken",
    ]


def test_a_fixed_result_says_what_to_do():
    assert "remove its `broken` mark (why)" in judge("pass", "pass", broken="why").message


@pytest.mark.parametrize(
    ("reverse", "forward", "raises", "expected"),
    [
        ("KeyError", "KeyError", "KeyError", ["pass", "pass"]),
        ("KeyError", "KeyError", "Exception", ["pass", "pass"]),
        ("LinAlgError", "LinAlgError", "np.linalg.LinAlgError", ["pass", "pass"]),
        ("pass", "inconclusive", "KeyError", ["fail", "fail"]),
        ("KeyError", "pass", "KeyError", ["pass", "fail"]),
        ("KeyError", "NameError", "KeyError", ["pass", "error"]),
        ("KeyError", "MissingRuleError", "KeyError", ["pass"]),
        ("MissingRuleError", "MissingRuleError", "MissingRuleError", ["pass", "pass"]),
    ],
)
def test_expected_errors(reverse, forward, raises, expected):
    assert statuses(judge(reverse, forward, raises=raises)) == expected


def test_an_error_may_be_expected_of_the_second_derivative_alone():
    checks = [check("reverse", "pass"), check("reverse", "KeyError", "hessian")]
    assert conclude("a", "a", checks, defaulted=False, raises="KeyError").status == "pass"


def test_a_defaulted_mode_without_a_rule_is_not_checked():
    result = judge("pass", "MissingRuleError")
    assert result.status == "pass"
    assert [(left.backend, left.reason) for left in result.not_checked] == [("forward", "why")]


def test_a_missing_rule_is_an_error_if_the_mode_was_asked_for_or_no_mode_ran():
    assert judge("pass", "MissingRuleError", defaulted=False).status == "error"
    assert judge("MissingRuleError", "MissingRuleError").status == "error"


def test_a_second_derivative_that_no_mode_has_is_an_error():
    checks = [
        check(mode, outcome, derivative)
        for mode in ("reverse", "forward")
        for outcome, derivative in (("pass", "gradient"), ("MissingRuleError", "hessian"))
    ]
    assert conclude("a", "a", checks, defaulted=True).status == "error"


def test_a_wrong_derivative_is_not_the_expected_error():
    misfit = replace(check("manual", "InvalidTangentError"), status="fail")
    assert conclude("a", "a", [misfit], defaulted=True, raises="InvalidTangentError").status == "fail"


def test_an_error_is_expected_at_every_point():
    checks = [check("manual", "KeyError"), check("manual", "pass", point=1)]
    assert statuses(conclude("a", "a", checks, defaulted=True, raises="KeyError")) == ["pass", "fail"]


def test_a_framework_may_lack_a_mode_but_not_the_second_derivative_asked_for():
    def with_missing(derivative):
        checks = [check("torch", "pass"), check("torch", "MissingRuleError", derivative)]
        return conclude("a", "a", checks, defaulted=False).status

    assert (with_missing("jvp"), with_missing("hessian")) == ("pass", "error")


def test_a_timeout_is_not_the_exception_that_was_expected():
    failure = Failure(kinds=["Timeout", "BaseException"], message="")
    late = Check(backend="reverse", status="error", reason="timeout", failure=failure)
    assert conclude("id", "name", [late], defaulted=True, raises="BaseException").status == "error"
