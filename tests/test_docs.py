"""Runs the examples in README.md and docs/. Each page has an empty folder, and runs from top to bottom.

- A block whose first line is `# some/file.name` is saved as that file.
- A `yaml` block is a scenario file. Unless it is saved, `adcheck run` must exit 0 on it. A saved one
  must too, unless a `console` block on the page names it.
- A `python` block that is not saved is executed. The blocks of a page share their names, and start
  with `np` and `adcheck`.
- In a `console` block each line of `$ adcheck`, `$ python` or `$ pytest` is run, and must print what follows
  it. There `...` stands for any text, and numbers with a point or an exponent need not match, as they vary
  by machine.
- A page that uses torch, JAX or autograd is skipped where that is not installed.
- Any other language is left alone, and so is a block marked as in ```` ```yaml fragment ````.
"""

import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

import adcheck
from adcheck.backends import registry
from adcheck.scenarios.imports import scenario_imports

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^( *)```([^\n]*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# ([\w/-]+\.\w+)\n")
INEXACT_NUMBER = re.compile(r"\d+(\.\d+)?e[-+]\d+|\d+\.\d+")


def blocks(page):
    text = page.read_text(encoding="utf-8")
    for match in BLOCK.finditer(text):
        yield text.count("\n", 0, match.start(3)) + 1, match[2], textwrap.dedent(match[3])


PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if any(language in ("yaml", "python", "console") for _, language, _ in blocks(page))
]


def comparable(output):
    return " ".join(INEXACT_NUMBER.sub("#", output).split())


def run_console(project, session, place):
    for command, expected in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.MULTILINE):
        program, *arguments = shlex.split(command)
        if program == "adcheck":
            outcome = project.adcheck(*arguments)
            actual = outcome.err + outcome.out
        else:
            start = {"python": [sys.executable], "pytest": [sys.executable, "-m", "pytest"]}[program]
            done = subprocess.run([*start, *arguments], capture_output=True, encoding="utf-8")
            actual = done.stderr + done.stdout
        pattern = ".*".join(re.escape(part.strip()) for part in comparable(expected).split("..."))
        assert re.fullmatch(pattern, comparable(actual)), f"{place}: `{command}` printed\n{actual}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(project, monkeypatch, tmp_path, page):
    for framework in (each.name for each in registry.frameworks()):
        if re.search(
            rf"^ *(import {framework}\b|backends: .*\b{framework}\b)", page.read_text("utf-8"), re.M
        ):
            pytest.importorskip(framework)
    module = ModuleType("example")
    vars(module).update(np=np, adcheck=adcheck)
    monkeypatch.setitem(sys.modules, "example", module)
    consoles = "".join(body for _, language, body in blocks(page) if language == "console")
    python_blocks = []
    for line, language, body in blocks(page):
        place = f"{page.name}:{line}"
        saved = FILE_NAME.match(body)
        path = project.write(saved[1], body) if saved else None
        if language == "yaml" and not (path and path in consoles):
            outcome = project.adcheck("run", path or project.write(f"line_{line}.yaml", body))
            assert outcome.code == 0, f"{place}\n{outcome.err}{outcome.out}"
        elif language == "python" and not saved:
            python_blocks.append(compile("\n" * (line - 1) + body, page, "exec"))
        elif language == "console":
            run_console(project, body, place)
    # Last and in a scope of their own, so that their rules reach no scenario and no other test.
    with scenario_imports(str(tmp_path), {}):
        for code in python_blocks:
            exec(code, vars(module))


def test_the_pages_are_found():
    assert {"scenarios.md", "commands.md"} <= {page.name for page in PAGES}
