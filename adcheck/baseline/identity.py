"""Telling a piece of code from another, though it may be renamed or edited."""

import inspect
import linecache
import operator
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import Any

from adcheck.backends.base import Source
from adcheck.fingerprint import Identity

# Text, and not bytecode or a syntax tree, since those differ between versions of Python.
_TOKEN = re.compile(
    r"""(?s:\"\"\".*?\"\"\"|'''.*?''')|#.*"""  # docstrings and comments
    r"""|[fr]?("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')"""
    r"|(\w+|[-+*/%@<>=!&|~^])"
)
_WORD = re.compile(r"\w+")


def identity_of(name: str, parts: Sequence[Any]) -> Identity:
    """`parts` are functions, classes or their `Source`s, the one that has the name first."""
    file = next((each.file for part in parts[:1] for each in _sources(part)), "")
    return Identity(f"{PurePath(file).stem}.{name}" if file.endswith(".py") else name, digest_of(parts))


def digest_of(parts: Sequence[Any]) -> int:
    """Of their code, less its layout, its comments and their own names. It is 0 if they have no source."""
    sources = [each for part in parts for each in _sources(part)]
    own = {getattr(part, "name" if isinstance(part, Source) else "__name__", "") for part in parts}
    text = " ".join(
        [
            *(token for each in sources for token in tokens(block_at(each.file, each.line))),
            *(word for part in parts if isinstance(part, type) for word in _declarations(part)),
        ]
    )
    return digest(_WORD.sub(lambda word: "" if word[0] in own else word[0], text)) if text else 0


def digest(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace")) or 1


def lost(old: Iterable[Identity], new: Iterable[Identity]) -> list[Identity]:
    """Those that no new one stands for. A new one may have another name or other code, but not both."""
    missing, spare = list(old), list(new)
    for is_same in (operator.eq, lambda a, b: a.code and a.code == b.code, lambda a, b: a.name == b.name):
        for each in list(missing):
            if match := next((other for other in spare if is_same(each, other)), None):
                missing.remove(each)
                spare.remove(match)
    return missing


def tokens(text: str, *, with_texts: bool = True) -> list[str]:
    found = (other or (quoted[1:-1] if with_texts else "") for quoted, other in _TOKEN.findall(text))
    return list(filter(None, found))


def block_at(file: str, line: int) -> str:
    """The statement that starts there. It goes by indentation, since the file may be YAML."""
    linecache.checkcache(file)
    block: list[str] = []
    is_decorated = False
    for text in linecache.getlines(file)[line - 1 :]:
        start = text.lstrip()[:1]
        if not block or (start not in "#)]}" and indentation(text) <= indentation(block[0])):
            if block and not is_decorated:
                break
            is_decorated = start == "@"
        block.append(text)
    return "".join(block)


def indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


def _sources(part: Any) -> Iterator[Source]:
    if isinstance(part, Source):
        yield part
    elif isinstance(part, type):
        for key, member in sorted(vars(part).items()):
            function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
            # What Python adds to a class depends on its version.
            is_own = inspect.isfunction(function) and function.__module__ == part.__module__
            if is_own and not key.startswith("__annotate"):
                yield from _sources(function)
    elif (code := getattr(inspect.unwrap(part), "__code__", None)) and code.co_filename != "<string>":
        yield Source(code.co_name, code.co_filename, code.co_firstlineno)


def _declarations(cls: type) -> list[str]:
    """What a class holds beside its methods. One that holds nothing is only a name."""
    found = [*getattr(cls, "__dataclass_fields__", ())] + [
        f"{key}={value}"
        for key, value in sorted(vars(cls).items())
        if not key.startswith("_") and type(value) in (bool, int, float, str)
    ]
    return [*found, *(base.__name__ for base in cls.__bases__)] if found or any(_sources(cls)) else []
