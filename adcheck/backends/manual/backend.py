"""Each form of hand-written derivative, as a pullback or a pushforward."""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adcheck.backends.base import Backend, Derivative, Function, Leaves, parameters_of
from adcheck.backends.manual.calls import Calls
from adcheck.backends.manual.imaginary import Claim, RealParts
from adcheck.backends.manual.margins import Margin
from adcheck.backends.manual.matrices import (
    PRODUCTS,
    WHOLE,
    Block,
    BlockMatrix,
    as_matrix,
    spans,
)
from adcheck.backends.manual.reading import arrays_of, dtypes_of, plain, split, tangents_of, unchecked_claims
from adcheck.leaves import is_operator
from adcheck.options import HAND_WRITTEN, SECOND_ORDER
from adcheck.problem import Problem
from adcheck_engine import InvalidTangentError, MissingDerivativeError
from adcheck_engine.extend import (
    conjugated,
    dense_tangent,
    fit,
    float_leaves,
    is_differentiable,
    spread,
)
from adcheck_engine.structures import is_structure, map_leaves


class Manual(Backend):
    differentiates_fields = False
    keeps_subclasses = True

    def __init__(self, name: str, problem: Problem) -> None:
        super().__init__(name, problem)
        self._given = given = problem.derivatives
        if not given:
            raise MissingDerivativeError(f"the manual backend needs one of {', '.join(HAND_WRITTEN)}")
        self.derivatives = [key for key in given if key not in SECOND_ORDER]
        self.second_derivatives = [key for key in given if key in SECOND_ORDER] or self.second_derivatives
        claims = {key: self._quickest(claim) for key, claim in given.items() if callable(claim)}
        if "hessp" in given:
            claims["hessp"] = self._of_inputs(given["hessp"], self._scipy_args(given["hessp"]))
        self._calls = Calls(self.function, claims, next((key for key in given if key not in claims), None))
        has_reference = self.reference is not self.function
        self.function = self._calls.function
        self.reference = self._calls.counted(self.reference) if has_reference else self.function
        self._probed: dict[Any, Any] = {}
        self._real_parts = RealParts(self)

    def _scipy_args(self, hessp: Function) -> int:
        """How many constants follow the vector, as in SciPy's `hessp(x, p, *args)`. Their names tell."""
        positional = [each for each in self.arguments if not each.by_name]
        last_input = max((k for k, each in enumerate(positional) if each.differentiated), default=-1)
        constants = [each.name for each in positional[last_input + 1 :]]
        following = list(parameters_of(hessp))[last_input + 1 + len(self.inputs) :] if constants else []
        return len(constants) if following[: len(constants)] == constants else 0

    def linearize(self, derivative: str, values: Sequence[Any], output: Any) -> Derivative:
        form = getattr(self, f"_{derivative}")
        return self._real_parts.of(Claim(derivative, values, output, lambda at: form(at, output)))

    def linearize_again(self, derivative: str, values: Sequence[Any], seeds: Sequence[Leaves]) -> Derivative:
        (weights,) = seeds
        if sum(map(np.size, weights)) != 1 or any(map(np.iscomplexobj, weights)):
            raise InvalidTangentError(
                f"a `{derivative}` belongs to a real scalar, and the function does not return one"
            )
        if derivative not in self._given:
            raise MissingDerivativeError(
                "`order: 2` with a hand-written derivative needs a `hessian` or a `hessp` too"
            )
        if any(map(np.iscomplexobj, float_leaves(values))):
            raise MissingDerivativeError(
                "a Hessian of complex inputs is ambiguous; split them into real parts"
            )
        return self._real_parts.of(Claim(derivative, values, values, getattr(self, f"_{derivative}")))

    # The forms.

    def _gradient(self, values: Sequence[Any], output: Any) -> Derivative:
        outputs = float_leaves(output)
        if len(outputs) != 1 or outputs[0].size != 1 or outputs[0].dtype.kind == "c":
            raise InvalidTangentError(
                "a gradient belongs to a real scalar, and the function does not return one. Give `jacobian`, "
                "`vjp` or an elementwise `derivative`; or `gradient: returned` for (value, gradient)"
            )
        given = self._claim("gradient", values)
        gradient = self._like_inputs(given, values, "gradient")

        def pull(cotangents: Leaves) -> Leaves:
            weight = np.float64(cotangents[0].item())
            return [None if part is None else weight * part for part in gradient]

        return Derivative(pull, dtypes=dtypes_of(given))

    def _derivative(self, values: Sequence[Any], output: Any) -> Derivative:
        if is_structure(output) or any(map(is_structure, values)):
            raise InvalidTangentError(
                "an elementwise `derivative` needs arrays in and an array out; give `vjp`"
            )
        given = self._claim("derivative", values)
        result, inputs, slopes = np.asarray(output), [np.asarray(value) for value in values], []
        for x, slope, name in self._each_input(given, inputs, "derivative"):
            if not _broadcasts(x.shape, result.shape):
                raise InvalidTangentError(
                    f"`derivative` is elementwise, but an input of shape {x.shape} gives a value of shape "
                    f"{result.shape}; give `gradient` or `jacobian`"
                )
            like, slope = np.empty(result.shape, np.result_type(x, result, np.float64)), plain(slope, name)
            # A constant slope is naturally written as one number.
            slope = np.broadcast_to(slope, like.shape) if isinstance(slope, int | float | complex) else slope
            slopes += [
                np.zeros_like(like) if part is None else part for part in tangents_of(like, slope, name)
            ]
        # A real function of a complex input has a gradient, which is the conjugate of its slope.
        slopes = [slope if result.dtype.kind == "c" else conjugated(slope) for slope in slopes]

        def pull(cotangents: Leaves) -> Leaves:
            terms = (_times(cotangents[0], conjugated(slope)) for slope in slopes)
            return [fit(term, _able_to_hold(term, x)) for term, x in zip(terms, inputs, strict=True)]

        def push(tangents: Leaves) -> Leaves:
            terms = [_times(tangent, slope) for tangent, slope in zip(tangents, slopes, strict=True)]
            total = sum(terms[1:], terms[0])
            return [spread(total, _able_to_hold(total, result))]

        return Derivative(pull, push, dtypes=dtypes_of(given), is_one_matrix=True)

    def _jacobian(self, values: Sequence[Any], output: Any) -> Derivative:
        outputs = arrays_of(output)
        rows = outputs[0].shape if not is_structure(output) else (_size(output),)

        def blocks() -> list[Block]:
            given = self._claim("jacobian", values)
            if is_operator(given):
                return [Block(WHOLE, WHOLE, as_matrix(given, rows, (_size(values),), "the Jacobian"))]
            matrices = [
                matrix
                for value, part, name in self._each_input(given, values, "Jacobian")
                for matrix in _jacobian_blocks(value, part, rows, name)
            ]
            columns = spans(matrix.shape[1] for matrix in matrices)
            return [Block(WHOLE, span, matrix) for span, matrix in zip(columns, matrices, strict=True)]

        return self._from_blocks("Jacobian", blocks, values, outputs)

    def _vjp(self, values: Sequence[Any], output: Any) -> Derivative:
        def product(cotangents: Leaves) -> Any:
            return self._claim("vjp", values, dense_tangent(output, cotangents))

        def pull(cotangents: Leaves) -> Leaves:
            return self._like_inputs(product(cotangents), values, "vjp")

        return Derivative(pull, dtypes=self._product_dtypes("vjp", values, lambda: product(_ones(output))))

    def _jvp(self, values: Sequence[Any], output: Any) -> Derivative:
        def push(tangents: Leaves) -> Leaves:
            given = self._claim("jvp", values, *dense_tangent(tuple(values), tangents))
            self._leave_out(unchecked_claims("the value", output, given))
            return tangents_of(output, given, "the jvp")

        return Derivative(push=push)

    def _hessian(self, values: Sequence[Any]) -> Derivative:
        inputs = arrays_of(values)

        def blocks() -> list[Block]:
            given = self._claim("hessian", values, after=self._first_derivative(values))
            if len(inputs) == 1 or not _is_square_of_blocks(given, len(inputs)):
                shape = inputs[0].shape if len(inputs) == 1 else (_size(values),)
                return [Block(WHOLE, WHOLE, as_matrix(given, shape, shape, "the Hessian"))]
            places = list(zip(inputs, spans(leaf.size for leaf in inputs), strict=True))
            return [
                Block(rows, columns, as_matrix(block, y.shape, x.shape, "a block of the Hessian"))
                for line, (y, rows) in zip(given, places, strict=True)
                for block, (x, columns) in zip(line, places, strict=True)
            ]

        return self._from_blocks("Hessian", blocks, values, inputs)

    def _hessp(self, values: Sequence[Any]) -> Derivative:
        def product(tangents: Leaves) -> Any:
            vectors = dense_tangent(tuple(values), tangents)
            return self._claim("hessp", values, *vectors, after=self._first_derivative(values))

        def push(tangents: Leaves) -> Leaves:
            return self._like_inputs(product(tangents), values, "hessp")

        dtypes = self._product_dtypes("hessp", values, lambda: product(_ones(values)))
        return Derivative(push=push, dtypes=dtypes)

    # What the forms share.

    def _claim(
        self, key: str, values: Sequence[Any], *seeds: Any, after: Callable[[], object] | None = None
    ) -> Any:
        given = self._calls.claim(key, values, *seeds, after=after, run=self.run_claim)
        self.latest_claim = given if self.is_lenient else None
        return given

    def _first_derivative(self, values: Sequence[Any]) -> Callable[[], None] | None:
        """A second derivative may use what the first stored too, such as an adjoint state."""
        if not self.derivatives:
            return None
        key = self.derivatives[0]

        def run() -> None:
            seeds: Sequence[Any] = ()
            if key == "vjp":
                output = self._once("value", values, lambda: self._calls.value_at(values))
                seeds = [dense_tangent(output, _ones(output))]
            elif key == "jvp":
                seeds = dense_tangent(tuple(values), _ones(values))
            with contextlib.suppress(Exception):  # its own check reports that
                self._calls.claim(key, values, *seeds)

        return run

    def _each_input(self, given: Any, values: Sequence[Any], what: str) -> list[tuple[Any, Any, str]]:
        """Each input, with its part of the result and a name for that part."""
        names = [each.name for each in self.inputs]
        found = list(zip(values, split(given, values, names, what), names, strict=True))
        for value, part, name in found:
            if not is_differentiable(value):
                self._leave_out(unchecked_claims(name, value, part))
        return [(value, part, f"the {what} of {name}") for value, part, name in found]

    def _like_inputs(self, given: Any, values: Sequence[Any], what: str) -> Leaves:
        return [
            leaf
            for value, part, name in self._each_input(given, values, what)
            for leaf in tangents_of(value, part, name)
        ]

    def _from_blocks(
        self, what: str, make: Callable[[], list[Block]], values: Sequence[Any], outputs: list[np.ndarray]
    ) -> Derivative:
        matrix, inputs = BlockMatrix(make, self._calls), arrays_of(values)
        products: dict[str, list[Any]] = {product: [] for product in PRODUCTS}
        if matrix.has_operators:
            products = self._once(what, values, lambda: self._probe(matrix, inputs, outputs))
        if len(products) == 1:
            note = f"only the {what}'s {next(iter(products))} was checked, since it has no other product"
            self._leave_out([note])
        return matrix.derivative(inputs, outputs, products)

    def _probe(
        self, matrix: BlockMatrix, inputs: list[np.ndarray], outputs: list[np.ndarray]
    ) -> dict[str, list[Any]]:
        products = matrix.probe(inputs, outputs, self.breaches)
        try:
            for product, dtypes in products.items():
                margin = Margin.of(self.problem, [*dtypes, *dtypes_of([inputs, outputs])])
                with self.breaches.of(f"its `{product}` is taken for several columns at once"):
                    matrix.compare_batched(product, inputs if product == "matvec" else outputs, margin)
        except InvalidTangentError:
            self.latest_claim = None  # an operator shows a baseline no numbers, but the error has some
            raise
        return products

    def _product_dtypes(self, key: str, values: Sequence[Any], product: Callable[[], Any]) -> list[Any]:
        def probe() -> list[Any]:
            given = product()
            self._like_inputs(given, values, key)  # a result that does not fit fails at once
            return dtypes_of(given)

        return self._once(key, values, probe)

    def _once(self, what: str, values: Sequence[Any], probe: Callable[[], Any]) -> Any:
        """What holds at every point is found once for each precision, since finding it costs calls."""
        key = (what, *dtypes_of(values))
        if key not in self._probed:
            self._probed[key] = probe()
        return self._probed[key]


def _jacobian_blocks(value: Any, part: Any, rows: tuple[int, ...], name: str) -> list[Any]:
    """One matrix for an array, and one for each leaf of a structure unless an operator covers them all."""
    if not is_structure(value):
        return [as_matrix(part, rows, np.shape(value), name)] if is_differentiable(value) else []
    if is_operator(part):
        return [as_matrix(part, rows, (_size(value),), name)]
    like = map_leaves(lambda x: np.empty(rows + np.shape(x), complex) if is_differentiable(x) else x, value)
    blocks = zip(float_leaves(like), tangents_of(like, part, name), strict=True)
    # They were read as complex, since an output may be.
    is_complex = any(dtype.kind == "c" for dtype in dtypes_of([value, part]))
    matrices = (np.zeros(leaf.shape) if block is None else block for leaf, block in blocks)
    return [
        (each if is_complex or each.imag.any() else each.real).reshape(math.prod(rows), -1)
        for each in matrices
    ]


def _size(value: Any) -> int:
    return sum(leaf.size for leaf in arrays_of(value))


def _ones(value: Any) -> Leaves:
    return [np.ones_like(leaf)[()] for leaf in arrays_of(value)]


def _broadcasts(shape: tuple[int, ...], to: tuple[int, ...]) -> bool:
    return len(shape) <= len(to) and all(a in (1, b) for a, b in zip(shape[::-1], to[::-1], strict=False))


def _times(seed: Any, slope: Any) -> Any:
    """An entry that is not seeded adds nothing, even where its slope is NaN."""
    return np.where(seed == 0, 0, seed * slope)


def _able_to_hold(numbers: np.ndarray, like: np.ndarray) -> np.ndarray:
    return like.astype(np.result_type(like, np.complex64)) if numbers.dtype.kind == "c" else like


def _is_square_of_blocks(given: Any, count: int) -> bool:
    lines = [given, *given] if isinstance(given, tuple | list) else [given]
    return all(isinstance(line, tuple | list) and len(line) == count for line in lines)
