"""A trial of a search that passed must go on being checked."""

import pytest

X = "function: model:f\ngradient: model:g\ninputs: {x: [0.3, -2, 1.6]}\n"
SQUARE = """
    def f(x, verbose=False): return np.sum(x**2)
    def g(x, verbose=False):
        return 2 * x
    def h(x, verbose=False):
        return 2 * np.eye(len(x))
"""
AT_ZERO = "if np.any(x == 0): raise ValueError\n    "


def test_a_function_that_comes_to_overflow(edited):
    judge = edited(
        "function: model:f\ngradient: model:g\nsearch: true\n"
        "inputs: {w: [0.3, -2, 1.5], b: [0.4, 1.2, -0.7], s: [1.1, 0.6, 2.2]}",
        """
        def f(w, b, s): return np.sum(np.logaddexp(0, w) + b * b * s)
        def g(w, b, s): return np.exp(w - np.logaddexp(0, w)), 2 * b * s, b * b
        """,
    )
    code, said = judge("np.sum(np.logaddexp(0, w)", "np.sum(np.log(1 + np.exp(w))")
    assert code == 1 and "its value is not finite" in said
    assert judge("np.sum(np.logaddexp(0, w)", "np.sum(np.logaddexp(w, 0)") == (0, "")


@pytest.mark.parametrize("line", ["return 2 * x", "return 2 * np.eye"])
def test_a_derivative_that_comes_to_raise(edited, project, line):
    judge = edited(X + "search: {trials: 30}" + "\nhessian: model:h" * ("eye" in line), SQUARE)
    code, said = judge(line, AT_ZERO + line)
    assert code == 1 and "when x has a zero, since" in said and "the function" not in said
    if "eye" not in line:
        assert "accepted by the function but not by its derivative" in project.adcheck("run", "a.yaml").out


def test_inputs_may_be_reordered_and_bounds_widened(project, record, gate):
    suite = 'function: "lambda a, b: np.sum(np.log(a) + b**2)"\nbackends: reverse\nsearch: {trials: 60}\n'
    a, b = "a: {value: [1, 2], bounds: [0.5, 9]}", "b: [1, 2]"
    record(project.write("a.yaml", suite + f"inputs: {{{a}, {b}}}"))
    assert gate(project.write("a.yaml", suite + f"inputs: {{{b}, {a}}}"))[0] == 0
    changes = gate(project.write("a.yaml", suite + f"inputs: {{{a.replace('0.5', '-9')}, {b}}}"))[1]
    assert "no longer checked" not in str(changes)


@pytest.mark.parametrize(
    ("was", "now", "code"),
    [
        ("{trials: 30}", "true", 0),
        ("true", "{trials: 401}", 0),
        ("true", "{trials: 30}", 1),
        ("{trials: 399}", "true", 1),
    ],
)
def test_the_length_of_a_search(edited, project, gate, was, now, code):
    edited(f"{X}search: {was}", SQUARE)
    assert gate(project.write("a.yaml", f"{X}search: {now}"))[0] == code


def test_a_flag_may_be_removed_but_not_left_unsearched(edited):
    judge = edited(X + "search: {trials: 30}", SQUARE)
    assert judge(", verbose=False", "") == (0, "")
    code, said = judge("g(x, verbose=False)", "g(x)")
    assert code == 1 and "1 change of option" in said


def test_what_is_newly_left_out_is_named(edited):
    code, said = edited(X + "search: {trials: 30}", SQUARE)("2 * x", "2 * x * np.ones(3)")
    assert code == 1 and "taken as unsupported" in said and "left_out" not in said
