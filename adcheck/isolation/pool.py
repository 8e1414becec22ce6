"""Sharing scenarios among workers.

Each worker is a process with a pipe to itself. When one dies, the culprit is therefore the first task that it
had not finished, and the other workers carry on. A ready-made pool can neither kill one worker nor say how it
ended.
"""

import contextlib
import math
import multiprocessing
import os
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, Generic, TypeVar

from adcheck.backends import registry
from adcheck.isolation import worker
from adcheck.isolation.crashes import describe_end, timer_fired
from adcheck.meter import Effort
from adcheck.results import Failure
from adcheck.scenarios.containment import output_tail
from adcheck.scenarios.scenario import Scenario
from adcheck.tracebacks import describe

Value = TypeVar("Value")
OnWait = Callable[[str], None]  # is told which scenario is running, and how far it has got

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
    interim: Sequence[Any] = ()  # what the job gave to `worker.send_interim`
    overran: bool = False  # its worker was ended for taking too long


def run_jobs(
    job: Callable[[Scenario], Value],
    scenarios: Sequence[Scenario],
    workers: int,
    deliver: Callable[[int, Finished[Value]], None],
    *,
    seconds: float | None = None,
    on_wait: OnWait = lambda running: None,
) -> None:
    """Deliver each scenario's position and outcome once. However this ends, no worker outlives it."""
    waiting = deque(range(len(scenarios)))
    work, context = worker.Work(job, scenarios, dict(os.environ)), _context()
    lanes: list[_Lane] = []
    with tempfile.TemporaryDirectory(prefix="adcheck-", ignore_cleanup_errors=True) as folder:
        try:
            while waiting or any(lane.tasks for lane in lanes):
                for lane in lanes:
                    while waiting and lane.has_room(spare=len(waiting) > workers):
                        lane.submit(waiting.popleft())
                while waiting and len(lanes) < workers:
                    lanes.append(_Lane(work, context, folder, seconds))
                    lanes[-1].start()
                    lanes[-1].submit(waiting.popleft())
                oldest = min((lane for lane in lanes if lane.tasks), key=lambda lane: lane.tasks[0])
                on_wait(scenarios[oldest.tasks[0]].id + (f": {oldest.effort}" if oldest.effort else ""))
                ready = wait([lane.pipe for lane in lanes], timeout=_PATROL)
                for lane in lanes:
                    for position, finished in lane.collect(has_mail=lane.pipe in ready):
                        deliver(position, finished)
                    if lane.closed:
                        waiting.extendleft(reversed(lane.tasks))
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

    def __init__(self, work: worker.Work, context: Any, folder: str, seconds: float | None) -> None:
        self.tasks: deque[int] = deque()
        self.closed = False
        self.effort: Effort | None = None
        self._scenarios, self._seconds = work.scenarios, seconds
        self._output, output_path = tempfile.mkstemp(dir=folder)
        self._faults = Path(f"{output_path}.faults")
        self._faults.touch()
        self.pipe, self._far_end = context.Pipe()
        arguments = (work, self._far_end, output_path, str(self._faults))
        self._process = context.Process(target=worker.serve, args=arguments)
        self._interim: list[Any] = []
        self._since = time.monotonic()
        self._last_took = math.inf

    def start(self) -> None:
        self._process.start()
        self._far_end.close()  # so that the pipe ends when the worker does, even halfway through a reply

    def has_room(self, *, spare: bool) -> bool:
        return len(self.tasks) < (_TASKS_AHEAD if self._last_took < _QUICK and spare else 1)

    def submit(self, position: int) -> None:
        if not self.tasks:
            self._since = time.monotonic()
        self.tasks.append(position)
        with contextlib.suppress(OSError):  # the worker has died, as `collect` will find
            self.pipe.send((position, self._limit(position)))

    def collect(self, *, has_mail: bool) -> Iterator[tuple[int, Finished[Any]]]:
        """A task that has ended, if one has. If that closes the lane, those left in `tasks` have not run."""
        if not self.tasks:
            if has_mail:  # an idle worker says nothing, so it has died
                self.close()
            return
        took = time.monotonic() - self._since
        reply = self._receive() if has_mail else self._patrol(took)
        if reply is None:
            return
        interim, self._interim, self.effort = self._interim, [], None
        self._since, self._last_took = time.monotonic(), took
        if reply.spent:
            self.close()
        if not reply.again:
            finished = Finished(reply.value, reply.failure, reply.output, took, interim, reply.overran)
            yield self.tasks.popleft(), finished

    def kill(self) -> None:
        if self._process.pid and not self.closed:
            worker.kill_with_descendants(self._process.pid)
            self._process.kill()

    def close(self) -> None:
        if not self.closed:
            self.kill()
            if self._process.pid:
                self._process.join()
            self.closed = True
            self.pipe.close()
            os.close(self._output)

    def _limit(self, position: int) -> float:
        return (self._seconds or self._scenarios[position].timeout) + _GRACE

    def _receive(self) -> worker.Reply | None:
        try:
            message = self.pipe.recv()
        except (EOFError, OSError):
            self._process.join(_GRACE)  # or our own kill could be taken for the cause
            return self._last_words(overdue=False)
        except Exception as error:  # the job's value cannot be unpickled here
            return worker.Reply(failure=describe(error), spent=True)
        if isinstance(message, worker.Reply):
            return message
        if isinstance(message, worker.Working):
            self.effort = message.effort
        else:
            self._interim.append(message)
        return None

    def _patrol(self, took: float) -> worker.Reply | None:
        if took > 2 * self._limit(self.tasks[0]) + _BACKSTOP:
            return self._last_words(overdue=True)
        if not self._process.is_alive():
            self.kill()  # whatever it started may be holding the pipe open
        if os.fstat(self._output).st_size > _MOST_OUTPUT:
            os.ftruncate(self._output, 0)
        return None

    def _last_words(self, *, overdue: bool) -> worker.Reply:
        output = output_tail(self._output)
        self.close()
        dump = self._faults.read_text("utf-8", errors="replace")
        overran = overdue or timer_fired(dump)
        failure = describe_end(self._scenarios[self.tasks[0]], self._process.exitcode, dump, overran=overran)
        return worker.Reply(failure=failure, output=output, overran=overran)
