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


@pytest.mark.parametrize(
    ("start", "part", "fix"),
    [("i", "PAD : PAD + len(x)", "s = i * STRIDE"), ("i * STRIDE", ": len(x)", "return d[PAD:PAD + len(x)]")],
)
def test_a_stride_and_a_padding_are_named(module, start, part, fix):
    model = module(f"""
        STRIDE, PAD = 2, 1
        def f(x):
            return np.sum(np.sin(np.pad(x, PAD)[::STRIDE]))
        def gradient(x):
            p = np.pad(x, PAD)
            d = 0 * p
            for i, each in enumerate(p[::STRIDE]):
                s = {start}
                d[s] = np.cos(each)
            return d[{part}]
    """)
    got = adcheck.check(model.f, X, gradient=model.gradient).explain().blame.fix
    assert got.replace(" ", "") == fix.replace(" ", "")


def test_a_graph_gets_no_loop_at_a_smaller_size(module):
    model = module("""
        def f(x, edges):
            return np.sum(np.linalg.norm(x[edges[:, 0]] - x[edges[:, 1]], axis=1))
        def gradient(x, edges):
            d = x[edges[:, 0]] - x[edges[:, 1]]
            force, g = d / np.linalg.norm(d, axis=1)[:, None], 0 * x
            np.add.at(g, edges[:, 0], force)
            np.add.at(g, edges[:, 1], force)
            return g
    """)
    edges = np.array([[0, 1], [0, 2], [1, 2], [2, 3], [1, 3], [4, 0]])
    result = adcheck.check(model.f, np.c_[X, X**2], constants={"edges": edges}, gradient=model.gradient)
    assert result.explain().blame.fix.strip() == "np.add.at(g, edges[:, 1], -force)"


def test_a_scan_that_runs_the_wrong_way(module):
    jax = pytest.importorskip("jax")
    model = module("""
        import jax
        @jax.custom_vjp
        def total(x):
            return jax.numpy.cumsum(x)
        def backward(_, g):
            return (jax.lax.scan(lambda c, each: (c + each,) * 2, 0 * g[0], g)[1],)
        total.defvjp(lambda x: (total(x), None), backward)
    """)
    assert "reverse=True" in adcheck.check(model.total, jax.numpy.asarray(X[:3])).explain().blame.fix


@pytest.mark.parametrize(
    ("value", "lines", "fix"),
    [
        ("np.sum(3e7 * x**2)", "return 3e7 * x", "return 6e7 * x"),
        (
            "np.sum(np.sin(np.sin(np.sin(x) + x[::-1]) + (np.sin(x) + x[::-1])[::-1]))",
            "us = [x, np.sin(x) + x[::-1]]; g = np.cos(np.sin(us[1]) + us[1][::-1]); for u in us:"
            ";     g = g * np.cos(u) + g[::-1]; return g",
            "for u in reversed(us):",
        ),
        (
            "np.sum(np.diff(x) ** 2)",
            "g = 0 * x; d = np.diff(x); g[1:] += 2 * d; g[:-2] -= 2 * d[:-1]; return g",
            "g[:-1] -= 2 * d",
        ),
    ],
    ids=["exponent", "order of steps", "ends of slices"],
)
def test_an_edit_is_spelled_as_its_author_would(module, value, lines, fix):
    body = "\n    ".join(lines.split("; "))
    model = module(f"def f(x):\n    return {value}\ndef gradient(x):\n    {body}")
    assert adcheck.check(model.f, X, gradient=model.gradient).explain().blame.fix.strip() == fix


def test_the_matrix_is_conjugated_and_not_its_product(module):
    model = module("""
        A = np.array([[1, 2j], [0.5 + 1j, -1]])
        def f(z):
            return np.sum(np.abs(A @ z) ** 2)
        def gradient(z):
            return 2 * A.T @ (A @ z)
    """)
    blame = adcheck.check(model.f, np.array([0.5 + 1j, 2 - 1j]), gradient=model.gradient).explain().blame
    assert blame.fix.strip() == "return 2 * A.conj().T @ (A @ z)"


def test_a_smaller_size_at_which_the_claim_breaks_is_not_searched(module):
    model = module("""
        def f(a, group):
            return np.sum(a[group] ** 2 / np.bincount(group)[group])
        def gradient(a, group):
            count = np.bincount(group)
            return np.bincount(group, 2 * a[group])
    """)
    groups = {"group": np.repeat(np.arange(3), 4)}
    assert (
        "count"
        in adcheck.check(model.f, X[:3], constants=groups, gradient=model.gradient).explain().blame.fix
    )


@pytest.mark.parametrize(
    ("right", "value", "slip", "claim"),
    [
        ("(x - 1) / 3", "np.sum(e**2)", "x - 1", "2 * e / 3"),
        ("x * y", "np.sum(e**2)", "1.0 * x", "2 * e * y"),
        ("y[1] - y[0]", "np.sum(np.sin(x)) / e", "y[0] - y[1]", "np.cos(x) / e"),
    ],
)
def test_a_variable_that_the_function_defines_otherwise_is_mended_there(module, right, value, slip, claim):
    model = module(
        f"def f(x, y):\n    e = {right}\n    return {value}\n"
        f"def gradient(x, y):\n    e = {slip}\n    return {claim}"
    )
    x = np.array([0.7, -1.3, 0.4])
    result = adcheck.check(model.f, x, constants={"y": np.exp(x)}, gradient=model.gradient)
    assert result.explain().blame.fix.strip() == f"e = {right}"
