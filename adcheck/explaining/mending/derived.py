"""The variables that the source computes from others ahead of time, as in `self.var = sigma**2`.

To vary one without the other is a state that the program is never in, and in which a right derivative fails.
"""

import ast
import contextlib
import functools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from types import CodeType
from typing import Any

import numpy as np

from adcheck.explaining.arrays import is_tensor, to_numpy
from adcheck.explaining.mending import modes, syntax
from adcheck_engine import extend

Write = Callable[[Any], None]
Variable = tuple[str, Any, Write]
# A formula is run again, so it may call nothing else.
_CALLS: dict[str, Callable[..., Any]] = {"len": len, "float": float, "inv": np.linalg.inv}
_CALLS |= {name: getattr(np, name) for name in ("sqrt", "exp", "log", "log1p", "square", "abs", "sum")}
_OPERATORS = (ast.BinOp, ast.UnaryOp, ast.Constant)


class Derived:
    """Variables are matched with the source by name. A formula counts only if it gives the value at hand."""

    def __init__(self, variables: Sequence[Variable], ran: Collection[CodeType]) -> None:
        self._variables = variables
        values: dict[str, dict[Any, Any]] = {}
        for name, value, _ in variables:
            values.setdefault(name, {})[value if np.isscalar(value) else id(value)] = value
        self._given = {
            name: value
            for name, each in values.items()
            for value in each.values()
            if len(each) == 1 and _is_numbers(value)
        }
        self._varied: dict[str, Any] = {}
        self._formulas: dict[str, Callable[[], Any]] = {}  # in the order of the source
        self._sources: set[str] = set()
        # What is computed in each call needs no help.
        running = {each.co_name for each in ran}
        for code in {each.co_filename: each for each in ran}.values() if len(self._given) > 1 else ():
            with contextlib.suppress(extend.Untransformable):
                for scope in ast.walk(extend.module_of(code)):
                    if isinstance(scope, ast.Module | ast.ClassDef | ast.FunctionDef):
                        self._read(scope.body if getattr(scope, "name", "") not in running else [])

    def _read(self, statements: list[ast.stmt]) -> None:
        assignments = [pair for each in statements for pair in _assignments(each)]
        # After `self.s = sigma`, the parameter is known by the attribute.
        aliases = {
            value.id: name
            for name, value in assignments
            if isinstance(value, ast.Name) and name in self._given
        }
        for name, value in assignments:
            # A mere copy is likelier to be a default, which is set on its own.
            if name not in self._given or isinstance(value, ast.Name):
                continue
            sources: set[str] = set()
            with contextlib.suppress(Exception):  # it is no formula, or fails with these values
                formula = self._compiled(value, aliases, sources)
                new, old = to_numpy(formula()), to_numpy(self._given[name])
                assert new is not None and old is not None
                is_new = name not in {*sources, *self._sources, *self._formulas}
                if sources and is_new and new.shape == old.shape and np.allclose(new, old, 1e-12, 0):
                    self._formulas[name] = formula
                    self._sources |= sources

    def _compiled(self, formula: ast.expr, aliases: dict[str, str], sources: set[str]) -> Callable[[], Any]:
        def plain(node: Any) -> Any:
            if (
                isinstance(node, ast.Call)
                and (callee := syntax.callee_name(node)) in _CALLS
                and not node.keywords
            ):
                return ast.Call(syntax.name(callee), list(map(plain, node.args or [node.func.value])), [])  # type: ignore[attr-defined]
            if isinstance(node, ast.Attribute) and node.attr in ("T", "size"):
                return syntax.changed(node, value=plain(node.value))
            if isinstance(node, ast.Name | ast.Attribute):
                if (name := modes.name_of(node)) == "pi":
                    return ast.Constant(math.pi)
                sources.add(name := name if name in self._given else aliases[name])
                return syntax.expression(f"values[{name!r}]")
            if not isinstance(node, _OPERATORS):
                raise TypeError
            parts = ((field, each) for field, each in ast.iter_fields(node) if isinstance(each, ast.expr))
            return syntax.changed(node, **{field: plain(each) for field, each in parts})

        code = compile(ast.unparse(plain(formula)), "<formula>", "eval")
        return lambda: eval(code, {**_CALLS, "values": self._given | self._varied})

    def __contains__(self, name: str) -> bool:
        return name in self._formulas

    def in_step(self, name: str, write: Write) -> Write:
        """A setter that also sets what is computed from the variable."""
        return functools.partial(self._write, name, write) if name in self._sources else write

    def _write(self, name: str, write: Write, value: Any) -> None:
        write(value)
        self._varied[name] = value
        for other, formula in self._formulas.items():
            with contextlib.suppress(Exception):  # `X` has its new size, and `y` not yet
                self._varied[other] = new = formula()
                for each, _, setter in self._variables:
                    if each == other:
                        setter(new)

    def reset(self) -> None:
        self._varied.clear()


def _is_numbers(value: Any) -> bool:
    is_plain = type(value) in (int, float, np.float64, np.ndarray)
    return is_plain or (is_tensor(value) and not value.requires_grad)


def _assignments(statement: ast.stmt) -> Iterator[tuple[str, ast.expr]]:
    if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
        for target in statement.targets if isinstance(statement, ast.Assign) else [statement.target]:
            pairs = zip(
                getattr(target, "elts", [target]),
                getattr(statement.value, "elts", [statement.value]),
                strict=False,
            )
            yield from ((modes.name_of(name), value) for name, value in pairs)
