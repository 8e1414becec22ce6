"""Functions that keep something between calls. One that recognises its last point has no derivative there."""

import hashlib
import math
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adcheck_engine as engine

from .support import MODES, X

ALL_MODES = (*MODES, "source")

IS_UNCHANGED = {
    "array_equal": lambda x, last: np.array_equal(x, last),
    "allclose": lambda x, last: np.allclose(last, x),
    "all": lambda x, last: (x == last).all(),
    "any": lambda x, last: not np.any(x != last),
    "entries": lambda x, last: all(a == b for a, b in zip(x, last, strict=True)),
    "slice": lambda x, last: np.array_equal(x[:2], last[:2]),
    "isclose": lambda x, last: all(math.isclose(a, b) for a, b in zip(x, last, strict=True)),
    "lists": lambda x, last: list(x) == list(last),
    "distance": lambda x, last: np.linalg.norm(x - last) < 1e-12,
    "largest change": lambda x, last: np.abs(last - x).max() == 0,
}


def in_an_attribute(is_unchanged):
    class Objective:
        last = None

        def update(self, x):
            if self.last is None or not is_unchanged(x, self.last):
                self.last, self.cubes = x.copy(), np.sum(x**3)

        def value(self, x):
            self.update(x)
            return self.cubes + np.sum(x)

    return Objective().value


def in_a_closure(is_unchanged):
    last = cubes = None

    def value(x):
        nonlocal last, cubes
        if last is None or not is_unchanged(x, last):
            last, cubes = np.array(x), np.sum(x**3)
        return cubes + np.sum(x)

    return value


def in_a_dict(is_unchanged):
    state = {}

    def value(x):
        if "x" not in state or not is_unchanged(x, state["x"]):
            state.update(x=x * 1, cubes=np.sum(x**3))
        return state["cubes"] + np.sum(x)

    return value


def in_a_default(is_unchanged):
    def value(x, history=[]):  # noqa: B006
        if not history or not is_unchanged(x, history[-1][0]):
            history.append((x.copy(), np.sum(x**3)))
        return history[-1][1] + np.sum(x)

    return value


@pytest.mark.parametrize("mode", ALL_MODES)
@pytest.mark.parametrize("first", ["plain", "traced"])
@pytest.mark.parametrize(
    ("place", "test"),
    [
        *((in_an_attribute, test) for test in IS_UNCHANGED),
        *((p, "all") for p in (in_a_closure, in_a_dict, in_a_default)),
    ],
)
def test_a_remembered_point_is_refused_and_a_new_one_is_not(place, test, first, mode):
    objective = place(IS_UNCHANGED[test])
    gradient = engine.grad(objective, mode=mode)
    (objective if first == "plain" else gradient)(X.copy())
    with pytest.raises(engine.EscapeError, match="from an earlier call"):
        gradient(X.copy())
    assert_allclose(gradient(2 * X), 12 * X**2 + 1)


@pytest.mark.parametrize("mode", ALL_MODES)
@pytest.mark.parametrize(
    "key", [lambda x: tuple(np.round(x, 9)), lambda x: repr(x), lambda x: round(x[0], 9)]
)
def test_a_cache_whose_key_has_no_derivative(key, mode):
    cache = {}

    def objective(x):
        if key(x) not in cache:
            cache[key(x)] = np.sum(x**3)
        return cache[key(x)]

    objective(X)
    with pytest.raises(engine.EscapeError, match="from an earlier call"):
        engine.grad(objective, mode=mode)(X)


class Stepper:
    """Keeps its last state, as a time integrator does, and compares with constants only."""

    def __init__(self):
        self.previous, self.rest = X.copy(), X.copy()

    def residual(self, x):
        change, self.previous = x - self.previous, x.copy()
        return np.sum(change * np.where(x == self.rest, x, 1)) + (x[0] == 0.7)


@pytest.mark.parametrize("mode", ALL_MODES)
def test_state_that_is_only_computed_with_is_constant(mode):
    gradient = engine.grad(Stepper().residual, mode=mode)
    assert_allclose([gradient(X), gradient(X)], [X, X])


@pytest.mark.parametrize("mode", MODES)
def test_a_point_that_is_stored_without_naming_its_place(mode):
    memory = types.SimpleNamespace(last=None, cubes=None)

    def objective(x):
        if not np.array_equal(x, memory.last):
            vars(memory).update(last=x.copy(), cubes=np.sum(x**3))
        return memory.cubes

    gradient = engine.grad(objective, mode=mode)
    gradient(X)
    with pytest.raises(engine.EscapeError, match="from an earlier call"):
        gradient(X)


@pytest.mark.parametrize("mode", ALL_MODES)
def test_a_log_of_rounded_values_is_no_cache(mode):
    log = []

    def objective(x):
        log.append((round(x[0], 3), str(x)))
        return x @ x

    gradient = engine.grad(objective, mode=mode)
    assert_allclose([gradient(X), gradient(X)], [2 * X, 2 * X])


SPELLINGS = {
    "repr of a list": lambda x: repr(x.tolist()),
    "f-string": lambda x: ",".join(f"{v:.12g}" for v in x),
    "percent": lambda x: " ".join("%.8f" % v for v in x),  # noqa: UP031
    "integers": lambda x: tuple((x * 1e9).astype(int)),
}


@pytest.mark.parametrize("mode", ALL_MODES)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_key_that_spells_the_point(spelling, mode):
    cache, key = {}, SPELLINGS[spelling]

    def objective(x):
        if key(x) not in cache:
            cache[key(x)] = np.sum(x**3)
        return cache[key(x)] + np.sum(x)

    gradient = engine.grad(objective, mode=mode)
    for point in (X, X + 1e-7):
        assert_allclose(gradient(point), 3 * point**2 + 1)
    with pytest.raises(engine.EscapeError, match="from an earlier call"):
        gradient(X)


@pytest.mark.parametrize("mode", ALL_MODES)
def test_a_result_that_was_kept_under_any_key(mode):
    cache = {}

    def objective(x):
        key = int(1e6 * np.sum(np.cos(x)))
        if key not in cache:
            cache[key] = np.sum(x**3)
        return -cache[key]

    objective(X)
    with pytest.raises(engine.EscapeError, match="from an earlier call"):
        engine.grad(objective, mode=mode)(X)


@pytest.mark.parametrize("mode", ALL_MODES)
def test_a_penalty_that_is_kept_is_no_cache(mode):
    state = {}

    def objective(x):
        state["last"] = 1e10 if x[0] > 0 else x @ x
        return state["last"]

    gradient = engine.grad(objective, mode=mode)
    assert_allclose([gradient(X), gradient(X)], 0)


@pytest.mark.parametrize("point", [2.0, 0.2, 0.5])
def test_a_table_of_constants_is_no_cache(point):
    table = {}

    def objective(x):
        return x * table.setdefault("stage 2", 1.5) * table.setdefault((500,), 2.5)

    gradient = engine.grad(objective)
    assert_allclose([gradient(point), gradient(point)], 3.75)


UNREADABLE_KEYS = {
    "an integer": lambda x: int(1e6 * np.sum(np.cos(x))),
    "a digest": lambda x: hashlib.md5(repr(x).encode()).hexdigest(),
    "a hash": lambda x: hash(f"{x[0]:.3f}"),
    "a cell": lambda x: int(x[0] // 0.25) + 7,
    "a grid point": lambda x: float(np.floor(x[0] * 8) / 8),
    "bytes": lambda x: engine.stop_gradient(x).tobytes(),
}


class LastKey:
    def __init__(self, key):
        self.key, self.last, self.losses = key, None, []

    def __call__(self, x):
        if (key := self.key(x)) != self.last:
            self.last, self.cubes = key, np.sum(x**3)
        self.losses.append(loss := 2 * self.cubes + np.sum(x))
        return loss


def in_a_table(key):
    state = {"cache": {}}

    def objective(x):
        if key(x) not in state["cache"]:
            state["cache"][key(x)] = types.SimpleNamespace(cubes=x**3)
        state["loss"] = 2 * np.sum(state["cache"][key(x)].cubes) + np.sum(x)
        return state["loss"]

    return objective


@pytest.mark.parametrize("mode", ALL_MODES)
@pytest.mark.parametrize("place", [LastKey, in_a_table])
@pytest.mark.parametrize("key", UNREADABLE_KEYS)
def test_a_cache_under_a_key_that_does_not_spell_the_point(place, key, mode):
    objective = place(UNREADABLE_KEYS[key])
    objective(X)
    gradient = engine.grad(objective, mode=mode)
    with pytest.raises(engine.EscapeError, match="from an earlier call"):
        gradient(X)
    assert_allclose(gradient(2 * X), 24 * X**2 + 1)


@pytest.mark.parametrize("mode", ALL_MODES)
def test_a_first_value_as_a_scale_and_a_best_value_are_no_cache(mode):
    state = {"scale": None, "best": np.inf}

    def objective(x):
        loss = x[int(x[2])] ** 2
        if state["scale"] is None:
            state["scale"] = float(loss)
        state["best"] = min(state["best"], loss)
        return loss / state["scale"]

    objective(X)
    assert_allclose(engine.grad(objective, mode=mode)(X), [0, 0, 2 / X[2], 0])


@pytest.mark.parametrize("mode", ALL_MODES)
def test_a_cache_that_hits_in_part(mode):
    cache = {}

    def objective(x):
        return sum([cache.setdefault(f"{each:.9f}", each**3) for each in x])

    objective(X)
    with pytest.raises(engine.EscapeError, match="from an earlier call"):
        engine.grad(objective, mode=mode)(X * [1, 1, 1, 2])


@pytest.mark.parametrize("mode", ALL_MODES)
def test_constants_under_a_key_that_equals_the_argument(mode):
    table = {}

    def objective(x):
        return x * table.setdefault("dt=0.5", 1.5)

    gradient = engine.grad(objective, mode=mode)
    assert_allclose([gradient(0.5), gradient(0.5)], 1.5)


@pytest.mark.parametrize("mode", ALL_MODES)
def test_constants_that_the_argument_chooses_are_tried_without_a_trace(mode, capsys):
    def run(call):
        weights, log, random = {}, [], np.random.default_rng(0)

        def objective(x):
            if (order := int(4 * x[0])) not in weights:
                weights[order] = np.arange(4.0) + order
            log.append(random.random())
            print("called")
            return weights[order] @ x

        return [call(objective)(X) for _ in range(3)][-1], log, capsys.readouterr().out

    gradient, *effects = run(lambda objective: engine.grad(objective, mode=mode))
    assert_allclose(gradient, [2, 3, 4, 5])
    assert effects == list(run(lambda objective: objective)[1:])


def newton_that_tests_first(z, x):
    while np.abs(residual := z**3 + z - x).max() > 1e-12:
        z = z - residual / (3 * z * z + 1)
    return z


def newton_that_steps_first(z, x):
    while True:
        z = z - (step := (z**3 + z - x) / (3 * z * z + 1))
        if np.linalg.norm(step) < 1e-12:
            return z


def picard(z, x):
    while not np.allclose(z, z := (z + x / (1 + z * z)) / 2, 0, 1e-12):
        pass
    return z


class WarmStarted:
    def __init__(self, iterate):
        self.iterate, self.z = iterate, np.ones(4)

    def __call__(self, x):
        self.z = self.iterate(self.z.copy(), x)
        return np.sum(self.z)


@pytest.mark.parametrize("mode", ALL_MODES)
@pytest.mark.parametrize("iterate", [newton_that_tests_first, newton_that_steps_first, picard])
def test_an_iteration_that_starts_at_its_solution(iterate, mode):
    gradient = engine.grad(WarmStarted(iterate), mode=mode)
    expected = 1 / (3 * newton_that_tests_first(X, X) ** 2 + 1)
    assert_allclose(gradient(X), expected)
    if iterate is newton_that_steps_first:  # one step from a root has the root's derivative
        assert_allclose(gradient(X), expected)
    else:
        with pytest.raises(engine.EscapeError, match="in z from an earlier call"):
            gradient(X)


@pytest.mark.parametrize("mode", ALL_MODES)
@pytest.mark.parametrize("test", ["allclose", "isclose", "distance"])
def test_a_point_that_is_remembered_within_a_tolerance(test, mode):
    objective = in_an_attribute(IS_UNCHANGED[test])
    objective(X)
    with pytest.raises(engine.EscapeError, match="from an earlier call"):
        engine.grad(objective, mode=mode)(X * (1 + 1e-14))


def in_two_lists():
    keys, values = [], []

    def objective(x):
        if (key := "%.9f %.9f" % tuple(x[:2])) not in keys:  # noqa: UP031
            keys.append(key)
            values.append(np.sin(x))
        return values[keys.index(key)] @ x

    return objective


def blind_to_the_scale_of_its_start():
    vector = np.ones(4)

    def objective(x):
        nonlocal vector
        while True:
            last, vector = vector, (np.diag(x**2) + 1) @ vector
            vector = vector / np.linalg.norm(vector)
            if 1 - (last @ vector) ** 2 / (last @ last) < 1e-14:
                return vector[0]

    return objective


@pytest.mark.parametrize("mode", ALL_MODES)
@pytest.mark.parametrize("make", [in_two_lists, blind_to_the_scale_of_its_start])
def test_other_ways_to_remember(make, mode):
    (objective := make())(X)
    with pytest.raises(engine.EscapeError, match="from an earlier call"):
        engine.grad(objective, mode=mode)(X)


def test_source_mode_goes_on_from_what_another_mode_kept():
    stepper = Stepper()
    engine.grad(stepper.residual)(2 * X)
    value, gradient = engine.value_and_grad(stepper.residual, mode="source")(X)
    assert_allclose([value, *gradient], [1 - X @ X, *(0 * X)], atol=1e-12)


@pytest.mark.parametrize("mode", ALL_MODES)
def test_records_are_compared_beside_a_log(mode):
    log = [1.0]

    def objective(x):
        log.append(x[0] if (x[0], "first") < (x[2], "third") else x[2])
        return log[-1]

    assert_allclose(engine.grad(objective, mode=mode)(X), [1, 0, 0, 0])
