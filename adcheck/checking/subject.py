"""A function and a claimed derivative of it, flattened to vectors for the reference."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from adcheck.backends.base import Backend, Derivative, Leaves
from adcheck.backends.detection import advice, framework_of
from adcheck.checking.claim import LinearMap
from adcheck.checking.layout import Layout
from adcheck.contents import contents
from adcheck.differences.alarms import Pace
from adcheck.differences.thresholds import HALF_STEP
from adcheck.differences.vectors import Vector
from adcheck.leaves import is_subclassed, mask_of, refuse_wrapped_units, returned_functions, unit_of, unopened
from adcheck.problem import Argument, InvalidProblem
from adcheck_engine import InvalidTangentError
from adcheck_engine.extend import float_leaves, is_differentiable
from adcheck_engine.structures import is_structure, leaves, map_leaves


class Subject(NamedTuple):
    inputs: Layout
    outputs: Layout
    evaluate: Callable[[Vector], Vector]
    value: Vector
    linearize: Callable[[Vector], LinearMap]
    linear: LinearMap  # at `inputs.point`
    dtypes: Sequence[Any]  # of the claim
    known_noise: Vector | None = None
    index_arrays: Sequence[np.ndarray] = ()  # the integer arrays among the constants
    independent: bool = False  # the claim's two products are separate code
    is_narrow_inside: bool = False  # it is measured from a function that returns less than float64

    def only(self, product: str) -> "Subject":
        """With just the claim's "pull" or its "push"."""

        def part(linear: LinearMap) -> LinearMap:
            return LinearMap(**{product: getattr(linear, product)})

        return self._replace(
            linear=part(self.linear), linearize=lambda point: part(self.linearize(point)), independent=False
        )

    @property
    def epsilon(self) -> float:
        return max(self.inputs.epsilon, self.outputs.epsilon)


class Output:
    """The shape of what a function returns, taken from one call."""

    def __init__(self, value: Any) -> None:
        refuse_wrapped_units("the value", value)
        value = _without_labels(value)
        if not float_leaves(value):
            # A function may return the integer 0 on one branch, as `max(0, x)` does.
            value = map_leaves(lambda leaf: np.asarray(leaf, float) if _is_number(leaf) else leaf, value)
        arrays = map_leaves(
            lambda leaf: np.array(leaf, subok=True) if is_differentiable(leaf) else leaf, value, copy_all=True
        )
        self.example = map_leaves(
            lambda leaf: np.asarray(leaf)[()] if is_differentiable(leaf) else leaf, arrays
        )
        self.layout = Layout([Argument(name="", value=arrays)], steppable_only=False, unmasked_only=True)
        found = leaves(value)
        self.paths = [path for path, leaf in found if is_differentiable(leaf)]
        self._units = [unit_of(leaf) for _, leaf in found if is_differentiable(leaf)]
        self.notes = unopened(
            "the value", (each for each in found if not is_differentiable(each[1])), contents
        )
        self.left_out = returned_functions(found)
        self.notes += self.left_out
        if masked := sum(block.base.size - block.entries for block in self.layout.blocks):
            self.notes.append(f"left out {masked:,} of the outputs, which are masked")
        if not self.paths:
            if framework := framework_of([value]):
                raise InvalidProblem(advice(framework), "wrong backend")
            kind = (
                "None"
                if value is None
                else f"a {type(value).__module__.partition('.')[0]}.{type(value).__name__}"
            )
            raise InvalidProblem(
                f"the function returns {kind.replace('builtins.', '')}, in which adcheck finds no numbers"
            )
        first = self.layout.blocks[0]
        is_plain = self.paths == [()] and not first.is_complex and first.original is None
        self._plain_shape = first.shape if is_plain else None

    def vector(self, value: Any) -> Vector:
        if self._plain_shape is not None and not is_structure(value) and not is_subclassed(value):
            array = np.asarray(value)
            if array.shape == self._plain_shape and array.dtype.kind != "c":
                return array.astype(np.float64).ravel()
        found = dict(leaves(_without_labels(value)))
        for path, block, unit in zip(self.paths, self.layout.blocks, self._units, strict=True):
            leaf: Any = found.get(path)
            if (
                not _is_number(leaf)
                or np.shape(leaf) != block.shape
                or np.iscomplexobj(leaf) > block.is_complex
            ):
                got = (
                    f"{np.result_type(leaf)} of shape {np.shape(leaf)}"
                    if _is_number(leaf)
                    else f"a {type(value).__name__}"
                )
                raise InvalidTangentError(
                    f"the value{' ' if block.name else ''}{block.name} is {got}, where a plain call gives "
                    f"{block.dtype} of shape {block.shape}"
                )
            if str(unit_of(leaf)) != str(unit):
                raise InvalidProblem(
                    f"the value's unit changes between calls, from {unit} to {unit_of(leaf)}. "
                    "Convert it to one unit"
                )
            if (mask := mask_of(leaf)) is not None:
                found[path] = np.where(mask, np.nan, np.asarray(leaf))  # as outside the function's domain
        return self.layout.vector(found[path] for path in self.paths)

    def linear_map(self, inputs: Layout, derivative: Derivative) -> LinearMap:
        """The backend's floating-point leaves are matched to this output's by their paths."""
        outputs, paths = self.layout, self.paths
        if derivative.value is not None:
            paths = [path for path, leaf in leaves(derivative.value) if is_differentiable(leaf)]
        pull_leaves, push_leaves = derivative.pull, derivative.push
        if not (pull_leaves or push_leaves):
            raise InvalidProblem("the backend's `Derivative` has neither `pull` nor `push`")

        def pull(cotangent: Vector) -> Vector:
            assert pull_leaves is not None
            seeds = dict(zip(self.paths, outputs.tangents(cotangent), strict=True))
            return inputs.vector(
                _one_each(pull_leaves([seeds.get(path) for path in paths]), "pull"), summed=True
            )

        def push(tangent: Vector) -> Vector:
            assert push_leaves is not None
            results = dict(zip(paths, _one_each(push_leaves(inputs.tangents(tangent)), "push"), strict=True))
            return outputs.vector(results.get(path) for path in self.paths)

        return LinearMap(pull if pull_leaves else None, push if push_leaves else None)


def _one_each(parts: Leaves, product: str) -> Leaves:
    if not isinstance(parts, list | tuple):
        raise InvalidProblem(f"the backend's `{product}` must return a list, with one array for each leaf")
    return parts


def _without_labels(value: Any) -> Any:
    return map_leaves(lambda leaf: leaf.to_numpy() if hasattr(leaf, "to_numpy") else leaf, value)


def _is_number(leaf: Any) -> bool:
    return isinstance(leaf, int | float | complex) or (
        isinstance(leaf, np.ndarray | np.generic) and leaf.dtype.kind in "biufc"
    )


class FirstOrder:
    """A backend's function at one point, called once."""

    def __init__(self, backend: Backend, inputs: Layout) -> None:
        self.backend, self.inputs, self._pace = backend, inputs, Pace()
        self.output = Output(self._pace.call(lambda: backend.function(*self.values()), may_stall=False))
        self.value = self.reference_value = self.output.layout.point
        if backend.reference is not backend.function:
            self.reference_value = self.evaluate(inputs.point.copy())

    @property
    def coarsest(self) -> float:
        """The epsilon of the least precise input or output."""
        return max(self.inputs.epsilon, self.output.layout.epsilon)

    def values(self, point: Vector | None = None) -> list[Any]:
        return self.inputs.values((self.inputs.point if point is None else point).copy())

    def evaluate(self, point: Vector) -> Vector:
        """Raises what the function raises, and `Stalled` where it does not return."""
        here = self.inputs.point
        may_stall = self._pace.is_slow or bool((np.abs(point - here) > HALF_STEP * np.abs(here)).any())
        values = self.inputs.values(point)
        return self.output.vector(self._pace.call(lambda: self.backend.reference(*values), may_stall))

    def returns_a_gradient(self) -> bool:
        """Whether the output looks like (value, gradient)."""
        shapes = [block.shape for block in self.output.layout.blocks]
        like_inputs = [block.shape for block in self.inputs.blocks]
        return type(self.output.example) is tuple and shapes == [(), *like_inputs] and any(like_inputs)

    def subject(self, name: str) -> tuple[Subject, Derivative]:
        def derivative_at(point: Vector) -> Derivative:
            return self.backend.linearize(name, self.values(point), self.output.example)

        def linearize(point: Vector) -> LinearMap:
            return self.output.linear_map(self.inputs, derivative_at(point))

        derivative = derivative_at(self.inputs.point)
        linear = self.output.linear_map(self.inputs, derivative)
        subject = Subject(
            self.inputs,
            self.output.layout,
            self.evaluate,
            self.reference_value,
            linearize,
            linear,
            derivative.dtypes,
            independent=derivative.independent,
        )
        constants = (each.value for each in self.backend.arguments if isinstance(each.value, np.ndarray))
        return subject._replace(
            index_arrays=[each for each in constants if each.dtype.kind in "iu"]
        ), derivative
