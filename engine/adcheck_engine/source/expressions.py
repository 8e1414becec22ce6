"""Lowers expressions to one operation at a time, in Python's order of evaluation."""

import ast
import copy
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

from .finding import Definition, Untransformable
from .graph import Block, Handler, Names, Operation, Plain
from .scopes import mentioned_names, rename, stored_names

# Each operator's helper, which `operators.py` defines under this name.
OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.Mod: "remainder",
    ast.MatMult: "matmul",
    ast.FloorDiv: "floor_divide",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.LShift: "left_shift",
    ast.RShift: "right_shift",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Invert: "invert",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
}
_CONSUMERS = frozenset({"sum", "prod", "fsum", "list", "tuple", "sorted", "min", "max", "dict", "any", "all"})


def _is_literal(node: ast.AST) -> bool:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        node = node.operand
    return isinstance(node, ast.Constant)


class ExpressionLowering:
    def __init__(self, definition: Definition, code: CodeType) -> None:
        self.definition, self.code = definition, code
        self.names = Names(mentioned_names(definition))
        self.handler: Handler | None = None
        self.handling = ""
        self.block = self.new_block()
        self.blocks = [self.block]
        self.line = definition.lineno
        rebound = {each.target.id for each in ast.walk(definition) if isinstance(each, ast.NamedExpr)}
        # Evaluating one operand cannot rebind these, so another operand need not be read ahead of it.
        self.steady = set(code.co_varnames) - set(code.co_cellvars) - rebound

    def new_block(self) -> Block:
        return Block(self.handler, self.handling)

    def start(self, block: Block) -> None:
        self.block = block
        self.blocks.append(block)

    def jump(self, target: Block, then: Block | None = None) -> None:
        """Ends the block. What comes next goes into `then`, or else into a block that nothing reaches."""
        self.block.successors = [target]
        self.start(then or self.new_block())

    def branch(self, test: str, if_true: Block, if_false: Block, then: Block) -> None:
        self.block.test, self.block.line, self.block.successors = test, self.line, [if_true, if_false]
        self.start(then)

    def temporary(self, stem: str = "t") -> str:
        self.steady.add(name := self.names.fresh(stem))
        return name

    def emit(self, code: str | ast.stmt) -> None:
        self.block.instructions.append(Plain(self.line, code))

    def held(self, code: str | ast.expr, into: str = "") -> str:
        """A variable that holds the value of an expression that has no adjoint."""
        into = into or self.temporary()
        if isinstance(code, str):
            self.emit(f"{into} = {code}")
        else:
            assignment = ast.copy_location(ast.Assign([ast.Name(into, ast.Store())], code), code)
            self.emit(ast.fix_missing_locations(assignment))
        return into

    def operate(self, helper: str, *operands: str, into: str = "") -> str:
        into = into or self.temporary()
        self.block.instructions.append(Operation(self.line, into, helper, list(operands)))
        return into

    def value(self, node: ast.expr, into: str = "") -> str:
        """Lowers an expression to an operand. Its last operation may assign straight to `into`."""
        if isinstance(node, ast.Name) or _is_literal(node):
            return ast.unparse(node)
        lower = getattr(self, f"_{type(node).__name__}", None)
        if lower is None:
            raise Untransformable(f"has a {type(node).__name__} expression on line {node.lineno}")
        outer, self.line = self.line, node.lineno
        result: str = lower(node, into)
        self.line = outer
        return result

    def fixed(self, node: ast.expr) -> str:
        """An operand that keeps its value whatever is evaluated after it."""
        operand = self.value(node)
        return operand if operand in self.steady or _is_literal(node) else self.held(operand)

    def values(self, nodes: Sequence[Any]) -> list[str]:
        last = max(
            (k for k, n in enumerate(nodes) if not (isinstance(n, ast.Name) or _is_literal(n))), default=0
        )
        return [self.fixed(node) if k < last else self.value(node) for k, node in enumerate(nodes)]

    def test(self, node: ast.expr, if_true: Block, if_false: Block, then: Block) -> None:
        if isinstance(node, ast.Constant):
            self.jump(if_true if node.value else if_false, then)
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            self.test(node.operand, if_false, if_true, then)
        elif isinstance(node, ast.BoolOp):
            for operand in node.values[:-1]:
                rest = self.new_block()
                targets = (rest, if_false) if isinstance(node.op, ast.And) else (if_true, rest)
                self.test(operand, *targets, rest)
            self.test(node.values[-1], if_true, if_false, then)
        else:
            self.branch(self.operate("truth", self.value(node)), if_true, if_false, then)

    def assign(self, target: ast.expr, operand: str) -> None:
        if isinstance(target, ast.Name):
            self.block.binds.add(target.id)
            if operand != target.id:
                self.held(operand, target.id)
        elif isinstance(target, ast.Attribute):
            self.operate("set_attribute", self.value(target.value), repr(target.attr), operand)
        elif isinstance(target, ast.Subscript):
            self.operate("set_item", *self.values([target.value, target.slice]), operand)
        else:
            assert isinstance(target, ast.Tuple | ast.List)
            self._unpack(target.elts, operand)

    def _unpack(self, targets: list[ast.expr], operand: str) -> None:
        stars = ["*" * isinstance(each, ast.Starred) for each in targets]
        targets = [each.value if isinstance(each, ast.Starred) else each for each in targets]
        items = self.operate("unpack", operand, "None" if any(stars) else str(len(targets) + 1))
        names = [each.id for each in targets if isinstance(each, ast.Name)]
        if len(names) < len(targets):
            names = [self.temporary() for _ in targets]
        self.emit(f"[{', '.join(star + name for star, name in zip(stars, names, strict=True))}] = {items}")
        for target, name in zip(targets, names, strict=True):
            self.assign(target, name)

    def loop(self, target: ast.expr, iterator: str, exhausted: Block) -> Block:
        """Starts a loop's body, and returns its head."""
        head, body = self.new_block(), self.new_block()
        self.jump(head, head)
        item = self.operate("advance", iterator)
        self.branch(f"{item} is {self.names['exhausted']}", exhausted, body, body)
        self.assign(target, item)
        return head

    def with_defaults_evaluated(self, definition: Any) -> Any:
        """A nested function stays as it was written, and is transformed when it is called."""
        definition = copy.copy(definition)
        arguments = definition.args = copy.copy(definition.args)
        arguments.defaults, arguments.kw_defaults = list(arguments.defaults), list(arguments.kw_defaults)
        for defaults in (arguments.defaults, arguments.kw_defaults):
            for k, default in enumerate(defaults):
                if default is not None and not _is_literal(default):
                    defaults[k] = ast.copy_location(ast.Name(self.fixed(default), ast.Load()), default)
        return definition

    def _Lambda(self, node: ast.Lambda, into: str) -> str:
        return self.held(self.with_defaults_evaluated(node), into)

    def _BinOp(self, node: ast.BinOp, into: str) -> str:
        return self.operate(OPERATORS[type(node.op)], *self.values([node.left, node.right]), into=into)

    def _UnaryOp(self, node: ast.UnaryOp, into: str) -> str:
        if isinstance(node.op, ast.Not):
            return self.held(f"not {self.operate('truth', self.value(node.operand))}", into)
        return self.operate(OPERATORS[type(node.op)], self.value(node.operand), into=into)

    def _Attribute(self, node: ast.Attribute, into: str) -> str:
        return self.operate("attribute", self.value(node.value), repr(node.attr), into=into)

    def _Subscript(self, node: ast.Subscript, into: str) -> str:
        return self.operate("item", *self.values([node.value, node.slice]), into=into)

    def _Slice(self, node: ast.Slice, into: str) -> str:
        parts = self.values([each or ast.Constant(None) for each in (node.lower, node.upper, node.step)])
        return self.held(f"{self.names['slice']}({', '.join(parts)})")

    def _NamedExpr(self, node: ast.NamedExpr, into: str) -> str:
        operand = self.fixed(node.value)
        self.assign(node.target, operand)
        return operand

    def _Starred(self, node: ast.Starred, into: str) -> str:
        self.steady.add(starred := "*" + self.operate("unpack", self.value(node.value), "None"))
        return starred

    def _Tuple(self, node: ast.Tuple, into: str) -> str:
        return self.held(f"({', '.join(self.values(node.elts))}{',' * (len(node.elts) == 1)})", into)

    def _List(self, node: ast.List, into: str) -> str:
        return self.held(f"[{', '.join(self.values(node.elts))}]", into)

    def _Set(self, node: ast.Set, into: str) -> str:
        return self.held(
            f"{{*{self.operate('hashed', self._List(ast.List(node.elts, ast.Load()), ''))}}}", into
        )

    def _Dict(self, node: ast.Dict, into: str) -> str:
        entries = []
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                entries.append("**" + self.operate("keywords", self.value(value)))
            else:
                hashed = self.value(key) if _is_literal(key) else self.operate("hashed", self.value(key))
                entries.append(f"{hashed}: {self.fixed(value)}")
        return self.held(f"{{{', '.join(entries)}}}", into)

    def _JoinedStr(self, node: ast.JoinedStr, into: str) -> str:
        return self.held(f"''.join([{', '.join(self.values(node.values))}])", into)

    def _FormattedValue(self, node: ast.FormattedValue, into: str) -> str:
        operands = self.values([node.value, node.format_spec or ast.Constant("")])
        return self.operate(
            "formatted", *operands, repr(chr(node.conversion) if node.conversion > 0 else None)
        )

    def _IfExp(self, node: ast.IfExp, into: str) -> str:
        result, chosen, other, after = self.temporary(), self.new_block(), self.new_block(), self.new_block()
        self.test(node.test, chosen, other, chosen)
        for arm, then in ((node.body, other), (node.orelse, after)):
            self.held(self.value(arm), result)
            self.jump(after, then)
        return result

    def _short_circuit(self, operands: Sequence[Callable[[], str]], goes_on_if: bool) -> str:
        result, after = self.temporary(), self.new_block()
        for operand in operands[:-1]:
            rest = self.new_block()
            test = self.operate("truth", self.held(operand(), result))
            self.branch(test, *((rest, after) if goes_on_if else (after, rest)), rest)
        self.held(operands[-1](), result)
        self.jump(after, after)
        return result

    def _BoolOp(self, node: ast.BoolOp, into: str) -> str:
        operands = iter(node.values)
        return self._short_circuit(
            [lambda: self.value(next(operands))] * len(node.values), isinstance(node.op, ast.And)
        )

    def _Compare(self, node: ast.Compare, into: str) -> str:
        if len(node.ops) == 1:
            return self._compared(node.ops[0], *self.values([node.left, *node.comparators]))
        operands, links = [self.fixed(node.left)], zip(node.ops, node.comparators, strict=True)

        def link() -> str:
            comparison, right = next(links)
            operands.append(self.fixed(right))
            return self._compared(comparison, *operands[-2:])

        return self._short_circuit([link] * len(node.ops), True)

    def _compared(self, comparison: ast.cmpop, *operands: str) -> str:
        if isinstance(comparison, ast.Is | ast.IsNot):
            return self.held((" is " if isinstance(comparison, ast.Is) else " is not ").join(operands))
        if isinstance(comparison, ast.In | ast.NotIn):
            found = self.operate("contains", *reversed(operands))
            return found if isinstance(comparison, ast.In) else self.held(f"not {found}")
        return self.operate(OPERATORS[type(comparison)], *operands)

    def _Call(self, node: ast.Call, into: str) -> str:
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
        if (
            name == "super"
            and not node.args
            and "__class__" in self.code.co_freevars
            and self.code.co_argcount
        ):
            return self.held(f"super(__class__, {self.code.co_varnames[0]})")
        if name in _CONSUMERS and node.args and isinstance(node.args[0], ast.GeneratorExp):
            function = self.fixed(node.func)
            first = self._consumed(function, node.args[0], {"any": True, "all": False}.get(name))
            node = ast.Call(
                ast.Name(function, ast.Load()), [ast.Name(first, ast.Load()), *node.args[1:]], node.keywords
            )
        operands = self.values([node.func, *node.args, *(each.value for each in node.keywords)])
        for k, keyword in enumerate(node.keywords, 1 + len(node.args)):
            by_name = keyword.arg is not None
            operands[k] = (
                f"{keyword.arg}={operands[k]}" if by_name else "**" + self.operate("keywords", operands[k])
            )
        return self.operate("call", *operands, into=into)

    def _consumed(self, function: str, generator: ast.GeneratorExp, stops_at: bool | None) -> str:
        """A generator that `sum` or the like is about to run to its end can be a loop instead."""
        result, eager, lazy, after = self.temporary(), self.new_block(), self.new_block(), self.new_block()
        self.branch(f"{self.names['consumes']}({function}, {stops_at})", eager, lazy, eager)
        self.held(self._comprehension(generator, stops_at), result)
        self.jump(after, lazy)
        self.held(self._GeneratorExp(generator, ""), result)
        self.jump(after, after)
        return result

    def _GeneratorExp(self, node: ast.GeneratorExp, into: str) -> str:
        node = copy.deepcopy(node)
        first = node.generators[0]
        iterator = self.operate("iterate", self.value(first.iter))
        first.iter = ast.copy_location(ast.Name(iterator, ast.Load()), first.iter)
        return self.held(node, into)

    def _ListComp(self, node: ast.ListComp | ast.SetComp | ast.DictComp, into: str) -> str:
        items = self._comprehension(node, None)
        if isinstance(node, ast.ListComp):
            return items
        return self.operate("call", self.names["set" if isinstance(node, ast.SetComp) else "dict"], items)

    _SetComp = _DictComp = _ListComp

    def _comprehension(self, node: Any, stops_at: bool | None) -> str:
        """A comprehension's items (pairs, for a dict), up to the first whose truth is `stops_at`."""
        node = copy.deepcopy(node)
        if isinstance(node, ast.DictComp):
            pair = ast.copy_location(ast.Tuple([node.key, node.value], ast.Load()), node)
            node = ast.copy_location(ast.ListComp(pair, node.generators), node)
        inside = [each for child in ast.iter_child_nodes(node) for each in ast.walk(child)]
        captures = any(isinstance(each, ast.Lambda | ast.GeneratorExp) for each in inside)
        body = self.definition.body
        is_whole_function = isinstance(body, ast.ListComp) and ast.dump(body) == ast.dump(node)
        if captures and not is_whole_function and stops_at is None:
            return self._in_a_function_of_its_own(node, inside)
        iterable, node.generators[0].iter = self.value(node.generators[0].iter), ast.Constant(None)
        targets = {name for each in node.generators for name in stored_names(each.target)}
        rename(node, {name: self.temporary(f"{name}_") for name in sorted(targets)})
        items = self.held("[]")
        head = after = self.new_block()
        for k, clause in enumerate(node.generators):
            head = self.loop(
                clause.target, self.operate("iterate", self.value(clause.iter) if k else iterable), head
            )
            for condition in clause.ifs:
                self.test(condition, kept := self.new_block(), head, kept)
        item = self.value(node.elt)
        self.emit(f"{items}.append({item})")
        if stops_at is None:
            self.jump(head, after)
        else:
            self.branch(self.operate("truth", item), *((after, head) if stops_at else (head, after)), after)
        return items

    def _in_a_function_of_its_own(self, node: Any, inside: list[ast.AST]) -> str:
        """Each run of a comprehension has variables of its own, which shows once a closure keeps them."""
        if any(isinstance(each, ast.NamedExpr) for each in inside):
            raise Untransformable(f"has both := and a closure in the comprehension on line {node.lineno}")
        function: Any = ast.parse("lambda: None", mode="eval").body
        function.body = ast.copy_location(ast.ListComp(node.elt, node.generators), node)
        return self.operate("call", self.held(ast.copy_location(function, node)))
