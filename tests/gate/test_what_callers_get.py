"""Changes that no check compares and a caller meets: other entries, another form, overwritten arguments."""

import pytest

MATRIX = "[[2, 0.3, 0.1], [0.3, 1.5, 0.2], [0.1, 0.2, 1]]"
OUTSIDE = "moved where no check compares it"


def structured(structure, claims, value=MATRIX):
    return f"function: model:f\n{claims}\ninputs: {{a: {{value: {value}, structure: {structure}}}}}"


@pytest.mark.parametrize("more", ["", "\nagainst: model:f"])
@pytest.mark.parametrize("size", [3, 12])
def test_entries_outside_a_triangle(edited, size, more):
    judge = edited(
        f"function: model:f\ngradient: model:g{more}\n"
        f"inputs: {{a: {{expr: 'np.tri({size}) + np.eye({size})', structure: lower}}}}",
        """
        def f(a): return np.sum((np.arange(1, len(a) + 1) @ a) ** 2)
        def g(a):
            x = np.arange(1, len(a) + 1)
            return np.tril(2 * np.outer(x, x @ a))
        """,
    )
    assert judge("np.tril(2 * np.outer(x, x @ a))", "np.tril(2 * np.outer(x, x @ a)) + 1e-15") == (0, "")
    assert OUTSIDE in judge("np.tril(", "(")[1]
    assert OUTSIDE in judge("x @ a))", "x @ a)) * a / a")[1]


def test_a_symmetric_gradient_folded_into_one_triangle(edited):
    judge = edited(
        structured("symmetric", "gradient: model:g"),
        "f = lambda a: np.linalg.slogdet(a)[1]\ng = lambda a: np.linalg.inv(a)",
    )
    assert judge("np.linalg.inv(a)", "np.linalg.solve(a, np.eye(3)).T") == (0, "")
    assert OUTSIDE in judge("np.linalg.inv(a)", "np.tril(p := np.linalg.inv(a)) + np.tril(p, -1)")[1]


@pytest.mark.parametrize("backend", ["reverse", "torch"])
def test_an_automatic_gradient_that_moves_to_one_triangle(edited, backend):
    imports = "import torch as xp" if backend == "torch" else "xp = np"
    judge = edited(
        structured("symmetric", f"backends: {backend}"), f"{imports}\nf = lambda a: a[0, 1] * a[1, 0]"
    )
    assert OUTSIDE in judge("a[1, 0]", "a[0, 1]")[1]


@pytest.mark.parametrize(
    ("key", "code"),
    [
        ("hessian", "lambda a: np.diag((6 * a + 0 * UP).ravel())"),
        ("hessp", "lambda a, v: 6 * a * v + 0 * UP * v[0, 0]"),
    ],
)
def test_a_second_derivative_outside_a_structure(edited, key, code):
    judge = edited(
        structured("lower", f"{key}: model:h", "[[2, 0], [0.3, 1.5]]"),
        f"UP = np.eye(2, k=1)\nf = lambda a: np.sum(a**3)\nh = {code}",
    )
    assert OUTSIDE in judge("0 * UP", "UP")[1]


FORMS = "function: model:f\ngradient: model:g\nhessian: model:h\ninputs: {x: [[0.3, 1], [2, -1]]}"
CUBES = """
from scipy import sparse
f = lambda x: np.sum(x**3)
g = lambda x: 3 * x**2
h = lambda x: np.diag(6 * x.ravel())
"""


def test_the_form_of_a_derivative(edited):
    judge = edited(FORMS, CUBES)
    assert judge("3 * x**2", "3 * x * x") == (0, "")
    for old, new, said in [
        ("3 * x**2", "(3 * x**2,)", "comes as tuple(float64[2, 2])"),
        ("3 * x**2", "(3 * x**2).tolist()", "comes as list(2 of list(2 of float64))"),
        ("3 * x**2", "3 * x**2 + 0j", "comes as complex128[2, 2]"),
        (
            "ravel())",
            "ravel()).reshape(2, 2, 2, 2)",
            "came as float64[4, 4], and comes as float64[2, 2, 2, 2]",
        ),
        ("np.diag(6 * x.ravel())", "sparse.csr_array(np.diag(6 * x.ravel()))", "comes as csr_array"),
    ]:
        assert said in judge(old, new)[1]


def test_a_returned_gradient_in_more_precision(edited):
    judge = edited(
        "function: model:f\ngradient: returned\ninputs: {x: {value: [1, 2], dtype: float32}}",
        "f = lambda x: (np.sum(x**2), 2 * x)",
    )
    assert "came as float32[2], and comes as float64[2]" in judge("2 * x", "2 * x.astype(float)")[1]


def test_a_forgotten_real_part(edited):
    judge = edited(FORMS, CUBES.replace("3 * x**2", "(3 * x**2 + 1j).real"))
    assert "now fail" in judge(".real", "")[1]
    judge = edited(FORMS, CUBES.replace("3 * x**2", "3 * x**2 + 1j"))
    assert "its numbers moved" in judge("1j", "2j")[1]
    assert judge(" + 1j", "") == (0, "")


WRITES = """
def f(w, b, d):
    value = np.sum((w - d["y"]) ** 2 + b)
    pass  # function
    return value
def vjp(w, b, d, seed):
    result = 2 * (w - d["y"]) * seed, np.ones(2) * seed
    pass  # vjp
    return result
"""
ARGUMENTS = (
    "function: model:f\ninputs: {w: [0.3, 1], b: [1, 2]}\nconstants: {d: {expr: 'dict(y=np.ones(2))'}}\n"
)


@pytest.mark.parametrize("who", ["function", "vjp"])
def test_an_argument_that_is_newly_overwritten(edited, who):
    judge = edited(ARGUMENTS + "vjp: model:vjp", WRITES)
    assert judge(f"pass  # {who}", "w = w * 2; b += 0.1; b -= 0.1") == (0, "")
    for write, what in [("b *= 2", "input 1"), ("d['y'] -= w", "a constant"), ("d['y'] = w", "a constant")]:
        assert f"the {who} now overwrites {what}" in judge(f"pass  # {who}", write)[1]


def test_one_that_was_overwritten_all_along(edited):
    judge = edited(ARGUMENTS, WRITES.replace("pass  # function", "b *= 2"))
    assert judge("b *= 2", "pass") == (0, "")
    assert judge("f(w, b, d)", "f(b, w, d)") == (0, "")
    assert "overwrites input 0" in judge("b *= 2", "w *= 2")[1]


def test_a_cotangent_that_is_overwritten(edited):
    judge = edited(
        "function: model:f\nvjp: model:vjp\ninputs: {x: [1, 2]}",
        "f = lambda x: 2 * x\nvjp = lambda x, v: 2 * v",
    )
    assert "the vjp now overwrites its seed" in judge("2 * v", "np.multiply(v, 2, out=v)")[1]


def test_a_tensor_that_is_overwritten(edited):
    judge = edited(
        "function: model:f\nbackends: torch\ninputs: {x: [1, 2]}\nconstants: {d: [0.5, 3.0]}",
        "import torch\nf = lambda x, d: x * d.mul(2)",
    )
    assert "the function now overwrites a constant" in judge("mul(", "mul_(")[1]
