"""The rounding errors in a computed constant, such as an inverse. No nudge moves them, but another BLAS does.

Where they stand in for zeros, they look like a Jacobian's tiny entries. The last bits of its large entries
tell the two apart: while those are as recorded, nothing was rounded otherwise.
"""

import zlib

import numpy as np

from adcheck.checking.layout import Layout
from adcheck.differences.vectors import Vector, norm
from adcheck.precision import DOUBLE_EPSILON, is_double

_SMALL = 1e-3  # beside the largest entry in its row, and that in its column
_LEAST_RESIDUE, _MOST_RESIDUE = 1e-3 * DOUBLE_EPSILON, 1e3 * DOUBLE_EPSILON  # likewise


def faint_and_bits(matrix: np.ndarray) -> tuple[float, int]:
    """The size of one entry that would feel a drift as all the small ones do, and a digest of the large."""
    if min(matrix.shape) < 2:
        return 0.0, 0
    sizes, scale = _sizes_and_scale(matrix)
    is_large = (sizes >= _SMALL * scale) & (sizes > 0)
    feeling = norm(1 / sizes[~is_large & (sizes > _LEAST_RESIDUE * scale)].clip(1e-290))
    return float(f"{1 / feeling:.0e}") if feeling else 0.0, zlib.crc32(matrix[is_large].tobytes())


def cast_residues(matrix: np.ndarray) -> np.ndarray:
    """A cast from float64 takes the telling bits, so there such an entry is always taken for noise."""
    sizes, scale = _sizes_and_scale(matrix)
    return _MOST_RESIDUE * scale * ((sizes > _LEAST_RESIDUE * scale) & (sizes < _MOST_RESIDUE * scale))


def _sizes_and_scale(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sizes = np.abs(np.nan_to_num(matrix, posinf=0, neginf=0))
    return sizes, np.minimum.outer(sizes.max(1, initial=0), sizes.max(0, initial=0))


def part_residues(value: Vector, outputs: Layout, epsilon: float) -> Vector:
    """A complex number is rounded beside its modulus, as `exp(1j * pi)` is. So a part that small is noise."""
    noise = np.zeros(len(value))
    for block in outputs.blocks:
        if block.is_complex and is_double(epsilon):
            sizes = np.abs(value[block.start : block.stop]).reshape(-1, 2)
            noise[block.start : block.stop] = np.where(
                sizes < _MOST_RESIDUE * sizes[:, ::-1], sizes, 0
            ).ravel()
    return noise
