"""The function's value under each entry of `options`. A search shows only that the derivative fits it."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from adcheck.baseline.ordering import Order
from adcheck.baseline.readings import difference
from adcheck.baseline.values import value_of
from adcheck.checking.layout import Layout
from adcheck.checking.subject import FirstOrder
from adcheck.fingerprint import Fingerprint, Names, Readings
from adcheck.problem import Problem


def values_by_option(problem: Problem, backend: str, names: Names) -> dict[str, Readings]:
    """`names` give the order of the outputs. Under `against`, the values are the plain version's."""
    from adcheck.searching.forward import Forward
    from adcheck.searching.space import Point, Space

    found: dict[str, Readings] = {}
    counts: Counter[str] = Counter()
    space = Space(problem, Forward(problem, backend).backend)
    for name, values in (problem.options or {}).items():
        for value in values:
            counts[label := f"{name}={_text(value)}"] += 1
            label += f" #{counts[label]}" if counts[label] > 1 else ""
            with suppress(Exception):  # if a baseline has it, it will miss it
                varied = space.problem(Point({slot: slot.array for slot in space.slots}, {name: value}))
                truth = Forward(varied, backend).truth
                with truth.session():
                    first = FirstOrder(truth, Layout(truth.inputs))
                    Order(names).arrange("value", first.output.layout)
                    found[label] = value_of(first, None, None).readings
    return found


def option_moves(was: Fingerprint, now: Fingerprint) -> Iterator[str]:
    for label, readings in was.options.items():
        if label not in now.options:
            yield f"the value for {label} is no longer measured"
        elif how := difference(readings, now.options[label], is_half=was.is_half):
            yield f"the value for {label} moved: {how}"


def _text(value: Any) -> str:
    """Any other object is known by its place among those, since it may be renamed or show an address."""
    if type(value) in (list, tuple):
        return f"[{', '.join(map(_text, value))}]"
    return repr(value) if value is None or type(value) in (bool, int, float, str) else "..."
