"""`compiled` mode: record a derivative once, and replay it as straight-line code while its guards hold."""

import functools
import operator
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from ..core.aliases import Function
from ..core.constants import close
from ..core.context import Audit, context, quietly
from ..core.leftovers import release_numbers
from ..core.records import Traced, raw, settled
from ..core.rule_kinds import INPUT
from ..core.snapshots import same_bits
from ..core.tangents import Symbolic
from ..interception.reachability import Reach
from ..interception.running import run_on
from ..interception.shared_inputs import overlaps
from ..structures import copied, is_structure, leaves, map_leaves
from ..tracing import Trace, unshared
from .arguments import Arguments, is_data
from .program import generate
from .purity import RANDOM_REASON, global_random_state
from .recorder import Recorder, errors_raise
from .state import CapturedState

_VARIANTS_KEPT = 6
_FREE_RECORDINGS = 12
_REPLAYS_PER_RECORDING = 20  # about what it takes to win back the cost of one
_MOST_OPERATIONS = 200_000  # beyond this, Python takes seconds and gigabytes to compile the code
_CHANGES_STATE = "it changes state outside itself"
_SHARED_INPUT = "it writes to an argument that it can also reach by another name"


class _Variant(NamedTuple):
    key: list[Any]
    state: CapturedState
    replay: Callable[..., list[Any] | str]
    assemble: Callable[[list[Any]], Any]
    findings: Audit
    writes_inputs: bool


class Compiled:
    """`derive`, a reverse-mode computation on `function`, of which the `argnums` arguments are copied.

    `fallback_reason` says why the last call ran in `reverse`; it is empty after a replay or a recording.
    """

    def __init__(self, derive: Function, function: Function, argnums: Sequence[int]) -> None:
        self._derive, self.__wrapped__, self._argnums = derive, function, argnums
        self.fallback_reason = ""
        self._variants: list[_Variant] = []
        self._settled_reason = ""
        self._credit = _FREE_RECORDINGS * _REPLAYS_PER_RECORDING
        self._changed_state = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        reason = self._settled_reason or _unfit_context()
        if reason:
            return self._in_reverse(reason, args, kwargs)
        differentiated = [position + len(args) if position < 0 else position for position in self._argnums]
        arguments = Arguments(args, kwargs, differentiated)
        key = [arguments.key, context.audit is None, context.promise and context.promise.unique]
        for variant in self._variants:
            if variant.key == key and variant.state.unchanged():
                results = _replayed(variant, arguments.variables)
                if type(results) is list:
                    self._credit += 1
                    self.fallback_reason = ""
                    _report(variant.findings)
                    return variant.assemble(unshared(results, arguments.variables))
                if results:
                    return self._in_reverse(str(results), args, kwargs)
        self._credit -= _REPLAYS_PER_RECORDING
        if self._credit < 0:
            return self._in_reverse(
                self._settle("it needs a new recording at almost every call"), args, kwargs
            )
        state = CapturedState([self.__wrapped__, *arguments.roots], arguments.classes)
        if state.obstacle:
            return self._in_reverse(self._settle(state.obstacle), args, kwargs)
        try:
            return self._record(key, state, arguments, list(kwargs), differentiated)
        except Exception as error:
            obstacle = f"it cannot be recorded: {error}"
        # Outside the handler, so that an error of the function's own is shown once.
        result = self._in_reverse(obstacle, args, kwargs)
        self._settle(obstacle)
        return result

    def __get__(self, instance: object, owner: object = None) -> Any:
        """Binds as a method, like the function that the other modes give."""
        return self if instance is None else MethodType(self, instance)

    def _in_reverse(self, reason: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.fallback_reason = reason
        return self._derive(*args, **kwargs)

    def _settle(self, reason: str) -> str:
        self._settled_reason, self._variants = reason, []
        return reason

    def _record(
        self,
        key: list[Any],
        state: CapturedState,
        given: Arguments,
        names: list[str],
        differentiated: list[int],
    ) -> Any:
        recorder, findings, random_state = Recorder(), Audit(), global_random_state()
        values = given.with_variables(lambda value: recorder.record(INPUT, (), (), copied(value)))
        inputs = list(recorder.nodes.values())
        count = len(values) - len(names)
        args, kwargs = tuple(values[:count]), dict(zip(names, values[count:], strict=True))
        copies = [value for k, value in enumerate(values) if given.opened[k] and k not in differentiated]
        versions = _versions(copies)
        originals = [each for each in given.variables if type(each) is np.ndarray]
        try:
            derive = functools.partial(self._derive, *args, **kwargs)
            result = run_on(recorder, derive, (), Reach([]), audit=context.audit and findings)
        finally:
            close(recorder)
        copied_arrays = [node.out for node in inputs if type(node.out) is np.ndarray]
        if not all(map(same_bits, originals, copied_arrays)):
            for original, before in zip(originals, copied_arrays, strict=True):
                original[...] = before  # for the call in `reverse` that follows
            raise TypeError(_SHARED_INPUT)
        if recorder.has_written_input and overlaps(originals, state.arrays):
            raise TypeError(_SHARED_INPUT)
        if _versions(copies) != versions:
            raise TypeError("it writes to an argument that is not differentiated")
        results = [leaf for _, leaf in leaves(result)]
        if not all(isinstance(leaf, Symbolic) or is_data(raw(leaf)) for leaf in results):
            recorder.obstacle = "it returns something other than numbers"
        if global_random_state() != random_state:
            recorder.obstacle = self._settle(RANDOM_REASON)
        elif len(recorder.nodes) > _MOST_OPERATIONS:
            recorder.obstacle = self._settle(f"it takes more than {_MOST_OPERATIONS:,} operations")
        elif not state.unchanged() or given.changed():
            # The first call may only have filled a cache.
            recorder.obstacle = self._settle(_CHANGES_STATE) if self._changed_state else _CHANGES_STATE
            self._changed_state = True
        self.fallback_reason = recorder.obstacle
        if recorder.obstacle:
            release_numbers(Reach([self.__wrapped__, *args]).kept())
        assemble = _assembler(result)
        if not recorder.obstacle:
            variant = _Variant(
                key, state, generate(recorder.nodes, results), assemble, findings, recorder.has_written_input
            )
            self._variants = [variant, *self._variants][:_VARIANTS_KEPT]
        _report(findings)
        return assemble(
            [np.copy(leaf) if type(leaf) is np.ndarray else leaf for leaf in map(settled, results)]
        )


def _unfit_context() -> str:
    if context.tapes:
        return "it is called inside another derivative"
    if context.observer is not None:
        return "its steps are being watched"
    return "floating-point errors are set to raise" if errors_raise() else ""


def _replayed(variant: _Variant, variables: list[Any]) -> list[Any] | str:
    if variant.writes_inputs and overlaps(variables, variant.state.arrays):
        return _SHARED_INPUT
    try:
        return quietly(variant.replay, *variables)
    except Exception:
        # The function itself may catch this, or else must raise it from its own line.
        return ""


def _versions(values: list[Any]) -> list[Any]:
    return [(path, leaf.node if isinstance(leaf, Traced) else id(leaf)) for path, leaf in leaves(values)]


def _assembler(result: object) -> Callable[[list[Any]], Any]:
    """Makes a structure like `result` from its leaves."""
    if not is_structure(result):
        return operator.itemgetter(0)
    if type(result) is tuple and all(isinstance(item, Traced | np.ndarray | np.generic) for item in result):
        return tuple
    skeleton = map_leaves(lambda leaf: None, result, copy_all=True)

    def assemble(results: list[Any]) -> Any:
        remaining = iter(results)
        return map_leaves(lambda _: next(remaining), skeleton, copy_all=True)

    return assemble


def _report(findings: Audit) -> None:
    if audit := context.audit:
        audit.rules += [name for name in findings.rules if name not in audit.rules]
        audit.code |= findings.code
        audit.faults += [fault for fault in findings.faults if fault not in audit.faults]
        audit.stopped_gradient |= findings.stopped_gradient


def compiled_vjp(function: Function) -> Compiled:
    """`(args, cotangents) -> (value, input cotangents)`, with the lists of `Trace.pull`."""

    def value_and_cotangents(args: tuple[Any, ...], cotangents: list[Any]) -> tuple[Any, list[Any]]:
        trace = Trace(function, args, "reverse")
        return trace.value, trace.pull(cotangents)

    return Compiled(value_and_cotangents, function, (0, 1))
