"""Random indices, shapes, views and writes, against exact Jacobians and plain NumPy."""

import operator

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal

import adcheck_engine as engine

from .support import MODES, assert_differentiates, quick

SHAPES = arrays.array_shapes(min_dims=1, max_dims=3, max_side=3)


def numbers(shape, seed=0):
    return np.random.default_rng(seed).uniform(0.5, 1.5, shape)


@st.composite
def mixed_indices(draw, shape):
    """Slices, integers and arrays side by side, with at most one mask."""
    length = draw(st.integers(1, 4))
    index = []
    for side in shape[: draw(st.integers(1, len(shape)))]:
        position = st.integers(-side, side - 1)
        index.append(draw(st.slices(side) | position | st.lists(position, min_size=length, max_size=length)))
    if not any(isinstance(item, list) for item in index):
        axis = draw(st.integers(0, len(index) - 1))
        index[axis] = draw(arrays.arrays(bool, shape[axis]))
    index.insert(draw(st.integers(0, len(index))), None)
    return tuple(index)


def indices(shape):
    masks = st.integers(0, len(shape)).flatmap(lambda rank: arrays.arrays(bool, shape[:rank]))
    return arrays.basic_indices(shape, allow_newaxis=True) | masks | mixed_indices(shape)


SHAPES_AND_INDICES = SHAPES.flatmap(lambda shape: st.tuples(st.just(shape), indices(shape)))


def assert_jacobian_is_exact(linear, x):
    columns = [linear(unit.reshape(x.shape)) for unit in np.eye(x.size)]
    expected = np.stack(columns, axis=-1).reshape(np.shape(columns[0]) + x.shape)
    for mode in MODES:
        jacobian = engine.jacobian(linear, mode=mode)
        jacobian(x + 1)
        assert_array_equal(jacobian(x), expected, strict=True)


@quick
@given(SHAPES_AND_INDICES)
def test_reading(case):
    shape, index = case
    assert_jacobian_is_exact(lambda x: x[index], numbers(shape))


@quick
@given(SHAPES_AND_INDICES, st.sampled_from([operator.setitem, np.add.at]), st.booleans())
def test_writing(case, write, broadcast):
    shape, index = case
    place = np.zeros(shape)[index].shape
    sources = np.arange(np.prod(place, dtype=int)).reshape(place) % np.prod(shape)

    def written(x):
        y = 2 * x
        write(y, index, x.flat[0] if broadcast else x.ravel()[sources])
        return y

    assert_jacobian_is_exact(written, numbers(shape))


@quick
@given(
    arrays.mutually_broadcastable_shapes(num_shapes=2, max_dims=3, min_side=0, max_side=3),
    st.sampled_from([operator.add, operator.sub, operator.mul, operator.truediv, operator.pow, np.maximum]),
)
def test_broadcasting(shapes, operation):
    left, right = shapes.input_shapes
    split, weights = np.prod(left, dtype=int), numbers(shapes.result_shape, 1)

    def f(x):
        return np.sum(weights * operation(x[1 : split + 1].reshape(left), x[split + 1 :].reshape(right)))

    assert_differentiates(f, numbers(1 + split + np.prod(right, dtype=int)), second_order=False)


VIEWS = [
    *("{}", "{}.T", "{}[::-1]", "{}[1:]", "{}[..., ::2]", "{}[None]", "{}.reshape(-1)", "{}.ravel()"),
    *("{}.T.ravel()", "{}.ravel('K')", "np.asarray({})", "np.ascontiguousarray({})", "np.atleast_1d({}[-1])"),
    *("{}.copy()", "np.array({})", "{}[[0, 0]]", "np.sin({})", "np.zeros_like({})", "np.ones({}.shape)"),
]
WRITES = [
    *(
        "{0}[...] = {1}.flat[0]",
        "{0}[0] = {1}.mean()",
        "{0}[-1] *= np.cos({1}.flat[-1])",
        "{0}[:] = {0}[::-1]",
    ),
    *("{0} += np.sin({1}.sum())", "{0} *= np.cos({0})", "{0}[1:] += {0}[:-1]", "{0}[[0, 0]] -= {1}.flat[0]"),
    *(
        "np.tanh({0}, out={0})",
        "np.add.at({0}, [0, 0], {1}.flat[-1])",
        "{0}[{0} > 1.01] = 0.3",
        "{0}.fill(0.7)",
    ),
    *("{0}[(0,) * {0}.ndim] += {1}[(-1,) * {1}.ndim] ** 2", "total += np.sum({0} ** 2) * {1}.flat[0]"),
]


@st.composite
def programs(draw):
    """The source of a function that writes through views and aliases of traced arrays and constants."""
    live = {"a": numbers((3, 2)), "b": np.ones((2, 3))}
    lines = ["def f(x):", "a, b, total = x * 1, np.ones((2, 3)), 0.0"]
    for step in range(draw(st.integers(2, 12))):
        first, second = (draw(st.sampled_from(sorted(live))) for _ in range(2))
        if draw(st.booleans()):
            lines.append(draw(st.sampled_from(WRITES)).format(first, second))
            continue
        view = draw(st.sampled_from(VIEWS)).format(first)
        if (result := eval(view, {"np": np}, live)).size:
            live[f"v{step}"] = result
            lines.append(f"v{step} = {view}")
    weighted = (f"np.sin({name}.ravel()) @ np.arange(1, {live[name].size + 1})" for name in live)
    return "\n    ".join([*lines, f"return total + {' + '.join(weighted)}"])


@settings(quick, max_examples=200)
@given(programs())
def test_writes_through_views_and_aliases(source):
    namespace = {"np": np}
    exec(source, namespace)
    x = numbers((3, 2))
    assert_differentiates(namespace["f"], x)
    compiled = engine.grad(namespace["f"], mode="compiled")
    for point in (x, x + 1e-3, x + 2e-3):
        assert_allclose(compiled(point), engine.grad(namespace["f"])(point), rtol=1e-12)
        assert not compiled.fallback_reason
