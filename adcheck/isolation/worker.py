"""What runs inside a worker process."""

import contextlib
import ctypes
import faulthandler
import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np

from adcheck.backends import registry
from adcheck.checking import check_problem
from adcheck.meter import Effort, Meter
from adcheck.problem import Argument, Problem
from adcheck.results import Failure
from adcheck.scenarios.containment import Printed, output_tail, text_stream, uninterrupted
from adcheck.scenarios.residue import residue
from adcheck.scenarios.scenario import Scenario
from adcheck.tracebacks import describe

_UNBUFFERED = 2  # _IONBF
_MOMENT = 0.02  # seconds, which the grace that a task has beyond its timeout can spare


class Work(NamedTuple):
    """A worker gets this once, so that a task is only a position in the list."""

    job: Callable[[Scenario], Any]
    scenarios: Sequence[Scenario]
    environment: dict[str, str]


class Reply(NamedTuple):
    value: Any = None
    failure: Failure | None = None
    output: str = ""
    spent: bool = False  # this worker must run nothing more
    again: bool = False  # the task must be given to a new worker
    overran: bool = False  # the worker was ended for taking too long


class Working(NamedTuple):
    effort: Effort | None  # of the check that is running, once it has taken long


class _Worker:
    def __init__(self, work: Work, pipe: Connection, output_path: str, fault_path: str) -> None:
        self.work, self.pipe, self.pid = work, pipe, os.getpid()
        self.output = os.open(output_path, os.O_RDWR | os.O_APPEND | getattr(os, "O_BINARY", 0))
        self.faults = os.open(fault_path, os.O_WRONLY | os.O_APPEND)
        self.nothing = os.open(os.devnull, os.O_RDONLY)
        self.c_library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
        self.used = self.spent = False
        self.seconds = self.started = 0.0
        self.frameworks: list[str] = []
        if sys.platform == "linux":  # so that what C code printed just before a crash is not lost
            self.c_library.setvbuf(ctypes.c_void_p.in_dll(self.c_library, "stdout"), None, _UNBUFFERED, 0)
        self.redirect()
        Printed.descriptor = self.output
        sys.stdout = sys.stderr = text_stream(Printed())
        faulthandler.enable(self.faults, all_threads=False)

    def redirect(self) -> None:
        for standard, ours in enumerate((self.nothing, self.output, self.output)):
            os.dup2(ours, standard)

    def run(self, position: int, seconds: float) -> Reply:
        if self.spent:
            return Reply(spent=True, again=True)
        self.redirect()
        value = failure = None
        self.seconds = seconds
        self.start_timer()
        try:
            value = self.work.job(self.work.scenarios[position])
        except BaseException as error:
            failure = describe(error)
        _end_if_forked()
        faulthandler.cancel_dump_traceback_later()
        again = self.used and residue.set_a_variable
        has_broken_down = any(each.breakdown() for each in registry.imported_frameworks())
        self.used, self.spent = True, failure is not None or has_broken_down or residue.found()
        return Reply(value, failure, self.take_output(), self.spent, again)

    def start_timer(self) -> None:
        """It needs no interpreter lock, so it also ends a hang in C code, and says where that was."""
        faulthandler.dump_traceback_later(self.seconds, exit=True, file=self.faults)
        self.started = time.monotonic()

    def take_output(self) -> str:
        self.c_library.fflush(None)
        for stream in filter(None, (sys.__stdout__, sys.__stderr__)):
            with contextlib.suppress(ValueError):  # the scenario closed it
                stream.flush()
        if text := output_tail(self.output):
            os.ftruncate(self.output, 0)
        return text


_worker: _Worker


def serve(work: Work, pipe: Connection, output_path: str, fault_path: str) -> None:
    """Answers each task that comes down the pipe, until the pool kills this process."""
    global _worker
    gc.freeze()  # collecting would copy every page that a fork shares with its parent
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        os.setsid()  # so that whatever a scenario starts can be killed with it
    if sys.platform == "linux":  # when memory runs out, the system should pick a worker
        with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as stream:
            stream.write("1000")
    if os.environ != work.environment:  # a fork server's dates from when it started
        os.environ.clear()
        os.environ.update(work.environment)
    for framework in registry.frameworks():
        framework.prepare_worker()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _worker = _Worker(work, pipe, output_path, fault_path)
    residue.start_watching()
    Meter.relay = lambda effort: send_interim(Working(effort))
    while True:
        reply = _worker.run(*pipe.recv())
        try:
            pipe.send(reply)
        except Exception as error:  # the job's value cannot be pickled
            pipe.send(Reply(failure=describe(error), output=reply.output, spent=True))


def send_interim(message: object) -> None:
    """For a job to hand over what should outlive it, if its worker is killed."""
    _end_if_forked()
    with uninterrupted():
        _worker.pipe.send(message)


def restart_timer() -> None:
    """Give the running job its time again. It may do so once."""
    _end_if_forked()
    if time.monotonic() - _worker.started > _MOMENT:  # a new timer is a new thread
        _worker.start_timer()


def load_frameworks(backends: Sequence[str]) -> None:
    """Off the clock, or only the first scenario in each worker would have to find the seconds it takes."""
    if missing := [
        name for name in backends if registry.get(name).is_framework and name not in _worker.frameworks
    ]:
        faulthandler.cancel_dump_traceback_later()
        for name in missing:
            with contextlib.suppress(Exception):  # the scenario's own run reports it
                # A framework loads much of itself only when it first differentiates.
                point = Argument(name="x", value=np.ones(2))
                check_problem(
                    Problem(function=registry.get(name).import_arrays().sin, arguments=[point]), name
                )
        _worker.frameworks += missing
        _worker.start_timer()


def kill_with_descendants(pid: int) -> None:
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


def _end_if_forked() -> None:
    """If the scenario forked, only one of the two may answer, or touch the timer's lock."""
    if os.getpid() != _worker.pid:
        os._exit(0)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        kill_with_descendants(os.getpid())
        os._exit(1)
