"""The baseline file. docs/ci.md describes its format."""

import json
import os
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from adcheck.fingerprint import Fingerprint
from adcheck.results import Status
from adcheck.stored import UnusableFile, read_stored
from adcheck.writing import write_file

FORMAT = 1


class Record(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """One check. A backend that did not run has one with no derivative."""

    backend: str
    status: Status
    derivative: str = ""
    point: int = 0
    fingerprint: Fingerprint | None = None


class Entry(Struct, kw_only=True, forbid_unknown_fields=True):
    definition: str
    tags: list[str] = []
    checks: Annotated[list[Record], Meta(min_length=1)]


Baseline = dict[str, Entry]  # by id, with the path relative to the baseline's folder


class _File(Struct):
    scenarios: Annotated[Baseline, Meta(min_length=1)]


def read_baseline(path: str) -> Baseline:
    if not os.path.lexists(path):
        raise UnusableFile(f"there is no baseline {path}; add --update-baseline to write it")
    return read_stored(path, "baseline", _File, FORMAT).scenarios


def write_baseline(path: str, baseline: Baseline) -> None:
    if not baseline:
        raise UnusableFile(f"{path} was not written, since none of the scenarios' own backends ran")
    entries = ",\n".join(_entry_text(id, baseline[id]) for id in sorted(baseline))
    text = f'{{"format": {FORMAT}, "scenarios": {{\n{entries}\n}}}}\n'
    write_file(path, text, "baseline")


def _entry_text(id: str, entry: Entry) -> str:
    """A line for each check, so that a diff shows which one changed."""
    head = _dumps({"definition": entry.definition} | ({"tags": entry.tags} if entry.tags else {}))
    checks = ",\n".join(f"  {_dumps(record)}" for record in entry.checks)
    return f'{_dumps(id)}: {head[:-1]}, "checks": [\n{checks}\n]}}'


def _dumps(data: Any) -> str:
    return json.dumps(msgspec.to_builtins(data), ensure_ascii=False, allow_nan=False)
