"""The steps of generated programs: each has an exact Jacobian, and slips that people make in writing one.

A maker gets a generator and the vector that will reach the step, and returns None where it does not apply.
A step computes in the precision of its argument.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Rng = np.random.Generator
Map = Callable[[np.ndarray], np.ndarray]


class Step(NamedTuple):
    value: Map
    jacobian: Map
    slips: dict[str, Map]
    curvature: Map | None = None  # each entry's second derivative, for steps that are elementwise or linear


Maker = Callable[[Rng, np.ndarray], Step | None]
STEPS: list[Maker] = []
REDUCTIONS: list[Maker] = []


def step(make: Maker) -> Maker:
    STEPS.append(make)
    return make


def reduction(make: Maker) -> Maker:
    REDUCTIONS.append(make)
    return make


def _entrywise(value: Map, slope: Map, curvature: Map, **slips: Map) -> Step:
    def diagonal(entries: Map) -> Map:
        return lambda v: np.diag((entries(v) + 0 * v).astype(v.dtype))

    return Step(value, diagonal(slope), {name: diagonal(each) for name, each in slips.items()}, curvature)


def _linear(matrix: np.ndarray, **slips: np.ndarray) -> Step:
    def cast(entries: np.ndarray) -> Map:
        return lambda v: entries.astype(v.dtype)

    wrong = {name: cast(each) for name, each in slips.items()}
    return Step(lambda v: cast(matrix)(v) @ v, cast(matrix), wrong, lambda v: np.zeros(len(matrix)))


def _scalar(value: Map, gradient: Map, **slips: Map) -> Step:
    def row(entries: Map) -> Map:
        return lambda v: entries(v).astype(v.dtype)[None]

    return Step(lambda v: value(v)[None], row(gradient), {name: row(each) for name, each in slips.items()})


def _is_clear_of(gaps: np.ndarray, v: np.ndarray) -> bool:
    """Whether every kink is far enough away that rounding cannot put a claim on its other side."""
    return bool(np.abs(gaps).min(initial=np.inf) > 1e-3 * max(np.abs(v).max(), 1))


def _sigmoid(v: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -v))


def _shares(v: np.ndarray) -> np.ndarray:
    return np.exp(v - np.logaddexp.reduce(v))


@step
def exponential(rng: Rng, v: np.ndarray) -> Step | None:
    def half(v: np.ndarray) -> np.ndarray:
        return np.exp(v / 2)

    return _entrywise(half, lambda v: half(v) / 2, lambda v: half(v) / 4, no_inner_slope=half)


@step
def sigmoid(rng: Rng, v: np.ndarray) -> Step | None:
    def slope(v: np.ndarray) -> np.ndarray:
        return _sigmoid(v) * _sigmoid(-v)

    return _entrywise(
        _sigmoid, slope, lambda v: -slope(v) * np.tanh(v / 2), of_the_input=lambda v: v * (1 - v)
    )


@step
def softplus(rng: Rng, v: np.ndarray) -> Step | None:
    return _entrywise(
        lambda v: np.logaddexp(0, v),
        _sigmoid,
        lambda v: _sigmoid(v) * _sigmoid(-v),
        mirrored=lambda v: _sigmoid(-v),
        cut_off=lambda v: _sigmoid(v) * (v > -3),
    )


@step
def root(rng: Rng, v: np.ndarray) -> Step | None:
    if v.min() <= 0:
        return None
    return _entrywise(
        np.sqrt,
        lambda v: 0.5 / np.sqrt(v),
        lambda v: -0.25 * v**-1.5,
        guarded=lambda v: 0.5 / np.sqrt(v + 1e-4),
    )


@step
def lorentzian(rng: Rng, v: np.ndarray) -> Step | None:
    return _entrywise(
        lambda v: 1 / (1 + v * v),
        lambda v: -2 * v / (1 + v * v) ** 2,
        lambda v: (6 * v * v - 2) / (1 + v * v) ** 3,
        not_squared=lambda v: -2 * v / (1 + v * v),
    )


@step
def cube(rng: Rng, v: np.ndarray) -> Step | None:
    return _entrywise(lambda v: v**3, lambda v: 3 * v * v, lambda v: 6 * v, signed=lambda v: 3 * v * abs(v))


@step
def versine(rng: Rng, v: np.ndarray) -> Step | None:
    """Its terms cancel near zero."""
    return _entrywise(lambda v: 1 - np.cos(v), np.sin, np.cos, small_angle=lambda v: v)


@step
def magnitude(rng: Rng, v: np.ndarray) -> Step | None:
    if not _is_clear_of(v, v):
        return None
    return _entrywise(np.abs, np.sign, np.zeros_like, positive_only=lambda v: v > 0)


@step
def clip(rng: Rng, v: np.ndarray) -> Step | None:
    if not _is_clear_of(np.abs(v) - 1, v):
        return None
    return _entrywise(
        lambda v: np.clip(v, -1, 1),
        lambda v: abs(v) < 1,
        np.zeros_like,
        straight_through=np.ones_like,
        one_sided=lambda v: v < 1,
    )


@step
def huber(rng: Rng, v: np.ndarray) -> Step | None:
    if not _is_clear_of(np.abs(v) - 1, v):
        return None
    return _entrywise(
        lambda v: np.where(abs(v) < 1, v * v / 2, abs(v) - 0.5),
        lambda v: np.clip(v, -1, 1),
        lambda v: 1.0 * (abs(v) < 1),
        quadratic_throughout=lambda v: v,
    )


@step
def padding(rng: Rng, v: np.ndarray) -> Step | None:
    """The last entries are ignored."""
    kept = np.arange(len(v)) < max(1, len(v) - rng.integers(1, 4))
    return _linear(
        np.diag(1.0 * kept), forgotten=np.eye(len(v)), one_too_many=np.diag(1.0 * np.r_[True, kept[:-1]])
    )


@step
def convolution(rng: Rng, v: np.ndarray) -> Step | None:
    n, taps = len(v), rng.normal(size=3)
    matrix = sum(tap * np.eye(n, k=k - 1) for k, tap in enumerate(taps))
    wrapped = matrix + taps[2] * np.eye(n, k=1 - n)
    return _linear(matrix, not_flipped=matrix.T, wraps_around=wrapped)


@step
def coupling(rng: Rng, v: np.ndarray) -> Step | None:
    """Weak links beside a strong diagonal."""
    n = len(v)
    links = (rng.random((n, n)) < 1.5 / n) * 10 ** rng.uniform(-7, -1, (n, n))
    row, column = rng.integers(n, size=2)
    links[row, column] = 10 ** rng.uniform(-6, -2)
    flipped = links.copy()
    flipped[row, column] *= -1
    return _linear(np.eye(n) + links, link_flipped=np.eye(n) + flipped, links_dropped=np.eye(n))


@step
def solve(rng: Rng, v: np.ndarray) -> Step | None:
    n = len(v)
    matrix = np.eye(n) + rng.normal(size=(n, n)) / (3 * np.sqrt(n))
    inverse = np.linalg.inv(matrix)
    linear = _linear(inverse, not_transposed=inverse.T, one_iteration=2 * np.eye(n) - matrix)
    return linear._replace(value=lambda v: np.linalg.solve(matrix.astype(v.dtype), v))


@step
def centring(rng: Rng, v: np.ndarray) -> Step | None:
    n = len(v)
    linear = _linear(np.eye(n) - 1 / n, mean_held_fixed=np.eye(n))
    return linear._replace(value=lambda v: v - v.mean()) if n > 1 else None


@step
def root_mean_square(rng: Rng, v: np.ndarray) -> Step | None:
    def size(v: np.ndarray) -> np.ndarray:
        return np.sqrt(np.mean(v * v) + v.dtype.type(1e-3))

    def jacobian(count: int) -> Map:
        return lambda v: np.eye(len(v), dtype=v.dtype) / size(v) - np.outer(v, v) / (count * size(v) ** 3)

    slips = {
        "size_held_fixed": lambda v: np.eye(len(v), dtype=v.dtype) / size(v),
        "count_off_by_one": jacobian(len(v) + 1),
    }
    return Step(lambda v: v / size(v), jacobian(len(v)), slips)


@step
def log_softmax(rng: Rng, v: np.ndarray) -> Step | None:
    def jacobian(v: np.ndarray) -> np.ndarray:
        return np.eye(len(v), dtype=v.dtype) - _shares(v)

    return Step(lambda v: v - np.logaddexp.reduce(v), jacobian, {"transposed": lambda v: jacobian(v).T})


@step
def ordering(rng: Rng, v: np.ndarray) -> Step | None:
    if not _is_clear_of(np.diff(np.sort(v)), v):
        return None

    def jacobian(v: np.ndarray) -> np.ndarray:
        return np.eye(len(v), dtype=v.dtype)[np.argsort(v)]

    return Step(np.sort, jacobian, {"inverse_permutation": lambda v: jacobian(v).T})


@step
def pooling(rng: Rng, v: np.ndarray) -> Step | None:
    if len(v) % 2 or not _is_clear_of(v[::2] - v[1::2], v):
        return None

    def picking(choose: Callable[..., np.ndarray]) -> Map:
        return lambda v: np.eye(len(v), dtype=v.dtype)[
            np.arange(0, len(v), 2) + choose(v.reshape(-1, 2), axis=1)
        ]

    slips = {"by_magnitude": picking(lambda pairs, axis: np.argmax(abs(pairs), axis))}
    return Step(lambda v: v.reshape(-1, 2).max(1), picking(np.argmax), slips)


@step
def recurrence(rng: Rng, v: np.ndarray) -> Step | None:
    """Each entry's effect fades along the sequence."""
    n, decay = len(v), rng.choice([0.3, 0.9])
    lags = np.arange(n)[:, None] - np.arange(n)
    matrix = np.where(lags >= 0, decay ** np.abs(lags), 0)
    return _linear(matrix, truncated=matrix * (lags < 6))


@reduction
def weighted_total(rng: Rng, v: np.ndarray) -> Step | None:
    weights = rng.normal(size=(1, len(v))) * 10 ** rng.uniform(-3, 0, len(v))
    return _linear(weights, last_dropped=weights * (np.arange(len(v)) < len(v) - 1))


@reduction
def length(rng: Rng, v: np.ndarray) -> Step | None:
    if np.linalg.norm(v) < 1e-2:
        return None
    return _scalar(np.linalg.norm, lambda v: v / np.linalg.norm(v), of_the_square=lambda v: 2 * v)


@reduction
def variance(rng: Rng, v: np.ndarray) -> Step | None:
    return _scalar(
        np.var,
        lambda v: 2 * (v - v.mean()) / len(v),
        unbiased=lambda v: 2 * (v - v.mean()) / max(len(v) - 1, 1),
    )


@reduction
def largest(rng: Rng, v: np.ndarray) -> Step | None:
    if not _is_clear_of(np.diff(np.sort(v))[-1:], v):
        return None
    return _scalar(np.max, lambda v: v == v.max(), softened=_shares)


@reduction
def cross_entropy(rng: Rng, v: np.ndarray) -> Step | None:
    label = rng.integers(len(v))
    hot = np.arange(len(v)) == label
    return _scalar(
        lambda v: np.logaddexp.reduce(v) - v[label],
        lambda v: _shares(v) - hot,
        label_only=lambda v: (_shares(v) - 1) * hot,
        smoothed=lambda v: _shares(v) - 0.99 * hot - 0.01 / len(v),
    )
