"""NumPy code as people write it."""

import collections
import copy
import functools
import gc
import hashlib
import io
import math
import numbers
import pickle
from concurrent.futures import ThreadPoolExecutor
from math import cos

import numpy as np
import pytest
import scipy.integrate
import scipy.interpolate
import scipy.linalg
import scipy.optimize
import scipy.sparse.linalg
import scipy.spatial
import scipy.stats
from numpy import ones
from numpy.testing import assert_allclose

import adcheck_engine as engine

from . import imported_helpers
from .support import MODES, A, X, assert_differentiates, cases

SPARSE = scipy.sparse.csr_array(A * (A > 0))
Pair = collections.namedtuple("Pair", "first second")
WORKS = []
works = cases(WORKS)


DEFAULTS = {"weights": np.ones(4), "pair": Pair(A, A)}


@works
def writes_into_a_deep_copy(x):
    settings = copy.deepcopy(DEFAULTS)
    settings["weights"][1:] = x[1:]
    settings["pair"].first[0] *= x
    return np.sum(settings["pair"].second ** 2 @ settings["weights"])


@works
def moving_window(x):
    window, total = collections.deque(maxlen=3), 0
    for each in x:
        window.append(each**2)
        total += np.mean(window) * np.array(window)[0] + np.dot(window, window)
    return total


@works
def array_of_scalars(x):
    return np.sum(np.array([[x[0] * x[1], 2], [np.sin(x[2]), x[3]]], dtype=float) ** 3)


@works
def array_of_rows(x):
    return np.sum(np.asarray([x, [1, 2, 3, x[0]], A[0], range(4)]) ** 2 * x)


@works
def conversions_that_copy_or_not(x):
    y = x * 2
    same, other = np.asarray(y), np.array(y)
    y[0] = x[1] ** 2
    return np.sum(same * other) + np.array(x[0], ndmin=2)[0, 0] * np.ascontiguousarray(x[::2])[1]


@works
def filled_arrays(x):
    empty, full, like = np.empty(4), np.full((2, 4), x[0]), np.ones_like(x)
    empty[:] = x**2
    full[1] = empty
    like[2] = x[1]
    eye = np.eye(4)
    eye[0, 1] = x[3]
    return np.sum(full @ eye * like)


@works
def lists_given_to_functions(x):
    terms = [x[0] * x[1], 2.0, x[2]]
    return np.sum(terms) * np.max(terms) + np.dot(terms, terms) + np.exp(terms)[0] + np.add.reduce(terms)


@works
def named_tuple_given_to_functions(x):
    pair = Pair(x[0], x[1] ** 2)
    return np.sum(pair) * (1 + np.argmax(pair)) * np.size(pair)


@works
def lists_given_to_operators(x):
    return np.sum(x * [x[1], 1, 2, 3]) + np.sum([1, x[0], 0, 0] @ x) + np.linalg.norm((x[0], x[1]))


@works
def object_array(x):
    cells = np.empty(2, dtype=object)
    cells[0], cells[1] = x[0] ** 2, x[1]
    return np.sum(cells**2) + np.sum(cells * x[2:])


@works
def from_iterators(x):
    return np.fromiter((v**2 for v in x), float).sum() * math.fsum(v for v in x) + math.prod(x)


@works
def builtins_on_scalars(x):
    first, *rest = x.tolist()
    return (
        sum(rest) * max(x)
        + min(first, 3) ** 2
        + abs(x[1]) * sorted(x)[1]
        + round(first)
        + divmod(x[2], x[3])[1]
    )


@works
def enumeration(x):
    return sum(v * (i + 2 * j) ** v for (i, j), v in np.ndenumerate(x.reshape(2, 2)) if j) + sum(x.flat) ** 2


@works
def math_functions(x):
    a, b, c, d = x
    smooth = math.exp(a) * math.atan2(b, c) + math.log(c, 3) + math.hypot(a, b) + math.pow(c, d) + math.erf(a)
    smooth += math.ldexp(a, 3) * math.modf(c)[0] * math.remainder(c, d)
    return smooth * math.floor(c) + cos(d) * math.lgamma(c) + (0 if math.isnan(a) else math.sqrt(c))


@works
def scalar_conversions(x):
    return float(x[0]) * np.float64(x[1]) + x[2].item() ** 2 + abs(complex(x[3], x[0])) + int(x[2])


@works
def python_floats_keep_their_ways(x):
    a, b = float(x[0]), float(x[2])
    try:
        bonus = a / (b - b)
    except ZeroDivisionError:
        bonus = a * b
    return ((a > 0) + (b > 0)) * a**2 + bonus + b // (a + 0.1)


@works
def type_tests(x):
    checks = [isinstance(x, np.ndarray), type(x) is np.ndarray, isinstance(x[0], float), np.isscalar(x[0])]
    checks += [isinstance(x[0], numbers.Real), not hasattr(x[0], "__len__"), x.dtype == float, np.iterable(x)]
    return sum(checks) * x[0] ** 2


@works
def functions_compared_by_identity(x, activation=np.tanh):
    return np.sum(activation(x)) * (2 if activation is np.tanh else 3)


@works
def class_derived_from_float(x):
    class Metres(float):
        def doubled(self):
            return 2 * self

    return Metres(1.5).doubled() * x[0] ** 2


@works
def formatting(x):
    text = "%.1f" % x[0] + f"{x[1]:.1f}"  # noqa: UP031
    return len(text) * x[0] ** 2


@works
def imported_module(x):
    return np.sum(imported_helpers.rotate(x) ** 2)


@works
def imported_inside(x):
    from math import tan

    from numpy import zeros

    out = zeros(2) + ones(2)
    out[0] = tan(x[0])
    return out @ out


def _imported_by_the_enclosing_function():
    from math import tanh

    def closure_over_import(x):
        return tanh(x[0] * x[1])

    return closure_over_import


works(_imported_by_the_enclosing_function())


class Spring:
    @staticmethod
    def stretch(x):
        return float(x[0]) - cos(x[1])

    @property
    def weights(self):
        return ones(2)

    def energy(self, x):
        weights = self.weights
        weights[0] = self.stretch(x)
        return weights @ weights


works(Spring().energy)


@works
def accumulation(x):
    total, start = np.zeros(4), A[0] * 2
    alias = total
    for k in range(3):
        total += x**k
        start *= x
    return np.sum(alias * start)


def _add_to_diagonal(matrix, entries):
    for k in range(len(matrix)):
        matrix[k, k] += entries[k]
    return matrix


@works
def writes_into_arrays_made_from_constants(x):
    gram, (q, r), columns = A @ A.T, np.linalg.qr(A), [-column for column in A.T]
    gram[0, 0] += x[0]
    q[0], r[1, 1], columns[2][:] = x[:3], x[3], x[1:]
    picked, drawn, summed = A[[0, 2]], np.random.default_rng(0).normal(size=4), (A * 2).reshape(4, 3).T
    picked[0], drawn[1], summed[0] = x, x[2], x**2
    passed = _add_to_diagonal(scipy.linalg.inv(A @ A.T + np.eye(3)), x)
    return np.linalg.det(gram @ q @ passed) + columns[2] @ r @ (picked[0] * drawn * summed[0])


ACTIVATIONS = {"sin": math.sin, "array": np.array}


@works
def functions_as_values(x):
    stored = ACTIVATIONS["sin"](x[0]) + ACTIVATIONS["array"]([x[1], 1]).prod()
    mapped = sum(map(math.exp, x)) + functools.reduce(math.hypot, x) + np.vectorize(math.erf)(x).sum()
    return stored + mapped + functools.partial(math.atan2, 2)(x[2]) + math.hypot(*x) + np.array(object=x)[3]


@works
def questions_about_a_number(x):
    number, entry = float(x[0]), x[1]
    answers = [np.iterable(number), np.iterable(entry), isinstance(entry, collections.abc.Iterable)]
    answers += [
        isinstance(number, collections.abc.Sized),
        hasattr(number, "shape"),
        hasattr(entry, "__iter__"),
    ]
    answers += [
        getattr(number, "ndim", 5),
        type(number) is not float,
        not isinstance(x, collections.abc.Iterable),
    ]
    return sum(answer * 2**k for k, answer in enumerate(answers)) * x[0] ** 2


def _length_or_seven(value):
    try:
        return value.size
    except AttributeError:
        return 7


@works
def attribute_that_only_an_array_has(x):
    return (_length_or_seven(float(x[0])) + 10 * _length_or_seven(x[0]) + 100 * _length_or_seven(x)) * x[
        0
    ] ** 2


@works
def calls_that_hand_their_argument_back(x):
    y = x * 1
    aliases = y.conj(), np.float64(y), y.astype(float, order="C", copy=False), np.diff(y, 0)
    for k, alias in enumerate(aliases):
        alias[k] *= x[k - 1]
    return y @ y


@works
def array_of_transposes(x):
    table = x.reshape(2, 2)
    return np.array([table.T, table.T**2]).ravel("K") @ np.arange(8)


@works
def shape_that_is_set(x):
    weights, y = A[0] * 2, x * x
    weights.shape = y.shape = (2, 2)
    return np.trace(weights @ y)


@works
def constants_that_must_be_real_arrays(x):
    row, matrix = A[0] * 2, SPARSE.copy()
    matrix.data = matrix.data * 2
    sizes = hashlib.md5(row).digest()[0] + len(bytes(row)) + io.BytesIO().write(row) + (row.base is None)
    return (sizes + scipy.sparse.linalg.norm(matrix) + matrix.tocsc().max()) * x[0] ** 2


@works
def memory_orders(x):
    table, ranks = x.reshape(2, 2), np.arange(4.0)
    laid_out = np.add(table, 1, order="F").ravel("K") * np.sin(table.T, order="C").reshape(-1, order="A")
    return laid_out @ ranks + np.broadcast_to(x[:2], (2, 2)).ravel("K") ** 2 @ ranks


@works
def rare_arguments(x):
    table = x.reshape(2, 2)
    return np.vecdot(table, table, axis=0, keepdims=True)[0, 1] * table.clip(-1, 1, np.zeros((2, 2))).sum()


@works
def polynomial_classes(x):
    p = np.polynomial.Polynomial(x)
    return (p * p + 1).deriv()(0.3) + np.polynomial.Chebyshev([1, 2, 3])(x).sum()


@works
def out_arguments(x):
    out, product = np.ones(4), np.empty(3)
    np.multiply(x, x, out=out, where=x > 0)
    np.sin(out, out)
    np.matmul(A, out, out=product)
    return np.sum(product**2)


@works
def out_given_by_position(x):
    product, sums = np.empty(3), np.empty(4)
    np.dot(A, x, product)
    x.cumsum(0, None, sums)
    return product @ np.clip(sums, -1, 1, sums)[1:]


@works
def real_and_imaginary_parts(x):
    z = np.zeros(4, complex)
    imag = z.imag
    z.real = x
    z.imag[1:] = x[:3] ** 2
    z[::2].real *= x[3]
    np.add.at(z.imag, [0, 0], x[:2])
    return np.sum(np.abs(z) * imag) + float(x[0]).real * complex(x[1], x[2]).conjugate().imag


@works
def casts_to_object(x):
    return x.astype(object).sum() * np.asarray(x, dtype=object)[1]


@works
def array_api(x):
    return x.__array_namespace__().sum(x.astype("f8", subok=False).view(np.ndarray) ** 2)


@works
def constant_written_to_after_a_library_is_done_with_it(x):
    start = np.ones(2)
    end = scipy.integrate.solve_ivp(lambda t, y: -y, (0, 1), start).y[0, -1]
    start[0] = x[0]
    return end * start @ start


@works
def add_at(x):
    bins = np.zeros(3)
    np.add.at(bins, [0, 2, 0, 0], x**2)
    bins[[1, 1]] += x[:2]
    return np.sum(bins**2)


@works
def swapping(x):
    y = x * x
    y[0], y[1] = y[1], y[0]
    y[[2, 3]] = y[[3, 2]]
    y[1:] = y[:-1]
    return y @ x


@works
def write_to_the_argument(x):
    x[0] = x[1] * x[2]
    x *= x
    return np.sum(x)


@works
def view_made_before_the_write(x):
    matrix = np.zeros((2, 2))
    row, flat, flipped = matrix[0], matrix.reshape(-1), matrix.T
    matrix[0, 1] = x[0]
    flat[2:] = x[1:3]
    flipped[0] *= x[3]
    matrix.flat[::3] = [x[1]]
    return row[1] * np.sum(flat**2) + np.sum(flipped @ matrix)


@works
def constants_overwritten_after_use(x):
    scale, index, mask = A[0] * 1, np.array([0, 1]), A[0] > 0
    total = np.sum(scale * x**2) + np.sum(x[index] ** 3) + np.sum(np.where(mask, x, 0) ** 2)
    scale[:], index[:], mask[:] = 5, 3, False
    return total + np.sum(scale * x) + x[index].sum()


@works
def large_constant_overwritten_after_use(x):
    matrix = np.cos(np.arange(8000)).reshape(-1, 4) + A[0]
    first = np.mean((matrix @ x) ** 2)
    matrix[7] = 50
    return first * np.mean(matrix @ x)


@works
def large_constant_whose_zeros_change_sign(x):
    zeros = np.arange(5000) * 0.0
    first = np.mean(np.copysign(x[0], zeros))
    zeros *= -1
    return first * np.mean(np.copysign(x[1], zeros))


@works
def large_constants_that_start_at_one_address(x):
    table = np.arange(6000) / 6000
    return np.mean(table * x[0]) * np.mean(table[:5000] * x[1])


@works
def sparse_matrix_overwritten_after_use(x):
    matrix = SPARSE.copy()
    product = matrix @ x
    matrix.data[:] = 7
    return product @ product


@works
def write_to_a_sum_whose_tangent_is_its_operand_s(x):
    shifted = x + 1
    shifted[0] = 5
    return shifted @ x


@works
def copy_asked_for_by_enum(x):
    y = x * 2
    copied = np.array(y, copy=np._CopyMode.ALWAYS)
    copied[0] = 0
    return y @ y + np.array(copied, copy=np._CopyMode.IF_NEEDED)[1]


@works
def object_array_inside_a_list(x):
    cells = np.empty(2, dtype=object)
    cells[0], cells[1] = x[1], x[0]
    return x[np.argmax([cells])] ** 2


@works
def copies(x):
    shallow, deep = copy.copy(x), copy.deepcopy({"x": x})["x"]
    shallow[0], deep[1] = 0, x[0] ** 2
    return np.sum(x * shallow * deep)


@works
def dot_method_of_a_constant(x):
    return A.dot(x).dot(A.dot(x**2)) + A.T.dot(A).dot(x)[0] + np.arange(3).searchsorted(x[0])


@works
def copy_of_a_constant(x):
    copied, cast, flat = A.copy(), (A[0] > 0).astype(float), A.flatten()
    copied[0], cast[1], flat[:2] = x, x[0], x[2:]
    return np.sum((copied @ cast) ** 2) + flat @ flat


@works
def sparse_products(x):
    old_style = scipy.sparse.coo_matrix(SPARSE)
    y = SPARSE @ x + SPARSE.dot(x**2) + old_style * x + x @ SPARSE.T
    return y @ y + np.sum((SPARSE @ np.outer(x, x)) ** 2)


_huber = np.vectorize(lambda v, width=1.0: v * v / 2 if abs(v) < width else width * math.sqrt(abs(v)))


@works
def vectorized(x):
    low, high = np.vectorize(lambda a, b: (min(a, b), max(a, b)))(x[:, None], x[:2] ** 2)
    return np.sum(_huber(x) * _huber(x, width=x[2] / 2)) + np.sum(low * high**2)


@works
def index_tricks(x):
    return np.sum(np.r_[0, x, x[0] ** 2, 1:3] ** 2) + np.sum(np.c_[x, x**2, A[0]] ** 3)


@works
def library_written_in_numpy(x):
    polynomial = np.polynomial.polynomial.polyval(x, x[:3]) + np.polynomial.legendre.legval(0.3, x)
    return scipy.optimize.rosen(x) + scipy.integrate.trapezoid(x**2) + np.sum(polynomial)


@works
def constants_handed_to_libraries(x):
    matrix, grid = np.array([[4.0, 1.0], [1.0, 3.0]]), np.linspace(0, 1, 5)
    factor = scipy.linalg.cho_factor(matrix)
    results = [
        scipy.linalg.expm(matrix),
        scipy.linalg.cho_solve(factor, np.ones(2)),
        scipy.linalg.toeplitz(grid),
        scipy.linalg.block_diag(matrix, np.eye(2)),
        scipy.interpolate.CubicSpline(grid, np.sin(grid))(grid[1:] / 2),
        scipy.interpolate.interp1d(grid, grid**2)(0.3),
        scipy.spatial.distance.cdist(matrix, matrix),
        scipy.spatial.KDTree(matrix).query(np.zeros(2))[0],
        scipy.stats.norm.logpdf(grid, scale=np.ones(5)),
        scipy.sparse.diags([grid], [0]).toarray(),
        scipy.sparse.csr_array(matrix) @ np.ones(2),
        scipy.optimize.minimize(lambda v: np.sum((v - np.array([1.0, 2.0])) ** 2), np.zeros(2)).x,
        scipy.integrate.solve_ivp(lambda t, y: np.array([y[1], -y[0]]), (0, 1), np.ones(2)).y[:, -1],
        np.random.default_rng(0).multivariate_normal(np.zeros(2), matrix),
        np.random.default_rng(0).choice(grid, p=np.full(5, 0.2)),
        pickle.loads(pickle.dumps(grid)),
    ]
    return sum(np.sum(result) for result in results) * x[0] ** 2


@works
def threads(x):
    with ThreadPoolExecutor(2) as pool:
        return sum(pool.map(lambda v: np.sin(v) * x[0], x))


@works
def unused_entries_that_are_not_finite(x):
    return np.sum(np.where(x > 0, np.sqrt(x), x**2)) + np.log(x)[2] + np.sum((x / [1, 0, 2, 0])[::2] ** 2)


@pytest.mark.parametrize("function", WORKS)
def test_works(function):
    assert_differentiates(function, second_order=function is not constants_handed_to_libraries)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_slope_of_tanh_keeps_its_digits_on_a_long_array(dtype):
    x = np.linspace(-25, 25, 1000)
    slopes = engine.grad(lambda x: np.sum(np.tanh(x)))(x.astype(dtype))
    assert_allclose(slopes, np.cosh(x) ** -2, rtol=1e-4 if dtype is np.float32 else 1e-11)


def test_a_math_function_can_be_differentiated_itself():
    assert engine.grad(math.sin)(1.0) == math.cos(1.0)


@pytest.mark.parametrize("mode", MODES)
def test_a_computed_zero_does_not_hide_an_infinity(mode):
    assert np.isnan(engine.grad(lambda x: np.sqrt(x) ** 2, mode=mode)(0.0))


@pytest.mark.parametrize("mode", MODES)
def test_a_copy_of_a_constant_argument_can_be_written_to(mode):
    def f(x, template):
        filled = template.copy()
        filled[0] = x[0] ** 2
        return template.dot(x) + filled.sum()

    assert_allclose(engine.grad(f, mode=mode)(X, A[0]), A[0] + [2 * X[0], 0, 0, 0])


def test_a_library_s_leftovers_in_a_cycle_do_not_prevent_a_write():
    def f(x):
        entries = np.ones(4)
        leftovers = [scipy.sparse.csr_array((entries, range(4), range(5)))]
        leftovers.append(leftovers)
        del leftovers
        entries[:] = x
        return entries @ entries

    gc.disable()
    try:
        assert_allclose(engine.grad(f)(X), 2 * X)
    finally:
        gc.enable()


@pytest.mark.parametrize("mode", [*MODES, "source"])
def test_an_array_made_from_a_constant_argument_can_be_written_to(mode):
    def f(v, template):
        y = template * 1.0
        y[1] = v
        return y @ y

    assert engine.grad(f, mode=mode)(3.0, A[0]) == 6


@pytest.mark.parametrize("options", [{}, {"cache": True}, {"otypes": [float]}])
def test_vectorize_calls_its_function_as_often_as_numpy_does(options):
    def squares_seen(x):
        seen = []
        np.vectorize(lambda v: seen.append(v * v) or v, **options)(x)
        return sum(seen)

    assert_differentiates(squares_seen)
