"""Functions with exact gradients, each hard for a checker in one way, and faults to plant in them.

A family takes a random generator and returns `(f, gradient, x)`. The number beside it is the smallest
relative fault, in an entry of the larger half, that its noise leaves visible; None means that only the
right gradient is tried.
"""

import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

Rng = np.random.Generator
Problem = tuple[Callable[..., Any], Callable[..., Any], np.ndarray]
Family = Callable[[Rng], Problem]

FAMILIES: dict[Family, float | None] = {}
SINGLE = np.float32


def family(finest_fault: float | None) -> Callable[[Family], Family]:
    def register(make: Family) -> Family:
        FAMILIES[make] = finest_fault
        return make

    return register


def softmax(x: np.ndarray) -> np.ndarray:
    grown = np.exp(x - x.max())
    return grown / grown.sum()


def chain(rng: Rng, n: int = 2000) -> Problem:
    """Smooth, well scaled, and as wide as wanted."""
    mass = rng.uniform(0.5, 1.5, n)

    def gradient(x: np.ndarray) -> np.ndarray:
        tension = np.diff(x) / np.sqrt(1 + np.diff(x) ** 2)
        return mass * np.exp(x / 4) / 4 + (np.append(0, tension) - np.append(tension, 0)) / 8

    return (
        lambda x: np.sum(mass * np.exp(x / 4)) + np.sum(np.sqrt(1 + np.diff(x) ** 2)) / 8,
        gradient,
        rng.normal(size=n),
    )


family(1e-5)(chain)


@family(1e-5)
def poisson(rng: Rng) -> Problem:
    design, counts = rng.normal(size=(60, 9)) / 2, rng.poisson(3, 60)
    return (
        lambda w: np.sum(np.exp(design @ w) - counts * (design @ w)),
        lambda w: design.T @ (np.exp(design @ w) - counts),
        rng.normal(size=9) / 2,
    )


def _rescaled(problem: Problem, x: np.ndarray, units: np.ndarray) -> Problem:
    f, gradient, _ = problem
    return lambda y: f(y / units), lambda y: gradient(y / units) / units, x * units


@family(1e-5)
def wild_units(rng: Rng) -> Problem:
    problem = poisson(rng)
    return _rescaled(problem, problem[2], 10 ** rng.uniform(-25, 25, 9))


@family(1e-5)
def wild_units_at_zero(rng: Rng) -> Problem:
    return _rescaled(poisson(rng), np.zeros(9), 10 ** rng.uniform(-25, 25, 9))


@family(1e-5)
def wide_with_wild_units_at_zero(rng: Rng) -> Problem:
    return _rescaled(chain(rng, 300), np.zeros(300), 10 ** rng.uniform(-9, 9, 300))


@family(1e-5)
def almost_zero_inputs(rng: Rng) -> Problem:
    f, gradient, x = poisson(rng)
    return f, gradient, x * 10.0 ** rng.choice([0, -17, -40, -200], 9)


@family(1e-5)
def zero_value_at_zero(rng: Rng) -> Problem:
    """Nothing hints at a scale, and the noise hides in a cancellation."""
    rate = rng.uniform(1, 3, 6)
    return lambda x: np.sum(np.exp(rate * x) - 1), lambda x: rate * np.exp(rate * x), np.zeros(6)


@family(1e-4)
def hidden_cancellation(rng: Rng) -> Problem:
    f, gradient, x = poisson(rng)
    return lambda w: (f(w) + 3e7) - 3e7, gradient, x


@family(1e-2)
def huge_offset(rng: Rng) -> Problem:
    f, gradient, x = poisson(rng)
    return lambda w: f(w) + 1e11, gradient, x


@family(1e-5)
def long_naive_sum(rng: Rng) -> Problem:
    times = rng.uniform(0, 2, (4000, 1))
    return (
        lambda x: np.cumsum(np.exp(-times * x).sum(axis=1))[-1],
        lambda x: -(times * np.exp(-times * x)).sum(axis=0),
        rng.uniform(0.5, 2, 7),
    )


@family(1e-3)
def ill_conditioned(rng: Rng) -> Problem:
    """A Gaussian process likelihood whose matrix has a condition number near 1e9."""
    sites = np.linspace(0, 1, 25)
    gaps, y = (sites[:, None] - sites) ** 2, np.sin(5 * sites) + 1e-4 * rng.normal(size=25)

    def parts(x: np.ndarray) -> list[np.ndarray]:
        kernel = np.exp(x[0] - gaps * np.exp(x[1]))
        return [kernel, -kernel * gaps * np.exp(x[1]), np.exp(x[2]) * np.eye(25)]

    def f(x: np.ndarray) -> float:
        matrix = parts(x)[0] + parts(x)[2]
        return y @ np.linalg.solve(matrix, y) + np.linalg.slogdet(matrix)[1]

    def gradient(x: np.ndarray) -> np.ndarray:
        matrix = parts(x)[0] + parts(x)[2]
        alpha = np.linalg.solve(matrix, y)
        return np.array([np.trace(np.linalg.solve(matrix, part)) - alpha @ part @ alpha for part in parts(x)])

    return f, gradient, np.array([0, 2, -17.5]) + rng.normal(size=3) / 5


@family(1e-4)
def noise_at_every_step(rng: Rng) -> Problem:
    f, gradient, x = poisson(rng)
    return lambda w: f(w) + 1e-8 * (zlib.crc32(w.tobytes()) / 2**32 - 0.5), gradient, x


@family(1e-4)
def slightly_random(rng: Rng) -> Problem:
    f, gradient, x = poisson(rng)
    return lambda w: f(w) + 1e-10 * rng.normal(), gradient, x


@family(1e-3)
def early_stopping_solver(rng: Rng) -> Problem:
    """The number of iterations, and so the value, jumps as the input moves."""

    def solve(x: np.ndarray) -> np.ndarray:
        y = np.zeros_like(x)
        while np.abs((new := x + np.cos(y) / 2) - y).max() > 1e-8:
            y = new
        return new

    return lambda x: np.sum(solve(x)), lambda x: 1 / (1 + np.sin(solve(x)) / 2), rng.normal(size=5)


@family(1e-2)
def rounded_output(rng: Rng) -> Problem:
    f, gradient, x = poisson(rng)
    return lambda w: round(f(w), 5), gradient, x


@family(1e-5)
def saturated(rng: Rng) -> Problem:
    """A third of the entries are far too small to move the output."""
    x = rng.normal(size=12)
    x[:4] -= [35, 60, 200, 900]
    return lambda x: x.max() + np.log(np.sum(np.exp(x - x.max()))), softmax, x


@family(1e-5)
def unused_inputs(rng: Rng) -> Problem:
    f, gradient, x = poisson(rng)
    return lambda w: f(w[:9]), lambda w: np.append(gradient(w[:9]), np.zeros(4)), np.append(x, [0, 0, 1, -3])


@family(1e-5)
def ripple(rng: Rng) -> Problem:
    """Long steps see only the trend, and short ones see a ripple just as steep."""
    return (
        lambda x: np.sum(3 * x + 1e-6 * np.sin(1e6 * x)),
        lambda x: 3 + np.cos(1e6 * x),
        rng.normal(size=6) / 10,
    )


@family(1e-5)
def sharp_gate(rng: Rng) -> Problem:
    edge = rng.uniform(1, 2, 6)
    return (
        lambda x: np.sum(np.tanh(1e7 * (x - edge))),
        lambda x: 1e7 / np.cosh(1e7 * (x - edge)) ** 2,
        edge + rng.normal(size=6) * 1e-7,
    )


@family(1e-5)
def near_a_pole(rng: Rng) -> Problem:
    return lambda x: np.sum(np.tan(x)), lambda x: np.cos(x) ** -2, np.pi / 2 - rng.uniform(1, 3, 5) * 1e-6


@family(1e-5)
def near_a_jump(rng: Rng) -> Problem:
    x = rng.integers(1, 5, 6) + rng.choice([-1, 1], 6) * 10 ** rng.uniform(-10, -6, 6)
    return lambda x: np.sum(np.floor(x) + np.log(x)), lambda x: 1 / x, x


@family(1e-5)
def on_the_edge(rng: Rng) -> Problem:
    def f(x: np.ndarray) -> float:
        if x.min() < 0 or x.max() > 1:
            raise ValueError("not a probability")
        return np.sum(np.exp(x) * np.arange(1, 8))

    return f, lambda x: np.exp(x) * np.arange(1, 8), np.append(rng.uniform(0, 1, 4), [0, 1, 0])


@family(1e-5)
def lasso_at_sparse_point(rng: Rng) -> Problem:
    """Hundreds of entries sit on a kink, with the subgradient 0."""
    f, gradient, x = chain(rng, 500)
    x[rng.random(500) < 0.4] = 0
    return lambda w: f(w) + np.sum(np.abs(w)) / 50, lambda w: gradient(w) + np.sign(w) / 50, x


@family(None)
def shared_tie(rng: Rng) -> Problem:
    x = rng.normal(size=6)
    x[rng.choice(6, 3, replace=False)] = 4
    return np.max, lambda x: (x == x.max()) / np.sum(x == x.max()), x


@family(1e-5)
def clipped(rng: Rng) -> Problem:
    return (
        lambda x: np.sum(np.exp(np.clip(x, -1, 1))),
        lambda x: np.exp(x) * (abs(x) < 1),
        rng.uniform(-1.2, 1.2, 20),
    )


@family(None)
def fitted_exactly(rng: Rng) -> Problem:
    """The value and the gradient are both rounding residue."""
    matrix, target = rng.normal(size=(6, 6)), rng.normal(size=6)
    return (
        lambda x: np.sum((matrix @ x - target) ** 2),
        lambda x: 2 * matrix.T @ (matrix @ x - target),
        np.linalg.solve(matrix, target),
    )


@family(None)
def flat_minimum(rng: Rng) -> Problem:
    centre = rng.normal(size=5)
    return lambda x: 1 + np.sum((x - centre) ** 4), lambda x: 4 * (x - centre) ** 3, centre.copy()


@family(1e-5)
def invariant_direction(rng: Rng) -> Problem:
    """The last input cancels out, so its gradient is rounding residue."""
    score = rng.normal(size=7)

    def gradient(x: np.ndarray) -> np.ndarray:
        share = softmax(x[:7] + x[7])
        inner = share * (score - share @ score)
        return np.append(inner, inner.sum())

    return lambda x: softmax(x[:7] + x[7]) @ score, gradient, rng.normal(size=8)


def _in_dtype(problem: Problem, dtype: type) -> Problem:
    """Casts inside, so that a float64 input gains nothing."""
    f, gradient, x = problem
    return (
        lambda x: dtype(f(x.astype(dtype))),
        lambda x: gradient(x.astype(dtype)).astype(dtype),
        x.astype(dtype),
    )


def _waves(rng: Rng, n: int) -> Problem:
    return lambda x: np.sum(np.sin(x)), np.cos, rng.uniform(-1, 1, n)


@family(1e-2)
def single_precision(rng: Rng) -> Problem:
    return _in_dtype(_waves(rng, 200), SINGLE)


@family(1e-2)
def single_precision_wide(rng: Rng) -> Problem:
    """Too noisy to check as it is, but the function accepts float64."""
    f, gradient, x = _waves(rng, 50_000)
    return lambda x: f(x) + np.sum(x * x), lambda x: gradient(x) + 2 * x, x.astype(SINGLE)


@family(1e-1)
def half_precision(rng: Rng) -> Problem:
    f, gradient, x = _waves(rng, 6)
    return f, gradient, x.astype(np.float16)


@family(1e-2)
def one_term_in_single_precision(rng: Rng) -> Problem:
    f, gradient, x = _waves(rng, 40)
    return lambda x: float(f(x.astype(SINGLE))) + np.sum(np.exp(x)), lambda x: gradient(x) + np.exp(x), x


@family(1e-2)
def single_precision_with_a_penalty(rng: Rng) -> Problem:
    """Fine steps move the penalty alone, so each tread of the staircase has a faint slope."""
    f, gradient, x = poisson(rng)
    return (
        lambda w: float(SINGLE(f(w.astype(SINGLE)) / 60)) + 0.005 * float(w @ w),
        lambda w: gradient(w) / 60 + 0.01 * w,
        x.astype(SINGLE),
    )


def relu_network(rng: Rng, width: int = 16, batch: int = 64, dtype: type = np.float64) -> Problem:
    """Two hidden layers, with the weights in one vector."""
    shapes = [(8, width), (width, width), (width, 1)]
    data, target = rng.normal(size=(batch, 8)).astype(dtype), rng.normal(size=(batch, 1)).astype(dtype)
    edges = np.cumsum([rows * columns for rows, columns in shapes])

    def forward(w: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        weights = [part.reshape(shape) for part, shape in zip(np.split(w, edges[:-1]), shapes, strict=True)]
        first = np.maximum(data @ weights[0], 0)
        second = np.maximum(first @ weights[1], 0)
        return weights, [data, first, second, second @ weights[2] - target]

    def gradient(w: np.ndarray) -> np.ndarray:
        weights, layers = forward(w)
        back, parts = 2 * layers[3] / batch, []
        for depth in (2, 1, 0):
            parts.append((layers[depth].T @ back).ravel())
            back = back @ weights[depth].T * (layers[depth] > 0)
        return np.concatenate(parts[::-1])

    start = np.concatenate([rng.normal(size=rows * columns) * (2 / rows) ** 0.5 for rows, columns in shapes])
    return lambda w: np.mean(forward(w)[1][3] ** 2), gradient, start.astype(dtype)


family(1e-5)(relu_network)


@family(1e-2)
def relu_network_single(rng: Rng) -> Problem:
    return relu_network(rng, dtype=SINGLE)


@family(1e-2)
def relu_network_single_only(rng: Rng) -> Problem:
    return _in_dtype(relu_network_single(rng), SINGLE)


class Case(NamedTuple):
    family: str
    fault: str  # empty for the right gradient
    f: Callable[..., Any]
    gradient: Callable[..., Any]
    x: np.ndarray
    entry: int | None = None  # the wrong one, where there is exactly one


def planted(gradient: Callable[..., Any], factor: float, entry: int | None) -> Callable[..., Any]:
    def wrong(x: np.ndarray) -> np.ndarray:
        result = np.array(gradient(x))
        result[... if entry is None else entry] *= factor
        return result

    return wrong


def cases(make: Family, seed: int) -> Iterator[Case]:
    rng = np.random.default_rng([seed, zlib.crc32(make.__name__.encode())])
    (f, gradient, x), finest = make(rng), FAMILIES[make]
    yield Case(make.__name__, "", f, gradient, x)
    if finest is None:
        return
    sizes = np.abs(gradient(x))
    larger_half = np.flatnonzero((sizes >= np.median(sizes)) & (sizes > 0))
    for fault, factor in {"sign": -1, "zero": 0, "nan": np.nan, "fine": 1 + finest}.items():
        entry = int(rng.choice(larger_half))
        yield Case(make.__name__, fault, f, planted(gradient, factor, entry), x, entry)
    yield Case(make.__name__, "all", f, planted(gradient, 1 + 3 * finest, None), x)
