"""Functions of tensors, in each precision, layout and mode."""

import pytest
from torch_helpers import custom, one_percent_off, only, randn, statuses, wrong_entries

import adcheck

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore:Sparse")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def test_both_modes_are_separate_checks():
    result = adcheck.assert_gradients(torch.sin, randn(5))
    assert [(c.backend, c.derivative) for c in result.checks] == [("torch", "gradient"), ("torch", "jvp")]


@pytest.mark.parametrize("backends", [None, "torch"])
def test_a_missing_jvp_is_shown_as_not_checked(backends):
    result = adcheck.check(custom(torch.sin, lambda x, g: g * x.cos()), randn(5), backends=backends)
    assert (result.status, [each.backend for each in result.not_checked]) == ("pass", ["torch jvp"])


@pytest.mark.parametrize(
    "dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.complex64]
)
def test_one_percent_in_one_entry_is_found_in_every_precision(dtype):
    x, fault = randn(3, 4, dtype=dtype), one_percent_off((1, 2))
    assert adcheck.check(torch.tanh, x).status == "pass"
    assert wrong_entries(adcheck.check(lambda x: fault(x).tanh(), x)) == {("x", (1, 2))}


def test_bfloat16_that_cannot_be_widened_never_passes():
    fault = one_percent_off(1)
    x = randn(4, dtype=torch.bfloat16)
    assert adcheck.check(only(torch.bfloat16, lambda x: fault(x).exp()), x).status in ("inconclusive", "fail")
    result = adcheck.check(only(torch.bfloat16, torch.exp), x)
    assert result.status == "inconclusive" and "`against`" in result.message


def test_a_backward_that_is_wrong_in_low_precision_alone():
    function = custom(torch.sin, lambda x, g: g * x.cos() * (1 if x.dtype is torch.float64 else 1.5))
    assert adcheck.check(function, randn(4, dtype=torch.float32)).status == "fail"


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_half_precision_kernel_with_a_wrong_last_entry_never_passes(dtype):
    def backward(x, cotangent):
        result = cotangent * x.exp()
        result[-1] *= 1 if x.dtype is torch.float64 else 0.5
        return result

    result = adcheck.check(custom(torch.exp, backward), torch.linspace(0, 1, 50, dtype=dtype))
    assert result.status in ("fail", "inconclusive")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_forward_mode_of_many_entries_in_low_precision(dtype):
    model = nn.Sequential(nn.Linear(30, 40), nn.GELU(), nn.Linear(40, 5))
    assert statuses(adcheck.check(model, randn(4, 30, dtype=dtype))) == {"gradient": "pass", "jvp": "pass"}

    def loses_its_tail(x, tangent):
        return tangent * x.exp() * (torch.arange(len(x)) < (len(x) if x.dtype is torch.float64 else 192))

    function = custom(torch.exp, lambda x, g: g * x.exp(), loses_its_tail)
    assert statuses(adcheck.check(function, torch.linspace(0, 1, 200, dtype=dtype)))["jvp"] != "pass"


def test_autocast():
    adcheck.assert_gradients(torch.autocast("cpu")(lambda x: x @ x), randn(3, 3, dtype=torch.float32))


@pytest.mark.parametrize("size", [1, 5, 300])
@pytest.mark.parametrize("units", [1.0, 1e-12])
def test_a_wrong_jvp_beside_a_right_backward(size, units):
    scales, factors = torch.ones(size).double(), torch.ones(size).double()
    scales[-1], factors[-1] = units, 1.0001
    function = custom(lambda x: x * scales, lambda x, g: g * scales, lambda x, t: t * scales * factors)
    result = adcheck.check(function, randn(size))
    assert statuses(result) == {"gradient": "pass", "jvp": "fail"}
    assert wrong_entries(result) == {("x", (size - 1,))}


@pytest.mark.parametrize("seed", range(4))
def test_a_jvp_that_is_right_for_one_sign(seed):
    function = custom(torch.exp, lambda x, g: g * x.exp(), lambda x, t: t.abs() * x.exp())
    assert statuses(adcheck.check(function, randn(1), seed=seed))["jvp"] == "fail"


def test_several_inputs_and_outputs_with_constants():
    def f(x, index, y, power, scale):
        return {"picked": x[index] ** power * scale, "rest": (y.max(0), None, "label")}

    result = adcheck.assert_gradients(f, randn(4), torch.tensor([0, 0, 2]), randn(2, 3), 3, 0.5)
    assert result.checks[0].entries == 10


def test_marked_tensors_are_the_inputs_as_for_gradcheck():
    class Loss(torch.autograd.Function):
        @staticmethod
        def forward(ctx, guess, target):
            ctx.save_for_backward(guess - target)
            return (guess - target).square().sum()

        @staticmethod
        def backward(ctx, cotangent):
            return 2 * cotangent * ctx.saved_tensors[0], None

    marked = adcheck.assert_gradients(Loss.apply, randn(3).requires_grad_(), randn(3))
    assert "not checked, since requires_grad is off: target" in marked.checks[0].notes
    unmarked = adcheck.check(Loss.apply, randn(3), randn(3))
    assert {each.input for each in unmarked.mismatches} == {"target"}
    assert "None" in unmarked.message


def test_integer_tensors_alone_are_refused():
    with pytest.raises(ValueError, match="nothing to differentiate"):
        adcheck.check(torch.sin, torch.arange(3))


def test_complex_convention():
    z = randn(3, dtype=torch.complex128)
    adcheck.assert_gradients(lambda z: z.abs().square().sum(), z, expect={"gradient": 2 * z.numpy()}, order=2)
    adcheck.assert_gradients(lambda z: z.exp() * z.is_conj(), z.conj())
    assert adcheck.check(custom(torch.exp, lambda z, g: g * z.exp()), z).status == "fail"


@pytest.mark.parametrize("view", [lambda x: x.T, lambda x: x[::2, 1:], lambda x: x[1]])
def test_strides_reach_the_function(view):
    x, seen = view(randn(4, 4)), set()

    def f(x):
        seen.add((x.stride(), bool(x.storage_offset())))
        return x.sin()

    adcheck.assert_gradients(f, x)
    assert seen == {(x.stride(), bool(x.storage_offset()))}


def test_a_backward_that_assumes_contiguous_memory():
    function = custom(torch.sin, lambda x, g: g * x.as_strided((3, 3), (3, 1)).cos())
    assert adcheck.check(function, randn(3, 3)).checks[0].reason == "broken condition"
    assert adcheck.check(function, randn(3, 3).T).checks[0].reason == "wrong entries"


def test_expanded_and_subclassed_tensors():
    class Tagged(torch.Tensor):
        def doubled(self):
            return 2 * self

    adcheck.assert_gradients(torch.prod, randn(3).expand(2, 3))
    adcheck.assert_gradients(lambda x: x.doubled().sin(), randn(3).as_subclass(Tagged))


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
def test_sparse_inputs_are_stepped_in_their_stored_values(layout):
    matrix = randn(3, 3).triu().to_sparse(layout=layout)

    def f(matrix, x):
        assert matrix.layout is layout
        return matrix.to_dense() @ x

    assert adcheck.assert_gradients(f, matrix, randn(3)).checks[0].entries == 9
    fault = one_percent_off((0, 0))
    assert wrong_entries(adcheck.check(lambda a: fault(a.to_dense()), matrix)) == {("a.values", (0,))}


def test_sparse_outputs_and_gradients():
    adcheck.assert_gradients(lambda x: x.sin().to_sparse(), randn(2, 2))
    adcheck.assert_gradients(nn.Embedding(4, 2, sparse=True), torch.tensor([1, 1, 3]))


@pytest.mark.parametrize("detach", [torch.Tensor.detach, torch.Tensor.item, lambda y: y.detach().numpy()])
def test_a_detached_output_that_moves(detach):
    result = adcheck.check(lambda x: (x.sin(), detach(x.sum())), randn(2))
    assert (result.status, "output [1] is detached" in result.message) == ("fail", True)


def test_a_detached_output_that_stays_put():
    adcheck.assert_gradients(lambda x: (x.sin(), torch.ones(2), x.argmax()), randn(2))


def test_a_reference_for_a_straight_through_estimator():
    adcheck.assert_gradients(lambda x: x + (x.round() - x).detach(), randn(3), reference=lambda x: x)


def test_functions_that_write_to_their_input_or_take_gradients():
    adcheck.assert_gradients(torch.relu_, randn(4))
    adcheck.assert_gradients(lambda x: torch.autograd.grad(x.sin().sum(), x, create_graph=True), randn(3))
    adcheck.assert_gradients(lambda x: torch.func.jvp(torch.sin, (x,), (x,))[1], randn(3))
    adcheck.assert_gradients(torch.func.grad(lambda x: x.sin().sum()), randn(3))


def test_a_custom_operator_with_a_backward_only():
    @torch.library.custom_op("adcheck_tests::cube", mutates_args=())
    def cube(x: torch.Tensor) -> torch.Tensor:
        return x**3

    cube.register_autograd(
        lambda ctx, g: 3 * g * ctx.saved_tensors[0] ** 2,
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    result = adcheck.assert_gradients(lambda x: cube(x) + x, randn(3))
    assert [each.backend for each in result.not_checked] == ["torch jvp"]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_inside_a_block_without_gradients(mode):
    with mode():
        assert adcheck.check(torch.sin, randn(3)).status == "pass"
        assert not torch.is_grad_enabled()


def test_a_hand_written_gradient_of_tensors():
    x = randn(3)
    assert (
        adcheck.assert_gradients(lambda x: x.sin().sum(), x, gradient=torch.cos).checks[0].backend == "manual"
    )
    assert adcheck.check(torch.sin, x, vjp=lambda x, g: g * x.sin()).status == "fail"


def test_the_meta_device_is_refused():
    assert "meta device" in adcheck.check(torch.sin, torch.ones(2, device="meta")).message


def test_tensors_ignore_the_default_device():
    x = randn(3)
    with torch.device("meta"):
        assert adcheck.check(torch.sin, x, order=2).status == "pass"
