"""Switches in the objects that a check is given, and the state beside them that must not count."""

import json
import shutil
import sys
from pathlib import Path

import pytest

X = "code: import model\nfunction: model:f\ninputs: {x: [0.5, 1.2, 2]}\n"
HOW = X + "constants: {how: {expr: model.HOW}}"
OBJECTS = """
import argparse, collections, dataclasses, functools, os, time, types, uuid
class Plain:
    def __init__(self, way=0, kw=None, steps=(), **state):
        self.way, self.kw, self.steps = way, kw, steps
        vars(self).update(state)
    def value(self, x):
        return x**2
    __call__ = value
class Private(Plain):
    def __init__(self, fused, **others):
        super().__init__(**others)
        self._fused = fused
    fused = property(lambda self: self._fused)
@dataclasses.dataclass
class Record:
    impl: str = "tile128x64"
    cache: dict = dataclasses.field(default_factory=dict)
    hits: int = dataclasses.field(default=0, init=False)
def square(x, how=None, fused=True):
    return x**2
f = square
"""


@pytest.mark.parametrize(
    ("constant", "old", "new", "label"),
    [
        ("Private(True)", "(True)", "(False)", "how.fused"),
        ("Private(True, way=1)", "way=1", "way=2", "how.way"),
        ("argparse.Namespace(way=1, b=2)", "way=1, ", "", "how.way"),
        ("Plain(kw=dict(way=1))", "way=1", "", "how.kw['way']"),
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
    judge = edited(X + "backends: torch", "import torch\nf = torch.nn.Softplus(threshold=20)")
    assert judge("20", "30") == (1, "the constant `<function>.threshold` is not the recorded one")


@pytest.mark.parametrize("suite", [HOW, X.replace("model:f", "model:HOW") + "derivative: 'lambda x: 2 * x'"])
def test_state_is_no_switch(edited, suite):
    judge = edited(
        suite,
        OBJECTS
        + """
class Busy(Plain):
    def __call__(self, x):
        self.calls += 1
        self.steps.append(len(self.steps))
        self.plans[x.shape] = os.urandom(1)[0]
        return x**2
HOW = Busy(calls=0, steps=[7], plans={(9,): os.urandom(1)[0]}, at=time.time(), ns=time.time_ns(), spare=1.5)
HOW.kw = Plain(way=HOW, steps=[uuid.uuid4().hex + "0000"], kw=np.frombuffer(os.urandom(8), "u1"))
f = lambda x, how: how(x)
""",
    )
    assert judge("calls=0, steps=[7]", "calls=5, steps=[8, 9]") == judge(", spare=1.5", "") == (0, "")


@pytest.mark.parametrize(
    ("constant", "change"),
    [
        ("Plain(calls=0)", "HOW.calls += 1"),
        ("Plain(cache={})", "HOW.cache['plan'] = 1"),
        ("Plain()", "Plain.instances += 1"),
        ("Record()", "HOW.cache['plan'] = HOW.hits = 1"),
    ],
)
def test_what_other_code_changes_is_no_switch(edited, constant, change):
    assert edited(HOW, f"{OBJECTS}\nPlain.instances = 0\nHOW = {constant}\n# then")("# then", change) == (
        0,
        "",
    )


@pytest.mark.parametrize("suite", [HOW, X.replace("model:f", "model:HOW")])
def test_a_class_of_another_release(edited, suite):
    old = "def __init__(self, order, legacy=True): self.order, self.legacy, self.version = order, legacy, 1"
    new = "def __init__(self, order, extra=False): self.order, self.extra, self.version = order, extra, 2"
    judge = edited(suite, f"{OBJECTS}\nclass Solver:\n    {old}\n    __call__ = Plain.value\nHOW = Solver(2)")
    assert judge(old, new) == (0, "")
    assert judge("Solver(2)", "Solver(3)")[0] == 1


@pytest.mark.parametrize(
    ("constant", "name"),
    [("Record()", "Record"), ("Private(True)", "Private"), ("Private", "Private"), ("square", "square")],
)
def test_a_class_or_function_may_be_renamed(edited, constant, name):
    assert edited(HOW, f"{OBJECTS}\nHOW = {constant}")(name, "other") == (0, "")


def test_an_update_learns_an_edit_so_that_a_renaming_may_follow(edited, record):
    judge = edited(HOW, "def link(x): return x + x\nHOW = link\nf = lambda x, how: how(x)")
    old, new = "link(x): return x + x\nHOW = link", "twice(x): return 2 * x\nHOW = twice"
    assert judge(old, new) == (1, "the constant `how` has another class or function")
    assert judge("x + x", "2 * x") == (0, "")
    record("a.yaml")
    assert judge(old, new) == (0, "")


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once")
def test_a_constructor_whose_annotation_is_undefined(edited):
    judge = edited(HOW, OBJECTS.replace("way=0", "way: Missing = 0") + "HOW = Plain(way=1)")
    assert "`how.way`" in judge("way=1", "way=2")[1]


def test_a_keyword_that_is_no_longer_bound(edited):
    judge = edited(X, f"{OBJECTS}\nf = functools.partial(square, fused=False)")
    assert judge(", fused=False", "")[0] == 1


def test_a_switch_of_the_code_under_test_is_a_harmless_edit(edited):
    judge = edited(
        X + "derivative: model:g", "FAST = True\nf = np.square\ng = lambda x: 2 * x if FAST else x + x"
    )
    assert judge("True", "False") == (0, "")


def test_a_record_that_has_all_public_attributes(project, gate):
    shutil.copytree(Path(__file__).parent / "edition_2", ".", dirs_exist_ok=True)
    assert gate("suite.yaml", baseline="baseline.json")[0] == 0
    project.write("suite.yaml", Path("suite.yaml").read_text().replace("Solver(2)", "Solver(3)"))
    assert gate("suite.yaml", baseline="baseline.json")[0] == 1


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
