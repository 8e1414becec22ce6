"""The verdict on one entry. A group only accuses; an entry's own measurements convict."""

import math
from typing import Literal, NamedTuple

import numpy as np

from .claims import column
from .gauge import Finding, Gauge, Reading
from .ladder import Estimate
from .probe import Vector
from .ray import RATIO
from .windows import measured_column

Doubt = Literal["jump", "undefined", "staircase", "unbounded", "unsteady", "blurred"]

_OUTPUTS_LISTED = 8
_MOST_ROWS_PULLED = 64


class Outcome(NamedTuple):
    findings: tuple[Finding, ...] = ()
    doubt: Doubt | None = None
    column: Vector | None = None  # each output's measured slope, for a wrong entry of several outputs
    disputed: bool = False  # one measurement disagreed, and another could not confirm it
    blurred: bool = False  # the function has detail finer than its noise lets a step be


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
        stays_zero = not gauge.projection.magnitude and reading.ray.rung(0).movement == 0
        if not (settled or stays_zero or best.window.misfit <= best.window.rounding / 4):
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
    if slope.excess <= reading.allowed:
        return Outcome(disputed=True)
    dissent = _dissent(gauge, reading, best)
    if dissent is not None:
        # A sharp reading that agrees with the claim outweighs a coarser one that did not.
        other, ratio = dissent.slope.best, float(dissent.ray.direction[0]) / unit
        is_finer = other is not None and other.window.step * ratio < best.window.step / 2
        clears = (
            is_finer
            and not dissent.accuses
            and dissent.slope.high - dissent.slope.low < abs(best.slope) * ratio
        )
        return Outcome(disputed=not clears, blurred=clears)
    if _too_fine_to_see(gauge, reading, best):
        return Outcome(blurred=True)
    return Outcome((_finding(gauge, reading, got),))


def _dissent(gauge: Gauge, reading: Reading, best: Estimate) -> Reading | None:
    """A repeat that does not confirm the disagreement. Steps are much finer, if it would survive them."""
    ray, margin = reading.ray, reading.slope.excess / max(best.error, 1e-300)
    if margin > 30:
        scales = [max(10 / margin, 1e-3)]
    else:
        scales = [0.83, 1.21] if margin > 3 else [0.83, 1.21, 0.69, 1.43]
    # What passed for noise may be detail, which steps as fine as rounding allows would resolve.
    finest = 10 * best.window._replace(misfit=0.0).error() / reading.slope.excess
    if margin <= 30 and finest < 0.3:
        scales.insert(0, max(finest, 1e-3))
    for scale in scales:
        step = max(scale * best.window.step, RATIO ** (ray.bottom + 3))
        other = gauge.ray(ray.entries, ray.direction * step)
        other.add_rounding(ray.hidden_rounding)
        again = gauge.read_along(other, 0.25 * reading.slope.excess * step)
        same_way = (again.slope.low > 0) == (reading.slope.low > 0)
        if again.slope.excess <= again.allowed or not same_way:
            return again
    return None


def _too_fine_to_see(gauge: Gauge, reading: Reading, best: Estimate) -> bool:
    """Noise can hide kinks close by on both sides, or a spike around an input that is tiny.

    The claim shows them: a short way off, it departs from a smooth curve by as much as the disagreement.
    """
    ray = reading.ray
    entry, unit = int(ray.entries[0]), float(ray.direction[0])
    got, place = gauge.claim.entry(entry), abs(gauge.probe.point[entry])
    distance, margin = RATIO * best.window.step * unit, abs(best.slope) / best.error
    if margin > 300:
        # Anything wider than this would have shown.
        distance *= min(8 / margin, 1.0)
        if not 0 < place < 10 * abs(distance):
            return False
    shares, changes = [], []
    for share in (1.0, -1.0, 0.73, -0.68, 0.47, -0.43, 0.27, -0.31, 0.13, -0.11):
        point = gauge.probe.point.copy()
        point[entry] += (step := gauge.probe.exact_step(ray.entries, np.array([share * distance]))[0])
        if moved := gauge.at(point):
            shares.append(step / distance)
            changes.append((moved.claim.entry(entry) - got) * unit)
    if len(shares) < 4 or not np.isfinite(changes).all():
        return False
    powers = np.power.outer(shares, [1, 2, 3][: len(shares) // 2])
    roughness = np.abs(changes - powers @ np.linalg.lstsq(powers, changes)[0]).max()
    return bool(roughness > 0.25 * abs(best.slope))


def _slope_of_entry(reading: Reading, estimate: Estimate, claimed: float) -> float:
    if estimate.window.movement == 0:
        return 0.0
    return (claimed if math.isfinite(claimed) else 0.0) + estimate.slope / float(reading.ray.direction[0])


def _finding(gauge: Gauge, reading: Reading, got: float) -> Finding:
    slope, best, unit = reading.slope, reading.slope.best, float(reading.ray.direction[0])
    assert best is not None

    def at(estimate: Estimate) -> Finding:
        return gauge.finding(
            int(reading.ray.entries[0]),
            got,
            _slope_of_entry(reading, estimate, got),
            abs(estimate.error / unit),
        )

    if slope.kind != "kink":
        return at(best)
    left, right = (at(side).expected for side in slope.sides[:: 1 if unit > 0 else -1])
    return at(best)._replace(note=f"at a kink, where the slopes are {left:.6g} and {right:.6g}")


def _by_output(gauge: Gauge, reading: Reading, combined: Finding) -> Outcome:
    """Tries the entries of one Jacobian column, each against its own tolerance."""
    assert reading.slope.best is not None
    seen = reading.slope.best.window
    measured = measured_column(gauge.probe, combined.entry, seen.step * reading.ray.direction[0], seen.side)
    findings, residual = [], combined.expected - combined.got
    for output, got in _suspect_outputs(gauge, combined.entry, measured):
        single = gauge.for_one_output(output, combined.entry, got)
        outcome = _judge(single, single.past_the_treads(single.read(reading.ray.entries)))
        findings += [finding._replace(output=output) for finding in outcome.findings]
        # Measured alone, at steps of its own, this output is cleared of its share.
        residual -= gauge.weights[output] * (measured[output] - got)
    if findings:
        return Outcome(tuple(findings), column=measured)
    allowed = gauge.tolerance.rtol * float(np.abs(gauge.weights * measured).sum())
    allowed += gauge.tolerance.atol * float(np.abs(gauge.weights).sum())
    if abs(residual) <= allowed + combined.uncertainty or abs(residual) < 0.1 * abs(
        combined.expected - combined.got
    ):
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
