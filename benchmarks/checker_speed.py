"""Time to a verdict against the number of inputs, beside torch's gradcheck in its default mode.

    python benchmarks/checker_speed.py [--plot FILE.svg]

Needs torch, and matplotlib for the plot. Each time is the best of several, taken in turns.
"""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from families import chain, planted
from timing import times_in_turns

import adcheck

SIZES = (10, 100, 1_000, 10_000, 100_000, 1_000_000)
LARGEST_FOR_TORCH = 10_000


def gradcheck(f: Callable[..., Any], gradient: Callable[..., Any], x: np.ndarray) -> str:
    class Wrapped(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, point: torch.Tensor) -> torch.Tensor:
            context.point = point.detach().numpy().copy()
            return torch.tensor(f(context.point))

        @staticmethod
        def backward(context: Any, *cotangents: torch.Tensor) -> torch.Tensor:
            return cotangents[0] * torch.from_numpy(gradient(context.point))

    agrees = torch.autograd.gradcheck(
        Wrapped.apply, torch.tensor(x, requires_grad=True), raise_exception=False
    )
    return "pass" if agrees else "fail"


def measure(n: int) -> dict[str, float]:
    f, right, x = chain(np.random.default_rng(n), n)
    entry = int(np.argsort(np.abs(right(x)))[3 * n // 4])
    wrong = planted(right, 1.01, entry)
    passed, failed = adcheck.check(f, x, gradient=right), adcheck.check(f, x, gradient=wrong)
    assert passed.status == "pass" and [each.index for each in failed.mismatches] == [(entry,)]
    runs = {
        "pass": lambda: adcheck.check(f, x, gradient=right),
        "fail": lambda: adcheck.check(f, x, gradient=wrong),
    }
    if n <= LARGEST_FOR_TORCH:
        runs |= {"torch pass": lambda: gradcheck(f, right, x), "torch fail": lambda: gradcheck(f, wrong, x)}
    times = times_in_turns(runs, rounds=3 if n >= LARGEST_FOR_TORCH else 15, turn=0.05)
    for verdict, result in (("pass", passed), ("fail", failed)):
        peer = times.get(f"torch {verdict}")
        beside = f"torch {peer * 1e3:9.2f} ms  {peer / times[verdict]:7.1f}x" if peer else ""
        print(
            f"n={n:<9,} {verdict}  {result.checks[0].calls:3} calls {times[verdict] * 1e3:9.2f} ms  {beside}"
        )
    return times


def plot(times: dict[int, dict[str, float]], path: str) -> None:
    from matplotlib import pyplot, rcParams

    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "adcheck"})
    _, axes = pyplot.subplots(figsize=(6, 3.6), layout="constrained")
    labels = {"torch pass": "torch gradcheck", "fail": "adcheck: fail and locate", "pass": "adcheck: pass"}
    for name, label in labels.items():
        sizes = [n for n in times if name in times[n]]
        axes.loglog(sizes, [times[n][name] for n in sizes], marker="o", label=label)
    axes.set(xlabel="inputs", ylabel="seconds to a verdict")
    axes.grid(alpha=0.3)
    axes.legend()
    pyplot.savefig(path, metadata={"Date": None} if path.endswith(".svg") else None)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time to a verdict against the number of inputs.")
    parser.add_argument("--plot", metavar="FILE")
    path = parser.parse_args().plot
    torch.set_num_threads(1)
    times = {n: measure(n) for n in SIZES}
    if path:
        plot(times, path)


if __name__ == "__main__":
    main()
