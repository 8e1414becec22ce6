"""`scipy.integrate.quad`, as the differential equation over (0, 1) whose slope is the integrand."""

import functools
from typing import Any

import numpy as np
from scipy import integrate

from ...core.aliases import Array, Function
from ...core.context import context
from ...core.records import settled
from ...core.values import concrete, has_derivative
from ..callbacks import Callback, without_traces
from ..side_effects import Solve, calling_back
from ..table import array, implements, no_rule
from .sensitivities import TOLERANCE, Problem, Solver, states_at
from .twins import like

_PANELS = (16, 32, 64)  # of Fejér's rules, each of which has the points of the one before
_MOST_INTERVALS = 100  # of an adaptive quadrature; enough to close in on a kink or two
_LONGEST_STEP = 0.1  # one as long as the interval could pass over the whole of a peak


@functools.cache
def _fejer(panels: int) -> tuple[np.ndarray, np.ndarray]:
    """The points and weights of Fejér's second rule on (0, 1), which leaves out both ends."""
    angles, odd = np.arange(1, panels) / panels * np.pi, np.arange(1, panels, 2)
    weights = 2 / panels * np.sin(angles) * (np.sin(np.outer(angles, odd)) @ (1 / odd))
    return (1 - np.cos(angles)) / 2, weights


def _flattened(slope: Function) -> Function:
    """With both ends flattened, where an integrand may be singular or the interval endless."""

    def flat(s: float, state: Array) -> Array:
        u = s**3 * (10 - 15 * s + 6 * s * s)
        return 30 * (s * (1 - s)) ** 2 * slope(u, state) if 0 < s < 1 and 0 < u < 1 else np.zeros(len(state))

    return flat


class _Quadrature(Solver):
    """For an integrand that may be hard."""

    def __call__(self, slope: Function, start: Array, times: np.ndarray, base: Function) -> Array | None:
        # Inside another integral, as in `dblquad`, the cost of many steps would be multiplied.
        if len(context.tapes) > 1:
            total, _, report = integrate.quad_vec(
                functools.partial(_flattened(slope), state=start),
                *times,
                epsabs=self.absolute_tolerances().min(),
                epsrel=TOLERANCE,
                norm="max",
                limit=_MOST_INTERVALS,
                full_output=True,
            )
            if report.success:
                return (start + total)[None]
        return super().__call__(_flattened(slope), start, times, base)


class _SmoothQuadrature(_Quadrature):
    """For an integrand that SciPy found easy. Its derivatives usually are too."""

    def __call__(self, slope: Function, start: Array, times: np.ndarray, base: Function) -> Array | None:
        at, last = functools.cache(lambda s: slope(s, start)), np.nan
        for points, weights in map(_fejer, _PANELS):
            total = weights @ np.array(list(map(at, points)))
            if np.all(np.abs(total - last) <= self.absolute_tolerances().min() + TOLERANCE * np.abs(total)):
                return (start + total)[None]
            last = total
        return super().__call__(slope, start, times, base)


def _over_the_unit_interval(integrand: Function, u: float, low: Any, high: Any) -> Array:
    if np.isfinite(low) and np.isfinite(high):
        t = low + u * (weight := high - low)
    elif np.isfinite(low) or np.isfinite(high):
        origin, sign, flip = (low, np.sign(high), 1) if np.isfinite(low) else (high, np.sign(low), -1)
        t, weight = origin + sign * u / (1 - u), flip * sign / (1 - u) ** 2
    else:
        t, weight = np.sign(high) * (1 / (1 - u) - 1 / u), np.sign(high) * (1 / (1 - u) ** 2 + 1 / u**2)
    return settled((weight * array(integrand(t))).reshape(1))


@implements(integrate.quad)
@calling_back("scipy.integrate.quad")
def quad(
    solve: Solve, /, func: Function, a: Any, b: Any, args: Any = (), full_output: int = 0, **options: Any
) -> Any:
    name = solve.name
    callback = Callback(solve, func, extra := args if isinstance(args, tuple) else (args,))
    exact, *rest = solve.run(
        lambda: integrate.quad(
            callback.plain(),
            concrete(a),
            concrete(b),
            without_traces(extra),
            full_output,
            **without_traces(options),
        )
    )
    parameters = [*callback.parameters, settled(a), settled(b)]
    if solve.confirm(any(map(has_derivative, parameters))):
        if options.get("weight") or options.get("complex_func"):
            no_rule(f"{name} with weight= or complex_func=", "Put the weight in the integrand")

        def slope_given(parameters: list[Any]) -> Function:
            integrand = callback.given(parameters[:-2])
            return lambda s, y: _over_the_unit_interval(integrand, s, *parameters[-2:])

        kind = (
            _SmoothQuadrature if solve.count < _PANELS[-1] and options.get("points") is None else _Quadrature
        )
        solver = kind(name, False, np.array([max(abs(exact), 1e6 * rest[0]) or 1.0]), _LONGEST_STEP)
        exact = like(states_at(Problem(slope_given, parameters, 0.0), [0.0, 1.0], solver), exact, name)
        rest = list(map(solve.report, rest))
    return exact, *rest
