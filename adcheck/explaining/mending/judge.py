"""Accepts an edit only if the whole checker passes it: at the given point, and at the variations of it."""

import contextlib
import functools
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from msgspec.structs import replace

from adcheck.backends import open_backend
from adcheck.checking import check_problem
from adcheck.checking.layout import Layout
from adcheck.checking.scene import Scene
from adcheck.checking.subject import FirstOrder
from adcheck.differences.vectors import Vector
from adcheck.explaining.mending import modes
from adcheck.explaining.mending.accounting import Accounts
from adcheck.explaining.mending.branches import Branches
from adcheck.explaining.mending.data import Data
from adcheck.explaining.mending.details import details
from adcheck.explaining.mending.functions import Candidate
from adcheck.explaining.mending.gates import Gates, Side
from adcheck.explaining.mending.literals import retyped
from adcheck.explaining.mending.options import other_keys, other_kinds
from adcheck.explaining.mending.readings import Readings
from adcheck.explaining.mending.sandbox import Codes, Sandbox, is_close
from adcheck.explaining.mending.state import is_installed
from adcheck.explaining.mending.target import Target
from adcheck.explaining.mending.unrun import unrun
from adcheck.explaining.mending.variations import (
    Setters,
    Variation,
    Varier,
    assigned,
    is_typed,
    moves_of,
)
from adcheck.options import ExpectKeys
from adcheck.problem import Argument, Problem
from adcheck.results import Check
from adcheck_engine.structures import leaves

_REACHES = ("near", "drawn", "larger", "mirrored", "smaller")
_FEWEST_POINTS = 3
_MOST_SIZES, _MOST_COUNTS, _MOST_SETTINGS, _MOST_REDRAWS = 6, 4, 8, 8
_MOST_VARIABLES = 6
_BESIDE = 0.9


class _Decided(BaseException):
    """Ends a check as soon as its answer is known."""


class Judge:
    def __init__(
        self,
        sandbox: Sandbox,
        problem: Problem,
        like: Check,
        keeps_ties: bool,
        other_inputs: Sequence[Problem],
    ) -> None:
        self.sandbox, self.problem = sandbox, problem
        self.backend, self.derivative = like.backend, like.derivative
        self._is_second_order_of_a_rule = (
            like.derivative in ("hessian", "cotangent") and not problem.derivatives
        )
        self._reaches = ("scaled", *_REACHES) if keeps_ties else _REACHES
        self._values: dict[int, tuple[Variation, Vector | None]] = {}
        self._unedited: dict[tuple[int, int], bool] = {}
        self._given, self._other_problems = Variation(problem), other_inputs
        self.accounts = Accounts(sandbox.plain.codes.values())
        self.varier = Varier(
            replace(problem, expect=ExpectKeys()), lambda each: self._is_defined(Variation(each))
        )

        self.varier_of_inputs = Varier(self.varier.problem, self.varier.runs, moves_constants=False)

    def _call(self, variation: Variation) -> Vector | None:
        """The value of the unedited function."""

        def call() -> Vector:
            with variation.setting():
                backend = open_backend(self.backend, variation.problem)
                with backend.session():
                    return FirstOrder(backend, Layout(backend.inputs)).value

        return self.sandbox.run(call, {}, is_sealed=variation.is_switched)

    def _value(self, variation: Variation) -> Vector | None:
        if id(variation) not in self._values:
            self._values[id(variation)] = variation, self._call(variation)
        return self._values[id(variation)][1]

    def _is_defined(self, variation: Variation) -> bool:
        value, given = self._value(variation), self._value(self._given)
        if value is None or given is None or not value.size:
            return False
        return bool(np.isfinite(value).all() if np.isfinite(given).all() else np.isfinite(value).any())

    @functools.cached_property
    def variations(self) -> list[Variation]:
        return self._variations_by(self.varier)

    @functools.cached_property
    def _with_the_given_constants(self) -> list[Variation]:
        return self._variations_by(self.varier_of_inputs)

    def _variations_by(self, varier: Varier) -> list[Variation]:
        points = [each for reach in self._reaches if (each := varier.point(reach))]
        others = [
            *itertools.islice(varier.sizes(), _MOST_SIZES),
            *itertools.islice(varier.counts(), _MOST_COUNTS),
            *itertools.islice(varier.orders(), _MOST_COUNTS),
            *itertools.islice(varier.far(), _MOST_COUNTS * varier.moves_constants),
        ]
        return [
            *map(Variation, (*points[:1], *others, *points[1:])),
            *(each for each in (*self._other_inputs, *self._switches) if self._passed_before(each)),
            *(() if self._has_twin_arrays else self._redraws),
        ]

    @functools.cached_property
    def extensions(self) -> list[Variation]:
        """What the function takes, though its derivative may never have been meant for it."""
        # Compiled code may trust the number of axes. Axes of one length are told apart at another size.
        varier = self.varier
        sized = next(varier.sizes(), None) if varier.has_equal_axes else None
        varier = Varier(sized, varier.runs) if sized else varier
        stacked = None if self.sandbox.tap.has_guarded else varier.stacked()
        kinds: dict[str, Iterable[Variation]] = {
            "one more axis": [Variation(stacked)] if stacked else [],
            "other sizes of the arrays that it reads": itertools.islice(
                self._resized_variables(), _MOST_SIZES
            ),
        }
        if self.varier.has_unit_sums:  # the function may then take another axis for the one that sums to 1
            kinds[""] = kinds.pop("one more axis")
        found = [each._replace(what=what) for what, variations in kinds.items() for each in variations]
        far = (each for each, _ in self._far_points)
        named = (each for each in (*self._other_inputs, *self._switches) if each.what)
        wrong = (each._replace(is_a_value=True) for each in named if not self._passed_before(each))
        return [*far, *wrong, *found, *self._data.variations, *self._data.unstructured, *self._widened()]

    @functools.cached_property
    def _other_inputs(self) -> list[Variation]:
        """A rule also answers for the arguments that this program keeps constant."""
        found = (
            Variation(problem, what=f"`{each.name}` as the input", is_another_input=True)
            for problem in self._other_problems
            for each in problem.arguments
            if each.differentiated
        )
        return list(filter(self._is_defined, found))

    def _claim(self, variation: Variation) -> Vector:
        with variation.setting(), contextlib.ExitStack() as sessions:
            return Target(variation.problem, self.backend, self.derivative, None, sessions).claim()

    @functools.cached_property
    def _branches(self) -> Branches:
        return Branches(self.sandbox, self.varier, self._variables, self._claim)

    @functools.cached_property
    def _far_points(self) -> list[tuple[Variation, Side]]:
        """A branch may only guard against overflow, and the derivative be meant to ignore it."""
        return [
            (each._replace(what=str(side), is_a_value=True, is_a_branch=True), side)
            for each, side in self._branches.beyond([self._given, *self.variations], self._is_defined)
        ]

    def unrun(self, edit: Candidate) -> list[str]:
        edited = {each.function for each in edit.changes}
        functions = [each for each in self.sandbox.functions if each in edited or not is_installed(each.code)]
        return unrun(self.sandbox, functions, [self._given, *self.variations, *self.extensions], self._claim)

    def untried(self, codes: Codes) -> list[Side]:
        """The branches in which the edit got no verdict."""
        undecided = [side for each, side in self._far_points if self._passes(each, codes) is None]
        return [*undecided, *self._branches.untaken]

    @functools.cached_property
    def _readings(self) -> Readings:
        return Readings(self.sandbox, lambda each: self._call(each) is not None)

    def fixed_counts(self, factor: Fraction) -> dict[str, int]:
        """The counts in the data that divide the factor or its inverse, and that no variation changes."""
        return self._readings.fixed_counts(factor, [self._given, *self.variations, *self.extensions])

    @functools.cached_property
    def _data(self) -> Data:
        """Near the given point, where an input of 0 may hide the data, or a cache hold the value."""
        points = (
            Variation(each, is_switched=True) for each in (self.varier.scaled(1.0), self.varier.problem)
        )
        base = next(filter(self._is_defined, points), self._given)
        found = details(self.sandbox, base.problem)
        data = Data(found, base, lambda each: self._value(each) if self._is_defined(each) else None)
        beside = Variation(self.varier.scaled(_BESIDE), is_switched=base.is_switched)
        others = [*data.variations, *self.settings, *self.variations]
        data.add(self._readings.details(base, beside, others), may_be_twins=False)
        return data

    def unvaried(self, edit: Candidate) -> list[str]:
        """The data that could not be varied, and that the edit may lean on."""
        unvaried = () if edit.only_turns_a_sign else self._data.unvaried
        return [*unvaried, *(self._data.frozen if edit.may_freeze_a_number else ())]

    def unconfirmed(self, codes: Codes) -> list[Variation]:
        """The other data that the edit fails with. The derivative may refuse a stand-in for a function."""
        verdicts = ((each, self._passes(each, codes)) for each in self._data.variations if each.is_a_value)
        return [
            each for each, passes in verdicts if passes is False or (not passes and each.data == "opaque")
        ]

    def _sealed_claim(self, codes: Codes, variation: Variation) -> Vector | None:
        return self.sandbox.run(lambda: self._claim(variation), codes, is_sealed=True)

    def _twins(self, codes: Codes) -> Iterator[tuple[str, Variation]]:
        return self._data.twins(*(functools.partial(self._sealed_claim, each) for each in ({}, codes)))

    def twin(self, codes: Codes) -> str:
        """Data that the derivative reads, both with the edit and without, and the function does not."""
        return next((name for name, _ in self._twins(codes)), "")

    def suits_a_stale_twin(self, edit: Candidate, codes: Codes, best: Candidate | None) -> bool:
        """Whether it brings in data to make up for a twin, which the variations leave as it was.

        A right derivative that needs `var` fails when `sigma` alone is varied. So it is no merit to pass
        there: not in all such variations, and not against an edit that only rearranges its line.
        """
        varied = {
            word for each in self._data.variations for word in re.findall(r"\w+", each.what.split("`")[1])
        }
        if varied.isdisjoint(edit.new_operands - {"self"}):
            return False
        if not any(self._passes(each, codes) is False for _, each in self._twins(codes)):
            return False
        return bool(best and best.only_rearranges) or not self.unconfirmed(codes)

    @functools.cached_property
    def _ignored_constants(self) -> list[Variation]:
        """Each moves one that the function is passed, and does not read."""
        varier = Varier(self.varier.problem, self.varier.runs)
        nudged = map(Variation, itertools.islice(varier.nudged(), 4 * _MOST_SETTINGS))
        return [each for each in nudged if not self._moves_the_value(each)]

    def takes_both_ways(self, edit: Candidate, codes: Codes) -> bool:
        """Whether each test that the edit brings in comes out both ways, at points where it passes."""
        gates = Gates.of_edit(self.sandbox, edit)
        taken: set[Side] = set()
        for each in (self._given, *self.variations, *self.settings, *self.extensions) if gates.gates else ():
            sides = gates.taken(functools.partial(self._claim, each), each.is_switched)
            if sides - taken and self._passes(each, codes):
                taken |= sides
            if len(taken) == 2 * len(gates.gates):
                break
        return all(Side(gate, outcome) in taken for gate in gates.met for outcome in (True, False))

    def _first_defined(self, variations: Iterable[Variation]) -> Iterator[Variation]:
        """Unless it leaves the function's value as it is."""
        return filter(self._moves_the_value, itertools.islice(filter(self._is_defined, variations), 1))

    @functools.cached_property
    def _variables(self) -> list[tuple[Any, Setters]]:
        """The arrays that the function reads without being passed them."""
        passed = {id(leaf) for each in self.problem.arguments for _, leaf in leaves(each.value)}
        return [each for at, each in self.sandbox.state.arrays.items() if at not in passed]

    def _with_variables(self) -> tuple[Varier, Callable[[Problem], Variation]]:
        """They are resized as if they were arguments, so that `X` and `y` lose the same rows.

        The second makes a variation of what the first gives.
        """
        problem, variables = self.varier.problem, self._variables[:_MOST_VARIABLES]
        count = len(problem.arguments)

        def split(whole: Problem) -> Variation:
            pairs = zip(variables, whole.arguments[count:], strict=True)
            changes = [(setters, new.value) for (old, setters), new in pairs if new.value is not old]
            own = replace(whole, arguments=whole.arguments[:count])
            return Variation(own, functools.partial(assigned, changes), data="measured" if changes else None)

        names = {id(value): name for name, value, _ in self.sandbox.state.variables}
        added = [
            Argument(name=names.get(id(each), ""), value=each, differentiated=False) for each, _ in variables
        ]
        whole = replace(problem, arguments=[*problem.arguments, *added])
        return Varier(whole, lambda each: self._moves_the_value(split(each))), split

    def _resized_variables(self) -> Iterator[Variation]:
        varier, split = self._with_variables()
        runs, varier.runs = varier.runs, lambda each: bool(split(each).data) and runs(each)
        return map(split, varier.sizes() if self._variables else ())

    def _widened(self) -> Iterator[Variation]:
        varier, split = self._with_variables()
        for names, problem in itertools.islice(varier.widened(), _MOST_SIZES):
            what = f"a longer axis for that of length 1 in {names}"
            yield split(problem)._replace(what=what, is_a_value=True, data="structure")

    def _moves_the_value(self, variation: Variation) -> bool:
        there, given = self._value(variation), self._value(self._given)
        return self._is_defined(variation) and not is_close(there, given)  # type: ignore[arg-type]

    @functools.cached_property
    def _redraws(self) -> list[Variation]:
        return [Variation(each) for each in itertools.islice(self.varier.redrawn(), _MOST_REDRAWS)]

    @functools.cached_property
    def _has_twin_arrays(self) -> bool:
        """An array that the function ignores may be made from another, as an inverse permutation is."""
        moved: dict[str, bool] = {}
        for each in self._redraws:
            pairs = zip(each.problem.arguments, self.problem.arguments, strict=True)
            for name in (new.name for new, old in pairs if new.value is not old.value):
                moved[name] = moved.get(name, False) or self._moves_the_value(each)
        return not all(moved.values())

    @functools.cached_property
    def _switches(self) -> list[Variation]:
        """The other branches: each boolean flipped, and each mode that the code asks about.

        A flag inside a library that is only a tool has no `what`, since the user never meets it.
        """
        tap, known = self.sandbox.tap, modes.by_name(self.sandbox.functions)
        found = [
            Variation(each, is_switched=True, what=f"`{name}` set to {value!r}")
            for name, value, each in self.varier.switched(known)
        ]
        found += other_keys(self.sandbox, self.varier.problem)
        # A string that is no argument may come from anywhere, so it is changed where it is tested.
        passed = {(each.name, each.value) for each in self.problem.arguments if type(each.value) is str}
        swaps = {
            (old, new): name
            for name, old in sorted(tap.met - passed)
            for new in known.get(name, ())
            if new is not None
        }
        for (old, new), name in sorted(swaps.items()):
            swap = functools.partial(assigned, [([functools.partial(setattr, tap, "modes")], {old: new})])
            found.append(
                Variation(self.varier.problem, swap, is_switched=True, what=f"`{name}` set to {new!r}")
            )
        own = {name for name, _, _ in self.sandbox.state.variables}
        for each in self.sandbox.functions:
            own.update(each.code.co_varnames, each.code.co_names)
        for (name, value), setters in itertools.islice(self.sandbox.state.flags.items(), 8 * _MOST_SETTINGS):
            flip = functools.partial(assigned, [(setters, not value)])
            what = f"`{name}` set to {not value}" if name in own else ""
            found.append(Variation(self.varier.problem, flip, is_switched=True, what=what))
        options = (
            each
            for guesses in other_kinds(self.sandbox, self.varier.problem)
            for each in self._first_defined(filter(self._keeps_the_shape, guesses))
        )
        return [
            *itertools.islice(filter(self._moves_the_value, found), _MOST_SETTINGS),
            *itertools.islice(options, _MOST_SETTINGS),
        ]

    def _keeps_the_shape(self, variation: Variation) -> bool:
        return np.shape(self._value(variation)) == np.shape(self._value(self._given))  # type: ignore[arg-type]

    def _passed_before(self, variation: Variation) -> bool:
        key = id(variation.problem), id(variation.setting)
        if key not in self._unedited:
            self._unedited[key] = bool(self._passes(variation, {}))
        return self._unedited[key]

    @functools.cached_property
    def settings(self) -> list[Variation]:
        """One for each round number that the function's value depends on, though it is no argument."""
        setters: dict[tuple[str, float], list[Callable[[Any], None]]] = {}
        for name, value, setter in self.sandbox.state.settings:
            if math.isfinite(value) and is_typed(np.array(float(value))):
                setters.setdefault((name, value), []).append(setter)

        literals = self.sandbox.literals
        moves: list[list[Any]] = [
            [functools.partial(retyped, functions, value, new) for new in moves_of(value)]
            for value, functions in literals
        ]
        moves += [
            [functools.partial(assigned, [(each, new)]) for new in moves_of(value)]
            for (_, value), each in setters.items()
        ]
        found = (
            self._first_defined(Variation(self.varier.problem, each) for each in others)
            for others in moves[: 8 * _MOST_SETTINGS]
        )
        return list(itertools.islice(itertools.chain.from_iterable(found), _MOST_SETTINGS))

    def _checked(self, variation: Variation, codes: Codes) -> tuple[Check, Vector | None] | None:
        watched = ("gradient",) if codes and self._is_second_order_of_a_rule else ()
        found: list[tuple[Check, Vector | None]] = []

        def conclude(check: Check, value: Vector | None = None) -> None:
            # A Hessian is checked after the gradient, which an edit may not spoil either.
            if check.derivative == self.derivative or (
                check.status == "fail" and check.derivative in watched
            ):
                found.append((check, value))
                raise _Decided

        def observe(scene: Scene) -> None:
            conclude(scene.check, scene.first.value if scene.first else None)

        def run() -> None:
            with variation.setting(), contextlib.suppress(_Decided):
                check_problem(variation.problem, self.backend, observe, conclude)

        self.sandbox.run(run, codes, seconds=math.inf, is_sealed=variation.is_switched)
        return found[0] if found else None

    def _passes(self, variation: Variation, codes: Codes) -> bool | None:
        """None where the variation says nothing either way."""
        check, value = self._checked(variation, codes) or (None, None)
        if check is None or check.derivative != self.derivative:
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
        gives_none = not check.failure and not any(each.got for each in check.mismatches)
        if variation.is_another_input and gives_none and codes and not self._passed_before(variation):
            return None  # a rule need not have a derivative for its data
        # The derivative may be written for one size or one domain only. Then it breaks as it did before.
        if variation.data != "structure" and (check.failure or not _is_finite(check)):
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

    def is_passed_a_twin(self, codes: Codes) -> bool:
        """A constant that only the derivative reads, as `1 / t` beside `t`. They cannot be moved in step."""
        claims = (self._sealed_claim(codes, each) for each in (self._given, *self._ignored_constants))
        given = next(claims) if self._ignored_constants else None
        return given is not None and any(each is not None and not is_close(each, given) for each in claims)

    def points_passed(self, codes: Codes, keeps_constants: bool = False) -> int:
        """How many other points the edit passes at. 0 if it fails at any, or too few could be checked."""
        passed, variations = 0, self._with_the_given_constants if keeps_constants else self.variations
        for variation in variations:
            passes = self._passes(variation, codes)
            if passes is False:
                variations.insert(0, variations.pop(_position(variations, variation)))
                return 0
            passed += bool(passes)
        return passed if passed >= _FEWEST_POINTS and self._passes(self._given, codes) else 0

    def shortfalls(self, codes: Codes) -> set[int]:
        """The positions of the `extensions` that the edit fails at."""
        return {at for at, each in enumerate(self.extensions) if self._passes(each, codes) is False}

    def doubts(self, shortfalls: set[int]) -> set[int]:
        """Those that suggest a coincidence."""
        return {at for at in shortfalls if self.extensions[at].is_a_value}

    def is_better(self, shortfalls: set[int], than: set[int]) -> bool:
        return shortfalls < than or self.doubts(shortfalls) < self.doubts(than)

    def is_finite_anywhere(self) -> bool:
        """Whether the unedited claim is, at any of the variations."""
        checks = (found[0] for each in self.variations if (found := self._checked(each, {})))
        return any(not each.failure and each.status != "inconclusive" and _is_finite(each) for each in checks)

    def holds_for_other_settings(self, codes: Codes) -> bool:
        return all(self._passes(each, codes) is not False for each in self.settings)


def _position(items: Sequence[Any], item: Any) -> int:
    return next(at for at, each in enumerate(items) if each is item)


def _is_finite(check: Check) -> bool:
    return all(math.isfinite(each.got) for each in check.mismatches)


def _breakage(check: Check) -> Any:
    return check.failure.headline if check.failure else _is_finite(check)
