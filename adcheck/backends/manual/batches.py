"""An operator's own `matmat` and `rmatmat`, which must do what its `matvec` and `rmatvec` do."""

from collections.abc import Callable
from typing import Any

import numpy as np

from adcheck.backends.manual.margins import SAFETY, Margin
from adcheck.leaves import declares
from adcheck_engine import InvalidTangentError

BATCHED = {"matvec": "matmat", "rmatvec": "rmatmat"}
COLUMNS = 3
_ADJOINT = {"matmat": "rmatmat", "rmatmat": "matmat"}
_SCALES = (0.7, -1.3, 1.9)  # of a seed, to roll the rounding errors afresh

Product = Callable[[np.ndarray], np.ndarray]


def has_own(operator: Any, batched: str) -> bool:
    """Whether code of the user's makes that product. SciPy's default only calls the single one in turn."""
    if not any(map(_is_scipys, type(operator).__mro__)):
        return declares(operator, batched) and getattr(operator, batched) is not None
    own = {name for cls in type(operator).__mro__ if not _is_scipys(cls) for name in vars(cls)}
    given = (code for name, code in vars(operator).items() if name.endswith(f"__{batched}_impl"))
    if {batched, f"_{batched}"} & {*own, *vars(operator)} or any(code is not None for code in given):
        return True
    if batched == "rmatmat" and "_adjoint" in own:
        return has_own(operator.H, "matmat")
    # SciPy's sums, products and the like pass it on to their operands.
    is_flipped = type(operator).__name__.startswith(("_Adjoint", "_Transposed"))
    operands = getattr(operator, "args", ()) if _is_scipys(type(operator)) else ()
    return any(has_own(each, _ADJOINT[batched] if is_flipped else batched) for each in operands)


def _is_scipys(cls: type) -> bool:
    return cls.__module__.startswith("scipy.sparse.linalg")


def require_agreement(
    product: str, single: Product, got: np.ndarray, seeds: np.ndarray, margin: Margin
) -> None:
    """`got` is the batched product with the columns of `seeds`."""

    def in_turn(scale: float) -> np.ndarray:
        return np.stack([single(column * scale) / scale for column in seeds.T], 1)

    expected = in_turn(1.0)
    is_finite = np.isfinite(expected)
    gaps = np.where(is_finite, np.nan_to_num(np.abs(got - expected), nan=np.inf, posinf=np.inf), 0)
    # One column may cancel by chance, so the largest in a row gives the scale.
    allowed = margin.beside(np.abs(expected).max(1, keepdims=True, initial=0, where=is_finite))
    if (gaps > allowed).any():
        noise = np.abs(np.hstack([in_turn(scale) - expected for scale in _SCALES]))
        allowed = allowed + SAFETY * noise.max(1, keepdims=True, initial=0, where=np.isfinite(noise))
    if (gaps > allowed).any():
        row, column = np.unravel_index(np.where(gaps > allowed, gaps, 0).argmax(), gaps.shape)
        error = InvalidTangentError(
            f"the operator's `{BATCHED[product]}` disagrees with its `{product}`: in row {row} of a product "
            f"with {COLUMNS} columns it gives {got[row, column]:.6g}, and `{product}` gives "
            f"{expected[row, column]:.6g}"
        )
        error.given = [got, expected]
        raise error
