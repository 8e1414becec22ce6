"""The second point, at which a fault shows that ill conditioning hides at the given one."""

import pytest
from torch_helpers import custom, torch

import adcheck


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(("weight", "status"), [(1, "pass"), (0, "fail")])
def test_a_dropped_term_with_the_student_near_a_constant_teacher(weight, status):
    teacher = torch.randn(8, 50)

    def terms(x):
        logs = x.float().log_softmax(-1)
        return logs.exp() * (logs - teacher.log_softmax(-1))

    def backward(x, g):
        return (g * (terms(x) - weight * x.float().softmax(-1) * terms(x).sum(-1, True))).to(x.dtype)

    def plain(x):
        return terms(x).sum()

    student = (teacher + 0.03 * torch.randn(8, 50)).bfloat16()
    assert adcheck.check(custom(plain, backward), student, against=plain).status == status


def test_an_offset_is_taken_off():
    def plain(x):
        return torch.nn.functional.layer_norm(x.float(), [32]).to(x.dtype)

    def backward(x, g):
        unit, scale = plain(x), (x.var(-1, False, True) + 1e-5).sqrt()
        dx = (g - g.mean(-1, True) - unit * (g * unit).mean(-1, True)) / scale
        dx[5] *= 1.0005
        return dx

    result = adcheck.check(custom(plain, backward), 3000 + torch.randn(24, 32), against=plain)
    assert result.mismatches[0].index[0] == 5 and result.message.startswith("with (x - 299")


def saturated(forward, slope, **keywords):
    """The kernel reads its rounded result, so that it is far off where `tanh` saturates."""

    def backward(x, g):
        return (g * slope(x) * (1 - x.tanh().float() ** 2)).to(x.dtype)

    x = (3.5 + torch.rand(16, 32)).half()
    return adcheck.check(custom(forward, backward), x, against=torch.tanh, **keywords)


def test_a_failure_says_where_it_was_found():
    result = saturated(torch.tanh, lambda x: 1 + (x < 3) / 10)
    assert result.status == "fail" and result.message.startswith("with (x - 3) for x, x reversed")
    assert "at the changed inputs" in result.mismatches[0].note and "`bounds`" in result.checks[0].notes[-1]


def test_bounds_are_kept():
    assert saturated(torch.tanh, lambda x: 1 + (x < 3) / 10, bounds=(3, None)).status != "fail"


def refusing(x):
    if x.min() < 3:
        raise ValueError("too small")
    return x.tanh()


@pytest.mark.parametrize("forward", [refusing, lambda x: x.clamp(min=3).tanh(), lambda x: x.tanh() / (x > 3)])
def test_a_point_at_which_the_values_part_ways_is_outside_the_domain(forward):
    assert saturated(forward, lambda x: x > 3).status != "fail"


def test_a_kernel_that_is_exact_at_the_given_point_is_tried_at_no_other():
    def backward(x, g):
        return (g * 4 * (-2 * x.float()).exp()).to(x.dtype)  # right for large inputs alone

    x = (4 + torch.rand(16, 32)).bfloat16()
    assert adcheck.check(custom(torch.tanh, backward), x, against=torch.tanh).status == "pass"


def test_a_triangle_is_not_reversed():
    seen = []

    def forward(x):
        seen.append(bool(x.triu(1).any()))
        return x.tanh()

    kernel = custom(forward, lambda x, g: (g * (1 - x.tanh().float() ** 2)).to(x.dtype))
    adcheck.check(kernel, (3 + torch.rand(16, 16)).tril().half(), against=torch.tanh)
    assert not any(seen)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_backward_may_be_meant_for_a_narrower_range_than_its_forward(dtype):
    gains = 1 + torch.randn(8, 32) / 9

    def plain(x):
        return (torch.nn.functional.softplus(x.float()) * gains).softmax(-1).to(x.dtype)

    def forward(x):
        return (torch.nn.functional.softplus(x.float()) * gains).to(x.dtype).softmax(-1)

    def backward(x, g):
        p = (x.float() * gains).to(x.dtype).float().softmax(-1)  # a softplus of 30 is 30
        return (gains * p * (g - (g * p).sum(-1, True))).to(x.dtype)

    result = adcheck.check(custom(forward, backward), (30 + torch.randn(8, 32)).to(dtype), against=plain)
    # Its rounded scores cost 6% in bfloat16.
    assert result.status == ("inconclusive" if dtype == torch.bfloat16 else "pass")
    assert "ends before the given inputs" in result.checks[0].notes[0]


@pytest.mark.parametrize("seed", range(3))
def test_a_fault_that_only_dwindles_has_not_ended(seed):
    teacher, apart = torch.randn(2, 8, 50, generator=torch.Generator().manual_seed(seed))

    def terms(x):
        logs = x.float().log_softmax(-1)
        return logs.exp() * (logs - (2 * teacher).log_softmax(-1))

    def plain(x):
        return terms(x).sum()

    kernel = custom(plain, lambda x, g: (g * terms(x)).to(x.dtype))
    assert adcheck.check(kernel, (2 * teacher + 0.04 * apart).bfloat16(), against=plain).status == "fail"
