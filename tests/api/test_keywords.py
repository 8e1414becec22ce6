"""`adcheck.check` and scenario files take the same keys, and refuse the same values."""

import inspect
import json

import numpy as np
import pytest
import yaml

import adcheck
from adcheck.explaining.explanation import explain_scenario
from adcheck.keywords import read_keywords
from adcheck.options import TYPES, BudgetKeys
from adcheck.scenarios.errors import FileError
from adcheck.scenarios.running import run_scenario
from adcheck.scenarios.schema import json_schema

SCENARIO = {"function": "np.sin", "inputs": {"x": 1}}


@pytest.mark.parametrize(
    "keys",
    [
        {"broken": {"revrse": "why"}},
        {"broken": {"reverse": {"raises": "KeyError"}}},
        {"broken": {"reason": "why", "reverse": "why"}},
        {"broken": {"raises": "KeyError"}},
        {"broken": True},
        {"backends": []},
        {"backends": ["manual"]},
        {"backends": "backward"},
        {"budget": {"calls": 0}},
        {"budget": {"calls": 1.5}},
        {"budget": {"seconds": -1}},
        {"budget": {"seconds": float("nan")}},
        {"budget": {"call": 5}},
        {"budget": 5},
        {"expect": {"raises": "KeyError", "value": 1}},
        {"gradient": "returned", "jacobian": "returned"},
        {"hessian": "returned"},
        {"reference": "none"},
        {"seed": -1},
        {"tolerence": {"rtol": 1}},
    ],
    ids=json.dumps,
)
def test_both_refuse(project, keys):
    key = list(keys)[-1].rstrip("s")
    with pytest.raises(FileError, match=key):
        project.load(yaml.safe_dump(SCENARIO | keys))
    with pytest.raises((TypeError, ValueError), match=key):
        adcheck.check(np.sin, 1.0, **keys)


def test_every_option_is_a_keyword_and_in_the_schema():
    assert TYPES.keys() <= inspect.signature(adcheck.check).parameters.keys()
    assert TYPES.keys() <= json_schema()["$defs"]["ScenarioKeys"]["properties"].keys()


def test_python_values_stand_for_what_a_file_would_have():
    keywords = {
        "seed": np.int64(3),
        "backends": ("reverse",),
        "tolerance": {"rtol": np.float32(0.5)},
        "budget": {"calls": np.int32(9)},
        "expect": {"raises": np.linalg.LinAlgError},
        "broken": {"reverse": {"reason": "why", "raises": KeyError}},
        "order": None,
    }
    options = read_keywords(keywords, ["x"])
    assert (options.seed, options.backends, options.rtol, options.order) == (3, ["reverse"], 0.5, 1)
    assert (options.budget, options.broken["reverse"].raises) == (BudgetKeys(calls=9), "KeyError")
    assert options.expect.raises.endswith("LinAlgError")


def test_a_seed_may_be_large(project):
    assert adcheck.check(np.sin, 1.0, seed=2**70).status == "pass"
    assert project.result(yaml.safe_dump(SCENARIO | {"seed": 2**70})).status == "pass"


def test_the_checker_gets_the_budget(project):
    scenes = []
    (scenario,) = project.load(yaml.safe_dump(SCENARIO | {"budget": {"seconds": 9}}))
    run_scenario(scenario, observer=scenes.append)
    assert scenes[0].problem.budget == BudgetKeys(seconds=9)


def test_a_reproduction_keeps_the_settings_and_the_claims_that_it_needs(project):
    settings = {"seed": 4, "tolerance": {"rtol": 0.001}, "budget": {"calls": 5000}}
    claims = {
        "gradient": "np.cos",
        "jvp": "lambda x, v: np.cos(x) * v",
        "hessp": "lambda x, v: np.sin(x) * v",
    }
    (scenario,) = project.load(yaml.safe_dump(SCENARIO | settings | claims))
    written = yaml.safe_load(explain_scenario(scenario, repro=True).repro.text)
    assert settings.items() <= written.items()
    assert written.keys() & {*claims, "order"} == {"gradient", "hessp"}


def test_any_iterable_stands_for_a_list_and_a_false_mark_for_none():
    keywords = {"backends": {"reverse": 1}.keys(), "broken": False, "tolerance": {"rtol": np.array(0.5)}}
    options = read_keywords(keywords, ["x"])
    assert (options.backends, options.broken, options.rtol) == (["reverse"], None, 0.5)
