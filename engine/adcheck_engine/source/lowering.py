"""Lowers a function's statements to a control-flow graph."""

import ast
import copy
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any, NamedTuple

from .expressions import OPERATORS, ExpressionLowering
from .finding import Definition, Untransformable
from .graph import Block, Graph, Handler
from .scopes import mangle_private_names, mentioned_names


class _Loop(NamedTuple):
    head: Block
    after: Block


class _Cleanup(NamedTuple):
    """A `finally` or the end of a `with`. It is lowered again for each way out of its region."""

    lower: Callable[[], Any]
    handler: Handler | None  # this and the next are as they were outside the region
    handling: str


def _takes_apart(pattern: ast.AST) -> bool:
    """Whether matching may run properties or `__getitem__`, which would not be transformed."""
    if isinstance(pattern, ast.MatchClass):
        return bool(pattern.patterns or pattern.kwd_patterns)
    return isinstance(pattern, ast.MatchSequence | ast.MatchMapping)


def lower(definition: Definition, code: CodeType) -> Graph:
    mangle_private_names(definition, code)
    lowering = _Lowering(definition, code)
    if isinstance(definition, ast.Lambda):
        lowering.statements([ast.copy_location(ast.Return(definition.body), definition.body)])
    else:
        lowering.statements(definition.body)
        lowering.leave("return None")
    declarations = list(dict.fromkeys(lowering.declarations))
    variables = lowering.declared_local.union(*(block.binds for block in lowering.blocks))
    return Graph(lowering.blocks, lowering.names, declarations, variables - lowering.declared)


class _Lowering(ExpressionLowering):
    def __init__(self, definition: Definition, code: CodeType) -> None:
        super().__init__(definition, code)
        self.regions: list[_Loop | _Cleanup] = []
        self.declarations: list[str] = []
        self.declared: set[str] = set()
        self.declared_local: set[str] = set()

    def statements(self, nodes: Sequence[ast.stmt]) -> None:
        for node in nodes:
            lower = getattr(self, f"_{type(node).__name__}", None)
            if lower is None:
                raise Untransformable(f"has a {type(node).__name__} statement on line {node.lineno}")
            self.line = node.lineno
            lower(node)

    def leave(self, statement: str) -> None:
        self.emit(statement)
        self.start(self.new_block())

    def _Pass(self, node: ast.Pass) -> None:
        pass

    def _Expr(self, node: ast.Expr) -> None:
        self.fixed(node.value)

    def _Global(self, node: ast.Global | ast.Nonlocal) -> None:
        self.declarations.append(ast.unparse(node))
        self.declared.update(node.names)

    def _Import(self, node: ast.Import | ast.ImportFrom) -> None:
        self.emit(ast.unparse(node))

    _Nonlocal, _ImportFrom = _Global, _Import

    def _Assign(self, node: ast.Assign) -> None:
        first = node.targets[0]
        if len(node.targets) == 1 and isinstance(first, ast.Name):
            return self.assign(first, self.value(node.value, first.id))
        operand = self.held(self.value(node.value)) if len(node.targets) > 1 else self.fixed(node.value)
        for target in node.targets:
            self.assign(target, operand)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is not None:
            self._Assign(ast.Assign([node.target], node.value))
        elif isinstance(node.target, ast.Name):
            self.declared_local.add(node.target.id)

    def _AugAssign(self, node: ast.AugAssign) -> None:
        target, operator = node.target, self.names[OPERATORS[type(node.op)]]
        if isinstance(target, ast.Name):
            self.block.binds.add(target.id)
            self.operate("in_place", operator, *self.values([target, node.value]), into=target.id)
            return
        owner = self.fixed(target.value)
        if isinstance(target, ast.Attribute):
            kind, key, within = "attribute", repr(target.attr), []
        else:
            kind, key, within = "item", self.fixed(target.slice), [owner]
        result = self.operate(
            "in_place", operator, self.operate(kind, owner, key), self.value(node.value), *within
        )
        self.operate(f"set_{kind}", owner, key, result)

    def _Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Tuple | ast.List):
                self._Delete(ast.Delete(target.elts))
            elif isinstance(target, ast.Attribute):
                self.operate("delete", self.value(target.value), "'__delattr__'", repr(target.attr))
            elif isinstance(target, ast.Subscript):
                owner, index = self.values([target.value, target.slice])
                self.operate("delete", owner, "'__delitem__'", index)
            else:
                self.emit(f"del {ast.unparse(target)}")

    def _FunctionDef(self, node: ast.FunctionDef) -> None:
        decorators = [self.fixed(each) for each in node.decorator_list]
        node = self.with_defaults_evaluated(node)
        node.decorator_list = []
        self._define(node, decorators)

    def _ClassDef(self, node: ast.ClassDef) -> None:
        decorators = [self.fixed(each) for each in node.decorator_list]
        node = copy.copy(node)
        node.decorator_list = []
        # The body runs untransformed, so what it reads must be constant. Its methods run later.
        parts = [
            each.args if isinstance(each, ast.FunctionDef) else each for each in (*node.bases, *node.body)
        ]
        read = {each.id for part in parts for each in ast.walk(part) if isinstance(each, ast.Name)}
        self.operate("untouched", f"lambda: [{', '.join(sorted(read))}]", "'the body of a class'")
        self._define(node, decorators)

    def _define(self, node: ast.FunctionDef | ast.ClassDef, decorators: list[str]) -> None:
        self.block.binds.add(node.name)
        self.emit(node)
        for decorator in reversed(decorators):
            self.operate("call", decorator, node.name, into=node.name)

    def _If(self, node: ast.If) -> None:
        chosen, other, after = self.new_block(), self.new_block(), self.new_block()
        self.test(node.test, chosen, other, chosen)
        for arm, then in ((node.body, other), (node.orelse, after)):
            self.statements(arm)
            self.jump(after, then)

    def _Match(self, node: ast.Match) -> None:
        subject, after = self.held(self.value(node.subject)), self.new_block()
        for case in node.cases:
            self.line = case.pattern.lineno
            if any(map(_takes_apart, ast.walk(case.pattern))):
                self.operate("untouched", subject, "'a pattern that takes its subject apart'")
            matched, body, other = self.held("False"), self.new_block(), self.new_block()
            self.block.binds |= mentioned_names(case.pattern) & set(self.code.co_varnames)
            self.emit(f"match {subject}:\n    case {ast.unparse(case.pattern)}: {matched} = True")
            self.branch(matched, body, other, body)
            if case.guard:
                self.test(case.guard, body := self.new_block(), other, body)
            self.statements(case.body)
            self.jump(after, other)
        self.jump(after, after)

    def _While(self, node: ast.While) -> None:
        head, body, exhausted = self.new_block(), self.new_block(), self.new_block()
        self.jump(head, head)
        self.test(node.test, body, exhausted, body)
        self._loop_body(node, head, exhausted)

    def _For(self, node: ast.For) -> None:
        exhausted = self.new_block()
        head = self.loop(node.target, self.operate("iterate", self.value(node.iter)), exhausted)
        self._loop_body(node, head, exhausted)

    def _loop_body(self, node: ast.For | ast.While, head: Block, exhausted: Block) -> None:
        after = self.new_block()
        self.regions.append(_Loop(head, after))
        self.statements(node.body)
        self.regions.pop()
        self.jump(head, exhausted)
        self.statements(node.orelse)
        self.jump(after, after)

    def _Break(self, node: ast.Break | ast.Continue) -> None:
        depth, loop = [(k, each) for k, each in enumerate(self.regions) if isinstance(each, _Loop)][-1]
        self._unwind(depth, lambda: self.jump(loop.after if isinstance(node, ast.Break) else loop.head))

    _Continue = _Break

    def _Return(self, node: ast.Return) -> None:
        result = self.value(node.value) if node.value else "None"
        if isinstance(node.value, ast.Name) and any(isinstance(each, _Cleanup) for each in self.regions):
            result = self.held(result)  # a `finally` may rebind the variable
        self._unwind(0, lambda: self.leave(f"return {result}"))

    def _unwind(self, depth: int, finish: Callable[[], None]) -> None:
        """Leaves the regions from `depth` inwards through their cleanups."""
        regions, handler, handling, line = self.regions, self.handler, self.handling, self.line
        for k, region in reversed(list(enumerate(regions))[depth:]):
            if isinstance(region, _Cleanup):
                self.regions, self.handling = regions[:k], region.handling
                self._continue_under(region.handler)
                region.lower()
        self.line = line
        finish()
        self.regions, self.handling = regions, handling
        self._continue_under(handler)

    def _continue_under(self, handler: Handler | None) -> None:
        self.handler = handler
        self.jump(block := self.new_block(), block)

    def _Raise(self, node: ast.Raise) -> None:
        operands = self.values([each for each in (node.exc, node.cause) if each])
        self.leave(f"raise {' from '.join(operands)}".rstrip())

    def _Assert(self, node: ast.Assert) -> None:
        if __debug__:
            broken, after = self.new_block(), self.new_block()
            self.test(node.test, after, broken, broken)
            self.emit(f"raise AssertionError({self.value(node.msg) if node.msg else ''})")
            self.start(after)

    def _protected(
        self, body: Callable[[], Any], on_exit: Callable[[], Any], on_error: Callable[[str], Any]
    ) -> None:
        """`body`, then `on_exit` if it ran to its end, or else `on_error` with the exception's variable."""
        outer, after = self.handler, self.new_block()
        error = self.temporary("error")
        handler = Handler(Block(outer, error), error)
        self._continue_under(handler)
        body()
        self._continue_under(outer)
        on_exit()
        self.jump(after, handler.block)
        handling, self.handling = self.handling, error
        on_error(error)
        self.handling = handling
        self.jump(after, after)

    def _with_cleanup(
        self, body: Callable[[], Any], cleanup: Callable[[], Any], on_error: Callable[[str], Any]
    ) -> None:
        region = _Cleanup(cleanup, self.handler, self.handling)

        def inside() -> None:
            self.regions.append(region)
            body()
            self.regions.pop()

        self._protected(inside, cleanup, on_error)

    def _Try(self, node: ast.Try) -> None:
        def attempt() -> None:
            if not node.handlers:
                return self.statements(node.body)
            self._protected(
                lambda: self.statements(node.body),
                lambda: self.statements(node.orelse),
                lambda error: self._except_clauses(node.handlers, error),
            )

        def clean_up_and_raise(error: str) -> None:
            self.statements(node.finalbody)
            self.leave("raise")

        if node.finalbody:
            self._with_cleanup(attempt, lambda: self.statements(node.finalbody), clean_up_and_raise)
        else:
            attempt()

    def _except_clauses(self, clauses: list[ast.ExceptHandler], error: str) -> None:
        after = self.new_block()
        for clause in clauses:
            self.line, body, other = clause.lineno, self.new_block(), self.new_block()
            kinds = self.value(clause.type) if clause.type else "None"
            self.branch(f"{self.names['run']}.catches({error}, {kinds})", body, other, body)
            if clause.name:
                self.assign(ast.Name(clause.name, ast.Store()), error)
            self.statements(clause.body)
            self.jump(after, other)
        self.line = clauses[0].lineno
        self.emit("raise")
        self.start(after)

    def _With(self, node: ast.With, first: int = 0) -> None:
        if first == len(node.items):
            return self.statements(node.body)
        item = node.items[first]
        manager = self.held(self.value(item.context_expr))
        entered = self.operate("enter", manager)

        def body() -> None:
            if item.optional_vars:
                self.assign(item.optional_vars, entered)
            self._With(node, first + 1)

        def leave(error: str = "None") -> str:
            self.line = node.lineno
            return self.operate("leave", manager, error)

        def leave_by_error(error: str) -> None:
            suppressed, raised = self.new_block(), self.new_block()
            self.branch(leave(error), suppressed, raised, raised)
            self.emit("raise")
            self.start(suppressed)

        self._with_cleanup(body, leave, leave_by_error)
