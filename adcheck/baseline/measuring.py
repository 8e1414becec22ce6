"""Taking the fingerprints of checks that have been made.

That is done afterwards, on a fresh copy of the problem. So it cannot change a verdict or spend a check's
budget, and it shows whether the numbers are the same from run to run.
"""

import copy
import time
import warnings
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from adcheck.backends import open_backend, registry
from adcheck.backends.base import Backend, CustomRule
from adcheck.baseline.arguments import are_repeated, input_readings
from adcheck.baseline.authorship import Watch, engine_rules, identities
from adcheck.baseline.bounds import bounds_of
from adcheck.baseline.constants import Constants, without
from adcheck.baseline.containers import container_of
from adcheck.baseline.derivatives import Derivatives
from adcheck.baseline.draws import kept_generators, same_draws
from adcheck.baseline.extras import Extras
from adcheck.baseline.findings import survey_of
from adcheck.baseline.forms import layouts_of
from adcheck.baseline.integers import Integers, integers_in
from adcheck.baseline.ordering import Order, unpacked
from adcheck.baseline.outside import has_fixed_entries, outside_readings
from adcheck.baseline.overwriting import overwritten_by_function
from adcheck.baseline.pins import pins_of
from adcheck.baseline.raising import error_identity
from adcheck.baseline.readings import rounded
from adcheck.baseline.recorded import Recorded
from adcheck.baseline.records import PASSING
from adcheck.baseline.settings import under_options
from adcheck.baseline.values import Unrepeatable, Value, value_of
from adcheck.checking.layout import Layout
from adcheck.checking.scene import Scene
from adcheck.checking.subject import FirstOrder
from adcheck.differences.vectors import Vector
from adcheck.fingerprint import DOUBLE_RTOL, EDITION, Bounds, Fingerprint, Identity, Pins, Readings
from adcheck.precision import SINGLE_EPSILON
from adcheck.problem import Argument, Problem
from adcheck.results import Check
from adcheck_engine.structures import leaves, path_name

_UNREPEATABLE = "it differs from run to run; seed its random generators"
_CUT_SHORT = "a baseline cannot watch the search past its failure; raise `timeout` or `search: {seconds}`"
# A large derivative that no baseline has whole is taken so if that takes this long at most. Its noise needs
# it several times over.
_MOST_SECONDS, _MOST_TIMES = 3.0, 10
_SHARE_TO_SEARCH = 0.6  # of the time, for all the searches that go on past a finding
# A derivative that fails for one of these still has numbers.
_BREACHES = ("broken condition", "broken contract", "broken promise")
_MISFIT = "invalid tangent"
_UNPINNED = ("missing rule", "random")  # there is no claim, or it has no numbers of its own


class _Seen(NamedTuple):
    """What is kept of a check's scene. The rest holds tapes and graphs."""

    inputs: Sequence[Argument]
    value: Vector | None
    rtol: float | None
    integers: Integers
    refusals: Sequence[tuple[str, str]]
    rules: Sequence[CustomRule]
    raised: list[Identity]
    check: Check  # before a search's finding or a mark took its place


class Witness:
    """An observer of checks, which then gives each its fingerprint."""

    def __init__(self, timeout: float = np.inf, recorded: Recorded | None = None) -> None:
        """All the measuring must end within `timeout`."""
        self._timeout, self._recorded = timeout, recorded or {}
        self._seen: dict[tuple[str, str, int], _Seen] = {}
        self._measured: list[Check] = []
        self._restless: set[str] = set()
        self._functions: set[str] = set()  # the notes on those that were returned
        self._searches: set[tuple[str, str, int]] = set()  # those that a failure cut short or prevented
        self._seconds_to_search = _SHARE_TO_SEARCH * timeout

    def __call__(self, scene: Scene) -> None:
        check, key = scene.check, _key(scene.check)
        self._functions.update(scene.first.output.left_out if scene.first else ())
        # A later scene, or that of a search's finding, is of other inputs.
        if scene.backend is None or key in self._seen or check.trigger:
            return
        self._seen[key] = _Seen(
            scene.backend.inputs,
            scene.first.value.copy() if scene.first and scene.problem.against is None else None,
            scene.tolerance.rtol if scene.tolerance else None,
            integers_in(scene.first.output.example) if scene.first else {},
            scene.backend.refusals(),
            scene.backend.custom_code(),
            [error_identity(scene.error)] if scene.error and scene.problem.expect.raises else [],
            check,
        )

    def count(self, left_out: Sequence[str]) -> int:
        """Less the returned functions, which older records do not count. A new one shows in `container`."""
        return sum(note not in self._functions for note in left_out)

    def groups(self, checks: Sequence[Check]) -> list[list[Check]]:
        """The checks that can be measured. The built-in modes see the same function, so they go together."""
        groups: dict[str, list[Check]] = {}
        last = max((check.point for check in checks), default=0)
        stopped = {(each.backend, each.point) for each in checks if each.trigger or self._has_failed(each)}
        self._searches = {
            key
            for key, seen in self._seen.items()
            if key[2] == last and (key[0], last) in stopped and seen.check.reason not in _UNPINNED
        }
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
                is_random = any(each.reason == "random" for each in checks)
                with backend.session(), same_draws(backend, problem) if is_random else nullcontext():
                    constants = Constants(problem, backend)
                    _Point(problem, backend, order, is_random).measure(checks, seen, seconds, constants)
                    self._leave_out(constants.restless(), checks)
                with kept_generators():
                    self._add_pins(problem, checks)
                    if problem.search:
                        self._add_options(problem, checks)
                        self._add_searches(problem, checks)
            except Unrepeatable:
                give_up(checks, _UNREPEATABLE)
            except Exception as error:
                give_up(checks, f"measuring it ended in {type(error).__name__}")

    def _has_failed(self, check: Check) -> bool:
        """At the given point, and so before all its parts were judged."""
        seen = self._seen.get(_key(check))
        is_expected = check.reason == "raised as expected"
        return (
            bool(seen and seen.check.status != "pass" and seen.check.reason not in _UNPINNED)
            and not is_expected
        )

    def _add_pins(self, problem: Problem, checks: Sequence[Check]) -> None:
        for check in checks:
            if (found := check.fingerprint) and found.value and self._has_failed(check):
                found.pins = Pins()
                with suppress(Exception):  # if a baseline has them, it will miss them
                    backend = open_backend(check.backend, problem)
                    with backend.session():
                        point = _Point(problem, backend, Order(found.names), is_random=False)
                        first, is_watched = point.first(), bool(found.gradient)
                        found.pins = pins_of(first, check.derivative, is_watched=is_watched)
                        found.refused = point.refused(backend.refusals())

    def _add_options(self, problem: Problem, checks: Sequence[Check]) -> None:
        """On each backend's first check."""
        varied: Fingerprint | None = None
        for backend, check in {each.backend: each for each in reversed(checks)}.items():
            if (found := check.fingerprint) is None:
                continue
            if problem.options and found.value and not problem.point:
                varied = varied or under_options(problem, backend, found.names)
                found.options, found.option_extras = varied.options, varied.option_extras

    def _add_searches(self, problem: Problem, checks: Sequence[Check]) -> None:
        """Where a failure stopped the search, each derivative gets one of its own, to the end."""
        from adcheck.baseline.pinned_trials import pin_trials

        for check in checks if problem.reference != "none" else ():
            if not ((found := check.fingerprint) and found.value and _key(check) in self._searches):
                continue
            given = [self._seen[_key(each)].check for each in checks if each.backend == check.backend]
            started, name = time.monotonic(), check.derivative
            deadline = started + self._seconds_to_search / len(self._searches)
            if found.pins:
                pinned = self._recorded[key].pinned if (key := _key(check)) in self._recorded else None
                found.trials, found.reach = pin_trials(found.pins, problem, given, name, deadline, pinned)
            elif self._seen[_key(check)].check.status == "pass":
                found.survey, found.trials, found.reach = survey_of(problem, given, name, deadline)
            if (ended := found.pins or found.survey) and ended.is_cut_short:
                check.notes = [*check.notes, _CUT_SHORT]
            self._searches.remove(_key(check))
            self._seconds_to_search -= time.monotonic() - started

    def _leave_out(self, restless: set[str], checks: Sequence[Check]) -> None:
        """From every backend's fingerprint, since only one of them may call what changes a field."""
        self._restless |= restless
        self._measured += checks
        for check in self._measured if self._restless else ():
            if check.fingerprint:
                check.fingerprint.constants = without(check.fingerprint.constants, self._restless)


def _group(backend: str) -> str:
    registration = registry.find(backend)
    return "" if registration and registration.uses_engine else backend


def _key(check: Check) -> tuple[str, str, int]:
    return check.backend, check.derivative, check.point


def give_up(checks: Sequence[Check], reason: str) -> None:
    for check in checks:
        check.fingerprint = None
        if check.status != "error":
            check.notes = [*check.notes, f"a baseline cannot watch this value, since {reason}"]


class _Point:
    """One problem, and what its checks' fingerprints share."""

    def __init__(self, problem: Problem, backend: Backend, order: Order, is_random: bool) -> None:
        """A function that `is_random` now draws the same in every call, and so not what the check got."""
        self._problem, self._backend, self._order, self._is_random = problem, backend, order, is_random
        # The function's own arrays are the ones in the readings, unless those are the plain version's.
        self._whose = "" if problem.against is None else "kernel "

    def measure(
        self, checks: Sequence[Check], seen: Sequence[_Seen], seconds: Sequence[float], constants: Constants
    ) -> None:
        """Each check's `seconds` may go to taking its derivative whole, once."""
        shared = Fingerprint(
            inputs=input_readings(self._backend.inputs),
            layouts=layouts_of(self._problem),
            overrides=constants.overrides(),
            edition=EDITION,
        )
        if not are_repeated(seen[0].inputs, self._backend.inputs):
            raise Unrepeatable
        first, value, plain = None, Value({}, "", is_half=False, is_numb=False), None
        if earlier := [each.value for each in seen if each.value is not None]:
            first = self.first(earlier[0])
            value = value_of(first, None if self._is_random else earlier[0], self._problem.rtol)
            shared.is_half = value.is_half
        elif any(map(self._was_compared, checks)):
            from adcheck.baseline.plain import Plain

            plain = Plain(self._problem, self._backend, self._order)
        called = first
        if first or plain:
            with suppress(Exception):  # if a baseline has them, it will miss them
                called = first or self.first()
                unit = SINGLE_EPSILON if value.is_numb else called.coarsest
                integers = next((each.integers for each in seen if each.integers and not self._is_random), {})
                Extras(called, self._order).add_outputs(shared, integers, unit)
        derivatives = Derivatives(self._problem, value.is_numb)
        is_hand_written = registry.get(self._backend.name).is_hand_written
        fingerprints = []
        for check, own, spare in zip(checks, seen, seconds, strict=True):
            rtol = next(each for each in (own.rtol, self._problem.rtol, DOUBLE_RTOL) if each is not None)
            found = replace(shared, rtol=rtol)
            watch = Watch(self._backend, check.derivative, self._places()) if is_hand_written else None
            unresolved = check.too_small if check.status in PASSING else 0
            if plain and self._was_compared(check):
                found = plain.added_to(found, check, spare)
                found = replace(found, errors=self._errors(check), unresolved=unresolved)
                found.zeros = plain.zeros_kept_by(called) if called else 0
            elif first and own.value is not None:
                found = replace(found, value=value.readings, shapes=value.shapes, unresolved=unresolved)
                if check.status != "error" and (not check.failure or check.reason in _BREACHES):
                    with suppress(Exception):  # if a baseline has its numbers, it will miss them
                        found = derivatives.added_to(found, self._for(check, first), check, spare)
            if check.reason == _MISFIT:
                with suppress(Exception):  # likewise
                    called = called or self.first()
                    found.misfit = Extras(self._for(check, called), self._order).misfit(check.derivative)
            elif called and found.gradient and has_fixed_entries(called.inputs):
                with suppress(Exception):  # likewise
                    own_mode = self._for(check, called)
                    found.outside = outside_readings(own_mode, check.derivative, rtol, value.is_numb)
            if watch and called:
                found.is_automatic = watch.conclude(called)
                found.authors, found.helpers = watch.authors.conclude(
                    getattr(self._problem, check.derivative, None)
                )
                found.returned, found.claim_overwrites = watch.form, watch.overwrites
            found.custom = self._rules(check, own, called)
            found.raised = own.raised if check.reason == "raised as expected" else []
            fingerprints.append(replace(found, refused=self.refused(own.refusals)))
        readings, bounds = constants.readings(), self._bounds()
        overwrites, container = self._one_call(called) if called else ([], "")
        for check, found in zip(checks, fingerprints, strict=True):
            check.fingerprint = replace(
                found,
                constants=readings,
                bounds=bounds,
                overwrites=overwrites,
                container=container,
                names=self._order.names,
                trials=check.searched.taken if check.searched else {},
                reach=check.searched.reach if check.searched else None,
            )

    def _rules(self, check: Check, own: _Seen, first: FirstOrder | None) -> list[Identity]:
        if not check.rules:
            with suppress(Exception):  # if a baseline has them, it will miss them
                return identities(self._backend.trace_custom_code(first.values()), []) if first else []
            return []
        if first and registry.get(check.backend).uses_engine:
            return identities(engine_rules(self._for(check, first), check.derivative), check.rules)
        return identities(own.rules, check.rules)

    def _places(self) -> list[int]:
        names = [each.name for each in self._backend.inputs]
        if len(names) == 1:
            return [0]
        # The recorded order is of arrays, of which an input may have several.
        arrays = unpacked(self._order.names.get(f"{self._whose}inputs", names))
        places = {name: place for place, name in enumerate(arrays)}
        return [
            min(
                (places.get(path_name(path, each.name), len(arrays)) for path, _ in leaves(each.value)),
                default=0,
            )
            for each in self._backend.inputs
        ]

    def _one_call(self, first: FirstOrder) -> tuple[list[str], str]:
        """What it overwrites, and what holds its value."""
        try:
            overwritten, returned = overwritten_by_function(first, self._places())
            if isinstance(self._problem.gradient, str) or isinstance(self._problem.jacobian, str):
                returned = returned[0]  # the derivative that comes with it has a form of its own
            return sorted(overwritten), container_of(returned)
        except Exception:  # NumPy has no form for some of a framework's arrays
            return [], ""

    def _bounds(self) -> Bounds:
        if not self._problem.search:
            return {}
        names = self._in_order("inputs", [each.name for each in self._backend.inputs])
        return bounds_of(self._problem.arguments, names)

    def first(self, earlier: Vector | None = None) -> FirstOrder:
        """Laid out in the recorded order. So is the `earlier` value, in place."""
        inputs = self._order.arrange(f"{self._whose}inputs", Layout(self._backend.inputs))
        first = FirstOrder(self._backend, inputs)
        outputs = first.output.layout
        parts = [slice(block.start, block.stop) for block in outputs.blocks]
        self._order.arrange(f"{self._whose}value", outputs)
        if earlier is not None and len(parts) > 1 and len(earlier) == outputs.size:
            given = earlier.copy()
            for block, part in zip(outputs.blocks, parts, strict=True):
                earlier[block.start : block.stop] = given[part]
        return first

    def _for(self, check: Check, first: FirstOrder) -> FirstOrder:
        if check.backend != first.backend.name:
            first = copy.copy(first)
            first.backend = open_backend(check.backend, self._problem)
            first.backend.on_call = self._backend.on_call
        return first

    def _in_order(self, kind: str, names: Sequence[str]) -> list[str]:
        return self._order.of(self._whose + kind, names)

    def _was_compared(self, check: Check) -> bool:
        is_judged = bool(check.fingerprint) or check.reason in (*_BREACHES, _MISFIT)
        return self._problem.against is not None and is_judged

    def _errors(self, check: Check) -> Readings:
        """A failing kernel's check brings them, unless it broke off or had another order."""
        given = check.fingerprint
        if given and not (given.errors or self._backend.is_lenient):
            return {}
        if not (given and all(self._in_order(kind, names) == names for kind, names in given.names.items())):
            from adcheck.against.comparison import compare_with_plain

            again = Check(
                backend=check.backend, status="pass", derivative=check.derivative, point=check.point
            )
            with suppress(Exception):  # if a baseline has its numbers, it will miss them
                is_own = check.backend == self._backend.name
                backend = self._backend if is_own else open_backend(check.backend, self._problem)
                compare_with_plain(self._problem, backend, again, self._in_order)
            given = again.fingerprint
        errors = given.errors if given else {}
        return {label: rounded(number, max(slack, 1e-290)) for label, (number, slack) in errors.items()}

    def refused(self, refusals: Sequence[tuple[str, str]]) -> list[str]:
        """By position, so that renaming an input is free."""
        names = self._in_order("inputs", [each.name for each in self._backend.inputs]) if refusals else []
        return sorted(
            f"{f'input {names.index(name)}' if name in names else 'a constant'} is {state}"
            for name, state in refusals
        )
