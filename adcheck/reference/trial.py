"""The verdict on one entry. A group only accuses; an entry's own measurements convict."""

import math
from typing import Literal, NamedTuple

import numpy as np

from .claims import column
from .gauge import Gauge, Reading
from .ladder import Estimate
from .probe import Vector
from .ray import RATIO
from .windows import measured_column

Doubt = Literal["jump", "undefined", "staircase", "unbounded"]

_OUTPUTS_LISTED = 8
_MOST_ROWS_PULLED = 64


class Finding(NamedTuple):
    """A wrong entry. `output` is None where only a weighted sum of the outputs shows it."""

    entry: int
    output: int | None
    got: float
    expected: float
    uncertainty: float
    note: str = ""


class Outcome(NamedTuple):
    findings: tuple[Finding, ...] = ()
    doubt: Doubt | None = None
    disputed: bool = False  # one measurement disagreed, and another could not confirm it


def try_entry(gauge: Gauge, reading: Reading) -> tuple[Reading, Outcome]:
    """`reading` is along one entry. Returns the reading that settled the matter, and how."""
    if reading.slope.best is not None and reading.slope.kind == "smooth":
        reading = gauge.past_the_treads(reading)
    outcome = _judge(gauge, reading)
    if outcome.findings and len(gauge.weights) > 1:
        outcome = _by_output(gauge, reading, outcome.findings[0])
    return reading, outcome


def _judge(gauge: Gauge, reading: Reading) -> Outcome:
    slope, best = reading.slope, reading.slope.best
    if best is None:
        return Outcome(doubt="jump" if slope.kind == "jump" else "undefined")
    entry, unit = int(reading.ray.entries[0]), float(reading.ray.direction[0])
    got = gauge.claim.entry(entry)
    if not math.isfinite(got):
        # The slope of sqrt at 0 is infinite too: its error bar never shrinks.
        settled = (
            best.error <= 0.05 * abs(best.slope) or abs(best.slope) <= best.error <= 1e-2 * best.window.bend
        )
        if not (settled or best.window.misfit <= best.window.rounding / 4):
            return Outcome(doubt="unbounded")
        return Outcome((_finding(gauge, reading, got),))
    if not reading.accuses:
        return Outcome()
    if best.tread is not None and abs(best.tread.slope) <= best.tread.error() + reading.allowed:
        return Outcome(doubt="staircase")
    true_size = abs(best.slope + got * unit)
    too_small_to_matter = abs(best.slope) * reading.ray.length <= 100 * min(
        best.window.rounding, gauge.rounding
    )
    if too_small_to_matter and true_size <= 10 * best.error:
        # Rounding residue in the claim, or a bounded term too small to move the output at any step.
        return Outcome()
    if slope.excess <= reading.allowed or not _confirmed(gauge, reading, best):
        return Outcome(disputed=True)
    return Outcome((_finding(gauge, reading, got),))


def _confirmed(gauge: Gauge, reading: Reading, best: Estimate) -> bool:
    """Measures again at other steps: much finer ones where the disagreement is large enough to survive."""
    ray, margin = reading.ray, reading.slope.excess / max(best.error, 1e-300)
    if margin > 30:
        scales = [max(10 / margin, 1e-3)]
    else:
        scales = [0.83, 1.21] if margin > 3 else [0.83, 1.21, 0.69, 1.43]
    for scale in scales:
        step = max(scale * best.window.step, RATIO ** (ray.bottom + 3))
        again = gauge.read(ray.entries, ray.direction * step, target=0.25 * reading.slope.excess * step)
        same_way = (again.slope.low > 0) == (reading.slope.low > 0)
        if again.slope.excess <= again.allowed or not same_way:
            return False
    return margin > 300 or not _hidden_kinks_explain(gauge, reading, best)


def _hidden_kinks_explain(gauge: Gauge, reading: Reading, best: Estimate) -> bool:
    """In a noisy function, kinks close by on both sides can pass for one straight line.

    The claim shows them: at the ends of the step it differs from the claim at the point.
    """
    ray = reading.ray
    entry, unit = int(ray.entries[0]), float(ray.direction[0])
    got = gauge.claim.entry(entry)
    if best.error < 1e-5 * abs(got * unit):
        return False
    ends = []
    for sign in (1, -1):
        point = gauge.probe.point.copy()
        point[entry] += gauge.probe.exact_step(ray.entries, sign * best.window.step * ray.direction)[0]
        moved = gauge.at(point)
        if moved is None:
            return False
        ends.append((moved.claim.entry(entry) - got) * unit)
    return abs(sum(ends) / 2 - best.slope) < 0.7 * abs(best.slope)


def _finding(gauge: Gauge, reading: Reading, got: float) -> Finding:
    slope, best = reading.slope, reading.slope.best
    assert best is not None
    weight = float(gauge.weights[0]) if len(gauge.weights) == 1 else 1.0
    unit, claimed = float(reading.ray.direction[0]), got if math.isfinite(got) else 0.0

    def true_slope(estimate: Estimate) -> float:
        value = claimed + estimate.slope / unit
        return 0.0 if estimate.window.movement == 0 else value / weight + 0.0

    note = ""
    if slope.kind == "kink":
        left, right = map(true_slope, slope.sides[:: 1 if unit > 0 else -1])
        note = f"at a kink, where the slopes are {left:.6g} and {right:.6g}"
    output = 0 if len(gauge.weights) == 1 else None
    error = best.error / abs(unit * weight)
    return Finding(int(reading.ray.entries[0]), output, got / weight + 0.0, true_slope(best), error, note)


def _by_output(gauge: Gauge, reading: Reading, combined: Finding) -> Outcome:
    """Tries the entries of one Jacobian column, each against its own tolerance."""
    assert reading.slope.best is not None
    seen = reading.slope.best.window
    measured = measured_column(gauge.probe, combined.entry, seen.step * reading.ray.direction[0], seen.side)
    findings = []
    for output, got in _suspect_outputs(gauge, combined.entry, measured):
        single = gauge.for_one_output(output, combined.entry, got)
        outcome = _judge(single, single.past_the_treads(single.read(reading.ray.entries)))
        findings += [finding._replace(output=output) for finding in outcome.findings]
    if findings:
        return Outcome(tuple(findings))
    allowed = gauge.tolerance.rtol * float(np.abs(gauge.weights * measured).sum())
    allowed += gauge.tolerance.atol * float(np.abs(gauge.weights).sum())
    if abs(combined.got - combined.expected) <= allowed + combined.uncertainty:
        return Outcome()
    return Outcome((combined._replace(note=combined.note or "for a random weighted sum of the outputs"),))


def _suspect_outputs(gauge: Gauge, entry: int, measured: Vector) -> list[tuple[int, float]]:
    """The outputs whose claimed derivative is furthest from the measured one, each with that claim."""
    linear, weights = gauge.linear, gauge.weights
    if linear.push is not None:
        outputs, claimed = np.arange(len(weights)), column(linear, gauge.probe, entry, gauge.rng)
    else:
        outputs = _narrowed_outputs(gauge, entry, measured)
        claimed = np.array([_pulled(gauge, np.array([j]), entry) / weights[j] for j in outputs])
    excess = (
        np.abs(claimed - measured[outputs]) - gauge.tolerance.rtol * np.abs(claimed) - gauge.tolerance.atol
    )
    excess = np.nan_to_num(excess * np.abs(weights[outputs]), nan=np.inf)
    excess[weights[outputs] == 0] = 0
    ranked = np.argsort(-excess, kind="stable")[:_OUTPUTS_LISTED]
    floor = 1e-6 * float(excess[np.isfinite(excess)].max(initial=0))
    return [(int(outputs[k]), float(claimed[k])) for k in ranked if excess[k] > floor]


def _pulled(gauge: Gauge, outputs: np.ndarray, entry: int) -> float:
    assert gauge.linear.pull is not None
    cotangent = np.zeros(len(gauge.weights))
    cotangent[outputs] = gauge.weights[outputs]
    return float(gauge.linear.pull(cotangent)[entry])


def _narrowed_outputs(gauge: Gauge, entry: int, measured: Vector) -> np.ndarray:
    """Halves the outputs, towards the larger disagreement, until there are few enough to pull one by one."""
    outputs = np.flatnonzero(gauge.weights)

    def disagreement(half: np.ndarray) -> float:
        gap = abs(_pulled(gauge, half, entry) - gauge.weights[half] @ measured[half])
        return gap if gap == gap else math.inf

    if len(outputs) > _MOST_ROWS_PULLED:
        while len(outputs) > 2:
            outputs = max(np.array_split(outputs, 2), key=disagreement)
    return outputs
