"""An edit is a finding only as far as it was confirmed. Without one, the evidence still narrows the lines."""

import importlib
import sys
import textwrap
import time
from types import SimpleNamespace

import numpy as np
import pytest

import adcheck
from adcheck.explaining.mending import limits
from adcheck.meter import Meter

X = np.array([0.7, -1.3, 0.4, 1.9])


def blame_of(model, x=X, **keywords):
    return adcheck.check(model.f, x, gradient=model.gradient, **keywords).explain().blame


@pytest.fixture
def library(tmp_path, monkeypatch):
    """Imports source as a package that `pip install --target` has put in a folder."""

    def load(source):
        name = f"library_{abs(hash(tmp_path))}"
        for folder in (name, f"{name}-1.0.dist-info"):
            (tmp_path / folder).mkdir()
        text = f"import numpy as np\n{textwrap.dedent(source).strip()}\n"
        (tmp_path / name / "__init__.py").write_text(text, encoding="utf-8")
        (tmp_path / f"{name}-1.0.dist-info/RECORD").write_text(f"{name}/__init__.py,,\n", encoding="utf-8")
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setitem(sys.modules, name, importlib.import_module(name))
        return sys.modules[name]

    return load


PADDING = """
def pad(x, mode):
    if mode == "zero":
        return np.r_[0.0, x]
    return np.r_[x[:1], x]
def f(x):
    return np.sum(np.sin(x[1:]))
def gradient(x):
    return pad(np.cos(x[1:]), "edge")
"""


def test_the_test_of_a_mode_is_not_edited(module, monkeypatch):
    monkeypatch.setattr(limits, "SECONDS_TO_SEARCH", 1.0)
    assert not any("mode" in each.old for each in blame_of(module(PADDING)).edits)


HELPER = """
def weigh(x):
    return 3 * x
def predict(x):
    return weigh(x)
def f(x):
    return np.sum(x**2)
def gradient(x):
    return weigh(x)
"""


def test_a_librarys_helper_that_has_other_callers_is_not_edited(library):
    assert [each.function for each in blame_of(library(HELPER)).edits] == ["gradient"]


SPRING = """
def energy(x, k):
    return np.sum(k * x**2)
def force(x, k):
    return {} * k * x
def gradient_of(x, k):
    return 2 * k * x
"""


@pytest.mark.parametrize(
    ("factor", "value", "claim", "is_edited"),
    [
        (3, "lib.energy(x, K)", "lib.force(x, K)", True),
        (3, "-lib.energy(x, K)", "-lib.force(x, K)", True),
        (2, "-lib.energy(x, K)", "lib.gradient_of(x, K)", False),
        (2, "lib.energy(x, K)", "lib.gradient_of(x, 1)", False),
    ],
)
def test_a_library_is_edited_only_if_the_users_code_forwards_to_it(
    library, module, factor, value, claim, is_edited
):
    name = library(SPRING.format(factor)).__name__
    model = module(f"import {name} as lib\nK = 1.7\nf = lambda x: {value}\ngradient = lambda x: {claim}")
    assert any(name in each.file for each in blame_of(model).edits) == is_edited


@pytest.mark.parametrize(
    ("computed", "waited", "has_passed"), [(21, 21, True), (80, 5, False), (5, 21, False)]
)
def test_what_other_threads_compute_counts_as_one_thread(monkeypatch, computed, waited, has_passed):
    clocks = SimpleNamespace(process_time=lambda: 0, monotonic=lambda: 0, thread_time=lambda: 0)
    monkeypatch.setattr(limits, "time", clocks)
    deadline = limits.Deadline(20)
    clocks.process_time, clocks.monotonic = lambda: computed, lambda: waited
    assert deadline.has_passed == has_passed


def test_an_edit_of_a_helper_names_the_callers_that_were_not_run(module):
    blame = blame_of(module(HELPER))
    assert blame.fix.strip() == "return 2 * x"
    assert "not tried from predict" in blame.unmended


def test_a_number_that_both_calls_are_given_is_moved(module):
    model = module("""
        def energy(x, k):
            return np.sum(k * np.sin(x))
        def force(x, k):
            return np.cos(x)
        f = lambda x: energy(x, 2.0)
        gradient = lambda x: force(x, 2.0)
    """)
    assert blame_of(model).fix.strip() == "return k * np.cos(x)"
    assert model.f(X) == 2 * np.sin(X).sum()


def test_no_term_is_added_only_to_make_a_value_complex(module):
    model = module("""
        THETA = np.exp(0.9)
        def f(x):
            return np.sum((-np.log(x)) ** THETA)
        def gradient(x):
            log = np.log(x)
            return np.real(THETA * (-1 + 0j) ** -THETA * log**THETA / (x * log))
    """)
    assert not any("(-1 + 0j)" in each.new for each in blame_of(model, X[:1]).edits if each.line == 6)


def test_an_edit_holds_for_a_much_larger_constant(module):
    model = module("""
        def f(x, k):
            return np.sum(np.maximum(k, 2) * np.sin(x))
        def gradient(x, k):
            return np.cos(x)
    """)
    assert "np.maximum(k, 2)" in blame_of(model, constants={"k": 1.2}).fix


@pytest.mark.parametrize(
    ("start", "y"),
    [("Y = np.array([1.5, 4])", "Y"), ("class M: pass\nm = M()\nm.y = np.array([1.5, 4])", "m.y")],
)
def test_an_array_that_is_no_argument_is_resized_too(module, start, y):
    model = module(
        f"{start}\ndef f(x):\n    return np.mean(({y} - x) ** 2)\n"
        f"def gradient(x):\n    return 2 * np.sum(x - {y})"
    )
    blame = blame_of(model, 0.3)
    assert (blame.fix.strip(), blame.unmended) in [
        (f"return 2 * np.mean(x - {y})", ""),
        (f"return 2 * np.sum(x - {y}) / len({y})", ""),
    ]
    assert len(eval(y, vars(model))) == 2


def test_a_size_that_cannot_be_varied_is_offered_for_its_number(module):
    model = module("""
        Y = np.array([[1.0, 3], [2, 5]])
        def f(x):
            return np.sin(x.reshape(2) - Y).mean(1).sum()
        def gradient(x):
            return np.cos(x - Y).sum(0)
    """)
    blame = blame_of(model, X[:2])
    assert blame.fix.endswith(("/ Y.shape[1]", "/ len(x)"))
    assert "0.5 *" in blame.unmended and "could not be varied" in blame.unmended


PENALTY = """
class Penalty:
    def __init__(self):
        self.w, self.R = np.array([1.0, 3]), np.array([[1.0, -1], [1, 2]])
    def f(self, x):
        return np.sum(self.w * np.sin(self.R.dot(x)))
    def gradient(self, x):
        return self.w * np.cos(self.R.dot(x)).dot(self.R)
"""


def test_a_bracket_is_moved_around_a_method_and_the_one_object_is_mentioned(library):
    result = adcheck.check((model := library(PENALTY).Penalty()).f, X[:2], gradient=model.gradient).explain()
    assert result.blame.fix.strip() == "return (self.w * np.cos(self.R.dot(x))).dot(self.R)"
    assert "this one Penalty" in str(result)


def test_a_transpose_is_found_in_a_chain_rule_that_is_a_little_rough(module):
    model = module("""
        def inner(x):
            return np.array([x[0] * x[1], x[1], np.exp(4 * x[2])])
        def jacobian(x):
            return np.array([[x[1], x[0], 0], [0, 1, 0], [0, 0, 4.000001 * np.exp(4 * x[2])]])
        def f(x):
            return np.sum(inner(x) ** 2) / 2
        def gradient(x):
            return np.dot(jacobian(x), inner(x))
    """)
    assert blame_of(model, X[:3]).fix.strip() in (
        "return np.dot(jacobian(x).T, inner(x))",
        "return np.dot(inner(x), jacobian(x))",
    )


def test_a_nan_from_a_zero_that_never_moves_gets_its_line_and_no_edit(module):
    model = module("""
        def f(x):
            return (np.exp(x) * np.eye(2)) ** 0.5
        def derivative(x):
            k = np.exp(x) * np.eye(2)
            masked = np.where(k > 0, np.log(k), 0)
            slope = 0.5 * k**-0.5
            return k * slope + 0 * masked
    """)
    blame = adcheck.check(model.f, 0.5, jacobian=model.derivative).explain().blame
    assert (blame.line, blame.edits) == (7, [])
    assert "`k ** (-0.5)` first makes infinity" in blame.unmended


def test_a_nan_in_the_slope_of_a_backward_gets_its_line_soon(module):
    torch = pytest.importorskip("torch")
    model = module("""
        import torch
        class Square(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(y := x.relu() ** 2)
                return y
            @staticmethod
            def backward(ctx, dy):
                (y,) = ctx.saved_tensors
                root = y.sqrt()
                return 2 * root * dy
    """)
    started = time.thread_time()
    blame = adcheck.check(model.Square.apply, torch.tensor(X), order=2, modes="reverse").explain().blame
    assert time.thread_time() - started < limits.SECONDS_TO_SEARCH
    assert blame.line == 11 and "when it is differentiated" in blame.unmended


def test_a_jacobian_is_narrowed_entry_by_entry(module, monkeypatch):
    monkeypatch.setattr(limits, "SECONDS_TO_SEARCH", 0.5)
    model = module("""
        def f(x):
            return np.array([x[0] + np.arctan(np.exp(np.sinh(x[1]))), x[1] ** 2 * x[0]])
        def jacobian(x):
            a = 0.123 + x[1]
            b = 2 * x[1] * x[0]
            return np.array([[1, a], [x[1] ** 2, b]])
    """)
    blame = adcheck.check(model.f, X[:2], jacobian=model.jacobian).explain().blame
    assert (blame.line, [each.line for each in blame.suspects]) == (4, [5])


def test_a_long_search_shows_what_is_known(module, monkeypatch):
    shown = []
    monkeypatch.setattr("adcheck.meter._QUIET_SECONDS", 0.0)
    monkeypatch.setattr(Meter, "relay", shown.append)
    blame_of(module(HELPER))
    assert any("trying edits" in str(each) and "gradient is wrong for x" in str(each) for each in shown)
    assert shown[-1] is None


def test_a_right_edit_for_one_hot_labels_is_doubted_only_for_their_sums(module):
    pytest.importorskip("scipy")
    model = module("""
        from scipy.special import log_softmax, softmax
        def f(z, T):
            return -np.sum(T * log_softmax(z, axis=1))
        def gradient(z, T):
            return softmax(z, axis=0) - T
    """)
    blame = blame_of(model, np.random.default_rng(1).normal(size=(3, 3)), constants={"T": np.eye(3)})
    assert (blame.fix.strip(), blame.fails_with) == (
        "return softmax(z, axis=1) - T",
        ["`T` not summing to 1"],
    )
