"""Writes gallery.md from real runs of `adcheck explain`: python docs/generate_gallery.py"""

import contextlib
from pathlib import Path

from click.testing import CliRunner

from adcheck_cli.main import main

PAGE = Path(__file__).with_name("gallery.md")
FOLDER = "scenarios/12-five-faults"

INTRODUCTION = f"""# Five faults, explained

Each of these faults once happened in a real AD system. Here each is planted in a user's rule, in
[{FOLDER}](../{FOLDER}), beside versions that are right. This page is the
output of `adcheck explain`, written by `python docs/generate_gallery.py`.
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


def page() -> str:
    sections = [INTRODUCTION]
    with contextlib.chdir(PAGE.parent.parent / FOLDER):
        for title, (story, scenario) in FAULTS.items():
            output = CliRunner().invoke(main, ["explain", scenario], catch_exceptions=False).stdout
            sections.append(f"## {title}\n\n{story}\n\n```text\n$ adcheck explain {scenario}\n{output}```\n")
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
