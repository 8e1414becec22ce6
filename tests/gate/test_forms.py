"""Changes that move no number: of a constant that chooses a path, a layout, a type or a place in a tuple."""

import pytest

X = "function: model:f\ninputs: {x: [0.5, 1.2, 2]}\n"
CHOICES = """
import collections, dataclasses, enum, functools, time, uuid
Mode = enum.Enum("Mode", "adjoint direct")
Pair = collections.namedtuple("Pair", "a b")
@dataclasses.dataclass
class Config:
    fused: bool = True
    calls: int = 0
    made: float = dataclasses.field(default_factory=time.time)
class Solver:
    def __init__(self, order):
        self.order, self.calls, self.cache, self.id = order, 0, {}, str(uuid.uuid4()) + "0000"
class Other(Solver):
    pass
def fused(x): return x
def direct(x): return +x
def f(x, how):
    if hasattr(how, "calls"):
        how.calls += 1
    return x**2
"""
HOW = "code: import model\n" + X + "constants: {how: {expr: model.HOW}}"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Mode.adjoint", "Mode.direct"),
        ("Config(True)", "Config(False)"),
        ("Solver(2)", "Solver(3)"),
        ("Solver(2)", "Other(2)"),
        ("np.float32", "np.float16"),
        ("np.dtype('f4')", "np.dtype('f8')"),
        ("fused", "direct"),
        ("np.add", "np.multiply"),
        ("functools.partial(fused, k=1)", "functools.partial(fused, k=2)"),
        ("Pair(True, False)", "Pair(False, True)"),
        ("dict(a=True, b=False)", "dict(a=False, b=True)"),
        ("dict(a=1)", "dict(a=1, fused=False)"),
        ("{}", "dict(fused=False)"),
        ("[Mode.adjoint, Mode.direct]", "[Mode.direct, Mode.adjoint]"),
    ],
)
def test_a_constant_that_chooses_a_path(edited, before, after):
    judge = edited(HOW, f"{CHOICES}\nHOW = {before}")
    assert judge("adjoint direct", "direct adjoint") == (0, "")
    code, said = judge(f"HOW = {before}", f"HOW = {after}")
    assert code == 1 and "the constant `how" in said


def test_the_fields_of_a_constant_may_be_renamed_and_added(edited):
    judge = edited(HOW, f"{CHOICES}\nHOW = Config()")
    assert (
        judge("fused: bool", "fast: bool") == judge("calls: int", "new: int = 4\n    calls: int") == (0, "")
    )


def test_a_switch_beside_an_input(edited):
    judge = edited(
        "code: import model\nfunction: model:f\ninputs: {p: {expr: model.P}}",
        "P = dict(w=np.ones(2), fused=True)\nf = lambda p: p['w'] ** 2",
    )
    assert "`p['fused']`" in judge("True", "False")[1]


@pytest.mark.parametrize(
    ("parameter", "value", "code"),
    [("fast=True", "false", 1), ("**options", "false", 1), ("fast=True", "true", 0), ("fast", "false", 0)],
)
def test_a_new_constant(project, record, gate, parameter, value, code):
    project.write("model.py", "f = lambda x: x**2")
    record(project.write("a.yaml", X))
    project.write("model.py", f"f = lambda x, {parameter}: x**2")
    found = gate(project.write("a.yaml", f"{X}constants: {{fast: {value}}}"))
    assert found[0] == code and ("overrides a default" in str(found)) == code


def test_a_renamed_random_input_says_why_it_moved(project, record, gate):
    suite = "function: np.sin\ninputs: {x: {random: normal, shape: [3]}}"
    record(project.write("a.yaml", suite))
    assert "drawn by its name" in str(gate(project.write("a.yaml", suite.replace("x:", "z:"))))


@pytest.mark.parametrize(("view", "layout"), [(".T", "transposed"), ("[:, ::2]", "strided")])
@pytest.mark.parametrize("role", ["inputs: {x: 1.5, w: $}", "inputs: {x: 1.5}\nconstants: {w: $}"])
def test_an_argument_that_becomes_contiguous(edited, role, view, layout):
    judge = edited(
        "code: import model\nfunction: model:f\n" + role.replace("$", "{expr: model.W}"),
        f"W = np.arange(12.0).reshape(3, 4){view}\nf = lambda x, w: x * w",
    )
    assert judge(view, f"{view}.copy()") == (
        1,
        f"the layout of the arguments changed: w is no longer {layout}",
    )


def test_a_tensor_that_becomes_contiguous(edited):
    judge = edited(
        "code: import model\nfunction: model:f\nbackends: torch\ninputs: {x: {expr: model.X}}",
        "import torch\nX = torch.arange(12.0).reshape(3, 4)[:, ::2]\nf = torch.sin",
    )
    assert "x is no longer strided" in judge("::2]", "::2].contiguous()")[1]


@pytest.mark.parametrize(
    ("before", "after"),
    [("(x > 1).astype(bool)", "int"), ("np.argsort(x).astype('i4')", "'i2'"), ("x.astype('f4')", "'f8'")],
)
def test_the_type_of_an_output(edited, before, after):
    judge = edited(X, f"f = lambda x: dict(a=x**2, b={before})")
    assert judge("b=", "c=") == (0, "")
    assert "the type of the value changed" in judge(before, f"{before}.astype({after})")[1]


@pytest.mark.parametrize("keys", ["", "against: 'lambda x: 2 * x'"])
def test_half_precision_that_becomes_single(edited, keys):
    judge = edited(
        "function: model:f\nbackends: torch\ninputs: {x: {expr: xp.ones(2).bfloat16()}}\n" + keys,
        "import torch\nf = lambda x: (2 * x).to(torch.bfloat16)",
    )
    assert "it was bfloat16 and is float32" in judge("bfloat16", "float32")[1]


@pytest.mark.parametrize("backend", ["reverse", "torch"])
def test_the_places_in_a_named_tuple(edited, backend):
    judge = edited(
        f"{X}backends: {backend}",
        f"# {backend}\nimport collections\nQ = collections.namedtuple('Q', 'q r')\n"
        "f = lambda x: Q(q=2 * x, r=x**2)",
    )
    assert judge("Q(q=2 * x, r=x**2)", "(2 * x, x**2)") == (0, "")
    assert judge("'q r'", "'r q'") == (1, "a returned tuple was (q, r) and is (r, q)")


def test_a_tuple_may_become_a_named_one(edited):
    judge = edited(
        X,
        "import collections\nQ = collections.namedtuple('Q', 'z y n m')\n"
        "f = lambda x: tuple([2 * x, x.sum(), 3, np.argsort(x)])",
    )
    assert judge("tuple([", "Q(*[") == (0, "")
    assert judge("tuple([2 * x", "Q(*[2 * x[:, None]")[0] == 1
