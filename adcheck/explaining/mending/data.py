"""Which of the details matter to the function, and which of those cannot be varied."""

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator

from adcheck.differences.vectors import Vector
from adcheck.explaining.mending.details import Detail
from adcheck.explaining.mending.sandbox import is_close
from adcheck.explaining.mending.variations import Variation

# Each that is looked at costs a call of the function, and each that is varied a check of every edit.
_MOST_LOOKED_AT, _MOST_VARIED = 256, 48
Reading = Callable[[Variation], Vector | None]


class Data:
    """`value` gives the function's, or None where it is not defined. `details` are variations of `base`."""

    def __init__(self, details: Iterable[Detail], base: Variation, value: Reading) -> None:
        self._base, self._value = base, value
        self.variations: list[Variation] = []
        self.unvaried: list[str] = []
        self._ignored: list[tuple[str, Variation]] = []  # by the function
        self._probes: list[Detail] = []
        self._structures: list[Detail] = []
        self._read: set[str] = set()  # the names of what moves the function
        self._settled: set[str] = set()  # the names of what is varied, or named in any case
        self._looked_at = itertools.count()
        self.add(details)

    def add(self, details: Iterable[Detail], may_be_twins: bool = True) -> None:
        for detail in details:
            if detail.scramble.is_a_probe:
                self._probes.append(detail)
            elif detail.scramble.kind == "structure":
                self._structures.append(detail)
            elif next(self._looked_at) < _MOST_LOOKED_AT:
                self._add(detail, may_be_twins)
            else:
                self.unvaried.append("the rest of its data varied")
                break

    def _add(self, detail: Detail, may_be_twins: bool) -> None:
        scramble = detail.scramble
        defined = self._defined(detail)
        first = next(defined, None)
        moves = first is not None and _differ(self._value, first, self._base)
        self._read.update([detail.name] * moves)
        # What an object holds in the open may not be all that it holds.
        if moves or scramble.is_owed or (first is not None and scramble.kind != "opaque"):
            self._settled.add(detail.name)
        if first is None:
            self.unvaried += [detail.what] * scramble.is_owed
        elif not moves:
            self._ignored += [(detail.name, first)] * may_be_twins
        elif scramble.needs_a_quantity and not _differ(self._value, first, next(defined, self._base)):
            return
        elif len(self.variations) == _MOST_VARIED:
            self.unvaried += [detail.what] * (scramble.kind != "measured")
        else:
            self.variations.append(
                first._replace(what=detail.what, is_a_value=scramble.is_a_value, data=scramble.kind)
            )

    @functools.cached_property
    def unstructured(self) -> list[Variation]:
        """Of data that the function reads. Its value may stay, as where it sorts that data."""
        found = (
            each._replace(what=detail.what, is_a_value=True, data="structure")
            for detail in self._structures[:_MOST_LOOKED_AT]
            for each in itertools.islice(self._defined(detail), 1)
            if detail.name in self._read or _differ(self._value, each, self._base)
        )
        return list(itertools.islice(found, _MOST_VARIED))

    def _defined(self, detail: Detail) -> Iterator[Variation]:
        return (each for each in detail.scramble.values() if self._value(each) is not None)

    @functools.cached_property
    def frozen(self) -> list[str]:
        """What no variation changes, and the function cannot do without."""
        probes = (each for each in self._probes if not self._is_settled(each.name))
        return [
            detail.what
            for detail in itertools.islice(probes, _MOST_VARIED)
            for each in detail.scramble.values()
            if self._value(each) is None or _differ(self._value, each, self._base)
        ]

    def _is_settled(self, name: str) -> bool:
        """A mapping or a parser is, once what the function takes from it is varied."""
        taken_from = re.compile(rf"(?<![\w.]){re.escape(name.strip('`'))}(\[['\"]|\.get)")
        return name in self._settled or any(taken_from.search(each.what) for each in self.variations)

    def twins(self, *claims: Reading) -> Iterator[tuple[str, Variation]]:
        """Data that all `claims` read and the function does not, such as `XT` beside `X`, by name.

        It may have been made from the function's, so that a right derivative fails when only that is varied.
        """
        return (
            (name, variation)
            for name, variation in itertools.islice(self._ignored, _MOST_VARIED)
            if all(_differ(each, variation, self._base) for each in claims)
        )


def _differ(read: Reading, one: Variation, other: Variation) -> bool:
    a, b = read(one), read(other)
    return a is not None and b is not None and not is_close(a, b)
