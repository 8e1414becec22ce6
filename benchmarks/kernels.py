"""Scores `against` on fused kernels, right and with planted faults, and times it beside a hand-made test.

    python benchmarks/kernels.py [--framework NAME ...] [--size NAME ...] [--seeds N] [--only WORD]

Each fault is sized to `--strength` times the right kernel's own error in the block that it changes, which is
far finer than most real faults. Where one rounding of the inputs moves a block further than that, only a
wrong factor throughout is that fine. Exits 1 on a false alarm or a missed factor.
The cases are model-labelled.
"""

import argparse
import functools
import itertools
import statistics
import sys
import time
from collections import Counter
from types import SimpleNamespace

import numpy as np
from kernel_cases import CASES

import adcheck
from adcheck.precision import BFLOAT16, EPSILONS, rounded_to

SIZES = {"tiny": (2, 3), "small": (19, 24), "large": (1030, 256)}
PRECISIONS = ("float32", "float16", "bfloat16")
# In single precision the order of a sum alone makes errors of that strength, so its faults are coarser.
FINE = {"factor": 20, "row": 20, "column": 20, "noise": 400}


def low(precision, array):
    dtype = BFLOAT16 if precision == "bfloat16" else np.dtype(precision)
    return np.float32(rounded_to(dtype, np.float64(array)))


class Torch:
    precisions = PRECISIONS

    def __init__(self):
        import torch

        self.torch = torch
        self.ops = SimpleNamespace(
            xp=torch,
            single=lambda x: x.float(),
            like=lambda y, x: y.to(x.dtype),
            softmax=lambda x: x.softmax(-1),
        )

    def array(self, values, precision):
        return self.torch.from_numpy(np.array(values, np.float32)).to(getattr(self.torch, precision))

    def opaque(self, kernel, precision):
        def load(tensor):
            return tensor.detach().float().numpy()

        class Fused(self.torch.autograd.Function):
            @staticmethod
            def forward(ctx, *inputs):
                value, ctx.pullback = kernel(*map(load, inputs))
                return self.array(value, precision if np.ndim(value) else "float32")

            @staticmethod
            def backward(ctx, seed):
                return tuple(self.array(each, precision) for each in ctx.pullback(load(seed)))

        return Fused.apply, {}

    def hand_made_test(self, function, plain, inputs):
        results, seed = [], None
        for each in (function, plain):
            leaves = [x.detach().requires_grad_() for x in inputs]
            value = each(*leaves)
            seed = self.torch.randn_like(value) if seed is None else seed
            results.append((value, *self.torch.autograd.grad(value, leaves, seed)))
        self.torch.testing.assert_close(*results, rtol=1, atol=1e9)


class Jax:
    precisions = PRECISIONS

    def __init__(self):
        import jax

        self.jax = jax
        self.ops = SimpleNamespace(
            xp=jax.numpy,
            single=lambda x: x.astype("float32"),
            like=lambda y, x: y.astype(x.dtype),
            softmax=jax.nn.softmax,
        )

    def array(self, values, precision):
        return self.jax.numpy.asarray(np.float32(values)).astype(precision)

    def opaque(self, kernel, precision):
        def forward(*inputs):
            value = kernel(*map(np.float32, inputs))[0]
            return self.array(value, precision if np.ndim(value) else "float32"), inputs

        def backward(inputs, seed):
            return tuple(
                self.array(each, precision) for each in kernel(*map(np.float32, inputs))[1](np.float32(seed))
            )

        fused = self.jax.custom_vjp(lambda *inputs: forward(*inputs)[0])
        fused.defvjp(forward, backward)
        return fused, {"modes": "reverse"}


class Numpy:
    precisions = PRECISIONS[:2]

    def __init__(self):
        def softmax(x):
            e = np.exp(x - np.max(x, axis=-1, keepdims=True))
            return e / e.sum(axis=-1, keepdims=True)

        self.ops = SimpleNamespace(
            xp=np,
            single=lambda x: x.astype(np.result_type(x.dtype, "f4")),
            like=lambda y, x: y.astype(x.dtype),
            softmax=softmax,
        )

    def array(self, values, precision):
        return np.asarray(values, precision)

    def opaque(self, kernel, precision):
        def function(*inputs):
            value = kernel(*map(np.float32, inputs))[0]
            return self.array(value, precision if np.ndim(value) else "float32")

        def vjp(*arguments):
            found = kernel(*map(np.float32, arguments[:-1]))[1](np.float32(arguments[-1]))
            return (
                tuple(self.array(each, precision) for each in found)
                if len(found) > 1
                else self.array(found[0], precision)
            )

        return function, {"vjp": vjp}


FRAMEWORKS = {"torch": Torch, "jax": Jax, "numpy": Numpy}


def block_of(fault, shape):
    if fault == "row":
        return np.unravel_index(np.prod(shape[:-1]) * 2 // 3, shape[:-1])
    return (..., -1) if fault == "column" else ...


def spoiled(kernel, position, fault, share):
    """`position` counts the value first and then the gradients."""

    def spoil(array):
        array = np.array(array)
        block = block_of(fault, array.shape)
        # Noise follows the array's own bits, as rounding does.
        noise = np.random.default_rng(int(np.float32(array.sum()).view(np.uint32))).normal(size=array.shape)
        array[block] *= 1 + share * (noise if fault == "noise" else 1)
        return array

    def wrong(*inputs):
        value, pullback = kernel(*inputs)

        def wrong_pullback(seed):
            return [spoil(each) if k + 1 == position else each for k, each in enumerate(pullback(seed))]

        return (value, wrong_pullback) if position else (spoil(value), pullback)

    return wrong


def faults(case, inputs, precision, strength, rng):
    """Each with the share of its block that it changes."""
    rounding = functools.partial(low, precision)
    seeds = [rounding(rng.normal(size=np.shape(case.kernel(rounding, *inputs)[0]))) for _ in range(4)]

    def results(rounding, inputs):
        value, pullback = case.kernel(rounding, *inputs)
        return list(zip(*([value, *pullback(seed)] for seed in seeds), strict=True))

    # How far one rounding of the inputs moves each result, from a move too short to cross a kink.
    short, stored = 1e-6, 0.21 * EPSILONS[precision]
    moved = [np.float64(each) * (1 + short * stored * rng.normal(size=each.shape)) for each in inputs]
    runs = results(rounding, inputs), results(np.asarray, map(np.float64, inputs)), results(np.asarray, moved)
    for position, sides in enumerate(zip(*runs, strict=True)):
        fault = str(rng.choice(list(FINE) if np.ndim(sides[0][0]) > 1 else ["factor", "noise"]))
        block = block_of(fault, np.shape(sides[0][0]))
        got, truth, beside = (np.array([np.asarray(each)[block] for each in side]) for side in sides)
        if got[0].size >= (32 if fault == "noise" else 8) and truth.any():
            error = np.linalg.norm(rounding(got) - truth)
            error = error if fault == "factor" else max(error, np.linalg.norm(beside - truth) / short)
            share = strength * max(error / np.linalg.norm(truth), stored)
            share *= FINE[fault] if precision == "float32" else 1
            # A block that is mostly rounding has no finer faults to plant.
            if share < 0.2:
                yield position, fault, share


def seconds(work):
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def score(framework, cases, size, seeds, strength, is_timed=False):
    tally, ratios = Counter(), []
    for case, precision, seed in itertools.product(cases, framework.precisions, seeds):
        rng = np.random.default_rng([seed, 1])
        inputs = [low(precision, each) for each in case.inputs(rng, *SIZES[size])]
        arrays = [framework.array(each, precision) for each in inputs]
        kernel, plain = (
            functools.partial(case.kernel, functools.partial(low, precision)),
            functools.partial(case.plain, framework.ops),
        )

        def check(kernel, precision=precision, arrays=arrays, plain=plain, seed=seed):
            function, keywords = framework.opaque(kernel, precision)
            return adcheck.check(function, *arrays, against=plain, seed=seed, **keywords)

        label = f"{case.name}, {size}, {precision}, seed {seed}"
        tally["right"] += 1
        if (result := check(kernel)).status != "pass":
            tally["false alarms"] += 1
            print(f"false alarm: {label}: {result.message}")
        elif is_timed:
            peer = functools.partial(
                framework.hand_made_test, framework.opaque(kernel, precision)[0], plain, arrays
            )
            ratios.append(seconds(functools.partial(check, kernel)) / seconds(peer))
        for position, fault, share in faults(case, inputs, precision, strength, rng):
            tally["faults"] += 1
            if (result := check(spoiled(kernel, position, fault, share))).status != "fail":
                tally["misses"] += 1
                tally["missed factors"] += fault == "factor"
                print(f"miss: {label}: {fault} of {share:.2g} in result {position}: {result.message}")
    return tally, ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--framework", nargs="+", choices=FRAMEWORKS, default=list(FRAMEWORKS))
    parser.add_argument("--size", nargs="+", choices=SIZES, default=["tiny", "small"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--strength", type=float, default=10)
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    cases = [case for case in CASES if options.only in case.name]
    seeds, mistakes = range(options.first, options.first + options.seeds), 0
    for name, size in itertools.product(options.framework, options.size):
        is_timed = name == "torch" and size == "large"
        tally, ratios = score(FRAMEWORKS[name](), cases, size, seeds, options.strength, is_timed)
        timing = (
            f", {statistics.median(ratios):.1f} times the hand-made test (worst {max(ratios):.1f})"
            if ratios
            else ""
        )
        print(
            f"{name}, {size}: false alarms {tally['false alarms']}/{tally['right']}, "
            f"misses {tally['misses']}/{tally['faults']}{timing}"
        )
        mistakes += tally["false alarms"] + tally["missed factors"]
    return int(bool(mistakes))


if __name__ == "__main__":
    sys.exit(main())
