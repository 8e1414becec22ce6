"""Records what the built-in engine does, with the user's line for each operation."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from adcheck.backends.base import Backend
from adcheck.backends.built_in import singular
from adcheck.backends.built_in.singular import Recording
from adcheck.recording.operation import Operation, Recorder
from adcheck.recording.places import at_definition
from adcheck.results import Blame
from adcheck_engine.extend import (
    Audit,
    CustomCall,
    Trace,
    auditing,
    rule_origin,
)


class BuiltInRecorder(Recorder):
    def __init__(self, backend: Backend, derivative: str) -> None:
        self.function = backend.function
        self.mode = "forward" if backend.name == "forward" else "reverse"

    def _record(self, values: Sequence[Any], mode: str, with_sites: bool) -> Recording:
        recording = Recording(with_sites)
        # The check has reported the error already.
        with auditing(Audit() if with_sites else None), contextlib.suppress(Exception):
            recording.trace = Trace(self.function, values, mode, observer=recording)
        return recording

    def operations(self, values: Sequence[Any]) -> list[Operation]:
        recording = self._record(values, self.mode, with_sites=False)
        used = recording.used()
        calls = ((index, node.rule) for index, node in recording.nodes.items())
        return [_operation(call, index in used) for index, call in calls if isinstance(call, CustomCall)]

    def zero_like(self, value: Any) -> Any:
        return np.real(np.zeros((), np.result_type(value)))[()]

    def raising_rule(self, error: BaseException) -> Blame | None:
        origin = rule_origin(error)
        if origin is None:
            return None
        why = f"the error comes from the {origin.decorator} for {origin.name}"
        return at_definition(origin.rule, origin.stack, name=origin.name, kind="rule", why=why)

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
    return Operation(
        call.name,
        call.compute,
        call.compute,
        call.rule,
        call.arguments,
        call.parameters,
        call.keywords,
        call.differentiated,
        call.stack,
        is_used,
    )
