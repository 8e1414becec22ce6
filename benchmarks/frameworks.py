"""Outside evidence: the derivatives of torch and JAX should pass, and fail with a 1% error in one entry.

python benchmarks/frameworks.py [--framework torch] [-k TEXT] [--seed N] [--order 2]
"""

import argparse
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from frameworks_cases import Case, jax_cases, torch_cases
from timing import timed

import adcheck

ERROR = 1.01
# An entry whose effect is below this share of the largest is rounding residue, or zero.
RESIDUE = 1e-9


def torch_fault(factors: np.ndarray, derivative: str) -> Callable[[Any], Any]:
    """An identity whose backward, or else whose jvp, multiplies by `factors`."""
    import torch

    def scaled(seed: Any, mode: str) -> Any:
        return (seed * torch.from_numpy(factors)).to(seed.dtype) if mode == derivative else seed.clone()

    class Fault(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, cotangent: scaled(cotangent, "gradient"))
        jvp = staticmethod(lambda ctx, tangent: scaled(tangent, "jvp"))

    return Fault.apply


def jax_fault(factors: np.ndarray, derivative: str) -> Callable[[Any], Any]:
    import jax

    fault = jax.custom_vjp(lambda x: x)
    fault.defvjp(lambda x: (x, None), lambda _, seed: ((seed * factors).astype(seed.dtype),))
    return fault


# The cases, how to plant a fault, and in which derivatives. JAX cannot have a jvp that alone is wrong.
FRAMEWORKS = {
    "torch": (torch_cases, torch_fault, ("gradient", "jvp")),
    "jax": (jax_cases, jax_fault, ("gradient",)),
}


def entry_that_matters(case: Case, framework: str, values: list[np.ndarray], seed: int) -> tuple[int, ...]:
    """A random entry of the first input, among those that move the output."""
    from adcheck.backends import open_backend
    from adcheck.problem import Argument, Problem
    from adcheck_engine.extend import float_leaves

    rng = np.random.default_rng(seed)
    arguments = [Argument(name=f"x{k}", value=value) for k, value in enumerate(values)]
    backend = open_backend(framework, Problem(function=case.function, arguments=arguments, seed=seed))
    derivative = backend.linearize("gradient", [each.value for each in backend.inputs], None)
    pulled = derivative.pull([rng.normal(size=np.shape(each)) for each in float_leaves(derivative.value)])
    sizes = np.abs(pulled[[each.name for each in backend.inputs].index("x0")])
    return tuple(map(int, rng.choice(np.argwhere(sizes > RESIDUE * sizes.max()))))


def with_fault(case: Case, fault: Callable[[Any], Any]) -> Callable[..., Any]:
    """The case's function is an argument, so that a layer is still copied and cast."""
    return lambda function, x, *rest: function(fault(x), *rest)


def judge(case: Case, framework: str, precision: type, seed: int, order: int) -> dict[str, str]:
    """What went otherwise than it should, or "", for the right derivative and for each planted fault."""
    _, make_fault, derivatives = FRAMEWORKS[framework]
    rng = np.random.default_rng([seed, *case.name.encode()])
    doubles = [each.draw(rng) for each in case.inputs]
    values = [x.astype(np.result_type(precision, 1j) if np.iscomplexobj(x) else precision) for x in doubles]
    result = adcheck.check(case.function, *values, backends=framework, seed=seed, order=order)
    outcomes = {"right": "" if result.status == "pass" else f"{result.status}: {result.message}"}
    index = entry_that_matters(case, framework, doubles, seed)
    factors = np.ones(values[0].shape)
    factors[index] = ERROR
    for derivative in {check.derivative for check in result.checks}.intersection(derivatives):
        faulty = with_fault(case, make_fault(factors, derivative))
        planted = adcheck.check(faulty, case.function, *values, backends=framework, seed=seed)
        (check,) = (each for each in planted.checks if each.derivative == derivative)
        named = {(each.input, each.index) for each in check.mismatches}
        found = check.status == "fail" and named == {("x", index)}
        outcomes[f"wrong {derivative}"] = "" if found else f"{check.status} at {index}: {check.message}"
    return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--framework", choices=FRAMEWORKS, action="append")
    parser.add_argument("-k", default="", help="only the cases whose name contains this")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--order", type=int, default=1, choices=(1, 2))
    options = parser.parse_args()
    total: Counter[tuple[str, str, str]] = Counter()
    good = total.copy()
    for framework in options.framework or FRAMEWORKS:
        for case in (each for each in FRAMEWORKS[framework][0]() if options.k in each.name):
            for precision in (np.float64, np.float32):
                for kind, surprise in judge(case, framework, precision, options.seed, options.order).items():
                    key = (framework, precision.__name__, kind)
                    total[key] += 1
                    good[key] += not surprise
                    if surprise:
                        print(f"{case.name}, {precision.__name__}, {kind}: {surprise}", flush=True)
    for key in sorted(total):
        verdict = "pass" if key[2] == "right" else "fail at that entry alone"
        print(f"{key[0]:<6} {key[1]}  {key[2]:<15} {good[key]:>4} of {total[key]} {verdict}")
    return int(good.total() < total.total())


if __name__ == "__main__":
    seconds, code = timed(main)
    print(f"{seconds:.0f} s")
    sys.exit(code)
