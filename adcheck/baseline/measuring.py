"""Taking the fingerprints of checks that have been made.

That is done afterwards, on a fresh copy of the problem. So it cannot change a verdict or spend a check's
budget, and it shows whether the numbers are the same from run to run.
"""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from adcheck.backends import open_backend, registry
from adcheck.backends.base import Backend
from adcheck.baseline.arguments import are_repeated, constant_readings, input_readings
from adcheck.baseline.derivatives import Derivatives, usual_rtol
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

_UNREPEATABLE = "it differs from run to run; seed its random generators"


class _Seen(NamedTuple):
    """What is kept of a check's scene. The rest holds tapes and graphs."""

    inputs: Sequence[Argument]
    value: Vector | None
    rtol: float | None


class Witness:
    """An observer of checks, which then gives each its fingerprint."""

    def __init__(self) -> None:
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
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            try:
                backend = open_backend(checks[0].backend, problem)
                with backend.session():
                    _Point(problem, backend).measure(checks, seen)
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

    def measure(self, checks: Sequence[Check], seen: Sequence[_Seen]) -> None:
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
        derivatives = Derivatives(self._problem, self._is_numb)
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

    def _value(self, first: FirstOrder, earlier: Vector) -> Readings:
        inputs, outputs, value = first.inputs, first.output.layout, first.value
        epsilon = max(inputs.epsilon, outputs.epsilon)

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
        rtol = usual if self._problem.rtol is None else min(usual, self._problem.rtol)
        precision = Precision.held_to(rtol, 0.0, epsilon)
        return readings_of(value, noise, precision, lambda at: str(outputs.place(at)))


def _tidied(readings: Readings) -> Readings:
    return {label: rounded(number, max(slack, 1e-290)) for label, (number, slack) in readings.items()}
