"""A later call with other values, as after a step of the optimizer. A backward must not keep the first.

One that does gives the very same gradient when that input has changed. So does a right one that has no need
of the input, and the slope of the function itself tells the two apart.
"""

import contextlib
import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from adcheck.backends.pytorch.passes import Gradients, Pass, is_same
from adcheck.problem import BrokenCondition

# An input is changed by this factor.
_FACTOR = 0.7
# Each entry steps by this share of itself, which is several units in the last place of bfloat16.
_STEP = 1 / 32
# A slope contradicts a gradient beyond this share of it, and this many times their gap at the given inputs.
# That gap has the curvature and the roundings, and is wide for a surrogate.
_LEAST_GAP, _GAPS = 0.05, 10
# The outputs may be off by this many roundings.
_ROUNDINGS = 4


class Staleness:
    def __init__(
        self,
        base: Pass,
        forward: Callable[[Sequence[Tensor]], Pass],
        cotangents: Sequence[Tensor],
        found: Gradients,
    ) -> None:
        """`found` is what `base` gave for `cotangents`."""
        self._names, self._forward, self._cotangents, self._found = base.names, forward, cotangents, found
        self._given = [each.detach() for each in base.primals]
        self._gaps_as_given = functools.cache(lambda position: self._gaps(self._given, position))

    def check(self, free: Sequence[int]) -> None:
        """The inputs at the positions in `free` may take other values."""
        for changed in free:
            stale = None
            with contextlib.suppress(Exception):  # that point may lie outside the domain
                stale = self._stale_gradient(changed, free)
            if stale is not None:
                raise BrokenCondition(
                    f"in a later call with other values of {self._names[changed]}, the gradient of "
                    f"{self._names[stale]} stays as it was, though the function's slope does not. "
                    "Read each input from `ctx`, and keep nothing from an earlier call"
                )

    def _stale_gradient(self, changed: int, positions: Sequence[int]) -> int | None:
        later = [_FACTOR * each if k == changed else each for k, each in enumerate(self._given)]
        got = self._forward(later).pull(self._cotangents)
        for k in positions:
            now, before = got[k], self._found[k]
            is_kept = now is not None and before is not None and before.any() and is_same(now, before)
            if is_kept and self._contradicts(later, k):
                return k
        return None

    def _contradicts(self, later: Sequence[Tensor], position: int) -> bool:
        up, down, rounding = self._gaps(later, position)
        gap = abs(up + down) / 2
        # A kink or a jump lies on one side alone.
        if not gap > max(_LEAST_GAP, rounding, abs(up - down)):
            return False
        return all(gap > _GAPS * abs(each) for each in self._gaps_as_given(position)[:2])

    def _gaps(self, primals: Sequence[Tensor], position: int) -> tuple[float, float, float]:
        """The slopes up and down the first gradient less its claim, and their rounding, as shares of that."""
        start, gradient = primals[position], self._found[position]
        assert gradient is not None

        def outputs(at: Tensor) -> list[Tensor]:
            run = self._forward([at if k == position else each for k, each in enumerate(primals)])
            return [each.detach().clone() for each in run.outputs]

        # Along this step no terms of the claim cancel.
        step, centre, gaps = _STEP * start.abs() * gradient.sgn(), outputs(start), []
        for end in (start + step, start - step):
            claim = _product(gradient, _wide(end) - _wide(start))
            pairs = zip(self._cotangents, outputs(end), centre, strict=True)
            gaps.append(sum(_product(seed, _wide(y) - _wide(y0)) for seed, y, y0 in pairs) / claim - 1)
        rounding = sum(
            torch.finfo(y.dtype).eps * float((_wide(seed) * _wide(y)).norm())
            for seed, y in zip(self._cotangents, centre, strict=True)
        )
        return gaps[0], gaps[1], _ROUNDINGS * rounding / abs(claim)


def _wide(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _product(first: Tensor, second: Tensor) -> float:
    return float((_wide(first).conj() * second).sum().real)
