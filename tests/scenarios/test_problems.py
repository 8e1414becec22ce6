"""What a scenario's keys and values become: the problem that the checker is given."""

import textwrap

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from adcheck.scenarios.errors import ScenarioError
from adcheck.scenarios.problems import open_problems


def problems(project, text, backend="reverse"):
    (scenario,) = project.load(text)
    with open_problems(scenario, backend) as found:
        return list(found)


def argument(project, written, section="inputs", more=""):
    (problem,) = problems(project, f"function: np.sin\n{section}:\n  x: {written}\n{more}")
    return problem.arguments[0]


def value(project, written, section="inputs", more=""):
    return argument(project, written, section, more).value


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("1", np.float64(1)),
        ("[1, 2]", np.array([1.0, 2.0])),
        ("[1e-6, 1E3, -.5, +2., 1_000, 010, 0x10]", np.array([0.000001, 1000, -0.5, 2, 1000, 10, 16])),
        ("[.inf, -inf, .nan]", np.array([np.inf, -np.inf, np.nan])),
        ("[[], []]", np.zeros((2, 0))),
        ("{value: [[1], [2]], dtype: float32}", np.array([[1], [2]], np.float32)),
        ("{value: 1, dtype: complex}", np.complex128(1)),
        ("{expr: np.arange(2)}", np.array([0.0, 1.0])),
        ("{expr: 2}", np.float64(2)),
        ("{expr: 'np.array([1j])'}", np.array([1j])),
    ],
)
def test_inputs(project, written, expected):
    assert_array_equal(value(project, written), expected, strict=True)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("1", 1),
        ("1.0", 1.0),
        ("true", True),
        ("no", "no"),
        ("'1'", "1"),
        ("null", None),
        ("[a, b]", ["a", "b"]),
        ("[0, 2]", np.array([0, 2])),
        ("[true, false]", np.array([True, False])),
        ("[[1.5], [2]]", np.array([[1.5], [2.0]])),
        ("[[0], [1, 2]]", [np.array([0]), np.array([1, 2])]),
        ("\n    expr: (0, 1)", (0, 1)),
        ("\n    expr: [np.ones((1, 2)), None]", [np.ones((1, 2)), None]),
        ('\n    expr: {"a": 1,\n           "b": 2.0}', {"a": 1, "b": 2.0}),
        ("{value: {axis: 0}}", {"axis": 0}),
        ("{value: [1, 2], dtype: int8}", np.array([1, 2], np.int8)),
    ],
)
def test_constants_keep_their_type(project, written, expected):
    assert repr(value(project, written, "constants")) == repr(expected)


def test_a_typed_dict_is_a_structure(project):
    expected = {"w": np.array([1.0, 2.0]), "b": np.float64(3), "kind": "relu"}
    assert repr(value(project, "{value: {w: [1, 2], b: 3, kind: relu}}")) == repr(expected)


def test_random_values(project):
    uniform = value(project, "{random: uniform, shape: 500, low: -np.pi, high: -3}")
    assert uniform.shape == (500,) and -np.pi <= uniform.min() < uniform.max() < -3
    assert value(project, "{random: normal, shape: [40, 50], scale: 1e-3}").std() == pytest.approx(1e-3, 0.1)
    assert value(project, "{random: normal}").shape == ()
    assert value(project, "{random: normal, shape: [2], dtype: complex64}").imag.all()
    indices = value(project, "{random: uniform, shape: 99, low: -1, high: 2, dtype: int}", "constants")
    assert set(indices) == {-1, 0, 1}
    assert set(value(project, "{random: normal, shape: 99, dtype: bool}", "constants")) == {False, True}


@pytest.mark.parametrize("shape", ["3", "[3, 3]", "[2, 3, 3]"])
def test_spd(project, shape):
    matrix = value(project, f"{{random: spd, shape: {shape}}}")
    assert_array_equal(matrix, matrix.mT)
    assert matrix.shape[-1] == 3 and np.linalg.eigvalsh(matrix).min() > 0.99


@pytest.mark.parametrize(
    ("structure", "keeps", "distinct"),
    [
        ("symmetric", np.transpose, 6),
        ("lower", np.tril, 6),
        ("upper", np.triu, 6),
        ("diagonal", lambda matrix: np.diag(np.diag(matrix)), 3),
    ],
)
def test_a_random_value_has_its_structure(project, structure, keeps, distinct):
    found = argument(project, f"{{random: normal, shape: [3, 3], structure: {structure}}}")
    assert_array_equal(found.value, keeps(found.value))
    assert (found.structure, len(set(found.value.flat) - {0})) == (structure, distinct)


def test_bounds(project):
    assert argument(project, "{value: 1, bounds: [0, null]}").bounds == (0, None)
    assert argument(project, "{value: 1, bounds: [-inf, np.pi]}").bounds == (-np.inf, np.pi)
    assert_array_equal(argument(project, "{value: [1, 2], bounds: [[0, 1], 3]}").bounds[0], [0, 1])


def test_parameters_reach_shapes_and_dtypes(project):
    found = value(
        project,
        "{random: normal, shape: [n, 2 * n], dtype: kind}",
        more="parameters: {n: [2], kind: [float32]}",
    )
    assert (found.shape, found.dtype) == ((2, 4), np.float32)


POINTS = """
    function: np.sin
    points: 3
    inputs:
      x: {random: normal}
      y: {random: normal}
      z: {expr: np.random.rand()}
"""


def drawn(project, text, backend="reverse"):
    return [{a.name: a.value for a in problem.arguments} for problem in problems(project, text, backend)]


def test_points_differ_from_each_other_but_not_between_runs(project):
    first = drawn(project, POINTS)
    assert len({number for point in first for number in point.values()}) == 9
    assert drawn(project, POINTS, "forward") == first
    assert drawn(project, POINTS + "    seed: 1\n")[0]["x"] != first[0]["x"]
    assert drawn(project, POINTS.replace("      x: {random: normal}\n", ""))[0]["y"] == first[0]["y"]


def test_typed_inputs_are_one_point(project):
    assert len(problems(project, "function: np.sin\npoints: 5\ninputs: {x: 1}")) == 1


def test_data_files(project, tmp_path):
    (tmp_path / "data").mkdir()
    np.save("data/x.npy", np.array([1, 2], ">f4"))
    np.savez("two.npz", a=[1, 2], b=[3, 4])
    assert_array_equal(value(project, r"{file: data\x.npy}"), np.array([1, 2], np.float32), strict=True)
    assert_array_equal(value(project, "{file: two.npz, key: b}"), np.array([3.0, 4.0]), strict=True)
    assert_array_equal(value(project, "{file: two.npz, key: b}", "constants"), np.array([3, 4]), strict=True)


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("{file: two.npz}", "one of the arrays in its file: a, b"),
        ("{file: pickled.npy}", "cannot be read"),
        ("{file: empty.npy}", "cannot be read"),
        ("{expr: np.ones(2) > 0}", "move it to `constants`"),
        ("{expr: dict(a=1)}", "write 2.0 for 2"),
        ("{expr: 1j, dtype: float32}", "would drop its imaginary part"),
        ("{random: uniform, low: 2}", "`low` below `high`"),
        ("{random: normal, shape: 10 ** 12}", "over the limit"),
        ("{random: normal, shape: [2, 3], structure: symmetric}", "cannot be symmetric"),
    ],
)
def test_values_that_turn_out_wrong(project, written, cause):
    np.savez("two.npz", a=[1], b=[2])
    np.save("pickled.npy", np.array([{}]))
    project.write("empty.npy", b"")
    with pytest.raises(ScenarioError, match=f"line 3: `inputs.x` .*{cause}"):
        value(project, written)


@pytest.mark.parametrize(
    ("signature", "keys", "call"),
    [
        ("x, y", "inputs: {y: 1, x: 1}", "x, y"),
        ("a, b", "inputs: {y: 1, x: 1}", "y, x"),
        ("a, b", "constants: {c: 1}\ninputs: {x: 1}", "x, c"),
        ("c, a", "inputs: {x: 1}\nconstants: {c: 1}", "c, x"),
        ("a, ord=2, axis=0", "inputs: {x: 1}\nconstants: {axis: 1}", "x, axis="),
        ("a, *, w", "inputs: {w: 1, x: 1}", "x, w="),
        ("*args", "inputs: {args: 1, x: 1}", "args, x"),
        ("x, **options", "inputs: {x: 1}\nconstants: {c: 1}", "x, c="),
        ("*args", "inputs: {x: 1, w: 1}\nconstants: {dim: 1}\narguments: [x, dim, w]", "x, dim, w"),
        ("*args, **options", "inputs: {x: 1}\nconstants: {c: 1}\narguments: [x]", "x, c="),
        ("a, \u00b5", "inputs: {\u00b5: 1, x: 1}", "x, \u03bc"),
    ],
)
def test_binding(project, signature, keys, call):
    (problem,) = problems(project, f"function: 'lambda {signature}: 0'\n{keys}")
    assert ", ".join(found.name + "=" * found.by_name for found in problem.arguments) == call


@pytest.mark.parametrize(
    "function", ["Times(k)", "model.double", "lib/maths.py:Times(k)", "lib.maths:double", "helpers.py:double"]
)
def test_ways_to_name_a_function(project, function):
    library = textwrap.dedent("""
        def double(x):
            return 2 * x

        def Times(k):
            return lambda x: k * x
    """)
    project.write("lib/maths.py", library)
    project.write("helpers.py", "from lib.maths import *")
    (problem,) = problems(
        project,
        f"""
        parameters: {{k: [2]}}
        code: |
          import helpers as model
          Times = model.Times
        function: {function}
        """,
    )
    assert problem.function(4) == 8


def test_the_other_keys_reach_the_problem(project):
    (problem,) = problems(
        project,
        """
        function: np.sin
        gradient: returned
        hessian: np.cos
        reference: np.tan
        inputs: {x: 1}
        order: 2
        seed: 7
        tolerance: {rtol: 1e-3, atol: 1e-9}
        expect:
          value: {total: 1, parts: [2, [3, 4]]}
          gradient: {x: {expr: 2 * 3}, self.factor: 4}
          rules: [g]
        """,
    )
    assert (problem.derivatives, problem.reference) == ({"gradient": "returned", "hessian": np.cos}, np.tan)
    assert (problem.order, problem.seed, problem.rtol, problem.atol) == (2, 7, 0.001, 1e-9)
    assert (problem.expected_gradient, problem.expected_rules) == ({"x": 6, "self.factor": 4}, ["g"])
    np.testing.assert_equal(problem.expected_value, {"total": 1, "parts": [2, np.array([3, 4])]})
