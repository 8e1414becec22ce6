"""Each invalid file is refused with its line and its cause."""

import pytest

from adcheck.scenarios import limits
from adcheck.scenarios.errors import FileError

START = "function: np.sin\ninputs:\n  x: 1\n"  # so that what follows is on line 4


def refusal(project, content):
    with pytest.raises(FileError) as caught:
        project.load(content)
    return caught.value.line, str(caught.value)


@pytest.mark.parametrize(
    ("addition", "cause"),
    [
        ("gradiant: g", "unknown key `gradiant`; did you mean `gradient`?"),
        ("NAME: a", "did you mean `name`?"),
        ("zzz: 1", "the choices are name, description"),
        ("function: np.cos", "duplicate key `function` (first on line 1)"),
        ("  x: 2", "duplicate key `x` (first on line 3)"),
        ("\u00a0\u00a0y: 2", "no-break space"),
        ("\ty: 2", "not tabs"),
        ("gradient: lambda x: x", "quote text that holds `: `"),
        ("  y: [1, 2\nseed: 1\n", "invalid YAML"),
        ("name: 'open\nseed: 1\n", "invalid YAML"),
        ("name: !!python/object/apply:os.getcwd []", "the YAML tag `!!python/object/apply:os.getcwd`"),
        ("tags: *nowhere", "`*nowhere` must come after"),
        ("tags: &self [*self]", "`*self` must come after"),
        ("[a]: 1", "a key must be text"),
        ("name: a\x00", "is not plain text"),
        ("name: ' '", "not blank"),
        ("backends: [reverse, foward]", "did you mean `forward`?"),
        ("backends: []", "`backends`: expected a list of length >= 1"),
        ("backends: [manual]", "the `manual` backend needs"),
        ("order: 3", "`order`: `3` is not valid; the choices are 1, 2"),
        ("points: 0", "`points`: expected a whole number >= 1"),
        ("seed: 1.5", "`seed`: expected a whole number, got a number (`1.5`)"),
        ("timeout: 5s", "`timeout`: expected a number, got text (`5s`)"),
        ("seed: '1'", "`seed`: `1` is in quotes"),
        ("tolerance: 1e-3", "`tolerance`: expected a mapping"),
        ("tolerance: {rtoll: 1}", "unknown key `rtoll` in `tolerance`; did you mean `rtol`?"),
        ("tolerance: {rtol: .inf}", "`tolerance.rtol`"),
        ("tolerance: {atol: .nan}", "`tolerance.atol`"),
        ("requires: [scipy=1]", "with or without a version"),
        ("broken: true", "`broken`: expected text or a mapping"),
        ("broken: {}", "needs a reason"),
        ("broken: {reverse: }", "needs a reason"),
        ("broken: {raises: KeyError}", "needs a reason"),
        ("broken: {reverse: {raises: KeyError}}", "missing the key `reason`"),
        ("broken: {reason: a, reverse: b}", "one `reason`, or one for each"),
        ("broken: {hesian: why}", "did you mean `hessian`?"),
        ("reference: none", "needs `expect.gradient`"),
        ("hessian: returned", "only `gradient` and `jacobian` can be `returned`"),
        ("budget: {calls: 0}", "`budget.calls`: expected a whole number >= 1"),
        ("budget: {seconds: 0}", "`budget.seconds`: expected a number > 0"),
        ("budget: {call: 5}", "did you mean `calls`?"),
        ("broken: {reason: a, raises: no name}", "the name of an exception"),
        ("expect: {gradient: {xx: 1}}", "names `xx`, which is not an input; did you mean `x`?"),
        ("expect: {raises: KeyError, value: 1}", "cannot go with other expectations"),
        ("expect: {value: one}", "holds the text `one`"),
        ("expect: {broken: why}", "indent it less"),
        ("constants: {x: 1}", "both an input and a constant"),
        ("constants: {c: {value: [[1]], structure: lower}}", "applies to inputs only"),
        ("constants: {flag: flag}\nparameters: {flag: [true]}", "for the parameter, write `{expr: flag}`"),
        ("arguments: [y]", "`y` is not an input or a constant"),
        ("arguments: [x, x]", "lists `x` twice"),
        ("parameters: {n: 3}", "`parameters.n`: expected a list"),
        ("parameters: {n: []}", "length >= 1"),
        ("parameters: {lambda: [1]}", "free Python name"),
        ("  y:", "`inputs.y` has no value"),
        ("  y: [1, null]", "`inputs.y` is missing a number"),
        ("constants: {k:1}", "put a space after each colon"),
        ("constants: {k: 1,5}", "`constants.5` has no value"),
        ("  y: {value: {w: {random: normal, shape: [3]}}}", "`inputs.y.w` nests one value inside another"),
        ("code:\n  def f(x):\n    return x", "write `code: |`"),
        ("  y: [1.0 2.0]", "holds the text `1.0 2.0`"),
        ("  y: 1,5", "holds the text `1,5`"),
        ("  y: ['1.5']", "leave out the quotes"),
        ("  y: np.ones(3)", "Python as `expr:`"),
        ("  y: [true]", "move it to `constants`"),
        ("  y: [[1, 2], [3]]", "rows of different lengths"),
        ("  y: [[1, 2], 3]", "rows of different lengths"),
        ("  y: {weights: [1]}", "To pass a dict, put it under `value:`"),
        ("  y: {expr: (0, 1)}", "quote text that holds a comma"),
        ("  y: {expr: }", "`inputs.y.expr` is empty"),
        ("  y: {shape: [2]}", "needs one of `value`, `random`, `expr` or `file`"),
        ("  y: {value: 1, expr: a}", "but has `value` and `expr`"),
        ("  y: {value: 1, shape: [2]}", "`shape` goes with `random`"),
        ("  y: {random: normal, shap: [2]}", "unknown key `shap` in `inputs.y`; did you mean `shape`?"),
        ("  y: {random: nromal}", "did you mean `normal`?"),
        ("  y: {random: normal, low: 0}", "`low` goes with `uniform`"),
        ("  y: {random: normal, shape: [-1]}", "whole numbers, 0 or more"),
        ("  y: {random: spd, shape: [2, 3]}", "square"),
        ("  y: {random: normal, shape: [100000, 100000]}", "over the limit of 20,000,000"),
        ("  y: {value: 1, dtype: flaot32}", "did you mean `float32`?"),
        ("  y: {value: 1, dtype: int64}", "move it to `constants`"),
        ("  y: {value: 1, bounds: [2, 0]}", "low below high"),
        ("  y: {value: 1, bounds: [0]}", "length 2"),
        ("  y: {file: missing.npy}", "there is no `missing.npy`"),
        ("  y: {file: data.csv}", "must be a .npy or .npz"),
        ("  y: " + "9" * 5000, "over the limit of 300 digits"),
        ("  y: " + "[" * 100_000, "nested deeper than the limit of 50"),
        ("parameters: {" + ", ".join(f"p{n}: [1, 2]" for n in range(60)) + "}", "10,000 combinations"),
    ],
    ids=lambda value: ascii(value[:40]),
)
def test_the_line_and_the_cause(project, addition, cause):
    line, message = refusal(project, (START + addition).encode())
    assert cause in message
    assert line == 4


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("", 1, "holds no scenario"),
        ("# only a comment\n", 1, "holds no scenario"),
        ("```yaml\nfunction: f\n```\n", 1, "a Markdown code fence"),
        ("function: f\n```\n", 2, "a Markdown code fence"),
        ("code: |\n  x = 1\n<<<<<<< HEAD\n  y = 1\n=======\n>>>>>>> work\n", 3, "a merge conflict"),
        ("function:\xa0f\ninputs: {x: 1}\n", 1, "a no-break space after a key"),
        ("function: f\ninputs: {x:\xa01}\n", 2, "a no-break space after a key"),
        ("function: f\ninputs:\n  x:\u202f1\n", 3, "a no-break space after a key"),
        ("scenarios: {name: a}\n", 1, "`scenarios`: expected a list"),
        ("scenarios: []\n", 1, "holds no scenario"),
        ("just words\n", 1, "a scenario: expected a mapping, got text"),
        ("- function: f\n- 3\n", 2, "a scenario: expected a mapping"),
        ("inputs: {x: 1}\n", 1, "needs `code` that defines `f`, or a `function`"),
        ("- function: f\n- function: g\n", 2, "duplicate name `a` (first on line 1)"),
        ("function: f\nparameters: {n: [1, 1]}\n", 1, "lists a value twice"),
        ("function: f\nscenario:\n  - name: a\n", 2, "did you mean `scenarios`?"),
        ("function: f\nscenarios:\n  - name: a\n  - name: b\n    sede: 1\n", 5, "did you mean `seed`?"),
        ("function: f\ninputs:\n  x:\n    - [1, 2]\n    - [3, 4]\n    - [5]\n", 6, "different lengths"),
        ("function: f\ninputs:\n  x: 1\n  y:\n    random: normal\n    shape: [1.5]\n", 6, "`inputs.y.shape`"),
    ],
)
def test_whole_files(project, text, line, cause):
    found_line, message = refusal(project, text)
    assert cause in message
    assert found_line == line


def test_a_legacy_encoding_is_named(project):
    line, message = refusal(project, (START + "name: dérivée\n").encode("cp1252"))
    assert line == 4
    assert "save it as UTF-8" in message


def test_a_file_that_is_too_large(project):
    assert "10,000,000 bytes" in refusal(project, b"#" * (limits.FILE_BYTES + 1))[1]


def test_aliases_that_multiply(project):
    levels = [f"- &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]" for n in range(12)]
    assert "with aliases expanded" in refusal(project, "\n".join(["- &a0 1", *levels]))[1]


def test_aliases_that_nest(project):
    levels = [f"- &a{n + 1} [*a{n}]" for n in range(1200)]
    assert "nested deeper" in refusal(project, "\n".join(["- &a0 1", *levels]))[1]


def test_the_manual_states_every_limit(request):
    manual = (request.config.rootpath / "docs/scenarios.md").read_text(encoding="utf-8")
    values = [value for name, value in vars(limits).items() if name.isupper()]
    assert [value for value in values if f"{value:,.0f}" not in manual] == []
