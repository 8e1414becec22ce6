"""`grad`, `jacobian` and the other functions that users call."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .context import context
from .errors import InvalidTangentError, MissingDerivativeError
from .frames import name_of
from .pairing import leaf_tangents, tangent_of, zeros_like
from .structures import is_structure, leaves, map_leaves
from .tape import assignable
from .traced import Traced, detached, dtype_of, is_differentiable, raw
from .tracing import Trace, float_leaves

Function = Callable[..., Any]
Argnums = int | Sequence[int]

MODES = ("reverse", "forward", "compiled")


def dense_tangent(primal: Any, arrays: Sequence[Any]) -> Any:
    """The tangent of `primal`, from an array or None for each of its floating-point leaves."""
    remaining = iter(arrays)
    return tangent_of(
        primal, (next(remaining) if is_differentiable(x) else None for _, x in leaves(primal)), dense=True
    )


def given_tangents(primal: Any, tangent: Any, subject: str) -> list[Any]:
    """An array or None for each floating-point leaf of `primal`, from a tangent that a user wrote."""
    wanted = [is_differentiable(leaf) for _, leaf in leaves(primal)]
    found = [
        leaf
        for leaf, want in zip(leaf_tangents(primal, tangent, wanted, subject), wanted, strict=True)
        if want
    ]
    for leaf in found:
        if leaf.marker is not None:
            raise MissingDerivativeError(
                f"{subject} is not implemented, at {leaf.marker.line}: {leaf.marker.reason}"
            )
    return [leaf.array for leaf in found]


def _copied(args: Sequence[Any]) -> tuple[Any, ...]:
    return map_leaves(lambda leaf: leaf.copy("K") if isinstance(leaf, np.ndarray) else leaf, tuple(args))


def _require_floats(value: Any, subject: str) -> None:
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
    trace = Trace(function, _copied(args), "reverse")

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        return dense_tangent(args, trace.pull(given_tangents(trace.value, cotangent, "the cotangent")))

    return trace.value, pullback


def jvp(function: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """The value, and its derivative in the direction of one tangent per argument."""
    if not (isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)):
        raise TypeError("jvp takes a tuple of arguments and a tuple of tangents, as in jvp(f, (x,), (v,))")
    if len(primals) != len(tangents):
        raise InvalidTangentError(f"jvp was given {len(primals)} arguments and {len(tangents)} tangents")
    _require_floats(primals[0] if len(primals) == 1 else primals, "the argument")
    pairs = enumerate(zip(primals, tangents, strict=True), 1)
    seeds = [seed for k, pair in pairs for seed in given_tangents(*pair, f"the tangent of argument {k}")]
    trace = Trace(function, primals, "forward", seeds)
    return trace.value, dense_tangent(trace.value, trace.push(seeds))


def _selected(function: Function, argnums: Argnums, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The function of the chosen arguments alone, and those arguments."""
    positions = [argnums] if isinstance(argnums, int) else list(argnums)
    for position in positions:
        if not -len(args) <= position < len(args):
            raise TypeError(f"argnums={argnums}, but the call has {len(args)} positional arguments")
        _require_floats(args[position], f"argument {position}")
    if len({position % len(args) for position in positions}) < len(positions):
        raise ValueError(f"argnums={argnums} names an argument twice")
    if positions == list(range(len(args))) and not kwargs:
        return function, args

    def partial(*chosen: Any) -> Any:
        everything = list(args)
        for position, value in zip(positions, chosen, strict=True):
            everything[position] = value
        return function(*everything, **kwargs)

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


def _blocks(trace: Trace, inputs: Sequence[Any]) -> list[list[Any]]:
    """`blocks[o][i]` is the Jacobian of output leaf `o` by input leaf `i`, with the output's axes first."""
    outputs, reverse = float_leaves(trace.value), trace.tape.mode == "reverse"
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


def _value_and_gradient(function: Function, args: Sequence[Any], mode: str) -> tuple[Any, tuple[Any, ...]]:
    trace = Trace(function, args, mode)
    value = raw(trace.value)
    if (
        not isinstance(value, float | int | np.ndarray | np.generic)
        or np.size(value) != 1
        or np.iscomplexobj(value)
    ):
        kind = (
            f"{value.dtype} of shape {value.shape}"
            if hasattr(value, "dtype")
            else f"a {type(value).__name__}"
        )
        raise TypeError(
            f"grad needs a real scalar, but {name_of(function)} returns {kind}; use jacobian or vjp"
        )
    inputs = float_leaves(args)
    if not trace.outputs:
        return trace.value, dense_tangent(args, [None] * len(inputs))
    if mode == "reverse":
        return trace.value, dense_tangent(args, trace.pull([np.ones(np.shape(value), dtype_of(value))[()]]))
    (row,) = _blocks(trace, inputs)
    return trace.value, dense_tangent(
        args, [each.reshape(np.shape(raw(x)))[()] for each, x in zip(row, inputs, strict=True)]
    )


def _value_and_jacobian(function: Function, args: Sequence[Any], mode: str) -> tuple[Any, tuple[Any, ...]]:
    trace = Trace(function, args, mode)
    rows = [dense_tangent(args, row) for row in _blocks(trace, float_leaves(args))]
    return trace.value, tuple(dense_tangent(trace.value, [row[k] for row in rows]) for k in range(len(args)))


def _transformed(derive: Function, function: Function, argnums: Argnums, mode: str) -> Function:
    """`derive(function, args, mode)` gives the value and one derivative for each argument."""
    if mode not in MODES:
        raise ValueError(f"mode must be one of {', '.join(MODES)}, not {mode!r}")
    if not callable(function):
        raise TypeError(f"expected a function to differentiate, not {type(function).__name__}")

    def value_and_derivative(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        value, derivatives = derive(*_selected(function, argnums, args, kwargs), sweep)
        return value, derivatives[0] if isinstance(argnums, int) else derivatives

    sweep = "reverse" if mode == "compiled" else mode
    if mode == "compiled":
        from .compiled import Compiled

        return Compiled(value_and_derivative, function, [argnums] if isinstance(argnums, int) else argnums)
    return value_and_derivative


def _derivative_only(value_and_derivative: Function) -> Function:
    def derivative(*args: Any, **kwargs: Any) -> Any:
        return value_and_derivative(*args, **kwargs)[1]

    derivative.__wrapped__ = value_and_derivative  # type: ignore[attr-defined]
    return derivative


def value_and_grad(function: Function, argnums: Argnums = 0, mode: str = "reverse") -> Function:
    """A function that returns `(value, gradient)`; with several `argnums`, a tuple of gradients."""
    return _transformed(_value_and_gradient, function, argnums, mode)


def grad(function: Function, argnums: Argnums = 0, mode: str = "reverse") -> Function:
    """The gradient of a real scalar function, shaped like the argument."""
    return _derivative_only(value_and_grad(function, argnums, mode))


def jacobian(function: Function, argnums: Argnums = 0, mode: str = "reverse") -> Function:
    """The Jacobian, with the output's axes and then the argument's."""
    return _derivative_only(_transformed(_value_and_jacobian, function, argnums, mode))


def hessian(function: Function, argnums: Argnums = 0, mode: str = "reverse") -> Function:
    """The second derivatives, with the output's axes and then the argument's twice."""
    return jacobian(jacobian(function, argnums, "reverse" if mode == "compiled" else mode), argnums, mode)


class Frozen:
    """A callable structure whose fields are constants."""

    def __init__(self, structure: Any) -> None:
        self.__wrapped__ = structure

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)


def stop_gradient(value: Any) -> Any:
    """Treats an array, or a whole structure, as constant."""

    def stopped(leaf: Any) -> Any:
        if not isinstance(leaf, Traced):
            return leaf
        if context.audit is not None and leaf.tape.differentiates:
            context.audit.stopped_gradient = True
        plain = detached(leaf)
        return assignable(plain.copy("K")) if isinstance(plain, np.ndarray) else plain

    result = map_leaves(stopped, value)
    return Frozen(result) if result is value and callable(value) and is_structure(value) else result
