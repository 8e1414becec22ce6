"""Each construct gives the plain call's value exactly, and the gradient that finite differences give."""

import collections
import contextlib
import copy
import functools
import itertools
import math
import operator
import sys
import weakref
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pytest

import adcheck_engine as engine

from ..engine.support import assert_differentiates, cases

WORKS = []
works = cases(WORKS)
STATE = {}


@works
def dead_code_after_return(x):
    return np.sum(x**2)
    x = x * 3
    return np.sum(x)


@works
def dead_code_after_arms_that_both_return(x):
    if x[0] > 1:
        return x[1] ** 3
    else:
        return x[2] * x[0]
    return np.sum(x)


@works
def return_inside_inbounds(x):
    with engine.inbounds():
        for i in range(len(x)):
            if x[i] > 1:
                return x[i] ** 2 * x[0]
    return np.sum(x)


@works
def loops_with_else(x):
    total, k = 1.0, 0
    while k < 10:
        k += 1
        if k % 3 == 0:
            continue
        for entry in x:
            if entry > k:
                break
            total = total * 0.5 + entry
        else:
            total = np.sin(total)
            if k > 4:
                break
    else:
        total = 0.0
    return total


@works
def finally_on_every_way_out(x):
    y = x[0]
    for k in range(4):
        try:
            try:
                if k == 0:
                    continue
                if k == 1:
                    raise KeyError(y)
                if k == 3:
                    break
            finally:
                y = np.sin(y) + x[k]
        except KeyError as error:
            y = y * error.args[0]
        else:
            y = y * y
    try:
        return y
    finally:
        y = y * x[1]


@works
def finally_that_returns(x):
    try:
        raise ValueError
    finally:
        return x[0] * x[1]  # noqa: B012


def _writes_then_raises(out, log, x):
    out[0] = x[0] * x[1]
    log.append(np.sin(x[2]))
    out[1] = 1 / math.sqrt(x[1])
    out[2] = x[3]


@works
def exception_part_way_through_a_block(x):
    out, log, y = np.zeros(3), [], x[3]
    for _ in range(2):
        try:
            y = y * x[0]
            _writes_then_raises(out, log, x * y)
            y = y * 100
        except ValueError:
            y = y + out[0]
    return y * np.sum(out) + sum(log)


@works
def bare_raise_and_suppression(x):
    y = x[0]
    with contextlib.suppress(ZeroDivisionError), np.errstate(all="ignore") as nothing:
        try:
            y = y * x[1] if nothing is None else 0
            y = y + 1 / 0
        except (KeyError, ZeroDivisionError):
            y = y * x[2]
            raise
        y = y * x[3]
    return y


def _raises_again():
    raise


@works
def the_exception_being_handled(x):
    try:
        raise KeyError
    except KeyError:
        try:
            _raises_again()
        except KeyError:
            y = x[0] * (2 if sys.exc_info()[0] is KeyError else 3)
        try:
            raise ValueError
        except ValueError as error:
            y = y * x[1 if type(error.__context__) is KeyError else 2]
    return y * x[3 if sys.exc_info()[0] is None else 0]


@works
def short_circuits(x):
    first = (x[0] > 5 and x[1]) or x[2]
    second = x[0] and x[3]
    third = x[1] if 0 < x[0] < x[3] or not x[2] else x[0]
    return first * second * third + (x[0] < x[2] < 9) * x[1]


@works
def comprehensions(x):
    k = x[0]
    squares = [k * j for k in x if k > 0 for j in x[:2]]
    named = {name: value**2 for name, value in zip("abcd", x, strict=True)}
    nested = [[a * b for a in x] for b in x]
    total = sum(v * k for v in squares) + max(np.sin(v) for v in x) + math.prod(v for v in named.values())
    return total * any(v > 2 for v in x) + np.sum(np.array(nested) ** 2) + len({i % 2 for i in range(5)})


@works
def walrus_and_order_of_evaluation(x):
    y = x[0]

    def bump():
        nonlocal y
        y = y * x[1]
        return y

    z = x[2]
    return y * bump() + y + z * (z := z * x[3]) + z


@works
def late_binding_closures(x):
    late = [lambda: entry * 2 for entry in x]  # noqa: B023
    early = [lambda entry=entry: entry**2 for entry in x]
    rounds = [[lambda: k * scale for k in x[:2]] for scale in x[2:]]  # noqa: B023
    return late[0]() * early[1]() + rounds[0][0]() + early[0](entry=x[2])


@works
def lambdas_on_one_line(x):
    first, second, third = (lambda y: y * 2), (lambda y: y * y), (lambda: lambda: 3)
    return first(x[0]) * second(x[1]) * third()()


def _flexible(a, /, b=2.0, *rest, run=1.0, **named):
    """Its names are also those of generated code."""
    block = visit = trail = t1 = a * b * run
    return block * visit + trail * t1 + sum(rest) * named.get("call", 1.0)


@works
def unpacking_and_keywords(x):
    a, (b, c), *rest = x[0], x[1:3], x[3], 2.0
    a, b = b, a
    [*everything] = x
    return _flexible(a) + _flexible(b, c, *x, run=rest[0], **{"call": everything[2]})  # noqa: PIE804


def _power(y, n):
    return 1.0 if n == 0 else y * _power(y, n - 1)


def _does_nothing(x):
    """Not even a `pass`."""


@works
def recursion(x):
    _does_nothing(x)
    return _power(x[0] + 0.3, 150) + _power(x[1], 3)


@works
def python_numbers(x):
    a, b = float(x[0]), x[2].item()
    root = abs((-a) ** 0.5)
    return (
        math.log(b, 3) * math.hypot(a, b)
        + math.exp(-a) / root
        + math.fsum(x)
        + pow(a, b)
        + divmod(b + 0.3, a)[1]
    )


@works
def higher_order_builtins(x):
    ranked = sorted(x, key=lambda v: -v * x[0])
    mapped = list(map(lambda v, w: v * w * x[1], reversed(x), ranked))
    folded = functools.reduce(operator.mul, filter(lambda v: v > 0, x))
    steps = [b - a for a, b in itertools.pairwise(x)]
    scaled = functools.partial(_flexible, b=x[3])
    return mapped[0] * folded + min(steps) * scaled(x[0]) + sum(k * v for k, v in enumerate(x))


class _Layer:
    def __init__(self, weight):
        self.__weight = weight

    @property
    def doubled(self):
        return 2 * self.__weight

    @functools.cached_property
    def squared(self):
        return self.__weight**2

    def __call__(self, y):
        return self.doubled * y + self.squared

    def __rmul__(self, factor):
        return type(self)(factor * self.__weight)

    def __getitem__(self, k):
        if k > 1:
            raise IndexError(k)
        return self.__weight ** (k + 2)


class _Biased(_Layer):
    def __init__(self, weight):
        super().__init__(np.sin(weight))
        self.itself = weakref.proxy(self)

    @property
    def doubled(self):
        return super().doubled + self.squared

    def __getattr__(self, name):
        return self.squared * len(name)


@dataclass(frozen=True)
class _Spring:
    length: float
    history: list = field(default_factory=list)

    def __post_init__(self):
        object.__setattr__(self, "energy", self.length**2)


class _Point(NamedTuple):
    u: float
    v: float


@works
def objects(x):
    layer, spring, (u, v) = _Biased(x[0]), _Spring(x[1]), _Point(x[2], v=x[3])
    spring.history.append(layer(u))
    layer.extra = v
    layer.extra *= layer.itself.doubled
    return spring.history[0] * spring.energy + (3 * layer)(layer.extra) + sum(layer) * layer.anything


@works
def class_inside_the_function(x):
    class Local:
        size = 2

        def times(self, y):
            return x[self.size] * y

    return Local().times(x[0])


@works
def containers_and_globals(x):
    global _LAST
    _LAST, STATE["y"] = x[0] ** 2, np.sin(x)
    queue, sums = collections.deque(x), collections.defaultdict(float)
    items = alias = [x[1]]
    alias += list(x[2:])
    summed = [x[0]]
    summed += x[2:]
    items.insert(0, queue.pop())
    del items[1]
    for k, each in enumerate(items):
        sums[k % 2] += each * each
    return _LAST * STATE.pop("y")[1] + sums[0] * sums[1] + copy.copy(items)[0] * summed[1]


@works
def matching_and_printing(x):
    match f"{x[0]:.1f} {len(x)!r}":
        case "0.7 4" if x[1] > 0:
            return x[0]
        case "0.7 4" | "other":
            return x[1] * x[2]
    return x[3]


@works
def own_arrays(x):
    y = np.zeros(5)
    alias = y
    for i in range(1, 5):
        y[i] = np.sin(y[i - 1]) + x[i - 1]
    before = y * y
    y[1:-1] += x[:3] * y[2:]
    alias *= before
    y[[0, 0]] = [x[0], x[1] ** 2]
    np.add.at(y, [1, 1], x[2:])
    np.tanh(y, out=y)
    return np.sum(alias * before)


@works
def views_see_writes(x):
    grid = np.zeros((2, 3), order="F")
    early = grid.T[::-1]
    grid[1][:2] = x[:2]
    first = np.sum(early**2)
    same = np.squeeze(grid)
    same[0] = x[1:] * first
    early[0] *= x[3]
    return first * np.sum(np.sin(early)) + np.sum(grid.ravel("F")[::2] ** 2)


@works
def constants_overwritten_after_use(x):
    scale, index = np.arange(4.0), np.array([0, 1])
    total = np.sum(scale * x**2) + np.sum(x[index] ** 3) + np.dot(scale, x) ** 2
    scale[:], index[:] = 5, 3
    return total + np.sum(scale * x)


@works
def unused_entries_that_are_nan(x):
    y = x.copy()
    roots = np.sqrt(y)
    y[:] = 1.0
    return np.sum(np.where(x > 0, roots, x * x)) + np.sum(np.log(x)[x > 0])


@works
def generators_of_constants(x):
    def weights():
        yield from (1.0, 2.0)

    return sum(w * x[0] ** w for w in weights())


@works
def equal_constants_stay_constant(x):
    held = engine.stop_gradient(x[0] * 0) + 0.7
    return float(x[0]) * 0.7 * held


@pytest.mark.parametrize("function", WORKS)
def test_construct(function):
    assert_differentiates(function, modes=["source"], second_order=False)
