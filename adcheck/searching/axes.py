"""Which axes of the arguments go together, and the arrays at other sizes."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from adcheck.problem import InvalidProblem
from adcheck.searching import limits
from adcheck.searching.slots import Slot
from adcheck.searching.space import Change, Point, Space, Trial
from adcheck.searching.values import are_offsets
from adcheck.spelling import suggest


class Member(NamedTuple):
    slot: Slot
    position: int

    @property
    def size(self) -> int:
        return self.slot.array.shape[self.position]


@dataclass(eq=False)
class Axis:
    """Axes that change together. Those of another size keep their ratio to the first, or else their gap."""

    space: Space
    members: Sequence[Member]
    name: str = ""  # from `shapes`
    keeps_ratio: bool = False
    peers: Sequence["Axis"] = ()  # those of the same size that it can differ from
    most: float = math.inf  # the size beyond which the output has too many entries

    @property
    def size(self) -> int:
        return self.members[0].size

    def __str__(self) -> str:
        slot, position = self.members[0]
        if self.name:
            return f"the size of axis {self.name}"
        return (
            f"the length of {slot.name}"
            if slot.array.ndim == 1
            else f"the size of axis {position} of {slot.name}"
        )

    def _shapes(self, size: int, arrays: dict[Slot, np.ndarray]) -> dict[Slot, list[int]]:
        shapes = {slot: list(arrays[slot].shape) for slot, _ in self.members}
        for member in self.members:
            scaled, shifted = member.size * size // self.size, member.size + size - self.size
            # Counted from the end, since a batch axis may have been put in front.
            shapes[member.slot][member.position - member.slot.array.ndim] = (
                scaled if self.keeps_ratio else shifted
            )
        return shapes

    def fits(self, size: int) -> bool:
        arrays = {slot: slot.array for slot in self.space.slots}
        shapes = self._shapes(size, arrays)
        most = max(limits.MOST_ENTRIES, limits.MOST_GROWTH * sum(slot.array.size for slot in shapes))
        return (
            size <= self.most
            and min(map(min, shapes.values())) > 0
            and sum(map(np.prod, shapes.values())) <= most
        )

    def at(self, size: int) -> Change:
        def apply(point: Point) -> None:
            for slot, shape in self._shapes(size, point.arrays).items():
                point.arrays[slot] = resized(self.space, slot, point.arrays[slot], tuple(shape))
            self._follow(point, size)

        return Change("shape", f"{self} is {size}", apply, self, is_supported=bool(self.name), size=size)

    def _follow(self, point: Point, size: int) -> None:
        """Integers that could be indices, offsets or lengths along this axis stay so."""
        for slot, x in point.arrays.items():
            if (
                x.dtype.kind not in "iu"
                or not x.size
                or slot.is_a_quantity
                or (not x.ndim and self.space.variation.refuses_bad_indices)
            ):
                continue
            if are_offsets(self.space, slot) and slot.array[-1] == self.size:
                point.arrays[slot] = (x.astype(int) * size // self.size).astype(x.dtype)
            elif all(each.slot is slot for each in self.members):
                continue
            elif size <= x.max() < self.size:
                point.arrays[slot] = slot.kept(np.where(x > 0, x % size, x), x)
            elif x.ndim and size < x.max() == self.size:
                point.arrays[slot] = slot.kept(np.minimum(x, size), x)


def resized(space: Space, slot: Slot, old: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """It keeps the entries that fit. New ones are like those of its other rows, and so within any bounds."""
    rng = space.rng(slot.name, shape)
    places = [
        np.where(np.arange(n) < m, np.arange(n), rng.integers(m, size=n))
        for n, m in zip(shape, old.shape, strict=True)
    ]
    tiled = old[np.ix_(*places)]
    if not slot.is_input and (slot.is_float or slot.is_a_quantity) and old.ndim == 1 and len(old) > 2:
        gaps = np.diff(old.astype(np.result_type(old, float)))
        is_strict = slot.order is not None and slot.order[1] and shape[0] > len(old)
        if np.allclose(gaps, gaps[0]) or (is_strict and not (gaps.real % 1).any()):
            # A grid goes on as it began, and so an even one stays even.
            return slot.kept(old[0] + np.r_[0, np.cumsum(np.resize(gaps, shape[0] - 1))], tiled)
        if is_strict:
            return slot.kept(np.interp(np.linspace(0, len(gaps), shape[0]), range(len(old)), old), tiled)
    if not slot.is_float:
        return slot.kept(tiled, tiled)
    is_new = np.ones(shape, bool)
    is_new[tuple(map(slice, old.shape))] = False
    new = np.where(is_new, tiled * rng.uniform(0.6, 1, shape), tiled)
    if old.ndim > 1 and old.shape[-1] == old.shape[-2] < shape[-1] == shape[-2]:
        # Copied rows would make a matrix nearly singular, and one that was positive definite no longer so.
        new = np.where(
            is_new & ~np.eye(shape[-1], dtype=bool), new * rng.uniform(-1, 1, shape) / shape[-1], new
        )
    return slot.kept(new, tiled)


def stated_axes(space: Space) -> list[Axis]:
    """From `shapes`. A number there stands for an axis that is fixed."""
    slots, groups = {slot.name: slot for slot in space.slots}, dict[str, list[Member]]()
    for name, text in (space.given.shapes or {}).items():
        if name not in slots:
            raise InvalidProblem(
                f"`shapes` names `{name}`, which is no array argument; {suggest(name, slots)}"
            )
        names, shape = text.split(), slots[name].array.shape
        if "..." in names:
            at, count = names.index("..."), len(shape) - len(names) + 1
            names[at : at + 1] = [f"...[{k - count}]" for k in range(count)]
        if len(names) != len(shape) or any(
            a.isdigit() and int(a) != n for a, n in zip(names, shape, strict=True)
        ):
            raise InvalidProblem(f'`shapes` says that {name} is "{text}", but its shape is {shape}')
        for position, axis in enumerate(names):
            groups.setdefault(axis, []).append(Member(slots[name], position))
    for axis, members in groups.items():
        if len({each.size for each in members}) > 1:
            sizes = ", ".join(f"{each.size} in {each.slot.name}" for each in members)
            raise InvalidProblem(f"`shapes` says that axis {axis} has one size, but it is {sizes}")
    return _with_peers(
        [
            Axis(space, members, name)
            for name, members in groups.items()
            if not name.isdigit() and members[0].size
        ]
    )


def _with_peers(axes: list[Axis]) -> list[Axis]:
    for axis in axes:
        axis.peers = [
            each for each in axes if each.size == axis.size and not set(each.members) & set(axis.members)
        ]
    return axes


def fresh_size(space: Space, size: int) -> int:
    """An odd size above this one that no axis has. At 1 or at another's size, shapes may fit by accident."""
    taken = {n for slot in space.slots for n in slot.array.shape}
    return next(n for n in range(max(size + 1, 3) | 1, 2**62, 2) if n not in taken)


class Prober:
    """Finds the axes by resizing them, and seeing what the function takes."""

    def __init__(self, space: Space, takes: Callable[[Trial], bool]) -> None:
        self._space, self._takes, self._probes = space, takes, 0

    def axes(self, slots: Sequence[Slot]) -> list[Axis]:
        classes: dict[int, list[Member]] = {}
        for slot in slots:
            for position, size in enumerate(slot.array.shape):
                if size and not slot.is_parameter and not are_offsets(self._space, slot):
                    classes.setdefault(size, []).append(Member(slot, position))
        axes, stuck = [], []
        for members in classes.values():
            found = list(self._among(members))
            axes += found
            stuck += [] if found else [members]
        for one, other in combinations(sorted(stuck, key=lambda members: members[0].size), 2):
            joined = (Axis(self._space, one + other, keeps_ratio=each) for each in (True, False))
            axes += filter(None, [next(filter(self._grows, joined), None)])
        return _with_peers(axes)

    def _is_taken(self, axis: Axis, size: int) -> bool:
        self._probes += 1
        return axis.fits(size) and self._takes((axis.at(size),))

    def _grows(self, axis: Axis) -> bool:
        return any(self._is_taken(axis, size) for size in (fresh_size(self._space, axis.size), 2 * axis.size))

    def _is_free(self, axis: Axis) -> bool:
        """Code that reads only as much as it needs takes a longer array, but not a shorter one."""
        fresh, size = fresh_size(self._space, axis.size), axis.size
        if self._is_taken(axis, fresh):
            return size <= 2 or any(self._is_taken(axis, each) for each in {size - 1, max(size // 2, 2)})
        # It may have to be a multiple or a divisor of another, as the heads of grouped attention are.
        if self._is_taken(axis, 2 * size):
            return True
        is_even = size > 2 and size % 2 == 0
        return is_even and self._is_taken(axis, size // 2) and not self._is_taken(axis, size - 1)

    def _among(self, members: list[Member]) -> Iterator[Axis]:
        """The smallest sets that can change alone, and all of them together."""
        whole, left = Axis(self._space, members), members
        grows = self._grows(whole)
        # Any axis of 1 can grow alone, by broadcasting.
        for count in range(1, len(members) if whole.size > 1 or not grows else 0):
            for subset in combinations(members, count):
                if self._probes >= limits.MOST_PROBES:
                    break
                if set(subset) <= set(left) and self._is_free(axis := Axis(self._space, subset)):
                    left = [each for each in left if each not in subset]
                    yield axis
        if grows:
            yield whole
