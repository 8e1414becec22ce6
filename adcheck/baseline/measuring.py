"""Taking the fingerprints of checks that have been made.

That is done afterwards, on a fresh copy of the problem. So it cannot change a verdict or spend a check's
budget, and it shows whether the numbers are the same from run to run.
"""

import copy
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from adcheck.backends import open_backend, registry
from adcheck.backends.base import Backend
from adcheck.baseline.arguments import are_repeated, constant_readings, input_readings
from adcheck.baseline.derivatives import Derivatives, usual_rtol, watched_rtol
from adcheck.baseline.extras import Extras
from adcheck.baseline.integers import Integers, integers_in
from adcheck.baseline.nudging import RESIDUE, rounding_noise, single_precision_noise
from adcheck.baseline.ordering import Order
from adcheck.baseline.readings import LISTED, SAFETY, Precision, noise_in, readings_of, rounded
from adcheck.baseline.recorded import Recorded
from adcheck.baseline.records import PASSING
from adcheck.checking.layout import Layout
from adcheck.checking.scene import Scene
from adcheck.checking.subject import FirstOrder
from adcheck.differences.vectors import Vector
from adcheck.fingerprint import DOUBLE_RTOL, EDITION, Fingerprint, Readings
from adcheck.precision import SINGLE_EPSILON
from adcheck.problem import Argument, Problem
from adcheck.results import Check

_UNREPEATABLE = "it differs from run to run; seed its random generators"
# A large derivative that no baseline has whole is taken so if that takes this long at most. Its noise needs
# it several times over.
_MOST_SECONDS, _MOST_TIMES = 3.0, 10
# A derivative that fails for one of these still has numbers.
_BREACHES = ("broken condition", "broken contract", "broken promise")
_MISFIT = "invalid tangent"


class _Seen(NamedTuple):
    """What is kept of a check's scene. The rest holds tapes and graphs."""

    inputs: Sequence[Argument]
    value: Vector | None
    rtol: float | None
    integers: Integers
    refusals: Sequence[tuple[str, str]]


class Witness:
    """An observer of checks, which then gives each its fingerprint."""

    def __init__(self, timeout: float = np.inf, recorded: Recorded | None = None) -> None:
        """All the measuring must end within `timeout`."""
        self._timeout, self._recorded = timeout, recorded or {}
        self._seen: dict[tuple[str, str, int], _Seen] = {}

    def __call__(self, scene: Scene) -> None:
        check, key = scene.check, _key(scene.check)
        # A later scene, or that of a search's finding, is of other inputs.
        if scene.backend is None or key in self._seen or check.trigger:
            return
        self._seen[key] = _Seen(
            scene.backend.inputs,
            scene.first.value.copy() if scene.first and not check.fingerprint else None,
            scene.tolerance.rtol if scene.tolerance else None,
            integers_in(scene.first.output.example) if scene.first else {},
            scene.backend.refusals(),
        )

    def groups(self, checks: Sequence[Check]) -> list[list[Check]]:
        """The checks that can be measured. The built-in modes see the same function, so they go together."""
        groups: dict[str, list[Check]] = {}
        for check in checks:
            if _key(check) in self._seen:
                groups.setdefault(_group(check.backend), []).append(check)
        return list(groups.values())

    def measure(self, problem: Problem, group: Sequence[Check]) -> None:
        """Those of a group that were made at this problem's point. One that cannot be measured says why."""
        checks = [check for check in group if check.point == problem.point]
        if not checks:
            return
        seen = [self._seen[_key(check)] for check in checks]
        spare = min(_MOST_SECONDS, self._timeout / _MOST_TIMES / len(self._seen))
        whole = {key for key, each in self._recorded.items() if each.is_whole}
        seconds = [np.inf if _key(check) in whole else spare for check in checks]
        names = (
            each.names
            for (name, _, point), each in self._recorded.items()
            if each.names and (_group(name), point) == (_group(checks[0].backend), problem.point)
        )
        order = Order(next(names, {}))
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            try:
                backend = open_backend(checks[0].backend, problem)
                backend.is_lenient = any(each.reason in (*_BREACHES, _MISFIT) for each in checks)
                with backend.session():
                    _Point(problem, backend, order).measure(checks, seen, seconds)
            except _Unrepeatable:
                give_up(checks, _UNREPEATABLE)
            except Exception as error:
                give_up(checks, f"measuring it ended in {type(error).__name__}")


def _group(backend: str) -> str:
    registration = registry.find(backend)
    return "" if registration and registration.uses_engine else backend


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

    def __init__(self, problem: Problem, backend: Backend, order: Order) -> None:
        self._problem, self._backend, self._order = problem, backend, order
        self._is_numb = False

    def measure(self, checks: Sequence[Check], seen: Sequence[_Seen], seconds: Sequence[float]) -> None:
        """Each check's `seconds` may go to taking its derivative whole, once."""
        shared = Fingerprint(
            inputs=input_readings(self._backend.inputs),
            constants=constant_readings(self._problem, self._backend),
            edition=EDITION,
        )
        if not are_repeated(seen[0].inputs, self._backend.inputs):
            raise _Unrepeatable
        first, value = None, {}
        supplied = [
            self._supplied(check) if own.value is None else None
            for check, own in zip(checks, seen, strict=True)
        ]
        if earlier := [each.value for each in seen if each.value is not None]:
            first = self._first(earlier[0])
            value = self._value(first, earlier[0])
            shared.is_half = first.coarsest > SINGLE_EPSILON
        if first or any(supplied):
            with suppress(Exception):  # if a baseline has them, it will miss them
                called = first or self._first()
                unit = SINGLE_EPSILON if self._is_numb else first.coarsest if first else called.inputs.epsilon
                compared = {name for each in supplied if each for name in each.names.get("compared", ())}
                integers = next((each.integers for each in seen if each.integers), {})
                Extras(called, self._order).add_outputs(shared, integers, unit, compared)
        derivatives = Derivatives(self._problem, self._is_numb)
        for check, own, given, spare in zip(checks, seen, supplied, seconds, strict=True):
            rtol = next(each for each in (own.rtol, self._problem.rtol, DOUBLE_RTOL) if each is not None)
            found = replace(shared, rtol=rtol, unresolved=check.too_small if check.status in PASSING else 0)
            if given:
                found.value, found.gradient, found.errors = map(
                    _tidied, (given.value, given.gradient, given.errors)
                )
            elif first and own.value is not None:
                found.value, outputs = value, first.output.layout
                if outputs.size > LISTED:
                    blocks = sorted(outputs.blocks, key=lambda block: (block.start, block.stop))
                    found.shapes = ", ".join("x".join(map(str, each.shape)) or "()" for each in blocks)
                if check.status != "error" and (not check.failure or check.reason in _BREACHES):
                    with suppress(Exception):  # if a baseline has its numbers, it will miss them
                        found = derivatives.added_to(found, self._for(check, first), check, spare)
            if check.reason == _MISFIT:
                with suppress(Exception):  # likewise
                    called = self._for(check, first or self._first())
                    found.misfit = Extras(called, self._order).misfit(check.derivative)
            check.fingerprint = replace(
                found,
                is_custom=bool(check.rules),
                names=self._order.names,
                refused=self._refused(own.refusals),
                trials=check.searched.taken if check.searched else {},
            )

    def _first(self, earlier: Vector | None = None) -> FirstOrder:
        """Laid out in the recorded order. So is the `earlier` value, in place."""
        first = FirstOrder(self._backend, self._order.arrange("inputs", Layout(self._backend.inputs)))
        outputs = first.output.layout
        parts = [slice(block.start, block.stop) for block in outputs.blocks]
        self._order.arrange("value", outputs)
        if earlier is not None and len(parts) > 1 and len(earlier) == outputs.size:
            given = earlier.copy()
            for block, part in zip(outputs.blocks, parts, strict=True):
                earlier[block.start : block.stop] = given[part]
        return first

    def _for(self, check: Check, first: FirstOrder) -> FirstOrder:
        if check.backend != first.backend.name:
            first = copy.copy(first)
            first.backend = open_backend(check.backend, self._problem)
        return first

    def _supplied(self, check: Check) -> Fingerprint | None:
        """A check under `against` brings its own numbers, unless it broke off or had another order."""
        given = check.fingerprint
        if given:
            named = [(kind, given.names[kind]) for kind in ("inputs", "value") if kind in given.names]
            if [self._order.of(kind, names) for kind, names in named] == [names for _, names in named]:
                return given
        elif self._problem.against is None or check.reason not in _BREACHES:
            return None
        from adcheck.against.comparison import compare_with_plain

        again = Check(backend=check.backend, status="pass", derivative=check.derivative, point=check.point)
        with suppress(Exception):  # if a baseline has its numbers, it will miss them
            is_own = check.backend == self._backend.name
            backend = self._backend if is_own else open_backend(check.backend, self._problem)
            compare_with_plain(self._problem, backend, again, self._order.of)
        return again.fingerprint

    def _refused(self, refusals: Sequence[tuple[str, str]]) -> list[str]:
        """By position, so that renaming an input is free."""
        names = self._order.of("inputs", [each.name for each in self._backend.inputs]) if refusals else []
        return sorted(
            f"{f'input {names.index(name)}' if name in names else 'a constant'} is {state}"
            for name, state in refusals
        )

    def _value(self, first: FirstOrder, earlier: Vector) -> Readings:
        inputs, outputs, value = first.inputs, first.output.layout, first.value
        epsilon = first.coarsest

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


def _tidied(readings: Readings) -> Readings:
    return {label: rounded(number, max(slack, 1e-290)) for label, (number, slack) in readings.items()}
