"""Counts wrong verdicts on the hard families, and on common functions over many scales and precisions.

    python benchmarks/accuracy.py [--seeds N] [--first-seed K] [--only TEXT] [--peer]

`--peer` also runs torch's gradcheck on the families of up to 500 inputs. Needs SciPy.
"""

import argparse
import itertools
import statistics
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from families import FAMILIES, cases
from scipy import special

import adcheck

Function = Callable[[np.ndarray], Any]

ELEMENTWISE: dict[str, tuple[Function, Function]] = {
    "exp": (np.exp, np.exp),
    "tanh": (np.tanh, lambda x: 1 - np.tanh(x) ** 2),
    "expit": (special.expit, lambda x: special.expit(x) * (1 - special.expit(x))),
    "softplus": (lambda x: np.logaddexp(0, x), special.expit),
    "sin": (np.sin, np.cos),
    "tan": (np.tan, lambda x: 1 + np.tan(x) ** 2),
    "erf": (special.erf, lambda x: 2 / np.pi**0.5 * np.exp(-x * x)),
    "bell": (lambda x: np.exp(-x * x), lambda x: -2 * x * np.exp(-x * x)),
    "versine": (lambda x: 1 - np.cos(x), np.sin),
    "cauchy": (lambda x: np.log(1 + x * x), lambda x: 2 * x / (1 + x * x)),
    "reciprocal": (lambda x: 1 / x, lambda x: -1 / (x * x)),
    "cusp": (lambda x: np.sqrt(abs(x)), lambda x: np.sign(x) / 2 / np.sqrt(abs(x))),
    "gammaln": (special.gammaln, special.digamma),
    "bessel": (special.j0, lambda x: -special.j1(x)),
    "sawtooth": (lambda x: x % 1, np.ones_like),
    "relu": (lambda x: np.maximum(x, 0), lambda x: (x > 0).astype(x.dtype)),
    "elu": (lambda x: np.where(x > 0, x, np.exp(np.minimum(x, 0)) - 1), lambda x: np.exp(np.minimum(x, 0))),
}
# The input's dtype, and the one that the function casts it to.
PRECISIONS = [(np.float64, None), (np.float32, None), (np.float32, np.float32)]


def score_families(seeds: range, only: str, peer: bool) -> None:
    tally: Counter[str] = Counter()
    for family in (each for each in FAMILIES if only in each.__name__):
        calls = []
        for seed, case in ((each, case) for each in seeds for case in cases(family, each)):
            result = adcheck.check(case.f, case.x, gradient=case.gradient)
            kind, wanted = ("wrong", "fail") if case.fault else ("right", "pass")
            tally[kind] += 1
            calls += [] if case.fault else [result.checks[0].calls]
            if result.status != wanted:
                tally[f"{kind} misjudged"] += 1
                print(f"  {case.family}, seed {seed}, fault {case.fault or 'none'}: {result.status}")
            elif case.entry is not None and [each.index for each in result.mismatches] != [(case.entry,)]:
                tally["misplaced"] += 1
                print(f"  {case.family}, seed {seed}, fault {case.fault}: misplaced")
            if peer and case.x.size <= 500:
                tally[f"peer {kind}"] += 1
                tally[f"peer {kind} misjudged"] += _peer_verdict(case) != wanted
        print(f"{family.__name__:32} median calls to pass {statistics.median(calls):8,.0f}", flush=True)
    for who, prefix in (("adcheck", ""), ("torch gradcheck", "peer "))[: 1 + peer]:
        alarms, misses = (
            f"{tally[f'{prefix}{k} misjudged']}/{tally[prefix + k]}" for k in ("right", "wrong")
        )
        print(f"{who}: false alarms {alarms}, misses {misses}")
    print(f"adcheck named a wrong set of entries {tally['misplaced']} times")


def _peer_verdict(case: Any) -> str:
    from checker_speed import gradcheck

    try:
        return gradcheck(case.f, case.gradient, case.x)
    except Exception:
        return "error"


def _check_elementwise(
    f: Function, slope: Function, x: np.ndarray, cast: Any, summed: bool
) -> adcheck.Result:
    def inside(function: Function) -> Function:
        return lambda x: function(x.astype(cast or x.dtype))

    if summed:
        return adcheck.check(lambda x: inside(f)(x).sum(), x, gradient=inside(slope))
    return adcheck.check(inside(f), x, derivative=inside(slope))


def score_elementwise(seed: int, only: str) -> None:
    """Every claim is right. Many points are saturated, so `inconclusive` can be the right verdict."""
    tally: Counter[str] = Counter()
    grid = itertools.product(ELEMENTWISE, PRECISIONS, (1e-8, 1e-3, 1, 8, 40), (1, 7, 200), (True, False))
    for number, (name, (dtype, cast), scale, n, summed) in enumerate(grid):
        if only not in name:
            continue
        x = (np.random.default_rng([seed, number]).normal(size=n) * scale).astype(dtype)
        result = _check_elementwise(*ELEMENTWISE[name], x, cast, summed)
        tally[result.status] += 1
        if result.status not in ("pass", "inconclusive"):
            found = [
                (x[each.index], each.got, each.expected, each.uncertainty) for each in result.mismatches[:1]
            ]
            print(
                f"  {name} {x.dtype}, cast={bool(cast)}, {scale=}, {n=}, {summed=}: {result.status} {found}"
            )
    print(f"right elementwise derivatives: {dict(tally)}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Counts wrong verdicts.")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default="", metavar="TEXT")
    parser.add_argument("--peer", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    score_families(range(options.first_seed, options.first_seed + options.seeds), options.only, options.peer)
    score_elementwise(options.first_seed, options.only)


if __name__ == "__main__":
    main()
