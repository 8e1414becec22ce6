"""The true derivative at one point, measured once, so that each trial needs only rerun the claim.

This is a sieve, and accepts nothing. What gets through it still has to pass the checker.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from adcheck.backends import open_backend
from adcheck.checking.examination import probe_of
from adcheck.checking.layout import Layout, widened
from adcheck.checking.ledger import WrongEntry
from adcheck.checking.second_order import second_order
from adcheck.checking.subject import FirstOrder, Subject
from adcheck.differences.climbing import Goal
from adcheck.differences.line import Line
from adcheck.differences.probe import natural_lengths
from adcheck.differences.slopes import measure_one_entry
from adcheck.differences.thresholds import FULL_STEP
from adcheck.differences.vectors import Vector, norm, random_weights, typical
from adcheck.explaining.mending.limits import MIXTURES, MOST_ENTRIES
from adcheck.precision import SINGLE_EPSILON, epsilon_of, is_double
from adcheck.problem import Problem

# The relative error allowed to a claim: well above its rounding, and below what any slip leaves.
_LEAST_SLACK, _SLACK_EXPONENT = 1e-7, 0.6
_ERROR_BARS, FOR_A_ROUGH_CLAIM = 4, 10
_OTHER_SEED = 1.2345678912345  # any factor that changes how numbers are rounded


class Target:
    """A claim is read as one vector: its pullback of one cotangent, and then its pushforward of one tangent.

    `suspects` are input entries that must be among those measured. With None, only mixtures of entries are.
    If `is_itemised`, a small Jacobian is read entry by entry as well.
    """

    def __init__(
        self,
        problem: Problem,
        backend: str,
        derivative: str,
        suspects: Sequence[int] | None,
        sessions: contextlib.ExitStack,
        is_itemised: bool = False,
    ) -> None:
        if problem.against is not None:
            problem = replace(problem, against=None, reference=problem.against)
        self.backend, self.derivative, self.rtol = open_backend(backend, problem), derivative, problem.rtol
        sessions.enter_context(self.backend.session())
        self.first = self._first_order()
        self._suspects, self._rng = suspects, np.random.default_rng(0)
        self._subject: Subject | None = None
        self.is_measured, self._is_itemised = False, is_itemised

    def _first_order(self) -> FirstOrder:
        inputs = Layout(self.backend.inputs)
        self._own_epsilon = inputs.epsilon
        if not is_double(inputs.epsilon):
            with contextlib.suppress(Exception):
                return FirstOrder(self.backend, widened(inputs.arguments))
        return FirstOrder(self.backend, inputs)

    def _open(self) -> Subject:
        """Only a claim that runs has a subject, so where the unedited one raises, a trial gets here first."""
        first = self.first
        if self.derivative in self.backend.second_derivatives:
            trusted = next((first.subject(name)[0] for name in self.backend.derivatives), None)
            subject = second_order(self.derivative, first, trusted, np.random.default_rng(0))
        else:
            subject = first.subject(self.derivative)[0]
        (pull, push), inputs, outputs = subject.linear, subject.inputs, subject.outputs
        self._lengths = natural_lengths(np.abs(inputs.point))
        self._live = np.isfinite(subject.value)
        self._weights = outputs.rounded(random_weights(self._rng, outputs.size) * self._live, slice(None))
        self.entries = self._sample(inputs) if pull else np.zeros(0, int)
        is_whole = len(self.entries) == inputs.size
        count = 0 if is_whole else MIXTURES if pull else 1
        self._mixtures = self._directions(inputs, count)[: count if pull else 0]
        self._tangents = self._directions(inputs, int(bool(push and (outputs.size > 1 or not pull))))
        self._cotangents = self._weights[None]
        if self._is_itemised and outputs.size > 1 and max(inputs.size, outputs.size) <= MOST_ENTRIES:
            self._cotangents = np.vstack([self._cotangents, np.eye(outputs.size)[self._live]])
            self._tangents = self._tangents if pull else np.diag(self._lengths)
        return subject

    def _directions(self, inputs: Layout, count: int) -> np.ndarray:
        rows = [self._lengths * random_weights(self._rng, inputs.size) for _ in range(count)]
        return np.reshape([inputs.rounded(row, slice(None)) for row in rows], (count, inputs.size))

    def _sample(self, inputs: Layout) -> np.ndarray:
        if self._suspects is None:
            return np.zeros(0, int)
        if inputs.size <= MOST_ENTRIES:
            return np.arange(inputs.size)
        share = max(MOST_ENTRIES // 2 // len(inputs.blocks), 1)
        groups = [np.arange(block.start, block.stop) for block in inputs.blocks]
        chosen = [entry for each in groups for entry in self._rng.permutation(each)[:share]]
        return np.unique([*self._rng.permutation(self._suspects)[: MOST_ENTRIES // 2], *chosen]).astype(int)

    def claim(self) -> Vector:
        self._subject = self._subject or self._open()
        if self.derivative in self.backend.second_derivatives:
            (pull, push), value = self._subject.linearize(self._subject.inputs.point), None
        else:
            subject, derivative = self.first.subject(self.derivative)
            (pull, push), value = subject.linear, derivative.value
        parts = []
        for gradient in map(pull, self._cotangents) if pull else ():
            parts += [gradient[self.entries] * self._lengths[self.entries], self._mixtures @ gradient]
        if push:
            parts += [push(tangent)[self._live] for tangent in self._tangents]
        # A rule computes the value too, and may slip there.
        self._has_value = value is not None
        parts += [self.first.output.vector(value)[:MOST_ENTRIES]] if self._has_value else []
        return np.concatenate(parts)

    def value(self) -> Vector:
        return self.first.output.vector(self.backend.function(*self.first.values()))

    def measure(self, tick: Callable[[], None]) -> None:
        """Call it with the unedited code in place, after a first `claim`. `tick` may raise to stop it."""
        assert self._subject is not None
        subject = self._subject._replace(value=self._subject.evaluate(self._subject.inputs.point.copy()))
        probe = probe_of(subject)

        def slope(entries: Any, direction: Vector) -> np.ndarray:
            tick()
            found = measure_one_entry(Line(probe, entries, direction, probe.first_step), Goal(FULL_STEP))
            return np.array([found.value, _ERROR_BARS * found.error + found.width])[:, self._live]

        weights = np.array([self._cotangents, np.abs(self._cotangents)])[..., self._live]
        lines = [(each, self._lengths[each]) for each in self.entries[:, None]]
        lines += [(slice(None), each) for each in self._mixtures]
        sums = np.array([(slope(*line)[:, None] * weights).sum(2) for line in lines])
        pulled = sums.reshape(-1, *weights.shape[:2]).transpose(1, 2, 0).reshape(2, -1)
        pushed = (slope(np.flatnonzero(each), each[each != 0]) for each in self._tangents)
        values = self.first.value[: MOST_ENTRIES * self._has_value]
        truth, errors = np.hstack([pulled, *pushed, [values, 0 * values]])
        self._is_known = np.isfinite(truth) & np.isfinite(errors)
        self._truth = truth[self._is_known]
        epsilon = max([subject.epsilon, *map(epsilon_of, subject.dtypes)])
        relative = max(epsilon**_SLACK_EXPONENT, _LEAST_SLACK, self.rtol or 0)
        sizes = np.abs(self._truth)
        usual = typical(sizes[sizes > 0]) or 1
        rounding = _ERROR_BARS * self._hidden_rounding(subject) * (sizes + usual)
        self._slack = errors[self._is_known] + relative * (sizes + usual / 100) + rounding
        self.slopes = int(self._is_known[: len(truth) - len(values)].sum())  # the rest are values
        self.size, self.is_measured = len(truth), True

    def _hidden_rounding(self, subject: Subject) -> float:
        """A claim that computes in a lower precision than it is given is not quite linear in its seed."""
        least = 0.0 if is_double(self._own_epsilon) else SINGLE_EPSILON
        with contextlib.suppress(Exception):
            pull, push = subject.linearize(subject.inputs.point)
            product, seed = (pull, self._weights) if pull else (push, self._tangents[0])
            assert product is not None
            once, scaled = product(seed), product(_OTHER_SEED * seed) / _OTHER_SEED
            once, scaled = np.nan_to_num([once, scaled], posinf=0, neginf=0)
            # More than its precision explains is a slip.
            return max(min(norm(scaled - once) / norm(once), max(self._own_epsilon, SINGLE_EPSILON)), least)
        return least

    def insist_on(self, wrong: Sequence[WrongEntry], residual: Any) -> None:
        """Takes the checker's word for how far off these entries are in the claim that left `residual`."""
        rows = self.entries[self._is_known[: len(self.entries)]].tolist()
        shifts: dict[int, float] = {}
        for each in wrong:
            if each.entry in rows and each.output is not None:
                shift = self._weights[each.output] * self._lengths[each.entry] * (each.expected - each.got)
                shifts[rows.index(each.entry)] = shifts.get(rows.index(each.entry), 0) + shift
        for row, shift in shifts.items():
            self._truth[row] += residual[row] * self._slack[row] + shift
            self._slack[row] = _LEAST_SLACK * abs(shift) or self._slack[row]

    def expect_less(self, residual: Vector) -> None:
        """Takes that much off every later residual."""
        self._truth += residual * self._slack

    def allow_for(self, residual: Vector) -> bool:
        """Widens the slack if some entries only just miss it, as those of a claim made by differences do."""
        misses = np.abs(residual[np.abs(residual) > 1])
        is_rough = misses.size > 0 and misses.min() <= FOR_A_ROUGH_CLAIM < misses.max() / FOR_A_ROUGH_CLAIM
        self._slack *= FOR_A_ROUGH_CLAIM if is_rough else 1
        return is_rough

    def residual(self, claim: Vector) -> Vector:
        """In units of the slack, so that a right claim leaves nothing above 1."""
        return (claim[self._is_known] - self._truth) / self._slack


def is_right(residual: Vector | None) -> bool:
    return residual is not None and bool((np.abs(residual) <= 1).all())
