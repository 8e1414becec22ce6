"""The generated code as text, with the user's lines beside it."""

import ast
import inspect
import linecache
from collections.abc import Iterator, Sequence
from typing import Any

from ..core.aliases import Function
from ..core.indexing import READ
from ..core.records import Node
from ..core.rule_kinds import ITEM
from ..custom.calls import CustomCall
from .finding import Untransformable, definition_of
from .generation import INTERRUPTED, Line, text_of
from .graph import Operation
from .linearization import Linearization
from .run import Activation, Alike
from .scopes import rename
from .transformation import Transformed

Places = dict[tuple[int, int], Any]  # a step that each operation left, by its block and its place there


def adjoint_listing(function: Function, args: Sequence[Any]) -> str:
    """The forward pass and the adjoint of each of the user's functions that `function(*args)` reaches."""
    linearization = Linearization(function, args)
    reached: dict[Transformed, Places] = {each: {} for each in linearization.user_functions}
    pending = list(linearization.run.steps)
    for step in pending:
        if type(step) is list:
            pending += step
        elif type(step) is Activation:
            for block, *steps in step.trail:
                pending += steps
                if block != INTERRUPTED and step.function in reached:
                    reached[step.function] |= {(block, k): each for k, each in enumerate(steps, 1) if each}
    sections = ["\n".join(_section(each, places)) for each, places in reached.items()]
    return (
        "\n\n\n".join(sections or ["# The call goes straight to a rule, so no source is transformed."]) + "\n"
    )


def _section(function: Transformed, places: Places) -> Iterator[str]:
    yield f"# {function.site.function.rpartition('<locals>.')[2]}, at {function.site}"
    for number in function.graph.removed_lines:
        yield f"# removed as unreachable: {_quoted(function, number)}"
    yield from _annotated(function, function.forward_lines, places)
    yield ""
    yield from _annotated(function, function.adjoint_lines, places)


def _quoted(function: Transformed, number: int) -> str:
    return f"line {number}: {linecache.getline(function.site.file, number).strip()}"


def _annotated(function: Transformed, lines: list[Line], places: Places) -> Iterator[str]:
    quoted = 0
    for line in lines:
        if not line.is_users:
            quoted = 0
        elif line.origin != quoted:
            quoted = line.origin
            yield from text_of(line.depth, f"# {_quoted(function, quoted)}")
        code = line.code if isinstance(line.code, str) else ast.unparse(line.code)
        if line.pulls and line.pulls in places:
            block, place = line.pulls
            code += f"  # {_effect(function.graph.blocks[block].operations[place - 1], places[line.pulls])}"
        yield from text_of(line.depth, code)


def _effect(operation: Operation, step: object) -> str:
    """What pulling a step does: the rule's own formulas, where they are short, or else whose work it is."""
    if operation.helper == "item" and type(step) is list and len(step) == 1:
        (step,) = step
    if isinstance(step, Node | Alike) and (formulas := _formulas(operation, step)):
        return "; ".join(formulas)
    return f"by {', '.join(dict.fromkeys(_workers(step)))}"


def _workers(step: object) -> Iterator[str]:
    if type(step) is list:
        for each in reversed(step):
            yield from _workers(each)
    elif type(step) is Activation:
        yield f"the adjoint of {step.function.site.function.rpartition('<locals>.')[2]}"
    elif isinstance(step, Node | Alike) and step.rule is not ITEM:
        yield step.rule.title if isinstance(step.rule, CustomCall) else f"the rule for {step.rule.name}"


def _formulas(operation: Operation, step: Node | Alike) -> list[str]:
    node, pulls = (step.as_node(), step.rule.partials) if isinstance(step, Alike) else (step, step.rule.pulls)
    operands, result = operation.operands[-len(node.args) :], operation.result
    if operation.helper == "item":
        return [f"d{operands[0]}[{operands[1]}] += d{result}"] if step.rule is READ else []
    formulas = []
    for operand, parent, pull in zip(operands, node.parents, pulls, strict=False):
        if parent is not None and pull is not None:
            expression = _inlined(pull, [f"d{result}", result, *operands])
            name = getattr(pull, "__name__", "pull").lstrip("_")
            # In `y = y * x`, the earlier `y` has a cotangent of its own.
            target = f"earlier d{operand}" if operand == result else f"d{operand}"
            formulas.append(
                f"{target} += {expression or f'{name}(d{result}, {result}, ' + ', '.join(operands) + ')'}"
            )
    return formulas


def _inlined(pull: object, operands: list[str]) -> str:
    """The body of a rule's function that is one expression, in terms of the user's variables."""
    try:
        definition = definition_of(pull.__code__) if inspect.isfunction(pull) else None
    except Untransformable:
        return ""
    body: Any = definition and definition.body
    if isinstance(body, list):
        body = body[0].value if len(body) == 1 and isinstance(body[0], ast.Return) else None
    if definition is None or body is None or isinstance(body, ast.IfExp):
        return ""
    rename(body, {each.arg: operand for each, operand in zip(definition.args.args, operands, strict=False)})
    return ast.unparse(body)
