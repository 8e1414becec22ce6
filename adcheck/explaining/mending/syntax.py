"""Builds arithmetic as a person would write it: `a / b**2` and `a - c`, not `a / b / b` and `a + -c`.

No node is ever changed. A new tree shares the parts that it keeps, by which their spelling is kept too.
"""

import ast
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any, TypeVar

Node = TypeVar("Node", bound=ast.AST)
SIZES = ("len", "shape", "size", "numel")
_ONE = ast.Constant(1)
# A literal with more digits, such as 0.044715, is a named quantity to its writer, and absorbs no factor.
_DIGITS_OF_A_PLAIN_NUMBER = 2


def changed(node: Node, **fields: Any) -> Node:
    return type(node)(**dict(ast.iter_fields(node)) | fields)


def substituted(node: Any, old: ast.AST, new: ast.AST) -> Any:
    """Only the nodes on the way to `old` are copied."""
    if node is old:
        return new
    if isinstance(node, list):
        items = [substituted(item, old, new) for item in node]
        return node if all(a is b for a, b in zip(items, node, strict=True)) else items
    if not isinstance(node, ast.AST):
        return node
    fields = {name: substituted(value, old, new) for name, value in ast.iter_fields(node)}
    return node if all(fields[name] is getattr(node, name) for name in fields) else changed(node, **fields)


def expression(template: str, **parts: ast.expr) -> ast.expr:
    """The template, with each part in the place of its name."""

    class Fill(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return parts.get(node.id, node)

    return Fill().visit(ast.parse(template, mode="eval").body)


def name(identifier: str) -> ast.Name:
    return ast.Name(identifier, ast.Load())


def key(node: ast.AST) -> str:
    """Equal for two nodes that say the same, whether they are read or assigned to."""
    return ast.unparse(node)


def size(node: ast.AST) -> int:
    """How many names and numbers a reader meets."""
    return sum(isinstance(each, ast.Name | ast.Constant) for each in ast.walk(node))


def callee_name(node: Any) -> str:
    """The last name in a call, such as "dot" in `np.dot(a, b)`. Empty for any other node."""
    callee = node.func if isinstance(node, ast.Call) else None
    return getattr(callee, "attr", None) or getattr(callee, "id", "")


def count_of_sizes(node: ast.AST) -> int:
    return sum((getattr(each, "id", None) or getattr(each, "attr", None)) in SIZES for each in ast.walk(node))


def is_operation(node: ast.AST | None, *operators: type[ast.operator]) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, operators)


def is_minus(node: ast.AST | None) -> bool:
    return isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub)


def number_in(node: Any) -> float | None:
    """The value of a literal such as `2` or `-0.5`."""
    if is_minus(node) and (inner := number_in(node.operand)) is not None:
        return -inner
    value: Any = node.value if isinstance(node, ast.Constant) else None
    return value if type(value) in (int, float) else None


def literal(value: float) -> ast.expr:
    return ast.UnaryOp(ast.USub(), ast.Constant(-value)) if value < 0 else ast.Constant(value)


def unsigned(node: Any) -> ast.expr | None:
    """A product that starts with a minus, without it."""
    if is_minus(node):
        return node.operand
    if is_operation(node, ast.Mult, ast.Div, ast.MatMult) and (left := unsigned(node.left)):
        return changed(node, left=left)
    return None


def negated(node: Any) -> ast.expr:
    if positive := unsigned(node):
        return positive
    if is_operation(node, ast.Mult, ast.Div, ast.MatMult):
        if right := unsigned(node.right):
            return changed(node, right=right)
        is_sum = is_operation(node.left, ast.Add, ast.Sub)
        return changed(node, left=ast.UnaryOp(ast.USub(), node.left) if is_sum else negated(node.left))
    if is_operation(node, ast.Sub) and not is_operation(node.left, ast.Add, ast.Sub):
        if left := unsigned(node.left):
            return ast.BinOp(left, ast.Add(), node.right)
        return changed(node, left=node.right, right=node.left)
    return ast.UnaryOp(ast.USub(), node)


def flipped(node: Any) -> ast.expr:
    return node.value if getattr(node, "attr", "") == "T" else ast.Attribute(node, "T", ast.Load())


def without_ones(node: Any) -> Any:
    """`a * 1`, `1 * a`, `a / 1` and `a**1` as `a`."""
    if is_operation(node, ast.Mult, ast.Div, ast.Pow) and number_in(node.right) == 1:
        return node.left
    return node.right if is_operation(node, ast.Mult) and number_in(node.left) == 1 else node


def plus(node: ast.expr, term: Any, subtract: bool = False) -> ast.expr:
    if is_operation(term, ast.Add, ast.Sub) and not subtract:
        return plus(plus(node, term.left), term.right, isinstance(term.op, ast.Sub))
    if positive := unsigned(term):
        term, subtract = positive, not subtract
    if number_in(node) == 0:
        return negated(term) if subtract else term
    if not subtract and (positive := unsigned(node)):
        return ast.BinOp(term, ast.Sub(), positive)
    return ast.BinOp(node, ast.Sub() if subtract else ast.Add(), term)


def _power_parts(node: Any) -> tuple[ast.expr, float]:
    exponent = number_in(node.right) if is_operation(node, ast.Pow) else None
    return (node, 1) if exponent is None else (node.left, exponent)


def raised(base: ast.expr, exponent: float) -> ast.expr:
    return _ONE if exponent == 0 else base if exponent == 1 else ast.BinOp(base, ast.Pow(), literal(exponent))


def _joined(left: ast.expr, operator: ast.operator, right: ast.expr) -> ast.expr:
    if number_in(right) == 1:
        return left
    if isinstance(operator, ast.Mult) and number_in(left) in (1, -1):
        return right if number_in(left) == 1 else negated(right)
    return ast.BinOp(left, operator, right)


def _absorbed(node: Any, factor: str, power: float) -> ast.expr | None:
    """The product with the power of one of its own factors changed, if it has that factor."""
    base, exponent = _power_parts(node)
    if key(base) == factor and (exponent + power >= 0 or exponent < 0):
        return raised(base, exponent + power)
    if is_minus(node) and (inner := _absorbed(node.operand, factor, power)):
        return negated(inner)
    if is_operation(node, ast.Mult, ast.Div):
        if left := _absorbed(node.left, factor, power):
            return _joined(left, node.op, node.right)
        if right := _absorbed(node.right, factor, -power if isinstance(node.op, ast.Div) else power):
            return _joined(node.left, node.op, right)
    return None


def factors_of(node: Any, power: float = 1) -> Iterator[tuple[ast.expr, float]]:
    if is_operation(node, ast.Mult, ast.Div):
        yield from factors_of(node.left, power)
        yield from factors_of(node.right, -power if isinstance(node.op, ast.Div) else power)
    else:
        base, exponent = _power_parts(node)
        yield (base, exponent * power) if exponent == int(exponent) else (node, power)


def _times_one(node: Any, base: ast.expr, power: float) -> ast.expr:
    if is_minus(base):
        product = _times_one(node, base.operand, power)  # type: ignore[attr-defined]
        return negated(product) if power % 2 else product
    if number_in(base) == 1:
        return node
    if merged := _absorbed(node, key(base), power):
        return merged
    if power < 0:
        if is_operation(node, ast.Div):
            return changed(node, right=_times_one(node.right, base, -power))
        return ast.BinOp(node, ast.Div(), raised(base, -power))
    if is_operation(node, ast.Div):
        return changed(node, left=_times_one(node.left, base, power))
    return _joined(node, ast.Mult(), raised(base, power))


def _renumbered(node: Any, number: Fraction) -> ast.expr | None:
    """The product with one of its own literals changed, if that leaves a literal as plain."""
    if isinstance(node, ast.Constant) and (value := number_in(node)):
        product = Fraction(str(value)) * number
        if isinstance(value, int):
            return literal(int(product)) if product.denominator == 1 else None
        digits = f".{_DIGITS_OF_A_PLAIN_NUMBER}g"
        is_plain = all(float(format(each, digits)) == each for each in (value, float(product)))
        return literal(float(product)) if is_plain else None
    if is_minus(node) and (inner := _renumbered(node.operand, number)):
        return negated(inner)
    if is_operation(node, ast.Mult, ast.Div, ast.MatMult):
        if left := _renumbered(node.left, number):
            return _joined(left, node.op, node.right)
        if right := _renumbered(node.right, 1 / number if isinstance(node.op, ast.Div) else number):
            return _joined(node.left, node.op, right)
    return None


def _led_by(node: Any, number: ast.expr) -> ast.expr:
    if is_operation(node, ast.Mult, ast.Div, ast.MatMult):
        return changed(node, left=_led_by(node.left, number))
    if is_minus(node):
        return _joined(negated(number), ast.Mult(), node.operand)
    return _joined(number, ast.Mult(), node)


def with_coefficient(node: Any, factor: ast.expr) -> ast.expr:
    """A scalar goes in front, after any literal: `2 * lam * w`."""
    if merged := _absorbed(node, key(factor), 1):
        return merged
    if is_operation(node, ast.Mult, ast.Div, ast.MatMult):
        return changed(node, left=with_coefficient(node.left, factor))
    return _joined(node, ast.Mult(), factor) if number_in(node) is not None else _led_by(node, factor)


def _times_number(node: Any, number: Fraction) -> ast.expr:
    if number == 1:
        return node
    if merged := _renumbered(node, number):
        return merged
    if number.denominator == 2:
        return _led_by(node, literal(float(number)))
    if number.denominator == 1:
        return _led_by(node, literal(number.numerator))
    node, below = _times_number(node, Fraction(number.numerator)), literal(number.denominator)
    if is_operation(node, ast.Div):
        return changed(node, right=_led_by(node.right, below))
    return ast.BinOp(node, ast.Div(), below)


def product(
    node: ast.expr | None, factors: Iterable[tuple[ast.expr, float]] = (), number: Fraction = Fraction(1)
) -> ast.expr:
    """`node`, or else 1, times each factor to its power, times the number."""
    result = node or _ONE
    for factor, power in factors:
        for base, exponent in factors_of(factor, power):
            result = _times_one(result, base, exponent)
    result = _times_number(result, abs(number))
    return negated(result) if number < 0 else result
