"""An edit does not lean on what happens to hold for the user's data, wherever that data is kept."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import yaml

import adcheck

X = np.random.default_rng(1).normal(size=12)
RANDOM = "np.random.default_rng(0).normal"
SKEW = f"(lambda a: a - a.T)({RANDOM}(size=(12, 12)))"
FRAME = f"pd.DataFrame({{'d': %s, 'y': {RANDOM}(size=%d)}})"
SINES = "return np.cos(x)"


@pytest.fixture
def blame(module):
    """`D` is the data. It is a global, or else passed as a constant."""

    def run(data, value, lines, is_passed=False, start=""):
        for prefix, package in (("pd", "pandas"), ("sp", "scipy.sparse")):
            if f"{prefix}." in data:
                pytest.importorskip(package)
                start += f"\nimport {package} as {prefix}"
        parameters, body = "x, D" if is_passed else "x", "\n    ".join(lines.split("; "))
        model = module(
            f"{start}\nD = {data}\ndef f({parameters}):\n    return {value}\n"
            f"def gradient({parameters}):\n    {body}"
        )
        before, constants = repr(model.D), {"D": model.D} if is_passed else {}
        found = adcheck.check(model.f, X, constants=constants, gradient=model.gradient).explain().blame
        assert repr(model.D) == before
        return found

    return run


COINCIDENCES = {
    "balanced panel": (
        FRAME % ("np.repeat(range(12), 5)", 60),
        "np.sum(np.bincount(D['d'], (x[D['d']] - D['y']) ** 2) / np.bincount(D['d']))",
        "n = np.bincount(D['d']); s = np.bincount(D['d'], x[D['d']] - D['y']); return 2 * s",
        "return 2 * s / n",
    ),
    "balanced names": (
        FRAME % ("np.repeat(list('abcdefghijkl'), 2)", 24),
        "np.sum(D.groupby('d').size().values * np.sin(x))",
        "n = D.groupby('d').size().values; " + SINES,
        "return np.cos(x) * n",
    ),
    "uniform mesh": (
        "np.linspace(0, 1, 13)",
        "np.sum(np.sin(x) / np.diff(D))",
        "h = np.diff(D); " + SINES,
        "return np.cos(x) / h",
    ),
    **{
        f"half are {kind}": (
            FRAME % (f"(np.arange(12) % 2).astype({kind})", 12),
            "D['d'].sum() * np.sum(np.sin(x))",
            SINES,
            "return D['d'].sum() * np.cos(x)",
        )
        for kind in ("int", "float", "bool")
    },
    **{
        f"mean of 2 in {name}": (
            data,
            f"{w}.mean() * np.sum(np.sin(x))",
            SINES,
            f"return {w}.mean() * np.cos(x)",
        )
        for name, data, w in [
            ("a column", FRAME % ("np.tile([1.0, 2, 3], 4)", 12), "D['d']"),
            ("a series", "pd.Series(np.tile([1, 2, 3], 4))", "D"),
            ("a dict", "{'w': np.tile([1.0, 2, 3], 4)}", "D['w']"),
        ]
    },
    **{
        f"skew-symmetric {kind}": (
            f"{kind}({SKEW})",
            "np.sum(np.sin(D @ x))",
            "return D @ np.cos(D @ x)",
            "return np.cos(D @ x) @ D",
        )
        for kind in ("np.array", "sp.csr_array", "sp.dia_matrix")
    },
    "doses of 0 and 1": (
        FRAME % ("np.arange(12) % 2", 12),
        "np.sum(D['d'].values ** 2 * np.sin(x))",
        "d = D['d'].values; " + SINES,
        "return np.cos(x) * d**2",
    ),
    "signs": ("np.resize([1.0, -1, -1], 12)", "np.sum(np.sin(x) / D)", SINES, "return np.cos(x) / D"),
    "positive": (
        "np.exp(np.arange(12) / 7)",
        "np.sum(np.abs(D) * np.sin(x))",
        SINES,
        "return np.cos(x) * np.abs(D)",
    ),
    "palindrome": (
        "np.hanning(14)[1:-1]",
        "np.sum(D[::-1] * np.sin(x))",
        SINES,
        "return np.cos(x) * D[::-1]",
    ),
    "long list": ("[2.0] * 12", "np.sum(np.array(D) * np.sin(x))", SINES, "return np.cos(x) * np.array(D)"),
    "records": (
        "np.array([(2.0, 1)] * 12, [('w', float), ('k', int)])",
        "np.sum(D['w'] * np.sin(x))",
        SINES,
        "return np.cos(x) * D['w']",
    ),
    "complex": ("2 + 0j", "np.sum(abs(D) * np.sin(x))", SINES, "return abs(D) * np.cos(x)"),
}


@pytest.mark.parametrize("is_passed", [False, True], ids=["global", "passed"])
@pytest.mark.parametrize(("data", "value", "lines", "fix"), COINCIDENCES.values(), ids=COINCIDENCES)
def test_an_edit_holds_for_other_data(blame, data, value, lines, fix, is_passed):
    found = blame(data, value, lines, is_passed)
    assert (found.fix.strip(), found.unmended) == (fix, "")
    assert not any("`D" in each for each in found.fails_with)


@pytest.mark.parametrize("data", ["np.pi / 7", "np.exp(np.arange(12) / 7)"])
def test_equal_globals_are_told_apart(blame, data):
    found = blame(
        "C", "np.sum(C * x**2 + np.sin(x) / D)", "return 2 * C * x + np.cos(x)", start=f"C = {data}"
    )
    assert found.fix.strip() == "return 2 * C * x + np.cos(x) / D"


def test_a_test_that_never_comes_out_the_other_way_is_not_offered(blame):
    found = blame("1.5", "np.sum(np.exp(x) + D)", "s = np.exp(x) + D; return np.exp(x) * (s < 0)")
    assert found.fix.strip() == "return np.exp(x)"


def test_a_test_that_comes_out_both_ways_is_offered(blame):
    found = blame("0.1", "np.sum(D * np.maximum(x, 0) ** 2)", "return 2 * D * x")
    assert found.fix.strip() == "return 2 * D * x * (x > 0)"


@pytest.mark.parametrize(("lines", "fix"), [("return -D * np.cos(x)", "return D * np.cos(x)"), (SINES, "")])
def test_beside_data_that_cannot_be_varied_only_a_sign_is_mended(blame, lines, fix):
    start = "def checked(w):\n    assert w.sum() == 18\n    return w"
    data = "np.full(12, 1.5) + np.resize([1, -1], 12)"
    found = blame(data, "np.sum(checked(D) * np.sin(x))", lines, start=start)
    assert (found.fix.strip(), "other entries in `D`" in found.unmended) == (fix, not fix)


@pytest.mark.parametrize(
    ("claim", "is_named"),
    [("-D @ np.cos(A @ x)", False), ("2 * D @ np.cos(A @ x)", False), ("D @ np.sin(z)", True)],
)
def test_data_that_was_made_from_other_data_is_not_called_wrong(blame, claim, is_named):
    start = f"A = {RANDOM}(size=(5, 12))"
    value = "np.sum(np.sin(A @ x) ** 2) / 2" if is_named else "np.sum(np.sin(A @ x))"
    found = blame("A.T.copy()", value, f"z = A @ x; return {claim}", start=start)
    assert found.fix and not found.fails_with
    assert ("only the derivative reads `D`" in found.unmended) == is_named


def test_labels_that_are_only_compared_stay_labels(blame):
    value = "np.sum(np.logaddexp(0, np.where(D == 1, -x, x)))"
    found = blame("np.arange(12) % 2", value, "return 1 / (1 + np.exp(-x)) + D", is_passed=True)
    assert (found.fix.strip(), found.fails_with, found.unmended) == (
        "return 1 / (1 + np.exp(-x)) - D",
        [],
        "",
    )


def test_a_number_that_is_typed_into_a_call_is_named_with_it(module):
    model = module("""
        def energy(x, p):
            return np.sum(np.sin(x) ** p)
        def force(x, p):
            return -np.cos(x)
        f = lambda x: energy(x, 1)
        gradient = lambda x: force(x, 1)
    """)
    found = adcheck.check(model.f, X, gradient=model.gradient).explain().blame
    assert "another value of the 1 in `energy(x, 1)`" in found.fails_with


MIXED = """pd.DataFrame(
    {
        "w": np.where(np.arange(12) == 3, np.nan, np.arange(12) / 7),
        "name": list("abc") * 4,
        "kind": pd.Categorical(list("xy") * 6),
        "count": pd.array([1, None, 3] * 4, dtype="Int64"),
        "flag": pd.array([True, None, False] * 4, dtype="boolean"),
        "day": pd.date_range("2020-01-01", periods=12),
        "thing": pd.array([None, 1, "a"] * 4, dtype=object),
    },
    index=pd.MultiIndex.from_product([list("pqrs"), range(3)], names=["unit", "time"]),
)"""


def test_a_frame_of_any_columns_is_varied_and_reproduced(module, tmp_path):
    pd = pytest.importorskip("pandas")
    model = module(
        f"import pandas as pd\nD = {MIXED}\n"
        "def f(x, D):\n    return np.sum(D['w'].fillna(1).values * np.sin(x))\n"
        "def gradient(x, D):\n    return -D['w'].fillna(1).values * np.cos(x)"
    )
    result = adcheck.check(model.f, X, constants={"D": model.D}, gradient=model.gradient)
    explained = result.explain(repro=tmp_path / "small.yaml")
    assert (explained.blame.fix.strip(), explained.blame.unmended) == (
        "return D['w'].fillna(1).values * np.cos(x)",
        "",
    )
    written = yaml.safe_load(Path(explained.explanation.repro).read_text(encoding="utf-8"))
    pd.testing.assert_frame_equal(eval(written["constants"]["D"]["expr"], {"np": np, "pandas": pd}), model.D)


def test_a_value_that_has_no_source_is_called_that(module, tmp_path):
    model = module("def f(x, D):\n    return np.sum(np.sin(x))\ndef gradient(x, D):\n    return -np.cos(x)")
    result = adcheck.check(model.f, X, constants={"D": Fraction(1, 3)}, gradient=model.gradient)
    summary = result.explain(repro=tmp_path / "small.yaml").explanation.repro_summary
    assert summary == "a value of type Fraction cannot be written out"


def test_the_defaults_of_a_library_are_not_the_users_data(blame):
    pytest.importorskip("scipy")
    found = blame(
        "0",
        "np.sum(norm.cdf(x))",
        "return -np.exp(-x**2 / 2) * norm.pdf(0)",
        start="from scipy.stats import norm",
    )
    assert (found.fix.strip(), found.fails_with, found.unmended) == (
        "return np.exp(-x**2 / 2) * norm.pdf(0)",
        [],
        "",
    )


SCIPY = "from scipy import interpolate, stats"
DAYS = "np.datetime64('2020-01-01') + 2 * np.arange(3)"
# In each, the factor happens to be 2.
TWOS = {
    "range": ("", "range(3, 5)", "len(D)"),
    "step": ("", "range(0, 6, 2)", "(D[1] - D[0])"),
    "slice": ("", "slice(3, 5)", "np.ones(9)[D].sum()"),
    "fraction": ("from fractions import Fraction", "Fraction(2)", "float(D)"),
    "duration": ("import datetime", "datetime.timedelta(2)", "D.days"),
    "date": ("import datetime", "datetime.date(2020, 1, 2)", "D.day"),
    "dates": ("", DAYS, "np.diff(D).astype(float).mean()"),
    "times": ("", "pd.date_range('2020-01-01', periods=3, freq='2D')", "(D[2] - D[1]).days"),
    "kinds": ("", "pd.Series(list('abab'))", "D.nunique()"),
    "columns": ("", "pd.DataFrame(np.ones((3, 2)))", "D.count(axis=1).mean()"),
    "list": ("", "[np.arange(3.0), np.arange(4.0)]", "sum(1 for _ in D)"),
    "dict": ("", "{'a': 'x', 'b': 'y'}", "sum(1 for _ in D)"),
    "ring": ("", "~np.eye(3, dtype=bool)", "D.sum(1).mean()"),
    "function": ("def two(t):\n    return 2.0", "two", "D(0.5)"),
    "polynomial": ("", "np.polynomial.Polynomial([2.0])", "D(0.5)"),
    "spline": (SCIPY, "interpolate.CubicSpline([0, 1, 2], [2, 2, 2])", "D(0.5)"),
    "distribution": (SCIPY, "stats.norm(0, 2)", "D.std()"),
}


@pytest.mark.parametrize("is_passed", [False, True], ids=["global", "passed"])
@pytest.mark.parametrize(("start", "data", "two"), TWOS.values(), ids=TWOS)
def test_no_number_stands_in_for_data_of_any_kind(blame, start, data, two, is_passed):
    if start == SCIPY:
        pytest.importorskip("scipy")
    found = blame(data, f"{two} * np.sum(np.sin(x))", SINES, is_passed, start)
    assert "D" in found.fix or (not found.edits and "`D`" in found.unmended and found.source == [SINES])


@pytest.mark.parametrize(("start", "data", "two"), TWOS.values(), ids=TWOS)
def test_a_right_number_is_confirmed_with_other_data_of_any_kind(blame, start, data, two):
    if start == SCIPY:
        pytest.importorskip("scipy")
    found = blame(data, f"{two} * np.sum(np.sin(7 * x))", f"s = {two}; return s * np.cos(7 * x)", start=start)
    assert ("7 * " in found.fix.partition("cos")[0], found.fails_with, found.unmended) == (True, [], "")


def test_a_number_is_not_dropped_for_the_size_of_a_collection(blame):
    value = "np.mean([np.sum((x - v) ** 2) for v in D.values()])"
    found = blame("{'a': 0.3, 'b': 1.1}", value, "return sum(2 * (x - v) for v in D.values())")
    assert "len(D)" in found.fix or not found.edits


def test_an_operator_is_not_changed_for_entries_that_are_signs(blame):
    data = "np.resize([1j, -1j, 1j], 12)"
    value = "np.sum(np.sin(x) * np.imag(np.conj(D)))"
    found = blame(data, value, "return np.cos(x) * np.imag(1 / (1 / D))")
    assert not any("`D`" in each for each in found.fails_with)


def test_a_derivative_may_assume_its_labels(blame):
    value = "np.mean(np.logaddexp(0, (1 - 2 * D) * x))"
    found = blame("np.arange(12) % 2", value, "return 1 / (1 + np.exp(-x)) - D")
    assert "len(" in found.fix or "size" in found.fix
    assert "`D`" not in str([found.fails_with, found.unmended])


def test_an_exponent_gets_no_warning_about_symmetry(blame):
    data = "np.subtract.outer(np.arange(12), np.arange(12)) ** 2 / 70"
    found = blame(data, "x**3 @ D @ x**3 / 6", "return x * (D @ x**3)")
    assert (found.fix.strip(), found.fails_with) == ("return x**2 * (D @ x**3)", [])


@pytest.mark.parametrize("package", ["torch", "jax.numpy"])
def test_a_frameworks_global_array_is_varied(module, package):
    xp = pytest.importorskip(package)
    model = module(f"""
        import {package} as xp
        DOSE = xp.asarray(np.arange(12) % 2)
        def f(x):
            return xp.sum(DOSE**2 * xp.sin(x))
        def gradient(x):
            return xp.cos(x)
    """)
    fix = adcheck.check(model.f, xp.asarray(X), gradient=model.gradient).explain().blame.fix
    assert "DOSE**2" in fix
