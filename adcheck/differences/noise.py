"""Whether the roughness of a function along a line is noise, and how loud.

As in Moré and Wild's "Estimating computational noise", the noise is what a polynomial leaves over. But
kinks, ripples and steps that are meant leave something over too, and must not blunt the measurement. So
each node gets a twin close beside it, and the tiny rise between the two is examined:

- rises that scatter as widely as the misfit are noise at every scale, as from a solver;
- rises that agree with each other, yet do not add up to the function's climb, are the treads of a
  staircase, as from rounding. Only jumps can make up the difference;
- rises that account for the climb belong to a continuous function, however sharp.
"""

import math
from typing import NamedTuple

import numpy as np

from adcheck.differences.line import Line
from adcheck.differences.probe import Probe
from adcheck.differences.stencils import STENCILS, Fit, Side
from adcheck.differences.thresholds import (
    CANCELLATION_STEP,
    CLEAN,
    CLOSE_TWIN,
    COARSE,
    DISTINCT,
    FAINTEST_FEATURE,
    HALVINGS,
    LOUDEST_NOISE,
    MANY,
    MARGIN,
    MISFITS,
    RESIDUE,
    ROUNDING_OF_MOVE,
    ROUNDING_OF_VALUE,
    TREADS,
    TWIN_GROWTH,
    WIDEST_TWIN,
)
from adcheck.differences.vectors import Vector, typical
from adcheck.precision import HALF_EPSILON, SINGLE_EPSILON

_TWINS = 5
# Pairs of nodes with a stretch between them that leaves out the point, where a jump would be no noise.
_STRETCHES = {0: ((0, 4), (1, 5)), 1: ((0, 1), (1, 4)), -1: ((0, 1), (1, 4))}


class Window(NamedTuple):
    """One stencil on a line."""

    line: Line
    rung: int
    side: Side


class Rises(NamedTuple):
    """For each output."""

    sizes: np.ndarray  # a row for each twin
    scatter: Vector  # about a smooth trend
    is_wild: Vector  # most of them scatter as widely as the misfit
    jumps: Vector  # how many of the two stretches climb by more than the rises explain


def suspected_epsilon(point: Vector, value: Vector) -> float:
    """Values that just fit single precision, from inputs that do not, were likely computed in it.

    That is only a hint for the first step, which would otherwise be wasted.
    """
    if not _fits(value, SINGLE_EPSILON) or _fits(value, HALF_EPSILON) or _fits(point, SINGLE_EPSILON):
        return 0.0
    return SINGLE_EPSILON


def _fits(values: Vector, epsilon: float) -> bool:
    return not any(math.frexp(each)[0] % (epsilon / 2) > 0 for each in values[:MANY].tolist())


def learn_quantum(window: Window) -> bool:
    """Changes that are all multiples of one small power of two were rounded to it. Returns whether any were.

    That shows single precision inside a function, and terms that cancel, without a further call.
    """
    line, rung, side = window
    probe, fit, quantum = line.probe, line.fit(rung, side), line.quantum(rung, side)
    # Terms that cancel are taken to be near 1.
    is_rounded = quantum <= ROUNDING_OF_VALUE * np.maximum(probe.magnitude + fit.size, 1)
    is_rounded &= quantum > COARSE * (probe.noise + probe.precision * fit.size)
    if is_rounded.any():
        _raise_noise(probe, fit, quantum / 2, is_rounded)
    return bool(is_rounded.any())


def learn_noise(window: Window, rough: Vector, is_anchored: Vector) -> bool:
    """Raises the probe's noise in those of the `rough` outputs whose misfit proves to be noise.

    An output that `is_anchored` was quiet at shorter steps. Scatter further out says nothing of the point,
    but treads do: those steps never left the first one. Returns whether the function was called.
    """
    line, rung, side = window
    probe, fit, step = line.probe, line.fit(rung, side), line.step(rung)
    move = np.maximum(np.abs(fit.slope) - STENCILS[side].gain * MISFITS * fit.misfit / step, 0)
    quantum = line.quantum(rung, side)
    rough = rough & ~_is_a_count(quantum, probe)
    # A function that scales its input rounds it too.
    grain = line.grain + probe.space.epsilon * step
    floor = probe.noise + probe.epsilon * fit.size + grain * move
    noisy = rough & ~is_anchored & (fit.misfit <= FAINTEST_FEATURE * probe.magnitude + MISFITS * floor)

    is_tiny = fit.misfit <= ROUNDING_OF_VALUE * (probe.magnitude + (step * line.span <= CANCELLATION_STEP))
    is_small = fit.misfit <= min(ROUNDING_OF_MOVE, step / TREADS) * move
    is_within_a_length = step * line.span <= max(line.span, 1)
    # From far off, a bounded function beside a large constant looks like one jump. Stairs keep climbing.
    is_tiny &= is_within_a_length | ~is_anchored | (move > 0)
    is_near = ~is_anchored & is_within_a_length
    is_moderate = is_near & (fit.misfit <= LOUDEST_NOISE * (probe.magnitude + fit.size))
    # Far up a parabola, a wave is so fast that it looks like noise. That says nothing of the point.
    is_far_up = fit.bend > COARSE * probe.magnitude + DISTINCT * np.abs(fit.slope) * step
    tested = undecided = rough & ~noisy & (is_tiny | ((is_small | is_moderate) & ~is_far_up))
    (on_treads, by_a_jump), spacing = np.zeros((2, len(move)), bool), CLOSE_TWIN * step
    trend = fit.slope  # between the jumps
    if tested.any():
        # The closest twins whose rise stands out from the rounding.
        closest = DISTINCT**2 * float(
            (floor / np.maximum(np.abs(fit.slope), fit.misfit / step))[tested].min()
        )
        spacing = min(max(closest, 2 * grain), spacing)
    while undecided.any():
        rises, scatter, is_wild, jumps = _rises(window, spacing, floor)
        is_close = (is_near | (is_small & (step <= 1))) & (spacing <= CLOSE_TWIN * step)
        noisy |= undecided & is_close & is_wild & (is_tiny | is_small | (spacing <= TWIN_GROWTH * grain))
        by_a_jump |= undecided & ~noisy & is_tiny & (jumps > 0)
        noisy |= by_a_jump
        if (is_steep := undecided & ~noisy & is_tiny & is_close & (MARGIN * scatter > fit.misfit)).any():
            # One twin straddles a jump, or stands on a steep wall, where half the way gives half the rise.
            halves = _rises(window, spacing / 2, floor).sizes
            noisy |= is_steep & (np.abs(2 * halves - rises).max(0) > scatter)
        on_treads |= undecided & is_small & (jumps > 1)
        trend = np.where(undecided & on_treads, np.median(rises, 0) / spacing, trend)
        undecided = undecided & (jumps == 0) & (scatter <= DISTINCT * floor) & (spacing < WIDEST_TWIN * step)
        spacing = min(spacing * TWIN_GROWTH, WIDEST_TWIN * step)
    if (on_treads & ~noisy).any():
        # Those treads may be far finer than whatever made the misfit.
        _, scatter, _, jumps = _rises(window, CLOSE_TWIN * step, floor)
        noisy |= on_treads & ((jumps > 1) | (MARGIN * scatter > fit.misfit))

    # From far off, a sharp softmax or a narrow peak looks like one jump, and by chance a wave like treads.
    is_unproved = (by_a_jump & ((move == 0) | ~on_treads)) | (noisy & is_anchored)
    is_unproved &= fit.misfit > COARSE * floor
    worst = int(np.argmax(np.where(is_unproved, fit.misfit / floor, 0)))
    if is_unproved.any() and not _has_a_jump(window, worst, trend[worst]):
        noisy &= ~is_unproved

    # An output that barely moves along this line is still rounded like the others that share its quantum.
    noisy |= rough & (fit.misfit <= MARGIN * quantum) & np.isin(quantum, quantum[noisy])

    probe.saw_roughness |= bool((rough & ~noisy).any())
    if noisy.any():
        # The highest fitted terms are samples of the noise too.
        _raise_noise(probe, fit, np.maximum(fit.misfit, fit.curl / MARGIN), noisy)
    return bool(tested.any())


def _is_a_count(quantum: Vector, probe: Probe) -> Vector:
    """Jumps of 1, as from `floor`, are meant, unless single or half precision is that coarse there."""
    magnitude = probe.magnitude
    # Where most outputs are rounded inside, large units make that rounding whole.
    if np.mean(probe.noise > COARSE * probe.epsilon * magnitude + RESIDUE) > 1 / 2:
        return np.zeros(len(quantum), bool)
    # A few whole numbers may all be even by chance.
    is_whole = (quantum >= 1) & (quantum < DISTINCT)
    return is_whole & (quantum > ROUNDING_OF_VALUE * magnitude) & (quantum < HALF_EPSILON / 2 * magnitude)


def _has_a_jump(window: Window, output: int, trend: float) -> bool:
    """Whether a rise like the misfit is left, however often the way to the farthest outlier is halved."""
    line, rung, side = window
    stencil, fit = STENCILS[side], line.fit(rung, side)
    places, least = stencil.places * line.step(rung), fit.misfit[output] / DISTINCT
    values = [line.change_at(rung + below, sign)[output] for below, sign in stencil.nodes] - trend * places
    node = int(np.argmax(np.abs(values)))
    (low, behind), (high, ahead) = (0.0, 0.0), (places[node], values[node])
    for _ in range(HALVINGS):
        value = line.change(middle := (low + high) / 2)[output] - trend * middle
        if abs(value - behind) > abs(ahead - value):
            high, ahead = middle, value
        else:
            low, behind = middle, value
        if not abs(ahead - behind) > least:
            return False
    return True


def _rises(window: Window, spacing: float, floor: Vector) -> Rises:
    line, rung, side = window
    stencil, misfit = STENCILS[side], line.fit(rung, side).misfit
    places, signs = stencil.places * line.step(rung), np.sign(stencil.places[:_TWINS])
    values = np.array([line.change_at(rung + below, sign) for below, sign in stencil.nodes])
    twins = np.array([line.change(place) for place in places[:_TWINS] - signs * spacing])
    rises = (values[:_TWINS] - twins) * signs[:, None]
    # The rises of a curved function lie on a straight line, each midway between a node and its twin.
    design = np.vander(stencil.places[:_TWINS] - signs * spacing / 2 / line.step(rung), 2, increasing=True)
    trend = np.linalg.pinv(design) @ rises
    scatter = np.abs(rises - design @ trend).max(0)
    jumps = np.zeros(len(floor), int)
    for a, b in _STRETCHES[side]:
        climb = (values[a] - values[b]) * spacing / (places[a] - places[b])
        expected = trend[0] + trend[1] * (stencil.places[a] + stencil.places[b]) / 2
        jumps += np.abs(climb - expected) > DISTINCT * (scatter + floor)
    # One twin that happens to straddle a jump shows no noise.
    middle = np.ptp(np.sort(rises, 0)[1:-1], 0)
    return Rises(rises, scatter, (MARGIN * scatter > misfit) & (DISTINCT * middle > misfit), jumps)


def _raise_noise(probe: Probe, fit: Fit, level: Vector, noisy: Vector) -> None:
    shares = level / (probe.magnitude + fit.size)
    is_rounding = noisy & (shares <= ROUNDING_OF_VALUE)
    probe.raise_noise(level, noisy)
    if 2 * np.count_nonzero(is_rounding) > np.count_nonzero(fit.size):
        # Most outputs are noisy, so the function computes in a lower precision than it returns.
        probe.precision = max(probe.precision, min(typical(shares[is_rounding]), ROUNDING_OF_VALUE / CLEAN))
        probe.noise = np.maximum(probe.noise, probe.precision * probe.magnitude)
    relative = typical((level / (probe.magnitude + np.abs(fit.slope) + fit.size))[noisy])
    probe.relative_noise = max(probe.relative_noise, min(relative, ROUNDING_OF_VALUE))
