"""Whether a trial that failed under `against` is off by more than rounding makes at a point nobody chose."""

import math

import numpy as np
from msgspec.structs import replace

from adcheck.checking import check_problem
from adcheck.checking.layout import Layout
from adcheck.checking.scene import Scene
from adcheck.options import SECOND_ORDER
from adcheck.precision import SINGLE_EPSILON
from adcheck.results import Mismatch
from adcheck.searching import limits
from adcheck.searching.forward import Forward
from adcheck.searching.space import Space, Trial
from adcheck.searching.steadiness import unsteadiness

_ENTRIES_TRIED = 4  # of each input


def coordinate(layout: Layout, name: str, index: tuple[int, ...], part: str) -> int | None:
    for block in layout.blocks:
        if block.name == name and len(index) == len(block.shape):
            flat = int(np.ravel_multi_index(index, block.shape)) if index else 0
            if block.free is not None and flat not in block.free:
                return None
            place = flat if block.free is None else int(np.searchsorted(block.free, flat))
            return block.start + place * (1 + block.is_complex) + (part == "imag")
    return None


def entry_of(inputs: Layout, mismatch: Mismatch) -> int | None:
    return coordinate(inputs, mismatch.input, mismatch.index, mismatch.part)


def some_of_each_input(wrong: list[Mismatch]) -> list[Mismatch]:
    by_input: dict[str, list[Mismatch]] = {}
    for each in wrong:
        by_input.setdefault(each.input, []).append(each)
    return [each for group in by_input.values() for each in group[:_ENTRIES_TRIED]]


class Roundings:
    """The limits of `against` are those of a good kernel at an ordinary input."""

    def __init__(self, space: Space, start: Forward, trial: Trial, forward: Forward, scene: Scene) -> None:
        self.space, self.start, self.trial, self.forward, self.scene = space, start, trial, forward, scene
        self.check = scene.check
        self._is_half = forward.first.inputs.epsilon > SINGLE_EPSILON
        self._is_special = any(each.is_special for each in trial)
        # Terms may cancel. Along a short axis, a softmax or a norm nearly does.
        is_short = any(each.size in (1, 2) for each in trial)
        self._is_delicate = self._is_special or is_short or self.check.derivative in SECOND_ORDER

    def are_exceeded(self) -> bool:
        check = self.check
        if self.scene.problem.against is None:
            return True
        if self.space.given.against is None:
            return self._by_its_own_run()
        is_noise = check.reason == "less precise than plain"
        if not (is_noise or self._is_delicate):
            return not (self._is_half and self._is_like_plain())
        # In the precision that it was given in, a kernel is held to what the plain version achieves.
        is_unasked = any(each.subject == "half" for each in self.trial)
        return (
            self._reaches(limits.MULTIPLE_AT_SPECIAL_VALUES if self._is_special else limits.MULTIPLE)
            and (not (is_unasked or self._is_delicate) or self._shows_in_half_precision())
            and not self._is_like_plain()
        )

    def _by_its_own_run(self) -> bool:
        """The function's run in float64 stands in for a plain version."""
        check, is_custom = self.check, self.scene.backend and self.scene.backend.custom_rules()
        if check.mismatches[0].derivative == "value":
            return False  # code whose forward rounds at every step promises no precision
        # Nor does a framework's own derivative. Code around it may lose the graph, but at any shape.
        is_reshaped = any(each.kind == "shape" for each in self.trial)
        if not is_custom and (is_reshaped or check.reason == "less precise than plain"):
            return False
        if any(each.overflows_half for each in self.trial) and not self._is_sweeping():
            return False
        may_grow = self._is_special or not is_custom  # as rounding does through many layers
        least = limits.MULTIPLE_AT_SPECIAL_VALUES if may_grow else limits.MULTIPLE
        return self._reaches(least) and self._shows_in_half_precision()

    def cannot_explain(self) -> bool:
        """Whether an entry is off by more than saturation, or a tie that rounding made, could bring about.

        A slope that is computed from a rounded result is off by about that rounding, over the entry's length.
        """
        first = self.forward.first
        least = limits.MATERIAL_IN_HALF_PRECISION * np.nan_to_num(np.abs(first.value), posinf=0).max()
        gross = [
            each
            for each in self.check.mismatches
            if (entry := entry_of(first.inputs, each)) is not None
            and abs((each.got - each.expected) * first.inputs.point[entry]) > least
        ]
        return self.is_steady_in_any(gross)

    def is_steady_in_any(self, wrong: list[Mismatch]) -> bool:
        """Whether the true slope in one of these entries is the same on every face of the kinks nearby."""
        forward, rng = self.forward, self.space.rng("steady")
        return self.check.derivative not in SECOND_ORDER and any(
            (entry := entry_of(forward.sharpest.inputs, each)) is not None
            and limits.MULTIPLE * unsteadiness(forward, entry, rng) < abs(each.got - each.expected) < math.inf
            for each in some_of_each_input(wrong)
        )

    def _reaches(self, multiple: float) -> bool:
        return (self.check.multiple or math.inf) >= multiple

    def _is_sweeping(self) -> bool:
        """An overflow gives a NaN or spoils most of a gradient. A softmax that saturates loses some rows."""
        check, blocks = self.check, self.forward.first.inputs.blocks
        size = sum(each.stop - each.start for each in blocks if each.name == check.mismatches[0].input)
        return 2 * check.wrong > size or not all(math.isfinite(each.got) for each in check.mismatches)

    def _is_like_plain(self) -> bool:
        """Whether the plain version, run in the kernel's precision, is about as far off."""
        problem, check = self.scene.problem, self.check
        if not (check.multiple and self.space.registration.is_framework):
            return False
        return any(
            1 / limits.MULTIPLE <= (each.multiple or 0) / check.multiple <= limits.MULTIPLE
            and (self._is_delicate or (each.derivative, each.reason) == (check.derivative, check.reason))
            for each in check_problem(replace(problem, function=problem.against), check.backend)
        )

    def _shows_in_half_precision(self) -> bool:
        return not self._is_half or any(map(self._is_material, self.check.mismatches))

    def _is_material(self, mismatch: Mismatch) -> bool:
        """Where terms cancel, the error keeps the size that they have at the given point."""
        largest = max(abs(each.expected) for each in self.check.mismatches if each.input == mismatch.input)
        is_resized = any(each.size for each in self.trial)
        may_cancel = self._is_special or is_resized
        usual = (self.start if may_cancel else self.forward).usual_slopes.get(mismatch.input, 0.0)
        if mismatch.derivative == "value" and may_cancel:
            usual = self.start.usual_value
        if is_resized and self.start.value.size == 1:
            usual *= min(self.start.first.inputs.size / self.forward.first.inputs.size, 1)  # as for a mean
        gap = abs(mismatch.got - mismatch.expected)
        return not gap < limits.MATERIAL_IN_HALF_PRECISION * max(largest, usual)
