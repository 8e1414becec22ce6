import pytest

from adcheck.diff import format_result, printable
from adcheck.results import Check, Failure, Frame, Mismatch, Result


def text(*checks, full=False, **fields):
    result = Result(id="a.yaml::a", name="a", status=checks[0].status, checks=list(checks), **fields)
    return format_result(result, full=full)


def failing(backend="reverse", count=1, point=0, **fields):
    fields = {"input": "x", "got": 1.0, "expected": 2.0, "uncertainty": 3e-11} | fields
    mismatches = [Mismatch(index=(0, number), **fields) for number in range(count)]
    return Check(backend=backend, status="fail", mismatches=mismatches, wrong=count, entries=12, point=point)


def test_a_failure_shows_the_entry_and_the_count():
    assert text(failing(), Check(backend="forward", status="pass"), line=3).splitlines() == [
        "FAIL  a.yaml::a  (line 3)",
        "  reverse: fail",
        "    input    got  expected  uncertainty",
        "    x[0, 0]    1         2      3.0e-11",
        "    1 of 12 entries wrong",
        "  forward: pass",
    ]


def test_close_numbers_get_enough_digits_to_tell_them_apart():
    row = text(failing(got=1.00000003, expected=1.0)).splitlines()[3]
    assert row.split()[2:4] == ["1.00000003", "1"]


@pytest.mark.parametrize(
    ("expected", "uncertainty", "shown"),
    [(-47.9973, 220.0, "0"), (-47.9973, 2.2, "-48"), (1234.5678, 0.03, "1234.57"), (0.123456, 4e-3, "0.123")],
)
def test_expected_has_only_the_digits_that_are_known(expected, uncertainty, shown):
    row = text(failing(got=5000.125, expected=expected, uncertainty=uncertainty)).splitlines()[3]
    assert row.split()[2:4] == ["5000.12", shown]


def test_only_the_full_form_lists_every_mismatch():
    assert "x[0, 7]" not in text(failing(count=8))
    assert "x[0, 7]" in text(failing(count=8), full=True)


def test_the_same_finding_is_shown_once():
    shown = text(*(failing(backend, point=point) for backend in ("reverse", "forward") for point in range(3)))
    assert shown.count("x[0, 0]") == 1
    assert "reverse, forward at point 0 (and 2 others): fail" in shown


def test_different_findings_are_both_shown():
    assert text(failing(), failing("forward", got=5.0)).count("x[0, 0]") == 2


def test_a_jacobian_entry_has_its_row_and_column():
    assert "x[0, 0].imag  y[4]" in text(failing(output="y", output_index=(4,), part="imag"))


def test_an_error_in_a_pullback_shows_both_places():
    failure = Failure(
        kinds=["IndexError"],
        message="too far",
        frames=[Frame("a.yaml", 9, "pullback", "dx[i] = dy")],
        forward_frames=[Frame("a.yaml", 12, "f", "return pick(x)")],
    )
    assert text(Check(backend="reverse", status="error", failure=failure)).splitlines()[2:] == [
        "    a.yaml:9 in pullback",
        "      dx[i] = dy",
        "    IndexError: too far",
        "    in the pullback of this forward call:",
        "    a.yaml:12 in f",
        "      return pick(x)",
    ]


def test_what_a_terminal_would_act_on_is_spelled_out():
    assert printable("é\x1b[2J\r\x9b\u202e[b]") == r"é\x1b[2J\r\x9b\u202e[b]"
    assert "\x1b" not in text(failing(input="\x1b[31m", note="\x1b]0;title"), output="\x1b[2J")


def test_a_repeated_print_is_shown_once():
    assert text(failing(), output="a\n" + "b\n" * 40).splitlines()[-3:] == [
        "  printed:",
        "    a",
        "    b  (40 times)",
    ]
