"""Which edit is offered, and how it reads."""

import numpy as np
import pytest
from mending import attempt
from mutator import derivatives, slips

import adcheck
from adcheck.explaining.mending.state import State

RNG = np.random.default_rng(0)
X, SQUARE = RNG.normal(size=5), RNG.normal(size=(4, 4))


def blame_of(model, *args, **keywords):
    claims = {key: getattr(model, key) for key in ("gradient", "jacobian", "vjp") if hasattr(model, key)}
    return adcheck.check(model.f, *args, **claims, **keywords).explain().blame


@pytest.mark.parametrize(
    ("body", "wrong", "right"),
    [
        ("x**3", "2 * x**2", "3 * x**2"),
        ("x**3", "3*x*x*x", "3*x*x"),
        ("1 / (1 + x**2)", "-2 * x / (1 + x**2)  # naïve", "-2 * x / (1 + x**2) ** 2  # naïve"),
        ("np.cos(x) + x", "1 + np.sin(x)", "1 - np.sin(x)"),
        ("np.exp(a * x)", "np.exp(a * x)", "a * np.exp(a * x)"),
        ("np.exp(-x / a)", "-np.exp(-x) / a", "-np.exp(-x / a) / a"),
        ("np.sin(x) + a * x**2", "np.cos(x) + 2 * a", "np.cos(x) + 2 * a * x"),
        ("np.sin(x) + a * x**2", "np.cos(x)", "np.cos(x) + 2 * a * x"),
        ("np.exp(x) * x", "np.exp(x) * 1.0 + x", "np.exp(x) * (1.0 + x)"),
        ("x**2 / (2 * a)", "x * a", "x / a"),
        ("np.exp(x) / len(x)", "np.exp(x)", "np.exp(x) / len(x)"),
        ("np.maximum(x, 0) ** 2", "2 * x", "2 * x * (x > 0)"),
        ("np.exp(x)", "np.log(x)", "np.exp(x)"),
        ("np.tanh(x)", "1 - np.tanh(x)", "1 - np.tanh(x) ** 2"),
        ("0.35 * x**2", "0.75 * x", "0.7 * x"),
    ],
)
def test_the_edit_reads_as_a_person_would_write_it(module, body, wrong, right):
    model = module(f"def f(x, a):\n    return np.sum({body})\ndef gradient(x, a):\n    return {wrong}")
    blame = blame_of(model, X, constants={"a": 1.7})
    assert (blame.line, blame.fix) == (5, f"    return {right}")
    assert blame.points >= 3 and blame.file.endswith("model0.py")


@pytest.mark.parametrize(
    ("body", "wrong", "right"),
    [
        ("np.sum((A @ x) ** 2) / 2 + np.sum(x**3)", "3 * x**2", "3 * x**2 + A.T @ (A @ x)"),
        ("np.sum(np.cosh(A[0] * x + 1))", "A[0]", "A[0] * np.sinh(A[0] * x + 1)"),
        ("x @ x / 2 + np.exp(np.sum(x))", "np.exp(np.sum(x))", "np.exp(np.sum(x)) + x"),
    ],
)
def test_a_lost_part_is_built_from_what_the_function_has(module, body, wrong, right):
    model = module(f"def f(x, A):\n    return {body}\ndef gradient(x, A):\n    return {wrong}")
    assert blame_of(model, X[:4], constants={"A": SQUARE}).fix == f"    return {right}"


def test_one_line_of_a_long_statement_is_edited(module):
    model = module("""
        def f(x):
            return np.sum(np.sin(x) - x**3 + np.exp(x))
        def gradient(x):
            return (
                np.cos(x)  # the wave
                + 3 * x**2  # the cubic
                + np.exp(x)
            )
    """)
    blame = blame_of(model, X)
    assert (blame.line, blame.fix) == (7, "        - 3 * x**2  # the cubic")


def test_a_helper_is_named_and_not_its_caller(module):
    model = module("""
        class Model:
            def __slope(self, x):
                return 1 - np.tanh(x)
            def gradient(self, x):
                return x * self.__slope(x) + np.tanh(x)
        def f(x):
            return x @ np.tanh(x)
        gradient = Model().gradient
    """)
    (edit,) = blame_of(model, X).edits
    assert (edit.line, edit.function, edit.new.strip()) == (4, "__slope", "return 1 - np.tanh(x) ** 2")


def test_a_factor_that_only_the_function_closes_over_is_found(module):
    model = module("""
        def make(k):
            return lambda x: k * np.sum(np.sin(x)), lambda x: np.cos(x)
        f, gradient = make(2.0)
    """)
    assert blame_of(model, X).fix.endswith("np.sin(x)), lambda x: k * np.cos(x)")


def test_a_factor_lost_in_a_recurrence_is_found(module):
    model = module("""
        def f(x):
            h = 0.0
            for each in x:
                h = np.tanh(h + each)
            return h
        def gradient(x):
            hs, g, bar = [0.0], np.zeros(len(x)), 1.0
            for each in x:
                hs.append(np.tanh(hs[-1] + each))
            for t in reversed(range(len(x))):
                local = bar
                g[t] = bar = local
            return g
    """)
    assert blame_of(model, X).fix.strip() == "local = bar * (1 - hs[t + 1] ** 2)"


def test_a_gradient_of_the_wrong_shape_is_mended(module):
    model = module("""
        def f(W, x):
            return np.sum(np.sin(W @ x))
        def gradient(W, x):
            return np.outer(x, np.cos(W @ x))
    """)
    assert "np.outer(np.cos(W @ x), x)" in blame_of(model, SQUARE[:3], constants={"x": X[:4]}).fix


def test_a_returned_gradient_is_mended_and_never_its_value(module):
    model = module("""
        def f(x):
            value = np.sum(x**2)
            return value, x
        gradient = "returned"
    """)
    assert blame_of(model, X).fix == "    return value, 2 * x"


def test_two_slips_are_offered_together_but_neither_as_a_fix(module):
    model = module("""
        def f(p):
            return np.exp(p[0] * p[1]) + np.cos(p[0] ** 3) + np.log(2 + np.sin(p[1]))
        def gradient(p):
            a = p[1] * np.exp(p[0] * p[1]) + 3 * p[0] ** 2 * np.sin(p[0] ** 3)
            b = p[0] * np.exp(p[0] * p[1]) + np.cos(p[1]) / (2 + np.cos(p[1]))
            return np.array([a, b])
    """)
    blame = blame_of(model, X[:2] + 1)
    assert [edit.line for edit in blame.edits] == [5, 6] and blame.fix == ""


def test_where_no_edit_passes_the_line_of_the_wrong_entry_is_named(module):
    model = module("""
        def f(p):
            return p[0] ** 2 + np.arctan(np.exp(np.sinh(p[1]))) + np.sin(p[2])
        def gradient(p):
            da = 2 * p[0]
            db = 0.123 + p[1]
            dc = np.cos(p[2])
            return np.array([da, db, dc])
    """)
    result = adcheck.check(model.f, X[:3], gradient=model.gradient).explain()
    assert (result.blame.line, result.blame.fix, result.blame.edits) == (4, "", [])
    assert [each.source for each in result.blame.suspects] == ["db = 0.123 + p[1]"]
    assert "This line feeds only wrong entries" in str(result) and "may be missing" in str(result)


def test_the_factors_of_a_matrix_product_are_put_in_order(module):
    model = module("""
        @adcheck.primitive
        def inv(A):
            return np.linalg.inv(A)
        @adcheck.frule(inv)
        def rule(t, A):
            B = inv(A)
            return B, -B @ B @ t[0]
    """)
    blame = adcheck.check(lambda A: model.inv(A), np.array([[2, 0.3], [-0.4, 1.5]])).explain().blame
    assert blame.fix.strip() == "return B, -B @ t[0] @ B"


def test_a_forward_rule_with_no_edit_is_narrowed(module, monkeypatch):
    monkeypatch.setattr("adcheck.explaining.mending.mend._Mender._search", lambda *_, **__: None)
    model = module("""
        @adcheck.primitive
        def sines(x):
            return np.sin(x)
        @adcheck.frule(sines)
        def rule(t, x):
            first = np.cos(x[0]) * t[0][0]
            second = x[1] * t[0][1]
            return sines(x), np.array([first, second])
    """)
    blame = adcheck.check(lambda x: model.sines(x), X[:2]).explain().blame
    assert [each.line for each in blame.suspects] == [8]


TIE = """
@adcheck.primitive
def top(x):
    return np.max(x)
@adcheck.rrule(top)
def rule(x):
    is_top = x == top(x)
    return top(x), lambda dy: (dy * is_top,)
def f(x):
    return top(x * np.array({signs})) ** 2
"""


@pytest.mark.parametrize("signs", [[1, 1, 1, 1], [1, -1, 1, 1], [1, 1, -1, -1]])
def test_a_rule_that_counts_a_tie_twice_is_blamed_and_mended(module, signs):
    blame = blame_of(module(TIE.format(signs=signs)), np.array([1.0, 3, 3, 2]) * signs)
    assert (blame.kind, blame.name) == ("rule", "top")
    assert blame.fix.endswith("(dy * is_top / is_top.sum(),)")


def test_a_gradient_that_torch_was_given_as_none_is_filled_in(module):
    torch = pytest.importorskip("torch")
    model = module("""
        import torch
        class Scale(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x, w):
                ctx.save_for_backward(x, w)
                return x * w
            @staticmethod
            def backward(ctx, g):
                x, w = ctx.saved_tensors
                return g * w, None
        f = Scale.apply
    """)
    assert blame_of(model, torch.tensor(X), torch.tensor(X + 1)).fix.strip() == "return g * w, g * x"


@pytest.mark.parametrize(
    ("keys", "fix"),
    [
        ('gradient: "lambda x: x"  # é', 'gradient: "lambda x: 2 * x"  # é'),
        ("gradient: >-\n  lambda x:\n  x", ""),
    ],
)
def test_a_lambda_in_a_scenario(explain, keys, fix):
    blame = explain("def f(x):\n    return x @ x", f"{keys}\ninputs: {{x: [0.5, 1.5]}}").result.blame
    assert blame.fix == fix and "2 * x" in blame.edits[0].new


def test_an_installed_library_is_edited_where_it_is_wrong(module, tmp_path):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "shapes.py").write_text(
        "def area(r):\n    return 3 * r**2\n\ndef slope(r):\n    return 3 * r\n", encoding="utf-8"
    )
    model = module(f"""
        import runpy
        shapes = runpy.run_path({str(folder / "shapes.py")!r}, run_name="shapes")
        def f(x):
            return shapes["area"](x).sum()
        def gradient(x):
            slope = shapes["slope"]
            return slope(x)
    """)
    blame = blame_of(model, X)
    assert (blame.file.rpartition("/")[2], blame.line, blame.fix) == ("shapes.py", 5, "    return 6 * r")


@pytest.mark.parametrize(
    "name", ["poisson", "dense_layer_class", "rrule_norm", "frule_inverse", "softmax_jvp"]
)
def test_random_slips_are_mended(name, tmp_path):
    (right,) = (each for each in derivatives("tuned") if each.name == name)
    attempts = filter(
        None, (attempt(each, right, tmp_path) for each in slips(right, np.random.default_rng(0)))
    )
    assert [next(attempts)[0] >= {"line", "fix"} for _ in range(3)] == [True] * 3


KERNEL = """
import torch
class Norm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w):
        ctx.save_for_backward(x, w)
        return (x.float() * torch.rsqrt(x.float().pow(2).mean(-1, keepdim=True) + 1e-6) * w).to(x.dtype)
    @staticmethod
    def backward(ctx, dy):
        x, w = (each.float() for each in ctx.saved_tensors)
        inv = torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)
        g = dy.float() * w
        dx = g * inv - x * inv**3 * (g * x).mean(-1, keepdim=True)
        dw = (dy.float() * x * inv).sum(0)
        return dx.to(dy.dtype), dw.to(dy.dtype)
def plain(x, w):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * w
f = Norm.apply
"""


@pytest.mark.parametrize(
    ("dtype", "right", "wrong", "line"),
    [
        ("bfloat16", "inv**3", "inv**2", 12),
        ("float16", " * x * inv)", " * x)", 13),
        ("float32", ".mean(-1, keepdim=True)\n        dw", ".sum(-1, keepdim=True)\n        dw", 12),
    ],
)
def test_a_slip_in_a_kernel_is_mended_beside_its_plain_version(module, dtype, right, wrong, line):
    torch = pytest.importorskip("torch")
    model, rng = module(KERNEL.replace(right, wrong)), np.random.default_rng(0)
    x, w = (torch.tensor(rng.normal(size=shape), dtype=getattr(torch, dtype)) for shape in ((32, 64), 64))
    blame = blame_of(model, x, w, against=model.plain)
    assert (blame.name, blame.line, blame.fix) == ("Norm", line + 1, KERNEL.split("\n")[line])


def test_a_hand_written_gradient_is_mended_beside_a_plain_version(module):
    model = module("def f(x):\n    return x @ x\ndef gradient(x):\n    return x")
    assert blame_of(model, X.astype("f"), against=lambda x: np.sum(x**2)).fix == "    return 2 * x"


def test_a_derivative_that_pytest_has_rewritten_is_mended():
    def gradient(x):
        assert x.ndim == 1
        return x

    blame = adcheck.check(lambda x: x @ x, X, gradient=gradient).explain().blame
    assert blame.fix.strip() == "return 2 * x", blame.unmended


def test_the_test_session_is_not_among_what_an_edit_may_vary(request):
    def gradient(x):
        assert request.node.name
        return x

    state = State([gradient])
    assert not (state.settings or state.flags)


def test_a_number_whose_class_takes_other_arguments_is_varied(module):
    model = module("""
        class Quantity(float):
            def __new__(cls, value, unit):
                return super().__new__(cls, value)
        MASS = Quantity(2.0, "kg")
        def f(x):
            return MASS * np.sum(np.sin(x))
        def gradient(x):
            return np.cos(x)
    """)
    assert blame_of(model, X).fix == "    return MASS * np.cos(x)"


@pytest.mark.parametrize(
    ("function", "wrong", "right"),
    [
        ("np.mean(x**2 / 2 - x * w)", "(x - w)", "(x - w) / len(x)"),
        ("np.sum((x @ P) * w)", "0.5 * w @ P.T", "w @ P.T"),
        ("np.sum(w * np.roll(x, lag))", "np.roll(w, lag)", "np.roll(w, -lag)"),
        ("np.sum(w * x)", "w + 1", "w"),
        ("np.sum(np.sin(P @ x))", "c", "c @ P"),
    ],
)
def test_an_edit_has_nothing_to_spare(module, function, wrong, right):
    model = module(f"""
        def f(x, w, P, lag):
            return {function}
        def gradient(x, w, P, lag):
            c = np.cos(P @ x)
            return {wrong}
    """)
    rng = np.random.default_rng(0)
    constants = {"w": rng.normal(size=5), "P": rng.normal(size=(5, 5)), "lag": 1}
    result = adcheck.check(model.f, rng.normal(size=5), constants=constants, gradient=model.gradient)
    assert result.explain().blame.fix.strip() == f"return {right}"


def test_a_lost_entry_of_a_list_is_found(module):
    model = module("""
        def f(x, steps):
            return sum(step * np.sin(k * x).sum() for k, step in enumerate(steps))
        def gradient(x, steps):
            g = 0 * x
            for k in range(len(steps)):
                g = g + k * np.cos(k * x)
            return g
    """)
    result = adcheck.check(
        model.f, np.array([0.3, 1.1]), constants={"steps": [0.05] * 4}, gradient=model.gradient
    )
    assert "steps[k]" in result.explain().blame.fix
