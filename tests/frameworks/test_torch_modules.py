"""Modules: their parameters are checked, and their state is left alone."""

import dataclasses

import numpy as np
import pytest
from torch_helpers import one_percent_off, randn, wrong_entries

import adcheck

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore:Sparse")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


class Faulty(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(3, 2))
        self.frozen = nn.Parameter(torch.ones(2), requires_grad=False)
        self.fault = one_percent_off((1, 0))

    def forward(self, features):
        return features @ self.fault(self.layers[0].weight).T * self.frozen + self.layers[0].bias


def test_parameters_are_checked_by_name_in_the_dtype_of_the_inputs():
    model = Faulty()
    assert wrong_entries(adcheck.check(model, randn(2, 3))) == {("self.layers.0.weight", (1, 0))}
    as_input = adcheck.check(lambda net, x: net(x), model, randn(2, 3, dtype=torch.float32))
    assert wrong_entries(as_input) == {("net.layers.0.weight", (1, 0))}
    assert model.frozen.dtype is torch.float32


def test_a_module_with_numpy_inputs_or_as_a_constant():
    adcheck.assert_gradients(nn.Linear(2, 2), np.array([1.0, 2.0]))
    result = adcheck.assert_gradients(lambda x, net: net(x), randn(2, 3), constants={"net": Faulty()})
    assert result.checks[0].entries == 6


@pytest.mark.parametrize("way", ["lambda", "method", "list"])
def test_a_module_that_refers_to_its_own_parameters(way):
    class Indirect(nn.Module):
        def __init__(self):
            super().__init__()
            self.gain = nn.Parameter(torch.ones(2))
            self.ways = {"lambda": lambda: self.gain, "method": self.get, "list": [self.gain]}

        def get(self):
            return self.gain

        def forward(self, x):
            return x * one_percent_off(1)(self.ways["list"][0] if way == "list" else self.ways[way]())

    assert wrong_entries(adcheck.check(Indirect(), randn(2))) == {("self.gain", (1,))}


def test_a_function_that_ignores_its_arguments_for_their_originals_never_passes():
    model, x = Faulty().double(), randn(2, 3)
    layer, derived = model.layers[0], 2 * randn(2).requires_grad_()
    for result in (
        adcheck.check(lambda *_: model(x), layer.weight, layer.bias),
        adcheck.check(lambda weight: model(x) + weight.sum(), layer.weight),
        adcheck.check(lambda net: model(x), model),
        adcheck.check(lambda _: derived, derived),
    ):
        assert (result.status, "uses the original" in result.message) == ("error", True)


def test_tied_weights_are_one_input():
    model = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Tanh(), nn.Linear(2, 2, bias=False))
    model[2].weight = model[0].weight
    assert adcheck.assert_gradients(model, randn(2)).checks[0].entries == 6


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "wrap",
    [
        nn.utils.weight_norm,
        nn.utils.parametrizations.weight_norm,
        torch.jit.script,
        lambda layer: torch.compile(layer, backend="eager"),
    ],
)
def test_wrapped_modules_keep_their_parameters_in_play(wrap):
    result = adcheck.assert_gradients(wrap(nn.Linear(2, 2)), randn(2))
    assert not [note for note in result.checks[0].notes if "unused" in note]


def test_unused_parameters_are_named():
    model = nn.Linear(2, 2)
    model.spare = nn.Parameter(torch.ones(1))
    assert "unused by the function: self.spare" in adcheck.assert_gradients(model, randn(2)).checks[0].notes


def test_a_callable_structure_of_tensors():
    @dataclasses.dataclass
    class Scale:
        factor: torch.Tensor
        rate: float = 0.5

        def __call__(self, x):
            return nn.functional.dropout(x, self.rate) + x * self.factor.detach()

    assert wrong_entries(adcheck.check(Scale(randn(())), randn(2))) == {("self.factor", ())}


@pytest.mark.parametrize(
    "reach",
    [
        lambda m: m,
        lambda m: lambda x: m(x),
        lambda m: m.forward,
        lambda m: torch.compile(lambda x: m(x), backend="eager"),
    ],
)
def test_nothing_of_the_users_changes(reach):
    model = nn.Sequential(nn.Linear(3, 4, bias=False), nn.BatchNorm1d(4), nn.Dropout(0.3))
    x = randn(5, 3, dtype=torch.float32).requires_grad_()
    model[0].weight.grad = torch.ones(4, 3)
    before = {name: (each, each.clone()) for name, each in model.state_dict(keep_vars=True).items()}
    original, random_state = x.detach().clone(), torch.get_rng_state()

    adcheck.assert_gradients(reach(model), x)

    for name, each in model.state_dict(keep_vars=True).items():
        assert each is before[name][0] and torch.equal(each, before[name][1])
    assert torch.equal(x, original) and x.grad is None and model[1].weight.grad is None
    assert torch.equal(model[0].weight.grad, torch.ones(4, 3)) and model.training
    assert torch.equal(torch.get_rng_state(), random_state)
    assert torch.get_default_dtype() is torch.float32
    assert not nn.modules.module._global_forward_pre_hooks


def test_dropout_with_a_wrong_scale():
    class Dropout(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.kept = torch.rand_like(x) > 0.5
            return 2 * x * ctx.kept

        @staticmethod
        def backward(ctx, cotangent):
            return cotangent * ctx.kept

    assert adcheck.check(Dropout.apply, randn(20)).status == "fail"
