"""Changes of value: the zeros, ties, signs and sizes that an ordinary test point lacks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, combinations, product, zip_longest
from typing import Any

import numpy as np

from adcheck.precision import BFLOAT16, is_bfloat16
from adcheck.searching import limits, spectra
from adcheck.searching.slots import Slot
from adcheck.searching.space import Change, Point, Space, Trial

Rng = np.random.Generator
Edit = Callable[[np.ndarray, Rng], Any]

# One saturates a sigmoid or a softmax, and the others overflow exp in single and in double precision.
_LARGE = (25, 120, 1000)
_BEYOND_A_HALF_SQUARE = (400, 2000)  # the first leaves room for a product in the value
# Under the usual epsilons, 1e-5 to 1e-12 for a square, and over exp's range.
_FACTORS = (1e-3, 1e-7, 30, 1e4)
_BETWEEN = (5, 0.1, 0.01, 1e-5)  # where a series or a table hands over to the next
_ROUND = (2, 0.5)  # like 0 and 1, these often have a branch of their own, as an exponent or an order
_IGNORED_LABEL = -100  # torch's losses skip it
_LAST_ROW = (..., -1, slice(None))
_PLACES_TRIED = 8  # for the one entry that matters, after many together have failed


def largest(dtype: np.dtype) -> float:
    return float(np.finfo(BFLOAT16 if is_bfloat16(dtype) else dtype).max)


def _moved(x: np.ndarray, rng: Rng) -> np.ndarray:
    """By 10 to 30%, with the same signs. Complex numbers turn too: a real one hides a lost conjugate."""
    sizes, turns = rng.uniform(1.1, 1.3, (2, *x.shape)) ** rng.choice((1, -1), (2, *x.shape))
    return x * sizes * (turns**1j if np.iscomplexobj(x) else 1)


def _with(x: np.ndarray, index: Any, value: Any) -> np.ndarray:
    x = np.array(x)  # arithmetic makes a scalar of an array with no axes
    x[index] = value
    return x


def _equal_rows(x: np.ndarray, axis: int) -> np.ndarray:
    rows = np.moveaxis(x, axis, 0)
    return np.moveaxis(_with(rows, -1, rows[0]), 0, axis)


def _tied(
    x: np.ndarray, by: np.ndarray, ranks: Sequence[int] = (-2,), is_opposite: bool = False
) -> np.ndarray:
    """In each row, the entries of these `ranks` in `by` take the value of the top one, or its opposite."""
    order, x = np.argsort(by, -1), x.copy()
    top = np.take_along_axis(x, order[..., -1:], -1)
    np.put_along_axis(x, order[..., list(ranks)], -top if is_opposite else top, -1)
    return x


def _beside_the_largest(x: np.ndarray) -> np.ndarray:
    """In each row, the entry that shares a window of two with the largest takes its value."""
    x, pairs = x.copy(), x[..., : x.shape[-1] // 2 * 2]
    top = pairs.real.argmax(-1, keepdims=True)
    np.put_along_axis(x, top ^ 1, np.take_along_axis(x, top, -1), -1)
    return x


def _end(x: np.ndarray, side: float) -> Any:
    """Its largest entry, or for a negative `side` its smallest."""
    return x.flat[x.real.argmin() if side < 0 else x.real.argmax()]


def _paired(x: np.ndarray, first: int) -> np.ndarray:
    """In each row, every second entry by rank takes the value of the one before it."""
    order = np.argsort(x.real, -1)
    x, tied = x.copy(), order[..., first + 1 :: 2]
    np.put_along_axis(x, tied, np.take_along_axis(x, order[..., first:-1:2], -1), -1)
    return x


class Values:
    """The changes of one slot, the most often telling first."""

    def __init__(self, space: Space, slot: Slot) -> None:
        self.space, self.slot, self.x = space, slot, slot.array

    def change(
        self, words: str, edit: Edit, *simpler: Change, is_special: bool = True, draw: str = ""
    ) -> Change:
        """Changes with the same `draw` pick the same entries, in whichever slot."""
        slot = self.slot

        def apply(point: Point) -> None:
            old = point.arrays[slot]
            wide = old.astype(np.result_type(old, float)) if slot.is_float else old.astype(int)
            point.arrays[slot] = slot.kept(edit(wide, self.space.rng(draw or (slot.name, words))), old)

        return Change(
            "value", f"{slot.name} {words}", apply, simpler=simpler, is_special=is_special, slot=slot
        )

    def _places(self, x: np.ndarray, rng: Rng) -> np.ndarray:
        return rng.permutation(np.argwhere(self.slot.free(x.shape)))

    def one(self, what: str, value: Any, place: int = 0) -> Change:
        """`value` may be a function of the array."""

        def edit(x: np.ndarray, rng: Rng) -> np.ndarray:
            index = tuple(self._places(x, rng)[place])
            return _with(x, index, np.broadcast_to(value(x) if callable(value) else value, x.shape)[index])

        named = what if callable(value) or self.x.size > 1 else f"{value:g}"
        alone = named.removeprefix("an entry ").removeprefix("of ").replace("a negative entry", "negative")
        what = "another zero" if what == "a zero" and not self.x.all() else what
        words = f"has {what}" if self.x.size > 1 else f"is {alone}"
        return self.change(words, edit, draw="one")

    def _ones(self, what: str, value: Any) -> list[Change]:
        return [self.one(what, value, place) for place in range(min(self.x.size, _PLACES_TRIED))]

    def half(self, value: float, side: int = 0) -> Change:
        """The two sides together cover every entry."""

        def edit(x: np.ndarray, rng: Rng, is_ordinary: bool = False) -> np.ndarray:
            places = tuple(self._places(x, rng)[side::2].T)
            return _with(x, places, _end(x, value) if is_ordinary else value)

        words = f"has several entries of {value:g}" if value else "has several zeros"
        # The tie may matter, and not the value.
        tied = self.change("has several equal entries", partial(edit, is_ordinary=True), draw="half")
        simpler = (*self._ones(_entry(value), value), *self._ties(), replace(tied, is_tie=True))
        return self.change(words, edit, *simpler, draw="half")

    def every(self, value: float) -> Change:
        words = f"is all {value:g}" if value else "is all zero"
        simpler = [*self._ones(_entry(value), value), *[self._level()] * self.slot.is_float]
        return self.change(words, lambda x, _: np.full_like(x, value), *simpler)

    def _level(self) -> Change:
        ties = self._ties() if self.slot.is_input and self.x.size > 1 else ()
        return self.change("has all its entries equal", lambda x, _: np.full_like(x, x.flat[0]), *ties)

    def scaled(self, factor: float) -> Change:
        words = f"is {factor:g} times as large"
        milder = [self.scaled(each) for each in (0.1, 10) if 0 < np.log(each) / np.log(factor) < 1]
        change, is_input = self.change(words, lambda x, _: x * factor, *milder), self.slot.is_input
        return replace(
            change,
            scales=self.slot,
            is_extreme=is_input and factor > 1,
            is_a_factor=not (is_input or self.x.ndim),
        )

    def nearby(self) -> Change:
        slot = self.slot

        def edit(x: np.ndarray, rng: Rng) -> np.ndarray:
            if slot.order and slot.order[1] and (np.round in slot.habits or not slot.is_float):
                return x + slot.order[0] * (np.arange(x.shape[-1]) // 2)  # rounding would join two knots
            # A constant's zeros may be a pattern. An input's are a start, as for a bias.
            fills = slot.is_input or not x.any()
            return _moved(np.where((x == 0) & fills, 0.2 * slot.usual, x), rng)

        if not self.x.size or (self.x != self.x.flat[0]).any() or np.iscomplexobj(self.x):
            return self.change("is moved a little", edit, is_special=False)
        words = f"is not exactly {self.x.flat[0]:g}"
        if self.x.size == 1:
            return self.change(words, edit, is_special=False)
        level = self.change(words, lambda x, rng: np.full_like(x, edit(x, rng).flat[0]), is_special=False)
        return self.change("has unequal entries", edit, level, is_special=False, draw=words)

    def far(self) -> Iterator[Change]:
        """Other branches, with no new zero or tie, and short of saturation."""
        yield replace(self.scaled(_BETWEEN[0]), is_special=False)
        yield self.change("has its signs flipped", lambda x, _: -x, is_special=False)

    def calmed(self, draw: int) -> Change:
        """Too small to saturate, and with other near ties."""
        return self.change(
            f"is calmed ({draw})", lambda x, rng: _moved(x, rng) / limits.CALMER, is_special=False
        )

    def huge(self) -> Change:
        """Squares of these do not overflow, and longer products do."""

        def edit(x: np.ndarray, rng: Rng) -> np.ndarray:
            size = largest(self.x.dtype) ** 0.4
            return _with(np.full_like(x, size), tuple(np.argwhere(self.slot.free(x.shape))[-2:].T), 0)

        return replace(
            self.change("has zeros and entries whose product overflows", edit), needs_a_witness=True
        )

    def overflowing_half(self) -> Iterator[Change]:
        """float16 holds these, but not their squares."""
        for size in _BEYOND_A_HALF_SQUARE:
            change = self.change(
                f"has entries of up to {size}",
                lambda x, _, size=size: x * (size / (abs(x).max() or 1)),  # type: ignore[misc]
                is_special=False,
            )
            yield replace(change, overflows_half=True)

    def shuffled(self, draw: int) -> Change:
        """The first draw sorts them."""
        return self.change(
            f"has its entries in another order ({draw})",
            lambda x, rng: (rng.permutation(x.ravel()) if draw else np.sort(x, None)).reshape(x.shape),
            is_special=False,
        )

    def loosened(self, change: Change) -> Change:
        """Near where that change goes, and with none of the ties that it makes."""
        slot = self.slot

        def apply(point: Point) -> None:
            old = point.arrays[slot]
            change.apply(point)
            new = point.arrays[slot]
            moved = _moved(new.astype(np.result_type(new, float)), self.space.rng("loosened"))
            point.arrays[slot] = slot.kept(np.where(new == old, old, moved), old)

        return replace(change, apply=apply, simpler=(), is_tie=False)

    def of_each_entry(self) -> Iterator[Change]:
        """What a single number would get, for all entries at once."""
        slot, reach = self.slot, largest(self.x.dtype) ** 0.5 if self.slot.is_float else 0
        if not slot.is_input:
            yield from [self.every(0)] if self.may_be_zero and self.x.dtype.kind != "b" else []
            return
        yield self.change("has its signs flipped", lambda x, _: -x)
        yield from map(self.every, (0, 1, _LARGE[0]))
        for side, limit in self._bounds():
            yield self.change(f"is at its {side} bound", lambda x, _, at=limit: at + 0 * x)  # type: ignore[misc]
        yield from map(self.every, (-_LARGE[0], -1))
        yield self.scaled(_FACTORS[0])
        yield from map(self.every, _ROUND)
        yield from (self.every(sign * size) for size in _LARGE[1:] if size < reach for sign in (1, -1))

    def tie(self, words: str, edit: Edit) -> Change:
        return replace(self.change(words, edit), is_tie=True)

    def _ties(self) -> Iterator[Change]:
        yield self.tie("has a tie for its largest entry", lambda x, _: _tied(x, x.real))
        yield self.tie("has a tie for its smallest entry", lambda x, _: _tied(x, -x.real))
        yield self.tie(
            "has a tie of opposite signs for its largest size",
            lambda x, _: _tied(x, abs(x), is_opposite=True),
        )
        if self.x.shape[-1] > 3:
            yield self.tie(
                "has a tie of three for its largest entry", lambda x, _: _tied(x, x.real, (-3, -2))
            )
        if self.x.shape[-1] > 2:  # as within the window of a pooling
            yield self.tie("has two equal neighbours", lambda x, _: _beside_the_largest(x))
        # Between them, these tie the entry of any rank with each of its neighbours.
        for first in range(2 if self.x.shape[-1] > 3 else 0):
            yield self.tie("has ties", lambda x, _, first=first: _paired(x, first))  # type: ignore[misc]

    @property
    def may_be_zero(self) -> bool:
        """Of a constant. Labels of 1 and -1 are never 0."""
        is_labels = np.round in self.slot.habits and (abs(self.x) == 1).all()
        return not (self.slot.is_input or is_labels or are_offsets(self.space, self.slot))

    def all(self) -> Iterator[Change]:
        if not self.x.size:
            return iter(())
        if self.x.dtype.kind == "b":
            return self._of_a_mask((False, True)) if self.x.ndim else self._of_a_switch()
        if self.slot.is_input:
            return chain(self._of_an_input(), self._of_a_matrix())
        changes = (
            self._of_a_constant()
            if self.slot.is_float
            else self._of_integers()
            if self.x.ndim
            else self._of_an_integer()
        )
        return chain(self._of_a_mask((0, 1)) if self.slot.is_a_mask else (), changes)

    def _of_an_input(self) -> Iterator[Change]:
        x, slot, change, is_many = self.x, self.slot, self.change, self.x.size > 1
        # Beyond this a square overflows, and the function's own derivative need not exist in that precision.
        reach = largest(x.dtype) ** 0.5
        small, tiny, large, vast = _FACTORS
        factors = [each for each in (large, small, vast, tiny) if 1 / reach < each < reach]
        sizes = [sign * each for each in _LARGE if each < reach for sign in (1, -1)]
        ties = self._ties()
        yield self.one("a zero", 0)
        yield change(
            "has its signs flipped", lambda x, _: -x, *self._ones("a negative entry", lambda x: -abs(x))[:2]
        )
        yield from map(self.scaled, factors[:2])
        if is_many:
            yield change("has other values", self._redrawn, is_special=False)
            yield next(ties)
        if x.ndim > 1:
            yield self._filled("has a row of zeros", _LAST_ROW, 0)
            yield change("has two equal rows", lambda x, _: _equal_rows(x, -2))
        yield self.one(_entry(1), 1)
        yield from (replace(self.one(_entry(size), size), is_extreme=True) for size in sizes[:2])
        # In turn, the two sides give every entry an extreme value of each sign.
        for order, size in enumerate(sizes[2:]):
            yield self.half(size, order // 2) if is_many else self.one(_entry(size), size)
        yield from map(self.scaled, factors[2:])
        yield from self._at_bounds()
        yield self.one("an entry near zero", lambda x: x * (tiny if tiny in factors else small))
        yield self.one(_entry(-1), -1)
        yield from map(self.scaled, (each for each in _BETWEEN if each > 1 / reach))
        if not is_many:
            yield from (self.one("", value) for value in _ROUND)
            return
        yield self.every(0)
        yield self.half(0)
        # As in a unit vector, or the quaternion of no rotation.
        yield change("is zero but for its first entry", lambda x, _: _with(0 * x, (..., 0), 1))
        yield change("is zero but for its last entry", lambda x, _: _with(0 * x, (..., -1), 1))
        yield self._level()
        yield change("is all negative", lambda x, _: -abs(x))
        yield change("is all positive", lambda x, _: abs(x))
        yield from ties
        yield change("has whole numbers", lambda x, _: np.round(2 * x / slot.usual))
        # The second leaves no digit of a difference of squares in single precision.
        offsets = dict.fromkeys(min(each, reach / 8) for each in (_LARGE[-1], vast))
        yield from (self._offset(each * slot.usual) for each in offsets)
        yield self._offset(-min(offsets) * max(slot.usual, 1))  # exp underflows in every entry
        if x.ndim > 1:
            yield change("has a column of zeros", lambda x, _: _with(x, (..., 0), 0))
            yield change("has two equal columns", lambda x, _: _equal_rows(x, -1))

    def _of_a_matrix(self) -> Iterator[Change]:
        x, change = self.x, self.change
        if x.ndim < 2 or min(x.shape[-2:]) < 2 or not x.size:
            return
        is_square = x.shape[-1] == x.shape[-2]
        yield change("is the identity", lambda x, _: np.eye(*x.shape[-2:]) + 0 * x)
        # A function may be truly singular at one end of the spectrum, and smooth at the other.
        for end in spectra.ENDS[: min(x.shape[-2:]) - 1]:
            yield from self._repeating(end, "eigenvalue" if is_square else "singular value")
        yield change("has rank 1", lambda x, _: spectra.of_rank_one(x))
        if is_square:
            yield change(
                "is diagonal, with a zero", lambda x, _: np.eye(*x.shape[-2:]) * _with(x, (..., 0), 0)
            )
            yield change("has a dominant pair of opposite eigenvalues", lambda x, _: spectra.mirrored(x))
            yield change("is defective, with too few eigenvectors", lambda x, _: spectra.defective(x))

    def _repeating(self, end: str, what: str) -> Iterator[Change]:
        """Rounding leaves a tiny gap in a full matrix, and none in a diagonal one. Each has its faults."""
        words = f"a repeated {end} {what}"
        yield self.change(f"has {words}", lambda x, _: spectra.repeated(x, end))
        yield self.change(f"is diagonal, with {words}", lambda x, _: spectra.repeated_on_the_diagonal(x, end))

    def _offset(self, offset: float) -> Change:
        return self.change(f"is offset by {offset:.2g}", lambda x, _: x + offset)

    def _redrawn(self, x: np.ndarray, rng: Rng) -> np.ndarray:
        real, imaginary = rng.normal(0, 2 * self.slot.usual, (2, *x.shape))
        return real + 1j * imaginary if np.iscomplexobj(x) else real

    def _bounds(self) -> Iterator[tuple[str, np.ndarray]]:
        for side, limit in zip(("lower", "upper"), self.slot.limits, strict=True):
            if np.isfinite(limit).any():
                yield side, limit if np.isfinite(limit).all() else np.where(np.isfinite(limit), limit, self.x)

    def _at_bounds(self) -> Iterator[Change]:
        for side, limit in self._bounds():
            yield self.one(f"an entry at its {side} bound", lambda x, at=limit: at + 0 * x)
            yield self.one(f"an entry near its {side} bound", lambda x, at=limit: at + (x - at) * _FACTORS[0])

    def _of_a_constant(self) -> Iterator[Change]:
        """A constant's signs are part of what it means, as for a weight, a rate or an epsilon."""
        if self.slot.is_unlimited:
            yield from self._of_a_limit()
            return
        yield self.nearby()
        if self.x.size > 1:
            if self.may_be_zero:
                yield self.one("a zero", 0)
                if self.x.ndim > 1 and not self.slot.is_a_mask:
                    yield self._filled("has a row of zeros", _LAST_ROW, 0)
            yield self._level()
        else:
            yield from (self.one("", value) for value in (0, 1, *(_ROUND if self.x > 0 else ())))
        if np.round in self.slot.habits:
            # Counts may grow, but not labels or a mask.
            yield from [self.scaled(10)] if (abs(self.x) > 1).any() else []
        else:
            is_a_share = (abs(self.x) < 1).all()
            yield self.scaled(0.1)
            yield (
                self.change("is nearer to 1", lambda x, _: np.sign(x) * abs(x) ** 0.25)
                if is_a_share
                else self.scaled(10)
            )

    def _of_a_limit(self) -> Iterator[Change]:
        """It acts once it is among the inputs, or below their size. An upper one may have to be positive."""
        inputs = [each for each in self.space.slots if each.is_input and each.array.size]
        values = [np.sign(self.x) * size for size in (2, 1, *(0.6 * each.usual for each in inputs[:2]))]
        middles = (float(np.mean(each.array.real.astype(float))) for each in inputs[:2])
        values += [np.where(self.x > 0, abs(each), each) for each in middles]
        for value in values:
            words = f"{np.max(value):.2g}"
            change = self.change(
                f"is {words}" if self.x.size == 1 else f"is finite, up to {words}",
                lambda x, _, value=value: value,  # type: ignore[misc]
                is_special=False,
            )
            yield replace(change, subject=self.slot)  # it switches code on, and so pairs as an option does

    def _of_an_integer(self) -> Iterator[Change]:
        for value in _neighbours(self.space, int(self.x)):
            if value >= 0 or self.x.dtype.kind == "i":
                change = self.one("", value)
                change.words, change.subject = f"{self.slot.name} is {value}", self.slot
                yield change

    def _of_integers(self) -> Iterator[Change]:
        """Indices never exceed those given. Offsets stay in order, between the same ends."""
        if are_offsets(self.space, self.slot):
            yield self.change("has an empty segment", lambda x, _: _with(x, 1, 0))
            yield self.change("has a segment of length 1", lambda x, _: np.sort(_with(x, 1, 1)))
            return
        if self.slot.is_a_quantity and abs(self.x).max() > 1:  # counts may grow, but not labels or a mask
            yield self.nearby()
        yield from (replace(each, simpler=(*self._controls(), *each.simpler)) for each in self._of_indices())

    def _controls(self) -> Iterator[Change]:
        """If these fail too, then no zero or repeat is the cause."""
        if self.x.min() == self.x.max() > 0 and self.slot.is_a_quantity:
            yield self.change(f"is not exactly {self.x.max()}", lambda x, _: x + 1, is_special=False)
        elif not self.slot.is_a_mask:
            yield self.change("is in another order", lambda x, _: np.flip(x, -1))

    def _of_indices(self) -> Iterator[Change]:
        repeats = len(np.unique(self.x)) < self.x.size
        yield self.change(
            "ends with its first entry" if repeats and not self.slot.order else "has a repeated entry",
            lambda x, _: _with(x.ravel(), -1, x.flat[0]).reshape(x.shape),
        )
        yield self.one("a zero", 0)
        if self.x.min() == self.x.max() > 1:  # as lengths with no padding
            yield self.one("an entry that is less than the others", lambda x: (x + 1) // 2)
        if self.x.dtype.kind == "i":
            # In place of the largest, which as an index or an axis may then mean the same.
            yield self.change(
                "has a negative entry", lambda x, _: _with(x.ravel(), x.argmax(), -1).reshape(x.shape)
            )
            if self.space.variation.refuses_bad_indices:
                yield self.one(_entry(_IGNORED_LABEL), _IGNORED_LABEL)
        yield self.change("has all its entries equal", lambda x, _: np.full_like(x, x.max()))
        yield self.change("is in another order", lambda x, _: np.flip(x, -1))
        if self.x.ndim == 1 and np.array_equal(np.sort(self.x), np.arange(len(self.x))):
            yield self.change(
                "is a permutation that is not its own inverse", lambda x, _: np.roll(np.sort(x), 1)
            )
        yield self.every(0)

    def _of_a_switch(self) -> Iterator[Change]:
        change = self.change(f"is {not self.x}", lambda x, _: 1 - x, is_special=False)
        yield replace(change, subject=self.slot)

    def _of_a_mask(self, values: tuple[int, int]) -> Iterator[Change]:
        controls = () if self.slot.is_float else tuple(self._controls())
        if self.x.any() and not self.x.all():
            yield self.change("is inverted", lambda x, _: 1 - x)
        for value in values:
            if self.x.ndim > 1:
                yield self._filled(f"has a row that is all {value}", _LAST_ROW, value, *controls)
            yield self._filled(f"is all {value}", (), value, *controls)

    def _filled(self, words: str, index: Any, value: float, *simpler: Change) -> Change:
        return self.change(words, lambda x, _: _with(x, index, value), *simpler)


def _neighbours(space: Space, given: int) -> list[int]:
    """Of an axis, an order, a stride or a count. If it could be an index, they could too."""
    sizes = [size for slot in space.slots for size in slot.array.shape if size > abs(given)]
    # One that is to be padded or ignored shows only where it is among the indices.
    among = [int(each.array.max()) for each in space.slots if _are_indices(each)]
    found = dict.fromkeys((given + 1, given - 1, 0, 1, -1, 2, -given, 2 * given + 1, *among))
    return [each for each in found if each != given and not (sizes and space.may_overrun(each, min(sizes)))]


def _are_indices(slot: Slot) -> bool:
    return slot.has_dtype and slot.array.dtype.kind in "iu" and slot.array.size > 1


def _entry(value: float) -> str:
    return f"an entry of {value:g}" if value else "a zero"


def are_offsets(space: Space, slot: Slot) -> bool:
    """Such as the starts of packed sequences, or a sparse matrix's row pointers."""
    x = slot.array
    if x.dtype.kind not in "iu" or x.ndim != 1 or x.size < 3 or x[0] or (x[1:] < x[:-1]).any():
        return False
    return any(x[-1] in each.array.shape for each in space.slots if each is not slot)


def _meeting(slot: Slot, other: Slot) -> Iterator[Change]:
    """An input meets another array, as a query does a node or a centre, whatever their lengths."""

    def change(words: str, edit: Callable[[np.ndarray, np.ndarray], Any]) -> Change:
        def apply(point: Point) -> None:
            old, source = point.arrays[slot], point.arrays[other]
            point.arrays[slot] = slot.kept(edit(old, source if np.iscomplexobj(old) else source.real), old)

        return Change("value", words, apply, is_special=True, is_tie=True, slot=slot)

    def in_part(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return _with(x, (0,) * (x.ndim - in_rows), y[(0,) * (y.ndim - in_rows)])

    ours, theirs = slot.array.shape, other.array.shape
    in_rows = len(ours + theirs) > 2 and ours[-1:] == theirs[-1:]
    if in_rows or (ours + theirs and (other.is_input or len(theirs) < 2)):
        yield change(f"{slot.name} and {other.name} agree in {'a row' if in_rows else 'an entry'}", in_part)
    if theirs in (ours, ()):
        yield change(f"{slot.name} equals {other.name}", lambda x, y: _with(x, (), y))
        yield change(f"{slot.name} equals -{other.name}", lambda x, y: _with(x, (), -y))


def value_trials(space: Space, slots: Sequence[Slot]) -> Iterator[Trial]:
    """The slots take turns, so that a search which is cut short has tried each."""
    each = [Values(space, slot) for slot in slots]
    inputs = [values for values in each if values.slot.is_input and values.x.size]
    turns: list[Iterator[Trial]] = [((change,) for change in values.all()) for values in each]
    turns.append(
        (change,)
        for one, other in combinations([slot for slot in slots if slot.is_float], 2)
        for slot, source in [(other, one) if other.is_input else (one, other)]
        if slot.is_input
        for change in _meeting(slot, source)
    )

    def together(make: Callable[[Values], Change]) -> Trial:
        """An input that is so already would leave the trial nothing to change."""
        return tuple(change for change in map(make, inputs) if space.point((change,)))

    # As in 0 ** 0 or 0 * log(0), where either zero alone may be harmless, or outside the domain.
    turns.append(
        (values.one("a zero", 0), other.one("a zero", 0))
        for values, other in product(inputs, each)
        if other.may_be_zero and other.x.shape in (values.x.shape, ())
    )
    if len(inputs) > 1:
        zeros = together(lambda values: values.one("a zero", 0))
        turns.append(iter([zeros, *(together(partial(Values.scaled, factor=k)) for k in _FACTORS[::2])]))
    yield from (trial for row in zip_longest(*turns) for trial in row if trial)
    # It ties every entry with every other, across inputs too. So it says least about a fault, and goes last.
    yield from filter(None, [together(lambda values: values.every(1))])


def entry_changes(space: Space, slots: Sequence[Slot]) -> list[Change]:
    """The slots take turns, and vectors go first. A model's parameters are all of one kind."""
    arrays = [slot for slot in slots if slot.array.size > 1 and not slot.is_parameter]
    groups = ([slot for slot in arrays if (slot.array.ndim == 1) == each] for each in (True, False))
    rows = (
        row for group in groups for row in zip_longest(*(Values(space, x).of_each_entry() for x in group))
    )
    return [change for row in rows for change in row if change]


def nearby(space: Space, slots: Sequence[Slot]) -> Trial:
    """Everything at once, apart from what cannot move."""
    changes = (Values(space, slot).nearby() for slot in slots if slot.is_float)
    return tuple(change for change in changes if space.point((change,)))
