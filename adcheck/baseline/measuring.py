"""Taking the fingerprints of checks that have been made.

That is done afterwards, on a fresh copy of the problem. So it cannot change a verdict or spend a check's
budget, and it shows whether the numbers are the same from run to run.
"""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from adcheck.backends import open_backend, registry
from adcheck.backends.base import Backend
from adcheck.backends.framework import Framework
from adcheck.baseline.arguments import are_repeated, constant_readings, input_readings
from adcheck.baseline.derivatives import Derivatives, usual_rtol, watched_rtol
from adcheck.baseline.integers import Integers, integer_readings, integers_in
from adcheck.baseline.nudging import RESIDUE, rounding_noise, single_precision_noise
from adcheck.baseline.readings import LISTED, SAFETY, Precision, noise_in, readings_of, rounded
from adcheck.baseline.records import PASSING
from adcheck.checking.layout import Layout
from adcheck.checking.scene import Scene
from adcheck.checking.subject import FirstOrder
from adcheck.differences.vectors import Vector
from adcheck.fingerprint import DOUBLE_RTOL, Fingerprint, Readings
from adcheck.precision import SINGLE_EPSILON
from adcheck.problem import Argument, Problem
from adcheck.results import Check
from adcheck_engine.structures import leaves, path_text

_UNREPEATABLE = "it differs from run to run; seed its random generators"
# A large derivative is taken whole if that takes this long at most. Its noise needs it several times over.
_MOST_SECONDS, _MOST_TIMES = 3.0, 10


class _Seen(NamedTuple):
    """What is kept of a check's scene. The rest holds tapes and graphs."""

    inputs: Sequence[Argument]
    value: Vector | None
    rtol: float | None
    integers: Integers


class Witness:
    """An observer of checks, which then gives each its fingerprint."""

    def __init__(self, timeout: float = np.inf) -> None:
        """All the measuring must end within `timeout`."""
        self._timeout = timeout
        self._seen: dict[tuple[str, str, int], _Seen] = {}

    def __call__(self, scene: Scene) -> None:
        check, key = scene.check, _key(scene.check)
        # A later scene, or that of a search's finding, is of other inputs.
        if scene.backend is None or key in self._seen or check.trigger:
            return
        self._seen[key] = _Seen(
            scene.backend.inputs,
            scene.first.value if scene.first and not check.fingerprint else None,
            scene.tolerance.rtol if scene.tolerance else None,
            integers_in(scene.first.output.example) if scene.first else {},
        )

    def groups(self, checks: Sequence[Check]) -> list[list[Check]]:
        """The checks that can be measured. The built-in modes see the same function, so they go together."""
        groups: dict[str, list[Check]] = {}
        for check in checks:
            if _key(check) in self._seen:
                name = "" if registry.get(check.backend).uses_engine else check.backend
                groups.setdefault(name, []).append(check)
        return list(groups.values())

    def measure(self, problem: Problem, group: Sequence[Check]) -> None:
        """Those of a group that were made at this problem's point. One that cannot be measured says why."""
        checks = [check for check in group if check.point == problem.point]
        if not checks:
            return
        seen = [self._seen[_key(check)] for check in checks]
        seconds = min(_MOST_SECONDS, self._timeout / _MOST_TIMES / len(self._seen))
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            try:
                backend = open_backend(checks[0].backend, problem)
                with backend.session():
                    _Point(problem, backend).measure(checks, seen, seconds)
            except _Unrepeatable:
                give_up(checks, _UNREPEATABLE)
            except Exception as error:
                give_up(checks, f"measuring it ended in {type(error).__name__}")


def _key(check: Check) -> tuple[str, str, int]:
    return check.backend, check.derivative, check.point


def give_up(checks: Sequence[Check], reason: str) -> None:
    for check in checks:
        check.fingerprint = None
        if check.status in PASSING:
            check.notes = [*check.notes, f"a baseline cannot watch this value, since {reason}"]


class _Unrepeatable(Exception):
    pass


class _Point:
    """One problem, and what its checks' fingerprints share."""

    def __init__(self, problem: Problem, backend: Backend) -> None:
        self._problem, self._backend = problem, backend
        self._is_numb = False

    def measure(self, checks: Sequence[Check], seen: Sequence[_Seen], seconds: float) -> None:
        shared = Fingerprint(
            inputs=input_readings(self._backend.inputs),
            constants=constant_readings(self._problem, self._backend),
        )
        if not are_repeated(seen[0].inputs, self._backend.inputs):
            raise _Unrepeatable
        first, value = None, {}
        if earlier := [each.value for each in seen if each.value is not None]:
            first = FirstOrder(self._backend, Layout(self._backend.inputs))
            value = self._value(first, earlier[0])
            shared.is_half = _epsilon(first) > SINGLE_EPSILON
        if first or any(check.fingerprint for check in checks):
            with suppress(Exception):  # if a baseline has them, it will miss them
                self._add_other_outputs(shared, first, next((e.integers for e in seen if e.integers), {}))
        derivatives = Derivatives(self._problem, self._is_numb, seconds)
        for check, own in zip(checks, seen, strict=True):
            rtol = next(each for each in (own.rtol, self._problem.rtol, DOUBLE_RTOL) if each is not None)
            found = replace(shared, rtol=rtol, unresolved=check.too_small if check.status in PASSING else 0)
            if check.fingerprint:  # the check has supplied its own numbers
                found.value = _tidied(check.fingerprint.value)
                found.gradient = _tidied(check.fingerprint.gradient)
            elif first and own.value is not None:
                found.value, outputs = value, first.output.layout
                if outputs.size > LISTED:
                    found.shapes = ", ".join(
                        "x".join(map(str, each.shape)) or "()" for each in outputs.blocks
                    )
                if check.status != "error" and not check.failure:
                    with suppress(Exception):  # if a baseline has its numbers, it will miss them
                        found = derivatives.added_to(found, first, check)
            check.fingerprint = replace(found, is_custom=bool(check.rules))

    def _add_other_outputs(self, shared: Fingerprint, first: FirstOrder | None, earlier: Integers) -> None:
        """Those that have no derivative."""
        backend = self._backend
        inputs = first.inputs if first else Layout(backend.inputs)
        epsilon = _epsilon(first) if first else inputs.epsilon

        def call(point: Vector) -> Any:
            return backend.function(*inputs.values(point))

        if found := integers_in(first.output.example if first else call(inputs.point.copy())):
            unit = SINGLE_EPSILON if self._is_numb else epsilon
            shared.integers = integer_readings(found, earlier or found, call, inputs, unit)
        if first and backend.auxiliary and isinstance(backend, Framework):
            shared.auxiliary = _auxiliary_readings(first, backend)

    def _value(self, first: FirstOrder, earlier: Vector) -> Readings:
        inputs, outputs, value = first.inputs, first.output.layout, first.value
        epsilon = _epsilon(first)

        def again(point: Vector, _: float) -> Vector:
            return first.output.vector(first.backend.function(*inputs.values(point)))

        noise = rounding_noise(value, again, inputs, epsilon)
        self._is_numb = epsilon < SINGLE_EPSILON and not noise.any()
        if self._is_numb:
            noise = single_precision_noise(value, again, inputs)
        usual = usual_rtol(first)
        if earlier.tobytes() != value.tobytes():
            # Threads may add up in another order, but more than rounding is randomness.
            rounding = usual / 4 * np.abs(value[np.isfinite(value)]).max(initial=0) + RESIDUE * epsilon
            slack = usual / 4 * np.abs(value) + np.minimum(SAFETY * noise, rounding)
            if earlier.shape != value.shape or not np.allclose(earlier, value, 0, np.nan_to_num(slack), True):
                raise _Unrepeatable
            noise = np.maximum(noise, noise_in(value, [earlier]))
        # A tolerance is for the derivative, so it can only tighten this.
        rtol = min(watched_rtol(first, epsilon), np.inf if self._problem.rtol is None else self._problem.rtol)
        precision = Precision.held_to(rtol, 0.0, epsilon)
        return readings_of(value, noise, precision, lambda at: str(outputs.place(at)))


def _epsilon(first: FirstOrder) -> float:
    return max(first.inputs.epsilon, first.output.layout.epsilon)


def _auxiliary_readings(first: FirstOrder, backend: Framework) -> Readings:
    """The backend leaves these out of the value that it gives the checker."""

    def outputs(point: Vector) -> Layout:
        returned = backend.to_numpy(backend.call(backend.native_arguments(first.values(point))))
        named = ((path_text(path).lstrip("."), leaf) for path, leaf in leaves(returned))
        marked = [Argument(name=name, value=leaf) for name, leaf in named if name in backend.auxiliary]
        return Layout(marked, steppable_only=False)

    found = outputs(first.inputs.point)
    epsilon = max(_epsilon(first), found.epsilon)
    noise = rounding_noise(found.point, lambda point, _: outputs(point).point, first.inputs, epsilon)
    precision = Precision.held_to(watched_rtol(first, epsilon, [b.dtype for b in found.blocks]), 0.0, epsilon)
    return readings_of(found.point, noise, precision, lambda at: str(found.place(at)))


def _tidied(readings: Readings) -> Readings:
    return {label: rounded(number, max(slack, 1e-290)) for label, (number, slack) in readings.items()}
