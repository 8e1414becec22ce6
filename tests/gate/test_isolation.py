import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from operator import attrgetter
from pathlib import Path

import pytest

from adcheck.isolation import run_isolated
from adcheck_cli import cores

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals")
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and memory limits")


def suite(project, codes, path="a.yaml", **shared):
    scenarios = [{"name": name, "code": textwrap.dedent(code)} for name, code in codes.items()]
    shared = {"function": "np.sin", "inputs": {"x": [0.5, 1]}, "backends": ["reverse"]} | shared
    return project.write(path, json.dumps({**shared, "scenarios": scenarios}, indent=1))


def run(project, *arguments, **environment):
    outcome = project.subprocess("run", *arguments, "--json", "-", env=os.environ | environment)
    return outcome, {result["name"]: result for result in json.loads(outcome.out)["results"]}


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


# A change, and what must still be true for the next scenario.
LEAKS = {
    "variable": ("os.environ['LEAK'] = '1'", "'LEAK' not in os.environ"),
    "removed": ("os.environ.pop('PATH')", "'PATH' in os.environ"),
    "folder": ("os.chdir('..')", "os.path.exists('a.yaml')"),
    "path": ("sys.path.append('leak')", "'leak' not in sys.path"),
    "filters": ("warnings.simplefilter('error', UserWarning)", "warnings.warn('fine') is None"),
    "errors": ("np.seterr(all='raise')", "np.geterr()['divide'] == 'warn'"),
    "printing": ("np.set_printoptions(precision=2)", "np.get_printoptions()['precision'] == 8"),
    "recursion": ("sys.setrecursionlimit(5000)", "sys.getrecursionlimit() == 1000"),
    "random": ("np.random.seed(5)", "np.random.rand() == np.random.RandomState(0).rand()"),
    "patched": ("np.e = 3", "np.e < 3"),
    "added": ("import json; json.leak = 1", "not hasattr(__import__('json'), 'leak')"),
    "closed": ("os.close(1)", "os.write(1, b'open')"),
}


def test_nothing_leaks_into_the_next_scenario(project):
    codes = {}
    for name, (change, truth) in LEAKS.items():
        codes |= {name: change, f"after-{name}": f"assert {truth}"}
    _, results = run(project, suite(project, codes, code="import os, sys, warnings"), "-j", "1")
    assert {name: result["message"] for name, result in results.items() if result["status"] != "pass"} == {}


def test_a_worker_is_kept_while_all_can_be_undone(project):
    changes = {name: LEAKS[name][0] for name in ("folder", "path", "filters", "errors", "printing", "random")}
    code = "import importlib, math, os, sys, warnings; print(os.getpid())"
    _, results = run(project, suite(project, changes, code=code), "-j", "1")
    assert len({int(result["output"]) for result in results.values()}) == 1


def test_what_an_import_sets_holds_for_exactly_the_scenarios_that_import_it(project):
    project.write("site/setter.py", "import os, numpy\nos.environ['SET'] = '1'\nnumpy.seterr(over='raise')")
    project.write("site/reader.py", "import os\nMODE = os.environ.get('MODE')")
    importing = "import os, setter; assert os.environ['SET'] and np.geterr()['over'] == 'raise'"
    codes = {
        "first": importing,
        "without": "import os; assert 'SET' not in os.environ and np.geterr()['over'] == 'warn'",
        "again": importing,
        "unset": "import reader; assert reader.MODE is None",
        "set": "import os; os.environ['MODE'] = 'on'; import reader; assert reader.MODE == 'on'",
        "unset-again": "import reader; assert reader.MODE is None",
    }
    _, results = run(project, suite(project, codes), "-j", "1", PYTHONPATH=os.path.abspath("site"))
    assert {name: result["status"] for name, result in results.items()} == dict.fromkeys(codes, "pass")


@pytest.mark.parametrize(
    ("package", "change", "truth"),
    [
        (
            "torch",
            "torch.set_default_dtype(torch.float64); torch.set_grad_enabled(False)",
            "torch.ones(1).dtype == torch.float32 and torch.is_grad_enabled()",
        ),
        ("jax", "jax.config.update('jax_enable_x64', True)", "not jax.config.jax_enable_x64"),
    ],
)
def test_a_frameworks_settings_are_restored(project, package, change, truth):
    pytest.importorskip(package)
    shared = {"code": f"import {package}"}
    paths = [
        suite(project, {"change": change}, "a.yaml", **shared),
        suite(project, {"on-backend": change}, "b.yaml", backends=[package], function="xp.sin", **shared),
        suite(project, {"after": f"assert {truth}"}, "c.yaml", **shared),
    ]
    _, results = run(project, *paths, "-j", "1")
    assert (results["change"]["status"], results["after"]["status"]) == ("pass", "pass")


def test_results_do_not_depend_on_jobs_or_order(project):
    shared = {"inputs": {"x": {"random": "normal", "shape": 30}}, "function": "lambda x: np.sin(w @ x)"}
    paths = [
        suite(project, {f"{name}{n}": "w = np.random.rand(30)" for n in range(6)}, f"{name}.yaml", **shared)
        for name in "ab"
    ]
    runs = [run(project, *paths, "-j", "1")[1], run(project, *reversed(paths), "-j", "3")[1]]
    one, three = ({name: result | {"duration": 0} for name, result in each.items()} for each in runs)
    assert len(one) == 12 and one == three


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return True
        time.sleep(0.025)
    return False


@linux
@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_ending_a_run_leaves_no_process_and_no_new_baseline(project, tmp_path, ending):
    suite(project, {"quick": ""})
    project.adcheck("run", "a.yaml", "--baseline", "b.json", "--update-baseline")
    recorded = Path("b.json").read_bytes()
    slow = """
        import os, subprocess, time
        child = subprocess.Popen(['sleep', '600'])
        with open('part', 'w') as file:
            print(os.getpid(), child.pid, file=file)
        os.rename('part', 'pids')
        time.sleep(600)
    """
    suite(project, {"quick": "", "new": "", "slow": slow})
    command = project.command("run", "a.yaml", "-vj1", "--baseline", "b.json", "--update-baseline")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [*command, "--json", "r.json"],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **pipes,
    ) as process:
        assert [process.stdout.readline().split()[0] for _ in range(2)] == ["pass", "pass"]
        assert wait_until(Path("pids").exists)
        process.send_signal(getattr(signal, ending))
        out, err = process.communicate()
    assert wait_until(lambda: not any(map(is_running, Path("pids").read_text().split())))
    assert Path("b.json").read_bytes() == recorded and not os.path.exists("r.json")
    if ending != "SIGKILL":
        assert (process.returncode, err) == (130, "interrupted, with 1 left to run\n")
        assert "2 pass" in out


def test_another_job_gets_the_same_isolation(project):
    (scenario,) = project.load("function: np.sin\ninputs: {x: 1}")
    assert run_isolated(attrgetter("name"), scenario).value == "a"
    assert "Scenario(" in run_isolated(print, scenario).output
    assert run_isolated(len, scenario).failure.kinds[0] == "TypeError"


def test_workers_and_their_threads_share_the_cores(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(cores, "_container_quota", lambda: 6)
    assert cores.default_jobs() == 6
    os.environ["OMP_NUM_THREADS"] = "3"
    cores.limit_threads()
    assert (cores.default_jobs(), os.environ["OPENBLAS_NUM_THREADS"]) == (2, "3")
