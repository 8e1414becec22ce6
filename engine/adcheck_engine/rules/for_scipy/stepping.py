"""The accurate solver of a state together with its sensitivities, and the tolerance that suits each.

The system is made of blocks: the unknowns, and then their sensitivity to each input times that input's size.
A block is usually as large as the unknowns, but near rest it may be smaller or larger by any factor. So the
tolerance starts at the tightest that could matter, and follows the block as it grows.
"""

import itertools
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import integrate, optimize, sparse

from ...core.aliases import Array, Function

TOLERANCE = 1e-10  # relative, of the sensitivities; a check of a gradient asks for six digits
_ROUNDING = 1e-16  # with a smaller tolerance, a sensitivity that is only noise would stall the solver
_LARGEST_DENSE = 300  # equations, for the Jacobian of an implicit method
_OUTGROWN = 1e3  # times; by then a looser tolerance is worth the restart of the method
_INSTANT = 1e-13  # relative; a jump in the slope cannot be placed in time much more closely
_IDLE_STEPS = 50  # in a row that are shorter than an instant. LSODA would go on with them for ever.
# So many evaluations that add so little to the time covered mean a slope that chatters, and would never end.
_STALLED, _PROGRESS = 20_000, 1e-4
_BLUR = 1e-7  # of an entry's size; if an instant matters more, the slope is singular and does not just jump


class Solver(NamedTuple):
    name: str
    may_be_stiff: bool
    sizes: np.ndarray  # of each unknown
    max_step: float = np.inf
    atol: Any = np.inf  # the call's own, which counts where it is the smaller
    breaks: tuple[float, ...] = ()  # the times that the call names as critical, which no step passes
    is_inner: bool = False  # whether it runs for each evaluation that another solver makes
    floors: np.ndarray = np.ones(1)  # of each block: the smallest size that matters, beside the unknowns'
    tolerance: float = TOLERANCE

    def _levels(self, peaks: np.ndarray) -> np.ndarray:
        return np.clip(np.max(peaks / self.sizes, 1), self.floors, 1)[:, None]

    def magnitudes(self, peaks: np.ndarray) -> np.ndarray:
        """A row for each block, from the largest that each entry has been."""
        peaks = peaks.reshape(-1, len(self.sizes))
        return np.maximum(self.sizes * self._levels(peaks), peaks)

    def absolute_tolerances(self, peaks: np.ndarray) -> np.ndarray:
        """A small unknown may be the rounding error of a large one, unless the call's tolerance says not."""
        sizes = self.magnitudes(peaks)
        ours = np.maximum(self.tolerance * sizes, 100 * _ROUNDING * sizes.max(1, keepdims=True))
        return np.clip(self.atol * self._levels(sizes), _ROUNDING * sizes, ours).ravel()

    def _method(self, base: Function) -> tuple[Any, dict[str, Any]]:
        if not self.may_be_stiff:
            return integrate.DOP853, {}
        size, blocks = len(self.sizes), len(self.floors)
        is_small = size * blocks <= _LARGEST_DENSE

        def jacobian(t: float, state: Array) -> Any:
            # Each block has the same one. Newton's method converges without the terms that couple them.
            block = optimize.approx_fprime(state[:size], lambda y: base(t, y), 1e-8 * self.sizes)
            whole = sparse.kron(sparse.eye(blocks), np.atleast_2d(block), "csc")
            return whole.toarray() if is_small else whole

        return integrate.LSODA if is_small else integrate.Radau, {"jac": jacobian}

    def __call__(self, slope: Function, start: Array, times: np.ndarray, base: Function) -> Array | None:
        """The states at `times[1:]`, as rows. `base` is the slope without the sensitivities."""
        direction = 1 if times[-1] >= times[0] else -1
        stops, order = np.unique(direction * times[1:], return_inverse=True)
        first, last = direction * times[0], stops[-1]
        if stops[0] < first:
            return None
        inner = {direction * each for each in self.breaks if first < direction * each < last}
        path = _Path(self, slope, times[0], start, *self._method(base))
        rows = [np.tile(start, (int(stops[0] == first), 1))]
        for begin, end in itertools.pairwise([first, *sorted(inner), last]):
            done = np.searchsorted(stops, begin, "right")
            while direction * path.t < end:
                if not path.step_towards(direction * end):
                    return None
                wanted = stops[done : (done := np.searchsorted(stops, direction * path.t, "right"))]
                if len(wanted):
                    rows.append(path.stepper.dense_output()(direction * wanted).T)
        return np.concatenate(rows)[order] if path.is_sharp() else None

    def over_the_unit_interval(self, begin: float, end: float) -> Self:
        length = (end - begin) or 1
        breaks = tuple((each - begin) / length for each in self.breaks)
        return self._replace(max_step=self.max_step / abs(length), breaks=breaks)


class _Path:
    """One solve, whose method starts afresh whenever the tolerance has to change."""

    def __init__(
        self, solver: Solver, slope: Function, t: float, y: Array, method: Any, options: dict[str, Any]
    ) -> None:
        self._solver, self._function, self._method, self._options = solver, slope, method, options
        self._begin, self._mark, self._evaluations = t, t, 0  # since the time was at the mark
        self.t, self._y, self._peaks = t, y, np.abs(y)
        self._blur = np.zeros(len(y))  # what an instant is worth at the jumps so far
        self._next_look, self._idle = self._peaks, 0
        self.stepper: Any = None

    def _slope(self, t: float, y: Array) -> Array:
        self._evaluations += 1
        return self._function(t, y)

    def _tolerances(self) -> np.ndarray:
        return np.maximum(self._solver.absolute_tolerances(self._peaks), self._blur)

    def _restart(self, end: float) -> None:
        self._atol, self._idle = self._tolerances(), 0
        options = {"rtol": self._solver.tolerance, "atol": self._atol, "max_step": self._solver.max_step}
        options.update(self._options)
        if self.stepper is not None:  # its own guess could be lost in the rounding of the time
            length = max(self.stepper.step_size or 0, 1e3 * _INSTANT * abs(self.t))
            options["first_step"] = min(length, abs(end - self.t)) or None
        self.stepper = self._method(self._slope, self.t, self._y, end, **options)

    def _allow_for_a_jump(self, end: float) -> bool:
        """False if that changes nothing, so that the method has failed for another reason."""
        instant = _INSTANT * abs(self.t)
        ahead = self.t + np.clip(end - self.t, -100 * instant, 100 * instant)
        blur = instant * np.abs(self._slope(ahead, self._y) - self._slope(self.t, self._y))
        self._blur = np.maximum(self._blur, blur)
        return bool(np.isfinite(blur).all() and np.any(blur > 2 * self._atol))

    def _has_outgrown_its_tolerance(self) -> bool:
        if not (self._peaks > self._next_look).any():
            return False
        self._next_look = 2 * self._peaks
        return bool(np.any(self._tolerances() > _OUTGROWN * self._atol))

    def step_towards(self, end: float) -> bool:
        stepper = self.stepper
        if stepper is None or stepper.t_bound != end or self._has_outgrown_its_tolerance():
            self._restart(end)
        while self._idle > _IDLE_STEPS or self.stepper.step() is not None:  # a message is of a failure
            if not self._allow_for_a_jump(end):
                return False
            self._restart(end)
        self._idle = self._idle + 1 if abs(self.stepper.t - self.t) <= _INSTANT / 100 * abs(self.t) else 0
        self.t, self._y = self.stepper.t, self.stepper.y.copy()
        self._peaks = np.maximum(self._peaks, np.abs(self._y))
        if abs(self.t - self._mark) > _PROGRESS * abs(self.t - self._begin):
            self._mark, self._evaluations = self.t, 0
        return self._evaluations < _STALLED and bool(np.isfinite(self._y).all())

    def is_sharp(self) -> bool:
        return bool(np.all(self._blur <= _BLUR * self._solver.magnitudes(self._peaks).ravel()))
