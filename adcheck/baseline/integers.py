"""Integer, boolean and text outputs. Each is held exactly, unless rounding is seen to change it."""

import re
import zlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from adcheck.baseline.nudging import nudged
from adcheck.baseline.readings import LISTED, fixed_weights, rounded
from adcheck.checking.layout import Layout, Place
from adcheck.contents import Label
from adcheck.differences.vectors import Vector
from adcheck.fingerprint import Readings
from adcheck.precision import SINGLE_EPSILON
from adcheck_engine.structures import leaves, path_name

Integers = dict[str, np.ndarray]  # by their paths in the value

_SUMS = 7
# If rounding decides this share of a mask, the rest is steady only by luck, or by a constant's rounding.
_UNDECIDED = 0.25
_ANY = 1e300  # the reach of a number that differs from run to run
_DIGEST, _SHAPES, _TEXT = "digest ", "shapes", "the text "
_VARYING = re.compile(r"[\d/\\]")  # a text that may hold a residual, a time or a path
_CLOCK = re.compile(r"\d:\d\d")  # beside a time of day, the names of days and months vary too
_WORD = re.compile(r"[^\W_]+(?:[-_.+][^\W_]+)*")
_NAME = re.compile(r"\D+|[^\W\d]{1,7}\d{1,3}")  # such as `l2` or `float32`, but no id
# A number, or a sum or difference with one other term. A date has three.
_QUANTITIES = re.compile(r"{0}(?:[-+]{0})?".format(r"(?:\d+(?:\.\d+)?(?:[eE][-+]?\d+)?|[^\W\d]+)"))
_FEW_DIGITS = 3  # as in `float32` or `v1.2.3`
_CHOSEN_DIGITS = 5  # significant ones in a whole number, as in 1/44100 or 1/65536. A date or a time has more.
_PATH = re.compile(r"""\S*(?:\\|://)\S*|(?<![^\s=:'"(\[])[~.]*/\S*""")


def integers_in(value: Any) -> Integers:
    return integers_among((path_name(path), leaf) for path, leaf in leaves(value))


def integers_among(named: Iterable[tuple[str, Any]]) -> Integers:
    found = {}
    for name, leaf in named:
        if _is_whole(leaf):
            found[f"{_TEXT}{name}" if isinstance(leaf, Label) else name] = np.array(leaf)
        elif isinstance(leaf, str) and not _VARYING.search(leaf):
            found[f"{_TEXT}{name}"] = np.array(Label.of(leaf))
    return found


def texts_among(named: Iterable[tuple[str, Any]]) -> Integers:
    """The texts that `integers_among` leaves out, by their words."""
    return {
        f"{_TEXT}{name}": np.array(Label.of("" if _CLOCK.search(leaf) else words_in(leaf)))
        for name, leaf in named
        if isinstance(leaf, str) and _VARYING.search(leaf)
    }


def lasting_part(text: str) -> str:
    """Of a constant with a slash. That is a ratio or a formula as often as a path with a date or an id."""
    if _CLOCK.search(text):
        return words_in(text)
    return _WORD.sub(lambda word: "" if _is_a_stamp(word[0]) else word[0], _without_paths(text))


def _is_a_stamp(word: str) -> bool:
    if sum(map(str.isdigit, word)) <= _FEW_DIGITS:
        return False
    if not _QUANTITIES.fullmatch(word):
        return True
    return any(len(each.strip("0")) > _CHOSEN_DIGITS for each in re.findall(r"(?<![\d.])\d+", word))


def _without_paths(text: str) -> str:
    """One from the root may be a temporary one, or differ between checkouts."""
    return _PATH.sub("", text)


def words_in(text: str) -> str:
    """A word after a number may be its unit or its plural, and so follow from it."""
    text = re.sub(r"(?<=\d) (?:[nuµm]?s|min|[kKMG]?i?B)\b|(?<=\d )([a-z]+)s\b", r"\1", _without_paths(text))
    return " ".join(filter(_NAME.fullmatch, _WORD.findall(text)))


def integer_readings(
    found: Integers, earlier: Integers, call: Callable[[Vector], Integers], inputs: Layout, unit: float
) -> Readings:
    """Each is the middle of the range that was seen, and a reach. `earlier` is what the check got."""
    exact = _flat(found)
    numbers = exact.astype(np.float64)

    def again(point: Vector, _: float) -> Vector:
        return _flat(call(point)).astype(np.float64)

    repeats = nudged(numbers, again, inputs, unit)
    low, high = _range(numbers, repeats, is_half=unit > SINGLE_EPSILON)
    reach = high - low
    parts = np.split(reach, np.cumsum([each.size for each in found.values()]))
    for part, array in zip(parts, found.values(), strict=False):
        if array.dtype == bool and unit <= SINGLE_EPSILON and part.sum() > _UNDECIDED * len(part):
            part[:] = 1
    for repeat in (_flat(earlier), again(inputs.point.copy(), 1.0)):
        reach[repeat != numbers if repeat.shape == numbers.shape else ...] = _ANY
    middle = np.where(reach < _ANY, (low + high) / 2, 0)

    readings = {_SHAPES: (_crc(repr(sorted(each.shape for each in found.values())).encode()), 0.0)}
    if len(exact) <= LISTED:
        labels = [str(Place(name, at, "")) for name, each in found.items() for at in np.ndindex(each.shape)]
        readings |= dict(zip(labels, zip(middle.tolist(), reach.tolist(), strict=True), strict=True))
    else:
        for k in range(_SUMS):
            weights, part = fixed_weights(len(exact))[k::_SUMS], middle[k::_SUMS]
            slack = reach[k::_SUMS].clip(max=_ANY / 1e9) @ np.abs(weights) + 1e-9 * np.abs(part).sum() + 0.1
            readings[f"sum {k}"] = rounded(part @ weights, _ANY if reach[k::_SUMS].max() == _ANY else slack)
    if len(exact) > LISTED or np.abs(numbers).max(initial=0) >= 2**53:
        # Its label says which entries it covers, so only runs that agree on those compare it.
        label = f"{_DIGEST}{zlib.crc32(np.packbits(reach == 0).tobytes()):x}"
        readings[label] = _crc(exact[reach == 0].tobytes()), 0.0
    return readings


def integer_difference(old: Readings, new: Readings) -> str:
    """By name, and what is left by position, so that renaming an output is free."""
    if old.get(_SHAPES) != new.get(_SHAPES):
        return "there are other ones, or of other shapes"
    gone, added = (
        [label for label in one if label not in other and not label.startswith(_DIGEST)]
        for one, other in ((old, new), (new, old))
    )
    pairs = [*((label, label) for label in old if label in new), *zip(gone, added, strict=False)]
    for earlier, label in pairs:
        (was, old_reach), (number, reach) = old[earlier], new[label]
        is_an_entry = not label.startswith((_DIGEST, "sum "))
        if reach == _ANY and old_reach < 1:
            return f"{label if is_an_entry else 'one'} now differs from run to run"
        if abs(number - was) > old_reach + reach:
            if label.startswith(_TEXT):
                return f"{label} is another one"
            return f"{label} was {was:.16g} and is {number:.16g}" if is_an_entry else "in at least one entry"
    return ""


def text_difference(old: Readings, new: Readings) -> str:
    """A new one, such as a note of the time taken, changes nothing that was recorded."""
    if len(new) < len(old):
        return "there are fewer"
    return integer_difference(old, new | {_SHAPES: old[_SHAPES]}) if old else ""


def _range(numbers: Vector, repeats: dict[int, Vector], *, is_half: bool) -> tuple[Vector, Vector]:
    seen = np.stack([numbers, *repeats.values()])
    low, high = seen.min(0), seen.max(0)
    sides = [[each for nudge, each in repeats.items() if nudge * side > 0] for side in (1, -1)]
    if is_half or min(map(len, sides)) < 2:
        return low, high
    # An input that is exactly on a threshold gives one number on each side, and the code's choice counts.
    # In half precision too many entries land there by chance.
    is_a_choice = (np.ptp(sides[0], axis=0) == 0) & (np.ptp(sides[1], axis=0) == 0)
    is_a_choice &= sides[0][0] != sides[1][0]
    return np.where(is_a_choice, numbers, low), np.where(is_a_choice, numbers, high)


def _is_whole(leaf: Any) -> bool:
    if isinstance(leaf, int):
        return -(2**63) <= leaf < 2**64
    return getattr(getattr(leaf, "dtype", None), "kind", None) in ("b", "i", "u")


def _flat(integers: Integers) -> np.ndarray:
    return np.concatenate([np.empty(0, "<i8"), *(each.astype("<i8").ravel() for each in integers.values())])


def _crc(data: bytes) -> float:
    return float(zlib.crc32(data))
