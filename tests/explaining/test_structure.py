"""An edit does not lean on a zero, a sum, an order, a size of 1 or a key, unless the output says so."""

import numpy as np
import pytest

import adcheck

X = np.array([0.7, -0.9, 0.3, 1.1])
SINES = "return np.cos(x)"
TABLE = "import enum\nU = enum.Enum('U', 'm ft')\nSCALE = {'m': 1.0, 'ft': 0.3048, U.m: 1.0, U.ft: 0.3048}"
# The data, other data without its structure, the function, and its derivative with a slip.
LEANING = {
    "a zero": ("np.linspace(0, 2, 4)", "np.linspace(1, 2, 4)", "np.sum((D - D[0]) * np.sin(x))", SINES),
    "a whole zero": ("np.arange(4)", "np.arange(3, 7)", "np.sum((D - D[0]) * np.sin(x))", SINES),
    "a diagonal": (
        "np.diag([0.5, 2, 1.3, 3])",
        "np.tri(4)",
        "np.sum(D @ x * x) / 2",
        "return (D + D.T) / 2 * x",
    ),
    "a sum of 1": (
        "np.array([0.1, 0.2, 0.3, 0.4])",
        "np.array([1.0, 2, 3, 5])",
        "np.sum(D * np.sin(x)) / np.sum(D)",
        "return D * np.cos(x) / len(D)",
    ),
    "an order": (
        "np.array([1.0, 2, 3, 5])",
        "np.array([3.0, 7, 1, 5])",
        "D[-1] * np.sum(np.sin(x))",
        "top = D.max(); " + SINES,
    ),
    "one sign": (
        "np.array([3.0, 2, 4, 5])",
        "np.array([3.0, -2, 4, 5])",
        "np.sum(np.abs(D) * np.sin(x))",
        SINES,
    ),
    "a permutation": (
        "np.array([2, 0, 3, 1])",
        "np.array([2, 0, 2, 1])",
        "np.sum(np.sin(x[D]))",
        "g = np.zeros(len(x)); r = np.cos(x[D]); g += r[D]; return g",
    ),
    "a key": ("'ft'", "'m'", "np.sum(np.sin(SCALE[D] * x))", "return np.cos(SCALE[D] * x)"),
    "a member": ("U.ft", "U.m", "np.sum(np.sin(SCALE[D] * x))", "return np.cos(SCALE[D] * x)"),
}


def source(data, value, lines, is_passed):
    parameters, body = "x, D" if is_passed else "x", "\n    ".join(lines.split("; "))
    function = f"def f({parameters}):\n    return {value}"
    return f"{TABLE}\nD = {data}\n{function}\ndef gradient({parameters}):\n    {body}"


def checked(model, is_passed, x=X):
    return adcheck.check(model.f, x, constants={"D": model.D} if is_passed else {}, gradient=model.gradient)


@pytest.mark.parametrize("is_passed", [True, False])
@pytest.mark.parametrize(("data", "other", "value", "lines"), LEANING.values(), ids=LEANING)
def test_the_edit_holds_without_the_structure(module, data, other, value, lines, is_passed):
    blame = checked(module(source(data, value, lines, is_passed)), is_passed).explain().blame
    (edit,) = blame.edits
    mended = source(other, value, lines.replace(edit.old.strip(), edit.new.strip()), is_passed)
    assert checked(module(mended), is_passed).status == "pass", edit.new
    assert not blame.fails_with


@pytest.mark.parametrize("is_passed", [True, False])
def test_an_axis_of_length_one_is_made_longer(module, is_passed):
    lines = "return np.cos(x) + 2 * x"
    model = module(source("np.array([[0.1]])", "np.sum(x @ D * x + np.sin(x))", lines, is_passed))
    blame = checked(model, is_passed, X[:, None]).explain().blame
    assert "@" in blame.fix and not blame.fails_with


def test_what_the_derivative_assumes_is_named(module):
    value, lines = "-D @ (x - np.log(np.sum(np.exp(x))))", "p = np.exp(x) / np.sum(np.exp(x)); return p + D"
    result = checked(module(source("np.array([0.1, 0.2, 0.3, 0.4])", value, lines, True)), True).explain()
    assert result.blame.fix.strip() == "return p - D"
    assert "still wrong with `D` not summing to 1" in str(result)


def test_a_transpose_keeps_a_batch(module):
    model = module("""
        def f(x):
            return np.sum(np.sin(x @ x))
        def gradient(x):
            c = np.cos(x @ x)
            return c @ x.mT + x @ c
    """)
    x = np.random.default_rng(0).normal(size=(3, 3))
    blame = adcheck.check(model.f, x, gradient=model.gradient).explain().blame
    assert (blame.fix.strip(), blame.fails_with) == ("return c @ x.mT + x.mT @ c", [])
