"""Which error met `expect.raises`. Its class is not enough, since any slip may raise a `ValueError`."""

import linecache
import re
import traceback

from adcheck.baseline.identity import block_at, digest, indentation, tokens
from adcheck.fingerprint import Identity
from adcheck.tracebacks import describe, is_the_projects

_MOST_WORDS = 10


def error_identity(error: BaseException) -> Identity:
    """It may be reworded, as by a library's next release, or raised by other code, but not both."""
    # A word with a digit or a slash may be a size, an address or a path.
    words = [each for each in describe(error).message.split() if not re.search(r"[\d/\\]", each)]
    places = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if line and is_the_projects(frame.f_code.co_filename)
    ]
    return Identity(" ".join(words[:_MOST_WORDS]), digest(" ".join(_cause_at(*places[-1])) if places else ""))


def _cause_at(file: str, line: int) -> list[str]:
    """The statement without its message. For a `raise`, that is the condition which leads to it."""
    found = tokens(block_at(file, line), with_texts=False)
    if found[:1] == ["raise"]:
        *before, own = linecache.getlines(file)[:line]
        headers = (
            number
            for number, text in reversed(list(enumerate(before)))
            if text.lstrip()[:1] not in "#)]}" and indentation(text) < indentation(own)
        )
        found = tokens("".join(before[next(headers, line) :]))
    return found[: found.index("raise")] if "raise" in found else found
