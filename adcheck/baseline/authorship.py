"""Whose code makes a claim: which custom rules run, and whether a hand-written derivative is automatic."""

import functools
import inspect
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from types import CodeType, FrameType, FunctionType
from typing import Any

from adcheck.backends import registry
from adcheck.backends.base import Backend, CustomRule, Function, intercepted
from adcheck.baseline.authors import Authors
from adcheck.baseline.claims import take_a_product
from adcheck.baseline.identity import identity_of
from adcheck.baseline.overwriting import Overwrites
from adcheck.baseline.returns import form_of
from adcheck.checking.subject import FirstOrder
from adcheck.fingerprint import Identity
from adcheck_engine.extend import Audit, auditing, is_infrastructure, nested_code, package_of
from adcheck_engine.structures import cell_contents

_OWN_DIFFERENTIATORS = (
    "adcheck_engine.tracing.Trace.",
    "adcheck_engine.compiled.",
    "adcheck_engine.source.",
)
_KERNEL = "the kernel itself"
_MATHEMATICS = ("scipy", "numba", "einops", "opt_einsum", "pandas")  # a formula uses these, and checks none
_MOST_WRAPPERS = 16
_WATCHED_CALL = 2  # the first may import and compile, depending on what ran before


def identities(rules: Sequence[CustomRule], names: Sequence[str]) -> list[Identity]:
    """Of the check's `names`, those that are not among `rules` have no code to go by."""
    known = {each.name for each in rules}
    found = [identity_of(*each) for each in rules] + [
        Identity(each, 0) for each in names if each not in known
    ]
    return sorted(set(found))


def engine_rules(first: FirstOrder, derivative: str) -> list[CustomRule]:
    with auditing(audit := Audit()), suppress(Exception):  # its check has reported that
        take_a_product(first, derivative)
    return [CustomRule(name, code) for code, name in audit.code.items()]


def trusted_by(plain: FirstOrder, derivative: str, kernel: Any) -> list[Identity]:
    """The code that a plain version should not lean on, since nothing checks it there."""
    backend = plain.backend
    if registry.get(backend.name).uses_engine:
        rules = engine_rules(plain, derivative)
    else:
        if not backend.problem.has_mode("reverse"):
            with suppress(Exception):  # torch shows its custom operations in a graph alone
                backend.linearize("gradient", plain.values(), plain.output.example)
        rules = backend.custom_code()
    return identities(rules, [_KERNEL] if _calls(plain, kernel) else [])


def _calls(caller: FirstOrder, callee: Any) -> bool:
    """Only a function's code tells it from others. A closure's or a method's is shared."""
    function = inspect.unwrap(callee)
    if not isinstance(function, FunctionType) or function.__closure__:
        return False
    entered: set[int] = set()
    _profiled(lambda frame, *_: entered.add(id(frame.f_code)), caller.backend.function, *caller.values())
    return id(function.__code__) in entered


def _profiled(note: Callable[[FrameType, str, Any], None], code: Function, *arguments: Any) -> Any:
    profiler: Any = sys.getprofile()
    sys.setprofile(note)
    try:
        return code(*arguments)
    finally:
        sys.setprofile(profiler if callable(profiler) else None)
        if profiler and not callable(profiler):  # cProfile's, before Python 3.12
            profiler.enable()


class Watch:
    """Sees what one hand-written derivative returns and overwrites, and whether it differentiates."""

    def __init__(self, backend: Backend, derivative: str, places: Sequence[int]) -> None:
        """`places` are those of the inputs in the recorded order."""
        self._backend, self._derivative, self._places = backend, derivative, places
        self.form, self.authors = "", Authors()
        self._top: FrameType | None = None  # the one that makes the watched call
        self.overwrites: list[str] = []
        self._calls, self._has_seen = 0, False
        theirs = (name for each in registry.imported_frameworks() for name in each.differentiators)
        self._differentiators = (*_OWN_DIFFERENTIATORS, *theirs)
        self._frameworks = {name for each in registry.frameworks() for name in each.packages}
        self._met: dict[int, object] = {}
        backend.run_claim = self._run

    def conclude(self, first: FirstOrder) -> bool:
        """Makes the call itself if measuring has not."""
        with suppress(Exception):  # its check has reported that
            for _ in range(_WATCHED_CALL - self._calls):
                take_a_product(first, self._derivative)
        self._backend.run_claim = operator.call
        self._look_inside([getattr(self._backend.problem, self._derivative, None)])
        return self._has_seen

    def _run(self, claim: Function, *arguments: Any) -> Any:
        self._calls += 1
        if self._calls == 1:
            return self._run_first(claim, arguments)
        if self._calls != _WATCHED_CALL:
            return claim(*arguments)
        self._top = inspect.currentframe()
        try:
            return _profiled(self._note, claim, *arguments)
        finally:
            self._top = None

    def _run_first(self, claim: Function, arguments: Sequence[Any]) -> Any:
        if not callable(getattr(self._backend.problem, self._derivative)):  # the function returns it
            result = claim(*arguments)
            self.form = form_of(result[-1]) if isinstance(result, tuple | list) and result else ""
            return result
        count = len(self._places)
        watch = Overwrites(arguments[:count], self._places, arguments[count:])
        result = intercepted(claim, watch.run)(*arguments)
        self.form, self.overwrites = form_of(result), sorted(watch.found)
        return result

    def _note(self, frame: FrameType, event: str, _: object) -> None:
        if event == "call" and self._is_new(frame.f_code):
            self._note_code(frame.f_code, frame.f_globals)
            if self._is_the_users(frame.f_globals):
                if package_of(frame.f_globals) not in _MATHEMATICS:
                    self.authors.note(frame, self._top)
                self._look_inside(_named_by(frame.f_code, {**frame.f_globals, **frame.f_locals}))

    def _note_code(self, code: CodeType, namespace: dict[str, Any]) -> None:
        self._has_seen |= f"{namespace.get('__name__')}.{code.co_qualname}".startswith(self._differentiators)

    def _look_inside(self, values: Iterable[Any]) -> None:
        """A compiled function runs no Python, so what it was compiled from is read instead."""
        for each in values:
            value = each.func if type(each) is functools.partial else each
            if (
                callable(value)
                and not isinstance(value, FunctionType)
                and "__wrapped__" in _attributes(value)
            ):
                self._read(value)

    def _read(self, value: Any) -> None:
        for _ in range(_MOST_WRAPPERS):
            if isinstance(value, FunctionType) and self._is_new(value):
                self._note_code(value.__code__, value.__globals__)
                for each in filter(callable, self._callees(value)):
                    self._read(each)
            if (value := _attributes(value).get("__wrapped__")) is None:
                return

    def _callees(self, function: FunctionType) -> Iterable[Any]:
        """Of a framework's wrapper, only what it wraps."""
        if self._is_the_users(function.__globals__):
            return _named_by(function.__code__, function.__globals__ | _closure_of(function))
        return _closure_of(function).values()

    def _is_the_users(self, namespace: dict[str, Any]) -> bool:
        package = package_of(namespace)
        return not (package in self._frameworks or is_infrastructure(package))

    def _is_new(self, value: object) -> bool:
        is_new = id(value) not in self._met
        self._met[id(value)] = value
        return is_new


def _named_by(code: CodeType, scope: dict[str, Any]) -> Iterator[Any]:
    """Its variables, and those of their attributes that it mentions."""
    names = {name for each in nested_code(code) for name in each.co_names}
    for name in names.union(code.co_varnames, code.co_freevars) & scope.keys():
        attributes = _attributes(scope[name])
        yield from (scope[name], *(attributes[each] for each in names if each in attributes))


def _closure_of(function: FunctionType) -> dict[str, Any]:
    contents = map(cell_contents, function.__closure__ or ())
    return dict(zip(function.__code__.co_freevars, contents, strict=True))


def _attributes(value: Any) -> Any:
    """Without running any code of the value's."""
    try:
        return object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
