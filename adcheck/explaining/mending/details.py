"""Each piece of data that a function can read, with the variations in which that alone is another.

An edit may fit only this data: 5 for the size of each group, `d` for `d**2`. Other data tells.
"""

import contextlib
import copy
import functools
import itertools
import math
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Number
from types import ModuleType, NoneType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from adcheck.explaining.arrays import is_array, to_numpy
from adcheck.explaining.mending import syntax
from adcheck.explaining.mending.axes import is_an_order
from adcheck.explaining.mending.literals import retyped
from adcheck.explaining.mending.restoring import Loan, fill, insides_of
from adcheck.explaining.mending.sandbox import Sandbox
from adcheck.explaining.mending.scrambling import (
    NUMBERS,
    TAKEN_AWAY,
    Scramble,
    bent,
    of_insides,
    scrambles,
    stretched,
)
from adcheck.explaining.mending.state import is_installed_class, is_library
from adcheck.explaining.mending.variations import Variation, foreign_holder, is_sparse, reorderings
from adcheck.problem import Problem
from adcheck_engine.structures import leaves, map_leaves, path_name

Write = Callable[[Any], None]
Part = tuple[str, Any, Write]
_MOST_ITEMS, _MOST_KEYS = 8, 32  # a longer sequence of numbers is varied as an array
_DEEPEST = 3
_VARIED_IN_PARTS = (Number, np.bool_, str, bytes, NoneType, tuple, list, dict, SimpleNamespace)


class Detail(NamedTuple):
    name: str
    scramble: Scramble  # its values are variations

    @property
    def what(self) -> str:
        return self.scramble.what.format(self.name)


@dataclass
class _Place:
    name: str
    value: Any
    writes: list[Write]
    positions: set[int]  # among the leaves of the arguments
    is_structured: bool = False  # by the user's declaration


def details(sandbox: Sandbox, problem: Problem) -> Iterator[Detail]:
    # A 0 or a 1 may be a switch.
    like, trusts_indices = Variation(problem, is_switched=True), sandbox.tap.has_guarded
    for value, functions, call in sandbox.doubtful_literals:
        for each in scrambles(value, trusts_indices):
            settings = each.through(functools.partial(functools.partial, retyped, functions, value))
            yield Detail(f"the {value} in `{call}`", settings.through(lambda new: like._replace(setting=new)))
    loans = {id(each.holder): each for each in sandbox.state.loans}
    places = _places(sandbox, problem)
    # Otherwise an index only aligns rows, which another one would spoil.
    reads_an_index = any("index" in each.co_names for each in sandbox.plain.codes.values())
    for place in places:
        value, name = place.value, f"`{place.name}`"
        vary = functools.partial(_varied, like, place)
        if id(value) in loans:
            yield from _of_loan(place.name, loans[id(value)], like, trusts_indices, reads_an_index)
            if hasattr(value, "to_series") and value.dtype.kind in "iumM":  # a pandas index
                yield from (Detail(name, each.through(vary)) for each in (stretched(value), TAKEN_AWAY))
            continue
        if _is_a_librarys_object(value):
            yield from (Detail(name, each) for each in _of_object(value, like))
        yield from (Detail(name, each.through(vary)) for each in _scrambles(place, sandbox))


def _scrambles(place: _Place, sandbox: Sandbox) -> Iterator[Scramble]:
    value = place.value
    if type(value) in (tuple, list) and len(value) <= _MOST_ITEMS and is_an_order(value):
        yield Scramble("another order in {}", lambda: map(type(value), reorderings(value)))
    elif is_data(value):
        found = scrambles(value, sandbox.tap.has_guarded)
        is_declared = place.is_structured
        yield from (
            each for each in found if not is_declared or (each.is_a_value and each.kind != "structure")
        )
    elif _is_a_held_function(place, sandbox):
        yield from (bent(value), TAKEN_AWAY)
    if _may_be_data(value):
        yield TAKEN_AWAY


def _is_a_held_function(place: _Place, sandbox: Sandbox) -> bool:
    """Unless it is passed, it is code under its own name or an import's, as is the user's in a wrapper."""
    value, name = place.value, place.name.rpartition(".")[2]
    if not callable(value) or isinstance(value, type):
        return False
    if place.positions:
        return True
    imported = re.compile(rf"\bas {re.escape(name)}\b")
    package = str(getattr(value, "__module__", type(value).__module__)).partition(".")[0]
    is_renamed = getattr(value, "__name__", name).rpartition(".")[2] not in (name, "<lambda>")
    callers = (each for each in sandbox.functions if name in map(syntax.callee_name, each.nodes))
    callers = (each for each in callers if not any(map(imported.search, each.lines)))
    return is_renamed and any(is_library(package) or not each.only_hands_on([name]) for each in callers)


def _is_a_librarys_object(value: Any) -> bool:
    """Such as a spline or a frozen distribution. One that the library made itself, as `norm` is, is code."""
    cls = type(value)
    if is_data(value) or isinstance(value, (*_VARIED_IN_PARTS, ModuleType)) or not is_installed_class(cls):
        return False
    is_a_global = any(
        each is value for each in getattr(sys.modules.get(cls.__module__), "__dict__", {}).values()
    )
    is_open = hasattr(cls, "state_dict") or not is_installed_class(cls, or_derived=False)
    return hasattr(value, "__dict__") and not (is_a_global or is_open or hasattr(value, "__name__"))


def _may_be_data(value: Any) -> bool:
    """An array, a library's object, or a value of any other type that is compared by its contents."""
    if is_array(value):
        return math.prod(value.shape) > 1
    cls: Any = type(value)
    is_opaque = is_installed_class(cls) or is_library(cls.__module__.partition(".")[0])
    is_a_value = is_opaque and cls.__eq__ is not object.__eq__ and not callable(value)
    return (is_a_value and not isinstance(value, _VARIED_IN_PARTS)) or _is_a_librarys_object(value)


def _of_object(holder: Any, like: Variation) -> Iterator[Scramble]:
    """Each of its arrays, and each number that it has not from another object."""
    insides = insides_of(holder)

    def varied(path: Any, old: Any, new: Any) -> Variation:
        paths = (each for each, _ in leaves(insides))
        twin = map_leaves(
            lambda leaf: new if next(paths) == path or (leaf is old and is_array(old)) else leaf, insides
        )
        return like._replace(setting=functools.partial(_filled, holder, twin))

    for path, leaf in leaves(insides):
        if is_array(leaf) or foreign_holder(insides, path) is None:
            yield from (each.through(functools.partial(varied, path, leaf)) for each in of_insides(leaf))


@contextlib.contextmanager
def _filled(holder: Any, insides: Any) -> Iterator[None]:
    own = insides_of(holder)
    try:
        fill(holder, *insides)
        yield
    finally:
        fill(holder, *own)


def _places(sandbox: Sandbox, problem: Problem) -> list[_Place]:
    """Those of one name and value, such as two defaults, are one. So are all the names of a lent array."""
    found: dict[tuple[str, Any], _Place] = {}
    lent = {id(each.holder): each.holder for each in sandbox.state.loans}

    def place(name: str, value: Any) -> _Place:
        short = "" if id(value) in lent else name.rpartition(".")[2]
        key = short, value if np.isscalar(value) and not isinstance(value, np.void) else id(value)
        return found.setdefault(key, _Place(name, value, [], set()))

    positions = itertools.count()
    for argument in problem.arguments:
        for (path, leaf), position in zip(leaves(argument.value), positions, strict=False):
            if argument.differentiated:
                continue
            if (holder := foreign_holder(argument.value, path)) is not None:
                place(argument.name, holder)
            # The `Varier` moves each scalar.
            elif id(leaf) in lent or (numbers := to_numpy(leaf)) is None or numbers.shape:
                passed = place(path_name(path, argument.name), leaf)
                passed.positions.add(position)
                passed.is_structured = bool(argument.structure)
    for variable in sandbox.state.variables:
        for name, value, write in _parts(*variable, _DEEPEST):
            place(name, value).writes.append(write)
    for holder in lent.values():
        place(type(holder).__name__, holder)
    return list(found.values())


def _is_numbers(value: Any) -> bool:
    is_long = type(value) in (list, tuple) and len(value) > _MOST_ITEMS
    return is_long and all(isinstance(each, int | float | np.number) for each in value)


def is_data(value: Any) -> bool:
    return is_array(value) or isinstance(value, NUMBERS) or _is_numbers(value)


def _parts(name: str, value: Any, write: Write, depth: int) -> Iterator[Part]:
    yield name, value, write
    if isinstance(value, tuple | list) and depth and not _is_numbers(value):

        def write_item(at: int, new: Any) -> None:
            if isinstance(value, list):
                value[at] = new
            else:
                write(tuple.__new__(type(value), [*value[:at], new, *value[at + 1 :]]))

        fields = getattr(value, "_fields", ())
        for at, item in enumerate(value[:_MOST_KEYS]):
            place = f"{name}.{fields[at]}" if fields else f"{name}[{at}]"
            yield from _parts(place, item, functools.partial(write_item, at), depth - 1)
    elif isinstance(value, dict) and depth:
        for key, item in itertools.islice(value.items(), _MOST_KEYS):
            yield from _parts(f"{name}[{key!r}]", item, functools.partial(value.__setitem__, key), depth - 1)


def _varied(like: Variation, place: _Place, new: Any) -> Variation:
    positions = itertools.count()
    arguments = [
        replace(
            each, value=map_leaves(lambda old: new if next(positions) in place.positions else old, each.value)
        )
        for each in like.problem.arguments
    ]
    setting = functools.partial(_written, place.writes, new)
    return like._replace(problem=replace(like.problem, arguments=arguments), setting=setting)


def _of_loan(
    name: str, loan: Loan, like: Variation, trusts_indices: bool, reads_an_index: bool
) -> Iterator[Detail]:
    holder = loan.holder

    def detail(label: str, scramble: Scramble, write: Write = loan.imitate) -> Detail:
        def vary(new: Any) -> Variation:
            return like._replace(setting=functools.partial(_written, [write], new))

        return Detail(f"`{label}`", scramble.through(vary))

    def with_column(at: int, column: Any) -> Any:
        twin = holder.copy(deep=False)
        twin.isetitem(at, getattr(column, "array", column))
        return twin

    if hasattr(holder, "isetitem"):  # a data frame
        for at, label in enumerate(holder.columns):
            for each in (*scrambles(holder.iloc[:, at], trusts_indices), TAKEN_AWAY):
                yield detail(f"{name}[{label!r}]", each.through(functools.partial(with_column, at)))
        yield detail(name, Scramble("fewer columns in {}", lambda: [holder.iloc[:, :-1].copy()]))
    elif is_sparse(holder) or hasattr(holder, "iloc"):
        yield from (detail(name, each) for each in scrambles(holder, trusts_indices))
    else:
        for array in (each for each in loan.arrays if each.dtype.kind == "f"):
            for each in scrambles(array, trusts_indices):
                yield detail(name, each, functools.partial(loan.renew_with, array))
    if hasattr(holder, "iloc"):
        yield detail(name, Scramble("fewer rows in {}", lambda: [holder.iloc[1:].copy()]))
        unlabelled = TAKEN_AWAY.through(lambda nothing: [nothing] * len(holder))
        for each in (stretched(holder.index), unlabelled) if reads_an_index else ():
            yield detail(f"{name}.index", each.through(holder.set_axis))


@contextlib.contextmanager
def _written(writes: list[Write], value: Any) -> Iterator[None]:
    """The sandbox puts the old value back. A trial may write into the new one, so each gets a copy."""
    value = copy.deepcopy(value) if writes and is_array(value) else value
    for write in writes:
        write(value)
    yield
