"""Runs a program eagerly where that is quicker. JAX compiles a loop over a fresh lambda in every call."""

import contextlib
import time
from collections.abc import Callable, Iterator

from adcheck.backends import registry
from adcheck.checking.scene import Scene
from adcheck.recording.operation import Recorder

# A call that takes less than this has compiled nothing.
_SECONDS_TO_COMPILE = 0.01
_WORTHWHILE, _PATIENCE = 3, 2.0  # a factor, and seconds


def is_quicker_eagerly(recorder: Recorder, run: Callable[[], object]) -> bool:
    """`run` has been called before, so what can be kept of it has been compiled."""
    keeps_traces = type(recorder).forget_traces is not Recorder.forget_traces
    with contextlib.suppress(Exception):
        if keeps_traces and (compiled := _seconds(run)) > _SECONDS_TO_COMPILE:
            with recorder.eagerly():
                first = _seconds(run)
                # Each primitive is compiled in the first eager call, but a long loop stays slow.
                return first < _PATIENCE and _WORTHWHILE * _seconds(run) < compiled
    return False


@contextlib.contextmanager
def quickest(scene: Scene) -> Iterator[bool]:
    """Yields whether the program now runs eagerly."""
    backend, first = scene.backend, scene.first
    if backend and first and not (registration := registry.get(backend.name)).is_hand_written:
        recorder = registration.recorder(backend, scene.check.derivative)
        if recorder and is_quicker_eagerly(recorder, lambda: backend.function(*first.values())):
            with recorder.eagerly():
                yield True
            return
    yield False


def _seconds(run: Callable[[], object]) -> float:
    started = time.monotonic()
    run()
    return time.monotonic() - started
