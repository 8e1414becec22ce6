"""Between named values, which may be structures, and one flat vector of real coordinates."""

import bisect
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from adcheck.differences.vectors import Index, Vector
from adcheck.leaves import is_subclassed, mask_of, with_numbers
from adcheck.precision import DOUBLE_EPSILON, epsilon_of, rounded_to
from adcheck.problem import Argument, InvalidProblem
from adcheck_engine.extend import is_differentiable
from adcheck_engine.structures import is_structure, leaves, map_leaves, path_name

Part = Literal["", "real", "imag"]


class Place(NamedTuple):
    name: str
    index: tuple[int, ...]  # type: ignore[assignment]
    part: Part

    def __str__(self) -> str:
        index = f"[{', '.join(map(str, self.index))}]" if self.index else ""
        return f"{self.name}{index}{'.' if self.part else ''}{self.part}"


class Block:
    """One floating-point leaf. A complex entry is two coordinates: its real and imaginary parts."""

    def __init__(
        self,
        name: str,
        leaf: Any,
        start: int,
        structure: str | None,
        steppable_only: bool,
        hidden: np.ndarray | None = None,
    ) -> None:
        """The `hidden` entries are no coordinates."""
        self.name, self.start = name, start
        self.original = leaf if is_subclassed(leaf) else None  # lends its mask or unit to every value
        self.base = np.asarray(leaf)
        self.shape, self.dtype = self.base.shape, self.base.dtype
        self.is_complex = self.dtype.kind == "c"
        self.kind = np.ndarray if isinstance(leaf, np.ndarray) else type(leaf)
        self.free: np.ndarray | None = None  # the flat entries that are coordinates, unless all are
        self.mirror: np.ndarray | None = None  # the entries that move with them
        if steppable_only and (structure or not np.isfinite(self.base).all()):
            self._restrict(structure)
        elif hidden is not None:
            self.free = np.flatnonzero(~hidden)
        self.entries = self.base.size if self.free is None else len(self.free)
        self.stop = start + self.entries * (1 + self.is_complex)
        is_whole = self.free is None and self.original is None
        self._is_a_plain_slice = is_whole and len(self.shape) == 1 and self.dtype == np.float64

    def _restrict(self, structure: str | None) -> None:
        free = np.isfinite(self.base)
        if structure:
            square = len(self.shape) >= 2 and self.shape[-1] == self.shape[-2]
            if len(self.shape) < 2 or (structure == "symmetric" and not square):
                raise InvalidProblem(
                    f"{self.name} has shape {self.shape}, so it cannot be a {structure} matrix"
                )
            row, column = np.indices(self.shape[-2:])
            free = free & {"upper": row <= column, "diagonal": row == column}.get(structure, row >= column)
        self.free = np.flatnonzero(free)
        if structure == "symmetric":
            if not np.allclose(
                self.base, self.base.mT, 1e3 * np.finfo(self.dtype).eps, 1e-6 * abs(self.base).max(initial=0)
            ):
                raise InvalidProblem(f"{self.name} has `structure: symmetric`, but is not symmetric")
            self.mirror = np.arange(self.base.size).reshape(self.shape).mT.ravel()[self.free]

    def coordinates(self, array: Any, summed: bool = False) -> Vector:
        """With `summed`, for a gradient: a coordinate that moves two entries gets both their slopes."""
        flat = np.asarray(array, np.complex128 if self.is_complex else np.float64).reshape(-1)
        if self.free is not None:
            chosen = flat[self.free]
            if summed and self.mirror is not None:
                chosen += np.where(self.mirror == self.free, 0, flat[self.mirror])
            flat = chosen
        return np.ascontiguousarray(flat).view(np.float64) if self.is_complex else flat

    def array(self, vector: Vector, fixed: bool) -> np.ndarray:
        """The entries that are not coordinates keep their values if `fixed`, and are otherwise zero."""
        flat: np.ndarray = vector[self.start : self.stop]
        if self.is_complex:
            flat = flat.view(np.complex128)
        if self.free is not None:
            whole = self.base.flatten() if fixed else np.zeros(self.base.size, self.dtype)
            if self.mirror is not None:
                whole[self.mirror] = flat
            whole[self.free] = flat
            flat = whole
        array = flat.astype(self.dtype, copy=False).reshape(self.shape)
        return np.asfortranarray(array) if fixed and array.ndim > 1 and np.isfortran(self.base) else array

    def value(self, vector: Vector) -> Any:
        if self._is_a_plain_slice:
            return vector[self.start : self.stop]
        array = self.array(vector, fixed=True)
        if self.original is not None:
            return with_numbers(self.original, array)
        return array if self.kind is np.ndarray else self.kind(array[()])

    def place(self, coordinate: int) -> Place:
        entry, part = divmod(coordinate - self.start, 1 + self.is_complex)
        flat = entry if self.free is None else self.free[entry]
        index = (int(flat),) if len(self.shape) == 1 else tuple(map(int, np.unravel_index(flat, self.shape)))
        return Place(self.name, index, ("imag" if part else "real") if self.is_complex else "")


class Layout:
    def __init__(
        self, arguments: Sequence[Argument], steppable_only: bool = True, unmasked_only: bool = False
    ) -> None:
        """With `steppable_only`, entries that are infinite, NaN or outside a `structure` are left out.

        `unmasked_only` is for outputs, where a masked entry has no value. A masked input is stepped like any
        other, which shows whether the function ignores it.
        """
        self.arguments = arguments
        self.blocks: list[Block] = []
        self._in_order = self.blocks  # of their coordinates
        self.size = 0
        limits: list[tuple[Block, Any]] = []
        for argument in arguments:
            for path, leaf in leaves(argument.value):
                if is_differentiable(leaf):
                    name = path_name(path, argument.name)
                    structure = argument.structure if not path or np.ndim(leaf) > 1 else None
                    hidden = mask_of(leaf) if unmasked_only else None
                    self.blocks.append(Block(name, leaf, self.size, structure, steppable_only, hidden))
                    self.size = self.blocks[-1].stop
                    if argument.bounds is not None:
                        limits.append((self.blocks[-1], argument.bounds))
        self.point = self.vector([block.base for block in self.blocks])
        self._has_no_structures = all(is_differentiable(each.value) for each in arguments)
        self._coarse = [block for block in self.blocks if block.dtype.itemsize < 8 * (1 + block.is_complex)]
        self.epsilon = max([DOUBLE_EPSILON, *(epsilon_of(block.dtype) for block in self._coarse)])
        self.low: Vector | None = None
        self.high: Vector | None = None
        if limits:
            self._set_bounds(limits)

    def arrange(self, names: Sequence[str]) -> None:
        """Puts the blocks' coordinates in this order. Lists of arrays keep the order of the leaves."""
        places = {name: k for k, name in enumerate(names)}
        self._in_order = sorted(self.blocks, key=lambda block: places[block.name])
        moved = np.concatenate([np.arange(block.start, block.stop) for block in self._in_order])
        start = 0
        for block in self._in_order:
            block.start, block.stop = start, start + block.stop - block.start
            start = block.stop
        for vector in (self.point, self.low, self.high):
            if vector is not None:
                vector[:] = vector[moved]

    def nearest(self, point: Vector) -> Vector:
        """The nearest point within the bounds that the precisions can hold."""
        point = self.rounded(point, slice(None))
        return point if self.low is None else np.clip(point, self.low, self.high)

    def _set_bounds(self, limits: list[tuple[Block, Any]]) -> None:
        self.low, self.high = np.full(self.size, -np.inf), np.full(self.size, np.inf)
        for block, bounds in limits:
            for limit, given in zip((self.low, self.high), bounds, strict=True):
                if given is not None:
                    both_parts = np.asarray(given, float) * (1 + 1j if block.is_complex else 1)
                    limit[block.start : block.stop] = block.coordinates(
                        np.broadcast_to(both_parts, block.shape)
                    )
        # A value written as its own bound may have been rounded to just outside it.
        for limit in (self.low, self.high):
            np.copyto(limit, self.point, where=self.rounded(limit, slice(None)) == self.point)
        outside = np.flatnonzero((self.point < self.low) | (self.point > self.high))
        if len(outside):
            at = outside[0]
            bounds = f"[{self.low[at]:g}, {self.high[at]:g}]"
            raise InvalidProblem(f"{self.place(at)} is {self.point[at]:g}, outside its bounds {bounds}")

    def vector(self, arrays: Iterable[Any], summed: bool = False) -> Vector:
        """The coordinates of one array (or None, for zero) for each block, in memory of their own."""
        vector = np.zeros(self.size)
        for block, array in zip(self.blocks, arrays, strict=True):
            if array is not None:
                vector[block.start : block.stop] = block.coordinates(array, summed)
        return vector

    def tangents(self, vector: Vector) -> list[Any]:
        vector = vector.copy()
        return [block.array(vector, fixed=False)[()] for block in self.blocks]

    def values(self, vector: Vector) -> list[Any]:
        """The arguments at a point, sharing nothing with the originals. They take `vector` over."""
        if self._has_no_structures:
            return [block.value(vector) for block in self.blocks]
        blocks = iter(self.blocks)

        def renewed(leaf: Any) -> Any:
            if is_differentiable(leaf):
                return next(blocks).value(vector)
            return leaf.copy() if isinstance(leaf, np.ndarray) else leaf

        return [
            map_leaves(renewed, each.value, copy_all=True)
            if is_structure(each.value)
            else renewed(each.value)
            for each in self.arguments
        ]

    def rounded(self, values: Vector, where: Index) -> Vector:
        """Values for the coordinates `where`, as their dtypes will hold them."""
        if not self._coarse:
            return values
        if len(self.blocks) == 1:
            return rounded_to(self.blocks[0].dtype, values)
        values, coordinates = values.copy(), np.arange(self.size)[where] if type(where) is slice else where
        for block in self._coarse:
            inside = (coordinates >= block.start) & (coordinates < block.stop)
            values[inside] = rounded_to(block.dtype, values[inside])
        return values

    def place(self, coordinate: int) -> Place:
        position = bisect.bisect_right(self._in_order, coordinate, key=lambda block: block.stop)
        return self._in_order[position].place(coordinate)


def widened(arguments: Sequence[Argument], dtype: Any = np.float64) -> Layout:
    """Of the same inputs, in at least that precision."""

    def wide(leaf: Any) -> Any:
        is_array = is_differentiable(leaf) and hasattr(leaf, "dtype")
        return leaf.astype(np.result_type(leaf, dtype).name) if is_array else leaf

    return Layout([replace(each, value=map_leaves(wide, each.value)) for each in arguments])
