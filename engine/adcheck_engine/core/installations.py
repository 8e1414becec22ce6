"""Whether a file belongs to an installed package, wherever that was put."""

import functools
from pathlib import Path

_USUAL_FOLDERS = ("site-packages", "dist-packages")


@functools.cache
def installed_path(file: str) -> str:
    """The path below the folder that it was installed in, with `/`. Empty for any other file."""
    if not file or file.startswith("<"):
        return ""
    path = Path(file).absolute()
    for folder in path.parents:
        inside = path.relative_to(folder).as_posix()
        if folder.name in _USUAL_FOLDERS or inside in _recorded_in(folder):
            return inside
    return ""


@functools.cache
def _recorded_in(folder: Path) -> frozenset[str]:
    """`pip install --target` takes a folder of any name, which may hold the user's own files too."""
    records = (each.read_text("utf-8", "replace") for each in folder.glob("*.dist-info/RECORD"))
    return frozenset(line.partition(",")[0] for record in records for line in record.splitlines())
