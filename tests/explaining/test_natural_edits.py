"""Of the edits that pass, the one offered is on the wrong line, and reads as a person would write it."""

import numpy as np
import pytest

import adcheck

X = np.array([0.7, -1.3, 0.4, 1.9, 0.2])


@pytest.mark.parametrize(
    ("value", "lines", "fix"),
    [
        ("np.sum(np.sin(x))", "return np.cos(x[::-1])", "return np.cos(x)"),
        (
            "np.sum(np.sin(x)) + 3 * np.sum(x[1:] ** 2)",
            "g = np.cos(x); g += 6 * x; return g",
            "g[1:] += 6 * x[1:]",
        ),
        (
            "np.sum(np.log(np.cumsum(np.exp(x)[::-1])[::-1]))",
            "w = np.exp(x); risk = np.cumsum(w); return w * np.cumsum(1 / risk)",
            "risk = np.cumsum(w[::-1])[::-1]",
        ),
        (
            "np.sum(np.sin(x))",
            "g = 0 * x; for i in range(len(x) // B):;     g[i * B : i * B + B] = np.cos(x[i * B : i * B + B])"
            "; return g",
            "for i in range((len(x) + B - 1) // B):",
        ),
        (
            "np.sum(np.sin(x[E[:, 0]]))",
            "g = 0 * x; g[E[:, 0]] += np.cos(x[E[:, 0]]); return g",
            "np.add.at(g, E[:, 0], np.cos(x[E[:, 0]]))",
        ),
    ],
    ids=["step", "intercept", "bypass", "last block", "column of indices"],
)
def test_the_wrong_line_is_mended_plainly(module, value, lines, fix):
    body = "\n    ".join(lines.split("; "))
    model = module(
        f"B, E = 2, np.array([[0, 1], [0, 2], [1, 2]])\ndef f(x):\n    return {value}\n"
        f"def gradient(x):\n    {body}"
    )
    assert adcheck.check(model.f, X, gradient=model.gradient).explain().blame.fix.strip() == fix


def test_a_line_is_not_switched_off_by_assigning_to_a_temporary(module):
    model = module("""
        def f(x):
            return np.sum(np.sin(x))
        def gradient(x):
            g = np.cos(x)
            g[:] += np.tan(g) ** 3
            return g
    """)
    blame = adcheck.check(model.f, X, gradient=model.gradient).explain().blame
    assert blame.fix.strip() == "pass"
