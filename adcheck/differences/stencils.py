"""A slope from a few values on a line, and how badly a polynomial fits them.

The values at the nodes are projected onto polynomials that are orthonormal there. All but the last two
make a least-squares fit, whose derivative at 0 is the slope. The last two are the misfit: the noise, if
the function is smooth at this scale, and otherwise the truncation, kink or jump that spoils the slope.
"""

from typing import Literal, NamedTuple

import numpy as np

from adcheck.differences.thresholds import RATIO, ROUGH
from adcheck.differences.vectors import Vector

Side = Literal[-1, 0, 1]  # 0 steps both ways


class Fit(NamedTuple):
    """Each part has an entry for each output. All but the slope are in the output's units."""

    slope: Vector
    misfit: Vector  # NaN where the function is undefined at a node
    curl: Vector  # the two highest terms that were fitted
    bend: Vector  # all that is not straight
    size: Vector  # the largest change

    @property
    def is_rough(self) -> Vector:
        return self.misfit > ROUGH * self.curl


class Stencil:
    """`nodes` are (rung, sign): the step `sign * RATIO**rung`, with the longest at rung 0.

    Where steps had to be rounded, each is `stretches` times as long as the one that was taken.
    """

    def __init__(self, nodes: list[tuple[int, int]], stretches: Vector | float = 1.0) -> None:
        self.nodes = nodes
        self.places = np.array([sign * RATIO**rung for rung, sign in nodes]) / stretches
        basis, triangle = np.linalg.qr(np.vander([0, *self.places], increasing=True))
        fitted = len(nodes) - 1
        slope = np.linalg.solve(triangle[:fitted, :fitted], basis.T[:fitted])[1]
        self.gain = float(np.linalg.norm(slope))  # of noise in the values, into the slope
        # The values are changes from the point, so the point's own column multiplies zero.
        self._weights = np.vstack([slope, basis.T[2:]])[:, 1:]

    def fit(self, changes: np.ndarray, step: float) -> Fit:
        """`changes` has a row for each node."""
        terms = self._weights @ changes
        sizes = np.abs(terms[1:])
        curl = np.maximum(sizes[-4], sizes[-3])
        misfit = np.maximum(sizes[-2], sizes[-1])
        return Fit(terms[0] / step, misfit, curl, np.maximum(sizes[0], curl), np.abs(changes).max(0))


STENCILS: dict[Side, Stencil] = {
    0: Stencil([(-rung, sign) for rung in range(3) for sign in (1, -1)]),
    1: Stencil([(-rung, 1) for rung in range(5)]),
    -1: Stencil([(-rung, -1) for rung in range(5)]),
}
