"""Stand-ins for the methods that never hand a call over: `A.dot(x)`, `np.vectorize` and `np.r_`."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..core.aliases import Array, Function
from ..core.constants import constant
from ..core.context import context
from ..core.records import raw
from ..core.values import holds_traced, substituted
from ..rules.table import array, no_rule

ARRAY_METHODS = frozenset({"dot", "searchsorted", "clip", "choose"})  # they read another array


def array_method(plain: np.ndarray, name: str, /, *args: object, **kwargs: object) -> Array:
    return getattr(constant(plain), name)(*args, **kwargs)


def vectorized(self: Any, invoke: Function, /, *args: object, **kwargs: object) -> Any:
    if self.signature is not None:
        no_rule("np.vectorize with a signature", "Write the loop out")
    given: dict[Any, Any] = dict(enumerate(args)) | kwargs
    operands = {key: array(value) for key, value in given.items() if key not in self.excluded}
    shape = np.broadcast_shapes(*(each.shape for each in operands.values()))
    # Like NumPy, this passes Python numbers.
    columns = {key: np.broadcast_to(each, shape).ravel().tolist() for key, each in operands.items()}

    def call(row: Iterable[Any]) -> Any:
        entry = given | dict(zip(columns, row, strict=True))
        positional = [entry.pop(position) for position in range(len(args))]
        return invoke(self.pyfunc, *positional, **entry)

    rows, first = list(zip(*columns.values(), strict=True)), None
    if rows and not self.otypes:
        # NumPy learns the dtype from one more call, with the first entries as they are. `cache` reuses that.
        first = call([each.flat[0] if each.ndim else each[()] for each in operands.values()])
    results = [first if self.cache and not (k or self.otypes) else call(row) for k, row in enumerate(rows)]
    if not results:
        return self(*substituted(raw, args), **substituted(raw, kwargs))
    outputs = list(zip(*results, strict=True)) if isinstance(results[0], tuple) else [results]
    dtypes = self.otypes or [array(each).dtype for each in (first if isinstance(first, tuple) else [first])]
    arrays = [
        array(list(each)).astype(dtype).reshape(shape) for each, dtype in zip(outputs, dtypes, strict=True)
    ]
    return tuple(arrays) if len(arrays) > 1 else arrays[0]


def _concatenated(trick: Any, key: object) -> Array:
    """Asks NumPy where it would put each entry, and gathers the entries there."""
    key = key if isinstance(key, tuple) else (key,)
    pieces, start = [], 0
    places: list[Any] = []
    for item in key:
        if isinstance(item, str):
            places.append(item)
            continue
        piece = array(np.r_[item] if isinstance(item, slice) else item)
        pieces.append(piece.ravel())
        places.append(np.arange(start, start + piece.size).reshape(piece.shape))
        start += piece.size
    dtype = trick[substituted(raw, key)].dtype
    return np.concatenate(pieces)[trick[tuple(places)]].astype(dtype)


class _IndexTrick:
    def __init__(self, original: Any) -> None:
        self.original = original

    def __getitem__(self, key: object) -> Array:
        return _concatenated(self.original, key) if holds_traced(key) else self.original[key]


def index_trick(value: object) -> object:
    """What code gets for `np.r_` and `np.c_`, which are indexed and not called."""
    return _IndexTrick(value) if (value is np.r_ or value is np.c_) and context.tapes else value
