"""A material error is no pass where only the rounding of exact numbers explains it."""

import functools

import kernels
import numpy as np
import pytest
from kernel_cases import normalised

import adcheck

from .support import checked

low = functools.partial(kernels.low, "bfloat16")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def decayed(steps, offset, seed=0, shift=1, factor=1.0, summed=lambda terms: terms.sum(0)):
    """A scan with a slow decay for each of 8 channels, which one rounding of that decay would move far."""

    def scan(x, decay):
        states = [0 * x[0]]
        for row in x:
            states.append(decay * states[-1] + row)
        return states[1:]

    def kernel(x, a):
        decay = sigmoid(a)
        states = np.array(scan(x, decay))

        def pullback(seed):
            dx = np.array(scan(seed[::-1], decay))[::-1]
            return dx, factor * summed(dx[1:] * states[1 - shift :][: steps - 1]) * decay * (1 - decay)

        return states, pullback

    def plain(ops, x, a):
        return ops.like(ops.xp.stack(scan(ops.single(x), ops.single(a).sigmoid())), x)

    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(steps, 8)), offset + 0.3 * rng.normal(size=8)
    return checked("torch", "bfloat16", kernel, plain, inputs, seed)


@pytest.mark.parametrize("seed", [5, 9])
def test_a_fault_has_not_ended_where_one_seed_happens_to_hide_it(seed):
    assert decayed(256, 4, seed, shift=0).status == "fail"


def test_one_factor_in_each_of_eight_entries_is_no_rounding():
    assert decayed(128, 4).status == "pass"
    result = decayed(128, 4, factor=1.02)
    assert (result.status, result.checks[0].pattern) == ("fail", "factor")


def test_a_long_sum_in_half_precision():
    result = decayed(384, 5.5, summed=lambda terms: functools.reduce(lambda a, b: low(a + b), terms))
    assert (result.status, result.checks[0].reason) == ("inconclusive", "noise")


@pytest.mark.parametrize("name", ["torch", "jax"])
@pytest.mark.parametrize(
    ("gradient", "status"),
    [
        (lambda p, q: p - q, "pass"),
        (lambda p, q: p - q - 1e-5, "inconclusive"),  # only 1.4%, but it stays
        (lambda p, q: low(p) - q, "inconclusive"),
    ],
    ids=["right", "epsilon", "rounded"],
)
def test_a_student_near_a_constant_teacher(name, gradient, status):
    teacher, apart = np.float32(np.random.default_rng(0).normal(size=(2, 32, 200)))
    q = normalised(2 * np.float64(teacher))

    def kernel(x):
        return -(q * np.log(normalised(x))).sum(), lambda seed: (seed * gradient(normalised(x), q),)

    def plain(ops, x):
        return -(ops.xp.asarray(q) * ops.xp.log(ops.softmax(ops.single(x)))).sum()

    assert checked(name, "bfloat16", kernel, plain, [2 * teacher + 0.05 * apart]).status == status


@pytest.mark.parametrize("is_wide", [True, False], ids=["exact plain", "plain that rounds its scores"])
@pytest.mark.parametrize(("stored", "status"), [(np.asarray, "pass"), (low, "inconclusive")])
def test_attention_may_read_its_rounded_output_but_not_a_rounded_logsumexp(stored, status, is_wide):
    def kernel(q, k, v):
        scores = q @ k.T / 6
        top = scores.max(-1, keepdims=True)
        out, lse = low(normalised(scores) @ v), top + np.log(np.exp(scores - top).sum(-1, keepdims=True))

        def pullback(seed):
            p = np.exp(scores - stored(lse))
            ds = p * (seed @ v.T - (seed * out).sum(-1, keepdims=True)) / 6
            return ds @ k, ds.T @ q, p.T @ seed

        return out, pullback

    def plain(ops, q, k, v):
        scores = ops.single(q) @ ops.single(k).T if is_wide else ops.single(q @ k.T)
        return ops.like(ops.softmax(scores / 6) @ ops.single(v), q)

    q, k, v = np.random.default_rng(0).normal(size=(3, 64, 32))
    outlier = 25 * (np.arange(32) == 3)
    assert checked("torch", "bfloat16", kernel, plain, [q + outlier, k + outlier, v + 3]).status == status


@pytest.mark.parametrize("is_wide", [True, False], ids=["exact plain", "plain that loses far more"])
def test_a_clamp_in_the_backward_alone(is_wide):
    def kernel(x, gate):
        s = sigmoid(gate.clip(max=8))
        return x * sigmoid(gate), lambda seed: (seed * sigmoid(gate), seed * x * s * (1 - s))

    def plain(ops, x, gate):
        return ops.like(x * (ops.single(gate) if is_wide else gate).sigmoid(), x)

    x, gate = np.random.default_rng(0).normal(size=(2, 64, 64))
    assert checked("torch", "bfloat16", kernel, plain, [x, gate + 7]).status == "inconclusive"


def test_a_kernel_may_lose_what_the_plain_version_does_or_a_tolerance_allows():
    torch = pytest.importorskip("torch")
    x = (12 * torch.randn(64, 16, generator=torch.Generator().manual_seed(0))).bfloat16()

    def rounded(x):
        return (3.3 * x).sin()

    def exact(x):
        return rounded(x.float()).to(x.dtype)

    assert adcheck.check(rounded, x, against=rounded).status == "pass"
    result = adcheck.check(rounded, x, against=exact)
    assert result.status == "inconclusive" and result.message.startswith("the value is off by")
    assert adcheck.check(rounded, x, against=exact, tolerance={"rtol": 0.05}).status == "pass"


def test_a_slight_error_that_the_plain_version_makes_too_is_no_failure():
    torch = pytest.importorskip("torch")
    x = (4 * torch.randn(48, 64, generator=torch.Generator().manual_seed(0))).bfloat16()

    def total(x):
        return x.logsumexp(-1)  # its backward reads the rounded result

    def branching(x):
        return x.sin() * (1.1 if x.dtype == torch.bfloat16 else 1)

    result = adcheck.check(total, x, against=total, modes="reverse")
    assert (result.status, result.checks[0].reason) == ("inconclusive", "noise")
    assert adcheck.check(branching, x, against=branching, modes="reverse").status == "fail"
