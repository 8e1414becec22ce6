"""The baseline file. docs/ci.md describes its format."""

import json
import os
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from adcheck.fingerprint import Fingerprint, Finite, Terms
from adcheck.results import Status
from adcheck.stored import UnusableFile, read_stored
from adcheck.writing import write_file

FORMAT = 2

_dumps = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
_USUAL = asdict(Fingerprint())


class Severity(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """How bad a known failure is."""

    reason: str = ""
    wrong: int = 0  # entries
    is_estimate: bool = False
    relative: Finite = 0.0  # the largest error, beside the right number
    absolute: Finite = 0.0
    at: list[str] = []  # the wrong entries, where they are few
    claims: dict[str, tuple[Finite, Finite, Finite]] = {}  # of those: what is claimed, the truth and a slack


class Error(Struct, array_like=True):
    """What a check ended in."""

    kind: str  # its class, or else the check's reason
    words: str
    code: int  # a digest of the user's function and line that it came from


class Record(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """One check. A backend that did not run has one with no derivative."""

    backend: str
    status: Status
    derivative: str = ""
    point: int = 0
    stands_in: bool = False  # `--backend` chose this mode in place of the scenario's own
    severity: Severity | None = None
    error: Error | None = None
    as_above: list[str] = []  # in the file only: the parts of the fingerprint that the line above has too
    fingerprint: Fingerprint | None = None

    @property
    def key(self) -> tuple[int, str, str]:
        return self.point, self.derivative, self.backend


class Entry(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    definition: str = ""  # format 1 has this digest, and no `terms`
    terms: Terms = {}
    tags: list[str] = []
    run_by: list[str] = []  # the pytest commands that recorded it, and so must go on reaching it
    set_aside_by: str = ""  # the one that accepted that pytest's settings leave it out
    stopped: list[Record] = []  # how backends ended at an update that kept their earlier `checks`
    checks: Annotated[list[Record], Meta(min_length=1)]

    @property
    def edition(self) -> int:
        return max((each.fingerprint.edition for each in self.checks if each.fingerprint), default=0)


Baseline = dict[str, Entry]  # by id, with the path relative to the baseline's folder


class _File(Struct):
    scenarios: Annotated[Baseline, Meta(min_length=1)]


def read_baseline(path: str, update_option: str) -> Baseline:
    if not os.path.lexists(path):
        raise UnusableFile(f"there is no baseline {path}; add {update_option} to write it")
    baseline = read_stored(path, "baseline", _File, FORMAT).scenarios
    for id, entry in baseline.items():
        above = None
        for record in entry.checks:
            if record.as_above:
                if above is None or not set(record.as_above) <= set(above.__struct_fields__):
                    raise UnusableFile(f"cannot use {path} as a baseline: it is damaged at {id}")
                parts = {name: getattr(above, name) for name in record.as_above}
                record.fingerprint, record.as_above = (
                    replace(record.fingerprint or Fingerprint(), **parts),
                    [],
                )
            above = record.fingerprint
    return baseline


def write_baseline(path: str, baseline: Baseline) -> None:
    if not baseline:
        raise UnusableFile(f"{path} was not written, since it would be empty; if that is meant, delete it")
    entries = ",\n".join(_entry_text(id, baseline[id]) for id in sorted(baseline))
    write_file(path, f'{{"format": {FORMAT}, "scenarios": {{\n{entries}\n}}}}\n', "baseline")


def _entry_text(id: str, entry: Entry) -> str:
    """A line for each check, so that a diff shows which one changed, and each number only once."""
    head = msgspec.to_builtins(entry)
    lines = []
    above: dict[str, Any] = {}
    for record in head.pop("checks"):
        parts = {name: part for name, part in record.pop("fingerprint", {}).items() if part != _USUAL[name]}
        if same := [name for name in parts if parts[name] == above.get(name)]:
            record["as_above"] = same
        if own := {name: part for name, part in parts.items() if name not in same}:
            record["fingerprint"] = own
        lines.append(f"  {_dumps(record)}")
        above = parts
    return f"{_dumps(id)}: {_dumps(head | {'checks': []})[:-2]}\n" + ",\n".join(lines) + "\n]}"
