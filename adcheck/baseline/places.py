"""Between the ids of a run, which start from its working directory, and those of a baseline."""

import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from adcheck.stored import UnusableFile
from adcheck.tracebacks import shown_path

_NUMBER = re.compile(r"(?<=[=\[,:])[-+]?(?:\d+\.\d*|\.\d+|\d+(?=[eE]))(?:[eE][-+]?\d+)?(?=[\],}])")


def _plainly(id: str) -> str:
    """With one spelling for each float among a scenario's parameters."""
    return _NUMBER.sub(lambda number: repr(float(number[0])), id)


class Places:
    def __init__(self, baseline_path: str, working_folder: str, ids: Iterable[str]) -> None:
        """`ids` are those that the baseline has."""
        self._ids = set(ids)
        self._files = {id.partition("::")[0] for id in self._ids}
        self._respelt: dict[str, str] = {}
        self.home = Path(os.path.abspath(baseline_path)).parent.resolve()
        self._working_folder = working_folder
        self._stored: dict[str, str] = {}

    def stored(self, id: str) -> str:
        """An id or a path as the baseline has it."""
        path, separator, name = id.partition("::")
        if path not in self._stored:
            given = Path(os.path.abspath(Path(self._working_folder, path)))
            found = self._relative(given)
            # A recorded file that is reached through a link is no new one.
            if found not in self._files and (real := self._relative(given.resolve())) in self._files:
                found = real
            self._stored[path] = found
        id = unicodedata.normalize("NFC", self._stored[path] + separator + name)
        return self._respelt.get(id, id)

    def recognise(self, ids: Iterable[str]) -> None:
        """Of all the `ids` that were read, a new one takes an entry that differs as `0.50` from `0.5`."""
        present = set(map(self.stored, ids))
        if new := sorted(present - self._ids):
            free = {_plainly(id): id for id in sorted(self._ids - present)}
            self._respelt |= {id: old for id in new if (old := free.pop(_plainly(id), None))}

    def twin_of(self, stored_id: str) -> str | None:
        """The entry that this id would have, were the baseline in its checkout and not in another."""
        path, separator, name = stored_id.partition("::")
        parts = path.split("/")
        height = parts.count("..")
        tails = ("/".join(parts[start:]) for start in range(height, len(parts)))
        ids = ("../" * up + tail + separator + name for tail in tails for up in range(height))
        return next((id for id in ids if id in self._ids), None)

    def shown(self, stored_id: str) -> str:
        path, separator, name = stored_id.partition("::")
        return shown_path(str(self.home / path)) + separator + name

    def exists(self, stored_id: str) -> bool:
        return os.path.exists(self.home / stored_id.partition("::")[0])

    def _relative(self, path: Path) -> str:
        # Links on the way to the project are followed. Those inside it may lead elsewhere on each machine.
        for start in () if path.is_relative_to(self.home) else (path, *path.parents):
            real = start.resolve()
            if real.is_relative_to(self.home) or self.home.is_relative_to(real):
                path = real / path.relative_to(start)
                break
        try:
            return Path(os.path.relpath(path, self.home)).as_posix()
        except ValueError:
            raise UnusableFile(f"the baseline must be on the same drive as {path}") from None
