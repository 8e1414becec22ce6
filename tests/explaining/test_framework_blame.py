import pytest

from adcheck.explaining.explanation import explain_scenario

TORCH = """
import torch
class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, scale):
        ctx.save_for_backward(x)
        ctx.save_for_forward(x)
        ctx.scale = scale
        return scale * x**3
    @staticmethod
    def backward(ctx, dy):
        return {backward} * ctx.scale * ctx.saved_tensors[0] ** 2 * dy, None
    @staticmethod
    def jvp(ctx, dx, _):
        return {jvp} * ctx.scale * ctx.saved_tensors[0] ** 2 * dx
class Right(torch.autograd.Function):
    forward = staticmethod(lambda x: x.sin())
    setup_context = staticmethod(lambda ctx, xs, y: ctx.save_for_backward(*xs) or ctx.save_for_forward(*xs))
    backward = jvp = staticmethod(lambda ctx, dy: dy * ctx.saved_tensors[0].cos())
cube = Cube.apply
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 2)
    def forward(self, x):
        return Right.apply(cube(Right.apply(self.layer(x)), 2.0)).sum()
"""
JAX = """
import jax
@jax.custom_vjp
def cube(x):
    return x**3
def cube_backward(x, dy):
    return ({backward} * x**2 * dy,)
cube.defvjp(lambda x: (cube(x), x), cube_backward)
@jax.custom_jvp
def wave(x):
    return xp.sin(x)
@wave.defjvp
def wave_jvp(primals, tangents):
    return wave(*primals), {jvp} * xp.cos(*primals) * tangents[0]
def plain(x):
    return xp.sum(jax.nn.softplus(cube(wave(x))))
def scanned(x):
    return jax.lax.scan(lambda total, row: (total + cube(wave(row)), None), 0.0 * x[0], x)[0]
"""


def keys(backend, function="f", x="[0.5, -1, 2]"):
    pytest.importorskip(backend)
    return f"backends: [{backend}]\nfunction: {function}\ninputs: {{x: {x}}}"


def assert_narrowed(project, explained, name):
    assert f"narrowed to {name}" in explained.repro.summary
    (scenario,) = project.load(explained.repro.text.encode(), "again.yaml")
    assert explain_scenario(scenario).result.blame.name == name


@pytest.mark.parametrize(("backward", "jvp", "line"), [(2, 3, 12), (3, 2, 15)])
def test_a_torch_function_inside_a_module(explain, project, backward, jvp, line):
    explained = explain(TORCH.format(backward=backward, jvp=jvp), keys("torch", "Net()"), repro=True)
    blame = explained.result.blame
    assert (blame.name, blame.line, blame.call[-1].line) == ("Cube", line, 26)
    assert "return 3 * ctx.scale" in blame.fix
    assert "0.66667 times" in explained.result.message
    assert_narrowed(project, explained, "Cube")


def test_a_torch_backward_that_raises(explain):
    blame = explain(TORCH.format(backward="dy[9]", jvp=3), keys("torch", "Net()")).result.blame
    assert (blame.name, blame.line) == ("Cube", 11)


@pytest.mark.parametrize("function", ["plain", "jax.jit(plain)", "scanned", "jax.vmap(plain)"])
@pytest.mark.parametrize(("backward", "jvp", "name", "line"), [(2, 1, "cube", 7), (3, -1, "wave", 14)])
def test_a_jax_rule_under_transformations(explain, project, function, backward, jvp, name, line):
    explained = explain(
        JAX.format(backward=backward, jvp=jvp), keys("jax", function), repro=function == "plain"
    )
    assert (explained.result.blame.name, explained.result.blame.line) == (name, line)
    assert explained.result.blame.fix
    if function == "plain":
        assert explained.result.blame.call[-1].line == 16
        assert_narrowed(project, explained, name)


@pytest.mark.parametrize("backend", ["torch", "jax"])
@pytest.mark.parametrize(
    ("body", "x", "direction"),
    [("xp.log(x)", "[-1, 2]", "forward"), ("xp.sqrt(x * x)", "[0, 2]", "backward")],
)
def test_the_first_nan_is_placed(explain, backend, body, x, direction):
    code = f"def f(x):\n    y = {body}\n    return xp.sum(y * y * y)"
    blame = explain(code, keys(backend, x=x)).result.blame
    assert (blame.kind, blame.line) == ("not finite", 3)
    assert direction in blame.why


def test_a_detach_is_named(explain):
    blame = explain("def f(x):\n    y = x.detach()\n    return (x * y).sum()", keys("torch")).result.blame
    assert (blame.name, blame.line) == ("torch.detach", 3)


def test_a_fault_in_torchs_own_derivative_is_traced_to_its_operation(explain, monkeypatch):
    """The fault is planted, since a release may repair a real one."""
    torch = pytest.importorskip("torch")

    def softsign(x):
        if torch.overrides.has_torch_function_unary(x):
            return torch.overrides.handle_torch_function(softsign, (x,), x)
        return x / (1 + x.abs().detach())

    monkeypatch.setattr(torch, "softsign", softsign, raising=False)
    code = "def f(x):\n    y = xp.sin(x).relu_() + x\n    z = xp.softsign(y)\n    return (z * y).sum()"
    blame = explain(code, keys("torch")).result.blame
    assert (blame.name, blame.call[0].line, blame.edits) == ("torch.softsign", 4, [])
    assert blame.why.startswith("torch's own derivative")


def test_a_rule_that_is_jaxs_own_is_blamed_and_not_edited(explain, monkeypatch):
    relu = pytest.importorskip("jax").nn.relu
    monkeypatch.setattr(relu, "jvp", lambda primals, tangents: (relu(*primals), 2 * tangents[0]))
    code = "import jax\ndef f(x):\n    y = jax.nn.relu(x)\n    return xp.sum(xp.sin(y))"
    blame = explain(code, keys("jax")).result.blame
    assert (blame.name, blame.line, blame.edits) == ("relu", 4, [])


@pytest.mark.parametrize(("backend", "more"), [("jax", ""), ("torch", "that was checked fails on its own")])
def test_no_rule_is_said_to_pass_where_none_ran(explain, backend, more):
    code = "def f(x):\n    return x.clip(min=0) + x.clip(max=0)"
    if backend == "jax":
        code = "import jax\ndef f(x):\n    return x + jax.lax.stop_gradient(x)"
    result = explain(code, keys(backend, x="[0.0]")).result
    assert result.blame is None
    assert result.explanation.where.startswith("no custom rule of yours was seen")
    assert result.explanation.where.endswith(more)
