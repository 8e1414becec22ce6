"""`grad`, `jacobian` and the other functions that users call."""

import inspect
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .core.aliases import Function
from .core.constants import assignable
from .core.context import context
from .core.errors import InvalidTangentError, MissingDerivativeError, refuse_second_order
from .core.frames import name_of
from .core.records import dtype_of, raw, settled
from .core.values import is_differentiable
from .custom.pairing import leaf_tangents, tangent_of, zeros_like
from .structures import copied, float_leaves, leaves, map_leaves
from .tracing import Trace

Argnums = int | Sequence[int]

MODES = ("reverse", "forward", "compiled", "source")


def dense_tangent(primal: Any, arrays: Sequence[Any]) -> Any:
    """The tangent of `primal`, from an array or None for each of its floating-point leaves."""
    if type(primal) is tuple and len(primal) == 1 and is_differentiable(primal[0]):
        tangent = (zeros_like(primal[0]) if arrays[0] is None else arrays[0],)
    else:
        remaining = iter(arrays)
        each_leaf = (next(remaining) if is_differentiable(x) else None for _, x in leaves(primal))
        tangent = tangent_of(primal, each_leaf, dense=True)
    return map_leaves(assignable, tangent) if context.tapes else tangent


def given_tangents(primal: Any, tangent: Any, subject: str) -> list[Any]:
    """An array or None for each floating-point leaf of `primal`, from a tangent that a user wrote."""
    wanted = [is_differentiable(leaf) for _, leaf in leaves(primal)]
    found = list(itertools.compress(leaf_tangents(primal, tangent, wanted, subject), wanted))
    for leaf in found:
        if leaf.marker is not None:
            raise MissingDerivativeError(
                f"{subject} is not implemented, at {leaf.marker.line}: {leaf.marker.reason}"
            )
    return [leaf.array for leaf in found]


def _copied(value: object) -> Any:
    return map_leaves(copied, value)


def _require_floats(value: object, subject: str) -> None:
    if not float_leaves(value):
        kind = (
            f"an array of {value.dtype}"
            if isinstance(value, np.ndarray)
            else f"of type {type(value).__name__}"
        )
        raise TypeError(
            f"{subject} is {kind} and holds nothing to differentiate; give it floating-point numbers"
        )


def vjp(function: Function, *args: Any) -> tuple[Any, Function]:
    """The value, and a pullback from its cotangent to a tuple with one cotangent per argument."""
    _require_floats(args[0] if len(args) == 1 else args, "the argument")
    # The caller may change the arguments, or the value, before it calls the pullback. A trace copies floats.
    trace = Trace(
        function, map_leaves(lambda leaf: leaf if is_differentiable(leaf) else copied(leaf), args), "reverse"
    )

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        return dense_tangent(trace.args, trace.pull(given_tangents(trace.value, cotangent, "the cotangent")))

    return map_leaves(settled, trace.value, copy_all=True), pullback


def jvp(function: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """The value, and its derivative in the direction of one tangent per argument."""
    if not (isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)):
        raise TypeError("jvp takes a tuple of arguments and a tuple of tangents, as in jvp(f, (x,), (v,))")
    if len(primals) != len(tangents):
        raise InvalidTangentError(f"jvp was given {len(primals)} arguments and {len(tangents)} tangents")
    _require_floats(primals[0] if len(primals) == 1 else primals, "the argument")
    pairs = enumerate(zip(primals, tangents, strict=True), 1)
    seeds = [seed for k, pair in pairs for seed in given_tangents(*pair, f"the tangent of argument {k}")]
    moving = [seed is not None for seed in seeds]
    if not all(moving):
        function, primals = _of_moving_leaves(function, primals, moving)
        seeds = list(itertools.compress(seeds, moving))
    trace = Trace(function, primals, "forward", seeds)
    return trace.value, dense_tangent(trace.value, trace.push(seeds))


def _of_moving_leaves(
    function: Function, args: Sequence[Any], moving: list[bool]
) -> tuple[Function, list[Any]]:
    """Makes constants of the leaves whose tangent is a symbolic zero, so that they need no rule."""

    def partial(*chosen: Any) -> Any:
        moves, remaining = iter(moving), iter(chosen)

        def filled(leaf: Any) -> Any:
            if not is_differentiable(leaf):
                return leaf
            return next(remaining) if next(moves) else assignable(_copied(leaf))

        return function(*map_leaves(filled, tuple(args)))

    return partial, list(itertools.compress(float_leaves(args), moving))


def _selected(function: Function, positions: list[int], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The function of the chosen arguments alone, and those arguments."""
    for position in positions:
        if not -len(args) <= position < len(args):
            raise TypeError(
                f"argnums names argument {position}, but the call has {len(args)} positional arguments"
            )
        if not is_differentiable(args[position]):
            _require_floats(args[position], f"argument {position}")
    if positions == list(range(len(args))) and not kwargs:
        return function, args
    if len({position % len(args) for position in positions}) < len(positions):
        raise ValueError(f"argnums={tuple(positions)} names an argument twice")

    constants = list(args)
    for position in positions:
        constants[position] = None  # or the function would seem to reach that argument by a second name

    def partial(*chosen: Any) -> Any:
        everything = list(constants)
        for position, value in zip(positions, chosen, strict=True):
            everything[position] = value
        return function(*everything, **kwargs)

    partial.__wrapped__ = function  # type: ignore[attr-defined]
    return partial, tuple(args[position] for position in positions)


def _units(primals: Sequence[Any]) -> Iterator[tuple[int, complex, list[Any]]]:
    """One seed for each real coordinate of the leaves: its leaf, 1 or 1j, and the seed itself."""
    for position, primal in enumerate(primals):
        shape, dtype = np.shape(raw(primal)), dtype_of(primal)
        for unit in (1, 1j) if dtype.kind == "c" else (1,):
            for index in np.ndindex(shape):
                seed = np.zeros(shape, dtype)
                seed[index] = unit
                yield position, unit, [seed[()] if k == position else None for k in range(len(primals))]


def linearized(function: Function, args: Sequence[Any], mode: str) -> Any:
    """A `Trace`, or what takes its place in `source` mode."""
    if mode != "source":
        return Trace(function, args, mode)
    from .source import Linearization

    return Linearization(function, args)


def _blocks(trace: Trace, inputs: Sequence[Any]) -> list[list[Any]]:
    """`blocks[o][i]` is the Jacobian of output leaf `o` by input leaf `i`, with the output's axes first."""
    outputs, reverse = float_leaves(trace.value), trace.mode != "forward"
    if any(dtype_of(x).kind == "c" for x in inputs) and any(dtype_of(y).kind == "c" for y in outputs):
        raise TypeError("a complex function of a complex input has no single Jacobian; use vjp or jvp")
    seeded, others = (outputs, inputs) if reverse else (inputs, outputs)
    slices: list[dict[complex, list[list[Any]]]] = [{} for _ in seeded]
    for position, unit, seed in _units(seeded):
        slices[position].setdefault(unit, []).append(trace.pull(seed) if reverse else trace.push(seed))

    def block(s: int, o: int) -> Any:
        shape, other_shape = np.shape(raw(seeded[s])), np.shape(raw(others[o]))
        total: Any = np.zeros((int(np.prod(shape)), *other_shape), dtype_of(others[o]))
        for unit, results in slices[s].items():
            stacked = np.stack([zeros_like(others[o]) if each[o] is None else each[o] for each in results])
            total = stacked if unit == 1 else total + unit * stacked
        if reverse:
            return total.reshape(shape + other_shape)[()]
        total = np.moveaxis(total, 0, -1).reshape(other_shape + shape)[()]
        return total if total.dtype.kind == "c" else total.astype(dtype_of(seeded[s]))

    return [
        [block(o, i) if reverse else block(i, o) for i in range(len(inputs))] for o in range(len(outputs))
    ]


def _is_real_scalar(value: Any) -> bool:
    is_number = isinstance(value, float | int | np.ndarray | np.generic)
    return is_number and np.size(value) == 1 and dtype_of(value).kind in "biuf"


def _value_and_gradient(function: Function, args: Sequence[Any], mode: str) -> tuple[Any, tuple[Any, ...]]:
    trace = linearized(function, args, mode)
    value = raw(trace.value)
    if type(value) is not np.float64 and not _is_real_scalar(value):
        kind = (
            f"{value.dtype} of shape {value.shape}"
            if hasattr(value, "dtype")
            else f"a {type(value).__name__}"
        )
        name = name_of(inspect.unwrap(function))
        raise TypeError(f"grad needs a real scalar, but {name} returns {kind}; use jacobian or vjp")
    if not trace.outputs:
        return trace.value, dense_tangent(trace.args, [None] * len(trace.inputs))
    if mode != "forward":
        one = np.ones_like(value) if type(value) is np.ndarray and value.shape else dtype_of(value).type(1)
        return trace.value, dense_tangent(trace.args, trace.pull([one]))
    inputs = float_leaves(trace.args)
    (row,) = _blocks(trace, inputs)
    return trace.value, dense_tangent(
        trace.args, [each.reshape(np.shape(raw(x)))[()] for each, x in zip(row, inputs, strict=True)]
    )


def _value_and_jacobian(function: Function, args: Sequence[Any], mode: str) -> tuple[Any, tuple[Any, ...]]:
    trace = linearized(function, args, mode)
    rows = [dense_tangent(trace.args, row) for row in _blocks(trace, float_leaves(trace.args))]
    return trace.value, tuple(dense_tangent(trace.value, [row[k] for row in rows]) for k in range(len(args)))


def _transformed(
    derive: Function, function: Function, argnums: Argnums, mode: str, with_value: bool
) -> Function:
    """`derive(function, args, mode)` gives the value and one derivative for each argument."""
    if mode not in MODES:
        raise ValueError(f"mode must be one of {', '.join(MODES)}, not {mode!r}")
    if not callable(function):
        raise TypeError(f"expected a function to differentiate, not {type(function).__name__}")
    single = isinstance(argnums, int | np.integer)
    positions = list(map(operator.index, [argnums] if single else argnums))  # type: ignore[arg-type]
    sweep = "reverse" if mode == "compiled" else mode

    def derivative(*args: Any, **kwargs: Any) -> Any:
        value, derivatives = derive(*_selected(function, positions, args, kwargs), sweep)
        result = derivatives[0] if single else derivatives
        return (value, result) if with_value else result

    if mode == "compiled":
        from .compiled import Compiled

        return Compiled(derivative, function, positions)
    derivative.__wrapped__ = function  # type: ignore[attr-defined]
    return derivative


def value_and_grad(function: Function, argnums: Argnums = 0, mode: str = "reverse") -> Function:
    """A function that returns `(value, gradient)`; with several `argnums`, a tuple of gradients."""
    return _transformed(_value_and_gradient, function, argnums, mode, with_value=True)


def grad(function: Function, argnums: Argnums = 0, mode: str = "reverse") -> Function:
    """The gradient of a real scalar function, shaped like the argument."""
    return _transformed(_value_and_gradient, function, argnums, mode, with_value=False)


def jacobian(function: Function, argnums: Argnums = 0, mode: str = "reverse") -> Function:
    """The Jacobian, with the output's axes and then the argument's."""
    return _transformed(_value_and_jacobian, function, argnums, mode, with_value=False)


def hessian(function: Function, argnums: Argnums = 0, mode: str = "reverse") -> Function:
    """The second derivatives, with the output's axes and then the argument's twice."""
    if mode == "source":
        refuse_second_order()
    return jacobian(jacobian(function, argnums, "reverse" if mode == "compiled" else mode), argnums, mode)
