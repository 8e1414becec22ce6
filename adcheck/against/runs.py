"""Runs of the kernel and of the plain version, at the given point and at others with other roundings."""

import zlib
from collections.abc import Sequence

import numpy as np

from adcheck.against.sides import Side, matching_order
from adcheck.against.thresholds import HALF_PRECISION, SHORT_MOVE, SHRINK
from adcheck.backends.arrays import Array, Rounding, Sample
from adcheck.options import SECOND_ORDER
from adcheck.precision import EPSILONS, Precision
from adcheck.problem import Argument, InvalidProblem, Problem
from adcheck_engine import InvalidTangentError

# A tensor is known by whether it is part of the value, and by the kernel's name for it.
Key = tuple[bool, str]
Tensors = dict[Key, Array]

_GOLDEN = (5**0.5 - 1) / 2


class PlainFailed(Exception):
    """The plain implementation raised, which is no fault of the kernel's."""


class Point:
    """The inputs in their own precision, and the seeds, which are drawn when they are first needed."""

    def __init__(self, primals: Sequence[Array], scale: float = 1.0) -> None:
        self.primals, self.scale = primals, scale
        self.seeds: dict[tuple[str, str], Array] = {}


class Runs:
    def __init__(
        self, problem: Problem, kernel: Side, plain: Side, derivatives: tuple[str, str], auxiliary: set[str]
    ) -> None:
        """`derivatives` are the kernel's name for its claim, and the plain version's for the same product."""
        self.problem, self.kernel, self.plain, self.derivatives = problem, kernel, plain, derivatives
        self.arrays, self.auxiliary, self.inputs = kernel.arrays, auxiliary, kernel.native_inputs()
        plain_inputs = plain.native_inputs()
        self._order = matching_order(self.inputs, plain_inputs)
        self._input_names = {
            theirs.name: self.inputs[k].name for k, theirs in zip(self._order, plain_inputs, strict=True)
        }
        self._is_whole: list[bool] = []
        self._draws = 0
        self._shapes: dict[str, tuple[int, ...]] = {}  # of the kernel's outputs
        self.is_pushed = False  # so the derivatives are named after outputs, and not after inputs
        self.origin = Point([each.value for each in self.inputs])
        self.first = self.of_kernel(self.origin)
        floats = [*self.origin.primals, *(array for (is_value, _), array in self.first.items() if is_value)]
        self.precision: Precision = max(map(self.arrays.precision, floats), key=EPSILONS.__getitem__)
        self.is_half = EPSILONS[self.precision] > HALF_PRECISION
        self._working: Precision = "float32" if self.is_half else self.precision

    # The three kinds of run.

    def of_kernel(self, point: Point) -> Tensors:
        def seeds(kind: str, likes: dict[str, Array]) -> list[Array]:
            self.is_pushed = kind == "tangent" and self.derivatives[0] not in SECOND_ORDER
            for name, like in likes.items():
                point.seeds[kind, name] = self._seed(kind, name, like, point.scale)
            return [point.seeds[kind, name] for name in likes]

        sample = self.kernel.sample(self.derivatives[0], point.primals, seeds, None)
        if not sample.values:
            raise InvalidProblem("the function returns no floating-point array to compare with `against`")
        self._shapes = {name: tuple(array.shape) for name, array in sample.values.items()}
        return self._keyed(sample, point.primals)

    def truth(self, point: Point) -> Tensors:
        found = self._of_plain(point, "float64", None, None)
        return {key: self.arrays.cast(array, "float64") for key, array in found.items()}

    def noisy(self, point: Point) -> Tensors:
        """The plain version with its inputs, its seeds and its saved results each moved by one rounding."""
        rounding = self._rounding()
        return self._of_plain(point, self._working, rounding, rounding)

    def unmoved(self, point: Point) -> Tensors:
        """The same with exact inputs, which leaves the errors that a kernel cannot avoid."""
        return self._of_plain(point, self._working, None, self._rounding())

    def barely_moved(self, point: Point) -> Tensors:
        """`noisy`, in float64 and with moves so short that they cross no kink."""
        rounding = self._rounding()

        def shortened(array: Array) -> Array:
            with self.arrays.context():
                return array + SHORT_MOVE * (rounding(array) - array)

        return self._of_plain(point, "float64", shortened, shortened)

    def beside(self, look: int) -> Point:
        """Scaling keeps zeros, signs and ties, and gives every operation other digits to round."""
        scale, arrays = (
            1 - SHRINK * (look + look**2 * _GOLDEN % 1 - 0.5) * EPSILONS[self.precision],
            self.arrays,
        )

        def scaled(k: int, argument: Argument) -> Array:
            if self._is_exact(k):
                return argument.value
            array = self._worked(argument.value) * scale
            if argument.bounds and not arrays.is_complex(array):
                low, high = (
                    None if each is None else np.asarray(each).max() if at == 0 else np.asarray(each).min()
                    for at, each in enumerate(argument.bounds)
                )
                inside = (array >= (-np.inf if low is None else float(low))) & (
                    array <= (np.inf if high is None else float(high))
                )
                array = arrays.xp.where(inside, array, argument.value)
            return arrays.cast(array, arrays.precision(argument.value))

        with arrays.context():
            return Point([scaled(k, each) for k, each in enumerate(self.inputs)], scale)

    # Their parts.

    def _is_exact(self, position: int) -> bool:
        """Whole numbers throughout may be a mask or labels, which no kernel rounds."""
        if not self._is_whole:
            for each in self.origin.primals:
                flat = self.arrays.xp.real(each).reshape(-1)
                # Most arrays show a fraction at once, which spares a pass over them.
                self._is_whole.append(
                    all(bool((part == self.arrays.xp.round(part)).all()) for part in (flat[:16], flat))
                )
        return self._is_whole[position]

    def _worked(self, array: Array) -> Array:
        is_finer = EPSILONS[self.arrays.precision(array)] < EPSILONS[self._working]
        return array if is_finer else self.arrays.cast(array, self._working)

    def _rounding(self) -> Rounding:
        """To a grid like the kernel's but shifted, so that zeros stay zero and equal numbers stay equal."""
        self._draws += 1
        arrays, factor = self.arrays, 0.55 + 0.35 * (self._draws * _GOLDEN % 1)

        def rounded(array: Array) -> Array:
            with arrays.context():
                moved = (
                    arrays.cast(arrays.cast(array * factor, self.precision), arrays.precision(array)) / factor
                )
                # A saved result may lie beyond the range of float16.
                return (
                    arrays.xp.where(arrays.xp.isinf(moved), array, moved)
                    if self.precision == "float16"
                    else moved
                )

        return rounded

    def _seed(self, kind: str, name: str, like: Array, scale: float) -> Array:
        arrays, problem = self.arrays, self.problem
        # By position, so that a baseline outlives a renaming; and never a seed that the user's inputs had.
        position = sum(each == kind for each, _ in self.origin.seeds) if scale == 1 else 0
        with arrays.context():
            if scale != 1:
                return arrays.cast(
                    self._worked(self.origin.seeds[kind, name]) * scale, arrays.precision(like)
                )
            seed = zlib.crc32(f"{problem.seed} {problem.point} {kind} {position}".encode())
            drawn = arrays.random(like, seed)
            if np.prod(like.shape) == 1:
                drawn = drawn / 4 - 1.5  # neither near 0 nor near 1, where ignoring it would not show
            if arrays.is_complex(like):
                drawn = drawn + 1j * arrays.random(like, seed + 1)
            if kind == "tangent":
                drawn = self._structured(name, drawn)
            return arrays.cast(
                drawn * 0 if kind == "cotangent" and name in self.auxiliary else drawn, arrays.precision(like)
            )

    def _structured(self, name: str, array: Array) -> Array:
        """The part of a tangent or a gradient that the input's `structure` leaves free."""
        xp = self.arrays.xp
        match next((each.structure for each in self.inputs if each.name == name), None):
            case "symmetric":
                return (array + array.mT) / 2
            case "lower":
                return xp.tril(array)
            case "upper":
                return xp.triu(array)
            case "diagonal":
                return xp.tril(xp.triu(array))
        return array

    def _of_plain(
        self, point: Point, precision: Precision, moving: Rounding | None, saving: Rounding | None
    ) -> Tensors:
        arrays = self.arrays

        def prepared(array: Array, is_exact: bool = False) -> Array:
            with arrays.context():
                wide = arrays.cast(array, precision)
            return moving(wide) if moving and not is_exact else wide

        def seeds(kind: str, likes: dict[str, Array]) -> list[Array]:
            names = self._output_names(likes) if kind == "cotangent" else self._input_names
            sent = [prepared(point.seeds[kind, names[name]]) for name in likes]
            return [
                arrays.cast(seed, arrays.precision(like))
                for seed, like in zip(sent, likes.values(), strict=True)
            ]

        primals = [prepared(point.primals[k], bool(moving) and self._is_exact(k)) for k in self._order]
        try:
            values, derivatives = self.plain.sample(self.derivatives[1], primals, seeds, precision, saving)
        except (InvalidProblem, _Unlike):
            raise
        except Exception as error:
            raise PlainFailed(precision) from error
        outputs = self._output_names(values)
        names = (
            outputs
            if self.is_pushed
            else self._input_names
            | {
                f"cotangent {theirs}".rstrip(): f"cotangent {ours}".rstrip()
                for theirs, ours in outputs.items()
            }
        )
        sample = Sample(
            {outputs[name]: each for name, each in values.items()},
            {names[name]: each for name, each in derivatives.items()},
        )
        return self._keyed(
            sample,
            [prepared(each) for each in point.primals]
            if any(each is None for each in derivatives.values())
            else (),
        )

    def _output_names(self, values: dict[str, Array]) -> dict[str, str]:
        """From the plain version's names to the kernel's. It may leave out the auxiliary outputs."""
        ours = list(self._shapes)
        if len(values) != len(ours):
            ours = [name for name in ours if name not in self.auxiliary]
        if len(values) != len(ours):
            raise _Unlike(
                f"the function returns {len(self._shapes)} floating-point arrays, "
                f"but `against` returns {len(values)}"
            )
        names = dict(zip(values, values if set(values) == set(ours) else ours, strict=True))
        for theirs, name in names.items():
            if tuple(values[theirs].shape) != self._shapes[name]:
                raise _Unlike(
                    f"the value{' ' if name else ''}{name} has shape {self._shapes[name]}, "
                    f"but that of `against` has shape {tuple(values[theirs].shape)}"
                )
        return names

    def _keyed(self, sample: Sample, primals: Sequence[Array]) -> Tensors:
        likes = (
            sample.values
            if self.is_pushed
            else dict(zip((each.name for each in self.inputs), primals, strict=False))
        )
        found = {(True, name): array for name, array in sample.values.items()}
        with self.arrays.context():
            for name, array in sample.derivatives.items():
                if not (self.is_pushed and name in self.auxiliary):
                    array = self.arrays.xp.zeros_like(likes[name]) if array is None else array
                    found[False, name] = array if self.is_pushed else self._structured(name, array)
        return found


class _Unlike(InvalidTangentError):
    """The two values have different forms."""
