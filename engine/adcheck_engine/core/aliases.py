"""The names that the engine's annotations share.

`Any` is kept for a value whose type depends on its state: a Python number, an array, a `Traced`, or a tuple
or a structure of those.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

Function = Callable[..., Any]

# An array, a NumPy scalar, or a `Traced` that stands in for one. They share the interface of an array.
Array = np.ndarray

Axis = int | Sequence[int] | None
Order = Literal["K", "A", "C", "F"] | None
