"""Runs of the kernel and of the plain version, with their results under the kernel's names."""

import copy
import functools
import math
from collections.abc import Callable, Sequence

from adcheck.against.matching import UnlikeValues, input_order, output_names
from adcheck.against.points import Mover, Point, free_part, random_seed
from adcheck.against.sides import Side
from adcheck.against.thresholds import MORE_SEEDS, RESOLVED_EPSILONS
from adcheck.backends.arrays import Array, Rounding, Sample, cotangent_name
from adcheck.differences.thresholds import RESOLVED
from adcheck.options import SECOND_ORDER
from adcheck.precision import EPSILONS, Precision
from adcheck.problem import InvalidProblem, Problem

# A tensor is known by whether it is part of the value, and by the kernel's name for it.
Key = tuple[bool, str]
Tensors = dict[Key, Array]
# Sorts the names of the "inputs" or of the "value", for a baseline that recorded them in another order.
Ordering = Callable[[str, Sequence[str]], list[str]]


class PlainFailed(Exception):
    """The plain implementation raised, in this precision. That is no fault of the kernel's."""


class Runs:
    def __init__(
        self,
        problem: Problem,
        kernel: Side,
        derivative: str,
        open_plain: Callable[[bool], tuple[Side, str]],
        ordering: Ordering,
    ) -> None:
        """`open_plain` is told whether the kernel's product is a push, and names the same one of its own."""
        self.problem, self.kernel, self.arrays, self._derivative = problem, kernel, kernel.arrays, derivative
        self._ordering = ordering
        self.inputs = kernel.native_inputs()
        self._structures = {each.name: each.structure for each in self.inputs}
        self.origin = Point([each.value for each in self.inputs], {})
        sample = kernel.sample(derivative, self.origin.primals, self._draw_seeds, None)
        self._values = sample.values
        if not sample.values:
            raise InvalidProblem("the function returns no floating-point array to compare with `against`")
        # Then the derivatives are named after the outputs, and not after the inputs.
        self.is_pushed = derivative not in SECOND_ORDER and any(
            kind == "tangent" for kind, _ in self.origin.seeds
        )
        self.names = {
            "inputs": ordering("inputs", list(self._structures)),
            "value": ordering("value", list(sample.values)),
        }
        self.first = self._keyed(sample)
        precisions = map(self.arrays.precision, (*self.origin.primals, *sample.values.values()))
        self._mover = Mover(self.arrays, self.inputs, max(precisions, key=EPSILONS.__getitem__))
        self.precision, self.is_half = self._mover.precision, self._mover.is_half
        self.is_exact = self._mover.is_exact

        # An error of this share of the truth is one that a pass must not hide.
        self.steady_material = max(RESOLVED, 2 * (problem.rtol or 0))  # if it stays from look to look
        self.material = max(self.steady_material, RESOLVED_EPSILONS * EPSILONS[self.precision])

        self.plain, self._plain_derivative = open_plain(self.is_pushed)
        theirs = self.plain.native_inputs()
        self._order = input_order(self.inputs, theirs)
        self._input_names = {
            each.name: self.inputs[k].name for k, each in zip(self._order, theirs, strict=True)
        }

    def at(self, point: Point) -> "Runs":
        """With another origin."""
        other = copy.copy(self)
        other.origin = point
        vars(other).pop("first", None)
        vars(other).pop("reseeded", None)
        return other

    @functools.cached_property
    def reseeded(self) -> list["Runs"]:
        """With other seeds at the same inputs. Another seed of one entry is only a multiple of the first."""
        is_scalar = sum(math.prod(seed.shape) for seed in self.origin.seeds.values()) <= 1
        return [] if is_scalar else list(map(self._reseeded, range(MORE_SEEDS)))

    def _reseeded(self, draw: int) -> "Runs":
        seeds: dict[tuple[str, str], Array] = {}
        for kind in ("cotangent", "tangent"):
            likes = {name: seed for (its, name), seed in self.origin.seeds.items() if its == kind}
            seeds |= self._seeds_like(kind, likes, f" again {draw}") if likes else {}
        return self.at(self.origin._replace(seeds=seeds))

    @functools.cached_property
    def first(self) -> Tensors:
        """The kernel's results at the origin."""
        return self.of_kernel(self.origin)

    def beside(self, look: int) -> Point:
        return self._mover.beside(self.origin, look)

    def shrunk(self, share: float) -> Point:
        return self._mover.shrunk(self.origin, share)

    def with_other_signs(self) -> Point:
        return self._mover.with_other_signs(self.origin)

    def of_kernel(self, point: Point) -> Tensors:
        def seeds(kind: str, likes: dict[str, Array]) -> list[Array]:
            return [point.seeds[kind, name] for name in likes]

        return self._keyed(self.kernel.sample(self._derivative, point.primals, seeds, None))

    def truth(self, point: Point) -> Tensors:
        found = self._of_plain(point, "float64")
        return {key: self.arrays.cast(array, "float64") for key, array in found.items()}

    def noisy(self, point: Point) -> Tensors:
        """The plain version with its inputs, its seeds and its saved results each moved by one rounding."""
        rounding = self._mover.rounding()
        return self._of_plain(point, self._mover.working, rounding, rounding, self._saving(rounding))

    def unmoved(self, point: Point) -> Tensors:
        """With only the saved results moved, which leaves the errors that a kernel cannot avoid."""
        return self._of_plain(point, self._mover.working, saving=self._saving(self._mover.rounding()))

    def _saving(self, rounding: Rounding) -> Rounding | None:
        """In its own precision, the plain version rounds what it saves by itself."""
        return rounding if self.is_half else None

    def with_rows_moved(self, point: Point, most: float) -> Tensors:
        """With only each row of the saved results moved as a whole, by up to this share."""
        return self._of_plain(point, self._mover.working, saving=self._mover.rounding_of_rows(most))

    def reading_output(self, truth: Tensors) -> Tensors:
        """With only what a backward takes from a value that is stored in half precision moved."""
        stored = [key for key in truth if key[0] and self.arrays.precision(self.first[key]) == self.precision]
        saving = self._mover.rounding_of_outputs([truth[key] for key in stored])
        return self._of_plain(self.origin, self._mover.working, saving=saving)

    def with_inputs_moved(self, point: Point) -> Tensors:
        """The truth with its inputs moved by one rounding of float32, far above its own errors."""
        return self._of_plain(point, "float64", self._mover.rounding("float32"))

    def unrounded(self, point: Point) -> Tensors:
        """With nothing moved, which leaves the errors of single precision itself."""
        return self._of_plain(point, self._mover.working)

    def in_single(self, point: Point) -> Tensors:
        """Also for a kernel in double precision, whose own errors no finer run could show.

        Its saved results move too, since the maximum that a softmax subtracts takes its roundings back out.
        """
        return self._of_plain(point, "float32", saving=self._mover.rounding_of_rows(EPSILONS["float32"]))

    def in_own_precision(self, point: Point) -> Tensors:
        """As a user would run it in place of the kernel."""
        return self._of_plain(point, None)

    @property
    def weight(self) -> float | None:
        """The seed, if it is one real number, so that a derivative can be shown without it."""
        seeds = list(self.origin.seeds.values())
        is_one = len(seeds) == 1 and math.prod(seeds[0].shape) == 1 and not self.arrays.is_complex(seeds[0])
        return float(seeds[0].sum()) if is_one else None

    def with_exact_inputs(self, point: Point) -> Tensors:
        """`noisy`, but for the inputs."""
        rounding = self._mover.rounding()
        return self._of_plain(point, self._mover.working, None, rounding, rounding)

    def _draw_seeds(self, kind: str, likes: dict[str, Array]) -> list[Array]:
        self.origin.seeds.update(self._seeds_like(kind, likes))
        return [self.origin.seeds[kind, name] for name in likes]

    def _seeds_like(
        self, kind: str, likes: dict[str, Array], suffix: str = ""
    ) -> dict[tuple[str, str], Array]:
        arrays, seeds = self.arrays, {}
        # By position, so that a baseline outlives a renaming.
        for position, name in enumerate(
            self._ordering("inputs" if kind == "tangent" else "value", list(likes))
        ):
            like = likes[name]
            with arrays.context():
                drawn = random_seed(
                    arrays, like, f"{self.problem.seed} {self.problem.point} {kind} {position}{suffix}"
                )
                if kind == "tangent":
                    drawn = free_part(arrays, drawn, self._structures[name])
                elif name in self.kernel.auxiliary:
                    drawn = 0 * drawn
                seeds[kind, name] = arrays.cast(drawn, arrays.precision(like))
        return seeds

    def _of_plain(
        self,
        point: Point,
        precision: Precision | None,
        moving_inputs: Rounding | None = None,
        moving_seeds: Rounding | None = None,
        saving: Rounding | None = None,
    ) -> Tensors:
        arrays = self.arrays

        def prepared(array: Array, moving: Rounding | None) -> Array:
            wide = arrays.cast(array, precision) if precision else array
            return moving(wide) if moving else wide

        def seeds(kind: str, likes: dict[str, Array]) -> list[Array]:
            names = self._output_names(likes) if kind == "cotangent" else self._input_names
            return [
                arrays.cast(prepared(point.seeds[kind, names[name]], moving_seeds), arrays.precision(like))
                for name, like in likes.items()
            ]

        primals = [
            prepared(point.primals[k], None if self.is_exact[k] else moving_inputs) for k in self._order
        ]
        try:
            values, derivatives = self.plain.sample(self._plain_derivative, primals, seeds, precision, saving)
        except (InvalidProblem, UnlikeValues):
            raise
        except Exception as error:
            raise PlainFailed(precision) from error
        names = outputs = self._output_names(values)
        if not self.is_pushed:
            names = self._input_names | {
                cotangent_name(theirs): cotangent_name(ours) for theirs, ours in outputs.items()
            }
        values = {outputs[name]: each for name, each in values.items()}
        return self._keyed(Sample(values, {names[name]: each for name, each in derivatives.items()}))

    def _output_names(self, values: dict[str, Array]) -> dict[str, str]:
        return output_names(self._values, values, self.kernel.auxiliary)

    def _keyed(self, sample: Sample) -> Tensors:
        found = {(True, name): array for name, array in sample.values.items()}
        with self.arrays.context():
            for name, array in sample.derivatives.items():
                if not self.is_pushed:
                    found[False, name] = free_part(self.arrays, array, self._structures.get(name))
                elif name not in self.kernel.auxiliary:
                    found[False, name] = array
        return found
