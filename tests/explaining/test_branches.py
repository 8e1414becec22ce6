"""An edit holds in the branches, weights and masks that the given point does not show, or says otherwise."""

import numpy as np
import pytest

import adcheck

X = np.array([0.1, 0.2, -0.3, 0.15])


def source_of(value, lines):
    body = "\n    ".join(lines.split("; "))
    return f"def f(x, y):\n    return {value}\ndef gradient(x, y):\n    {body}"


def blame_of(model, y=(1.0, 2.0, 3.0, 5.0)):
    return adcheck.check(model.f, X, constants={"y": np.array(y)}, gradient=model.gradient).explain().blame


def new_lines(blame):
    return [each.new.strip() for each in blame.edits]


@pytest.mark.parametrize(
    ("value", "lines", "fixes"),
    [
        (
            "np.mean(np.where(abs(x) < 1, x**2 / 2, abs(x) - 0.5))",
            "g = 0 * x; for i, r in enumerate(x):;     if abs(r) < 1:;         g[i] = r;     else:"
            ";         g[i] = np.sign(r); return g",
            ["return g / len(x)"],
        ),
        (
            "np.mean(np.where(x > 20, x, np.sin(x)))",
            "c = np.cos(x); return np.where(x > 20, 1, c)",
            ["return np.where(x > 20, 1, c) / x.size"],
        ),
        (
            "np.sum(np.where(x > 20, x, 2 * np.sin(x)))",
            "c = np.cos(x); return np.where(x > 20, 1, c)",
            ["c = 2 * np.cos(x)"],
        ),
        (
            "np.sum(np.maximum(x - 100, 0) ** 2 + np.minimum(x, 0) ** 2)",
            "g = np.maximum(x - 100, 0); g += np.minimum(x, 0); return g",
            ["return 2 * g"],
        ),
        (
            "np.sum(x**2 + 10 * np.maximum(x - 100, 0) ** 2 + 10 * np.minimum(x, 0) ** 2)",
            "g = 2 * x; g += 10 * np.maximum(x - 100, 0); g += 10 * np.minimum(x, 0); return g",
            ["g += 20 * np.maximum(x - 100, 0)", "g += 20 * np.minimum(x, 0)"],
        ),
    ],
    ids=["if", "where", "inside one", "outside two", "inside two"],
)
def test_an_edit_holds_beyond_a_far_threshold(module, value, lines, fixes):
    blame = blame_of(module(source_of(value, lines)))
    assert (new_lines(blame), blame.fails_with, blame.unmended) == (fixes, [], "")


def test_a_branch_that_stays_wrong_is_named(module):
    model = module(
        source_of("np.sum(np.where(x > 20, x**1.7, np.sin(x)))", "return np.where(x > 20, 1, -np.cos(x))")
    )
    assert blame_of(model).fails_with == ["`x > 20` true"]


def test_an_edit_outside_a_branch_that_no_point_takes_is_preferred(module):
    model = module(
        source_of(
            "np.mean(np.where(x > 1e30, x, np.sin(x)))", "c = np.cos(x); return np.where(x > 1e30, 1, c)"
        )
    )
    blame = blame_of(model)
    assert new_lines(blame) == ["return np.where(x > 1e30, 1, c) / x.size"]
    assert "not confirmed with `x > 1e30` true" in blame.unmended
    assert "`c = np.cos(x) / x.size` passes too" in blame.unmended


@pytest.mark.parametrize("mask", ["~np.isnan(y)", "y > 0", "y != -100", "~np.isin(y, [70, 90])"])
def test_a_mask_that_keeps_everything_is_counted(module, mask):
    model = module(
        source_of(f"np.mean((x - y)[{mask}] ** 2)", f"ok = {mask}; return 2 * np.where(ok, x - y, 0)")
    )
    blame = blame_of(model)
    assert new_lines(blame) == ["return 2 * np.where(ok, x - y, 0) / ok.sum()"]
    assert ("passes too" in blame.unmended) == ("isin" in mask)


def test_a_mask_is_not_counted_where_the_function_takes_the_size(module):
    model = module(
        source_of("np.nansum((x - y) ** 2) / x.size", "ok = ~np.isnan(y); return 2 * np.where(ok, x - y, 0)")
    )
    blame = blame_of(model)
    assert (new_lines(blame), blame.unmended) == (["return 2 * np.where(ok, x - y, 0) / x.size"], "")


@pytest.mark.parametrize(
    ("weights", "value", "lines", "fix"),
    [
        (np.ones(4), "np.sum(w * x**2) / np.sum(w)", "return 2 * w * x", "return 2 * w * x / np.sum(w)"),
        (np.ones(4, int), "np.sum(w * x**2) / np.sum(w)", "return 2 * w * x", "return 2 * w * x / np.sum(w)"),
        (
            np.zeros(4),
            "np.mean(np.sin(x)) + np.sum(w * x**2)",
            "fit = np.cos(x); return fit + 2 * w * x",
            "fit = np.cos(x) / x.size",
        ),
    ],
    ids=["ones", "counts", "zeros"],
)
def test_an_attribute_that_is_one_number_throughout_is_varied(module, weights, value, lines, fix):
    model = module(source_of(value, lines).replace("w", "W.w") + "\nclass Weights: pass\nW = Weights()")
    model.W.w = weights
    assert new_lines(blame_of(model)) == [fix.replace("w", "W.w")]


def test_counts_that_are_all_zero_are_varied(module):
    model = module("""
        COUNTS = np.zeros(4, int)
        def f(x):
            return np.sum((COUNTS + 1) * np.sin(x))
        def gradient(x):
            return np.cos(x) * COUNTS
    """)
    assert "COUNTS" in adcheck.check(model.f, X, gradient=model.gradient).explain().blame.fix
