"""Random chains of operations on 3 by 3 matrices, with shared intermediates, views and writes."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import adcheck_engine as engine

from . import differences
from .programs import Program

# Each gives a matrix of moderate size from those called {a} and {b}. A kink is only met after adding
# `offsets`, since equal entries are common here and a finite difference cannot judge a tie.
STEPS = [
    "{a} * {b}",
    "{a} - {b}.T",
    "{a} / (2 + {b} ** 2)",
    "np.tanh({a}) + np.sinc({b})",
    "np.logaddexp({a}, {b}[0])",
    "{a} @ {b} / 3",
    "np.einsum('ii,jk->kj', {a}, {b}) / 3",
    "np.outer(np.diag({a}), {b}[:, 1])",
    "np.kron({a}, {b})[1::3, ::3]",
    "np.cross({a}, {b})",
    "{a}[[2, 0, 2]] + {b}[::-1]",
    "np.where(I > 0, {a}, {b})",
    "np.where({a} + offsets > 0, np.log1p(np.sqrt({a} + offsets)), {b})",
    "np.sort({a} + offsets, 0)",
    "np.maximum({a} + offsets, {b})",
    "{a} - np.median({b} + offsets, 1, keepdims=True)",
    "np.cumsum({a}, 1) * np.prod(np.cos({b}), 0)",
    "np.cumprod(np.sin({a}), 0)",
    "{a} * np.var({b}, 1) + np.nanmean({b} + holes[:, :3], 0)",
    "np.roll(np.tril({a}), 1) + np.rot90({b})",
    "np.pad({a}, 1, 'reflect')[:3, 2:]",
    "np.vstack([{a}[0], np.diff({b}, axis=0)])",
    "np.convolve({a}.ravel(), {b}[0], 'same').reshape(3, 3)",
    "np.fft.irfft(np.fft.rfft({a}) * np.exp(1j * {b}[:, :2]), 3)",
    "la.solve({a} @ {a}.T + I, {b})",
    "la.cholesky({a} @ {a}.T + I)",
    "la.det(np.sin({a})) * {b}",
    "la.eigvalsh(np.sin({a}) + I * np.array([0, 7, 14])) / 14 * {b}",
    "special.softmax({a}, 1) + special.erf({b})",
    "{a}.T",
    "{a}[::-1]",
    "{a}; {a}[1] = -{b}[:, 2]",
    "{a}; {a}[:, :2] *= np.cos({b}[:, 1:])",
    "{a}; np.fill_diagonal({a}, np.sin({b}[0]))",
    "{a}; np.add.at({a}, ([0, 0, 1], [2, 2, 1]), np.sin({b}[1]))",
]


@st.composite
def sources(draw):
    lines = ["offsets = np.sqrt(np.arange(2.0, 11)).reshape(3, 3) / 0.77 - 3", "y0 = M / 2", "y1 = N / 2"]
    count = draw(st.integers(3, 9))
    for k in range(2, count):
        a, b = (f"y{draw(st.integers(0, k - 1))}" for _ in range(2))
        lines.append(f"y{k} = {draw(st.sampled_from(STEPS)).format(a=a, b=b)}")
    return "; ".join([*lines, f"np.sin(y{count - 1}), np.sin(y{count - 2})"])


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(sources())
def test_the_modes_agree_with_each_other_and_with_differences(source):
    program = Program(source)
    function, point = program.function, program.point()
    with np.errstate(invalid="ignore"):
        differences.check_value(function, point)
        differences.check_first_derivatives(function, point)
        differences.check_compiled(function, point, may_fall_back=True)
        scalar = differences.scalar_of(function, point)
        reverse, forward = (engine.grad(scalar, (0, 1), mode)(*point) for mode in ("reverse", "forward"))
    differences.assert_close(reverse, forward, 1e-12)
