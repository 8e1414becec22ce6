"""The part of a fingerprint that is of the value."""

from typing import NamedTuple

import numpy as np

from adcheck.baseline.derivatives import usual_rtol, watched_rtol
from adcheck.baseline.nudging import RESIDUE, rounding_noise, single_precision_noise
from adcheck.baseline.readings import LISTED, SAFETY, Precision, noise_in, readings_of
from adcheck.baseline.residues import part_residues
from adcheck.checking.subject import FirstOrder
from adcheck.differences.vectors import Vector
from adcheck.fingerprint import Readings
from adcheck.precision import SINGLE_EPSILON


class Unrepeatable(Exception):
    pass


class Value(NamedTuple):
    readings: Readings
    shapes: str
    is_half: bool
    is_numb: bool  # the function takes float64 and computes in float32


def value_of(first: FirstOrder, earlier: Vector | None, rtol: float | None) -> Value:
    """`earlier` is what another run gave, if there was one. `rtol` is the user's."""
    inputs, outputs, value = first.inputs, first.output.layout, first.value
    epsilon = first.coarsest

    def again(point: Vector, _: float) -> Vector:
        return first.output.vector(first.backend.function(*inputs.values(point)))

    earlier = again(inputs.point.copy(), 1.0) if earlier is None else earlier
    noise = rounding_noise(value, again, inputs, epsilon)
    if is_numb := bool(epsilon < SINGLE_EPSILON and not np.count_nonzero(noise)):
        noise = single_precision_noise(value, again, inputs)
    noise = np.maximum(noise, part_residues(value, outputs, epsilon))
    if earlier.tobytes() != value.tobytes():
        # Threads may add up in another order, but more than rounding is randomness.
        usual = usual_rtol(first)
        rounding = usual / 4 * np.abs(value[np.isfinite(value)]).max(initial=0) + RESIDUE * epsilon
        slack = usual / 4 * np.abs(value) + np.minimum(SAFETY * noise, rounding)
        if earlier.shape != value.shape or not np.allclose(earlier, value, 0, np.nan_to_num(slack), True):
            raise Unrepeatable
        noise = np.maximum(noise, noise_in(value, [earlier]))
    # A tolerance is for the derivative, so it can only tighten this.
    rtol = min(watched_rtol(first, epsilon), np.inf if rtol is None else rtol)
    precision = Precision.held_to(rtol, 0.0, epsilon)
    blocks = sorted(outputs.blocks, key=lambda block: (block.start, block.stop))
    shapes = ("x".join(map(str, each.shape)) or "()" for each in blocks)
    return Value(
        readings_of(value, noise, precision, lambda at: str(outputs.place(at))),
        ", ".join(shapes) if outputs.size > LISTED else "",
        precision.is_half,
        is_numb,
    )
