"""A derivative that passes only through a decision or a key is refused, and ordinary decisions are not."""

import bisect
import configparser
import contextlib
import functools
import json
import math
import sqlite3
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize

import adcheck_engine as engine
from adcheck_engine.extend import Audit, auditing

from .support import MODES, X, assert_differentiates, refused

ALL_MODES = (*MODES, "source")
every_mode = pytest.mark.parametrize("mode", ALL_MODES)


def bisected(is_below, high=4.0, steps=50):
    low = 0.0
    for _ in range(steps):
        middle = (low + high) / 2
        low, high = (middle, high) if is_below(middle) else (low, middle)
    return (low + high) / 2


def to_a_tolerance(a):
    low, high = 0.0, 4.0
    while abs(gap := (middle := (low + high) / 2) ** 2 - a) > 1e-9:
        low, high = (low, middle) if gap > 0 else (middle, high)  # here
    return middle


def of_each_entry(a):
    low, high, targets = np.zeros(3), np.full(3, 4.0), a * np.array([1, 100, 2])
    for _ in range(40):
        is_below = (middle := (low + high) / 2) ** 2 < targets  # here
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return low.sum()


def by_thirds(a):
    low, high = 0.0, 4.0
    while high - low > 1e-7:
        left, right = (2 * low + high) / 3, (low + 2 * high) / 3
        low, high = (low, right) if (left - a) ** 2 < (right - a) ** 2 else (left, high)  # here
    return low


SEARCHES = {
    "an ordering": lambda a: bisected(lambda m: m * m < a),  # here
    "a product": lambda a: bisected(lambda m: (m * m - a) * -a > 0),  # here
    "signs": lambda a: bisected(lambda m: np.sign(m * m - a) == np.sign(-a)),  # here
    "a sign bit": lambda a: bisected(lambda m: np.signbit(m * m - a)),  # here
    "a copied sign": lambda a: bisected(lambda m: math.copysign(1, m * m - a) < 0),  # here
    "a tiny target": lambda a: bisected(lambda m: np.exp(-19 * a * m) > 1e-5),  # here
    "few steps": lambda a: bisected(lambda m: m * m < a, steps=13),  # here
    "a bracket that moves": lambda a: bisected(lambda m: m * m < a, 1 + a),  # here
    "a small part": lambda a: 1e3 * np.sin(a) + bisected(lambda m: m * m < a),  # here
    "a tolerance": to_a_tolerance,
    "each entry": of_each_entry,
    "thirds": by_thirds,
}


@every_mode
@pytest.mark.parametrize("name", SEARCHES)
@pytest.mark.parametrize("a", [2.0, 0.3])
def test_a_bisection_is_refused(name, a, mode):
    with refused(engine.EscapeError, "bisection", "brentq"):
        engine.grad(SEARCHES[name], mode=mode)(a)


@every_mode
@pytest.mark.parametrize("name", ["an ordering", "a tolerance"])
def test_a_bisection_that_hits_its_root_is_refused(name, mode):
    with pytest.raises(engine.EscapeError, match=r"bisection|ends an iteration"):
        engine.grad(SEARCHES[name], mode=mode)(4.0)


def test_a_bisection_in_an_integrand_is_refused():
    with pytest.raises(engine.DifferentiationError, match=r"bisection|jumps"):
        engine.grad(lambda a: integrate.quad(lambda t: bisected(lambda m: m < a + t), 0, 1)[0])(2.0)


@every_mode
def test_the_equivalents_of_a_bisection_work(mode):
    def polished(a):
        root = bisected(lambda m: m * m < a)
        return root - (root * root - a) / (2 * root)

    for function in (polished, lambda a: optimize.brentq(lambda m: m * m - a, 0, 4)):
        assert_allclose(engine.grad(function, mode=mode)(2.0), 0.5 / np.sqrt(2))


def until_exact(a):
    u = 0.0
    for _ in range(50):
        if not (residual := u + u**3 - a):  # here
            break
        u -= residual / (1 + 3 * u**2)
    return u


def while_unequal(a):
    u, steps = 0.0, 0
    while (residual := u + u**3 - a) != 0 and steps < 50:  # here
        u, steps = u - residual / (1 + 3 * u**2), steps + 1
    return u


def within(bound, a):
    u, steps = 0.0, 0
    while abs(residual := u + u**3 - a) > bound and steps < 50:  # here
        u, steps = u - residual / (1 + 3 * u**2), steps + 1
    return u


def by_a_helper(a):
    def is_done(residual):
        return np.all(residual**2 < 0.01)  # here

    u = np.zeros(2)
    for _ in range(50):
        if is_done(residual := u + u**3 - a):
            return u[0]
        u = u - residual / (1 + 3 * u**2)
    raise RuntimeError("no convergence")


ITERATIONS = {
    "truth": until_exact,
    "unequal": while_unequal,
    **{f"over {bound}": functools.partial(within, bound) for bound in (0, 2e-3, 1e-2, 0.1, 0.5)},
    "a helper": by_a_helper,
}


@every_mode
@pytest.mark.parametrize("name", ITERATIONS)
def test_an_iteration_that_starts_at_its_solution_is_refused_whatever_ends_it(name, mode):
    gradient = engine.grad(ITERATIONS[name], mode=mode)
    assert_allclose(gradient(10.0), 1 / 13, rtol=0.1)
    with refused(engine.EscapeError, "ends an iteration"):
        gradient(0.0)


CASES = {
    "isclose": lambda x: 1.0 if np.isclose(x[0], 0) else np.expm1(x[0]) / x[0],  # here
    "allclose": lambda x: x[1] if np.allclose(x[:1], 0) else x[1] + np.sin(x[0]),  # here
    "math.isclose": lambda x: 1.0 if math.isclose(x[1], 1) else np.log(x[1]) / (x[1] - 1),  # here
    "a wide one": lambda x: 1.0 if np.isclose(x[1], 1.0004, atol=1e-3) else x[1] ** 2,  # here
    "a selection": lambda x: np.where(np.isclose(x, 0), 1, np.expm1(x) / (x + 1e-300)).sum(),  # here
    "two inputs": lambda x: x[1] if np.isclose(x[1], x[2]) else np.sqrt(x[1] * x[2]),  # here
    "equality": lambda x: 1.0 if x[0] == 0 else np.expm1(x[0]) / x[0],  # here
    "a bound": lambda x: 1.0 if abs(x[0]) < 1e-8 else np.expm1(x[0]) / x[0],  # here
    "skipped zeros": lambda x: sum([np.sin(each) for each in x if each]),  # here
    "beside a kink": lambda x: abs(x[1] - 1) + (0.0 if np.isclose(x[0], 0) else np.sin(x[0])),  # here
}
SPECIAL = np.array([0.0, 1, 1])


@every_mode
@pytest.mark.parametrize("name", CASES)
def test_a_special_case_with_the_wrong_slope_is_refused(name, mode):
    assert_differentiates(CASES[name], SPECIAL + np.array([0.1, 0.2, 0.3]), [mode], second_order=False)
    gradient = engine.grad(CASES[name], mode=mode)
    gradient(SPECIAL + np.array([0.1, 0.2, 0.3]))
    with refused(engine.EscapeError, "special case", "series"):
        gradient(SPECIAL)


def test_a_series_is_as_good_as_its_terms():
    def ratio(x):
        return 1 + x / 2 if np.isclose(x, 0) else np.expm1(x) / x  # here

    assert engine.grad(ratio)(0.0) == 0.5
    with refused(engine.EscapeError, "special case"):
        engine.hessian(ratio)(0.0)


def test_a_tool_that_checks_the_derivative_gets_that_of_the_steps():
    with auditing(Audit()):
        assert not engine.grad(CASES["equality"])(SPECIAL).any()


EXTREMES = {
    "both parts": (lambda x: max(x[0], 0) + min(x[0], 0), [1, 0, 0]),
    "the constant first": (lambda x: max(0, x[0]) - max(0, -x[0]), [1, 0, 0]),
    "a sum": (lambda x: max(x[1], x[2]) + min(x[1], x[2]), [0, 1, 1]),
    "an array": (lambda x: max(x), [0, 0.5, 0.5]),
    "a generator": (lambda x: min((-each for each in x), default=3.0), [0, -0.5, -0.5]),
    "floats": (lambda x: max(x.tolist()), [0, 0.5, 0.5]),
    "a key": (lambda x: max(x, key=abs), [0, 1, 0]),
}


@every_mode
@pytest.mark.parametrize("name", EXTREMES)
def test_pythons_max_and_min_share_a_tie(name, mode):
    function, expected = EXTREMES[name]
    both = engine.value_and_grad(function, mode=mode)
    both(SPECIAL - np.array([0.1, 0, 0.1]))
    assert_allclose(np.hstack(both(SPECIAL)), [function(SPECIAL), *expected])


def in_sqlite(path):
    def f(x):
        with contextlib.closing(sqlite3.connect(path / "cache.db")) as database, database:
            database.execute("create table if not exists cache (key, value)")
            key = repr(x)  # here
            for (value,) in database.execute("select value from cache where key = ?", (key,)):
                return value + x[0]
            database.execute("insert into cache values (?, ?)", (key, value := float(x @ x)))
            return value + x[0]

    return f


def in_an_open_file(path):
    file = (path / "cache").open("a+")

    def f(x):
        key = f"{x[0]:.9f}"  # here
        file.seek(0)
        for line in file:
            if line.startswith(key):
                return float(line.split()[1]) + x[0]
        file.write(f"{key} {x @ x}\n")
        return x @ x + x[0]

    weakref.finalize(f, file.close)
    return f


def in_a_parser(path):
    parser = configparser.ConfigParser()

    def f(x):
        if not parser.has_option("DEFAULT", key := f"{x[0]:.2f}"):  # here
            parser.set("DEFAULT", key, str(x @ x))
            return x @ x + x[0]
        return parser.getfloat("DEFAULT", key) + x[0]

    return f


def behind_a_function(path):
    point = {}

    @functools.cache
    def value(key):
        return point["x"] @ point["x"]

    def f(x):
        point["x"] = x
        return value(str(x))  # here

    return f


@every_mode
@pytest.mark.parametrize("make", [in_sqlite, in_an_open_file, in_a_parser, behind_a_function])
def test_a_cache_outside_the_users_variables_is_refused(make, mode, tmp_path):
    (function := make(tmp_path))(X)
    if make is behind_a_function and mode == "source":
        return
    with refused(engine.EscapeError, "earlier call"):
        engine.grad(function, mode=mode)(X)


def test_a_refused_cache_gets_no_new_row(tmp_path):
    (function := in_sqlite(tmp_path))(X)
    with pytest.raises(engine.EscapeError):
        engine.grad(function)(X)
    with contextlib.closing(sqlite3.connect(tmp_path / "cache.db")) as database:
        assert database.execute("select count(*) from cache").fetchone() == (1,)


@every_mode
def test_a_database_of_constants_may_be_read_by_a_computed_key(mode):
    def f(x):
        (weight,) = database.execute("select ? + 0.5", (int(x[2]),)).fetchone()
        return weight * x @ x

    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        assert_allclose(engine.grad(f, mode=mode)(X), 5 * X)


GRID = np.linspace(-3, 3, 5000)
KNOTS = GRID.tolist()


def interpolated(x):
    k = bisect.bisect(KNOTS, x[0])
    return np.sin(GRID[k]) + (x[0] - GRID[k]) * np.cos(GRID[k])


def with_a_line_search(x):
    u = np.zeros(4)
    for _ in range(25):
        slope, step = np.sinh(u) + u - x, 1.0
        while energy(u - step * slope, x) > energy(u, x) - 0.3 * step * slope @ slope + 1e-13:
            step /= 2
        u = u - step * slope
    return energy(u, x)


def energy(u, x):
    return np.sum(np.cosh(u) + u * u / 2 - u * x)


def squared_back(x):
    y, count = x[0] - X[0], 0
    while abs(y) > 0.05:
        y, count = y / 2, count + 1
    return sum([y**k / math.factorial(k) for k in range(9)]) ** 2**count


def with_friction(x):
    position, speed = x[0], x[1]
    for _ in range(40):
        speed = -0.4 * speed - (0.1 * speed if speed > 0 else 0.05 * speed)
        position = position + speed
    return position


def first_above(x, bound):
    for entry in (x - X[0]) * [1, -1, 1, 1]:
        if entry > bound:
            return entry
    return 0.0


def softly_cut(x):
    z = x[0] - X[0]
    return x[1] + (0.0 if abs(z) < 5e-4 else z - 5e-4 * np.sign(z))


ORDINARY = {
    "a search of a table": (interpolated, np.cos(GRID[bisect.bisect(KNOTS, X[0])]) * np.eye(4)[0]),
    "a line search": (with_a_line_search, -optimize.fsolve(lambda u: np.sinh(u) + u - X, X)),
    "scaling and squaring": (squared_back, [1, 0, 0, 0]),
    "a sign that dies away": (with_friction, [1, (with_friction(X) - X[0]) / X[1], 0, 0]),
    "the first positive entry": (lambda x: first_above(x, 0), [0, -1, 0, 0]),
    "the first large entry": (lambda x: first_above(x, 0.05), [0, -1, 0, 0]),
    "a soft threshold": (softly_cut, [0, 1, 0, 0]),
    "a jump at a point": (lambda x: x[1] if x[0] == 0.7 else 1 + x[0] + x[1], [0, 1, 0, 0]),
    "an entropy": (lambda x: 0.0 if (p := x[0] - X[0]) == 0 else p * np.log(p), [0, 0, 0, 0]),
    "a guarded norm": (lambda x: 0.0 if (r := np.linalg.norm(x - X)) == 0 else np.sin(r), [0, 0, 0, 0]),
}


@every_mode
@pytest.mark.parametrize("name", ORDINARY)
def test_a_decision_that_hides_nothing_is_differentiated(name, mode):
    function, expected = ORDINARY[name]
    if function is interpolated and mode == "source":
        return
    assert_allclose(engine.grad(function, mode=mode)(X), expected, rtol=1e-5, atol=1e-12)


def test_a_table_is_differentiated_whichever_way_the_point_is_nudged():
    for _ in range(30):  # each call nudges it anew
        assert_allclose(engine.grad(interpolated)(X), ORDINARY["a search of a table"][1])


@every_mode
def test_ordinary_decisions_take_no_further_call(mode):
    weights = iter([2.0])

    def f(x):
        total = sum([each if each > 0 else 0.0 for each in np.cos(np.arange(200.0)) * x[0]]) * 0
        for each in x - X:
            total = total + (each**2 if abs(each) < 1.0 else abs(each)) + (each if each > 0 else 0.0)
        total = total + sorted(x)[1] + x[x == x.max()].sum() + GRID[int(np.floor(x[0] * 100))] * x[1]
        return next(weights) * total

    assert_allclose(engine.grad(f, mode=mode)(X), [0, 2 * GRID[70], 2, 2])


@every_mode
def test_a_loop_that_would_not_end_beside_the_point_is_cut_off(mode):
    def f(a):
        u = 0.0
        while u * u - a != 0:  # here
            u = (u + 1) % 7
        return u

    with refused(engine.EscapeError, "ends an iteration"):
        engine.grad(f, mode=mode)(0.0)


@every_mode
def test_a_clock_is_no_residual(mode):
    calls = iter([1.0])

    def f(step):
        t = 0.0
        while t < 1:
            t = t + step
        return next(calls) * t

    assert engine.grad(f, mode=mode)(2.0**-11) == 2**11


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("distance", [1e-9, 1e-8, 1e-7, 1e-5])
def test_an_iteration_from_a_kept_solution_nearby_is_right_or_refused(distance, mode):
    kept = [0.0]

    def f(a):
        u = kept[0]
        while abs(residual := a - u - 0.3 * np.sin(u)) > 1e-10:  # here
            u = u + 0.5 * residual
        kept[0] = u
        return u

    f(1.0)
    expected = 1 / (1 + 0.3 * np.cos(kept[0]))
    with contextlib.suppress(engine.EscapeError):
        assert_allclose(engine.grad(f, mode=mode)(1 + distance), expected, rtol=1e-4)


@every_mode
@pytest.mark.parametrize("parse", [float, np.float64, json.loads])
def test_a_value_that_passes_through_text_is_refused(parse, mode):
    with refused(engine.EscapeError, "Text has no derivative"):
        engine.grad(lambda x: x * parse(f"{x:.12g}"), mode=mode)(1.5)  # here
    assert engine.grad(lambda x: x * parse(f"{x:.1f}"), mode=mode)(1.5) == 1.5


@every_mode
def test_a_log_in_a_database_is_written_once(mode):
    def f(x):
        database.execute("insert into log values (?)", (f"{x[0]:.3f}",))
        return x @ x

    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute("create table log (line)")
        assert_allclose(engine.grad(f, mode=mode)(X), 2 * X)
        assert database.execute("select count(*) from log").fetchone() == (1,)


@every_mode
def test_a_stopped_gradient_is_not_blamed_on_a_search(mode):
    def f(x):
        return x[1] * engine.stop_gradient(x[1]) + 0 * bisected(lambda m: m < x[0])

    assert_allclose(engine.grad(f, mode=mode)(X), [0, X[1], 0, 0])


@every_mode
def test_a_function_that_cannot_be_repeated_may_mask_zeros_and_come_to_rest(mode, tmp_path):
    def loss(x):
        return np.sum(np.where(x - X == 0, 0, (x - X) ** 2)) + 0 * with_friction(x) + x[0]

    def batched(x):
        return next(batches) * loss(x)

    def logged(x):
        with open(tmp_path / "log", "a") as file:
            file.write("called\n")
        return loss(x)

    batches = iter([1.0, 2.0])
    for function in (batched, logged):
        assert_allclose(engine.grad(function, mode=mode)(X), [1, 0, 0, 0])
    assert (list(batches), (tmp_path / "log").read_text()) == ([2], "called\n")
