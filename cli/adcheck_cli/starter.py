"""The example scenarios that `adcheck init` writes."""

import shlex
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

from adcheck.diff import Line


def write_starter(folder: str) -> Iterator[Line]:
    Path(folder).mkdir(parents=True, exist_ok=True)
    examples = resources.files("adcheck_cli") / "examples"
    for example in sorted(examples.iterdir(), key=lambda example: example.name):
        path = Path(folder, example.name)
        try:
            with path.open("xb") as stream:
                stream.write(example.read_bytes())
        except FileExistsError:
            yield Line("quiet", f"kept {path}, which already exists")
        else:
            yield Line("text", f"wrote {path}")
    yield Line("text", "Now run:")
    yield Line("command", f"adcheck run {shlex.quote(str(Path(folder)))}", 1)
