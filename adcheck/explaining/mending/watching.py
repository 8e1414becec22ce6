"""Finds the functions that a derivative runs, by watching it run once."""

import contextlib
import dis
import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from types import CellType, CodeType, FrameType, FunctionType
from typing import Any

from adcheck.explaining.mending import effects
from adcheck.explaining.mending.forwarding import are_alike
from adcheck.explaining.mending.functions import Editable
from adcheck.explaining.mending.state import is_installed, is_library
from adcheck_engine import extend
from adcheck_engine.extend import nested_code, original_of, package_of

# Added to the cost of an edit. Of two edits that both pass, the one in the derivative itself is offered.
_PER_CALL, _IN_A_LIBRARY, _IN_THE_FUNCTION, _IN_A_WRAPPER = 0.15, 1.0, 0.5, 2.0
# These are the author of no derivative, and their compiled parts trust what their Python parts hand them.
_HOLD_DATA = ("pandas",)


class Watch:
    """What ran. `blamed` is watched even if it is a framework's own."""

    def __init__(self, blamed: CodeType | None) -> None:
        self.blamed = blamed and original_of(blamed)
        self.codes: dict[int, CodeType] = {}  # by identity, since code from two files can be equal
        self.depths: dict[int, int] = {}  # how many of the others had called it
        self.has_returned = False
        self.packages: dict[int, str] = {}
        self.dependencies: set[int] = set()  # installed code that another installed package had called
        self.called: set[int] = set()  # installed code that the user's had called
        self.helpers: set[int] = set()  # code that its own package had called
        # For each write, and each call that edited code may not make: the package called, if any, and the
        # watched code that led to it, innermost first, with its lines.
        self.effects: set[tuple[str, tuple[tuple[int, int], ...]]] = set()

    def during(self, run: Callable[[], object]) -> "Watch":
        profiler, collects = sys.getprofile(), gc.isenabled()
        with effects.listening(lambda stack, _: self._note_effect(stack)), contextlib.suppress(Exception):
            gc.disable()  # its callbacks would seem to be called by whichever line was running
            sys.setprofile(self._on_event)
            try:
                run()
                self.has_returned = True
            finally:
                sys.setprofile(profiler)
                if collects:
                    gc.enable()
        return self

    def _on_event(self, frame: FrameType, event: str, callee: Any) -> None:
        if event == "c_call":
            is_watched = id(original_of(frame.f_code)) in self.codes
            if (is_watched or callee.__name__.startswith("write")) and (package := effects.stranger(callee)):
                self._note_effect(effects.stack_from(frame), package)
        elif event == "call" and frame.f_back and id(original_of(frame.f_back.f_code)) in self.codes:
            module = str(frame.f_globals.get("__name__"))
            name, file = frame.f_code.co_qualname, frame.f_code.co_filename
            if not (effects.may_run(module, name) or effects.is_authored(module, file)):
                self._note_effect(effects.stack_from(frame.f_back), module.partition(".")[0])
        if event == "call" and id(code := original_of(frame.f_code)) not in self.codes:
            package = package_of(frame.f_globals)
            if code is self.blamed or not (is_library(package) or package in _HOLD_DATA):
                callers = [each for each, _ in effects.stack_from(frame) if id(each) in self.codes]
                self.codes[id(code)], self.packages[id(code)] = code, package
                self.depths[id(code)] = len(callers)
                if any(is_installed(each) and self.packages[id(each)] != package for each in callers):
                    self.dependencies.update([id(code)] * is_installed(code))
                if is_installed(code) and not all(map(is_installed, callers)):
                    is_in_the_rule = any(
                        each is self.blamed and is_installed(each) for each in (code, *callers)
                    )
                    self.called.update([id(code)] * (not is_in_the_rule))
                if any(self.packages[id(each)] == package for each in callers):
                    self.helpers.add(id(code))

    def _note_effect(self, stack: effects.Stack, package: str = "") -> None:
        self.effects.add((package, tuple((id(code), line) for code, line in stack if id(code) in self.codes)))


def _operations(code: CodeType) -> set[str]:
    return {each.opname for each in dis.get_instructions(code)}


def live_functions(codes: Sequence[CodeType]) -> dict[int, list[FunctionType]]:
    found: dict[int, list[FunctionType]] = {}
    for each in gc.get_referrers(*codes):
        if type(each) is FunctionType:
            found.setdefault(id(each.__code__), []).append(each)
    return found


def editables(
    plain: Watch, derivative: Watch, instances: dict[int, list[FunctionType]], tap: Any
) -> Iterator[Editable]:
    """The likeliest first. A library is edited only if the derivative is its own, and the function too."""
    codes = derivative.codes
    nested = {id(each) for code in codes.values() for each in nested_code(code) if each is not code}
    owners = {*plain.packages.values(), derivative.packages.get(id(derivative.blamed))}
    # SciPy is a tool in most derivatives. It is the author only of one that adds no arithmetic to it.
    if any("BINARY_OP" in _operations(each) for each in codes.values() if not is_installed(each)):
        owners = owners - {"scipy"} | {derivative.packages.get(id(derivative.blamed))}
    tools = set() if _only_forwards(plain, derivative) else derivative.called
    handed_to = [each.co_name for at, each in codes.items() if at not in tools]
    everything = [each for functions in instances.values() for each in functions]
    for code in sorted(
        codes.values(), key=lambda each: (id(each) in plain.codes, derivative.depths[id(each)])
    ):
        is_shared = all(id(each) in plain.codes for each in nested_code(code) if id(each) in codes)
        if id(code) in nested or id(code) not in instances:
            continue
        if id(code) in derivative.dependencies | tools or (
            is_installed(code) and derivative.packages[id(code)] not in owners
        ):
            continue
        try:
            function = Editable(instances[id(code)], _borrowed(code, everything), tap)
        except extend.Untransformable:
            continue
        function.is_shared = is_shared
        if id(code) in derivative.helpers and code is not derivative.blamed:
            callers = _callers(code.co_name, function.namespace)
            idle = (each for each in callers if id(each) not in codes and id(each) not in plain.codes)
            function.other_callers = sorted({each.co_qualname for each in idle})
        function.remoteness = (
            _PER_CALL * derivative.depths[id(code)] * (code is not derivative.blamed)
            + _IN_A_LIBRARY * is_installed(code)
            + _IN_THE_FUNCTION * is_shared
            + _IN_A_WRAPPER * function.only_hands_on(handed_to)
        )
        yield function


def _only_forwards(plain: Watch, derivative: Watch) -> bool:
    def own(watch: Watch) -> dict[int, CodeType]:
        written = (at for at, package in watch.packages.items() if not package.startswith("namedtuple_"))
        return {at: watch.codes[at] for at in written if not is_installed(watch.codes[at])}

    slopes = [each for at, each in own(derivative).items() if at not in plain.codes]
    return bool(derivative.called) and are_alike(list(own(plain).values()), slopes)


def _callers(name: str, namespace: dict[str, Any]) -> Iterator[CodeType]:
    """The functions and methods of a module that use one of its globals."""
    classes = [each for each in namespace.values() if isinstance(each, type)]
    for scope in (namespace, *map(vars, classes)) if name in namespace else ():
        for value in scope.values():
            function = value.__func__ if isinstance(value, staticmethod | classmethod) else value
            if type(function) is FunctionType and function.__globals__ is namespace:
                yield from (each for each in nested_code(function.__code__) if name in each.co_names)


def _borrowed(code: CodeType, functions: Sequence[FunctionType]) -> dict[str, CellType]:
    def scope(each: CodeType) -> tuple[str, str]:
        return each.co_filename, each.co_qualname.rpartition(".<locals>.")[0]

    used = {name for each in nested_code(code) for name in (*each.co_names, *each.co_varnames)}
    used |= {*code.co_freevars, *code.co_cellvars}
    cells: dict[str, list[CellType]] = {}
    for function in functions:
        if scope(function.__code__) == scope(code) and scope(code)[1]:
            for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
                cells.setdefault(name, []).append(cell)
    # If the enclosing function has run twice, it is not known which of its variables are this one's.
    return {
        name: found[0] for name, found in cells.items() if name not in used and len({*map(id, found)}) == 1
    }
