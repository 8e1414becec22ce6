"""Changes of value, confined to some of their entries.

The entries of one array may be different things, as a correlation and a variance are. One that leaves the
domain must not hide what another would show.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from adcheck.searching import limits
from adcheck.searching.slots import Slot
from adcheck.searching.space import NAMED, Change, Point, Space, Trial


def changed(space: Space, change: Change) -> np.ndarray:
    """The flat places of the entries that it changes, when it is made alone."""
    slot, point = change.slot, space.point((change,))
    if not (slot and point):
        return np.zeros(0, int)
    new = point.arrays[slot]
    return np.flatnonzero((new != slot.array) & (new == new) & slot.free(new.shape))


def confined(space: Space, change: Change, places: np.ndarray) -> Change:
    slot = change.slot
    assert slot
    is_chosen = np.zeros(slot.array.shape, bool)
    is_chosen.flat[places] = True

    def apply(point: Point) -> None:
        old = point.arrays[slot]
        if old.shape != is_chosen.shape:
            raise IndexError("its entries are those of the given shape")
        change.apply(point)
        point.arrays[slot] = slot.kept(np.where(is_chosen, point.arrays[slot], old), old)

    return described(space, replace(change, apply=apply))


def described(space: Space, change: Change) -> Change:
    """In words that give the new numbers, and claim nothing else about them."""
    slot, point, places = change.slot, space.point((change,)), changed(space, change)
    if not (slot and point and places.size):
        return change
    return replace(change, words=_words(slot, places, point.arrays[slot].ravel()[places]), is_described=True)


def _words(slot: Slot, places: np.ndarray, values: np.ndarray) -> str:
    values = values.astype(complex if np.iscomplexobj(values) else float)
    if len(places) <= NAMED:
        indices = ([int(k) for k in np.unravel_index(each, slot.array.shape)] for each in places)
        return " and ".join(
            f"{slot.name}{index or ''} is {value:.3g}" for index, value in zip(indices, values, strict=True)
        )
    low, high = (f"{each:.3g}" for each in (values.real.min(), values.real.max()))
    return f"{slot.name} has {len(places)} entries " + (
        f"of {low}" if low == high else f"from {low} to {high}"
    )


class Splitter:
    def __init__(self, space: Space, takes: Callable[[Trial], bool]) -> None:
        self._space, self._takes, self._probes = space, takes, 0

    def parts(self, trial: Trial) -> Iterator[Trial]:
        """Halves a refused trial until the function takes its parts, and joins those that go together."""
        if self._probes >= limits.PROBES_TO_SPLIT or not all(each.slot and not each.is_tie for each in trial):
            return
        places = [changed(self._space, each) for each in trial]
        owners = np.repeat(np.arange(len(trial)), [len(each) for each in places])
        flat, last = np.concatenate(places), self._probes + limits.PROBES_TO_SPLIT_ONE

        def part(chosen: np.ndarray) -> Trial:
            own = (flat[chosen[owners[chosen] == k]] for k in range(len(trial)))
            return tuple(
                change if len(some) == len(whole) else confined(self._space, change, some)
                for change, whole, some in zip(trial, places, own, strict=True)
                if len(some)
            )

        def is_taken(chosen: np.ndarray) -> bool:
            self._probes += 1
            return self._takes(part(chosen))

        refused, joined = deque([np.arange(len(flat))]), list[np.ndarray]()
        while refused and self._probes < last:
            whole = refused.popleft()
            for half in np.array_split(whole, 2) if len(whole) > 1 else ():
                if joined and is_taken(both := np.union1d(joined[-1], half)):
                    joined[-1] = both
                elif is_taken(half):
                    joined.append(half)
                else:
                    refused.append(half)
        yield from map(part, joined)

    def turns(self, changes: Sequence[Change]) -> Iterator[Trial]:
        """Each entry of a short array gets each change alone. Those of a long vector get it together."""
        for change in changes:
            assert change.slot
            array, places = change.slot.array, changed(self._space, change)
            if array.size <= limits.SHORT:
                yield from ((confined(self._space, change, each),) for each in places[:, None])
            elif array.ndim == 1 and places.size and change.slot.is_input:
                yield from [(change,)] if self._takes((change,)) else self.parts((change,))
