"""In half precision, random directions drown in rounding. Long steps along the claim itself still refute it.

The entries that the claim calls steepest are moved, and the outputs are weighed by how far they move then.
"""

import numpy as np

from adcheck.checking.layout import Block
from adcheck.checking.ledger import Ledger, Tolerance, WrongEntry
from adcheck.checking.subject import Subject
from adcheck.differences.probe import Probe
from adcheck.differences.thresholds import FEW, GROSS, GROSS_STEPS, MARGIN, MOST_LISTED, RATIO
from adcheck.differences.vectors import Vector, random_weights


def gross_error(
    subject: Subject, probe: Probe, tolerance: Tolerance, rng: np.random.Generator
) -> Ledger | None:
    pull = subject.linear.pull
    if pull is None or not np.isfinite(subject.value).all():
        return None
    lengths = probe.lengths
    claimed = pull(subject.outputs.rounded(random_weights(rng, len(subject.value)), slice(None)))
    if not np.isfinite(claimed).all():
        return None
    for block in subject.inputs.blocks[:MOST_LISTED]:
        # One entry's effect on a single output may be lost, while that of several is not.
        for count in (1, FEW) if len(subject.value) == 1 else (1,):
            entries = _steepest(block, claimed * lengths, count, rng)
            trial = _Trial(subject, probe, entries, np.copysign(lengths[entries], claimed[entries]), rng)
            if len(entries) and (found := trial.refutation(tolerance)):
                ledger = Ledger(np.zeros(len(lengths)), lengths)
                ledger.is_owed[block.start : block.stop] = True
                ledger.convict([found])
                return ledger
    return None


def _steepest(block: Block, effects: Vector, count: int, rng: np.random.Generator) -> np.ndarray:
    sizes = np.abs(effects[block.start : block.stop])
    return block.start + (np.argsort(-sizes) if sizes.any() else rng.permutation(len(sizes)))[:count]


class _Trial:
    def __init__(
        self, subject: Subject, probe: Probe, entries: np.ndarray, direction: Vector, rng: np.random.Generator
    ) -> None:
        self.subject, self.probe, self.entries, self.direction, self.rng = (
            subject,
            probe,
            entries,
            direction,
            rng,
        )
        self.weights = np.ones(1)

    def refutation(self, tolerance: Tolerance) -> WrongEntry | None:
        subject, first = self.subject, self._slopes(self._steps()[-1:])[0]
        if not (first.any() and np.isfinite(first).all()):
            return None  # an output that stays put may be on one tread of its rounding
        self.weights = subject.outputs.rounded(first / np.abs(first).max(), slice(None))
        claims, slopes = [self._claim(0.0)], np.zeros(0)
        # Most claims are cleared by the first step. The others must fail at many, with fresh roundings.
        for steps in (self._steps()[-1:], self._steps(), self._steps()):
            slopes = np.append(slopes, self._slopes(steps) @ self.weights)
            claims += (
                [self._claim(sign * step) for step in steps for sign in (1, -1)] if len(slopes) > 1 else []
            )
            gap = max(min(claims) - slopes.max(), slopes.min() - max(claims))
            allowed = (
                max(GROSS, tolerance.rtol) * abs(claims[0]) + tolerance.atol * np.abs(self.direction).sum()
            )
            if not (
                slopes.all() and gap > max(allowed, MARGIN * np.ptp(slopes)) and np.isfinite(claims).all()
            ):
                return None
        return self._wrong_entry(claims[0], float(slopes.mean()), float(np.ptp(slopes)), first)

    def _steps(self) -> Vector:
        return np.geomspace(*GROSS_STEPS, FEW - 1) * self.rng.uniform(RATIO**-0.5, 1, FEW - 1)

    def _move(self, step: float) -> Vector:
        return self.probe.exact_step(self.entries, step * self.direction)

    def _slopes(self, steps: Vector) -> np.ndarray:
        """Of each output, at each step. The rounded move is a little longer or shorter than was meant."""
        moves = [self._move(step) for step in steps]
        changes = [
            self.probe.change(self.entries, move) - self.probe.change(self.entries, -move) for move in moves
        ]
        return np.array(changes) / (2 * np.mean(np.array(moves) / self.direction, 1, keepdims=True))

    def _claim(self, step: float) -> float:
        point = self.probe.point.copy()
        point[self.entries] += step * self.direction
        try:
            pull = (
                self.subject.linearize(self.subject.inputs.nearest(point)) if step else self.subject.linear
            ).pull
            assert pull
            return float(pull(self.weights)[self.entries] @ self.direction)
        except Exception:
            return np.nan

    def _wrong_entry(self, claimed: float, slope: float, error: float, first: Vector) -> WrongEntry:
        """In the output that moves most, where one entry was moved."""
        pull, entry, length = self.subject.linear.pull, int(self.entries[0]), float(self.direction[0])
        assert pull
        output = int(np.abs(first).argmax())
        got = float(pull(np.eye(1, len(first), output)[0])[entry])
        if len(self.entries) == 1:
            expected = float(first[output]) / length
            return WrongEntry(entry, output, got, expected, abs(expected * error / slope))
        share = got / claimed if claimed else 1 / np.abs(self.direction).sum()
        note = f"measured together with {len(self.entries) - 1} other entries"
        return WrongEntry(entry, output, got, slope * share, abs(error * share), note)
