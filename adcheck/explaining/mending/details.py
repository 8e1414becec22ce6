"""Each piece of data that a function can read, with the variations in which that alone is another.

An edit may fit only this data: 5 for the size of each group, `d` for `d**2`. But the derivative may be
written for just such data, so an edit that fails with other data is not refused. A better one is looked for,
and failing that, the output says so.
"""

import contextlib
import copy
import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from adcheck.explaining.arrays import is_array
from adcheck.explaining.mending.literals import retyped
from adcheck.explaining.mending.restoring import Loan
from adcheck.explaining.mending.sandbox import Sandbox
from adcheck.explaining.mending.scrambling import UNVARIED, Scramble, scrambles
from adcheck.explaining.mending.state import is_installed_class
from adcheck.explaining.mending.variations import Variation, foreign_holder, is_sparse
from adcheck.problem import Problem
from adcheck_engine.structures import leaves, map_leaves, path_name

Write = Callable[[Any], None]
Part = tuple[str, Any, Write]
_MOST_ITEMS, _MOST_KEYS = 8, 32  # a longer sequence of numbers is varied as an array
_DEEPEST = 3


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
    known = {id(each.value) for each in places}
    for place in places:
        if id(place.value) not in loans:
            found = (
                scrambles(place.value, trusts_indices) if _is_data(place.value) else _shut(place.value, known)
            )
            found = (each for each in found if each.is_a_value or not place.is_structured)
            vary = functools.partial(_varied, like, place)
            yield from (Detail(f"`{place.name}`", each.through(vary)) for each in found)
        else:
            yield from _of_loan(place.name, loans[id(place.value)], like, trusts_indices)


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
            elif id(leaf) in lent or (is_array(leaf) and leaf.shape):  # the `Varier` moves each scalar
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


def _is_data(value: Any) -> bool:
    return is_array(value) or isinstance(value, int | float | complex) or _is_numbers(value)


def _shut(value: Any, known: set[int]) -> list[Scramble]:
    """Compiled code may trust the arrays in a library's object, so they are left as they are."""
    insides = (leaf for _, leaf in leaves(value) if id(leaf) not in known)
    is_foreign = is_installed_class(type(value)) and not isinstance(value, tuple | list | dict)
    return [UNVARIED] * (is_foreign and any(is_array(each) and each.shape for each in insides))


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


def _of_loan(name: str, loan: Loan, like: Variation, trusts_indices: bool) -> Iterator[Detail]:
    holder = loan.holder

    def detail(label: str, scramble: Scramble, write: Write = loan.imitate) -> Detail:
        def vary(new: Any) -> Variation:
            return like._replace(setting=functools.partial(_written, [write], new))

        return Detail(f"`{label}`", scramble.through(vary))

    def with_column(at: int, column: Any) -> Any:
        twin = holder.copy(deep=False)
        twin.isetitem(at, column.array)
        return twin

    if hasattr(holder, "isetitem"):  # a data frame
        for at, label in enumerate(holder.columns):
            for each in scrambles(holder.iloc[:, at], trusts_indices):
                yield detail(f"{name}[{label!r}]", each.through(functools.partial(with_column, at)))
    elif is_sparse(holder) or hasattr(holder, "iloc"):
        yield from (detail(name, each) for each in scrambles(holder, trusts_indices))
    else:
        for array in (each for each in loan.arrays if each.dtype.kind == "f"):
            for each in scrambles(array, trusts_indices):
                yield detail(name, each, functools.partial(loan.renew_with, array))
    if hasattr(holder, "iloc"):
        yield detail(name, Scramble("fewer rows in {}", lambda: [holder.iloc[1:].copy()]))


@contextlib.contextmanager
def _written(writes: list[Write], value: Any) -> Iterator[None]:
    """The sandbox puts the old value back. A trial may write into the new one, so each gets a copy."""
    value = copy.deepcopy(value) if writes and is_array(value) else value
    for write in writes:
        write(value)
    yield
