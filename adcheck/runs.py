"""What a whole run found, and how that compares with a baseline, as plain data."""

from typing import Literal

from msgspec import Struct

from adcheck.results import Result


class InvalidFile(Struct):
    """A scenario file that could not be read, so that none of its scenarios ran."""

    file: str
    line: int
    message: str


class Filtered(Struct):
    """A scenario that `--tag` or `--backend` left out, with what it has of either."""

    id: str
    tags: list[str]
    backends: list[str]


class Scope(Struct, kw_only=True):
    """What one `adcheck run` was asked for. It tells a scenario that vanished from one that was left out."""

    folder: str  # the working directory
    targets: list[str]
    keywords: list[str] = []
    tags: list[str] = []
    backends: list[str] = []
    shard: tuple[int, int] | None = None
    suite: str = ""  # a digest that the shards of one run share
    ran: int
    left_out: list[str] = []  # the other ids in the files that were read
    filtered: list[Filtered] = []


ChangeKind = Literal["regression", "improvement", "new", "edited"]


class Change(Struct, kw_only=True):
    """One difference from a baseline."""

    kind: ChangeKind
    id: str
    backends: list[str] = []
    message: str

    def __str__(self) -> str:
        return f"{', '.join(self.backends)}: {self.message}" if self.backends else self.message


class Comparison(Struct, kw_only=True):
    baseline: str
    changes: list[Change]
    command: str  # the one that records the changes
    updated: bool = False  # they have been recorded, so they block nothing
    unwatched: list[str] = []  # the ids whose numbers could not be taken
    outside: int = 0  # how many of the baseline's entries the run did not ask for
    is_idle: bool = False  # it asked for none of them, and so vouches for nothing

    def of_kind(self, *kinds: ChangeKind) -> list[Change]:
        return [change for change in self.changes if change.kind in kinds]


class Report(Struct, kw_only=True):
    """Everything that one run found."""

    results: list[Result]
    invalid: list[InvalidFile] = []
    duration: float = 0.0
    scopes: list[Scope] = []  # one for each run that it was merged from
    comparison: Comparison | None = None

    @property
    def blocking(self) -> set[str]:
        """The ids that fail the run. With a baseline, they include those that vanished."""
        if self.comparison is None:
            return {result.id for result in self.results if not result.acceptable}
        return set() if self.comparison.updated else {c.id for c in self.comparison.of_kind("regression")}

    @property
    def usable(self) -> bool:
        return bool(self.results) and not self.invalid
