"""Compares the engine with plain NumPy and with finite differences, which share no code with it."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import adcheck_engine as engine
from adcheck_engine.extend import linearized


def items(value):
    if isinstance(value, tuple | list):
        return [item for each in value for item in items(each)]
    return [value]


def floats(value):
    return [item for item in items(value) if np.result_type(getattr(item, "dtype", type(item))).kind in "fc"]


def random_like(arrays, seed):
    random = np.random.default_rng(seed)

    def draw(array):
        real, imag = random.uniform(-1, 1, (2, *np.shape(array)))
        return np.asarray(real + 1j * imag if np.iscomplexobj(array) else real, np.result_type(array))[()]

    return [draw(array) for array in arrays]


def inner(left, right):
    return sum(np.sum(np.real(np.conj(a) * b)) for a, b in zip(left, right, strict=True))


def moved(point, step, direction):
    return [x + step * d for x, d in zip(point, direction, strict=True)]


def slope(function, point, direction, step=1e-4):
    """The fourth-order central difference of each result."""
    samples = [function(*moved(point, k * step, direction)) for k in (-2, -1, 1, 2)]
    return [(8 * (c - b) - (d - a)) / (12 * step) for a, b, c, d in zip(*samples, strict=True)]


def assert_same_value(got, expected):
    assert type(got) is type(expected)
    if isinstance(expected, tuple | list):
        for pair in zip(got, expected, strict=True):
            assert_same_value(*pair)
    else:
        assert_array_equal(got, expected, strict=True)


def assert_close(got, expected, tolerance):
    for a, b in zip(got, expected, strict=True):
        assert np.shape(a) == np.shape(b)
        scale = max(1, np.max(np.abs(b), initial=0))
        assert_allclose(a, b, rtol=0, atol=tolerance * scale, equal_nan=False)


def copies(point):
    return [x.copy() for x in point]


def check_value(function, point):
    assert_same_value(engine.vjp(function, *point)[0], function(*copies(point)))


def check_first_derivatives(function, point):
    def results(*args):
        return floats(function(*args))

    value, pullback = engine.vjp(results, *point)
    weights = random_like(value, 0)
    gradient = pullback(weights)
    direction = random_like(point, 1)
    expected = slope(results, point, direction)
    assert_close(engine.jvp(results, copies(point), direction)[1], expected, 1e-7)
    assert_close([inner(gradient, direction)], [inner(weights, expected)], 1e-7)


def scalar_of(function, point):
    """A real number that depends on every result, and not linearly, so that cotangents vary too."""
    weights = random_like(floats(function(*copies(point))), 3)
    weights = [np.asarray(w, np.result_type(w, np.float64)) for w in weights]

    def scalar(*args):
        parts = [np.real(w * y) for w, y in zip(weights, floats(function(*args)), strict=True)]
        return sum((np.sum(part + part * part / 8) for part in parts), np.float64(0))

    return scalar


def gradient_of(scalar, point, mode="reverse"):
    return engine.grad(scalar, tuple(range(len(point))), mode)


def check_second_derivatives(function, point):
    scalar = scalar_of(function, point)
    first, second = random_like(point, 4), random_like(point, 5)
    gradient = gradient_of(scalar, point)

    def differenced(*args):
        return slope(lambda *a: [scalar(*a)], args, first, 3e-4)

    def by_reverse(*args):
        return inner(gradient(*args), first)

    def by_forward(*args):
        return engine.jvp(scalar, [np.copy(x) if np.ndim(x) else x for x in args], first)[1]

    expected = slope(differenced, point, second, 3e-4)
    for directional in (by_reverse, by_forward):
        assert_close([engine.jvp(directional, copies(point), second)[1]], expected, 2e-5)
        assert_close([inner(gradient_of(directional, point)(*copies(point)), second)], expected, 2e-5)


def check_single_precision(function, point):
    """The derivatives keep their primals' dtypes, and agree with those in double precision."""
    double = [x.astype(np.result_type(x, np.float64)) for x in point]
    scalar = scalar_of(function, double)
    gradient = gradient_of(scalar, point)(*copies(point))
    assert [g.dtype for g in gradient] == [x.dtype for x in point]
    assert_close(gradient, gradient_of(scalar, point)(*double), 1e-3)
    value, tangent = engine.jvp(lambda *a: floats(function(*a)), copies(point), random_like(point, 6))
    assert [np.result_type(t) for t in tangent] == [np.result_type(y) for y in value]


def check_beside_unused_nan(function, point):
    """A NaN anywhere makes both modes trace which entries are used, and that must lose none."""
    scalar = scalar_of(function, point)

    def with_nan(*args):
        with np.errstate(invalid="ignore"):
            unused = sum(np.sum(np.sqrt(-1 - np.abs(x) ** 2)) for x in args)
        return np.where(False, unused, scalar(*args)), unused

    direction, expected = random_like(point, 8), gradient_of(scalar, point)(*copies(point))
    assert_close(gradient_of(lambda *a: with_nan(*a)[0], point)(*copies(point)), expected, 1e-12)
    assert_close(engine.jvp(with_nan, copies(point), direction)[1][:1], [inner(expected, direction)], 1e-12)


def check_compiled(function, point, may_fall_back=False):
    """Records at one point and replays at others, the last with its entries in another order."""
    scalar = scalar_of(function, point)
    compiled = engine.value_and_grad(scalar, tuple(range(len(point))), "compiled")
    nearby = moved(point, 1e-3, random_like(point, 7))
    for where in (point, nearby, [np.flip(x).copy() for x in nearby]):
        try:
            value, expected = engine.value_and_grad(scalar, tuple(range(len(point))))(*copies(where))
        except (ValueError, IndexError):
            assert where is not point and where is not nearby
            continue
        got_value, got = compiled(*copies(where))
        assert_close([got_value, *got], [value, *expected], 1e-12)
        assert may_fall_back or not compiled.fallback_reason


def check_source(function, point):
    weights = random_like(floats(function(*copies(point))), 9)
    trace = linearized(function, copies(point), "source")
    expected = engine.vjp(lambda *args: floats(function(*args)), *copies(point))[1](weights)
    got = trace.pull([np.asarray(each)[()] for each in weights])
    assert_same_value(trace.value, function(*copies(point)))
    assert_close(
        [np.zeros_like(x) if g is None else g for g, x in zip(got, point, strict=True)], expected, 1e-10
    )
