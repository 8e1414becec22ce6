"""A gradient by finite differences, for checking a Hessian that comes without one."""

import numpy as np

from .claims import Gradient, LinearMap, weighted_sum
from .gauge import Gauge, Tolerance
from .probe import Probe, Vector
from .windows import Side, measured_column


class NumericGradient:
    """Its steps are chosen once, so that it is as smooth a function of the point as the gradient is."""

    def __init__(self, probe: Probe, weights: Vector, rng: np.random.Generator) -> None:
        self.probe, self.weights = probe, weights
        count = len(probe.point)
        no_claim = Gradient(np.zeros(count))
        gauge = Gauge(probe, lambda _: LinearMap(), LinearMap(), weights, Tolerance(1e-12), rng, no_claim)
        self.steps: list[tuple[float, Side]] = []
        self.noise = np.zeros(count)
        for entry in range(count):
            reading = gauge.read(np.array([entry]))
            best, unit = reading.slope.best, float(reading.ray.direction[0])
            if best is None:
                self.steps.append((np.nan, 0))
                continue
            step = min(best.window.step * abs(unit), 0.01 * probe.lengths[entry] or np.inf)
            if not probe.point[entry] and best.window.movement:
                step = best.window.step * abs(unit)
            self.steps.append((np.copysign(step, unit), best.window.side))
            self.noise[entry] = best.error * best.window.step / step / 2

    def __call__(self, point: Vector) -> Vector:
        probe = self.probe.at(point)
        if probe is None:
            return np.full(len(point), np.nan)
        columns = (measured_column(probe, entry, *step) for entry, step in enumerate(self.steps))
        return np.array([weighted_sum(self.weights, column) for column in columns])
