"""The trace around a whole derivative. It sees the NumPy calls of the function and of the rules alike."""

from typing import Any

import numpy as np

from ..core.aliases import Function
from ..core.dependence import holds_nan
from ..core.errors import NoRuleError
from ..core.frames import name_of, user_line
from ..core.nonlinear import Nonlinear
from ..core.records import Parents, Rule, Tape, Traced, raw, settled
from ..core.rule_kinds import record_several
from ..core.values import same_kind, substituted, traced_among

NAN_REASON = "the derivative meets a NaN"


class Guard(Rule):
    """A fact that the rest of the recording relies on. `compute`, or `template`, tells when it fails."""

    def __init__(self, compute: Function, template: str = "", reason: str = "") -> None:
        self.compute, self.template, self.reason = compute, template, reason


class Call(Rule):
    """A function that needs no derivative, because nothing that it is given has one."""


def _differs(value: object, recorded: object) -> bool:
    if isinstance(recorded, np.ndarray | np.generic | float | complex):
        return np.asarray(value).tobytes() != np.asarray(recorded).tobytes()
    return bool(value != recorded)


def _form(value: object) -> Any:
    if isinstance(value, tuple | list):
        return [_form(item) for item in value]
    return (value.shape, value.dtype) if isinstance(value, np.ndarray) else type(value)


_SAME_VALUE = Guard(_differs)
_SAME_INTEGER = Guard(_differs, "{0} != {1}")
_SAME_TRUTH = {True: Guard(_differs, "not {0}"), False: Guard(_differs, "{0}")}
_SAME_FORM = Guard(lambda value, recorded: _form(value) != recorded)
_NO_NAN = Guard(holds_nan, reason=NAN_REASON)


def _is_elementwise(function: object) -> bool:
    return isinstance(function, np.ufunc) or getattr(function, "__module__", None) == "_operator"


def errors_raise() -> bool:
    """Whether a floating-point error could change the path through the function."""
    return not {"raise", "call"}.isdisjoint(np.geterr().values())


def _read_only(value: object) -> Any:
    """Code that the recorder cannot see into must not change a recorded array."""
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


class Recorder(Tape):
    differentiates = False
    compiles = True

    def __init__(self) -> None:
        super().__init__("compiled")
        self.traced_class = Traced  # so that every operation goes through `apply`
        self.obstacle = ""
        self.revealed: set[int | None] = set()

    def give_up(self, reason: str) -> None:
        """The call goes on, and its result is right, but it cannot be replayed."""
        self.obstacle = self.obstacle or reason

    def record_any(self, rule: Rule, parents: Parents, args: tuple[Any, ...], out: Any) -> Any:
        if errors_raise():
            self.give_up("floating-point errors are set to raise")
        result = self.record(rule, parents, args, out)
        # As with `np.nonzero`, `np.linalg.eig` and `(-1.0) ** 0.5`, numbers may decide a shape or a type.
        is_power = "**" in rule.template and not isinstance(out, np.ndarray | np.generic)
        if is_power or (isinstance(rule, Call | Nonlinear) and not _is_elementwise(rule.compute)):
            self._guard(_SAME_FORM, result, _form(out))
        return result

    def apply(self, rule: Rule, args: tuple[Any, ...]) -> Any:
        try:
            return super().apply(rule, args)
        except Exception as error:
            # If the function catches this, no guard would know which way it went.
            self.give_up(f"{rule.name} raised {type(error).__name__} at {user_line()}")
            raise

    def _guard(self, guard: Guard, traced: Traced, *recorded: object) -> None:
        self.record(guard, (traced.node, *[None] * len(recorded)), (raw(traced), *recorded), None)

    def reveal(self, traced: Traced) -> Any:
        value = traced.value
        if traced.node not in self.revealed:
            self.revealed.add(traced.node)
            if isinstance(value, bool | np.bool):
                self._guard(_SAME_TRUTH[bool(value)], traced)
            elif isinstance(value, int | np.integer):
                self._guard(_SAME_INTEGER, traced, value)
            else:
                self._guard(_SAME_VALUE, traced, self.snapshot(value))
        return _read_only(value)

    def has_nan(self, traced: Traced) -> bool:
        self._guard(_NO_NAN, traced)
        if found := holds_nan(traced.value):
            self.give_up(NAN_REASON)
        return found

    def call(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Records `function` whole. Returns NotImplemented for one that gives a view, which needs a rule."""
        args, kwargs = substituted(settled, (args, kwargs))
        if any(callable(arg) and not isinstance(arg, type) for arg in (*args, *kwargs.values())):
            self.refuse(NoRuleError(f"{name_of(function)} calls back into Python at {user_line()}"))
        variables = traced_among((*args, *kwargs.values()))
        values = [each.value for each in variables]

        def compute(*values: Any) -> Any:
            remaining = iter(values)
            filled_args, filled_kwargs = substituted(lambda _: next(remaining), frozen)
            return function(*filled_args, **filled_kwargs)

        frozen = self._frozen((args, kwargs))
        try:
            out = compute(*map(_read_only, values))
        except Exception as error:
            self.refuse(NoRuleError(f"{name_of(function)} raised {error!r} at {user_line()}"))
        results = out if isinstance(out, tuple | list) else (out,)
        if any(isinstance(r, np.ndarray) and np.may_share_memory(r, v) for r in results for v in values):
            return NotImplemented
        if not kwargs and len(variables) == sum(isinstance(arg, Traced) for arg in args):
            rule, operands = Call(function), frozen[0]
        else:
            rule, operands = Call(compute), tuple(variables)
        parents = tuple(each.node if isinstance(each, Traced) else None for each in operands)
        return self._results(rule, parents, tuple(map(raw, operands)), out)

    def _frozen(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self._frozen, value))
        if type(value) is dict:
            return {key: self._frozen(item) for key, item in value.items()}
        return self.snapshot(value)

    def _results(self, rule: Rule, parents: Parents, args: tuple[Any, ...], out: object) -> Any:
        if isinstance(out, tuple | list) and all(isinstance(each, np.ndarray | np.generic) for each in out):
            return same_kind(out, record_several(self, rule, parents, args, tuple(out)))
        if isinstance(out, np.ndarray | np.generic | float | complex):
            return self.record_any(rule, parents, args, out)
        return self.reveal(self.record(rule, parents, args, out))
