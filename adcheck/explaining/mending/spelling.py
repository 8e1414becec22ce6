"""An edit as text. Whatever it does not change stays as it was written, down to spaces and comments."""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from adcheck.explaining.mending import syntax
from adcheck.explaining.mending.functions import Change, Editable
from adcheck.results import Edit
from adcheck.tracebacks import shown_path

_SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(5, 10)
_OPERATORS: dict[type, tuple[str, int]] = {
    ast.BitOr: ("|", 2),
    ast.BitXor: ("^", 3),
    ast.BitAnd: ("&", 4),
    ast.Add: ("+", _SUM),
    ast.Sub: ("-", _SUM),
    ast.Mult: ("*", _PRODUCT),
    ast.Div: ("/", _PRODUCT),
    ast.FloorDiv: ("//", _PRODUCT),
    ast.Mod: ("%", _PRODUCT),
    ast.MatMult: ("@", _PRODUCT),
    ast.Pow: ("**", _POWER),
}
_TIGHT_PRODUCT, _SPACED_POWER = re.compile(r"[\w)\]][*/][\w(]"), re.compile(r"\w \*\* \w")
_EXPONENT = re.compile(r"\b\d[\d.]*[eE][-+]?\d")


class _Splice(NamedTuple):
    start: tuple[int, int]  # a line, and a column in bytes
    end: tuple[int, int]
    text: str


def _precedence(node: Any) -> int:
    if isinstance(node, ast.BinOp):
        return _OPERATORS.get(type(node.op), ("", 1))[1]
    if isinstance(node, ast.UnaryOp):
        return 0 if isinstance(node.op, ast.Not) else _SIGN
    return 0 if isinstance(node, ast.Compare | ast.BoolOp | ast.IfExp | ast.Lambda | ast.NamedExpr) else _ATOM


def _needs_brackets(node: Any, parent: Any, place: Any) -> bool:
    """For `node` where `parent` has `place`."""
    own = _precedence(node)
    if isinstance(parent, ast.BinOp):
        level = _precedence(parent)
        if level == _POWER:
            return own <= _POWER if place is parent.left else own < _SIGN
        return own < level if place is parent.left else own <= level
    if isinstance(parent, ast.UnaryOp):
        return own < _precedence(parent)
    if isinstance(parent, ast.Attribute | ast.Subscript):
        return place is parent.value and own < _ATOM
    return isinstance(parent, ast.Compare | ast.BoolOp) and own == 0


class _Writer:
    def __init__(self, function: Editable, old: Any) -> None:
        self.function, self.own = function, set(ast.walk(old))
        around = "".join(function.lines[old.lineno - 1 : old.end_lineno])
        self.is_tight = bool(_TIGHT_PRODUCT.search(around))
        self.spaces_powers = bool(_SPACED_POWER.search(around))
        self.has_exponents = bool(_EXPONENT.search(around))

    def text(self, node: Any) -> str:
        spelling = getattr(node, "spelling", "")
        if spelling and ("\n" not in spelling or node in self.own):
            return spelling
        if isinstance(node, ast.Constant) and type(node.value) is float:
            return self._number(node.value)
        if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
            symbol, level = _OPERATORS[type(node.op)]
            left, right = (self._child(node, field) for field in ("left", "right"))
            is_short = all(isinstance(each, ast.Name | ast.Constant) for each in (node.left, node.right))
            is_tight = self.is_tight and symbol in ("*", "/", "**")
            is_tight |= level == _POWER and is_short and not self.spaces_powers
            return f"{left}{symbol}{right}" if is_tight else f"{left} {symbol} {right}"
        return ast.unparse(ast.fix_missing_locations(self._with_texts(node)))

    def _number(self, value: float) -> str:
        """With an exponent if that is much shorter, or shorter and used on the line already."""
        short = np.format_float_scientific(value, trim="-", exp_digits=1).replace("+", "")
        saved = len(repr(value)) - len(short)
        return short if saved > (0 if self.has_exponents or "e" in repr(value) else 3) else repr(value)

    def _child(self, parent: Any, field: str) -> str:
        child = getattr(parent, field)
        # In `a * a`, one node may stand on both sides.
        place = child if field == "left" else None
        return f"({self.text(child)})" if _needs_brackets(child, parent, place) else self.text(child)

    def _with_texts(self, node: Any) -> Any:
        """A copy whose subexpressions are names that spell them, for `ast.unparse` to put together."""

        def spelled(child: Any) -> Any:
            if isinstance(child, list):
                return list(map(spelled, child))
            if isinstance(child, ast.keyword | ast.comprehension | ast.Tuple):
                return self._with_texts(child)
            if not isinstance(child, ast.expr):
                return child
            text = self.text(child)
            return syntax.name(f"({text})" if _needs_brackets(child, node, child) else text)

        return type(node)(**{field: spelled(value) for field, value in ast.iter_fields(node)})

    def splices(self, old: Any, new: Any, parent: Any, new_parent: Any) -> Iterator[_Splice]:
        """The narrowest that turn `old` into `new`."""
        if old is new:
            return
        if _needs_brackets(old, parent, old) == _needs_brackets(new, new_parent, new):
            if operator := self._new_operator(old, new):
                yield operator
                pairs = zip(_operands(old), _operands(new), strict=True)
                yield from (each for a, b in pairs for each in self.splices(a, b, old, new))
                return
            if children := _paired_children(old, new):
                yield from (each for a, b in children for each in self.splices(a, b, old, new))
                return
        yield self.whole(old, new, parent, new_parent)

    def _new_operator(self, old: Any, new: Any) -> _Splice | None:
        before, after = _symbol(old), _symbol(new)
        if not before or not after or before == after or _precedence(old) != _precedence(new):
            return None
        left, right = _operands(old)
        if _operands(new)[0] is not left:
            return None
        gap = (left.end_lineno, left.end_col_offset), (right.lineno, right.col_offset)
        return _Splice(*gap, _between(self.function.lines, *gap).replace(before, after, 1))

    def whole(self, old: Any, new: Any, parent: Any, new_parent: Any) -> _Splice:
        start, end = (old.lineno, old.col_offset), (old.end_lineno, old.end_col_offset)
        lines, text = self.function.lines, self.text(new)
        before, after = lines[start[0] - 1].encode()[: start[1]], lines[end[0] - 1].encode()[end[1] :]
        had_brackets, needs_brackets = (
            _needs_brackets(old, parent, old),
            _needs_brackets(new, new_parent, new),
        )
        # Those of a call are no pair around its argument, and a formula of several lines needs its own.
        are_spare = had_brackets or not (parent is None or isinstance(parent, ast.Call) or "\n" in text)
        if are_spare and not needs_brackets and before.endswith(b"(") and after.startswith(b")"):
            return _Splice((start[0], start[1] - 1), (end[0], end[1] + 1), text)
        is_enclosed = before.rstrip().endswith(b"(") and after.lstrip().startswith(b")")
        return _Splice(
            start, end, f"({text})" if needs_brackets and not (had_brackets or is_enclosed) else text
        )


def _symbol(node: Any) -> str:
    if isinstance(node, ast.Assign):
        return "=" if len(node.targets) == 1 else ""
    symbol = _OPERATORS.get(type(getattr(node, "op", None)), ("", 0))[0]
    return f"{symbol}=" if symbol and isinstance(node, ast.AugAssign) else symbol


def _operands(node: Any) -> tuple[Any, Any]:
    if isinstance(node, ast.BinOp):
        return node.left, node.right
    return node.targets[0] if isinstance(node, ast.Assign) else node.target, node.value


def _paired_children(old: Any, new: Any) -> list[tuple[Any, Any]]:
    """Empty unless the two differ in nothing but their subexpressions."""
    if type(old) is not type(new):
        return []
    pairs = []
    for field, before in ast.iter_fields(old):
        sides = [each if isinstance(each, list) else [each] for each in (before, getattr(new, field, None))]
        if len(sides[0]) != len(sides[1]):
            return []
        for a, b in zip(*sides, strict=True):
            if isinstance(a, ast.expr | ast.keyword) and isinstance(b, ast.expr | ast.keyword):
                pairs.append((a, b))
            elif type(a) is not type(b) or not (a == b or (isinstance(a, ast.AST) and not a._fields)):
                return []
    # `a * b` to `a * b * c` has the old node for a child, and is best written whole.
    return [] if any(b is old for _, b in pairs) else pairs


def _between(lines: Sequence[str], start: tuple[int, int], end: tuple[int, int]) -> str:
    rows = [row.encode() for row in lines[start[0] - 1 : end[0]]]
    rows[-1] = rows[-1][: end[1]]
    return b"".join(rows)[start[1] :].decode()


def _spliced(
    lines: Sequence[str], start: tuple[int, int], end: tuple[int, int], splices: list[_Splice]
) -> str:
    parts = []
    for splice in sorted(splices):
        parts += [_between(lines, start, splice.start), splice.text]
        start = splice.end
    return "".join([*parts, _between(lines, start, end)])


def _root_of(change: Change) -> Any:
    """The simple statement around the change, or else the whole expression in a header or a lambda."""
    root = change.old
    for parent in change.function.ancestors(root):
        is_lambda = isinstance(parent, ast.Return) and not change.function.text_of(parent).startswith(
            "return"
        )
        if (
            isinstance(root, ast.stmt)
            or is_lambda
            or (isinstance(parent, ast.stmt) and hasattr(parent, "body"))
        ):
            break
        root = parent
    return root


def _says(text: str, tree: ast.AST) -> bool:
    try:
        parsed: Any = ast.parse(text if isinstance(tree, ast.stmt) else f"({text}\n)").body[0]
    except SyntaxError:
        return False
    return syntax.key(parsed if isinstance(tree, ast.stmt) else parsed.value) == syntax.key(tree)


def _edits_of(root: Any, changes: Sequence[Change]) -> list[Edit]:
    function, edited = changes[0].function, root
    for change in changes:
        edited = syntax.substituted(edited, change.old, change.new)
    ast.fix_missing_locations(edited)
    place: dict[str, Any] = {
        "file": shown_path(function.code.co_filename),
        "function": function.name_at(root),
    }
    lines, writer = function.lines, _Writer(function, root)
    start, end = (root.lineno, root.col_offset), (root.end_lineno, root.end_col_offset)
    ways = (
        lambda: list(writer.splices(root, edited, None, None)),
        lambda: [writer.whole(root, edited, None, None)],
        lambda: [_Splice(start, end, syntax.key(edited))],
    )
    for way in ways if function.text_of(root) else ():
        # What is shown must be what was tried, so the text is parsed again.
        if _says(text := _spliced(lines, start, end, way()), edited):
            rows = (start[0], 0), (end[0], len(lines[end[0] - 1].encode()))
            before = _between(lines, *rows).splitlines()
            after = _spliced(lines, *rows, [_Splice(start, end, text)]).splitlines()
            return [
                Edit(line=start[0] + at, old=old, new=new, is_one_line="\n" not in old + new, **place)
                for at, old, new in _differing(before, after)
            ]
    return [Edit(line=start[0], old=syntax.key(root), new=syntax.key(edited), is_one_line=False, **place)]


def _differing(before: list[str], after: list[str]) -> list[tuple[int, str, str]]:
    if len(before) == len(after):
        return [(at, a, b) for at, (a, b) in enumerate(zip(before, after, strict=True)) if a != b]
    at = 0
    while min(len(before), len(after)) > 1 and before[-1] == after[-1]:
        before, after = before[:-1], after[:-1]
    while min(len(before), len(after)) > 1 and before[0] == after[0]:
        at, before, after = at + 1, before[1:], after[1:]
    return [(at, "\n".join(before), "\n".join(after))]


def spelled(changes: Sequence[Change]) -> list[Edit]:
    by_root: dict[ast.AST, list[Change]] = {}
    for change in changes:
        by_root.setdefault(_root_of(change), []).append(change)
    edits = [edit for root, each in by_root.items() for edit in _edits_of(root, each)]
    return sorted(edits, key=lambda edit: (edit.file, edit.line))
