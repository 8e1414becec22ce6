"""Searches 150 functions of torch and JAX from ordinary inputs, and confirms each finding without adcheck.

    python benchmarks/search_libraries.py [torch] [jax] [-k TEXT]

A finding is confirmed if plain central differences in float64 agree with each other, from both sides and at
two steps, and at no step with the framework's derivative of that entry.
"""

import argparse
import math
import time
import warnings
from collections import Counter

import numpy as np
from msgspec.structs import replace

import adcheck
from adcheck import api

# Each parameter's name says what it is given: see `ordinary`.
TORCH = """
x: x.abs() | x: x.exp() | x: x.expm1() | p: p.log() | p: p.log1p() | p: p.sqrt() | p: p.rsqrt() | x: x.sin()
x: x.tan() | x: x.tanh() | x: x.sinh() | x: x.atan() | u: u.asin() | u: u.acos() | x: x.asinh() | u: u.atanh()
x: x.erf() | x: x.erfc() | u: u.erfinv() | p: p.lgamma() | p: p.digamma() | x: x.sinc() | x: x.sigmoid()
u: u.logit() | x: x.reciprocal() | x: x.square() | x: x.frac() | x: x.i0() | x: S.i0e(x) | x: S.i1(x)
x: S.i1e(x) | x: S.erfcx(x) | x: S.ndtr(x) | x: S.log_ndtr(x) | u: S.ndtri(u) | p: S.entr(p)
x, p: S.xlogy(x, p) | x, p: S.xlog1py(x, p) | x, y: x * y | x, y: x / y | p, y: p**y | x, y: x.atan2(y)
x, y: x.hypot(y) | x, y: x.maximum(y) | x, y: x.fmin(y) | x, y: x.fmod(y) | x, y: x.remainder(y)
x, y: x.logaddexp(y) | x, y: x.copysign(y) | x, i: x.ldexp(i) | x, y, u: x.lerp(y, u) | x: x.clamp(-0.5, 1)
m: m.sum(1) | m: m.prod(1) | m: m.amax(1) | m: m.max() | m: m.median(1).values | m: m.var(1) | m: m.std(1)
m: m.logsumexp(1) | m: m.cumsum(1) | m: m.cumprod(1) | m: m.cummax(1).values | m: m.logcumsumexp(1)
x: x.sort().values | x: x.topk(2).values | x: x.quantile(0.3) | x: x.norm() | x: x.norm(3) | x: x.norm(1)
m, n: T.cdist(m, n) | m: T.pdist(m) | m: m.cov() | m: m.corrcoef() | x, y: x.dist(y) | x: T.trapezoid(x)
x, i: x[i] | x, i, y: x.index_add(0, i, y) | x, i, y: x.scatter_reduce(0, i, y, "prod")
x, i, y: x.scatter_reduce(0, i, y, "amax") | x: T.fft.rfft(x) | m, n: m @ n.T | m, n: T.kron(m, n)
a: L.det(a) | a: L.slogdet(a)[1] | a: L.inv(a) | a, m: L.solve(a, m) | s: L.cholesky(s) | s: L.eigvalsh(s)
m: L.svdvals(m) | a: L.qr(a) | m: L.pinv(m) | a: L.matrix_exp(a) | a: L.matrix_power(a, 3)
m: L.matrix_norm(m, "nuc") | x: F.relu(x) | x: F.gelu(x) | x: F.silu(x) | x: F.mish(x) | x: F.softplus(x)
x: F.elu(x) | x: F.hardswish(x) | x: F.logsigmoid(x) | x: F.softsign(x) | m: F.glu(m) | m: m.softmax(1)
m: m.log_softmax(1) | m: F.normalize(m) | m: F.layer_norm(m, m.shape[1:]) | m: F.rms_norm(m, m.shape[1:])
m, n: F.cosine_similarity(m, n) | m, k: F.cross_entropy(m, k) | x, y: F.huber_loss(x, y)
x, u: F.binary_cross_entropy_with_logits(x, u) | x, p: F.kl_div(x, p, reduction="sum")
x, y, p: F.gaussian_nll_loss(x, y, p) | m: F.max_pool1d(m, 2) | m: F.avg_pool1d(m, 2)
m: F.interpolate(m[None], scale_factor=1.5, mode="linear") | m, n: F.conv1d(m[None], n[None])
"""
JAX = """
x: J.sinc(x) | x: J.tanh(x) | x: J.expm1(x) | p: J.log1p(p) | x: J.arcsinh(x) | x, y: J.hypot(x, y)
x, y: J.arctan2(x, y) | x, y: J.logaddexp(x, y) | p, y: p**y | x, y: J.maximum(x, y) | x, i: J.ldexp(x, i)
x: J.prod(x) | x: J.max(x) | x: J.std(x) | x: J.sort(x) | x: J.linalg.norm(x) | a: J.linalg.det(a)
a: J.linalg.inv(a) | x: N.softmax(x) | x: N.softplus(x) | x: N.gelu(x) | x: N.elu(x) | x: N.log_sigmoid(x)
x: N.logsumexp(x) | x: N.standardize(x) | x: S.i0(x) | x: S.i1e(x) | x: S.erf(x) | x, p: S.xlogy(x, p)
x, i: x[i]
"""


def ordinary(name, rng):
    match name:
        case "x" | "y":
            return rng.normal(size=5)
        case "p":
            return rng.uniform(0.5, 2, 5)
        case "u":
            return rng.uniform(0.2, 0.8, 5)
        case "m" | "n":
            return rng.normal(size=(3, 4))
        case "a":
            return rng.normal(size=(3, 3)) + 2 * np.eye(3)
        case "s":
            return (root := rng.normal(size=(3, 3))) @ root.T + np.eye(3)
        case "i":
            return np.array([1, 3, 2, 4, 0])
        case "k":
            return np.array([1, 3, 2])


class Torch:
    name, sources = "torch", TORCH

    def __init__(self):
        import torch

        self.array, self.grad, self.jvp = torch.tensor, torch.func.grad, torch.func.jvp
        self.names = {"T": torch, "S": torch.special, "L": torch.linalg, "F": torch.nn.functional}
        self.widened = lambda x: x.detach().double() if x.is_floating_point() else x
        self.moved = lambda x, index, step: x + step * self.unit(x, index)

    def plain_grad(self, function):
        """`torch.func.grad` takes other formulas, which can be differentiated again."""

        def gradient(x, args):
            function(x := x.detach().requires_grad_(), args).backward()
            return x.grad

        return gradient

    def unit(self, x, index):
        unit = x.detach() * 0
        unit[index] = 1
        return unit


class Jax:
    name, sources = "jax", JAX

    def __init__(self):
        import jax
        import jax.scipy.special

        jax.config.update("jax_enable_x64", True)
        self.array, self.grad, self.jvp = jax.numpy.asarray, jax.grad, jax.jvp
        self.plain_grad = jax.grad
        self.names = {"J": jax.numpy, "N": jax.nn, "S": jax.scipy.special}
        self.widened = lambda x: x if x.dtype.kind == "i" else x.astype("float64")
        self.moved = lambda x, index, step: x.at[index].add(step)
        self.unit = lambda x, index: (x * 0).at[index].set(1)


def is_confirmed(library, problem, check, wrong):
    """For one entry of the Jacobian, or of the Hessian of a weighted sum."""
    names, given = zip(*((each.name, each.value) for each in problem.arguments), strict=True)
    if not wrong.input:  # a jvp that is compared as a whole names only its output
        inputs = [
            (name, index) for name, x in zip(names, given, strict=True) for index in np.ndindex(x.shape)
        ]
        return any(
            is_confirmed(library, problem, check, replace(wrong, input=name, index=index))
            for name, index in inputs[:20]
        )
    place, is_second = names.index(wrong.input), check.derivative == "hessian"

    def scalar(*args):
        value = problem.function(*args)
        value = value[0] if isinstance(value, tuple) else value
        value = value.imag if wrong.output_part == "imag" else value.real
        if is_second or len(wrong.output_index) != value.ndim:
            weights = np.cos(np.arange(math.prod(value.shape))).reshape(value.shape)
            return (value * library.array(weights)).sum()
        return value[wrong.output_index]

    def measured(x, args):
        args = [*args[:place], x, *args[place + 1 :]]
        if not is_second:
            return scalar(*args)
        return library.grad(scalar, names.index(wrong.output or wrong.input))(*args)[wrong.output_index]

    x, wide = given[place], [library.widened(each) for each in given]
    if check.derivative == "jvp":
        claim = float(library.jvp(lambda x: measured(x, given), (x,), (library.unit(x, wrong.index),))[1])
    else:
        grad = library.grad if is_second or problem.under else library.plain_grad
        claim = float(grad(measured)(x, given)[wrong.index])
    here = float(measured(wide[place], wide))
    steps = np.outer(10.0 ** -np.arange(4, 11), [1, -1, 0.25, -0.25]) * (abs(float(x[wrong.index])) or 1)
    slopes = (
        np.array(
            [
                [float(measured(library.moved(wide[place], wrong.index, h), wide)) - here for h in row]
                for row in steps
            ]
        )
        / steps
    )
    gaps, sizes = abs(claim - slopes.mean(1)), abs(slopes.mean(1))
    is_steady = np.ptp(slopes, axis=1) <= 1e-2 * (gaps if math.isfinite(claim) else np.maximum(sizes, 0.1))
    return bool((is_steady & ~(gaps <= 1e-3 * sizes)).any()) and not (gaps < 1e-3 * sizes).any()


def search(library, source):
    """The outcome in a word or two, and the result."""
    function, rng, scenes = eval(f"lambda {source}", dict(library.names)), np.random.default_rng(0), []
    names = source.partition(":")[0].split(", ")
    token = api.observer.set(lambda scene: scenes.append(scene) if scene.check.trigger else None)
    try:
        args = [library.array(ordinary(name, rng)) for name in names]
        result = adcheck.check(
            function, *args, structure={"s": "symmetric"} if "s" in names else None, search=True
        )
    finally:
        api.observer.reset(token)
    if not scenes:
        return result.status if result.status == "pass" else f"{result.status} at the ordinary input", result
    problem, check = scenes[0].problem, scenes[0].check
    is_real = any(is_confirmed(library, problem, check, wrong) for wrong in check.mismatches[:8])
    return "confirmed" if is_real else "NOT CONFIRMED", result


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("libraries", nargs="*", default=["torch", "jax"])
    parser.add_argument(
        "-k", default="", metavar="TEXT", help="only those that hold one of these, split at |"
    )
    given, counts, seconds = parser.parse_args(), Counter(), []
    warnings.simplefilter("ignore")
    for library in (each() for each in (Torch, Jax) if each.name in given.libraries):
        for source in library.sources.strip().replace("\n", " | ").split(" | "):
            if any(text in source for text in given.k.split("|")):
                started = time.process_time()
                outcome, result = search(library, source)
                counts[outcome] += 1
                seconds.append(time.process_time() - started)
                line = f"{library.name} {source}: {outcome}, {seconds[-1]:.1f} s"
                line += f"\n    {result.message}" * (outcome != "pass")
                for each in result.mismatches[:1]:
                    line += f"\n    {each.input}{list(each.index)}: {each.got:.6g}, not {each.expected:.6g}"
                print(line, flush=True)
    print(f"{counts.total()} functions: {dict(counts)}; median {np.median(seconds):.1f} s of CPU time")


if __name__ == "__main__":
    main()
