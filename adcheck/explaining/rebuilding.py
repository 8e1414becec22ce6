"""A definition that read the locals of a factory, written out from what they made of it.

A function's body keeps those in its closure. A class body, a default or a decorator keeps only the result.
"""

import ast
import builtins
import inspect
from collections.abc import Callable, Container, Iterator
from types import FunctionType
from typing import Any

Text = Callable[[Any], str]
Parse = Callable[[Any], Any]  # gives a function's tree


def _at_definition(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    parts: Any = ast.iter_child_nodes(node)
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        parts = [*getattr(node, "decorator_list", ()), *node.args.defaults, *node.args.kw_defaults]
    for part in filter(None, parts):
        yield from _at_definition(part)


def _defined(tree: ast.AST) -> set[str]:
    nodes = list(_at_definition(tree))[1:]
    stored = {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    return stored | {each.name for each in nodes if isinstance(each, ast.FunctionDef | ast.ClassDef)}


def _reads_unknown(tree: ast.AST, known: Container[str]) -> bool:
    names = {each.id for each in _at_definition(tree) if isinstance(each, ast.Name)} - _defined(tree)
    return any(name not in known and not hasattr(builtins, name) for name in names)


def rebuilt(definition: Any, tree: Any, known: Container[str], text: Text, parse: Parse) -> Any:
    """None if its source can be copied as it is."""
    if not _reads_unknown(tree, known):
        return None
    if not isinstance(definition, type):
        return _with_defaults(definition, tree, text)
    own, header = _defined(tree), f"class {tree.name}({', '.join(map(text, definition.__bases__))}): pass"
    found: Any = ast.parse(header).body[0]
    found.decorator_list = tree.decorator_list
    for name, member in vars(definition).items():
        found.body += _member(name, member, definition, text, parse) if name in own else []
    found.body = found.body[1:] or found.body
    return found


def _expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def _with_defaults(function: FunctionType, tree: Any, text: Text) -> Any:
    tree = ast.parse(ast.unparse(tree)).body[0]  # a copy, since a lambda's tree is shared
    tree, keywords = getattr(tree, "value", tree), function.__kwdefaults__ or {}
    tree.args.defaults = [_expression(text(each)) for each in function.__defaults__ or ()]
    tree.args.kw_defaults = [
        _expression(text(keywords[each.arg])) if each.arg in keywords else None
        for each in tree.args.kwonlyargs
    ]
    return tree


def _member(name: str, member: Any, owner: type, text: Text, parse: Parse) -> list[ast.stmt]:
    decorators, inner = [], member
    while hasattr(inner, "__wrapped__") or isinstance(inner, property):
        decorators += _decorator_of(inner, text)
        inner = inner.fget if isinstance(inner, property) else inner.__wrapped__
    if inspect.isfunction(inner) and inner.__code__.co_qualname == f"{owner.__qualname__}.{name}":
        tree = _with_defaults(inner, parse(inner), text)
        tree.decorator_list = list(map(_expression, decorators))
        return [tree]
    calls = "".join(f"{each}(" for each in decorators)
    return ast.parse(f"{name} = {calls}{text(inner)}{')' * len(decorators)}").body


def _decorator_of(wrapper: Any, text: Text) -> list[str]:
    """One that took arguments is left out. The reproduction is run, which shows whether it mattered."""
    if isinstance(wrapper, staticmethod | classmethod | property):
        return [type(wrapper).__name__]
    if not inspect.isfunction(wrapper):
        return []
    maker, *inner = wrapper.__code__.co_qualname.split(".<locals>.")
    return [text(wrapper.__globals__[maker])] if len(inner) == 1 and maker in wrapper.__globals__ else []
