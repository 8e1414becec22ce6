"""`scipy.integrate`. The value is SciPy's, and the derivative solves the sensitivity equations.

For `y' = f(t, y, p)`, the Jacobian `S` of `y` by `p` obeys `S' = f_y S + f_p`. It is integrated together with
`y`, to a tolerance of its own, so that it is right even where `y` alone is easy, as at an equilibrium.
"""

import copy
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import integrate, optimize, sparse

from ...core import registry
from ...core.aliases import Array, Function
from ...core.composites import Composite
from ...core.context import quietly
from ...core.records import Traced, raw, settled, top_tape
from ...core.rule_kinds import Rule
from ...core.values import concrete, has_derivative
from ..callbacks import Callback, Linearized, units, without_traces
from ..table import array, implements, no_rule
from ..twins import with_derivative_of
from .twins import like

_TOLERANCE = 1e-10  # relative, of the sensitivities; a check of a gradient asks for six digits
_LARGEST_DENSE = 300  # equations, for the Jacobian of an implicit method
# The move by which the sensitivities are confirmed, and how closely. Both are relative.
_NUDGE, _CONFIRMED = 1e-4, 1e-2
_EXPLICIT = ("RK23", "RK45", "DOP853", integrate.RK23, integrate.RK45, integrate.DOP853)


class _Solver(NamedTuple):
    name: str
    may_be_stiff: bool
    sizes: np.ndarray  # of each unknown
    max_step: float = np.inf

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
        solution = integrate.solve_ivp(
            slope,
            (times[0], direction * stops[-1]),
            start,
            t_eval=direction * stops,
            rtol=_TOLERANCE,
            atol=np.tile(_TOLERANCE * self.sizes, blocks),
            max_step=self.max_step,
            **options,
        )
        return solution.y.T[order] if solution.success else None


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


class _Problem(NamedTuple):
    slope_given: Function  # takes the parameters, and gives a function of the time and the state
    parameters: list[Any]
    start: Any


def _with_sensitivities(problem: _Problem, moving: list[int], scales: np.ndarray, mode: str) -> Function:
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


def _flow(problem: _Problem, times: np.ndarray, solver: _Solver, base: Function | None = None) -> Array:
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
    both = _flow(
        _Problem(slope_given, parameters, np.concatenate([start, rows.ravel()])), times, solver, base
    )
    jacobian = np.swapaxes(both[:, size:].reshape(len(both), -1, size), 1, 2)
    if is_outermost:
        _confirm(problem, chosen, scales, concrete(jacobian), times, solver)
    return _FIRST_ORDER(settled(both[:, :size]), settled(jacobian / scales), inputs)


def _confirm(
    problem: _Problem,
    chosen: list[int],
    scales: np.ndarray,
    jacobian: Array,
    times: np.ndarray,
    solver: _Solver,
) -> None:
    """Where `f` jumps at a time or state that moves, the equations lack a term. Two more solves show that."""
    direction = np.cos(1 + np.arange(len(scales)) ** 2.0)
    predicted = jacobian @ direction / solver.sizes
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
    error = np.abs((ends[0] - ends[1]) / (2 * step) / solver.sizes - predicted)
    if np.any(error > _CONFIRMED * np.max(np.abs(predicted), initial=0) + 100 * _TOLERANCE / step):
        no_rule(
            f"{solver.name} of a function that jumps where a differentiated value decides",
            "Integrate each smooth stretch by a call of its own, or smooth the jump",
        )


def _rescaled(slope_given: Function, parameters: list[Any]) -> Function:
    """Over (0, 1), in place of the interval whose ends are the last two parameters."""
    *others, begin, end = parameters
    slope = slope_given(others)
    return lambda s, y: settled((end - begin) * slope(begin + s * (end - begin), y))


def _states(problem: _Problem, times: Any, solver: _Solver) -> Array:
    """The states at `times[1:]`, as rows, where the times too may be differentiated."""
    problem = problem._replace(start=array(problem.start).reshape(-1).astype(np.float64))
    if not has_derivative(times := array(times)):
        return quietly(_flow, problem, np.asarray(concrete(times), float), solver)
    states, unit = [problem.start], np.array([0.0, 1.0])
    for ends in itertools.pairwise(times):
        piece = _Problem(
            functools.partial(_rescaled, problem.slope_given), [*problem.parameters, *ends], states[-1]
        )
        length = abs(concrete(ends[1] - ends[0])) or 1
        states.append(quietly(_flow, piece, unit, solver._replace(max_step=solver.max_step / length))[0])
    return np.stack(states[1:])


def _sizes(states: Array) -> np.ndarray:
    largest = np.max(np.abs(states), 0, initial=0).astype(float)
    return np.where(largest > 0, largest, largest.max(initial=0) or 1)


def _slope_given(callback: Callback, adapt: Function) -> Function:
    def given(parameters: list[Any]) -> Function:
        function = callback.given(parameters)
        return lambda t, y: settled(np.broadcast_to(array(adapt(function, t, y)).reshape(-1), y.shape) * 1.0)

    return given


class DenseOutput(Composite):
    """The `sol` of a result. It integrates the sensitivities anew, to the times that it is asked for."""

    advice = "Call it, or use t_eval"

    def __init__(self, interpolant: Any, problem: _Problem, begin: Any, solver: _Solver) -> None:
        self.kind, self._interpolant, self._solver = type(interpolant), interpolant, solver
        self._slope_given, self.parts = problem.slope_given, (*problem.parameters, problem.start, begin)

    def plain(self) -> Any:
        return self._interpolant

    def __call__(self, t: Any) -> Array:
        *parameters, start, begin = self.parts
        times, exact = array(t).reshape(-1), self._interpolant(concrete(array(t)))
        order = np.argsort(np.abs(concrete(times) - concrete(begin)))
        states = _states(
            _Problem(self._slope_given, parameters, start), np.append(begin, times[order]), self._solver
        )
        return like(states[np.argsort(order)].T, exact, self._solver.name)


@implements(integrate.solve_ivp)
def solve_ivp(
    fun: Function,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Any = None,
    **options: Any,
) -> Any:
    name = "scipy.integrate.solve_ivp"
    callback, y0, (begin, end) = (
        Callback(name, fun, () if args is None else args),
        settled(array(y0)),
        map(settled, t_span),
    )
    others = {"t_span": (begin, end), "y0": y0, "t_eval": t_eval, "events": events, "args": args, **options}
    plain = callback.plain()
    result = integrate.solve_ivp(
        lambda t, y, *_: plain(t, y),
        method=method,
        dense_output=dense_output,
        vectorized=vectorized,
        **without_traces(others),
    )
    if not any(
        map(has_derivative, (*callback.parameters, y0, begin, end, None if t_eval is None else array(t_eval)))
    ):
        return result
    if any(map(np.size, result.t_events or ())):
        no_rule(f"{name}, where an event occurs,", "Find the event's time with scipy.optimize.brentq")
    if np.iscomplexobj(result.y):
        no_rule(f"{name} of complex numbers", "Split them into real and imaginary parts")
    if not len(result.t):
        return result
    sizes = _sizes(np.vstack([concrete(y0), result.y.T]))
    solver = _Solver(name, method not in _EXPLICIT, sizes, concrete(options.get("max_step", np.inf)))
    slope_given = _slope_given(callback, lambda f, t, y: f(t, y[:, None] if vectorized else y))
    problem, result = _Problem(slope_given, callback.parameters, y0), copy.copy(result)
    if t_eval is not None:
        times = array(t_eval)[: len(result.t)]
    else:  # the steps between the ends are the solver's choice, and count as constant
        times = np.hstack([begin, result.t[1:-1], end if result.success else result.t[-1]])[: len(result.t)]
    result.t = with_derivative_of(times, result.t)
    result.y = with_derivative_of(_states(problem, np.append(begin, times), solver).T, result.y)
    if dense_output:
        result.sol = DenseOutput(result.sol, problem, begin, solver)
    return result


@implements(integrate.odeint)
def odeint(
    func: Function, y0: Any, t: Any, args: Any = (), *others: Any, tfirst: bool = False, **options: Any
) -> Any:
    name = "scipy.integrate.odeint"
    callback, y0, t = Callback(name, func, args), settled(array(y0)), settled(array(t))
    plain, (others, options) = callback.plain(), without_traces((others, options))
    result = integrate.odeint(
        lambda a, b, *_: plain(a, b),
        concrete(y0),
        concrete(t),
        without_traces(args),
        *others,
        tfirst=tfirst,
        **options,
    )
    if not any(map(has_derivative, (*callback.parameters, y0, t))):
        return result
    exact = result[0] if isinstance(result, tuple) else result
    slope_given = _slope_given(callback, lambda f, t, y: f(t, y) if tfirst else f(y, t))
    solver = _Solver(name, True, _sizes(exact), options.get("hmax") or np.inf)
    states = with_derivative_of(
        _states(_Problem(slope_given, callback.parameters, y0), np.append(t[0], t), solver), exact
    )
    return (states, *result[1:]) if isinstance(result, tuple) else states


def _over_the_unit_interval(integrand: Function, s: Any, low: Any, high: Any) -> Array:
    """The substitution flattens both ends, where an integrand may be singular or the interval endless."""
    if not 0 < s < 1:
        return np.zeros(1)
    u, weight = s**3 * (10 - 15 * s + 6 * s * s), 30 * (s * (1 - s)) ** 2
    if not 0 < u < 1:
        return np.zeros(1)
    if np.isfinite(low) and np.isfinite(high):
        t, weight = low + u * (high - low), weight * (high - low)
    elif np.isfinite(low) or np.isfinite(high):
        origin, sign, flip = (low, np.sign(high), 1) if np.isfinite(low) else (high, np.sign(low), -1)
        t, weight = origin + sign * u / (1 - u), flip * sign * weight / (1 - u) ** 2
    else:
        t, weight = (
            np.sign(high) * (1 / (1 - u) - 1 / u),
            np.sign(high) * weight * (1 / (1 - u) ** 2 + 1 / u**2),
        )
    return settled((weight * array(integrand(t))).reshape(1))


@implements(integrate.quad)
def quad(func: Function, a: Any, b: Any, args: Any = (), full_output: int = 0, **options: Any) -> Any:
    name = "scipy.integrate.quad"
    callback = Callback(name, func, args if isinstance(args, tuple) else (args,))
    exact, *rest = integrate.quad(
        callback.plain(), concrete(a), concrete(b), (), full_output, **without_traces(options)
    )
    parameters = [*callback.parameters, settled(a), settled(b)]
    if any(map(has_derivative, parameters)):
        if options.get("weight") or options.get("complex_func"):
            no_rule(f"{name} with weight= or complex_func=", "Put the weight in the integrand")

        def slope_given(parameters: list[Any]) -> Function:
            integrand = callback.given(parameters[:-2])
            return lambda s, y: _over_the_unit_interval(integrand, s, *parameters[-2:])

        # A step as long as the interval could pass over the whole of a peak.
        solver = _Solver(name, False, np.array([max(abs(exact), 1e6 * rest[0]) or 1.0]), max_step=0.1)
        exact = like(_states(_Problem(slope_given, parameters, 0.0), [0.0, 1.0], solver), exact, name)
    return exact, *rest
