"""The given point with its random seeds, and others beside it that round differently."""

import itertools
import math
import zlib
from collections.abc import Sequence
from types import ModuleType
from typing import NamedTuple

import numpy as np

from adcheck.against.thresholds import HALF_PRECISION, MASKED, MOST_LOOKS, ROW_ROUNDING, SHRINK
from adcheck.backends.arrays import Array, Arrays, Rounding
from adcheck.precision import EPSILONS, Precision
from adcheck.problem import Argument, Structure

# Multiples of it are spread evenly, with no pattern that roundings could follow.
_GOLDEN = (5**0.5 - 1) / 2


class Point(NamedTuple):
    """In the kernel's own precision."""

    primals: Sequence[Array]
    seeds: dict[tuple[str, str], Array]  # by "cotangent" or "tangent", and the name of what each is for


def random_seed(arrays: Arrays, like: Array, label: str) -> Array:
    """The label keeps it apart from any stream that the user's inputs came from."""
    seed = zlib.crc32(label.encode())
    drawn = arrays.random(like, seed)
    if math.prod(like.shape) == 1:
        drawn = drawn / 4 - 1.5  # neither near 0 nor near 1, where ignoring it would not show
    return drawn + 1j * arrays.random(like, seed + 1) if arrays.is_complex(like) else drawn


def free_part(arrays: Arrays, array: Array, structure: Structure | None) -> Array:
    """Of a tangent or a gradient: what the input's `structure` leaves free."""
    if structure == "symmetric":
        return (array + array.mT) / 2
    array = arrays.xp.tril(array) if structure in ("lower", "diagonal") else array
    return arrays.xp.triu(array) if structure in ("upper", "diagonal") else array


def shrinkage(look: int) -> float:
    """In epsilons. Beyond the usual number of looks, it covers the same range again."""
    return SHRINK * ((look - 1) % (MOST_LOOKS - 1) + 0.5 + look**2 * _GOLDEN % 1) if look else 0.0


def outside_bounds(arrays: Arrays, array: Array, given: Argument) -> Array | None:
    """For each entry, if there are any bounds."""
    if not given.bounds or arrays.is_complex(array):
        return None
    low, high = given.bounds
    is_below = array < (-math.inf if low is None else float(np.max(low)))
    return is_below | (array > (math.inf if high is None else float(np.min(high))))


def turned_round(arrays: Arrays, array: Array, given: Argument) -> Array | None:
    """Reversed along each axis. That keeps its range, sums and symmetry, and parts it from any near array."""
    xp, size = arrays.xp, math.prod(array.shape)
    if size < 2 or given.structure in ("lower", "upper"):
        return None
    turned = xp.flip(array, axes := tuple(range(array.ndim)))
    was_masked = (array == 0) | ~xp.isfinite(array)
    keeps_mask = int(xp.count_nonzero(xp.flip(was_masked, axes) & ~was_masked)) <= MASKED * size
    return turned if keeps_mask and is_allowed(arrays, turned, given) else None


def is_allowed(arrays: Arrays, array: Array, given: Argument) -> bool:
    is_outside = outside_bounds(arrays, array, given)
    return is_outside is None or not is_outside.any()


def _by_digits(xp: ModuleType, array: Array, epsilon: float, look: int) -> Array:
    units = xp.clip(xp.frexp(xp.nan_to_num(xp.abs(array)))[0], 0.5, 1) * (2 / epsilon)
    return ((units + look) * _GOLDEN % 1 - 0.5) / units


class Mover:
    """Moves arrays by a few roundings of `precision`, the coarsest that the kernel takes or returns."""

    def __init__(self, arrays: Arrays, inputs: Sequence[Argument], precision: Precision) -> None:
        self.arrays, self.inputs, self.precision = arrays, inputs, precision
        self.is_half = EPSILONS[precision] > HALF_PRECISION
        self.working: Precision = "float32" if self.is_half else precision
        # Whole numbers throughout may be a mask or labels, which no kernel rounds.
        self.is_exact = [self._is_whole(each.value) for each in inputs]
        self._draws, self._seeds = 0, itertools.count()

    def _is_whole(self, array: Array) -> bool:
        flat = self.arrays.xp.real(array).reshape(-1)
        # Most arrays show a fraction at once, which spares a pass over them.
        return all((part == self.arrays.xp.round(part)).all() for part in (flat[:16], flat))

    def rounding(self, precision: Precision | None = None) -> Rounding:
        """To a grid like the kernel's but shifted, so that zeros stay zero and equal numbers stay equal."""
        self._draws += 1
        grid = precision or self.precision
        arrays, xp, factor = self.arrays, self.arrays.xp, 0.55 + 0.35 * (self._draws * _GOLDEN % 1)

        def rounded(array: Array) -> Array:
            with arrays.context():
                on_grid = arrays.cast(array * factor, grid)
                moved = arrays.cast(on_grid, arrays.precision(array)) / factor
                # A saved result may lie beyond the range of float16.
                return xp.where(xp.isinf(moved), array, moved) if grid == "float16" else moved

        return rounded

    def rounding_of_rows(self, most: float) -> Rounding:
        """Like that of one number which a whole row hangs on, by up to this share.

        Flash attention has two: its logsumexp, and the product of its rounded output with the cotangent.
        """
        arrays, seed = self.arrays, next(self._seeds)

        def moved(array: Array) -> Array:
            with arrays.context():
                drawn = arrays.random(array[..., :1] if array.ndim else array, seed)
                return array * (1 + most * arrays.cast(drawn, arrays.precision(array)))

        return moved

    def rounding_of_outputs(self, outputs: Sequence[Array]) -> Rounding:
        """Of a saved result that is one of these, or has the weights of an average, as a softmax does.

        Flash attention takes that average from its output, which is like moving each row of the weights.
        """
        arrays, xp, epsilon = self.arrays, self.arrays.xp, EPSILONS[self.precision]
        of_entries, of_rows = self.rounding(), self.rounding_of_rows(ROW_ROUNDING * epsilon)

        def is_near(array: Array, other: Array) -> bool:
            return not (xp.abs(array - other) > epsilon * xp.abs(other).max()).any()

        def are_weights(array: Array) -> bool:
            if array.ndim < 2 or arrays.is_complex(array) or (array < 0).any():
                return False
            # They may be saved before their division. A row that is all masked has none.
            totals, tops = array.sum(axis=-1), xp.amax(array, axis=-1)
            return is_near(totals, xp.sign(totals)) or bool((tops == xp.sign(tops)).all())

        def moved(array: Array) -> Array:
            with arrays.context():
                if not (outputs and math.prod(array.shape)):
                    return array
                if any(each.shape == array.shape and is_near(array, each) for each in outputs):
                    return of_entries(array)
                return of_rows(array) if are_weights(array) else array

        return moved

    def beside(self, origin: Point, look: int) -> Point:
        """Scaling keeps zeros, signs and ties, and gives every operation other digits to round."""
        scale = 1 - shrinkage(look) * EPSILONS[self.precision]
        with self.arrays.context():
            primals = [
                primal
                if is_exact
                else self._scaled_within_bounds(primal, scale + self._dither(primal, look), each)
                for primal, each, is_exact in zip(origin.primals, self.inputs, self.is_exact, strict=True)
            ]
            return Point(primals, {key: self._scaled(seed, scale) for key, seed in origin.seeds.items()})

    def shrunk(self, origin: Point, share: float) -> Point:
        """For the plain version alone. Its inputs are exact in single precision."""
        arrays = self.arrays
        with arrays.context():
            singles = [arrays.cast(each, "float32") for each in origin.primals]
            primals = [
                single if is_exact else self._scaled_within_bounds(single, 1 - share, each)
                for single, each, is_exact in zip(singles, self.inputs, self.is_exact, strict=True)
            ]
        return origin._replace(primals=primals)

    def with_other_signs(self, origin: Point) -> Point:
        """Of its seeds. Each term of a derivative keeps its size, and a sum of them cancels otherwise."""
        arrays, xp = self.arrays, self.arrays.xp
        with arrays.context():
            seeds = {
                key: xp.where(arrays.random(seed, next(self._seeds)) < 0, -seed, seed)
                for key, seed in origin.seeds.items()
            }
        return origin._replace(seeds=seeds)

    def _dither(self, array: Array, look: int) -> Array:
        """For each entry, a share of up to half a unit in its last place, which depends on its digits alone.

        Without it, offset entries all move by one whole number of units, and their mean rounds as before.
        """
        arrays, own = self.arrays, EPSILONS[self.arrays.precision(array)]
        if own < HALF_PRECISION:
            return 0
        return arrays.fused(_by_digits)(arrays.xp, arrays.cast(array, "float32"), own, look)

    def _scaled(self, array: Array, scale: Array) -> Array:
        own = self.arrays.precision(array)
        return self.arrays.cast(
            self.arrays.cast(array, min(own, self.working, key=EPSILONS.__getitem__)) * scale, own
        )

    def _scaled_within_bounds(self, array: Array, scale: Array, given: Argument) -> Array:
        moved = self._scaled(array, scale)
        is_outside = outside_bounds(self.arrays, moved, given)
        return moved if is_outside is None else self.arrays.xp.where(is_outside, array, moved)
