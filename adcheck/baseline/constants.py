"""All that a check's arguments and functions hold besides its inputs. Any of it may choose the path."""

import functools
import inspect
import re
from collections.abc import Collection, Iterator
from types import FunctionType
from typing import Any

import numpy as np
from msgspec.structs import replace

from adcheck.backends.base import Backend, parameters_of
from adcheck.backends.detection import with_real_parameters
from adcheck.backends.framework import Framework
from adcheck.baseline.arguments import agree, reading_of
from adcheck.baseline.state import CODE, ENTRIES, MERGED, NAME, PRESENT, TEXT, Parts, Walk
from adcheck.contents import Label
from adcheck.fingerprint import WITH_AUTHORS, WITH_REACH, Fingerprint, Readings
from adcheck.options import HAND_WRITTEN
from adcheck.problem import Argument, Problem
from adcheck_engine.extend import is_differentiable

_PRESENT = reading_of([PRESENT])
_NAMESPACES = [reading_of([np.array(Label.of(name))]) for name in ("Namespace", "SimpleNamespace")]
_FIELD = re.compile(r"\.(?!__)\w+")
_WITH_ITEMS = 2  # the first edition that looked at all items and overrides


class Constants:
    def __init__(self, problem: Problem, backend: Backend) -> None:
        self._problem, self._backend = problem, backend
        self._inputs = set(map(id, backend.originals if isinstance(backend, Framework) else ()))
        # With brackets, so that no argument has the same label.
        self._functions = {
            f"<{key}>": each
            for key in ("function", *HAND_WRITTEN)
            if callable(each := getattr(problem, key)) and type(each) is not FunctionType
        }
        self._given = {each.name: self._of(each) for each in problem.arguments}
        self._own = self._of_functions()

    def readings(self) -> Readings:
        return {label: pair for each in (*self._given.values(), self._own) for label, pair in each.items()}

    def restless(self) -> set[str]:
        """The fields that the calls since then have changed, such as a counter or a cache."""
        pairs = [(self._own, self._of_functions())] + [
            (self._given[each.name], self._of(each))
            for each in self._problem.arguments
            if any("." in label for label in self._given[each.name])
        ]
        return {
            _field_of(label)
            for given, later in pairs
            for label in given.keys() | later.keys()
            if given.get(label) != later.get(label)
        }

    def overrides(self) -> list[str]:
        """The arguments that stand in place of another default, or may do so since they go to `**kwargs`."""
        given = [each for each in self._problem.arguments if self._given[each.name]]
        found = list(self._overriding(self._problem.function, given))
        for label, function in self._functions.items():
            if isinstance(function, functools.partial):
                bound = [
                    Argument(name=key, value=value, differentiated=False, by_name=True)
                    for key, value in function.keywords.items()
                    if self._own.get(f"{label}.{key}") != _PRESENT
                ]
                found += [f"{label}.{name}" for name in self._overriding(function.func, bound)]
        return found

    def _overriding(self, function: Any, given: list[Argument]) -> Iterator[str]:
        parameters = parameters_of(with_real_parameters(function)) if given else {}
        for each in given:
            if each.name not in parameters:
                yield from [each.name] * each.by_name
            elif (default := parameters[each.name].default) is not inspect.Parameter.empty:
                usual = self._of(Argument(name=each.name, value=default, differentiated=False))
                is_bound = function is not self._problem.function
                if usual != (self._of(each) if is_bound else self._given[each.name]):
                    yield each.name

    def _of(self, argument: Argument) -> Readings:
        if argument.differentiated and self._is_input(argument.value):
            return {}
        walk = Walk(self._backend, self._is_input if argument.differentiated else None)
        return _readings(walk.of_constant(argument.name, argument.value))

    def _of_functions(self) -> Readings:
        if not self._functions:
            return {}
        walk = Walk(self._backend)  # one for all, so that an object with several of them is read once
        return _readings(part for each in self._functions.items() for part in walk.of_function(*each))

    def _is_input(self, leaf: Any) -> bool:
        """A framework takes some floats for constants, such as a tensor that requires no gradient."""
        return id(leaf) in self._inputs if isinstance(self._backend, Framework) else is_differentiable(leaf)


def _readings(parts: Parts) -> Readings:
    arrays: dict[str, list[np.ndarray]] = {}
    for label, array in parts:
        arrays.setdefault(label, []).append(array)
    return {label: reading_of(each) for label, each in arrays.items()}


def without(readings: Readings, fields: Collection[str]) -> Readings:
    return {
        label: pair for label, pair in readings.items() if not any(_is_in(label, each) for each in fields)
    }


def identifying(readings: Readings) -> Readings:
    return {label: pair for label, pair in readings.items() if label.endswith((NAME, CODE))}


def constant_changes(was: Fingerprint, now: Fingerprint, at: str, if_renamed: str) -> Iterator[str]:
    """One that was renamed has not changed. A new one may only spell out what the code had."""
    if min(was.edition, now.edition) < WITH_REACH:
        was, now = (
            replace(each, constants={k: pair for k, pair in each.constants.items() if not k.endswith(TEXT)})
            for each in (was, now)
        )
    old, new = was.constants, now.constants
    added = [label for label in new if label not in old]
    differing = []
    for label, reading in old.items():
        if same := [each for each in ([label] if label in new else added) if agree(reading, new[each])]:
            if label not in new:
                added.remove(same[0])
        else:
            differing.append(label)
    changed: dict[str, list[str]] = {}
    for label in differing:
        if not (_is_the_same_code(label, old, differing) or _may_go(label, was, now)):
            changed.setdefault(_root(label), []).append(label)
    for labels in changed.values():
        if replaced := next((each for each in labels if each.endswith(NAME) and each in new), ""):
            yield f"the constant `{_shown(replaced)}`{at} has another class or function"
        else:
            hint = if_renamed if labels[0] not in new and labels[0].isidentifier() and added else ""
            shown = _shown(labels[0].removesuffix(ENTRIES).removesuffix(TEXT))
            yield f"the constant `{shown}`{at} is not the recorded one{hint}"
    if not changed and was.edition >= _WITH_ITEMS:
        # An older edition read other fields, so it cannot tell which of those are new.
        is_current = min(was.edition, now.edition) >= WITH_AUTHORS
        yield from _additions([each for each in added if is_current or not _FIELD.search(each)], was, now, at)


def _is_the_same_code(label: str, old: Readings, differing: Collection[str]) -> bool:
    """A class or function may be edited or renamed. After both, nothing tells it from another."""
    code = label.removesuffix(NAME) + CODE
    return label.endswith(CODE) or (label.endswith(NAME) and code in old and code not in differing)


def _may_go(label: str, was: Fingerprint, now: Fingerprint) -> bool:
    """What was not compared may, and so may a field that its class no longer takes."""
    old, new, is_older = was.constants, now.constants, was.edition < min(now.edition, WITH_AUTHORS)

    def remains(holder: str) -> bool:
        return any(_is_in(each, holder) for each in new)

    if (agree(old[label], _PRESENT) and not remains(label)) or (is_older and label + MERGED in new):
        return True
    for field in _FIELD.finditer(label):
        owner, whole = label[: field.start()], label[: field.end()]
        if not remains(whole):
            is_chosen = whole in was.overrides or old.get(owner + NAME) in _NAMESPACES
            return not is_chosen and (is_older or owner.startswith("<") or remains(owner))
    return False


def _additions(added: list[str], was: Fingerprint, now: Fingerprint, at: str) -> Iterator[str]:
    old = was.constants
    for label in added:
        label = label.removesuffix(NAME).removesuffix(TEXT)
        # A new field is one that the class did not have, but a new key may be one that the code looks for.
        holder = label.rpartition("[")[0] if label.endswith("]") else None
        override = next((each for each in now.overrides if _is_in(label, each)), None)
        if holder and any(each == holder or each.startswith(f"{holder}[") for each in old):
            yield f"the constant `{holder}`{at} has the new item `{label}`"
        elif override and not any(_is_in(each, override) for each in old):
            yield f"the new constant `{override}`{at} overrides a default, so another path may be checked"


def _shown(label: str) -> str:
    return label.removesuffix(NAME).removesuffix(MERGED)


def _is_in(label: str, holder: str) -> bool:
    return label == holder or label.startswith((f"{holder}.", f"{holder}["))


def _field_of(label: str) -> str:
    """`a.log` for `a.log[3]`: how many items a call leaves in a container is no more steady than they are."""
    owner, dot, field = _shown(label.removesuffix(CODE)).rpartition(".")
    return owner + dot + field.partition("[")[0] if dot else field


def _root(label: str) -> str:
    return label.partition(".")[0].partition("[")[0]
