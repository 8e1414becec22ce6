"""Right kernels whose results saturate, and so keep few digits."""

import numpy as np
import pytest

import adcheck

from .support import checked


def cross_entropy(name, precision, margin, factor=1.0, offset=0, shape=(24, 100)):
    hot = np.eye(shape[1], dtype=np.float32)[(np.arange(shape[0]) * 7 + 3) % shape[1]]

    def kernel(x):
        top = x.max(-1, keepdims=True)
        lse = top + np.log(np.exp(x - top).sum(-1, keepdims=True))
        return lse[:, 0] - (x * hot).sum(-1), lambda seed: (factor * (np.exp(x - lse) - hot) * seed[:, None],)

    def plain(ops, x):
        shifted = ops.single(x) - ops.xp.amax(ops.single(x), -1)[:, None]
        picked = (shifted * ops.xp.asarray(hot)).sum(-1)
        return ops.like(ops.xp.log(ops.xp.exp(shifted).sum(-1)) - picked, x)

    x = np.random.default_rng(margin).normal(size=shape) + margin * hot + offset
    return checked(name, precision, kernel, plain, [x])


@pytest.mark.parametrize(("name", "precision"), [("torch", "bfloat16"), ("numpy", "float32")])
@pytest.mark.parametrize(("margin", "offset"), [(12, 0), (15, 0), (20, 0), (16, 40)])
def test_a_cross_entropy_may_round_at_the_size_of_its_scores(name, precision, margin, offset):
    assert cross_entropy(name, precision, margin, offset=offset).status == "pass"
    assert cross_entropy(name, precision, margin, 1.1, offset).status == "fail"


def test_and_so_lose_all_of_a_few_rows():
    assert cross_entropy("torch", "bfloat16", 18, shape=(3, 5)).status == "pass"


@pytest.mark.parametrize("margin", [14, 26])
def test_also_in_double_precision(margin):
    hot = np.eye(50)[:24]

    def kernel(x):
        return np.logaddexp.reduce(x, -1) - (x * hot).sum(-1)

    def vjp(x, seed):
        return (np.exp(x - np.logaddexp.reduce(x, -1, keepdims=True)) - hot) * seed[:, None]

    def plain(x):
        shifted = x - np.max(x, axis=-1, keepdims=True)
        return np.log(np.exp(shifted).sum(-1)) - (shifted * hot.astype(x.dtype)).sum(-1)

    x = np.random.default_rng(0).normal(size=hot.shape) + margin * hot
    assert adcheck.check(kernel, x, vjp=vjp, against=plain).status == "pass"


@pytest.mark.parametrize("ignores_strides", [False, True])
def test_another_layout_may_round_it_afresh_but_not_read_other_entries(ignores_strides):
    torch = pytest.importorskip("torch")
    hot = torch.eye(100)[:24]

    class Fused(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            terms = (x - (top := x.amax(-1, True))).exp()
            # Another layout sums in another order, on every machine.
            total = terms.sum(-1) if x.is_contiguous() else sum(terms.unbind(-1))
            ctx.save_for_backward(x, lse := top + total.log()[:, None])
            return lse[:, 0] - (x * hot).sum(-1)

        @staticmethod
        def backward(ctx, seed):
            x, lse = ctx.saved_tensors
            p = (x - lse).exp()
            if ignores_strides and not x.is_contiguous():
                p = torch.where(hot > 0, p, p.roll(1, 0) * (1 - hot.roll(1, 0)))
            return (p - hot) * seed[:, None]

    x = torch.tensor(np.random.default_rng(0).normal(size=(24, 100))).float() + 17 * hot
    result = adcheck.check(Fused.apply, x, against=lambda x: -(x.log_softmax(-1) * hot).sum(-1))
    assert result.status == ("fail" if ignores_strides else "pass")
    assert ("transposed" in result.message) == ignores_strides


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_torchs_own_attention_where_most_rows_have_saturated(precision):
    torch = pytest.importorskip("torch")

    def plain(q, k, v):
        return ((q.float() @ k.float().mT / 32**0.5).softmax(-1) @ v.float()).to(q.dtype)

    def fused(q, k, v):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v)

    for seed in range(3):
        q, k, v = torch.tensor(np.random.default_rng(seed).normal(size=(3, 1, 2, 40, 32)))
        inputs = (each.to(getattr(torch, precision)) for each in (8 * q, 8 * k, v))
        assert adcheck.check(fused, *inputs, against=plain, modes="reverse", seed=seed).status == "pass"


@pytest.mark.parametrize("seed", range(4))
def test_a_plain_sum_gets_no_allowance_for_the_offset_that_moves_another_derivative(seed):
    def kernel(x, shift):
        centred = x - x.mean(-1, keepdims=True)

        def pullback(dy):
            return 2 * (dy * centred - (dy * centred).mean(-1, keepdims=True)), 1.000005 * dy.sum(0)

        return centred**2 + shift, pullback

    def plain(ops, x, shift):
        return (x - x.mean(-1, keepdims=True)) ** 2 + shift

    rng = np.random.default_rng(seed)
    result = checked(
        "numpy", "float32", kernel, plain, [100 + rng.normal(size=(40, 24)), rng.normal(size=24)]
    )
    assert result.status == "fail" and "1.000005" in result.message


@pytest.mark.parametrize(
    ("precision", "margin", "offset"), [("float64", 30, 100), ("float64", 34, 100), ("bfloat16", 42, 0)]
)
def test_rows_so_confident_that_even_the_truth_keeps_few_digits(precision, margin, offset):
    torch = pytest.importorskip("torch")
    labels = torch.arange(200) * 7 % 100
    hot = torch.eye(100)[labels]

    def wide(x):
        return x.to(torch.promote_types(x.dtype, torch.float32))

    class Fused(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, factor):
            ctx.x, ctx.lse, ctx.factor = wide(x), wide(x).logsumexp(-1, True), factor
            return (ctx.lse[:, 0] - ctx.x[range(200), labels]).to(x.dtype)

        @staticmethod
        def backward(ctx, seed):
            return ctx.factor * ((ctx.x - ctx.lse).exp() - hot) * seed[:, None], None

    def plain(x, factor):
        return torch.nn.functional.cross_entropy(x.float(), labels, reduction="none").to(x.dtype)

    x = torch.tensor(np.random.default_rng(0).normal(size=hot.shape)) + offset + margin * hot
    x = x.to(getattr(torch, precision))
    assert adcheck.check(Fused.apply, x, 1.0, against=plain).status == "pass"
    assert adcheck.check(Fused.apply, x, 1.1, against=plain).status == "fail"


@pytest.mark.parametrize("seed", [0, 3])
def test_attention_that_torch_spells_out_inside_one_call(seed):
    torch = pytest.importorskip("torch")
    attention = torch.nn.functional.scaled_dot_product_attention

    def low(x):
        return x.bfloat16().float()

    def probabilities(q, k):
        return (q @ k.mT / 32**0.5).masked_fill(torch.ones(130, 130).triu(1).bool(), -torch.inf).softmax(-1)

    class Flash(torch.autograd.Function):
        @staticmethod
        def forward(ctx, q, k, v):
            ctx.inputs = q, k, v = q.float(), k.float(), v.float()
            ctx.output = low(low(probabilities(q, k)) @ v)
            return ctx.output.bfloat16()

        @staticmethod
        def backward(ctx, seed):
            (q, k, v), seed = ctx.inputs, seed.float()
            p = probabilities(q, k)
            ds = low(p * (seed @ v.mT - (seed * ctx.output).sum(-1, True))) / 32**0.5
            return ds @ k, ds.mT @ q, low(p).mT @ seed

    q, k, v = torch.randn(3, 2, 130, 32, generator=torch.Generator().manual_seed(seed))
    k[..., 3] += 6
    inputs = (each.bfloat16() for each in (1.5 * q, k, v + 1))
    result = adcheck.check(Flash.apply, *inputs, against=lambda *x: attention(*x, is_causal=True))
    assert result.status == "pass"


@pytest.mark.parametrize(("least", "status"), [(0, "pass"), (1e-6, "fail")])
def test_a_kernel_that_is_exact_in_its_large_entries_has_no_excuse_in_the_small(least, status):
    def logs(xp, x):
        shifted = x - xp.amax(x, -1)[:, None]
        return shifted - xp.log(xp.exp(shifted).sum(-1))[:, None]

    def divergence(xp, x, teacher):
        return (xp.exp(logs(xp, teacher)) * (logs(xp, teacher) - logs(xp, x))).sum(-1)

    def kernel(x, teacher):
        value, ours, theirs = divergence(np, x, teacher), logs(np, x), logs(np, teacher)
        p = np.exp(theirs).clip(least)
        parts = np.exp(ours) - p, p * (theirs - ours - value[:, None])
        return value, lambda seed: [seed[:, None] * each for each in parts]

    teacher, gap = np.random.default_rng(1).normal(size=(2, 64, 1000))
    inputs = [3 * teacher + 0.3 * gap, 3 * teacher]
    assert (
        checked("torch", "float32", kernel, lambda ops, *x: divergence(ops.xp, *x), inputs).status == status
    )
