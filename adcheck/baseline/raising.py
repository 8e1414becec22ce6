"""Which error met `expect.raises` or ended a check. Any slip may raise the same class."""

import linecache
import re
import traceback

from adcheck.baseline.file import Error
from adcheck.baseline.identity import block_at, digest, indentation, tokens
from adcheck.fingerprint import Identity
from adcheck.results import Check
from adcheck.tracebacks import describe, is_the_projects

_MOST_WORDS = 10
_ERRORS = ("raised", "missing rule", "timeout", "crash")  # that `broken: {raises}` may excuse


def error_identity(error: BaseException) -> Identity:
    """It may be reworded, as by a library's next release, or raised by other code, but not both."""
    places = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if line and is_the_projects(frame.f_code.co_filename)
    ]
    return Identity(
        _words(describe(error).message), digest(" ".join(_cause_at(*places[-1])) if places else "")
    )


def error_of(check: Check) -> Error | None:
    """From the report alone, since a worker that crashed has left nothing else."""
    failure = check.failure
    if check.status != "error" and not (check.status == "broken" and check.reason in _ERRORS):
        return None
    if failure is None:
        return Error(check.reason, "", 0)
    # Where a hang is interrupted is chance.
    frames = failure.frames[-1:] if check.reason != "timeout" else []
    code = (word for each in frames for word in (each.function, *tokens(each.source, with_texts=False)))
    return Error(failure.kinds[0], _words(failure.message), digest(" ".join(code)))


def error_change(was: Error, now: Error) -> str:
    """Like an expected one, it may be reworded or raised by other code, but not both."""
    if was.kind == now.kind and (was.words == now.words or was.code == now.code):
        return ""
    before, after = (": ".join(filter(None, (each.kind, each.words))) for each in (was, now))
    return f'it was "{before}" and is "{after}"'


def _words(message: str) -> str:
    """A word with a digit or a slash may be a size, an address or a path."""
    return " ".join([each for each in message.split() if not re.search(r"[\d/\\]", each)][:_MOST_WORDS])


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
