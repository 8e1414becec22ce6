"""Hand-written derivatives."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from adcheck.backends.base import Backend, Derivative, Function, Leaves
from adcheck.problem import HAND_WRITTEN, Problem
from adcheck_engine import InvalidTangentError, MissingDerivativeError
from adcheck_engine.extend import (
    conjugated,
    dense_tangent,
    fit,
    float_leaves,
    given_tangents,
    is_differentiable,
    spread,
)
from adcheck_engine.structures import copied, is_structure, map_leaves


class Manual(Backend):
    differentiates_fields = False

    def __init__(self, name: str, problem: Problem) -> None:
        super().__init__(name, problem)
        given = problem.derivatives
        if not given:
            raise MissingDerivativeError(f"the manual backend needs one of {', '.join(HAND_WRITTEN)}")
        self.derivatives = [key for key in HAND_WRITTEN if key in given and key != "hessian"]
        self._claims = {key: self._of_inputs(claim) for key, claim in given.items() if callable(claim)}
        if given.get("gradient") == "returned":
            both = self.function
            self.function = lambda *values: _pair(both(*values))[0]
            self._claims["gradient"] = lambda *values: _pair(both(*values))[1]
            if self.reference is both:
                self.reference = self.function

    def linearize(self, derivative: str, values: Sequence[Any], output: Any) -> Derivative:
        return getattr(self, f"_{derivative}")(self._claims[derivative], values, output)

    def linearize_again(self, values: Sequence[Any], seeds: Sequence[Leaves]) -> Derivative:
        if "hessian" not in self._claims:
            raise MissingDerivativeError("`order: 2` with a hand-written derivative needs a `hessian` too")
        inputs = [np.array(leaf) for leaf in float_leaves(values)]
        if any(leaf.dtype.kind == "c" for leaf in inputs):
            raise MissingDerivativeError(
                "a Hessian of complex inputs is ambiguous; split them into real parts"
            )
        given = self._claims["hessian"](*values)
        if len(inputs) > 1 and isinstance(given, tuple | list) and _is_square_of_blocks(given, inputs):
            blocks = [
                [
                    _matrix(block, row.shape, x.shape, "a block of the Hessian")
                    for block, x in zip(line, inputs, strict=True)
                ]
                for line, row in zip(given, inputs, strict=True)
            ]
            matrices = [np.vstack([_dense(line[k]) for line in blocks]) for k in range(len(inputs))]
        else:
            shape = inputs[0].shape if len(inputs) == 1 else (sum(leaf.size for leaf in inputs),)
            whole = _matrix(given, shape, shape, "the Hessian")
            edges = np.cumsum([0, *(leaf.size for leaf in inputs)])
            matrices = [whole] if len(inputs) == 1 else [_dense(whole)[:, a:b] for a, b in pairwise(edges)]
        return _from_matrices(matrices, inputs, inputs)

    def _each_input(self, given: Any, values: Sequence[Any], what: str) -> list[tuple[Any, Any, str]]:
        """One result for one input, and a tuple for several: each with its input and its name."""
        if len(values) == 1:
            wrapped = type(given) is tuple and len(given) == 1 and not isinstance(values[0], tuple | list)
            given = given if wrapped and (np.ndim(given[0]) or np.shape(values[0]) != (1,)) else (given,)
        elif isinstance(given, dict) and given.keys() == {each.name for each in self.inputs}:
            given = [given[each.name] for each in self.inputs]
        elif _count(given) != len(values) or _is_for_the_first_alone(given, values):
            listed = ", ".join(each.name for each in self.inputs)
            found = f"{_count(given)} items" if isinstance(given, tuple | list) else "one result"
            raise InvalidTangentError(
                f"the {what} must be a tuple with one result for each of {listed}, but is {found}. "
                "Put what is not to be differentiated in `constants`"
            )
        names = [f"the {what} of {each.name}" for each in self.inputs]
        return list(zip(values, given, names, strict=True))

    def _cotangents(self, given: Any, values: Sequence[Any], what: str) -> Leaves:
        return [part for each in self._each_input(given, values, what) for part in given_tangents(*each)]

    def _gradient(self, claim: Function, values: Sequence[Any], output: Any) -> Derivative:
        outputs = float_leaves(output)
        if len(outputs) != 1 or outputs[0].size != 1 or outputs[0].dtype.kind == "c":
            raise InvalidTangentError(
                "a gradient belongs to a real scalar, and the function does not return one. Give `jacobian`, "
                "`vjp` or an elementwise `derivative`; or `gradient: returned` for (value, gradient)"
            )
        given = claim(*_fresh(values))
        gradient = self._cotangents(given, values, "gradient")

        def pull(cotangents: Leaves) -> Leaves:
            weight = np.float64(cotangents[0].item())
            return [None if part is None else weight * part for part in gradient]

        return Derivative(pull, dtypes=_dtypes(given))

    def _derivative(self, claim: Function, values: Sequence[Any], output: Any) -> Derivative:
        if is_structure(output) or any(map(is_structure, values)):
            raise InvalidTangentError(
                "an elementwise `derivative` needs arrays in and an array out; give `vjp`"
            )
        given = claim(*_fresh(values))
        result, inputs, slopes = np.asarray(output), [np.asarray(value) for value in values], []
        for x, slope, name in self._each_input(given, inputs, "derivative"):
            if not _broadcasts(x.shape, result.shape):
                raise InvalidTangentError(
                    f"`derivative` is elementwise, but an input of shape {x.shape} gives a value of shape "
                    f"{result.shape}; give `gradient` or `jacobian`"
                )
            like = np.empty(result.shape, np.result_type(x, result, np.float64))
            # A constant slope is naturally written as one number.
            slope = np.broadcast_to(slope, like.shape) if isinstance(slope, int | float | complex) else slope
            slopes += [
                np.zeros_like(like) if part is None else part for part in given_tangents(like, slope, name)
            ]
        # A real function of a complex input has a gradient, which is the conjugate of its slope.
        slopes = [slope if result.dtype.kind == "c" else conjugated(slope) for slope in slopes]

        def pull(cotangents: Leaves) -> Leaves:
            return [fit(_times(cotangents[0], conjugated(s)), x) for s, x in zip(slopes, inputs, strict=True)]

        def push(tangents: Leaves) -> Leaves:
            terms = [_times(tangent, slope) for tangent, slope in zip(tangents, slopes, strict=True)]
            return [spread(sum(terms[1:], terms[0]), result)]

        return Derivative(pull, push, dtypes=_dtypes(given))

    def _jacobian(self, claim: Function, values: Sequence[Any], output: Any) -> Derivative:
        outputs = [np.asarray(leaf) for leaf in float_leaves(output)]
        rows = outputs[0].shape if not is_structure(output) else (sum(leaf.size for leaf in outputs),)
        given = claim(*_fresh(values))
        matrices = []
        for value, part, name in self._each_input(given, values, "Jacobian"):
            if not is_structure(value):
                matrices.append(_matrix(part, rows, np.shape(value), name))
                continue
            like = map_leaves(
                lambda x: np.empty(rows + np.shape(x), complex) if is_differentiable(x) else x, value
            )
            for leaf, block in zip(float_leaves(like), given_tangents(like, part, name), strict=True):
                matrices.append(
                    (np.zeros(leaf.shape) if block is None else block).reshape(math.prod(rows), -1)
                )
        return _from_matrices(matrices, [np.asarray(leaf) for leaf in float_leaves(values)], outputs)

    def _vjp(self, claim: Function, values: Sequence[Any], output: Any) -> Derivative:
        def pull(cotangents: Leaves) -> Leaves:
            given = claim(*_fresh(values), dense_tangent(output, cotangents))
            dtypes.extend(_dtypes(given))
            return self._cotangents(given, values, "vjp")

        dtypes: list[Any] = []
        pull([np.ones_like(leaf)[()] for leaf in float_leaves(output)])
        return Derivative(pull, dtypes=tuple(dtypes))

    def _jvp(self, claim: Function, values: Sequence[Any], output: Any) -> Derivative:
        def push(tangents: Leaves) -> Leaves:
            given = claim(*_fresh(values), *dense_tangent(tuple(values), tangents))
            return given_tangents(output, given, "the jvp")

        return Derivative(push=push)


def _pair(returned: Any) -> Any:
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise InvalidTangentError("with `gradient: returned`, the function must return (value, gradient)")
    return returned


def _count(given: Any) -> int:
    return len(given) if isinstance(given, tuple | list) or getattr(given, "ndim", 0) > 0 else 0


def _is_for_the_first_alone(given: Any, values: Sequence[Any]) -> bool:
    """An array may list the slopes of several numbers, but not of several arrays of its own shape."""
    return isinstance(given, np.ndarray) and given.shape == getattr(values[0], "shape", None)


def _fresh(values: Sequence[Any]) -> Sequence[Any]:
    return [map_leaves(copied, value, copy_all=True) for value in values]


def _dtypes(given: Any) -> list[Any]:
    return [np.result_type(leaf) for leaf in float_leaves(given)]


def _broadcasts(shape: tuple[int, ...], to: tuple[int, ...]) -> bool:
    return len(shape) <= len(to) and all(a in (1, b) for a, b in zip(shape[::-1], to[::-1], strict=False))


def _times(seed: Any, slope: Any) -> Any:
    """An entry that is not seeded adds nothing, even where its slope is NaN."""
    return np.where(seed == 0, 0, seed * slope)


def _is_square_of_blocks(given: Sequence[Any], inputs: Sequence[np.ndarray]) -> bool:
    return len(given) == len(inputs) and all(
        isinstance(line, tuple | list) and len(line) == len(inputs) for line in given
    )


def _dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix


def _matrix(given: Any, rows: tuple[int, ...], columns: tuple[int, ...], name: str) -> Any:
    """A private copy of a Jacobian block, dense or sparse, in two dimensions."""
    flat = (math.prod(rows), math.prod(columns))
    matrix = given.tocsr(copy=True) if hasattr(given, "tocsr") else np.array(given)
    if matrix.dtype.kind not in "biufc":
        raise InvalidTangentError(
            f"{name} must be an array of shape {rows + columns}, but is a {type(given).__name__}"
        )
    if matrix.shape not in (rows + columns, flat, rows + flat[1:], flat[:1] + columns):
        transposed = "; it looks transposed" if matrix.shape in (columns + rows, flat[::-1]) else ""
        raise InvalidTangentError(
            f"{name} has shape {matrix.shape}, but must have shape {rows + columns}{transposed}"
        )
    return matrix.reshape(flat)


def _product(matrix: Any, vector: np.ndarray) -> np.ndarray:
    result = matrix @ vector
    if np.isnan(result).any():
        seeded = np.flatnonzero(vector)
        return matrix[:, seeded] @ vector[seeded]
    return result


def _from_matrices(
    matrices: Sequence[Any], inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]
) -> Derivative:
    """There is one matrix for each input leaf, with a row for each entry of all the outputs."""
    dtypes = [matrix.dtype for matrix in matrices if matrix.dtype.kind in "fc"]
    if not any(leaf.dtype.kind == "c" for leaf in outputs):
        matrices = [conjugated(matrix) for matrix in matrices]
    edges = np.cumsum([leaf.size for leaf in outputs])[:-1]

    def real_like(array: np.ndarray, leaf: np.ndarray) -> np.ndarray:
        return (array if leaf.dtype.kind == "c" else array.real).reshape(leaf.shape)

    def pull(cotangents: Leaves) -> Leaves:
        seed = np.concatenate([np.ravel(part) for part in cotangents]).conj()
        return [
            real_like(_product(matrix.T, seed).conj(), x) for matrix, x in zip(matrices, inputs, strict=True)
        ]

    def push(tangents: Leaves) -> Leaves:
        total = sum(_product(matrix, np.ravel(part)) for matrix, part in zip(matrices, tangents, strict=True))
        return [
            real_like(part, y) for part, y in zip(np.split(np.asarray(total), edges), outputs, strict=True)
        ]

    return Derivative(pull, push, dtypes=dtypes)
