"""One function's forward pass and adjoint, compiled once for each code object."""

import inspect
from collections.abc import Callable, Mapping
from types import CellType, CodeType, FunctionType
from typing import Any

from ..core.aliases import Function
from ..core.frames import Site
from ..core.syntax_trees import ByCode, nested_code, remembered
from .finding import Untransformable, compile_quietly, definition_of
from .generation import Line, adjoint, as_tree, forward_pass
from .lowering import lower
from .pruning import prune
from .run import Run

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_cache = ByCode()


class Transformed:
    """It must not refer to the user's code object, which would then never be freed."""

    def __init__(self, code: CodeType, support: Mapping[str, Any]) -> None:
        if code.co_flags & _SUSPENDS:
            raise Untransformable("is a generator or a coroutine")
        definition = definition_of(code)
        self.site = Site(code.co_filename, code.co_firstlineno, code.co_qualname)
        self.graph = lower(definition, code)
        prune(self.graph)
        names, stem = self.graph.names, code.co_name.strip("<>")
        self.forward_lines = forward_pass(names[f"{stem}_forward"], definition, self.graph)
        self.adjoint_lines = adjoint(f"{stem}_adjoint", definition, self.graph)
        self._cells = {names[name]: CellType(value) for name, value in support.items()}
        self._user_cells, self._run = code.co_freevars, names["run"]
        self._forward = _compiled(self.forward_lines, [*self._cells, *self._user_cells, self._run], code)
        self.adjoint = FunctionType(_compiled(self.adjoint_lines, [], code), {})

    def forward_of(self, function: FunctionType, run: Run) -> Function:
        """The forward pass, with the function's own globals, defaults and closure cells."""
        own = dict(zip(self._user_cells, function.__closure__ or (), strict=True))
        own[self._run] = CellType(run)
        cells = tuple(own[name] if name in own else self._cells[name] for name in self._forward.co_freevars)
        forward = FunctionType(self._forward, function.__globals__, None, function.__defaults__, cells)
        forward.__kwdefaults__ = function.__kwdefaults__
        return forward


def _compiled(lines: list[Line], free_variables: list[str], like: CodeType) -> CodeType:
    """The code of the function in `lines`. Tracebacks show it under the user's file and name."""
    enclosing = Line(0, f"def enclosing({', '.join(free_variables)}):", lines[0].origin)
    tree = as_tree([enclosing, *(line._replace(depth=line.depth + 1) for line in lines)])
    module = remembered(compile_quietly(tree, like.co_filename, like.co_flags), tree)
    _, _, code, *_ = nested_code(module)
    return code.replace(co_name=like.co_name, co_qualname=like.co_qualname)


def transformed(code: CodeType, support: Callable[[], Mapping[str, Any]]) -> Transformed | str:
    """The transformed function, or why there is none. `support` gives the names that generated code uses."""
    found: Transformed | str | None = _cache.get(code)
    if found is None:
        try:
            found = Transformed(code, support())
        except Untransformable as reason:
            found = str(reason)
        except SyntaxError as error:
            found = f"has a construct that cannot stand in generated code ({error.msg})"
        _cache.set(code, found)
    return found
