"""A Jacobian or a Hessian that comes as dense arrays, sparse arrays or linear operators."""

import functools
import math
import traceback
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from adcheck.backends.base import Derivative, Leaves
from adcheck.backends.breaches import Breaches
from adcheck.backends.manual.batches import BATCHED, COLUMNS, has_own, require_agreement
from adcheck.backends.manual.calls import Calls
from adcheck.backends.manual.margins import Margin, generic
from adcheck.backends.manual.reading import plain
from adcheck.leaves import is_operator
from adcheck_engine import InvalidTangentError
from adcheck_engine.extend import ShapeHint

PRODUCTS = ("matvec", "rmatvec")
WHOLE = slice(None)


class Block(NamedTuple):
    """A part of the matrix, whose rows are all the outputs' entries and whose columns are the inputs'."""

    rows: slice
    columns: slice
    matrix: Any


def spans(sizes: Iterable[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def as_matrix(given: Any, rows: tuple[int, ...], columns: tuple[int, ...], name: str) -> Any:
    """In two dimensions. An array, dense or sparse, is copied."""
    flat = (math.prod(rows), math.prod(columns))
    if is_operator(given):
        _require_shape(tuple(given.shape), [flat], flat[::-1], name)
        return given
    matrix = given.tocsr(copy=True) if hasattr(given, "tocsr") else np.array(plain(given, name))
    if matrix.dtype.kind not in "biufc":
        raise InvalidTangentError(
            f"{name} must be an array of shape {rows + columns}, but is a {type(given).__name__}"
        )
    allowed = [rows + columns, flat, rows + flat[1:], flat[:1] + columns]
    _require_shape(matrix.shape, allowed, flat[::-1] if matrix.ndim == 2 else columns + rows, name)
    return matrix.reshape(flat)


def _require_shape(shape: Any, allowed: Sequence[Any], transposed: Any, name: str) -> None:
    if shape not in allowed:
        hint = ShapeHint.TRANSPOSED if shape == transposed else None
        raise InvalidTangentError(f"{name} has shape {shape}, but must have shape {allowed[0]}", hint)


class BlockMatrix:
    """An operator is never made dense. Each of its products is checked on its own."""

    def __init__(self, make: Callable[[], list[Block]], calls: Calls) -> None:
        """`make` calls the function and then the derivative."""
        self._make, self._calls = make, calls
        self._renew()
        self.has_operators = any(is_operator(block.matrix) for block in self._blocks)

    def _renew(self) -> None:
        self._blocks, self._made_at = self._make(), self._calls.count

    def probe(
        self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray], breaches: Breaches
    ) -> dict[str, list[Any]]:
        """The products that are defined, each with the dtypes that it computes in."""
        found: dict[str, list[Any]] = {}
        for product, leaves in zip(PRODUCTS, (inputs, outputs), strict=True):
            ones = np.ones_like(_joined(leaves))
            with breaches.of(f"its `{product}` is called"):
                try:
                    found[product] = [self._dtype(k, product, ones) for k in range(len(self._blocks))]
                except Exception as error:
                    if not _says_undefined(error):
                        raise
        if not found:
            raise InvalidTangentError("the operator has neither `matvec` nor `rmatvec`")
        return found

    def compare_batched(self, product: str, seeded: Sequence[np.ndarray], margin: Margin) -> None:
        like, batched = _joined(seeded), BATCHED[product]
        seeds = generic((like.size, COLUMNS), like.dtype, np.random.default_rng(0))
        for position, (rows, columns, matrix) in enumerate(self._blocks):
            if not (is_operator(matrix) and has_own(matrix, batched)):
                continue
            own = seeds[columns if product == "matvec" else rows]
            try:
                got = self._applied(position, batched, own)
            except InvalidTangentError:
                raise
            except Exception as error:
                if _says_undefined(error):
                    continue
                raise InvalidTangentError(
                    f"the operator's `{batched}` raises for {COLUMNS} columns that its `{product}` takes: "
                    f"{type(error).__name__}: {error}"
                ) from error
            single = functools.partial(self._operator_product, position, product)
            require_agreement(product, single, got, own, margin)

    def _dtype(self, position: int, product: str, ones: np.ndarray) -> Any:
        matrix = self._blocks[position].matrix
        return (self._block_product(position, product, ones) if is_operator(matrix) else matrix).dtype

    def derivative(
        self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray], products: dict[str, list[Any]]
    ) -> Derivative:
        # A real function of a complex input has a gradient, which is the conjugate of its slope.
        as_slope = np.asarray if any(leaf.dtype.kind == "c" for leaf in outputs) else np.conj

        def pull(cotangents: Leaves) -> Leaves:
            return _parted(as_slope(self._product("rmatvec", _joined(cotangents), inputs)), inputs)

        def push(tangents: Leaves) -> Leaves:
            return _parted(self._product("matvec", as_slope(_joined(tangents)), outputs), outputs)

        stated = [getattr(block.matrix, "dtype", None) for block in self._blocks]
        dtypes = [np.dtype(each) for each in stated if each is not None]
        dtypes += [dtype for each in products.values() for dtype in each]
        return Derivative(
            pull if "rmatvec" in products else None,
            push if "matvec" in products else None,
            dtypes=[dtype for dtype in dict.fromkeys(dtypes) if dtype.kind in "fc"],
            is_one_matrix=not self.has_operators,
        )

    def _product(self, product: str, vector: np.ndarray, likes: Sequence[np.ndarray]) -> np.ndarray:
        parts = [self._block_product(k, product, vector) for k in range(len(self._blocks))]
        if len(parts) == 1:
            return parts[0]
        total = np.zeros(sum(leaf.size for leaf in likes), np.result_type(*parts))
        for block, part in zip(self._blocks, parts, strict=True):
            total[block.rows if product == "matvec" else block.columns] += part
        return total

    def _block_product(self, position: int, product: str, vector: np.ndarray) -> np.ndarray:
        rows, columns, matrix = self._blocks[position]
        vector = vector[columns if product == "matvec" else rows]
        if not is_operator(matrix):
            return _times(matrix, vector) if product == "matvec" else _times(matrix.T, vector.conj()).conj()
        return self._operator_product(position, product, vector)

    def _operator_product(self, position: int, product: str, vector: np.ndarray) -> np.ndarray:
        """Where only the batched one is defined, that is checked in its place."""
        try:
            return self._applied(position, product, vector).ravel()
        except Exception as error:
            if not (_says_undefined(error) and has_own(self._blocks[position].matrix, BATCHED[product])):
                raise
        return self._applied(position, BATCHED[product], vector[:, None]).ravel()

    def _applied(self, position: int, product: str, seed: np.ndarray) -> np.ndarray:
        if self._made_at != self._calls.count:  # what it reads may have been replaced or used up
            self._renew()
        matrix = self._blocks[position].matrix
        if getattr(matrix, product, None) is None:
            raise NotImplementedError(f"the operator has no `{product}`")
        given = self._calls.counted(getattr(matrix, product))(seed.copy())
        size = matrix.shape[product.startswith("r")]
        return as_matrix(given, (size,), seed.shape[1:], f"the result of `{product}`")


def _says_undefined(error: Exception) -> bool:
    """For a missing `matvec`, SciPy raises nothing of its own: it calls None."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    in_scipy = str(frame.f_globals.get("__name__")).startswith("scipy.sparse.linalg")
    calls_none = in_scipy and error.args == ("'NoneType' object is not callable",)
    return calls_none or isinstance(error, NotImplementedError)


def _times(matrix: Any, vector: np.ndarray) -> np.ndarray:
    """A column that is not seeded adds nothing, even where it holds NaN."""
    result = matrix @ vector
    if np.isnan(result).any():
        seeded = np.flatnonzero(vector)
        return matrix[:, seeded] @ vector[seeded]
    return result


def _joined(leaves: Leaves) -> np.ndarray:
    return np.concatenate([np.ravel(leaf) for leaf in leaves])


def _parted(vector: np.ndarray, likes: Sequence[np.ndarray]) -> Leaves:
    return [
        vector[span].reshape(like.shape)
        for span, like in zip(spans(like.size for like in likes), likes, strict=True)
    ]
