"""What else must hold for entries at a kink, where any claim between the one-sided slopes is accepted."""

import numpy as np

from .claims import random_weights
from .gauge import Finding, Gauge, Reading
from .probe import OutOfBudget, Vector
from .survey import Survey

# An entry that was only blurred gets two more chances; one that keeps disagreeing gets more.
_MOVES_WHEN_BLURRED, _MOST_MOVES = 2, 10


def check_beside(survey: Survey, moves: int = 0, suspects: frozenset[int] = frozenset()) -> list[Finding]:
    """Checks kinked and disputed entries again a short way off, where the function is smooth.

    A claim can be valid at a kink and wrong on either side of it. An entry that is disputed wherever it is
    tried ends among the survey's doubts.
    """
    suspects |= survey.suspects
    singles = (survey.kinks | survey.disputed).items()
    readings = [reading for entry, reading in singles if moves < _MOVES_WHEN_BLURRED or entry in suspects]
    readings += survey.kinked_groups
    if not readings:
        return []
    gauge, nearby = survey.gauge, list[Gauge]()
    entries = np.concatenate([reading.ray.entries for reading in readings])
    offsets = np.concatenate([_offset(gauge, reading) for reading in readings])
    both_sides = moves == 0 and (survey.kinked_groups or any(map(_is_clear, survey.kinks.values())))
    for sign in (1, -1) if moves < _MOST_MOVES else ():
        point = gauge.probe.point.copy()
        point[entries] += gauge.probe.exact_step(entries, sign * offsets)
        if gauge.probe.space.low is not None:
            point = np.clip(point, gauge.probe.space.low, gauge.probe.space.high)
        moved = gauge.at(point) if both_sides or not nearby else None
        if moved is None:
            continue
        again = Survey(moved).run(entries)
        if again.unchecked and not again.findings:
            raise OutOfBudget
        again.kinked_groups, again.kinks = [], again.kinks if gauge.probe.epsilon > 1e-10 else {}
        findings = [
            _moved(survey, finding, point)
            for finding in again.findings
            if _counts(survey, moved, finding.entry)
        ]
        findings = findings or check_beside(again, moves + 1, suspects)
        if findings:
            return findings
        survey.doubts |= {entry: doubt for entry, doubt in again.doubts.items() if doubt == "unsteady"}
        nearby.append(moved)
    if not nearby:
        survey.doubts |= dict.fromkeys(survey.suspects, "unsteady")
    return _check_together(survey, nearby) if moves == 0 else []


def _offset(gauge: Gauge, reading: Reading) -> Vector:
    """Far enough for a sharp central difference, and towards the side that the claim is nearer to."""
    ray, best = reading.ray, reading.slope.best
    assert best is not None
    span = np.minimum(gauge.first_steps(ray.entries), ray.span * best.window.step)
    distance = np.minimum(12 * span, 0.02 * gauge.probe.lengths[ray.entries])
    distance *= np.abs(random_weights(gauge.rng, len(distance)))
    return np.copysign(distance, ray.direction * (best.window.side or 1))


def _counts(survey: Survey, moved: Gauge, entry: int) -> bool:
    """Unless it was to leave a kink, a move that changes the claim much has gone past a pole or an edge."""
    if survey.kinked_groups or (entry in survey.kinks and _is_clear(survey.kinks[entry])):
        return True
    before, after = survey.gauge.claim.entry(entry), moved.claim.entry(entry)
    return abs(after - before) <= 2 * abs(before)


def _moved(survey: Survey, finding: Finding, point: Vector) -> Finding:
    place = "beside the kink" if finding.entry in survey.kinks or survey.kinked_groups else "close by"
    return finding._replace(note=f"{place}, where this entry is {point[finding.entry]:.9g}")


def _check_together(survey: Survey, nearby: list[Gauge]) -> list[Finding]:
    """Steps the kinked entries together: for `max` at a tie, [1, 1] suits each entry and is still wrong."""
    # In a noisy function, a faint kink may only be near the point, and crossing many proves nothing.
    clear = [entry for entry, reading in survey.kinks.items() if _is_clear(reading)]
    if len(clear) < 2:
        return []
    gauge, entries = survey.gauge, np.array(sorted(clear))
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
        allowed = 1e-3 * float((widths * direction).min()) + gauge.tolerance.of(abs(claimed))
        if max(min([slope.low, *around]), -max([slope.high, *around])) > allowed:
            return _shares(gauge, entries, direction, best.slope, best.error)
    return []


def _is_clear(reading: Reading) -> bool:
    behind, ahead = reading.slope.sides
    return abs(ahead.slope - behind.slope) > 50 * max(behind.error, ahead.error)


def _width(reading: Reading) -> float:
    behind, ahead = reading.slope.sides
    return abs((ahead.slope - behind.slope) / reading.ray.direction[0])


def _shares(
    gauge: Gauge, entries: np.ndarray, direction: Vector, residual: float, error: float
) -> list[Finding]:
    """No one entry is to blame, so each is shown with an equal share of the difference."""
    note = "each entry suits its own kink, but not when they move together; tied entries must share the slope"
    claims = [gauge.claim.entry(entry) for entry in entries.tolist()]
    shares = zip(entries.tolist(), claims, direction * len(entries), strict=True)
    return [
        gauge.finding(entry, got, got + residual / step, error / step, note) for entry, got, step in shares
    ]
