"""Inputs at which rounding could hide a wrong backward, or make a right one look wrong."""

import functools
import sys

import kernels
import numpy as np
import pytest
from kernel_cases import normalised, plain_layer_norm

import adcheck

from .support import checked


def is_plain_pass(result):
    return result.status == "pass" and not result.checks[0].too_small


def divergence(weights=1.0, saved=np.asarray, gap=0.1, spread=3):
    """A student near its teacher. `weights` spoil the student's gradient."""

    def kernel(student, teacher):
        log_s, log_t = np.log(normalised(student)), np.log(normalised(teacher))

        def pullback(seed):
            s, t = saved(log_s), saved(log_t)
            each = (np.exp(t) * (t - s)).sum(-1, keepdims=True)
            return seed * (np.exp(s) - np.exp(t)) * weights, seed * np.exp(t) * (t - s - each)

        return (np.exp(log_t) * (log_t - log_s)).sum(), pullback

    def plain(ops, student, teacher):
        log_s, log_t = student.float().log_softmax(-1), teacher.float().log_softmax(-1)
        return (log_t.exp() * (log_t - log_s)).sum()

    teacher, apart = np.random.default_rng(0).normal(size=(2, 16, 200))
    return checked("torch", "bfloat16", kernel, plain, [spread * teacher + gap * apart, spread * teacher])


@pytest.mark.parametrize("inputs", [{"gap": 0.1, "spread": 3}, {"gap": 0.03, "spread": 1}])
def test_a_divergence_passes_unless_it_loses_much_to_rounded_logarithms(inputs):
    assert is_plain_pass(divergence(**inputs))
    rounded = divergence(saved=functools.partial(kernels.low, "bfloat16"), **inputs)
    assert rounded.status == "inconclusive" and "the gradient of student is off by" in rounded.message


@pytest.mark.parametrize("inputs", [{"gap": 0.1, "spread": 3}, {"gap": 0.03, "spread": 1}])
@pytest.mark.parametrize("block", [np.s_[3], np.s_[:, -1]], ids=["row", "column"])
def test_a_kernel_that_is_exact_elsewhere_has_no_excuse_in_one_block(block, inputs):
    weights = np.ones((16, 200))
    weights[block] = 1.1
    result = divergence(weights, **inputs)
    assert (result.status, result.mismatches[0].input) == ("fail", "student")
    assert weights[result.mismatches[0].index] == 1.1


def test_an_error_throughout_that_a_saved_result_could_make_fails_with_the_student_elsewhere():
    weights = 1 + 0.08 * np.random.default_rng(1).choice([-1, 1], (16, 200))
    result = divergence(weights, gap=0.03, spread=1)
    assert (result.status, result.mismatches[0].input) == ("fail", "student")
    assert result.message.startswith("with student reversed along each axis, the gradient of student")


def gated(name, precision, weight, shape, saved=np.asarray):
    def kernel(x, gate):
        s = saved(1 / (1 + np.exp(-gate)))
        return x * s, lambda seed: (seed * s, weight * seed * x * s * (1 - s))

    def plain(ops, x, gate):
        wide = ops.single(gate)
        return ops.like(x * (wide.sigmoid() if name == "torch" else 1 / (1 + ops.xp.exp(-wide))), x)

    x, gate = np.random.default_rng(0).normal(size=(2, *shape))
    return checked(name, precision, kernel, plain, [x, 8 + 0.3 * gate])


@pytest.mark.parametrize(
    ("name", "precision", "shape"),
    [
        ("torch", "bfloat16", (16, 32)),  # a sigmoid that is saved in it is 1
        ("torch", "bfloat16", (4,)),
        ("torch", "float16", (16, 32)),
        ("jax", "bfloat16", (16, 32)),
        ("numpy", "float16", (16, 32)),
    ],
)
def test_a_small_gradient_may_not_be_zero(name, precision, shape):
    assert is_plain_pass(gated(name, precision, 1, shape))
    result = gated(name, precision, 0, shape)
    assert result.status == "fail" and "of gate is zero" in result.message


def test_but_one_that_a_saved_result_loses_is_undecided():
    result = gated("torch", "bfloat16", 1, (16, 32), saved=functools.partial(kernels.low, "bfloat16"))
    assert result.status == "inconclusive" and "of gate is zero" in result.message


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("jax", lambda x: sys.modules["jax"].nn.sigmoid(x)),
        ("numpy", lambda x: 1 / (1 + np.exp(-x))),
        ("numpy", lambda x: (1 + np.tanh(x / 2)) / 2),
    ],
)
@pytest.mark.parametrize(("factor", "status"), [(1, "pass"), (1.1, "fail")])
def test_a_backward_may_read_its_rounded_sigmoid(name, function, factor, status):
    def kernel(x):
        y = kernels.low("float16", 1 / (1 + np.exp(-x)))
        return y, lambda seed: (factor * seed * y * (1 - y),)

    x = 4 + 0.3 * np.random.default_rng(0).normal(size=(16, 32))
    result = checked(name, "float16", kernel, lambda ops, x: ops.like(function(ops.single(x)), x), [x])
    assert result.status == status


def test_nor_may_its_last_rows():
    result = gated("torch", "bfloat16", np.arange(16)[:, None] < 13, (16, 32))
    assert (result.status, result.checks[0].block) == ("fail", "gate[13:16, :]")


def scanned(name, precision, weights, seed, shape=(2, 2), least=0.5):
    """`weights` spoil the gradient of the first state. They may be a function of the decays."""

    def kernel(x, decay, start):
        states = [start]
        for row, rate in zip(x, decay, strict=True):
            states.append(rate * states[-1] + row)

        def pullback(seed):
            dx, carry = np.empty_like(x), 0
            for t in reversed(range(len(x))):
                dx[t] = seed[t] + carry
                carry = dx[t] * decay[t]
            return dx, dx * np.array(states[:-1]), carry * (weights(decay) if callable(weights) else weights)

        return np.array(states[1:]), pullback

    def plain(ops, x, decay, start):
        states = [ops.single(start)]
        for t in range(len(x)):
            states.append(ops.single(decay[t]) * states[-1] + ops.single(x[t]))
        return ops.like(ops.xp.stack(states[1:]), x)

    rng = np.random.default_rng([seed, 7])
    inputs = rng.normal(size=(32, *shape)), rng.uniform(least, 0.99, (32, *shape)), rng.normal(size=shape)
    return checked(name, precision, kernel, plain, inputs, seed)


@pytest.mark.parametrize(("name", "precision"), [("torch", "bfloat16"), ("numpy", "float16")])
def test_each_entry_of_a_tiny_input_counts(name, precision):
    for seed in range(6):
        assert scanned(name, precision, 1, seed).status == "pass"
        result = scanned(name, precision, np.array([[1.1, 1], [1, 1]]), seed)
        assert (result.status, result.mismatches[0].input) == ("fail", "start")


@pytest.mark.parametrize("factor", [1.01, 1.02])
def test_a_small_factor_in_a_state_of_one_entry(factor):
    assert {scanned("torch", "bfloat16", factor, seed, (1,)).status for seed in range(15, 20)} == {"fail"}
    assert {scanned("torch", "bfloat16", 1, seed, (1,)).status for seed in range(15, 20)} == {"pass"}


@pytest.mark.parametrize("seed", [0, 6, 12, 23])
def test_a_factor_that_drifts_as_the_inputs_shrink_is_no_scatter(seed):
    assert scanned("torch", "bfloat16", lambda decay: 1 / decay[0], seed, (1,), least=0.9).status == "fail"


def flash(name, offset, seed, from_output=True, factor=1.0, stored=np.asarray, shape=(64, 64)):
    """Causal attention in float32, whose backward computes the probabilities anew from their logsumexp."""
    mask, scale = np.float32(np.triu(np.full((shape[0],) * 2, -np.inf), 1)), np.float32(shape[1] ** -0.5)

    def kernel(q, k, v):
        scores = q @ k.mT * scale + mask
        top = scores.max(-1, keepdims=True)
        out, lse = normalised(scores) @ v, top + np.log(np.exp(scores - top).sum(-1, keepdims=True))

        def pullback(seed):
            p, dp = np.exp(scores - lse), seed @ v.mT
            ds = stored(p * (dp - (seed * out if from_output else p * dp).sum(-1, keepdims=True)))
            return ds @ k * scale, factor * ds.mT @ q * scale, p.mT @ seed

        return out, pullback

    def plain(ops, q, k, v):
        return ops.softmax(q @ k.mT * float(scale) + ops.xp.asarray(mask)) @ v

    q, k, v = np.random.default_rng(seed).normal(size=(3, 1, 2, *shape))
    return checked(name, "float32", kernel, plain, [q + offset, k + offset, v], seed)


@pytest.mark.parametrize("name", ["torch", "numpy"])
@pytest.mark.parametrize(("offset", "from_output"), [(3, False), (4, False), (10, True)])
def test_a_backward_in_float32_may_compute_probabilities_anew(name, offset, from_output):
    assert {flash(name, offset, seed, from_output).status for seed in range(6)} == {"pass"}
    assert flash(name, offset, 0, from_output, factor=1.01).status == "fail"


@pytest.mark.parametrize("name", ["torch", "jax", "numpy"])
def test_and_sum_them_where_nearly_every_row_saturates(name):
    assert {flash(name, 10, seed, from_output=False, shape=(8, 32)).status for seed in range(6)} == {"pass"}


@pytest.mark.parametrize("name", ["torch", "numpy"])
@pytest.mark.parametrize(
    "fault",
    [{"stored": functools.partial(kernels.low, "float16")}, {"factor": 1.001}],
    ids=["half", "factor"],
)
def test_that_allowance_hides_no_fault(name, fault):
    assert {flash(name, 10, seed, shape=(40, 128), **fault).status for seed in range(3)} == {"fail"}


@pytest.mark.parametrize("offset", [3, 10])
def test_torchs_own_attention_in_float32_at_offset_inputs(offset):
    torch = pytest.importorskip("torch")
    for seed in range(6):
        q, k, v = torch.tensor(np.random.default_rng(seed).normal(size=(3, 1, 2, 64, 64))).float()
        adcheck.assert_gradients(
            lambda q, k, v: torch.nn.functional.scaled_dot_product_attention(q, k, v),
            *(q + offset, k + offset, v),
            against=lambda q, k, v: (q @ k.mT / 8).softmax(-1) @ v,
            modes="reverse",
            seed=seed,
        )


@pytest.mark.parametrize(("factor", "status"), [(1, "pass"), (1.01, "fail")])
def test_rows_that_are_all_rounding_in_float32_excuse_no_other(factor, status):
    def kernel(x):
        return np.tanh(x), lambda seed: (factor * seed * (1 - np.tanh(x) ** 2),)

    x = np.random.default_rng(0).normal(size=(16, 32))
    x[4:] = 8 + x[4:] / 10
    result = checked("torch", "float32", kernel, lambda ops, x: x.tanh(), [x])
    assert result.status == status
    assert status == "fail" or "could hide in the gradient of x[4:16, :]" in result.checks[0].notes[0]


@pytest.mark.parametrize("leak", [0, 1e-2])
@pytest.mark.parametrize(("heads", "widths", "offset"), [(2, (8, 16, 64), 0), (1, (128, 512, 512), 3)])
def test_the_residue_of_attention_over_one_token_is_no_fault(leak, heads, widths, offset):
    torch = pytest.importorskip("torch")

    def plain(q, k, v):
        return torch.softmax(q @ k.mT / 4, -1) @ v

    class Attention(torch.autograd.Function):
        @staticmethod
        def forward(ctx, q, k, v):
            p = torch.softmax(q @ k.mT / 4, -1)
            ctx.save_for_backward(q, k, v, p)
            return p @ v

        @staticmethod
        def backward(ctx, g):
            q, k, v, p = ctx.saved_tensors
            ds = p * (g @ v.mT - (1 - leak) * (g * (p @ v)).sum(-1, keepdim=True)) / 4
            return ds @ k, ds.mT @ q, p.mT @ g

    for seed in range(3 if leak else 36):
        shape = (3, heads, 1, widths[seed % 3])
        inputs = offset + torch.tensor(np.random.default_rng(seed).normal(size=shape)).float()
        status = adcheck.check(Attention.apply, *inputs, against=plain, seed=seed).status
        assert status == ("fail" if leak else "pass")


@pytest.mark.parametrize(("factor", "status"), [(1, "pass"), (1 + 1e-9, "fail")])
def test_a_backward_in_float64_may_sum_probabilities_that_it_computes_anew(factor, status):
    def plain(q, k):
        return normalised(q @ k.T / 8)

    def vjp(q, k, seed):
        scores = q @ k.T / 8
        top = scores.max(-1, keepdims=True)
        p = np.exp(scores - (top + np.log(np.exp(scores - top).sum(-1, keepdims=True))))
        ds = p * (seed - (p * seed).sum(-1, keepdims=True)) / 8
        return ds @ k, factor * ds.T @ q

    for seed in range(6):
        q, k = 10 + np.random.default_rng(seed).normal(size=(2, 8, 64))
        assert adcheck.check(plain, q, k, vjp=vjp, against=plain, seed=seed).status == status


@pytest.mark.parametrize(
    ("name", "precision"), [("torch", "bfloat16"), ("jax", "bfloat16"), ("numpy", "float16")]
)
@pytest.mark.parametrize(("factor", "status"), [(1, "pass"), (1.1, "fail")])
def test_a_layer_norm_may_save_the_mean_of_offset_inputs_in_half_precision(name, precision, factor, status):
    def kernel(x, gain):
        mean, inverse = x.mean(-1, keepdims=True), 1 / np.sqrt(x.var(-1, keepdims=True) + 1e-5)

        def pullback(seed):
            unit, g = (x - kernels.low(precision, mean)) * inverse, seed * gain
            dx = (g - g.mean(-1, keepdims=True) - unit * (g * unit).mean(-1, keepdims=True)) * inverse
            return factor * dx, (seed * unit).sum(0)

        return (x - mean) * inverse * gain, pullback

    rng = np.random.default_rng(0)
    inputs = (40 if precision == "bfloat16" else 20) + rng.normal(size=(24, 32)), 1 + rng.normal(size=32) / 4
    result = checked(name, precision, kernel, lambda ops, x, gain: plain_layer_norm(ops, x, gain, 0), inputs)
    # In bfloat16 that costs 6%, which the plain version does not lose.
    assert result.status == ("inconclusive" if (precision, status) == ("bfloat16", "pass") else status)


@pytest.mark.parametrize(("factor", "status"), [(1, "pass"), (1.05, "fail")])
def test_a_backward_may_read_a_log_softmax_that_numpy_spells_out(factor, status):
    def logs(x):
        shifted = x - np.max(x, axis=-1, keepdims=True)
        return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))

    def kernel(x):
        saved = kernels.low("float16", logs(x))
        return logs(x).sum(), lambda seed: (factor * seed * (1 - x.shape[-1] * np.exp(saved)),)

    x = 0.3 * np.random.default_rng(0).normal(size=(16, 200))
    assert checked("numpy", "float16", kernel, lambda ops, x: logs(ops.single(x)).sum(), [x]).status == status


def test_a_saturated_row_whose_cotangent_cancels_by_chance_may_read_its_rounded_output():
    """The plain version rounds a probability, which shows only as far as `seed @ v` is large."""
    low = functools.partial(kernels.low, "float16")
    v = low(np.random.default_rng(1).normal(size=(40, 16)))

    def kernel(scores):
        p = normalised(scores)
        out = low(p @ v)
        return out, lambda seed: (p * (seed @ v.T - (seed * out).sum(-1, keepdims=True)),)

    def plain(ops, scores):
        return ops.like(ops.softmax(ops.single(scores)) @ v, scores)

    for seed in (*range(8), 16, 27):  # in the last two, its error changes from look to look
        scores = np.random.default_rng(seed).normal(size=(40, 40)) / 2
        scores[np.arange(4), np.arange(4)] = 12
        assert checked("numpy", "float16", kernel, plain, [scores], seed).status == "pass"
