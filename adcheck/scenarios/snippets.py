"""Python written inside YAML, compiled so that it reports the YAML file's own name and lines."""

import ast
import linecache
import re
import warnings
from bisect import bisect_left
from functools import lru_cache
from itertools import accumulate
from types import CodeType
from typing import Any, Literal

from msgspec import Struct

from adcheck.scenarios.document import Node, SourceFile
from adcheck_engine.extend import remembered

_ESCAPE = re.compile(r"\\(?:x..|u.{4}|U.{8}|.)")
_SURVIVES_QUOTING = re.compile(r"[!#-&(-.0-\[\]-~]")  # visible ASCII but for " ' / and backslash


class Snippet(Struct, frozen=True):
    file: SourceFile
    text: str
    lines: tuple[int, ...]  # the file's line for each line of the text
    indent: int | None  # how far right the text stands in the file; None if YAML rewrote its lines
    folded: bool = False  # whether YAML may have joined lines that the writer meant to keep apart

    @property
    def line(self) -> int:
        return self.lines[0]

    def execute(self, namespace: dict[str, Any]) -> None:
        exec(_compile(self, "exec"), namespace)

    def evaluate(self, namespace: dict[str, Any]) -> Any:
        return eval(_compile(self, "eval"), namespace)


def snippet_at(node: Node, file: SourceFile) -> Snippet:
    """The Python at a node. An unquoted `[...]` or `{...}` is taken as typed, not as YAML parsed it."""
    if node.style == "|":
        text_lines = node.text.split("\n")
        first = next((number for number, line in enumerate(text_lines) if line), 0)
        written = file.lines[node.line + first] if node.text.strip() else "\n"
        lines = tuple(range(node.line + 1, node.line + 1 + len(text_lines)))
        return Snippet(file, node.text, lines, len(written) - len(text_lines[first]) - 1)
    last_line, last_column = node.end
    span = [
        *file.lines[node.line - 1 : last_line - 1],
        "".join(file.lines[last_line - 1 : last_line])[:last_column],
    ]
    span[0] = span[0][node.column :]
    if node.style == "flow":
        text = re.sub(r"^&\S+\s", "", "".join(span))
        return Snippet(file, text, tuple(range(node.line, last_line + 1)), None)
    if span == [node.text]:
        return Snippet(file, node.text, (node.line,), node.column)
    if len(span) == 1 and span[0][1:-1] == node.text == node.text.lstrip(" "):  # quoted, with no escape
        return Snippet(
            file, node.text, (node.line,), len(file.lines[node.line - 1][: node.column + 1].encode())
        )
    folded = node.style != '"' and len(span) > 1
    return Snippet(file, node.text.lstrip(" "), _trace_lines(node, span), None, folded)


def _trace_lines(node: Node, span: list[str]) -> tuple[int, ...]:
    """Find where each line of a folded or quoted scalar starts in the file.

    Folding and quoting change only spaces, quotes and escapes, so the other characters can be counted
    on both sides. Counting from the end skips the anchor, tag or header in front.
    """
    if node.style == '"':
        span = [_ESCAPE.sub("", line) for line in span]

    def counts_from_end(lines: list[str]) -> list[int]:
        return list(accumulate(len(_SURVIVES_QUOTING.findall(line)) for line in reversed(lines)))

    written = counts_from_end(span)
    last_line = node.line + len(span) - 1
    remaining = reversed(counts_from_end(node.text.split("\n")))
    return tuple(max(node.line, last_line - bisect_left(written, count or 1)) for count in remaining)


@lru_cache(maxsize=256)
def _compile(snippet: Snippet, mode: Literal["exec", "eval"]) -> CodeType:
    path = snippet.file.path
    # With no modification time, linecache keeps these lines instead of decoding the file as Python.
    linecache.cache[path] = (0, None, snippet.file.lines, path)

    def line_in_file(line: int | None) -> int:
        return snippet.lines[min(line or 1, len(snippet.lines)) - 1]

    try:
        with warnings.catch_warnings(record=True) as warned:
            tree: Any = ast.parse(snippet.text, "<scenario>", mode)
    except SyntaxError as error:
        message = re.sub(r"(?<=line )\d+", lambda match: str(line_in_file(int(match[0]))), error.msg)
        if snippet.folded:
            message += " (YAML joins these lines; to keep them apart, start the text with `|`)"
        raise type(error)(message, (path, line_in_file(error.lineno), None, None)) from None
    for warning in warned:
        warnings.warn_explicit(warning.message, warning.category, path, line_in_file(warning.lineno))
    node: Any
    for node in ast.walk(tree):
        if hasattr(node, "end_lineno"):
            node.lineno, node.end_lineno = line_in_file(node.lineno), line_in_file(node.end_lineno)
            if snippet.indent is None:
                node.col_offset = node.end_col_offset = 0
            else:
                node.col_offset += snippet.indent
                node.end_col_offset += snippet.indent
    return remembered(compile(tree, path, mode, dont_inherit=True), tree)
