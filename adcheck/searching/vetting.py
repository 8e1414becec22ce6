"""Whether a failed trial is a finding. The user chose the given point, but nobody chose this one."""

import contextlib
import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from adcheck.checking import check_problem
from adcheck.checking.scene import Scene
from adcheck.checking.ties import SHARED
from adcheck.differences.noise import suspected_epsilon
from adcheck.differences.vectors import typical
from adcheck.options import SECOND_ORDER
from adcheck.precision import SINGLE_EPSILON
from adcheck.results import Mismatch
from adcheck.searching import limits
from adcheck.searching.forward import Forward
from adcheck.searching.roundings import Roundings, coordinate, entry_of, some_of_each_input
from adcheck.searching.smoothness import Texture, lengths_at, texture
from adcheck.searching.space import Space, Trial

# What special values raise in a formula that divides or solves. Other errors say that they are not supported.
_NUMERICAL = {"ArithmeticError", "LinAlgError", "_LinAlgError", "IndexError"}
_REFUSALS = {"NotImplementedError", "AssertionError", "MissingRuleError", "MemoryError", "OutOfMemoryError"}
_DISTINCT = 4  # error bars, between a slope and zero


class Vetting:
    """For one check, while its scene is still open."""

    def __init__(
        self,
        space: Space,
        start: Forward,
        trial: Trial,
        forward: Forward,
        scene: Scene,
        is_late: Callable[[], bool],
    ) -> None:
        self.space, self.start, self.trial, self.forward, self.scene = space, start, trial, forward, scene
        self.check, self._is_late = scene.check, is_late
        self.is_special = any(each.is_special for each in trial)
        self.roundings = Roundings(space, start, trial, forward, scene)

    def is_a_suspect(self, may_not_raise: bool) -> bool:
        """Whether it is a finding if a derivative exists there, which takes many more calls to tell.

        `may_not_raise` says that the function is known to take the trial's shapes and options.
        """
        if self._has_raised:
            return may_not_raise and self._is_unmeant() and self._moves()
        if self._is_chosen:
            return True
        if not self.check.mismatches:
            return not self.is_special
        return bool(self._wrong) and self.roundings.are_exceeded()

    def is_a_finding(self) -> bool:
        """For a suspect."""
        if self._is_chosen and not self._has_raised:
            return True
        if self._has_raised or not self.check.mismatches:
            return self.texture == "smooth"
        return self._has_a_derivative(self._wrong)

    @property
    def is_ordinary(self) -> bool:
        """Whether the point is as good as one that a user gives, and so needs no vetting if time is short."""
        return not (self.is_special or any(each.size == 1 for each in self.trial))

    @property
    def _has_raised(self) -> bool:
        return self.check.status == "error" or bool(self.check.failure and self.scene.error)

    @property
    def _is_chosen(self) -> bool:
        """By the user: both the point and the option."""
        return all(each.kind == "option" and each.is_supported for each in self.trial)

    @cached_property
    def _wrong(self) -> list[Mismatch]:
        return [each for each in self.check.mismatches if self._is_material(each)]

    def _usual(self, mismatch: Mismatch) -> float:
        return next((slot.usual for slot in self.space.slots if slot.name == mismatch.input), 1.0)

    def _is_unmeant(self) -> bool:
        """Whether the derivative's error is a slip, and not its way to say that something is unsupported."""
        failure = self.check.failure
        if not (failure and self.scene.error):
            return False
        if not (failure.frames or failure.forward_frames or self.check.reason == "invalid tangent"):
            return False  # it is not the user's code that raised
        kinds = set(failure.kinds)
        return not kinds & _REFUSALS and (not self.is_special or bool(kinds & _NUMERICAL))

    def _moves(self) -> bool:
        """At a size where the function is constant, as the deviation of one number is, it has no use."""
        if not any(each.size for each in self.trial):
            return True
        truth = self.forward.sharpest
        point = truth.inputs.point
        moved = truth.inputs.nearest(
            point + lengths_at(point) * self.space.rng("moves").uniform(0, 0.1, len(point))
        )
        with contextlib.suppress(Exception), truth.backend.session():
            return not np.array_equal(truth.evaluate(moved), truth.reference_value)
        return True

    def _is_material(self, mismatch: Mismatch) -> bool:
        gap, first = abs(mismatch.got - mismatch.expected), self.forward.first
        if not (math.isfinite(mismatch.expected) and math.isfinite(mismatch.got)):
            return math.isfinite(mismatch.expected)
        output = coordinate(first.output.layout, mismatch.output, mismatch.output_index, mismatch.output_part)
        sizes = np.nan_to_num(np.abs(first.value), posinf=0)
        size = typical(sizes) if output is None else sizes[output]
        size = max(size, self.start.usual_value)
        entry = entry_of(first.inputs, mismatch)
        usual = self._usual(mismatch)
        length = max(usual, 0 if entry is None else abs(first.inputs.point[entry]))
        is_large = gap >= limits.MATERIAL * max(abs(mismatch.got), abs(mismatch.expected))
        # A difference with the largest input keeps that input's rounding.
        point = first.inputs.point
        epsilon = min(max(first.inputs.epsilon, suspected_epsilon(point, first.value)), SINGLE_EPSILON)
        # The function bends over the distances between most entries, however large this one is.
        own = (point[each.start : each.stop] for each in first.inputs.blocks if each.name == mismatch.input)
        bend = min(length, max(usual, typical(np.abs(next(own, point)))))
        rounding = limits.ROUNDINGS * epsilon * np.abs(point).max() / bend / bend
        return is_large and gap >= max(limits.NEGLIGIBLE / length, rounding) * size

    def _has_a_derivative(self, wrong: list[Mismatch]) -> bool:
        """At a kink, any convention will do. But ties must share their slope, and a NaN must not spread."""
        not_finite = [each for each in wrong if not math.isfinite(each.got)]
        if any(each.needs_a_witness for each in self.trial):
            return bool(not_finite) and self._is_right_untransformed()
        if self._is_right_untransformed():
            return True
        # An entry that has no slope of its own may rightly take that of a face nearby.
        sloped = [each for each in wrong if each.input and abs(each.expected) > _DISTINCT * each.uncertainty]
        if (
            self.scene.problem.against
            and self.texture != "smooth"
            and self.roundings.is_steady_in_any(sloped)
        ):
            return True  # a kink or a jump elsewhere excuses nothing
        if self.texture == "edge":
            return self._is_finite_on_the_edge() and self._is_smooth_in_any(not_finite)
        if self.texture == "singular" or self._is_degenerate(wrong) or (not_finite and self._overflows()):
            return False
        if wrong[0].derivative == "value" or wrong[0].note == SHARED:
            return wrong[0].derivative not in SECOND_ORDER
        if not_finite and self.is_special and self.forward.epsilon > SINGLE_EPSILON:
            return False  # half precision is too coarse to show a kink
        if (
            self.texture == "kink"
            and not self.scene.problem.against
            and any(map(self._is_no_convention, wrong))
        ):
            return True
        if self.texture == "kink":
            wrong = [each for each in sloped if not (self.scene.problem.against and math.isfinite(each.got))]
        elif not_finite and (not self._moves() or self._is_second_order_of_one_number()):
            return False
        return self._is_smooth_in_any(wrong)

    def _is_finite_on_the_edge(self) -> bool:
        """Whether the zeros have finite claims. Else an infinite slope of theirs may have spread as NaN.

        The other entries have their slopes there too, as an exponent has at a base of zero.
        """
        subject = self.scene.subject
        if not (subject and subject.linear.pull) or self.forward.epsilon > SINGLE_EPSILON:
            return False
        claimed = subject.linear.pull(np.ones(subject.outputs.size))
        return bool(np.isfinite(claimed[subject.inputs.point == 0]).all())

    def _is_smooth_in_any(self, wrong: list[Mismatch]) -> bool:
        if wrong and self.texture == "smooth" and self._is_late():
            return True
        inputs = self.forward.sharpest.inputs
        return any(self._texture(entry_of(inputs, each)) == "smooth" for each in some_of_each_input(wrong))

    def _is_no_convention(self, mismatch: Mismatch) -> bool:
        """At a kink, zero is one. So is what the chain rule makes of those where many kinks cross, unless it
        is beyond the steeper side, as when both branches count."""
        got, expected, ledger = mismatch.got, mismatch.expected, self.scene.ledger
        if not (got and math.isfinite(got)):
            return False
        entry = entry_of(self.forward.first.inputs, mismatch)
        if ledger and any(each.is_at_a_plain_kink and each.entry == entry for each in ledger.wrong):
            return True
        return abs(expected) > _DISTINCT * mismatch.uncertainty and got / expected > 1

    def _overflows(self) -> bool:
        """Whether a framework's own operations have lost the value itself, as `x / inf` has."""
        backend, problem = self.scene.backend, self.scene.problem
        if problem.against or problem.derivatives or not backend or backend.custom_rules():
            return False
        own, truth = self.forward.value, self.forward.sharpest.value
        return own.shape == truth.shape and np.abs(own - truth).max() > np.abs(truth).max() / _DISTINCT

    def _is_degenerate(self, wrong: list[Mismatch]) -> bool:
        """A Gaussian of no width is flat only by way of `exp(-inf)`. A masked zero keeps the value."""
        return (
            all(abs(each.expected) <= _DISTINCT * each.uncertainty for each in wrong)
            and not np.array_equal(self.forward.value, self.start.value)
            and self.forward.divides_by_zero
            and not self.start.divides_by_zero
        )

    def _is_second_order_of_one_number(self) -> bool:
        """A norm or a deviation within the function then sits on its kink, though the whole is smooth."""
        return self.check.derivative in SECOND_ORDER and any(each.size == 1 for each in self.trial)

    def _is_right_untransformed(self) -> bool:
        """Then the transform is at fault, however steep the function may be."""
        problem, usual = self.scene.problem, self.space.given.under
        checks = (
            [] if problem.under == usual else check_problem(replace(problem, under=usual), self.check.backend)
        )
        return any(
            each.derivative == self.check.derivative
            and each.status == "pass"
            and not each.kinks
            and not problem.against
            for each in checks
        )

    @cached_property
    def texture(self) -> Texture:
        return self._texture(None)

    def _texture(self, entry: int | None) -> Texture:
        subject, rng = self.scene.subject, self.space.rng("texture")
        found = self.forward.texture(rng, entry, self._is_late)
        if found == "smooth" and subject and self.check.derivative in SECOND_ORDER:
            # A gradient that was measured has more noise than its rounding.
            noise = 0.0 if subject.known_noise is None else subject.known_noise.max()
            epsilon = max(subject.epsilon, noise / (typical(np.abs(subject.value)) or 1))
            found = texture(
                subject.evaluate, subject.inputs, subject.value, epsilon, rng, entry, self._is_late
            )
        return "singular" if found != "smooth" and self.check.derivative in SECOND_ORDER else found
