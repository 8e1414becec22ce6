"""The numbers that are typed into both calls, as in `lambda x: f(x, 2.5)` and `lambda x: df(x, 2.5)`.

They are constants of the problem in all but name, so an edit has to hold for others.
"""

import ast
import contextlib
import dis
from collections.abc import Iterator, Sequence
from types import CodeType, FunctionType

from adcheck.explaining.mending import syntax
from adcheck.explaining.mending.state import is_installed, is_setting
from adcheck.explaining.mending.watching import Watch, live_functions
from adcheck_engine import extend

Literal = tuple[type, float]  # since 2 == 2.0


def handed_literals(plain: Watch, derivative: Watch) -> Iterator[tuple[float, list[FunctionType], str, bool]]:
    """Each with the functions that hold it, a call that it is in, and whether it is sure to be a setting.

    One that a formula also uses may have been derived from it.
    """
    codes = plain.codes | derivative.codes
    own = [code for code in codes.values() if not is_installed(code)]
    holders: dict[Literal, set[int]] = {}
    in_formulas: dict[Literal, set[int]] = {}
    calls: dict[Literal, str] = {}
    for code in own:
        with contextlib.suppress(extend.Untransformable):
            tree = extend.definition_of(code)
            # In a formula, a library's function is a tool, and its `axis=1` is part of the formula.
            is_a_formula = any(isinstance(each, ast.BinOp) for each in ast.walk(tree))
            called = own if is_a_formula else codes.values()
            callees = {name for each in called for name in each.co_qualname.split(".")}
            for value, call in _numbers(tree, callees):
                if call:
                    calls.setdefault((type(value), value), syntax.key(call))
                    holders.setdefault((type(value), value), set()).add(id(code))
                else:
                    in_formulas.setdefault((type(value), value), set()).add(id(code))
    for literal, held in holders.items():
        is_in_both = held & plain.codes.keys() and held & derivative.codes.keys()
        is_sure = literal not in in_formulas and is_setting(literal[1])
        # An `axis=1` that only the function is given is part of its formula.
        is_handed = is_in_both if is_sure else is_in_both and held - plain.codes.keys()
        if is_handed and held.isdisjoint(in_formulas.get(literal, ())):
            instances = live_functions([codes[each] for each in held])
            functions = [function for each in held for function in instances.get(each, ())]
            yield literal[1], functions, calls[literal], is_sure


def _numbers(
    node: ast.AST, callees: set[str], call: ast.AST | None = None
) -> Iterator[tuple[float, ast.AST | None]]:
    """Each with the call of one of `callees` that it is handed to, if it is."""
    if (value := syntax.number_in(node)) is not None:
        yield value, call
        return
    call = node if syntax.callee_name(node) in callees else call if isinstance(node, ast.keyword) else None
    for child in ast.iter_child_nodes(node):
        yield from _numbers(child, callees, call)


@contextlib.contextmanager
def retyped(functions: Sequence[FunctionType], old: float, new: float) -> Iterator[None]:
    def edited(code: CodeType) -> CodeType:
        constants = (
            edited(each)
            if isinstance(each, CodeType)
            else new
            if type(each) is type(old) and each == old
            else each
            for each in code.co_consts
        )
        # From Python 3.14 a small integer stands in its instruction, and not among the constants.
        steps, added = bytearray(code.co_code), len(code.co_consts)
        for step in dis.get_instructions(code):
            if step.opname == "LOAD_SMALL_INT" and type(old) is int and step.arg == old and added < 256:
                steps[step.offset : step.offset + 2] = dis.opmap["LOAD_CONST"], added
        return code.replace(co_code=bytes(steps), co_consts=(*constants, new))

    with contextlib.ExitStack() as undo:
        for function in functions:
            undo.callback(setattr, function, "__code__", function.__code__)
            function.__code__ = edited(function.__code__)
        yield
