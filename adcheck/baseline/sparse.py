"""A sparse array as what it means: its entries at their places, whatever their order, format or flags."""

import sys
from typing import Any

import numpy as np

from adcheck.leaves import parts
from adcheck_engine.structures import Path, is_structure

_SUMS = 127  # a prime, so that a band of any width reaches each


def is_sparse(value: Any) -> bool:
    """SciPy's. A framework's backend reads its own as dense ones."""
    module = sys.modules.get("scipy.sparse")
    return module is not None and bool(module.issparse(value))


def beside_sparse(value: Any) -> list[tuple[Path, Any]]:
    """Its parts, short of how a sparse array is stored."""
    return parts(value, lambda part: is_structure(part) and not is_sparse(part))


def folded(matrix: Any) -> np.ndarray:
    """Sums with a weight for each place. So a stored zero is no entry, and a rounding error hardly one."""
    entries = matrix.copy().tocoo()  # which would leave a flag on the original
    entries.sum_duplicates()  # which also gives them one order
    places = np.zeros(entries.nnz, np.uint64)
    indices = getattr(entries, "coords", None) or (entries.row, entries.col)
    for index, length in zip(indices, entries.shape, strict=True):
        places = places * np.uint64(length) + index.astype(np.uint64)
    mixed = (places + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    weights = 1 + (mixed >> np.uint64(32)) / 2.0**32
    sums = np.zeros(_SUMS, np.result_type(entries.dtype, np.float64))
    np.add.at(sums, (places % np.uint64(_SUMS)).astype(np.intp), entries.data * weights)
    return sums.astype(entries.dtype) if entries.dtype.kind in "fc" else sums
