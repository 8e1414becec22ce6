"""An edit holds beyond the call that was checked: for other arguments, callers, axes and data."""

import numpy as np
import pytest

import adcheck

X = np.array([0.7, -1.3, 0.4, 1.9])
MATRIX = np.array([[3.1, 0.4, -0.7], [0.2, 2.6, 0.9], [-0.5, 0.3, 3.8]])
CUBE = np.random.default_rng(0).normal(size=(3, 3, 3))


def outcome(model, x=X, **constants):
    """The edited line without its spaces, and all that is said against it."""
    forms = {name: getattr(model, name) for name in ("gradient", "vjp") if hasattr(model, name)}
    blame = adcheck.check(model.f, x, constants=constants, **forms).explain().blame
    return blame.fix.replace(" ", ""), " ".join([*blame.fails_with, blame.unmended]).strip()


SOLVE = """
@adcheck.primitive
def solve(M, b):
    return np.linalg.solve(M, b)
@adcheck.rrule(solve)
def rule(M, b):
    u = np.linalg.solve(M, b)
    def pullback(dy):
        v = {}np.linalg.solve(M.T, dy)
        return {}
    return u, pullback
def f(M):
    return solve(M, np.array([1.0, 2.0, 0.5]))
"""


@pytest.mark.parametrize(
    ("sign", "returned", "fix", "warning"),
    [
        ("", "np.outer(v, u), v", "return-np.outer(v,u),v", ""),
        ("-", "-np.outer(v, u), v", "v=np.linalg.solve(M.T,dy)", ""),
        ("", "-2 * np.outer(v, u), 0 * v", "return-np.outer(v,u),0*v", ""),
        ("", "-2 * np.outer(v, u), v**2", "return-np.outer(v,u),v**2", "`b` as the input"),
    ],
    ids=["right", "wrong alike", "absent", "wrong otherwise"],
)
def test_the_cotangent_of_a_constant_is_checked_too(module, sign, returned, fix, warning):
    assert outcome(module(SOLVE.format(sign, returned)), MATRIX) == (fix, warning)


def test_a_torch_rule_keeps_the_cotangent_of_a_constant(module):
    torch = pytest.importorskip("torch")
    model = module("""
        import torch
        class Solve(torch.autograd.Function):
            @staticmethod
            def forward(ctx, M, b):
                u = torch.linalg.solve(M, b)
                ctx.save_for_backward(M, u)
                return u
            @staticmethod
            def backward(ctx, dy):
                M, u = ctx.saved_tensors
                v = torch.linalg.solve(M.T, dy)
                return torch.outer(v, u), v
        def f(M, b):
            return Solve.apply(M, b)
    """)
    assert outcome(model, torch.tensor(MATRIX), b=torch.tensor(X[:3])) == ("return-torch.outer(v,u),v", "")


@pytest.mark.parametrize(
    ("value", "claim", "fix"),
    [
        ("logsumexp(z)", "-softmax(z)", "softmax(z,axis=1)"),
        ("-logsumexp(-z)", "softmax(z)", "softmax(-z,axis=1)"),
        ("logsumexp(z)", "softmax(z, axis=0)", "softmax(z,axis=1)"),
    ],
)
def test_a_general_function_of_a_library_is_not_edited(module, value, claim, fix):
    pytest.importorskip("scipy")
    model = module(f"""
        from scipy.special import logsumexp, softmax
        def f(z):
            return np.sum({value.replace("z)", "z, axis=1)")})
        def gradient(z):
            return {claim.replace("z)", "z, axis=1)")}
    """)
    assert outcome(model, MATRIX)[0] == f"return{fix}"


@pytest.mark.parametrize("x", [MATRIX, CUBE], ids=["2-D", "3-D"])
@pytest.mark.parametrize("written", [", axis=-1, keepdims=True", ""])
def test_an_axis_is_passed_on_as_it_is(module, x, written):
    model = module(f"""
        def f(x, axis):
            return np.exp(x) / np.exp(x).sum(axis, keepdims=True)
        def vjp(x, axis, dy):
            s = f(x, axis)
            return s * (dy - np.sum(dy * s{written}))
    """)
    assert outcome(model, x, axis=0) == ("returns*(dy-np.sum(dy*s,axis=axis,keepdims=True))", "")


@pytest.mark.parametrize(
    ("x", "axes", "written", "fix"),
    [
        (CUBE, (1, 2, 0), "axes", "np.argsort(axes)"),
        (CUBE[:1, :2, :1], (1, 2, 0), "axes", "np.argsort(axes)"),
        (CUBE, (1, -1, 0), "axes", "np.argsort(np.mod(axes,len(axes)))"),
        (CUBE, (1, -1, 0), "np.argsort(axes)", "np.argsort(np.mod(axes,len(axes)))"),
    ],
)
def test_a_transposition_is_undone_for_any_order(module, x, axes, written, fix):
    model = module(f"""
        def f(x, axes):
            return np.transpose(x, axes)
        def vjp(x, axes, dy):
            return np.transpose(dy, {written})
    """)
    assert outcome(model, x, axes=axes) == (f"returnnp.transpose(dy,{fix})", "")


STEPS = """
{}
def f(x):
    return np.sum(np.sin(x) * {steps})
def gradient(x):
    dt = {steps}
    return {claim}
"""
SPACED = [
    ("numpy", "ptr = np.arange(0, 15, 3)", "(ptr[1:] - ptr[:-1] + 0 * np.ones(20)[ptr[1:]])"),
    ("pandas", "s = pandas.Series(np.ones(5), index=np.arange(0, 15, 3))", "np.diff(s.index.values)"),
    (
        "pandas",
        "df = pandas.DataFrame({'day': pandas.date_range('2020-01-01', periods=5, freq='3D')})",
        "df.day.diff().dt.days.values[1:]",
    ),
    ("scipy.sparse", "W = scipy.sparse.csr_matrix(1 - np.eye(4))", "W.getnnz(axis=1)"),
]


@pytest.mark.parametrize(("package", "data", "steps"), SPACED, ids=["pointers", "index", "dates", "pattern"])
@pytest.mark.parametrize(
    ("claim", "fixes"),
    [("np.cos(x)", {"np.cos(x)*dt", "dt*np.cos(x)"}), ("2 * dt * np.cos(x)", {"dt*np.cos(x)"})],
)
def test_even_steps_are_not_taken_for_a_number(module, package, data, steps, claim, fixes):
    pytest.importorskip(package)
    fix, warning = outcome(module(STEPS.format(f"import {package}\n{data}", steps=steps, claim=claim)))
    assert (fix.removeprefix("return") in fixes, warning) == (True, "")


def test_a_variable_is_preferred_to_a_number_that_cannot_be_varied(module):
    data = "STEP = frozenset('ab')"
    fix, warning = outcome(module(STEPS.format(data, steps="sum(1 for _ in STEP)", claim="np.cos(x)")))
    assert fix == "returndt*np.cos(x)"
    assert "`return 2 * np.cos(x)` passes too" in warning


@pytest.mark.parametrize(
    ("claim", "fix"), [("x", ""), ("-slope(x)", "returnslope(x)"), ("2 * slope(x)", "returnslope(x)")]
)
def test_no_edit_stands_in_for_a_function_in_a_variable(module, claim, fix):
    model = module(f"""
        act = slope = np.exp
        def f(x):
            return np.sum(act(x))
        def gradient(x):
            return {claim}
    """)
    found, warning = outcome(model)
    assert (found, "another `act`" in warning, bool(warning)) == (fix, not fix, not fix)


def test_no_edit_stands_in_for_a_function_that_a_rule_is_given(module):
    model = module("""
        @adcheck.primitive
        def apply(x, act):
            return act(x)
        @adcheck.rrule(apply)
        def rule(x, act):
            return act(x), lambda dy: (dy, None)
        def f(x):
            return apply(x, np.sin)
    """)
    fix, warning = outcome(model)
    assert (fix, "not offered" in warning) == ("", True)


def test_an_edit_that_says_nothing_of_axes_gets_no_warning_about_them(module):
    model = module("""
        def f(x):
            return np.sum(np.sin(x)[::-1] ** 2 * np.arange(x.shape[-1]))
        def gradient(x):
            return -2 * np.sin(x) * np.cos(x) * np.arange(len(x))[::-1]
    """)
    assert outcome(model) == ("return2*np.sin(x)*np.cos(x)*np.arange(len(x))[::-1]", "")


def test_a_slice_is_used_by_its_name(module):
    model = module("""
        def f(x, part):
            return x[part] ** 2
        def vjp(x, part, dy):
            d = np.zeros_like(x)
            d[part] = 2 * x[: len(dy)] * dy
            return d
    """)
    assert outcome(model, part=slice(1, None)) == ("d[part]=2*x[part]*dy", "")


def test_a_column_that_the_function_does_not_read_is_not_named(module):
    pytest.importorskip("pandas")
    model = module("""
        import pandas as pd
        df = pd.DataFrame({"name": list("abc"), "y": [0.3, 1.1, -0.4]}, index=[2, 4, 6])
        def f(x):
            return np.sum((x - df.y.values) ** 2)
        def gradient(x):
            return x - df.y.values
    """)
    assert outcome(model, X[:3]) == ("return2*(x-df.y.values)", "")


def test_a_default_inside_a_library_is_no_flag_of_the_users(module):
    pytest.importorskip("scipy")
    model = module("""
        from scipy.special import logsumexp, softmax
        def f(z, y):
            return np.mean(logsumexp(z, axis=1) - z[np.arange(len(y)), y])
        def gradient(z, y):
            p = softmax(z, axis=1)
            p[np.arange(len(y)), y] -= 1
            return p / z.shape[1]
    """)
    assert outcome(model, CUBE.reshape(9, 3)[:4], y=np.array([0, 2, 1, 2])) == ("returnp/z.shape[0]", "")


def test_a_flag_under_which_the_edit_is_wrong_is_named(module):
    model = module("""
        SMOOTH = False
        def f(x):
            return np.sum(np.tanh(np.cumsum(x)) if SMOOTH else np.sin(x))
        def gradient(x):
            return -np.cos(x)
    """)
    assert outcome(model) == ("returnnp.cos(x)", "`SMOOTH` set to True")


def test_an_array_in_the_place_of_an_axis_is_a_quantity(module):
    model = module("""
        class Pool:
            def mean(self, scale, x):
                return np.mean(scale * x)
        def f(x, scale):
            return Pool().mean(scale, np.sin(x))
        def gradient(x, scale):
            return np.cos(x) / len(x)
    """)
    fix, _ = outcome(model, scale=np.array([0.4, 1.7, -0.6, 2.2]))
    assert fix == "returnnp.cos(x)*scale/len(x)"


def test_an_unused_variable_is_preferred_to_a_number(module):
    model = module(STEPS.format("", steps="np.full(4, 2)", claim="np.cos(x)"))
    assert outcome(model) == ("returnnp.cos(x)*dt", "`return 2 * np.cos(x)` passes too.")


def test_a_function_that_is_imported_under_another_name_is_no_data(module):
    model = module("""
        from numpy import exp as grow
        def f(x):
            return np.sum(grow(2 * x))
        def gradient(x):
            s = grow(2 * x)
            return s
    """)
    assert outcome(model) == ("return2*s", "")
