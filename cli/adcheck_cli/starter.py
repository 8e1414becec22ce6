"""The example scenarios that `adcheck init` writes."""

import os
import shlex
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

from adcheck.diff import Line
from adcheck.writing import require_writable, write_file


def write_starter(folder: str) -> Iterator[Line]:
    examples = resources.files("adcheck_cli") / "examples"
    for example in sorted(examples.iterdir(), key=lambda example: example.name):
        path = Path(folder, example.name)
        if os.path.lexists(path):
            yield Line("quiet", f"kept {path}, which already exists")
        else:
            require_writable(str(path), "scenario")
            write_file(str(path), example.read_bytes(), "scenario", replace=False)
            yield Line("text", f"wrote {path}")
    yield Line("text", "Now run:")
    yield Line("command", f"adcheck run {shlex.quote(str(Path(folder)))}", 1)
