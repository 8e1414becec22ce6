"""Probes and lines for plain functions of a float64 vector."""

import numpy as np

from adcheck.differences.line import Line
from adcheck.differences.probe import Probe

EPSILON = 2.0**-52


class Doubles:
    epsilon = EPSILON

    def __init__(self, size, low=None, high=None):
        self.size, self.low, self.high = size, low, high

    def rounded(self, values, where):
        return values

    def nearest(self, point):
        return point


class Recorded:
    """A function that keeps the points that it was called at."""

    def __init__(self, f):
        self.f, self.points = f, []

    def __call__(self, x):
        self.points.append(x.copy())
        return np.array(self.f(x), float).ravel()


def probe_of(f, point, **bounds):
    point, function = np.array(point, float).ravel(), Recorded(f)
    value = function(point)
    function.points.clear()
    return Probe(function, Doubles(len(point), **bounds), point, value, EPSILON)


def line_of(f, point, first_step=None, length=1.0, **bounds):
    """Moves every coordinate by `length` in a step of 1."""
    probe = probe_of(f, point, **bounds)
    count = len(probe.point)
    return Line(probe, np.arange(count), np.full(count, length), first_step or probe.first_step)


def calls(line):
    return len(line.probe.function.points)
