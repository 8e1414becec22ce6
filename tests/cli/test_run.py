import json
import os
import shlex

import pytest

SINE = "function: np.sin\ninputs: {x: [0.5, 1]}\n"
RIGHT = SINE + "derivative: np.cos\n"
WRONG = SINE + "derivative: np.sin\n"


@pytest.mark.parametrize(
    ("text", "status", "code"),
    [
        (RIGHT, "pass", 0),
        (WRONG + "broken: why", "broken", 0),
        (WRONG + "requires: no_such_package", "skipped", 0),
        (RIGHT + "broken: why", "fixed", 1),
        (WRONG, "fail", 1),
        (
            "function: 'lambda x: x + np.random.rand()'\nderivative: np.ones_like\ninputs: {x: 1}",
            "inconclusive",
            1,
        ),
        ("code: boom\nbroken: why\ninputs: {x: 1}", "error", 1),
    ],
)
def test_exit_codes(project, text, status, code):
    project.write("a.yaml", text)
    outcome = project.adcheck("run", "a.yaml")
    assert outcome.code == code
    assert outcome.out.splitlines()[-1].startswith(f"1 {status} in ")


def test_an_invalid_file_does_not_stop_the_others(project):
    project.write("s/bad.yaml", SINE + "sead: 1")
    project.write("s/good.yaml", RIGHT)
    outcome = project.adcheck("run", "s", "--json", "out/r.json")
    assert outcome.code == 2
    assert outcome.err == "s/bad.yaml:3: unknown key `sead`; did you mean `seed`?\n"
    assert "1 pass, 1 invalid file" in outcome.out
    with open("out/r.json") as stream:
        assert [(file["file"], file["line"]) for file in json.load(stream)["invalid"]] == [("s/bad.yaml", 3)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["s/good.yml"], "the nearest are:\n  s/good.yaml"),
        (["s/good.yaml::god"], "the nearest are:\n  s/good.yaml::good"),
        (["empty"], "found no .yaml or .yml file"),
        (["s", "-k", "nothing"], "the filters left out"),
        (["s", "--backend", "reverse"], "the filters left out"),
        (["s", "--backend", "backwards"], "'backwards' is not one of"),
        (["s", "--json", "s/good.yaml"], "was given a scenario file"),
        (["s", "--json", "s/good.yaml/r.json"], "cannot write s/good.yaml/r.json"),
        (["s", "--json", "s"], "is a directory"),
        ([], "Missing argument"),
    ],
)
def test_wrong_usage(project, arguments, message):
    project.write("s/good.yaml", RIGHT)
    os.mkdir("empty")
    outcome = project.adcheck("run", *arguments)
    assert outcome.code == 2
    assert message in outcome.err


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        (["s"], ["p[n=1]", "p[n=2]", "q", "c"]),
        (["./s/", "s/a.yaml", "s/../s/a.yaml::q"], ["p[n=1]", "p[n=2]", "q", "c"]),
        (["s/a.yaml::p"], ["p[n=1]", "p[n=2]"]),
        (["s/a.yaml::p[n=2]", "s/deep"], ["p[n=2]", "c"]),
        (["s", "-k", "DEEP"], ["c"]),
        (["s", "--tag", "slow", "--tag", "other"], ["q"]),
        (["s", "--tag", "slow", "-k", "a.yaml"], ["q"]),
        (["s", "--backend", "manual"], ["c"]),
        (["s", "--backend", "forward"], ["p[n=1]", "p[n=2]", "q"]),
    ],
)
def test_selection(project, arguments, names):
    project.write("s/a.yaml", SINE + "scenarios: [{name: p, parameters: {n: [1, 2]}}, {name: q, tags: slow}]")
    project.write("s/deep/c.YML", RIGHT)
    for ignored in ("s/.hidden/x.yaml", "s/._a.yaml", "s/env/pyvenv.cfg", "s/env/x.yaml", "s/notes.txt"):
        project.write(ignored, "not a scenario")
    listed = project.adcheck("list", *arguments)
    assert listed.code == 0
    assert [id.partition("::")[2] for id in listed.out.splitlines()] == names
    assert project.statuses(*arguments) == dict.fromkeys(listed.out.splitlines(), "pass")


def test_an_absolute_path_gives_the_same_id(project):
    project.write("s/a.yaml", RIGHT)
    assert project.adcheck("list", os.path.abspath("s"), "s").out == "s/a.yaml::a\n"


@pytest.mark.parametrize("name", ["it's [red]é[/red] $HOME", "a::b", "two\nlines \x1b[2J", "e\u0301"])
def test_the_command_under_a_failure_works(project, name):
    project.write("my suite/a.yaml", f"{WRONG}name: {json.dumps(name)}\nparameters: {{n: [1, 2]}}")
    outcome = project.adcheck("run", "my suite")
    assert "\x1b" not in outcome.out
    command = next(line for line in outcome.out.splitlines() if "adcheck explain" in line)
    explained = project.adcheck(*shlex.split(command)[1:], "--json", "-")
    assert explained.code == 1
    assert [result["id"] for result in json.loads(explained.out)["results"]] == [
        f"my suite/a.yaml::{name}[n=1]"
    ]


def test_the_json_report(project):
    project.write("a.yaml", "function: 'lambda x: 2 * x'\ngradient: 'lambda x: 1.0'\ninputs: {x: 3}")
    report = json.loads(project.adcheck("run", "a.yaml", "--json", "-").out)
    (result,) = report["results"]
    (check,) = result["checks"]
    assert (report["format"], result["id"], result["name"], result["status"]) == (1, "a.yaml::a", "a", "fail")
    assert (check["backend"], check["status"]) == ("manual", "fail")
    expected = {"input": "x", "index": [], "got": 1.0, "expected": pytest.approx(2.0), "point": 0}
    expected |= {"derivative": "gradient", "output": "", "output_index": []}
    assert {key: check["mismatches"][0][key] for key in expected} == expected


def test_prints_are_shown_for_a_failure_only(project):
    project.write("right.yaml", RIGHT + "code: print('from right')")
    project.write("wrong.yaml", WRONG + "code: print('from wrong')")
    out = project.adcheck("run", ".").out
    assert "from wrong" in out and "from right" not in out


def test_many_failures_are_all_named_but_not_all_shown_in_full(project):
    project.write("a.yaml", WRONG + f"parameters: {{n: {list(range(25))}}}")
    out = project.adcheck("run", "a.yaml").out
    assert out.count("adcheck explain") == 20
    assert all(f"a[n={number}]" in out for number in range(25))
    assert project.adcheck("run", "a.yaml", "-v").out.count("adcheck explain") == 25


def test_a_console_without_accents(project):
    project.write("a.yaml", RIGHT + "name: dérivée")
    outcome = project.subprocess("run", "a.yaml", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (outcome.code, outcome.err) == (0, "")
    assert r"d\xe9riv\xe9e" in outcome.out
