"""From a code object to its definition, which is trusted only if it compiles to that same code."""

import __future__

import ast
import copy
import functools
import linecache
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any

from ..core.syntax_trees import TREES, nested_code

Tree = ast.Module | ast.Expression
Definition = ast.FunctionDef | ast.Lambda

_FUTURE_FLAGS = __future__.annotations.compiler_flag


class Untransformable(Exception):
    """Its message completes "the function ...". It matters only if a differentiated value gets there."""


def definition_of(code: CodeType) -> Definition:
    """A private copy of the function's syntax tree."""
    tree = TREES.get(code) or next((each for each in _trees(code) if _compiles_to(each, code)), None)
    candidates = _definitions(tree).get((code.co_name, code.co_firstlineno), []) if tree else []
    if len(candidates) > 1:
        matches = _compiles_to(_numbered(tree, tuple(candidates)), code)
        numbers = [max(end or 0 for *_, end in each.co_positions()) for each in matches]
        candidates = [candidates[number - 1] for number in numbers if number]
    if not candidates:
        raise Untransformable("is not what its source now compiles to")
    return copy.deepcopy(candidates[0])


def module_of(code: CodeType) -> Tree:
    """The syntax tree of all the source that the function is part of. It is shared, so do not change it."""
    return TREES.get(code) or next(_trees(code))


def compile_quietly(tree: Tree, file: str, flags: int) -> CodeType:
    """Python has given its warnings about this code once already."""
    with warnings.catch_warnings(action="ignore"):
        mode = "eval" if isinstance(tree, ast.Expression) else "exec"
        return compile(tree, file, mode, flags & _FUTURE_FLAGS, dont_inherit=True)


def _trees(code: CodeType) -> Iterator[Tree]:
    linecache.checkcache(code.co_filename)
    module = _parsed("".join(linecache.getlines(code.co_filename)))
    if module is None or not module.body:
        raise Untransformable("has no source")
    yield module
    # A notebook compiles each statement alone, and imports beside a function change its bytecode.
    for statement in module.body:
        if code.co_firstlineno <= (statement.end_lineno or 0):
            yield ast.Module([statement], [])
            return


@functools.lru_cache(maxsize=32)
def _parsed(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError):
        return None


@functools.lru_cache(maxsize=32)
def _compiled(tree: Tree, flags: int) -> list[CodeType]:
    try:
        return list(nested_code(compile_quietly(tree, "<source>", flags)))
    except SyntaxError:
        return []


def _compiles_to(tree: Tree, code: CodeType) -> list[CodeType]:
    """The functions in a tree that are the same as `code`."""
    compiled, wanted = _compiled(tree, code.co_flags & _FUTURE_FLAGS), _fingerprint(code)
    return [
        each
        for each in compiled
        if each.co_firstlineno == code.co_firstlineno and _fingerprint(each) == wanted
    ]


@functools.lru_cache(maxsize=32)
def _definitions(tree: Tree) -> dict[tuple[str, int], list[Definition]]:
    """By the name and first line that their code reports."""
    places: dict[tuple[str, int], list[Definition]] = {}
    for node in ast.walk(tree):
        if isinstance(node, Definition):
            first = (getattr(node, "decorator_list", None) or [node])[0]
            places.setdefault((getattr(node, "name", "<lambda>"), first.lineno), []).append(node)
    return places


@functools.lru_cache(maxsize=32)
def _numbered(tree: Tree, candidates: tuple[Definition, ...]) -> Any:
    """Tells definitions on one line apart. Each one's number goes through the compiler as a column."""

    def numbered(node: object, number: int) -> Any:
        if isinstance(node, list):
            return [numbered(each, number) for each in node]
        if not isinstance(node, ast.AST):
            return node
        inner = number
        if isinstance(node, Definition):
            inner = candidates.index(node) + 1 if node in candidates else 0
        fields = ast.iter_fields(node)
        twin: Any = type(node)(
            **{name: numbered(each, inner if name == "body" else number) for name, each in fields}
        )
        if hasattr(node, "end_lineno") and hasattr(node, "lineno"):
            twin.lineno, twin.end_lineno = node.lineno, node.end_lineno
            twin.col_offset = twin.end_col_offset = number
        return twin

    return numbered(tree, 0)


def _fingerprint(value: object) -> Any:
    if isinstance(value, CodeType):
        names = (value.co_name, value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars)
        counts = (value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount)
        return (
            value.co_code,
            value.co_exceptiontable,
            names,
            counts,
            tuple(map(_fingerprint, value.co_consts)),
        )
    return value if isinstance(value, frozenset) else repr(value)
