"""What the function was seen to read, and no variation has changed. It is changed where it enters.

That reaches a number from a file, the environment or a call, which has no variable to be set in.
"""

import contextlib
import copy
import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sized
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from adcheck.explaining.arrays import is_array, is_tensor, to_numpy
from adcheck.explaining.mending.details import Detail, is_data
from adcheck.explaining.mending.intake import COLLECTIONS, Intake, Listener, Met
from adcheck.explaining.mending.sandbox import Sandbox
from adcheck.explaining.mending.scrambling import Scramble, lengthened, scrambles, shortened
from adcheck.explaining.mending.state import is_installed_class
from adcheck.explaining.mending.variations import Variation

Path = tuple[Any, ...]
Aspect = tuple[Path, Hashable]  # a number or an array in a value, or the length of a collection in it
_MOST_VALUES, _MOST_ITEMS, _DEEPEST = 8, 32, 3  # of one expression, as in a loop; and of one collection


class _Reading(NamedTuple):
    text: str
    value: Any
    aspects: set[Aspect]  # those that have been the same so far


class Readings:
    """`call` runs the function in a variation, and says whether it is defined there."""

    def __init__(self, sandbox: Sandbox, call: Callable[[Variation], bool]) -> None:
        self._intake, self._call = Intake(sandbox), call
        self._trusts_indices = sandbox.tap.has_guarded
        # These lose a row and a column as details, unless the function picks them by name.
        self._lent = {id(each.holder) for each in sandbox.state.loans if hasattr(each.holder, "iloc")}

    def details(self, base: Variation, beside: Variation, others: Iterable[Variation]) -> Iterator[Detail]:
        """`beside` differs from `base` in its inputs alone. `others` are those that an edit has to pass."""
        found, there = self._read(base), self._read(beside)
        texts = {each.text for each in found}
        constant = {(each.text, _print_of(each.value)) for each in there}
        found = [each for each in found if (each.text, _print_of(each.value)) in constant]
        for variation in others:
            if not any(each.aspects for each in found):
                return
            _keep_the_same(found, self._read(variation))
        tried: set[Hashable] = set()
        for reading in found:
            # Two numbers that are equal by chance are told apart by how the function spells them.
            is_a_number = np.isscalar(reading.value)
            spared = frozenset(texts - {reading.text} if is_a_number else ())
            for path, part in _parts(reading.value):
                key = _print_of(reading.value), path, spared
                if (path, _aspect_of(part)) not in reading.aspects or key in tried:
                    continue
                tried.add(key)
                name = f"`{reading.text}{''.join(f'[{each!r}]' for each in path)}`"
                swap = functools.partial(_Swap, reading.value, path, spared)
                for scramble in self._scrambles(part):
                    varied = scramble.through(swap).through(functools.partial(self._swapped, base))
                    yield Detail(name, varied)
                    # What is computed from it, as by a helper that returns it, has now been varied too.
                    _keep_the_same(found, next(filter(None, map(self._read, varied.values())), []))

    def fixed_counts(self, factor: Fraction, variations: Iterable[Variation]) -> dict[str, int]:
        """The counts in data that the factor may stand for, and that are the same in all `variations`."""
        runs = filter(None, map(self._counts, variations))
        fixed = {
            (what, count)
            for what, counts in next(runs, {}).items()
            for count in counts
            if count > 1 and factor.numerator * factor.denominator % count == 0
        }
        while fixed and (there := next(runs, None)):
            fixed = {(what, count) for what, count in fixed if count in there.get(what, [count])}
        return dict(sorted(fixed))

    def _counts(self, variation: Variation) -> dict[str, set[int]]:
        found: dict[str, set[int]] = {}

        def counted(items: Iterator[Any], counts: set[int]) -> Iterator[Any]:
            count = 0
            for count, item in enumerate(items, 1):  # noqa: B007
                yield item
            counts.add(count)

        def note(met: Met, value: Any) -> Any:
            if met.enters and met.is_looped_over and isinstance(value, Iterator):
                return counted(value, found.setdefault(f"the length of `{met.text}`", set()))
            for what, count in _counts_in(met, value) if met.enters and id(value) not in self._lent else ():
                found.setdefault(what.format(f"`{met.text}`"), set()).add(count)
            return value

        return found if self._is_defined(variation, note) else {}

    def _is_defined(self, variation: Variation, listener: Listener) -> bool:
        @contextlib.contextmanager
        def setting() -> Iterator[None]:
            with self._intake.listening(listener), variation.setting():
                yield

        return self._call(variation._replace(setting=setting))

    def _scrambles(self, part: Any) -> Iterable[Scramble]:
        if is_data(part):
            return scrambles(part.detach() if is_tensor(part) else part, self._trusts_indices)
        return [shortened(part)] * (len(part) > 1) + [lengthened(part)] * (type(part) is not dict)

    def _swapped(self, base: Variation, swap: "_Swap") -> Variation:
        return base._replace(setting=functools.partial(self._intake.listening, swap), is_switched=True)

    def _read(self, variation: Variation) -> list[_Reading]:
        """In the order in which the function reads them. Empty where it is not defined."""
        found: dict[str, dict[Hashable, _Reading]] = {}

        def note(met: Met, value: Any) -> Any:
            is_wanted = met.enters and (is_data(value) or type(value) in COLLECTIONS)
            if is_wanted and len(values := found.setdefault(met.text, {})) < _MOST_VALUES:
                aspects = {(path, _aspect_of(part)) for path, part in _parts(value)}
                values.setdefault(_print_of(value), _Reading(met.text, _copied(value), aspects))
            return value

        is_defined = self._is_defined(variation, note)
        return [each for values in found.values() for each in values.values()] if is_defined else []


class _Swap:
    """Puts `new` at `path` in each value that equals `old`, in the function and the derivative alike."""

    def __init__(self, old: Any, path: Path, spared: frozenset[str], new: Any) -> None:
        self._kind, self._print, self._spared = _outline(old), _print_of(old), spared
        self._path, self._new = path, new

    def __call__(self, met: Met, value: Any) -> Any:
        if met.enters and met.text not in self._spared and _outline(value) == self._kind:
            return _with(value, self._path, self._new) if _print_of(value) == self._print else value
        return value


def _counts_in(met: Met, value: Any) -> Iterator[tuple[str, int]]:
    if is_array(value) or hasattr(value, "iloc"):
        yield from ((f"the length of axis {at} of {{}}", each) for at, each in enumerate(value.shape))
    elif met.is_counted and isinstance(value, Sized):
        with contextlib.suppress(TypeError):  # a class, or a sparse matrix
            yield "the length of {}", len(value)
    elif callable(value) and is_installed_class(type(value), or_derived=False):
        # A layer's own code reads its settings, out of sight.
        for name, setting in getattr(value, "__dict__", {}).items():
            counts = (each for _, each in _parts(setting) if type(each) is int and not name.startswith("_"))
            yield from ((f"the {name} of {{}}", each) for each in counts)


def _keep_the_same(readings: list[_Reading], there: list[_Reading]) -> None:
    aspects: dict[str, set[Aspect]] = {}
    for each in there:
        aspects.setdefault(each.text, set()).update(each.aspects)
    for each in readings:
        each.aspects.intersection_update(aspects.get(each.text, each.aspects))


def _items(value: Any) -> Iterator[tuple[Any, Any]]:
    return itertools.islice(value.items() if type(value) is dict else enumerate(value), _MOST_ITEMS)


def _parts(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if is_data(value):
        yield path, value
    elif type(value) in COLLECTIONS and len(path) <= _DEEPEST:
        yield path, value
        for key, item in _items(value):
            yield from _parts(item, (*path, key))


def _aspect_of(part: Any) -> Hashable:
    if not is_data(part):
        return len(part)
    numbers = to_numpy(part) if is_array(part) else None
    return repr(part) if numbers is None else (numbers.shape, hash(numbers.tobytes()))


def _print_of(value: Any) -> Hashable:
    return tuple((path, _aspect_of(part)) for path, part in _parts(value))


def _outline(value: Any) -> Hashable:
    """Cheap to compare, unlike its print."""
    return tuple(value.shape) if is_array(value) else len(value) if type(value) in COLLECTIONS else ()


def _copied(value: Any) -> Any:
    """The function may go on to write into it."""
    is_mutable = type(value) in (list, dict, np.ndarray)
    return copy.copy(value) if is_mutable else value


def _with(value: Any, path: Path, new: Any) -> Any:
    if not path:
        return _copied(new)
    twin = dict(value) if type(value) is dict else list(value)
    twin[path[0]] = _with(value[path[0]], path[1:], new)
    return type(value)(twin)
