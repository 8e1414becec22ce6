"""What merging and pasting leave in a file. YAML stumbles on it later, and for some other reason."""

import re
from pathlib import Path

from adcheck.scenarios import limits
from adcheck.scenarios.errors import FileError
from adcheck.stored import CONFLICT_MARKER

_CAUSES = {
    CONFLICT_MARKER: "has a merge conflict here; resolve it, and remove the markers",
    re.compile(r"^(?:```|~~~)", re.MULTILINE): "has a Markdown code fence here; remove both fence lines",
    # Every space but the ordinary one, a tab and the line breaks.
    re.compile(r"(?:\w:|^ *-)[^\S \t\r\n\x85\u2028\u2029]", re.MULTILINE): (
        "has a no-break space after a key or a dash, where YAML needs an ordinary space"
    ),
}


def with_its_cause(error: FileError, path: str) -> FileError:
    """The first such thing in a file that is invalid, or else the error as it is."""
    try:
        with Path(path).open(encoding="utf-8-sig", errors="replace") as stream:
            text = stream.read(limits.FILE_BYTES)
    except OSError:
        return error
    for pattern, cause in _CAUSES.items():
        if found := pattern.search(text):
            line = text.count("\n", 0, found.start()) + 1
            # Far from the error it may be harmless, as in a description.
            other = f" (line {error.line}: {error})" if abs(line - error.line) > 1 else ""
            return FileError(line, cause + other)
    return error
