"""The errors of one tensor from look to look, parted into what stays and what changes."""

from typing import NamedTuple

import numpy as np

from adcheck.against.blocks import in_blocks, squared
from adcheck.against.points import shrinkage
from adcheck.against.thresholds import MOST_LOOKS, SMOOTH
from adcheck.backends.arrays import Array, Arrays


class Parted(NamedTuple):
    """Squares, for each entry. An estimate of one may be negative."""

    persistent: Array
    error: Array  # with the scatter


class Series:
    def __init__(self, arrays: Arrays, may_drift: bool) -> None:
        self._xp, self.may_drift = arrays.xp, may_drift
        self._sum: Array = 0
        self._squares: Array = 0
        self._weighted: Array = 0  # by how far the inputs had shrunk
        self._parted: Parted | None = None
        self.looks = 0

    def add(self, error: Array) -> None:
        self._sum = self._sum + in_blocks(error)
        self._squares = self._squares + squared(self._xp, error)
        if self.may_drift:
            self._weighted = self._weighted + shrinkage(self.looks) * in_blocks(error)
        self.looks += 1
        self._parted = None

    @property
    def parted(self) -> Parted:
        if self._parted is None:
            steady = self._steady()
            self._parted = (self.may_drift and self.looks >= MOST_LOOKS and self._drifting(steady)) or steady
        return self._parted

    def _steady(self) -> Parted:
        """The mean product of two looks' errors persists. One look cannot tell it from scatter."""
        pairs = max(self.looks * (self.looks - 1), 1)
        return Parted((squared(self._xp, self._sum) - self._squares) / pairs, self._squares / self.looks)

    def _drifting(self, steady: Parted) -> Parted | None:
        """At the given point, if the errors lie on lines.

        A fault is a function of the inputs, which shrink by up to 9% in bfloat16. That takes a forgotten
        factor of 1.05 through 1, so its error changes sign, as rounding does. But it does so smoothly.
        """
        xp, looks = self._xp, self.looks
        shrinkages = np.array([shrinkage(look) for look in range(looks)])
        centre, spread = float(shrinkages.mean()), float(looks * shrinkages.var())
        mean, slope = self._sum / looks, (self._weighted - centre * self._sum) / spread
        scatter = (self._squares - looks * squared(xp, mean) - spread * squared(xp, slope)) / (looks - 2)
        if SMOOTH**2 * scatter.mean() >= (steady.error - steady.persistent).mean():
            return None
        scatter = xp.abs(scatter)
        persistent = squared(xp, mean - centre * slope) - (1 / looks + centre**2 / spread) * scatter
        return Parted(persistent, xp.abs(persistent + scatter))
