"""`quad` and `quad_vec`, as the differential equation over (0, 1) whose slope is the integrand."""

import copy
import functools
from typing import Any

import numpy as np
from scipy import integrate, optimize

from ...core.aliases import Array, Function
from ...core.records import settled
from ...core.values import concrete, has_derivative
from ..callbacks import Callback, without_traces
from ..side_effects import Solve, calling_back
from ..table import REFUSING, array, implements, no_rule
from .pulses import pulse_times
from .searches import for_constants_only
from .sensitivities import Problem, across_the_unit_interval, between, breaks_at
from .stepping import TOLERANCE, Solver
from .twins import like, signature_of

_PANELS = (16, 32, 64)  # of Fejér's rules, each of which has the points of the one before
_MOST_INTERVALS = 100  # of an adaptive quadrature; enough to close in on a kink or two
_SMALLEST = 1e-3  # of the largest entry of an integral; a smaller one may be a sum that cancels
_LONGEST_STEP = 0.1  # one as long as the interval could pass over the whole of a peak
_SCANNED = 257  # points, in search of a narrower one
# Closing in on a kink takes hundreds of evaluations. So many with so little progress mean a singularity.
_STALLED, _PROGRESS = 4000, 1e-3


@functools.cache
def _fejer(panels: int) -> tuple[np.ndarray, np.ndarray]:
    """The points and weights of Fejér's second rule on (0, 1), which leaves out both ends."""
    angles, odd = np.arange(1, panels) / panels * np.pi, np.arange(1, panels, 2)
    weights = 2 / panels * np.sin(angles) * (np.sin(np.outer(angles, odd)) @ (1 / odd))
    return (1 - np.cos(angles)) / 2, weights


def _flat_ends(s: float) -> float:
    return s**3 * (10 - 15 * s + 6 * s * s)


def _flattened(slope: Function) -> Function:
    """With both ends flattened, where an integrand may be singular or the interval endless."""

    def flat(s: float, state: Array) -> Array:
        u = _flat_ends(s)
        return 30 * (s * (1 - s)) ** 2 * slope(u, state) if 0 < s < 1 and 0 < u < 1 else np.zeros(len(state))

    return flat


class _Quadrature(Solver):
    """For an integrand that may be hard."""

    def __call__(self, slope: Function, start: Array, times: np.ndarray, base: Function) -> Array | None:
        breaks = tuple(optimize.brentq(lambda s, u: _flat_ends(s) - u, 0, 1, (u,)) for u in self.breaks)
        # Inside another integral, as in `dblquad`, the cost of many steps would be multiplied. Elsewhere
        # steps are safer: they have points at their ends, so that no jump lies unseen beside one.
        if self.is_inner:
            flat, (points, weights) = functools.partial(_flattened(slope), state=start), _fejer(_PANELS[0])
            units = self.absolute_tolerances(weights @ np.abs(list(map(flat, points))))
            total, _, report = integrate.quad_vec(
                lambda s: flat(s) / units,
                *times,
                epsabs=1,
                epsrel=self.tolerance,
                norm="max",
                limit=_MOST_INTERVALS,
                points=breaks,
                full_output=True,
            )
            if report.success:
                return (start + total * units)[None]
        return Solver(*self._replace(breaks=breaks))(self._watched(_flattened(slope)), start, times, base)

    def _watched(self, slope: Function) -> Function:
        mark, count = 0.0, 0

        def watched(s: float, state: Array) -> Array:
            nonlocal mark, count
            mark, count = (s, 0) if abs(s - mark) > _PROGRESS else (mark, count + 1)
            if count > _STALLED:
                if self.tolerance < TOLERANCE:
                    return np.full(len(state), np.nan)  # it only seeks a closer look, and may give up
                no_rule(
                    f"{self.name}, where the integrand's derivative is too singular or noisy to integrate,",
                    "Remove the singularity by a change of variable",
                )
            return slope(s, state)

        return watched


class _SmoothQuadrature(_Quadrature):
    """For an integrand that SciPy found easy. Its derivatives usually are too."""

    def __call__(self, slope: Function, start: Array, times: np.ndarray, base: Function) -> Array | None:
        at, last = functools.cache(lambda s: slope(s, start)), np.nan
        for points, weights in map(_fejer, _PANELS):
            total = weights @ (values := np.array(list(map(at, points))))
            if np.all(np.abs(total - last) <= self.absolute_tolerances(weights @ np.abs(values))):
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
    return settled((weight * array(integrand(t))).reshape(-1))


def _unit_position(t: float, low: float, high: float) -> float:
    """The inverse of the change of variable above."""
    if np.isfinite(low) and np.isfinite(high):
        return (t - low) / (high - low)
    if np.isfinite(low) or np.isfinite(high):
        distance = abs(t - (low if np.isfinite(low) else high))
        return distance / (1 + distance)
    return 0.5 + np.sign(high) * t / (2 * (2 + np.hypot(t, 2)))


def _integral(is_easy: bool, callback: Callback, limits: list[Any], points: Any, sizes: np.ndarray) -> Array:
    def slope_given(parameters: list[Any]) -> Function:
        integrand = callback.given(parameters[:-2])
        return lambda s, y: _over_the_unit_interval(integrand, s, *parameters[-2:])

    def stretch(low: Any, high: Any, start: Array) -> Array:
        ends, solve = (concrete(low), concrete(high)), callback.solve

        def positions(times: Any) -> list[float]:
            return [_unit_position(t, *ends) for t in times if min(ends) < t < max(ends)]

        breaks = positions(breaks_at(points))
        if ends[0] != ends[1] and not solve.is_inner:  # or the cost of the scan would be multiplied
            grid, sampled = np.linspace(0, 1, _SCANNED)[1:-1], positions(solve.arguments(0))
            breaks += pulse_times(
                lambda parameters: slope_given([*parameters, *ends]),
                *(callback.parameters, grid, sampled, np.zeros(len(sizes)), sizes),
            )
        kind = _SmoothQuadrature if is_easy and not breaks else _Quadrature
        solver = kind(
            callback.name, False, sizes, _LONGEST_STEP, breaks=tuple(breaks), is_inner=solve.is_inner
        )
        problem = Problem(slope_given, [*callback.parameters, low, high], np.zeros(len(sizes)))
        return start + across_the_unit_interval(problem, solver)

    return between(limits[0], limits[1], stretch, np.zeros(len(sizes)), callback.name)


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
    limits, points = [settled(a), settled(b)], options.get("points")
    if solve.confirm(any(map(has_derivative, (*callback.parameters, *limits)))):
        if options.get("weight") or options.get("complex_func"):
            no_rule(f"{name} with weight= or complex_func=", "Put the weight in the integrand")
        is_easy = solve.count < _PANELS[-1] and points is None
        sizes = np.array([max(abs(exact), 1e6 * rest[0]) or 1.0])
        exact = like(_integral(is_easy, callback, limits, points, sizes), exact, name)
        rest = list(map(solve.report, rest))
    return exact, *rest


@implements(integrate.quad_vec)
@calling_back("scipy.integrate.quad_vec")
def quad_vec(
    solve: Solve, /, f: Function, a: Any, b: Any, *others: Any, args: Any = (), **options: Any
) -> Any:
    callback = Callback(solve, f, extra := args if isinstance(args, tuple) else (args,))
    given = without_traces(
        signature_of(integrate.quad_vec).bind(None, a, b, *others, args=extra, **options).arguments
    )
    exact, error, *rest = solve.run(lambda: integrate.quad_vec(**given | {"f": callback.plain()}))
    limits = [settled(a), settled(b)]
    if solve.confirm(any(map(has_derivative, (*callback.parameters, *limits)))):
        if np.iscomplexobj(exact):
            no_rule(f"{solve.name} of complex numbers", "Split them into real and imaginary parts")
        sizes = np.abs(np.ravel(exact)).astype(float)
        sizes = np.maximum(sizes, max(_SMALLEST * sizes.max(), 1e6 * error) or 1.0)
        exact = like(_integral(False, callback, limits, given.get("points"), sizes), exact, solve.name)
        for report in (rest := list(map(copy.copy, rest))):
            vars(report).update(solve.report(vars(report)))
    return exact, error, *rest


# Each refines its points until the value has settled, which says nothing of the derivative.
for _name in ("cubature", "nsum", "solve_bvp", "tanhsinh"):
    if _adaptive := getattr(integrate, _name, None):
        REFUSING[_adaptive] = for_constants_only(
            _adaptive,
            f"scipy.integrate.{_name}",
            "Use quad, quad_vec, solve_ivp with fsolve, or a sum of fixed length",
        )
