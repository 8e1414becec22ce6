"""A function whose syntax tree can be edited, compiled and run in its place. No file is touched."""

import ast
import contextlib
import functools
import linecache
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

from adcheck.explaining.mending import syntax
from adcheck_engine import extend

# Stands in the tree for the `Tap`, and is replaced by it among the compiled constants.
_TAP = "adcheck's tap"
_PRODUCTS = {"dot", "matmul", "mm", "bmm", "einsum", "tensordot", "outer", "multiply", "solve"}
UNEDITED_FIELDS = ("decorator_list", "args", "returns", "annotation", "pattern")


def tap_call(method: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Constant(_TAP), method, ast.Load()), list(args), [])


def is_tap_call(node: Any) -> bool:
    receiver = getattr(getattr(node, "func", None), "value", None)
    return isinstance(receiver, ast.Constant) and _is_tap(receiver.value)


def untapped(node: Any) -> Any:
    """As it was written, or edited."""
    if isinstance(node, list):
        return list(map(untapped, node))
    if is_tap_call(node) and node.args:
        return untapped(node.args[-1])
    if not isinstance(node, ast.AST):
        return node
    return syntax.changed(node, **{field: untapped(value) for field, value in ast.iter_fields(node)})


class Editable:
    """One `def` or `lambda`, with all that is nested in it.

    `instances` are the live functions that have its code. `borrowed` are the variables of its enclosing
    scope that only its siblings close over: a forgotten factor is often a function's only use of one.
    """

    def __init__(self, instances: Sequence[FunctionType], borrowed: dict[str, CellType], tap: Any) -> None:
        self.instances, self.borrowed, self._tap = instances, borrowed, tap
        self.code, self.namespace = instances[0].__code__, instances[0].__globals__
        self.lines = linecache.getlines(self.code.co_filename, self.namespace)
        self.tree = _as_def(_definition_of(self.code, self.lines))
        self.is_shared = False  # a plain call of the function under test runs it too
        self.other_callers: list[str] = []  # in its module. They are never run, and so confirm no edit.
        self.remoteness = 0.0  # how much less likely than others it is to hold the slip
        self._changes_in: dict[int, Sequence[tuple[ast.AST, ast.AST]]] = {}  # each version, by its identity
        self.parents: dict[ast.AST, ast.AST] = {}
        self.nodes = list(self._walk(self.tree))  # outer before inner, and otherwise as they are written
        self._add_ticks()
        self.tree.body[:0] = self._preamble()
        ast.fix_missing_locations(self.tree)

    def _walk(self, node: Any) -> Iterator[ast.AST]:
        for field, value in ast.iter_fields(node):
            if field in UNEDITED_FIELDS and not isinstance(node, ast.Call):
                continue
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST) and child._fields:
                    self.parents[child] = node
                    if isinstance(child, ast.expr):
                        child.spelling = self.text_of(child)  # type: ignore[attr-defined]
                    yield child
                    yield from self._walk(child)

    def _add_ticks(self) -> None:
        """Every way to run for ever passes the top of a loop or of a function."""
        for node in (self.tree, *self.nodes):
            if isinstance(node, ast.FunctionDef | ast.For | ast.While):
                node.body.insert(0, ast.Expr(tap_call("enter" if hasattr(node, "name") else "tick")))

    def _preamble(self) -> list[ast.stmt]:
        # New code must have the free variables of the old, even if an edit has dropped one.
        free = [ast.Nonlocal(list(self.code.co_freevars))] if self.code.co_freevars else []
        cells = [
            ast.Assign([ast.Name(name, ast.Store())], tap_call("read", ast.Constant(self._tap.keep(cell))))
            for name, cell in self.borrowed.items()
        ]
        return [*free, *cells]

    @functools.cached_property
    def assigned(self) -> set[str]:
        """The names that it gives a value itself."""
        names = (each for each in self.nodes if isinstance(each, ast.Name))
        return {each.id for each in names if isinstance(each.ctx, ast.Store)}

    def text_of(self, node: Any) -> str:
        """As it is written. Empty where columns were lost, as in a folded YAML string."""
        rows = [row.encode() for row in self.lines[node.lineno - 1 : node.end_lineno]]
        if not rows or not node.end_col_offset:
            return ""
        rows[-1] = rows[-1][: node.end_col_offset]
        return b"".join(rows)[node.col_offset :].decode(errors="replace")

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            yield (node := self.parents[node])

    def statement_of(self, node: ast.AST) -> Any:
        return next(each for each in (node, *self.ancestors(node)) if isinstance(each, ast.stmt))

    def name_at(self, node: ast.AST) -> str:
        return next(each.name for each in self.ancestors(node) if isinstance(each, ast.FunctionDef))

    def only_hands_on(self, names: Iterable[str]) -> bool:
        """Whether it calls one of the functions named, and does no arithmetic of its own."""
        called = set(map(syntax.callee_name, self.nodes))
        signs = (each for each in self.nodes if syntax.is_minus(each) and syntax.number_in(each) is None)
        computes = called & _PRODUCTS or any(signs) or any(isinstance(each, ast.BinOp) for each in self.nodes)
        return not called.isdisjoint(names) and not computes

    def compiled(self, changes: Sequence[tuple[ast.AST, ast.AST]] = ()) -> CodeType:
        """With each old node replaced by the new."""
        with self._changed(changes):
            code = self._compile(self.tree)
        self._changes_in[id(code)] = changes
        return code

    def recompiled(self, code: CodeType, transform: Callable[[ast.FunctionDef], ast.FunctionDef]) -> CodeType:
        """One of its versions, with a further change."""
        with self._changed(self._changes_in.get(id(code), ())):
            return self._compile(ast.fix_missing_locations(transform(self.tree)))

    @contextlib.contextmanager
    def _changed(self, changes: Iterable[tuple[ast.AST, ast.AST]]) -> Iterator[None]:
        """Copying the tree would take longer than running it."""
        roots: dict[ast.AST, ast.AST] = {}
        for old, new in changes:
            # The new node may quote one around the old, so only a whole statement is replaced in place.
            root = next(each for each in (old, *self.ancestors(old)) if self._is_root(each))
            roots[root] = syntax.substituted(roots.get(root, root), old, new)
        with contextlib.ExitStack() as undo:
            for old, new in roots.items():
                placed = ast.fix_missing_locations(ast.copy_location(syntax.changed(new), old))
                _put(old, placed, self.parents[old])
                undo.callback(_put, placed, old, self.parents[old])
            yield

    def _is_root(self, node: ast.AST) -> bool:
        return isinstance(node, ast.stmt) or _is_compound(self.parents[node])

    def _compile(self, tree: ast.FunctionDef) -> CodeType:
        # The class gives private names their prefix, and the function around it makes the free variables.
        owners = [each for each in self.code.co_qualname.split(".")[:-1] if each.isidentifier()] or ["_"]
        free = ", ".join(self.code.co_freevars)
        module: Any = ast.parse(f"class {owners[-1]}:\n def enclosing({free}): pass")
        module.body[0].body[0].body = [tree]
        if self.tree.name.isidentifier() and self.tree.name not in self.code.co_freevars:
            module.body[0].body[0].body.insert(0, ast.copy_location(ast.Global([self.tree.name]), self.tree))
        code = compile(module, self.code.co_filename, "exec", dont_inherit=True)
        for _ in range(3):
            code = next(each for each in code.co_consts if isinstance(each, CodeType))
        return self._tapped(code)

    def _tapped(self, code: CodeType) -> CodeType:
        constants = [
            self._tapped(each) if isinstance(each, CodeType) else self._tap if _is_tap(each) else each
            for each in code.co_consts
        ]
        return code.replace(co_consts=tuple(constants))

    def install(self, code: CodeType) -> None:
        for function in self.instances:
            function.__code__ = code


def _is_compound(node: ast.AST) -> bool:
    return isinstance(node, ast.stmt) and (hasattr(node, "body") or hasattr(node, "cases"))


def _put(old: ast.AST, new: ast.AST, parent: ast.AST) -> None:
    for field, value in ast.iter_fields(parent):
        if value is old:
            setattr(parent, field, new)
        elif isinstance(value, list) and old in value:
            value[value.index(old)] = new


def _is_tap(constant: Any) -> bool:
    return type(constant) is str and constant == _TAP


def _definition_of(code: CodeType, lines: Sequence[str]) -> ast.FunctionDef | ast.Lambda:
    """pytest rewrites a function that has an `assert`, which then differs from its source."""
    if any(name.startswith("@py") for each in extend.nested_code(code) for name in each.co_names):
        with contextlib.suppress(SyntaxError):
            for node in ast.walk(ast.parse("".join(lines))):
                if isinstance(node, ast.FunctionDef):
                    first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
                    if (node.name, first) == (code.co_name, code.co_firstlineno):
                        return node
    return extend.definition_of(code)


def _as_def(definition: ast.FunctionDef | ast.Lambda) -> ast.FunctionDef:
    """Defaults, annotations and decorators belong to the live function, which keeps them."""
    tree: Any = ast.copy_location(ast.parse("def _(): pass").body[0], definition)
    if isinstance(definition, ast.Lambda):
        tree.name, tree.body = "<lambda>", [ast.copy_location(ast.Return(definition.body), definition.body)]
    else:
        tree.name, tree.body = definition.name, definition.body[bool(ast.get_docstring(definition)) :]
    tree.args = definition.args
    tree.args.defaults, tree.args.kw_defaults = [], [None] * len(tree.args.kwonlyargs)
    for parameter in ast.walk(tree.args):
        if isinstance(parameter, ast.arg):
            parameter.annotation = None
    return tree


class Change(NamedTuple):
    function: Editable
    old: ast.AST
    new: ast.AST


class Candidate(NamedTuple):
    """`cost` says how far-fetched it is. The cheapest that passes is the one offered."""

    cost: float
    changes: tuple[Change, ...]

    @property
    def adds_a_size(self) -> bool:
        return any(syntax.count_of_sizes(each.new) > syntax.count_of_sizes(each.old) for each in self.changes)

    @property
    def reads_nothing_new(self) -> bool:
        """Whether each variable in it is in the edited statement already."""

        def names(node: ast.AST) -> set[str]:
            return {
                syntax.key(each)
                for each in ast.walk(node)
                if isinstance(each, ast.Name | ast.Attribute) and not syntax.count_of_sizes(each)
            }

        return all(names(each.new) <= names(each.function.statement_of(each.old)) for each in self.changes)

    @property
    def may_freeze_a_number(self) -> bool:
        """Whether it changes a number or a size, or drops a variable from its statement."""
        statements = ((each.function.statement_of(each.old), each) for each in self.changes)
        return self.changes_a_number or any(
            _operands(old).keys() - _operands(syntax.substituted(old, each.old, each.new)).keys()
            for old, each in statements
        )

    @property
    def may_freeze_data(self) -> bool:
        return self.may_freeze_a_number or bool(self.new_callees)

    @property
    def keeps_its_operands(self) -> bool:
        return all(_operands(each.old) == _operands(each.new) for each in self.changes)

    @property
    def only_rearranges(self) -> bool:
        """Then it cannot stand in for any data."""
        return self.keeps_its_operands and not self.changes_a_number

    @property
    def new_operands(self) -> set[str]:
        return {name for each in self.changes for name in _operands(each.new) - _operands(each.old)}

    @property
    def only_turns_a_sign(self) -> bool:
        return all(_without_signs(each.old) == _without_signs(each.new) for each in self.changes)

    @property
    def new_callees(self) -> set[str]:
        def callees(tree: ast.AST) -> Counter[str]:
            return Counter(filter(None, map(syntax.callee_name, ast.walk(tree))))

        return {name for each in self.changes for name in callees(each.new) - callees(each.old)}

    @property
    def new_locals(self) -> set[str]:
        """The variables that its function computes, and that it brings into a statement."""
        return {
            name
            for function, old, new in self.changes
            for name in function.assigned & (_names(new) - _names(function.statement_of(old)))
        }

    @property
    def unused_locals(self) -> set[str]:
        """Those that are computed and still never read, unless the edit spells out their formula."""
        written = {syntax.key(node) for each in self.changes for node in ast.walk(each.new)}
        return {
            target.id
            for function, _, _ in self.changes
            for node in function.nodes
            if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name)
            if sum(getattr(each, "id", "") == target.id for each in function.nodes) == 1
            if written.isdisjoint((target.id, syntax.key(node.value)))
        }

    @property
    def changes_a_number(self) -> bool:
        """A size counts as one, since it may stand for a setting that has the same value."""

        def numbers(node: ast.AST) -> tuple[Counter[Any], int]:
            literals = Counter(each.value for each in ast.walk(node) if isinstance(each, ast.Constant))
            return literals, syntax.count_of_sizes(node)

        return any(numbers(each.old) != numbers(each.new) for each in self.changes)


def candidate(function: Editable, old: ast.AST, new: ast.AST, cost: float) -> Candidate:
    """Moves a leading minus into the operator before it, and drops a power or a factor of 1."""
    parent: Any = function.parents[old]
    new = syntax.without_ones(new)
    is_power_or_divisor = syntax.is_operation(parent, ast.Pow, ast.Div) and old is parent.right
    if syntax.number_in(new) == 1 and (is_power_or_divisor or syntax.is_operation(parent, ast.Mult)):
        return candidate(function, parent, parent.left if old is parent.right else parent.right, cost)
    if syntax.number_in(new) == 0 and syntax.is_operation(parent, ast.Add, ast.Sub) and old is parent.right:
        return candidate(function, parent, parent.left, cost)
    if isinstance(parent, ast.Slice) and old is parent.step and syntax.number_in(new) == 1:
        return candidate(function, parent, syntax.changed(parent, step=None), cost)
    if isinstance(parent, ast.Subscript) and isinstance(parent.ctx, ast.Load) and _is_all(new):
        return candidate(function, parent, parent.value, cost)
    if _is_written_into(function, old) and _holder(new) not in (_holder(old), *function.assigned):
        cost = math.inf  # the write would go to a temporary, or into the caller's data
    if _bypasses_a_line(function, old, new):
        cost = math.inf  # it would leave the wrong line in place, and unused
    if _doublings(new) > _doublings(old):
        cost = math.inf  # `a + a` is a number in disguise
    is_added = isinstance(getattr(parent, "op", None), ast.Add | ast.Sub)
    if is_added and (positive := syntax.unsigned(new)) and not syntax.unsigned(old):
        flipped = ast.Add() if isinstance(parent.op, ast.Sub) else ast.Sub()
        for field in ("right", "value"):
            if getattr(parent, field, None) is old:
                old, new = parent, syntax.changed(parent, op=flipped, **{field: positive})
    # `-outer(a, b)` reads better than `outer(-a, b)`, and `x` is better mended before it is returned.
    around = list(function.ancestors(old))
    cost += 0.03 * sum(isinstance(each, ast.Call | ast.BinOp) for each in around[:3])
    is_unpacked = isinstance(old, ast.Subscript) and isinstance(function.parents.get(parent), ast.Assign)
    cost += 0.25 * ((isinstance(old, ast.Name) or is_unpacked) and isinstance(parent, ast.Tuple))
    return Candidate(cost + function.remoteness, (Change(function, old, new),))


def _without_signs(node: Any) -> str:
    """Equal for `a - b` and `-(b + a)`, and not for `a / b` and `b / a`."""

    def terms(node: Any) -> list[str]:
        if syntax.is_minus(node):
            return terms(node.operand)
        if syntax.is_operation(node, ast.Add, ast.Sub):
            return terms(node.left) + terms(node.right)
        if isinstance(node, ast.Name | ast.Constant):
            return [syntax.key(node)]
        parts = [getattr(node, "attr", ""), *map(_without_signs, ast.iter_child_nodes(node))]
        return [f"{'Add' if isinstance(node, ast.Sub) else type(node).__name__}({','.join(parts)})"]

    return " ".join(sorted(terms(node)))


def _doublings(tree: ast.AST) -> int:
    def summands(node: Any) -> list[ast.AST]:
        return summands(node.left) + summands(node.right) if syntax.is_operation(node, ast.Add) else [node]

    def repeats(node: Any) -> bool:
        return ast.dump(node.right) in map(ast.dump, summands(node.left))

    return sum(repeats(each) for each in ast.walk(tree) if syntax.is_operation(each, ast.Add))


def _names(tree: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(tree) if isinstance(each, ast.Name)}


def _operands(tree: ast.AST) -> Counter[str]:
    """The variables and attributes whose values it computes with, and not only their sizes."""
    head = getattr(tree, "func", None) or tree
    if (getattr(head, "id", None) or getattr(head, "attr", None)) in syntax.SIZES:
        return Counter()
    if isinstance(tree, ast.Name):
        return Counter([tree.id])
    if isinstance(tree, ast.Attribute):
        return _operands(tree.value) + Counter([tree.attr] * (tree.attr not in ("T", "mT")))
    parts = [each for each in ast.iter_child_nodes(tree) if each is not head]
    parts += [head.value] if isinstance(head, ast.Attribute) else []  # the `a` of `a.sum()`
    return sum(map(_operands, parts), Counter())


def _is_all(node: ast.AST) -> bool:
    return isinstance(node, ast.Slice) and not (node.lower or node.upper or node.step)


def _holder(node: ast.AST) -> str | None:
    """The `a` of `a.b[i]`."""
    return (
        _holder(node.value) if isinstance(node, ast.Attribute | ast.Subscript) else getattr(node, "id", None)
    )


def _is_written_into(function: Editable, node: Any) -> bool:
    parent: Any = function.parents[node]
    if isinstance(parent, ast.Attribute | ast.Subscript) and parent.value is node:
        return isinstance(parent.ctx, ast.Store) or _is_written_into(function, parent)
    is_updated = isinstance(parent, ast.AugAssign) and parent.target is node
    return is_updated or (syntax.callee_name(parent) == "at" and parent.args[:1] == [node])


def _bypasses_a_line(function: Editable, old: ast.AST, new: ast.AST) -> bool:
    """Whether a formula takes the place of the only use of a variable that an earlier line computes."""

    def names(node: ast.AST) -> list[ast.Name]:
        return [each for each in ast.walk(node) if isinstance(each, ast.Name)]

    own, kept = names(old), {each.id for each in names(new)}
    if not (dropped := {each.id for each in own} - kept) or kept <= {each.id for each in own}:
        return False
    for name in dropped:
        others = [each for each in function.nodes if getattr(each, "id", "") == name and each not in own]
        if others and all(each in getattr(function.parents[each], "targets", ()) for each in others):
            return True
    return False
