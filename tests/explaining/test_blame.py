import pytest
from programs import FAULTS, long_program, program

from adcheck.explaining.explanation import explain_scenario


def place(blame):
    return blame.kind, blame.name, blame.line


def rule_of(blame):
    """Each rule here has one line under its `def`, which is named where it is proved wrong."""
    return blame.kind, blame.name, blame.line - (not blame.source[0].startswith("def "))


@pytest.mark.parametrize("seed", range(len(FAULTS)))
def test_a_planted_fault_is_blamed_and_its_pattern_named(project, seed):
    planted = program(seed, steps=12)
    (scenario,) = project.load(planted.text)
    result = explain_scenario(scenario).result
    is_in_a_helper = result.blame.edits and result.blame.edits[0].function in ("assigned", "scattered")
    assert rule_of(result.blame)[:2] == ("rule", planted.culprit)
    assert is_in_a_helper or rule_of(result.blame)[2] == planted.line
    assert result.checks[0].pattern == planted.pattern
    said_by_run = project.result(planted.text)
    assert said_by_run.checks[0].pattern == planted.pattern
    assert said_by_run.blame is None


def test_a_rule_that_is_wrong_in_one_late_call_is_found(project):
    (scenario,) = project.load(long_program(200, wrong_from=49))
    blame = explain_scenario(scenario).result.blame
    assert blame.name == "wave" and "call 50 of 50" in blame.why


SINE = """
@adcheck.primitive
def sine(x):
    return np.sin(x)
@adcheck.{decorator}(sine)
def rule({parameters}):
    return np.sin(x){offset}, {derivative}
def inner(x):
    return sine(x) * 2
def f(x):
    return np.sum(inner(x))
"""


def sine(derivative, decorator="rrule", offset=""):
    parameters = "x" if decorator == "rrule" else "d, x"
    return SINE.format(derivative=derivative, decorator=decorator, parameters=parameters, offset=offset)


@pytest.mark.parametrize(
    ("code", "keys"),
    [
        (sine("lambda dy: (dy,)"), ""),
        (sine("lambda dy: (dy,)"), "backends: [compiled]"),
        (sine("d[0]", "frule"), ""),
        (sine("lambda dy: (dy[9],)"), ""),
        (sine("d[0][9]", "frule"), ""),
        (sine("lambda dy: (dy.sum(),)"), ""),
        (sine("lambda dy: (dy * np.nan,)"), ""),
        (sine("lambda dy: (adcheck.not_implemented('later'),)"), ""),
        (sine("lambda dy: (dy * np.cos(x),)", offset=" + 1"), ""),
        (sine("lambda dy: (dy * np.cos(adcheck.stop_gradient(x)),)"), "order: 2"),
        (sine("lambda dy: (dy,)"), "broken: known"),
    ],
)
def test_a_rule_is_blamed_with_its_definition_and_its_call(explain, code, keys):
    blame = explain(code, f"inputs: {{x: [0.5, 2]}}\n{keys}").result.blame
    assert rule_of(blame) == ("rule", "sine", 6)
    assert blame.file == "a.yaml"
    assert [frame.source for frame in blame.call] == ["return np.sum(inner(x))", "return sine(x) * 2"]


def test_a_wrong_rule_that_the_result_does_not_use_is_not_blamed(explain):
    code = sine("lambda dy: (dy,)") + "def g(x):\n    sine(x)\n    return x @ adcheck.stop_gradient(x)"
    assert place(explain(code, "function: g\ninputs: {x: [1, 2]}").result.blame) == (
        "stopped",
        "stop_gradient",
        14,
    )


def test_a_rule_that_may_differ_on_purpose_is_not_blamed(explain):
    result = explain(sine("lambda dy: (dy,)"), "reference: np.sum\ninputs: {x: [1, 2]}").result
    assert (result.status, result.blame) == ("fail", None)
    assert "reference" in result.explanation.where


def test_a_hand_written_derivative_is_blamed_with_its_input(explain):
    code = "def f(x, p):\n    return p['a'] * x @ x\ndef g(x, p):\n    return 2 * p['a'] * x, {'a': 0.0}"
    blame = explain(code, "gradient: g\ninputs: {x: [1, 2], p: {expr: \"{'a': 2.0}\"}}").result.blame
    assert place(blame) == ("hand-written", "g", 5) and "p.a" in blame.why


@pytest.mark.parametrize(
    ("body", "x", "kind", "name", "words"),
    [
        ("1 / (1 + np.exp(-x))", [-900, 1], "not finite", "np.exp", "infinity in the forward pass"),
        ("np.sqrt(x * x) ** 3", [0, 1], "not finite", "np.sqrt", "in the backward pass"),
        ("np.log(x)", [-1, 1], "not finite", "np.log", "NaN in the forward pass"),
        ("np.where(x > 0, np.log(x), np.sqrt(x))", [-1, 1], "not finite", "np.sqrt", "NaN in the forward"),
        (
            "2 * np.maximum(x, 0) - np.abs(x) + np.abs(np.abs(x) - x) - 2 * np.maximum(-x, 0)",
            [0, 1],
            "kink",
            "np.maximum",
            "kink",
        ),
        ("x if x[0] != 1 else np.array([1.0, x[1]])", [1, 2], "branch", "!=", "skips a dependence"),
        ("np.floor(x) + x", [2, 0.5], "branch", "np.floor", "jumps"),
    ],
)
def test_where_every_rule_is_right_the_singular_step_is_named(explain, project, body, x, kind, name, words):
    result = explain(f"def f(x):\n    y = {body}\n    return np.sum(y)", f"inputs: {{x: {x}}}").result
    assert result.status in ("fail", "inconclusive")
    assert place(result.blame) == (kind, name, 3)
    assert words in result.blame.why


def test_run_names_a_singular_step_too(project):
    result = project.result("function: 'lambda x: 1 / (1 + np.exp(-x))'\ninputs: {x: -900}")
    assert "a.yaml:1" in result.message and "np.exp" in result.message


def test_a_repeated_singular_value_is_named_as_the_function_that_was_called(explain):
    code = "def f(x):\n    u, s, vt = np.linalg.svd(x)\n    return np.sum((u * s**3 @ vt)[0])"
    assert place(explain(code, "inputs: {x: [[2, 0], [0, 2]]}").result.blame) == (
        "not finite",
        "np.linalg.svd",
        3,
    )


def test_a_broken_promise_is_blamed_at_its_line(explain):
    code = "@adcheck.inbounds(unique=True)\ndef f(x):\n    return np.sum(x[[0, 0]])"
    assert place(explain(code).result.blame) == ("promise", "inbounds", 4)


@pytest.mark.parametrize(
    ("body", "keys"),
    [
        ("np.sum(x)", ""),
        ("np.sum(x)", "expect: {value: 9}"),
        ("x[7]", ""),
        ("np.sum(x) + np.random.rand()", ""),
    ],
)
def test_nothing_is_blamed_without_proof(explain, body, keys):
    assert explain(f"def f(x):\n    return {body}", f"inputs: {{x: [1, 2]}}\n{keys}").result.blame is None
