"""The benchmark's kernels, right and with planted faults."""

import functools

import kernels
import numpy as np
import pytest
from kernel_cases import CASES, Case, linear_relu, relu, total

import adcheck

BY_NAME = {case.name: case for case in CASES}


def framework_named(name):
    pytest.importorskip(name)
    return kernels.FRAMEWORKS[name]()


def checked(name, case, precision, change=lambda kernel: kernel, size="small", seed=0, **keywords):
    framework = framework_named(name)
    inputs = case.inputs(np.random.default_rng([seed, 1]), *kernels.SIZES[size])
    kernel = change(functools.partial(case.kernel, functools.partial(kernels.low, precision)))
    function, needed = framework.opaque(kernel, precision)
    arrays = [framework.array(each, precision) for each in inputs]
    plain = functools.partial(case.plain, framework.ops)
    return adcheck.check(function, *arrays, against=plain, seed=seed, **needed | keywords)


def with_fault(position, fault, share):
    return lambda kernel: kernels.spoiled(kernel, position, fault, share)


@pytest.mark.parametrize("name", ["torch", "numpy"])
@pytest.mark.parametrize("size", ["tiny", "small"])
def test_no_false_alarm_and_no_missed_factor(name, size):
    tally, _ = kernels.score(framework_named(name), CASES, size, range(1), strength=10)
    assert (tally["false alarms"], tally["missed factors"]) == (0, 0)
    assert tally["misses"] <= 0.02 * tally["faults"] + 1


@pytest.mark.parametrize("case", ["layer norm, offset by 30", "attention, two tokens"])
def test_jax(case):
    assert checked("jax", BY_NAME[case], "bfloat16").status == "pass"
    result = checked("jax", BY_NAME[case], "bfloat16", with_fault(3, "factor", 0.05))
    assert (result.status, result.checks[0].pattern) == ("fail", "factor")


@pytest.mark.parametrize("case", ["attention, two tokens", "attention, sharp", "tanh, offset by 2"])
def test_a_backward_may_read_its_rounded_result(case):
    assert {checked("torch", BY_NAME[case], "bfloat16", size="tiny", seed=k).status for k in range(12)} == {
        "pass"
    }


@pytest.mark.parametrize(
    ("name", "case", "seeds"),
    [
        ("jax", "tanh, offset by 2", (11, 16, 33)),
        ("numpy", "tanh, offset by 2", (11,)),
        ("numpy", "attention, offset keys", (7, 9, 11, 12, 13)),
    ],
)
def test_also_in_jax_and_numpy(name, case, seeds):
    assert {checked(name, BY_NAME[case], "float16", size="tiny", seed=k).status for k in seeds} == {"pass"}


def test_one_saturated_entry_of_a_tiny_tensor_is_unresolved_and_no_wrong_factor():
    result = checked("jax", BY_NAME["tanh, offset by 2"], "bfloat16", size="tiny")
    assert result.status == "pass" and result.checks[0].too_small


def test_a_factor_is_seen_where_one_rounding_of_the_inputs_would_hide_it():
    result = checked("torch", BY_NAME["layer norm, offset by 30"], "bfloat16", with_fault(2, "factor", 0.02))
    assert (result.status, result.mismatches[0].input, result.checks[0].reason) == (
        "fail",
        "gain",
        "differs from plain",
    )
    assert "1.02 times" in result.message


def test_a_kink_does_not_hide_a_sum_in_low_precision():
    def with_bias(summed):
        def kernel(low, x, w, bias):
            z = x @ w + bias
            return np.maximum(z, 0), lambda dy: (
                dy * (z > 0) @ w.T,
                x.T @ (dy * (z > 0)),
                summed(dy * (z > 0)),
            )

        def inputs(rng, rows, width):
            return [*BY_NAME["linear and relu"].inputs(rng, 1000, width), rng.normal(size=width)]

        return Case("", kernel, lambda ops, x, w, bias: relu(ops, x @ w + bias), inputs)

    def in_bfloat16(rows):
        return functools.reduce(lambda total, row: kernels.low("bfloat16", total + row), rows)

    assert checked("torch", with_bias(total), "bfloat16").status == "pass"
    result = checked("torch", with_bias(in_bfloat16), "bfloat16")
    assert (result.checks[0].reason, result.checks[0].block) == ("less precise than plain", "bias")


def test_a_tolerance_allows_for_coarser_products():
    def coarse(low, x, w):
        return linear_relu(low, kernels.low("float16", x), w)[0], linear_relu(low, x, w)[1]

    case = BY_NAME["linear and relu"]._replace(kernel=coarse)
    assert checked("torch", case, "float32").mismatches[0].derivative == "value"
    assert checked("torch", case, "float32", tolerance={"rtol": 2e-3}).status == "pass"
    assert (
        checked("torch", case, "float32", with_fault(1, "noise", 0.02), tolerance={"rtol": 2e-3}).status
        == "fail"
    )


@pytest.mark.parametrize(("fault", "block"), [("factor", "b"), ("row", "b[12, :]"), ("column", "b[:, 23]")])
def test_the_block_is_named(fault, block):
    result = checked("torch", BY_NAME["swiglu"], "float16", with_fault(2, fault, 0.2))
    assert result.checks[0].block == block and block in result.message and result.checks[0].multiple > 100


def offset_heads(*offsets):
    def inputs(rng, n, d):
        return [offset + rng.normal(size=(2, 200, 16)) for offset in offsets]

    return BY_NAME["attention"]._replace(inputs=inputs)


@pytest.mark.parametrize("name", ["torch", "jax"])
@pytest.mark.parametrize("offsets", [(0, 3, 10), (3, 3, 10)])
def test_flash_attention_may_reuse_its_rounded_output_where_keys_and_values_are_offset(name, offsets):
    assert checked(name, offset_heads(*offsets), "float16").status == "pass"
    assert checked(name, offset_heads(*offsets), "float16", with_fault(2, "factor", 0.05)).status == "fail"


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_a_few_rows_beside_a_kink_do_not_excuse_noise_in_the_rest(precision):
    noisy = with_fault(1, "noise", 2.2 * kernels.EPSILONS[precision])
    result = checked("torch", BY_NAME["linear and relu"], precision, noisy, seed=2)
    assert (result.status, result.checks[0].reason) == ("fail", "less precise than plain")


def test_a_wide_scatter_does_not_excuse_an_error_that_stays():
    def kernel(low, scale, x):
        def pullback(dy):
            noise = np.random.default_rng(int(np.float32(x.sum()).view(np.uint32))).normal(size=2)
            return (dy * x).sum(0) * (1.1 + 0.02 * noise), dy * scale

        return scale * x, pullback

    case = Case(
        "scale",
        kernel,
        lambda ops, scale, x: scale * x,
        lambda rng, n, d: [rng.normal(size=2), rng.normal(size=(n, 2))],
    )
    assert {checked("torch", case, "bfloat16", seed=seed).status for seed in range(8)} == {"fail"}


@pytest.mark.parametrize(("offset", "factor"), [(8, -1), (8, 2), (6, 1.25), (4, 1.06)])
def test_a_factor_is_seen_where_rounding_a_saved_gate_would_hide_it(offset, factor):
    def gate(low, a, x):
        s = 1 / (1 + np.exp(-a))
        return s * x, lambda dy: (dy * x * s * (1 - s), dy * s)

    case = Case(
        "gate",
        gate,
        lambda ops, a, x: ops.like(ops.single(a).sigmoid() * x, x),
        lambda rng, n, d: [offset + rng.normal(size=(n, d)) / 2, rng.normal(size=(n, d))],
    )
    assert checked("torch", case, "bfloat16").status == "pass"
    assert checked("torch", case, "bfloat16", with_fault(1, "factor", factor - 1)).status == "fail"
