"""Functions whose result is an index, a flag or piecewise constant."""

import numpy as np

from .table import DISCRETE

_NAMES = """
    equal not_equal less less_equal greater greater_equal isclose allclose array_equal array_equiv
    logical_and logical_or logical_xor logical_not all any
    isnan isinf isfinite isposinf isneginf isreal iscomplex signbit spacing
    floor ceil trunc rint fix round around floor_divide
    argmax argmin nanargmax nanargmin argsort argpartition lexsort argwhere
    nonzero flatnonzero count_nonzero searchsorted digitize isin
    shape ndim size result_type can_cast min_scalar_type iscomplexobj isrealobj common_type
    zeros_like ones_like empty_like tril_indices_from triu_indices_from diag_indices_from
    array2string array_repr array_str
"""

DISCRETE.update(getattr(np, name) for name in _NAMES.split())
DISCRETE.add(np.linalg.matrix_rank)
