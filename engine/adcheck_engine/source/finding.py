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

from ..captures import nested_code
from ..syntax_trees import TREES

Definition = ast.FunctionDef | ast.Lambda

_FUTURE_FLAGS = __future__.annotations.compiler_flag


class Untransformable(Exception):
    """Its message completes "the function ...". It matters only if a differentiated value gets there."""


def definition_of(code: CodeType) -> Definition:
    """A private copy of the function's syntax tree."""
    wanted = _fingerprint(code)
    for tree in _trees(code):
        for candidate, definition in _definitions(tree, code.co_flags & _FUTURE_FLAGS):
            if candidate.co_firstlineno == code.co_firstlineno and _fingerprint(candidate) == wanted:
                return copy.deepcopy(definition)
    raise Untransformable("is not what its source now compiles to")


def compile_quietly(tree: Any, file: str, flags: int) -> CodeType:
    """Python has given its warnings about this code once already."""
    with warnings.catch_warnings(action="ignore"):
        mode = "eval" if isinstance(tree, ast.Expression) else "exec"
        return compile(tree, file, mode, flags & _FUTURE_FLAGS, dont_inherit=True)


def _trees(code: CodeType) -> Iterator[Any]:
    if tree := TREES.get(code):
        yield tree
        return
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
def _definitions(tree: Any, flags: int) -> list[tuple[CodeType, Definition]]:
    """Pairs code with definitions. Lambdas may share a line, so each body's columns are set to its number."""
    found: list[Definition] = []

    def numbered(node: Any, number: int) -> Any:
        if isinstance(node, list):
            return [numbered(each, number) for each in node]
        if not isinstance(node, ast.AST):
            return node
        inner = number
        if isinstance(node, Definition):
            found.append(node)
            inner = len(found)
        fields = {
            name: numbered(value, inner if name == "body" else number)
            for name, value in ast.iter_fields(node)
        }
        twin: Any = type(node)(**fields)
        if hasattr(node, "end_lineno") and hasattr(node, "lineno"):
            twin.lineno, twin.end_lineno = node.lineno, node.end_lineno
            twin.col_offset = twin.end_col_offset = number
        return twin

    try:
        compiled = compile_quietly(numbered(tree, 0), "<source>", flags)
    except SyntaxError:
        return []
    numbers = {code: max(end or 0 for *_, end in code.co_positions()) for code in nested_code(compiled)}
    return [(code, found[number - 1]) for code, number in numbers.items() if number]


def _fingerprint(value: Any) -> Any:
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
