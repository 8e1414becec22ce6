"""Runs a program eagerly where that is quicker. JAX compiles a loop over a fresh lambda in every call."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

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


def quickest(scene: Scene) -> contextlib.AbstractContextManager[Any]:
    backend, first = scene.backend, scene.first
    if backend is None or first is None or registry.get(backend.name).is_hand_written:
        return contextlib.nullcontext()
    recorder = registry.get(backend.name).recorder(backend, scene.check.derivative)
    if recorder and is_quicker_eagerly(recorder, lambda: backend.function(*first.values())):
        return recorder.eagerly()
    return contextlib.nullcontext()


def _seconds(run: Callable[[], object]) -> float:
    started = time.monotonic()
    run()
    return time.monotonic() - started
