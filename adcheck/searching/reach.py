"""Which trials of a search passed and which were refused, so that a baseline can tell when one is lost."""

import base64
import re
import zlib
from collections import Counter
from collections.abc import Callable

import numpy as np

from adcheck.fingerprint import Reach
from adcheck.searching.slots import Slot
from adcheck.searching.space import Point, Space, Trial, words_of
from adcheck.searching.trials import Outcome

_STEPS = 64  # in a mantissa. A computed input differs in its last bits from one machine to another.
_SINGULAR = 1e-6  # of the largest singular value


class Reaching:
    def __init__(self, space: Space) -> None:
        self._space = space
        digests = {slot: _digest(slot.array) for slot in space.slots}
        counts = Counter(digests.values())
        # Only arrays with the same numbers need their names.
        self._given = {slot: (each, slot.name * (counts[each] > 1)) for slot, each in digests.items()}
        parameters = space.signature.parameters
        is_open = not parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        self.found = Reach(parameters=None if is_open else list(parameters))

    def note(self, trial: Trial, outcome: Outcome, *, is_counted: bool) -> None:
        """`is_counted` says that it is among the search's `taken`."""
        found, first = self.found, trial[0]
        if is_counted and first.kind == "option":
            found.options[first.subject] = found.options.get(first.subject, 0) + 1
        if not (outcome.status == "pass" or outcome.why) or not (point := self._space.point(trial)):
            return
        changed = _changed(point)
        key = self._key(trial, changed, _digest)
        if outcome.status == "pass":
            found.passed += key
        elif not any(_is_singular_by_rounding(array) for slot, array in changed.items() if slot.is_float):
            found.refused[key] = f"{words_of(trial)}, since {outcome.why}"

    def key_of(self, trial: Trial) -> str:
        """Finer, since a claim's numbers tell apart what a status does not, as after a large offset."""
        point = self._space.point(trial)
        return self._key(trial, _changed(point) if point else {}, _fine_digest)

    def _key(self, trial: Trial, changed: dict[Slot, np.ndarray], digest: Callable[[np.ndarray], int]) -> str:
        """By its numbers and not its words, which hide what names, bounds and the seed make of it."""
        arrays = sorted((self._given[slot], digest(array)) for slot, array in changed.items())
        settings = sorted(each.words for each in trial if each.kind in ("option", "condition"))
        text = re.sub(r" at 0x\w+", "", f"{arrays}{settings}")
        return base64.urlsafe_b64encode(zlib.crc32(text.encode(errors="replace")).to_bytes(4)[:3]).decode()


def _changed(point: Point) -> dict[Slot, np.ndarray]:
    return {slot: array for slot, array in point.arrays.items() if array is not slot.array}


def _fine_digest(array: np.ndarray) -> int:
    return _digest(array, _STEPS**2) ^ _digest(np.diff(array.ravel()))


def _digest(array: np.ndarray, steps: int = _STEPS) -> int:
    parts = [array.real, array.imag] if array.dtype.kind == "c" else [array]
    mantissas, exponents = np.frexp(np.nan_to_num(np.array(parts, np.float64)))
    coarse = (np.round(mantissas * steps) + 4 * steps * exponents).astype("<i4")
    return zlib.crc32(coarse.tobytes(), zlib.crc32(str(array.shape).encode()))


def _is_singular_by_rounding(array: np.ndarray) -> bool:
    """Whether such a matrix raises depends on the BLAS. With a row or column of zeros it does not."""
    if array.ndim < 2 or min(array.shape[-2:]) < 2 or not array.size:
        return False
    matrix = np.nan_to_num(array.astype(complex if array.dtype.kind == "c" else float))
    if not (matrix.any(-1).all() and matrix.any(-2).all()):
        return False
    sizes = np.linalg.svd(matrix / np.abs(matrix).max(), compute_uv=False)
    return bool((sizes[..., -1] < _SINGULAR * sizes[..., 0]).any())
