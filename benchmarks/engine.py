"""Times value and gradient beside autograd and torch, on one thread, and shows how the cost grows.

    python benchmarks/engine.py [speed] [growth]

`speed` needs autograd and torch. Exits 1 if a target is missed.
"""

import os

os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))

import functools
import gc
import statistics
import sys
import tracemalloc
from collections.abc import Callable
from typing import Any

import engine_workloads as workloads
import numpy as np
from timing import times_in_turns

import adcheck_engine as engine

Call = Callable[[], Any]

# How many times faster each mode must be, on the geometric mean of a group of workloads. With only a few
# operations, NumPy's kernels or the start of a trace set the time, so those have no target.
TARGETS = {
    "arithmetic loops": (workloads.LOOPS, {"reverse": 2, "compiled": 5, "source": 2}),
    "other loops": (workloads.LOOPS_OF_OTHER_FUNCTIONS, {"reverse": 1.5, "compiled": 3}),
}
MODES = ("reverse", "compiled", "source")
LINEAR = 2  # the most that the cost of one step may grow
TURN = 0.03  # seconds for which a call is repeated before the next has its turn


def along(gradient: Callable[[Any], Any], direction: np.ndarray) -> Callable[[Any], Any]:
    return lambda x: (gradient(x) * direction).sum()


def contenders(workload: Any, second_order: bool) -> dict[str, Call]:
    """Each gives a value and its gradient; in second order, those of the slope along one direction."""
    import autograd
    import autograd.numpy
    import torch

    ours, x = workload(workloads.Library(np, np.asarray, True))
    in_autograd, _ = workload(workloads.Library(autograd.numpy, np.asarray, False))
    in_torch, _ = workload(workloads.Library(torch, torch.from_numpy, True))
    if second_order:
        direction = workloads.draw(0, *x.shape)
        ours, in_autograd = along(engine.grad(ours), direction), along(autograd.grad(in_autograd), direction)

    def by_torch() -> Any:
        point = torch.from_numpy(x).requires_grad_()
        value = in_torch(point)
        if second_order:
            value = (
                torch.autograd.grad(value, point, create_graph=True)[0] * torch.from_numpy(direction)
            ).sum()
        return value.detach(), torch.autograd.grad(value, point)[0]

    modes = MODES[:2] if second_order else MODES  # source mode gives first derivatives only
    calls = {mode: functools.partial(engine.value_and_grad(ours, mode=mode), x) for mode in modes}
    return {
        "autograd": functools.partial(autograd.value_and_grad(in_autograd), x),
        "torch": by_torch,
        **calls,
    }


def compare(calls: dict[str, Call], name: str) -> dict[str, float]:
    """Prints one row, and returns how many times faster each mode is than the faster peer."""
    expected = calls["autograd"]()
    for call in (*calls.values(), calls["compiled"]):
        for got, wanted in zip(call(), expected, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-8, atol=1e-11)
    times = times_in_turns(calls, rounds=15, turn=TURN)
    ratios = {mode: min(times["autograd"], times["torch"]) / times[mode] for mode in MODES if mode in times}
    columns = [f"{1e3 * each:10.3f}" for each in times.values()] + [" " * 10] * (len(MODES) - len(ratios))
    columns += [f"{each:9.2f}x" for each in ratios.values()]
    print(f"{name:20}", *columns)
    return ratios


def speed() -> bool:
    print(f"{'ms':20}", *(f"{title:>10}" for title in ("autograd", "torch", *MODES, *MODES)))
    ratios = {
        workload: compare(contenders(workload, workload not in workloads.GRADIENTS), workload.__name__)
        for workload in (*workloads.GRADIENTS, *workloads.HESSIAN_VECTOR_PRODUCTS)
    }
    met = True
    for name, (group, targets) in TARGETS.items():
        for mode, target in targets.items():
            mean = statistics.geometric_mean(ratios[each][mode] for each in group)
            print(f"{name}, {mode}: {mean:.2f}x (target {target}x)")
            met = met and mean >= target
    return met


def reading(x: Any) -> Any:
    return sum(x[i] * x[i] for i in range(len(x)))


def writing(x: Any) -> Any:
    y = np.zeros(len(x))
    for i in range(1, len(x)):
        y[i] = 0.5 * y[i - 1] + x[i]
    return y[-1]


def one_operation_each(x: Any) -> Any:
    y = x[0]
    for _ in range(len(x)):
        y = -y
    return y


def memory_of(call: Call) -> tuple[int, int]:
    """The peak, and what is still held afterwards without the help of the garbage collector."""
    gc.disable()
    tracemalloc.start()
    try:
        call()
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    return peak, held


def growth() -> bool:
    print(f"{'':28} {'steps':>9} {'us/step':>9} {'B/step':>9} {'kB held':>9}")
    met = True
    for function, largest in ((reading, 100_000), (writing, 100_000), (one_operation_each, 1_000_000)):
        for mode in ("reverse", "forward", "source"):
            costs = []
            for size in (largest // 10, largest):
                x = np.ones(size)
                reverse, forward = (engine.grad(function, mode=mode), x), (engine.jvp, function, (x,), (x,))
                call = functools.partial(*(forward if mode == "forward" else reverse))
                seconds, (peak, held) = (
                    times_in_turns({mode: call}, rounds=2, turn=TURN)[mode],
                    memory_of(call),
                )
                costs.append(np.array([1e6 * seconds, peak]) / size)
                name = f"{function.__name__}, {mode}"
                print(f"{name:28} {size:9,} {costs[-1][0]:9.2f} {costs[-1][1]:9.0f} {held / 1e3:9.0f}")
            # Python keeps a few thousand freed tuples for reuse.
            met = met and all(costs[1] < LINEAR * costs[0]) and held < peak / 20
    return met


if __name__ == "__main__":
    parts = {"speed": speed, "growth": growth}
    chosen = sys.argv[1:] or list(parts)
    if not set(chosen) <= set(parts):
        sys.exit(__doc__)
    sys.exit(0 if all([parts[name]() for name in chosen]) else 1)  # noqa: C419 (every part runs)
