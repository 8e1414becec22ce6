"""`solve_ivp` and `odeint`. The value is SciPy's, and the derivative is that of the exact solution."""

import copy
from typing import Any

import numpy as np
from scipy import integrate

from ...core.aliases import Array, Function
from ...core.composites import Composite
from ...core.context import context, quietly
from ...core.records import settled
from ...core.values import concrete, has_derivative
from ..callbacks import Callback, Linearized, without_traces
from ..side_effects import Solve, calling_back
from ..table import array, implements, no_rule
from ..twins import with_derivative_of
from .pulses import pulse_times
from .sensitivities import Problem, breaks_at, states_at
from .stepping import Solver
from .twins import like, refined, signature_of

_EXPLICIT = ("RK23", "RK45", "DOP853", integrate.RK23, integrate.RK45, integrate.DOP853)
# Of an unknown's size. Two solutions that differ by more have drifted apart, or one has skipped a pulse.
_SAME_PATH = 0.2
_DEFAULT_ATOL, _DEFAULT_ATOL_OF_ODEINT = 1e-6, 1.5e-8  # SciPy's own
# At rest nothing else limits a step, which could pass over a pulse. An explicit one samples a dozen times.
_FEWEST_STEPS, _FEWEST_STIFF_STEPS = 16, 100
_SCANNED = 1025  # times, in search of shorter pulses


def _as_accurate(states: Array, exact: Array, solver: Solver) -> Array:
    """SciPy's states, which are rows, with the derivatives of the accurate ones."""
    if np.any(np.abs(concrete(states) - exact) > _SAME_PATH * solver.sizes + 10 * solver.atol):
        no_rule(
            f"{solver.name}, where a more accurate solve gives another solution,",
            "Tighten rtol and atol, or limit the step",
        )
    return with_derivative_of(states, exact)


def _sizes(states: Array, atol: Any) -> np.ndarray:
    """Of each unknown. One that stays under the call's tolerance is noise, and has no size of its own."""
    largest = np.max(np.abs(states), 0, initial=0).astype(float)
    return np.where(largest > atol, largest, largest.max(initial=0) or 1)


def _solver(name: str, is_stiff: bool, times: Any, states: Array, max_step: Any, atol: Any) -> Solver:
    """For a call that has reached these times and states."""
    longest = np.ptp(times) / (_FEWEST_STIFF_STEPS if is_stiff else _FEWEST_STEPS) or np.inf
    return Solver(name, is_stiff, _sizes(states, atol), min(max_step, longest), atol)


def _around_pulses(solver: Solver, problem: Problem, times: Any, sampled: Any, states: Array) -> Solver:
    grid = np.linspace(np.min(times), np.max(times), _SCANNED)
    state = np.take_along_axis(states, np.argmax(np.abs(states), 0)[None], 0)[0].astype(float)
    found = quietly(pulse_times, problem.slope_given, problem.parameters, grid, sampled, state, solver.sizes)
    return solver._replace(breaks=(*solver.breaks, *found))


def _slope_given(callback: Callback, adapt: Function) -> Function:
    def given(parameters: list[Any]) -> Function:
        function = callback.given(parameters)
        return lambda t, y: settled(np.broadcast_to(array(adapt(function, t, y)).reshape(-1), y.shape) * 1.0)

    return given


class DenseOutput(Composite):
    """The `sol` of a result. It integrates the sensitivities anew, to the times that it is asked for."""

    advice = "Call it, or use t_eval"

    def __init__(self, interpolant: Any, problem: Problem, begin: Any, solver: Solver, solve: Solve) -> None:
        self._solve = solve
        self.kind, self._interpolant, self._solver = type(interpolant), interpolant, solver
        self._slope_given, self.parts = problem.slope_given, (*problem.parameters, problem.start, begin)

    def plain(self) -> Any:
        return self._interpolant

    def __call__(self, t: Any) -> Array:
        *parameters, start, begin = self.parts
        times, exact = array(t).reshape(-1), self._interpolant(concrete(array(t)))
        order = np.argsort(np.abs(concrete(times) - concrete(begin)))
        problem = Problem(self._slope_given, parameters, start)
        states = self._solve.resumed(states_at, problem, np.append(begin, times[order]), self._solver)
        return like(states[np.argsort(order)].T, exact, self._solver.name)


def _event(event: Callback, exact: float, problem: Problem, begin: Any, solver: Solver) -> tuple[Any, Array]:
    """The time and the state at which an event's function is zero."""
    gap, slope = event.given(event.parameters), problem.slope_given(problem.parameters)

    def state_at(t: Any) -> Array:
        return states_at(problem, np.hstack([begin, t]), solver)[0]

    def newton_step(t: Any) -> Any:
        y = state_at(t)
        step = Linearized(
            lambda t, y: settled(array(gap(t, y)).reshape(1)), [t, settled(y)], context.tapes[-1].mode
        )
        return settled(t - step.value[0] / (step.jacobian()[0] @ np.append(1.0, slope(t, y))))

    time = quietly(refined, np.float64(exact), newton_step)
    return time, state_at(time)


def _with_events(result: Any, events: list[Callback], problem: Problem, begin: Any, solver: Solver) -> None:
    result.t_events, result.y_events = list(result.t_events), list(result.y_events)
    for k, event in enumerate(events):
        if found := [_event(event, t, problem, begin, solver) for t in result.t_events[k]]:
            times, states = map(np.stack, zip(*found, strict=True))
            result.t_events[k] = like(times, result.t_events[k], solver.name)
            result.y_events[k] = _as_accurate(states, result.y_events[k], solver)


def _last_time(result: Any, end: Any) -> Any:
    """It is the end of the span, the time of a terminal event, or where the solver gave up."""
    times = (each[-1] for each in result.t_events or () if len(each))
    if result.status == 1:
        return next(each for each in times if concrete(each) == result.t[-1])
    return end if result.success else result.t[-1]


@implements(integrate.solve_ivp)
@calling_back("scipy.integrate.solve_ivp")
def solve_ivp(
    solve: Solve,
    /,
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
    name, extra = solve.name, () if args is None else args
    callback, y0, (begin, end) = Callback(solve, fun, extra), settled(array(y0)), map(settled, t_span)
    watched = [Callback(solve, each, extra) for each in ([events] if callable(events) else events or ())]
    others = {"t_span": (begin, end), "y0": y0, "t_eval": t_eval, "args": args, **options}
    result = solve.run(
        lambda: integrate.solve_ivp(
            callback.plain(),
            method=method,
            dense_output=dense_output,
            events=None if events is None else [each.plain() for each in watched],
            vectorized=vectorized,
            **solve.copied(without_traces(others)),
        )
    )
    t_eval = None if t_eval is None else array(t_eval)
    parameters = [each for source in (callback, *watched) for each in source.parameters]
    if not solve.confirm(any(map(has_derivative, (*parameters, y0, begin, end, t_eval)))):
        return result
    if np.iscomplexobj(y0):
        no_rule(f"{name} of complex numbers", "Split them into real and imaginary parts")
    reached = np.vstack([concrete(y0), np.reshape(np.transpose(result.y), (-1, y0.size))])
    max_step, atol = options.get("max_step", np.inf), np.asarray(options.get("atol", _DEFAULT_ATOL))
    times = np.concatenate([concrete(begin), result.t, *(result.t_events or ())], axis=None)
    solver = _solver(name, method not in _EXPLICIT, times, reached, concrete(max_step), atol)
    slope_given = _slope_given(callback, lambda f, t, y: f(t, y[:, None] if vectorized else y))
    problem, result = Problem(slope_given, callback.parameters, y0), copy.copy(result)
    solver = _around_pulses(solver, problem, times, solve.arguments(0), reached)
    if watched:
        _with_events(result, watched, problem, begin, solver)
    if t_eval is not None:
        stretches = [t_eval[: len(result.t)]] if len(result.t) else []
    else:  # the steps between the ends are the solver's choice, and count as constant
        last = _last_time(result, end)
        stretches = [np.hstack([begin, result.t[1:-1]]), np.hstack([last])][: len(result.t)]
        stretches = stretches if has_derivative(last) else [np.concatenate(stretches)]
    if stretches:
        states = np.concatenate([states_at(problem, np.append(begin, each), solver) for each in stretches])
        result.t = with_derivative_of(np.concatenate(stretches), result.t)
        result.y = with_derivative_of(_as_accurate(states, result.y.T, solver).T, result.y)
    if dense_output:
        result.sol = DenseOutput(result.sol, problem, begin, solver, solve)
    return result


@implements(integrate.odeint)
@calling_back("scipy.integrate.odeint")
def odeint(
    solve: Solve,
    /,
    func: Function,
    y0: Any,
    t: Any,
    args: Any = (),
    *others: Any,
    tfirst: bool = False,
    **options: Any,
) -> Any:
    name = solve.name
    callback, y0, t = Callback(solve, func, args), settled(array(y0)), settled(array(t))
    result = solve.run(
        lambda: integrate.odeint(
            callback.plain(),
            concrete(y0),
            concrete(t),
            without_traces(args),
            *solve.copied(without_traces(others)),
            tfirst=tfirst,
            **solve.copied(without_traces(options)),
        )
    )
    options = without_traces(
        signature_of(integrate.odeint).bind(None, None, None, (), *others, **options).arguments
    )
    if not solve.confirm(any(map(has_derivative, (*callback.parameters, y0, t)))):
        return result
    exact = result[0] if isinstance(result, tuple) else result
    slope_given = _slope_given(callback, lambda f, t, y: f(t, y) if tfirst else f(y, t))
    atol = np.asarray(_DEFAULT_ATOL_OF_ODEINT if options.get("atol") is None else options["atol"])
    solver = _solver(name, True, concrete(t), exact, options.get("hmax") or np.inf, atol)
    solver = solver._replace(breaks=breaks_at(options.get("tcrit")))
    problem = Problem(slope_given, callback.parameters, y0)
    solver = _around_pulses(solver, problem, concrete(t), solve.arguments(0 if tfirst else 1), exact)
    states = _as_accurate(states_at(problem, np.append(t[0], t), solver), exact, solver)
    return (states, *result[1:]) if isinstance(result, tuple) else states
