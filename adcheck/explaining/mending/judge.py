"""Accepts an edit only if the whole checker passes it: at the given point, and at the variations of it."""

import ast
import contextlib
import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from adcheck.backends import open_backend
from adcheck.checking import check_problem
from adcheck.checking.layout import Layout
from adcheck.checking.scene import Scene
from adcheck.checking.subject import FirstOrder
from adcheck.differences.vectors import Vector
from adcheck.explaining.mending.functions import Change
from adcheck.explaining.mending.sandbox import Codes, Sandbox, is_close
from adcheck.explaining.mending.variations import Varier, is_typed
from adcheck.options import ExpectKeys
from adcheck.problem import Problem
from adcheck.results import Check

_REACHES = ("near", "drawn", "larger", "mirrored", "smaller")
_FEWEST_POINTS = 3
_MOST_SIZES, _MOST_COUNTS, _MOST_SETTINGS = 6, 4, 8


class Variation(NamedTuple):
    problem: Problem
    # Sets a number that the function reads from a global, an attribute, a closure or a default.
    prepare: Callable[[], object] | None = None


class _Decided(BaseException):
    """Ends a check as soon as its answer is known."""


class Judge:
    def __init__(self, sandbox: Sandbox, problem: Problem, like: Check, keeps_ties: bool) -> None:
        self.sandbox, self.problem = sandbox, problem
        self.backend, self.derivative = like.backend, like.derivative
        self._reaches = ("scaled", *_REACHES) if keeps_ties else _REACHES
        self._values: dict[int, tuple[Variation, Vector | None]] = {}
        self._given = Variation(problem)
        self.varier = Varier(
            replace(problem, expect=ExpectKeys()), lambda each: self._is_defined(Variation(each))
        )

    def _value(self, variation: Variation) -> Vector | None:
        """Of the unedited function."""

        def call() -> Vector:
            if variation.prepare:
                variation.prepare()
            backend = open_backend(self.backend, variation.problem)
            with backend.session():
                return FirstOrder(backend, Layout(backend.inputs)).value

        if id(variation) not in self._values:
            self._values[id(variation)] = variation, self.sandbox.run(call, {})
        return self._values[id(variation)][1]

    def _is_defined(self, variation: Variation) -> bool:
        value, given = self._value(variation), self._value(self._given)
        if value is None or given is None or not value.size:
            return False
        return bool(np.isfinite(value).all() if np.isfinite(given).all() else np.isfinite(value).any())

    @functools.cached_property
    def variations(self) -> list[Variation]:
        varier = self.varier
        points = [each for reach in self._reaches if (each := varier.point(reach))]
        others = [
            *itertools.islice(varier.sizes(), _MOST_SIZES),
            *itertools.islice(varier.counts(), _MOST_COUNTS),
        ]
        return [Variation(each) for each in (*points[:1], *others, *points[1:])]

    @functools.cached_property
    def settings(self) -> list[Variation]:
        """One for each round number that the function's value depends on, though it is no argument."""
        setters: dict[tuple[str, float], list[Callable[[Any], None]]] = {}
        for name, value, setter in self.sandbox.state.settings:
            if math.isfinite(value) and is_typed(np.array(float(value))):
                setters.setdefault((name, value), []).append(setter)
        given = self._value(self._given)

        def that_matter() -> Iterator[Variation]:
            for (_, value), each in itertools.islice(setters.items(), 8 * _MOST_SETTINGS):
                moved = value + 1 if isinstance(value, int) else type(value)(0.83 * value or 0.13)
                variation = Variation(self.varier.problem, functools.partial(_set_all, each, moved))
                there = self._value(variation)
                if self._is_defined(variation) and not is_close(there, given):  # type: ignore[arg-type]
                    yield variation

        return list(itertools.islice(that_matter(), _MOST_SETTINGS))

    def _checked(self, variation: Variation, codes: Codes) -> tuple[Check, Vector | None] | None:
        found: list[tuple[Check, Vector | None]] = []

        def conclude(check: Check, value: Vector | None = None) -> None:
            if check.derivative == self.derivative:
                found.append((check, value))
                raise _Decided

        def observe(scene: Scene) -> None:
            conclude(scene.check, scene.first.value if scene.first else None)

        def run() -> None:
            if variation.prepare:
                variation.prepare()
            with contextlib.suppress(_Decided):
                check_problem(variation.problem, self.backend, observe, conclude)

        self.sandbox.run(run, codes, seconds=math.inf)
        return found[0] if found else None

    def _passes(self, variation: Variation, codes: Codes) -> bool | None:
        """None where the variation says nothing either way."""
        check, value = self._checked(variation, codes) or (None, None)
        if check is None:
            return False
        if check.status == "pass" and not self.sandbox.ran(codes):
            return None
        if check.status == "pass":
            if variation.problem.against is not None:
                return True  # its value has been compared too
            expected = self._value(variation)
            return value is not None and expected is not None and is_close(value, expected)
        if check.status == "inconclusive":
            return None
        # The derivative may be written for one size or one domain only. Then it breaks as it did before.
        if check.failure or not all(math.isfinite(each.got) for each in check.mismatches):
            before, _ = self._checked(variation, {}) or (check, None)
            return None if before is not check and _breakage(before) == _breakage(check) else False
        return False

    def spoils_nothing(self, problem: Problem, codes: Codes) -> bool:
        """Whether the derivative passes, and every other check that passed still does."""

        def passed(codes: Codes) -> dict[str, bool]:
            checks = self.sandbox.run(lambda: check_problem(problem, self.backend), codes, seconds=math.inf)
            return {
                each.derivative: each.status == "pass"
                for each in checks or ()
                if each.reason != "missing rule"
            }

        after = passed(codes)
        if not after.get(self.derivative):
            return False
        return all(after.values()) or all(after.get(name) for name, was in passed({}).items() if was)

    def points_passed(self, codes: Codes) -> int:
        """How many other points the edit passes at. 0 if it fails at any, or too few could be checked."""
        passed = 0
        for variation in self.variations:
            passes = self._passes(variation, codes)
            if passes is False:
                self.variations.insert(0, self.variations.pop(_position(self.variations, variation)))
                return 0
            passed += bool(passes)
        return passed if passed >= _FEWEST_POINTS and self._passes(self._given, codes) else 0

    def holds_for_other_settings(self, codes: Codes) -> bool:
        return all(self._passes(each, codes) is not False for each in self.settings)


def _position(items: Sequence[Any], item: Any) -> int:
    return next(at for at, each in enumerate(items) if each is item)


def _set_all(setters: Sequence[Callable[[Any], None]], value: float) -> None:
    for setter in setters:
        setter(value)


def _breakage(check: Check) -> Any:
    return (
        check.failure.headline if check.failure else all(math.isfinite(each.got) for each in check.mismatches)
    )


def changes_a_number(changes: Sequence[Change]) -> bool:
    """A size counts as one, since it may stand for a setting that has the same value."""

    def numbers(node: ast.AST) -> Counter[Any]:
        leaves = (getattr(each, "id", None) or getattr(each, "attr", None) for each in ast.walk(node))
        literals = (each.value for each in ast.walk(node) if isinstance(each, ast.Constant))
        return Counter([*literals, *(each for each in leaves if each in ("len", "shape", "size", "numel"))])

    return any(numbers(each.old) != numbers(each.new) for each in changes)
