"""The same problem at other points, with other constants and at other sizes.

An edit that fits by coincidence, such as `/ 4` where `len(y)` is 4, fails one of them. What the data's
structure shows to be meant is kept here: a symmetric matrix, rows that sum to 1, labels, a sorted grid.
`structure` gives it up.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from msgspec.structs import replace

from adcheck.differences.vectors import typical
from adcheck.explaining.arrays import is_tensor, like, to_numpy
from adcheck.explaining.mending.axes import is_an_order
from adcheck.explaining.mending.state import is_installed_class
from adcheck.leaves import is_subclassed, with_numbers
from adcheck.problem import Argument, Problem
from adcheck_engine.structures import Path, children, leaves, map_leaves

T = TypeVar("T")
Setters = Sequence[Callable[[Any], None]]
Numbers = list[np.ndarray]  # one for each numeric leaf of the arguments
Axis = tuple[int, int]  # a leaf, and one of its axes
# A simple number may be made of round data, and none of measured data. Labels are 0 and 1, or signs.
# A function, a library's object or a collection is opaque: a derivative is often written for just that one.
# Structure is what other data keeps, such as zeros: a derivative may assume it, and then the output says so.
DataKind = Literal["round", "measured", "labels", "opaque", "structure"]

# A number that a person typed, and which may so equal a small fraction or another one, is this short.
_TYPED_DIGITS = 4
_MOST_AXES_SPLIT = 6
_LARGER = 2.5
# One redraw of a few indices is often special again.
_REDRAWS, _DRAWS_TRIED = 2, 12
# If a move leaves the function's domain, it is cut down to these shares in turn.
_SHARES = (1.0, 0.25, 0.02)


class Variation(NamedTuple):
    problem: Problem
    # Within it, a value that the function reads from elsewhere than its arguments is another.
    setting: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext
    # A switch such as `save=True` may turn on what the user had turned off, so nothing may reach outside.
    is_switched: bool = False
    what: str = ""  # for an extension, how it differs. Without that, a failure there is not reported.
    is_a_value: bool = False  # what differs is one number or switch, and not the kind of problem
    is_a_branch: bool = False
    data: DataKind | None = None  # what kind of data is another, if that is what differs
    is_another_input: bool = False  # a constant of the given problem is differentiated instead


@contextlib.contextmanager
def assigned(changes: Iterable[tuple[Setters, Any]]) -> Iterator[None]:
    """The sandbox puts the old values back."""
    for setters, value in changes:
        for setter in setters:
            setter(value)
    yield


def is_typed(array: np.ndarray) -> bool:
    scale = 10.0 ** (_TYPED_DIGITS - 1 - np.floor(np.log10(np.abs(array) + (array == 0))))
    return bool(np.allclose(np.round(array * scale), array * scale, rtol=1e-7, atol=0, equal_nan=True))


def moves_of(number: Any) -> list[Any]:
    """Other values, to be tried in turn. A count may have to divide a size, or to stay odd."""
    if not isinstance(number, int | np.integer):
        new = 0.83 * float(number) or 0.13
        return [with_numbers(number, np.array(new)) if is_subclassed(number) else type(number)(new)]
    others = dict.fromkeys((number + 1, 2 * number, number + 2, number - 1, number // 2))
    return [each for each in others if each != number and (each >= 0 or number <= 0)]


def reorderings(order: Sequence[T]) -> list[list[T]]:
    """Each neighbouring pair exchanged. Among these and the order itself, some are not their own inverse."""
    return [[*order[:at], order[at + 1], order[at], *order[at + 2 :]] for at in range(len(order) - 1)]


def is_sparse(value: Any) -> bool:
    return hasattr(type(value), "tocsr")


def foreign_holder(value: Any, path: Path) -> Any:
    """The outermost object on the way to a leaf that is of an installed library's class, if any is."""
    for key in path:
        if not isinstance(value, tuple | list | dict) and is_installed_class(type(value)):
            return value
        value = children(value)[key]
    return None


class Varier:
    """`runs` says whether the function is defined for a problem."""

    def __init__(
        self, problem: Problem, runs: Callable[[Problem], bool], moves_constants: bool = True
    ) -> None:
        self.moves_constants = moves_constants
        self.problem, self.runs, self.rng = problem, runs, np.random.default_rng(problem.seed)
        self._is_numeric: list[bool] = []
        self.owners: list[Argument] = []
        self.given: Numbers = []
        # Compiled code trusts the insides of a library's object, such as the indices of a sparse matrix. They
        # keep their shapes, and only the floats of an input or the entries of a sparse matrix are moved.
        self._held: set[int] = set()
        for owner in problem.arguments:
            for path, leaf in leaves(owner.value):
                array, holder = to_numpy(leaf), foreign_holder(owner.value, path)
                if array is not None and holder is not None:
                    is_free = array.dtype.kind in "fc" and (owner.differentiated or is_sparse(holder))
                    self._held.update([len(self.given)] * is_free)
                    array = array if is_free else None
                self._is_numeric.append(array is not None)
                if array is not None:
                    self.owners.append(owner)
                    self.given.append(array)

    def _problem(self, numbers: Numbers) -> Problem:
        flags, pairs = iter(self._is_numeric), zip(numbers, self.given, strict=True)

        def renewed(leaf: Any) -> Any:
            new, old = next(pairs) if next(flags) else (None, None)
            if new is None or new is old:
                return leaf
            if is_subclassed(leaf):
                return with_numbers(leaf, new.astype(np.asarray(leaf).dtype))
            return like(new, leaf).requires_grad_(leaf.requires_grad) if is_tensor(leaf) else like(new, leaf)

        arguments = [replace(each, value=map_leaves(renewed, each.value)) for each in self.problem.arguments]
        return replace(self.problem, arguments=arguments)

    def _first_that_runs(self, attempts: Iterator[Numbers]) -> Problem | None:
        for numbers in attempts:
            try:
                problem = self._problem(numbers)
            except (ValueError, TypeError):  # a subclass's mask or the like has the old shape
                continue
            if self.runs(problem):
                return problem
        return None

    # Other points

    def _moved(self, at: int, array: np.ndarray, reach: str, share: float, factor: float = 1) -> np.ndarray:
        finite, rng = np.isfinite(array), self.rng
        values = np.where(finite, array, 0)
        size = typical(np.abs(values[values != 0])) or 1.0
        is_input = self.owners[at].differentiated
        if at in self._held and not is_input:  # one factor for all keeps a sparse matrix symmetric
            return array * (1 - share * rng.uniform(0.1, 0.3))
        # A constant keeps its signs and its zeros, unless it is nothing but zeros.
        lengths = np.abs(values) + size * (values == 0) * (is_input or not values.any())
        noise = rng.uniform(0.1, 0.3, array.shape) * (rng.choice((-1, 1), array.shape) if values.any() else 1)
        if np.iscomplexobj(array):
            noise = noise * np.exp(2j * np.pi * rng.random(array.shape))
        goal = values + lengths * noise
        if is_input and reach == "scaled":  # equal entries stay equal
            goal = values * 1.37
        elif is_input:
            goal = goal * {"larger": _LARGER, "smaller": 0.35, "mirrored": -1}.get(reach, factor)
            if reach == "drawn":
                signs = rng.permutation(np.resize([1, -1], array.size)).reshape(array.shape)
                goal = goal * signs * rng.uniform(0.4, 1.6, array.shape)
        moved = np.where(finite, values + share * (goal - values), array)
        low, high = self.owners[at].bounds or (None, None)
        if (low is not None or high is not None) and moved.shape == self.given[at].shape:
            edge = np.clip(moved, low, high)
            moved = np.where(edge == moved, moved, (edge + array) / 2)
        return moved

    def _is_movable(self, at: int, with_constants: bool) -> bool:
        array = self.given[at]
        if array.dtype.kind not in "fc" or not array.size:
            return False
        if self.owners[at].differentiated:
            return True
        values = set(np.unique(array).tolist())
        is_labels = len(values) > 1 and values <= {-1, 0, 1}
        # Measured data equals no simple number by chance, and may have a structure that cannot be seen.
        return with_constants and not is_labels and (array.size == 1 or is_typed(array.real))

    def _elsewhere(self, numbers: Numbers, reach: str) -> Iterator[Numbers]:
        for with_constants, share in itertools.product(dict.fromkeys((self.moves_constants, False)), _SHARES):
            yield [
                self._restructured(at, self._moved(at, array, reach, share))
                if self._is_movable(at, with_constants)
                else array
                for at, array in enumerate(numbers)
            ]

    def point(self, reach: str) -> Problem | None:
        """`reach` is "near", "larger", "smaller", "mirrored", "scaled" or "drawn"."""
        if not any(self._is_movable(at, False) for at in range(len(self.given))):
            return None
        return self._first_that_runs(self._elsewhere(self.given, reach))

    def scaled(self, factor: float) -> Problem:
        """With the inputs that many times as large, as far as their bounds allow. It has not been run."""
        return self._problem(
            [
                self._restructured(at, self._moved(at, array, "near", 1, factor))
                if self._is_movable(at, False)
                else array
                for at, array in enumerate(self.given)
            ]
        )

    def _restructured(self, at: int, array: np.ndarray) -> np.ndarray:
        given, owner = self.given[at], self.owners[at]
        if is_permutation(given):
            return np.argsort(np.argsort(array, kind="stable")).astype(given.dtype)
        if given.dtype.kind not in "fc" or given.size < 2 or at in self._held:
            return array
        if owner.structure in ("lower", "upper", "diagonal") and given.ndim > 1:
            array = np.tril(array) if owner.structure != "upper" else array
            array = np.triu(array) if owner.structure != "lower" else array
        is_meant = owner.structure == "symmetric" or not owner.differentiated
        if is_meant and is_symmetric(given) and is_square(array):
            array = (array + array.mT.conj()) / 2
        if owner.differentiated:
            return array
        if given.ndim == 1 and len(given) > 2 and given.dtype.kind == "f" and (np.diff(given) > 0).all():
            array = np.sort(array)
        return with_the_sums_of(given, array)

    # Other constants

    def is_data(self, at: int) -> bool:
        return not self.owners[at].differentiated and at not in self._held

    def replaced(self, at: int, array: np.ndarray) -> Problem:
        return self._problem([*self.given[:at], array, *self.given[at + 1 :]])

    def _with_each(self, changes: Iterable[tuple[int, np.ndarray]]) -> Iterator[Problem]:
        for at, array in changes:
            if problem := self._first_that_runs(iter([[*self.given[:at], array, *self.given[at + 1 :]]])):
                yield problem

    def counts(self) -> Iterator[Problem]:
        """Each integer constant in turn, at the first other value that the function takes."""
        for at, array in enumerate(self.given):
            if array.dtype.kind in "iu" and not array.shape:
                others = ((at, np.array(each).astype(array.dtype)) for each in moves_of(array.item()))
                yield from itertools.islice(self._with_each(others), 1)

    def orders(self) -> Iterator[Problem]:
        """Each run of integers that lists the axes of an array, in other orders. None can change alone."""
        numbers = [each.item() if not each.shape else None for each in self.given]
        for count, start in itertools.product({each.ndim for each in self.given}, range(len(numbers))):
            stop = start + count
            if stop <= len(numbers) and is_an_order(numbers[start:stop]):
                for order in reorderings(self.given[start:stop]):
                    attempt = [*self.given[:start], *order, *self.given[stop:]]
                    yield from filter(None, [self._first_that_runs(iter([attempt]))])

    def far(self) -> Iterator[Problem]:
        """Each scalar constant in turn, much larger. An exponent such as `2 - alpha` may change its sign."""
        return self._with_each(
            (at, array * _LARGER)
            for at, (array, owner) in enumerate(zip(self.given, self.owners, strict=True))
            if array.dtype.kind == "f"
            and not owner.differentiated
            and np.unique(array).size == 1
            and array.any()
        )

    def nudged(self) -> Iterator[Problem]:
        """Each constant that a point moves, on its own."""
        return self._with_each(
            (at, self._restructured(at, self._moved(at, array, "near", 1)))
            for at, array in enumerate(self.given)
            if self.is_data(at) and self._is_movable(at, True)
        )

    def redrawn(self) -> Iterator[Problem]:
        """Each array of indices, counts or labels in turn. A square one may be a graph or an operator."""
        return self._with_each(
            (at, new)
            for at, array in enumerate(self.given)
            if array.size > 1 and at not in self._held and not is_square(array)
            if array.dtype.kind in "biu" or self._is_labels(at)
            for new in itertools.islice(redraws(array, self.rng), _REDRAWS)
        )

    def switched(self, modes: Mapping[str, Iterable[Any]]) -> Iterator[tuple[str, Any, Problem]]:
        """Each boolean flipped, and each constant set to the `modes` under its name. None has been run.

        With the argument's name and the new value.
        """
        for at, array in enumerate(self.given):
            if array.dtype.kind == "b" and not array.shape:
                yield self.owners[at].name, not array, self.replaced(at, ~array)
        arguments = self.problem.arguments
        for at, each in enumerate(arguments):
            for mode in () if each.differentiated else modes.get(each.name, ()):
                if type(mode) is not type(each.value) or mode != each.value:
                    others = [*arguments[:at], replace(each, value=mode), *arguments[at + 1 :]]
                    yield each.name, mode, replace(self.problem, arguments=others)

    # Other sizes

    def _resized(self, lengths: dict[Axis, int]) -> Iterator[Numbers]:
        changes = {self.given[at].shape[axis]: new for (at, axis), new in lengths.items()}
        numbers = list(self.given)
        for (at, axis), new in lengths.items():
            old = numbers[at].shape[axis]
            numbers[at] = array = numbers[at].take(np.arange(new) % old, axis)
            if new > old and array.dtype.kind in "fc" and not self._is_labels(at):
                # A repeated row would make a matrix singular.
                added = (slice(None),) * axis + (slice(old, None),)
                array[added] *= self.rng.uniform(0.3, 0.6, array[added].shape)
                if axis and (at, axis - 1) in lengths and array.shape[axis - 1] == new and array.ndim == 2:
                    array[np.arange(old, new), np.arange(old, new)] = np.abs(self.given[at]).max()
        for at in {at for at, _ in lengths}:
            numbers[at] = self._restructured(at, numbers[at])
        yield numbers
        # An index into a shorter axis has to stay in range, and an integer may be a size itself.
        for old, new in changes.items():
            numbers = [_for_length(array, old, new) for array in numbers]
            yield numbers

    def _is_labels(self, at: int) -> bool:
        return not self.owners[at].differentiated and set(np.unique(self.given[at]).tolist()) <= {-1, 0, 1}

    def _axes(self) -> dict[int, list[Axis]]:
        found: dict[int, list[Axis]] = {}
        for at, array in enumerate(self.given):
            for axis, length in enumerate(array.shape):
                # An axis of length 1 may be meant to broadcast.
                if length > 1 and at not in self._held:
                    found.setdefault(length, []).append((at, axis))
        return found

    def sizes(self) -> Iterator[Problem]:
        """Each smallest set of axes that can change its length together, with a length that no other has."""
        by_length = self._axes()
        for length, axes in sorted(by_length.items(), reverse=True):
            steps = (-1, -2, 1, 2, 3)
            new = next(
                (length + each for each in steps if length + each not in (*by_length, 0, 1, 2)), 2 * length
            )
            done: set[Axis] = set()
            for group in _groups(axes):
                if done.isdisjoint(group):
                    attempts = (
                        each
                        for size in (new, 2 * length)
                        for each in self._resized(dict.fromkeys(group, size))
                    )
                    if problem := self._first_that_runs(attempts):
                        done.update(group)
                        yield problem

    def widened(self) -> Iterator[tuple[str, Problem]]:
        """With the axes of length 1 made longer, and the names of their arrays.

        As many change together as can, since broadcasting lets almost any one change alone.
        """
        free = (at for at in range(len(self.given)) if at not in self._held)
        axes = [(at, axis) for at in free for axis, length in enumerate(self.given[at].shape) if length == 1]
        new = next(each for each in itertools.count(2) if each not in self._axes())
        done: set[Axis] = set()
        for group in reversed(list(_groups(axes))):
            attempts = map(self._symmetrised, self._resized(dict.fromkeys(group, new)))
            if group and done.isdisjoint(group) and (problem := self._first_that_runs(attempts)):
                done.update(group)
                yield " and ".join(dict.fromkeys(f"`{self.owners[at].name}`" for at, _ in group)), problem

    def _symmetrised(self, numbers: Numbers) -> Numbers:
        """A constant that was 1 by 1 was symmetric."""
        return [
            (new + new.mT) / 2 if self.is_data(at) and old.shape == (1, 1) and _is_real_square(new) else new
            for at, (old, new) in enumerate(zip(self.given, numbers, strict=True))
        ]

    @property
    def has_equal_axes(self) -> bool:
        return any(len(set(each.shape)) < each.ndim for each in self.given)

    @property
    def has_unit_sums(self) -> bool:
        data = (each for at, each in enumerate(self.given) if self.is_data(at) and each.ndim > 1)
        return any(unit_axis(each) is not None for each in data)

    def stacked(self) -> Problem | None:
        """With one more axis in front, on the largest input and the arrays that go with it."""
        free = [at for at, array in enumerate(self.given) if array.size > 1 and at not in self._held]
        inputs = [at for at in free if self.owners[at].differentiated and not self.owners[at].bounds]
        if not inputs:
            return None
        shape = max((self.given[at].shape for at in inputs), key=math.prod)
        length = next(each for each in itertools.count(2) if each not in self._axes())

        def stack(at: int) -> np.ndarray:
            array = np.stack([self.given[at]] * length)
            is_moved = self._is_movable(at, False)
            return self._restructured(at, self._moved(at, array, "near", _SHARES[1])) if is_moved else array

        groups = ([at for at in each if self.given[at].shape == shape] for each in (free, inputs))
        return self._first_that_runs(
            [stack(at) if at in group else array for at, array in enumerate(self.given)] for group in groups
        )

    def smaller(self, longest: int) -> Problem | None:
        """With every long axis cut down, each length to one of its own."""
        by_length = self._axes()
        short = (each for each in itertools.count(longest // 2) if each not in by_length)
        cuts = {length: next(short) for length in sorted(by_length) if length > longest}
        lengths = {axis: new for length, new in cuts.items() for axis in by_length[length] if new < length}
        return self._first_that_runs(self._resized(lengths)) if lengths else None


def unit_axis(array: np.ndarray) -> int | None:
    """The last along which its entries are shares of 1."""
    axes = range(array.ndim)[::-1] if (array.real >= 0).all() else ()
    return next((axis for axis in axes if np.allclose(array.sum(axis), 1, rtol=1e-6, atol=0)), None)


def with_the_sums_of(given: np.ndarray, array: np.ndarray) -> np.ndarray:
    if (axis := unit_axis(given)) is None:
        return array
    # A one-hot row may have lost its 1.
    array = np.where(array.sum(axis, keepdims=True) == 0, np.indices(array.shape)[axis] == 0, array)
    return array / array.sum(axis, keepdims=True)


def is_square(array: np.ndarray) -> bool:
    return array.ndim > 1 and array.shape[-1] == array.shape[-2]


def _is_real_square(array: np.ndarray) -> bool:
    return array.dtype.kind == "f" and is_square(array)


def is_symmetric(array: np.ndarray) -> bool:
    return is_square(array) and np.allclose(array, array.mT.conj(), rtol=1e-6, atol=0)


def is_permutation(array: np.ndarray) -> bool:
    is_listed = array.dtype.kind in "iu" and array.ndim == 1 and len(array) > 2
    return is_listed and np.array_equal(np.sort(array), np.arange(len(array)))


def redraws(array: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """No entry is above the largest given, so an index stays in range.

    The same rows occur, in another order unless they were sorted. They repeat only if they did before.
    """
    rows, seen = np.unique(array, axis=0), {array.tobytes()}
    is_sorted = array.ndim == 1 and (array[1:] >= array[:-1]).all()
    for _ in range(_DRAWS_TRIED):
        if (count := array.max()) > 1 and array.min() == count:
            new = rng.integers(count - count // 2, count, array.shape, array.dtype, endpoint=True)
        elif array.dtype.kind == "b" and array.min() == count:  # a mask that happens to keep all, or none
            new = rng.permutation(np.arange(array.size) % 3 > 0).reshape(array.shape)
        else:
            chosen = np.r_[: len(rows), rng.integers(len(rows), size=len(array) - len(rows))]
            new = rows[np.sort(chosen) if is_sorted else rng.permutation(chosen)]
        if new.tobytes() not in seen:
            seen.add(new.tobytes())
            yield new


def _for_length(array: np.ndarray, old: int, new: int) -> np.ndarray:
    if array.dtype.kind not in "iu" or not array.size:
        return array
    if not array.shape:
        return np.array(new, array.dtype) if array == old else array
    if array.max() >= old:
        return array
    wrapped = np.where(array < new, array, array % new)
    # The two ends of an edge, or the corners of a cell, stay apart.
    for row, at in np.argwhere(array >= new) if array.ndim == 2 and array.shape[1] <= new else ():
        others = np.delete(wrapped[row], at)
        if wrapped[row, at] in others and len(set(array[row])) == array.shape[1]:
            wrapped[row, at] = np.setdiff1d(np.arange(new), others)[-1]
    return wrapped


def _groups(axes: Sequence[Axis]) -> Iterator[tuple[Axis, ...]]:
    counts = range(1, len(axes) + 1) if len(axes) <= _MOST_AXES_SPLIT else (1, 2, len(axes))
    return (group for count in counts for group in itertools.combinations(axes, count))
