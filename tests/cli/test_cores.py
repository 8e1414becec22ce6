"""How many workers and threads a run uses."""

import os

from adcheck_cli import cores


def test_workers_and_their_threads_share_the_cores(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(cores, "_container_quota", lambda: 6)
    assert cores.default_jobs() == 6
    os.environ["OMP_NUM_THREADS"] = "3"
    cores.limit_threads()
    assert (cores.default_jobs(), os.environ["OPENBLAS_NUM_THREADS"]) == (2, "3")
