"""Which changes of status, of backends and of scenarios are regressions."""

import os
import shlex

import pytest

SINE = "function: np.sin\ninputs: {x: [0.5, 1]}\n"
BY_STATUS = {
    "pass": SINE + "derivative: np.cos\n",
    "fixed": SINE + "derivative: np.cos\nbroken: why\n",
    "skipped": SINE + "derivative: np.cos\nrequires: no_such_package\n",
    "broken": SINE + "derivative: np.sin\nbroken: why\n",
    "fail": SINE + "derivative: np.sin\n",
    "error": SINE + "derivative: boom\n",
}
RIGHT = BY_STATUS["pass"]
GREEN = (0, [])


@pytest.mark.parametrize("was", BY_STATUS)
def test_a_worse_status_a_new_skip_and_a_new_mark_are_regressions(project, record, gate, was):
    order = list(BY_STATUS)
    project.write("a.yaml", BY_STATUS[was])
    record("a.yaml")
    for now, text in BY_STATUS.items():
        project.write("a.yaml", text)
        is_excused = now == "skipped" != was or ("broken" in text and "broken" not in BY_STATUS[was])
        assert gate("a.yaml")[0] == (order.index(now) > order.index(was) or is_excused), now


def test_a_new_scenario_must_pass_or_be_marked(project, record, gate):
    project.write("s/old.yaml", RIGHT)
    record("s")
    for status, text in BY_STATUS.items():
        project.write(f"s/{status}.yaml", text)
    code, changes = gate("s")
    assert (code, {name for kind, name, _ in changes if kind == "regression"}) == (
        1,
        {"skipped", "fail", "error"},
    )


def test_the_command_under_an_improvement_records_it(project, record, gate):
    project.write("my suite/a.yaml", BY_STATUS["fail"])
    record("my suite")
    project.write("my suite/a.yaml", RIGHT)
    outcome = project.adcheck("run", "my suite", "-k", "a", "--baseline", "b.json")
    assert outcome.code == 0 and "my suite/a.yaml::a: manual: was fail, now pass" in outcome.out
    command = next(line for line in outcome.out.splitlines() if "--update-baseline" in line)
    assert project.adcheck(*shlex.split(command)[1:]).code == 0
    assert gate("my suite") == GREEN


def test_a_known_failure_hides_no_other(project, record, gate):
    def write(reverse, gradient):
        project.write(
            "h.py",
            f"""
            import adcheck
            f = adcheck.primitive(lambda x: x**3)
            adcheck.rrule(f)(lambda x: (f(x), lambda dy: ({reverse} * x**2 * dy,)))
            gradient = lambda x: {gradient} * x**2
            hessian = lambda x: x
            """,
        )

    keys = "".join(f"{key}: h:{key}\n" for key in ("gradient", "hessian"))
    project.write("a.yaml", f"function: h:f\n{keys}inputs: {{x: 2}}\nbackends: [reverse, manual]")
    write("3", "3")
    record("a.yaml")
    write("3.5", "3")
    assert gate("a.yaml") == (1, [("regression", "a", "was pass, now fail")])
    write("3", "3.5")
    assert gate("a.yaml") == (1, [("regression", "a", "the gradient was pass, now fail")])


def test_mending_a_failure_on_one_backend_is_no_regression_on_the_other(project, record, gate):
    project.write("a.yaml", SINE + "derivative: h:slope\nbackends: [reverse, manual]\nbroken: why")
    project.write("h.py", "from numpy import sin as slope")
    record("a.yaml")
    project.write("h.py", "from numpy import cos as slope  # mended")
    assert gate("a.yaml") == (0, [("improvement", "a", "was broken, now fixed")])


def test_a_dropped_backend_is_a_regression_and_a_filtered_one_is_not(project, record, gate):
    project.write("a.yaml", SINE)
    recorded = record("a.yaml")
    assert gate("a.yaml", "--backend", "forward") == gate("a.yaml", "--backend", "compiled") == GREEN
    assert record("a.yaml", "--backend", "forward") == record("a.yaml", "--backend", "compiled") == recorded
    project.write("a.yaml", SINE + "backends: reverse")
    assert gate("a.yaml") == (1, [("regression", "a", "no longer among its backends")])


@pytest.mark.parametrize(
    ("arguments", "vanished"),
    [
        (["s"], ["p[n=2]", "q", "gone"]),
        (["."], ["p[n=2]", "q", "gone"]),
        (["s/a.yaml"], ["p[n=2]", "q", "gone"]),
        (["s/a.yaml::p"], ["p[n=2]"]),
        (["s/a.yaml::p[n=1]"], []),
        (["s", "-k", "n=1"], []),
        (["s", "--tag", "quick"], ["p[n=2]"]),
        (["s2"], ["gone"]),
        (["s2/other.yaml", "-k", "other"], []),
    ],
)
def test_what_vanished_from_a_path_that_was_run(project, record, gate, arguments, vanished):
    project.write(
        "s/a.yaml", RIGHT + "scenarios: [{name: p, tags: quick, parameters: {n: [1, 2]}}, {name: q}]"
    )
    project.write("s/gone.yaml", RIGHT)
    project.write("s2/other.yaml", RIGHT)
    before = record("s", "s2")
    assert gate(*arguments) == GREEN
    project.write("s/a.yaml", RIGHT + "scenarios: [{name: p, tags: quick, parameters: {n: [1]}}]")
    os.remove("s/gone.yaml")
    code, changes = gate(*arguments)
    assert (code, [name for _, name, said in changes if "vanished" in said]) == (bool(vanished), vanished)
    assert record(*arguments) == {id: e for id, e in before.items() if id.partition("::")[2] not in vanished}


def test_what_could_not_have_run_has_not_vanished(project, record, gate):
    project.write("s/a.yaml", SINE)
    project.write("s/by-hand.yaml", RIGHT)
    record("s")
    os.remove("s/by-hand.yaml")
    assert gate("s", "--backend", "reverse") == GREEN
    project.write("s/by-hand.yaml", "nmae: x")
    assert gate("s") == (2, [])
