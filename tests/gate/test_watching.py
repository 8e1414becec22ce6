"""Numbers that are easy to overlook are watched, and an unchanged suite stays green."""

import json
import os
import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest
from squares import SQUARES

GREEN = (0, [])
MODES = ["reverse", "forward", "compiled", "source"]


def model(project, *lines):
    project.write("model.py", "\n".join(["import numpy as np", *lines]))


def is_red(found, words):
    return found[0] == 1 and any(words in message for kind, _, message in found[1] if kind == "regression")


@pytest.mark.parametrize("size", [3, 12, 300])
@pytest.mark.parametrize("own", ["reverse", "forward"])
def test_each_mode_is_held_to_the_numbers_of_another(project, record, gate, own, size):
    """The new term is 0 at the point, so only the gradient moves."""
    project.write(
        "a.yaml", f"function: model:f\nbackends: {own}\ninputs: {{x: {{expr: np.arange({size}.)}}}}"
    )
    model(project, "def f(x):\n    return np.sin(x) + np.sum(x) / 100")
    recorded = record("a.yaml")
    assert [gate("a.yaml", "--backend", mode) for mode in MODES] == [GREEN] * 4
    assert record("a.yaml", "--backend", "compiled") == recorded
    model(project, "def f(x):\n    return np.sin(x) + np.sum(x) / 100 + x[0] / 1000")
    assert all(is_red(gate("a.yaml", "--backend", mode), "the gradient moved") for mode in MODES)
    record("a.yaml", "--backend", "compiled")
    assert [gate("a.yaml", "--backend", mode) for mode in MODES] == [GREEN] * 4


def test_a_mode_that_stands_in_for_a_known_failure(project, record, gate):
    code = "f = adcheck.primitive(lambda x: x * x)\nadcheck.rrule(f)(lambda x: (f(x), lambda dy: (x * dy,)))"
    project.write("a.yaml", json.dumps({"code": code, "inputs": {"x": [1, 2]}}))
    record("a.yaml")
    assert gate("a.yaml", "--backend", "compiled") == GREEN


def test_source_mode_is_held_to_first_derivatives_alone(project, record, gate):
    record(project.write("a.yaml", "function: np.sin\ninputs: {x: 1}\norder: 2"))
    assert gate("a.yaml", "--backend", "source") == GREEN


def test_a_mode_that_fares_worse_can_be_recorded(project, record, gate):
    # Source mode refuses a callback that NumPy calls.
    project.write(
        "a.yaml",
        "function: 'lambda x: np.apply_along_axis(lambda row: row @ row, 0, x)'\ninputs: {x: [[1, 2]]}",
    )
    record("a.yaml")
    assert gate("a.yaml", "--backend", "source")[0] == 1
    record("a.yaml", "--backend", "source")
    record("a.yaml")
    assert gate("a.yaml", "--backend", "source") == gate("a.yaml") == GREEN


@pytest.mark.parametrize(
    ("shape", "entry", "keys"),
    [
        ((150, 150), 1e-12, "jacobian: model:jacobian"),
        ((1500, 700), 1e-5, "jacobian: model:jacobian"),
        ((400, 300), 1e-5, "backends: reverse"),
        ((400, 300), 1e-5, "backends: forward"),
        ((400, 300), 1e-5, "vjp: 'lambda x, v: model.A.T @ v'\ncode: import model"),
    ],
)
def test_one_small_entry_of_a_dense_jacobian(project, record, gate, shape, entry, keys):
    def write(entry, rest="0"):
        draw = f"np.random.default_rng(0).normal(size={shape})"
        lines = [f"A = {draw}", f"A[17, 123] = {entry}", f"A *= 1 + {rest} * np.sin(A * 1e6)"]
        model(project, *lines, "f, jacobian = lambda x: A @ x, lambda x: A")

    point = f"np.sin(np.arange({shape[1]}.) - 123)"
    project.write("a.yaml", f"function: model:f\n{keys}\ninputs: {{x: {{expr: '{point}'}}}}")
    write(entry)
    record("a.yaml")
    assert Path("b.json").stat().st_size < 1_500
    write(entry, "1e-12")  # as another BLAS would, in an ill-conditioned solve
    assert gate("a.yaml") == GREEN
    write(entry * 1.01)
    assert is_red(gate("a.yaml"), "moved: in at least one")


def test_a_drift_of_all_entries_hides_no_small_one(project, record, gate):
    def write(drift=0.0, factor=1.0):
        draw = "A = np.random.default_rng(0).normal(size=(30, 300))"
        moves = f"A += {drift} * np.sin(A * 1e6)\nA[3, 7] = 1e-6 * {factor}"
        model(project, draw, moves, "f = lambda x: A @ x")

    project.write("a.yaml", "function: model:f\nbackends: reverse\ninputs: {x: {random: normal, shape: 300}}")
    write()
    record("a.yaml")
    write(1e-9)
    assert gate("a.yaml") == GREEN
    write(1e-9, 1.01)
    assert is_red(gate("a.yaml"), "the gradient moved")


@pytest.mark.parametrize(
    ("backend", "size"),
    [*((mode, size) for mode in MODES[:2] for size in (2, 6, 40)), ("torch", 6), ("jax", 6)],
)
def test_a_hessian_that_moves_alone(project, record, gate, backend, size):
    if backend not in MODES:
        pytest.importorskip(backend)

    def write(weight):
        function = f"lambda x: xp.sum(xp.sin(x)) * x[1] + {weight} * x[0] ** 2"
        project.write(
            "a.yaml", f"function: '{function}'\ninputs: {{x: {{expr: np.arange({size}.)}}}}\n{keys}"
        )

    keys = f"order: 2\nbackends: {backend}"
    write(1)
    record("a.yaml")
    assert gate("a.yaml") == GREEN
    if backend in MODES:
        assert gate("a.yaml", "--backend", "forward", "--backend", "reverse") == GREEN
    write(1.01)
    assert is_red(gate("a.yaml"), "the hessian moved")


def test_a_hessian_vector_product_that_moves(project, record, gate):
    text = "function: 'lambda x: 1 * x @ x'\nhessp: 'lambda x, v: 2 * 1 * v'\ninputs: {x: [0, 0]}"
    record(project.write("a.yaml", text))
    project.write("a.yaml", text.replace("1 *", "3 *"))
    assert is_red(gate("a.yaml"), "the hessp moved")


ON_ONE = "\ninputs: {x: [1]}"
EXP = "function: np.exp\ninputs: {x: 0}\n"


@pytest.mark.parametrize(
    ("text", "old", "new", "said"),
    [
        ("function: 'lambda x: np.floor(x) + 1'" + ON_ONE, "+ 1", "+ 100", "the value moved"),
        ("function: 'lambda x: x + 1'\ngradient: 'lambda x: x[9]'" + ON_ONE, "+ 1", "+ 2", "the value"),
        ("function: 'lambda x: x + 0'\ninputs: {x: 0.3}", "+ 0", "+ 1e12 * x - 1e12 * x", "the value"),
        ("function: 'lambda x: 0 * x'\ninputs: {x: [1, 2]}", "2]", "3]", "the inputs"),
        ("function: 'lambda x, fast: x'\nconstants: {fast: true}" + ON_ONE, "true", "false", "`fast`"),
        ("function: 'lambda x, how: x'\nconstants: {how: {value: qr}}" + ON_ONE, "qr", "lu", "`how`"),
        ("function: np.sum\ninputs: {x: {value: [[1, 2], [2, 1]]}}", "]]", "]], structure: lower", "inputs"),
        ("function: np.sum\ninputs: {x: {value: [1, 2]}}", "]", "], dtype: float32", "the inputs"),
        (EXP + "gradient: 'lambda x: np.float64(1)'", "64", "32", "less precision"),
        ("function: 'lambda x: x[9]'\nexpect: {raises: IndexError}" + ON_ONE, "Index", "Lookup", "raises"),
        (EXP + "derivative: np.exp\njvp: 'lambda x, t: np.exp(x) * t'", "jvp", "#", "no longer checked"),
        (EXP + "gradient: np.sin\n#hessian: np.sin", "#", "", "the hessian is new"),
        (EXP + "gradient: np.cos\nexpect: {value: 2}", "cos", "sin", "got worse"),
        ("function: 'lambda x: 2 * x'\ninputs: {x: 0}\nexpect: {value: 2}", "2 *", "3 *", "gradient moved"),
        ("function: 'lambda x: 2 * x'\ninputs: {x: 0}\ngradient: np.exp", "2 *", "200 *", "got worse"),
        ("function: 'lambda x, n: x'\nconstants: {n: {expr: '(1, 2)'}}" + ON_ONE, "1, 2", "2, 1", "`n`"),
    ],
)
def test_an_edit_that_keeps_the_status(project, record, gate, text, old, new, said):
    record(project.write("a.yaml", text))
    project.write("a.yaml", text.replace(old, new))
    assert is_red(found := gate("a.yaml"), said), found
    record("a.yaml")
    assert gate("a.yaml") == GREEN


@pytest.mark.parametrize("size", [1, 5000])
def test_a_value_in_half_precision(project, record, gate, size):
    text = (
        f"function: 'lambda x: 1.0 * x * x'\ninputs: {{x: {{random: normal, shape: {size}, dtype: float16}}}}"
    )
    record(project.write("a.yaml", text))
    project.write("a.yaml", text.replace("1.0", "1.03"))
    assert is_red(gate("a.yaml"), "the value moved")


@pytest.mark.parametrize(("option", "key"), [("--tag", "tags"), ("--backend", "backends")])
def test_a_scenario_that_slips_out_of_the_filter(project, record, gate, option, key):
    text = "function: np.exp\nderivative: np.exp\ninputs: {x: 1}\n" + f"{key}: [manual, reverse]"
    for name in ("s/a.yaml", "s/b.yaml"):
        project.write(name, text)
    record("s")
    project.write("s/b.yaml", text.replace("manual, ", ""))
    assert is_red(gate("s", option, "manual"), "that this run selects")
    assert "s/b.yaml::b" in record("s", option, "manual")
    assert gate("s", option, "manual") == gate("s") == GREEN


def test_unseeded_data_is_named_in_the_summary(project, record):
    record(
        project.write(
            "a.yaml",
            "code: import secrets\nfunction: np.sin\ninputs: {x: {expr: secrets.randbits(30) / 1e9}}",
        )
    )
    outcome = project.adcheck("run", "a.yaml", "--baseline", "b.json")
    assert outcome.code == 0 and "unseeded:\n  a.yaml::a" in outcome.out


def test_neither_hashing_nor_threads_nor_jobs_make_a_difference(project):
    project.write(
        "a.yaml",
        """
        code: |
          weights = np.array([ord(name) for name in {*"abcdefgh"}])
          A = np.random.default_rng(0).normal(size=(99, 99))
        scenarios:
          - {name: set, function: "lambda x: weights @ x**2", inputs: {x: {random: normal, shape: 8}}}
          - {name: solve, function: "lambda x: np.linalg.solve(A, x)", inputs: {x: {expr: 'A[0]'}}}
        """,
    )
    for seed, more in enumerate([["--update-baseline"], ["-j1"], ["-j2"]], 1):
        names = ("PYTHONHASHSEED", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
        environment = os.environ | dict.fromkeys(names, str(seed))
        assert project.subprocess("run", "a.yaml", "--baseline=b.json", *more, env=environment).code == 0


def test_shards_that_update_at_once_lose_nothing(project):
    """No scenario ends before every shard has read the baseline."""
    wait = "open(f'{n}.began', 'w').close()\nwhile len(glob.glob('*.began')) < 3: time.sleep(0.01)"
    keys = {"function": "np.sin", "inputs": {"x": 1}, "parameters": {"n": [1, 2, 3]}}
    project.write("a.yaml", json.dumps({"code": f"import glob, time\n{wait}", **keys}))
    words = project.command("run", "a.yaml", "--baseline=b.json", "--update-baseline")
    shards = [subprocess.Popen([*words, f"--shard={k}/3"], stdout=subprocess.DEVNULL) for k in (1, 2, 3)]
    assert [shard.wait() for shard in shards] == [0, 0, 0]
    assert len(json.loads(Path("b.json").read_text())["scenarios"]) == 3
    assert not [*Path().glob("*lock"), *Path().glob(".*")]


def test_an_update_lists_all_that_it_accepts(project, record):
    text = f"function: 'lambda x: 2 * x'\ninputs: {{x: 1}}\nparameters: {{n: {list(range(30))}}}"
    record(project.write("a.yaml", text))
    project.write("a.yaml", text.replace("2 *", "3 *"))
    accepted = project.adcheck("run", "a.yaml", "--baseline", "b.json", "--update-baseline").out
    assert accepted.partition("Accepted:")[2].count("the value moved") == 30


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("import FACTOR", "import FACTOR; import os", None),
        ("import FACTOR", "import FACTOR; FACTOR += 1", "the value moved"),
        ("tags: sample", "tolerance: {rtol: 0.01}", "looser"),
        ("tags: sample", "tolerance: {rtol: 1e-6}", None),
        ("[0.5, 1]", "[0.5]", "the value moved"),
    ],
)
def test_format_1_is_held_to_the_same_rule(project, record, gate, monkeypatch, old, new, said):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "stored", "stored"))
    project.write("suite.yaml", Path("suite.yaml").read_text().replace(old, new))
    found = gate("suite.yaml", baseline="baseline-1.json")
    assert is_red(found, said) if said else found == GREEN
    before = json.loads(Path("baseline-1.json").read_text())["scenarios"]
    after = record("suite.yaml::short", baseline="baseline-1.json")
    assert (
        after.keys() == before.keys() and "inputs" in after["suite.yaml::short"]["checks"][0]["fingerprint"]
    )
    assert gate("suite.yaml::short", baseline="baseline-1.json") == GREEN
    assert gate("report-1.json", baseline="baseline-1.json", command="report")[0] == 1


def test_a_file_that_is_gone_is_missed_beside_a_new_one(project, record, gate):
    for name in "ab":
        project.write(f"old/{name}.yaml", "function: np.sin\ninputs: {x: 1}")
    record("old")
    os.rename("old/b.yaml", "c.yaml")
    assert is_red(gate("old/a.yaml", "c.yaml"), "vanished with its file")
    assert record("old/a.yaml", "c.yaml").keys() == {"old/a.yaml::a", "c.yaml::c"}


def test_a_recorded_file_is_known_through_a_link(project, record, gate):
    project.write("real/a.yaml", "function: np.sin\ninputs: {x: 1}")
    record("real")
    project.write("real/a.yaml", "function: np.cos\ninputs: {x: 1}")
    os.symlink("real", "link")
    assert is_red(gate("link"), "the value moved")


def test_the_shape_of_a_long_value(project, record, gate):
    project.write("a.yaml", "function: model:f\ninputs: {x: {expr: np.arange(18.)}}")
    model(project, "f = lambda x: x.reshape(2, 9)")
    record("a.yaml")
    model(project, "f = lambda x: x.reshape(9, 2)")
    assert is_red(gate("a.yaml"), "had the shape 2x9, and has 9x2")


def test_a_product_that_is_no_longer_checked(project, record, gate):
    project.write("a.yaml", "function: model:f\njacobian: model:jacobian\ninputs: {x: [1, 2]}")
    lines = "from scipy.sparse.linalg import LinearOperator", "f = lambda x: 2 * x"
    model(project, *lines, "jacobian = lambda x: LinearOperator((2, 2), f, f)")
    record("a.yaml")
    model(project, *lines, "jacobian = lambda x: LinearOperator((2, 2), f)")
    assert is_red(gate("a.yaml"), "leaves out 1 more")


def test_one_mode_does_not_record_a_kink_for_another(project, record):
    project.write("a.yaml", "function: model:f\ninputs: {x: [0, 2]}")
    rule = "adcheck.frule(f)(lambda t, x: (f(x), K * t[0] * np.where(x < 0, -1, 1)))"
    lines = "import adcheck", "f = adcheck.primitive(lambda x: K * np.abs(x))", rule
    model(project, "K = 1", *lines)
    before = record("a.yaml")["a.yaml::a"]["checks"][0]
    model(project, "K = 2.0", *lines)
    assert record("a.yaml", "--backend", "reverse")["a.yaml::a"]["checks"][0] == before


JAX_KERNEL = """
        import jax
        square = jax.{0}(lambda x: x * x)
        square.{1}
        kernel = {2}
        """
BY_VJP = "custom_vjp", "defvjp(lambda x: (x * x, x), lambda x, dy: (2 * x * dy,))"
FALLING_BACK = {
    "jax": JAX_KERNEL.format(*BY_VJP, "jax.jit(square)"),
    "jax by jvp": JAX_KERNEL.format("custom_jvp", "defjvps(lambda dx, y, x: 2 * x * dx)", "square"),
    "jax with a branch": JAX_KERNEL.format(*BY_VJP, "lambda x: square(x) if x[0] > 0 else x"),
    **{backend: f"{SQUARES[backend]}kernel = square" for backend in ("reverse", "torch")},
}


@pytest.mark.parametrize("against", [None, "lambda x: x**2"])
@pytest.mark.parametrize("kind", FALLING_BACK)
def test_a_kernel_that_falls_back_to_plain_code_is_no_longer_checked(project, record, gate, kind, against):
    if (backend := kind.split()[0]) in ("torch", "jax"):
        pytest.importorskip(backend)

    def write(body):
        keys = {"code": textwrap.dedent(FALLING_BACK[kind]), "function": f"lambda x: {body}"}
        keys |= {"inputs": {"x": [1, 2]}, "backends": backend, "modes": "reverse", "against": against}
        project.write("a.yaml", json.dumps(keys))

    write("x * x")
    record("a.yaml")
    write("kernel(x)")
    assert gate("a.yaml")[0] == 0
    record("a.yaml")
    write("x * x")
    assert is_red(gate("a.yaml"), "no longer runs any custom rule")
