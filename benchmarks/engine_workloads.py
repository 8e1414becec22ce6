"""Functions to differentiate, written once for NumPy, autograd and torch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Library(NamedTuple):
    xp: Any
    constant: Callable[[np.ndarray], Any]
    writes_in_place: bool


Problem = tuple[Callable[[Any], Any], np.ndarray]


def draw(seed: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape)


def spring_chain(library: Library) -> Problem:
    """A Python loop over scalars."""

    def energy(position: Any) -> Any:
        total = 0.0
        for k in range(1, 250):
            stretch = position[k] - position[k - 1] - 1
            total = total + 0.5 * stretch**2 + 0.25 * stretch**4 + 0.1 * position[k]
        return total

    return energy, np.arange(250) + 0.1 * draw(0, 250)


def pendulums(library: Library) -> Problem:
    """An integrator's many steps on a short vector."""
    xp = library.xp

    def final_energy(length: Any) -> Any:
        angle, speed, step = 0.3 * length, 0 * length, 0.02
        for _ in range(120):
            half = speed - step / 2 * (xp.sin(angle) / length + 0.05 * speed)
            angle = angle + step * half
            speed = half - step / 2 * (xp.sin(angle) / length + 0.05 * half)
        return xp.sum(speed * speed - xp.cos(angle))

    return final_energy, 2 + 0.2 * draw(1, 12)


def leaky_network(library: Library) -> Problem:
    """A recurrent network with small matrices."""
    xp, signal = library.xp, library.constant(draw(2, 80, 20))

    def loss(weights: Any) -> Any:
        recurrent, incoming, hidden, total = weights[0], weights[1], signal[0], 0.0
        for sample in signal:
            hidden = 0.7 * hidden + 0.3 * xp.tanh(recurrent @ hidden + incoming @ sample)
            total = total + hidden @ sample
        return total

    return loss, draw(3, 2, 20, 20) / 5


def kalman_filter(library: Library) -> Problem:
    """Small products, transposes and solves."""
    xp, constant = library.xp, library.constant
    readings, sensor, noise, identity = map(constant, (draw(16, 40, 2), draw(17, 2, 5), np.eye(2), np.eye(5)))

    def surprise(motion: Any) -> Any:
        mean, spread, total = identity[0], identity, 0.0
        for reading in readings:
            mean, spread = motion @ mean, motion @ spread @ motion.T + 0.1 * identity
            expected, error = sensor @ spread @ sensor.T + noise, reading - sensor @ mean
            gain = xp.linalg.solve(expected, sensor @ spread).T
            mean, spread = mean + gain @ error, spread - gain @ expected @ gain.T
            total = total + error @ xp.linalg.solve(expected, error) + xp.linalg.slogdet(expected)[1]
        return total

    return surprise, 0.3 * draw(18, 5, 5)


def upwind_stencil(library: Library) -> Problem:
    """Slices, `concatenate` and `where`, on a periodic grid."""
    xp = library.xp

    def energy(speed: Any) -> Any:
        for _ in range(50):
            behind, ahead = xp.concatenate([speed[-1:], speed[:-1]]), xp.concatenate([speed[1:], speed[:1]])
            speed = speed - 0.1 * speed * xp.where(speed > 0, speed - behind, ahead - speed)
        return xp.sum(speed**2)

    return energy, draw(19, 80)


def selection(library: Library) -> Problem:
    """So few operations that the cost of one call shows."""
    xp, observed = library.xp, library.constant(draw(4, 48, 32) > 0.2)
    rows = library.constant(np.random.default_rng(5).integers(48, size=90))
    return lambda table: xp.sum(xp.sin(table[rows])) + xp.sum(table[observed] ** 2), draw(6, 48, 32)


def softmax_normaliser(library: Library) -> Problem:
    """A few passes over a vector that fits in no cache."""
    xp = library.xp

    def normaliser(scores: Any) -> Any:
        peak = xp.max(scores)
        return xp.log(xp.mean(xp.exp(scores - peak))) + peak

    return normaliser, draw(7, 1_500_000)


def dense_network(library: Library) -> Problem:
    """Large matrix products."""
    xp, batch, target = library.xp, library.constant(draw(8, 320, 224)), library.constant(draw(9, 320, 224))

    def loss(layers: Any) -> Any:
        activation = batch
        for k in range(2):
            activation = xp.tanh(activation @ layers[k])
        return xp.mean((activation @ layers[2] - target) ** 2)

    return loss, draw(10, 3, 224, 224) / 15


def gaussian_mixture(library: Library) -> Problem:
    xp, points = library.xp, library.constant(draw(11, 1000, 1, 6))

    def log_likelihood(parameters: Any) -> Any:
        means, log_scales, logits = parameters[:, :6], parameters[:, 6:12], parameters[:, 12]
        distances = xp.sum(((points - means) * xp.exp(-log_scales)) ** 2, 2)
        joint = logits - xp.sum(log_scales, 1) - 0.5 * distances
        return xp.mean(xp.log(xp.sum(xp.exp(joint), 1))) - xp.log(xp.sum(xp.exp(logits)))

    return log_likelihood, 0.3 * draw(12, 8, 13)


def heat_stencil(library: Library) -> Problem:
    """Updated in place, except in autograd, which cannot."""
    xp = library.xp

    def spread(start: Any) -> Any:
        heat = start * 1
        for _ in range(60):
            change = 0.2 * (heat[2:] - 2 * heat[1:-1] + heat[:-2])
            if library.writes_in_place:
                heat[1:-1] += change
            else:
                heat = xp.concatenate([heat[:1], heat[1:-1] + change, heat[-1:]])
        return xp.sum(heat**2)

    return spread, draw(13, 2000)


def logistic_regression(library: Library) -> Problem:
    xp, features = library.xp, library.constant(draw(14, 500, 40))
    return lambda w: xp.mean(xp.log1p(xp.exp(features @ w))) + 0.1 * xp.sum(w**4), draw(15, 40) / 6


LOOPS = [spring_chain, pendulums, leaky_network]
LOOPS_OF_OTHER_FUNCTIONS = [kalman_filter, upwind_stencil, heat_stencil]
FEW_OPERATIONS = [selection, softmax_normaliser, dense_network, gaussian_mixture]
GRADIENTS = [*LOOPS, *LOOPS_OF_OTHER_FUNCTIONS, *FEW_OPERATIONS]
HESSIAN_VECTOR_PRODUCTS = [logistic_regression]
