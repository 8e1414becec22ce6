"""An edit that is right only at this point, size or constant is not offered."""

import inspect

import numpy as np
import pytest

import adcheck

X = np.array([0.7, -1.3, 0.4, 1.9])


def fix_of(model, *args, **keywords):
    return adcheck.check(model.f, *args, gradient=model.gradient, **keywords).explain().blame.fix.strip()


def test_a_size_is_not_written_as_a_number(module):
    model = module("def f(x):\n    return np.mean(np.sin(x))\ndef gradient(x):\n    return np.cos(x)")
    assert fix_of(model, X[:2]) == "return np.cos(x) / x.size"


def test_a_number_is_not_written_as_a_size(module):
    model = module("def f(x):\n    return np.sum(x**4)\ndef gradient(x):\n    return x**3")
    assert fix_of(model, X) == "return 4 * x**3"


def test_the_axes_of_a_square_array_are_told_apart(module):
    model = module("def f(x):\n    return np.sin(x).mean(1).sum()\ndef gradient(x):\n    return np.cos(x)")
    assert fix_of(model, X.reshape(2, 2)) == "return np.cos(x) / x.shape[1]"


@pytest.mark.parametrize(
    ("start", "parameter", "name", "constants"),
    [
        ("", ", k", "k", {"k": 2.0}),
        ("", ", k", "k", {"k": 2}),
        ("", ", k=0.5", "k", {}),
        ("K = 2.0", "", "K", {}),
        ("K = 2", "", "K", {}),
        ("class C: k = 0.5", "", "C.k", {}),
        ("P = {'k': 2.0}", "", "P['k']", {}),
        ("", ", k", "k", {"k": np.full(4, 2.0)}),
    ],
)
def test_a_constant_is_not_written_as_its_value(module, start, parameter, name, constants):
    model = module(
        f"{start}\ndef f(x{parameter}):\n    return np.sum({name} * np.sin(x))\n"
        f"def gradient(x{parameter}):\n    return np.cos(x)"
    )
    assert fix_of(model, X, constants=constants) in (
        f"return {name} * np.cos(x)",
        f"return np.cos(x) * {name}",
    )


def test_an_edit_that_needs_positive_inputs_is_passed_over(module):
    model = module("def f(x):\n    return np.sum(np.abs(x) ** 3)\ndef gradient(x):\n    return 3 * x")
    assert fix_of(model, np.abs(X)) == "return 3 * x * np.abs(x)"


def test_an_edit_that_needs_a_symmetric_input_is_passed_over(module):
    model = module("""
        def f(A):
            return np.linalg.slogdet(A)[1]
        def gradient(A):
            return -np.linalg.inv(A).T
    """)
    assert fix_of(model, np.array([[2.0, 1], [1, 3]])) == "return np.linalg.inv(A).T"


def test_one_of_two_slips_is_no_fix_though_the_other_hides_at_this_point(module):
    model = module("""
        def f(x):
            return np.sum(np.where(x > 0, x**2, np.arctan(np.sinh(x) ** 3)))
        def gradient(x):
            ahead = x
            behind = 0.3 * x
            return np.where(x > 0, ahead, behind)
    """)
    assert fix_of(model, np.abs(X)) == ""


def test_a_rule_is_not_mended_for_the_one_cotangent_that_it_gets(module):
    model = module("""
        @adcheck.primitive
        def wave(x):
            return np.sin(x)
        adcheck.rrule(wave)(lambda x: (wave(x), lambda dy: (dy * dy * np.sin(x),)))
    """)
    blame = adcheck.check(lambda x: np.sum(model.wave(x)), X).explain().blame
    assert "lambda dy: (dy * np.cos(x),)" in blame.fix


def test_a_factor_is_not_written_as_the_number_of_parameters(module):
    model = module("""
        def f(p):
            return p[0] ** 3 + p[1] * p[2]
        def gradient(p):
            return np.array([p[0] ** 2, p[2], p[1]])
    """)
    assert fix_of(model, X[:3]) == "return np.array([3 * p[0] ** 2, p[2], p[1]])"


def test_a_constant_that_the_derivative_cannot_name_is_not_made_up(module):
    other = module("K = 2.0\ndef f(p):\n    a, b = p\n    return K * np.sin(a) + b")
    model = module("def gradient(p):\n    a, b = p\n    return np.array([np.cos(a), 1.0])")
    assert adcheck.check(other.f, X[:2], gradient=model.gradient).explain().blame.fix == ""


def test_a_constant_that_was_computed_from_another_does_not_hold_back_a_right_edit(module):
    model = module("""
        SIGMA = 0.4
        RATE = 1 / SIGMA
        def f(x):
            return np.sum(np.sin(x) / SIGMA + x**2)
        def gradient(x):
            return RATE * np.cos(x) - 2 * x
    """)
    assert fix_of(model, X) == "return RATE * np.cos(x) + 2 * x"


@pytest.mark.parametrize(
    ("start", "parameter", "test", "constants"),
    [
        ("", ", train", "train", {"train": True}),
        ("", ", train=True", "train", {}),
        ("class C: training = True", "", "C.training", {}),
        ("", ", mode", "mode == 'train'", {"mode": "train"}),
        ("", ", mode", "mode is not None", {"mode": "train"}),
    ],
)
def test_an_edit_does_not_break_a_branch_that_was_right(module, start, parameter, test, constants):
    model = module(f"""
        {start}
        def f(x, mask, keep{parameter}):
            return np.sum(np.sin(x * mask / keep if {test} else x))
        def gradient(x, mask, keep{parameter}):
            d = np.cos(x * mask / keep if {test} else x)
            if {test}:
                d = d * mask
            return d
    """)
    constants = {"mask": np.array([1.0, 0, 1, 1]), "keep": 0.8, **constants}
    assert fix_of(model, X, constants=constants) == "d = d * mask / keep"


@pytest.mark.parametrize("count", [2, 10])
def test_equal_counts_are_not_written_as_their_value(module, count):
    model = module(
        "def f(x, n):\n    return np.sum(np.sin(x) / n)\ndef gradient(x, n):\n    return np.cos(x)"
    )
    assert fix_of(model, X, constants={"n": np.full(4, count)}) == "return np.cos(x) / n"


@pytest.mark.parametrize(
    ("order", "returned"), [([3, 2, 1, 0], "d"), ([1, 2, 0], "d[p]"), ([1, 3, 0, 2], "d")]
)
def test_an_edit_holds_for_any_permutation(module, order, returned):
    model = module(f"""
        def f(x, p, w):
            return np.sum(w * np.sin(x[p]))
        def gradient(x, p, w):
            d = w * np.cos(x[p])
            return {returned}
    """)
    x = X[: len(order)]
    assert fix_of(model, x, constants={"p": np.array(order), "w": np.exp(x)}).endswith("[np.argsort(p)]")


def test_an_inverse_that_was_computed_beforehand_does_not_hold_back_a_right_edit(module):
    model = module("""
        def f(x, p, back, w):
            return np.sum(w * x[p] ** 2)
        def gradient(x, p, back, w):
            return (w * x[p])[back]
    """)
    order = np.array([1, 3, 0, 2])
    assert "2 * " in fix_of(model, X, constants={"p": order, "back": np.argsort(order), "w": np.exp(X)})


def test_an_axis_is_counted_as_the_function_counts_it(module):
    model = module("def f(x):\n    return np.sin(x).mean(-1).sum()\ndef gradient(x):\n    return np.cos(x)")
    assert fix_of(model, X.reshape(2, 2)) == "return np.cos(x) / x.shape[-1]"


def test_an_axis_that_is_an_argument_is_named(module):
    model = module("""
        @adcheck.primitive
        def pool(x, axis):
            return x.mean(axis)
        @adcheck.rrule(pool)
        def rule(x, axis):
            return x.mean(axis), lambda dy: (np.expand_dims(dy, axis) * np.ones_like(x), adcheck.NoTangent())
    """)
    blame = adcheck.check(lambda x: np.sin(model.pool(x, 0)).sum(), np.outer(X[:3], X)).explain().blame
    assert "/ x.shape[axis]" in blame.fix


def test_an_adjoint_solve_does_not_lean_on_a_symmetric_constant(module):
    model = module("""
        def f(b, K):
            return np.sum(np.linalg.solve(K, b) ** 2)
        def gradient(b, K):
            u = np.linalg.solve(K, b)
            return 2 * u
    """)
    K = np.exp(np.outer(X, X) / 9) + np.eye(4)
    (edit,) = adcheck.check(model.f, X, constants={"K": K}, gradient=model.gradient).explain().blame.edits
    mended = module(inspect.getsource(model.gradient).replace(edit.old, edit.new))
    assert adcheck.check(model.f, X, constants={"K": np.tril(K)}, gradient=mended.gradient).status == "pass"


def test_equal_counts_in_a_global_are_not_written_as_their_value(module):
    model = module("""
        N = np.full(4, 2)
        def f(x):
            return np.sum(np.sin(x) / N)
        def gradient(x):
            return np.cos(x)
    """)
    assert fix_of(model, X) == "return np.cos(x) / N"


def test_a_derivative_that_assumes_symmetry_is_still_mended(module):
    model = module("def f(x, K):\n    return x @ K @ x / 2\ndef gradient(x, K):\n    return -K @ x")
    assert fix_of(model, X, constants={"K": np.exp(np.outer(X, X))}) == "return K @ x"


def test_an_edit_says_what_it_does_not_hold_for(module):
    model = module("def f(x, K):\n    return x @ K @ x\ndef gradient(x, K):\n    return 3 * K @ x")
    explained = adcheck.check(
        model.f, X, constants={"K": np.outer(X, X) + np.eye(4)}, gradient=model.gradient
    ).explain()
    assert "an unsymmetric `K`" in explained.blame.fails_with
    assert "still wrong with" in str(explained) and "2 * K @ x" in explained.blame.fix


@pytest.mark.parametrize(
    ("start", "name"),
    [
        ("import collections; P = collections.namedtuple('P', 'mass')(2.0)", "P.mass"),
        ("P = (3.0, 2.0)", "P[1]"),
        ("P = [0.5, 0.5]", "P[1]"),
        ("P = {'h': ((3, 2),)}", "P['h'][0][1]"),
        ("P = np.array([3.0, 2.0])", "P[1]"),
        ("import pandas as pd; P = pd.DataFrame({'x': np.exp(range(4)), 'w': 2.0})", "P['w'].values"),
        ("import pandas as pd; P = pd.DataFrame({'x': np.exp(range(4)), 'w': 2})", "P['w'].values"),
    ],
)
def test_a_number_inside_a_container_is_not_written_as_its_value(module, start, name):
    model = module(
        f"{start}\ndef f(x):\n    return np.sum({name} * np.sin(x))\ndef gradient(x):\n    return np.cos(x)"
    )
    assert name in fix_of(model, X)


@pytest.mark.parametrize("size", [8, 10])
@pytest.mark.parametrize("is_typed_in", [False, True])
def test_a_count_that_must_divide_a_size_is_varied(module, size, is_typed_in):
    model = module("""
        def f(x, k):
            return np.sum(x.reshape(-1, k).mean(1) ** 2)
        def gradient(x, k):
            return np.repeat(2 * x.reshape(-1, k).mean(1), k)
        def check(x):
            return adcheck.check(lambda x: f(x, 2), x, gradient=lambda x: gradient(x, 2))
    """)
    x = np.sin(np.arange(size))
    fix = model.check(x).explain().blame.fix if is_typed_in else fix_of(model, x, constants={"k": 2})
    assert "/ k" in fix


def test_an_edit_that_needs_an_attribute_to_be_one_says_so(module):
    model = module("""
        class Layer:
            pad = 1
        def f(x):
            return np.sum(np.cumsum(np.pad(x, Layer.pad)) ** 2)
        def gradient(x):
            d = np.cumsum(2 * np.cumsum(np.pad(x, Layer.pad))[::-1])[::-1]
            return d[: len(x)]
    """)
    blame = adcheck.check(model.f, X, gradient=model.gradient).explain().blame
    assert "pad" in blame.fix or "another value of `pad`" in blame.fails_with


@pytest.mark.parametrize("mode", ["mean", "sum"])
def test_an_edit_that_both_branches_need_is_made_outside_them(module, mode):
    model = module(f"""
        class Loss:
            reduction = {mode!r}
        def f(x):
            each = np.sin(x) * np.exp(x)
            return each.mean() if Loss.reduction == "mean" else each.sum()
        def gradient(x):
            d = np.sin(x) + np.cos(x)
            if Loss.reduction == "mean":
                d = d / x.size
            else:
                d = d
            return d
    """)
    blame = adcheck.check(model.f, X, gradient=model.gradient).explain().blame
    assert blame.line in (8, 13) and "np.exp(x)" in blame.fix and not blame.fails_with
