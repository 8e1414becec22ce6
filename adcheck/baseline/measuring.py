"""Taking the fingerprints of a scenario that has been checked."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from adcheck.backends import open_backend, registry
from adcheck.baseline.readings import Precision, fixed_weights, readings_of
from adcheck.checking.claim import LinearMap
from adcheck.checking.examination import tolerance_for
from adcheck.checking.layout import Layout
from adcheck.checking.subject import FirstOrder
from adcheck.differences.vectors import Vector
from adcheck.fingerprint import Fingerprint, Readings
from adcheck.problem import Problem
from adcheck.results import Check, Result
from adcheck.scenarios.containment import Printed, Timeout, contained, time_limit
from adcheck.scenarios.problems import open_problems
from adcheck.scenarios.scenario import Scenario
from adcheck_engine.extend import default_rtol

# A Jacobian with up to this many rows or columns is taken whole, and a larger one in this many sums.
_MOST_ROWS = 32
_MOST_COLUMNS = 128
_SUMS = 8
_MOST_ENTRIES = 20_000_000
# Scaling the point by a few units in the last place rolls the rounding errors afresh, as another
# machine would, and keeps zeros and ties as they are.
_NUDGES = (2, -3, 4)
_FURTHER_NUDGES = (-5, 7, -9, 11, -13)
_SINGLE = float(np.finfo(np.float32).eps)

_Measure = Callable[[Vector, float], Vector]  # of a nudged point, and the factor that nudged it


def add_fingerprints(result: Result, scenario: Scenario) -> None:
    """Run the code again for each backend. A check that cannot have a fingerprint says why."""
    if scenario.expect.raises:
        return
    # The built-in modes see the same code and the same plain function, so they share one run of it.
    groups: dict[str, list[Check]] = {}
    for check in result.checks:
        if check.status in ("pass", "fixed", "broken", "fail"):
            group = "" if registry.get(check.backend).uses_engine else check.backend
            groups.setdefault(group, []).append(check)
    deadline = time.monotonic() + scenario.timeout
    for own in groups.values():
        try:
            with contained(Printed(discard=True)), time_limit(deadline - time.monotonic(), ""):
                np.seterr(all="ignore")
                reason = _measure(scenario, own)
        except (Exception, Timeout) as error:
            reason = f"measuring it ended in {type(error).__name__}"
        for check in own:
            if check.status in ("pass", "fixed") and not check.fingerprint:
                check.notes.append(f"a baseline cannot watch this value, since {reason}")


def _measure(scenario: Scenario, checks: Sequence[Check]) -> str:
    backend = checks[0].backend
    with open_problems(scenario, backend) as problems:
        problem = next(problems)
        earlier = _state(_call(problem, backend))
    with open_problems(scenario, backend) as problems:
        for problem in problems:
            first = _call(problem, backend)
            if problem.point == 0 and not _is_unchanged(earlier, first):
                return "it differs from run to run; seed its random generators"
            value, is_numb = _value_readings(problem, first)
            for check in (check for check in checks if check.point == problem.point):
                # A wrong gradient may be uninitialised memory, and a Hessian's check rests on the gradient's.
                if check.status in ("pass", "fixed") and check.derivative in first.backend.derivatives:
                    own = first if check.backend == backend else _call(problem, check.backend)
                    gradient = _gradient_readings(problem, own, check.derivative, is_numb)
                    check.fingerprint = Fingerprint(value, gradient)
                else:
                    check.fingerprint = Fingerprint(value)
    return ""


def _call(problem: Problem, backend: str) -> FirstOrder:
    warnings.simplefilter("ignore")
    opened = open_backend(backend, problem)
    return FirstOrder(opened, Layout(opened.inputs))


def _state(first: FirstOrder) -> Vector:
    return np.concatenate([first.inputs.point, first.value])


def _is_unchanged(earlier: Vector, first: FirstOrder) -> bool:
    now, rtol = _state(first), _default_rtol(first) / 4
    return earlier.shape == now.shape and np.allclose(earlier, now, rtol, 0, equal_nan=True)


def _default_rtol(first: FirstOrder) -> float:
    return max(default_rtol(block.dtype) for block in (*first.inputs.blocks, *first.output.layout.blocks))


def _value_readings(problem: Problem, first: FirstOrder) -> tuple[Readings, bool]:
    """Also whether it is numb: computing in float32, it does not feel a nudge of float64's size."""
    inputs, outputs = first.inputs, first.output.layout
    epsilon = max(inputs.epsilon, outputs.epsilon)
    rtol = _default_rtol(first) if problem.rtol is None else problem.rtol

    def value_at(point: Vector, _: float) -> Vector:
        return first.output.vector(first.backend.function(*first.values(point)))

    repeats = _repeated(first.value, value_at, inputs, epsilon)
    is_numb = epsilon < _SINGLE and all(np.array_equal(first.value, r, equal_nan=True) for r in repeats)
    if is_numb:
        repeats += _nudged(value_at, inputs, _NUDGES, _SINGLE / 2)
    precision = Precision(rtol, problem.atol, epsilon)
    return readings_of(first.value, repeats, precision, lambda at: str(outputs.place(at))), is_numb


def _gradient_readings(problem: Problem, first: FirstOrder, derivative: str, is_numb: bool) -> Readings:
    subject = first.subject(derivative)[0]
    inputs, outputs = subject.inputs, subject.outputs
    epsilon = max(
        [inputs.epsilon, outputs.epsilon, *(float(np.finfo(dtype).eps) for dtype in subject.dtypes)]
    )
    jacobian = _Jacobian(subject.linear, inputs, outputs)

    def entries_at(point: Vector, factor: float) -> Vector:
        return jacobian.entries(subject.linearize(point), factor)

    entries = jacobian.entries(subject.linear, 1)
    repeats = _repeated(entries, entries_at, inputs, epsilon)
    if is_numb:
        repeats += _nudged(entries_at, inputs, _NUDGES, _SINGLE / 2)
    precision = Precision(tolerance_for(problem, subject).rtol, problem.atol, epsilon)
    return readings_of(entries, repeats, precision, jacobian.label)


def _repeated(vector: Vector, again: _Measure, inputs: Layout, epsilon: float) -> list[Vector]:
    repeats = list(_nudged(again, inputs, _NUDGES, epsilon))
    sizes = np.abs(vector[np.isfinite(vector)])
    # Rounding error takes only a few values, so it can repeat itself by chance.
    if ((sizes > 0) & (sizes < 100 * epsilon * max(1.0, sizes.max(initial=0)))).any():
        repeats += _nudged(again, inputs, _FURTHER_NUDGES, epsilon)
    return repeats


def _nudged(again: _Measure, inputs: Layout, nudges: Sequence[int], unit: float) -> Iterator[Vector]:
    for nudge in nudges:
        factor = 1 + nudge * unit
        point = inputs.rounded(inputs.point * factor, slice(None))
        with suppress(Exception):  # the point may be on the edge of the domain
            yield again(point if inputs.low is None else point.clip(inputs.low, inputs.high), factor)


class _Jacobian:
    """The Jacobian's rows (or, in forward mode, its columns), or weighted sums of them if there are many."""

    def __init__(self, linear: LinearMap, inputs: Layout, outputs: Layout) -> None:
        self.by_rows = linear.pull is not None
        self.seeded, self.other = (outputs, inputs) if self.by_rows else (inputs, outputs)
        size = self.seeded.size
        affordable = max(1, _MOST_ENTRIES // max(1, size, self.other.size))
        most = _MOST_ROWS if self.by_rows else _MOST_COLUMNS
        self.count = min(size if size <= most else _SUMS, affordable)
        self.is_whole = self.count == size
        self.weights = np.ones(size) if self.is_whole else fixed_weights(size)

    def entries(self, linear: LinearMap, factor: float) -> Vector:
        """Scaling the seed by `factor` brings out rounding errors that do not depend on the point."""
        product = linear.pull or linear.push
        assert product is not None
        products = []
        for start in range(self.count):
            seed = np.zeros(self.seeded.size)
            seed[start :: self.count] = self.weights[start :: self.count] * factor
            products.append(product(self.seeded.rounded(seed, slice(None))) / factor)
        return np.concatenate(products)

    def label(self, position: int) -> str:
        product, entry = divmod(position, self.other.size)
        seeded = str(self.seeded.place(product)) if self.is_whole else f"(sum {product})"
        names = (seeded, str(self.other.place(entry)))
        output, input = names if self.by_rows else names[::-1]
        return f"d{output}/d{input}"
