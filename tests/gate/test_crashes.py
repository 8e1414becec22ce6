"""A crash or a hang in a worker costs one result."""

from operator import attrgetter

import pytest
from isolated_runs import linux, posix, run, suite

from adcheck.isolation import pool, run_isolated

ENDINGS = {
    "segfault": ("import ctypes; print('last words'); ctypes.string_at(0)", "SIGSEGV"),
    "abort": ("import os; os.abort()", "SIGABRT"),
    "exit-0": ("import os; os._exit(0)", "exited with code 0"),
    "exit-3": ("import os; os._exit(3)", "exited with code 3"),
    "killed": ("import os; os.kill(os.getpid(), 9)", "SIGKILL"),
    "sys-exit": ("import sys; sys.exit(0)", "SystemExit"),
    "interrupt": ("raise KeyboardInterrupt", "KeyboardInterrupt"),
    "stdin": ("import sys; sys.stdin.read()", "stdin"),
}


@posix
@pytest.mark.parametrize(("method", "jobs"), [("fork", "1"), ("spawn", "2")])
def test_each_crash_is_one_error_of_the_right_scenario(project, method, jobs):
    codes = {}
    for name, (code, _) in ENDINGS.items():
        codes |= {f"before-{name}": "", name: code, f"after-{name}": ""}
    outcome, results = run(project, suite(project, codes), "-j", jobs, ADCHECK_START_METHOD=method)
    assert outcome.code == 1
    assert list(results) == list(codes)
    assert {name for name, result in results.items() if result["status"] != "pass"} == set(ENDINGS)
    for name, (_, cause) in ENDINGS.items():
        assert (results[name]["status"], cause in results[name]["message"]) == ("error", True)
    assert results["segfault"]["output"] == "last words\n"
    assert results["segfault"]["checks"][0]["failure"]["frames"][0]["file"] == "a.yaml"
    assert results["after-segfault"]["output"] == ""


def test_a_hang_in_c_code_is_ended_and_located(project):
    project.write("a.yaml", "timeout: 0.1\ninputs: {x: 1}\ncode: |\n  y = 1\n  sum(range(10**14))")
    _, results = run(project, "a.yaml", suite(project, {"next": ""}, "b.yaml"), "-j", "1")
    assert results["a"]["message"].startswith("Timeout: timed out after 0.1 s")
    assert results["a"]["checks"][0]["failure"]["frames"][-1]["line"] == 5
    assert results["next"]["status"] == "pass"


@linux
def test_running_out_of_memory(project):
    hog = """
        import resource
        used = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 10**8,) * 2)
        np.ones(10**8)
    """
    _, results = run(project, suite(project, {"hog": hog, "next": "np.empty(10**8)"}), "-j", "1")
    assert "MemoryError" in results["hog"]["message"]
    assert results["next"]["status"] == "pass"


@posix
def test_prints_from_c_and_from_programs_are_captured_in_order(project):
    code = (
        "import ctypes, os; print('python'); os.system('echo shell >&2'); ctypes.CDLL(None).puts(b'c'); 1/0"
    )
    outcome, results = run(project, suite(project, {"loud": code, "quiet": "1/0"}), "-j", "1")
    assert (results["loud"]["output"], results["quiet"]["output"]) == ("python\nshell\nc\n", "")
    assert "printed:\n    python\n    shell\n    c\n" in outcome.err


def test_another_job_gets_the_same_isolation(project):
    (scenario,) = project.load("function: np.sin\ninputs: {x: 1}")
    assert run_isolated(attrgetter("name"), scenario).value == "a"
    assert "Scenario(" in run_isolated(print, scenario).output
    assert run_isolated(len, scenario).failure.kinds[0] == "TypeError"


@linux
def test_a_scenario_that_forks_answers_once(project):
    codes = {
        "forks": "import os\nassert os.fork(), 'the child answered'\nos.wait()",
        "fails": "1/0",
        "passes": "",
    }
    _, results = run(project, suite(project, codes, timeout=10), "-j", "1")
    assert {name: result["status"] for name, result in results.items()} == {
        "forks": "pass",
        "fails": "error",
        "passes": "pass",
    }


@linux
def test_a_crash_is_seen_while_a_child_of_the_worker_lives_on(project):
    code = "import os, time\nif not os.fork(): time.sleep(20)\nos._exit(3)"
    _, results = run(project, suite(project, {"orphan": code}))
    assert "exited with code 3" in results["orphan"]["message"] and results["orphan"]["duration"] < 15


@posix
def test_a_worker_that_lost_its_timer_is_ended(project, monkeypatch):
    monkeypatch.setattr(pool, "_BACKSTOP", 0.0)
    code = "import faulthandler\nfaulthandler.cancel_dump_traceback_later()\nsum(range(10**14))"
    outcome = project.adcheck("run", suite(project, {"stuck": code}, timeout=0.1))
    assert outcome.code == 1 and "timed out after 0.1 s" in outcome.out


def test_a_value_that_cannot_leave_the_worker_is_a_failure(project):
    (scenario,) = project.load("function: np.sin\ninputs: {x: 1}")
    # It returns the scenario's class's `mappingproxy`, which pickle refuses.
    finished = run_isolated(attrgetter("__class__.__dict__"), scenario)
    assert finished.value is None and "pickle" in finished.failure.message
