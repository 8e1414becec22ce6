"""What holds the numbers: a value's containers, and sparse arrays wherever they appear."""

import shutil
from pathlib import Path

import pytest

LONG = "function: model:f\ninputs: {x: {expr: 'np.linspace(1, 2, 17)'}}\n"
SHORT = "function: model:f\ninputs: {x: [1, 2, 3]}\n"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x**2", "(x**2,)"),
        ("x**2", "list(x**2)"),
        ("x**2", "np.ma.array(x**2)"),
        ("(x, x**2)", "dict(a=x, b=x**2)"),
        ("(x, x**2)", "[x, x**2]"),
        ("(x, x**2)", "(x, x**2, None)"),
        ("((x,), x**2)", "(x, (x**2,))"),
    ],
)
def test_another_container(edited, old, new):
    code = f"f = lambda x: {old}"
    assert "the value came as" in edited(LONG, code)(f"x: {old}", f"x: {new}")[1]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("np.sum(x**2)", "np.array(np.sum(x**2))"),
        ("dict(a=x, b=x**2)", "dict(b=x**2, c=x, log=[], took='3 s')"),
    ],
)
def test_the_same_container(edited, old, new):
    assert edited(LONG, f"f = lambda x: {old}")(old, new) == (0, "")


@pytest.mark.parametrize("more", ["backends: torch", "backends: jax", "against: model:plain"])
def test_a_container_elsewhere(edited, more):
    imports = f"import {more.split()[1]}\n" if "backends" in more else ""
    judge = edited(LONG + more, f"{imports}def f(x): return (x, x**2)\nplain = lambda x: (x, x * x)")
    assert "comes as list(array)" in judge("(x, x**2)", "[x, x**2]")[1]


def test_a_returned_gradient_of_the_wrong_form_may_be_mended(edited):
    judge = edited(SHORT + "gradient: returned", "f = lambda x: (np.sum(x**2), (2 * x, x))")
    assert judge("(2 * x, x)", "2 * x") == (0, "")


CYCLE = """
import scipy.sparse as sp
def cycle(values):
    return sp.csr_array((values, [1, 2, 0], [0, 1, 2, 3]), shape=(3, 3))
"""


@pytest.mark.parametrize("values", ["x**2", "[1.0, 2, 3]", "[1, 2, 3]"])
def test_a_sparse_output(edited, values):
    judge = edited(SHORT, f"{CYCLE}def f(x):\n    A = cycle({values})\n    pass\n    return x**2, A, 7")
    if "x" not in values:  # the engine has no rule for these
        assert judge("pass", "assert A.has_sorted_indices and A.has_canonical_format") == (0, "")
        assert judge("pass", "A.indices, A.indptr = A.indices.astype('i4'), A.indptr.astype('i4')") == (0, "")
    assert "a sparse output moved" in judge("pass", "A = A.T")[1]
    assert "a sparse output moved" in judge("[1, 2, 0]", "[2, 0, 1]")[1]
    assert "float64[3, 4]" in judge("(3, 3)", "(3, 4)")[1].replace("int64", "float64")
    assert "[2] was 7 and is 8" in judge("7", "8")[1]


QUADRATIC = f"""{CYCLE}
A = cycle([1.0, 2, 3])
def f(x, d):
    pass  # function
    return x @ (d["A"] @ x)
def g(x, d):
    gradient = d["A"] @ x + d["A"].T @ x
    pass  # gradient
    return gradient
"""
CONSTANT = "code: from model import cycle, A\ngradient: model:g\nconstants: {d: {expr: 'dict(A=A.copy())'}}"


def test_a_sparse_constant(edited):
    judge = edited(SHORT + CONSTANT, QUADRATIC)
    stored = "sp.csr_array(([0.5, 0, 0.5, 2, 3], [1, 0, 1, 2, 0], [0, 3, 4, 5]), shape=(3, 3))"
    assert judge("cycle([1.0, 2, 3])", stored) == (0, "")
    assert judge("pass  # function", "d['A'].sum_duplicates()") == (0, "")
    said = judge("cycle([1.0, 2, 3])", "cycle([1.0, 2, 3]).T.tocsr()")[1]
    assert said == "the constant `d['A']` is not the recorded one"


def test_a_sparse_constant_that_is_overwritten(edited):
    judge = edited(
        SHORT + CONSTANT.replace("dict(A=A.copy())", "[A.copy()]"),
        f"{CYCLE}A = cycle([1.0, 2, 3])\nf = lambda x, d: np.sum((d[0] @ x) ** 2)\n"
        "def g(x, d):\n    pass\n    return 2 * d[0].T @ (d[0] @ x)",
    )
    assert "the gradient now overwrites a sparse constant" in judge("pass", "d[0].data *= -1")[1]


def test_a_returned_function_is_named_as_left_out(project):
    project.write("a.yaml", "function: 'lambda x: (np.sin(x), lambda g: g * np.cos(x))'\ninputs: {x: [1, 2]}")
    assert "it is a function: the value[1]" in project.adcheck("run", "a.yaml").out


def test_a_record_of_how_sparse_outputs_are_stored(project, gate, record):
    shutil.copytree(Path(__file__).parent / "edition_3", ".", dirs_exist_ok=True)
    suite = Path("suite.yaml").read_text()
    assert gate("suite.yaml", baseline="baseline.json")[0] == 0
    for old, new in [("[1, 2, 0], [0", "[2, 0, 1], [0"), ("x), 7", "x), 8")]:
        changes = gate(project.write("suite.yaml", suite.replace(old, new)), baseline="baseline.json")[1]
        assert any(name == "beside" and "discrete outputs" in said for _, name, said in changes)
    record(project.write("suite.yaml", suite), baseline="baseline.json")
    assert "former" not in Path("baseline.json").read_text()
    assert gate("suite.yaml", baseline="baseline.json") == (0, [])


def test_a_baseline_from_before_leading_axes_were_laid_out(project):
    pytest.importorskip("torch")
    shutil.copytree(Path(__file__).parent / "edition_4", ".", dirs_exist_ok=True)
    done = project.adcheck("run", "suite.yaml", "--baseline", "baseline.json", "--json", "-")
    assert done.code == 0 and "input 0 is transposed in its leading axes" in done.out
