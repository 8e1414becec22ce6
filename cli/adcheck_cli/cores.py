"""How the machine's cores are shared between workers and their numerical libraries."""

import math
import os
from pathlib import Path

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def limit_threads() -> None:
    """The same limit for any `--jobs`, since the number of threads changes how sums are rounded."""
    threads = str(_threads_per_worker())
    for name in _THREAD_VARIABLES:
        os.environ.setdefault(name, threads)


def default_jobs() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, math.ceil(min(cores, _container_quota())) // _threads_per_worker())


def _threads_per_worker() -> int:
    chosen = (os.environ.get(name, "") for name in _THREAD_VARIABLES)
    return max([1, *(int(count) for count in chosen if count.isdecimal())])


def _container_quota() -> float:
    """A CI container often sees all of its host's cores, and may use two."""
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return int(quota) / int(period)
    except (OSError, ValueError):
        return math.inf
