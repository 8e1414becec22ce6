"""Whether the numbers that an edit brings in follow from the source, by the rules of calculus.

One that does not is right only for something that the source does not show, as 0.5 is for a mean of two rows.
"""

import ast
import contextlib
import functools
import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from types import CodeType
from typing import Any

from adcheck.explaining.mending import syntax
from adcheck.explaining.mending.functions import Candidate
from adcheck_engine import extend

_TWO, _HALF = Fraction(2), Fraction(1, 2)
# The exponent that a function's name stands for.
_EXPONENTS = {
    **dict.fromkeys(("square", "var", "cov", "mse_loss", "erf", "erfc", "cholesky"), _TWO),
    **dict.fromkeys(("sqrt", "rsqrt"), _HALF),
    "cbrt": Fraction(1, 3),
    "log10": Fraction(10),
}
_AXES = ("axis", "axes", "dim", "dims")
_MULTIPLYING = (ast.Mult, ast.MatMult)


class Accounts:
    """`codes` are the function's."""

    def __init__(self, codes: Iterable[CodeType]) -> None:
        self._codes = list(codes)

    @functools.cached_property
    def _factors(self) -> set[Fraction]:
        """Those that differentiating the function can give."""
        found: set[Fraction] = set()
        for code in self._codes:
            with contextlib.suppress(extend.Untransformable):
                found.update(_factors_from(extend.definition_of(code)))
        return found - {0}

    def gives(self, factor: Fraction) -> bool:
        """The right way up: a square gives 2, and not a half."""
        above = math.prod(each.numerator for each in self._factors)
        below = math.prod(each.denominator for each in self._factors)
        return _without(factor.numerator, above) == _without(factor.denominator, below) == 1

    def unaccounted(self, edit: Candidate) -> list[str]:
        """Its numbers that neither the function nor the derivative's own text leads to.

        Any product or root may give a 2 or a half.
        """
        brought = [each for old, new in _statements(edit) for each in _numbers(new) - _numbers(old)]
        if not brought:
            return []
        own = {number for each in edit.changes for number in _factors_from(each.function.tree)}
        known = self._factors | own
        # `1 - p` and `nu + 1` are often folded into one number.
        known |= {each + step for each in known if each.denominator > 1 for step in (1, -1)}
        product = 2 * math.prod(each.numerator * each.denominator for each in known if each)
        return [
            f"{float(each):g}"
            for each in brought
            if each and _without(each.numerator * each.denominator, product) > 1
        ]


def rescalings(edit: Candidate) -> Iterator[Fraction]:
    """By how much it changes the literal factors of each statement."""
    return (_coefficient(new) / _coefficient(old) for old, new in _statements(edit))


def _statements(edit: Candidate) -> Iterator[tuple[ast.AST, ast.AST]]:
    for function, old, new in edit.changes:
        statement = function.statement_of(old)
        yield statement, syntax.substituted(statement, old, new)


def _without(number: int, other: int) -> int:
    """What is left without the prime factors that it shares with `other`."""
    while (common := math.gcd(number, other)) > 1:
        number //= common
    return abs(number)


def _fraction(node: Any) -> Fraction | None:
    value = syntax.number_in(node)
    return None if value is None or not math.isfinite(value) else abs(Fraction(str(value)))


def _arithmetic(node: ast.AST) -> Iterator[ast.AST]:
    """Every part but indices and axes."""
    yield node
    for child in ast.iter_child_nodes(node):
        if child is not getattr(node, "slice", None) and getattr(child, "arg", None) not in _AXES:
            yield from _arithmetic(child)


def _operands(tree: ast.AST) -> Iterator[tuple[Fraction, ast.operator, bool]]:
    """Each literal beside an operator, and whether it is on the right."""
    for node in _arithmetic(tree):
        if isinstance(node, ast.BinOp | ast.AugAssign):
            sides = (node.left, node.right) if isinstance(node, ast.BinOp) else (node.target, node.value)
            for is_right, side in enumerate(sides):
                if number := _fraction(side):
                    yield number, node.op, bool(is_right)


def _numbers(tree: ast.AST) -> set[Fraction]:
    """Not its exponents, which each quotient and each product of powers shifts."""
    return {number for number, operator, _ in _operands(tree) if not isinstance(operator, ast.Pow)}


def _coefficient(tree: ast.AST) -> Fraction:
    factors = (
        1 / number if is_right and isinstance(operator, ast.Div) else number
        for number, operator, is_right in _operands(tree)
        if isinstance(operator, ast.Mult | ast.Div)
    )
    return math.prod(factors, start=Fraction(1))


def _factors_from(tree: ast.AST) -> Iterator[Fraction]:
    for number, operator, is_right in _operands(tree):
        if isinstance(operator, ast.Pow):
            yield from (number, abs(number - 1))
        else:
            yield 1 / number if is_right and isinstance(operator, ast.Div | ast.FloorDiv) else number
    for node in _arithmetic(tree):
        # A literal that is assigned or handed on may end up on either side of a division.
        for child in () if isinstance(node, ast.BinOp | ast.AugAssign) else ast.iter_child_nodes(node):
            is_counted = child is not getattr(node, "slice", None) and not syntax.is_minus(node)
            if is_counted and (handed := _fraction(child)):
                yield from (handed, 1 / handed)
        if isinstance(node, ast.List | ast.Tuple) and isinstance(node.ctx, ast.Load) and node.elts:
            yield from (Fraction(len(node.elts)) ** power for power in (1, -1) if _is_written_out(node))
        if (name := syntax.callee_name(node)) in _EXPONENTS:
            yield _EXPONENTS[name]
        yield from _repeats(node)


def _is_written_out(node: ast.List | ast.Tuple) -> bool:
    """Such as `[a * b, c + d]`, and unlike the variables that are saved or returned together."""
    return all(isinstance(each, ast.BinOp | ast.Call) for each in node.elts)


def _repeats(node: Any) -> Iterator[Fraction]:
    """How often one variable occurs in a product, as in `x @ A @ x` and `np.dot(r, r)`."""

    def factors(node: Any) -> list[ast.AST]:
        is_a_product = syntax.is_operation(node, *_MULTIPLYING)
        return [*factors(node.left), *factors(node.right)] if is_a_product else [node]

    parts = [node.func, *node.args] if isinstance(node, ast.Call) else factors(node)
    if len(parts) > 1:
        names = [{each.id for each in ast.walk(part) if isinstance(each, ast.Name)} for part in parts]
        names = names[isinstance(node, ast.Call) and not syntax.callee_name(node).endswith(("dot", "mm")) :]
        counts = {sum(name in each for each in names) for name in set().union(*names)}
        yield from (Fraction(each) for count in counts for each in range(2, count + 1))
