"""Which operation is at fault. Each is checked on its own, at the values that it saw."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from adcheck.backends import registry
from adcheck.backends.base import Backend, nothing
from adcheck.blaming.pace import quickest
from adcheck.checking import check_problem
from adcheck.checking.layout import Layout
from adcheck.checking.scene import Scene
from adcheck.differences.probe import natural_lengths
from adcheck.differences.vectors import random_weights
from adcheck.options import Order
from adcheck.problem import Problem
from adcheck.recording.operation import Operation, Recorder
from adcheck.recording.places import at_call, at_definition
from adcheck.results import Blame, Check
from adcheck_engine.extend import Site, name_of

SECONDS_FOR_RULES = 60.0
# A framework's own operations are many, and seldom wrong.
_SECONDS_FOR_OWN_OPERATIONS = 10.0
# At a kink, a wrong slope may still lie between the one-sided ones along about half of all directions.
_STEPS_AT_A_KINK = 5


class Culprit(NamedTuple):
    blame: Blame | None = None
    where: str = ""  # why nothing is blamed
    operation: Operation | None = None
    alone: Scene | None = None  # the blamed operation's own check
    rule: Any = None  # the function that is blamed, if it may be edited
    may_be_a_rule: bool = False  # none is blamed, but neither is each cleared


def find_blame(scene: Scene, every_call: bool) -> Culprit:
    """Without `every_call`, only the first call of each rule is checked."""
    check, backend = scene.check, scene.backend
    if check.failure and check.reason == "broken promise":
        stack = [Site(frame.file, frame.line, frame.function) for frame in check.failure.frames]
        return Culprit(at_call(stack, name="inbounds", kind="promise", why="this index breaks the promise"))
    if backend and check.reason in ("differs from plain", "less precise than plain"):
        return _beside_a_plain_version(scene, backend)
    if backend and check.reason == "broken condition":
        return _only_rule(scene, backend, "the derivative is right as it was first called")._replace(
            rule=None, may_be_a_rule=False
        )
    if backend and scene.first is None and scene.problem.against is not None:
        return Culprit()
    if backend is None or scene.first is None:
        return Culprit(where="the function itself does not run")
    registration = registry.get(backend.name)
    if registration.is_hand_written:
        return _hand_written(scene)
    recorder = registration.recorder(backend, check.derivative)
    if recorder is None:
        where = f"the operations of the {backend.name} backend are not recorded"
        return Culprit(where=where, may_be_a_rule=scene.problem.reference is None)
    backend.on_call = nothing  # the check is over, and so is its budget
    with quickest(scene) as is_eager:
        culprit = _Search(scene, recorder, every_call).run()
    # A rule may be wrong only when it is compiled.
    return culprit if culprit.blame or not is_eager else _Search(scene, recorder, every_call).run()


def _hand_written(scene: Scene) -> Culprit:
    check, claim = scene.check, scene.problem.derivatives.get(scene.check.derivative)
    if check.status == "inconclusive" or claim is None:
        return Culprit()
    if not scene.error and not (scene.ledger and (scene.ledger.wrong or scene.ledger.nonlinearity)):
        return Culprit(where="the derivative agrees with finite differences, so look at `expect`")
    return _written_by_hand(scene, claim)


def _beside_a_plain_version(scene: Scene, backend: Backend) -> Culprit:
    """A kernel may be too coarse to be checked alone. Among several, only a passing edit tells which."""
    check, registration = scene.check, registry.get(backend.name)
    if any(each.derivative == "value" for each in check.mismatches):
        return Culprit(where="the value itself differs from that of `against`")
    if registration.is_hand_written:
        return _written_by_hand(scene, scene.problem.derivatives.get(check.derivative))
    return _only_rule(scene, backend, "the values match")


def _only_rule(scene: Scene, backend: Backend, given: str) -> Culprit:
    backend.on_call, inputs = nothing, Layout(backend.inputs)
    recorder = registry.get(backend.name).recorder(backend, scene.check.derivative)
    operations = recorder.operations(inputs.values(inputs.point.copy())) if recorder else []
    if len({id(each.rule) for each in operations if each.is_used}) != 1:
        return Culprit(where="no one rule is shown to be at fault", may_be_a_rule=True)
    only = next(each for each in operations if each.is_used)
    why = f"{given}, and {only.name} is the only operation with a rule of its own"
    return Culprit(at_definition(only.rule, only.stack, name=only.name, kind="rule", why=why), rule=only.rule)


def _written_by_hand(scene: Scene, claim: Any) -> Culprit:
    check = scene.check
    function = claim if callable(claim) else scene.problem.function
    inputs = ", ".join(dict.fromkeys(mismatch.input for mismatch in check.mismatches if mismatch.input))
    why = f"the hand-written {check.derivative} is wrong" + (f" for {inputs}" if inputs else "")
    blame = at_definition(function, [], name=name_of(function), kind="hand-written", why=why)
    return Culprit(blame, rule=function)


def _checked(problem: Problem, like: Check) -> Scene:
    """Checks the same derivative on the same backend."""
    scenes: list[Scene] = []
    check_problem(problem, like.backend, scenes.append)
    if scenes[0].backend:
        scenes[0].backend.on_call = nothing  # its budget is over too
    return next((scene for scene in scenes if scene.check.derivative == like.derivative), scenes[0])


class _Search:
    def __init__(self, scene: Scene, recorder: Recorder, every_call: bool) -> None:
        assert scene.first is not None
        self.scene, self.first, self.recorder, self.every_call = scene, scene.first, recorder, every_call
        self.order: Order = 2 if scene.check.derivative in ("hessian", "cotangent") else 1
        self.steps = self._steps_in_the_wrong_entries()

    def run(self) -> Culprit:
        scene, check, ledger = self.scene, self.scene.check, self.scene.ledger
        raising = self.recorder.raising_rule(scene.error) if scene.error else None
        is_about_slopes = bool(ledger and (ledger.wrong or ledger.nonlinearity))
        if check.status == "fail" and not is_about_slopes and not check.failure:
            return Culprit(where="no derivative disagrees with finite differences")
        if is_about_slopes and not check.failure and scene.problem.reference is not None:
            return Culprit(where="beside a `reference`, a rule may differ from its own function on purpose")
        rules = _Calls(self, self.recorder.operations)
        if check.status != "inconclusive" and (culprit := self._wrong_rule(rules)):
            return culprit
        if check.status == "fail" and self.every_call:
            # A call that was traced earlier, as under `jax.checkpoint`, is not made again to be recorded.
            self.recorder.forget_traces()
            seen, again = len(rules.operations), _Calls(self, self.recorder.operations)
            if len(again.operations) > seen and (culprit := self._wrong_rule(rules := again)):
                return culprit
        if raising:
            return Culprit(raising)
        if rules.is_unfinished:
            return Culprit(where="not every call of a custom rule could be checked in the time allowed")
        cleared = (
            "no custom rule fails on its own" if rules.operations else "no custom rule of yours was seen"
        )
        if check.failure:
            return Culprit(where=cleared)
        blame = self._singular_step()
        if blame and check.status == "inconclusive" and blame.kind != "not finite":
            blame.why = f"{blame.name} is on a boundary here, where the function jumps"
            return Culprit(blame if blame.kind == "branch" else None)
        if blame and check.status == "fail" and rules.operations:
            blame.why = f"{cleared}, but {blame.why}"
        if blame or check.status != "fail":
            return Culprit(blame)
        return self._wrong_own_operation(cleared) if self.every_call else Culprit(where=cleared)

    def _singular_step(self) -> Blame | None:
        numbers, ledger = [mismatch.got for mismatch in self.scene.check.mismatches], self.scene.ledger
        not_finite = not all(map(math.isfinite, numbers)) or not np.isfinite(self.first.value).all()
        not_finite |= bool(ledger and "unbounded" in ledger.doubts.values())
        moved = self.values(self.steps[0]) if self.steps else None
        return (
            self.recorder.singular_step(self.first.values(), moved, not_finite) if self.order == 1 else None
        )

    def _steps_in_the_wrong_entries(self) -> list[np.ndarray]:
        ledger, inputs = self.scene.ledger, self.first.inputs
        entries = sorted({*(finding.entry for finding in ledger.wrong), *ledger.doubts}) if ledger else []
        if not ledger or not entries:
            return []
        rng, lengths = np.random.default_rng(0), np.zeros(inputs.size)
        lengths[entries] = inputs.epsilon ** (1 / 3) * natural_lengths(np.abs(inputs.point))[entries]
        steps = [
            lengths * random_weights(rng, inputs.size) for _ in range(_STEPS_AT_A_KINK if ledger.kinks else 1)
        ]
        return [*steps, np.abs(steps[0])] if ledger.kinks else steps

    def values(self, step: np.ndarray) -> list[Any]:
        inputs = self.first.inputs
        return self.first.values(inputs.nearest(inputs.point + step))

    def _wrong_rule(self, calls: "_Calls") -> Culprit | None:
        found = list(calls.wrong(math.inf, SECONDS_FOR_RULES if self.every_call else -math.inf))
        if not found:
            return None
        operation, alone = found[0]
        is_forward = self.first.backend.engine_rules == "forward" or self.scene.check.derivative == "jvp"
        why = f"the {'forward rule' if is_forward else 'rule'} for {calls.how_it_fails(operation)}"
        blame = at_definition(operation.rule, operation.stack, name=operation.name, kind="rule", why=why)
        if blame:
            blame.others = [other.name for other, _ in found[1:]]
        return Culprit(blame, operation=operation, alone=alone, rule=operation.rule)

    def _wrong_own_operation(self, cleared: str) -> Culprit:
        """Its rule is not edited, since one call cannot confirm an edit for all that it takes."""
        calls, backend = _Calls(self, self.recorder.own_operations), self.scene.check.backend
        for operation, alone in calls.wrong(_SECONDS_FOR_OWN_OPERATIONS, _SECONDS_FOR_OWN_OPERATIONS):
            if alone.ledger and alone.ledger.wrong:
                why = f"{backend}'s own derivative of {calls.how_it_fails(operation)}"
                blame = at_call(operation.stack, name=operation.name, kind="rule", why=why)
                # No line of the user's calls it if it is itself the function under test.
                blame = blame or Blame(name=operation.name, file="", line=0, kind="rule", why=why)
                return Culprit(blame, operation=operation, alone=alone)
        if calls.operations:
            cleared += f", and no operation of {backend}'s that was checked fails on its own"
        return Culprit(where=cleared)


class _Calls:
    """The operations of one run of the function."""

    def __init__(self, search: _Search, record: Callable[[Sequence[Any]], list[Operation]]) -> None:
        self.search, self.scene, self._record = search, search.scene, record
        self.operations = record(search.first.values())
        self.is_unfinished = False
        self._moved: dict[int, list[list[Operation]]] = {}  # ahead and behind, for each step

    def wrong(self, seconds_for_firsts: float, seconds: float) -> Iterator[tuple[Operation, Scene]]:
        """The first call of each rule comes first, since a wrong rule is usually wrong everywhere."""
        operations, started, has_found = self.operations, time.monotonic(), False
        used = [position for position, operation in enumerate(operations) if operation.is_used]
        firsts = set({id(operations[position].rule): position for position in reversed(used)}.values())
        for position in sorted(used, key=lambda each: each not in firsts):
            if has_found and position not in firsts:
                return
            if time.monotonic() - started > (seconds_for_firsts if position in firsts else seconds):
                self.is_unfinished = True
                return
            alone = _checked(
                operations[position].alone(self.scene.problem, self.search.order), self.scene.check
            )
            if self._fails_alike(alone) and self._is_wrong_as_used(position):
                has_found = True
                yield operations[position], alone

    def how_it_fails(self, operation: Operation) -> str:
        calls = [id(other) for other in self.operations if other.rule is operation.rule]
        which = f" in call {calls.index(id(operation)) + 1:,} of {len(calls):,}" if len(calls) > 1 else ""
        return f"{operation.name} fails on its own, at the values it saw{which}"

    def _fails_alike(self, alone: Scene) -> bool:
        ours, theirs = self.scene.check.failure, alone.check.failure
        if ours:
            return theirs is not None and theirs.kinds[0] == ours.kinds[0]
        return alone.check.status == "fail"

    def _is_wrong_as_used(self, position: int) -> bool:
        """A rule may rightly assume, say, a symmetric input. So move its inputs only as the program does."""
        if not self.search.steps or self.scene.check.failure:
            return True
        return any(self._is_wrong_along(step, position) for step in range(len(self.search.steps)))

    def _is_wrong_along(self, step: int, position: int) -> bool:
        search, operation = self.search, self.operations[position]
        if step not in self._moved:
            self._moved[step] = [self._record(search.values(sign * search.steps[step])) for sign in (1, -1)]
        sides = [side[position] for side in self._moved[step] if position < len(side)]
        sides = [side for side in sides if _is_same_call(side, operation)]
        if not sides:
            return True
        ahead, behind = (each.inputs().values() for each in [*sides, operation][:2])
        scale = 1 / (len(sides) * search.first.inputs.epsilon ** (1 / 3))
        directions = [(a - b) * scale for a, b in zip(ahead, behind, strict=True)]
        zero = search.recorder.zero_like(directions[0])
        along = operation.along(directions, zero, self.scene.problem, search.order)
        return _checked(along, self.scene.check).check.status != "pass"


def _is_same_call(one: Operation, other: Operation) -> bool:
    def shapes(operation: Operation) -> list[Any]:
        return [tuple(getattr(value, "shape", ())) for value in operation.inputs().values()]

    return one.name == other.name and one.stack == other.stack and shapes(one) == shapes(other)
