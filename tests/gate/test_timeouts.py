"""Time may limit the detail, and never turns a proved failure into anything else."""

import json
import signal

import pytest

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="timeouts need POSIX")

HANGS = {"python": "time.sleep(600)", "c": "sum(range(10**14))"}
WRONG, RIGHT = "lambda x: -np.cos(x)", "np.cos"
# What hangs after the hand-written gradient has been checked, and what is then not checked.
LATER = {
    "derivative": ({"hessian": "lambda x: hang()"}, [("manual hessian", 0)]),
    "point": (
        {"points": 3, "inputs": {"x": {"expr": "hang() if next(draws) else 0.5"}}},
        [("manual", 1)],
    ),
    "backend": (
        {
            "backends": ["manual", "reverse", "forward"],
            "function": "hang() if os.path.exists('ran') else (os.mkdir('ran'), np.sin)[1]",
        },
        [("reverse", 0), ("forward", 0)],
    ),
}


def write(project, hang, **keys):
    code = f"import itertools, os, time\ndraws = itertools.count()\ndef hang(): return {HANGS[hang]}"
    scenario = {"code": code, "function": "np.sin", "inputs": {"x": 0.5}, "timeout": 1} | keys
    return project.write("a.yaml", json.dumps(scenario))


def run(project, *arguments):
    outcome = project.adcheck("run", "a.yaml", "--json", "-", *arguments)
    (result,) = json.loads(outcome.out)["results"]
    return outcome, result


@pytest.mark.parametrize("hang", HANGS)
@pytest.mark.parametrize("later", LATER)
def test_a_failure_outlives_a_later_hang(project, hang, later):
    keys, unfinished = LATER[later]
    write(project, hang, gradient=WRONG, **keys)
    outcome, result = run(project)
    assert (outcome.code, result["status"]) == (1, "fail")
    assert [(each["backend"], each["point"]) for each in result["not_checked"]] == unfinished
    assert result["checks"][0]["mismatches"]
    assert f"{unfinished[0][0]}: not checked" in outcome.err and "timed out after 1 s" in outcome.err


@pytest.mark.parametrize("hang", HANGS)
@pytest.mark.parametrize(
    "keys",
    [
        {"gradient": RIGHT},
        {"gradient": WRONG, "broken": "known"},
        {"gradient": RIGHT, "expect": {"raises": "KeyError"}},
    ],
    ids=["pass", "broken", "might-yet-raise"],
)
def test_without_a_failure_a_hang_is_an_error(project, hang, keys):
    write(project, hang, **keys, **LATER["derivative"][0])
    outcome, result = run(project)
    assert (outcome.code, result["status"], result["checks"][-1]["reason"]) == (1, "error", "timeout")


def test_a_crash_after_a_failure_is_still_an_error(project):
    write(project, "python", gradient=WRONG, hessian="lambda x: os._exit(3)")
    assert [check["reason"] for check in run(project)[1]["checks"]] == ["crash"]


def test_a_failure_that_the_baseline_knows_hides_no_new_hang(project, record):
    hessian = "lambda x: hang() if os.path.exists('slow') else -np.sin(x)"
    write(project, "python", gradient=WRONG, hessian=hessian)
    record("a.yaml")
    assert run(project, "--baseline", "b.json")[0].code == 0
    project.write("slow", "")
    outcome, result = run(project, "--baseline", "b.json")
    assert (outcome.code, result["status"]) == (1, "fail")


def test_explain_reports_the_failure_too(project):
    write(project, "c", gradient=WRONG, **LATER["derivative"][0])
    assert project.adcheck("explain", "a.yaml").out.startswith("FAIL")


def test_one_scenarios_failure_is_not_credited_to_the_next(project):
    scenarios = [{"name": "wrong", "gradient": WRONG}, {"name": "hangs", "gradient": "lambda x: hang()"}]
    write(project, "c", scenarios=scenarios)
    assert list(project.statuses("a.yaml", "-j1").values()) == ["fail", "error"]


def test_measuring_for_a_report_has_time_of_its_own(project):
    """The code runs once to be checked and twice to be measured. Together they outlast the worker's timer."""
    code = "import os, time\ntime.sleep(1.2 if os.path.exists('ran') else 2.4)\nopen('ran', 'w').close()"
    write(project, "python", gradient=RIGHT, code=code, timeout=3.5)
    _, result = run(project)
    assert result["status"] == "pass" and result["checks"][0]["fingerprint"]
