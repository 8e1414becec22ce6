"""What autograd will do to a custom operation, beyond the one way in which it is first called."""

import functools

import pytest
from torch_helpers import custom, randn, torch

import adcheck

both_ways = pytest.mark.parametrize("has_plain", [False, True], ids=["differences", "against"])


def raw(tensor):
    """As a kernel reads it that ignores the strides."""
    return tensor.as_strided(tensor.shape, torch.empty(tensor.shape).stride())


def rows_only(tensor):
    """As one does that minds the last stride alone."""
    return raw(tensor if tensor.stride(-1) == 1 else tensor.contiguous())


def unless_permuted(tensor):
    return tensor if 0 not in tensor.stride() else raw(tensor)


def check(function, has_plain, *inputs, plain=torch.sin):
    torch.manual_seed(0)
    return adcheck.check(function, *(inputs or [randn(4, 6)]), against=plain if has_plain else None)


@both_ways
@pytest.mark.parametrize(
    ("function", "words"),
    [
        (custom(torch.sin, lambda x, g: raw(g) * x.cos()), "the cotangent is transposed"),
        (custom(torch.sin, lambda x, g: rows_only(g) * x.cos()), "the cotangent is a slice"),
        (custom(torch.sin, lambda x, g: unless_permuted(g) * x.cos()), "strides of 0"),
        (custom(torch.sin, lambda x, g: g.view(-1).view(4, 6) * x.cos()), "the backward raises RuntimeError"),
        (custom(torch.sin, lambda x, g: g * raw(x).cos()), "x is transposed or strided, the gradient"),
        (
            custom(lambda x: rows_only(x).sin(), lambda x, g: g * x.cos()),
            "between its rows, the value changes",
        ),
        (custom(torch.sin, lambda x, g: g.data.mul_(x.cos()).clone()), "writes to its cotangent"),
    ],
)
def test_the_condition_is_named(function, words, has_plain):
    result = check(function, has_plain)
    assert (result.status, result.checks[0].reason) == (
        "fail",
        "broken condition",
    ) and words in result.message


def evenly_spaced(tensor):
    """As a kernel reads it that finds each row by one stride."""
    tensor = tensor if tensor.stride(-1) == 1 else tensor.contiguous()
    step = tensor.stride(-2)
    return tensor.as_strided(tensor.shape, (tensor.shape[1] * step, step, 1))


def into_a_like(x, g):
    """`empty_like` keeps the order of the axes, and the kernel writes as if it did not."""
    result = torch.empty_like(x if x.stride(-1) == 1 else x.contiguous())
    raw(result).copy_(g * x.cos())
    return result


@both_ways
@pytest.mark.parametrize(
    ("backward", "words"),
    [
        (lambda x, g: evenly_spaced(g) * x.cos(), "the cotangent is a slice along one of its leading axes"),
        (lambda x, g: g * evenly_spaced(x).cos(), "x is a slice along one of its leading axes"),
        (lambda x, g: g.view(-1, 6).view(g.shape) * x.cos(), "the backward raises RuntimeError"),
        (into_a_like, "x is transposed in its leading axes"),
    ],
)
def test_leading_axes_are_laid_out_too(backward, words, has_plain):
    result = check(custom(torch.sin, backward), has_plain, randn(3, 4, 6))
    assert result.status == "fail" and words in result.message


@both_ways
@pytest.mark.parametrize("shape", [(3, 4, 6), (2, 1, 3, 5), (1, 2, 3, 1)])
def test_a_backward_that_minds_every_stride_passes(shape, has_plain):
    assert check(custom(torch.sin, lambda x, g: g * x.cos()), has_plain, randn(*shape)).status == "pass"


@both_ways
def test_a_forward_may_refuse_a_layout(has_plain):
    def forward(x):
        assert x.is_contiguous()
        return x.sin()

    result = check(custom(forward, lambda x, g: g * raw(x).cos()), has_plain)
    assert result.status == "pass" and "not checked when x is transposed" in str(result)
    assert check(custom(forward, lambda x, g: raw(g) * x.cos()), has_plain).status == "fail"


def product(backward=lambda ctx, g, a, b: (g * b, g * a), jvp=None, scratch=torch.clone):
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.set_materialize_grads(jvp is None)
            ctx.factors = a.clone(), b.clone()
            result = a * b
            scratch(a).data.zero_()
            return result

        @staticmethod
        def backward(ctx, g):
            return (None, None) if g is None else backward(ctx, g, *ctx.factors)

    if jvp:
        Product.jvp = staticmethod(lambda ctx, da, db: jvp(*ctx.factors, da, db))
    return Product.apply


@both_ways
@pytest.mark.parametrize(
    ("function", "words"),
    [
        (
            product(lambda ctx, g, a, b: (g * b, g * a if ctx.needs_input_grad[0] else None)),
            "only b requires grad",
        ),
        (product(scratch=lambda a: a), "overwrites a unseen by autograd"),
        (product(jvp=lambda a, b, da, db: da * b + db * a), "only a has a tangent, the jvp raises"),
        (
            product(jvp=lambda a, b, da, db: 0 * a if db is None or da is None else da * b + db * a),
            "jvp differs",
        ),
    ],
)
def test_faults_of_two_inputs(function, words, has_plain):
    result = check(function, has_plain, randn(3), randn(3), plain=torch.mul)
    assert result.status == "fail" and words in result.message


@both_ways
def test_a_declared_write_and_dropout_pass(has_plain):
    class Doubling(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x.mul_(2))
            return x

        @staticmethod
        def backward(ctx, g):
            return 2 * g

    def dropped(function):
        return lambda x: torch.nn.functional.dropout(function(x), 0.3)

    assert check(dropped(Doubling.apply), has_plain, plain=dropped(lambda x: 2 * x)).status == "pass"


def test_a_backward_may_use_up_what_it_saved():
    def backward(ctx, g, a, b):
        del ctx.factors
        return g * b, g * a

    assert check(product(backward), True, randn(3), randn(3), plain=torch.mul).status == "pass"


def test_a_gradient_that_is_all_rounding_may_change_with_the_layout():
    def backward(x, g):
        p = x.softmax(-1)
        return p * (g - (g * p).sum(-1, keepdim=True))

    function = custom(lambda x: x.softmax(-1), backward)
    assert check(function, True, torch.randn(7, 33).half(), plain=lambda x: x.softmax(-1)).status == "pass"


@pytest.mark.parametrize("takes_none", [True, False])
def test_the_backward_of_a_backward_gets_undefined_cotangents(takes_none):
    tripled = custom(
        lambda g: 3 * g, lambda _, h: None if takes_none and h is None else 3 * h, materialize=False
    )
    result = adcheck.check(custom(lambda x: 1.5 * x**2, lambda x, g: tripled(g * x)), randn(3), order=2)
    assert result.status == ("pass" if takes_none else "fail")


@pytest.mark.parametrize(("elsewhere", "status"), [(0, "pass"), (2, "pass"), (5, "fail")])
def test_a_sparse_gradient_outside_the_pattern(elsewhere, status):
    stored = torch.tensor([[1.0, 0, 0], [0, 0, 1]]).double()
    function = custom(lambda s: 2 * s.to_dense(), lambda s, g: g * (elsewhere + (2 - elsewhere) * stored))
    assert adcheck.check(function, stored.to_sparse()).status == status


def test_state_that_two_calls_share():
    workspace, result = {}, torch.zeros(4, 6).double()
    stores = custom(lambda x: workspace.update(x=x.clone()) or x.sin(), lambda x, g: g * workspace["x"].cos())
    assert "after another call" in check(stores, True).message
    reuses = custom(lambda x: result.copy_(x.sin()).detach(), lambda x, g: g * x.cos())
    assert "overwrites an earlier result" in check(reuses, True).message


def linear(weight_for_backward):
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, w):
            ctx.save_for_backward(x, w)
            return x @ w

        @staticmethod
        def backward(ctx, g):
            x, w = ctx.saved_tensors
            return g @ weight_for_backward(w).T, x.T @ g

    return Product.apply


@pytest.mark.parametrize(
    ("has_plain", "dtype", "rows"),
    [(False, torch.float64, 5), (True, torch.bfloat16, 40), (True, torch.float32, 20_000)],
)
def test_a_weight_that_is_kept_from_the_first_call(has_plain, dtype, rows):
    torch.manual_seed(0)
    cache, inputs = {}, (randn(rows, 6, dtype=dtype), randn(6, 4, dtype=dtype))
    assert check(linear(lambda w: w), has_plain, *inputs, plain=torch.matmul).status == "pass"
    stale = linear(lambda w: cache.setdefault("w", w.clone()))
    for _ in range(2):  # the second time, it was filled before the check
        result = check(stale, has_plain, *inputs, plain=torch.matmul)
        assert (result.status, result.checks[0].reason) == ("fail", "broken condition")
        assert "other values of w, the gradient of x stays" in result.message


@both_ways
def test_a_result_that_is_kept_from_the_first_call(has_plain):
    cache = {}
    stale = custom(torch.exp, lambda x, g: g * cache.setdefault("y", x.detach().exp()))
    assert "a later call" in check(stale, has_plain, plain=torch.exp).message


@pytest.mark.parametrize("forward", [torch.round, torch.sign, lambda x: x.clamp(min=0.75)])
def test_a_surrogate_or_a_kink_is_no_stale_gradient(forward):
    def plain(x):
        return x + (forward(x) - x).detach()

    x = torch.tensor([1.07, 2.0], dtype=torch.float64)  # the later call has one entry beside the kink
    assert check(custom(forward, lambda x, g: g.clone()), True, x, plain=plain).status == "pass"


@pytest.mark.parametrize(
    "read",
    [lambda b, a: b.as_strided(b.shape, a.stride()), lambda b, a: b.as_strided(b.shape, b.stride(), 0)],
    ids=["the other's strides", "no offset"],
)
def test_each_tensor_has_strides_and_an_offset_of_its_own(read):
    result = check(lambda a, b: product()(a, read(b, a)), True, randn(4, 6), randn(4, 6), plain=torch.mul)
    assert result.checks[0].reason == "broken condition"


def test_the_strides_of_labels():
    def function(x, labels):
        return custom(torch.sin, lambda x, g: g * x.cos())(x)[raw(labels)]

    result = check(function, False, randn(5), torch.tensor([3, 1, 4]))
    assert "a tensor that is not differentiated is transposed or strided" in result.message


@both_ways
def test_explain_names_the_operation(has_plain):
    explained = check(custom(torch.sin, lambda x, g: raw(g) * x.cos()), has_plain).explain()
    assert (explained.blame.name, explained.blame.fix, explained.explanation.sweep) == ("Custom", "", None)


def test_another_layout_may_round_a_long_product_otherwise():
    def product(x):
        ordered = x.flatten() if x.is_contiguous() else x.flatten().flip(0)
        return functools.reduce(torch.mul, ordered)

    def backward(x, g):
        return (g * x.double().prod() / x).to(x.dtype)

    torch.manual_seed(0)
    x = (1 + randn(16, 16) / 20).bfloat16()
    result = adcheck.check(custom(product, backward), x, against=torch.prod, tolerance={"rtol": 0.3})
    assert result.status == "pass", str(result)


def test_another_layout_may_round_otherwise_in_single_precision_inside():
    def sums(x):
        terms = x.float().unbind(1)
        return sum(terms if x.is_contiguous() else terms[::-1]).to(x.dtype)

    result = check(custom(sums, lambda x, g: g[:, None].expand(x.shape)), False)
    assert result.status == "pass", str(result)


@pytest.mark.parametrize(
    ("moved", "status"), [(lambda x: x.nextafter(x + 1), "pass"), (lambda x: x + 0.1, "fail")]
)
def test_another_layout_may_round_a_large_argument_afresh(moved, status):
    def backward(x, g):
        argument = 3000 * x if x.is_contiguous() else moved(3000 * x)
        return g * 3000 * argument.cos()

    def plain(x):
        return (3000 * x).sin()

    x = torch.linspace(1, 1.3, 24).reshape(4, 6)
    assert adcheck.check(custom(plain, backward), x, against=plain).status == status
