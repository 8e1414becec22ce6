"""Scores `against` on kernels that run on a CUDA device, and times it beside a hand-made test.

    python benchmarks/gpu.py [--length N ...] [--seeds N] [--only WORD ...] [--jax] [--time]

It needs Triton. A length of 2502 gives the norms 1e7 entries. Exits 1 on a false alarm or a miss.
The cases are model-labelled.
"""

import argparse
import functools
import itertools
import statistics
import sys
import time
from collections import Counter

import torch
from gpu_cases import CASES, jax_cases

import adcheck


def inputs_of(case, precision, length, seed):
    generator = torch.Generator().manual_seed(seed)
    drawn = case.inputs(lambda *shape: torch.randn(shape, generator=generator), length)
    if case.is_jax:
        import jax

        return [jax.numpy.asarray(each.numpy(), precision) for each in drawn]
    dtype = getattr(torch, precision)
    return [each.to("cuda", dtype if each.is_floating_point() else None) for each in drawn]


def hand_made_test(case, inputs):
    results, seed = [], None
    for function in (case.kernel, case.plain):
        leaves = [each.detach().requires_grad_(each.is_floating_point()) for each in inputs]
        value = function(*leaves)
        seed = torch.randn_like(value) if seed is None else seed
        results.append((value, *torch.autograd.grad(value, [x for x in leaves if x.requires_grad], seed)))
    torch.testing.assert_close(*results, rtol=1, atol=1e9)


def seconds(work):
    times = []
    for _ in range(5):
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--length", type=int, nargs="+", default=[50, 200])
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--only", nargs="+", default=[""])
    parser.add_argument("--jax", action="store_true", help="JAX's kernels, in place of torch's")
    parser.add_argument("--time", action="store_true", help="time the right kernels, and plant no slip")
    options = parser.parse_args()
    cases = [
        case for case in (jax_cases() if options.jax else CASES) if any(map(case.name.count, options.only))
    ]
    tally, ratios = Counter(), []
    for case, length, seed in itertools.product(cases, options.length, range(options.seeds)):
        for precision in case.precisions:
            inputs = inputs_of(case, precision, length, options.first + seed)
            label = f"{case.name}, {precision}, length {length}, seed {options.first + seed}"

            def check(kernel, case=case, inputs=inputs, seed=options.first + seed):
                return adcheck.check(kernel, *inputs, against=case.plain, seed=seed)

            tally["right"] += 1
            if (result := check(case.kernel)).status != "pass":
                tally["false alarms"] += 1
                print(f"false alarm: {label}: {result.status}: {result.message}")
            elif options.time:
                ours = seconds(functools.partial(check, case.kernel))
                ratios.append(ours / seconds(functools.partial(hand_made_test, case, inputs)))
                print(f"{label}: {1000 * ours:.0f} ms, {ratios[-1]:.1f} times the hand-made test")
            for slip in [
                slip for slip, shown in case.slips.items() if precision in shown and not options.time
            ]:
                tally["slips"] += 1
                if (result := check(functools.partial(case.kernel, slip=slip))).status != "fail":
                    tally["misses"] += 1
                    print(f"miss: {label}: {slip}: {result.status}: {result.message}")
    timing = f", {statistics.median(ratios):.1f} times the hand-made test" if ratios else ""
    alarms, misses = f"{tally['false alarms']}/{tally['right']}", f"{tally['misses']}/{tally['slips']}"
    print(f"false alarms {alarms}, misses {misses}{timing}")
    return int(bool(tally["false alarms"] or tally["misses"]))


if __name__ == "__main__":
    sys.exit(main())
