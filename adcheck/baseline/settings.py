"""The function's value under each entry of `options`. A search shows only that the derivative fits it."""

from collections import Counter
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from adcheck.baseline.extras import Extras
from adcheck.baseline.ordering import Order
from adcheck.baseline.values import value_of
from adcheck.checking.layout import Layout
from adcheck.checking.subject import FirstOrder
from adcheck.fingerprint import Fingerprint, Names
from adcheck.precision import SINGLE_EPSILON
from adcheck.problem import Problem


def under_options(problem: Problem, backend: str, names: Names) -> Fingerprint:
    """Its `options` and `option_extras`. Under `against`, they are the plain version's.

    `names` give the order of the outputs.
    """
    from adcheck.searching.forward import Forward
    from adcheck.searching.space import Point, Space

    found = Fingerprint()
    counts: Counter[str] = Counter()
    space = Space(problem, Forward(problem, backend).backend)
    for name, values in (problem.options or {}).items():
        for setting in values:
            counts[label := f"{name}={_text(setting)}"] += 1
            label += f" #{counts[label]}" if counts[label] > 1 else ""
            with suppress(Exception):  # if a baseline has it, it will miss it
                varied = space.problem(Point({slot: slot.array for slot in space.slots}, {name: setting}))
                truth = Forward(varied, backend).truth
                with truth.session():
                    first = FirstOrder(truth, Layout(truth.inputs))
                    Order(names).arrange("value", first.output.layout)
                    value = value_of(first, None, None)
                    found.options[label], extras = value.readings, Fingerprint()
                    unit = SINGLE_EPSILON if value.is_numb else first.coarsest
                    Extras(first, Order(names)).add_outputs(extras, {}, unit)
                    if (extras := replace(extras, types={}, tuples=[], former=None)) != Fingerprint():
                        found.option_extras[label] = extras
    return found


def _text(value: Any) -> str:
    """Any other object is known by its place among those, since it may be renamed or show an address."""
    if type(value) in (list, tuple):
        return f"[{', '.join(map(_text, value))}]"
    return repr(value) if value is None or type(value) in (bool, int, float, str) else "..."
