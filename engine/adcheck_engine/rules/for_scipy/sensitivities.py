"""The states of a differential equation, with the derivatives that its sensitivity equations give them.

For `y' = f(t, y, p)`, the Jacobian `S` of `y` by `p` obeys `S' = f_y S + f_p`. It is integrated together with
`y`, to a tolerance of its own, so that it is right even where `y` alone is easy, as at an equilibrium.
"""

import contextlib
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ...core import registry
from ...core.aliases import Array, Function
from ...core.context import quietly
from ...core.records import Traced, raw, settled, top_tape
from ...core.rule_kinds import Rule
from ...core.values import concrete, has_derivative
from ..callbacks import Linearized, units
from ..table import array, no_rule
from .jumps import JumpError, misses_a_jump
from .stepping import TOLERANCE, Solver

_SMALLEST_SCALE = 1e-40  # or the products of several would underflow


def breaks_at(times: Any) -> tuple[float, ...]:
    """From an option such as `tcrit`, which may be None."""
    return () if times is None else tuple(np.ravel(concrete(array(times))).tolist())


class _FirstOrder(Rule):
    """Its arguments are the states, their Jacobian, and the flat inputs that this is by."""

    name = "the sensitivity equations"
    pulls = (None, None, lambda g, y, states, jacobian, inputs: np.tensordot(g, jacobian, 2))

    def __call__(self, *args: Any) -> Any:
        # To an enclosing trace, the states have their own derivative already.
        tape = top_tape(args[2:])
        assert tape is not None
        return tape.record_any(self, (None, None, args[2].node), (*args[:2], args[2].value), args[0])

    def push(self, tangents: Sequence[Any], out: Any, args: Sequence[Any]) -> Any:
        return args[1] @ tangents[2]


_FIRST_ORDER = _FirstOrder(lambda states, jacobian, inputs: states)


class Problem(NamedTuple):
    slope_given: Function  # takes the parameters, and gives a function of the time and the state
    parameters: list[Any]
    start: Any


def _with_sensitivities(problem: Problem, moving: list[int], scales: np.ndarray, mode: str) -> Function:
    """The `slope_given` of the state followed by the rows of `scales * S.T`. The start's rows come last."""
    size = problem.start.size
    shapes = [np.shape(raw(problem.parameters[k])) for k in moving]
    directions = units(shapes)
    idle = [[None] * len(moving)] * (len(scales) - len(directions))
    if not registry.rules:  # or else the user's rules decide
        mode = "forward" if len(scales) <= size else "reverse"

    def slope_given(parameters: list[Any]) -> Function:
        def traced(t: float, y: Array, *chosen: Any) -> Array:
            given = dict(enumerate(parameters)) | dict(zip(moving, chosen, strict=True))
            return problem.slope_given(list(given.values()))(t, y)

        def slope(t: float, state: Array) -> Array:
            y, rows = state[:size], state[size:].reshape(-1, size)
            step = Linearized(functools.partial(traced, t), [y, *(parameters[k] for k in moving)], mode)
            if mode == "forward":
                triples = zip(rows, directions + idle, scales, strict=True)
                changes = [
                    step.push([row, *(u if u is None else u * s for u in unit)]) for row, unit, s in triples
                ]
                return np.concatenate([step.value, *changes])
            jacobian = step.jacobian()
            forcing = np.concatenate([jacobian[:, size:].T, np.zeros((len(idle), size))]) * scales[:, None]
            return np.concatenate([step.value, (rows @ jacobian[:, :size].T + forcing).reshape(-1)])

        return slope

    return slope_given


def _flow(problem: Problem, times: np.ndarray, solver: Solver, base: Function | None = None) -> Array:
    """The states at `times[1:]`, as rows. Each trace adds sensitivities, which outer ones differentiate."""
    values = [settled(each) for each in (*problem.parameters, problem.start)]
    is_first_order, tape = base is None, top_tape(values)
    base = base or problem.slope_given(list(map(concrete, values[:-1])))
    if tape is None:
        states = solver(problem.slope_given(values[:-1]), values[-1], times, base)
        if states is None:
            no_rule(f"{solver.name}, where the sensitivity equations cannot be integrated,")
        return states
    chosen = [k for k, each in enumerate(values) if isinstance(each, Traced) and each.tape is tape]
    inputs = np.concatenate([array(values[k]).reshape(-1) for k in chosen])
    if inputs.dtype.kind == "c":
        no_rule(f"{solver.name} of complex numbers", "Split them into real and imaginary parts")
    *parameters, start = (each.value if k in chosen else each for k, each in enumerate(values))
    size, moving = start.size, [k for k in chosen if k < len(parameters)]
    # In proportion to each input. One that is small may still act over a distance of 1, as zero does.
    scales = np.where(
        concrete(inputs) == 0, 1.0, np.maximum(np.abs(concrete(inputs)), _SMALLEST_SCALE, dtype=float)
    )
    rows, floors = np.zeros((len(scales), size)), np.minimum(scales, 1)
    if len(moving) < len(chosen):
        scales[-size:], floors[-size:] = np.resize(solver.sizes, size), 1
        rows[-size:] = np.diag(scales[-size:])
    slope_given = _with_sensitivities(problem, moving, scales, tape.mode)
    widened = solver._replace(floors=np.outer(np.append(1, floors), solver.floors).ravel())
    both = _flow(
        Problem(slope_given, parameters, np.concatenate([start, rows.ravel()])), times, widened, base
    )
    states, jacobian = both[:, :size], np.swapaxes(both[:, size:].reshape(len(both), -1, size), 1, 2)

    def solve(move: np.ndarray, tolerance: float = TOLERANCE) -> Array | None:
        *parameters, start = _moved(values, chosen, scales * move)
        slope = problem.slope_given(parameters)
        return solver._replace(tolerance=tolerance)(slope, start, times, slope if is_first_order else base)

    sizes = solver.magnitudes(np.max(np.abs(concrete(states)), 0))
    if misses_a_jump(solve, concrete(states), concrete(jacobian), sizes, concrete(inputs), floors):
        raise JumpError(
            "of a function that jumps" if is_first_order else "to a higher order, of a function with a kink"
        )
    return _FIRST_ORDER(settled(states), settled(jacobian / scales), inputs)


def _moved(values: list[Any], chosen: list[int], move: np.ndarray) -> list[Any]:
    """The plain values, with a flat `move` shared among the chosen ones."""
    values, used = list(map(concrete, values)), 0
    for k in chosen:
        values[k] = values[k] + move[used : (used := used + np.size(values[k]))].reshape(np.shape(values[k]))
    return values


def _rescaled(slope_given: Function, parameters: list[Any]) -> Function:
    """Over (0, 1), in place of the interval whose ends are the last two parameters."""
    *others, begin, end = parameters
    slope = slope_given(others)
    return lambda s, y: settled((end - begin) * slope(begin + s * (end - begin), y))


def between(begin: Any, end: Any, stretch: Function, start: Array, name: str) -> Array:
    """Carries `start` from one time to another by `stretch(begin, end, start)`, or refuses a jump that moves.

    An interval that stretches with its ends keeps a singularity at an end in place, but moves a kink that is
    fixed in time. For that the interval is held still, and each end gets a stretch of no length.
    """
    try:
        return quietly(stretch, begin, end, start)
    except JumpError as error:
        (fault,) = error.args
    if has_derivative(begin) or has_derivative(end):
        stops = [concrete(begin), concrete(end)]
        stops = [begin] * has_derivative(begin) + stops + [end] * has_derivative(end)
        with contextlib.suppress(JumpError, ArithmeticError, ValueError):  # the function may fail at an end
            for ends in itertools.pairwise(stops):
                start = quietly(stretch, *ends, start)
            return start
    _refuse_a_jump(name, fault)


def _refuse_a_jump(name: str, fault: str) -> NoReturn:
    no_rule(
        f"{name} {fault} where a differentiated value decides,",
        "Integrate each smooth stretch by a call of its own, or make the function smooth",
    )


def across_the_unit_interval(problem: Problem, solver: Solver) -> Array:
    """The last state. It may raise `JumpError`, for `between`."""
    return _flow(problem, np.array([0.0, 1.0]), solver)[0]


def states_at(problem: Problem, times: Any, solver: Solver) -> Array:
    """The states at `times[1:]`, as rows, where the times too may be differentiated."""
    problem = problem._replace(start=array(problem.start).reshape(-1).astype(np.float64))
    if not has_derivative(times := array(times)):
        try:
            return quietly(_flow, problem, np.asarray(concrete(times), float), solver)
        except JumpError as error:
            (fault,) = error.args
        _refuse_a_jump(solver.name, fault)

    def stretch(begin: Any, end: Any, start: Array) -> Array:
        piece = Problem(
            functools.partial(_rescaled, problem.slope_given), [*problem.parameters, begin, end], start
        )
        return across_the_unit_interval(piece, solver.over_the_unit_interval(concrete(begin), concrete(end)))

    states = [problem.start]
    for begin, end in itertools.pairwise(times):
        states.append(between(begin, end, stretch, states[-1], solver.name))
    return np.stack(states[1:])
