"""Under `against`, a kernel and its plain version that change together."""

import pytest
from squares import SQUARES

SCORES = """
{imports}
MASK = xp.asarray(np.triu(np.ones((16, 16), bool), 1))
ROW = xp.asarray(np.eye(16, dtype="float32")[3])
def f(x):
    return xp.where(MASK, {mask}, x * 0.25 + 0 * (x - STOP(x)) + 0 * ROW)
"""
IMPORTS = {
    "reverse": "import adcheck\nxp, STOP = np, adcheck.stop_gradient",
    "torch": "import torch as xp\nSTOP = xp.Tensor.detach",
    "jax": "import jax, jax.numpy as xp\nSTOP = jax.lax.stop_gradient",
}


def suite(shape, dtype="float32", backend="reverse"):
    x = f"{{random: normal, shape: {shape}, dtype: {dtype}}}"
    return f"function: model:f\nagainst: 'model:f'\nbackends: {backend}\ninputs: {{x: {x}}}"


@pytest.mark.parametrize(
    ("backend", "mask"), [("reverse", "-1e9"), ("reverse", "-3e38"), ("torch", "-np.inf"), ("jax", "-1e9")]
)
def test_a_mask_hides_nothing(edited, backend, mask):
    judge = edited(suite([16, 16], backend=backend), SCORES.format(imports=IMPORTS[backend], mask=mask))
    assert judge("x * 0.25", "x * 0.1 * 2.5") == (0, "")
    assert "the value moved" in judge("0 * ROW", "0.01 * ROW")[1]
    assert "the gradient moved" in judge("0 * (x -", "0.001 * (x -")[1]


@pytest.mark.parametrize("rows", [4, 80])
def test_the_shape_of_the_value(edited, rows):
    judge = edited(suite([rows, 16]), "f = lambda x: np.sin(x).sum(-1)")
    assert "shape" in judge("-1", "-1, keepdims=True")[1]


@pytest.mark.parametrize("shape", [[2, 4], [20, 30], [200, 120]])
@pytest.mark.parametrize("body", ["x @ W", "np.tanh(x @ W)"])
def test_constants_that_another_machine_rounds_otherwise(edited, shape, body):
    judge = edited(
        suite(shape),
        f"""
        draw = np.random.default_rng(0)
        W = draw.normal(size=({shape[1]}, {shape[1]})).astype("float32") / 8
        W = np.where(draw.random(W.shape) < 0.0, np.nextafter(W, np.float32(9)), W)
        f = lambda x: {body}
        """,
    )
    assert judge("< 0.0", "< 0.3") == (0, "")
    assert judge("/ 8", "/ 8.005")[0] == 1


def test_half_precision_is_watched_more_finely_than_it_rounds(edited):
    judge = edited(suite([8, 10], "float16"), "f = lambda x: np.sin(x) * 1.0")
    assert "the value moved" in judge("1.0", "1.0002")[1]


@pytest.mark.parametrize(("dtype", "fill"), [("float16", "-12"), ("float32", "-20")])
def test_a_mask_that_leaks_less_than_a_rounding(edited, dtype, fill):
    judge = edited(
        suite([16, 16], dtype).replace("'model:f'", "model:plain"),
        """
        def softmax(x, fill):
            e = np.exp(np.where(np.tri(16, dtype=bool), x.astype(np.result_type(x.dtype, "f4")), fill))
            return (e / e.sum(-1, keepdims=True)).astype(x.dtype)
        plain = lambda x: softmax(x, -np.inf)
        f = lambda x: softmax(x, -1e4)
        """,
    )
    assert judge("-1e4", "-1e9") == (0, "")
    code, said = judge("-1e4", fill)
    assert code == 1 and "had 120 exact zeros" in said


@pytest.mark.parametrize("backend", SQUARES)
def test_a_plain_version_that_comes_to_run_a_custom_rule(edited, backend):
    judge = edited(
        suite([8], backend=backend).replace("'model:f'", "model:plain"),
        f"{SQUARES[backend]}def f(x): return square(x)\ndef plain(y): return y * y",
    )
    assert judge("y * y", "y**2") == (0, "")
    assert "a plain version that now runs" in judge("y * y", "square(y)")[1]


def test_a_plain_version_that_comes_to_call_a_kernel_without_a_rule(edited):
    judge = edited(
        suite([8]).replace("'model:f'", "model:plain"), "def f(x): return x * x\ndef plain(y): return y**2"
    )
    assert "now runs the kernel itself" in judge("y**2", "f(y)")[1]
