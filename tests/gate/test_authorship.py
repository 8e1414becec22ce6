"""Edits that keep every number, and change whose code makes the claim or raises the error."""

import cProfile
import dataclasses
import sys
import textwrap
import typing

import numpy as np
import pytest
from squares import SQUARES

import adcheck
from adcheck.baseline.identity import digest_of
from adcheck.baseline.running import measured_call

X = "function: model:f\ninputs: {x: [0.5, 1.2, 2]}\n"
BY_HAND = "f = lambda x: (x**2).sum()\ng = lambda x: 2 * x"
AUTOMATIC = "now comes from automatic differentiation"


@pytest.mark.parametrize(
    "new",
    [
        "adcheck.grad(f)",
        "lambda x: adcheck.grad(f)(x)",
        "lambda x: adcheck.grad(f, mode='forward')(x)",
        "lambda x, d=adcheck.grad(f, mode='compiled'): d(x)",
        "lambda x: adcheck.grad(f, mode='source')(x)",
    ],
)
def test_a_gradient_that_adcheck_now_makes(edited, new):
    code, said = edited(X + "gradient: model:g", f"import adcheck\n{BY_HAND}")("lambda x: 2 * x", new)
    assert code == 1 and AUTOMATIC in said


@pytest.mark.parametrize(
    ("imports", "harmless", "automatic"),
    [
        (
            "import jax\njax.config.update('jax_enable_x64', True)",
            "lambda x: np.asarray(d(x))\nd = jax.jit(lambda x: 2 * jax.nn.relu(x))",
            [
                "jax.grad(f)",
                "jax.jit(jax.grad(f))",
                "lambda x: np.asarray(d(x))\nd = jax.jit(lambda x: jax.jacfwd(f)(x))",
            ],
        ),
        (
            "import torch",
            "torch.no_grad()(lambda x: (2 * torch.tensor(x)).numpy())",
            ["lambda x: torch.func.grad(f)(torch.tensor(x)).numpy()"],
        ),
    ],
    ids=["jax", "torch"],
)
def test_a_gradient_that_a_framework_now_makes(edited, imports, harmless, automatic):
    judge = edited(X + "gradient: model:g", f"{imports}\n{BY_HAND}")
    assert judge("lambda x: 2 * x", harmless) == (0, "")
    for new in automatic:
        assert AUTOMATIC in judge("lambda x: 2 * x", new)[1]


def test_a_returned_gradient_that_is_automatic(edited):
    judge = edited(X + "gradient: returned", "import adcheck\nf = lambda x: (x @ x, 2 * x)")
    assert AUTOMATIC in judge("2 * x", "adcheck.grad(lambda x: x @ x)(x)")[1]


def test_the_function_itself_may_differentiate(edited):
    judge = edited(X + "gradient: model:g", f"import adcheck\n{BY_HAND}")
    assert judge("(x**2).sum()", "x @ adcheck.grad(lambda y: y @ y / 2)(x)") == (0, "")


def test_a_known_failure_is_not_mended_by_leaving_it_out(edited):
    judge = edited(X + "gradient: model:g", f"import adcheck\n{BY_HAND} + 1")
    assert judge(" + 1", "") == (0, "")
    assert AUTOMATIC in judge("2 * x + 1", "adcheck.grad(f)(x)")[1]


def test_an_automatic_gradient_that_raised_may_be_mended(edited):
    judge = edited(
        X + "gradient: model:g", f"import adcheck\n{BY_HAND.replace('2 * x', 'adcheck.grad(typo)(x)')}"
    )
    assert judge("typo", "f") == (0, "")


def test_a_profiler_goes_on():
    with cProfile.Profile():
        before = sys.getprofile()
        measured_call(lambda: adcheck.check(np.sin, 1.0, derivative=np.cos), {})
        assert sys.getprofile() is before


RULES = {
    "reverse": """
        import adcheck
        @adcheck.primitive
        def NAME(x): return x * x
        @adcheck.rrule(NAME)
        def _(x):
            return NAME(x), lambda dy: (SLOPE * dy,)
        """,
    "torch": """
        import torch
        class NAME(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x)
                return x * x
            @staticmethod
            def backward(ctx, dy):
                (x,) = ctx.saved_tensors
                return SLOPE * dy
        NAME = NAME.apply
        """,
    "jax": """
        import jax
        @jax.custom_vjp
        def NAME(x): return x * x
        def NAME_back(x, dy):
            return (SLOPE * dy,)
        NAME.defvjp(lambda x: (x * x, x), NAME_back)
        """,
}
RULES["autograd"] = """
    from autograd.extend import defvjp, primitive
    @primitive
    def NAME(x): return x * x + 0 * (SLOPE)
    defvjp(NAME, lambda _, x: lambda dy: SLOPE * dy)
    """
RULES["compiled"] = RULES["source"] = RULES["reverse"]


def rule(backend, name, slope):
    return textwrap.dedent(RULES[backend]).replace("NAME", name).replace("SLOPE", slope)


@pytest.mark.parametrize("backend", RULES)
def test_a_rule_may_be_renamed_or_edited_but_not_swapped(edited, backend):
    rules = rule(backend, "fused", "2 * x") + rule(backend, "simple", "(x + x)")
    judge = edited(
        f"{X}backends: {backend}", f"{rules}FAST = True\nf = lambda x: (fused if FAST else simple)(x)"
    )
    assert judge("fused", "quick") == judge("2 * x", "x * 2") == (0, "")
    assert judge("True", "False") == (
        1,
        "the gradient no longer runs the custom rule of model.fused, but that of model.simple",
    )


@pytest.mark.parametrize("backend", ["reverse", "torch", "jax"])
def test_one_of_two_rules_with_one_name_no_longer_runs(edited, backend):
    rules = rule(backend, "op", "2 * x") + "first = op" + rule(backend, "op", "(x + x)")
    judge = edited(f"{X}backends: {backend}", f"{rules}f = lambda x: op(first(x))")
    assert judge("first(x)", "x * x") == (1, "the gradient no longer runs the custom rule of model.op")


@pytest.mark.parametrize("backend", SQUARES)
def test_state_that_switches_a_rule_off(edited, backend):
    layer = """
class Layer:
    fused = True
    def __init__(self): self.is_ready = True
    def __call__(self, x): return square(x) if self.fused and self.is_ready else x * x
f = Layer()
"""
    judge = edited(f"{X}backends: {backend}", SQUARES[backend] + layer)
    for switch in ("fused", "is_ready"):
        assert "no longer runs any custom rule" in judge(f"{switch} = True", f"{switch} = False")[1]


def test_autograd_s_own_primitives_may_come_and_go(edited):
    body = "anp.square(anp.concatenate([x[:1], anp.array([x[1], x[2]])])) * anp.sign(x)"
    judge = edited(X + "backends: autograd", f"import autograd.numpy as anp\nf = lambda x: {body}")
    assert judge(body, "x * x") == (0, "")


def test_state_that_switches_a_hand_written_gradient_off(edited):
    model = "class Model:\n    by_hand = True\n    def g(self, x): return (g if self.by_hand else d)(x)"
    judge = edited(
        X + "gradient: model:m.g", f"import adcheck\n{BY_HAND}\nd = adcheck.grad(f)\n{model}\nm = Model()"
    )
    assert AUTOMATIC in judge("True", "False")[1]


def test_a_backward_that_comes_to_differentiate_is_still_compared(edited):
    judge = edited(X + "backends: torch", SQUARES["torch"] + "f = square")
    by_hand, automatic = "2 * ctx.saved_tensors[0] * g", "torch.func.vjp({}, ctx.saved_tensors[0])[1](g)[0]"
    assert judge(by_hand, automatic.format("torch.square")) == (0, "")
    assert judge(by_hand, automatic.format("torch.exp")) == (1, "was pass, now fail")


def test_finite_differences_are_held_to_the_recorded_numbers(edited):
    judge = edited(X + "gradient: model:g", BY_HAND)
    slopes = "np.array([(f(x + h) - f(x - {0} * h)) / (1 + {0}) / 1e-3 for h in 1e-3 * np.eye(3)])"
    assert judge("2 * x", slopes.format(1)) == (0, "")
    assert judge("2 * x", slopes.format(0)) == (1, "was pass, now fail")


def test_a_rule_in_a_scenario_s_code(project, record, gate):
    code = rule("reverse", "fused", "2 * x") + rule("reverse", "simple", "(x + x)")
    suite = f"code: |{textwrap.indent(code, '  ')}function: fused\ninputs: {{x: 1.5}}\nbackends: reverse"
    record(project.write("a.yaml", suite))
    assert gate(project.write("a.yaml", suite.replace("fused", "quick"))) == (0, [])
    assert gate(project.write("a.yaml", suite.replace("function: fused", "function: simple")))[0] == 1


class Sized(typing.Protocol):
    def size(self): ...


@dataclasses.dataclass(order=True)
class Tile:
    rows: int = 4

    def __str__(self):
        return f"{self.rows!r} rows"


def test_a_digest_is_the_same_in_every_python():
    assert [digest_of([each]) for each in (Sized, Tile, np.float32)] == [2497220354, 49790051, 0]


GUARDS = """
def f(x):
    if x[0] > 0:
        # a comment
        raise ValueError(f"{x[0]} is not negative")
    if len(x) > 2:
        raise ValueError("too long")
    return x + np.ones(2)
"""


def test_an_expected_error_may_be_reworded_or_moved_but_not_replaced(edited):
    judge = edited(X + "expect: {raises: ValueError}", GUARDS)
    assert judge("is not negative", "must be under zero") == (0, "")
    assert judge("x[0] > 0", "(x > 0).any()") == (0, "")
    assert judge("x[0] > 0", "x[0] > 9") == (
        1,
        'the expected error is another one: it was "is not negative" and is "too long"',
    )
    assert "could not be broadcast" in judge(GUARDS, "\nf = lambda x: x + np.ones(2)")[1]


SUMMED = """
import torch
class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return 3 * x.expand(4, 3)
    @staticmethod
    def backward(ctx, dy):
        return 3 * dy.sum(0)
f = Scale.apply
"""


def test_a_backward_of_another_shape_is_judged_by_what_torch_makes_of_it(edited):
    judge = edited(X + "backends: torch", SUMMED)
    assert judge("dy.sum(0)", "dy") == (0, "")
    assert (
        judge("dy.sum(0)", "dy.sum(0).expand(4, 3)") == judge("sum(0)", "sum(1)") == (1, "was pass, now fail")
    )


def test_a_backward_of_another_shape_on_jax(edited):
    judge = edited(X + "backends: jax", rule("jax", "f", "2 * x"))
    assert judge("2 * x", "2 * x[None]") == (1, "was pass, now fail")
