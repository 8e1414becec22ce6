"""A test that a differentiated value meets exactly is refused only where it spoils the derivative."""

import dataclasses
import functools
import hashlib
import pickle
import shelve
import threading

import numpy as np
import pytest
from numpy.polynomial import Polynomial
from numpy.testing import assert_allclose
from scipy import interpolate, signal, sparse, stats

import adcheck_engine as engine

from .support import MODES, assert_differentiates, differenced

pytestmark = pytest.mark.filterwarnings("ignore::scipy.signal.BadCoefficients")

ALL_MODES = (*MODES, "source")
every_mode = pytest.mark.parametrize("mode", ALL_MODES)
Y = np.array([0.1, 0.5, 0.3, 0.9, 1.2, 1.1])
SYSTEM = ([[-1.0]], [[1.0]], [[1.0]], [[0.0]])

# By the name that the refusal gives: a smooth function, and a point that it treats specially.
SPECIAL = {
    "np.poly1d": (lambda c: np.poly1d(c)(2.0), [0, 0, 0]),
    "np.polymul": (lambda c: np.polyval(np.polymul(c, [1, 2.0]), 2.0), [0, 1, 1]),
    "np.trim_zeros": (lambda c: np.trim_zeros(c).sum(), [0, 1]),
    "Polynomial.__add__": (lambda c: (Polynomial(c) + 1)(2.0), [1, 1, 0]),
    "scipy.signal.bode": (lambda c: signal.bode(([c[0], 1], [1, 2, 1.0]), w=[1.0])[2][0], [0]),
    "scipy.signal.lsim": (lambda x: signal.lsim(SYSTEM, x[0] * np.ones(6), np.arange(6.0))[1].sum(), [0]),
    "scipy.stats.boxcox_llf": (lambda x: stats.boxcox_llf(x[0], Y), [0]),
    "Barycentric": (lambda x: interpolate.BarycentricInterpolator([0, 1, 2.0], [1, 2.0, 0])(x[0]) + 0, [1]),
    "`.data` of a sparse": (lambda x: sparse.csr_array(np.diag(x)).data.sum(), [0, 1]),
    "`.nonzero` of a sparse": (
        lambda x: x[sparse.csr_array((x, ([0, 1], [1, 0]))).nonzero()[0]].sum(),
        [0, 1],
    ),
    "`.indices` of a sparse": (lambda x: x[sparse.csr_array(np.diag(x)).indices].sum(), [0, 1]),
    "np.real_if_close": (lambda x: np.real_if_close(np.exp(1j * x)).imag.sum(), [0, 0]),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", SPECIAL)
def test_a_librarys_special_case_is_refused_by_name_and_a_point_beside_it_is_not(name, mode):
    function, point = SPECIAL[name]
    gradient, point = engine.grad(function, mode=mode), np.array(point, float)
    assert_allclose(gradient(point + 0.3), differenced(function, point + 0.3), rtol=1e-6)
    with pytest.raises(engine.EscapeError, match=f"{name}.*test_ties.py.*special case"):
        gradient(point)


@pytest.mark.parametrize("name", SPECIAL)
def test_source_mode_refuses_them_too(name):
    function, point = SPECIAL[name]
    with pytest.raises(engine.DifferentiationError, match=r"special case|source mode cannot"):
        engine.grad(function, mode="source")(np.array(point, float))


def test_a_compiled_gradient_does_not_hide_a_special_case():
    with pytest.raises(engine.DifferentiationError, match="genextreme"):
        engine.grad(lambda c: stats.genextreme.mean(c), mode="compiled")(0.0)


def test_a_second_derivative_is_confirmed_too():
    with pytest.raises(engine.EscapeError, match="special case"):
        engine.hessian(lambda c: np.poly1d([c**2, 1])(2.0))(0.0)


HARMLESS = {
    "a zero that does not move": lambda x: np.polyval(np.polymul(np.append(0, x + 1), [1, 2.0]), 2.0),
    "a zero without a slope": lambda x: np.poly1d(x[:1] ** 3)(2.0),
    "a zero that is kept": lambda x: (Polynomial(x) + 1)(2.0),
    "the order of a norm": lambda x: np.linalg.norm(Y, ord=x[1]) + np.linalg.norm(Y, ord=x[1] - 1),
    "a product that is real": lambda x: np.real_if_close((x + 1j) * (x - 1j)).sum(),
    "a stored value": lambda x: np.sum(np.sin(x)) * (1 + 0 * (x[1] == np.float64(2))),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_tie_that_does_no_harm_is_differentiated(name):
    assert_differentiates(HARMLESS[name], np.array([0, 2.0]), ALL_MODES, second_order=False)


@every_mode
@pytest.mark.parametrize("is_bounded", [False, True])
def test_a_harmless_tie_beside_chance_and_a_kink_or_a_bound_leaves_no_mark(is_bounded, mode):
    random, calls = np.random.default_rng(1), []

    def f(x):
        calls.append(1)
        if is_bounded and x[2] < 0:
            raise ValueError("outside the domain")
        kink = 0 if is_bounded else abs(x[1])
        return np.polymul(np.append(0, x[0]), [1.0])[0] * random.normal() + kink + np.exp(x[2])

    draws = np.random.default_rng(1).normal(size=2)
    assert_allclose(engine.grad(f, mode=mode)(np.array([1.0, 0, 0])), [draws[0], 0, 1])
    assert (len(calls), random.normal()) == (1, draws[1])


def in_lists():
    keys, values = [], []

    def f(x):
        if x[0] not in keys:
            keys.append(x[0])
            values.append(np.exp(x[0]))
        return values[keys.index(x[0])]

    return f


def in_a_default():
    def f(x, last=[None, None]):  # noqa: B006
        if last[0] != x[0]:
            last[:] = x[0], np.exp(x[0])
        return last[1]

    return f


def kept_by(holder, x, make_key=np.copy, are_equal=np.array_equal):
    if not are_equal(getattr(holder, "key", None), key := make_key(x)):
        holder.key, holder.value = key, np.exp(x[0])
    return holder.value


class Holder:
    pass


@dataclasses.dataclass
class Key:
    number: float


def in_a_thread():
    return functools.partial(kept_by, threading.local())


def in_a_singleton():
    holder = functools.cache(lambda: Holder())
    return lambda x: kept_by(holder(), x)


def under_a_dataclass():
    return functools.partial(kept_by, Holder(), make_key=lambda x: Key(x[0]), are_equal=lambda a, b: a == b)


@every_mode
@pytest.mark.parametrize("make", [in_lists, in_a_default, in_a_thread, in_a_singleton, under_a_dataclass])
def test_a_cache_never_hides_the_derivative_wherever_it_is_kept(make, mode):
    function, x = make(), np.array([1.0])
    gradient = engine.grad(function, mode=mode)
    for point in (x, 2 * x):
        function(point)
        try:
            # A failed recording may have emptied the cache for the call in `reverse` that follows it.
            assert_allclose(gradient(point), np.exp(point))
        except engine.EscapeError as error:
            assert "earlier call" in str(error)


@every_mode
def test_an_update_that_is_skipped_at_the_default_is_refused(mode):
    class Model:
        def __init__(self):
            self.k, self.rate = 1.5, np.exp(1.5)

        def rate_at(self, k):
            if k != self.k:
                self.k, self.rate = k, np.exp(k)
            return self.rate

    gradient = engine.grad(lambda k: Model().rate_at(k), mode=mode)
    assert_allclose(gradient(2.0), np.exp(2))
    with pytest.raises(engine.EscapeError, match="equals a stored one"):
        gradient(1.5)


STIFFNESS = np.array([[4.0, 1], [1, 3]])
HAS_CONVERGED = {
    "a norm": lambda r, load: np.linalg.norm(r) < 1e-12,
    "a loose bound": lambda r, load: not np.abs(r).max() > 1e-3,
    "a bound on the left": lambda r, load: np.float64(1e-20) > r @ r,
    "each entry": lambda r, load: np.all(np.abs(r) <= 1e-10),
    "a relative bound": lambda r, load: np.linalg.norm(r) <= 1e-10 * np.linalg.norm(load),
    "allclose": lambda r, load: np.allclose(r, 0),
}


def newton(load, has_converged=HAS_CONVERGED["a norm"]):
    u = np.zeros(2)
    while not has_converged(r := STIFFNESS @ u + u**3 - load, load):
        u -= np.linalg.solve(STIFFNESS + np.diag(3 * u**2), r)
    return u.sum()


@every_mode
@pytest.mark.parametrize("test", HAS_CONVERGED)
def test_an_iteration_that_starts_at_its_solution_is_refused(test, mode):
    gradient = engine.grad(lambda load: newton(load, HAS_CONVERGED[test]), mode=mode)
    assert_allclose(gradient(Y[2:4]), differenced(newton, Y[2:4]), rtol=1e-2)
    with pytest.raises(engine.EscapeError, match=r"test_ties.py.*ends an iteration"):
        gradient(np.zeros(2))


@every_mode
def test_a_load_below_the_tolerance_is_refused_as_zero_is(mode):
    with pytest.raises(engine.EscapeError, match="ends an iteration"):
        engine.grad(newton, mode=mode)(np.array([1e-14, -1e-30]))


@every_mode
def test_an_iteration_that_ends_at_a_stroke_is_right_or_refused(mode):
    def descent(b):
        u, r = np.zeros(2), b
        while r @ r > 1e-24:
            u = u + (r @ r) / (r @ STIFFNESS @ r) * r
            r = b - STIFFNESS @ u
        return u.sum()

    def linear(b):
        u = np.zeros(2)
        while np.linalg.norm(r := STIFFNESS @ u - b) > 1e-12:
            u -= np.linalg.solve(STIFFNESS, r)
        return u.sum()

    b = np.linalg.eigh(STIFFNESS)[1][:, 0]
    assert_allclose(engine.grad(linear, mode=mode)(b), [2 / 11, 3 / 11])
    with pytest.raises(engine.EscapeError, match="ends an iteration"):
        engine.grad(descent, mode=mode)(b)


@every_mode
def test_a_guard_or_an_iteration_that_converges_takes_no_further_call(mode):
    weights = iter([2.0])

    def guarded(x):
        if not np.allclose(x / x, 1):
            raise ValueError("not finite")
        if abs(x.sum() - 1.2) > 1e-9:
            raise ValueError("not normalised")
        return next(weights) * newton(x)

    assert_allclose(engine.grad(guarded, mode=mode)(Y[2:4]), 2 * differenced(newton, Y[2:4]), rtol=1e-6)


def test_a_tolerance_that_cuts_no_iteration_short_is_still_compiled():
    gradient = engine.grad(lambda x: newton(x) + max(0 * x[0], 1e-12), mode="compiled")
    assert_allclose(gradient(Y[2:4]), differenced(newton, Y[2:4]), rtol=1e-6)
    assert not gradient.fallback_reason


@every_mode
@pytest.mark.parametrize("is_special", [lambda x: x == 0.0, lambda x: abs(x) < 1e-8])
def test_a_case_that_the_user_writes_out_needs_the_right_slope(is_special, mode):
    gradient = engine.grad(lambda x, slope: 1 + slope * x if is_special(x) else np.expm1(x) / x, mode=mode)
    assert gradient(0.0, 0.5) == 0.5
    with pytest.raises(engine.EscapeError, match="special case"):
        gradient(0.0, 0.0)


FILES = {
    "numpy": (lambda x: "%.12g.npy" % x[0], np.save, np.load),  # noqa: UP031
    "pickle": (
        lambda x: hashlib.md5(repr(x).encode()).hexdigest(),
        lambda path, value: path.write_bytes(pickle.dumps(value)),
        lambda path: pickle.loads(path.read_bytes()),
    ),
}


@every_mode
@pytest.mark.parametrize("kind", FILES)
def test_a_cache_on_disk_is_refused(kind, mode, tmp_path):
    name_of, save, load = FILES[kind]

    def f(x):
        if not (path := tmp_path / name_of(x)).exists():
            save(path, np.exp(x))
        return np.sum(load(path) + x)

    f(Y)
    with pytest.raises(engine.EscapeError, match="earlier call"):
        engine.grad(f, mode=mode)(Y)
    assert len(list(tmp_path.iterdir())) == 1


@every_mode
def test_a_cache_on_a_shelf_is_refused(mode, tmp_path):
    def f(x):
        with shelve.open(str(tmp_path / "cache")) as shelf:
            if (key := str(x)) not in shelf:
                shelf[key] = np.sum(x**2)
            return shelf[key]

    f(Y)
    with pytest.raises(engine.EscapeError, match="earlier call"):
        engine.grad(f, mode=mode)(Y)


@every_mode
def test_a_log_may_be_written_to_a_file(mode, tmp_path):
    def f(x):
        line = f"at {x}"
        with open(tmp_path / "log", "a") as log:
            log.write(line)
        return x @ x

    assert_allclose(engine.grad(f, mode=mode)(Y), 2 * Y)


@every_mode
def test_a_file_of_constants_may_be_read_beside_a_log(mode, tmp_path):
    np.save(path := tmp_path / "data.npy", Y)

    def f(x):
        print(f"at {x}")
        return np.load(path) @ x**2

    assert_allclose(engine.grad(f, mode=mode)(Y), 2 * Y**2)
