"""The search's keys, and a finding's way through the commands."""

import json

import numpy as np
import pytest

import adcheck

X = np.array([0.5, -1.5, 2.0])
PRODUCT = """
    name: product
    code: |
      def f(x, squared=False):
          return np.prod(x) ** (1 + squared)

      def g(x, squared=False):
          return %s
    function: f
    gradient: g
    inputs: {x: [0.5, -1.5, 2.0]}
"""
OTHERS = "np.array([np.prod(np.delete(x, k)) for k in range(x.size)]).reshape(x.shape)"
RIGHT = PRODUCT % f"{OTHERS} * (2 * np.prod(x) if squared else 1)"
AT_ZERO = PRODUCT % "(1 + squared) * f(x, squared) / x"
AT_OPTION = PRODUCT % OTHERS


def seen_with(seed, **keywords):
    seen = []

    def f(x):
        seen.append(x.tobytes())
        return np.sum(np.sin(x))

    return adcheck.check(f, X, gradient=np.cos, seed=seed, **keywords), seen


def test_the_seed_decides_the_search():
    first, again, other = (seen_with(seed, search=True)[1] for seed in (1, 1, 2))
    assert first == again != other


def test_a_pass_says_what_was_tried():
    result, _ = seen_with(0, search={"trials": 20})
    searched = result.checks[0].searched
    assert 15 <= searched.count <= 20
    assert {"value", "shape", "condition", "pair"} <= set(searched.passed)
    assert f"search: {sum(searched.passed.values())} trials passed (" in str(result)


def test_a_search_that_is_cut_short_says_so():
    result, _ = seen_with(0, search={"seconds": 1e-9})
    assert result.status == "pass" and "ran out of time" in result.left_out[0]


def test_a_failure_at_the_given_input_has_no_trigger():
    result = adcheck.check(lambda x: np.sum(np.sin(x)), X, gradient=np.sin, search=True)
    assert (result.status, result.trigger) == ("fail", "")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"shapes": {"y": "n"}}, "`shapes` names `y`"),
        ({"shapes": {"x": "n d"}}, "its shape is (3,)"),
        ({"options": {"mod": [1]}}, "`options` names `mod`"),
        ({"under": "jit"}, "cannot check `under: jit`"),
    ],
)
def test_keys_that_do_not_fit_are_errors(keywords, message):
    result = adcheck.check(lambda x, mode=0: np.sum(x * x), X, search=True, **keywords)
    assert result.status == "error" and message in result.message


def test_an_option_that_the_function_refuses_is_named():
    options = {"how": ("sum", "men")}
    result = adcheck.check(
        lambda x, how="sum": getattr(np, how)(x * x), X, search={"trials": 9}, options=options
    )
    assert (
        result.status == "pass"
        and "did not check how='men', since it raises AttributeError" in result.left_out[0]
    )


@pytest.mark.parametrize(("scenario", "trigger"), [(AT_ZERO, "x has a zero"), (AT_OPTION, "squared=True")])
def test_a_finding_becomes_a_scenario(project, scenario, trigger):
    project.write("a.yaml", scenario)
    assert project.adcheck("run", "a.yaml").code == 0
    outcome = project.adcheck("run", "a.yaml", "--search")
    assert outcome.code == 1 and f"fails when {trigger}" in outcome.out
    assert "adcheck explain a.yaml::product --search" in outcome.out

    explained = project.adcheck("explain", "a.yaml", "--search", "--repro", "found.yaml")
    assert f"fails when {trigger}" in explained.out
    assert list(project.statuses("found.yaml").values()) == ["fail"]
    assert not project.load(open("found.yaml").read())[0].search  # noqa: SIM115


@pytest.mark.parametrize(
    "name", ["half_precision_branch", "saved_value_detached", "batching_rule_mixes_members"]
)
def test_a_condition_is_kept_in_the_reproduction(project, name):
    pytest.importorskip("torch")
    from search_cases import CASES

    (function, *args), keywords = next(case for case in CASES if case.name == name).build(True)
    result = adcheck.check(function, *args, search=True, **keywords).explain(repro="found.yaml")
    assert result.trigger and result.explanation.repro, result.explanation.repro_summary
    assert project.result(open("found.yaml").read(), "again.yaml").status == "fail"  # noqa: SIM115


def test_a_finding_in_bfloat16_is_reproduced(project):
    pytest.importorskip("torch")
    project.write(
        "a.yaml",
        """
        backends: torch
        search: true
        function: "lambda x: x + (x.dtype == xp.bfloat16) * (x - x.detach())"
        inputs: {x: {random: normal, shape: [12]}}
    """,
    )
    assert "the inputs are bfloat16" in project.adcheck("explain", "a.yaml", "--repro", "found.yaml").out
    assert list(project.statuses("found.yaml").values()) == ["fail"]


def test_the_gate_is_red_for_a_finding_and_for_a_search_that_is_dropped(project):
    def run(*arguments):
        return project.adcheck("run", "a.yaml", "--baseline", "b.json", *arguments)

    project.write("a.yaml", RIGHT)
    assert run("--update-baseline").code == run("--search").code == 0
    project.write("a.yaml", AT_ZERO)
    assert run().code == 0
    assert "was pass, now fail" in run("--search").out
    project.write("a.yaml", RIGHT)
    assert run("--search", "--update-baseline").code == 0
    assert "`search` was dropped" in run().out


def test_a_crash_names_its_trial(project):
    project.write(
        "a.yaml",
        """
        code: |
          import os

          def f(x):
              if x.size == 1:
                  os._exit(3)
              return np.sum(x * x)
        search: true
        gradient: "lambda x: 2 * x"
        inputs: {x: [1.0, 2.0, 3.0]}
    """,
    )
    (result,) = json.loads(project.adcheck("run", "a.yaml", "--json", "-").out)["results"]
    assert (result["checks"][0]["reason"], result["trigger"]) == ("crash", "fails when the length of x is 1")


def test_a_search_leaves_the_scenario_its_timeout(project):
    result = project.result("""
        code: |
          import time

          def f(x):
              time.sleep(0.01)
              return np.sum(x * x)
        search: {trials: 5000}
        timeout: 3
        gradient: "lambda x: 2 * x"
        inputs: {x: [1.0, 2.0, 3.0]}
    """)
    assert result.status == "pass" and "ran out of time" in result.left_out[0]


def test_a_finding_names_the_entry_that_was_changed():
    result = adcheck.check(
        lambda a: np.prod(a), np.array([1.5, 1.2, 2]), gradient=lambda a: np.prod(a) / a, search=True
    )
    assert f"the search set a[{result.mismatches[0].index[0]}] = 0" in str(result)
