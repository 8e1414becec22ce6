import json
import re
from pathlib import Path

import pytest

WRONG = """
name: "<script>alert(1)</script>"
description: Hand-written, and transposed.
code: |
  def f(m):  # <b>bold</b>
      return np.sum(np.exp(m))
  def g(m):  # </div><img src=x>
      return np.exp(m).T
gradient: g
inputs:
  m: {random: normal, shape: [3, 3]}
"""
RIGHT = """
code: |
  @adcheck.primitive
  def ramp(x): return np.maximum(x, 0)
  adcheck.rrule(ramp)(lambda x: (ramp(x), lambda dy: (dy * (x > 0),)))
function: "lambda x: np.sum(ramp(x))"
inputs: {x: [0, 1, 2]}
"""


def test_the_answers_come_in_order_and_fit_a_narrow_terminal(project):
    outcome = project.adcheck("explain", project.write("a.yaml", WRONG))
    assert outcome.code == 1
    marks = [
        "Where",
        "What",
        "is transposed",
        "Evidence",
        "    . # #\n    # . #\n    # # .",
        "step",
        "a.yaml:7 in g\n  - return np.exp(m).T\n  + return np.exp(m)\n",
        "With this edit the derivative passes, here and at",
    ]
    assert sorted(marks, key=outcome.out.index) == marks
    assert max(map(len, outcome.out.splitlines())) <= 80
    assert len(outcome.out.splitlines()) <= 32


def test_the_mismatch_stands_clear_of_the_noise(project):
    outcome = project.adcheck("explain", project.write("a.yaml", WRONG), "--json", "-")
    (result,) = json.loads(outcome.out)["results"]
    assert {key: result["blame"][key] for key in ("name", "file", "line")} == {
        "name": "g",
        "file": "a.yaml",
        "line": 7,
    }
    assert result["blame"]["fix"] == "      return np.exp(m)"
    sweep, worst = result["explanation"]["sweep"], result["checks"][0]["mismatches"][0]
    level = [error for step, error in zip(sweep["steps"], sweep["errors"], strict=True) if 1e-9 < step < 1e-3]
    assert len(level) > 12
    assert level == pytest.approx([abs(worst["got"] - worst["expected"])] * len(level), rel=1e-3)


def test_a_pass_shows_its_steps_kinks_and_rules(project):
    outcome = project.adcheck("explain", project.write("a.yaml", RIGHT), "--repro", "small.yaml")
    assert outcome.code == 0
    assert all(
        text in outcome.out for text in ("at a kink: 1 entry", "custom rules that ran: ramp", "noise (.)")
    )
    assert "Where" not in outcome.out
    assert not Path("small.yaml").exists()


def test_the_page_stands_alone_and_keeps_text_as_text(project):
    project.adcheck("explain", project.write("a.yaml", WRONG), "--html", "out/page.html")
    page = Path("out/page.html").read_text(encoding="utf-8")
    assert page.count("<svg") == 2 and page.count('class="wrong"') == 6
    assert not re.search(r"<script|<img|<b>|https?://", page)
    assert re.search(r'class="added"[^>]*>\+ return np.exp\(m\)<', page)
    assert "&lt;script&gt;alert(1)" in page


def test_a_reproduction_never_overwrites_unasked(project):
    project.write("a.yaml", WRONG)
    project.write("small.yaml", "precious")
    assert project.adcheck("explain", "a.yaml", "--repro", "small.yaml").code == 2
    assert project.adcheck("explain", "a.yaml", "--repro", "a.yaml", "--force").code == 2
    assert project.adcheck("explain", "a.yaml", "--repro", "notes.txt").code == 2
    assert Path("small.yaml").read_text() == "precious"
    assert project.adcheck("explain", "a.yaml", "--repro", "small.yaml", "--force").code == 1
    assert list(project.statuses("small.yaml").values()) == ["fail"]


@pytest.mark.parametrize("body", ["__import__('os')._exit(0)", "__import__('time').sleep(60)"])
def test_a_scenario_that_dies_is_an_error(project, body):
    project.write("a.yaml", f'function: "lambda x: {body}"\ntimeout: 0.3\ninputs: {{x: 1}}')
    outcome = project.subprocess("explain", "a.yaml")
    assert (outcome.code, outcome.out[:5]) == (1, "ERROR")
