"""The side effects of a solver's callbacks.

The solver's own calls have theirs, as in a plain call. Each further call, for the derivative, starts from
the variables as the solver found them and leaves no mark. That is right if no result depends on an earlier
call, which is tested. The numbers that the solver's calls leave behind are `lost`. A mark that cannot be
taken back, as on an iterator, is refused.
"""

import contextlib
import copy
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ..core.aliases import Function
from ..core.context import context, quietly, refuse, within
from ..core.errors import EscapeError
from ..core.frames import user_line
from ..core.lost import lost, reason_lost
from ..core.records import Traced, raw
from ..core.values import is_differentiable
from ..core.views import are_outstanding, loans_of
from ..structures.hidden_state import HiddenState
from ..structures.variables import Buffer, Holder, Variables, in_tuples

# Of the largest result. An inner iteration that starts from its last solution repeats itself no better.
_REPEATABLE = 1e-9
_SAMPLED = 4  # calls that are tested where no variable has changed; a clock or a generator shows in any


def _is_lost_number(value: object) -> bool:
    return type(raw(value)) is not np.ndarray and bool(reason_lost(value))


def _numbers(result: Any) -> np.ndarray:
    parts = result if isinstance(result, list | tuple) else [result]
    return np.concatenate([np.zeros(0), *parts], axis=None)


class Solve:
    """One call of a solver. `roots` are its arguments."""

    def __init__(self, name: str, roots: tuple[Any, ...]) -> None:
        self.name, self._roots = name, roots
        self._matters = False  # whether what the callbacks leave behind may have a derivative
        self.calls_originals = False
        self.is_inner = context.repeats and len(context.tapes) > 1  # in a further call of another's callback
        self._copies: list[Variables] = []
        self._calls: list[tuple[Function, tuple[Any, ...], np.ndarray]] = []
        self._changed: list[Holder | Buffer] = []
        self._found = self._start = self._runnable = Variables(roots)
        self._left: Variables | None = None
        self._hidden: HiddenState | None = None  # as the solver left it
        if any(tape.lost for tape in context.tapes):
            # What an earlier solve left is NaN in the further calls, so that reading it shows.
            self._start = self._with_lost_values(lambda value: raw(value) * np.nan)
            self._runnable = self._with_lost_values(lambda value: raw(value) * 1)

    def _with_lost_values(self, replace: Function) -> Variables:
        self._found.restore()
        self._found.replace(lambda value: replace(value) if _is_lost_number(value) else value)
        for array, held in self._found.buffers:
            if reason_lost(held):
                Buffer(array, np.asarray(replace(held))).restore()
        variables = Variables(self._roots)
        self._matters |= bool(self._found.changed())
        return variables

    def refuse(self, deed: str) -> NoReturn:
        refuse(EscapeError(self._message(deed)))

    def _message(self, deed: str) -> str:
        return (
            f"a function that is given to {self.name} at {user_line()} {deed}. Compute such a value before "
            "the call, or from its result, and let the function only read what is outside it."
        )

    def copied(self, callbacks: Any) -> Any:
        """Takes note of callbacks whose differentiated values are replaced, and with them their holders."""
        self._copies.append(Variables([callbacks], besides=self._runnable))
        return callbacks

    def logged(self, function: Function, afresh: Function) -> Function:
        """`function`, for the solver to call. `afresh` is the same as a further call makes it."""

        def call(*point: Any) -> Any:
            kept = tuple(each.copy() if type(each) is np.ndarray else each for each in point)
            result = function(*point)
            with contextlib.suppress(TypeError, ValueError):  # the solver says what is wrong with it
                self._calls.append((afresh, kept, _numbers(result)))
            return result

        return call

    def run(self, solver: Callable[[], Any]) -> Any:
        """The library's own result. After this, the variables are as the solver found them."""
        result = solver()
        self._hidden = HiddenState(self._found.unopened)
        context.repeats = True  # until the handler returns
        if any(each.changed() for each in self._copies):
            # The originals are slower to call, but only they can have the changes.
            self._runnable.restore()
            self.calls_originals, self._copies, self._calls = True, [], []
            result = solver()
            if any(each.changed() for each in self._copies):
                self.refuse("changes an object that also holds a differentiated value")
        self._changed, self._copies = self._start.changed(), []
        if self._changed or self.calls_originals:
            # An object that the solve has put out of reach still has to be brought back.
            self._left = Variables((*self._roots, *self._start.seen.values()))
            self.rewind()
        return result

    @property
    def count(self) -> int:
        """Of the solver's own calls."""
        return len(self._calls)

    def arguments(self, position: int) -> list[Any]:
        """What each of the solver's own calls was given there."""
        return [point[position] for _, point, _ in self._calls]

    @property
    def has_effects(self) -> bool:
        return self._left is not None

    def rewind(self) -> None:
        for each in self._changed:
            each.restore()

    def resumed(self, function: Function, *args: object) -> Any:
        """Makes further calls after the solver has returned, when the variables may hold other values."""
        now = Variables((*self._roots, *self._start.seen.values()))
        hidden = HiddenState(now.unopened)
        try:
            self._start.restore()
            return within({"repeats": True}, function, *args)
        finally:
            now.restore()
            self._put_back(hidden)

    def _put_back(self, hidden: HiddenState) -> None:
        if kind := hidden.put_back():
            refuse(
                EscapeError(
                    f"a function that is given to {self.name} at {user_line()} changes a {kind}, which the "
                    "further calls for the derivative would change again. Use a count or a list."
                )
            )

    def confirm(self, is_differentiated: bool) -> bool:
        """Refuses unless each of the solver's calls gives the same result when it is the first.

        It hands back its argument, which says whether any of the solver's has a derivative.
        """
        self._matters |= is_differentiated
        calls = self._calls
        if not self._matters:
            return is_differentiated
        if any(type(each) is Buffer and not self._can_be_lost(each.array) for each in self._changed):
            self.refuse("writes to an array that is not being traced")
        sizes = (np.abs(result[np.isfinite(result)]).max(initial=0) for *_, result in calls)
        slack = _REPEATABLE * max(sizes, default=0)
        for afresh, point, result in calls[:: 1 if self.has_effects else len(calls) // _SAMPLED + 1]:
            again = _numbers(quietly(afresh, *point))
            if again.shape != result.shape or not np.allclose(again, result, 0, slack, equal_nan=True):
                self.refuse("gives a result that depends on what an earlier call left behind")
        return is_differentiated

    @staticmethod
    def _can_be_lost(array: Any) -> bool:
        is_traced = isinstance(array, Traced) and not are_outstanding(loans_of(array))
        return is_traced or not is_differentiable(array)

    def report(self, fields: Any, *besides: str) -> Any:
        """What the solver says of its work. The arrays in that depend on the path it took, and are `lost`."""
        if not isinstance(fields, dict):
            return fields
        fields = copy.copy(fields)
        for key in fields.keys() - besides:
            if type(fields[key]) is np.ndarray and is_differentiable(fields[key]):
                reason = f"`{key}` of {self.name} at {user_line()} has no derivative, but is used afterwards"
                fields[key] = lost(fields[key], f"{reason}. Compute it from the solution.")
        return fields

    def finish(self) -> None:
        """Puts the variables as the solver left them."""
        self._calls = []
        if self._left is not None:
            self._left.restore()
        if self._hidden is not None:
            self._put_back(self._hidden)
        if self._left is not None:
            if self._matters:
                self._lose_new_numbers(self._left)
        elif self._matters and self._start is not self._found:  # the solver has raised
            self._lose_new_numbers(Variables(self._roots))

    def _lose_new_numbers(self, left: Variables) -> None:
        reason = self._message("leaves a number behind, which has no derivative but is used afterwards")
        known: dict[int, Any] = {}  # by the id of a value, what takes its place
        for value in (*self._start.values(), *self._roots):
            in_tuples(lambda each: known.setdefault(id(each), each), value)

        def losing(value: Any) -> Any:
            if context.tapes[0].lasts_one_call:
                self.refuse("stores a number outside itself, which source mode cannot follow")
            return lost(raw(value).copy("K") if type(raw(value)) is np.ndarray else raw(value), reason)

        def replace(value: Any) -> Any:
            if id(value) not in known and is_differentiable(value):
                is_buffer = isinstance(value, Traced) and type(raw(value)) is np.ndarray
                known[id(value)] = value if is_buffer else losing(value)
            return known.get(id(value), value)

        left.replace(replace)
        unchanged = {id(each.array) for each in self._start.buffers if not each.has_changed()}
        for array, _ in left.buffers:
            if isinstance(array, Traced) and is_differentiable(array) and id(array) not in unchanged:
                Buffer(array, losing(array)).restore()


def calling_back(name: str) -> Callable[[Function], Function]:
    """For a rule that takes a `Solve`, and then the solver's arguments."""

    def decorate(rule: Function) -> Function:
        def handler(*args: Any, **kwargs: Any) -> Any:
            solve = Solve(name, (*args, *kwargs.values()))
            try:
                return within({}, lambda: rule(solve, *args, **kwargs))
            finally:
                solve.finish()

        return handler

    return decorate
