"""A number in an edit does not stand for one that the function gets from outside its source."""

import json

import numpy as np
import pytest

import adcheck

X = np.random.default_rng(1).normal(size=6)
SINES, COSINES = "np.sum(np.sin(x))", "np.cos(x)"


@pytest.fixture
def blame(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GAIN", "2")
    monkeypatch.setenv("OTHER", "2")
    (tmp_path / "gain.json").write_text(json.dumps({"gain": 2}), encoding="utf-8")
    (tmp_path / "gain.txt").write_text("2\n" * len(X), encoding="utf-8")
    np.save(tmp_path / "rows.npy", np.random.default_rng(2).normal(size=(2, len(X))))

    def run(value, lines, start=""):
        body = "\n    ".join(lines.split("; "))
        model = module(
            f"import json, os\n{start}\ndef f(x):\n    return {value}\ndef gradient(x):\n    {body}"
        )
        return adcheck.check(model.f, X, gradient=model.gradient).explain().blame

    return run


CONFIG = "def config():\n    with open('gain.json') as file:\n        return json.load(file)"
HIDDEN = {
    "a lambda": ("T = np.arange(6.0)\nw = lambda t: 2 + 0 * t", "w(T) @ np.sin(x)", COSINES, "w(T)"),
    "the entries of a file": ("", "np.loadtxt('gain.txt') @ np.sin(x)", COSINES, "np.loadtxt"),
    "the rows of a file": (
        "",
        "np.sin(x - np.load('rows.npy')).mean(0).sum()",
        "np.sum(np.cos(x - np.load('rows.npy')), axis=0)",
        "axis 0 of `np.load",
    ),
    "a loop over a string": ("AXES = 'xy'", f"sum({SINES} for _ in AXES)", COSINES, "length of `AXES`"),
    "a loop over a generator": (
        "import re\nNAMES = 'a b'",
        f"sum({SINES} for _ in re.finditer('[a-z]', NAMES))",
        COSINES,
        "length of `re.finditer",
    ),
    "code in a string": ("CODE = '3 * np.sin(x)'", "np.sum(eval(CODE))", COSINES, "accounts for its 3"),
}


@pytest.mark.parametrize(("start", "value", "claim", "named"), HIDDEN.values(), ids=HIDDEN)
def test_a_literal_for_a_hidden_number_is_held_back(blame, start, value, claim, named):
    found = blame(value, f"return {claim}", start)
    assert (found.edits, found.source) == ([], [f"return {claim}"])
    assert named in found.unmended


@pytest.mark.parametrize(
    ("start", "gain"),
    [
        ("", "float(os.getenv('GAIN'))"),
        ("", "int(os.environ['GAIN'])"),
        (CONFIG, "config()['gain']"),
        ("import configparser\nc = configparser.ConfigParser()\nc['a'] = {'b': 2}", "c.getint('a', 'b')"),
    ],
)
@pytest.mark.parametrize("claim", ["2 * x", "k * x"])
def test_a_derivative_that_reads_the_number_too_is_mended(blame, start, gain, claim):
    found = blame(f"{gain} * np.sum(x**2)", f"k = {gain}; return {claim}", start)
    assert found.fix.strip() in ("return 2 * k * x", f"k = 2 * {gain}")
    assert not found.unmended


@pytest.mark.parametrize(("value", "claim"), [(SINES, COSINES), ("np.sum(x**2)", "2 * x")])
def test_the_environment_is_read_in_the_place_of_a_literal(blame, value, claim):
    assert "os.environ['GAIN']" in blame(f"{value} / int(os.environ['GAIN'])", f"return {claim}").fix


def test_a_number_that_a_string_picks_from_a_table_is_data(blame):
    table = "dict(pair=2, triple=3)[KIND]"
    assert table in blame(f"{table} * np.sum(x**2)", "return 2 * x", "KIND = 'pair'").fix


@pytest.mark.parametrize(
    ("value", "claim", "fix"),
    [
        ("np.sum(x * x * x)", "2 * x * x", "3 * x * x"),
        ("np.sum(1 / x**6)", "-6 / x**6", "-6 / x**7"),
        ("np.sum(np.cbrt(x))", "1 / np.cbrt(x) ** 2", "1 / (3 * np.cbrt(x) ** 2)"),
    ],
)
def test_calculus_accounts_for_a_number_that_is_no_literal_of_the_function(blame, value, claim, fix):
    assert blame(value, f"return {claim}").fix.strip() == f"return {fix}"


def test_two_hidden_numbers_that_are_equal_are_told_apart(blame):
    gain, other = (f"float(os.environ['{each}'])" for each in ("GAIN", "OTHER"))
    found = blame(
        f"{gain} * {SINES} + {other} * np.sum(np.exp(x))",
        f"a, b = {gain}, {other}; return a * np.cos(x) + np.exp(x)",
    )
    assert found.fix.strip() == "return a * np.cos(x) + b * np.exp(x)"


def test_the_literals_that_a_function_hands_to_its_helper_are_no_data(blame):
    found = blame(
        "np.sum(np.sin(mix(x, [(1, -1), (-2, 0), (1, 1)])))",
        "c = np.cos(np.roll(x, 1) - 2 * x + np.roll(x, -1)); return np.roll(c, 1) - c + np.roll(c, -1)",
        "def mix(x, taps):\n    return sum(c * np.roll(x, s) for c, s in taps)",
    )
    assert found.fix.strip() == "return np.roll(c, 1) - 2 * c + np.roll(c, -1)"


def test_a_factor_that_the_source_gives_is_offered_beside_an_equal_count(blame):
    found = blame("np.sum((x - np.load('rows.npy')) ** 2)", "return np.sum(x - np.load('rows.npy'), axis=0)")
    assert found.fix.strip().startswith("return 2 * np.sum(")
    assert "also fits the length of axis 0" in found.unmended


def test_a_number_is_not_written_as_a_repeated_term(blame):
    assert not blame(f"sum(k * {SINES} for k in S)", f"return {COSINES}", "S = {0.5, 1.5}").edits


def test_an_exchange_of_two_names_is_more_than_a_sign(blame):
    found = blame(
        "np.sum(pair()[1] * x - (pair()[0] - 1) * np.sin(x))",
        "a, b = pair(); return a - np.cos(x)",
        "def pair():\n    return 2.0, 3.0",
    )
    assert not any("b, a" in each.new for each in found.edits)


RULE = """
import torch
pool = torch.nn.AvgPool1d(2)
W = torch.nn.Parameter(torch.tensor(0.5))
class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, shifts):
        ctx.shifts = shifts
        return {}
    @staticmethod
    def backward(ctx, dy):
        return {}, None
def f(x):
    return Op.apply(x, [1, 3])
"""


@pytest.mark.parametrize(
    ("value", "claim"),
    [
        ("sum(x.roll(s) for s in shifts) / len(shifts)", "sum(dy.roll(-s) for s in ctx.shifts)"),
        ("torch.stack([x.roll(s) for s in shifts]).mean(0)", "sum(dy.roll(-s) for s in ctx.shifts)"),
        ("x * W", "0.25 * dy"),
        ("pool(x)", "dy.repeat_interleave(pool.kernel_size[0], -1)"),
    ],
)
def test_a_rule_gets_no_literal_for_a_hidden_number(module, value, claim):
    torch = pytest.importorskip("torch")
    found = adcheck.check(module(RULE.format(value, claim)).f, torch.tensor(X[None])).explain().blame
    assert found.line == 12
    assert "0.5" not in found.fix and "/ 2" not in found.fix
