"""An edit holds for the program's other settings: derived values follow theirs, and options are tried."""

import numpy as np
import pytest

import adcheck

X = np.array([0.7, -1.3, 0.4])
RNG = np.random.default_rng(0)
DATA = {"A": RNG.normal(size=(7, 3)), "y": RNG.normal(size=7)}


def blame_of(model, **constants):
    return adcheck.check(model.f, X, constants=constants, gradient=model.gradient).explain().blame


HOLDERS = {
    "attribute": """
class Model:
    def __init__(self, width):
        self.sigma, self.var = width, {}
    def f(self, x):
        return np.sum(np.tanh(x)) / self.sigma**2
    def gradient(self, x):
        return {} / self.var
f, gradient = (model := Model(1.0)).f, model.gradient
""",
    "global": """
width = 1.0
var = {}
def f(x):
    return np.sum(np.tanh(x)) / width**2
def gradient(x):
    return {} / var
""",
    "closure": """
def make(width):
    var = {}
    def f(x):
        return np.sum(np.tanh(x)) / width**2
    def gradient(x):
        return {} / var
    return f, gradient
f, gradient = make(1.0)
""",
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("slip", ["(1 + np.tanh(x)**2)", "(1 - np.tanh(x)**3)"])
def test_a_derived_value_is_varied_along_with_its_source(module, holder, slip):
    model = module(HOLDERS[holder].format("width**2", slip))
    before = model.gradient(X)
    blame = blame_of(model)
    assert blame.fix.strip().replace("self.", "") == "return (1 - np.tanh(x)**2) / var"
    assert not blame.unmended and not blame.fails_with
    assert (model.gradient(X) == before).all()


def test_a_value_is_derived_in_a_scenario_too(explain):
    code = HOLDERS["global"].format("width**2", "(1 - np.tanh(x)**3)")
    result = explain(code, "gradient: gradient\ninputs: {x: [0.5, -1.0, 2.0]}")
    assert "+ return (1 - np.tanh(x)**2) / var" in str(result.result)


def test_no_edit_makes_up_for_a_value_whose_formula_is_not_seen(module):
    blame = blame_of(module(HOLDERS["global"].format("pow(width, 2)", "(1 + np.tanh(x)**2)")))
    assert blame.fix.strip() == "return (1 - np.tanh(x)**2) / var"


PASSED = """
def f(x, a, b):
    return np.sum(np.sin(x) * a{})
def gradient(x, a, b):
    return {}np.cos(x) * b
"""


def test_a_twin_among_the_constants_is_named(module):
    blame = blame_of(module(PASSED.format("**2", "-")), a=2.0, b=4.0)
    assert blame.fix.strip() == "return np.cos(x) * b" and "other constants" in blame.unmended


def test_a_plain_edit_that_needs_no_twin_is_preferred(module):
    assert blame_of(module(PASSED.format("", "")), a=2.0, b=-2.0).fix.strip() == "return np.cos(x) * a"


RULE = """
import torch
class Rule(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, t, rate, bias=None):
        h = x / t
        z = h if bias is None else h + bias
        ctx.save_for_backward(x, h, z)
        ctx.rate = rate
        return torch.sin(z)
    @staticmethod
    def backward(ctx, g):
        x, h, z = ctx.saved_tensors
        return {}, None, None, None
"""


@pytest.mark.parametrize(
    ("t", "slip", "right"),
    [
        (1.0, "-g * torch.cos(z) * ctx.rate", "g * torch.cos(z) * ctx.rate"),
        (1.0, "g * torch.cos(g)", "g * torch.cos(z)"),
    ],
)
def test_a_rule_is_mended_in_its_backward(module, t, slip, right):
    torch = pytest.importorskip("torch")
    source = RULE.format(slip)
    model = module(source if "rate" in slip else source.replace("x / t", "x * 1"))
    result = adcheck.check(lambda x: model.Rule.apply(x, t, 1 / t, None), torch.tensor(X))
    assert result.explain().blame.fix.strip() == f"return {right}, None, None, None"


OFFSET = """
def f(x, A, y, offset=None):
    eta = A @ x
    lin = eta if offset is None else {0}
    return np.sum(np.exp(lin) - y * lin)
def gradient(x, A, y, offset=None):
    eta = A @ x
    lin = eta if offset is None else {0}
    return A.T @ (np.exp(y) - y)
"""


@pytest.mark.parametrize("given", [{}, {"offset": None}])
def test_an_option_that_is_none_is_given_a_value(module, given):
    blame = blame_of(module(OFFSET.format("eta + offset")), **DATA, **given)
    assert blame.fix.strip() == "return A.T @ (np.exp(lin) - y)" and not blame.unmended


def test_a_branch_on_an_option_that_cannot_be_guessed_is_named(module):
    blame = blame_of(module(OFFSET.format("eta + offset.shift")), **DATA)
    assert blame.fix and "`offset is None` false" in blame.unmended


def test_a_number_that_may_be_an_array_becomes_one(module):
    model = module("""
def f(x, lam):
    lam = np.full(x.shape, lam) if np.isscalar(lam) else lam
    return np.sum(lam * np.diff(x, append=0)**2)
def gradient(x, lam):
    d = 2 * np.diff(x, append=0)
    g = -d
    g[1:] += d[:-1]
    return g
""")
    assert "d = " in blame_of(model, lam=0.7).fix


def test_real_data_beside_a_fourier_transform_becomes_complex(module):
    model = module("""
def f(x, H):
    return 0.5 * np.sum(np.abs(np.fft.fft(x) * H - 1j)**2)
def gradient(x, H):
    r = np.fft.fft(x) * H - 1j
    return len(x) * np.fft.ifft(r).real
""")
    assert "H.conj()" in blame_of(model, H=DATA["y"][:3]).fix


BATCHES = """
A = np.random.default_rng(0).normal(size=(7, 3))
batches, penalties = [(A, np.cos(A[:, 0]))], []
def f(x):
    return sum(np.mean((A @ x - y)**2) for A, y in batches) + sum(c * x @ x for c in penalties)
def gradient(x):
    g = np.zeros_like(x)
    for A, y in batches:
        g += 2 * A.T @ (A @ x - y)
    for c in penalties:
        g += 2 * c * x
    return g
"""


def test_a_loop_of_one_pass_gets_another_and_one_of_none_is_named(module):
    blame = blame_of(module(BATCHES))
    assert blame.fix.strip().startswith("g += 2 * A.T @ (A @ x - y) / ")
    assert blame.unmended == "It was not confirmed with more items in `penalties`."


def test_a_function_that_is_unpacked_and_never_used_is_named(module):
    model = module("""
LINKS = {"log": (np.exp, np.exp)}
def f(x, A, y):
    return 0.5 * np.sum((LINKS["log"][0](A @ x) - y)**2)
def gradient(x, A, y):
    inverse, slope = LINKS["log"]
    mu = inverse(A @ x)
    return A.T @ (mu - y)
""")
    assert "`slope`" in blame_of(model, **DATA).unmended


def test_a_subclass_that_overrides_what_the_edit_leans_on_is_named(module):
    model = module("""
class Poisson:
    def mean(self, eta):
        return np.exp(eta)
    def f(self, x, A, y):
        return 0.5 * np.sum((self.mean(A @ x) - y)**2)
    def gradient(self, x, A, y):
        mu = self.mean(A @ x)
        return A.T @ (mu - y)
class Square(Poisson):
    def mean(self, eta):
        return 1 + eta**2
""")
    assert "Square" in blame_of(model.Poisson(), **DATA).unmended
