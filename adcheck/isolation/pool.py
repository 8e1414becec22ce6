"""Sharing scenarios among workers.

Each worker has a `ProcessPoolExecutor` to itself. When one breaks, the culprit is therefore the first
task that it had not finished, and the other workers carry on.
"""

import contextlib
import math
import multiprocessing
import os
import queue
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from adcheck.backends import registry
from adcheck.isolation import worker
from adcheck.isolation.crashes import describe_end
from adcheck.results import Failure
from adcheck.scenarios.containment import output_tail
from adcheck.scenarios.scenario import Scenario
from adcheck.tracebacks import describe

Value = TypeVar("Value")

_GRACE = 1.0  # seconds for a scenario to notice its own timeout, before its worker is ended
_BACKSTOP = 60.0  # further seconds, for a worker that never started, was stopped or lost its timer
_QUICK = 0.05  # after a task this short, a worker gets its next ones ahead of time
_TASKS_AHEAD = 3
_PATROL = 0.2
_MOST_OUTPUT = 50_000_000  # bytes on disk; only the end is ever shown


@dataclass
class Finished(Generic[Value]):
    """A job's value, or else the failure that says why there is none."""

    value: Value | None
    failure: Failure | None
    output: str
    seconds: float


def run_jobs(
    job: Callable[[Scenario], Value],
    scenarios: Sequence[Scenario],
    workers: int,
    deliver: Callable[[int, Finished[Value]], None],
    *,
    seconds: float | None = None,
    on_wait: Callable[[Scenario], None] = lambda scenario: None,
) -> None:
    """Deliver each scenario's position and outcome once. However this ends, no worker outlives it."""
    waiting = deque(range(len(scenarios)))
    wakeups: queue.SimpleQueue[object] = queue.SimpleQueue()
    work, context = worker.Work(job, scenarios, dict(os.environ)), _context()
    lanes: list[_Lane] = []
    with tempfile.TemporaryDirectory(prefix="adcheck-", ignore_cleanup_errors=True) as folder:
        try:
            while waiting or any(lane.tasks for lane in lanes):
                for lane in lanes:
                    while waiting and lane.has_room(spare=len(waiting) > workers):
                        lane.submit(waiting.popleft())
                while waiting and len(lanes) < workers:
                    lanes.append(_Lane(work, context, folder, seconds, wakeups.put))
                    lanes[-1].submit(waiting.popleft())
                on_wait(scenarios[min(lane.tasks[0][0] for lane in lanes if lane.tasks)])
                with contextlib.suppress(queue.Empty):
                    wakeups.get(timeout=_PATROL)
                for lane in lanes:
                    for position, finished in lane.collect():
                        deliver(position, finished)
                    if lane.closed:
                        waiting.extendleft(position for position, _ in reversed(lane.tasks))
                lanes = [lane for lane in lanes if not lane.closed]
        finally:
            for lane in lanes:
                lane.kill()
            for lane in lanes:
                lane.close()


def _context() -> Any:
    """Forking saves importing NumPy again, but a fork cannot keep the threads of torch, JAX or the like."""
    if method := os.environ.get("ADCHECK_START_METHOD"):
        return multiprocessing.get_context(method)
    if sys.platform != "linux":
        return multiprocessing.get_context("spawn")
    if threading.active_count() == 1 and not any(
        each.starts_threads for each in registry.imported_frameworks()
    ):
        return multiprocessing.get_context("fork")
    multiprocessing.set_forkserver_preload([__name__])
    return multiprocessing.get_context("forkserver")


class _Lane:
    """One worker, and the tasks that it will run in order."""

    def __init__(
        self, work: worker.Work, context: Any, folder: str, seconds: float | None, wake: Callable[[Any], None]
    ) -> None:
        self.tasks: deque[tuple[int, Future[worker.Reply]]] = deque()
        self.closed = False
        self._scenarios, self._seconds, self._wake = work.scenarios, seconds, wake
        self._output, self._output_path = tempfile.mkstemp(dir=folder)
        self._faults = Path(f"{self._output_path}.faults")
        self._faults.touch()
        self._executor = ProcessPoolExecutor(
            1, context, worker.start, (work, self._output_path, str(self._faults))
        )
        self._process: Any = None
        self._since = time.monotonic()
        self._last_took = math.inf

    def has_room(self, *, spare: bool) -> bool:
        return len(self.tasks) < (_TASKS_AHEAD if self._last_took < _QUICK and spare else 1)

    def submit(self, position: int) -> None:
        if not self.tasks:
            self._since = time.monotonic()
        try:
            future = self._executor.submit(worker.run, position, self._limit(position))
        except BrokenProcessPool:
            future = Future()
            future.set_result(worker.Reply(spent=True, again=True))
        if self._process is None:
            # The executor has no public way to kill its worker or to read its exit code. And while it
            # holds the worker's end of the pipe, it waits for ever for a reply that a kill cut in half.
            internals: Any = self._executor
            (self._process,) = internals._processes.values()
            internals._result_queue._writer.close()
        self.tasks.append((position, future))
        future.add_done_callback(self._wake)

    def collect(self) -> Iterator[tuple[int, Finished[Any]]]:
        """The tasks that have ended. If that closes the lane, those left in `tasks` have not run."""
        while self.tasks and not self.closed:
            position, future = self.tasks[0]
            took = time.monotonic() - self._since
            if future.done():
                reply = self._reply(position, future)
            elif took > 2 * self._limit(position) + _BACKSTOP:
                reply = self._last_words(position, overdue=True)
            else:
                if os.fstat(self._output).st_size > _MOST_OUTPUT:
                    os.ftruncate(self._output, 0)
                return
            self._since, self._last_took = time.monotonic(), took
            if reply.spent:
                self.close()
            if not reply.again:
                self.tasks.popleft()
                yield position, Finished(reply.value, reply.failure, reply.output, took)

    def kill(self) -> None:
        if self._process and not self.closed:
            worker.kill_with_descendants(self._process.pid)
            self._process.kill()

    def close(self) -> None:
        if not self.closed:
            self.kill()
            self._executor.shutdown()
            self.closed = True
            os.close(self._output)

    def _limit(self, position: int) -> float:
        return (self._seconds or self._scenarios[position].timeout) + _GRACE

    def _reply(self, position: int, future: Future[worker.Reply]) -> worker.Reply:
        error = future.exception()
        if error is None:
            return future.result()
        if isinstance(error, BrokenProcessPool):
            return self._last_words(position, overdue=False)
        return worker.Reply(failure=describe(error), spent=True)

    def _last_words(self, position: int, *, overdue: bool) -> worker.Reply:
        output = output_tail(self._output)
        self.close()
        dump = self._faults.read_text("utf-8", errors="replace")
        failure = describe_end(self._scenarios[position], self._process.exitcode, dump, overdue=overdue)
        return worker.Reply(failure=failure, output=output)
