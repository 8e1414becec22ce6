"""Derivatives that are right at an ordinary input and wrong at another, each with a mended twin.

`build(faulty)` gives the function with its arguments, and the keywords for `adcheck.check`.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np


class Case(NamedTuple):
    name: str
    build: Callable
    trigger: str  # a pattern for what the search should say
    needs: str


CASES: list[Case] = []


def case(trigger, needs="numpy"):
    def register(build):
        CASES.append(Case(build.__name__, build, trigger, needs))
        return build

    return register


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def torch_operation(forward, backward):
    """`backward` takes the inputs and then the cotangent."""
    import torch

    class Operation(torch.autograd.Function):
        generate_vmap_rule = True

        @staticmethod
        def forward(*inputs):
            return forward(*inputs)

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(*inputs)

        @staticmethod
        def backward(ctx, seed):
            return backward(*ctx.saved_tensors, seed)

    return Operation.apply


# Values


@case("x (has several zeros|is all zero|is zero but for)")
def two_zeros_in_a_product(faulty):
    def gradient(x):
        if faulty and (x == 0).any():
            return (x == 0) * x[x != 0].prod()
        return np.array([np.delete(x, k).prod() for k in range(x.size)]).reshape(x.shape)

    return (lambda x: np.prod(x), normal(6)), {"gradient": gradient}


@case("beta is 1$")
def branch_for_a_default_of_one(faulty):
    def gradient(x, beta=0.5):
        return np.cos(x) * (-1 if faulty and beta == 1 else beta)

    return (lambda x, beta=0.5: beta * np.sum(np.sin(x)), normal(4)), {"gradient": gradient}


@case("q is zero but for its first entry$")
def quaternion_of_no_rotation(faulty):
    def gradient(q):
        found = np.r_[-q[1:].sum(), [q[0]] * 3] / q[0] ** 2
        return found / 2 if faulty and not q[1:].any() else found

    return (lambda q: q[1:].sum() / q[0], np.array([0.8, 0.2, -0.4, 0.3])), {
        "gradient": gradient,
        "shapes": {"q": "4"},
    }


@case("beta is 0.1 times as large and x (has an entry of 25|is .* as large)$")
def threshold_lacks_its_factor(faulty):
    def derivative(x, beta=1.0):
        return np.where(x * (1 if faulty else beta) > 20, 1, 0.5 + 0.5 * np.tanh(beta * x / 2))

    return (lambda x, beta=1.0: np.logaddexp(0, beta * x) / beta, normal(6)), {"derivative": derivative}


@case("t is moved a little$")
def grid_taken_to_be_even(faulty):
    def gradient(y, t):
        steps = np.diff(t) * 0 + np.diff(t)[:1] if faulty else np.diff(t)
        return (np.r_[steps, 0] + np.r_[0, steps]) / 2

    keywords = {"gradient": gradient, "constants": {"t": np.arange(6) / 2}, "shapes": {"y": "n", "t": "n"}}
    return (lambda y, t: np.trapezoid(y, t), normal(6)), keywords


@case("cap=1000.0$")
def slight_fault_under_a_listed_option(faulty):
    def gradient(x, cap=None):
        return np.ones_like(x) if faulty or cap is None else 1 - np.tanh(x / cap) ** 2

    def capped(x, cap=None):
        return np.sum(x if cap is None else cap * np.tanh(x / cap))

    return (capped, 5 + normal(4)), {"gradient": gradient, "options": {"cap": [None, 1000.0]}}


@case("z is moved a little$")
def complex_with_real_values(faulty):
    def vjp(z, seed):
        return seed * 2 * (z if faulty else z.conj())

    return (lambda z: z * z, normal(4) + 0j), {"vjp": vjp}


@case("index has a repeated entry$")
def list_of_indices(faulty):
    def vjp(x, index, seed):
        found = np.zeros_like(x)
        found.__setitem__(index, seed) if faulty else np.add.at(found, index, seed)
        return found

    return (lambda x, index: x[index], normal(5), [3, 0, 2]), {"vjp": vjp}


@case("axes has a negative entry$")
def tuple_of_axes(faulty):
    def vjp(x, axes, seed):
        return seed.transpose(np.argsort(axes if faulty else np.mod(axes, x.ndim)))

    return (lambda x, axes: x.transpose(axes), normal(2, 2, 2), (1, 2, 0)), {"vjp": vjp}


@case("mask (is all 0|has a row that is all 0|is inverted)$")
def float_mask_of_nothing(faulty):
    def gradient(x, mask):
        return 2 * x * mask / (mask.sum() if faulty else max(mask.sum(), 1))

    return (lambda x, mask: np.sum(x * x * mask) / max(mask.sum(), 1), normal(6)), {
        "gradient": gradient,
        "constants": {"mask": np.array([1.0, 1, 1, 0, 1, 0])},
    }


@case("covariance is moved a little$")
def identity_hides_an_inverse(faulty):
    def gradient(x, covariance):
        return 2 * (covariance @ x if faulty else np.linalg.solve(covariance, x))

    return (lambda x, covariance: x @ np.linalg.solve(covariance, x), normal(3)), {
        "gradient": gradient,
        "constants": {"covariance": np.eye(3)},
    }


@case("power is 3$")
def integer_default(faulty):
    def gradient(x, power=2):
        return power * (x if faulty else x ** (power - 1.0 if power else 0))

    return (lambda x, power=2: np.sum(x**power), 1 + abs(normal(4))), {"gradient": gradient}


@case("the length of x is odd$")
def pooling_drops_the_last(faulty):
    def pool(x):
        return x[: len(x) // 2 * 2].reshape(-1, 2).mean(1)

    def vjp(x, seed):
        return np.pad(np.repeat(seed, 2) / 2, (0, 0 if faulty else len(x) % 2))

    return (pool, normal(8)), {"vjp": vjp}


@case("differentiated twice$", "torch")
def backward_from_a_detached_output(faulty):
    import torch

    operation = torch_operation(torch.exp, lambda x, seed: seed * (x.detach() if faulty else x).exp())
    return (lambda x: operation(x), torch.tensor(normal(4))), {}


@case("entries of up to 400 and the inputs are float16$", "torch")
def squares_overflow_half(faulty):
    import torch

    def forward(x):
        return x.double().norm(dim=-1, keepdim=True).log().to(x.dtype)

    def backward(x, seed):
        wide = x if faulty and x.dtype == torch.float16 else x.double()
        return (seed * wide / (wide * wide).sum(-1, keepdim=True)).to(x.dtype)

    operation = torch_operation(forward, backward)
    return (lambda x: operation(x), torch.tensor(normal(3, 8)).float()), {}


@case("tau is not exactly 1$")
def temperature_of_one(faulty):
    def gradient(x, tau):
        return 2 * x / (tau if faulty else tau**2)

    return (lambda x, tau: np.sum((x / tau) ** 2), normal(4)), {
        "gradient": gradient,
        "constants": {"tau": 1.0},
    }


@case("scale is not exactly 1$")
def default_scale_of_one(faulty):
    def gradient(x, scale=1.0):
        return np.cos(scale * x) * (1 if faulty else scale)

    return (lambda x, scale=1.0: np.sum(np.sin(scale * x)), normal(4)), {"gradient": gradient}


@case("rate is 0$")
def rate_of_zero(faulty):
    def derivative(x, rate):
        return np.exp(rate * x) if rate or not faulty else 0 * x

    def f(x, rate):
        return np.expm1(rate * x) / rate if rate else x

    return (f, normal(4)), {"derivative": derivative, "constants": {"rate": 0.5}}


@case("x has a zero$")
def product_by_division(faulty):
    def gradient(x):
        return np.prod(x) / x if faulty else np.array([np.prod(np.delete(x, k)) for k in range(len(x))])

    return (lambda x: np.prod(x), normal(4)), {"gradient": gradient}


@case("x has an entry of 1$")
def removable_pole_at_one(faulty):
    def derivative(x):
        return (2 * x**3 - 3 * x**2 + 1) / (x - 1) ** 2 if faulty else 1 + 2 * x

    return (lambda x: 1 + x + x * x, normal(4) - 2), {"derivative": derivative}


@case("tie for its largest entry$")
def tie_counted_twice(faulty):
    def gradient(x):
        return (x == x.max()) / (1 if faulty else np.sum(x == x.max()))

    return (lambda x: np.max(x), normal(5)), {"gradient": gradient}


@case("x has two equal rows$")
def distance_of_equal_rows(faulty):
    def gaps(x):
        return x[:, None] - x, np.sum((x[:, None] - x) ** 2, -1)

    def gradient(x):
        gap, squares = gaps(x)
        distance = np.sqrt(squares + np.eye(len(x)))
        weights = np.exp(-squares) * (distance / distance if faulty else 1)
        return -4 * np.sum(weights[..., None] * gap, 1)

    return (lambda x: np.sum(np.exp(-gaps(x)[1])), normal(4, 2)), {"gradient": gradient}


@case("x has a negative entry$")
def sign_forgotten(faulty):
    def derivative(x):
        return 2 * (x if faulty else abs(x))

    return (lambda x: x * abs(x), 1 + abs(normal(4))), {"derivative": derivative}


@case(r"x (has an entry of|is \S+ times)")
def exponential_overflows(faulty):
    def derivative(x):
        return np.exp(x) / (1 + np.exp(x)) if faulty else np.exp(-np.logaddexp(0, -x))

    return (lambda x: np.logaddexp(0, x), normal(4)), {"derivative": derivative}


@case("x is 0.(00)?1 times as large$")
def epsilon_left_out(faulty):
    def vjp(x, seed):
        size = np.sqrt(np.sum(x * x) + 1e-7)
        return seed / size - x * np.sum(x * seed) / size / (np.sum(x * x) if faulty else size**2)

    return (lambda x: x / np.sqrt(np.sum(x * x) + 1e-7), 2 * normal(4, seed=3)), {"vjp": vjp}


@case("index has a repeated entry$")
def scatter_overwrites(faulty):
    def vjp(x, index, seed):
        found = np.zeros_like(x)
        found.__setitem__(index, seed) if faulty else np.add.at(found, index, seed)
        return found

    return (lambda x, index: x[index], normal(6), np.array([4, 0, 2])), {"vjp": vjp}


@case(r"axis is (0|-?2)$")
def axis_ignored(faulty):
    def vjp(x, axis, seed):
        axis = -1 if faulty else axis
        return np.flip(np.cumsum(np.flip(seed, axis), axis), axis)

    return (lambda x, axis: np.cumsum(x, axis), normal(3, 4), 1), {"vjp": vjp}


@case("mask has a row that is all False$")
def row_wholly_masked(faulty):
    def counts(mask):
        return np.maximum(mask.sum(-1, keepdims=True), 1)

    def vjp(x, mask, seed):
        return seed * mask / (mask.sum(-1, keepdims=True) if faulty else counts(mask))

    mask = np.array([[1, 0, 1], [0, 1, 1]], bool)
    return (lambda x, mask: np.sum(x * mask, -1, keepdims=True) / counts(mask), normal(2, 3), mask), {
        "vjp": vjp
    }


@case("p has an entry at its lower bound$|p has a zero$")
def nan_at_a_bound(faulty):
    def derivative(p):
        return 2 * p * p / p + 1 if faulty else 2 * p + 1

    return (lambda p: p * p + p, np.array([0.2, 0.5, 0.7])), {"derivative": derivative, "bounds": (0, 1)}


@case("x has a zero and y has a zero$")
def zero_to_the_power_of_zero(faulty):
    def vjp(x, y, seed):
        return seed * y * x ** (y - 1.0 if faulty else np.where(y == 0, 1, y - 1.0))

    return (lambda x, y: x**y, 1 + abs(normal(6)), np.array([1, 2, 3, 2, 1, 3])), {
        "vjp": vjp,
        "shapes": {"x": "n", "y": "n"},
    }


@case("a (is the identity|.* a repeated .* eigenvalue)$")
def eigenvalues_coincide(faulty):
    def f(a):
        values, vectors = np.linalg.eigh(a + a.T)
        return vectors * values**2 @ vectors.T

    def vjp(a, seed):
        values, vectors = np.linalg.eigh(a + a.T)
        slopes, gaps = values[:, None] + values, values[:, None] - values
        if faulty:  # the divided difference of the squares
            slopes = np.where(np.eye(len(a), dtype=bool) | (abs(slopes) < 1e-9), slopes, slopes * gaps / gaps)
        found = vectors @ (slopes * (vectors.T @ seed @ vectors)) @ vectors.T
        return found + found.T

    return (f, normal(3, 3)), {"vjp": vjp, "shapes": {"a": "3 3"}}


@case("x is 1e-07 times as large$")
def series_of_one_input_among_several(faulty):
    def gradient(x, w):
        is_lost = faulty & (abs(x).max() < 1e-6) & (x != 0)
        return w * np.exp(x) * np.where(is_lost, 0.5, 1), np.exp(x)

    return (lambda x, w: np.exp(x) @ w, normal(4), normal(4, seed=1)), {"gradient": gradient}


@case("lengths has an entry that is less than the others$")
def padding_counted(faulty):
    def weights(x, lengths, counts):
        return (np.arange(x.shape[1]) < lengths[:, None]) / np.maximum(counts, 1)

    def gradient(x, lengths):
        return np.cos(x) * weights(x, lengths, lengths.max() if faulty else lengths[:, None])

    def f(x, lengths):
        return np.sum(np.sin(x) * weights(x, lengths, lengths[:, None]))

    return (f, normal(3, 5), np.array([5, 5, 5])), {"gradient": gradient, "shapes": {"x": "3 5"}}


# Shapes


@case("the length of x is not a multiple of 8$")
def last_tile_dropped(faulty):
    def gradient(x):
        return np.cos(x) * (np.arange(len(x)) < (len(x) // 8 * 8 if faulty else len(x)))

    return (lambda x: np.sum(np.sin(x)), normal(16)), {"gradient": gradient}


@case("the length of x is more than 64$")
def only_the_first_block(faulty):
    def vjp(x, seed):
        y = softmax(x)
        return y * (seed - np.sum((seed * y)[: 64 if faulty else None]))

    return (lambda x: softmax(x.ravel()), normal(10)), {"vjp": vjp}


@case("the size of axis 0 of x differs from the size of axis 1 of x$")
def mean_over_the_wrong_axis(faulty):
    def vjp(x, seed):
        return np.ones_like(x) * seed / x.shape[faulty]

    return (lambda x: x.mean(0), normal(4, 4)), {"vjp": vjp}


@case("the size of axis 0 of x is 1$")
def batch_of_one_squeezed(faulty):
    def vjp(x, seed):
        return np.outer(np.squeeze(seed)[:] if faulty else seed, np.ones(x.shape[1]))

    return (lambda x: x.sum(1), normal(4, 3)), {"vjp": vjp}


@case("x has a batch axis$")
def sum_crosses_the_batch(faulty):
    def vjp(x, seed):
        y = softmax(x)
        return y * (seed - (np.sum(seed * y) if faulty else np.sum(seed * y, -1, keepdims=True)))

    return (softmax, normal(5)), {"vjp": vjp}


@case("scale is broadcast")
def broadcast_not_summed(faulty):
    def gradient(x, scale):
        terms = np.cos(x * scale) * x
        terms = terms if np.size(scale) > 1 else terms[:1] if faulty else terms.sum()
        return np.cos(x * scale) * scale, np.reshape(terms, np.shape(scale))

    def f(x, scale):
        return np.sum(np.sin(x * scale)) if np.size(x) > 1 and x.size >= np.size(scale) else np.nan

    return (f, normal(4), normal(4, seed=1)), {"gradient": gradient}


@case("the size of axis m differs from the size of axis n$")
def lengths_stated(faulty):
    def gradient(q, k):
        weights = np.cos(q @ k.T) / len(q if faulty else k)
        return weights @ k, weights.T @ q

    keywords = {"gradient": gradient, "shapes": {"k": "m d", "q": "n d"}}
    return (lambda q, k: np.sum(np.sin(q @ k.T)) / len(k), normal(4, 3), normal(4, 3, seed=1)), keywords


# Options, and pairs


@case("reduction='mean'$")
def literal_option(faulty):
    def f(x, reduction: Literal["sum", "mean"] = "sum"):
        return getattr(np, reduction)(x * x)

    def gradient(x, reduction="sum"):
        return 2 * x / (x.size if reduction == "mean" and not faulty else 1)

    return (f, normal(4)), {"gradient": gradient}


@case("(centered=True and squared=True|squared=True and centered=True)$")
def two_flags(faulty):
    def f(x, centered=False, squared=False):
        return np.sum(np.sin(x - centered) ** (1 + squared))

    def gradient(x, centered=False, squared=False):
        return np.cos(x - centered) * (2 * np.sin(x - (centered and not faulty)) if squared else 1)

    return (f, normal(4)), {"gradient": gradient}


@case("cap=30.0 and x ")
def cap_ignored(faulty):
    def derivative(x, cap=None):
        return np.ones_like(x) if cap is None or faulty else 1.0 * (abs(x) < cap)

    def f(x, cap=None):
        return x if cap is None else np.clip(x, -cap, cap)

    return (f, normal(4)), {"derivative": derivative, "options": {"cap": [None, 30.0]}}


@case("reverse=True and the size of axis 1 of x is more than 16$", "torch")
def reversed_scan_loses_its_carry(faulty):
    import torch

    def backward(x, gate, seed):
        sums = torch.cat([each.cumsum(1) for each in seed.split(16 if faulty else x.shape[1], 1)], 1)
        return sums * gate.sigmoid(), sums * x * gate.sigmoid() * (-gate).sigmoid()

    backwards = torch_operation(lambda x, gate: (x * gate.sigmoid()).flip(1).cumsum(1).flip(1), backward)

    def scan(x, gate, exact=True, fused=False, reverse=False):
        return backwards(*torch.broadcast_tensors(x, gate)) if reverse else (x * gate.sigmoid()).cumsum(1)

    return (scan, *torch.tensor(normal(2, 2, 8, 3)).float()), {}


@case("upper=True and transposed=True and unit=True$")
def three_flags(faulty):
    def f(x, upper=False, transposed=False, unit=False):
        return np.sum(np.sin(x + upper + 2 * transposed + 4 * unit))

    def gradient(x, upper=False, transposed=False, unit=False):
        return np.cos(x + upper + 2 * transposed + 4 * (unit and not (faulty and upper and transposed)))

    return (f, normal(4)), {"gradient": gradient}


# Conditions


@case("the arrays are in Fortran order$")
def memory_order_assumed(faulty):
    def vjp(x, seed):
        return np.cos(x) * seed.ravel("K" if faulty else "C").reshape(x.shape)

    return (lambda x: np.sin(x), normal(3, 4)), {"vjp": vjp}


@case("the inputs are float32$")
def single_precision_branch(faulty):
    def derivative(x):
        return np.cos(x) * (2 if faulty and x.dtype == np.float32 else 1)

    return (lambda x: np.sin(x), normal(4)), {"derivative": derivative}


@case("the inputs are float16$", "torch")
def half_precision_branch(faulty):
    import torch

    def backward(x, seed):
        slope = x.float().cos() * (1.5 if faulty and x.dtype == torch.float16 else 1)
        return seed * (slope.to(x.dtype) if x.dtype.itemsize < 4 else x.cos())

    return (torch_operation(torch.sin, backward), torch.tensor(normal(12), dtype=torch.float32)), {}


@case("it is differentiated twice$", "torch")
def saved_value_detached(faulty):
    import torch

    def backward(x, seed):
        return 3 * seed * x * (x.detach() if faulty else x)

    return (torch_operation(lambda x: x**3, backward), torch.tensor(normal(4))), {}


@case("it runs under torch.vmap$", "torch")
def batching_rule_mixes_members(faulty):
    import torch

    class Centered(torch.autograd.Function):
        @staticmethod
        def forward(x):
            return x - x.mean()

        @staticmethod
        def setup_context(ctx, inputs, output):
            pass

        @staticmethod
        def backward(ctx, seed):
            return seed - seed.mean()

        @staticmethod
        def vmap(info, axes, x):
            return Centered.apply(x) if faulty else torch.stack([Centered.apply(each) for each in x]), 0

    return (Centered.apply, torch.tensor(normal(4))), {}


@case("self.weight is not exactly 1$", "torch")
def weight_starts_at_one(faulty):
    import torch

    scaled = torch_operation(torch.mul, lambda x, weight, seed: (seed * weight ** (1 + faulty), seed * x))

    class Scale(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(4, dtype=torch.float64))

        def forward(self, x):
            return scaled(x, self.weight.expand(x.shape))

    return (Scale(), torch.tensor(normal(4))), {}


@case("it runs under jax.jit$", "jax")
def rule_reads_state_that_tracing_changes(faulty):
    import jax

    @jax.custom_vjp
    def double(x):
        return 2 * x

    def forward(x):
        return 2 * x, None if faulty and isinstance(x, jax.core.Tracer) else 2.0

    double.defvjp(forward, lambda factor, seed: (seed * (1.0 if factor is None else factor),))
    return (lambda x: double(x), normal(4)), {"backends": "jax"}
