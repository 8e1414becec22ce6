import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
import pytest

import adcheck

jax = pytest.importorskip("jax")
jnp = jax.numpy

X = np.array([0.3, -1.2, 2.0])
OFF = np.array([1, 1.01, 1])


def statuses(result):
    return {check.derivative: check.status for check in result.checks}


def wrong_entries(result):
    return {(mismatch.input, mismatch.index) for mismatch in result.mismatches}


def with_vjp(function, backward):
    custom = jax.custom_vjp(lambda x: function(x))
    custom.defvjp(lambda x: (function(x), x), lambda x, cotangent: (backward(x, cotangent),))
    return custom


def with_jvp(function, forward):
    custom = jax.custom_jvp(lambda x: function(x))
    custom.defjvp(lambda primals, tangents: (custom(*primals), forward(*primals, *tangents)))
    return custom


faulty_sin = with_vjp(jnp.sin, lambda x, g: (g * jnp.cos(x) * OFF).astype(x.dtype))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit])
def test_the_backend_comes_from_the_arrays(dtype, wrap):
    x = jnp.asarray(X, dtype)
    assert statuses(adcheck.check(wrap(jnp.sin), x)) == {"gradient": "pass", "jvp": "pass"}
    result = adcheck.check(wrap(faulty_sin), x)
    assert wrong_entries(result) == {("x", (1,))}
    assert [each.backend for each in result.not_checked] == ["jax jvp"]


def test_float64_really_runs_in_float64_and_leaves_the_setting():
    seen = set()

    def f(x):
        seen.add(str(x.dtype))
        return with_vjp(jnp.sin, lambda x, g: g * jnp.cos(x) * (1 + 1e-5))(x)

    assert adcheck.check(f, X, backends="jax").status == "fail"
    assert seen == {"float64"}
    assert jnp.ones(1).dtype == "float32"


def test_a_wrong_custom_jvp_fails_in_both_modes():
    result = adcheck.check(with_jvp(jnp.sin, lambda x, t: t * jnp.cos(x) * OFF), X, backends="jax")
    assert statuses(result) == {"gradient": "fail", "jvp": "fail"}


def test_a_while_loop_has_forward_mode_only():
    def power(step):
        return lambda x: jax.lax.while_loop(lambda s: s[0] < 2, lambda s: (s[0] + 1, step(s[1])), (0, x))[1]

    result = adcheck.check(power(jnp.sin), 0.7, backends="jax", order=2)
    assert statuses(result) == {"jvp": "pass", "hessian": "pass"}
    assert [each.backend for each in result.not_checked] == ["jax"]


def test_no_mode_at_all_is_an_error():
    def f(x):
        return jax.pure_callback(np.sin, jax.ShapeDtypeStruct(x.shape, x.dtype), x)

    assert adcheck.check(f, X, backends="jax").status == "error"


def test_second_order():
    cut = with_vjp(jnp.sin, lambda x, g: g * jnp.cos(jax.lax.stop_gradient(x)))
    cut_cotangent = with_vjp(jnp.sin, lambda x, g: jax.lax.stop_gradient(g) * jnp.cos(x))
    assert adcheck.check(jnp.sin, X, backends="jax", order=2).status == "pass"
    for function in (cut, cut_cotangent):
        result = adcheck.check(function, X, backends="jax", order=2)
        assert statuses(result) == {"gradient": "pass", "hessian": "fail"}


class Pair(NamedTuple):
    first: Any
    second: Any


@functools.partial(jax.tree_util.register_dataclass, data_fields=["weight"], meta_fields=["rate"])
@dataclasses.dataclass(frozen=True)
class Layer:
    weight: Any
    rate: float

    def __call__(self, x):
        assert type(self.rate) is float
        return faulty_sin(self.weight) * x * self.rate


def test_pytrees_keep_their_types_and_static_fields():
    x = jnp.asarray(X)

    def f(tree):
        pair = tree["pair"]
        return Pair(pair.first(x), {"count": tree["count"] * 2, "rest": [pair.second * x]})

    tree = {"pair": Pair(Layer(x, 0.5), 2.0), "count": jnp.array(3), "none": None}
    assert wrong_entries(adcheck.check(f, tree)) == {("tree.pair.first.weight", (1,))}
    assert wrong_entries(adcheck.check(Layer(x, 0.5), x)) == {("self.weight", (1,))}
    assert adcheck.check(jax.tree_util.Partial(lambda w, x: faulty_sin(w) * x, x), 2.0).status == "fail"


def test_keys_static_arguments_and_donated_buffers():
    @functools.partial(jax.jit, static_argnums=3, donate_argnums=(0, 2))
    def f(x, key, index, power):
        return x[index] ** power * jax.random.bernoulli(key, 0.9, (2,)), index + 1

    x, index = jnp.asarray(X), jnp.array([0, 2])
    adcheck.assert_gradients(f, x, jax.random.key(0), index, 3)
    assert not x.is_deleted() and not index.is_deleted()


def test_float32_constants_are_widened_with_the_inputs():
    x = jnp.asarray(X)
    result = adcheck.assert_gradients(lambda x, y: jax.lax.mul(x, y), x, constants={"y": x})
    assert "the reference ran in float64" in result.checks[0].notes


def test_a_rule_with_the_wrong_shape_is_a_fail():
    assert adcheck.check(with_vjp(jnp.sum, lambda x, g: g), X, backends="jax").status == "fail"


def test_a_none_cotangent_is_zero():
    result = adcheck.check(with_vjp(jnp.sin, lambda x, g: None), X, backends="jax")
    assert (result.status, {each.got for each in result.mismatches}) == ("fail", {0})


def test_a_hand_written_derivative_of_jax_arrays():
    x = jnp.asarray(X)
    adcheck.assert_gradients(lambda x: x.at[0].set(1) ** 2, x, derivative=lambda x: 2 * x.at[0].set(0))
    assert adcheck.check(jnp.sin, x, derivative=jnp.sin).status == "fail"


def test_a_jvp_rule_that_is_not_linear_cannot_be_transposed():
    doubled = jax.custom_jvp(lambda x: 2 * x)
    doubled.defjvp(lambda x, v: (2 * x[0], jnp.minimum(2 * v[0], 1e9)))
    result = adcheck.check(doubled, jnp.ones(2))
    assert result.status == "fail" and "`jax.grad` raises" in result.message


def test_float8_is_refused():
    result = adcheck.check(lambda x: x.astype("float32"), jnp.ones(2, jnp.float8_e5m2))
    assert result.status == "error" and "float8_e5m2, which adcheck does not support" in result.message
