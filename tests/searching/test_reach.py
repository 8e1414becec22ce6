"""What a search must vary, wherever the user has put it."""

import dataclasses
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

import adcheck

X = np.array([0.5, 0.7, 0.4, 0.56])


@pytest.mark.parametrize("form", ["hessian", "hessp"])
@pytest.mark.parametrize(
    ("size", "trigger"), [(np.abs, ""), (np.positive, "fails when x has a negative entry")]
)
def test_a_hessian_that_comes_without_a_gradient(form, size, trigger):
    claims = {"hessian": lambda x: np.diag(6 * size(x)), "hessp": lambda x, p: 6 * size(x) * p}
    result = adcheck.check(lambda x: np.sum(abs(x) ** 3), X, search=True, **{form: claims[form]})
    assert (result.status, result.trigger) == ("fail" if trigger else "pass", trigger)


@pytest.mark.parametrize("shape", [(16, 16), (2, 3, 4, 5)])
def test_the_other_axes_make_room_for_a_long_one(shape):
    def gradient(x):
        return np.cos(x) * (np.arange(x.shape[-1]) < 128)

    x = np.random.default_rng(0).normal(size=shape)
    trigger = adcheck.check(lambda x: np.sin(x).sum(), x, gradient=gradient, search=True).trigger
    assert trigger == f"fails when the size of axis {len(shape) - 1} of x is more than 128"


def test_counts_that_are_stored_as_floats_may_be_zero():
    def poisson(mu, k):
        return np.sum(mu - k * np.log(np.where(k == 0, 1, mu)))

    counts = {"k": np.array([1.0, 2, 3, 2])}
    result = adcheck.check(poisson, X, constants=counts, gradient=lambda mu, k: 1 - k / mu, search=True)
    assert result.trigger == "fails when mu has a zero and k has a zero"


@pytest.mark.parametrize("seed", range(3))
def test_a_running_maximum_that_starts_at_zero(seed):
    def gradient(x):
        powers = np.exp(x - max(x.max(), 0))
        return powers / powers.sum()

    x = np.array([0.5, -1.2, 0.3, 2, -0.7, 1.1])
    result = adcheck.check(lambda x: np.logaddexp.reduce(x), x, gradient=gradient, search=True, seed=seed)
    assert result.status == "fail"


@pytest.mark.parametrize(("at_zero", "trigger"), [(0, "fails when a has a zero"), (1, "")])
def test_an_exponent_has_a_slope_where_the_base_is_on_its_edge(at_zero, trigger):
    def gradient(a, b):
        return b * a ** (b - 1), a**b * np.log(np.where(a == 0, at_zero, a))

    result = adcheck.check(lambda a, b: np.sum(a**b), X, X + 2, gradient=gradient, search=True)
    assert result.trigger == trigger


@dataclasses.dataclass(frozen=True)
class Settings:
    tau: float = 1.0


class Named(NamedTuple):
    tau: float = 1.0


@pytest.mark.parametrize("settings", [Settings(), Named(), SimpleNamespace(tau=1.0)])
def test_a_float_in_a_record_moves(settings):
    result = adcheck.check(
        lambda x, c: np.sum((x / c.tau) ** 2),
        X,
        constants={"c": settings},
        gradient=lambda x, c: 2 * x / c.tau,
        search=True,
    )
    assert result.trigger == "fails when c.tau is not exactly 1"


def test_fields_that_an_object_derives_stay():
    @dataclasses.dataclass
    class Derived:
        tau: float = 2.0

        def __post_init__(self):
            self.variance = self.tau**2

    result = adcheck.check(
        lambda x, c: np.sum((x / c.tau) ** 2),
        X,
        constants={"c": Derived()},
        gradient=lambda x, c: 2 * x / c.variance,
        search=True,
    )
    assert result.status == "pass"


def test_a_boolean_in_a_container_is_flipped():
    result = adcheck.check(
        lambda x, c: np.mean(x**2) if c["mean"] else np.sum(x**2),
        X,
        constants={"c": {"mean": False}},
        gradient=lambda x, c: 2 * x,
        search=True,
    )
    assert result.trigger == "fails when c.mean is True"


@pytest.mark.parametrize(("start", "status"), [([1.0, 1, 1, 1], "fail"), ([1.0, -1, 1, -1], "pass")])
def test_a_buffer_moves_unless_it_is_a_table(start, status):
    torch = pytest.importorskip("torch")

    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, factors):
            ctx.save_for_backward(factors)
            return x * factors

        @staticmethod
        def backward(ctx, cotangent):
            return cotangent / ctx.saved_tensors[0], None

    class Layer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("factors", torch.tensor(start, dtype=torch.float64))

        def forward(self, x):
            return Scale.apply(x, self.factors)

    assert adcheck.check(Layer(), torch.tensor(X), search=True).status == status


def test_a_frameworks_own_overflow_is_no_finding():
    torch = pytest.importorskip("torch")
    x = torch.randn(3, 4, generator=torch.Generator().manual_seed(0))
    assert adcheck.check(torch.nn.functional.normalize, x, search=True).status == "pass"  # `p` goes to 20


def test_a_finding_is_reproduced_although_its_few_entries_suggest_a_pattern(tmp_path):
    def gradient(x):
        return np.eye(len(x))[np.argsort(x)[len(x) // 2]]

    result = adcheck.check(lambda x: np.median(x), np.array([0.5, -1, 2]), gradient=gradient, search=True)
    result.explain(repro=tmp_path / "repro.yaml")
    assert "median" in (tmp_path / "repro.yaml").read_text()


def test_a_start_at_zero_does_not_make_the_data_seem_unused():
    rng = np.random.default_rng(0)
    data = {"a": rng.normal(size=(6, 3)), "y": rng.normal(size=6), "weights": np.ones(6), "idle": X}
    result = adcheck.check(
        lambda w, a, y, weights, idle: np.sum(weights * (a @ w - y) ** 2),
        np.zeros(3),
        constants=data,
        gradient=lambda w, a, y, weights, idle: 2 * (a @ w - y) @ a,
        search=True,
    )
    assert result.trigger == "fails when weights is not exactly 1"


def test_a_hessian_takes_the_shape_of_its_data_for_granted():
    rng = np.random.default_rng(0)
    result = adcheck.check(
        lambda w, a, y: np.sum(np.logaddexp(0, a @ w) - y * (a @ w)),
        X[:3],
        constants={"a": rng.normal(size=(12, 3)), "y": 1.0 * (rng.random(12) < 0.5)},
        hessian=lambda w, a, y: a.T / (2 * np.cosh(np.clip(a @ w, -300, 300) / 2)) ** 2 @ a,
        search=True,
    )
    assert result.status == "pass"


def test_counts_grow():
    result = adcheck.check(
        lambda x, k: np.sum(k * np.log1p(x * x)),
        X,
        constants={"k": np.array([3.0, 1, 8, 2])},
        gradient=lambda x, k: np.minimum(k, 50) * 2 * x / (1 + x * x),
        search=True,
    )
    assert result.trigger == "fails when k is 10 times as large"


def test_a_named_integer_in_a_container_moves():
    result = adcheck.check(
        lambda x, c: np.sum(x**2 / c["t"]),
        X,
        constants={"c": {"t": 1}},
        gradient=lambda x, c: 2 * x,
        search=True,
    )
    assert result.trigger == "fails when c.t is 2"


@pytest.mark.parametrize("backend", ["torch", "jax"])
def test_a_temperature_of_zero_is_no_finding(backend):
    framework = pytest.importorskip(backend)
    sigmoid = framework.sigmoid if backend == "torch" else framework.nn.sigmoid
    result = adcheck.check(
        lambda x, t: sigmoid(x / t), X, constants={"t": 1.0}, backends=backend, search={"trials": 20}
    )
    assert result.status == "pass"


def test_a_second_derivative_is_tried_on_the_other_branch():
    torch = pytest.importorskip("torch")

    class Huber(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return torch.where(x.abs() < 1, x * x / 2, x.abs() - 0.5)

        @staticmethod
        def backward(ctx, cotangent):
            (x,) = ctx.saved_tensors
            return cotangent * (x + (x.clamp(-1, 1) - x).detach())

    result = adcheck.check(Huber.apply, torch.tensor(X), search=True)
    assert result.trigger == "fails when x is 5 times as large and it is differentiated twice"


def test_a_mask_that_is_a_buffer_of_booleans_changes():
    torch = pytest.importorskip("torch")

    class Pruned(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("mask", torch.ones(4, dtype=torch.bool))

        def forward(self, x):
            return x + (x * self.mask - x).detach()

    assert "self.mask" in adcheck.check(Pruned(), torch.tensor(X), search=True).trigger


@pytest.mark.parametrize("seed", range(3))
def test_a_softmax_that_saturates_in_float16_has_not_overflowed(seed):
    torch = pytest.importorskip("torch")

    class Attention(torch.autograd.Function):
        @staticmethod
        def forward(ctx, q, k, v):
            ctx.save_for_backward(q, k, v, p := torch.softmax(q @ k.mT, -1))
            return p @ v

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(ctx, cotangent):
            q, k, v, p = ctx.saved_tensors
            dp = cotangent @ v.mT
            ds = p * (dp - (dp * p).sum(-1, keepdim=True))
            return ds @ k, ds.mT @ q, p.mT @ cotangent

    q, k, v = torch.tensor(np.random.default_rng(seed).normal(size=(3, 4, 4, 6)) / 2)
    shapes = dict.fromkeys("qkv", "4 4 6")
    result = adcheck.check(lambda q, k, v: Attention.apply(q, k, v), q, k, v, search=True, shapes=shapes)
    assert result.status == "pass"


def test_a_list_of_indices_in_a_container_gets_a_repeat():
    def vjp(x, c, cotangent):
        found = np.zeros_like(x)
        found[c["ids"]] += cotangent
        return found

    result = adcheck.check(
        lambda x, c: x[c["ids"]], X, constants={"c": {"ids": [1, 3, 2]}}, vjp=vjp, search=True
    )
    assert result.trigger == "fails when c.ids has a repeated entry"


class Attributes(dict):
    def __init__(self, **items):
        super().__init__(**items)
        self.__dict__ = self


def test_a_dict_whose_keys_are_its_attributes():
    constants = {"c": Attributes(t=1.0)}
    result = adcheck.check(
        lambda x, c: c.t * x @ x, X, constants=constants, gradient=lambda x, c: 2 * x, search=True
    )
    assert result.trigger == "fails when c.t is not exactly 1"
    assert adcheck.check(lambda p: p.t**2, Attributes(t=3.0), gradient=lambda p: {"t": 0.0}).status == "fail"


@pytest.mark.parametrize(("power", "trigger"), [(1, ""), (2, "fails when self.scale is not exactly 1")])
def test_a_buffer_moves_in_the_plain_module_too(power, trigger):
    torch = pytest.importorskip("torch")

    class Plain(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.tensor(X))
            self.register_buffer("scale", torch.ones(4, dtype=torch.float64))

        def forward(self, x):
            return x * self.weight * self.scale

    class Fused(Plain):
        def forward(self, x):
            slope = x * self.weight * self.scale**power
            return slope + (super().forward(x) - slope).detach()

    result = adcheck.check(Fused(), torch.tensor(X), against=Plain(), search={"trials": 40})
    assert (result.status, result.trigger) == ("fail" if trigger else "pass", trigger)


def test_a_mean_over_groups_takes_their_sizes_for_granted():
    rng = np.random.default_rng(0)
    groups = [{"a": rng.normal(size=(n, 4)), "y": rng.normal(size=n)} for n in (6, 5, 4)]

    def loss(w, groups):
        return np.mean(np.concatenate([each["a"] @ w - each["y"] for each in groups]) ** 2)

    def gradient(w, groups):
        total = sum((each["a"] @ w - each["y"]) @ each["a"] for each in groups)
        return 2 * total / sum(np.size(each["y"]) for each in groups)

    assert (
        adcheck.check(loss, X, constants={"groups": groups}, gradient=gradient, search=True).status == "pass"
    )


@pytest.mark.parametrize("name", ["sqrt", "entr"])
def test_an_infinite_slope_that_spreads_through_forward_mode_is_no_finding(name):
    torch = pytest.importorskip("torch")
    function = torch.sqrt if name == "sqrt" else torch.special.entr
    assert adcheck.check(lambda p: function(p), torch.tensor(X), search=True).status == "pass"
