"""A run is green only for the entries that it compares, and an update loses no numbers or files."""

import shutil
from pathlib import Path

import pytest

SQUARE = 'function: "lambda x: np.sum(x**2) + 0"\ngradient: "lambda x: 2 * x"\ninputs: {x: [1, 2]}\n'
MOVED = SQUARE.replace("+ 0", "+ 1")
GREEN = (0, [])


def test_a_run_that_meets_no_entry_is_not_green(project, record, gate):
    record(project.write("a.yaml", SQUARE))
    project.write("new.yaml", SQUARE)
    for words in (["new.yaml"], [".", "-k", "new"]):
        outcome = project.adcheck("run", *words, "--baseline", "b.json", "--json", "r.json")
        assert (outcome.code, "nothing was compared" in outcome.out) == (2, True)
        assert gate("r.json", command="report")[0] == 2
    assert [gate(*words)[0] for words in (["."], [".", "--shard", "1/2"], [".", "--shard", "2/2"])] == [0] * 3


@pytest.mark.parametrize("other", ["../main", "target"])
def test_the_baseline_of_another_checkout(project, record, gate, monkeypatch, other):
    project.write("main/s/a.yaml", SQUARE)
    record("main/s", baseline="main/ci/b.json")
    shutil.copytree("main", "pr/target")
    project.write("pr/s/a.yaml", MOVED)
    monkeypatch.chdir("pr")
    code, changes = gate("s", f"{other}/s", baseline=f"{other}/ci/b.json")
    assert code == 1 and "is not compared with its entry ../s/a.yaml::a" in changes[0][2]


@pytest.mark.parametrize("need", ["requires: absent_package", "code: import absent_package"])
def test_an_update_keeps_the_numbers_that_it_cannot_take(project, record, gate, need):
    suite = SQUARE + "tolerance: {rtol: 1e-8}\n"
    before = record(project.write("a.yaml", suite))
    project.write("a.yaml", SQUARE + need)
    assert gate("a.yaml")[0] == 1
    assert record("a.yaml")["a.yaml::a"]["checks"] == before["a.yaml::a"]["checks"]
    assert gate("a.yaml") == GREEN
    assert gate(project.write("a.yaml", suite.replace("+ 0", "+ 1")))[0] == 1
    assert gate(project.write("a.yaml", SQUARE))[0] == 1
    assert gate(project.write("a.yaml", suite))[0] == 0
    assert record("a.yaml") == before


def test_a_parameter_may_be_spelt_otherwise(project, record, gate):
    record(project.write("a.yaml", SQUARE + "parameters: {d: [0.5, 1e-3]}"))
    assert gate(project.write("a.yaml", SQUARE + "parameters: {d: [0.50, 0.001]}")) == GREEN
    code, changes = gate(project.write("a.yaml", MOVED + "parameters: {d: [0.50, 0.001]}"))
    assert code == 1 and all("moved" in said for _, _, said in changes)
    assert gate(project.write("a.yaml", SQUARE + "parameters: {d: [0.51, 0.001]}"))[0] == 1
    assert len(record(project.write("a.yaml", SQUARE + "parameters: {d: [0.5, 0.50, 1e-3]}"))) == 3


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("mine.json", '{"format":1,"results":[1]}', "run a.yaml --json mine.json"),
        ("b.json.adcheck-lock", "mine\n", "run a.yaml --baseline b.json --update-baseline"),
        ("other", "", "run a.yaml --json o --html o/x.html"),
        ("other", "", "explain a.yaml --json o --html o"),
    ],
)
def test_what_would_lose_a_file_is_refused_before_the_run(project, name, text, words):
    project.write("a.yaml", SQUARE)
    project.write(name, text)
    outcome = project.adcheck(*words.split())
    assert (outcome.code, outcome.out, Path(name).read_text()) == (2, "", text)
    assert {path.name for path in Path().iterdir()} == {"a.yaml", name}


DERIVATIVES = """
    import functools

    def logged(function):
        def wrapper(*arguments): return function(*arguments)
        return wrapper

    def f(x): return np.sum(x**2)
    def twice(x): return x + x
    def g(x): return twice(x)
    def other(x): return 2 * x
"""


@pytest.mark.parametrize(
    ("was", "now", "code"),
    [
        ("model.g", "lambda x: 2 * x", 1),
        ("model.g", "model.other", 1),
        ("model.other", "copy", 1),
        ("copy", "model.other", 0),
        ("lambda x: model.g(x)", "lambda x: 2 * x", 1),
        ("own", "lambda x: 2 * x", 1),
        ("model.g", "lambda x: model.g(x)", 0),
        ("model.g", "model.logged(model.g)", 0),
        ("model.logged(model.g)", "model.g", 0),
        ("own", "model.g", 0),
        ("lambda x: 2 * x", "model.g", 0),
    ],
)
def test_another_function_in_place_of_a_derivative(edited, project, gate, was, now, code):
    suite = (
        "code: |\n  import model\n  def own(x): return model.g(x)\n  def copy(x): return 2 * x\n"
        "function: model.f\ninputs: {x: [1, 2]}\ngradient: '%s'"
    )
    edited(suite % was, DERIVATIVES)
    found = gate(project.write("a.yaml", suite % now))
    assert (found[0], "no longer runs model." in str(found)) == (code, bool(code))


def test_a_derivative_may_be_edited_or_renamed(edited, project, gate):
    suite = "function: model:f\ngradient: model:g\ninputs: {x: [1, 2]}"
    judge = edited(suite, DERIVATIVES)
    assert judge("return twice(x)", "return x * 2.0") == (0, "")
    project.write("a.yaml", suite.replace(":g", ":slope"))
    assert judge("def g(", "def slope(") == (0, "")


@pytest.mark.parametrize(
    ("was", "now", "code"),
    [
        ("l1/l2", "l2/l2", 1),
        ("[a/b, c]", "[a/c, c]", 1),
        ("/tmp/abc/data", "/tmp/xyz/data", 0),
        ("runs/20270104/out", "runs/20270105/out", 0),
        ("1/1000", "1/2000", 1),
        ("1/1000000", "1/2000000", 1),
        ("x/44100+1", "x/44100-1", 1),
        ("0.123456/n", "0.123457/n", 1),
        ("runs/2027-01-04/a3f91c7", "runs/2027-01-05/77b02e1", 0),
    ],
)
def test_a_constant_with_a_slash(project, record, gate, was, now, code):
    suite = 'function: "lambda x, kind: x**2"\ninputs: {x: 1}\nconstants: {kind: %s}'
    record(project.write("a.yaml", suite % was))
    assert gate(project.write("a.yaml", suite % now))[0] == code


@pytest.mark.parametrize(
    ("was", "now", "code"),
    [
        ("iters=3 converged", "iters=3 FAILED", 1),
        ("l1/l2", "l2/l2", 1),
        ("1 step, residual -1e-17, 980 ms", "12 steps, residual 0.0, 1.2 s", 0),
        ("saved to /tmp/abc, job a3f2-77be", "saved to /tmp/xyz, job 9c1d-ab03", 0),
        ("Mon Jan 4 22:50:44", "Tue Feb 2 08:00:01", 0),
    ],
)
def test_the_words_of_a_returned_text(edited, was, now, code):
    judge = edited("function: model:f\ninputs: {x: 1}", f"def f(x): return x**2, {was!r}")
    assert judge(was, now)[0] == code


def test_a_record_from_before_those_were_watched(project, gate):
    shutil.copytree(Path(__file__).parent / "edition_5", ".", dirs_exist_ok=True)
    assert gate("suite.yaml", baseline="baseline.json")[0] == 0


def test_a_mode_that_never_had_second_derivatives(project, record, gate):
    suite = "function: np.sin\ninputs: {x: [1, 2]}\norder: 2"
    recorded = record(project.write("a.yaml", suite))
    assert gate("a.yaml", "--backend", "source") == (0, [])
    assert record("a.yaml", "--backend", "source") == recorded
    assert gate(project.write("a.yaml", suite.replace("sin", "cos")), "--backend", "source")[0] == 1
