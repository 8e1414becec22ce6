"""Makes one slip in a right derivative, at random. It shares no code with the search that undoes them."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

HEADER = "import numpy as np\nimport adcheck\n"
CONFUSED = {
    "sin": "cos",
    "cos": "sin",
    "sum": "mean",
    "mean": "sum",
    "exp": "log",
    "tanh": "sinh",
    "pdf": "cdf",
}


class Derivative(NamedTuple):
    """A module with `f`, its derivatives, and `point(generator, size, size)`. Slips go in the marked part."""

    name: str
    text: str


class Slip(NamedTuple):
    kind: str
    line: int
    text: str  # the whole module


def derivatives(group: str) -> list[Derivative]:
    parts = re.split(
        r"^=== (\w+)\n", (Path(__file__).parent / "derivatives" / f"{group}.txt").read_text(), flags=re.M
    )
    return [Derivative(name, HEADER + text) for name, text in zip(parts[1::2], parts[2::2], strict=True)]


def with_line(text: str, number: int, line: str) -> str:
    lines = text.split("\n")
    return "\n".join([*lines[: number - 1], line, *lines[number:]])


def _mistakes(node: ast.AST, parent: ast.AST, names: list[str]) -> Iterator[tuple[str, str]]:
    """Each kind of slip that suits the node, with the text that it leaves in the node's place."""
    text = ast.unparse
    if isinstance(node, ast.BinOp):
        left, right = f"({text(node.left)})", f"({text(node.right)})"
        if isinstance(node.op, ast.Add | ast.Sub):
            is_sum = isinstance(node.op, ast.Add)
            is_index = isinstance(parent, ast.Subscript)
            yield "off by one" if is_index else "lost term", left
            yield "sign", f"{left} {'-' if is_sum else '+'} {right}"
            yield from [("lost term", right if is_sum else f"-{right}")] * (not is_index)
        if isinstance(node.op, ast.Mult | ast.Div):
            yield "lost factor", left
            yield from [("lost factor", right)] * isinstance(node.op, ast.Mult)
            yield "operator", f"{left} {'/' if isinstance(node.op, ast.Mult) else '*'} {right}"
        if isinstance(node.op, ast.Pow):
            yield "exponent", left
            if isinstance(node.right, ast.Constant):
                yield "exponent", f"{left} ** {node.right.value + 1}"
        if isinstance(node.op, ast.MatMult):
            yield "transpose", f"{left}.T @ {right}"
            yield "transpose", f"{left} @ {right}.T"
        if "(" in (bare := text(node)):
            yield "brackets", re.sub(r"(?<![\w\])])\(([^()]*)\)", r"\1", bare, count=1)
    elif isinstance(node, ast.UnaryOp):
        yield "sign", text(node.operand)
    elif isinstance(node, ast.Attribute) and node.attr == "T":
        yield "transpose", text(node.value)
    elif isinstance(node, ast.Constant) and type(node.value) in (int, float):
        if isinstance(parent, ast.keyword | ast.Call):
            yield "axis", str(1 - node.value)
        else:
            yield "number", str(2 * node.value or 1)
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id in names:
        yield from (("variable", each) for each in names if each != node.id)
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        if other := CONFUSED.get(node.func.attr):
            yield "function", text(node).replace(f".{node.func.attr}(", f".{other}(", 1)
        if node.func.attr in ("sqrt", "exp", "log", "sin", "cos", "sigmoid", "abs", "sign"):
            yield "lost function", text(node.args[0])
    elif isinstance(node, ast.Compare):
        yield "comparison", text(node).translate(str.maketrans("<>", "><"))
    elif isinstance(node, ast.AugAssign):
        yield "assigned", f"{text(node.target)} = {text(node.value)}"


def _written(line: str, node: ast.AST, new: str, is_operand: bool) -> str:
    """With no more brackets than it needs."""
    tree = ast.parse(new).body[0]
    new = ast.unparse(tree)
    before, after = line[: node.col_offset], line[node.end_col_offset :]
    is_compound = isinstance(getattr(tree, "value", None), ast.BinOp | ast.UnaryOp)
    is_enclosed = before.endswith("(") and after.startswith(")")
    if is_operand and is_enclosed and not is_compound:
        return before[:-1] + new + after[1:]
    return (
        before
        + (
            f"({new})"
            if is_operand and is_compound and not is_enclosed and not isinstance(node, ast.BinOp)
            else new
        )
        + after
    )


def slips(derivative: Derivative, rng: np.random.Generator) -> Iterator[Slip]:
    """In a random order. Lost terms and factors, the hardest to undo, come up twice as often."""
    lines = derivative.text.split("\n")
    first, last = (lines.index(mark) + 1 for mark in ("# derivative", "# point"))
    tree = ast.parse(derivative.text)
    decorators = {
        part for each in ast.walk(tree) for d in getattr(each, "decorator_list", ()) for part in ast.walk(d)
    }
    inside = [each for each in ast.walk(tree) if first < getattr(each, "lineno", 0) < last]
    names = {each.arg for each in inside if isinstance(each, ast.arg)}
    names |= {each.id for each in inside if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    by_kind: dict[str, list[Slip]] = {}
    for parent in ast.walk(tree):
        for node in ast.iter_child_nodes(parent):
            if node in inside and node not in decorators and node.lineno == node.end_lineno:
                for kind, new in _mistakes(node, parent, sorted(names)):
                    line = _written(
                        lines[node.lineno - 1],
                        node,
                        new,
                        isinstance(parent, ast.BinOp | ast.Attribute) and not isinstance(node, ast.Tuple),
                    )
                    by_kind.setdefault(kind, []).append(
                        Slip(kind, node.lineno, with_line(derivative.text, node.lineno, line))
                    )
    while by_kind:
        kinds = [kind for kind in sorted(by_kind) for _ in range(1 + (kind in ("lost term", "lost factor")))]
        left = by_kind[kind := kinds[rng.integers(len(kinds))]]
        yield left.pop(rng.integers(len(left)))
        if not left:
            del by_kind[kind]
