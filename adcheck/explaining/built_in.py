"""Records what the built-in engine does, with the user's line for each operation."""

import contextlib
import inspect
import sys
import traceback
from collections.abc import Sequence
from types import FrameType
from typing import Any

import numpy as np

from adcheck.backends.base import Backend
from adcheck.explaining import singular
from adcheck.explaining.operation import Operation
from adcheck.explaining.places import at_definition
from adcheck.explaining.singular import Decision, Recording
from adcheck.results import Blame
from adcheck_engine.extend import (
    Audit,
    CustomCall,
    Node,
    Trace,
    auditing,
    context,
    dispatch,
    has_derivative,
    is_infrastructure,
    name_of,
    package_of,
    plain_copy,
    user_stack,
)
from adcheck_engine.structures import leaves


class _Nodes(dict[int, Node]):
    """Takes the place of a tape's nodes, so that the fast path needs no hook."""

    def __init__(self, recording: Recording, with_sites: bool) -> None:
        self.recording, self.with_sites = recording, with_sites

    def __setitem__(self, index: int, node: Node) -> None:
        super().__setitem__(index, node)
        if self.with_sites:
            self.recording.sites[index] = _name_as_written(node[0]), user_stack()


def _name_as_written(rule: Any) -> str:
    """A NumPy function may be made of several rules, and the user knows it by its own name."""
    name: str = rule.name
    frame: FrameType | None = sys._getframe(2)
    while frame and is_infrastructure(package_of(frame.f_globals)):
        if frame.f_code is dispatch.call.__code__:
            name = name_of(frame.f_locals["function"])
        frame = frame.f_back
    return name


class _Watchful(Audit):
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        super().__init__()
        self.watch = self._note_decision

    def _note_decision(self, function: Any, args: tuple[Any, ...]) -> None:
        moving = [has_derivative(arg) for arg in args]
        if any(moving):
            self.recording.decisions.append(Decision(function, plain_copy(args), moving, user_stack()))

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "stopped_gradient" and value:
            self.recording.stops.append(user_stack())
        super().__setattr__(name, value)


class BuiltInRecorder:
    def __init__(self, backend: Backend, derivative: str) -> None:
        self.function = backend.function
        self.mode = "forward" if backend.name == "forward" else "reverse"

    def _record(self, values: Sequence[Any], mode: str, with_sites: bool) -> Recording:
        recording, function = Recording(), self.function

        def recorded(*inputs: Any) -> Any:
            tape = context.tapes[-1]
            recording.nodes = nodes = _Nodes(recording, with_sites)
            dict.update(nodes, tape.nodes)
            tape.nodes = nodes
            return function(*inputs)

        # The check has reported the error already.
        with auditing(_Watchful(recording) if with_sites else None), contextlib.suppress(Exception):
            recording.trace = Trace(recorded, values, mode)
        return recording

    def operations(self, values: Sequence[Any]) -> list[Operation]:
        recording = self._record(values, self.mode, with_sites=False)
        used = recording.used()
        calls = ((index, node[0]) for index, node in recording.nodes.items())
        return [_operation(call, index in used) for index, call in calls if isinstance(call, CustomCall)]

    def zero_like(self, value: Any) -> Any:
        return np.real(np.zeros((), np.result_type(value)))[()]

    def raising_rule(self, error: BaseException) -> Blame | None:
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        for frame in reversed(frames):
            call = frame.f_locals.get("self") if is_infrastructure(package_of(frame.f_globals)) else None
            if isinstance(call, CustomCall):
                why = f"the error comes from the {call.decorator} for {call.name}"
                return at_definition(call.rule, call.stack, name=call.name, kind="rule", why=why)
        return None

    def singular_step(
        self, values: Sequence[Any], moved: Sequence[Any] | None, not_finite: bool
    ) -> Blame | None:
        recording = self._record(values, "reverse", with_sites=True)
        if recording.trace is None:
            return None
        if not_finite:
            return singular.first_not_finite(
                recording, "backward pass" if self.mode == "reverse" else "derivative"
            )
        return (
            None
            if moved is None
            else singular.corner(recording, self._record(moved, "reverse", with_sites=True))
        )


def _operation(call: CustomCall, is_used: bool) -> Operation:
    parameters = list(inspect.signature(call.rule).parameters.values())[len(call.leading) :]
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    args = [arg if primal is None else primal for arg, primal in zip(call.args, call.primals, strict=True)]
    flags = [
        flag
        for arg, traced in zip(args, call.traced, strict=True)
        for flag in traced or [False for _ in leaves(arg)]
    ]
    stack = call.stack
    return Operation(
        call.name, call.compute, call.compute, call.rule, args, names, call.keywords, flags, stack, is_used
    )
