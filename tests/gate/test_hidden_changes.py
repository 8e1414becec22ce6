"""Changes that hide behind a name, an object, a refusal or a known failure."""

import json
import os
from pathlib import Path

import pytest

GREEN = (0, [])
LONG = "function: model:f\ninputs: {x: {random: normal, shape: [40]}}\n"
SHORT = "function: model:f\ninputs: {x: [0.5, 1.2, 2]}\n"
SINGLE = "function: model:f\ninputs: {x: {random: normal, shape: [4, 8], dtype: float32}}\n"
TORCH = "backends: torch\n"


def is_red(found, words):
    return found[0] == 1 and words in found[1]


FIELDS = "mean=np.sin(x), var=np.exp(x)"


@pytest.mark.parametrize("suite", [SHORT, LONG, LONG + "order: 2", LONG + "against: model:f"])
def test_outputs_are_known_by_name(edited, suite):
    judge = edited(suite, f"f = lambda x: dict({FIELDS}, more=x**3)")
    assert judge(FIELDS, "var=np.exp(x), mean=np.sin(x)") == (0, "")
    assert judge(FIELDS, "z=np.sin(x), a=np.exp(x)") == (0, "")
    assert judge(FIELDS, "var=np.exp(x), mu=np.sin(x)") == (0, "")
    assert is_red(judge(FIELDS, "var=np.sin(x), mean=np.exp(x)"), "the value moved")
    assert is_red(judge(f"{FIELDS}, more", "var=np.sin(x), mean=np.exp(x), other"), "the value moved")


def test_long_integer_outputs_are_known_by_name(edited):
    judge = edited(LONG, "f = lambda x: (x, dict(a=np.argsort(x), b=np.argsort(-x)))")
    assert judge("a=", "z=") == (0, "")
    assert is_red(judge("a=np.argsort(x), b=", "b=np.argsort(x), a="), "discrete outputs")


@pytest.mark.parametrize("keys", ["", "against: model:f"])
def test_parameters_may_be_declared_in_any_order(edited, keys):
    judge = edited(
        SHORT + TORCH + keys,
        """
        import torch
        class M(torch.nn.Module):
            def __init__(self):
                super().__init__()
                for name in "ab":
                    setattr(self, name, torch.nn.Parameter(torch.ones(3).double() * ord(name) / 50))
            def forward(self, x):
                return self.a * x + self.b**2
        f = M()
        """,
    )
    assert judge('"ab"', '"ba"') == (0, "")


def test_a_report_that_was_made_without_the_baseline(project, edited, gate):
    judge = edited(LONG, f"f = lambda x: dict({FIELDS})")
    judge(FIELDS, "var=np.sin(x), mean=np.exp(x)")
    project.adcheck("run", "a.yaml", "--json", "r.json")
    code, changes = gate("r.json", command="report")
    assert code == 1 and "another order" in changes[0][2]


def test_an_update_learns_new_names(edited, record):
    judge = edited(LONG, f"f = lambda x: dict({FIELDS})")
    judge(FIELDS, "a=np.sin(x), b=np.exp(x)")
    record("a.yaml")
    assert judge(FIELDS, "b=np.sin(x), a=np.exp(x)")[0] == 1


def test_the_items_of_a_list_take_one_name(project, record):
    found = record(
        project.write("a.yaml", "function: 'lambda x: [x * k for k in range(50)]'\ninputs: {x: 1}")
    )
    assert found["a.yaml::a"]["checks"][0]["fingerprint"]["names"] == {"value": ["[0:50]"]}


@pytest.mark.parametrize(
    ("extra", "old", "new"),
    [
        ("Status.DONE", "Status.DONE", "Status.LOST"),
        ("{'a', 'b'}", "'b'", "'c'"),
        ("np.poly1d(np.array([1.0, 2.0]))", "2.0", "2.1"),
        ("np.array(['up', 'down'])", "down", "left"),
        ("None", "None", "Status.DONE"),
    ],
)
def test_a_returned_object(edited, extra, old, new):
    judge = edited(SHORT, f"import enum\nStatus = enum.Enum('S', 'DONE LOST')\nf = lambda x: (x**2, {extra})")
    assert judge("DONE LOST", "LOST DONE") == (0, "")
    assert is_red(judge(old, new), "a returned object changed")


def test_a_returned_distribution(project, edited):
    judge = edited(
        SHORT + TORCH, "import torch\nf = lambda x: (x**2, torch.distributions.Normal(x, x.exp()))"
    )
    assert "cannot open a Normal" in project.adcheck("run", "a.yaml", "--json", "-").out
    assert judge("x.exp()", "x.exp(), validate_args=False") == (0, "")
    assert is_red(judge("x.exp()", "5 * x.exp()"), "[1].scale[0] was")
    assert is_red(judge("Normal", "Laplace"), "__class__")


def test_a_first_integer_output(edited):
    judge = edited(SHORT, "f = lambda x: dict(y=x**2)")
    assert is_red(judge("x**2", "x**2, count=3"), "discrete outputs")

    # A record from before they were looked for cannot say that there was none.
    stored = json.loads(Path("b.json").read_text())
    first, second = stored["scenarios"]["a.yaml::a"]["checks"]
    del first["fingerprint"]["edition"]
    second["as_above"].remove("edition")
    Path("b.json").write_text(json.dumps(stored))
    assert judge("x**2", "x**2, count=3") == (0, "")


def test_a_kernel_s_auxiliary_output_and_layouts(edited):
    judge = edited(
        SINGLE + TORCH + "against: 'lambda x: x.exp()'",
        """
        import torch
        class Exp(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                y, top = x.exp(), x.logsumexp(-1)
                ctx.save_for_backward(y)
                ctx.mark_non_differentiable(top)
                return y, top
            @staticmethod
            def backward(ctx, dy, _):
                return dy * ctx.saved_tensors[0]
        f = Exp.apply
        """,
    )
    assert judge("x.logsumexp(-1)", "x.exp().sum(-1).log()") == (0, "")
    assert is_red(judge("logsumexp", "amax"), "not differentiable moved")
    assert is_red(judge("x.exp()", "x.view(-1).view(x.shape).exp()"), "no longer checked when input 0 is")


@pytest.mark.parametrize("size", [5, 200])
def test_a_known_failure_hides_no_other_input(edited, size):
    judge = edited(
        f"function: model:f\ngradient: model:g\ninputs: {{w: {{random: normal, shape: [{size}]}}, b: [0.1]}}",
        "f = lambda w, b: np.sum(w**2) + np.sum(b**2)\ng = lambda w, b: (w, 2 * b)",
    )
    assert judge("2 * b", "b + b") == judge("(w,", "(2 * w,") == (0, "")
    assert judge("2 * b", "1.9 * b")[0] == 1


@pytest.mark.parametrize("size", [3, 200])
def test_the_few_entries_that_are_known_to_be_wrong_may_improve(edited, size):
    judge = edited(
        f"function: model:f\ngradient: model:g\ninputs: {{x: {{expr: 'np.linspace(1, 2, {size})'}}}}",
        "f = lambda x: np.sum(x**2)\ng = lambda x: 2 * x + 0.5 * (np.arange(len(x)) == 1)",
    )
    assert judge("0.5", "0.3") == (0, "")
    assert judge("== 1", "== 2")[0] == 1
    assert is_red(judge("0.5", "0.6"), "where the truth is")
    assert is_red(judge("0.5", "-0.5"), "where the truth is")


def test_each_wrong_entry_is_held_to_its_own_error(edited, record):
    judge = edited(
        SHORT + "gradient: model:g", "f = lambda x: np.sum(x**2)\ng = lambda x: 2 * x * [2, 1.001, 1]"
    )
    assert is_red(judge("1.001", "2"), "d/dx[1] was 2.4024 and is 4.8, where the truth is 2.4")
    assert judge("[2,", "[1.9,") == (0, "")
    record("a.yaml")
    assert judge("[2,", "[2,")[0] == 1


def test_a_wrong_hessian_that_becomes_zero(edited):
    judge = edited(SHORT + "hessian: model:h", "f = lambda x: np.sum(x**3)\nh = lambda x: np.diag(3 * x)")
    assert judge("3 * x", "4 * x") == (0, "")
    assert is_red(judge("3 * x", "0 * x"), "where the truth is")


KERNEL = """
import torch
class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a, b)
        return a * b
    @staticmethod
    def backward(ctx, dy):
        a, b = ctx.saved_tensors
        return {}
f = Product.apply
"""
ARRAY = "{random: normal, shape: [4, 8], dtype: float32}"
PAIR = f"function: model:f\ninputs: {{a: {ARRAY}, b: {ARRAY}}}\n"
PLAIN = "against: 'lambda a, b: a * b'"


@pytest.mark.parametrize("keys", ["", PLAIN])
@pytest.mark.parametrize("fault", ["2 * dy * b, dy * a", "dy * b, dy.mul_(a)", "dy * b * np.nan, dy * a"])
def test_a_kernel_that_is_known_to_fail(edited, keys, fault):
    judge = edited(PAIR + TORCH + keys, KERNEL.format(fault))
    assert judge("dy * b", "b * dy") == (0, "")
    assert judge(", dy", ", 0.9 * dy")[0] == 1


@pytest.mark.parametrize(
    ("keys", "code"),
    [
        ("gradient: model:g", "f = lambda x: np.sum(x**3)\ng = lambda x: (3 * x**2)[:, None]"),
        ("vjp: model:g", "f = lambda x: x**3\ng = lambda x, dy: (3 * x**2 * dy)[:, None]"),
        ("hessian: model:g", "f = lambda x: np.sum(x**3)\ng = lambda x: 3 * x * 2"),
        (
            "backends: reverse",
            "import adcheck\nf = adcheck.primitive(lambda x: x**3)\n"
            "adcheck.rrule(f)(lambda x: (f(x), lambda dy: ((3 * x**2 * dy)[:, None],)))",
        ),
    ],
)
def test_a_derivative_of_the_wrong_shape(edited, keys, code):
    judge = edited(SHORT + keys, code)
    assert judge("3 * x", "1.5 * 2 * x") == (0, "")
    assert is_red(judge("3 * x", "-300 * x"), "its numbers moved")


def test_trials_that_the_function_now_refuses(edited):
    judge = edited(
        SHORT + "gradient: 'lambda x: 2 * x'\nsearch: true",
        "def f(x):\n    assert True\n    return np.sum(x**2)",
    )
    assert judge("x**2", "x * x") == (0, "")
    assert is_red(judge("True", "len(x) == 3"), "changes of shape")
    assert is_red(judge("True", "(x > 0).all()"), "is no longer checked when x")


def test_a_deleted_file_under_a_pattern_and_a_tag(project, record, gate):
    for name, tags in (("a", "fast"), ("b", "fast"), ("c", "slow")):
        project.write(f"{name}.yaml", f"function: np.sin\ninputs: {{x: 1}}\ntags: {tags}")
    record("a.yaml", "b.yaml", "c.yaml")
    os.remove("b.yaml")
    assert gate("a.yaml", "c.yaml", "--tag", "fast") == (1, [("regression", "b", "vanished with its file")])
    assert gate("a.yaml", "c.yaml", "--tag", "slow") == GREEN


def test_a_backward_that_breaks_beside_a_missing_jvp(edited):
    judge = edited(PAIR + TORCH, KERNEL.format("dy * b, dy * a"))
    assert judge("dy * b", "1.1 * dy * b") == (1, "was pass, now fail")


@pytest.mark.parametrize("keys", ["derivative: model:g", ""])
@pytest.mark.parametrize("source", ["np.random", "np.random.default_rng()"])
def test_a_random_function_is_watched_under_the_seed(edited, keys, source):
    judge = edited(SHORT + keys, f"f = lambda x: 2 * x + {source}.normal(size=3)\ng = lambda x: 2 + 0 * x")
    assert is_red(judge("2 * x +", "2 * x + 0.01 +"), "the value moved")
    assert not keys or is_red(judge("2 + 0", "-2 + 0"), "the derivative moved")


def test_a_random_function_that_no_seed_reaches_is_named(project, edited):
    edited(SHORT, "draw = np.random.default_rng(0)\nf = lambda x: x + draw.normal(size=3)")
    report = json.loads(project.adcheck("run", "a.yaml", "--baseline", "b.json", "--json", "-").out)
    assert report["comparison"]["unwatched"] == ["a.yaml::a"]


@pytest.mark.parametrize("size", [4, 8, 32, 100])
@pytest.mark.parametrize("ways", [("np.fft.fft(x)", "F @ x"), ("F @ x", "np.fft.fft(x)")])
def test_a_part_of_a_complex_number_that_is_only_rounding_error(edited, size, ways):
    judge = edited(
        f"function: model:f\ninputs: {{x: {{random: normal, shape: [{size}]}}}}",
        f"k = np.arange({size})\nF = np.exp(-2j * np.pi * np.outer(k, k) / len(k))\nf = lambda x: {ways[0]}",
    )
    assert judge(*ways) == (0, "")
    assert judge(ways[0], f"np.conj({ways[1]})")[0] == 1
