"""Fused kernels with their plain implementations, for torch, JAX and NumPy.

A kernel is opaque NumPy code. It computes in float32, rounds with `low` what a GPU kernel would store or feed
to a matrix product, and returns its value and its pullback. A plain version takes the framework's `ops`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    name: str
    kernel: Callable
    plain: Callable
    inputs: Callable  # (rng, rows, width) -> arrays


def total(a):
    return a.reshape(-1, a.shape[-1]).sum(0)


def layer_norm(low, x, gain, shift):
    centred = x - x.mean(-1, keepdims=True)
    inverse = 1 / np.sqrt((centred**2).mean(-1, keepdims=True) + 1e-5)
    unit = centred * inverse

    def pullback(dy):
        g = dy * gain
        dx = (g - g.mean(-1, keepdims=True) - unit * (g * unit).mean(-1, keepdims=True)) * inverse
        return dx, total(dy * unit), total(dy)

    return unit * gain + shift, pullback


def plain_layer_norm(ops, x, gain, shift):
    wide = ops.single(x)
    centred = wide - wide.mean(axis=-1, keepdims=True)
    unit = centred / ops.xp.sqrt((centred**2).mean(axis=-1, keepdims=True) + 1e-5)
    return ops.like(unit, x) * gain + shift


def normalised(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def softmax(low, x):
    y = low(normalised(x))
    return y, lambda dy: (y * (dy - (dy * y).sum(-1, keepdims=True)),)


def swiglu(low, a, b):
    gate = 1 / (1 + np.exp(-a))
    return low(a * gate) * b, lambda dy: (dy * b * gate * (1 + a * (1 - gate)), dy * low(a * gate))


def tanh(low, x):
    y = low(np.tanh(x))
    return y, lambda dy: (dy * (1 - y * y),)


def attention(low, q, k, v):
    scale = np.float32(q.shape[-1] ** -0.5)
    p = normalised(q @ k.mT * scale)
    out = low(low(p) @ v)

    def pullback(dy):
        ds = low(p * (dy @ v.mT - (dy * out).sum(-1, keepdims=True)))
        return ds @ k * scale, ds.mT @ q * scale, low(p).mT @ dy

    return out, pullback


def plain_attention(ops, q, k, v):
    return ops.like(ops.softmax(ops.single(q @ k.mT) * q.shape[-1] ** -0.5), q) @ v


def linear_relu(low, x, w):
    z = x @ w
    return np.maximum(z, 0), lambda dy: (dy * (z > 0) @ w.T, x.T @ (dy * (z > 0)))


def perceptron(low, x, first, second):
    """The hidden layer is rounded, so the second ReLU now and then takes the other side."""
    hidden = low(np.maximum(x @ first, 0))
    z = hidden @ second

    def pullback(dy):
        dz = dy * (z > 0)
        dh = low(dz @ second.T * (hidden > 0))
        return dh @ first.T, x.T @ dh, hidden.T @ dz

    return np.maximum(z, 0), pullback


def row_maximum(low, x, w):
    z = x * w
    picked = z == z.max(-1, keepdims=True)
    share = picked / picked.sum(-1, keepdims=True, dtype=np.float32)
    return z.max(-1), lambda dy: (dy[:, None] * share * w, total(dy[:, None] * share * x))


def moving_average(low, x, rate):
    states, state = np.empty_like(x), 0 * x[0]
    for t, row in enumerate(x):
        states[t] = state = state + rate * (row - state)
    stored = np.concatenate([0 * x[:1], low(states)[:-1]])

    def pullback(dy):
        carried, carry = np.empty_like(x), 0
        for t in reversed(range(len(x))):
            carried[t] = carry = dy[t] + carry * (1 - rate)
        return carried * rate, total(carried * (x - stored))

    return states, pullback


def plain_moving_average(ops, x, rate):
    wide, rate, states = ops.single(x), ops.single(rate), [0]
    for t in range(x.shape[0]):
        states.append(states[-1] + rate * (wide[t] - states[-1]))
    return ops.like(ops.xp.stack(states[1:]), x)


def entropy(low, x):
    p = normalised(x)
    each = -(p * np.log(p)).sum(-1, keepdims=True)
    return each.mean(), lambda dy: (-p * (np.log(p) + each) * dy / len(x),)


def plain_entropy(ops, x):
    p = ops.softmax(ops.single(x))
    return -(p * ops.xp.log(p)).sum(axis=-1).mean()


def softplus(low, x, scale):
    z = x * scale
    slope = 1 / (1 + np.exp(-z))
    return np.logaddexp(0, z), lambda dy: (dy * slope * scale, (dy * slope * x).sum())


def matrices(*offsets, spread=1.0):
    return lambda rng, n, d: [offset + spread * rng.normal(size=(n, d)) for offset in offsets]


def norm_inputs(offset):
    return lambda rng, n, d: [
        offset + rng.normal(size=(n, d)),
        1 + rng.normal(size=d) / 4,
        rng.normal(size=d),
    ]


def heads(tokens=None, offset=0.0, spread=1.0):
    def inputs(rng, n, d):
        q, k, v = rng.normal(size=(3, 2, tokens or min(n, 200), min(d, 32)))
        return [spread * q, k + offset, v]

    return inputs


def layers(count):
    return lambda rng, n, d: [rng.normal(size=(n, d)), *rng.normal(size=(count, d, d)) / np.sqrt(d)]


def relu(ops, z):
    return ops.xp.where(z > 0, z, 0)


CASES = [
    Case("layer norm", layer_norm, plain_layer_norm, norm_inputs(0)),
    Case("layer norm, offset by 30", layer_norm, plain_layer_norm, norm_inputs(30)),
    Case("softmax", softmax, lambda ops, x: ops.softmax(x), matrices(0)),
    Case("softmax, sharp and offset", softmax, lambda ops, x: ops.softmax(x), matrices(20, spread=4)),
    Case("swiglu", swiglu, lambda ops, a, b: a / (1 + ops.xp.exp(-a)) * b, matrices(0, 0)),
    Case("tanh, offset by 2", tanh, lambda ops, x: ops.xp.tanh(x), matrices(2)),
    Case("attention", attention, plain_attention, heads()),
    Case("attention, one token", attention, plain_attention, heads(tokens=1)),
    Case("attention, two tokens", attention, plain_attention, heads(tokens=2)),
    Case("attention, offset keys", attention, plain_attention, heads(offset=5)),
    Case("attention, sharp", attention, plain_attention, heads(spread=5)),
    Case("linear and relu", linear_relu, lambda ops, x, w: relu(ops, x @ w), layers(1)),
    Case("perceptron", perceptron, lambda ops, x, a, b: relu(ops, relu(ops, x @ a) @ b), layers(2)),
    Case(
        "row maximum",
        row_maximum,
        lambda ops, x, w: ops.xp.amax(x * w, axis=-1),
        lambda *size: norm_inputs(0)(*size)[:2],
    ),
    Case(
        "moving average",
        moving_average,
        plain_moving_average,
        lambda rng, n, d: [rng.normal(size=(min(n, 60), d)), rng.uniform(0.01, 0.5, d)],
    ),
    Case("entropy", entropy, plain_entropy, matrices(0)),
    Case(
        "softplus",
        softplus,
        lambda ops, x, s: ops.xp.log1p(ops.xp.exp(x * s)),
        lambda rng, n, d: [rng.normal(size=(n, d)), rng.uniform(1, 2, ())],
    ),
]
