"""One call of a NumPy function or of a user's rule, broken into steps.

Most handlers are compositions of NumPy calls, so the way to learn which rules one applies is to hand it
traced arguments. They belong to a tape that lasts for that call alone, and no user's code sees one.
"""

import functools
from collections import deque
from types import ModuleType
from typing import Any

import numpy as np

from ..core import registry
from ..core.aliases import Function
from ..core.composites import Composite
from ..core.constants import constant
from ..core.context import context, within
from ..core.errors import DifferentiationError, HiddenValueError
from ..core.frames import definition, name_of, user_line
from ..core.records import Tape, Traced, View, dtype_of, settled
from ..core.rule_kinds import INPUT
from ..core.values import is_differentiable
from ..core.views import loans_of
from ..custom.calls import ReverseCall, opt_out
from ..interception.hooks import covered, invoke
from ..interception.reachability import Reach
from ..rules.callbacks import with_leaves
from ..structures import has_fields, map_leaves
from ..structures.variables import Variables
from .exposure import exposes
from .run import NUMERIC, Run, fresh
from .views import root_of


def _is_plain_result(leaf: object) -> bool:
    if isinstance(leaf, NUMERIC):
        return not dtype_of(leaf).hasobject
    return leaf is None or isinstance(leaf, str | bytes | type | np.dtype | ModuleType)


def _with_parts(replace: Function, value: object) -> Any:
    return map_leaves(
        lambda leaf: leaf.mapped(replace) if isinstance(leaf, Composite) else replace(leaf), value
    )


class _Call:
    def __init__(self, run: Run, wraps_constants: bool) -> None:
        self.run, self.wraps_constants = run, wraps_constants
        self.tape = Tape("reverse")
        self.tape.lasts_one_call = True
        self.tape.snapshots = run.constants.snapshots
        self.keys: dict[int | None, int | None] = {None: None}  # of each node's cotangent in the run
        self.arguments: dict[int, tuple[Any, Any, int | None]] = {}  # by id: itself, traced, and its node
        self.others: list[Any] = []
        self.composites: dict[int, Composite] = {}  # by the id of each one's traced copy

    def traced(self, leaf: object) -> Any:
        if isinstance(leaf, Composite):
            copy = leaf.mapped(self.traced)
            self.composites[id(copy)] = leaf
            return copy
        if id(leaf) not in self.arguments:
            if (key := self.run.key_of(leaf)) is not None:
                traced = self.tape.record_any(INPUT, (), (), leaf)
                self.keys[traced.node] = key
            elif self.wraps_constants and type(leaf) is np.ndarray and leaf.dtype.kind in "fc":
                traced = constant(leaf)  # it may be written to
            else:
                if not isinstance(leaf, NUMERIC) or dtype_of(leaf).hasobject:
                    self.others.append(leaf)
                return leaf
            self.arguments[id(leaf)] = (leaf, traced, traced.node)
        return self.arguments[id(leaf)][1]

    def result_of(self, function: Function, args: Any, kwargs: dict[str, Any]) -> Any:
        run, tape = self.run, self.tape
        results: list[Any] = []

        def noted(leaf: object) -> object:
            results.append(settled(leaf))
            return leaf

        # A sparse matrix may be changed in place, so its stand-in counts among the results.
        owner = args[0] if args else None
        try:
            call = functools.partial(function, *args, **kwargs)
            result = within({"tapes": (*context.tapes, tape), "call": invoke}, call)
            outcome = [result, owner] if isinstance(owner, Composite) else result
            # Reading a view may add a node, so this comes before the nodes are taken over.
            _with_parts(noted, outcome)
        except DifferentiationError as error:
            run.fail(error)
        if tape.refusal is not None:
            run.fail(tape.refusal)
        keys = self.keys
        for index, step in tape.nodes.items():
            if step.rule is not INPUT:
                parents = tuple(map(keys.__getitem__, step.parents))
                keys[index] = run.step(step.rule, parents, step.args, step.out)
            elif index in tape.lost:
                keys[index] = id(step)
                run.lost.append((step, tape.lost[index]))
        remaining = iter(results)
        plain = _with_parts(lambda leaf: self._plain(leaf, next(remaining)), outcome)
        if outcome is not result:
            plain, plain_owner = plain
            original = self.composites.get(id(owner), owner)
            vars(original).update(vars(plain_owner))
            plain = original if result is owner else plain
        for original, traced, node in self.arguments.values():
            self._note_loans(original, traced)
            if traced.node != node:
                run.write(original, ..., self._adopted(traced))
        return plain

    def _plain(self, leaf: Any, value: object) -> Any:
        if isinstance(leaf, Traced):
            for original, traced, _ in self.arguments.values():
                if leaf is traced:
                    return original
        elif self.wraps_constants and not _is_plain_result(leaf):
            # Traced values may be inside it, and would pass for constants.
            kind = "an array of objects" if isinstance(leaf, np.ndarray) else f"a {type(leaf).__name__}"
            self.run.refuse(f"a differentiated value into {kind}")
        if not isinstance(value, Traced):
            return value
        self._note_loans(plain := self._adopted(value, type(leaf.memory) is View), leaf)
        return plain

    def _note_loans(self, plain: object, traced: Traced) -> None:
        if traced.memory is not None and (loans := loans_of(traced)):
            self.run.kept.append(root := root_of(plain))
            self.run.loans.setdefault(id(root), []).extend(loans)

    def _adopted(self, traced: Traced, is_view: bool = False) -> Any:
        value, key = traced.value, self.keys[traced.node]
        if is_view and id(value) in self.arguments:
            value = value.view()  # `np.squeeze` and its like may give back the array itself
        if type(value) is not np.ndarray or id(value) in self.run.keys or id(value) in self.arguments:
            value = fresh(value)
        elif value.base is not None and id(root_of(value)) not in self.run.keys:
            value = fresh(value)  # a write to it must not depend on what the handler kept
        assert key is not None
        return self.run.adopt(value, key) if is_differentiable(value) else value


def _refuse_hidden_values(run: Run, target: Function, rule: Function, *holders: object) -> None:
    if exposes(run, rule, *holders):
        run.fail(
            HiddenValueError(
                f"the rule for {name_of(target)} ({definition(rule)}), called at {user_line()}, can reach a "
                "differentiated value that is not among its arguments, so that value's derivative would be "
                "dropped. Pass it as a positional argument or make it a field, or wrap it in "
                "adcheck.stop_gradient."
            )
        )


def by_rules(run: Run, function: Function, args: Any, kwargs: dict[str, Any], name: object = None) -> Any:
    """Calls a function that leads to the rule table when it is given traced values."""
    for target in registry.overridden_numpy:
        if rule := registry.rules[target].get("reverse"):
            _refuse_hidden_values(run, target, rule)
    for each in (*args, *kwargs.values()):
        if has_fields(each) and not isinstance(each, tuple):
            run.refuse(f"a {type(each).__name__} that is handed to {name_of(name or function)} as an array")
    call = _Call(run, wraps_constants=True)
    args = map_leaves(call.traced, tuple(list(each) if type(each) is deque else each for each in args))
    kwargs = map_leaves(call.traced, kwargs) if kwargs else kwargs
    if call.others:
        called_back = any(
            callable(each) and not isinstance(each, type | np.ufunc | type(np.sum)) for each in call.others
        )
        if called_back or exposes(run, *call.others):
            run.refuse(f"a function or an iterator that is handed to {name_of(name or function)}")
    return call.result_of(function, args, kwargs)


def by_library_rule(run: Run, handler: Function, args: Any, kwargs: dict[str, Any], name: object) -> Any:
    """Calls one of SciPy's rules, which take objects and callbacks too. A callback is traced."""
    call = _Call(run, wraps_constants=False)
    first = call.traced(args[0]) if args and isinstance(args[0], Composite) else None
    calls_back = any(map(callable, (*args, *kwargs.values())))
    originals = Variables((*args, *kwargs.values()) if calls_back else ())
    args, kwargs = with_leaves(call.traced, (tuple(args[first is not None :]), kwargs))
    args = args if first is None else (first, *args)
    if exposes(run, args, kwargs):
        run.refuse(f"a differentiated value that {name_of(name)} could reach through a global or an iterator")
    given = (*args, *kwargs.values())
    copies = Variables(given if calls_back else (), besides=originals)
    result = covered(Reach(filter(callable, given)), call.result_of, handler, args, kwargs)
    if any(each.has_changed() for each in copies.holders):
        run.refuse(f"a callback of {name_of(name)} that changes what also holds a differentiated value")
    return result


def by_rrule(run: Run, target: Function, rule: Function, args: Any, kwargs: dict[str, Any]) -> Any:
    """The value that a user's rule gives, or `opt_out` if the primitive's body is to be differentiated."""
    call = _Call(run, wraps_constants=False)
    args, kwargs = map_leaves(call.traced, (tuple(args), kwargs))
    if not call.arguments:
        return opt_out
    _refuse_hidden_values(run, target, rule, target, args, kwargs)
    return call.result_of(ReverseCall(target, rule).run, (call.tape, args, kwargs), {})
