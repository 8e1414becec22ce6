"""Whether the user's code only forwards to a library, so that the derivative is the library's own.

`-model.loglike(p)` and `-model.score(p)` do. Where the two differ by more, the slip may be the user's.
"""

import ast
from collections import Counter
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any

from adcheck.explaining.mending import syntax
from adcheck_engine import extend

Arguments = tuple[str, ...]


def are_alike(values: Sequence[CodeType], slopes: Sequence[CodeType]) -> bool:
    """Whether both have the same operators, and hand the same arguments to some call."""
    try:
        trees = [list(map(extend.definition_of, each)) for each in (values, slopes)]
    except extend.Untransformable:
        return False
    if _operators(trees[0]) != _operators(trees[1]):
        return False
    given, handed = ([each for tree in side for each in _arguments(tree)] for side in trees)
    return not (given and handed) or any(_extends(one, other) for one in given for other in handed)


def _operators(trees: Sequence[ast.AST]) -> Counter[type]:
    nodes = (node for tree in trees for node in ast.walk(tree))
    return Counter(type(each) for each in nodes if isinstance(each, ast.operator | ast.USub))


def _arguments(tree: Any) -> Iterator[Arguments]:
    """Of each call that has some. A parameter is written as its position."""
    names = {each.arg: f"#{at}" for at, each in enumerate((*tree.args.posonlyargs, *tree.args.args))}
    for call in (each for each in ast.walk(tree) if isinstance(each, ast.Call)):
        if keys := [syntax.key(each) for each in (*call.args, *(each.value for each in call.keywords))]:
            yield tuple(names.get(each, each) for each in keys)


def _extends(given: Arguments, handed: Arguments) -> bool:
    """A derivative may also be handed its cotangent, or a switch such as `eval_gradient=True`."""
    more = handed[len(given) :]
    return handed[: len(given)] == given and all(each == "True" or each.startswith("#") for each in more)
