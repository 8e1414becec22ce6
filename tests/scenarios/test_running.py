import os
import random
import signal
import sys

import numpy as np
import pytest

WRONG_RULE = """
    code: |
      @adcheck.primitive
      def f(x):
          return 2 * x

      @adcheck.rrule(f)
      def wrong(x):
          return f(x), lambda dy: (3 * dy,)
    inputs: {x: 1}
"""


def with_code(project, code, more=""):
    lines = "".join(f"  {line}\n" for line in code.splitlines())
    return project.result(f"code: |\n  f = np.sin\n{lines}inputs: {{x: 1}}\n{more}")


def outcomes(result):
    return [(check.backend, check.status) for check in result.checks]


def test_a_result_knows_where_it_came_from(project):
    result = project.result("# note\nname: s\ntags: [t]\ndescription: d\nfunction: np.sin\ninputs: {x: 1}")
    assert (result.status, result.file, result.line, result.tags) == ("pass", "a.yaml", 2, ["t"])
    assert outcomes(result) == [("reverse", "pass"), ("forward", "pass")]


def test_code_runs_afresh_and_seeded_for_each_backend(project):
    result = with_code(
        project, "import random\nprint(random.random(), np.random.rand(), xp.__name__)", "seed: 5"
    )
    assert result.output == f"{random.Random(5).random()} {np.random.RandomState(5).rand()} numpy\n" * 2


def test_torch_is_seeded_as_soon_as_it_is_imported(project, monkeypatch):
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    project.write("torch.py", "def manual_seed(seed): print('seeded', seed)")
    assert with_code(project, "import torch\nprint('used')", "seed: 3").output == "seeded 3\nused\n" * 2


def test_a_parameter_changed_by_the_code_is_restored(project):
    assert with_code(project, "p.append(2)\nprint(p)", "parameters: {p: [[1]]}").output == "[1, 2]\n" * 2


@pytest.mark.parametrize("future", ["", "from __future__ import annotations"])
def test_dataclasses(project, future):
    result = project.result(f"""
        code: |
          {future}
          from dataclasses import dataclass

          @dataclass
          class Scale:
              factor: float

              def __call__(self, x):
                  return self.factor * x
        function: Scale(3.0)
        inputs: {{x: 2}}
        expect:
          gradient: {{x: 3, self.factor: 2}}
    """)
    assert result.status == "pass"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import sys\nsys.exit(0)", "SystemExit: 0"),
        ("def f(x):\n    raise SystemExit", "SystemExit"),
        ("input()", "EOFError: a scenario cannot read standard input (stdin)"),
        ("import no_such_package", "ModuleNotFoundError: No module named 'no_such_package'"),
        (
            "del f\ndef ff(x): pass",
            "line 1: `function` needs `f`, which `code` does not define; did you mean `ff`?",
        ),
        ("f = 3", "line 1: `function` must be a function, but is of type int"),
    ],
)
def test_errors(project, code, message):
    result = with_code(project, code)
    assert (result.status, result.message) == ("error", message)


def test_a_modules_function_written_with_a_dot(project):
    assert "write `os.path:join`" in project.result("function: os.path.join\ninputs: {x: 1}").message


def test_a_misspelt_word_in_place_of_a_function(project):
    assert "did you mean `returned`?" in with_code(project, "", "jacobian: Returned").message


def test_a_mistake_in_the_scenario_is_never_the_expected_error(project):
    assert with_code(project, "del f", "expect: {raises: Exception}").status == "error"
    assert with_code(project, "int('one')", "expect: {raises: ValueError}").status == "pass"


def test_ctrl_c_is_not_swallowed(project):
    with pytest.raises(KeyboardInterrupt):
        with_code(project, "raise KeyboardInterrupt")


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="timeouts need POSIX")
@pytest.mark.parametrize(
    "code",
    [
        "while True: pass",
        "import time\ndef f(x): time.sleep(1000)",
        "import time\ntry: time.sleep(1000)\nexcept BaseException: pass",
    ],
)
def test_timeout(project, code):
    result = with_code(project, code, "timeout: 0.05")
    assert outcomes(result)[-2:] == [("reverse", "error"), ("forward", "error")]
    assert "timed out after 0.05 s" in result.message


def test_only_the_end_of_the_output_is_kept(project):
    output = with_code(project, "import sys\nprint('x' * 10**6)\nprint('last', file=sys.stderr)").output
    assert len(output) <= 10_000 and output.endswith("x\nlast\n")


def test_settings_do_not_leak(project):
    before = os.getcwd(), np.geterr(), list(sys.path), sys.stdout
    code = "import os, sys\nos.chdir('..')\nnp.seterr(all='raise')\nsys.path.append('x')\nsys.stdout.close()"
    assert with_code(project, code).status == "pass"
    assert (os.getcwd(), np.geterr(), sys.path, sys.stdout) == before


@pytest.mark.parametrize(
    ("requires", "status"),
    [("numpy", "pass"), ("yaml", "pass"), ("PyYAML", "pass"), ("[numpy, no-such-package]", "skipped")],
)
def test_requires(project, requires, status):
    assert with_code(project, "", f"requires: {requires}").status == status


def test_a_skipped_scenario_runs_no_code(project):
    result = with_code(project, "print('ran')", "requires: no_such_package")
    assert (result.message, result.output) == ("needs no_such_package", "")


def test_a_hand_written_derivative_that_no_backend_checks_is_pointed_out(project):
    result = with_code(project, "", "derivative: np.tan\nbackends: [reverse]")
    assert [left.backend for left in result.not_checked] == ["manual"]


def test_one_built_in_mode_stands_in_for_another(project):
    result = project.result(WRONG_RULE + "    backends: [reverse]", backends=["forward"])
    assert outcomes(result) == [("forward", "pass")]


def test_a_mark_is_not_stale_because_the_failing_backend_was_left_out(project):
    marked = WRONG_RULE + "    broken: why"
    assert project.result(marked).status == "broken"
    assert outcomes(project.result(marked, backends=["forward"])) == [("forward", "pass")]
    mended = marked.replace("3 * dy", "2 * dy")
    assert outcomes(project.result(mended, backends=["forward"])) == [("forward", "fixed")]


@pytest.mark.parametrize(
    ("requires", "status"),
    [("numpy>=2", "pass"), ("numpy >=1, <2", "skipped"), ("numpy==1.*", "skipped"), ("yaml>=6", "pass")],
)
def test_requires_a_version(project, requires, status):
    assert with_code(project, "", f"requires: {requires}").status == status
