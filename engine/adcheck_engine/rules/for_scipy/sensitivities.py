"""The states of a differential equation, with the derivatives that its sensitivity equations give them.

For `y' = f(t, y, p)`, the Jacobian `S` of `y` by `p` obeys `S' = f_y S + f_p`. It is integrated together with
`y`, to a tolerance of its own, so that it is right even where `y` alone is easy, as at an equilibrium.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import integrate, optimize, sparse

from ...core import registry
from ...core.aliases import Array, Function
from ...core.context import quietly
from ...core.records import Traced, raw, settled, top_tape
from ...core.rule_kinds import Rule
from ...core.values import concrete, has_derivative
from ..callbacks import Linearized, units
from ..table import array, no_rule

TOLERANCE = 1e-10  # relative, of the sensitivities; a check of a gradient asks for six digits
_ROUNDING = 1e-16  # with a smaller tolerance, a sensitivity that is only noise would stall the solver
_LARGEST_DENSE = 300  # equations, for the Jacobian of an implicit method
# The move by which the sensitivities are confirmed, and how closely. Both are relative.
_NUDGE, _CONFIRMED = 1e-4, 1e-3


class Solver(NamedTuple):
    name: str
    may_be_stiff: bool
    sizes: np.ndarray  # of each unknown
    max_step: float = np.inf
    atol: Any = np.inf  # the call's own, which counts where it is the smaller
    breaks: tuple[float, ...] = ()  # the times that the call names as critical, which no step passes

    def absolute_tolerances(self) -> np.ndarray:
        """A small unknown may be the rounding error of a large one, unless the call's tolerance says not."""
        ours = np.maximum(TOLERANCE * self.sizes, 100 * _ROUNDING * self.sizes.max())
        return np.clip(self.atol, _ROUNDING * self.sizes, ours)

    def __call__(self, slope: Function, start: Array, times: np.ndarray, base: Function) -> Array | None:
        """The states at `times[1:]`, as rows. `base` is the slope without the sensitivities."""
        size, blocks = len(self.sizes), len(start) // len(self.sizes)
        options: dict[str, Any] = {"method": "DOP853"}
        if self.may_be_stiff:
            is_small = len(start) <= _LARGEST_DENSE

            def jacobian(t: float, state: Array) -> Any:
                # Each block has the same one. Newton's method converges without the terms that couple them.
                block = optimize.approx_fprime(state[:size], lambda y: base(t, y), 1e-8 * self.sizes)
                whole = sparse.kron(sparse.eye(blocks), np.atleast_2d(block), "csc")
                return whole.toarray() if is_small else whole

            options = {"method": "LSODA" if is_small else "Radau", "jac": jacobian}
        direction = 1 if times[-1] >= times[0] else -1
        stops, order = np.unique(direction * times[1:], return_inverse=True)
        if times[0] == direction * stops[-1]:
            return np.tile(start, (len(order), 1))
        first, last = direction * times[0], stops[-1]
        inner = {direction * each for each in self.breaks if first < direction * each < last}
        if stops[0] < first:
            return None
        rows = [np.tile(start, (int(stops[0] == first), 1))]
        for begin, end in itertools.pairwise([first, *sorted(inner), last]):
            wanted = stops[(begin < stops) & (stops <= end)]
            solution = integrate.solve_ivp(
                slope,
                (direction * begin, direction * end),
                start,
                t_eval=direction * np.union1d(wanted, end),
                rtol=TOLERANCE,
                atol=np.tile(self.absolute_tolerances(), blocks),
                max_step=self.max_step,
                **options,
            )
            if not solution.success:
                return None
            rows.append(solution.y.T[: len(wanted)])
            start = solution.y[:, -1]
        return np.concatenate(rows)[order]

    def over_the_unit_interval(self, begin: float, end: float) -> Self:
        length = (end - begin) or 1
        breaks = tuple((each - begin) / length for each in self.breaks)
        return self._replace(max_step=self.max_step / abs(length), breaks=breaks)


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
    is_outermost, tape = base is None, top_tape(values)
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
    # In proportion to each input, so that one absolute tolerance suits the sensitivities to all.
    scales = np.where(concrete(inputs) == 0, 1.0, np.abs(concrete(inputs)))
    rows = np.zeros((len(scales), size))
    if len(moving) < len(chosen):
        scales[-size:] = np.resize(solver.sizes, size)
        rows[-size:] = np.diag(scales[-size:])
    slope_given = _with_sensitivities(problem, moving, scales, tape.mode)
    both = _flow(Problem(slope_given, parameters, np.concatenate([start, rows.ravel()])), times, solver, base)
    jacobian = np.swapaxes(both[:, size:].reshape(len(both), -1, size), 1, 2)
    if is_outermost:
        _confirm(problem, chosen, scales, concrete(jacobian), times, solver)
    return _FIRST_ORDER(settled(both[:, :size]), settled(jacobian / scales), inputs)


def _confirm(
    problem: Problem,
    chosen: list[int],
    scales: np.ndarray,
    jacobian: Array,
    times: np.ndarray,
    solver: Solver,
) -> None:
    """Where `f` jumps at a time or state that moves, the equations lack a term. Two more solves show that."""
    irregular = np.cos(1 + np.arange(len(scales)) ** 2.0)
    direction = (np.sign(irregular) + irregular) / 2  # it moves every input
    sizes = np.maximum(solver.sizes, _NUDGE * solver.sizes.max())  # or the move could be lost in rounding
    predicted = jacobian @ direction / sizes
    step = _NUDGE / max(1, np.max(np.abs(predicted), initial=0))
    ends = []
    for sign in (1, -1):
        values, used = [concrete(each) for each in (*problem.parameters, problem.start)], 0
        for k in chosen:
            part = slice(used, used := used + np.size(values[k]))
            values[k] = values[k] + (sign * step * scales * direction)[part].reshape(np.shape(values[k]))
        slope = problem.slope_given(values[:-1])
        ends.append(solver(slope, values[-1], times, slope))
    if ends[0] is None or ends[1] is None:
        return
    error = np.abs((ends[0] - ends[1]) / (2 * step) / sizes - predicted)
    if np.any(error > _CONFIRMED * np.max(np.abs(predicted), initial=0) + 100 * TOLERANCE / step):
        no_rule(
            f"{solver.name} of a function that jumps where a differentiated value decides",
            "Integrate each smooth stretch by a call of its own, or smooth the jump",
        )


def _rescaled(slope_given: Function, parameters: list[Any]) -> Function:
    """Over (0, 1), in place of the interval whose ends are the last two parameters."""
    *others, begin, end = parameters
    slope = slope_given(others)
    return lambda s, y: settled((end - begin) * slope(begin + s * (end - begin), y))


def states_at(problem: Problem, times: Any, solver: Solver) -> Array:
    """The states at `times[1:]`, as rows, where the times too may be differentiated."""
    problem = problem._replace(start=array(problem.start).reshape(-1).astype(np.float64))
    if not has_derivative(times := array(times)):
        return quietly(_flow, problem, np.asarray(concrete(times), float), solver)
    states, unit = [problem.start], np.array([0.0, 1.0])
    for ends in itertools.pairwise(times):
        piece = Problem(
            functools.partial(_rescaled, problem.slope_given), [*problem.parameters, *ends], states[-1]
        )
        states.append(quietly(_flow, piece, unit, solver.over_the_unit_interval(*map(concrete, ends)))[0])
    return np.stack(states[1:])
