"""A claimed Jacobian beside a plain function, for testing one part of the checker at a time."""

import numpy as np
from probes import EPSILON, Doubles, probe_of

from adcheck.checking.claim import Claim, LinearMap
from adcheck.checking.comparing import Comparer
from adcheck.checking.ledger import Tolerance
from adcheck.differences.climbing import Goal
from adcheck.differences.thresholds import FULL_STEP


def comparer_of(f, point, jacobian, products=("pull",), seed=0):
    def linearize(x):
        matrix = np.atleast_2d(jacobian(x))
        both = {"pull": lambda dy: dy @ matrix, "push": lambda v: matrix @ v}
        return LinearMap(**{name: both[name] for name in products})

    probe, rng = probe_of(f, point), np.random.default_rng(seed)
    outputs, leaves = Doubles(len(probe.value)), [0, len(probe.point)]
    claim = Claim(linearize(probe.point), probe, outputs, leaves, EPSILON, EPSILON, rng)
    return Comparer(probe, claim, linearize, Tolerance(1e-6), rng)


def read(comparer, direction, entries=None):
    entries = np.arange(len(direction)) if entries is None else np.array(entries)
    return comparer.read(comparer.line(entries, np.array(direction, float)), Goal(FULL_STEP))
