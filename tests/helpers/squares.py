"""The source of a custom operation `square`, for each backend that has such operations."""

SQUARES = {
    "reverse": """
import adcheck
@adcheck.primitive
def square(x): return x * x
adcheck.rrule(square)(lambda x: (square(x), lambda g: (2 * x * g,)))
""",
    "torch": """
import torch
class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x
    @staticmethod
    def backward(ctx, g, *_):
        return 2 * ctx.saved_tensors[0] * g
square = Square.apply
""",
    "jax": """
import jax
square = jax.custom_vjp(lambda x: x * x)
square.defvjp(lambda x: (x * x, x), lambda x, g: (2 * x * g,))
""",
}
