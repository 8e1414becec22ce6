"""YAML as a tree that remembers where everything was written.

The tree is built from the parser's events, so no tag can construct an object, the limits apply
before anything is expanded, and plain scalars follow YAML 1.2: `1e-6` is a number and `no` is text.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import yaml
from msgspec import Struct
from yaml.reader import Reader, ReaderError

from adcheck.scenarios import limits
from adcheck.scenarios.errors import FileError

_Parser = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_NUMBER = re.compile(
    rf"""[-+]?(?:
        (?P<integer>{_DIGITS})
      | (?P<prefixed>0x[0-9a-fA-F]+|0o[0-7]+)
      | (?P<real>(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:[eE][-+]?[0-9]+)?)
      | (?P<special>\.(?:inf|Inf|INF|nan|NaN|NAN))
    )""",
    re.VERBOSE,
)
_LONGEST_NUMBER = 300  # characters; a longer integer may not fit a float
_TOO_DEEP = f"is nested deeper than the limit of {limits.NESTING} levels"
_CORE_TAG = "tag:yaml.org,2002:"
_PLAIN_TAGS = {
    None,
    "!",
    *(_CORE_TAG + name for name in ("str", "int", "float", "bool", "null", "seq", "map")),
}
_LINE_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")  # as the parser counts them


class SourceFile(Struct, eq=False):
    path: str  # as ids and tracebacks show it
    absolute: str
    lines: list[str]

    @property
    def folder(self) -> str:
        return os.path.dirname(self.absolute)

    def beside(self, path: str) -> str:
        """Resolve a path written in this file, with either kind of slash."""
        return os.path.normpath(os.path.join(self.folder, path.replace("\\", "/")))


class Node(Struct, gc=False):
    """A YAML value. An alias is the very node that it refers to."""

    value: Any  # as plain data
    line: int  # the first is 1
    column: int
    end: tuple[int, int] = (0, 0)  # the line and column just past it
    style: str = ""  # a scalar's quote or block indicator, or "flow" for [...] and {...}
    text: str = ""  # a scalar as written, whatever its type
    # Most nodes are scalars, so the empty defaults are shared.
    items: "Sequence[Node]" = ()
    entries: "Mapping[str, Node]" = MappingProxyType({})
    key_lines: Mapping[str, int] = MappingProxyType({})


def read_documents(path: str) -> tuple[SourceFile, list[Node]]:
    try:
        with open(path, "rb") as stream:
            data = stream.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise FileError(1, f"cannot be read: {error.strerror}") from None
    if len(data) > limits.FILE_BYTES:
        raise FileError(
            1, f"is over the limit of {limits.FILE_BYTES:,} bytes; split it, or load big arrays with `file:`"
        )
    try:
        documents = list(_TreeBuilder(data).documents())
        return SourceFile(path, os.path.abspath(path), _lines(data)), documents
    except ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise FileError(line, f"is not plain text ({error.reason}); save it as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, data) from None


def _lines(data: bytes) -> list[str]:
    text = Reader(data).buffer.strip("\ufeff\0")
    return [line + "\n" for line in _LINE_BREAK.split(text)]


def _syntax_error(error: yaml.MarkedYAMLError, data: bytes) -> FileError:
    problem = error.problem or ""
    marks = [mark for mark in (error.context_mark, error.problem_mark) if mark]
    # Something left open is noticed later, often at the end of the file, but mended where it starts.
    unclosed = any(word in (error.context or "") for word in ("flow", "quoted", "simple key"))
    line = marks[0 if unclosed else -1].line + 1
    if "nesting depth" in problem:  # the parser looks ahead, so its own limit can come first
        return FileError(line, _TOO_DEEP)
    message = f"invalid YAML: {problem} {error.context or ''}".rstrip()
    try:
        written = "".join(_lines(data)[line - 1 : line])
    except ReaderError:
        written = ""
    if "\t" in written or "\xa0" in written:
        message += "; use ordinary spaces, not tabs or no-break spaces"
    elif "cannot start any token" in problem:
        message += f": {written.strip()[:60]}"
    elif "mapping values are not allowed" in problem:
        message += "; check the indentation, quote text that holds `: `, and start code with `code: |`"
    elif "block" in (error.context or ""):
        message += "; check the indentation"
    return FileError(line, message)


class _TreeBuilder:
    def __init__(self, data: bytes) -> None:
        self._next_event = _Parser(data).get_event
        self._anchors: dict[str, tuple[Node, int, int]] = {}  # each with its size and height
        self._size = 0
        self._deepest = 0

    def documents(self) -> Iterator[Node]:
        while event := self._next_event():
            if isinstance(event, yaml.NodeEvent):
                yield self._node(event, depth=1)

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise FileError(line, f"`*{event.anchor}` must come after the whole of `&{event.anchor}`")
            node, size, height = self._anchors[event.anchor]
            self._grow(line, size, depth + height)
            return node
        if event.tag not in _PLAIN_TAGS:
            tag = event.tag.replace(_CORE_TAG, "!!")
            raise FileError(line, f"the YAML tag `{tag}` is not supported; write a Python value as `expr:`")
        if event.anchor is None:
            return self._content(event, line, depth)
        size_before, deepest_before = self._size, self._deepest
        self._deepest = depth
        node = self._content(event, line, depth)
        self._anchors[event.anchor] = (node, self._size - size_before, self._deepest - depth)
        self._deepest = max(self._deepest, deepest_before)
        return node

    def _content(self, event: Any, line: int, depth: int) -> Node:
        node = Node(None, line, event.start_mark.column)
        if isinstance(event, yaml.ScalarEvent):
            self._grow(line, 1 + len(event.value) // 100, depth)  # so that aliases of long text count
            node.text, node.style = event.value, event.style or ""
            node.value = _scalar_value(node, event.tag)
        else:
            self._grow(line, 1, depth)
            node.style = "flow" if event.flow_style else ""
            fill = self._fill_mapping if isinstance(event, yaml.MappingStartEvent) else self._fill_list
            event = fill(node, depth + 1)
        node.end = (event.end_mark.line + 1, event.end_mark.column)
        return node

    def _fill_list(self, node: Node, depth: int) -> yaml.Event:
        items = []
        while not isinstance(event := self._next_event(), yaml.SequenceEndEvent):
            items.append(self._node(event, depth))
        node.items, node.value = items, [item.value for item in items]
        return event

    def _fill_mapping(self, node: Node, depth: int) -> yaml.Event:
        own_lines: dict[str, int] = {}
        entries: dict[str, Node] = {}
        key_lines: dict[str, int] = {}
        while not isinstance(event := self._next_event(), yaml.MappingEndEvent):
            key = self._node(event, depth)
            if isinstance(key.value, list | dict):
                raise FileError(key.line, "a key must be text, not a list or a mapping")
            if key.text in own_lines:
                raise FileError(key.line, f"duplicate key `{key.text}` (first on line {own_lines[key.text]})")
            own_lines[key.text] = key.line
            child = self._node(self._next_event(), depth)
            if key.text == "<<" and not key.style:
                for name, merged, line in _merged_entries(child):
                    entries.setdefault(name, merged)
                    key_lines.setdefault(name, line)
            else:
                entries[key.text], key_lines[key.text] = child, key.line
        node.entries, node.key_lines = entries, key_lines
        node.value = {key: child.value for key, child in node.entries.items()}
        return event

    def _grow(self, line: int, size: int, depth: int) -> None:
        self._size += size
        if self._size > limits.YAML_VALUES:
            raise FileError(
                line,
                f"is over the limit of {limits.YAML_VALUES:,} values, with aliases expanded; "
                "split it, or load big arrays with `file:`",
            )
        if depth > self._deepest:
            self._deepest = depth
            if depth > limits.NESTING:
                raise FileError(line, _TOO_DEEP)


def _merged_entries(merged: Node) -> Iterator[tuple[str, Node, int]]:
    """The keys, values and lines that YAML's `<<` offers."""
    for source in merged.items or [merged]:
        if not isinstance(source.value, dict):
            raise FileError(source.line, "`<<` takes a mapping, or a list of them")
        for key, child in source.entries.items():
            yield key, child, source.key_lines[key]


def _scalar_value(node: Node, tag: str | None) -> Any:
    text = node.text
    if tag in ("!", _CORE_TAG + "str") or (node.style and tag is None):
        return text
    if text in _WORDS:
        return _WORDS[text]
    match = _NUMBER.fullmatch(text)
    if match is None:
        return text
    if len(text) > _LONGEST_NUMBER and match.lastgroup != "real":
        raise FileError(node.line, f"this integer is over the limit of {_LONGEST_NUMBER} digits")
    if match.lastgroup == "special":
        return float(text.replace(".", ""))
    if match.lastgroup == "prefixed":
        return int(text, 0)
    return int(text) if match.lastgroup == "integer" and tag != _CORE_TAG + "float" else float(text)
