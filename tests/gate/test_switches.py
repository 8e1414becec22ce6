"""Switches in the objects that a check is given, and the state beside them that must not count."""

import json
from pathlib import Path

import pytest

X = "code: import model\nfunction: model:f\ninputs: {x: [0.5, 1.2, 2]}\n"
HOW = X + "constants: {how: {expr: model.HOW}}"
OBJECTS = """
import argparse, collections, dataclasses, functools, os, time, types, uuid
class Plain:
    def __init__(self, **fields):
        vars(self).update(fields)
    def value(self, x):
        return x**2
    __call__ = value
class Shared:
    fused = True
@dataclasses.dataclass
class Record:
    impl: str = "tile128x64"
    tiled = 1
def square(x, how=None, fused=True):
    return x**2
f = square
"""


@pytest.mark.parametrize(
    ("constant", "old", "new", "label"),
    [
        ("Shared()", "fused = True", "fused = False", "how.fused"),
        ("Shared", "fused = True", "fused = False", "how.fused"),
        ("Record()", "tiled = 1", "tiled = 0", "how.tiled"),
        ("Record()", "tile128x64", "reference", "how.impl"),
        ("Plain(way=None)", "way=None", "way='qr'", "how.way"),
        ("Plain(way=None)", "way=None", "way=0.5", "how.way"),
        ("Plain(way=0.5)", "way=0.5", "way=square", "how.way"),
        ("argparse.Namespace(way=1)", "way=1", "way=2", "how.way"),
        ("types.MappingProxyType(dict(way=1))", "way=1", "way=2", "how['way']"),
        ("collections.UserDict(way=1)", "way=1", "way=2", "how['way']"),
        ("Plain(kw=dict(way=1))", "way=1", "way=2", "how.kw['way']"),
        ("Plain(kw=dict())", "dict()", "dict(way=2)", "how.kw['way']"),
        ("Plain(steps=[Plain(way=1)])", "way=1", "way=2", "how.steps[0].way"),
        ("range(3)", "range(3)", "range(4)", "how"),
    ],
)
def test_a_switch_in_a_constant(edited, constant, old, new, label):
    code, said = edited(HOW, f"{OBJECTS}\nHOW = {constant}")(old, new)
    assert code == 1 and f"`{label}`" in said


@pytest.mark.parametrize(
    "function", ["Plain(way=1)", "Plain(way=1).value", "functools.partial(square, how=dict(way=1))"]
)
def test_a_switch_of_the_function(edited, function):
    judge = edited(X, f"{OBJECTS}\nf = {function}")
    assert judge("Plain", "Renamed") == (0, "")
    code, said = judge("way=1", "way=2")
    assert code == 1 and "the constant `<function>." in said


def test_a_keyword_that_is_newly_bound(edited):
    judge = edited(X, OBJECTS)
    assert judge("f = square", "f = functools.partial(square, fused=True)") == (0, "")
    assert "overrides a default" in judge("f = square", "f = functools.partial(square, fused=False)")[1]


def test_a_switch_of_a_derivative(edited):
    judge = edited(X + "derivative: model:g", OBJECTS + "g = functools.partial(lambda x, way: 2 * x, way=1)")
    assert judge("way=1", "way=2") == (1, "the constant `<derivative>.way` is not the recorded one")


def test_a_switch_in_a_torch_module(edited):
    judge = edited(
        X + "backends: torch", "import torch\nf = torch.nn.Sequential(torch.nn.Softplus(threshold=20))"
    )
    assert judge("20", "30") == (1, "the constant `<function>.0.threshold` is not the recorded one")


@pytest.mark.parametrize("suite", [HOW, X.replace("model:f", "model:HOW") + "derivative: 'lambda x: 2 * x'"])
def test_state_is_no_switch(edited, suite):
    judge = edited(
        suite,
        OBJECTS
        + """
class Busy(Plain):
    def __call__(self, x):
        self.calls += 1
        self.log.append(len(self.log))
        self.plans[x.shape] = os.urandom(1)[0]
        return x**2
HOW = Busy(calls=0, log=[7], plans={(9,): os.urandom(1)[0]}, at=time.time(), ns=time.time_ns(), spare=1.5)
HOW.inner = Plain(parent=HOW, ids=[uuid.uuid4().hex + "0000"], noise=np.frombuffer(os.urandom(8), "u1"))
f = lambda x, how: how(x)
""",
    )
    assert judge("calls=0, log=[7]", "calls=5, log=[8, 9]") == judge(", spare=1.5", "") == (0, "")


@pytest.mark.parametrize(("constant", "name"), [("Record()", "Record"), ("square", "square")])
def test_a_constant_that_differs_only_in_name(edited, constant, name):
    code, said = edited(HOW, f"{OBJECTS}\nHOW = {constant}")(name, "other")
    assert code == 1 and "`how` differs only in name" in said


def test_a_record_from_before_switches_were_read(edited, gate):
    edited(HOW, f"{OBJECTS}\nHOW = argparse.Namespace(way=1)")
    stored = json.loads(Path("b.json").read_text())
    first, second = stored["scenarios"]["a.yaml::a"]["checks"]
    first["fingerprint"]["edition"] = 1
    for part in ("constants", "overrides"):
        del first["fingerprint"][part]
        second["as_above"].remove(part)
    Path("b.json").write_text(json.dumps(stored))
    assert gate("a.yaml") == (0, [("new", "a", "there is more to watch than is recorded")])


@pytest.mark.parametrize(
    "source", ["np.random.default_rng(0)", "np.random.RandomState(0)", "random.Random(0)"]
)
def test_a_generator_among_the_constants(edited, source):
    judge = edited(
        HOW + "\nderivative: model:g",
        f"import random\nHOW = {source}\nf = lambda x, how: x**2 + how.random()\ng = lambda x, how: 2 * x",
    )
    assert "the derivative moved" in judge("2 * x", "-2 * x")[1]
