"""Reading the JSON files that adcheck writes, each of which states its format."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import msgspec

Stored = TypeVar("Stored")

CONFLICT_MARKER = re.compile(r"^(?:<{7}|>{7})(?: |\r?$)", re.MULTILINE)


class UnusableFile(Exception):
    """A baseline or a report that no verdict can rest on."""


def read_stored(path: str, what: str, kind: type[Stored], newest_format: int) -> Stored:
    try:
        return parse_stored(Path(path).read_bytes(), kind, newest_format)
    except OSError as error:
        raise UnusableFile(f"cannot read the {what} {path}: {error.strerror}") from None
    except ValueError as error:
        raise UnusableFile(f"cannot use {path} as a {what}: {error}") from None


def parse_stored(text: str | bytes, kind: type[Stored], newest_format: int) -> Stored:
    try:
        data = json.loads(text, object_pairs_hook=_without_repeats, parse_constant=_refuse)
        found = data.get("format") if isinstance(data, dict) else None
        if type(found) is not int or found < 1:
            raise ValueError("it states no `format`")
        if found <= newest_format:
            return msgspec.convert(data, kind, strict=False)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        if isinstance(error, json.JSONDecodeError) and (marker := CONFLICT_MARKER.search(error.doc)):
            line = error.doc.count("\n", 0, marker.start()) + 1
            raise ValueError(f"it has a merge conflict at line {line}; take either side") from None
        raise ValueError(f"it is damaged, or another kind of file ({error})") from None
    raise ValueError(f"it is in format {found}, which needs a newer adcheck")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A bad merge can leave two records of one thing."""
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        ((repeated, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"{repeated} is there twice")
    return mapping


def _refuse(word: str) -> NoReturn:
    raise ValueError(f"{word} is not JSON")
