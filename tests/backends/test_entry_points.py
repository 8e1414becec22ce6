"""Another package registers a backend, with its own detection, settings and seeding."""

import json
import os
import subprocess
import sys

import pytest

FRAMEWORK = '''
    """A framework with one array type, which differentiates by complex steps."""
    import numpy as np

    settings, seeds = {"step": 1e-30}, []

    class Array:
        def __init__(self, values): self.values, self.dtype = values, values.dtype
        def __array__(self, dtype=None, copy=None): return self.values
'''
PLUGIN = """
    import sys
    import numpy as np
    from adcheck.backends.base import Backend, Derivative
    from adcheck.backends.registration import Registration, is_instance

    class ComplexStep(Backend):
        derivatives = ("jvp",)

        def linearize(self, derivative, values, output):
            from adcheck_engine.structures import map_leaves
            step = sys.modules["stepper"].settings["step"]

            def push(tangents):
                moves = iter(tangents)
                move = lambda x: x + 1j * step * next(moves) if isinstance(x, np.ndarray) else x
                return [np.imag(self.function(*(map_leaves(move, value) for value in values))) / step]

            return Derivative(push=push)

    class Stepper(Registration):
        name, array_module, packages = "complex_step", "stepper", ("stepper",)
        def backend_class(self): return ComplexStep
        def own_values(self, value): return [value] if is_instance(value, "stepper", "Array") else []
        def read_settings(self): return dict(sys.modules["stepper"].settings)
        def write_setting(self, name, value): sys.modules["stepper"].settings[name] = value
        def seed(self, seed): sys.modules["stepper"].seeds.append(seed)

    STEPPER = Stepper()
"""


@pytest.fixture
def installed(project):
    """The environment of a process that has the package."""
    project.write("site/stepper.py", FRAMEWORK)
    project.write("site/stepper_adcheck.py", PLUGIN)
    project.write(
        "site/stepper-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: stepper\nVersion: 1.0\n"
    )
    project.write(
        "site/stepper-1.0.dist-info/entry_points.txt",
        "[adcheck.backends]\ncomplex_step = stepper_adcheck:STEPPER\ndamaged = no_such_module:X\n",
    )
    paths = [os.path.abspath("site"), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)}


def python(code, environment):
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("method", ["fork", "spawn"] if sys.platform == "linux" else ["spawn"])
def test_scenarios_run_on_it(project, installed, method):
    project.write(
        "a.yaml",
        """
        backends: [complex_step]
        inputs: {x: [0.5, -1]}
        function: np.sin
        scenarios:
          - {name: changes, code: "xp.settings['step'] = 1e-20; assert xp.seeds[-1] == 7", seed: 7}
          - {name: restored, code: "assert xp.settings['step'] == 1e-30"}
          - {name: wrong, function: np.abs}
          - {name: known, function: np.abs, broken: {complex_step: not analytic}}
          - {name: damaged, backends: [damaged, reverse]}
        """,
    )
    outcome = project.subprocess(
        "run", "a.yaml", "-j1", "--json", "-", env=installed | {"ADCHECK_START_METHOD": method}
    )
    results = json.loads(outcome.out)["results"]
    assert [result["status"] for result in results] == ["pass", "pass", "fail", "broken", "error"]
    assert [check["status"] for check in results[-1]["checks"]] == ["error", "pass"]
    assert "no_such_module:X raised ModuleNotFoundError" in results[-1]["message"]


def test_the_commands_know_its_name(project, installed):
    project.write("a.yaml", "function: np.sin\ninputs: {x: [1]}\nbackends: [complex_step, reverse]")
    assert project.subprocess("run", "a.yaml", "--backend", "complex_step", env=installed).code == 0
    assert '"complex_step"' in project.subprocess("schema", env=installed).out
    assert "`complex_step` is not valid" in project.adcheck("list", "a.yaml").err
    assert "is not one of 'reverse'" in project.adcheck("list", "a.yaml", "--backend", "complex_step").err


def test_its_arrays_choose_it(installed):
    code = (
        "import adcheck, numpy as np, stepper\n"
        "result = adcheck.check(lambda a: np.sin(a.values), stepper.Array(np.ones(2)))\n"
        "print(result.status, result.checks[0].backend)"
    )
    assert python(code, installed) == "pass complex_step"


def test_other_runs_do_not_look_for_it(project, installed):
    project.write("a.yaml", "function: np.sin\ninputs: {x: 1}\nbackends: [reverse]\nbroken: {torch: why}")
    code = (
        "import sys, adcheck, adcheck_cli.main, numpy as np\n"
        "from adcheck.scenarios.loading import load_file\n"
        "from adcheck.scenarios.running import run_scenario\n"
        "run_scenario(*load_file('a.yaml')), adcheck.check(lambda p: p['x'] * 2, {'x': np.ones(2)})\n"
        "print([name for name in ('importlib.metadata', 'stepper_adcheck', 'torch') if name in sys.modules])"
    )
    assert python(code, installed) == "[]"
