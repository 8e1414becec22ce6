"""Runs edited code so that it cannot write files, start programs, run for ever or leave anything behind."""

import ast
import contextlib
import functools
import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import CodeType
from typing import Any, TypeVar

import numpy as np

from adcheck.explaining.mending import effects, limits, modes
from adcheck.explaining.mending.footprint import Footprint, names_a_file
from adcheck.explaining.mending.functions import Change, Editable, tap_call
from adcheck.explaining.mending.literals import handed_literals
from adcheck.explaining.mending.purity import Purity
from adcheck.explaining.mending.state import State, is_installed
from adcheck.explaining.mending.tap import Stopped, Tap
from adcheck.explaining.mending.watching import Watch, editables, live_functions
from adcheck_engine.extend import nested_code, original_of, package_of

T = TypeVar("T")
Codes = dict[Editable, CodeType]


class OutOfTime(BaseException):
    """The search's time is up. Not an `Exception`, so that the user's handlers let it through."""


class Sandbox:
    """While it is open, each of `functions` runs a version of itself that has a `Tap`."""

    def __init__(
        self, plain: Watch, derivative: Watch, roots: Iterable[Any], on_run: Callable[[], None]
    ) -> None:
        self.plain, self._on_run, self._seen = plain, on_run, plain.codes | derivative.codes
        literals = list(handed_literals(plain, derivative))
        self.literals = [(value, holders) for value, holders, _, is_sure in literals if is_sure]
        self.doubtful_literals = [each[:3] for each in literals if not each[3]]
        self.tap, self.footprint = Tap(self._vet), Footprint()
        instances = live_functions(list(derivative.codes.values()))
        self.state = State([*roots, *(each for functions in instances.values() for each in functions)])
        self.state.keep_in_step((plain.codes | derivative.codes).values())
        self.functions = list(editables(plain, derivative, instances, self.tap))
        # A library that is being edited is its own author.
        self._authors = {package_of(each.namespace) for each in self.functions}
        self._effects = [
            each for each in derivative.effects if each[1] and each[0] not in self._authors - {""}
        ]
        self._strangers = {package for package, _ in self._effects} - {"", "io"}
        impure = {derivative.codes[at].co_name for _, stack in self._effects for at, _ in stack}
        self.purity = Purity({code.co_name for code in derivative.codes.values()} - impure)
        self._is_sealed = self._writes_a_map = False
        self._ran_unlocked = derivative.has_returned
        self.skipped: set[ast.AST] = set()  # the statements that no trial runs
        self._skips: dict[Editable, list[ast.AST]] = {}
        self._guards = functools.cache(self._guards_of)
        self._installed: Codes = {}
        self._quiet: Codes = {}
        self._guarded: set[Editable] = set()
        self.deadline, self.seconds_for_a_trial = limits.Deadline(limits.SECONDS_TO_SEARCH), math.inf

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        with self.state.protected(), effects.listening(self._refuse):
            try:
                for function in self.functions:
                    self._installed[function] = self.version(function)
                    function.install(self._installed[function])
                yield
            finally:
                for function in self._installed:
                    function.install(function.code)
                self.tap.frames.clear()

    def _refuse(self, stack: effects.Stack, effect: effects.Effect) -> None:
        """A plain call of the function may do what the given one does, if no edit has a part in it."""
        running = (original_of(each.instances[0].__code__) for each in self._guarded)
        guarded = {id(code) for each in running for code in nested_code(each)}
        if self._is_sealed or any(id(code) in guarded for code, _ in stack):
            raise PermissionError("adcheck lets no edited code write files or start programs")
        self.footprint.hold(stack, effect)

    def _vet(self, callee: Any, arguments: Sequence[Any]) -> Any:
        self._vet_call(callee, arguments)
        code = getattr(callee, "__code__", None)
        is_unseen = (
            isinstance(code, CodeType) and effects.is_own(callee) and id(original_of(code)) not in self._seen
        )
        # Such as a helper that saves a checkpoint now and then. It has no guards, since it never ran.
        return (
            effects.overseen(callee, self._vet_call) if is_unseen and not self._is_guarded(code) else callee
        )

    def _is_guarded(self, code: Any) -> bool:
        return any(each is self.tap for each in code.co_consts)

    def _vet_call(self, callee: Any, arguments: Sequence[Any]) -> None:
        if callee is not None and (package := effects.stranger(callee)) and package not in self._authors:
            self._strangers |= {package} - {"io"}
            self._refuse(effects.stack_from(sys._getframe()), ("call", (package,)))
        # Compiled code, as in `torch.save`, opens a file with no audit event.
        for name in filter(names_a_file, arguments):
            self.footprint.hold([], ("named", (name,)))

    def run_as_given(self, value: Callable[[], object], claim: Callable[[], object]) -> None:
        """With the user's own data, which shows what other runs may write and start."""

        def returns(work: Callable[[], object]) -> bool:
            try:
                with self.footprint.learning():
                    work()
            except Exception:
                return False
            finally:
                self.state.restore()
            return True

        # A guard hides the caller's variables from a callee that reads them, as `eval` does.
        for work, did_return in ((value, self.plain.has_returned), (claim, self._ran_unlocked)):
            if not returns(work) and did_return and not self.state.has_memory_maps:
                for function in self._installed:
                    function.install(function.code)
                self._installed.clear()
                returns(work)

    @property
    def hindrance(self) -> str:
        """What the derivative does that kept `silence` from working."""
        if self._strangers:
            return f"needs {' and '.join(sorted(self._strangers))}, which may write files or start programs"
        if self._writes_a_map:
            return "writes to a memory map, and a trial would change its file"
        return "needs to write files or start programs, or is not the same from one run to the next"

    def tick(self) -> None:
        if self.deadline.has_passed:
            raise OutOfTime

    def compiled(self, changes: Sequence[Change]) -> Codes | None:
        try:
            return {
                function: self.version(function, [each[1:] for each in changes if each.function is function])
                for function in {each.function for each in changes}
            }
        except (SyntaxError, ValueError):
            return None

    def version(self, function: Editable, changes: Iterable[tuple[ast.AST, ast.AST]] = ()) -> CodeType:
        skips = [(statement, ast.Pass()) for statement in self._skips.get(function, ())]
        return function.compiled([*skips, *changes, *self._guards(function)])

    def _guards_of(self, function: Editable) -> list[tuple[ast.AST, ast.AST]]:
        calls = [each for each in function.nodes if isinstance(each, ast.Call)]
        switches: list[tuple[ast.AST, ast.AST]] = [
            (tested, tap_call("mode", ast.Constant(modes.name_of(tested)), tested))
            for tested, others in modes.tests_of(function)
            if any(others) and not is_installed(function.code)
        ]
        return switches + [
            (each.func, tap_call("guard", ast.Constant(id(each)), each.func))
            if each.args or each.keywords
            else (each.func, tap_call("vetted", each.func))  # `locals()` needs its caller's frame
            for each in calls[::-1]
            if self.purity.is_foreign(function, each)
        ]

    def run(
        self, work: Callable[[], T], codes: Codes, seconds: float | None = None, is_sealed: bool = False
    ) -> T | None:
        """None if it raises, or takes too long. If `is_sealed`, not even the function may reach outside."""
        self.tick()
        self._on_run()
        self.tap.entered.clear()
        # The function runs as it was written, unless an edit has a part in it.
        is_in_the_function = is_sealed or any(each.is_shared for each in codes)
        self._is_sealed = is_sealed
        codes = self._quiet | codes if is_in_the_function else codes
        self._guarded = {each for each in self.functions if is_in_the_function or not each.is_shared}
        self.tap.deadline = min(time.monotonic() + (seconds or self.seconds_for_a_trial), self.deadline.clock)
        try:
            for function, code in codes.items():
                function.install(code)
            return work()
        except (Exception, SystemExit, Stopped):
            return None
        finally:
            self._is_sealed, self.tap.modes = False, {}
            self.tap.deadline, self.tap.actions, self.tap.is_edited = math.inf, {}, False
            self._guarded = {each for each in self.functions if self._quiet and not each.is_shared}
            for function in codes:
                function.install(self._installed.get(function, function.code))
            self.state.restore()

    def run_as_written(self, work: Callable[[], object]) -> None:
        """With no statement left out and nothing refused. No trial may follow."""
        for function in self._installed:
            function.install(function.code)
        self._guarded = set()
        with self.footprint.learning(), contextlib.suppress(Exception):
            work()

    def ran(self, codes: Codes) -> bool:
        """Whether the latest run reached each edited function."""
        return all(id(each) in self.tap.entered for each in codes.values())

    def silence(self, numbers: Callable[[], np.ndarray]) -> bool:
        """Leaves out the statements that only log or save. False if the claim needs one that reaches outside.

        `numbers` gives values and claims, which must stay as they are.
        """
        started, expected = time.monotonic(), None
        with contextlib.suppress(Exception):
            expected = numbers()
        self.state.restore()
        self.tap.forget_calls()  # some of them are about to be left out
        seconds = limits.SLOWEST_TRIAL * (time.monotonic() - started)
        self.seconds_for_a_trial = max(seconds, limits.LEAST_SECONDS_FOR_A_TRIAL)

        def works_without(skips: dict[Editable, list[ast.AST]]) -> bool:
            before, self._skips = self._skips, skips
            got = self.run(numbers, {each: self.version(each) for each in self.functions})
            if got is None or expected is None or not is_close(got, expected):
                self._skips = before
            return self._skips is skips

        if expected is None and self.state.has_memory_maps and self._ran_unlocked:
            self._writes_a_map = True
            return False
        if expected is None:
            self._skips = {each: list(self._writers(each)) for each in self.functions}
        elif not self._find_skips(works_without):
            # The function itself may need its files. It is then not edited.
            self.functions = [each for each in self.functions if not each.is_shared]
            if not self._find_skips(works_without):
                return False
        self._quiet = {each: self.version(each) for each in self.functions}
        for function, code in self._quiet.items():
            if not function.is_shared or function not in self._installed or any(self._writers(function)):
                self._installed[function] = code
                function.install(code)
        self.skipped = {statement for each in self._skips.values() for statement in each}
        return True

    def _find_skips(self, works_without: Callable[[dict[Editable, list[ast.AST]]], bool]) -> bool:
        needless = {each: list(self._calls_for_effect(each)) for each in self.functions}
        writers = {each: list(self._writers(each)) for each in self.functions}
        if works_without({each: list({*needless[each], *writers[each]}) for each in self.functions}):
            return True
        if not works_without(writers):
            return False
        for function, statements in needless.items():
            for statement in (each for each in statements if each not in writers[function]):
                works_without(self._skips | {function: [*self._skips[function], statement]})
        return True

    def _calls_for_effect(self, function: Editable) -> Iterator[ast.AST]:
        for node in function.nodes:
            if isinstance(node, ast.Expr) and self.purity.is_foreign(function, node.value):
                yield node

    def _writers(self, function: Editable) -> Iterator[ast.AST]:
        own = {id(code) for code in nested_code(function.code)}
        statements = [each for each in function.nodes if isinstance(each, ast.stmt)]
        editable = {id(code) for each in self.functions for code in nested_code(each.code)}
        innermost = (
            next((each for each in stack if each[0] in editable), (0, 0)) for _, stack in self._effects
        )
        for line in {line for code, line in innermost if code in own}:
            around = [each for each in statements if each.lineno <= line <= (each.end_lineno or 0)]
            blocks = [each for each in around if isinstance(each, ast.With) and each.lineno == line]
            yield from blocks[:1] or around[-1:]


def is_close(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two runs computed the same thing, if perhaps with their sums in another order."""
    scale = np.abs(b[np.isfinite(b)]).max(initial=0)
    return a.shape == b.shape and np.allclose(a, b, 1e-9, 1e-12 * scale, equal_nan=True)
