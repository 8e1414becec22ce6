"""What `against` does with modules, structures, other modes and values that are not finite."""

import functools
import json

import numpy as np
import pytest
from torch_helpers import custom, only, randn, statuses, torch

import adcheck
from adcheck.against.locating import bounding_box, written


def sine(backward=1.0, jvp=1.0):
    return custom(torch.sin, lambda x, g: backward * g * x.cos(), lambda x, v: jvp * v * x.cos())


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_a_pass_gives_its_multiple_and_says_nothing_of_a_missing_jvp():
    kernel = only(torch.bfloat16, custom(torch.sin, lambda x, g: g * x.cos()))
    result = adcheck.assert_gradients(kernel, randn(40, dtype=torch.bfloat16), against=torch.sin)
    assert 0.2 < result.checks[0].multiple < 2 and "times what bfloat16 explains" in result.message
    assert "jvp" not in str(result) and [each.backend for each in result.not_checked] == ["torch jvp"]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.complex64])
def test_each_mode_and_order(dtype):
    x = randn(3, 4, dtype=dtype)
    assert statuses(
        adcheck.check(torch.sin, x, against=lambda x: (x - torch.pi / 2).cos(), order=2)
    ) == dict.fromkeys(["gradient", "jvp", "hessian"], "pass")
    frozen = custom(torch.sin, lambda x, g: g * x.detach().cos().conj(), lambda x, v: 1.01 * v * x.cos())
    assert statuses(adcheck.check(frozen, x, against=torch.sin, order=2)) == {
        "gradient": "pass",
        "jvp": "fail",
        "hessian": "fail",
    }


def test_a_wrong_value_comes_first():
    result = adcheck.check(lambda x: 1.1 * x.sin(), randn(30), against=torch.sin)
    assert result.mismatches[0].derivative == "value" and "the value is 1.1 times" in result.message


def test_modules_share_their_parameters():
    class Scale(torch.nn.Module):
        def __init__(self, name, function):
            super().__init__()
            self.register_parameter(name, torch.nn.Parameter(torch.randn(4)))
            self.function = function

        def forward(self, x):
            return x * self.function(*self.parameters())

    x, plain = torch.randn(3, 4), Scale("weight", torch.sin)
    assert adcheck.check(Scale("gain", sine()), x, against=plain).status == "pass"
    assert adcheck.check(Scale("gain", sine(1.1)), x, against=plain).checks[0].block == "self.gain"
    result = adcheck.check(Scale("gain", sine(1.1)), x, against=lambda x: x)
    assert result.status == "error" and "self.gain" in result.message


def test_a_mask_of_floats_is_not_moved():
    def masked(function):
        return lambda x, mask: torch.where(mask == 1, function(x), 0)

    x, mask = torch.randn(9, 9).bfloat16(), (torch.rand(9, 9) < 0.5).bfloat16()
    noisy = custom(torch.sin, lambda x, g: g * x.cos() * (1 + 0.1 * (1e4 * x.float()).sin()).to(g.dtype))
    assert adcheck.check(masked(noisy), x, mask, against=masked(torch.sin)).status == "fail"


@pytest.mark.parametrize("size", [1e-170, 1e170])
def test_any_units(size):
    x = randn(20)
    verdicts = [
        adcheck.check(lambda x, k=k: size * sine(k)(x), x, against=lambda x: size * x.sin()).status
        for k in (1, 1.001)
    ]
    assert verdicts == ["pass", "fail"]


def test_values_that_are_not_finite():
    x = torch.tensor([0.5, 1.5, 12.5]).half()
    assert (
        adcheck.check(lambda x: x.float().exp().half(), x, against=torch.exp).status == "pass"
    )  # float16 overflows
    broken = custom(torch.sin, lambda x, g: g * x.cos() * (x - 1.5) / (x - 1.5))
    result = adcheck.check(broken, x, against=torch.sin)
    assert (result.checks[0].pattern, result.checks[0].block) == ("not finite", "x[1]")
    assert adcheck.check(torch.acos, x, against=torch.acos).status == "inconclusive"


def test_an_auxiliary_output_is_compared_by_value_alone():
    def with_statistics(x):
        return torch.native_layer_norm(x, [5], None, None, 1e-5)

    def plain(shift):
        return lambda x: (
            with_statistics(x)[0],
            x.mean(-1, True) + shift,
            (x.var(-1, False, True) + 1e-5).rsqrt(),
        )

    x = randn(3, 5)
    assert [adcheck.check(with_statistics, x, against=plain(shift)).status for shift in (0, 1)] == [
        "pass",
        "fail",
    ]
    assert adcheck.check(with_statistics, x, against=lambda x: plain(0)(x)[0]).status == "pass"


def test_a_plain_version_that_cannot_serve():
    x = torch.randn(3)
    result = adcheck.check(torch.sin, x, against=only(torch.float32, torch.sin))
    assert result.status == "error" and "`against` must run" in result.message
    result = adcheck.check(torch.sin, x, against=lambda x: x.sin()[None])
    assert result.status == "fail" and "has shape (1, 3)" in result.message
    assert "trusted: Custom" in str(adcheck.check(sine(2), x, against=sine(2), modes="reverse"))
    with pytest.raises(ValueError, match="cannot go together"):
        adcheck.check(torch.sin, x, against=torch.sin, reference=torch.sin)


def test_a_reference_of_another_value_points_to_against():
    assert "`against`" in str(adcheck.check(lambda x: x.sin() + 1, randn(3), reference=torch.sin))
    assert "`against`" not in str(adcheck.check(sine(), randn(3), reference=torch.sin))


def test_numpy_forms():
    def loss(p):
        return np.sum(np.sin(p["x"])) * p["a"]

    def verdict(factor):
        def gradient(p):
            return {"x": np.cos(p["x"]) * p["a"], "a": factor * np.sum(np.sin(p["x"]))}

        return adcheck.check(loss, {"x": np.float32([0.3, 1.1]), "a": 1.7}, gradient=gradient, against=loss)

    assert verdict(1).status == "pass" and verdict(1.01).checks[0].block == "p.a"
    x = np.array([0.3, 1.1, 2.0])
    for hessian, status in ((lambda x: np.diag(6 * x), "pass"), (lambda x: np.diag(5 * x), "fail")):
        assert (
            adcheck.check(lambda x: x @ x**2, x, hessian=hessian, against=lambda x: np.sum(x**3)).status
            == status
        )
    assert adcheck.check(np.sin, x, against=np.sin).status == "pass"
    assert adcheck.check(np.sin, x, jvp=lambda x, v: v * np.sin(x), against=np.sin).status == "fail"


def test_a_symmetric_input_is_compared_in_its_free_entries():
    a = randn(4, 4)
    a = a @ a.T + torch.eye(4)

    def plain(a):
        return torch.linalg.cholesky(a.tril() + a.tril(-1).T).diagonal().log().sum() * 2

    assert adcheck.check(torch.logdet, a, against=plain, structure="symmetric").status == "pass"
    assert adcheck.check(torch.logdet, a, against=plain).status == "fail"


def test_a_tail_is_named_along_its_axis():
    error = np.ones((2, 3, 200, 16))
    error[..., 192:, :] = 1e4
    assert written("k", bounding_box(error, np.ones_like(error)), error.shape) == "k[..., 192:200, :]"


SCENARIO = """
    code: |
      import torch
      class Sine(torch.autograd.Function):
          @staticmethod
          def forward(ctx, x):
              ctx.save_for_backward(x)
              return SCALE * x.sin()
          @staticmethod
          def backward(ctx, seed):
              return SCALE * seed * ctx.saved_tensors[0].cos() * (torch.arange(8) < ROWS)[:, None]
      SCALE, ROWS = 1, 8
    function: Sine.apply
    against: "lambda x: SCALE * x.sin()"
    backends: torch
    inputs: {x: {random: normal, shape: [8, 10], dtype: float16}}
"""


def test_explain_draws_the_block(project):
    project.write("a.yaml", SCENARIO.replace("1, 8", "1, 6"))
    printed = project.adcheck("explain", "a.yaml").out
    assert "x[6:8, :]" in printed and "wrong entries of x" in printed and printed.count("#") >= 16


def test_the_gate_watches_the_numbers(project):
    gate = ("run", "a.yaml", "--baseline", "baseline.json")
    project.write("a.yaml", SCENARIO)
    assert [project.adcheck(*gate, "--update-baseline").code, project.adcheck(*gate).code] == [0, 0]
    assert (
        json.loads(project.adcheck("run", "a.yaml", "--json", "-").out)["results"][0]["checks"][0]["multiple"]
        < 2
    )
    project.write("a.yaml", SCENARIO.replace("1, 8", "1.001, 8"))
    assert project.adcheck(*gate).code == 1


@pytest.mark.parametrize(("forward", "backward", "status"), [(2, 2, "pass"), (3, 2, "fail"), (2, 3, "fail")])
def test_both_products_of_an_operator(forward, backward, status):
    linalg = pytest.importorskip("scipy.sparse.linalg")
    operator = linalg.LinearOperator((3, 3), lambda v: forward * v, lambda v: backward * v, dtype=float)
    result = adcheck.check(lambda x: 2 * x, np.ones(3), jacobian=lambda x: operator, against=lambda x: x + x)
    assert result.status == status


def test_a_module_keeps_its_own_precision():
    class Mixed(torch.nn.LayerNorm):
        def forward(self, x):
            assert self.weight.dtype == torch.float32
            return super().forward(x.float()).to(x.dtype)

    adcheck.assert_gradients(Mixed(16), torch.randn(5, 16).bfloat16(), against=torch.nn.LayerNorm(16))


def test_a_factor_where_the_truth_is_new_at_every_look():
    def verdict(factor):
        kernel = custom(
            lambda x: x.float().sin().to(x.dtype), lambda x, g: (factor * g * x.float().cos()).to(x.dtype)
        )
        return adcheck.check(kernel, (100 * torch.randn(30, 30)).bfloat16(), against=torch.sin).status

    assert (verdict(1), verdict(1.02)) == ("pass", "fail")


@pytest.mark.parametrize("seed", range(4))
def test_torchs_own_attention_with_saturated_rows(seed):
    def plain(q, k, v):
        return (q @ k.mT / 8 + torch.full((40, 40), -torch.inf).triu(1)).softmax(-1) @ v

    torch.manual_seed(seed)
    inputs = [(spread * torch.randn(1, 2, 40, 64)).half() for spread in (3, 3, 1)]
    fused = functools.partial(torch.nn.functional.scaled_dot_product_attention, is_causal=True)
    adcheck.assert_gradients(fused, *inputs, against=plain, modes="reverse")


def test_an_integer_output_is_named_as_left_out():
    def function(x):
        return x.sin(), x.argmax()

    assert "output [1] is not compared" in adcheck.check(function, randn(3), against=function).left_out[0]


def test_a_loss_shows_its_gradient_itself():
    result = adcheck.check(lambda x: sine(2)(x).sum(), torch.zeros(1), against=lambda x: x.sin().sum())
    worst = result.mismatches[0]
    assert (worst.got, worst.expected, worst.note) == pytest.approx((2, 1, ""))


def test_another_formula_for_an_angle_in_single_precision():
    position = 30_000 + torch.arange(64)[:, None]

    def rotated(rates):
        return lambda x: (x.float() * (position * rates(torch.arange(16) / 16)).cos()).to(x.dtype)

    kernel, plain = rotated(lambda k: (k * -9.210340371976184).exp()), rotated(lambda k: 1 / 10_000**k)
    assert adcheck.check(kernel, torch.randn(64, 16).half(), against=plain).status == "pass"


def test_a_loss_whose_first_errors_are_alike_by_chance_is_not_blamed_with_its_gradient():
    errors = {}

    def loss(x):
        error = errors.setdefault(x.float().sum().item(), 1e-4 if len(errors) < 4 else -1e-4)
        return x.float().square().mean() + error

    kernel = custom(loss, lambda x, g: (1.1 * g * 2 * x / len(x)).to(x.dtype))
    result = adcheck.check(
        kernel, randn(40, dtype=torch.float16), against=lambda x: x.float().square().mean()
    )
    assert result.status == "fail" and {each.input for each in result.mismatches} == {"x"}


@pytest.mark.parametrize(("factor", "status"), [(1, "pass"), (1.1, "fail")])
def test_a_wrong_factor_shows_where_saved_results_nearly_cancel(factor, status):
    teacher = torch.randn(8, 1000)

    def plain(x):
        return -(teacher.softmax(-1) * x.float().log_softmax(-1)).sum()

    kernel = custom(plain, lambda x, g: factor * g * (x.float().softmax(-1) - teacher.softmax(-1)))
    student = (teacher + 0.05 * torch.randn(8, 1000)).bfloat16()
    result = adcheck.check(kernel, student, against=plain)
    assert (result.status, result.checks[0].block) == (status, "" if factor == 1 else "x")


@pytest.mark.parametrize("seed", range(6))
def test_a_kernel_may_store_a_gradient_in_half_precision_as_the_plain_version_does(seed):
    torch.manual_seed(seed)
    labels, w = torch.randint(100, (201,)), (torch.randn(100, 32) / 32**0.5).half()

    def plain(x):
        return torch.nn.functional.cross_entropy(x @ w.T.to(x.dtype), labels)

    def backward(x, g):
        slopes = (x @ w.T).float().softmax(-1) - torch.eye(100)[labels]
        return g * ((slopes / len(x)).half() @ w)

    kernel = custom(lambda x: plain(x.float()).half(), backward)
    assert adcheck.check(kernel, (torch.randn(201, 32) + 8).half(), against=plain).status == "pass"
