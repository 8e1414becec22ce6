"""Writes gallery.md from real runs of `adcheck explain`: python docs/generate_gallery.py"""

import contextlib
import tempfile
from pathlib import Path

from click.testing import CliRunner

from adcheck_cli.main import main

PAGE = Path(__file__).with_name("gallery.md")
FOLDER = "scenarios/12-five-faults"

INTRODUCTION = f"""# Faults, explained

This page is the output of `adcheck explain`, written by `python docs/generate_gallery.py`. The first fault is
a slip in a hand-written gradient. Each of the other five once happened in a real AD system, and is planted in
a user's rule in [{FOLDER}](../{FOLDER}), beside versions that are right.
"""

SLIP = """code: |
  def f(x):
      a = np.exp(x)
      b = a / (1 + a)
      return np.sum(np.log(1 + b))

  def gradient(x):
      a = np.exp(x)
      b = a / (1 + a)
      b_bar = 1 / (1 + b)
      a_bar = b_bar / (1 + a)
      return a_bar * a
gradient: gradient
inputs: {x: [0.5, -1.0, 2.0]}
"""

FAULTS = {
    "Mask indexing": (
        "The pullback of `x[mask]` uses the booleans as positions, inside a positive-definite bijector.",
        "1-mask-indexing.yaml::booleans-as-positions",
    ),
    "Symbolic cotangents": (
        "A derivative that nobody wrote is returned as a zero, where `not_implemented` would have been safe.",
        "2-symbolic-cotangents.yaml::missing-written-as-zero",
    ),
    "Array-like structures": (
        "Indexing a solution object hands back a cotangent of another type than its fields do.",
        "3-array-like-structures.yaml::cotangent-of-another-type",
    ),
    "Callable structures": (
        "The rule on `__call__` treats the object as a constant, though its field is being differentiated.",
        "4-callable-structures.yaml::field-dropped",
    ),
    "Unreachable blocks": (
        "After an early return, the pullback falls through to a zero.",
        "5-unreachable-blocks.yaml::falls-through-to-zero",
    ),
}


def explained(scenario: str) -> str:
    output = CliRunner().invoke(main, ["explain", scenario], catch_exceptions=False).stdout
    return f"```text\n$ adcheck explain {scenario}\n{output}```\n"


def page() -> str:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("model.yaml").write_text(SLIP, encoding="utf-8")
        sections = [
            INTRODUCTION,
            f"## A lost square\n\n```yaml fragment\n{SLIP}```\n\n{explained('model.yaml')}",
        ]
    with contextlib.chdir(PAGE.parent.parent / FOLDER):
        for title, (story, scenario) in FAULTS.items():
            sections.append(f"## {title}\n\n{story}\n\n{explained(scenario)}")
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
