"""Each part of a check is recorded on its own, so that a known failure in one hides nothing in another."""

from pathlib import Path

import pytest

import adcheck
from adcheck.baseline.changes import changes_in
from adcheck.baseline.running import measured_call
from adcheck.baseline.updating import updated_entry

GREEN = (0, "")
SEARCH = "function: model:f\ngradient: model:g\ninputs: {x: [1, 2, 3]}\nsearch: {trials: 50}\n"
CUBES = """
def f(x): return np.sum(np.abs(x) ** 3)
def g(x): return 3 * x * np.abs(x)
def h(x): return np.diag(6 * np.abs(x))
"""


@pytest.mark.parametrize("known", ["6.1 * np.abs(x)", "6 * np.absolut(x)", "6 * x"])
def test_a_gradient_is_searched_beside_a_known_hessian(edited, known):
    judge = edited(SEARCH + "hessian: model:h", CUBES.replace("6 * np.abs(x)", known))
    assert judge("3 * x * np.abs(x)", "np.abs(3 * x) * x") == GREEN
    assert "it now fails when x has its signs flipped" in judge("x * np.abs(x)", "x * x")[1]


def test_a_hessian_is_searched_beside_a_known_gradient(edited):
    judge = edited(SEARCH + "hessian: model:h", CUBES.replace("3 * x", "3.1 * x"))
    assert "it now fails when" in judge("6 * np.abs(x)", "6 * x")[1]


MEANS = """
def f(x, mean=False): return np.sum(x**3) / (x.size if mean else 1)
def g(x, mean=False):
    pass
    return 3.0001 * x * x if not mean else 3.0002 * x * x / x.size
"""


def test_the_trials_of_a_known_wrong_gradient_are_pinned(edited, project, record, gate):
    judge = edited(SEARCH + "options: {mean: [false, true]}", MEANS)
    assert judge("3.0001 * x * x", "x**2 * 3.0001") == GREEN
    assert "has other numbers when mean=True" in judge("x / x.size", "x")[1]
    assert "has other numbers when" in judge("3.0001 * x * x", "3.0001 * x * abs(x)")[1]
    said = judge("pass", "assert x.shape == (3,)")[1]
    assert "since its derivative raises" in said and "other numbers" not in said
    assert judge("3.0001 * x * x if not mean else 3.0002", "3 * x * x if not mean else 3") == GREEN


def test_a_pinned_trial_may_be_mended_and_then_stays_so(edited, record, gate, project):
    judge = edited(SEARCH + "options: {mean: [false, true]}", MEANS.replace("3.0002", "4"))
    code = Path("model.py").read_text()
    assert judge("4 * x", "3 * x") == GREEN
    record("a.yaml")
    project.write("model.py", code)
    assert "has other numbers when mean=True" in str(gate("a.yaml"))


def test_an_input_with_pinned_trials_may_be_renamed(edited, project, gate):
    edited(SEARCH.replace("50", "150"), CUBES.replace("3 * x", "3.1 * x"))
    project.write("model.py", Path("model.py").read_text().replace("x", "w"))
    assert gate(project.write("a.yaml", SEARCH.replace("50", "150").replace("{x:", "{w:")))[0] == 0


OPERATOR = """
from scipy.sparse.linalg import LinearOperator
def f(x): return np.cumsum(x**2)
def J(x):
    return LinearOperator(
        (3, 3),
        dtype=float,
        matvec=lambda v: np.cumsum(2 * x * v.ravel()),
        rmatvec=lambda v: 2 * x * np.cumsum(v.ravel()[::-1])[::-1],
        matmat=lambda V: np.cumsum(2 * x[:, None] * V, 0),
        rmatmat=lambda V: 2 * x[:, None] * np.cumsum(V[::-1], 0)[::-1],
    )
"""
FAULTS = {
    "matvec": ("(2 * x * v", "(7 * x * v"),
    "rmatvec": ("v: 2 * x", "v: 2.1 * x"),
    "matmat": ("* V, 0)", "* V, 1)"),
    "rmatmat": ("V: 2 * x", "V: 3 * x"),
}


@pytest.mark.parametrize("known", [*FAULTS, "raises"])
def test_no_product_of_an_operator_hides_another(edited, known):
    pytest.importorskip("scipy")
    code = OPERATOR.replace(*FAULTS.get(known, ("v: 2 * x", "v: 2 * x[5]")))
    judge = edited("function: model:f\njacobian: model:J\ninputs: {x: [0.5, 0.7, 1]}", code)
    assert judge("x * v.ravel()", "v.ravel() * x") == GREEN
    for name in set(FAULTS) - ({"rmatvec", "rmatmat"} if known == "raises" else {known}):
        assert judge(*FAULTS[name])[0] == 1, name


def test_a_known_wrong_vjp_must_stay_linear_and_fresh(edited):
    judge = edited(
        "function: model:f\nvjp: model:v\ninputs: {x: [0.5, 0.7, 1]}",
        "kept = {}\ndef f(x): return x**2\ndef v(x, g): return 2.1 * x * g",
    )
    assert "when its cotangent is large" in judge("* g", "* np.clip(g, -1e4, 1e4)")[1]
    assert judge("2.1 * x", "2.1 * kept.setdefault(0, x)")[0] == 1


KERNEL = """
import torch
class K(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        K.last = x
        return x**3
    @staticmethod
    def backward(ctx, g):
        (x,) = ctx.saved_tensors
        slope = 3 * x * x
        return slope * g
f = K.apply
"""
TORCH = "function: model:f\nbackends: [torch]\ninputs: {x: [[0.5, 1, 1.5], [2, 2.5, 3]]}\n"
BREACHES = {
    "wrong": ("= 3 *", "= 3.01 *"),
    "another call comes before its backward": ("(x,) = ctx.saved_tensors", "x = K.last"),
    "input 0 is a slice": ("* x * x", "* x * x.as_strided(x.shape, (3, 1))"),
    "its cotangent is shared": ("slope * g", "g.mul_(slope) if g.is_contiguous() else slope * g"),
}


def result_of(code):
    """In this process, since a new one would import torch for each edit."""
    torch, names = pytest.importorskip("torch"), {}
    exec(code, names)
    x = torch.tensor([[0.5, 1, 1.5], [2, 2.5, 3]], dtype=torch.float64, requires_grad=True)
    return measured_call(lambda: adcheck.check(names["f"], x), {})


@pytest.mark.parametrize("known", BREACHES)
def test_no_condition_hides_another(known):
    code = KERNEL.replace(*BREACHES[known])
    entry = updated_entry(result_of(code), None)

    def regressions(old, new):
        changes = changes_in(result_of(code.replace(old, new)), entry)
        return "; ".join(each.message for each in changes if each.kind == "regression")

    assert not regressions("x**3", "x * x**2") and not regressions(*BREACHES[known][::-1])
    for words in set(BREACHES) - {known, "wrong"}:
        assert f"now fails when {words}" in regressions(*BREACHES[words])


def test_a_known_hessian_hides_no_detached_cotangent(edited):
    judge = edited(TORCH + "order: 2", KERNEL.replace("x * x", "x * x.detach()"))
    assert judge("slope * g", "g * slope") == GREEN
    assert "slope in its cotangent" in judge("slope * g", "slope * g.detach()")[1]


def test_a_known_failure_hides_no_rule_that_stops_running(edited):
    judge = edited(
        TORCH,
        KERNEL.replace("f = K.apply", "")
        + KERNEL.replace("K", "L").replace("= 3 *", "= 4 *").replace("f = L.apply", "")
        + "def f(x): return K.apply(x) + L.apply(x)",
    )
    assert "no longer runs the custom rule of model.K" in judge("K.apply(x)", "x**3")[1]
