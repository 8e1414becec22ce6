"""What a passing test went without checking, for pytest's summary and its JUnit file."""

import pytest

from adcheck.diff import caveats, printable
from adcheck.results import Result


def note_caveats(item: pytest.Item, result: Result) -> None:
    if text := caveats(result):
        item.user_properties.append(("adcheck", printable(text)))
