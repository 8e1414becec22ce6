"""What one scenario changes must not reach the next."""

import os

import pytest
from isolated_runs import run, suite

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
    paths = os.pathsep.join(filter(None, [os.path.abspath("site"), os.environ.get("PYTHONPATH")]))
    _, results = run(project, suite(project, codes), "-j", "1", PYTHONPATH=paths)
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
