"""Python's rules for names, where generated code has to apply them itself."""

import ast
from collections.abc import Iterator
from itertools import pairwise
from types import CodeType
from typing import Any

_NAME_FIELDS = ("id", "arg", "name", "asname", "rest")


def mentioned_names(tree: ast.AST) -> set[str]:
    found: set[str] = set()
    for node in ast.walk(tree):
        values = (*(getattr(node, each, None) for each in _NAME_FIELDS), *getattr(node, "names", ()))
        found.update(value for value in values if isinstance(value, str))
    return found


def stored_names(tree: ast.AST) -> set[str]:
    return {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}


def parameters_of(arguments: ast.arguments) -> list[ast.arg]:
    rest = [each for each in (arguments.vararg, arguments.kwarg) if each]
    return [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, *rest]


def _outside_classes(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for child in () if isinstance(node, ast.ClassDef) else ast.iter_child_nodes(node):
        yield from _outside_classes(child)


def mangle_private_names(definition: ast.AST, code: CodeType) -> None:
    """Spells `self.__x` as `self._Owner__x`, since the generated function stands in no class."""
    path = code.co_qualname.split(".")
    owners = [name for name, after in pairwise(path) if "<locals>" not in (name, after)]
    owner = next((name.lstrip("_") for name in reversed(owners) if name.isidentifier()), "")
    for node in _outside_classes(definition) if owner else ():
        for field in () if isinstance(node, ast.keyword | ast.alias) else (*_NAME_FIELDS, "attr"):
            name = getattr(node, field, None)
            if isinstance(name, str) and name.startswith("__") and not name.endswith("__"):
                setattr(node, field, f"_{owner}{name}")


def rename(node: Any, new_names: dict[str, str]) -> None:
    """Renames variables in an expression, except where a lambda's parameter hides them."""
    if isinstance(node, ast.Name):
        node.id = new_names.get(node.id, node.id)
    elif isinstance(node, ast.Lambda):
        rename(node.args, new_names)
        hidden = {each.arg for each in parameters_of(node.args)}
        rename(node.body, {old: new for old, new in new_names.items() if old not in hidden})
    else:
        for child in ast.iter_child_nodes(node):
            rename(child, new_names)
