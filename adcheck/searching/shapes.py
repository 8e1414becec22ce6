"""Changes of shape: other sizes, broadcasting and batches."""

import math
from collections.abc import Iterator, Sequence
from itertools import zip_longest

import numpy as np

from adcheck.searching import limits
from adcheck.searching.axes import Axis, fresh_size, resized
from adcheck.searching.forward import Forward, Run
from adcheck.searching.slots import Slot
from adcheck.searching.space import BATCH, Change, Point, Space, Trial

# Just past the tiles that kernels use. A greater size costs too much where work grows with its cube.
_PAST_A_TILE = (257, 129, 65, 33, 17)
_BATCH, _THIN = 3, 2
_ALIKE = 0.02  # loose enough for half precision


def longest(axis: Axis) -> int:
    past_its_own = 2 ** axis.size.bit_length() + 1
    return next((size for size in _PAST_A_TILE if size > past_its_own and axis.fits(size)), past_its_own)


def _sizes(space: Space, axis: Axis, run: Run, start: Forward) -> Iterator[Trial]:
    size, count = axis.size, start.value.size
    if axis.fits(2 * size) and (doubled := run((axis.at(2 * size),))) and doubled.value.size > count > 0:
        power = math.log2(doubled.value.size / count)
        axis.most = size * max(limits.MOST_OUTPUTS / count, limits.MOST_GROWTH) ** (1 / max(power, 1))
    for each in dict.fromkeys(
        (fresh_size(space, size), 1, 2, 2 * size, longest(axis), size - 1, size - 2, size // 2)
    ):
        if each != size and each > 0 and axis.fits(each):
            yield (axis.at(each),)


def _thinnings(axis: Axis, axes: Sequence[Axis]) -> Iterator[Trial]:
    """The other axes as they are, and then with the longest of them halved, until all are short."""
    taken, sizes = set(axis.members), {}
    for other in axes:
        if other.size > _THIN and taken.isdisjoint(other.members) and other.fits(_THIN):
            taken.update(other.members)
            sizes[other] = other.size
    yield ()
    while max(sizes.values(), default=0) > _THIN:
        widest = max(sizes, key=sizes.__getitem__)
        sizes[widest] = max(sizes[widest] // 2, _THIN)
        yield tuple(other.at(size) for other, size in sizes.items() if size != other.size)


def _long_and_thin(space: Space, axes: Sequence[Axis], run: Run) -> Iterator[Trial]:
    """An axis that has no room to pass the widest tile gets it, once the others are shorter."""
    for axis in axes:
        thinnings = list(_thinnings(axis, axes))
        # The noise of a long sum shows only in many entries, and only `against` measures it.
        thinnings = thinnings if space.given.against else thinnings[1:][-1:]
        longer = (axis.at(size) for size in _PAST_A_TILE if size > longest(axis))
        for trial in ((change, *short) for change in longer for short in thinnings):
            if (found := run(trial)) and found.value.size <= limits.MOST_OUTPUTS:
                yield trial
                break


def _is_alike(one: np.ndarray, other: np.ndarray) -> bool:
    return one.shape == other.shape and np.allclose(one, other, _ALIKE, _ALIKE * np.abs(other).mean())


def _broadcasts(space: Space, slots: Sequence[Slot], run: Run) -> Iterator[Trial]:
    """Only where the function broadcasts: it must give what it gives for the same numbers written out."""
    arrays = [slot for slot in slots if slot.array.size > 1 and not (slot.is_parameter or slot.structure)]
    arrays = [slot for slot in arrays if set(slot.habits) <= {np.round}]
    # An objective takes its data's shapes for granted.
    arrays = [slot for slot in arrays if slot.is_input or not space.is_an_objective]
    integers = [int(slot.array.max()) for slot in slots if slot.array.dtype.kind in "iu" and slot.array.size]
    indexed = [max(integers)] if integers and space.may_overrun(max(integers), 1) else []
    arrays = [slot for slot in arrays if not any(each < max(slot.array.shape) for each in indexed)]

    def narrowed(slot: Slot, words: str, index: tuple[slice | int, ...], expands: bool = False) -> Change:
        def apply(point: Point) -> None:
            old = point.arrays[slot]
            point.arrays[slot] = (
                np.broadcast_to(old[index], old.shape) if expands else old[(*index, ...)]
            ).copy()

        return Change("shape", f"{slot.name} {words}", apply, slot)

    for slot in arrays if sum(slot.array.size > 1 for slot in slots) > 1 else ():
        shape = slot.array.shape
        ways: dict[str, tuple[slice | int, ...]] = {
            f"is broadcast along axis {position}" if len(shape) > 1 else "is broadcast from one entry": (
                *[slice(None)] * position,
                slice(1),
            )
            for position, size in enumerate(shape)
            if size > 1
        }
        ways["is broadcast from a scalar"] = (0,) * len(shape)
        ways |= {"lacks its first axis": (0,)} if len(shape) > 1 else {}
        for words, index in ways.items():
            change = narrowed(slot, words, index)
            short = run((change,))
            full = short and run((narrowed(slot, words, index, expands=True),))
            if short and full and _is_alike(short.value, full.value):
                yield (change,)


def _batches(space: Space, slots: Sequence[Slot], run: Run, start: Forward) -> Iterator[Trial]:
    """Only where copies of the point give copies of the value, or their sum or mean."""
    arrays = [slot for slot in slots if slot.array.ndim and not slot.is_parameter]

    def batched(members: Sequence[Slot], are_copies: bool = False) -> Change:
        def apply(point: Point) -> None:
            for slot in members:
                one = point.arrays[slot][None]
                shape = (_BATCH, *one.shape[1:])
                point.arrays[slot] = (
                    np.repeat(one, _BATCH, 0) if are_copies else resized(space, slot, one, shape)
                )

        names = ", ".join(slot.name for slot in members)
        return Change("shape", f"{names} {'has' if len(members) == 1 else 'have'} a batch axis", apply, BATCH)

    for members in dict.fromkeys(filter(None, (tuple(arrays), tuple(arrays[:1])))):
        if found := run((batched(members, are_copies=True),)):
            copies = np.concatenate([np.tile(part, _BATCH) for part in start.parts])
            totals = (start.value, _BATCH * start.value) if start.value.size == 1 else ()
            if space.is_an_objective and _is_alike(found.value, start.value):
                continue  # it counts its data, and its gradient's `/ len(y)` takes their rank for granted
            if any(_is_alike(found.value, each) for each in (copies, *totals)):
                yield (batched(members),)


def shape_trials(
    space: Space, slots: Sequence[Slot], axes: Sequence[Axis], run: Run, start: Forward
) -> Iterator[Trial]:
    """`shapes` states every shape that the function takes, so there is then no batch or broadcast to try."""
    turns = [_sizes(space, axis, run, start) for axis in axes]
    if not space.given.shapes:
        turns += [_broadcasts(space, slots, run), _batches(space, slots, run, start)]
    yield from (trial for row in zip_longest(*turns) for trial in row if trial)
    yield from _long_and_thin(space, axes, run)
