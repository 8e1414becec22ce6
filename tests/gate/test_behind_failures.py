"""What a known failure could hide: a search's other trials, the values under options, another error."""

from pathlib import Path

import pytest

from adcheck.baseline.findings import finding_changes
from adcheck.fingerprint import Finding, Survey

SEARCH = "function: model:f\ngradient: model:g\ninputs: {x: [0.5, -1.5, 2]}\nsearch: {trials: 60}\n"
OPTIONS = SEARCH + "options: {mode: [sum, norm, mean, half]}\n"
MODES = """
def f(x, mode="sum"):
    total = np.sum(x**2)
    return {"norm": np.sqrt(total), "mean": total / x.size, "half": total / 2}.get(mode, total)
def g(x, mode="sum"):
    return {"norm": x / np.sum(x**2), "mean": 2 * x / x.size, "half": 3 * x}.get(mode, 2 * x)
"""
MENDED = ("x / np.sum(x**2)", "x / np.sqrt(np.sum(x**2))")


@pytest.mark.parametrize("mark", ["", "broken: known"])
def test_options_beside_a_known_failure(edited, mark):
    judge = edited(OPTIONS + mark, MODES)
    assert judge("x / np.sum(x**2)", "x / np.sum(x * x)") == (0, "")
    assert "since its derivative raises" in judge("x / np.sum(x**2)", "x / (x @ x)")[1]  # for a batch
    assert judge(*MENDED) == (0, "")
    assert "now fails when mode='mean'" in judge("2 * x / x.size", "2 * x")[1]
    assert "when mode='norm' has other numbers" in judge('"norm": x', '"norm": -x')[1]
    assert "when mode='half' has other numbers" in judge("3 * x", "3.2 * x")[1]
    assert "now fails at the given point" in judge("mode, 2 * x", "mode, 2.1 * x")[1]


def test_a_mended_trial_is_recorded(edited, record, project, gate):
    edited(OPTIONS, MODES)
    code = Path("model.py").read_text()
    project.write("model.py", code.replace(*MENDED))
    record("a.yaml")
    project.write("model.py", code)
    assert "now fails when mode='norm'" in str(gate("a.yaml"))


POWER = "f = lambda x: np.sum(np.abs(x) ** 1.5)\ng = lambda x: (1.5 * np.abs(x) ** 1.5 / x)"


def test_values_beside_a_known_nan(edited):
    judge = edited(SEARCH, POWER)
    assert judge("np.abs(x) ** 1.5 / x", "np.sqrt(np.abs(x)) * np.abs(x) / x") == (0, "")
    assert "beside its known failure, it now fails when" in judge("/ x)", "/ x).clip(-3, 3)")[1]


def test_a_renamed_input_beside_a_known_failure(edited, project, gate):
    edited(SEARCH, POWER)
    project.write("model.py", Path("model.py").read_text().replace("x", "a"))
    assert gate(project.write("a.yaml", SEARCH.replace("{x:", "{a:")))[0] == 0


def test_a_search_that_does_not_get_past_its_failure():

    whole, short = Survey({"a": Finding("x is 0", "")}), Survey(is_cut_short=True)
    assert "no longer gets through" in next(finding_changes(whole, short))
    assert not list(finding_changes(short, whole))


@pytest.mark.parametrize("claim", ["gradient: model:g", "against: model:f2", "backends: [forward, reverse]"])
def test_the_value_under_an_option(edited, claim):
    judge = edited(
        SEARCH.replace("gradient: model:g", claim).replace("60", "8") + "options: {mode: [sum, mean]}",
        """
        def f(x, mode="sum"): return np.sum(x**2) / (x.size if mode == "mean" else 1)
        def g(x, mode="sum"): return 2 * x / (x.size if mode == "mean" else 1)
        def f2(x, mode="sum"): return x @ x / (x.size if mode == "mean" else 1)
        """,
    )
    assert judge("np.sum(x**2)", "x @ x") == (0, "")
    assert "the value for mode='mean' moved" in judge('"mean"', '"avg"')[1]


def test_a_discrete_output_under_an_option(edited):
    judge = edited(
        "function: model:f\ninputs: {x: [1, 3, 2]}\nsearch: {trials: 4}\noptions: {largest: [true, false]}",
        "def f(x, largest=True): return np.sum(x**2), np.argmax(x) if largest else np.argmin(x)",
    )
    assert judge("np.argmin(x)", "np.argmax(-x)") == (0, "")
    assert "the discrete outputs for largest=False changed" in judge("np.argmin(x)", "np.argmax(x)")[1]


@pytest.mark.parametrize("mark", ["", "broken: {reason: later, raises: Exception}"])
def test_a_known_error(edited, mark):
    judge = edited(
        f"function: model:f\ngradient: model:g\ninputs: {{x: [1, 2]}}\n{mark}",
        "f = lambda x: np.sum(x)\ndef g(x):\n    raise ValueError('to do')",
    )
    assert judge("to do", "not written yet") == (0, "")
    for other in ("return np.epx(x)", "return x + np.ones(3)", "raise KeyError('to do')"):
        assert "the known error is another one" in judge("raise ValueError('to do')", other)[1]


def test_a_known_error_before_any_check(edited):
    judge = edited("function: model:f\ninputs: {x: [1, 2]}", "import no_such_module")
    assert "the known error is another one" in judge("import no_such_module", "1 / 0")[1]
