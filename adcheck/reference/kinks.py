"""What else must hold for entries at a kink, where any claim between the one-sided slopes is accepted."""

import numpy as np

from .gauge import Gauge, Reading
from .probe import OutOfBudget, Vector
from .survey import Survey
from .trial import Finding

_MOST_MOVES = 3


def check_beside(survey: Survey, moves: int = 0) -> list[Finding]:
    """Checks kinked and disputed entries again a short way off, where the function is smooth.

    A claim can be valid at a kink and wrong on either side of it.
    """
    readings = [*(survey.kinks | survey.disputed).values(), *survey.kinked_groups]
    if not readings or moves >= _MOST_MOVES:
        return []
    gauge, nearby = survey.gauge, []
    entries = np.concatenate([reading.ray.entries for reading in readings])
    offsets = np.concatenate([_offset(gauge, reading) for reading in readings])
    for sign in (1, -1) if moves == 0 else (1,):
        point = gauge.probe.point.copy()
        point[entries] += gauge.probe.exact_step(entries, sign * offsets)
        if gauge.probe.space.low is not None:
            point = np.clip(point, gauge.probe.space.low, gauge.probe.space.high)
        moved = gauge.at(point)
        if moved is None:
            continue
        again = Survey(moved).run(entries)
        if again.unchecked and not again.findings:
            raise OutOfBudget
        again.kinked_groups, again.kinks = [], again.kinks if gauge.probe.epsilon > 1e-10 else {}
        findings = [_moved(survey, finding, point) for finding in again.findings]
        findings = findings or check_beside(again, moves + 1)
        if findings:
            return findings
        nearby.append(moved)
    return _check_together(survey, nearby) if moves == 0 else []


def _offset(gauge: Gauge, reading: Reading) -> Vector:
    """Far enough for a sharp central difference, and no further than the reading looked."""
    ray, best = reading.ray, reading.slope.best
    assert best is not None
    steps = gauge.first_steps(ray.entries)
    longest = 0.02 * gauge.probe.lengths[ray.entries]
    span = np.abs(ray.direction) * best.window.step
    return (
        np.minimum(30 * np.minimum(steps, span), np.maximum(longest, 0))
        * gauge.direction(ray.entries, steps)
        / steps
    )


def _moved(survey: Survey, finding: Finding, point: Vector) -> Finding:
    place = "beside the kink" if finding.entry in survey.kinks or survey.kinked_groups else "close by"
    return finding._replace(note=f"{place}, where this entry is {point[finding.entry]:.9g}")


def _check_together(survey: Survey, nearby: list[Gauge]) -> list[Finding]:
    """Steps the kinked entries together: for `max` at a tie, [1, 1] suits each entry and is still wrong."""
    if len(survey.kinks) < 2:
        return []
    gauge, entries = survey.gauge, np.array(sorted(survey.kinks))
    widths = np.array([_width(survey.kinks[entry]) for entry in entries])
    steps = gauge.first_steps(entries)
    # Ties break along equal steps, or, between inputs in different units, along steps of equal effect.
    for shape in (np.ones(len(entries)), widths.min() / widths):
        direction = shape * float((steps / shape).min())
        reading = gauge.read(entries, direction)
        slope, best = reading.slope, reading.slope.best
        if best is None:
            continue
        claimed = gauge.claim.predict(entries, direction)
        # Near a saddle-shaped kink, slopes beyond the two one-sided ones are valid too.
        around = [each.claim.predict(entries, direction) - claimed for each in nearby]
        allowed = max(gauge.tolerance.rtol, 1e-4) * float(widths @ direction) + reading.allowed * len(entries)
        if max(min([slope.low, *around]), -max([slope.high, *around])) > allowed:
            return _shares(gauge, entries, direction, best.slope, best.error)
    return []


def _width(reading: Reading) -> float:
    behind, ahead = reading.slope.sides
    return abs((ahead.slope - behind.slope) / reading.ray.direction[0])


def _shares(
    gauge: Gauge, entries: np.ndarray, direction: Vector, residual: float, error: float
) -> list[Finding]:
    """No one entry is to blame, so each is shown with an equal share of the difference."""
    scalar = len(gauge.weights) == 1
    weight = float(gauge.weights[0]) if scalar else 1.0
    note = "each entry suits its own kink, but not when they move together; tied entries must share the slope"
    findings = []
    for entry, step in zip(entries.tolist(), direction * len(entries), strict=True):
        got = gauge.claim.entry(entry)
        expected, uncertainty = (got + residual / step) / weight, abs(error / step / weight)
        findings.append(Finding(entry, 0 if scalar else None, got / weight, expected, uncertainty, note))
    return findings
