"""Examines a subject's claim, in higher precision where the function allows it."""

import copy
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from adcheck.checking.agreement import Passed, agrees
from adcheck.checking.claim import Claim
from adcheck.checking.comparing import Comparer
from adcheck.checking.gross_errors import gross_error
from adcheck.checking.inquiry import Watcher, inquire
from adcheck.checking.layout import Layout, widened
from adcheck.checking.ledger import Ledger, Tolerance
from adcheck.checking.other_precision import OtherPrecision
from adcheck.checking.own_precision import in_own_precision
from adcheck.checking.subject import Subject
from adcheck.checking.verdict import Verdict, decide
from adcheck.differences import thresholds
from adcheck.differences.budget import Budget
from adcheck.differences.noise import suspected_epsilon
from adcheck.differences.probe import Probe
from adcheck.differences.vectors import Vector, random_weights
from adcheck.precision import BFLOAT16_EPSILON, DOUBLE_EPSILON, SINGLE_EPSILON, epsilon_of, is_double
from adcheck.problem import Problem
from adcheck_engine.extend import default_rtol


class Examined(NamedTuple):
    ledger: Ledger
    verdict: Verdict
    passed: Passed | None = None  # for another product of the same Jacobian to be compared with


def tolerance_for(problem: Problem, subject: Subject) -> Tolerance:
    """By default, what the coarsest precision involved can be held to."""
    if problem.rtol is not None:
        return Tolerance(problem.rtol, problem.atol)
    blocks = (*subject.inputs.blocks, *subject.outputs.blocks)
    dtypes: Iterable[Any] = {*subject.dtypes, *(block.dtype for block in blocks)}
    return Tolerance(max(map(default_rtol, dtypes)), problem.atol)


def probe_of(subject: Subject) -> Probe:
    epsilon = max(subject.epsilon, subject.is_narrow_inside * SINGLE_EPSILON)
    probe = Probe(subject.evaluate, subject.inputs, subject.inputs.point, subject.value, epsilon)
    probe.relative_noise = max(probe.relative_noise, suspected_epsilon(subject.inputs.point, subject.value))
    if subject.known_noise is not None:
        probe.noise = np.maximum(probe.noise, subject.known_noise)
    return probe


class Examiner:
    """`remake` gives the same subject for other inputs."""

    def __init__(
        self,
        remake: Callable[[Layout], Subject],
        tolerance: Tolerance,
        budget: Budget,
        rng: np.random.Generator,
        watcher: Watcher | None = None,
    ) -> None:
        self.remake, self.tolerance, self.budget, self.rng = remake, tolerance, budget, rng
        self.watcher = watcher or Watcher()

    def examine(self, subject: Subject, passed: Passed | None = None) -> Examined:
        if subject.independent:
            # An operator's two products are separate code, and neither vouches for the other.
            pulled = self._only("pull").examine(subject.only("pull"))
            if pulled.verdict.status == "fail":
                return pulled
            pushed = self._only("push").examine(subject.only("push"), pulled.passed)
            return pushed if pushed.verdict.status != "pass" else pulled

        own = self.tolerance
        if subject.epsilon == BFLOAT16_EPSILON:
            # Its rounding alone is near 1%, so only the formula can be held to less.
            own = own._replace(rtol=max(own.rtol, thresholds.BFLOAT16_RTOL))
        wide, rounding = self._widened(subject)
        measured, tolerance = (wide, self.tolerance) if wide else (subject, own)
        if passed and agrees(measured, passed, self.rng):
            ledger, noise = copy.copy(passed.ledger), passed.noise
        else:
            probe = probe_of(measured)
            is_half = measured.epsilon > SINGLE_EPSILON
            if is_half and (refuted := gross_error(measured, probe, tolerance, self.rng)):
                return Examined(refuted, decide(refuted, measured.value, tolerance))
            ledger, noise = self._measure(measured, probe, tolerance, rounding), probe.noise
        ledger.widened = wide is not None and not wide.is_narrow_inside
        verdict = decide(ledger, measured.value, tolerance)
        if verdict.status != "pass":
            return Examined(ledger, verdict)
        passed = Passed(measured, copy.copy(ledger), noise)
        if wide:

            def measure(entries: np.ndarray, noise: Vector) -> Ledger:
                probe = probe_of(subject)
                probe.noise = np.maximum(probe.noise, noise)
                return self._measure(subject, probe, own, subject.epsilon, entries)

            ledger = in_own_precision(ledger, subject, wide, own, measure, self.rng)
            verdict = decide(ledger, subject.value, own)
        return Examined(ledger, verdict, passed if verdict.status == "pass" else None)

    def _only(self, product: str) -> "Examiner":
        return Examiner(
            lambda inputs: self.remake(inputs).only(product),
            self.tolerance,
            self.budget,
            self.rng,
            self.watcher,
        )

    def _measure(
        self,
        subject: Subject,
        probe: Probe,
        tolerance: Tolerance,
        rounding: float,
        entries: np.ndarray | None = None,
    ) -> Ledger:
        leaves = [0, *(block.stop for block in subject.inputs.blocks if block.stop > block.start)]
        epsilon = max([DOUBLE_EPSILON, *map(epsilon_of, subject.dtypes)])
        other = OtherPrecision(subject, self.remake)

        def ledger_of(claim: Claim) -> Ledger:
            comparer = Comparer(probe, claim, subject.linearize, tolerance, self.rng)
            return inquire(comparer, self.budget, self.watcher, entries, other)

        if not np.isfinite(probe.value).any():
            return Ledger(np.zeros(subject.inputs.size), probe.lengths)
        claim = Claim(subject.linear, probe, subject.outputs, leaves, epsilon, rounding, self.rng)
        if claim.is_worth_building and probe.is_noisy:
            claim = claim.built_whole()
        ledger = ledger_of(claim)
        if claim.matrix is not None or ledger.wrong or ledger.nonlinearity or ledger.is_random:
            return ledger
        is_unclear = (claim.is_worth_building and not ledger.is_exact) or claim.may_hide_faint_entries
        if claim.is_sampled and not is_unclear and (claim.is_worth_building or self._can_spare(claim)):
            # An entry far smaller than those in the sample would otherwise pass for one like them.
            whole = claim.built_whole()
            is_sharp = ledger.blur * claim.sizes <= thresholds.ADEQUATE * whole.sizes
            ledger.matrix, ledger.took_columns, ledger.is_sampled = whole.matrix, True, False
            return ledger if (is_sharp | (whole.sizes == 0)).all() else ledger_of(whole)
        rows, columns = claim.shape
        if claim.is_sampled and columns <= min(
            thresholds.MOST_COLUMNS_WHEN_UNCLEAR, thresholds.MOST_ENTRIES / rows
        ):
            # The entries' sizes were guessed from a sample, which will not do where many are unresolved.
            verdict = decide(ledger, probe.value, tolerance)
            tolerated = 0 if claim.is_worth_building else len(leaves) * thresholds.SAMPLED_COLUMNS
            is_unclear |= verdict.reason == "noise" or verdict.unresolved > tolerated
        return ledger_of(claim.built_whole()) if is_unclear else ledger

    def _can_spare(self, claim: Claim) -> bool:
        """A product for each column, and as many calls again to measure what they show."""
        rows, columns = claim.shape
        return rows * columns <= thresholds.MOST_ENTRIES and self.budget.can_spare(
            2 * columns, columns * claim.seconds_a_column
        )

    def holds_nearby(self, subject: Subject, is_exact: bool) -> bool:
        """Whether nothing is found wrong with the claim a short way from the point.

        An error in its own slope builds up over that short way only, so the tolerance would hide it. A claim
        that `is_exact` at the point gets none there.
        """
        wide, rounding = self._widened(subject)
        subject, tolerance = wide or subject, self.tolerance
        if is_exact and is_double(subject.epsilon):
            tolerance = Tolerance(min(tolerance.rtol, thresholds.FAINTEST_FEATURE))
        probe, inputs = probe_of(subject), subject.inputs
        lengths = thresholds.FULL_STEP * probe.lengths
        step = probe.exact_step(slice(None), lengths * random_weights(self.rng, inputs.size))
        for shrink in (1, -1, thresholds.ADEQUATE, -thresholds.ADEQUATE):
            if moved := probe.at(inputs.nearest(inputs.point + shrink * step)):
                there = subject._replace(linear=subject.linearize(moved.point))
                with self.budget.without_detail():
                    ledger = self._measure(there, moved, tolerance, rounding)
                return not (ledger.wrong or ledger.nonlinearity)
        return True

    def _widened(self, subject: Subject) -> tuple[Subject | None, float]:
        """With the coarsest rounding to expect: code that takes float64 may still compute in float32."""
        wide = None if is_double(subject.inputs.epsilon) else self._in_double_precision(subject)
        return wide, min(subject.epsilon, SINGLE_EPSILON) if wide else subject.epsilon

    def _in_double_precision(self, subject: Subject) -> Subject | None:
        """The subject at the same point in float64, if it then returns float64 and about the same value."""
        try:
            wide = self.remake(widened(subject.inputs.arguments))
        except Exception:
            return None
        if not is_double(wide.outputs.epsilon) or wide.value.shape != subject.value.shape:
            return None
        finite = np.isfinite(subject.value)
        if not np.array_equal(finite, np.isfinite(wide.value)):
            return None
        scale = max(np.abs(values).max(initial=0) for values in (subject.value[finite], subject.inputs.point))
        gap = np.abs(wide.value - subject.value)[finite].max(initial=0)
        # Terms that cancel, as in exp(x) - 1, leave the rounding of numbers near 1.
        is_alike = gap <= thresholds.MOST_DIFFERENT * scale + thresholds.CLEAN * SINGLE_EPSILON
        return wide if is_alike else None
