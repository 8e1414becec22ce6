"""The whole examination of one claimed Jacobian against one function."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from .claims import Claim, Directional, LinearMap, every_column, random_weights
from .gauge import Finding, Gauge, Tolerance
from .kinks import check_beside
from .linearity import nonlinearity
from .probe import OutOfBudget, Probe, Space, Vector, typical
from .survey import POLISH_WITHIN, SHARP, Survey
from .trial import Doubt

# How far from 1 a cotangent's entries may be, in double, single and half precision.
_WIDEST_WEIGHTS = (1e100, 1e18, 30.0)
_MOST_COLUMNS_WHEN_UNCLEAR = 10_000


@dataclass
class Review:
    findings: list[Finding] = field(default_factory=list)
    wrong: int = 0
    wrong_is_estimate: bool = False
    doubts: dict[int, Doubt] = field(default_factory=dict)
    columns: dict[int, Vector] = field(default_factory=dict)  # of the Jacobian, as measured where wrong
    unchecked: int = 0
    scatter: float = 0.0  # between identical calls, where it is too large to measure through
    nonlinearity: str = ""
    resolution: float | None = None  # the relative error that the reference could miss in a typical entry
    too_small: int = 0
    kinks: int = 0
    stationary: bool = False
    flat: bool = False  # the claim is zero, and the output never moved
    weights: Vector | None = None  # the cotangent that was examined
    departs: bool = False  # the claim is right in float64, and far from that in its own precision
    widened: bool = False  # the reference ran in a higher precision than the inputs have


def output_weights(probe: Probe, outputs: Space, rng: np.random.Generator) -> Vector:
    """A random cotangent, scaled so that no output drowns another, whatever their units."""
    weights = random_weights(rng, len(probe.value))
    if len(weights) > 1:
        scales = np.abs(probe.value)
        share = max(1e-6, 8 * probe.space.epsilon)
        for attempt in range(2):
            # An output that is small through cancellation is as noisy as its terms. One that is still
            # zero after the first attempt depends on inputs that are zero.
            unscaled = scales == 0 if attempt and not scales.all() else None
            sizes = probe.point if unscaled is None else probe.lengths
            change = probe.change(slice(None), share * sizes * random_weights(rng, len(sizes)))
            if change is not None:
                np.maximum(
                    scales,
                    np.abs(change) / share,
                    out=scales,
                    where=np.isfinite(change) & (unscaled is None or unscaled),
                )
        usable = np.isfinite(scales) & (scales > 0)
        widest = _WIDEST_WEIGHTS[int(np.searchsorted([1e-10, 1e-5], outputs.epsilon))]
        weights[usable] *= np.clip(typical(scales[usable]) / scales[usable], 1 / widest, widest)
    if probe.ignored is not None:
        weights[probe.ignored] = 0
    return outputs.rounded(weights, slice(None))


def review(
    probe: Probe,
    linearize: Callable[[Vector], LinearMap],
    linear: LinearMap,
    weights: Vector,
    tolerance: Tolerance,
    rng: np.random.Generator,
    entries: np.ndarray | None = None,
    claim: Claim | None = None,
) -> Review:
    """Examines `linear`, which is `linearize` at the probe's point, in `entries` or in all of them."""
    if not np.count_nonzero(weights):
        return Review()
    probe.measure_scatter(1)
    gauge = Gauge(probe, linearize, linear, weights, tolerance, rng, claim)
    scatter = gauge.projection.scatter
    claimed = float((gauge.claim.sizes * probe.lengths).max())
    if claimed and scatter > SHARP * (gauge.projection.magnitude + claimed):
        return Review(scatter=_largest_scatter(probe))
    survey = Survey(gauge).run(entries)
    result = Review(
        survey.findings, survey.estimated_wrong or len(survey.wrong), bool(survey.estimated_wrong)
    )
    result.doubts, result.unchecked, result.columns = survey.doubts, survey.unchecked, survey.columns
    result.kinks = len(survey.kinks) + sum(len(group.ray.entries) for group in survey.kinked_groups)
    try:
        if not (result.findings or result.doubts or result.unchecked):
            result.findings = check_beside(survey)
            result.wrong = len({finding.entry for finding in result.findings})
        # A function that is only sometimes random may have repeated itself once by chance.
        calls = probe.budget.calls
        repeats = 3 if result.findings else min(calls // 3, 40) * (calls > POLISH_WITHIN + 4)
        if repeats and probe.measure_scatter(repeats):
            return review(probe, linearize, linear, weights, tolerance, rng, entries, claim)
    except OutOfBudget:
        result.unchecked = result.unchecked or result.kinks + len(survey.disputed)
    result.nonlinearity, shown_by = nonlinearity(gauge)
    if shown_by and not result.findings:
        result.findings, result.wrong = shown_by, len(shown_by)
    _state_resolution(survey, result, entries)
    is_unclear = result.doubts or result.unchecked or not (result.resolution or 0) <= SHARP
    if scatter > 1e3 * probe.epsilon * gauge.projection.magnitude and (is_unclear or result.flat):
        result.scatter = _largest_scatter(probe)
    is_guessed = isinstance(gauge.claim, Directional) and len(probe.point) <= _MOST_COLUMNS_WHEN_UNCLEAR
    if is_guessed and is_unclear and not (result.findings or result.scatter or result.unchecked):
        # The sample may have missed the few entries that matter.
        exact = every_column(linear, probe, weights, rng)
        return review(probe, linearize, linear, weights, tolerance, rng, entries, exact)
    return result


def _largest_scatter(probe: Probe) -> float:
    assert probe.scatter is not None
    return float(probe.scatter.max())


def _state_resolution(survey: Survey, result: Review, entries: np.ndarray | None) -> None:
    where = slice(None) if entries is None else entries
    signals, hidden, sizes = survey.signals()[where], survey.hidden[where], survey.sizes[where]
    if survey.kinks:
        # A claim of zero at a kink is measured against the size of the kink.
        for entry, reading in survey.kinks.items() if entries is None else ():
            width = (reading.slope.high - reading.slope.low) / abs(reading.ray.direction[0])
            signals[entry] = max(signals[entry], width)
    moving = signals > 0
    blur = survey.gauge.spread * hidden[moving] / signals[moving]
    if not len(blur):
        result.flat, result.resolution = not survey.kinked_groups, 0.0
        return
    result.too_small = int(np.count_nonzero(blur > SHARP))
    # Entries that cannot move the output at all are counted, and are not the typical ones.
    visible = blur[blur < min(1.0, max(1e4 * float(blur.min()), SHARP))]
    result.resolution = typical(visible) if len(visible) else float(blur.min())
    result.stationary = np.count_nonzero(signals > sizes) == len(sizes) and not result.kinks
