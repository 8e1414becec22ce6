"""Python inside YAML reports the file's own lines, however it was quoted."""

import inspect

import pytest
import yaml

from adcheck.scenarios.problems import open_problems


def last_frame(project, text):
    return project.result(text).checks[0].failure.frames[-1]


@pytest.mark.parametrize(
    "code",
    [
        "|\n  def f(x):\n      y = x\n      return boom(y)",
        "|-  # a comment\n\n\n    def f(x):\n\n        return boom(x)\n\n",
        "|+2\n  def f(x):\n      return boom(x)\n\n\n",
        "&shared |\n  def f(x):\n      return boom(x)",
        ">\n  import\n  math\n\n  def f(x):\n      y = x\n      return boom(y)\n\n  g = f",
        "\"def f(x):\\n    y = '\\u00e9'\\n    return boom(y)\\n\"",
        '"def f(x):\\n\\\n  \\    y = \\"a\\"\\n\\\n  \\    return boom(y)\\n\\\n  g = f"',
        "'s = ''a''\n\n  f = lambda x: boom(x)\n\n  g = f'",
        "a = 1\n\n  f = boom(a)\n\n  g = f",
        "\n  f = boom(1)",
    ],
)
def test_every_scalar_style(project, code):
    text = f"# comment\nname: a\ncode: {code}\ninputs: {{x: 1}}\n"
    expected = next(number for number, line in enumerate(text.splitlines(), 1) if "boom" in line)
    frame = last_frame(project, text)
    assert (frame.file, frame.line, frame.source) == (
        "a.yaml",
        expected,
        text.splitlines()[expected - 1].strip(),
    )


def test_a_file_written_by_pyyaml(project):
    body = "".join(f"    value_{number} = x + {number}\n" for number in range(20))
    text = yaml.dump({"code": f"def f(x):\n{body}    return boom(x)\n", "inputs": {"x": 1}})
    assert "return" in last_frame(project, text).source


def test_shared_and_own_code_each_have_their_lines(project):
    result = project.result("""
        code: |
          def shared(x):
              return x.missing
        scenarios:
          - code: |
              def f(x):
                  return shared(x)
            inputs: {x: 1}
    """)
    frames = result.checks[0].failure.frames
    assert [(frame.line, frame.function) for frame in frames] == [(7, "f"), (3, "shared")]


def test_an_expression(project):
    frame = last_frame(project, "function: np.sin\ninputs:\n  x:\n    expr: 1 / 0\n")
    assert (frame.line, frame.source) == (4, "expr: 1 / 0")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("    return (x", "SyntaxError: '(' was never closed"),
        ("return x", "IndentationError: expected an indented block after function definition on line 3"),
        ("    break", "SyntaxError: 'break' outside loop"),
    ],
)
def test_a_syntax_error(project, body, message):
    result = project.result(f"inputs: {{x: 1}}\ncode: |\n  def f(x):\n  {body}\n")
    assert (result.status, result.message) == ("error", message)
    assert [(frame.line, frame.source) for frame in result.checks[0].failure.frames] == [(4, body.strip())]


def test_code_whose_lines_yaml_joined(project):
    result = project.result("code: >\n  import math\n  f = math.sin\ninputs: {x: 1}")
    assert "start the text with `|`" in result.message


def test_inspect_finds_the_source(project):
    (scenario,) = project.load("name: a\ncode: |\n  def f(x):\n      return x\ninputs: {x: 1}\n")
    with open_problems(scenario, "reverse") as problems:
        assert inspect.getsourcelines(next(problems).function) == (["  def f(x):\n", "      return x\n"], 3)
