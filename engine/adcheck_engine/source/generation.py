"""Writes a graph out twice: as a forward pass that notes each block it visits, and as their adjoint.

A visit is a list: the block's number, then a place for the step that each of its operations leaves. A place
stays None if the operation met no differentiated value, or if an exception ended the visit before it.
"""

import ast
import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

from .finding import Definition
from .graph import Block, Graph, Handler, Names, Operation
from .scopes import parameters_of

INTERRUPTED = -1  # the number of a visit that holds the steps of an operation that raised


class Line(NamedTuple):
    depth: int
    code: str | ast.stmt
    origin: int  # the user's line
    is_users: bool = False  # whether it does that line's work, and is no mere scaffolding
    pulls: tuple[int, int] | None = None  # in the adjoint: the block, and the place in its visit


def forward_pass(name: str, definition: Definition, graph: Graph) -> list[Line]:
    names, top = graph.names, definition.lineno
    arguments = copy.deepcopy(definition.args)
    # The defaults were evaluated with the user's function, and are taken from it.
    arguments.defaults, arguments.kw_defaults = [], [None] * len(arguments.kwonlyargs)
    for parameter in parameters_of(arguments):
        parameter.annotation = None
    lines = [Line(0, f"def {name}({ast.unparse(arguments)}):", top)]
    lines += [Line(1, each, top) for each in graph.declarations]
    numbers = {block: k for k, block in enumerate(graph.blocks)}
    handlers = {block.handler: None for block in graph.blocks if block.handler}
    is_straight = len(graph.blocks) == 1 and not graph.blocks[0].successors
    body: list[Line] = []
    if is_straight:
        body += _block(1, graph.blocks[0], numbers, names)
    else:
        body += [Line(1, f"{names['block']} = 0", top), Line(1, "while True:", top)]
        body += [Line(2, "try:", top)] * bool(handlers)
        depth = 3 if handlers else 2
        for block, number in numbers.items():
            first = block.instructions[0].line if block.instructions else block.line or top
            body.append(Line(depth, f"if {names['block']} == {number}:", first))
            body += _block(depth + 1, block, numbers, names)
        body += _dispatch_of_exceptions(list(handlers), numbers, names, top) if handlers else []
    lines.append(Line(1, f"{names['trail']} = {names['run']}.trail", top))
    # A variable that only removed code assigns is still local.
    assigned = {each.arg for each in parameters_of(arguments)}.union(*(each.binds for each in graph.blocks))
    return [*lines, *(Line(1, f"{each}: object", top) for each in sorted(graph.variables - assigned)), *body]


def _block(depth: int, block: Block, numbers: dict[Block, int], names: Names) -> Iterator[Line]:
    if operations := block.operations:
        places = f"[{numbers[block]}{', None' * len(operations)}]"
        yield Line(
            depth, f"{names['trail']}.append({names['visit']} := {places})", block.instructions[0].line
        )
    if block.handling:
        # So that a bare `raise`, `sys.exc_info` and `__context__` find the exception.
        error, line = block.handling, block.instructions[0].line if block.instructions else block.line
        yield Line(depth, f"try: raise {error}\nexcept {names['BaseException']}:", line)
        depth += 1
        yield Line(depth, f"{error}.__traceback__ = {error}.__traceback__.tb_next", line)
    place = 0
    for each in block.instructions:
        if isinstance(each, Operation):
            place += 1
            call = f"{names[each.helper]}({', '.join([names['run'], *each.operands])})"
            yield Line(depth, f"{each.result}, {names['visit']}[{place}] = {call}", each.line, True)
        else:
            yield Line(depth, each.code, each.line, True)
    if block.successors:
        target = f" if {block.test} else ".join(str(numbers[each]) for each in block.successors)
        line = block.line if block.test else block.instructions[-1].line if block.instructions else 0
        yield Line(depth, f"{names['block']} = {target}", line)


def _dispatch_of_exceptions(
    handlers: list[Handler], numbers: dict[Block, int], names: Names, top: int
) -> Iterator[Line]:
    block, caught = names["block"], names["caught"]
    yield Line(2, f"except {names['BaseException']} as {caught}:", top)
    for k, handler in enumerate(handlers):
        covered = [number for each, number in numbers.items() if each.handler is handler]
        yield Line(3, f"{'elif' if k else 'if'} {block} in {covered}:", top)
        yield Line(4, f"{handler.variable}, {block} = {caught}, {numbers[handler.block]}", top)
    yield from (Line(3, "else:", top), Line(4, "raise", top))


def adjoint(name: str, definition: Definition, graph: Graph) -> list[Line]:
    top = definition.lineno
    lines = [
        Line(0, f"def {name}(trail, pull):", top),
        Line(1, "for visit in reversed(trail):", top),
        Line(2, "block = visit[0]", top),
    ]
    keyword = "if"
    for number, block in reversed(list(enumerate(graph.blocks))):
        if not (operations := block.operations):
            continue
        names = Names(set())
        steps = [names[f"d{each.result}"] for each in operations]
        steps = [
            step if step not in steps[k + 1 :] else names.fresh(f"{step}_") for k, step in enumerate(steps)
        ]
        lines.append(Line(2, f"{keyword} block == {number}:", operations[-1].line))
        lines.append(Line(3, f"_, {', '.join(steps)} = visit", operations[-1].line))
        for place, (step, operation) in reversed(list(enumerate(zip(steps, operations, strict=True), 1))):
            lines.append(Line(3, f"if {step}: pull({step})", operation.line, True, (number, place)))
        keyword = "elif"
    return [*lines, Line(2, f"{keyword} block == {INTERRUPTED}:", top), Line(3, "pull(visit[1])", top)]


def text_of(depth: int, code: str) -> list[str]:
    return ["    " * depth + each for each in code.split("\n")]


def as_tree(lines: list[Line]) -> ast.Module:
    """Generated code that reports the user's line numbers."""
    rows: list[str] = []
    origins: list[int] = []
    kept: dict[int, ast.stmt] = {}
    for line in lines:
        rows += text_of(line.depth, line.code if isinstance(line.code, str) else "pass")
        origins += [line.origin or origins[-1]] * (len(rows) - len(origins))
        if not isinstance(line.code, str):
            kept[len(rows)] = line.code
    tree = ast.parse("\n".join(rows))
    node: Any
    for node in list(ast.walk(tree)):
        if hasattr(node, "lineno"):
            if type(body := getattr(node, "body", None)) is list:
                node.body = [kept.get(each.lineno, each) for each in body]
            node.lineno = node.end_lineno = origins[node.lineno - 1]
            node.col_offset = node.end_col_offset = -1
    return tree
